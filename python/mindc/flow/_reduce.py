"""NumPy's conventions for reductions, sorts and matrix products."""

import math
from collections.abc import Callable
from typing import Any, Protocol

from numpy.lib.array_utils import normalize_axis_tuple

from mindc.flow._array import Array, ArrayLike, describe
from mindc.flow._dtypes import DType, bool_, float32, int32, int64, is_float, to_dtype, uint64
from mindc.flow._elementwise import Binary
from mindc.flow._op import Op, named, op
from mindc.flow._operands import cast, factors, floats, integers, known, tensor, truth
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
        initial: ArrayLike = None,
        where: ArrayLike = None,
        out: ArrayLike = None,
    ) -> Array: ...


# For each reduction that takes `initial`, the op that joins it to the rest.
_JOINS = {
    **{"sum": "add", "nansum": "add", "prod": "mul", "nanprod": "mul"},
    **{"max": "maximum", "min": "minimum"},
}
_NEUTRAL = {
    **{"sum": 0, "nansum": 0, "prod": 1, "nanprod": 1, "any": 0, "all": 1},
    **{"nanmean": math.nan, "logsumexp": -math.inf},
}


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


def _chosen(x: Traced, where: ArrayLike) -> Traced:
    return emit("broadcast_to", truth(where), x.shape)


def _count(mask: Traced, axis: Axes | None, keepdims: bool, dtype: DType) -> Traced:
    return cast(tensor(_reduce("sum", mask, axis, keepdims)), dtype)


def _with_initial(x: Traced, axis: Axes | None, initial: Traced) -> Traced:
    """So that an empty axis has an answer."""
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(integers(axis), x.ndim)
    after = [int(i in axes and not (type(n) is int and n > 0)) for i, n in enumerate(x.shape)]
    return emit("pad", x, ([0] * x.ndim, after, True), initial) if 1 in after else x


def _reduction(name: str, convert: Callable[[Any], Traced] = tensor) -> Reduction:
    def function(
        x: ArrayLike,
        axis: Axes | None = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = None,
    ) -> Array:
        x = _converted(x, dtype, convert)
        x = floats(x) if convert is floats else x
        if initial is not None and name not in _JOINS:
            raise TypeError(f"{name}() got an unexpected keyword argument 'initial'")
        start = None if initial is None else tensor(initial, x.dtype)
        if where is not None and name == "mean":
            mask, wide = _chosen(x, where), _widened(x)
            total = _reduce("sum", emit("where", mask, wide, 0), axis, keepdims)
            return tensor(total / _count(mask, axis, keepdims, wide.dtype), x.dtype)
        if where is not None:
            fill = _NEUTRAL.get(name, start)
            if fill is None:
                raise ValueError(f"{name}: `where` needs `initial`, and a reduction that takes it")
            x = emit("where", _chosen(x, where), tensor(x), tensor(fill, x.dtype))
        if start is not None and name in ("max", "min"):
            x = _with_initial(x, axis, start)
        result = _reduce(name, x, axis, keepdims)
        if start is not None:
            result = emit(_JOINS[name], result, cast(start, result.dtype))
        return _converted(result, dtype) if convert is not tensor else result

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
        correction: float | None = None,
        where: ArrayLike = None,
        out: ArrayLike = None,
    ) -> Array: ...


def _widened(x: Traced) -> Traced:
    return cast(x, float32) if x.itemsize == 2 else x


def _general_spread(
    name: str, x: Traced, axis: Axes | None, keepdims: bool, ddof: float, mask: Traced
) -> Array:
    """Of the elements where the mask holds, with a `ddof` that need not be whole."""
    wide = _widened(x)
    deviations = emit("where", mask, wide - mean(wide, axis, keepdims=True, where=mask), 0)
    freedom = emit("maximum", _count(mask, axis, keepdims, wide.dtype) - ddof, 0)
    if name.endswith("std"):
        return tensor(_reduce_norm(deviations, axis, keepdims) / emit("sqrt", freedom), x.dtype)
    return tensor(_reduce("sum", emit("square", deviations), axis, keepdims) / freedom, x.dtype)


def _reduce_norm(x: Traced, axis: Axes | None, keepdims: bool) -> Traced:
    return emit("norm", x, None, None if axis is None else integers(axis), bool(keepdims))


def _spread(name: str) -> Spread:
    def function(
        x: ArrayLike,
        axis: Axes | None = None,
        dtype: Any = None,
        *,
        ddof: int = 0,
        keepdims: bool = False,
        correction: float | None = None,
        where: ArrayLike = None,
    ) -> Array:
        x = floats(_converted(x, dtype))
        lost = known(ddof if correction is None else correction)
        if where is None and isinstance(lost, int):
            return _reduce(name, x, axis, keepdims, lost)
        if where is None and lost.is_integer():
            return _reduce(name, x, axis, keepdims, int(lost))
        mask = _chosen(x, True if where is None else where)
        mask = tensor(mask & (x == x)) if name.startswith("nan") else mask
        return _general_spread(name, x, axis, keepdims, lost, mask)

    return Op(named(function, name))


sum, prod, nansum, nanprod = (
    _reduction(name, _summands) for name in ("sum", "prod", "nansum", "nanprod")
)
mean, nanmean, logsumexp = (_reduction(name, floats) for name in ("mean", "nanmean", "logsumexp"))
max, min, any, all, argmax, argmin = map(
    _reduction, ("max", "min", "any", "all", "argmax", "argmin")
)
var, std, nanvar, nanstd = map(_spread, ("var", "std", "nanvar", "nanstd"))


@op
def norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axes | None = None, keepdims: bool = False
) -> Array:
    """For matrices, `ord` may also be "fro"."""
    x = floats(x)
    axes = None if axis is None else integers(axis)
    if isinstance(ord, str):
        if ord not in ("fro", "f") or len(x.shape if axes is None else axes) != 2:
            raise ValueError(f"norm: ord={ord!r} is not supported for {describe(x)} and these axes")
        ord = None
    return emit("norm", x, known(ord), axes, bool(keepdims))


@op
def cumsum(
    x: ArrayLike, axis: int | None = None, dtype: Any = None, *, reverse: bool = False
) -> Array:
    return _converted(emit("cumsum", _converted(x, dtype, _summands), axis, bool(reverse)), dtype)


@op
def cumprod(x: ArrayLike, axis: int | None = None, dtype: Any = None) -> Array:
    return _converted(emit("cumprod", _converted(x, dtype, _summands), axis), dtype)


@op
def trace(
    x: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None
) -> Array:
    return _converted(emit("trace", _converted(x, dtype, _summands), offset, axis1, axis2), dtype)


@op
def sort(
    x: ArrayLike, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    return emit("sort", *along(x, axis), bool(descending))


@op
def argsort(
    x: ArrayLike, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    return emit("argsort", *along(x, axis), bool(descending))


def _product(name: str) -> Binary:
    def function(a: ArrayLike, b: ArrayLike) -> Array:
        a, b = factors(a, b)
        if a.dtype is not bool_:
            return emit(name, a, b)
        return cast(emit(name, cast(a, int32), cast(b, int32)), bool_)

    return op(named(function, name))


matmul, dot, outer, kron = map(_product, ("matmul", "dot", "outer", "kron"))
