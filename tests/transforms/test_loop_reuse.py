"""A loop's gradient takes what the forward loop computed, and keeps every bit."""

import numpy as np
import pytest
from mindc import flow

RNG = np.random.default_rng(0)
W, U = (RNG.normal(size=(6, 6)).astype(np.float32) for _ in range(2))


def gated(w, xs, reverse=False):
    def step(state, x):
        h, c = state
        c = c * flow.sigmoid(h @ w) + flow.gelu(x @ w + h)
        return (flow.tanh(c), c), c * h

    (h, _), rows = flow.scan(step, (flow.zeros_like(xs[0]),) * 2, xs, reverse=reverse)
    return h.sum() + flow.sin(rows).sum()


def swapped(w, xs):
    """Its two states start alike, and differ only after three trips."""

    def step(state, x):
        a, b, c, d = state
        return (b, c, d, flow.tanh((a + x) @ w)), None

    return flow.scan(step, (flow.ones_like(xs[0]),) * 4, xs)[0][0].sum()


def lookalikes(w, xs):
    """Two loops on the same operands, whose bodies differ."""
    start = flow.zeros_like(xs[0])
    first = flow.scan(lambda h, x: (flow.tanh(h @ w + x), None), start, xs)[0]
    second = flow.scan(lambda h, x: (flow.tanh(h @ w - x), None), start, xs)[0]
    return (first * second).sum()


def nested(w, xs):
    return flow.scan(lambda total, _: (total + gated(w * total, xs), None), 1.0, flow.zeros(2))[0]


def layered(w, xs):
    lengths = flow.arange(xs.shape[1]) % len(xs)
    wide = flow.concat([w, U, w.T, -w], 1)
    return flow.lstm(flow.remat(flow.rnn)(xs, w, U)[0], wide, wide, lengths=lengths)[0].sum()


LOSSES = [gated, lambda w, xs: gated(w, xs, True), swapped, lookalikes, nested, layered]


@pytest.mark.parametrize("loss", LOSSES)
def test_no_bit_changes(loss):
    def second(w, xs):
        return flow.grad(lambda w: flow.square(flow.grad(loss)(w, xs)).sum())(w)

    for function in flow.value_and_grad(loss, (0, 1)), second:
        plain, reusing = (flow.kernel(lambda *x, f=function: f(*x), opt_level=n) for n in (1, 2))
        for length in 5, 7, 9, 1:
            xs = RNG.normal(size=(length, 3, 6)).astype(np.float32)
            pairs = zip(*(flow.tree_leaves(f(W, xs)) for f in (plain, reusing)), strict=True)
            assert all(a.tobytes() == b.tobytes() for a, b in pairs)


def test_a_scans_gradient_repeats_no_loop_and_no_product():
    kernel = flow.kernel(lambda w, xs: flow.value_and_grad(gated)(w, xs))
    for length in 5, 7, 9:
        kernel(W, np.ones((length, 3, 6), np.float32))
        # Two products go forward. Back come both their weights' gradients, and the state's.
        assert (kernel.ir().count(" = loop "), kernel.ir().count(" = matmul ")) == (2, 5)
