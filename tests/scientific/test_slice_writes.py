"""Writes to slices, which run in place however they overlap what they read."""

import re

import numpy as np
import pytest
from mindc import flow


def heat(u):
    u[1:-1, 1:-1] += 0.1 * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )
    return u


def test_a_stencil_is_one_kernel():
    kernel = flow.kernel(heat)
    u = np.random.default_rng(0).random((800, 800))
    expected = heat(u.copy())
    np.testing.assert_array_equal(kernel(u), expected)
    steps = [line for line in kernel.plan().splitlines() if re.match(r" *\d+: ", line)]
    assert len(steps) == 2
    assert "into the slice" in steps[0]


@pytest.mark.parametrize("seed", range(40))
def test_random_stencils(seed):
    rng = np.random.default_rng(seed)
    shape = [(70_000,), (300, 45), (90, 2100), (20, 30, 70)][seed % 4]
    margins = rng.integers(0, 5, len(shape))
    counts = np.array(shape) - margins
    target, *sources = (
        tuple(
            slice(int(first), int(first + count))
            for first, count in zip(rng.integers(margins + 1), counts, strict=True)
        )
        for _ in range(rng.integers(2, 5))
    )
    other = rng.random(np.where(rng.random(len(shape)) < 0.6, counts, 1))
    form = seed // 4 % 5

    def step(u, other):
        change = sum(u[source] for source in sources) * 0.25 - other
        u = u.copy() if form == 1 else u
        if form == 2:
            u.T[target[::-1]] -= change.T
        elif form == 3:
            u[target] = change * u[(0,) * u.ndim]
        else:
            u[target] = change
        return u

    def repeated(u, other):
        return flow.scan(lambda v, _: (step(v, other), None), u, length=3)[0]

    kernel = flow.kernel(repeated if form == 4 else step, num_threads=1 + seed % 3)
    u = rng.random(shape)
    expected = u.copy()
    for _ in range(3 if form == 4 else 1):
        expected = step(expected, other)
    for _ in range(11):
        np.testing.assert_array_equal(np.asarray(kernel(u.copy(), other)), expected)
    assert "scatter" not in kernel.plan()
