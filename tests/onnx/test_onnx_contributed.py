"""The operators of com.microsoft, and those of detectors and audio models, against ONNX Runtime."""

import itertools

import mindc
import numpy as np
import pytest
from mindc import flow, onnx_backend
from onnx_building import (
    assert_agrees,
    assert_close,
    assert_sessions_agree,
    ints,
    model,
    node,
    normal,
    peer,
)


def agrees(op, inputs, outputs="y", tolerance=1e-5, **attributes):
    """`inputs` is a list of arrays, with None for one that is left out."""
    feed = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    names = " ".join("_" if x is None else f"x{i}" for i, x in enumerate(inputs))
    made = helper_node(op, names, outputs, **attributes)
    proto = model([made], feed, " ".join(name for name in outputs.split() if name != "_"))
    assert_sessions_agree(proto, feed, tolerance=tolerance)


def helper_node(op, names, outputs, **attributes):
    made = node(op, names, outputs, domain="com.microsoft", **attributes)
    made.output[:] = [name.strip("_") for name in made.output]
    return made


def several(*shapes):
    return [None if shape is None else normal(*shape, seed=i) for i, shape in enumerate(shapes)]


X, ROW = (2, 5, 8), (8,)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, ROW], {}),
        ("FastGelu", [X], {}),
        ("FastGelu", [X, ROW], {}),
        ("QuickGelu", [X], {}),
        ("QuickGelu", [X], {"alpha": 1.0}),
        ("FusedMatMul", [X, (3, 8)], {"transB": 1, "alpha": 0.25}),
        (
            "FusedMatMul",
            [(8, 2, 5), (3, 2, 8)],
            {"transA": 1, "transB": 1, "transBatchA": 1, "transBatchB": 1},
        ),
        ("FusedGemm", [(5, 8), (3, 8), (3,)], {"transB": 1, "activation": "Relu", "beta": 0.5}),
        ("FusedGemm", [(5, 8), (8, 3)], {"activation": "LeakyRelu", "activation_alpha": 0.3}),
        (
            "FusedGemm",
            [(5, 8), (8, 3)],
            {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
        ),
        ("FusedConv", [(1, 4, 6, 6), (6, 2, 3, 3), (6,)], {"group": 2, "activation": "Sigmoid"}),
        ("FusedConv", [(1, 4, 6, 6), (3, 4, 1, 1), None, (1, 3, 6, 6)], {"activation": "Relu"}),
        (
            "FusedConv",
            [(2, 4, 9), (3, 4, 2)],
            {"activation": "Clip", "activation_params": [-1.0, 2.0]},
        ),
        ("SkipLayerNormalization", [X, X, ROW, ROW, ROW], {}),
        ("SkipLayerNormalization", [X, (5, 8), ROW], {"epsilon": 0.1}),
        ("SkipSimplifiedLayerNormalization", [X, X, ROW], {"epsilon": 1e-3}),
        ("CDist", [(5, 8), (3, 8)], {"metric": "euclidean"}),
    ],
)
def test_fused_layers(op, shapes, attributes):
    agrees(op, several(*shapes), "y _ _ sum" if op.startswith("Skip") else "y", **attributes)


def test_layers_that_onnx_runtime_runs_only_on_a_gpu():
    def run(op, inputs, **attributes):
        made = helper_node(op, " ".join(f"x{i}" for i in range(len(inputs))), "y", **attributes)
        return onnx_backend.run_node(made, inputs)[0]

    x, row, w, image, filters = several(X, ROW, (8, 8), (2, 3, 3, 8), (5, 2, 2, 8))
    assert_close(run("BiasAdd", [x, row, x]), x + row + x)
    assert_close(
        run("BiasSplitGelu", [x, row]),
        np.asarray((x + row)[..., :4] * flow.gelu((x + row)[..., 4:])),
    )
    assert_close(run("GemmFastGelu", [x, w, row]), np.asarray(flow.gelu(x @ w + row, "tanh")))
    for is_inner, bias in (1, x[:, :1]), (0, x[:1]):
        assert_close(
            run("BiasSoftmax", [x, bias], axis=2, is_inner_broadcast=is_inner),
            np.asarray(flow.softmax(x + bias)),
        )
    assert_close(
        run("NhwcConv", [image, filters]),
        np.asarray(flow.conv2d(image, filters.transpose(1, 2, 3, 0))),
    )
    groups = image.reshape(2, 9, 2, 4)
    normed = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(
        groups.var((1, 3), keepdims=True) + 1e-5
    )
    y = normed.reshape(image.shape) * row + row
    assert_close(run("GroupNorm", [image, row, row], groups=2, activation=1), y / (1 + np.exp(-y)))
    assert_close(run("SkipGroupNorm", [image / 2, row, row, image / 2], groups=2, activation=0), y)


def test_norms_that_onnx_runtime_adds_to_early_opsets():
    feed = {"x": normal(*X), "w": normal(8)}
    for op in "LayerNormalization", "SimplifiedLayerNormalization":
        assert_agrees([node(op, "x w", axis=-1, epsilon=0.01)], feed, opset=12)


MASK = np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])


@pytest.mark.parametrize("has_rest", [False, True])
def test_embed_layer_norm(has_rest):
    tokens = np.int32([[3, 1, 4, 1, 5], [9, 2, 6, 0, 0]])
    word, position, segment, gamma, beta = several((10, 8), (12, 8), (2, 8), ROW, ROW)
    inputs = (
        [tokens, MASK, word, position, segment, gamma, beta, MASK, tokens]
        if has_rest
        else [tokens, None, word, position, None, gamma, beta]
    )
    agrees("EmbedLayerNormalization", inputs, "y lengths sum")


MASKS = [
    None,
    MASK,
    np.int32([5, 3]),
    np.int32([5, 4, 0, 1]),
    np.int32(normal(2, 5, 5) > -0.5) | np.eye(5, dtype="i4"),
]


@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask):
    x, w, b, bias = several(X, (8, 28), (28,), (1, 2, 5, 5))
    agrees(
        "Attention",
        [x, w, b, mask, None, bias],
        num_heads=2,
        qkv_hidden_sizes=[8, 8, 12],
        scale=0.3,
    )
    agrees("Attention", [x, w[:, :24], b[:24], mask], num_heads=4)


@pytest.mark.parametrize("length", [1, 3])
def test_attention_with_a_past(length):
    x, w, b, past = several((2, length, 8), (8, 24), (24,), (2, 2, 2, 5 - length, 4))
    agrees("Attention", [x, w, b, MASK, past], "y present", num_heads=2, unidirectional=1)


def test_quantized_attention():
    x, w = np.uint8(abs(normal(*X)) * 60), np.int8(normal(8, 24) * 20)
    scales = np.float32(0.02), abs(normal(24)) / 30
    agrees(
        "QAttention",
        [x, w, normal(24), *scales, MASK, np.uint8(40), np.zeros(24, "i1")],
        num_heads=2,
    )


@pytest.mark.parametrize(
    ("shapes", "mask", "attributes"),
    [
        ([X, X, X, (24,)], MASK, {}),
        ([(2, 3, 8), X, (2, 5, 12), (28,)], np.int32([5, 2]), {"scale": 0.1}),
        ([(2, 1, 8), (2, 2, 5, 4), (2, 2, 5, 4), None], None, {}),
        ([X, X, X, None], None, {"unidirectional": 1}),
    ],
)
def test_multi_head_attention(shapes, mask, attributes):
    bias = normal(2, 2, shapes[0][1], 5)
    agrees("MultiHeadAttention", [*several(*shapes), mask, bias], num_heads=2, **attributes)


@pytest.mark.parametrize("length", [1, 2])
def test_multi_head_attention_with_a_past(length):
    inputs = several(*[(2, length, 8)] * 3, (24,), None, None, (2, 2, 3, 4), (2, 2, 3, 4))
    agrees("MultiHeadAttention", inputs, "y keys values", num_heads=2, unidirectional=1)


ANGLES = normal(20, 8)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    caches = [np.cos(ANGLES), np.sin(ANGLES)]
    for x, positions in itertools.product(
        [normal(2, 3, 32), normal(2, 2, 3, 16)], [ints(4), ints([0, 1, 2], [7, 9, 8])]
    ):
        agrees("RotaryEmbedding", [x, positions, *caches], interleaved=interleaved)
    agrees(
        "RotaryEmbedding",
        [normal(2, 3, 48), ints(1), *caches],
        num_heads=2,
        rotary_embedding_dim=16,
        interleaved=interleaved,
    )


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.1},
        {"local_window_size": 2},
        {"softcap": 0.7},
        {"smooth_softmax": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_group_query_attention_through_a_generation(attributes, is_packed):
    names = ("q _ _" if is_packed else "q k v") + " keys values last total"
    names += " cos sin" * attributes.get("do_rotary", 0)
    made = helper_node(
        "GroupQueryAttention",
        names,
        "y all_keys all_values",
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )
    widths = {"q": 128} if is_packed else {"q": 64, "k": 32, "v": 32}
    inputs = {name: ("f4", [1, "new", width]) for name, width in widths.items()}
    inputs |= dict.fromkeys(["keys", "values"], ("f4", [1, 2, "old", 16])) | {
        "last": ("i4", [1]),
        "total": ("i4", []),
    }
    proto = model(
        [made], inputs, "y all_keys all_values", {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}
    )
    feeds, total, caches, theirs = [], 0, [normal(1, 2, 0, 16)] * 2, peer(proto)
    for new in 4, 1, 1, 3, 1:
        total += new
        feed = {
            name: normal(1, new, width, seed=total + i)
            for i, (name, width) in enumerate(widths.items())
        }
        feeds.append(
            feed
            | {
                "keys": caches[0],
                "values": caches[1],
                "last": np.int32([total - 1]),
                "total": np.array(total, "i4"),
            }
        )
        _, *caches = theirs.run(None, feeds[-1])
    assert_sessions_agree(proto, *feeds)


def test_group_query_attention_with_unequal_sequences_a_bias_and_sinks():
    q, k, v, keys, values, bias, sink = several(
        (2, 1, 64), *[(2, 1, 32)] * 2, *[(2, 2, 9, 16)] * 2, (2, 1, 1, 7), (4,)
    )
    inputs = [q, k, v, keys, values, np.int32([6, 3]), np.int32(7), None, None, None, bias, sink]
    feed = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    names = " ".join("_" if x is None else f"x{i}" for i, x in enumerate(inputs))
    proto = model(
        [helper_node("GroupQueryAttention", names, "y a b", num_heads=4, kv_num_heads=2)], feed
    )
    assert_sessions_agree(proto, feed)


REGIONS = np.float32([[1, 2, 17, 9], [-3, -2, 4, 30], [6.5, 6.5, 6.7, 6.9], [0, 0, 21, 17]])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_roi_align(mode, ratio, coordinates):
    align = node(
        "RoiAlign",
        "x regions images",
        mode=mode,
        sampling_ratio=ratio,
        spatial_scale=0.5,
        output_height=3,
        output_width=2,
        coordinate_transformation_mode=coordinates,
    )
    proto = model(
        [align], {"x": normal(2, 3, 9, 11), "regions": ("f4", ["n", 4]), "images": ("i8", ["n"])}
    )
    feeds = [
        {"x": normal(2, 3, 9, 11), "regions": REGIONS[:n], "images": ints(1, 0, 0, 1)[:n]}
        for n in (4, 3, 0, 2)
    ]
    assert_sessions_agree(proto, *feeds)


def test_max_roi_pool():
    feed = {"x": normal(2, 3, 9, 11), "regions": np.float32(np.c_[[1, 0, 0, 1], REGIONS])}
    assert_agrees([node("MaxRoiPool", "x regions", pooled_shape=[3, 2], spatial_scale=0.5)], feed)


def test_deform_conv():
    feed = dict(
        zip(
            "xwobm",
            several((2, 8, 7, 6), (6, 4, 2, 3), (2, 48, 4, 4), (6,), (2, 24, 4, 4)),
            strict=True,
        )
    )
    assert_agrees(
        [
            node(
                "DeformConv",
                "x w o b m",
                group=2,
                offset_group=4,
                strides=[2, 1],
                dilations=[1, 2],
                pads=[1, 1, 0, 1],
            )
        ],
        feed,
        opset=22,
    )


LENGTHS = [
    *range(1, 40),
    64,
    127,
    128,
    131,
    243,
    262,
    400,
    512,
    1369,
    2 * 3 * 5 * 7 * 11,
    4099,
    48_000,
]


@pytest.mark.parametrize("length", LENGTHS)
def test_fourier_transforms_of_any_length(length):
    x = normal(2, length, 2).astype("f8")
    z = x @ [1, 1j]

    def dft(x, *more, **attributes):
        names = "x n" if more else "x"
        y = onnx_backend.run_node(node("DFT", names, **attributes), [x, *more], opset_version=17)[0]
        return y @ [1, 1j][: y.shape[-1]]

    for actual, expected in [
        (dft(x), np.fft.fft(z)),
        (dft(x, inverse=1), np.fft.ifft(z)),
        (dft(x[..., :1]), np.fft.fft(z.real)),
        (dft(x[..., :1], onesided=1), np.fft.rfft(z.real)),
        (dft(x, np.array(length), inverse=1, onesided=1), np.fft.irfft(z, length)),
    ]:
        np.testing.assert_allclose(actual, expected, atol=1e-13 * abs(expected).max())


def test_a_spectrogram_has_a_gradient_and_rows_with_their_own_bits():
    weights = {"step": np.int64(50), "window": np.hanning(200)}
    proto = model([node("STFT", "x step window")], {"x": ("f8", ["n", "t", 1])}, weights=weights)
    stft, x = mindc.load(proto.SerializeToString()), normal(3, 700, 1).astype("f8")
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 200, 1)[:, ::50] * np.hanning(200)
    np.testing.assert_allclose(np.asarray(stft(x)) @ [1, 1j], np.fft.rfft(frames), atol=1e-12)
    np.testing.assert_array_equal(stft(x[1:2, :300]), np.asarray(stft(x))[1:2, :3])

    def energy(x):
        return (stft(x) ** 2).sum()

    assert float((flow.grad(energy)(x) * x).sum()) == pytest.approx(2 * float(energy(x)))
