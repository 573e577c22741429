"""Arrays from nothing, and from other data."""

from collections.abc import Sequence
from typing import Any

from mindc.flow._array import Array, ArrayLike, Bunch, shared
from mindc.flow._dtypes import DType, float32, int64, to_dtype
from mindc.flow._op import op
from mindc.flow._operands import indices as index_tensor
from mindc.flow._operands import integers, is_number, known, tensor
from mindc.flow._trace import Traced, emit, is_tracing

Shape = int | Sequence[int]


def _stage_new(data: ArrayLike, dtype: Any) -> Traced | None:
    if not is_tracing():
        return None
    if dtype is None and isinstance(data, int) and not isinstance(data, bool):
        dtype = float32
    x = tensor(data, None if dtype is None else to_dtype(dtype))
    return emit("reshape", x, x.shape)


Bunch._stage_new = staticmethod(_stage_new)


def flow(data: ArrayLike, dtype: Any = None) -> Bunch:
    """A copy of the data as a Bunch. Lists and numbers give float32."""
    return Bunch(data, dtype)


def asarray(data: ArrayLike, dtype: Any = None) -> Array:
    """The data as an array, with no copy where none is needed."""
    if isinstance(data, Array):
        return data if dtype is None or to_dtype(dtype) is data.dtype else data.astype(dtype)
    return shared(data, dtype)


def dtype_or(dtype: Any, default: DType) -> DType:
    return default if dtype is None else to_dtype(dtype)


@op
def full(shape: Shape, fill_value: ArrayLike, dtype: Any = None) -> Array:
    """An array of one value: float32 for a number, unless that is a bool."""
    is_count = is_number(fill_value) and not isinstance(fill_value, bool)
    fill = tensor(fill_value, dtype_or(dtype, float32) if is_count or dtype is not None else None)
    return emit("full", integers(shape), fill, fill.dtype)


@op
def zeros(shape: Shape, dtype: Any = None) -> Array:
    """An array of zeros, float32 by default."""
    return full(shape, 0, dtype)


@op
def ones(shape: Shape, dtype: Any = None) -> Array:
    """An array of ones, float32 by default."""
    return full(shape, 1, dtype)


@op
def full_like(x: ArrayLike, fill_value: ArrayLike, dtype: Any = None) -> Array:
    """An array of one value, with the shape and dtype of x."""
    x = tensor(x)
    return full(x.shape, fill_value, dtype_or(dtype, x.dtype))


@op
def zeros_like(x: ArrayLike, dtype: Any = None) -> Array:
    """Zeros with the shape and dtype of x."""
    return full_like(x, 0, dtype)


@op
def ones_like(x: ArrayLike, dtype: Any = None) -> Array:
    """Ones with the shape and dtype of x."""
    return full_like(x, 1, dtype)


@op
def eye(rows: int, columns: int | None = None, k: int = 0, dtype: Any = None) -> Array:
    """Ones on the k-th diagonal, and zeros elsewhere."""
    return emit("eye", rows, rows if columns is None else columns, dtype_or(dtype, float32), k)


@op
def arange(start: float, stop: float | None = None, step: float = 1, dtype: Any = None) -> Array:
    """start, start + step, ... short of stop. Integers give int64, and otherwise float32."""
    numbers = [known(x) for x in ((0, start, step) if stop is None else (start, stop, step))]
    default = int64 if all(isinstance(number, int) for number in numbers) else float32
    return emit("arange", *numbers, dtype_or(dtype, default))


@op
def linspace(start: ArrayLike, stop: ArrayLike, num: int = 50, dtype: Any = None) -> Array:
    """`num` evenly spaced values, both ends included."""
    ends = [tensor(end, to_dtype("float64")) for end in (start, stop)]
    return emit("linspace", *ends, num, dtype_or(dtype, float32))


@op
def one_hot(indices: ArrayLike, num_classes: int, dtype: Any = None) -> Array:
    """Adds a last axis that is 1 at each index. An index out of range gives zeros."""
    return emit("one_hot", index_tensor(indices), num_classes, dtype_or(dtype, float32))
