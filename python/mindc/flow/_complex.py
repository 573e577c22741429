"""Complex arrays. Each is a pair of real ones, so the compiler needs no dtype for them."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mindc._errors import DTypeError
from mindc.flow import _tree
from mindc.flow._array import Array, ArrayLike, describe
from mindc.flow._dtypes import DType, float32, float64
from mindc.flow._functions import FUNCTIONS
from mindc.flow._op import Op, named, op
from mindc.flow._operands import is_list, is_number, tensor
from mindc.flow._shape import copy
from mindc.flow._trace import is_tracing, tracing_error
from mindc.flow._traced_number import value_of

ops = SimpleNamespace(**FUNCTIONS)
complex64: DType = np.dtype("complex64")
complex128: DType = np.dtype("complex128")

# NumPy too multiplies out the integer powers below this.
_LEAST_GENERAL_POWER = 100


class Complex:
    """An array of complex64 or complex128, which holds its parts as `real` and `imag`.

    `Complex(array)` copies a complex NumPy array or list, and `Complex(real, imag)` two parts.
    """

    __slots__ = ("_imag", "_real")
    __module__ = "mindc.flow"
    __hash__ = None  # type: ignore[assignment]
    _real: Any
    _imag: Any

    if TYPE_CHECKING:
        # `install` fills in the operators and most methods.
        def __getattr__(self, name: str) -> Any: ...

    def __init__(self, real: ArrayLike, imag: ArrayLike = None) -> None:
        made = _from_parts(real, imag)
        self._real, self._imag = made.real, made.imag

    @property
    def real(self) -> Any:
        return self._real

    @real.setter
    def real(self, value: ArrayLike) -> None:
        self._real[...] = value

    @property
    def imag(self) -> Any:
        return self._imag

    @imag.setter
    def imag(self, value: ArrayLike) -> None:
        self._imag[...] = value

    @property
    def dtype(self) -> DType:
        return complex128 if self._real.dtype == float64 else complex64

    def to_numpy(self) -> NDArray[Any]:
        """A read-only copy, as NumPy lays complex numbers out."""
        array = self.__array__()
        array.flags.writeable = False
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a complex array's parts lie apart, so NumPy needs a copy of them")
        array = _interleaved(np.asarray(self._real), np.asarray(self._imag))
        return array if dtype is None else array.astype(dtype, copy=False)

    def tolist(self) -> Any:
        return self.to_numpy().tolist()

    def item(self, *index: Any) -> Any:
        return self.to_numpy().item(*index)

    def astype(self, dtype: Any) -> Complex:
        if np.dtype(dtype) not in (complex64, complex128):
            raise DTypeError(
                f"astype: {np.dtype(dtype)} would lose the imaginary parts; take .real"
            )
        return each(self, lambda part: part.astype(np.finfo(dtype).dtype))

    def __complex__(self) -> complex:
        return complex(self.item())

    def __bool__(self) -> bool:
        return bool(self._real) or bool(self._imag)

    def __len__(self) -> int:
        return len(self._real)

    def __iter__(self) -> Iterator[Complex]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Complex:
        return pair(self._real[key], self._imag[key])

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        # Copies, since the first write may change what the second would read.
        value = _from_parts(value, None, self._real.dtype)
        self._real[key], self._imag[key] = value.real, value.imag

    def __repr__(self) -> str:
        if is_tracing():
            return f"Complex({describe(self)})"
        text = np.array2string(self.to_numpy(), separator=", ", prefix="Complex(")
        return f"Complex({text}, dtype={self.dtype})"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return complex_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return complex_function(function, args, kwargs)


def pair(real: Any, imag: Any) -> Complex:
    """Over these very arrays, which have one type."""
    z = object.__new__(Complex)
    z._real, z._imag = real, imag
    return z


def each(z: Any, function: Callable[[Any], Any]) -> Complex:
    return pair(function(z.real), function(z.imag))


def _interleaved(real: Any, imag: Any) -> NDArray[Any]:
    array = np.empty(real.shape, np.result_type(real, complex64))
    array.real, array.imag = real, imag
    return array


def _join(data: None, parts: Sequence[Any]) -> Any:
    """NumPy's own parts give NumPy's own array again."""
    return _interleaved(*parts) if all(type(x) is np.ndarray for x in parts) else pair(*parts)


_tree.register_complex(Complex, lambda z: ((z.real, z.imag), None), _join)


def is_complex(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(is_complex, value))
    return _tree.is_complex_array(value) or issubclass(type(value), complex | np.complexfloating)


def takes_over(arguments: Any) -> bool:
    """Whether a call of NumPy's that a real array was asked about is for this module."""
    return is_complex(arguments) if is_tracing() else Complex in map(type, arguments)


def _dtype_of_parts(values: Sequence[Any]) -> DType:
    """By NumPy's rules, under which a Python number takes the arrays' precision."""
    plain = (bool, int, float, complex)
    dtypes = [
        (x if hasattr(x, "dtype") else np.asarray(x)).dtype
        for x in values
        if type(value_of(x)) not in plain and not is_list(x)
    ]
    known = [float32 if dtype.name == "bfloat16" else dtype for dtype in dtypes]
    return float32 if not known or np.result_type(*known, 1j) == complex64 else float64


def _parts(value: Any, dtype: DType) -> tuple[Any, Any]:
    """In a trace. The imaginary part of a real value is None."""
    if not is_complex(value):
        return tensor(value, dtype), None
    if type(value) in (list, tuple):
        items = [as_complex(item, dtype) for item in value]
        return ops.stack([z.real for z in items]), ops.stack([z.imag for z in items])
    return tensor(value.real, dtype), tensor(value.imag, dtype)


def as_complex(value: Any, dtype: DType | None = None) -> Complex:
    """In a trace. `dtype` is that of the parts."""
    real, imag = _parts(value, _dtype_of_parts([value]) if dtype is None else dtype)
    return pair(real, ops.zeros_like(real) if imag is None else imag)


def _in_one_dtype(*values: Any) -> list[Complex]:
    dtype = _dtype_of_parts(values)
    return [as_complex(value, dtype) for value in values]


def _filled(real: Any, imag: Any) -> Complex:
    """New arrays of one shape."""
    shape = (real + imag).shape
    return pair(copy(ops.broadcast_to(real, shape)), copy(ops.broadcast_to(imag, shape)))


@op
def _from_parts(real: Any, imag: Any, dtype: DType | None = None) -> Complex:
    if imag is None:
        return each(as_complex(real, dtype), copy)
    if is_complex((real, imag)):
        raise DTypeError("the parts of a complex array are real")
    dtype = _dtype_of_parts([real, imag])
    return _filled(tensor(real, dtype), tensor(imag, dtype))


def _binary(function: Callable[[Any, Any, Any, Any], Any]) -> Op:
    """`function` takes the four parts. A real operand has None, and so no NaN from 0 * inf."""

    def staged(x: Any, y: Any) -> Any:
        dtype = _dtype_of_parts([x, y])
        return function(*_parts(x, dtype), *_parts(y, dtype))

    return Op(named(staged, function.__name__.lstrip("_")))


def _or_zero(part: Any) -> Any:
    return 0 if part is None else part


@_binary
def _add(a: Any, b: Any, c: Any, d: Any) -> Complex:
    return _filled(a + c, _or_zero(b) + _or_zero(d))


@_binary
def _subtract(a: Any, b: Any, c: Any, d: Any) -> Complex:
    return _filled(a - c, _or_zero(b) - _or_zero(d))


def _product(times: Callable[[Any, Any], Any], a: Any, b: Any, c: Any, d: Any) -> Complex:
    if b is None:
        return pair(times(a, c), times(a, d))
    if d is None:
        return pair(times(a, c), times(b, c))
    return pair(times(a, c) - times(b, d), times(a, d) + times(b, c))


def _bilinear(times: Callable[[Any, Any], Any], name: str) -> Op:
    return _binary(named(functools.partial(_product, times), name))


_multiply = _bilinear(operator.mul, "multiply")
_matmul = _bilinear(operator.matmul, "matmul")
_dot = _bilinear(ops.dot, "dot")


@_binary
def _divide(a: Any, b: Any, c: Any, d: Any) -> Complex:
    if d is None:
        return pair(a / c, b / c)
    # Smith's method, in which no square can overflow.
    b, is_flat = _or_zero(b), abs(c) >= abs(d)
    large, small = ops.where(is_flat, c, d), ops.where(is_flat, d, c)
    ratio = small / ops.where(large == 0, 1, large)
    size = large + small * ratio
    return pair(
        ops.where(is_flat, a + b * ratio, a * ratio + b) / size,
        ops.where(is_flat, b - a * ratio, b * ratio - a) / size,
    )


@_binary
def _equal(a: Any, b: Any, c: Any, d: Any) -> Any:
    return (a == c) & (_or_zero(b) == _or_zero(d))


def _unary(function: Callable[[Any, Any], Any]) -> Op:
    def staged(x: Any) -> Any:
        z = as_complex(x)
        return function(z.real, z.imag)

    return Op(named(staged, function.__name__.lstrip("_")))


@_unary
def _absolute(a: Any, b: Any) -> Any:
    return ops.hypot(a, b)


@_unary
def _exp(a: Any, b: Any) -> Complex:
    size = ops.exp(a)
    return pair(size * ops.cos(b), ops.where(ops.isinf(size) & (b == 0), b, size * ops.sin(b)))


@_unary
def _log(a: Any, b: Any) -> Complex:
    return pair(ops.log(ops.hypot(a, b)), ops.atan2(b, a))


@_unary
def _sqrt(a: Any, b: Any) -> Complex:
    large = ops.sqrt(ops.hypot(a, b) * 0.5 + ops.where(a < 0, -a, a) * 0.5)
    small = b / ops.where(large == 0, 1, 2 * large)
    # The sign of a zero says on which side of the cut it lies.
    sign = ops.where(ops.where(b == 0, 1 / b, b) < 0, -1, 1).astype(a.dtype)
    return pair(ops.where(a < 0, small * sign, large), ops.where(a < 0, large * sign, small))


@op
def _power(base: Any, exponent: Any) -> Any:
    z, w = _in_one_dtype(base, exponent)
    if is_number(exponent) and abs(exponent) < _LEAST_GENERAL_POWER and exponent == int(exponent):
        result: Any = None
        for bit in f"{abs(int(exponent)):b}":
            result = None if result is None else _multiply(result, result)
            if bit == "1":
                result = each(z, copy) if result is None else _multiply(result, z)
        if result is None:
            return as_complex(ops.ones_like(z.real))
        return _divide(1, result) if exponent < 0 else result
    is_zero = _equal(z, 0)
    at_zero = ops.where(_equal(w, 0), 1, ops.where(w.real > 0, 0, math.nan)).astype(z.real.dtype)
    return _where(is_zero, at_zero, _exp(_multiply(_log(_where(is_zero, 1, z)), w)))


def _where(condition: Any, x: Any, y: Any) -> Complex:
    x, y = _in_one_dtype(x, y)
    return pair(ops.where(condition, x.real, y.real), ops.where(condition, x.imag, y.imag))


def real(x: ArrayLike) -> Any:
    """The real parts. They are the array's own, and not a copy."""
    return x if isinstance(x, Array) else np.real(x) if type(x) is not Complex else x.real


def imag(x: ArrayLike) -> Any:
    """The imaginary parts, which for a real array are zeros."""
    return (
        ops.zeros_like(x) if isinstance(x, Array) else x.imag if type(x) is Complex else np.imag(x)
    )


@op
def conj(x: ArrayLike) -> Any:
    """The complex conjugate."""
    if not is_complex(x):
        return copy(x)
    z = as_complex(x)
    return pair(copy(z.real), -z.imag)


@op
def angle(z: ArrayLike, deg: bool = False) -> Any:
    """The angle from the positive real axis, from -pi to pi, or in degrees."""
    z = as_complex(z)
    radians = ops.atan2(z.imag, z.real)
    return radians * (180 / math.pi) if deg else radians


def _of_parts(name: str, function: Callable[[Any, Any], Any]) -> Op:
    return _unary(named(function, name))


_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.divide: _divide,
    np.power: _power,
    np.matmul: _matmul,
    np.equal: _equal,
    np.not_equal: lambda x, y: ~_equal(x, y),
    np.negative: _of_parts("negative", lambda a, b: pair(-a, -b)),
    np.positive: lambda z: each(z, copy),
    np.conjugate: conj,
    np.absolute: _absolute,
    np.square: lambda z: _multiply(z, z),
    np.reciprocal: lambda z: _divide(1, z),
    np.exp: _exp,
    np.log: _log,
    np.sqrt: _sqrt,
    np.isfinite: _of_parts("isfinite", lambda a, b: ops.isfinite(a) & ops.isfinite(b)),
    np.isnan: _of_parts("isnan", lambda a, b: ops.isnan(a) | ops.isnan(b)),
    np.isinf: _of_parts("isinf", lambda a, b: ops.isinf(a) | ops.isinf(b)),
}
_OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "pow": np.power,
    "matmul": np.matmul,
    "eq": np.equal,
    "ne": np.not_equal,
}


def complex_operator(name: str, x: Any, y: Any) -> Any:
    """What an operator gives if an operand is complex, and otherwise NotImplemented."""
    if name[0] == "i" and name[1:] in _OPERATORS and is_complex(y):
        raise DTypeError(f"{name[1:]}: cannot write a complex result to {describe(x)}")
    if name[0] == "r" and name[1:] in _OPERATORS:
        name, x, y = name[1:], y, x
    takes = all(is_complex(v) or is_number(v) or is_list(v) or _tree.is_leaf(v) for v in (x, y))
    is_ours = takes and name in _OPERATORS and is_complex((x, y))
    return _UFUNCS[_OPERATORS[name]](x, y) if is_ours else NotImplemented


def _linear(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that works on each part of its first argument by itself."""

    def apply(z: Any, *args: Any, **kwargs: Any) -> Any:
        if is_complex((*args, *kwargs.values())) or kwargs.keys() & {"dtype", "out", "initial"}:
            raise _refusal(function.__name__, " with these arguments")
        parts = [function(part, *args, **kwargs) for part in (z.real, z.imag)]
        return list(map(pair, *parts)) if isinstance(parts[0], list | tuple) else pair(*parts)

    return apply


def _joining(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(arrays: Any, *args: Any, **kwargs: Any) -> Any:
        parts = zip(*[(z.real, z.imag) for z in _in_one_dtype(*arrays)], strict=True)
        return pair(*[function(part, *args, **kwargs) for part in parts])

    return apply


def _pad(z: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Complex:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise _refusal("pad", f" with the mode {mode!r}")
    fill = options.pop("constant_values", None)
    fills = [{} if fill is None else {"constant_values": part(fill)} for part in (np.real, np.imag)]
    parts = zip((z.real, z.imag), fills, strict=True)
    return pair(*[np.pad(part, pad_width, mode, **options, **own) for part, own in parts])


def _einsum(subscripts: str, *arrays: Any, optimize: Any = None) -> Any:
    for i, z in enumerate(arrays):
        if is_complex(z):
            dtype = _dtype_of_parts(arrays)
            a, b = (_einsum(subscripts, *arrays[:i], x, *arrays[i + 1 :]) for x in _parts(z, dtype))
            return pair(a.real - b.imag, a.imag + b.real) if is_complex(a) else pair(a, b)
    return np.einsum(subscripts, *arrays)


_LINEAR = (
    "sum mean cumsum diff trace reshape ravel transpose swapaxes moveaxis expand_dims squeeze"
    " broadcast_to tile repeat roll flip take take_along_axis diag diagonal tril triu split copy"
    " zeros_like empty_like round"
)
# linalg.py and fft.py add theirs.
COMPLEX_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): _linear(getattr(np, name)) for name in _LINEAR.split()},
    **{join: _joining(join) for join in (np.concatenate, np.stack, np.hstack, np.vstack)},
    np.angle: angle,
    np.where: _where,
    np.pad: _pad,
    np.einsum: _einsum,
    np.dot: _dot,
    np.outer: _bilinear(ops.outer, "outer"),
    np.vdot: lambda a, b: _dot(conj(np.ravel(a)), np.ravel(b)),
    np.ones_like: lambda z: as_complex(ops.ones_like(z.real)),
}
# These need no elements, and so are answered outside a trace too.
_QUESTIONS: dict[Any, Callable[..., Any]] = {
    np.real: real,
    np.imag: imag,
    np.iscomplexobj: is_complex,
    np.isrealobj: lambda x: not is_complex(x),
    np.shape: lambda z: z.shape,
    np.ndim: lambda z: z.ndim,
    np.size: lambda z, *axis, **named_axis: np.size(z.real, *axis, **named_axis),
    np.result_type: lambda *xs: np.result_type(*[getattr(x, "dtype", x) for x in xs]),
}
# The same functions, for real arrays in a trace.
REAL_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.angle: angle,
    **{
        question: _QUESTIONS[question]
        for question in (np.real, np.imag, np.iscomplexobj, np.isrealobj)
    },
}


def _refusal(name: str, detail: str = "") -> Exception:
    return tracing_error(
        f"numpy's {name} cannot be traced on complex arrays{detail}",
        "work on their `real` and `imag`, or call it outside the kernel",
    )


def _as_numpy(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_as_numpy, value))
    if type(value) is dict:
        return {key: _as_numpy(item) for key, item in value.items()}
    return value.to_numpy() if isinstance(value, Array | Complex) else value


def complex_ufunc(ufunc: np.ufunc, method: str, inputs: Any, kwargs: Any) -> Any:
    if method == "__call__" and ufunc in _UFUNCS and kwargs.keys() <= {"out"}:
        result = _UFUNCS[ufunc](*inputs)
        if "out" not in kwargs:
            return result
        (out,) = kwargs["out"]
        if is_complex(result) and not is_complex(out):
            raise DTypeError(
                f"{ufunc.__name__}: cannot write {describe(result)} to {describe(out)}"
            )
        out[...] = result
        return out
    if is_tracing():
        raise _refusal(ufunc.__name__)
    return getattr(ufunc, method)(*_as_numpy(inputs), **_as_numpy(kwargs))


def complex_function(function: Any, args: Any, kwargs: Any) -> Any:
    if function in _QUESTIONS:
        return _QUESTIONS[function](*args, **kwargs)
    if not is_tracing():
        return function(*_as_numpy(args), **_as_numpy(kwargs))
    if function not in COMPLEX_FUNCTIONS:
        raise _refusal(function.__name__)
    return COMPLEX_FUNCTIONS[function](*args, **kwargs)


def _install_operator(name: str) -> None:
    def in_place(z: Complex, other: Any) -> Any:
        result = complex_operator(name, z, other)
        if result is NotImplemented or not z.shape:
            return result
        z[...] = result
        return z

    setattr(Complex, f"__{name}__", lambda z, other: complex_operator(name, z, other))
    if name not in ("eq", "ne"):
        setattr(Complex, f"__r{name}__", lambda z, other: complex_operator(name, other, z))
        setattr(Complex, f"__i{name}__", in_place)


def _method(name: str) -> Callable[..., Any]:
    return _linear(named(lambda part, *args, **kwargs: getattr(part, name)(*args, **kwargs), name))


def _wants_complex(args: Any, kwargs: Any) -> bool:
    dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
    return is_complex(args[:1]) or "complex" in str(dtype)


def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Complex:
    return as_complex(x, np.finfo(dtype).dtype).astype(dtype)


def _as_ufunc(ufunc: np.ufunc, *inputs: Any, out: Any = None) -> Any:
    return complex_ufunc(ufunc, "__call__", inputs, {} if out is None else {"out": (out,)})


def install() -> None:
    ops.astype._complex_form = _wants_complex, _astype
    for name in ("abs", "exp", "log", "sqrt", "square", "isfinite", "isnan", "isinf"):
        form = functools.partial(_as_ufunc, getattr(np, name))
        FUNCTIONS[name]._complex_form = lambda args, _: is_complex(args), form
    for name in _OPERATORS:
        _install_operator(name)
    methods = "sum mean cumsum reshape ravel flatten transpose swapaxes squeeze repeat copy to"
    members: dict[str, Any] = {
        **{name: _method(name) for name in methods.split()},
        **{
            name: property(operator.attrgetter(f"real.{name}"))
            for name in ("shape", "ndim", "size", "device")
        },
        "T": property(lambda z: each(z, operator.attrgetter("T"))),
        "mT": property(lambda z: each(z, operator.attrgetter("mT"))),
        "__neg__": _UFUNCS[np.negative],
        "__pos__": _UFUNCS[np.positive],
        "__copy__": _UFUNCS[np.positive],
        "__abs__": _absolute,
        "dot": _dot,
    }
    for name, member in members.items():
        setattr(Complex, name, member)
    for kind in (Array, Complex):
        for name in ("conj", "conjugate"):
            setattr(kind, name, conj)
    for name, part in {"real": real, "imag": imag}.items():
        setattr(Array, name, property(part))
