"""Functions that move elements and change none. Those that NumPy gives as views are views."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from mindc.flow._array import Array, ArrayLike
from mindc.flow._make import asarray
from mindc.flow._op import dense_view_op, op, view_op
from mindc.flow._operands import indices as index_tensor
from mindc.flow._operands import integers, known, operands, tensor, tensors
from mindc.flow._trace import Traced, emit

Axes = int | Sequence[int]
_PAD_MODES = ("constant", "edge", "reflect", "wrap")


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
def reshape(x: ArrayLike, shape: Axes) -> Array:
    """The same elements in another shape. One extent may be -1."""
    return emit("reshape", x, integers(shape))


@dense_view_op
def ravel(x: ArrayLike) -> Array:
    """All the elements along one axis."""
    return emit("reshape", x, (x.size,))


@op
def flatten(x: ArrayLike, start_axis: int = 0, end_axis: int = -1) -> Array:
    """A copy with the axes from `start_axis` to `end_axis` merged."""
    x = tensor(x)
    return emit("flatten", x, start_axis, end_axis) if x.shape else emit("reshape", x, (1,))


@view_op
def transpose(x: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """Permutes the axes, and by default reverses them."""
    return emit("transpose", x, integers(range(x.ndim)[::-1] if axes is None else axes))


@view_op
def swapaxes(x: ArrayLike, axis1: int, axis2: int) -> Array:
    """Exchanges two axes."""
    return emit("swap_axes", x, axis1, axis2)


@view_op
def moveaxis(x: ArrayLike, source: int, destination: int) -> Array:
    """Moves one axis, and keeps the order of the others."""
    return emit("move_axis", x, source, destination)


@view_op
def expand_dims(x: ArrayLike, axis: Axes) -> Array:
    """Adds axes of extent 1, at these positions of the result."""
    return emit("expand_dims", x, integers(axis))


@view_op
def squeeze(x: ArrayLike, axis: Axes | None = None) -> Array:
    """Removes these axes of extent 1, or all of them."""
    if axis is not None and not integers(axis):
        return emit("reshape", x, x.shape)
    return emit("squeeze", x, () if axis is None else integers(axis))


@view_op
def broadcast_to(x: ArrayLike, shape: Axes) -> Array:
    """A read-only view that repeats x to fill a shape."""
    return emit("broadcast_to", x, integers(shape))


@view_op
def flip(x: ArrayLike, axis: Axes | None = None) -> Array:
    """Reverses these axes, or all of them."""
    if axis is not None and not integers(axis):
        return emit("reshape", x, x.shape)
    return emit("flip", x, () if axis is None else integers(axis))


@view_op
def slice(
    x: ArrayLike, starts: Sequence[int], ends: Sequence[int], steps: Sequence[int] = ()
) -> Array:
    """x[starts[0]:ends[0]:steps[0], ...], for the leading axes."""
    return emit("slice", x, integers(starts), integers(ends), integers(steps))


@op
def copy(x: ArrayLike) -> Array:
    """A dense copy."""
    return emit("reshape", x := tensor(x), x.shape)


@op
def contiguous(x: ArrayLike) -> Array:
    """A dense copy that stays one inside a kernel."""
    return emit("contiguous", tensor(x))


def _parts(name: str, arrays: Sequence[ArrayLike]) -> list[Any]:
    if len(arrays) == 0:
        raise ValueError(f"{name} needs at least one array")
    return tensors(operands(*arrays, numbers_are_arrays=True))


@op
def concat(arrays: Sequence[ArrayLike], axis: int | None = 0) -> Array:
    """Joins arrays along an axis that they have. With None they are flattened first."""
    parts = _parts("concat", arrays)
    if axis is None:
        return emit("concat", [ravel(part) for part in parts], 0)
    return emit("concat", parts, axis)


@op
def stack(arrays: Sequence[ArrayLike], axis: int = 0) -> Array:
    """Joins arrays of one shape along a new axis."""
    return emit("stack", _parts("stack", arrays), axis)


def split(x: ArrayLike, indices_or_sections: Axes, axis: int = 0) -> list[Array]:
    """Views of that many equal parts, or of the parts between those positions."""
    rows = moveaxis(x, axis, 0)
    cuts = list(integers(indices_or_sections))
    if np.ndim(indices_or_sections) == 0:
        if cuts[0] <= 0 or len(rows) % cuts[0]:
            raise ValueError(f"split: {len(rows)} elements do not make {cuts[0]} equal parts")
        cuts = [len(rows) // cuts[0] * part for part in range(1, cuts[0])]
    return [moveaxis(rows[a:b], 0, axis) for a, b in itertools.pairwise([0, *cuts, len(rows)])]


@op
def tile(x: ArrayLike, reps: Axes) -> Array:
    """Repeats the whole array along each axis."""
    x, counts = tensor(x), integers(reps)
    x = reshape(x, (1,) * (len(counts) - x.ndim) + x.shape)
    return emit("tile", x, (1,) * (x.ndim - len(counts)) + counts)


@op
def repeat(x: ArrayLike, repeats: Axes, axis: int | None = None) -> Array:
    """Repeats each element. With no axis, x is flattened first."""
    x, axis = along(x, axis)
    return gather(x, np.repeat(np.arange(len(moveaxis(x, axis, 0))), integers(repeats)), axis)


@op
def pad(
    x: ArrayLike,
    pad_width: Any,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    constant_values: ArrayLike = 0,
) -> Array:
    """Adds elements before and after each axis. `pad_width` is as in NumPy."""
    x = tensor(x)
    before, after = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2)).T
    fill = tensor(constant_values, x.dtype)
    return emit("pad", x, tuple(before), tuple(after), fill, choice("pad: mode", mode, _PAD_MODES))


def _as_matrix(x: ArrayLike) -> Traced:
    x = tensor(x)
    return emit("broadcast_to", x, x.shape * 2) if x.ndim == 1 else x


@op
def tril(x: ArrayLike, k: int = 0) -> Array:
    """Zeroes what lies above the k-th diagonal of the last two axes."""
    return emit("tril", _as_matrix(x), k)


@op
def triu(x: ArrayLike, k: int = 0) -> Array:
    """Zeroes what lies below the k-th diagonal of the last two axes."""
    return emit("triu", _as_matrix(x), k)


@op
def gather(x: ArrayLike, indices: ArrayLike, axis: int = 0) -> Array:
    """Picks positions along an axis, whose place the indices' axes take."""
    return emit("gather", tensor(x), index_tensor(indices), axis)


@op
def take(x: ArrayLike, indices: ArrayLike, axis: int | None = None) -> Array:
    """`gather`, but with no axis x is flattened first."""
    x, axis = along(x, axis)
    return gather(x, indices, axis)


@op
def index(x: ArrayLike, i: int, axis: int = 0) -> Array:
    """The elements at position i of an axis, which is removed."""
    return gather(x, i, known(axis))


@op
def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: int = -1) -> Array:
    """Picks a position along an axis for each place on the other axes."""
    return emit("take_along_axis", tensor(x), index_tensor(indices), axis)
