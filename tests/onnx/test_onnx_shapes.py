"""Open extents, shapes that depend on data, and state, against ONNX Runtime."""

import pickle

import mindc
import numpy as np
import pytest
from onnx_building import assert_close, graph, ints, model, node, normal, peer

import onnx


def assert_agree_on(proto, calls):
    ours = mindc.load(proto.SerializeToString())
    stored, theirs = pickle.loads(pickle.dumps(ours)), peer(proto)
    for inputs in calls:
        for each in ours, stored:
            results = mindc.flow.tree_leaves(each(**inputs))
            for actual, expected in zip(results, theirs.run(None, inputs), strict=True):
                assert_close(actual, expected)


@pytest.mark.parametrize("centred", [0, 1])
def test_detection_with_suppression_in_the_middle(centred):
    nodes = [
        node(
            "NonMaxSuppression", "boxes scores most overlap least", "kept", center_point_box=centred
        ),
        node("Gather", "kept columns", "places", axis=1),
        node("GatherND", "boxes places"),
    ]
    weights = {"most": ints(7), "overlap": np.float32([0.3]), "columns": ints(0, 2)}
    inputs = {"boxes": ("f4", ["b", "n", 4]), "scores": ("f4", ["b", 3, "n"]), "least": ("f4", [1])}
    calls = [
        {"boxes": abs(normal(b, n, 4)), "scores": normal(b, 3, n), "least": np.float32([least])}
        for b, n, least in [
            (1, 50, 0),
            (1, 50, 9),
            (2, 300, 1),
            (3, 1, -9),
            (1, 8400, 2),
            (2, 9, 0),
        ]
    ]
    assert_agree_on(model(nodes, inputs, "kept y", weights), calls)


@pytest.mark.parametrize("dtype", ["i8", "f4"])
def test_durations_decide_a_length_as_in_speech(dtype):
    nodes = [
        node("CumSum", "durations axis", "ends"),
        node("ReduceMax", "ends", "frames", keepdims=0),
        node("Range", "zero frames one", "time"),
        node("Unsqueeze", "time second", "column"),
        node("Less", "column ends", "before"),
        node("Cast", "before", "weights", to=onnx.TensorProto.FLOAT),
        node("MatMul", "weights x"),
    ]
    weights = {"axis": np.int64(0), "second": ints(1)}
    weights |= {"zero": np.array(0, dtype), "one": np.array(1, dtype)}
    inputs = {"durations": (dtype, ["n"]), "x": ("f4", ["n", 4])}
    calls = [
        {"durations": np.array(given, dtype), "x": normal(len(given), 4)}
        for given in ([1, 2, 3], [4, 0, 1], [0], [1], [2] * 9, [3.5, 1])
    ]
    assert_agree_on(model(nodes, inputs, weights=weights), calls)


def test_a_loop_that_stacks_outputs_ends_when_its_data_says():
    body = graph(
        [
            node("Add", "total step", "next"),
            node("Less", "next limit", "more"),
            node("Neg", "next", "row"),
        ],
        {"i": np.int64(0), "go": np.True_, "total": np.float32(0)},
        "more next row",
    )
    nodes = [node("Loop", "_ true zero", "last y", body=body)]
    weights = {"true": np.True_, "zero": np.float32(0), "step": np.float32(0.5)}
    calls = [{"limit": np.array(limit, "f4")} for limit in (3, 0, 12_000, 7)]
    assert_agree_on(model(nodes, {"limit": ("f4", [])}, "last y", weights), calls)


def test_branches_of_different_shapes_on_data():
    taken, otherwise = (
        graph([node("Concat", "x x", "a", axis=0)], None, "a"),
        graph([node("Neg", "x", "b")], None, "b"),
    )
    nodes = [
        node("ReduceSum", "x", "total", keepdims=0),
        node("Less", "total zero", "flag"),
        node("If", "flag", then_branch=taken, else_branch=otherwise),
    ]
    calls = [{"x": np.float32(x)} for x in ([1, 2], [-1, -2], [3, 4], [-1, 0, 0], [5, 5, 5])]
    assert_agree_on(model(nodes, {"x": ("f4", ["n"])}, weights={"zero": np.float32(0)}), calls)


def test_a_decoder_keeps_its_growing_cache_in_a_session():
    nodes = [
        node("Concat", "past.0 x", "present.0", axis=1),
        node("ReduceSum", "present.0 axes", keepdims=0),
    ]
    inputs = {"x": ("f4", ["batch", "new", 4]), "past.0": ("f4", ["batch", "old", 4])}
    proto = model(nodes, inputs, "y present.0", {"axes": ints(1)})
    output = onnx.helper.make_tensor_value_info("present.0", 1, ["batch", "old + new", 4])
    proto.graph.output[1].CopyFrom(output)
    ours = mindc.load(proto.SerializeToString(), state={"past.*": "present.*"})
    for each in ours, pickle.loads(pickle.dumps(ours)):
        session, past = each.session(), np.zeros((2, 0, 4), "f4")
        for step, length in enumerate([5, 1, 1, 3, 1]):
            x = normal(2, length, 4, seed=step)
            y, past = peer(proto).run(None, {"x": x, "past.0": past})
            assert_close(session(x), y)
        np.testing.assert_array_equal(session.state_dict()["past.0"], past)
    with pytest.raises(mindc.Error, match=r'no output "next\.0"'):
        mindc.load(proto.SerializeToString(), state={"past.*": "next.*"})


def test_the_distinct_rows_of_no_rows_take_no_trip_for_each_column():
    shape = (0, 2**50)
    proto = model([node("Unique", "x", axis=0)], {"x": ("f4", shape)})
    assert mindc.load(proto.SerializeToString())(np.empty(shape, "f4")).shape == shape
