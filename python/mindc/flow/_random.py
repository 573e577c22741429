"""Counter-based random numbers: a seed and a position fix each one.

A call with no seed takes the next of a sequence, which is the same in every run of a program.
"""

import contextlib
from collections.abc import Iterator

import numpy as np

from mindc.flow._array import Array, ArrayLike, Bunch, to_bunch
from mindc.flow._dtypes import uint64
from mindc.flow._op import op
from mindc.flow._operands import floats, is_number, known, tensor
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
def dropout(
    x: ArrayLike, rate: ArrayLike = 0.5, seed: ArrayLike = None, training: bool = True
) -> Array:
    if not training:
        return emit("identity", floats(x))
    # A rate that is known can be checked, and one of 0 costs nothing.
    return emit(
        "dropout", floats(x), known(rate) if is_number(rate) else tensor(rate), random_key(seed)
    )
