"""Arrays from nothing, and from other data."""

from collections.abc import Sequence
from typing import Any

from mindc.flow._array import Array, ArrayLike, Bunch, moved, shared, to_bunch
from mindc.flow._devices import to_device
from mindc.flow._dtypes import DType, float32, float64, is_float, to_dtype
from mindc.flow._op import op
from mindc.flow._operands import extent, integers, is_number, tensor
from mindc.flow._trace import Traced, current_trace, emit, is_tracing, tracing_error

Shape = int | Sequence[int]


def _stage_new(data: ArrayLike, dtype: Any, device: Any) -> Traced | None:
    if not is_tracing():
        return None
    if device is not None:
        current_trace().ask_for(to_device(device))
    if dtype is None and isinstance(data, int) and not isinstance(data, bool):
        dtype = float32
    x = tensor(data, None if dtype is None else to_dtype(dtype))
    return emit("reshape", x, x.shape)


Bunch._stage_new = staticmethod(_stage_new)


def flow(data: ArrayLike, dtype: Any = None, device: Any = None) -> Bunch:
    """A copy of the data as a Bunch. Lists and numbers give float32."""
    return Bunch(data, dtype, device)


def _can_share(data: ArrayLike, array: Array) -> bool:
    if not hasattr(data, "__dlpack__") or not getattr(getattr(data, "dtype", 0), "isnative", True):
        return False
    own = to_bunch(data)
    return own.dtype is array.dtype and own.device == array.device


def asarray(
    data: ArrayLike, dtype: Any = None, device: Any = None, *, copy: bool | None = None
) -> Array:
    """The data as an array, with no copy where none is needed. `copy` demands or forbids one."""
    if copy:
        return Bunch(data, dtype, device)
    if not isinstance(data, Array):
        array: Array = shared(data, dtype, device)
        is_shared = copy is False and _can_share(data, array)
    else:
        array = data if dtype is None or to_dtype(dtype) is data.dtype else data.astype(dtype)
        array = array if device is None else to(array, device)
        is_shared = array is data
    if copy is False and not is_shared:
        raise ValueError("asarray: copy=False, but this conversion needs a copy")
    return array


def to(x: Array, device: Any) -> Array:
    """The array on "cpu" or "cuda": itself if it is there already, and else a copy.

    A kernel runs on one device, so in one, `.to("cuda")` sends all of it to the GPU.
    """
    device = to_device(device)
    if not is_tracing():
        return x if x.device == device else moved(to_bunch(x), device)
    result = tensor(x)
    current_trace().ask_for(device)
    if result.device != device:
        raise tracing_error(
            "a kernel on the GPU cannot move an array to the CPU", "move its result instead"
        )
    return result


def dtype_or(dtype: Any, default: DType) -> DType:
    return default if dtype is None else to_dtype(dtype)


@op
def full(shape: Shape, fill_value: ArrayLike, dtype: Any = None) -> Array:
    is_count = is_number(fill_value) and not isinstance(fill_value, bool)
    fill = tensor(fill_value, dtype_or(dtype, float32) if is_count or dtype is not None else None)
    return emit("full", integers(shape), fill, fill.dtype)


@op
def full_like(x: ArrayLike, fill_value: ArrayLike, dtype: Any = None) -> Array:
    x = tensor(x)
    return full(x.shape, fill_value, dtype_or(dtype, x.dtype))


@op
def zeros_like(x: ArrayLike, dtype: Any = None) -> Array:
    return full_like(x, 0, dtype)


@op
def ones_like(x: ArrayLike, dtype: Any = None) -> Array:
    return full_like(x, 1, dtype)


@op
def linspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, dtype: Any = None, *, endpoint: bool = True
) -> Array:
    """The ends may be arrays, whose axes come last. Without `endpoint`, it stops a step short."""
    first, last = tensor(start, float64), tensor(stop, float64)
    dtype, count = dtype_or(dtype, float32), extent(num)
    if endpoint and not first.shape and not last.shape and is_float(dtype):
        return emit("linspace", first, last, count, dtype)
    if count < 0:
        raise ValueError(f"linspace: the count {count} is negative")
    steps = count - 1 if endpoint else count
    position = emit("arange", 0, count, 1, float64)
    position = emit("reshape", position, (count, *[1] * max(first.ndim, last.ndim)))
    values = position * ((last - first) / (steps if steps > 0 else 1)) + first
    if endpoint and steps > 0:
        values = emit("where", position == steps, last, values)
    return tensor(values if is_float(dtype) else emit("floor", values), dtype)
