"""Reductions, scans, sorts and matrix products."""

import builtins
from collections.abc import Callable
from typing import Any, Protocol

from mindc.flow._array import Array, ArrayLike
from mindc.flow._dtypes import bool_, int32, int64, is_float, to_dtype, uint64
from mindc.flow._op import Op, named, op
from mindc.flow._operands import cast, floats, integers, operands, tensor, tensors
from mindc.flow._shape import Axes, along, ravel
from mindc.flow._trace import Traced, emit, emit_several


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
    axes = () if axis is None else integers(axis)
    # NumPy lets an array with no axes be reduced along axis 0.
    if not x.shape and axes in ((0,), (-1,)):
        axis, axes = None, ()
    # To the builtins no axes means all, and to NumPy it means none.
    if axis is not None and not axes:
        return emit(name, emit("expand_dims", x, (0,)), (0,), False, *rest)
    return emit(name, x, axes, bool(keepdims), *rest)


def _summands(x: ArrayLike) -> Traced:
    x = tensor(x)
    return x if is_float(x.dtype) else cast(x, uint64 if x.dtype.kind == "u" else int64)


def _converted(x: ArrayLike, dtype: Any, by_default: Callable[[Any], Traced] = tensor) -> Traced:
    if isinstance(dtype, Array):
        raise TypeError("expected a dtype, not an array; pass `out=` by name")
    return by_default(x) if dtype is None else tensor(x, to_dtype(dtype))


def _reduction(name: str, doc: str, convert: Callable[[Any], Traced] = tensor) -> Reduction:
    def function(
        x: ArrayLike, axis: Axes | None = None, dtype: Any = None, *, keepdims: bool = False
    ) -> Array:
        x = _converted(x, dtype, convert)
        result = _reduce(name, floats(x) if convert is floats else x, axis, keepdims)
        return _converted(result, dtype) if name in ("sum", "prod", "mean") else result

    return Op(named(function, name, f"{doc} No axis means all, and `dtype` converts x first."))


sum = _reduction("sum", "The sum, in a fixed order. Integers are added in 64 bits.", _summands)
prod = _reduction("prod", "The product. Integers are multiplied in 64 bits.", _summands)
mean = _reduction("mean", "The mean. Integers give floats.", floats)
max = _reduction("max", "The largest element. NaN wins.")
min = _reduction("min", "The smallest element. NaN wins.")
any = _reduction("any", "Whether any element is not zero.")
all = _reduction("all", "Whether no element is zero.")
argmax = _reduction("argmax", "The position of the first NaN, or else of the first largest.")
argmin = _reduction("argmin", "The position of the first NaN, or else of the first smallest.")
logsumexp = _reduction("logsumexp", "log(sum(exp(x))), with no overflow.", floats)


@op
def var(
    x: ArrayLike,
    axis: Axes | None = None,
    dtype: Any = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
) -> Array:
    """The variance. It divides by the count less `ddof`."""
    return _reduce("variance", floats(_converted(x, dtype)), axis, keepdims, ddof)


@op
def std(
    x: ArrayLike,
    axis: Axes | None = None,
    dtype: Any = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
) -> Array:
    """The standard deviation: the square root of `var`. Where it is 0, so is its gradient."""
    return emit("root_of_squares", var(x, axis, dtype, ddof=ddof, keepdims=keepdims))


@op
def norm(
    x: ArrayLike, ord: float | None = None, axis: int | None = None, keepdims: bool = False
) -> Array:
    """The Euclidean norm of all elements or along an axis. A vector's `ord` may be 1, 2 or inf."""
    x = floats(x)
    is_vector = x.ndim == 1 if axis is None else len(integers(axis)) == 1
    if ord is None or (is_vector and ord == 2):
        return emit("root_of_squares", sum(x * x, axis, keepdims=keepdims))
    if not is_vector or ord not in (1, float("inf")):
        raise ValueError(f"norm: ord={ord!r} is not supported for this array and axis")
    return (sum if ord == 1 else max)(builtins.abs(x), axis, keepdims=keepdims)


@op
def cumsum(
    x: ArrayLike, axis: int | None = None, dtype: Any = None, *, reverse: bool = False
) -> Array:
    """The running sum. With no axis, x is flattened first."""
    x, axis = along(_converted(x, dtype, _summands), axis)
    return _converted(emit("cumsum", x, axis, bool(reverse)), dtype)


def _sorted(name: str, x: ArrayLike, axis: int | None, descending: bool) -> Array:
    return emit(name, *along(x, axis), bool(descending))


@op
def sort(x: ArrayLike, axis: int | None = -1, *, descending: bool = False) -> Array:
    """A sorted copy. NaN counts as the largest."""
    return _sorted("sort", x, axis, descending)


@op
def argsort(x: ArrayLike, axis: int | None = -1, *, descending: bool = False) -> Array:
    """The positions that sort x. Equal elements keep their order."""
    return _sorted("argsort", x, axis, descending)


@op
def top_k(x: ArrayLike, k: int, axis: int = -1, largest: bool = True) -> tuple[Array, Array]:
    """The k largest or smallest values in order, and their positions."""
    values, positions = emit_several("top_k", tensor(x), k, axis, bool(largest))
    return values, positions


def factors(*values: ArrayLike) -> list[Traced]:
    return tensors(operands(*values, numbers_are_arrays=True))


def _product(name: str, a: ArrayLike, b: ArrayLike) -> Array:
    a, b = factors(a, b)
    if a.dtype is not bool_:
        return emit(name, a, b)
    return cast(emit(name, cast(a, int32), cast(b, int32)), bool_)


@op
def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    """a @ b. The leading axes broadcast."""
    return _product("matmul", a, b)


@op
def dot(a: ArrayLike, b: ArrayLike) -> Array:
    """NumPy's dot product."""
    return _product("dot", a, b)


@op
def outer(a: ArrayLike, b: ArrayLike) -> Array:
    """The product of each element of a with each element of b."""
    a, b = factors(a, b)
    return ravel(a)[:, None] * ravel(b)
