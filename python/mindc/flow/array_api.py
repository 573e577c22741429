"""The namespace that an array's `__array_namespace__` gives.

It is `mindc.flow`, but that Python's integers give int64, as the array API standard asks.
"""

from typing import Any

import numpy as np

import mindc.flow as flow
from mindc.flow._array import Array, ArrayLike
from mindc.flow._operands import is_list
from mindc.flow._traced_number import value_of


def __getattr__(name: str) -> Any:
    if name in ("__path__", "__all__"):
        raise AttributeError(name)
    return getattr(flow, name)


def __dir__() -> list[str]:
    return dir(flow)


def _dtype_for(data: ArrayLike, dtype: Any) -> Any:
    is_plain = dtype is None and (is_list(data) or isinstance(data, int))
    return flow.int64 if is_plain and np.asarray(value_of(data)).dtype == flow.int64 else dtype


def asarray(
    data: ArrayLike, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None
) -> Array:
    return flow.asarray(data, _dtype_for(data, dtype), device, copy=copy)


def full(shape: Any, fill_value: ArrayLike, dtype: Any = None, *, device: Any = None) -> Array:
    return flow.full(shape, fill_value, _dtype_for(fill_value, dtype), device=device)
