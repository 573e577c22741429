"""The node tests that the onnx package generates. Each passes, or is refused as unsupported."""

import copy
import re
import warnings

import mindc
import ml_dtypes
import numpy as np
import pytest
from mindc import onnx_backend
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator
from onnx_building import peer

import onnx


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return load_model_tests(kind="node")


def arrays(values):
    return [
        onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
        for value in values
    ]


def inverse_dft(model, feeds):
    y = np.fft.ifft(feeds["x"].astype(float) @ [1, 1j], axis=1)
    return [np.float32(np.stack([y.real, y.imag], -1))]


def onnx_runtime(model, feeds):
    return peer(model).run(None, feeds)


def node_by_node(model, feeds):
    """Each node rounds its own result once, as in mindc."""
    values = dict(feeds)
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    for node in model.graph.node:
        given = {name: values[name] for name in node.input if name}
        widens = node.op_type in ("MatMul", "Softmax") and given[node.input[0]].dtype == np.float16
        if widens:
            given = {name: np.float32(value) for name, value in given.items()}
        results = ReferenceEvaluator(node, opsets=opsets).run(None, given)
        values.update(
            zip(node.output, map(np.float16, results) if widens else results, strict=True)
        )
    return [values[output.name] for output in model.graph.output]


# Tests whose own results are not to be had, and what gives the right ones.
# docs/reference/onnx.md says why.
CORRECTIONS = {
    r"test_dft_inverse(_opset19)?": inverse_dft,
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": onnx_runtime,
    r"test_logsoftmax_small_log_probability_.*_expanded(_ver18)?": node_by_node,
    r"test_attention_4d_causal_fp16_expanded": node_by_node,
}


# These expect NumPy's own random numbers, so only their types are compared.
DRAWN = r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)"


def outcome(case):
    correct = next(
        (fix for name, fix in CORRECTIONS.items() if re.fullmatch(name, case.name)), None
    )
    names = [value.name for value in case.model.graph.input]
    try:
        prepared = onnx_backend.prepare(case.model)
        for inputs, outputs in case.data_sets:
            feeds = dict(zip(names, arrays(inputs), strict=True))
            expected = correct(case.model, feeds) if correct else arrays(outputs)
            actual = prepared.run(feeds)
            if re.fullmatch(DRAWN, case.name):
                assert [(y.dtype, y.shape) for y in actual] == [
                    (y.dtype, y.shape) for y in expected
                ]
                return "drawn"
            Runner.assert_similar_outputs(expected, actual, case.rtol, case.atol)
    except mindc.Error as error:
        return "refused" if "E1102" in str(error) else str(error)
    except AssertionError as error:
        return str(error)
    return "corrected" if correct else "passed"


def test_every_node_test(cases):
    outcomes = {case.name: outcome(case) for case in cases}
    fine = ("passed", "corrected", "drawn", "refused")
    assert {name: why for name, why in outcomes.items() if why not in fine} == {}
    assert list(outcomes.values()).count("passed") >= 2120


def places_that_may_be_16_bit(case):
    """The positions of the inputs that share their type with the first, if it is f32."""
    (node, *others), inputs = case.model.graph.node, arrays(case.data_sets[0][0])
    # These convert, or run other nodes, or have a length that depends on their values.
    exempt = ("Cast", "CastLike", "BitCast", "QuantizeLinear", "Scan", "Range", "EyeLike")
    # These give containers, and do no arithmetic.
    if node.op_type.startswith(("Optional", "Sequence", "SplitToSequence")):
        return []
    if others or node.domain or node.op_type in exempt or len(inputs) != sum(map(bool, node.input)):
        return []
    schema = onnx.defs.get_schema(node.op_type, case.model.opset_import[0].version)
    kinds = [schema.inputs[min(i, len(schema.inputs) - 1)] for i, x in enumerate(node.input) if x]
    if not inputs or getattr(inputs[0], "dtype", None) != np.float32:
        return []
    return [
        i
        for i, (kind, value) in enumerate(zip(kinds, inputs, strict=True))
        if "tensor(float16)" in kind.types and value.dtype == np.float32 and kind.name != "roi"
    ]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_operator_works_on_16_bit_floats_in_f32_and_rounds_once(cases, dtype):
    generator = np.random.default_rng(0)
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    checked, wrong = set(), set()
    for case in cases:
        places = places_that_may_be_16_bit(case)
        if not places or "softmax_precision" in str(case.model.graph.node[0]):
            continue
        narrow, model = arrays(case.data_sets[0][0]), copy.deepcopy(case.model)
        wide = list(narrow)
        for i in places:
            # Many tests hold small whole numbers, which no rounding would change.
            values = narrow[i] * generator.uniform(0.9, 1, narrow[i].shape)
            with np.errstate(over="ignore"):
                narrow[i] = np.asarray(values).astype(dtype)
            wide[i] = narrow[i].astype(np.float32)
            model.graph.input[i].type.tensor_type.elem_type = element
        try:
            expected = onnx_backend.run_model(case.model, wide)
        except mindc.Error as error:
            assert "E1102" in str(error)
            continue
        checked.add(model.graph.node[0].op_type)
        for actual, exact in zip(onnx_backend.run_model(model, narrow), expected, strict=True):
            with np.errstate(over="ignore"):
                rounded = exact.astype(actual.dtype).astype(float)
            if not np.array_equal(actual.astype(float), rounded, equal_nan=True):
                wrong.add(case.name)
    assert wrong == set()
    assert len(checked) >= 130
