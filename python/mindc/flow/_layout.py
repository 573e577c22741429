"""Whether a reshape is a view or a copy depends on strides, which a trace takes to be C's.

That matters only if one side of the reshape is changed, and the other side is used after that.
"""

from __future__ import annotations

import itertools
import operator
from typing import Any, TypeAlias

import numpy as np

from mindc import _core
from mindc.flow._devices import CPU, addresses_of

Line: TypeAlias = tuple[str, int] | None

WHAT = "this changes an array that a reshape shares or copies, depending on its layout in memory"
FIX = "make the choice yourself, with .copy() before the reshape or flatten() in place of ravel()"


class Family:
    """An array, and the reshapes of it that may or may not share its memory."""

    def __init__(self, is_transposed: bool) -> None:
        self.is_transposed = is_transposed
        # For each side's birth, when and where it was last changed.
        self.writes: dict[int, tuple[int, Line]] = {}


class Side:
    """One member of a family, with the views that are sure to share its memory."""

    def __init__(self, family: Family, birth: int) -> None:
        self.family = family
        self.birth = birth

    def doubtful_write(self) -> tuple[int, Line] | None:
        """A write to another side, which this one sees only in some layouts."""
        writes = self.family.writes.items()
        return next((x for side, x in writes if side != self.birth and x[0] > self.birth), None)


def merges_axes(old: tuple[int, ...], new: tuple[int, ...]) -> bool:
    """Other reshapes are views in any layout."""
    ends = list(itertools.accumulate(new, operator.mul, initial=1))
    is_same = _core.Extent.surely_equal
    return not any(is_same(n, 0) for n in old) and not all(
        any(is_same(end, kept) for kept in ends) for end in itertools.accumulate(old, operator.mul)
    )


def may_exceed(count: int, other: int) -> bool:
    """For counts that may be open, with no guard. It is never less."""
    return not (_core.Extent.surely_equal(count, other) or _core.Extent.surely_equal(count, 0))


def as_numpy(array: Any) -> np.ndarray[Any, Any]:
    """A NumPy array with the same addresses, whatever the dtype and the device. Do not read it."""
    if isinstance(array, np.ndarray):
        return array
    bits = np.dtype(f"u{array.itemsize}")
    return (
        addresses_of(array, bits)
        if array.device != CPU
        else _core.reinterpret(array, bits).to_numpy()
    )


def is_dense(array: Any) -> bool:
    return bool(as_numpy(array).flags.c_contiguous)


def is_row_major(array: Any) -> bool:
    """Whether what NumPy computes from it is dense."""
    array = as_numpy(array)
    steps = [
        abs(step) for step, n in zip(array.strides, array.shape, strict=True) if n > 1 and step
    ]
    return steps == sorted(steps, reverse=True)
