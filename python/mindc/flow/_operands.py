"""From whatever the user passed to traced values of one dtype."""

import operator
from typing import Any

import numpy as np

from mindc._errors import DTypeError, ShapeError
from mindc.flow import _promotion, _tree
from mindc.flow._array import Array, ArrayLike, Bunch, describe, to_bunch
from mindc.flow._dtypes import (
    DType,
    bfloat16,
    bool_,
    default_float,
    float32,
    float64,
    float_for,
    int64,
    is_float,
)
from mindc.flow._precision import twin_of
from mindc.flow._promotion import dtype_alone
from mindc.flow._trace import Traced, current_trace, emit, tracing_error
from mindc.flow._traced_number import TracedNumber, as_operand, is_open_extent, numpy_dtype, pinned

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS)


def is_operand(value: Any) -> bool:
    return is_number(value) or isinstance(value, list | tuple | range) or _tree.is_leaf(value)


def is_list(value: Any) -> bool:
    """Whether it is a sequence of plain numbers, which has no dtype until an op gives it one."""
    return isinstance(value, list | tuple | range) and not _holds_traced(value)


def beside(number: Any, dtype: DType) -> Traced:
    """A number as a scalar of this dtype, which must be able to hold it."""
    return emit("full", (), as_operand(number, dtype), dtype)


def cast(x: Traced, dtype: DType) -> Traced:
    if x.dtype is dtype:
        return x
    twin = twin_of(x) if dtype is float64 else None
    result = emit("astype", x if twin is None else twin, dtype)
    result._promotes = True
    return result


def tensor(value: ArrayLike, dtype: DType | None = None) -> Traced:
    """Anything that stands for an array, as a traced value. `dtype` converts it."""
    if type(value) is Traced:
        result = value
    elif type(value) is Bunch:
        result = current_trace().capture(value)
    elif is_number(value):
        truncates = dtype is not None and not is_float(dtype) and is_float(dtype_alone(value))
        if dtype is bool_ or truncates:
            return cast(beside(value, float_for(int64)), dtype or bool_)
        result = beside(value, dtype_alone(value) if dtype is None else dtype)
        result._promotes = True
    elif isinstance(value, Array):
        result = value._replay()
    elif isinstance(value, list | tuple) and _holds_traced(value):
        parts = operands(*value) if dtype is None else [tensor(item, dtype) for item in value]
        result = emit("stack", tensors(parts), 0)
    elif is_operand(value):
        result = current_trace().constant(
            _listed(value, dtype) if is_list(value) else to_bunch(value)
        )
        result._promotes = not is_list(value)
    else:
        raise TypeError(f"expected an array or a number, not {type(value).__name__}")
    return result if dtype is None else cast(result, dtype)


def _listed(items: Any, dtype: DType | None) -> Bunch:
    bunch = to_bunch(items, dtype)
    is_widened = dtype is None and bunch.dtype is float32 and default_float.get() is float64
    return to_bunch(items, float64) if is_widened else bunch


def _holds_traced(items: Any) -> bool:
    return any(
        _holds_traced(item)
        if type(item) in (list, tuple)
        else isinstance(item, Array | TracedNumber)
        for item in items
    )


def floats(value: ArrayLike) -> Traced:
    """`tensor` for an op that needs floats."""
    if is_number(value) and numpy_dtype(value) is None:
        return beside(value, default_float.get())
    x = tensor(value)
    return cast(x, float_for(x.dtype))


def indices(value: ArrayLike) -> Traced:
    """`tensor`, but a list of integers stays one."""
    if is_list(value):
        value = np.asarray(value) if len(value) else np.zeros(0, int64)
    return tensor(value)


def truth(value: ArrayLike) -> Traced:
    return tensor(value, bool_)


def operands(
    *values: ArrayLike, need_floats: bool = False, numbers_are_arrays: bool = False
) -> list[Any]:
    """Traced values of one dtype, and numbers that it can take. At least one is traced.

    With `numbers_are_arrays` a Python number promotes as a list does, as in `np.dot` or `np.stack`.
    """
    items = [x if is_number(x) or is_list(x) else tensor(x) for x in values]
    arrays = [x for x in items if type(x) is Traced]
    dtype = _promotion.dtype_of_arrays(arrays)
    if dtype is None:
        # The op itself reports the mismatch, with its name and both types.
        return [x if type(x) is Traced else tensor(x, arrays[0].dtype) for x in items]
    scalars = [own for own in map(numpy_dtype, items) if own is not None]
    plain = [x for x in items if type(x) is not Traced and numpy_dtype(x) is None]
    if arrays or scalars:
        dtype = _promotion.with_numpy_scalars(dtype, scalars, bool(arrays))
        dtype = _promotion.with_plain_values(dtype, plain, need_floats, numbers_are_arrays)
    else:
        dtype = _promotion.of_plain_values(plain, need_floats)
    return [as_operand(x, dtype) if arrays and is_number(x) else tensor(x, dtype) for x in items]


def tensors(items: list[Any]) -> list[Traced]:
    """The result of `operands`, with its numbers staged too."""
    dtype = next(x.dtype for x in items if type(x) is Traced)
    return [x if type(x) is Traced else beside(x, dtype) for x in items]


def factors(*values: ArrayLike) -> list[Traced]:
    return tensors(operands(*values, numbers_are_arrays=True))


def scalar(value: ArrayLike, x: Traced) -> Any:
    """A number or a scalar array, for a parameter such as an epsilon. Composites widen `x`."""
    if not is_number(value):
        return tensor(value)
    return as_operand(value, float32 if is_float(x.dtype) and x.dtype.itemsize == 2 else x.dtype)


def extent(value: Any) -> Any:
    """An integer, which stays open if it is."""
    return value if is_open_extent(value) else operator.index(value)


def integers(value: Any) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    is_one = is_number(value) or getattr(value, "shape", None) == ()
    return tuple([extent(item) for item in ([value] if is_one else value)])


def known(value: Any) -> Any:
    """A Python number, for a parameter that decides a shape or a bit."""
    if is_open_extent(value):
        return value
    value = pinned(value)
    return value.item() if isinstance(value, np.generic | np.ndarray | Array) else value


def store(name: str, result: Traced, out: Any) -> Any:
    """Writes an op's result to `out`, as `out=` and the in-place operators do."""
    if not isinstance(out, Traced | Bunch):
        raise tracing_error(
            f"{name}: cannot write a traced result into a {type(out).__name__}",
            "make the target with flow.zeros or np.zeros_like(x), or pass it as an argument",
        )
    target = tensor(out)
    kinds = [float32 if x.dtype is bfloat16 else x.dtype for x in (result, target)]
    if not np.can_cast(kinds[0], kinds[1], "same_kind"):
        raise DTypeError(f"{name}: cannot write {describe(result)} to {describe(target)}")
    if result.shape != target.shape:
        raise ShapeError(f"{name}: cannot write {describe(result)} to {describe(target)}")
    target._write(cast(result, target.dtype))
    return out
