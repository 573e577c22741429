"""Element-wise functions. They broadcast as NumPy's do."""

from collections.abc import Callable
from typing import Any

from mindc.flow._array import Array, ArrayLike
from mindc.flow._comparison import compared, side_of_range
from mindc.flow._dtypes import bool_, float32, float64, int8, is_float, to_dtype
from mindc.flow._op import Function, named, op, view_op
from mindc.flow._operands import cast, floats, known, operands, tensor, tensors
from mindc.flow._trace import Traced, emit
from mindc.flow._traced_number import pinned

Unary = Function[[ArrayLike], Array]
Binary = Function[[ArrayLike, ArrayLike], Array]


def _unary(
    name: str, doc: str, convert: Callable[[Any], Traced] = floats, builtin: str = ""
) -> Unary:
    return op(named(lambda x: emit(builtin or name, convert(x)), name, doc))


def _keeps_bools(name: str, doc: str) -> Unary:
    def function(x: ArrayLike) -> Array:
        x = tensor(x)
        return emit("identity" if x.dtype is bool_ else name, x)

    return op(named(function, name, doc))


def _binary(
    name: str, doc: str, builtin: str = "", convert: Callable[[Any, Any], list[Any]] = operands
) -> Binary:
    return op(named(lambda a, b: emit(builtin or name, *convert(a, b)), name, doc))


def _arithmetic(name: str, doc: str, on_bools: str) -> Binary:
    def function(a: ArrayLike, b: ArrayLike) -> Any:
        pair = operands(a, b)
        return emit(on_bools if _are_bools(pair) else name, *pair)

    return op(named(function, name, doc))


def _division(name: str, doc: str, builtin: str) -> Binary:
    def function(a: ArrayLike, b: ArrayLike) -> Any:
        x, y = tensors(_numbers(a, b))
        if not is_float(x.dtype) or x.itemsize > 2 or y.dtype is not x.dtype:
            return emit(builtin, x, y)
        # It takes several steps, which 16 bits would each round.
        return emit("cast", emit(builtin, cast(x, float32), cast(y, float32)), x.dtype)

    return op(named(function, name, doc))


def _are_bools(items: list[Any]) -> bool:
    return all(x.dtype is bool_ for x in items if type(x) is Traced)


def _number(x: ArrayLike) -> Traced:
    """For an op that has no form for bools. NumPy takes them as int8."""
    x = tensor(x)
    return cast(x, int8) if x.dtype is bool_ else x


def _numbers(a: ArrayLike, b: ArrayLike) -> list[Any]:
    pair = operands(a, b)
    return [_number(x) for x in tensors(pair)] if _are_bools(pair) else pair


def _floats(a: ArrayLike, b: ArrayLike) -> list[Any]:
    return operands(a, b, need_floats=True)


def truth(x: ArrayLike) -> Traced:
    return tensor(x, bool_)


def _logical(name: str, builtin: str) -> Binary:
    doc = f"The logical {builtin[4:]}. Anything but zero is true."
    return op(named(lambda a, b: emit(builtin, truth(a), truth(b)), name, doc))


neg = _unary("neg", "-x", tensor)
positive = _unary("positive", "+x", tensor, "identity")
abs = _keeps_bools("abs", "The absolute value.")
sign = _unary("sign", "-1, 0 or 1, and NaN for NaN.", tensor)
square = _unary("square", "x * x", _number)
floor = _keeps_bools("floor", "Rounds down.")
ceil = _keeps_bools("ceil", "Rounds up.")
trunc = _keeps_bools("trunc", "Rounds towards zero.")
relu = _unary("relu", "maximum(x, 0)", tensor)
isnan = _unary("isnan", "Whether each element is NaN.", tensor)
isinf = _unary("isinf", "Whether each element is infinite.", tensor)
isfinite = _unary("isfinite", "Whether each element is neither infinite nor NaN.", tensor)
invert = _unary("invert", "~x: logical on bools, bitwise on integers.", tensor, "bit_not")
logical_not = _unary("logical_not", "Whether each element is zero.", truth, "bit_not")
stop_gradient = _unary("stop_gradient", "x, with no gradient passing through.", tensor)
reciprocal = _unary("reciprocal", "1 / x")
sqrt = _unary("sqrt", "The square root.")
rsqrt = _unary("rsqrt", "1 / sqrt(x)")
exp = _unary("exp", "e to the power x.")
fast_exp = _unary("fast_exp", "A faster, less accurate `exp`, with the same bits everywhere.")
expm1 = _unary("expm1", "exp(x) - 1, accurate near 0.")
log = _unary("log", "The natural logarithm.")
log1p = _unary("log1p", "log(1 + x), accurate near 0.")
sin = _unary("sin", "The sine, of radians.")
cos = _unary("cos", "The cosine, of radians.")
tan = _unary("tan", "The tangent, of radians.")
atan = _unary("atan", "The inverse tangent.")
tanh = _unary("tanh", "The hyperbolic tangent.")
erf = _unary("erf", "The error function.")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x))")
softplus = _unary("softplus", "log(1 + exp(x))")
mish = _unary("mish", "x * tanh(softplus(x))")
silu = _unary("silu", "x * sigmoid(x)")

add = _arithmetic("add", "a + b", on_bools="bit_or")
sub = _binary("sub", "a - b")
mul = _arithmetic("mul", "a * b", on_bools="bit_and")
div = _binary("div", "a / b. Integers give floats.", convert=_floats)
floor_divide = _division("floor_divide", "a // b. An integer divided by 0 gives 0.", "floor_div")
mod = _division("mod", "a % b, with the sign of b.", "mod")
fmod = _binary("fmod", "The remainder with the sign of a.", "rem", _numbers)
minimum = _binary("minimum", "The smaller of each pair. NaN wins.")
maximum = _binary("maximum", "The larger of each pair. NaN wins.")
eq = _binary("eq", "a == b", convert=compared)
ne = _binary("ne", "a != b", convert=compared)
lt = _binary("lt", "a < b", convert=compared)
le = _binary("le", "a <= b", convert=compared)
gt = _binary("gt", "a > b", convert=compared)
ge = _binary("ge", "a >= b", convert=compared)
bitwise_and = _binary("bitwise_and", "a & b", "bit_and")
bitwise_or = _binary("bitwise_or", "a | b", "bit_or")
bitwise_xor = _binary("bitwise_xor", "a ^ b", "bit_xor")
left_shift = _binary("left_shift", "a << b", "shift_left", _numbers)
right_shift = _binary("right_shift", "a >> b", "shift_right", _numbers)
logical_and = _logical("logical_and", "bit_and")
logical_or = _logical("logical_or", "bit_or")
logical_xor = _logical("logical_xor", "bit_xor")


@op
def pow(base: ArrayLike, exponent: ArrayLike) -> Array:
    """base ** exponent"""
    # Some exponents have short forms, so a number's value decides the bits.
    return emit("pow", *_numbers(base, pinned(exponent)))


@op
def round(x: ArrayLike, decimals: int = 0) -> Array:
    """Rounds to the nearest, and ties to even."""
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
def gelu(x: ArrayLike, approximate: bool = False) -> Array:
    """The Gaussian error linear unit: exact, or with `approximate` the form that uses tanh."""
    return emit("gelu_tanh" if approximate else "gelu", floats(x))


@op
def leaky_relu(x: ArrayLike, slope: ArrayLike = 0.01) -> Array:
    """x where it is positive, and slope * x elsewhere."""
    return emit("leaky_relu", *operands(floats(x), slope))


@op
def clamp(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """Limits x to [min, max]. Either may be left out."""
    x = tensor(x)
    min = None if side_of_range(min, x) < 0 else min
    max = None if side_of_range(max, x) > 0 else max
    if min is not None and max is not None:
        return emit("clamp", *operands(x, min, max))
    if min is not None:
        return maximum(x, min)
    return emit("identity", x) if max is None else minimum(x, max)


@op
def fma(a: ArrayLike, b: ArrayLike, c: ArrayLike) -> Array:
    """a * b + c, rounded once."""
    return emit("fma", *operands(a, b, c))


@op
def lerp(start: ArrayLike, end: ArrayLike, weight: ArrayLike) -> Array:
    """start + (end - start) * weight"""
    return emit("lerp", *operands(start, end, weight, need_floats=True))


@op
def where(condition: ArrayLike, a: ArrayLike, b: ArrayLike) -> Array:
    """a where the condition holds, and b elsewhere. The side not taken gets no gradient."""
    mask = truth(condition)
    # As an operand the mask changes no dtype, but lists beside it keep NumPy's.
    return emit("where", mask, *tensors(operands(mask, a, b))[1:])


@view_op
def astype(x: ArrayLike, dtype: Any, copy: bool = True) -> Array:
    """A copy in another dtype. Floats saturate on the way to integers, and NaN becomes 0.

    With `copy=False`, an array that has the dtype already is not copied.
    """
    dtype = to_dtype(dtype)
    if x.dtype is not dtype:
        return cast(x, dtype)
    return emit("identity", x) if copy else emit("reshape", x, x.shape)
