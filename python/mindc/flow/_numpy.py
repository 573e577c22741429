"""NumPy's ufuncs and functions on this package's arrays, so that existing code can be traced."""

import itertools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from mindc.flow import _tree
from mindc.flow._array import Array, Bunch
from mindc.flow._dtypes import bool_, float64, int8, is_float
from mindc.flow._einsum import einsum_or_view, tensordot, view_at
from mindc.flow._elementwise import positive
from mindc.flow._functions import FUNCTIONS
from mindc.flow._op import Op, named, op
from mindc.flow._operands import cast, factors, floats, is_list, is_number, tensor
from mindc.flow._precision import defaulting_to
from mindc.flow._shape import copy
from mindc.flow._trace import emit, is_tracing, tracing_error

ops = SimpleNamespace(**FUNCTIONS)

_SAME_UFUNCS = (
    "add sign square sqrt exp expm1 log log1p sin cos tan tanh floor ceil trunc isnan"
    " isinf isfinite invert minimum maximum floor_divide fmod bitwise_and bitwise_or bitwise_xor"
    " left_shift right_shift logical_and logical_or logical_xor logical_not"
    " subtract multiply divide power negative arctan matmul"
)
# Less accurate than NumPy's own, which arrays get instead outside a trace.
_ONLY_TRACED = (
    "exp2 log2 log10 logaddexp sinh cosh arcsin arccos arcsinh arccosh arctanh deg2rad radians"
    " rad2deg degrees"
)
_TRACED_UFUNCS = {getattr(np, name): FUNCTIONS[name] for name in _ONLY_TRACED.split()}


@op
def _reciprocal(value: Any) -> Array:
    x = tensor(value)
    return emit("div", 1, cast(x, int8) if x.dtype is bool_ else x)


@op
def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = tensor(x)
    if not is_float(x.dtype):
        return copy(x)
    largest = float(np.finfo(x.dtype).max)
    x = ops.where(x == math.inf, largest if posinf is None else posinf, x)
    x = ops.where(x == -math.inf, -largest if neginf is None else neginf, x)
    return ops.where(ops.isnan(x), nan, x)


def _stable(sort: Callable[..., Array]) -> Callable[..., Array]:
    """A stable sort meets whatever kind was asked for."""
    return lambda x, axis=-1, kind=None, *, stable=None: sort(x, axis)


_UFUNCS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): FUNCTIONS[name] for name in _SAME_UFUNCS.split()},
    np.remainder: ops.mod,
    np.positive: positive,
    np.absolute: ops.abs,
    # These three differ from `flow`'s functions on integers.
    np.fabs: Op(named(lambda x: emit("abs", floats(x)), "fabs")),
    np.rint: Op(named(lambda x: emit("round", floats(x)), "rint")),
    np.reciprocal: _reciprocal,
    np.equal: ops.eq,
    np.not_equal: ops.ne,
    np.less: ops.lt,
    np.less_equal: ops.le,
    np.greater: ops.gt,
    np.greater_equal: ops.ge,
}

_UFUNC_METHODS: dict[tuple[Any, str], Callable[..., Any]] = {
    (np.add, "reduce"): ops.sum,
    (np.multiply, "reduce"): ops.prod,
    (np.maximum, "reduce"): ops.max,
    (np.minimum, "reduce"): ops.min,
    (np.logical_and, "reduce"): ops.all,
    (np.logical_or, "reduce"): ops.any,
    (np.add, "accumulate"): ops.cumsum,
}


def _reshaped(x: Any, shape: tuple[int, ...]) -> Any:
    """A list or a number takes the dtype that NumPy gives it."""
    return np.reshape(x, shape) if is_list(x) or is_number(x) else ops.reshape(x, shape)


def _at_least(rank: int, x: Any) -> Any:
    return _reshaped(x, (1,) * (rank - np.ndim(x)) + np.shape(x))


def _diff(x: Any, n: int = 1, axis: int = -1) -> Any:
    rows = ops.moveaxis(x, axis, 0)
    for _ in range(n):
        rows = rows[1:] != rows[:-1] if x.dtype is bool_ else rows[1:] - rows[:-1]
    return ops.moveaxis(rows, 0, axis)


def _roll(x: Any, shift: Any, axis: Any = None) -> Any:
    if np.ndim(axis):
        for step, along in zip(*np.broadcast_arrays(shift, axis), strict=True):
            x = _roll(x, step, int(along))
        return copy(x)
    count = np.size(x) if axis is None else np.shape(x)[axis]
    return ops.reshape(ops.take(x, np.roll(np.arange(count), shift), axis), np.shape(x))


def _diagonal(x: Any, offset: int = 0) -> Any:
    rows, columns = (np.diagonal(part, offset) for part in np.indices(x.shape[:2]))
    return ops.moveaxis(view_at(x, (rows, columns)), 0, -1)


def _diag(x: Any) -> Any:
    return _diagonal(x) if x.ndim == 2 else ops.where(np.eye(len(x), dtype=bool), x, False)


@op
def _average(x: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return ops.mean(x, axis)
    x = tensor(x)
    x, weights = factors(x if is_float(x.dtype) else tensor(x, float64), weights)
    if weights.shape != x.shape:
        if axis is None or np.ndim(axis) != 0 or weights.shape != (x.shape[axis],):
            raise ValueError(f"average: the weights {weights.shape} do not fit {x.shape}")
        x, axis = ops.moveaxis(x, axis, -1), -1
    return ops.sum(x * weights, axis) / ops.sum(weights, axis)


@op
def _inner(a: Any, b: Any) -> Array:
    return tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


def _unique(
    x: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    wanted = (True, return_index, return_inverse, return_counts)
    parts = tuple(itertools.compress(ops.unique_all(x, axis), wanted))
    return parts if len(parts) > 1 else parts[0]


def _clip(x: Any, a_min: Any = None, a_max: Any = None, **options: Any) -> Any:
    return ops.clamp(x, **{"min": a_min, "max": a_max, **options})


@op
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    with defaulting_to(float64):
        b = b * 1.0 if is_number(b) else floats(np.asarray(b) if is_list(b) else b)
        return ((abs(a - b) <= atol + rtol * abs(b)) & ops.isfinite(b)) | (a == b)


_SAME_FUNCTIONS = (
    "sum prod mean max min any all argmax argmin var std cumsum dot outer reshape ravel transpose"
    " swapaxes moveaxis expand_dims squeeze broadcast_to concatenate stack split tile repeat pad"
    " tril triu take take_along_axis zeros_like ones_like full_like where round"
    " nonzero flatnonzero argwhere compress"
)

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): FUNCTIONS[name] for name in _SAME_FUNCTIONS.split()},
    np.amax: ops.max,
    np.amin: ops.min,
    np.around: ops.round,
    np.empty_like: ops.zeros_like,
    np.linalg.norm: ops.norm,
    np.einsum: einsum_or_view,
    np.tensordot: tensordot,
    np.sort: _stable(ops.sort),
    np.argsort: _stable(ops.argsort),
    np.nan_to_num: _nan_to_num,
    np.clip: _clip,
    np.diff: _diff,
    np.roll: _roll,
    np.diagonal: _diagonal,
    np.diag: _diag,
    np.average: _average,
    np.isclose: _isclose,
    np.unique: _unique,
    np.extract: lambda condition, x: ops.compress(ops.ravel(condition), x),
    np.trace: lambda x, offset=0: ops.sum(_diagonal(x, offset), -1),
    np.inner: _inner,
    np.flip: lambda x, axis=None: ops.flip(x, axis) if x.shape else positive(x),
    np.copy: lambda x: copy(x[...]),
    np.vdot: lambda a, b: ops.dot(_reshaped(a, (-1,)), _reshaped(b, (-1,))),
    np.count_nonzero: lambda x, axis=None: ops.sum(x != 0, axis),
    np.atleast_1d: lambda x: _at_least(1, x),
    np.atleast_2d: lambda x: _at_least(2, x),
    np.vstack: lambda parts: ops.concat([_at_least(2, part) for part in parts]),
    np.hstack: lambda parts: ops.concat(
        [_at_least(1, part) for part in parts], int(np.ndim(parts[0]) > 1)
    ),
    np.column_stack: lambda parts: ops.concat(
        [_at_least(2, part).T if np.ndim(part) < 2 else part for part in parts], 1
    ),
}

_QUESTIONS: dict[Any, Any] = {
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: lambda x, axis=None: math.prod(x.shape) if axis is None else x.shape[axis],
    np.result_type: lambda *xs: np.result_type(*[getattr(x, "dtype", x) for x in xs]),
}


def _in_numpy(name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Leaves a call to NumPy, on views of the arrays."""
    if is_tracing():
        raise tracing_error(
            f"numpy.{name} cannot be traced with these arguments",
            "use flow's functions instead, or call it outside the kernel",
        )
    args, kwargs = _tree.tree_map(
        lambda x: x.to_numpy() if isinstance(x, Array) else x, (args, kwargs)
    )
    return function(*args, **kwargs)


def _is_supported(x: Any) -> bool:
    if type(x) is np.ndarray:
        return bool(x.dtype.char in "?bBhHiIlLqQefd")
    return isinstance(x, Array | list | tuple) or is_number(x)


def _broadcast_to_out(ufunc: np.ufunc, inputs: Any, out: Any) -> Any:
    """An element-wise ufunc fills an `out` that is larger than its inputs."""
    if out is None or ufunc.signature:
        return inputs
    arrays = [x for x in inputs if isinstance(x, Array | np.ndarray)]
    if not arrays or any(x.shape == out.shape for x in arrays):
        return inputs
    return [ops.broadcast_to(x, out.shape) if x is arrays[0] else x for x in inputs]


def array_ufunc(self: Array, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    staged = is_tracing() or type(self) is not Bunch
    options = {**kwargs, "out": kwargs["out"][0]} if "out" in kwargs else kwargs
    if all(map(_is_supported, inputs)):
        function = _UFUNCS.get(ufunc) or (_TRACED_UFUNCS.get(ufunc) if staged else None)
        if method == "__call__" and function is not None and options.keys() <= {"out"}:
            return function(*_broadcast_to_out(ufunc, inputs, options.get("out")), **options)
        if staged and method == "outer" and function is not None:
            a, b = inputs
            return function(
                _reshaped(a, np.shape(a) + (1,) * np.ndim(b)), _at_least(0, b), **options
            )
        if staged and (ufunc, method) in _UFUNC_METHODS:
            return _UFUNC_METHODS[ufunc, method](*inputs, **{"axis": 0, **options})
    return _in_numpy(ufunc.__name__, getattr(ufunc, method), inputs, kwargs)


def array_function(self: Array, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if function in _QUESTIONS:
        return _QUESTIONS[function](*args, **kwargs)
    if function is np.where and len(args) == 1:
        function = np.nonzero
    if function in _FUNCTIONS and is_tracing():
        return _FUNCTIONS[function](*args, **kwargs)
    return _in_numpy(function.__name__, function, args, kwargs)
