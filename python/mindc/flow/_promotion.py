"""The dtype in which an op works on its operands. docs/reference/python.md has the rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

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
    to_dtype,
)
from mindc.flow._trace import Traced
from mindc.flow._traced_number import numpy_dtype, value_of


def dtype_alone(number: Any) -> DType:
    """The dtype of a number where no array gives it one."""
    own, value = numpy_dtype(number), value_of(number)
    if own is not None:
        return own
    if isinstance(value, int):
        return bool_ if isinstance(value, bool) else int64
    return default_float.get()


def dtype_of_arrays(arrays: Sequence[Traced]) -> DType | None:
    """None for dtypes that the user chose, and that should not mix unnoticed."""
    found = {x.dtype.name: x.dtype for x in arrays if x.dtype is not bool_}
    if len(found) <= 1:
        return next(iter(found.values()), bool_)
    if "bfloat16" in found:
        return None
    common = to_dtype(np.result_type(*found.values()))
    chosen = {x.dtype.name: x.dtype for x in arrays if not x._promotes and x.dtype is not bool_}
    if len(chosen) <= 1:
        return common
    return common if common.name in found and sum(map(is_float, chosen.values())) <= 1 else None


def with_numpy_scalars(dtype: DType, scalars: Sequence[DType], has_arrays: bool) -> DType:
    # So `x / np.sqrt(depth)` does not turn a float32 network into a float64 one.
    keeps_float32 = has_arrays and dtype is float32
    counted = [own for own in scalars if not (keeps_float32 and is_float(own))]
    if not counted or dtype is bfloat16:
        return dtype
    return to_dtype(np.result_type(dtype, *counted))


def _in_numpy(value: Any) -> DType:
    """The dtype that NumPy gives a list or a Python number. An integer too large is a float."""
    dtype = np.asarray(value_of(value)).dtype
    return float64 if dtype.kind == "O" else to_dtype(dtype)


def with_plain_values(
    dtype: DType, values: Sequence[Any], need_floats: bool, numbers_are_arrays: bool
) -> DType:
    """The dtype that lists and Python numbers bring an array's to."""
    if dtype is float32 or dtype is bfloat16:
        return dtype
    has_integers = False
    for value in values:
        if isinstance(value, list | tuple | range) or numbers_are_arrays:
            own = _in_numpy(value)
            if own is float64 and not is_float(dtype):
                need_floats = True
            else:
                dtype = to_dtype(np.promote_types(dtype, own))
        else:
            need_floats |= is_float(dtype_alone(value))
            has_integers |= dtype_alone(value) is int64
    if need_floats:
        return float_for(dtype)
    return int64 if dtype is bool_ and has_integers else dtype


def of_plain_values(values: Sequence[Any], need_floats: bool) -> DType:
    """For lists and Python numbers alone. A list of integers gives floats, as in `Bunch`."""
    kinds = {_in_numpy(value).kind for value in values}
    has_list = any(isinstance(value, list | tuple | range) for value in values)
    if need_floats or "f" in kinds or (has_list and kinds != {"b"}):
        return default_float.get()
    return bool_ if kinds == {"b"} else int64
