"""The dtypes. They are NumPy's own objects, apart from bfloat16, which NumPy lacks."""

from contextvars import ContextVar
from typing import Any, TypeAlias, cast

import numpy as np

DType: TypeAlias = np.dtype[Any]


class _BFloat16:
    name = "bfloat16"
    kind = "f"
    itemsize = 2

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return str(other) == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> str:
        return self.name


bool_: DType = np.dtype("bool")
uint8: DType = np.dtype("uint8")
uint16: DType = np.dtype("uint16")
uint32: DType = np.dtype("uint32")
uint64: DType = np.dtype("uint64")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
float16: DType = np.dtype("float16")
bfloat16 = cast(DType, _BFloat16())
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")

# By the names that the compiler has for them.
ALL = {
    "bool": bool_,
    **{f"u{dtype.itemsize * 8}": dtype for dtype in (uint8, uint16, uint32, uint64)},
    **{f"i{dtype.itemsize * 8}": dtype for dtype in (int8, int16, int32, int64)},
    **{f"f{dtype.itemsize * 8}": dtype for dtype in (float16, float32, float64)},
    "bf16": bfloat16,
}
_BY_KIND = {(dtype.kind, dtype.itemsize): dtype for dtype in ALL.values() if dtype is not bfloat16}

# For results that no float array decides. _precision.py says when it is float64.
default_float: ContextVar[DType] = ContextVar("default_float", default=float32)


def to_dtype(dtype: Any) -> DType:
    """The one object that stands for a dtype, from anything that NumPy takes for one."""
    if dtype is bfloat16 or (isinstance(dtype, str) and dtype == "bfloat16"):
        return bfloat16
    found = np.dtype(dtype)
    known = _BY_KIND.get((found.kind, found.itemsize))
    if known is None and found.name != "bfloat16":
        raise TypeError(f"mindc has no dtype {found}")
    return bfloat16 if known is None else known


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f"


def float_for(dtype: DType) -> DType:
    """The dtype in which an op that needs floats works on this one."""
    if is_float(dtype):
        return dtype
    return default_float.get() if dtype.itemsize <= 2 else float64


def integer_range(dtype: DType) -> tuple[int, int]:
    """The lowest and highest values that both this dtype and int64 hold."""
    if dtype is bool_:
        return 0, 1
    limits = np.iinfo(dtype)
    return limits.min, min(limits.max, 2**63 - 1)
