"""The rules of docs/reference/numerics.md for special values, through the whole product."""

import platform

import numpy as np
import pytest
from conftest import run_mind
from fault_tools import python
from mindc import flow
from numpy.testing import assert_array_equal

LEVELS = [["--debug"], ["--release"]]


def test_a_56_to_444_layer_has_the_same_bits_on_1_and_6_threads():
    x, w, b = (flow.randn(shape, seed=1) for shape in [(500, 56), (56, 444), (444,)])
    alone, spread = (flow.kernel(lambda x: x @ w + b, num_threads=n) for n in (1, 6))
    assert alone(x).to_numpy().tobytes() == spread(x).to_numpy().tobytes()
    assert "threads" in spread.plan() and "threads" not in alone.plan()


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_long_sum_is_accurate_along_every_axis(axis):
    x = flow.Bunch(np.full(np.roll([10**6, 2, 2], axis), 1 / 255, np.float32))
    np.testing.assert_allclose(flow.sum(x, axis), np.full((2, 2), 3921.57), atol=0.005)


@pytest.mark.parametrize("flags", LEVELS)
def test_nan_from_every_position(flags):
    source = """fn main(x: Tensor<f32, [n, n]>) {
        let image = reshape(x, [n, 1, n, 1]);
        (min(x, axes=1), max(x, axes=0), maxpool2d(image, [1, n]), avgpool2d(image, [1, n]),
         relu(x), clamp(x, -1.0, 1.0), minimum(x, 0.0), maximum(0.0, x),
         argmax(concat([x, x], 1), 1), argmin(concat([x, x], 1), 1), argsort(x)[:, -1],
         argmax(isnan(x) as f32 * 0.0, 1))
    }"""
    holes = np.eye(67, dtype=bool)
    x = np.where(holes, np.float32("nan"), np.float32(np.arange(67) - 30))
    results = run_mind(source, {"x": x}, *flags)
    assert all(np.isnan(each).all() for each in results[:4])
    for each in results[4:8]:
        assert_array_equal(np.isnan(each), holes)
    for each in results[8:11]:
        assert_array_equal(each, np.arange(67))
    assert not results[11].any()


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"]])
@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_integers_wrap_and_never_trap(bits, flags):
    source = f"""fn main(a: Tensor<i{bits}, [3]>, b: Tensor<i{bits}, [3]>, x: Tensor<f32, [3]>) {{
        stack([a / b, a % b, a + b, -a, x as i{bits}])
    }}"""
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    inputs = {"a": [low, 7, high], "b": [-1, 0, 1], "x": np.float32([-1e30, np.nan, np.inf])}
    assert run_mind(source, inputs, "--release", *flags).tolist() == [
        [low, 0, high],
        [0, 0, 0],
        [high, 7, low],
        [low, -7, -high],
        [low, 0, high],
    ]


EMPTY = {
    "exp(x) + x": lambda x: x,
    "sum(x)": np.sum,
    "sum(x, 0)": lambda x: x.sum(0),
    "prod(x, 1)": lambda x: x.prod(1),
    "all(x > 0.0, 0)": lambda x: (x > 0).all(0),
    "x @ x.T": lambda x: x @ x.T,
    "x.T @ x": lambda x: x.T @ x,
    "cumsum(x, 1)": lambda x: x,
    "sort(x)": lambda x: x,
    "softmax(x)": lambda x: x,
    "layer_norm(x)": lambda x: x,
    "concat([x, x])": lambda x: np.concatenate([x, x]),
    "pad(x, [[1, 1], [0, 2]])": lambda x: np.pad(x, [[1, 1], [0, 2]]),
    "tile(flip(x), [2, 2])": lambda x: np.tile(x, [2, 2]),
    "x[zeros([0], i32)]": lambda x: x[np.zeros(0, int)],
    "x[5:]": lambda x: x[5:],
    "grad(|t| sum(t @ t.T))(x)": lambda x: x,
    "vmap(|row| sum(row))(x)": lambda x: x.sum(1),
}


@pytest.mark.parametrize("flags", LEVELS)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)])
def test_empty_tensors_follow_numpy(shape, flags):
    x = np.zeros(shape, np.float32)
    source = f"fn main(x: Tensor<f32, [a, b]>) {{ ({', '.join(EMPTY)}) }}"
    for (text, reference), result in zip(
        EMPTY.items(), run_mind(source, {"x": x}, *flags), strict=True
    ):
        assert_array_equal(result, reference(x), text, strict=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets MXCSR")
def test_the_callers_flush_and_rounding_modes_change_nothing_and_are_kept():
    code = """
import ctypes, ctypes.util
libm = ctypes.CDLL(ctypes.util.find_library("m"))
def mode(wanted=None):
    state = (ctypes.c_uint32 * 8)()
    libm.fegetenv(state)
    before, state[7] = state[7] & ~63, wanted or state[7]
    libm.fesetenv(state)
    return before

x = np.arange(1, 1 << 20, dtype=np.uint32).view(np.float32)
expected = (x * np.float32(0.3) + x).tobytes()
odd = mode() | 0x8040 | 0x4000  # Flush operands and results, and round up.
usual = mode(odd)
assert (x + x).tobytes() == bytes(x.nbytes)
scale = np.uint32([0x3E99999A]).view(np.float32)
function = lambda x: flow.Bunch(scale) * x + x
model = mindc.compile("fn main(x: Tensor<f32, [n]>) { x * 0.3 + x }")
engine = mindc.ParallelInferenceEngine(model)
for call in function, flow.kernel(function), model, engine.infer_batch:
    assert call(x).to_numpy().tobytes() == expected
    assert mode() == odd
mode(usual)
"""
    python(code, env={"MIND_THREADS": "2"})
