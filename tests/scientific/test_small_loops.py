"""Loops that are compiled as one piece of code give the bits and the errors of the plain ones."""

import platform

import mindc
import numpy as np
import pytest
import scipy.signal
from mindc import flow

HAS_EMITTER = flow.get_simd_width() >= 8 or platform.machine() in ("aarch64", "arm64")
EDGES = [0.0, -0.0, 1.0, -1.5, 3e38, 1e-40, np.inf, -np.inf, np.nan]


def bits(tree):
    arrays = map(np.asarray, flow.tree_leaves(tree))
    return [np.where(x != x, x.dtype.type(7), x).tobytes() for x in arrays]


def same_as_plain(function, *args):
    kernel = flow.kernel(function)
    result = kernel(*args)
    assert bits(result) == bits(flow.kernel(function, opt_level=0)(*args))
    assert ("compiled as one" in kernel.plan()) == HAS_EMITTER
    return result, kernel.plan()


def test_a_filter_is_scipys_and_calls_no_kernel():
    (b0, b1, b2), (_, a1, a2) = coefficients = scipy.signal.butter(2, 0.1)

    def step(state, x):
        y = b0 * x + state[0]
        return (b1 * x - a1 * y + state[1], b2 * x - a2 * y), y

    # Long enough to leave the code, and enter it again, for a check of interrupts.
    x = np.random.default_rng(0).standard_normal(200_000)
    y, plan = same_as_plain(lambda x: flow.scan(step, (0.0, 0.0), x)[1], x)
    np.testing.assert_allclose(y, scipy.signal.lfilter(*coefficients, x), atol=1e-12)
    assert not HAS_EMITTER or "calling 0 kernels" in plan


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "float16", "int64", "int32", "uint8", "bool"]
)
def test_each_function_at_the_edges(dtype):
    with np.errstate(all="ignore"):
        values = np.array(
            EDGES if "float" in dtype else [0, 1, -1, 7, 2**31 - 1, -(2**31), -(2**63)]
        ).astype(dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))

    def step(_, pair):
        x, y = pair
        results = [
            x == y,
            x != y,
            x < y,
            x <= y,
            np.minimum(x, y),
            np.maximum(x, y),
            np.where(x > y, x, y),
        ]
        results += [
            x.astype(to)
            for to in ("float32", "float64", "int64", "int32", "uint32", "int8", "bool")
        ]
        if dtype != "bool":
            results += [
                x + y,
                x - y,
                x * y,
                -x,
                abs(x),
                flow.relu(x),
                flow.fma(x, y, x),
                x * y < x + y,
                (x * y).astype("float64"),
            ]
        results += (
            [x / y, np.sqrt(x), np.sin(x), x**y] if "float" in dtype else [x & y, x | y, x ^ y, ~x]
        )
        return (), results

    same_as_plain(lambda a, b: flow.scan(step, (), (a, b))[1], a, b)


def random_step(rng, count, width):
    """It mixes and permutes its state, with more values alive than there are registers."""
    recipe = [
        (rng.integers(12), *rng.integers(count + i, size=2)) for i in range(rng.integers(1, 40))
    ]
    order = rng.integers(count + len(recipe), size=count)
    order = np.where(rng.random(count) < 0.5, rng.permutation(count), order)
    matrix = rng.standard_normal((width, width)) / width

    def step(state, row):
        values = list(state)
        for kind, i, j in recipe:
            x, y = values[i], values[j]
            choices = [
                lambda x=x, y=y: (x + y) * 0.5,
                lambda x=x, y=y: x * y - row,
                lambda x=x, y=y: x / (1 + y * y),
                lambda x=x, y=y: flow.fma(x, y, x) * 0.25,
                lambda x=x, y=y: np.where(x < y, x, -y),
                lambda x=x, y=y: np.tanh(x) + y[::-1],
                lambda x=x, y=y: x * 0.5 + y.mean(),
                lambda x=x, y=y: flow.relu(x @ matrix.astype(x.dtype) + y),
                lambda x=x, y=y: x[np.argmax(y)] - y * 0.5,
                lambda x=x, y=y: np.concatenate([x[1:], y[:1]]),
                lambda x=x, y=y: np.maximum(x, y.min()),
                lambda x=x, y=y: flow.index_add(x, (y > 0).sum() % width, y[0]),
            ]
            values.append(choices[kind]())
        return [values[i] for i in order], values[-1]

    return step


@pytest.mark.parametrize("seed", range(40))
def test_random_loops_and_their_gradients(seed):
    rng = np.random.default_rng(seed)
    count, width = rng.integers(1, 14), rng.choice([1, 2, 3, 6, 20, 50])
    dtype = rng.choice([np.float32, np.float64])
    step = random_step(rng, count, width)
    state = list(rng.uniform(-1, 1, (count, width)).astype(dtype))
    rows = rng.uniform(-1, 1, (5, width)).astype(dtype)

    def loss(state, rows):
        last, outputs = flow.scan(step, state, rows, reverse=bool(seed % 2))
        return outputs.sum() + sum(x.sum() for x in last)

    same_as_plain(lambda *args: flow.scan(step, *args), state, rows)
    if seed % 3 == 0:
        same_as_plain(flow.grad(loss, argnums=(0, 1)), state, rows)


@pytest.mark.parametrize("width", [1, 40])
def test_a_failure_names_its_own_line(width):
    source = """fn main(table: Tensor<f32, [4, _]>, picks: Tensor<i64, [_]>, most: i64) {
        let mut total = table[0];
        for i in 0..len(picks) {
            assert(picks[i] < most, "too large");
            total = total + table[picks[i]];
        }
        total
    }"""
    model, table = mindc.compile(source), np.ones((4, width), np.float32)
    np.testing.assert_array_equal(model(table, np.array([3, -4, 0]), 9), 4 * table[0])
    with pytest.raises(IndexError, match=r":5:.*index -5 is out of bounds for an axis of extent 4"):
        model(table, np.array([3, -5, 0]), 9)
    with pytest.raises(AssertionError, match=r":4:.*too large"):
        model(table, np.array([1, 2, 3]), 3)
