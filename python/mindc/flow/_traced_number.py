"""Python numbers among a traced function's arguments, and its arrays' open extents.

They are inputs, so a new value needs no new trace. Where the code needs the value itself, as for a
shape, the number is pinned: the compiled code is then used for that value alone.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mindc import _core
from mindc.flow._array import Array
from mindc.flow._dtypes import DType, bool_, float32, float64, int64, integer_range, to_dtype
from mindc.flow._trace import NOTHING, Trace, Traced, current_trace, emit, is_tracing

# Up to here float64 holds every integer, and sums of a thousand of them fit int64.
_LARGEST_STAGED_INTEGER = 2**53


def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating)


class Guard:
    """The values of one argument for which a trace holds, as a range of their bits."""

    def __init__(self, leaf: int, value: float) -> None:
        self.leaf = leaf
        self.bits = (
            struct.unpack("q", struct.pack("d", value))[0] if _is_float(value) else int(value)
        )
        self.low, self.high = self.any_value = integer_range(int64)

    @property
    def is_open(self) -> bool:
        return (self.low, self.high) == self.any_value

    @property
    def is_pinned(self) -> bool:
        return self.low == self.high

    def pin(self) -> None:
        self.low = self.high = self.bits


class ExtentGuard:
    """The same for an open extent, whose graph keeps its guards itself."""

    is_pinned = False

    def __init__(self, extent: _core.Extent) -> None:
        self.pin = extent.pin


class TracedNumber:
    """Behaves as the int, float or NumPy scalar that it stands for."""

    __slots__ = ("_exact", "_extent", "guards", "single", "source", "value")

    def __init__(self, value: Any, exact: Traced | None, guards: frozenset[Any]) -> None:
        self.value = value
        self._exact = exact
        self._extent: _core.Extent | None = None
        self.guards = guards
        # An argument is passed rounded to float32 too, which spares most kernels a cast.
        self.single: Traced | None = None
        # For the result of staged arithmetic, the function and its two operands.
        self.source: tuple[Callable[[Any, Any], Any], Any, Any] | None = None

    @staticmethod
    def argument(trace: Trace, leaf: int, value: float) -> TracedNumber:
        exact = trace.param(float64 if _is_float(value) else int64, (), value)
        number = TracedNumber(value, exact, frozenset([Guard(leaf, value)]))
        number.single = trace.param(float32, (), value)
        return number

    @staticmethod
    def of_extent(extent: _core.Extent) -> TracedNumber:
        number = TracedNumber(extent.hint, None, frozenset([ExtentGuard(extent)]))
        number._extent = extent
        return number

    @property
    def exact(self) -> Traced:
        """In int64 or float64. An extent belongs to no branch, so it is staged each time."""
        return self._staged_extent(int64) if self._exact is None else self._exact

    def _staged_extent(self, dtype: DType) -> Traced:
        trace = current_trace()
        staged = Traced(trace, trace.here().extent(self, dtype))
        staged._made_of = NOTHING
        return staged

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def pin(self) -> Any:
        for guard in self.guards:
            guard.pin()
        return self.value

    def limit(self, low: int, high: int) -> None:
        """Keeps the trace to the values of an integer argument that lie in this range."""
        for guard in self.guards:
            guard.low, guard.high = max(guard.low, low), min(guard.high, high)

    def staged(self, dtype: DType) -> Any:
        """As a scalar of this dtype, or pinned if whether it fits depends on its value."""
        if self._extent is not None:
            if dtype.kind in "iu":
                low, high = integer_range(dtype)
                fits = self._extent.stays_within(low, min(high, integer_range(int64)[1]))
            else:
                fits = dtype.itemsize >= 4
            return self._staged_extent(dtype) if fits else self.pin()
        if dtype is self.exact.dtype:
            return self.exact
        if dtype is float32 and self.single is not None:
            return self.single
        own = numpy_dtype(self)
        always_fits = dtype.kind == "f" or (own is not None and np.can_cast(own, dtype))
        if not always_fits and self.exact.dtype is not bool_:
            low, high = integer_range(dtype)
            if self.single is None or _is_float(self.value) or not low <= self.value <= high:
                return np.asarray(self.pin()).item()
            self.limit(low, high)
        return emit("astype", self.exact, dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pin(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(item, Array) for item in inputs):
            return NotImplemented
        if method == "__call__" and not kwargs:
            return apply_to_numbers(ufunc, *inputs)
        return getattr(ufunc, method)(*map(pinned, inputs), **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Through `__array__`, a Python number would promote as an array does."""
        if any(issubclass(kind, Array) for kind in types):
            return NotImplemented
        return function(*_all_pinned(args), **{k: _all_pinned(x) for k, x in kwargs.items()})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.pin(), name)

    def __getitem__(self, key: Any) -> Any:
        """A NumPy scalar takes subscripts, though it cannot be iterated over."""
        return self.pin()[key]

    __iter__ = None

    def __bool__(self) -> Any:
        return apply_to_numbers(bool, self) if self._extent is None else operator.ne(self, 0)

    def __neg__(self) -> Any:
        is_exact = _is_float(self.value) or self._extent is not None
        return self * -1 if is_exact else apply_to_numbers(operator.neg, self)  # type: ignore[operator]


def is_open_extent(value: Any) -> bool:
    return type(value) is TracedNumber and value._extent is not None


def _is_extent(value: Any) -> bool:
    return is_open_extent(value) or (type(value) is int and abs(value) <= _LARGEST_STAGED_INTEGER)


def pinned(value: Any) -> Any:
    return value.pin() if type(value) is TracedNumber else value


def _all_pinned(value: Any) -> Any:
    return type(value)(map(_all_pinned, value)) if type(value) in (list, tuple) else pinned(value)


def _derived(function: Callable[..., Any], *numbers: Any) -> Any:
    """The result as a number of its own, if this trace leaves such arithmetic to each call."""
    derive = current_trace().root.derive if is_tracing() else None
    return None if derive is None else derive(function, numbers)


def apply_to_numbers(function: Callable[..., Any], *numbers: Any) -> Any:
    """For a function that cannot be staged. It pins the numbers only if it must."""
    result = _derived(function, *numbers)
    return function(*map(pinned, numbers)) if result is None else result


def value_of(number: Any) -> Any:
    """The value in this call, without pinning it. Only its type holds for later calls."""
    return number.value if type(number) is TracedNumber else number


def evaluate(function: Callable[..., Any], numbers: Sequence[Any]) -> Any:
    """The result in this call. An error pins the numbers, since the traced code may catch it."""
    try:
        return function(*map(value_of, numbers))
    except Exception:
        for number in numbers:
            pinned(number)
        raise


def numpy_dtype(number: Any) -> DType | None:
    """The dtype of a NumPy scalar, and None for anything else."""
    value = value_of(number)
    return to_dtype(value.dtype) if isinstance(value, np.generic) else None


def _can_stage(value: Any) -> bool:
    if isinstance(value, np.generic):
        return value.dtype.char in "bBhHiIlqefd"
    return type(value) is float or (type(value) is int and abs(value) <= _LARGEST_STAGED_INTEGER)


def _working_dtype(name: str, values: list[Any], result: Any) -> DType | None:
    """The dtype in which an op gives what Python or NumPy would, whatever the values."""
    if any(isinstance(value, np.generic) for value in values):
        if type(result) is not np.bool_:
            return to_dtype(result.dtype)
        common = np.result_type(*values)
        return to_dtype(common) if common.kind == "f" else int64
    if float in map(type, (result, *values)):
        return float64
    return int64 if name != "mul" and abs(result) < _LARGEST_STAGED_INTEGER else None


def _compute(name: str, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Stages arithmetic on two numbers where that gives what Python would, and else pins them."""
    if isinstance(a, Array) or isinstance(b, Array):
        return NotImplemented
    if _is_extent(a) and _is_extent(b) and is_tracing():
        result = _core.Extent.apply(function.__name__, a, b)
        if result is not None:
            return result
    if (result := _derived(function, a, b)) is not None:
        return result
    traced = [x for x in (a, b) if type(x) is TracedNumber]
    values = [value_of(a), value_of(b)]
    guards = frozenset().union(*[x.guards for x in traced])
    is_free = not all(guard.is_pinned for guard in guards)
    if name and is_free and is_tracing() and all(map(_can_stage, values)):
        value = evaluate(function, (a, b))
        if (dtype := _working_dtype(name, values, value)) is not None:
            for x in traced:
                if type(x.value) is int and x.single is not None:
                    x.limit(-_LARGEST_STAGED_INTEGER, _LARGEST_STAGED_INTEGER)
            result = emit(name, *[emit("full", (), as_operand(x, dtype), dtype) for x in (a, b)])
            if result.dtype is not bool_:
                result = emit("astype", result, float64 if _is_float(value) else int64)
            if name == "div" and is_open_extent(b):
                if not b._extent.stays_within(1, integer_range(int64)[1]):
                    b.pin()
            elif name == "div" and type(value) is float and type(b) is TracedNumber:
                current_trace().root.on_divisor(b)
            number = TracedNumber(value, result, guards)
            number.source = function, a, b
            return number
    return function(pinned(a), pinned(b))


def as_operand(number: Any, dtype: DType) -> Any:
    """A number as the builtins take one beside an array of this dtype."""
    if type(number) is TracedNumber:
        return number.staged(dtype)
    return number.item() if isinstance(number, np.generic) else number


def _install() -> None:
    staged = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}
    for python in (*staged, "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
        name, function = staged.get(python, ""), getattr(operator, f"__{python}__")
        setattr(TracedNumber, f"__{python}__", _binary(name, function, False))
        setattr(TracedNumber, f"__r{python}__", _binary(name, function, True))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(TracedNumber, f"__{name}__", _binary(name, getattr(operator, name), False))
    setattr(TracedNumber, "__rdivmod__", _binary("", divmod, True))  # noqa: B010
    for function in (int, float, complex, str, repr, format, hash, divmod, operator.index):
        setattr(TracedNumber, f"__{function.__name__}__", _pinning(function))
    operations: list[Any] = [round, abs, operator.pos, operator.invert]
    for function in (*operations, math.floor, math.ceil, math.trunc):
        setattr(TracedNumber, f"__{function.__name__}__", _deriving(function))


def _deriving(function: Any) -> Any:
    return lambda *numbers: apply_to_numbers(function, *numbers)


def _binary(name: str, function: Any, swapped: bool) -> Any:
    if swapped:
        return lambda self, other: _compute(name, function, other, self)
    return lambda self, other: _compute(name, function, self, other)


def _pinning(function: Any) -> Any:
    return lambda self, *rest: function(self.pin(), *map(pinned, rest))


_install()
_core.Extent.install(TracedNumber.of_extent)
