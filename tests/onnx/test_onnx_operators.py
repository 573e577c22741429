"""Against ONNX Runtime, what the standard tests leave out: attributes, old opsets, layouts."""

import mindc
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mindc import onnx_backend
from onnx_building import assert_agrees, assert_close, graph, ints, model, node, normal


@st.composite
def windows(draw):
    """Spatial extents, and the attributes of a window that fits them."""
    rank = draw(st.integers(1, 3))

    def each(low, high, count=rank):
        return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    taps = each(1, 3)
    pads = [pad % taps[i % rank] for i, pad in enumerate(each(0, 2, 2 * rank))]
    window = {"kernel_shape": taps, "strides": each(1, 3), "dilations": each(1, 2), "pads": pads}
    return each(5, 8), window


@given(windows(), st.integers(1, 3), st.sampled_from(["Conv", "ConvTranspose"]), st.booleans())
def test_convolutions(geometry, groups, op, constant):
    extents, window = geometry
    x = normal(2, 2 * groups, *extents)
    channels = (3 * groups, 2) if op == "Conv" else (2 * groups, 3)
    weights = {"w": normal(*channels, *window["kernel_shape"]), "b": normal(3 * groups)}
    nodes = [node(op, "x w b", group=groups, **window)]
    if constant:
        assert_agrees(nodes, {"x": x}, weights=weights)
    else:
        assert_agrees(nodes, {"x": x, **weights})


@given(windows(), st.integers(0, 1), st.integers(0, 1))
def test_pools(geometry, ceil_mode, option):
    extents, window = geometry
    nodes = [
        node("MaxPool", "x", "y at", ceil_mode=ceil_mode, storage_order=option, **window),
        node("AveragePool", "x", "mean", ceil_mode=ceil_mode, count_include_pad=option, **window),
    ]
    assert_agrees(nodes, {"x": normal(2, 3, *extents)}, "y at mean", opset=22)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", ["_", "lengths"])
@pytest.mark.parametrize(
    ("op", "gates", "more_inputs", "attributes"),
    [
        ("RNN", 1, "", {}),
        ("GRU", 3, "", {"linear_before_reset": 0}),
        ("GRU", 3, "", {"linear_before_reset": 1}),
        ("GRU", 3, "", {"activations": ["HardSigmoid", "Softsign"], "clip": 0.7}),
        ("LSTM", 4, "c", {}),
        ("LSTM", 4, "c p", {"input_forget": 1}),
        ("LSTM", 4, "c p", {"clip": 0.7}),
    ],
)
def test_recurrent(op, gates, more_inputs, attributes, direction, lengths):
    ways = 2 if direction == "bidirectional" else 1
    if "activations" in attributes:
        parameters = {"activation_alpha": [0.3] * ways, "activation_beta": [0.4] * ways}
        attributes = {**attributes, "activations": attributes["activations"] * ways, **parameters}
    weights = {
        "w": normal(ways, gates * 4, 3),
        "r": normal(ways, gates * 4, 4),
        "b": normal(ways, gates * 8),
        "p": normal(ways, 12),
        "lengths": np.int32([5, 2]),
    }
    inputs = {"x": normal(5, 2, 3), "h": normal(ways, 2, 4), "c": normal(ways, 2, 4, seed=1)}
    outputs = "y last cell" if op == "LSTM" else "y last"
    names = f"x w r b {lengths} h {more_inputs}"
    layer = node(op, names, outputs, hidden_size=4, direction=direction, **attributes)
    assert_agrees([layer], inputs, outputs, weights)


@given(st.lists(st.text("abcD", max_size=3), min_size=1, max_size=3), st.data())
def test_einsum(terms, data):
    extents = {"a": 2, "b": 3, "c": 4, "D": 5}
    dots = data.draw(st.sampled_from(["", "..."]))
    equation = ",".join(dots + term for term in terms)
    if data.draw(st.booleans()):
        letters = data.draw(st.permutations(sorted(set("".join(terms)))))
        equation += "->" + "".join(letters[: data.draw(st.integers(0, 3))]) + dots
    arrays = [
        normal(*[2] * (i if dots else 0), *(extents[c] for c in term), seed=i).astype(float)
        for i, term in enumerate(terms)
    ]
    einsum = node("Einsum", " ".join("pqr"[: len(terms)]), equation=equation)
    assert_close(onnx_backend.run_node(einsum, arrays)[0], np.asarray(np.einsum(equation, *arrays)))


@pytest.mark.parametrize("op", ["Asin", "Acos", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"])
def test_inverse_and_hyperbolic_functions_over_their_whole_range(op):
    sizes = [0, 1e-30, 1e-4, 0.5, 0.99999, 1, 1.00001, 3, 25, 89, 1e10, 3e38, np.inf, np.nan]
    x = np.float32([*sizes, *np.negative(sizes)])
    with np.errstate(all="ignore"):
        expected = getattr(np, op.lower().replace("a", "arc", 1))(x.astype(float)).astype("f")
    np.testing.assert_allclose(onnx_backend.run_node(node(op, "x"), [x])[0], expected, rtol=1e-6)


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 12), (13, 1 / 4)])
def test_softmax_follows_its_opset(opset, share):
    zeros = np.zeros((2, 3, 4), np.float32)
    (y,) = onnx_backend.run_node(node("Softmax", "x"), [zeros], opset_version=opset)
    assert_close(y, zeros + np.float32(share))


CHANNELS = {name: np.abs(normal(4, seed=seed)) for seed, name in enumerate("sbmv")}
AFTER_A_CONVOLUTION = [
    (7, node("Upsample", "c", scales=[1.0, 1.0, 2.0, 3.0], mode="linear"), {}),
    (9, node("Slice", "c", starts=[1, -3], ends=[3, 99], axes=[1, 3]), {}),
    (9, node("Clip", "c", min=-0.5, max=0.5), {}),
    (9, node("Pad", "c", pads=[0, 1, 2, 0, 0, 0, -1, 3], value=2.0), {}),
    (9, node("TopK", "c", "y at", k=2, axis=1), {}),
    (10, node("Resize", "c k"), {"k": np.float32([1, 1, 2, 0.5])}),
    (11, node("Split", "c", "rest y", split=[1, 3], axis=1), {}),
    (11, node("ReduceSum", "c", axes=[1, -1], keepdims=0), {}),
    (11, node("Unsqueeze", "c", axes=[-1, 0]), {}),
    (11, node("LogSoftmax", "c", axis=2), {}),
    (21, node("Softmax", "c", axis=1), {}),
    (21, node("Slice", "c k l m m"), {"k": ints(-99), "l": ints(-99), "m": ints(-1)}),
    (21, node("Pad", "c k", mode="reflect"), {"k": ints(0, 0, 1, 2, 0, 0, 2, 1)}),
    (21, node("PRelu", "c k"), {"k": normal(4, 1, 1)}),
    (21, node("Mul", "c k"), {"k": normal(6)}),
    (21, node("Add", "c k"), {"k": normal(3, 1, 1, 5, 1)}),
    (21, node("Concat", "x c", axis=1), {}),
    (21, node("Transpose", "c", perm=[3, 1, 0, 2]), {}),
    (21, node("Flatten", "c"), {}),
    (21, node("BatchNormalization", "c s b m v", epsilon=0.1), CHANNELS),
    (21, node("InstanceNormalization", "c s b"), CHANNELS),
    (21, node("GroupNormalization", "c s b", num_groups=2), CHANNELS),
    (21, node("LRN", "c", size=3, alpha=0.5), {}),
    (21, node("GlobalLpPool", "c", p=3), {}),
    (21, node("DepthToSpace", "c", blocksize=2, mode="CRD"), {}),
]


@pytest.mark.parametrize(("opset", "last", "weights"), AFTER_A_CONVOLUTION)
def test_operators_on_a_channels_last_value(opset, last, weights):
    weights = {"w": normal(4, 3, 1, 1), "bias": normal(4), **weights}
    nodes = [node("Conv", "x w bias", "c"), last]
    assert_agrees(nodes, {"x": normal(2, 3, 5, 6)}, weights=weights, opset=opset)


def test_batch_norm_leaves_a_convolution_that_has_another_reader():
    nodes = [node("Conv", "x w", "c"), node("BatchNormalization", "c s b m v")]
    assert_agrees(nodes, {"x": normal(1, 3, 4, 4)}, "y c", {"w": normal(4, 3, 3, 3), **CHANNELS})


def test_a_soft_cap_does_not_undo_the_causal_mask():
    inputs = {name: normal(1, 2, 4, 8, seed=seed) for seed, name in enumerate("qkv")}
    (y,) = onnx_backend.run_node(node("Attention", "q k v", is_causal=1, softcap=2.0), inputs)
    assert_close(y[:, :, 0], inputs["v"][:, :, 0])


def test_a_query_that_sees_no_key_may_hold_anything():
    q, k, mask = normal(1, 1, 2, 4), normal(1, 1, 2, 4, seed=1), np.array([[1, 1], [0, 0]], bool)
    q[0, 0, 1] = np.nan
    assert_agrees([node("Attention", "q k k m")], {"q": q, "k": k, "m": mask}, opset=23)


def test_unpooling_puts_maxima_back_into_an_image_of_odd_size():
    x, window = normal(2, 3, 5, 7), {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [node("MaxPool", "x", "p at", **window), node("MaxUnpool", "p at shape", **window)]
    (y,) = assert_agrees(nodes, {"x": x}, weights={"shape": ints(*x.shape)})
    assert np.count_nonzero(y == x) == 2 * 3 * 2 * 3


def test_a_negative_label_does_not_count_from_the_end():
    with pytest.raises((IndexError, mindc.Error), match="label -1"):
        onnx_backend.run_node(node("SoftmaxCrossEntropyLoss", "x t"), [normal(2, 3), ints(0, -1)])


@pytest.mark.parametrize("reduction", ["add", "mul"])
def test_scattering_bools(reduction):
    inputs = {"x": np.bool_([1, 0, 0, 1]), "at": ints(0, 1, 1, 3), "new": np.bool_([0, 0, 1, 1])}
    assert_agrees([node("ScatterElements", "x at new", reduction=reduction)], inputs)


def test_a_scaler_keeps_the_digits_that_its_offset_leaves():
    scaler = node("Scaler", "x", domain="ai.onnx.ml", offset=[2.0**30], scale=[2.0])
    assert onnx_backend.run_node(scaler, [np.float64([2**30 + 1.5])])[0].tolist() == [3]


@pytest.mark.parametrize("length", [3, 4, 8, 9, 12])
def test_a_length_cuts_or_pads_a_one_sided_spectrum(length):
    x = normal(2, 5, 2)
    (y,) = onnx_backend.run_node(node("DFT", "x n", inverse=1, onesided=1), [x, np.int64(length)])
    assert_close(y[..., 0], np.float32(np.fft.irfft(x @ [1, 1j], length)))


def test_half_precision_weights():
    x, w, m = (np.float16(normal(*shape)) for shape in [(1, 3, 4, 4), (2, 3, 1, 1), (4, 5)])
    nodes = [node("Conv", "x w", "c"), node("MatMul", "c m")]
    (y,) = onnx_backend.run_model(model(nodes, {"x": x}, weights={"w": w, "m": m}), [x])
    assert_close(y, np.einsum("nchw,ocij->nohw", x, w, dtype="f").astype("e") @ m, 1e-3)


def test_integer_products_are_exact_past_the_precision_of_f32():
    a = np.full((2, 1001), 255, np.uint8)
    (y,) = onnx_backend.run_node(node("MatMulInteger", "a b"), [a, a.T])
    assert_close(y, np.full((2, 2), 1001 * 255 * 255, np.int32))
    (y,) = onnx_backend.run_node(node("ConvInteger", "a b"), [a[..., None], a[..., None]])
    assert_close(y, np.full((2, 2, 1), 1001 * 255 * 255, np.int32))


def test_an_index_past_its_axis_does_not_reach_the_next_row():
    with pytest.raises(IndexError, match="E6001"):
        onnx_backend.run_node(node("GatherND", "x at"), [normal(3, 3), ints([0, 3])])


@pytest.mark.parametrize("sign", [1, -1])
def test_if_on_data(sign):
    branches = {
        "then_branch": graph([node("Mul", "x k", "a")], outputs="a"),
        "else_branch": graph([node("Sub", "x k", "b")], outputs="b"),
    }
    nodes = [
        node("ReduceSum", "x", "total", keepdims=0),
        node("Greater", "total k", "positive"),
        node("If", "positive", **branches),
    ]
    assert_agrees(nodes, {"x": sign * np.ones((2, 3), "f")}, weights={"k": np.float32(3)})


LOOP_INPUTS = {"i": (np.int64, []), "go": (bool, []), "v": (np.float32, [None])}


def test_loop_that_ends_on_data():
    steps = [
        node("Add", "v v", "next"),
        node("ReduceMax", "next", "most", keepdims=0),
        node("Less", "most limit", "again"),
    ]
    loop = node("Loop", "_ yes x", body=graph(steps, LOOP_INPUTS, "again next"))
    weights = {"yes": np.True_, "limit": np.float32(100)}
    (y,) = assert_agrees([loop], {"x": np.float32([1, 3])}, weights=weights)
    assert y.tolist() == [64, 192]


def test_loop_whose_value_grows():
    steps = [
        node("Concat", "v x", "next", axis=0),
        node("ReduceSum", "next", "row"),
        node("Identity", "go", "again"),
    ]
    loop = node("Loop", "n yes x", "y rows", body=graph(steps, LOOP_INPUTS, "again next row"))
    assert_agrees([loop], {"x": normal(2), "n": np.array(3)}, "y rows", {"yes": np.True_})


def test_scan_along_other_axes_and_backwards():
    row = (np.float32, [2])
    body = graph([node("Add", "s r", "t"), node("Neg", "t", "u")], {"s": row, "r": row}, "t u")
    ways = {"scan_input_directions": [1], "scan_output_directions": [1]}
    axes = {"scan_input_axes": [1], "scan_output_axes": [-1]}
    scan = node("Scan", "first x", "last y", body=body, num_scan_inputs=1, **ways, **axes)
    assert_agrees([scan], {"first": normal(2), "x": normal(2, 5)}, "last y")


def test_backend_interface():
    proto = model([node("Neg", "x")], {"x": normal(2)})
    assert_close(onnx_backend.prepare(proto).run(normal(2))["y"], -normal(2))
    assert onnx_backend.is_compatible(proto)
    assert not onnx_backend.is_compatible(proto, "CUDA")
    assert not onnx_backend.is_compatible(model([node("ImageDecoder", "x")], {"x": normal(2)}))
