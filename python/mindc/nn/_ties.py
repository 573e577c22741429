"""Weights that are tied by sharing memory, such as `w` and `w.T`."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mindc import _core, flow
from mindc.flow._array import Array, Bunch
from mindc.flow._layout import as_numpy
from mindc.flow._trace import is_tracing


class View(NamedTuple):
    """How to get a tied array from its base: transpose, reshape, slice, reshape and transpose."""

    base_axes: tuple[int, ...]
    grid: tuple[int, ...]
    picks: tuple[range, ...]
    shape: tuple[int, ...]
    axes: tuple[int, ...]

    def fits(self, base: Array) -> bool:
        shape = base.shape[max(base.ndim - len(self.base_axes), 0) :]
        return len(shape) == len(self.base_axes) and math.prod(shape) == math.prod(self.grid)

    def of(self, base: Any) -> Any:
        """Further leading axes, as of a stack of models, stay where they are."""
        stack = base.shape[: base.ndim - len(self.base_axes)]

        def transposed(x: Any, axes: tuple[int, ...]) -> Any:
            return x.transpose((*range(len(stack)), *(axis + len(stack) for axis in axes)))

        slices = [slice(pick.start, pick.stop, pick.step) for pick in self.picks]
        picked = transposed(base, self.base_axes).reshape((*stack, *self.grid))[(..., *slices)]
        return transposed(picked.reshape((*stack, *self.shape)), self.axes)


class Tie(NamedTuple):
    array: Array
    base: Array
    view: View


def _memory(array: Bunch) -> NDArray[Any]:
    """For its address and strides alone. A trace must not take this for a read of the elements."""
    _core.set_tracing(False)
    try:
        return as_numpy(array)
    finally:
        _core.set_tracing(is_tracing())


def _address(x: NDArray[Any]) -> int:
    return int(x.__array_interface__["data"][0])


def _layout(x: NDArray[Any]) -> object:
    return _address(x), x.shape, [s for s, n in zip(x.strides, x.shape, strict=True) if n > 1]


def _view_of(array: NDArray[Any], base: NDArray[Any]) -> View | None:
    if array.ndim and base.ndim and len(array) == len(base):
        # A common first axis is left out, so that the view holds for each model of a stack.
        is_common = len(base) == 1 or array.strides[0] == base.strides[0]
        if is_common and (view := _view_of(array[0, ...], base[0, ...])):
            return view
    order, base_order = (
        tuple(sorted(range(x.ndim), key=lambda axis: -x.strides[axis])) for x in (array, base)
    )
    part, whole = array.transpose(order), base.transpose(base_order)
    offset = _address(array) - _address(base)
    if part.flags.c_contiguous and whole.flags.c_contiguous:
        grid, first = (base.size,), offset // base.itemsize
        picks = [range(first, first + array.size)]
    elif array.ndim == base.ndim and min(base.strides + array.strides) > 0:
        grid, picks = whole.shape, []
        for count, stride, unit in zip(part.shape, part.strides, whole.strides, strict=True):
            first, offset = divmod(offset, unit)
            step = max(stride // unit, 1)
            picks.append(range(first, first + (count - 1) * step + 1, step))
    else:
        return None
    if not all(0 <= pick[0] <= pick[-1] < n for pick, n in zip(picks, grid, strict=True)):
        return None
    view = View(base_order, grid, tuple(picks), part.shape, tuple(np.argsort(order).tolist()))
    return view if _layout(view.of(base)) == _layout(array) else None


def _neighbours(memories: Mapping[str, NDArray[Any]]) -> Iterator[list[str]]:
    """The groups of arrays whose spans of memory overlap."""
    spans = sorted((np.lib.array_utils.byte_bounds(x), name) for name, x in memories.items())
    group: list[str] = []
    end = 0
    for (low, high), name in spans:
        if low >= end:
            yield group
            group = []
        group.append(name)
        end = max(end, high)
    yield group


def find_ties(arrays: Mapping[str, Array]) -> list[Tie]:
    """Among distinct arrays, those that are views of another. A base is the largest, and dense."""
    memories = {name: _memory(x) for name, x in arrays.items() if type(x) is Bunch and x.size}
    position = {name: i for i, name in enumerate(memories)}

    def precedence(name: str) -> tuple[int, bool, int]:
        return -memories[name].size, not memories[name].flags.c_contiguous, position[name]

    ties = []
    for group in _neighbours(memories):
        bases: list[str] = []
        for name in sorted(group, key=precedence):
            base = next((x for x in bases if np.shares_memory(memories[name], memories[x])), None)
            if base is None:
                bases.append(name)
                continue
            is_alike = arrays[name].dtype == arrays[base].dtype
            view = _view_of(memories[name], memories[base]) if is_alike else None
            if view is None:
                raise ValueError(
                    f"{name!r} shares memory with {base!r}, but is no transpose, reshape or slice"
                    " of it; copy it, or compute it in `forward`"
                )
            ties.append(Tie(arrays[name], arrays[base], view))
    return ties


def views_of(bases: Sequence[Array], others: Sequence[Bunch]) -> list[Tie]:
    """Those of the others that are views of a base."""
    if not others:
        return []
    arrays = {str(i): x for i, x in enumerate([*bases, *others]) if type(x) is Bunch and x.size}
    memories = {name: _memory(x) for name, x in arrays.items()}
    ties = []
    for group in _neighbours(memories):
        for base, other in itertools.permutations(group, 2):
            is_pair = int(base) < len(bases) <= int(other)
            is_alike = is_pair and arrays[base].dtype == arrays[other].dtype
            if is_alike and (view := _view_of(memories[other], memories[base])):
                ties.append(Tie(arrays[other], arrays[base], view))
    return ties


def gradient_through(view: View, base: Array, gradient: Array) -> Array:
    """In a trace, what the gradient of a tied array adds to that of its base."""
    pulled: Array = flow.vjp(view.of, base)[1](gradient)[0]
    return pulled
