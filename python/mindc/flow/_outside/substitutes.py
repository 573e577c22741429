"""What the traced code finds in place of a few functions that would not understand stand-ins."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from mindc.flow._dtypes import to_dtype
from mindc.flow._operands import cast
from mindc.flow._outside.policy import Role, role_of
from mindc.flow._trace import Traced, current_trace, emit, is_tracing
from mindc.flow._traced_number import TracedNumber, apply_to_numbers


def _is_for_the_user() -> bool:
    """Other threads, this package and libraries find the substitutes too."""
    return is_tracing() and role_of(sys._getframe(2).f_globals.get("__name__")) is Role.FOLLOWED


def _example(value: Any) -> Any:
    """An object of the type that the plain function would have here."""
    if type(value) is TracedNumber:
        return value.value
    if type(value) is not Traced:
        return value
    if value._is_scalar and value.dtype.name != "bfloat16":
        return value.dtype.type(0)
    return current_trace().root.example_of(value)


def _isinstance(value: Any, kinds: Any, /) -> bool:
    return isinstance(value, kinds) or (_is_for_the_user() and isinstance(_example(value), kinds))


class _TypeOfType(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not _Type:
            return super().__call__(*args, **kwargs)
        if len(args) != 1:
            return type(*args, **kwargs)
        kind = type(_example(args[0]) if _is_for_the_user() else args[0])
        return cls if kind is type else kind

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type) if cls is _Type else super().__instancecheck__(value)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, type) if cls is _Type else super().__subclasscheck__(kind)


class _Type(type, metaclass=_TypeOfType):
    pass


_np_isscalar = np.isscalar


def _isscalar(element: Any) -> bool:
    return _np_isscalar(_example(element) if _is_for_the_user() else element)


def _converter(original: Callable[..., Any], copies: bool | None) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        is_simple = 1 <= len(args) <= 2 and kwargs.keys() <= {"dtype", "copy"}
        if not (is_simple and type(args[0]) is Traced and _is_for_the_user()):
            return original(*args, **kwargs)
        x, dtype = args[0], args[1] if len(args) > 1 else kwargs.get("dtype")
        result = x if dtype is None else cast(x, to_dtype(np.dtype(dtype)))
        if result is x and (x._is_scalar or kwargs.get("copy", copies)):
            result = emit("reshape", x, x.shape)
        if result is not x:
            result._promotes = True
        return result

    return convert


def _of_numbers(original: Callable[..., Any]) -> Callable[..., Any]:
    def function(*numbers: Any) -> Any:
        is_traced = TracedNumber in map(type, numbers)
        return apply_to_numbers(original, *numbers) if is_traced else original(*numbers)

    return function


# What schedules are made of.
_MATH = (math.cos, math.sin, math.exp, math.log, math.log1p, math.sqrt, math.tanh, math.pow)

BUILTINS = {"isinstance": _isinstance, "type": _Type}
# By the originals' addresses.
FUNCTIONS = {
    **{id(function): _of_numbers(function) for function in _MATH},
    id(np.isscalar): _isscalar,
    id(np.array): _converter(np.array, True),
    id(np.asarray): _converter(np.asarray, None),
    id(np.asanyarray): _converter(np.asanyarray, None),
}
