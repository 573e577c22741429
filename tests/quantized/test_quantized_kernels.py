"""The integer and narrow products give NumPy's bits on extreme values, in each instruction set."""

import json

import mindc
import numpy as np
import pytest
from conftest import FULL
from conftest import mindc as command
from mindc import flow
from numpy.lib.stride_tricks import sliding_window_view
from onnx_building import model, node

SEEDS = range(12 if FULL else 2)
ISAS = json.loads(command("info", "--json").stdout)["isas"]
WITH_DOT = command("info", env={"MIND_ISA": "?"}, status=1).stderr.partition("one of:")[2].split()


def extreme_bytes(rng, dtype, shape):
    limits = np.iinfo(dtype)
    anything = rng.integers(limits.min, limits.max + 1, shape)
    return rng.choice([anything, np.where(anything % 2, limits.min, limits.max)]).astype(dtype)


def assert_everywhere(folder, path, inputs, expected):
    np.savez(folder / "in.npz", **inputs)
    assert set(ISAS) <= set(WITH_DOT)
    for index, isa in enumerate(WITH_DOT):
        flags = f"--threads={1 + index % 3}", f"-O{index % 2 * 2}"
        files = "--input", folder / "in.npz", "--save", folder / "out.npz"
        command("run", path, *files, *flags, env={"MIND_ISA": isa})
        for (name, actual), wanted in zip(
            np.load(folder / "out.npz").items(), expected, strict=True
        ):
            np.testing.assert_array_equal(actual, wanted, f"{name} on {isa}", strict=True)


def requantized(sums, scale, zero):
    limits = np.iinfo(zero.dtype)
    return (
        (np.round(np.float32(sums) * scale) + zero).clip(limits.min, limits.max).astype(zero.dtype)
    )


def convolved(x, w, strides, dilations, pads, groups):
    x = np.pad(x, ((0, 0), (0, 0), pads[::2], pads[1::2]))
    spans = [(taps - 1) * d + 1 for taps, d in zip(w.shape[2:], dilations, strict=True)]
    steps = (slice(None, None, step) for step in (*strides, *dilations))
    windows = sliding_window_view(x, spans, (2, 3))[:, :, *steps]
    parts = zip(np.split(windows, groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", a, b) for a, b in parts], 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_integer_products(seed, tmp_path):
    rng = np.random.default_rng(seed)
    nodes, inputs, weights, expected = [], {}, {"one": np.float32(1)}, []
    for i in range(40):
        left, right = rng.choice([np.uint8, np.int8], 2)
        columns = int(rng.choice([1, 7, 16, 48, 64, 83, 150]))
        if i % 2:
            m, k = rng.choice([1, 2, 5, 13, 31, 60]), rng.choice([1, 3, 16, 67, 512])
            batch = rng.choice([0, 0, 2])
            shapes, options = ((2, m, k), (batch, k, columns)[int(batch == 0) :]), {}
        else:
            groups, depth = rng.choice([(1, 3), (1, 8), (1, 33), (columns, 1), (columns, 2)])
            shapes = (2, groups * depth, 9, 11), (columns, depth, *rng.integers(1, 4, 2))
            options = {name: rng.integers(1, 3, 2).tolist() for name in ("strides", "dilations")}
            options |= {"pads": rng.integers(0, 3, 4).tolist(), "group": int(groups)}
        a, b = extreme_bytes(rng, left, shapes[0]), extreme_bytes(rng, right, shapes[1])
        a_zero, y_zero = extreme_bytes(rng, left, ()), extreme_bytes(rng, left, ())
        b_zero = extreme_bytes(rng, right, [(), (columns,)][rng.integers(2)])
        b_zero = b_zero if rng.integers(2) else right(128 if right is np.uint8 else 0)
        scale = np.float32(2.0 ** -rng.integers(7, 14, b_zero.shape))
        inputs |= {f"a{i}": a, f"az{i}": a_zero}
        (weights if rng.integers(3) else inputs).update({f"b{i}": b, f"bz{i}": b_zero})
        weights |= {f"s{i}": scale, f"yz{i}": y_zero}
        a = np.int64(a) - a_zero
        if i % 2:
            kinds, sums = ("MatMulInteger", "QLinearMatMul"), a @ (np.int64(b) - b_zero)
        else:
            kinds, scale = ("ConvInteger", "QLinearConv"), np.reshape(scale, (-1, 1, 1))
            sums = convolved(a, np.int64(b) - b_zero.reshape(-1, 1, 1, 1), *options.values())
        linear = f"a{i} one az{i} b{i} s{i} bz{i} one yz{i}"
        nodes += [node(kinds[0], f"a{i} b{i} az{i} bz{i}", f"y{i}", **options)]
        nodes += [node(kinds[1], linear, f"q{i}", **options)]
        expected += [np.int32(sums), requantized(sums, scale, y_zero)]
    proto = model(nodes, inputs, " ".join(each.output[0] for each in nodes), weights)
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    assert_everywhere(tmp_path, tmp_path / "m.onnx", inputs, expected)


def by_blocks(x, centred, scales, block):
    total = np.zeros((len(x), len(centred)), "f4")
    for index, first in enumerate(range(0, x.shape[1], block)):
        part = x[:, first : first + block]
        largest = abs(part).max(1, keepdims=True)
        terms = np.int64(np.nan_to_num(np.round(part * (127 / largest))).clip(-128, 127))
        sums = terms @ centred[:, first : first + block].T
        total = total + np.float32(sums) * (largest / 127 * np.float32(scales[:, index]))
    return total


@pytest.mark.parametrize("seed", SEEDS)
@np.errstate(all="ignore")
def test_narrow_products(seed, tmp_path):
    rng = np.random.default_rng(seed)
    calls, inputs, weights, expected = [], {}, {}, []
    for i in range(24):
        m, n = rng.choice([1, 1, 2, 7, 29, 50]), rng.choice([1, 7, 16, 48, 83, 130])
        k, bits = rng.choice([2, 30, 64, 200, 522]), rng.choice([4, 8])
        block = min(k, rng.choice([8, 32, 128, 1024]))
        dtype = np.uint8 if bits == 4 else rng.choice([np.uint8, np.int8])
        shape = n, -(-k // block)
        values, zeros = (extreme_bytes(rng, dtype, s) >> (8 - int(bits)) for s in ((n, k), shape))
        scales = rng.normal(size=shape).astype(rng.choice(["f2", "f4"]))
        x = np.float32(rng.normal(size=(m, k)))
        x[rng.integers(m), rng.integers(k) :] = rng.choice([0, 1, 1e-42, 1e30, np.nan, np.inf])
        parts = {f"v{i}": values[:, ::2] | values[:, 1::2] << 4 if bits == 4 else values}
        parts[f"s{i}"] = scales
        if rng.integers(2):
            parts[f"z{i}"] = zeros
        else:
            zeros = np.full(shape, 2 ** (bits - 1) * (dtype is np.uint8))
        (weights if rng.integers(2) else inputs).update(parts)
        inputs[f"x{i}"] = x
        centred = np.int64(values) - np.repeat(zeros, block, 1)[:, :k]
        real = np.float32(centred) * np.float32(np.repeat(scales, block, 1)[:, :k])
        call = f"quantized_matmul(x{i}, {', '.join(parts)}, bits={bits}, block={block}"
        calls += [f"{call})", f'{call}, activations="float")']
        expected += [by_blocks(x, centred, scales, block), np.asarray(flow.matmul(x, real.T))]
    np.savez(tmp_path / "w.npz", **weights)
    types = {name: f"{x.dtype.kind}{8 * x.itemsize}{list(x.shape)}" for name, x in inputs.items()}
    source = "".join(f'let {name} = load("w.npz", name="{name}");' for name in weights)
    source += f"fn main({', '.join(map(': '.join, types.items()))}) {{ ({', '.join(calls)}) }}"
    (tmp_path / "m.mind").write_text(source)
    assert_everywhere(tmp_path, tmp_path / "m.mind", inputs, expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("function", "x", "w"),
    [
        (lambda x, w: flow.relu(x @ w + w[0]), (1, 515), (515, 70)),
        (lambda x, w: x @ w.T, (3, 5, 300), (130, 300)),
        (lambda x, w: flow.conv2d(x, w, stride=2, padding=1), (2, 9, 9, 33), (3, 3, 33, 120)),
        (lambda x, w: flow.conv2d(x, w, groups=2), (1, 5, 5, 90), (3, 3, 45, 82)),
        (lambda x, w: flow.conv2d(x, w, groups=700, padding=3), (1, 4, 4, 700), (7, 7, 1, 700)),
    ],
)
def test_16_bit_weights_have_the_bits_of_widening_first(function, x, w, dtype):
    x, w = flow.randn(x, seed=1), flow.randn(w, seed=2).astype(dtype)
    expected = function(x, w.astype("f4")).tobytes()
    kernel = flow.kernel(lambda x: function(x, w.astype("f4")))
    exported = kernel.export(x)
    assert kernel(x).tobytes() == exported(x).tobytes() == expected
    assert "narrow" in exported._model.specialize([x])[0].plan()


def test_a_sum_past_i32_is_split_and_never_wrapped():
    a, b = np.full((1, 70_000), 255, "u1"), np.full((70_000, 2), 127, "i1")
    parameters = {"b": b, "s": np.float32(1), "z": np.uint8(0), "ys": np.float32(2**24)}
    linear = node("QLinearMatMul", "a s z b s bz ys z")
    proto = model([linear], {"a": a}, weights=parameters | {"bz": np.int8(0)})
    assert mindc.load(proto.SerializeToString())(a).tolist() == [[135, 135]]
    plain = mindc.load(
        model([node("MatMulInteger", "a b")], {"a": a}, "y", {"b": b}).SerializeToString()
    )
    assert plain(a // 2).tolist() == [[127 * 127 * 70_000] * 2]
    with pytest.raises(mindc.Error, match="does not fit the i32"):
        plain(a)
    ones = flow.ones((1, 200_000))
    assert flow.quantized_matmul(ones, *flow.quantize(ones)).item() == pytest.approx(200_000)


@pytest.mark.parametrize("bits", [4, 8])
def test_gradients_and_batches(bits):
    x, w, g = flow.randn((5, 70), seed=1), flow.randn((9, 70), seed=2), flow.randn((5, 9), seed=3)
    form = {"bits": bits, "block": 16}
    values, scales = flow.quantize(w, **form)
    assert abs(flow.dequantize(values, scales, **form) - w).max() <= abs(scales).max()

    def fast(x, scales):
        return flow.quantized_matmul(x, values, scales, **form)

    def plain(x, scales):
        return x @ flow.dequantize(values, scales, **form).T

    ours, theirs = (flow.vjp(f, x, scales)[1](g) for f in (fast, plain))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * float(abs(b).max()))
    assert flow.vmap(lambda row: fast(row, scales))(x).tobytes() == fast(x, scales).tobytes()
    both = flow.vmap(lambda s: fast(x, s))(flow.stack([scales, 2 * scales]))
    assert both[1].tobytes() == (2 * fast(x, scales)).tobytes()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: flow.quantize(w, 3), "not 4 or 8"),
        (lambda w: flow.quantize(w, block=12), "multiple of 8"),
        (lambda w: flow.dequantize(*flow.quantize(w, block=16)), r"need scales \[2, 1\]"),
        (lambda w: flow.dequantize(*flow.quantize(w), bits=4), "two in each"),
        (lambda w: flow.dequantize(*flow.quantize(w), w), "zero points should be i8"),
        (lambda w: flow.quantized_matmul(w.T, *flow.quantize(w)), "one row for each output"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(mindc.Error, match=message):
        call(flow.ones((2, 64)))
