"""Refuses memory that is written by one name and used by another, where the write would be lost."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mindc import _core
from mindc.flow._array import Bunch, describe, to_bunch
from mindc.flow._layout import as_numpy
from mindc.flow._outside.formulas import Formula, From
from mindc.flow._outside.place import Place
from mindc.flow._outside.snapshots import is_tensor
from mindc.flow._outside.walk import Walk
from mindc.flow._trace import Traced, tracing_error

# Bounds the search for an element that two strided arrays share.
_MOST_OVERLAP_WORK: Any = 10**6


def _may_overlap(one: Any, other: Any) -> bool:
    return bool(np.may_share_memory(as_numpy(one), as_numpy(other)))


def refuse_overlap(lines: Sequence[Any], position: int, written: Any, other: Any) -> None:
    try:
        overlaps = np.shares_memory(as_numpy(written), as_numpy(other), max_work=_MOST_OVERLAP_WORK)
    except np.exceptions.TooHardError:
        overlaps = True
    if overlaps:
        raise tracing_error(
            f"{describe(written)} is changed in place, and {describe(other)}, which shares its"
            " memory but comes in separately, is used after that",
            "pass one array and take the view inside the function, or pass a copy",
            lines[position],
        )


def _read_by_numpy(walk: Walk) -> list[Place]:
    places = [walk.known[key] for key in walk.snapshots]
    return [place for place in places if isinstance(place.value, np.ndarray)]


def check_shared(
    walk: Walk, inputs: Sequence[tuple[Any, Traced, _core.Node]], changed: Sequence[Any]
) -> None:
    """For memory that both Python code and the compiled code use.

    inputs: each array, its stand-in and that one's first node.
    changed: the objects that Python code changed.
    """
    written = [(array, x, first) for array, x, first in inputs if x._node is not first]
    pairs: list[Any] = [(place.value, written) for place in _read_by_numpy(walk)]
    pairs += [(x, inputs) for x in changed if isinstance(x, np.ndarray | Bunch)]
    for array, others in pairs:
        for other, stand_in, _ in others:
            if _may_overlap(array, other):
                raise tracing_error(
                    f"`{walk.known[id(array)].name}` is used both by NumPy while tracing and by the"
                    " compiled code, and one of them changes it",
                    "pass it as an argument, and use only functions that can be traced on it",
                    stand_in._first_write and stand_in._first_write[1],
                )


def staying_apart(walk: Walk, written: Sequence[int]) -> list[Formula]:
    """The conditions that a later call's written leaves overlap nothing that NumPy read."""
    return [
        Formula(_may_overlap, ((From.LEAF, leaf), (From.PLACE, place.index)), False)
        for place in _read_by_numpy(walk)
        for leaf in written
    ]


def check_borrowed(walk: Walk, borrowed: Sequence[tuple[Any, Traced]]) -> None:
    """For a write that was meant for an outside array and went to its staged copy."""
    for data, staged in borrowed:
        if staged._first_write is None:
            continue
        for place in [walk.known[key] for key in walk.snapshots]:
            memory = to_bunch(place.value.detach()) if is_tensor(place.value) else place.value
            if isinstance(memory, np.ndarray | Bunch) and _may_overlap(to_bunch(data), memory):
                raise tracing_error(
                    f"`{place.name}` is changed, but it is no input of the compiled code",
                    "pass it as an argument",
                    staged._first_write[1],
                )
