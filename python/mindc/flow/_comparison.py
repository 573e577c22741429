"""The operands of a comparison. Its result is a bool, so they can take any dtype that is exact."""

from typing import Any

import numpy as np

from mindc.flow._array import ArrayLike
from mindc.flow._dtypes import bfloat16, float32, float64, int64, is_float, uint64
from mindc.flow._operands import cast, is_list, is_number, operands, tensor
from mindc.flow._trace import Traced, emit
from mindc.flow._traced_number import numpy_dtype, pinned, value_of


def side_of_range(number: Any, x: Traced) -> int:
    """-1 or 1 for a Python integer below or above all that an integer array can hold, else 0."""
    if type(value_of(number)) is not int or x.dtype.kind not in "iu":
        return 0
    limits = np.iinfo(x.dtype)
    if limits.min <= value_of(number) <= limits.max:
        return 0
    return 1 if pinned(number) > 0 else -1


def _is_exact_in_float32(number: Any) -> bool:
    return type(number) is float and abs(number) < 2**24 and float(np.float32(number)) == number


def _beside(x: Traced, other: ArrayLike) -> list[Any]:
    if side := side_of_range(other, x):
        return [emit("full", x.shape, 0, int64), side]
    if is_list(other) and not is_float(x.dtype):
        other = tensor(np.asarray(other))
    elif numpy_dtype(other) is not None and x.dtype is not bfloat16:
        other = tensor(other)
    elif isinstance(value_of(other), float) and not is_float(x.dtype):
        x = cast(x, float32 if x.itemsize <= 2 and _is_exact_in_float32(other) else float64)
    elif not is_number(other) and not is_list(other):
        other = tensor(other)
    if type(other) is Traced and x.dtype is uint64 and other.dtype.kind == "i":
        return _unsigned_and_signed(x, other)
    if type(other) is Traced and other.dtype is uint64 and x.dtype.kind == "i":
        return _unsigned_and_signed(other, x)[::-1]
    return operands(x, other)


def _unsigned_and_signed(unsigned: Traced, signed: Traced) -> list[Any]:
    """Two uint64 arrays in the same order as these, which no one dtype holds."""
    negative = emit("lt", signed, 0)
    return [emit("where", negative, 1, unsigned), emit("where", negative, 0, cast(signed, uint64))]


def compared(a: ArrayLike, b: ArrayLike) -> list[Any]:
    if not is_number(a) and not is_list(a):
        return _beside(tensor(a), b)
    if not is_number(b) and not is_list(b):
        return _beside(tensor(b), a)[::-1]
    return operands(a, b)
