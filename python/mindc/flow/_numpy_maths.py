"""NumPy's ufuncs that `flow` has no function for, or defines otherwise, as composites."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mindc.flow import _elementwise as elementwise
from mindc.flow._array import Array
from mindc.flow._dtypes import bool_, float32, float64, int8, is_float
from mindc.flow._op import Op, named
from mindc.flow._operands import cast, floats, operands, tensor, tensors
from mindc.flow._trace import Traced, emit


def _logarithm(base: float, least_power: int, largest_power: int) -> Callable[[Any], Array]:
    """`log(x) / log(base)` would miss whole numbers by a rounding, and `floor` by a whole 1.

    The powers are those that float64 holds to full precision.
    """

    def in_float64(x: Traced) -> Array:
        return elementwise.log(x) / math.log(base)

    def function(value: Any) -> Array:
        x = floats(value)
        if x.dtype is not float64:
            return tensor(in_float64(cast(x, float64)), x.dtype)
        # With the nearest power divided out, the rest is too small to spoil the whole part.
        whole = elementwise.round(in_float64(x))
        whole = elementwise.where(
            elementwise.isfinite(whole), whole.clip(least_power, largest_power), 0
        )
        return whole + in_float64(tensor(x / base**whole))

    return function


def _logaddexp(a: Any, b: Any) -> Array:
    a, b = tensors(operands(a, b, need_floats=True))
    # One side is chosen as a whole even in a tie, so every derivative is that of a smooth formula.
    high, low = elementwise.where(a > b, a, b), elementwise.where(a > b, b, a)
    gap = elementwise.where(elementwise.isinf(a) & (a == b), 0, low - high)
    return high + elementwise.softplus(gap)


def _reciprocal(value: Any) -> Array:
    x = tensor(value)
    if is_float(x.dtype):
        return elementwise.reciprocal(x)
    return emit("div", 1, cast(x, int8) if x.dtype is bool_ else x)


def _scaled(factor: float) -> Callable[[Any], Array]:
    def function(value: Any) -> Array:
        x = floats(value)
        return tensor(cast(x, float32 if x.itemsize == 2 else x.dtype) * factor, x.dtype)

    return function


def _builtin(name: str) -> Callable[[Any], Array]:
    return lambda x: emit(name, floats(x))


def _as_ops(functions: dict[str, Callable[..., Array]]) -> dict[Any, Callable[..., Any]]:
    return {getattr(np, name): Op(named(f, name, "")) for name, f in functions.items()}


# They differ from `flow`'s functions on integers.
EXACT_UFUNCS = _as_ops(
    {"fabs": _builtin("abs"), "rint": _builtin("round"), "reciprocal": _reciprocal}
)

# Less accurate than NumPy's own, which arrays get instead outside a trace.
TRACED_UFUNCS = _as_ops(
    {
        "exp2": lambda x: 2.0 ** floats(x),
        "log2": _logarithm(2.0, -1074, 1023),
        "log10": _logarithm(10.0, -307, 308),
        "logaddexp": _logaddexp,
        **{name: _builtin(name) for name in ("sinh", "cosh")},
        **{f"arc{name}": _builtin(f"a{name}") for name in ("sin", "cos", "sinh", "cosh", "tanh")},
        **{name: _scaled(math.pi / 180) for name in ("deg2rad", "radians")},
        **{name: _scaled(180 / math.pi) for name in ("rad2deg", "degrees")},
    }
)
