"""Long attention works in blocks, and has the bits that the whole matrix gives."""

import re

import numpy as np
import pytest
from mindc import flow

RANDOM = np.random.default_rng(0)


def heads(queries, keys, groups=2):
    shapes = (1, 2, queries, 8), (1, groups, keys, 8), (1, groups, keys, 4)
    return [RANDOM.standard_normal(shape).astype("f4") for shape in shapes]


def with_gradients(attend):
    return flow.value_and_grad(lambda *x: ((y := attend(*x)).square().sum(), y), (0, 1, 2), True)


def assert_same_bits(function, arguments):
    whole = flow.kernel(function, opt_level=1)(*arguments)
    blocked = flow.kernel(function)
    for a, b in zip(*map(flow.tree_leaves, (blocked(*arguments), whole)), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        np.testing.assert_array_equal(a, b)
        np.testing.assert_array_equal(np.signbit(a) | np.isnan(a), np.signbit(b) | np.isnan(b))
    return blocked


def by_hand(q, k, v):
    visible = flow.arange(k.shape[-2]) <= flow.arange(q.shape[-2])[:, None]
    return flow.softmax(flow.where(visible, q @ k.mT / 3, -np.inf)) @ v


@pytest.mark.parametrize(
    ("attend", "sizes", "skips"),
    [
        (lambda *x: flow.attention(*x, causal=True), (1300, 1300), True),
        (lambda *x: flow.attention(*x, causal=True), (1025, 1500, 1), True),
        (lambda *x: flow.attention(*x, causal=True, softcap=2.0), (1500, 1024), True),
        (lambda *x: flow.attention(*x, causal=True, window=300), (1100, 1100), True),
        (lambda *x: flow.attention(*x, mask=flow.arange(1200) % 3 > 0), (1024, 1200), False),
        (by_hand, (1280, 1280), True),
    ],
)
def test_bits_and_memory(attend, sizes, skips):
    kernel = assert_same_bits(with_gradients(attend), heads(*sizes))
    assert not re.search(rf"{sizes[0]}, {sizes[1]}\]", kernel.ir())
    assert (" = if " in kernel.ir()) == skips


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
@pytest.mark.parametrize("which", range(3))
def test_what_the_mask_hides_still_spreads_a_nan(which, value):
    arguments = heads(1024, 1024)
    arguments[which][0, 1, 700, 2] = value
    assert_same_bits(with_gradients(lambda *x: flow.attention(*x, causal=True)), arguments)


def test_a_length_that_grows_past_the_threshold():
    function = with_gradients(lambda *x: flow.attention(*x, causal=True))
    kernel = flow.kernel(function)
    for length in 10, 20, 1030, 1100, 1400:
        arguments = heads(length, length)
        expected = flow.kernel(function, opt_level=1)(*arguments)
        for a, b in zip(*map(flow.tree_leaves, (kernel(*arguments), expected)), strict=True):
            assert a.tobytes() == b.tobytes()
        assert (" = if " in kernel.ir()) == (length > 1024)
