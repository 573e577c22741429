"""Counter-based random numbers: a seed and a position fix each one.

A call with no seed takes the next of a sequence, which is the same in every run of a program.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from mindc.flow._array import Array, ArrayLike, Bunch, to_bunch
from mindc.flow._dtypes import float32, int64, uint64
from mindc.flow._elementwise import mul
from mindc.flow._make import Shape, dtype_or, zeros
from mindc.flow._op import op
from mindc.flow._operands import integers, operands, tensor
from mindc.flow._trace import Traced, current_trace, emit

# The sequence's seed and position. Compiled code captures them, so each call draws afresh.
_root = to_bunch(np.zeros((), uint64))
_position = to_bunch(np.zeros((), uint64))


def seed(value: int) -> None:
    """Restarts the sequence that calls with no `seed=` draw from."""
    _root.fill(value)
    _position.fill(0)


def sequence_state() -> dict[str, Bunch]:
    """The arrays that hold the sequence's place."""
    return {"seed": _root, "position": _position}


@contextlib.contextmanager
def drawing_from(key: Array) -> Iterator[None]:
    """In a trace, gives the calls with no seed a sequence of their own, which this key fixes."""
    root, position = tensor(_root), tensor(_position)
    before = root._node, position._node
    root._write(tensor(key, uint64))
    position._write(tensor(0, uint64))
    try:
        yield
    finally:
        root._node, position._node = before


def random_key(seed: ArrayLike) -> Traced:
    if seed is not None:
        return tensor(seed, uint64 if type(seed) is int and seed >= 2**63 else None)
    trace = current_trace()
    if trace.parent is not None:
        with trace.parent.resumed():
            shared = random_key(None)
        return emit("fold_in", shared, trace.row_number()) if trace.has_rows else shared
    position = tensor(_position)
    key = emit("fold_in", tensor(_root), position)
    position._write(emit("add", position, 1))
    return key


@op
def fold_in(seed: ArrayLike, counter: ArrayLike) -> Array:
    """A new seed for each value of an integer counter, such as a step."""
    return emit("fold_in", random_key(seed), tensor(counter))


@op
def randn(shape: Shape, *, seed: ArrayLike = None, dtype: Any = None) -> Array:
    """Standard normal numbers. The seed and the position fix each one."""
    return emit("random_normal", random_key(seed), integers(shape), dtype_or(dtype, float32))


@op
def random_normal(
    shape: Shape, stddev: ArrayLike = 1.0, *, seed: ArrayLike = None, dtype: Any = None
) -> Array:
    """Normal numbers with mean 0."""
    return mul(randn(shape, seed=seed, dtype=dtype), stddev)


@op
def random_uniform(
    shape: Shape,
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    *,
    seed: ArrayLike = None,
    dtype: Any = None,
) -> Array:
    """Uniform numbers from low up to high."""
    like = zeros((), dtype)
    bounds = operands(like, low, high)[1:]
    return emit("random_uniform", random_key(seed), integers(shape), *bounds, like.dtype)


@op
def random_integers(
    shape: Shape, low: int, high: int, *, seed: ArrayLike = None, dtype: Any = None
) -> Array:
    """Uniform integers in [low, high), int64 by default."""
    return emit(
        "random_integers", random_key(seed), integers(shape), low, high, dtype_or(dtype, int64)
    )


@op
def random_permutation(count: int, *, seed: ArrayLike = None) -> Array:
    """0 to count - 1 in a random order."""
    return emit("random_permutation", random_key(seed), count)
