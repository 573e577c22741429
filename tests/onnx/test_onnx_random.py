"""Nodes with random attributes, shapes and opsets, against ONNX Runtime."""

import contextlib
import pickle

import mindc
import numpy as np
import pytest
from conftest import FULL
from mindc import onnx_backend
from onnx_building import manual_opsets, model, peer
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as PeerLacksIt
from random_nodes import GENERATORS, Draw

import onnx

CASES = 300 if FULL else 12
OPSETS = manual_opsets()


def random_model(op, seed):
    first, last = OPSETS[op]
    last = 9 if op == "Upsample" else min(last, 26)
    draw = Draw(seed, op, range(max(first, 21 if op == "GroupNormalization" else 7), last + 1))
    generator, count = GENERATORS[op]
    values, attributes = generator(draw)
    known = onnx.defs.get_schema(op, draw.opset).attributes
    while values[-1] is None:
        values.pop()
    names = ["" if value is None else f"x{i}" for i, value in enumerate(values)]
    arrays = {name: np.array(x, order="C") for name, x in zip(names, values, strict=True) if name}
    outputs = [f"y{i}" for i in range(count)]
    if op == "Attention" and len(values) == 7:
        outputs[1:3] = "", ""
    node = onnx.helper.make_node(
        op, names, outputs, **{name: value for name, value in attributes.items() if name in known}
    )
    inputs = {name: arrays.pop(name) for name in list(arrays) if name == "x0" or draw.flag()}
    return model([node], inputs, " ".join(outputs), arrays, draw.opset), inputs


@pytest.mark.parametrize("op", GENERATORS)
def test_operator(op):
    compared = 0
    for seed in range(CASES):
        proto, inputs = random_model(op, seed)
        if not takes_its_dtypes(proto):
            continue
        try:
            expected = peer(proto).run(None, inputs)
        except PeerLacksIt:
            continue
        compared += 1
        for actual, wanted in zip(onnx_backend.run_model(proto, inputs), expected, strict=True):
            where = f"seed {seed}: {onnx.printer.to_text(proto)}"
            np.testing.assert_allclose(actual, wanted, 1e-4, 1e-4, err_msg=where, strict=True)
    assert compared >= CASES // 6


@pytest.mark.parametrize("op", GENERATORS)
def test_open_extents_change_no_bit(op):
    for seed in range(CASES):
        proto, inputs = random_model(op, seed)
        if not takes_its_dtypes(proto):
            continue
        expected = [(x.shape, x.tobytes()) for x in onnx_backend.run_model(proto, inputs)]
        for position, dimension in enumerate(proto.graph.input[0].type.tensor_type.shape.dim):
            dimension.dim_param = f"d{position}"
        opened = mindc.load(proto.SerializeToString())
        # After a call with other extents, they are symbols.
        with contextlib.suppress(mindc.Error):
            opened(
                **inputs | {"x0": np.zeros([n + 1 for n in inputs["x0"].shape], inputs["x0"].dtype)}
            )
        for each in opened, pickle.loads(pickle.dumps(opened)):
            results = [np.asarray(x) for x in mindc.flow.tree_leaves(each(**inputs))]
            assert [(x.shape, x.tobytes()) for x in results] == expected, f"seed {seed}"


def takes_its_dtypes(proto):
    try:
        onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True
