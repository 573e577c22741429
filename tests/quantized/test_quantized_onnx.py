"""What ONNX Runtime's quantisers write runs on the integer kernels, and agrees with it."""

import pickle
from types import SimpleNamespace

import mindc
import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from conftest import mindc as command
from mindc import flow, onnx_backend
from onnx_building import assert_close, ints, model, node, normal
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import onnx

RANDOM = np.random.default_rng(0)


def reference(proto, inputs):
    """With no fusion, and so with no kernel that saturates."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, inputs)


def network():
    shapes = {"w1": (16, 3, 3, 3), "b1": (16,), "w2": (16, 1, 3, 3), "w3": (16, 16, 1, 1)}
    shapes |= {"w4": (10, 32), "b4": (10,), "w5": (10, 6)}
    nodes = [
        node("Conv", "x w1 b1", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        node("MaxPool", "r1", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "p w2", "c2", pads=[1] * 4, group=16),
        node("LeakyRelu", "c2", "r2"),
        node("Conv", "r2 w3", "c3"),
        node("Add", "c3 p", "sum"),
        node("Relu", "sum", "r3"),
        node("Sigmoid", "c3", "gate"),
        node("Mul", "gate r3", "gated"),
        node("Concat", "gated r3", "both", axis=1),
        node("AveragePool", "both", "small", kernel_shape=[2, 2]),
        node("GlobalAveragePool", "small", "mean"),
        node("Flatten", "mean", "row"),
        node("Gemm", "row w4 b4", "dense", transB=1),
        node("MatMul", "dense w5", "scores"),
        node("Softmax", "scores"),
    ]
    weights = {name: normal(*shape) / 4 for name, shape in shapes.items()}
    return onnx.shape_inference.infer_shapes(
        model(nodes, {"x": ("f4", ["n", 3, 12, 12])}, "y scores", weights)
    )


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator, None])
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"),
    [("QUInt8", "QInt8", True), ("QInt8", "QInt8", False), ("QUInt8", "QUInt8", True)],
)
def test_a_quantised_network(form, activations, weights, per_channel, tmp_path):
    path, x = tmp_path / "q.onnx", normal(4, 3, 12, 12)
    if form is None:
        quantization.quantize_dynamic(network(), path, weight_type=QuantType.QUInt8)
    else:
        feeds = iter([{"x": x}])
        quantization.quantize_static(
            network(),
            path,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            quant_format=form,
            per_channel=per_channel,
            activation_type=QuantType[activations],
            weight_type=QuantType[weights],
        )
    loaded = mindc.load(path)
    results = loaded(x)
    for actual, expected in zip(results, reference(onnx.load(path), {"x": x}), strict=True):
        assert_close(actual, expected, 0.02)
    assert pickle.loads(pickle.dumps(loaded))(x)[1].tobytes() == results[1].tobytes()
    rows = flow.vmap(loaded)(x[:, None])[1]
    assert rows[2].tobytes() == loaded(x[2:3])[1].tobytes()
    plan = command("run", path, "--emit=plan").stdout
    assert (plan.count("integer conv2d"), plan.count("integer matmul")) == (3, 2)
    assert form is None or "to i32" not in plan
    command("verify", path)


def contributed(op, inputs, outputs="y", **attributes):
    return node(op, inputs, outputs, domain="com.microsoft", **attributes)


def check(nodes, inputs, weights, tolerance=1e-5, outputs="y"):
    proto = model(nodes, inputs, outputs, weights)
    results = onnx_backend.run_model(proto, inputs)
    for actual, expected in zip(results, reference(proto, inputs), strict=True):
        assert_close(actual, expected, tolerance)
    return proto


def random_bytes(*shape, dtype="u1"):
    return RANDOM.integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, None), (4, "u1"), (4, "f4"), (8, "u1"), (8, None), (2, None)]
)
@pytest.mark.parametrize(("k", "block"), [(128, 32), (77, 16), (24, 64)])
def test_products_in_blocks(k, block, bits, zeros, level):
    blocks = -(-k // block)
    weights = {
        "b": random_bytes(21, blocks, block * bits // 8),
        "s": normal(21 * blocks),
        "c": normal(21),
    }
    if zeros:
        weights["z"] = (
            random_bytes(21, -(-blocks * bits // 8)) if zeros == "u1" else normal(21, blocks)
        )
    sizes = {"K": k, "N": 21, "bits": bits, "block_size": block, "accuracy_level": level}
    product = contributed("MatMulNBits", f"x b s {'z' if zeros else '_'} _ c", **sizes)
    check([product], {"x": normal(2, 3, k)}, weights, 0.01 if level else 1e-5)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize("turned", [False, True])
def test_dequantised_weights_stay_narrow(dtype, turned, tmp_path):
    parts = {"w": random_bytes(512, 300, dtype=dtype), "s": normal(16, 300)}
    parts["z"] = random_bytes(16, 300, dtype=dtype)
    real = (parts["w"].astype("f4") - parts["z"].astype("f4").repeat(32, 0)) * parts["s"].repeat(
        32, 0
    )
    nodes = [
        node("DequantizeLinear", "w s z", "real", axis=int(turned), block_size=32),
        node("Gemm", "x real", transB=int(turned)),
    ]
    x = normal(3, 512)
    proto = model(nodes, {"x": x}, "y", {name: w.T if turned else w for name, w in parts.items()})
    # An optional input makes it keep its file, whose weights it must then make again.
    proto.graph.input.append(onnx.helper.make_tensor_value_info("spare", 1, [1]))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(normal(1), "spare"))
    onnx.save(proto, tmp_path / "m.onnx")
    loaded = mindc.load(tmp_path / "m.onnx")
    assert loaded(x).tobytes() == flow.matmul(x, real).tobytes()
    assert pickle.loads(pickle.dumps(loaded))(x).tobytes() == loaded(x).tobytes()
    plan = command("run", tmp_path / "m.onnx", "--emit=plan").stdout
    assert ("of i8" if dtype is np.int8 else "of 4 bits") in plan


def test_a_convolution_with_dequantised_weights():
    weights = {"w": random_bytes(90, 41, 3, 3), "s": normal(90), "z": random_bytes(90)}
    nodes = [
        node("DequantizeLinear", "w s z", "real", axis=0),
        node("Conv", "x real", pads=[1] * 4),
    ]
    check(nodes, {"x": normal(1, 41, 5, 6)}, weights)


@pytest.mark.parametrize(
    ("dtype", "bits"), [("u1", 4), ("u1", 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)]
)
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gathering_blocks(dtype, bits, has_zeros):
    packing = 8 // bits if dtype == "u1" else 1
    weights = {"w": random_bytes(11, 64 // packing, dtype=dtype), "s": normal(11, 4)}
    weights |= {"z": random_bytes(11, 4 // packing, dtype=dtype)} if has_zeros else {}
    gather = contributed(
        "GatherBlockQuantized", "w i s" + " z" * has_zeros, block_size=16, bits=bits
    )
    check([gather], {"i": ints(3, -1, 0, 10).reshape(2, 2)}, weights)


def test_fused_dynamic_products():
    weights = {"b": random_bytes(20, 7), "s": abs(normal(7)), "z": random_bytes(7), "c": normal(7)}
    check([contributed("DynamicQuantizeMatMul", "x b s z c")], {"x": normal(2, 3, 20)}, weights)
    weights |= {"xs": np.float32(0.1), "xz": np.uint8(100)}
    check(
        [contributed("MatMulIntegerToFloat", "x b xs s xz z c")],
        {"x": random_bytes(3, 20)},
        weights,
    )


def test_a_dynamic_lstm():
    weights = {"w": random_bytes(2, 6, 20), "r": random_bytes(2, 5, 20), "b": normal(2, 40)}
    weights |= {"s": np.float32([0.004, 0.003]), "z": np.uint8([128, 120])}
    layer = contributed(
        "DynamicQuantizeLSTM",
        "x w r b _ _ _ _ s z s z",
        "y h",
        hidden_size=5,
        direction="bidirectional",
    )
    check([layer], {"x": normal(7, 3, 6)}, weights, 0.01, "y h")


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("QLinearReduceMean", "x s z t z", {"axes": [1], "keepdims": 0}),
        ("QLinearGlobalAveragePool", "x s z t z", {"channels_last": 1}),
        ("QLinearWhere", "c x s z x t z s z", {}),
    ],
)
def test_other_linear_operators(op, inputs, attributes):
    x, c = random_bytes(2, 4, 5, 3), normal(2, 4, 5, 3) > 0
    weights = {"s": np.float32(0.1), "t": np.float32(0.13), "z": np.uint8(90), "c": c}
    proto = model([contributed(op, inputs, **attributes)], {"x": x}, "y", weights)
    real = x - 90.0
    expected = {
        "QLinearReduceMean": real.mean(1) / 1.3,
        "QLinearGlobalAveragePool": real.mean((1, 2), keepdims=True) / 1.3,
        "QLinearWhere": np.where(c, real, real * 1.3),
    }[op]
    np.testing.assert_allclose(
        onnx_backend.run_model(proto, x)[0], (expected + 90).clip(0, 255), atol=0.501
    )


def test_a_bias_at_the_end_of_i32_does_not_wrap():
    weights = {
        "w": np.full((2, 9, 1, 1), 127, "i1"),
        "b": np.int32([2**31 - 9, 5]),
        "wz": np.int8(0),
    }
    weights |= {"s": np.float32(1), "z": np.uint8(0), "ys": np.float32(2**24)}
    x = np.full((1, 9, 1, 1), 255, "u1")
    proto = model([node("QLinearConv", "x s z w s wz ys z b")], {"x": x}, "y", weights)
    assert onnx_backend.run_model(proto, x)[0].ravel().tolist() == [128, 0]


@pytest.mark.parametrize(
    "dtype", ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
)
def test_small_floats_are_read_and_rounded_as_ml_dtypes_does(dtype):
    dtype = np.dtype(getattr(ml_dtypes, dtype))
    every = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype="u1").view(dtype)
    levels = np.unique(every.astype("f4")[np.isfinite(every.astype("f4"))])
    ties = (levels[1:] + levels[:-1]) / 2
    x = np.concatenate([levels, ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2)])
    nodes = [node("Cast", "w", "read", to=1), node("CastLike", "x w", "q"), node("Cast", "q", to=1)]
    read, y = onnx_backend.run_model(model(nodes, {"x": x}, "read y", {"w": every}, opset=23), x)
    np.testing.assert_array_equal(read, every.astype("f4"))
    np.testing.assert_array_equal(y, x.astype(dtype).astype("f4"))


@pytest.mark.parametrize(
    ("nodes", "weights", "message"),
    [
        ([node("QuantizeLinear", "x s")], {"s": np.float32(0)}, "finite and positive"),
        ([node("DequantizeLinear", "b s")], {"s": np.float32("nan")}, "has the value nan"),
        ([node("DequantizeLinear", "b s")], {"s": normal(3)}, r"the scale \[3\] should be \[1\]"),
        (
            [node("DequantizeLinear", "b s z")],
            {"s": normal(1), "z": np.int8(0)},
            "does not have the type",
        ),
        (
            [contributed("MatMulNBits", "x b s", K=16, N=2, block_size=24)],
            {"s": normal(2)},
            "power of two",
        ),
        (
            [contributed("MatMulNBits", "x b s", K=16, N=2, block_size=16)],
            {"s": normal(3)},
            "2 rows of 1",
        ),
    ],
)
def test_bad_parameters(nodes, weights, message):
    x = normal(1, 16)
    proto = model(nodes, {"x": x}, "y", weights | {"b": random_bytes(2, 1, 8)})
    with pytest.raises(mindc.Error, match=message):
        onnx_backend.run_model(proto, x)
