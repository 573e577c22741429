"""Builds small ONNX models, and runs them here and in ONNX Runtime."""

import re

import numpy as np
import onnxruntime
from conftest import ROOT
from mindc import onnx_backend
from mindc import onnxruntime as ours

from onnx import helper, numpy_helper

onnxruntime.set_default_logger_severity(4)


def manual_opsets():
    """The first and last opset of each operator in the manual's table."""
    table = (ROOT / "docs/reference/onnx-operators.md").read_text()
    rows = re.findall(r"\| (\w+) \| (\d+) to (\d+) \|", table.partition("| com.microsoft")[0])
    opsets = {op: (int(first), int(last)) for op, first, last in rows}
    # ONNX Runtime's optimiser writes these two in opsets that lack them.
    del opsets["SimplifiedLayerNormalization"]
    return opsets | {"LayerNormalization": (17, opsets["Add"][1])}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def ints(*values):
    return np.array(values, np.int64)


def node(op, inputs, outputs="y", **attributes):
    """The names are separated by spaces, and `_` is an input that is left out."""
    names = [name.strip("_") for name in inputs.split()]
    return helper.make_node(op, names, outputs.split(), **attributes)


def declare(name, example):
    """`example` is an array, or a dtype and a shape that may hold names."""
    dtype, shape = example if isinstance(example, tuple) else (example.dtype, example.shape)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def graph(nodes, inputs=None, outputs="y", weights=None):
    return helper.make_graph(
        nodes,
        "test",
        [declare(name, example) for name, example in (inputs or {}).items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(w), name) for name, w in (weights or {}).items()],
    )


def model(nodes, inputs=None, outputs="y", weights=None, opset=21, ml_opset=3, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    if any(each.domain == "com.microsoft" for each in nodes):
        opsets.append(helper.make_opsetid("com.microsoft", 1))
    if any(each.domain == "ai.onnx.ml" for each in nodes):
        opsets.append(helper.make_opsetid("ai.onnx.ml", ml_opset))
    body = graph(nodes, inputs, outputs, weights)
    return helper.make_model(body, opset_imports=opsets, ir_version=10, **options)


def peer(proto):
    """An ONNX Runtime session for a model or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    source = proto.SerializeToString() if hasattr(proto, "graph") else proto
    return onnxruntime.InferenceSession(source, options)


def assert_close(actual, expected, tolerance=1e-5):
    """To a share of the expected values' range."""
    actual = np.asarray(actual)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f" and expected.size:
        span = np.ptp(expected) or 1.0
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=tolerance * span)
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_alike(actual, expected, tolerance=1e-5):
    """Also for lists, dicts and strings, whose Python types must match."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert sorted(actual) == sorted(expected)
        np.testing.assert_allclose(
            [actual[k] for k in expected], list(expected.values()), rtol=tolerance, atol=tolerance
        )
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair, tolerance)
    elif expected is not None:
        assert_close(actual, expected, tolerance)


def assert_sessions_agree(proto, *feeds, tolerance=1e-5):
    """One session of each runtime takes the feeds in turn."""
    source = proto.SerializeToString() if hasattr(proto, "graph") else proto
    mine, theirs = ours.InferenceSession(source), peer(proto)
    for feed in feeds:
        assert_alike(mine.run(None, feed), theirs.run(None, feed), tolerance)
    return mine


def assert_agrees(nodes, inputs, outputs="y", weights=None, **options):
    proto = model(nodes, inputs, outputs, weights, **options)
    results = onnx_backend.run_model(proto, inputs)
    for actual, expected in zip(results, peer(proto).run(None, inputs), strict=True):
        assert_close(actual, expected)
    return results
