"""The orders in docs/reference/numerics.md, followed in NumPy and compared bit for bit."""

import numpy as np
import pytest
from ops.harness import run_both_levels, same_bits, type_of
from ops.references import random_bits, uniform, windows

F32 = np.float32


def evaluate(expression, **inputs):
    params = ", ".join(f"{name}: {type_of(value)}" for name, value in inputs.items())
    return run_both_levels(f"fn main({params}) {{ {expression} }}", inputs)[0]


def draw(*shape, dtype=F32):
    """Numbers of many sizes, so that any other order rounds differently."""
    rng = np.random.default_rng(shape)
    return (rng.normal(size=shape) * 2.0 ** rng.integers(-4, 4, shape)).astype(dtype)


def tree_sum(x):
    """Along the first axis."""
    totals = []
    for start in range(0, len(x), 1024):
        chunk = x[start : start + 1024]
        lanes = chunk[:64].copy()
        for row in range(64, len(chunk), 64):
            lanes[: len(chunk[row : row + 64])] += chunk[row : row + 64]
        for half in (32, 16, 8, 4, 2, 1):
            lanes[: len(lanes[half : 2 * half])] += lanes[half : 2 * half]
        totals.append(lanes[0])
    while len(totals) > 1:
        pairs = [a + b for a, b in zip(totals[::2], totals[1::2], strict=False)]
        totals = pairs + totals[2 * len(pairs) :]
    return np.asarray(totals[0])


def fma(a, b, c):
    """In f32. The product is exact in f64, and rounding the sum to odd avoids a second rounding."""
    product, c = a.astype(float) * b, c.astype(float)
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part)
    is_even = total.view(np.int64) % 2 == 0
    odd = np.nextafter(total, np.copysign(np.inf, error))
    return np.where(is_even & (error != 0), odd, total).astype(F32)


def blocked_matmul(a, b):
    blocks = []
    for start in range(0, len(b), 256):
        chain = np.zeros((len(a), b.shape[1]), F32)
        for k in range(start, min(start + 256, len(b))):
            chain = fma(a[:, k, None], b[k], chain)
        blocks.append(chain)
    return sum(blocks[1:], blocks[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 5, 63, 64, 65, 200, 1024, 1025, 5000, 70001])
def test_sum(count, dtype):
    x = draw(count, 3, dtype=dtype)
    assert same_bits(evaluate("sum(x, 0)", x=x), tree_sum(x))
    assert same_bits(evaluate("sum(x, 1)", x=x.T.copy()), tree_sum(x))
    assert same_bits(evaluate("mean(x)", x=x), np.asarray(tree_sum(x.ravel()) / dtype(x.size)))


def test_axes_that_are_apart_are_summed_last_run_first():
    x = draw(70, 3, 9, 11)
    inner = tree_sum(np.moveaxis(x.reshape(70, 3, 99), 2, 0))
    assert same_bits(evaluate("sum(x, axes=[3, 0, 2])", x=x), tree_sum(inner))


@pytest.mark.parametrize(("m", "k", "n"), [(1, 600, 33), (19, 257, 70), (40, 31, 1)])
def test_matmul(m, k, n):
    a, b = draw(m, k), draw(k, n)
    assert same_bits(evaluate("a @ b", a=a, b=b), blocked_matmul(a, b))


def test_two_vectors_are_summed_as_a_tree():
    a, b = draw(2, 3000)
    assert same_bits(evaluate("a @ b", a=a, b=b), tree_sum(a * b))


def test_conv_and_its_filter_gradient():
    x, w, g = draw(4, 17, 9, 33), draw(3, 3, 33, 5), draw(4, 9, 9, 5)
    patches = windows(x, (3, 3), (2, 1), ((1, 1), (1, 1))).reshape(-1, 297)
    conv = "conv2d(x, w, strides=[2, 1], padding=Same)"
    expected = blocked_matmul(patches, w.reshape(297, 5))
    assert same_bits(evaluate(conv, x=x, w=w), expected.reshape(g.shape))
    expected = blocked_matmul(patches.T, g.reshape(-1, 5))
    assert same_bits(
        evaluate(f"grad(|w| sum({conv} * g))(w)", x=x, w=w, g=g), expected.reshape(w.shape)
    )


def test_softmax():
    x = draw(7, 1100)
    e = evaluate("exp(x)", x=x - x.max(1, keepdims=True))
    assert same_bits(evaluate("softmax(x)", x=x), e * (1 / tree_sum(e.T))[:, None])


def test_layer_norm():
    x = draw(7, 300)
    d = x - (tree_sum(x.T) / F32(300))[:, None]
    expected = d * (1 / np.sqrt(tree_sum((d * d).T) / F32(300) + F32(1e-5)))[:, None]
    assert same_bits(evaluate("layer_norm(x)", x=x), expected)


@pytest.mark.parametrize(
    "expression",
    [
        "sum(h, axes=[0, 2])",
        "mean(h)",
        "softmax(h)",
        "layer_norm(h)",
        "h[0] @ h[1].T",
        "attention(h, h, h)",
    ],
)
def test_half_floats_round_once(expression):
    x = draw(3, 5, 40) / 8
    narrow = evaluate(f"let h = x as f16; {expression}", x=x)
    wide = evaluate(f"let h = x as f16 as f32; {expression}", x=x)
    assert same_bits(narrow, wide.astype(np.float16))


def test_random_numbers():
    # The known answer for a zero key and counter that Random123 publishes.
    assert random_bits(0, [0])[0] == 0x99BA4EFE_6B200159
    seed = 0x12345678_9ABCDEF0
    assert same_bits(evaluate(f"random_uniform([5, 41], seed={seed})"), uniform(seed, (5, 41)))
