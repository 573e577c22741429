"""NumPy's conventions for the ops that move elements."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from mindc.flow._array import Array, ArrayLike
from mindc.flow._make import asarray
from mindc.flow._op import dense_view_op, op, view_op
from mindc.flow._operands import factors, indices, integers, tensor
from mindc.flow._table import padding_amounts
from mindc.flow._trace import Traced, current_trace, emit

Axes = int | Sequence[int]


def choice(what: str, value: str, choices: Sequence[str]) -> int:
    if value not in choices:
        raise ValueError(f"{what} is {value!r}, but must be one of {', '.join(choices)}")
    return choices.index(value)


def shape(x: ArrayLike) -> tuple[int, ...]:
    """The extent of each axis."""
    return asarray(x).shape


def along(x: ArrayLike, axis: int | None) -> tuple[Traced, int]:
    """With no axis, x is flattened. So is one with no axes, which NumPy lets have an axis 0."""
    x = tensor(x)
    if axis is None or not x.shape:
        return tensor(ravel(x)), 0 if axis is None else axis
    return x, axis


@view_op
def moveaxis(x: ArrayLike, source: Axes, destination: Axes) -> Array:
    """It may move several axes at once."""
    sources, destinations = integers(source), integers(destination)
    if len(sources) != len(destinations):
        raise ValueError(f"moveaxis: {source} and {destination} differ in length")
    if len(sources) == 1:
        return emit("moveaxis", x, *sources, *destinations)
    sources, destinations = (normalize_axis_tuple(each, x.ndim) for each in (sources, destinations))
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return emit("transpose", x, tuple(order))


@view_op
def reshape(x: ArrayLike, shape: Axes, *, copy: bool | None = None) -> Array:
    """With `copy=True` it is never a view."""
    result = emit("reshape", x, integers(shape))
    return emit("identity", result) if copy else result


@dense_view_op
def ravel(x: ArrayLike) -> Array:
    return emit("reshape", x, (x.size,))


@op
def copy(x: ArrayLike) -> Array:
    """A dense copy."""
    return emit("reshape", x := tensor(x), x.shape)


@op
def concat(arrays: Sequence[ArrayLike], axis: int | None = 0) -> Array:
    """With an axis of None, the arrays are flattened first."""
    if len(arrays) == 0:
        raise ValueError("concat needs at least one array")
    parts = factors(*arrays)
    if axis is None:
        return emit("concat", [ravel(part) for part in parts], 0)
    return emit("concat", parts, axis)


@op
def roll(x: ArrayLike, shift: ArrayLike, axis: Axes | None = None) -> Array:
    """There may be several shifts, and an axis for each."""
    x = tensor(x)
    shifts = list(shift) if isinstance(shift, list | tuple) or np.ndim(shift) else [shift]
    axes = [None] if axis is None else integers(axis)
    if 1 not in (len(shifts), len(axes)) and len(shifts) != len(axes):
        raise ValueError(f"roll: there are {len(shifts)} shifts for {len(axes)} axes")
    for i in range(len(axes) if len(shifts) == 1 else len(shifts)):
        x = emit("roll", x, indices(shifts[i % len(shifts)]), axes[i % len(axes)])
    return emit("identity", x)


def split(x: ArrayLike, indices_or_sections: Axes, axis: int = 0) -> list[Array]:
    """Views of that many equal parts, or of the parts between those positions."""
    whole = moveaxis(x, axis, axis)
    length, before = whole.shape[axis], [slice(None)] * (axis % whole.ndim)
    cuts = list(integers(indices_or_sections))
    if np.ndim(indices_or_sections) == 0:
        if cuts[0] <= 0 or length % cuts[0]:
            raise ValueError(f"split: {length} elements do not make {cuts[0]} equal parts")
        cuts = [length // cuts[0] * part for part in range(1, cuts[0])]
    return [whole[(*before, slice(a, b))] for a, b in itertools.pairwise([0, *cuts, length])]


def _is_known(x: Traced) -> bool:
    """An outside array counts, since its elements can be asked for."""
    trace = current_trace()
    return bool(x._made_of) or trace.builder.evaluate(trace.node(x)) is not None


def _repeat_by_data(x: Traced, counts: Traced, axis: int) -> Array:
    current_trace().reveal_arguments()
    counts = emit("broadcast_to", counts, (moveaxis(x, axis, 0).shape[0],))
    emit("require", counts >= 0, "repeat: a count is negative")
    # At each position, as many elements end as the next one lies further on.
    endings = emit("bincount", emit("cumsum", counts))
    return emit("gather", x, emit("cumsum", endings)[:-1], axis)


@op
def repeat(x: ArrayLike, repeats: Axes, axis: int | None = None) -> Array:
    """`repeats` may have one count for each element."""
    x, axis = along(x, axis)
    if isinstance(repeats, Array) and not _is_known(tensor(repeats)):
        return _repeat_by_data(x, tensor(repeats), axis)
    counts = integers(repeats)
    if len(counts) == 1:
        return emit("repeat", x, counts[0], axis)
    return emit("gather", x, indices(np.repeat(np.arange(len(moveaxis(x, axis, 0))), counts)), axis)


@op
def pad(
    x: ArrayLike,
    pad_width: Any,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    constant_values: ArrayLike = 0,
) -> Array:
    x = tensor(x)
    return emit("pad", x, padding_amounts(pad_width), tensor(constant_values, x.dtype), mode)
