"""NumPy's conventions for reductions, sorts and matrix products."""

from collections.abc import Callable
from typing import Any, Protocol

from mindc.flow._array import Array, ArrayLike
from mindc.flow._dtypes import bool_, int32, int64, is_float, to_dtype, uint64
from mindc.flow._elementwise import Binary
from mindc.flow._op import Op, named, op
from mindc.flow._operands import cast, factors, floats, integers, tensor
from mindc.flow._shape import Axes, along
from mindc.flow._trace import Traced, emit


class Reduction(Protocol):
    def __call__(
        self,
        x: ArrayLike,
        axis: Axes | None = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        out: ArrayLike = None,
    ) -> Array: ...


def _reduce(name: str, x: Traced, axis: Axes | None, keepdims: bool, *rest: Any) -> Array:
    axes = None if axis is None else integers(axis)
    # NumPy lets an array with no axes be reduced along axis 0.
    return emit(
        name, x, None if not x.shape and axes in ((0,), (-1,)) else axes, bool(keepdims), *rest
    )


def _summands(x: ArrayLike) -> Traced:
    x = tensor(x)
    return x if is_float(x.dtype) else cast(x, uint64 if x.dtype.kind == "u" else int64)


def _converted(x: ArrayLike, dtype: Any, by_default: Callable[[Any], Traced] = tensor) -> Traced:
    if isinstance(dtype, Array):
        raise TypeError("expected a dtype, not an array; pass `out=` by name")
    return by_default(x) if dtype is None else tensor(x, to_dtype(dtype))


def _reduction(name: str, convert: Callable[[Any], Traced] = tensor) -> Reduction:
    def function(
        x: ArrayLike, axis: Axes | None = None, dtype: Any = None, *, keepdims: bool = False
    ) -> Array:
        x = _converted(x, dtype, convert)
        result = _reduce(name, floats(x) if convert is floats else x, axis, keepdims)
        return _converted(result, dtype) if name in ("sum", "prod", "mean") else result

    return Op(named(function, name))


class Spread(Protocol):
    def __call__(
        self,
        x: ArrayLike,
        axis: Axes | None = None,
        dtype: Any = None,
        *,
        ddof: int = 0,
        keepdims: bool = False,
        out: ArrayLike = None,
    ) -> Array: ...


def _spread(name: str) -> Spread:
    def function(
        x: ArrayLike,
        axis: Axes | None = None,
        dtype: Any = None,
        *,
        ddof: int = 0,
        keepdims: bool = False,
    ) -> Array:
        return _reduce(name, floats(_converted(x, dtype)), axis, keepdims, ddof)

    return Op(named(function, name))


sum, prod = (_reduction(name, _summands) for name in ("sum", "prod"))
mean, logsumexp = (_reduction(name, floats) for name in ("mean", "logsumexp"))
max, min, any, all, argmax, argmin = map(
    _reduction, ("max", "min", "any", "all", "argmax", "argmin")
)
var, std = map(_spread, ("var", "std"))


@op
def cumsum(
    x: ArrayLike, axis: int | None = None, dtype: Any = None, *, reverse: bool = False
) -> Array:
    return _converted(emit("cumsum", _converted(x, dtype, _summands), axis, bool(reverse)), dtype)


@op
def sort(x: ArrayLike, axis: int | None = -1, *, descending: bool = False) -> Array:
    return emit("sort", *along(x, axis), bool(descending))


@op
def argsort(x: ArrayLike, axis: int | None = -1, *, descending: bool = False) -> Array:
    return emit("argsort", *along(x, axis), bool(descending))


def _product(name: str) -> Binary:
    def function(a: ArrayLike, b: ArrayLike) -> Array:
        a, b = factors(a, b)
        if a.dtype is not bool_:
            return emit(name, a, b)
        return cast(emit(name, cast(a, int32), cast(b, int32)), bool_)

    return op(named(function, name))


matmul, dot, outer = map(_product, ("matmul", "dot", "outer"))
