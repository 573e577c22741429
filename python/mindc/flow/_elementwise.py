"""The element-wise ops to which NumPy adds conventions, most of them for bools."""

import functools
from collections.abc import Callable
from typing import Any

from mindc.flow._array import Array, ArrayLike
from mindc.flow._comparison import compared, side_of_range
from mindc.flow._dtypes import bool_, float64, int8, is_float, to_dtype
from mindc.flow._op import Function, named, op, view_op
from mindc.flow._operands import cast, floats, known, operands, tensor, tensors, truth
from mindc.flow._trace import Traced, emit
from mindc.flow._traced_number import pinned

Unary = Function[[ArrayLike], Array]
Binary = Function[[ArrayLike, ArrayLike], Array]


def _keeps_bools(name: str) -> Unary:
    def function(x: ArrayLike) -> Array:
        x = tensor(x)
        return emit("identity" if x.dtype is bool_ else name, x)

    return op(named(function, name))


def _binary(name: str, convert: Callable[[Any, Any], list[Any]]) -> Binary:
    return op(named(lambda a, b: emit(name, *convert(a, b)), name))


def _arithmetic(name: str, on_bools: str) -> Binary:
    def function(a: ArrayLike, b: ArrayLike) -> Any:
        pair = operands(a, b)
        return emit(on_bools if _are_bools(pair) else name, *pair)

    return op(named(function, name))


def _are_bools(items: list[Any]) -> bool:
    return all(x.dtype is bool_ for x in items if type(x) is Traced)


def _number(x: ArrayLike) -> Traced:
    """For an op that has no form for bools. NumPy takes them as int8."""
    x = tensor(x)
    return cast(x, int8) if x.dtype is bool_ else x


def _numbers(a: ArrayLike, b: ArrayLike) -> list[Any]:
    pair = operands(a, b)
    return [_number(x) for x in tensors(pair)] if _are_bools(pair) else pair


@op
def positive(x: ArrayLike) -> Array:
    """`+x`, which is a copy."""
    return emit("identity", tensor(x))


square: Unary = op(named(lambda x: emit("square", _number(x)), "square"))
abs, floor, ceil, trunc = map(_keeps_bools, ("abs", "floor", "ceil", "trunc"))
add = _arithmetic("add", on_bools="bitwise_or")
mul = _arithmetic("mul", on_bools="bitwise_and")
div = _binary("div", functools.partial(operands, need_floats=True))
floor_divide, mod, fmod, left_shift, right_shift = (
    _binary(name, _numbers) for name in ("floor_divide", "mod", "fmod", "left_shift", "right_shift")
)
eq, ne, lt, le, gt, ge = (_binary(name, compared) for name in ("eq", "ne", "lt", "le", "gt", "ge"))


@op
def pow(base: ArrayLike, exponent: ArrayLike) -> Array:
    # Some exponents have short forms, so a number's value decides the bits.
    return emit("pow", *_numbers(base, pinned(exponent)))


@op
def round(x: ArrayLike, decimals: int = 0) -> Array:
    """With `decimals`, it rounds to that many digits after the point."""
    x, decimals = tensor(x), known(decimals)
    x = floats(x) if x.dtype is bool_ else x
    if decimals == 0 or (decimals > 0 and not is_float(x.dtype)):
        return emit("round", x)
    if decimals > 0:
        return div(emit("round", x * 10.0**decimals), 10.0**decimals)
    if is_float(x.dtype):
        return mul(emit("round", x / 10.0**-decimals), 10.0**-decimals)
    return tensor(round(cast(x, float64), decimals), x.dtype)


@op
def clamp(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    x = tensor(x)
    min = None if side_of_range(min, x) < 0 else min
    max = None if side_of_range(max, x) > 0 else max
    x, *bounds = tensors(operands(x, *[bound for bound in (min, max) if bound is not None]))
    return emit("clamp", x, *([None, *bounds] if min is None else bounds))


@op
def where(condition: ArrayLike, a: ArrayLike, b: ArrayLike) -> Array:
    mask = truth(condition)
    # As an operand the mask changes no dtype, but lists beside it keep NumPy's.
    return emit("where", mask, *tensors(operands(mask, a, b))[1:])


@view_op
def astype(x: ArrayLike, dtype: Any, copy: bool = True) -> Array:
    """With `copy=False`, an array that has the dtype already is not copied."""
    dtype = to_dtype(dtype)
    if x.dtype is not dtype:
        return cast(x, dtype)
    return emit("identity", x) if copy else emit("reshape", x, x.shape)
