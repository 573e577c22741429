"""The namespace that an array's `__array_namespace__` gives.

It is `mindc.flow`, with two things more that the array API standard asks for: Python's integers
give int64, and the ordinary functions take and make complex arrays.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import mindc.flow as flow
from mindc.flow._array import ArrayLike
from mindc.flow._complex import Complex, each, is_complex
from mindc.flow._op import Op, named
from mindc.flow._operands import is_list
from mindc.flow._traced_number import value_of

# These take complex arrays themselves.
_UNCHANGED = ("real", "imag", "conj", "angle", "finfo", "isdtype", "result_type", "can_cast")


def _dtype_of_parts(dtype: Any) -> Any:
    """None unless the dtype is complex."""
    return np.finfo(dtype).dtype if isinstance(dtype, np.dtype) and dtype.kind == "c" else None


def _with_complex(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy has the standard's names, and its functions on complex arrays can be traced."""
    traced = Op(named(lambda *args, **kwargs: getattr(np, name)(*args, **kwargs), name))

    @functools.wraps(function, updated=())
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        parts = _dtype_of_parts(kwargs.get("dtype"))
        if parts is not None and not is_complex(args):
            return Complex(function(*args, **{**kwargs, "dtype": parts}))
        return (traced if is_complex(args) else function)(*args, **kwargs)

    return dispatch


@functools.cache
def __getattr__(name: str) -> Any:
    if name in ("__path__", "__all__"):
        raise AttributeError(name)
    found = getattr(flow, name)
    is_function = isinstance(found, Op) or inspect.isfunction(found)
    is_shared = is_function and hasattr(np, name) and name not in _UNCHANGED
    return _with_complex(name, found) if is_shared else found


def __dir__() -> list[str]:
    return dir(flow)


def asarray(
    data: ArrayLike, /, dtype: Any = None, *, device: Any = None, copy: bool | None = None
) -> Any:
    parts = _dtype_of_parts(dtype)
    if parts is None and not is_complex(data):
        is_plain = dtype is None and (is_list(data) or isinstance(data, int))
        is_whole = is_plain and np.asarray(value_of(data)).dtype == flow.int64
        return flow.asarray(data, flow.int64 if is_whole else dtype, device, copy=copy)
    if parts is None and dtype is not None:
        raise TypeError(f"{dtype} would lose the imaginary parts; take `real` first")
    if type(data) is not Complex:
        if copy is False:
            raise ValueError("asarray: copy=False, but this conversion needs a copy")
        # Python's numbers keep all their digits until they have the dtype.
        is_plain = is_list(data) or type(data) in (int, float, complex)
        data = Complex(np.asarray(data, dtype or flow.complex64) if is_plain else data)
    return each(data, lambda part: flow.asarray(part, parts, device, copy=copy))


def astype(x: ArrayLike, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    if is_complex(x) or _dtype_of_parts(dtype) is not None:
        return asarray(x, dtype, device=device, copy=copy or None)
    return flow.astype(x, dtype, copy, device=device)


def full(shape: Any, fill_value: ArrayLike, dtype: Any = None, *, device: Any = None) -> Any:
    if is_complex(fill_value) or _dtype_of_parts(dtype) is not None:
        return each(asarray(fill_value, dtype), lambda part: flow.full(shape, part, device=device))
    is_whole = dtype is None and type(value_of(fill_value)) is int
    return flow.full(shape, fill_value, flow.int64 if is_whole else dtype, device=device)
