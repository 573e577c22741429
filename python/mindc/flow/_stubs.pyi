# tools/describe_ops.py writes this file from the table of ops, when `./dev build` runs.
# ruff: noqa: E501, I001
# fmt: off
from collections.abc import Sequence
from typing import Any, Literal

from mindc.flow._array import Array, ArrayLike
from mindc.flow._elementwise import square as square, abs as abs, floor as floor, ceil as ceil, trunc as trunc, add as add, mul as mul, div as div, floor_divide as floor_divide, mod as mod, fmod as fmod, left_shift as left_shift, right_shift as right_shift, eq as eq, ne as ne, lt as lt, le as le, gt as gt, ge as ge, pow as pow, round as round, clamp as clamp, where as where, astype as astype
from mindc.flow._losses import cross_entropy as cross_entropy, nll_loss as nll_loss, mse as mse
from mindc.flow._make import full as full, full_like as full_like, zeros_like as zeros_like, ones_like as ones_like, linspace as linspace
from mindc.flow._random import dropout as dropout
from mindc.flow._reduce import sum as sum, prod as prod, nansum as nansum, nanprod as nanprod, mean as mean, nanmean as nanmean, logsumexp as logsumexp, max as max, min as min, any as any, all as all, argmax as argmax, argmin as argmin, var as var, std as std, nanvar as nanvar, nanstd as nanstd, norm as norm, cumsum as cumsum, cumprod as cumprod, trace as trace, sort as sort, argsort as argsort, matmul as matmul, dot as dot, outer as outer, kron as kron
from mindc.flow._sampled import diff as diff, gradient as gradient, trapezoid as trapezoid, interp as interp, convolve as convolve, correlate as correlate
from mindc.flow._shape import moveaxis as moveaxis, reshape as reshape, ravel as ravel, concat as concat, roll as roll, split as split, repeat as repeat, pad as pad
from mindc.flow._statistics import quantile as quantile, nanquantile as nanquantile, percentile as percentile, nanpercentile as nanpercentile, cov as cov, corrcoef as corrcoef, searchsorted as searchsorted, isin as isin, bincount as bincount, histogram as histogram, unique_all as unique_all

def relu(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`maximum(x, 0)`'
def leaky_relu(x: ArrayLike, slope: ArrayLike = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x` where it is positive, and `slope * x` elsewhere.'
def sigmoid(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`1 / (1 + exp(-x))`'
def softplus(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`log(1 + exp(x))`'
def silu(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x * sigmoid(x)`'
def gelu(x: ArrayLike, approximate: Literal["none", "tanh"] | bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The Gaussian error linear unit: exact, or in the form that uses `tanh`.'
def mish(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x * tanh(softplus(x))`'
def elu(x: ArrayLike, alpha: float = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x` where it is positive, and `alpha * expm1(x)` elsewhere.'
def celu(x: ArrayLike, alpha: float = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x` where it is positive, and `alpha * expm1(x / alpha)` elsewhere.'
def selu(x: ArrayLike, alpha: float = ..., scale: float = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`scale * elu(x, alpha)`'
def softsign(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x / (1 + abs(x))`'
def hard_sigmoid(x: ArrayLike, slope: float = ..., offset: float = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`clamp(x * slope + offset, 0, 1)`'
def hard_swish(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x * hard_sigmoid(x)`'
def attention(query: ArrayLike, key: ArrayLike, value: ArrayLike, mask: ArrayLike = ..., causal: bool = ..., scale: ArrayLike = ..., offset: ArrayLike = ..., window: int | None = ..., softcap: float = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`softmax(query @ key.mT * scale) @ value` on `[..., length, depth]`, where the scale defaults to `1 / sqrt(depth)`. The mask holds bools, true where a query may look, or floats to add to the scores. With `[batch, heads, length, depth]`, adjacent heads of the query may share one head of the keys and values. With `causal`, query `i` sees the keys up to `offset + i`, so `offset` is the length of a cache. With `window`, it sees only that many, counting back from there. A positive `softcap` bounds the scores with `tanh`.'
def rotary_embedding(x: ArrayLike, cos: ArrayLike, sin: ArrayLike, interleaved: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Turns pairs of features on the last axis by the angles in `[..., pairs]`, and leaves any further features alone. A pair is one feature from each half, or with `interleaved` two neighbours.'
def isclose(a: ArrayLike, b: ArrayLike, rtol: ArrayLike = ..., atol: ArrayLike = ..., equal_nan: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Whether each of `a` is within `atol + rtol * abs(b)` of `b`.'
def allclose(a: ArrayLike, b: ArrayLike, rtol: ArrayLike = ..., atol: ArrayLike = ..., equal_nan: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Whether all of them are.'
def nan_to_num(x: ArrayLike, nan: ArrayLike = ..., posinf: ArrayLike = ..., neginf: ArrayLike = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Replaces NaNs and infinities, the latter by default with the largest finite floats.'
def fmax(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The larger of each pair. NaN loses.'
def fmin(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The smaller of each pair. NaN loses.'
def solve(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The `x` for which `a @ x` is `b`, which is one vector or holds matrices. Here and below, the last two axes are the matrices and the others broadcast. A singular `a` is an error.'
def solve_triangular(a: ArrayLike, b: ArrayLike, lower: bool = ..., unit_diagonal: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`solve`, reading only the upper or the lower triangle of `a`.'
def inv(a: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The inverse. A singular matrix is an error.'
def det(a: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The determinant.'
def slogdet(a: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    "The determinant's sign, and the logarithm of its magnitude."
def cholesky(a: ArrayLike, upper: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The lower triangular `l` for which `l @ transpose(l)` is `a`, or its transpose. It reads that same triangle of `a`. A matrix that is not positive definite is an error.'
def qr(a: ArrayLike, complete: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    'Orthonormal columns `q` and an upper triangular `r` whose product is `a`. With `complete`, `q` is square.'
def eigh(a: ArrayLike, upper: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    "The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns. It reads one triangle. Each vector's largest element is positive."
def eigvalsh(a: ArrayLike, upper: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The eigenvalues of `eigh` alone.'
def svd(a: ArrayLike, full_matrices: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array, Array]:
    '`u`, the falling singular values `s`, and `vh`. With `full_matrices`, `u` and `vh` are square, and without it `u * s @ vh` is `a`.'
def svdvals(a: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The singular values of `svd` alone.'
def lstsq(a: ArrayLike, b: ArrayLike, rcond: ArrayLike = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array, Array]:
    'The shortest `x` that minimises the length of `a @ x - b`, the rank of `a`, and its singular values. Those up to `rcond` times the largest count as 0. By default that is the precision of `f64` times the larger extent.'
def pinv(a: ArrayLike, rcond: ArrayLike = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The pseudo-inverse, with `rcond` as in `lstsq`.'
def diagonal(x: ArrayLike, offset: int = ..., axis1: int = ..., axis2: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The diagonal of two axes that is `offset` above the main one, as a last axis.'
def diag(x: ArrayLike, k: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'A matrix with this vector on diagonal `k`, or that diagonal of a matrix.'
def cross(a: ArrayLike, b: ArrayLike, axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The cross product of vectors of 3 elements.'
def einsum(subscripts: str, *arrays: ArrayLike, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Einstein summation in NumPy\'s notation, such as `"bij,bjk->bik"`. Of three or more tensors, the cheapest pair is contracted first.'
def sub(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`a - b`'
def neg(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`-x`'
def sign(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '-1, 0 or 1, and NaN for NaN.'
def reciprocal(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`1 / x`'
def sqrt(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The square root.'
def rsqrt(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`1 / sqrt(x)`'
def fma(a: ArrayLike, b: ArrayLike, c: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`a * b + c`, rounded once.'
def lerp(start: ArrayLike, end: ArrayLike, weight: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`start + (end - start) * weight`'
def minimum(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The smaller of each pair. NaN wins.'
def maximum(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The larger of each pair. NaN wins.'
def stop_gradient(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x`, with no gradient passing through it.'
def cfft(real: ArrayLike, imag: ArrayLike, n: int | None = ..., axis: int = ..., norm: Literal["backward", "ortho", "forward"] = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    'The real and imaginary parts of the Fourier transform of a complex signal, which is first cut or padded with zeros to `n` samples. `norm` says which direction divides by `n`, and with `ortho` each divides by its square root. Python also has `flow.fft`, which takes complex arrays.'
def icfft(real: ArrayLike, imag: ArrayLike, n: int | None = ..., axis: int = ..., norm: Literal["backward", "ortho", "forward"] = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    'The inverse of `cfft`.'
def rfft(x: ArrayLike, n: int | None = ..., axis: int = ..., norm: Literal["backward", "ortho", "forward"] = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    'The first `n / 2 + 1` bins of `cfft`, for a real signal.'
def irfft(real: ArrayLike, imag: ArrayLike, n: int | None = ..., axis: int = ..., norm: Literal["backward", "ortho", "forward"] = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The inverse of `rfft`. By default `n` is the even length that has this many bins.'
def conv(x: ArrayLike, w: ArrayLike, strides: int | Sequence[int] = ..., padding: Any = ..., dilations: int | Sequence[int] = ..., groups: int = ..., bias: ArrayLike = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Cross-correlates `[batch, spatial..., channels]` with filters of `[taps..., in / groups, out]`, over any number of spatial axes. Strides and dilations are one integer, or one for each axis. Padding is "valid", "same" (with any odd amount at the end), one amount, one for each axis, or a `[before, after]` pair for each.'
def conv2d(x: ArrayLike, w: ArrayLike, strides: int | Sequence[int] = ..., padding: Any = ..., dilations: int | Sequence[int] = ..., groups: int = ..., bias: ArrayLike = ..., stride_h: int | None = ..., stride_w: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`conv` for `[batch, height, width, channels]`. `stride_h` and `stride_w` set one stride each.'
def conv_transpose(x: ArrayLike, w: ArrayLike, strides: int | Sequence[int] = ..., padding: Any = ..., dilations: int | Sequence[int] = ..., groups: int = ..., bias: ArrayLike = ..., output_padding: int | Sequence[int] = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The transpose of `conv`, with filters of `[taps..., out / groups, in]`. Padding is taken off the result and `output_padding` is added to its end, as in PyTorch. With "same", each axis grows by its stride.'
def max_pool(x: ArrayLike, size: int | Sequence[int] = ..., strides: int | Sequence[int] | None = ..., padding: Any = ..., dilations: int | Sequence[int] = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The maximum of each window, with the layout and options of `conv`. The strides default to the size.'
def maxpool2d(x: ArrayLike, size: int | Sequence[int] = ..., strides: int | Sequence[int] | None = ..., padding: Any = ..., dilations: int | Sequence[int] = ..., stride_h: int | None = ..., stride_w: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`max_pool` for `[batch, height, width, channels]`.'
def avg_pool(x: ArrayLike, size: int | Sequence[int] = ..., strides: int | Sequence[int] | None = ..., padding: Any = ..., count_padding: bool = ..., dilations: int | Sequence[int] = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The mean of the part of each window that lies inside the image, or with `count_padding` of all of it. The strides default to the size.'
def avgpool2d(x: ArrayLike, size: int | Sequence[int] = ..., strides: int | Sequence[int] | None = ..., padding: Any = ..., count_padding: bool = ..., dilations: int | Sequence[int] = ..., stride_h: int | None = ..., stride_w: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`avg_pool` for `[batch, height, width, channels]`.'
def slice(x: ArrayLike, starts: int | Sequence[int], ends: int | Sequence[int], steps: int | Sequence[int] | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x[starts[0]:ends[0]:steps[0], ...]`, for the leading axes.'
def index(x: ArrayLike, i: ArrayLike, axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The elements at position `i` of an axis, which is removed. In `.mind` the axis comes before `i`.'
def gather(x: ArrayLike, indices: ArrayLike, axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Picks positions along an axis. The axes of the indices take its place.'
def take(x: ArrayLike, indices: ArrayLike, axis: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`gather`, but with no axis `x` is flattened first.'
def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Picks positions along an axis for each place on the other axes.'
def exp(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'e to the power `x`.'
def fast_exp(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'A faster and less accurate `exp`, with the same bits everywhere.'
def exp2(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '2 to the power `x`.'
def expm1(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`exp(x) - 1`, accurate near 0.'
def log(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The natural logarithm.'
def log2(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The logarithm to base 2, exact at the powers of 2.'
def log10(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The logarithm to base 10, exact at the powers of 10.'
def log1p(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`log(1 + x)`, accurate near 0.'
def logaddexp(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`log(exp(a) + exp(b))`, with no overflow.'
def erf(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The error function.'
def isnan(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Whether each element is NaN.'
def isinf(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Whether each element is infinite.'
def isfinite(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Whether each element is neither infinite nor NaN.'
def logical_and(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Whether neither is zero.'
def logical_or(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Whether either is not zero.'
def logical_xor(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Whether exactly one is not zero.'
def logical_not(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Whether each element is zero.'
def bitwise_and(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`a & b`'
def bitwise_or(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`a | b`'
def bitwise_xor(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`a ^ b`'
def invert(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Flips each bit of an integer, or a bool.'
def zeros(shape: int | Sequence[int], dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'A tensor of zeros.'
def ones(shape: int | Sequence[int], dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'A tensor of ones.'
def eye(rows: int, columns: int | None = ..., k: int = ..., dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Ones on the diagonal that is `k` above the main one, and zeros elsewhere.'
def arange(start: float, stop: float | None = ..., step: float = ..., dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`start`, `start + step` and so on, short of `stop`. One argument counts from 0. Integers give integers, and floats `f32`.'
def one_hot(indices: ArrayLike, num_classes: int, dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Adds a last axis that is 1 at each index. An index that is out of range gives zeros.'
def layer_norm(x: ArrayLike, scale: ArrayLike = ..., bias: ArrayLike = ..., eps: ArrayLike = ..., axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Normalises over the axes from `axis` on, then scales and shifts.'
def rms_norm(x: ArrayLike, scale: ArrayLike = ..., eps: ArrayLike = ..., axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Divides by the root mean square over the axes from `axis` on, then scales.'
def batch_norm(x: ArrayLike, scale: ArrayLike = ..., bias: ArrayLike = ..., mean: ArrayLike = ..., variance: ArrayLike = ..., eps: ArrayLike = ..., axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Normalises each channel along `axis`. With no mean and variance, it uses those of `x`.'
def group_norm(x: ArrayLike, groups: int, scale: ArrayLike = ..., bias: ArrayLike = ..., eps: ArrayLike = ..., axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    "Normalises each sample's groups of channels along `axis`, then scales and shifts each channel."
def instance_norm(x: ArrayLike, scale: ArrayLike = ..., bias: ArrayLike = ..., eps: ArrayLike = ..., axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Normalises each channel of each sample on its own, then scales and shifts it.'
def quantize(x: ArrayLike, bits: int = ..., block: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    'Integer values, and an f32 scale for each block of the last axis. With 8 bits the values are i8, and a block is by default a row. With 4 bits each u8 holds two values, and a block is by default 32.'
def dequantize(values: ArrayLike, scales: ArrayLike, zero_points: ArrayLike = ..., bits: int = ..., block: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    "`(values - zero_points) * scales`, block by block. A zero point is by default the middle of the values' range."
def quantized_matmul(x: ArrayLike, values: ArrayLike, scales: ArrayLike, zero_points: ArrayLike = ..., bits: int = ..., block: int | None = ..., activations: Literal["int8", "float"] | bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x @ dequantize(...).T`, with the weights kept narrow. `int8` first rounds each block of `x` to 8 bits, which is several times as fast. The gradient ignores that rounding.'
def rand(shape: int | Sequence[int], seed: ArrayLike = ..., low: ArrayLike = ..., high: ArrayLike = ..., dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Uniform numbers from `low` up to `high`. The seed and its position fix each one. A call with no seed takes the next of a sequence that is the same in every run.'
def random_uniform(shape: int | Sequence[int], low: ArrayLike = ..., high: ArrayLike = ..., seed: ArrayLike = ..., dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`rand`, with the bounds before the seed.'
def randn(shape: int | Sequence[int], seed: ArrayLike = ..., stddev: ArrayLike = ..., mean: ArrayLike = ..., dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Normal numbers.'
def random_normal(shape: int | Sequence[int], stddev: ArrayLike = ..., seed: ArrayLike = ..., mean: ArrayLike = ..., dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`randn`, with the deviation before the seed.'
def random_integers(shape: int | Sequence[int], low: int, high: int, seed: ArrayLike = ..., dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Uniform integers from `low` up to `high`, which is left out.'
def randint(shape: int | Sequence[int], low: int, high: int, seed: ArrayLike = ..., dtype: Any = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`random_integers`, in `i32` by default.'
def random_permutation(count: int, seed: ArrayLike = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The integers below `count`, in a random order.'
def fold_in(seed: ArrayLike, counter: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'A new seed for each value of an integer counter, such as a step.'
def rnn(x: ArrayLike, w_input: ArrayLike, w_hidden: ArrayLike, b_input: ArrayLike = ..., b_hidden: ArrayLike = ..., hidden: ArrayLike = ..., batch_first: bool = ..., reverse: bool = ..., lengths: ArrayLike = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    "A recurrent layer with `tanh`, which gives the state after every step and the last state. The input is `[time, batch, features]` or `[time, features]`. The weights are `[features, units]` and `[units, units]`, the transposes of PyTorch's. Steps past a sequence's length keep its state and give zeros."
def gru(x: ArrayLike, w_input: ArrayLike, w_hidden: ArrayLike, b_input: ArrayLike = ..., b_hidden: ArrayLike = ..., hidden: ArrayLike = ..., batch_first: bool = ..., reverse: bool = ..., linear_before_reset: bool = ..., lengths: ArrayLike = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    "Like `rnn`, with the reset, update and new gates side by side in the weights' columns."
def lstm(x: ArrayLike, w_input: ArrayLike, w_hidden: ArrayLike, b_input: ArrayLike = ..., b_hidden: ArrayLike = ..., hidden: ArrayLike = ..., cell: ArrayLike = ..., batch_first: bool = ..., reverse: bool = ..., lengths: ArrayLike = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array, Array]:
    "Like `rnn`, with the input, forget, cell and output gates side by side in the weights' columns. The third result is the last cell state."
def top_k(x: ArrayLike, k: int, axis: int = ..., largest: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    'The `k` largest or smallest values in order, and their positions.'
def resize(x: ArrayLike, size: int | Sequence[int] | None = ..., scale: float | None = ..., mode: Literal["nearest", "linear", "cubic"] = ..., align_corners: bool = ..., antialias: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    "Resamples the spatial axes of `[batch, spatial..., channels]` to `size`, or by one `scale`, as PyTorch's `interpolate` does."
def nonzero(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array]:
    'The coordinates of the elements that are not zero, one vector for each axis.'
def flatnonzero(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The positions of those elements in the flattened tensor.'
def argwhere(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Their coordinates as the rows of a matrix.'
def compress(condition: ArrayLike, x: ArrayLike, axis: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The parts of an axis at which a vector of conditions holds. With no axis, `x` is flattened first.'
def unique(x: ArrayLike, axis: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The distinct elements in order, or the distinct parts along an axis. All NaNs count as one.'
def nms(boxes: ArrayLike, scores: ArrayLike, iou_threshold: ArrayLike = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Non-maximum suppression. It gives the positions of the boxes that are kept, by falling score, and drops each whose intersection over union with a kept one is above the threshold. A box is two opposite corners.'
def cummax(x: ArrayLike, axis: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The largest element so far. NaN wins.'
def cummin(x: ArrayLike, axis: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The smallest element so far. NaN wins.'
def polyval(p: ArrayLike, x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The polynomial with the coefficients `p`, highest power first, at `x`.'
def flatten(x: ArrayLike, start_axis: int = ..., end_axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Merges the axes from `start_axis` to `end_axis`.'
def transpose(x: ArrayLike, axes: int | Sequence[int] | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Permutes the axes, and by default reverses them.'
def swapaxes(x: ArrayLike, axis1: int, axis2: int, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Exchanges two axes.'
def expand_dims(x: ArrayLike, axis: int | Sequence[int] = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Adds axes of extent 1, at these positions of the result.'
def squeeze(x: ArrayLike, axis: int | Sequence[int] | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Removes these axes of extent 1, or all of them.'
def broadcast_to(x: ArrayLike, shape: int | Sequence[int], *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Repeats `x` to fill a shape.'
def flip(x: ArrayLike, axis: int | Sequence[int] | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Reverses these axes, or all of them.'
def contiguous(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'A dense copy, which no optimisation removes.'
def stack(arrays: Sequence[ArrayLike], axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Joins tensors of one shape along a new axis.'
def tile(x: ArrayLike, reps: int | Sequence[int], *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Repeats the whole tensor along each axis.'
def tril(x: ArrayLike, k: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Zeroes what lies above diagonal `k` of the last two axes.'
def triu(x: ArrayLike, k: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Zeroes what lies below diagonal `k` of the last two axes.'
def softmax(x: ArrayLike, axis: int = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`exp(x) / sum(exp(x))` along an axis, with no overflow.'
def log_softmax(x: ArrayLike, axis: int = ..., precise: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    "The logarithm of `softmax`, with no underflow. `precise` keeps results that are very near 0, as ONNX's LogSoftmax does."
def atan2(y: ArrayLike, x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The angle of the point (`x`, `y`), from -pi to pi.'
def hypot(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`sqrt(a * a + b * b)`, with no overflow.'
def cbrt(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The real cube root.'
def erfc(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`1 - erf(x)`, accurate for large `x`.'
def lgamma(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The logarithm of the absolute value of the gamma function.'
def logit(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`log(x / (1 - x))`, the inverse of `sigmoid`.'
def xlogy(x: ArrayLike, y: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`x * log(y)`, but 0 where `x` is 0.'
def sinc(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`sin(pi * x) / (pi * x)`, and 1 at 0.'
def signbit(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Whether each element is negative or -0. It is false for every NaN.'
def copysign(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The size of `a` with the sign of `b`.'
def nextafter(a: ArrayLike, b: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The float that follows `a` in the direction of `b`.'
def median(x: ArrayLike, axis: int | Sequence[int] | None = ..., keepdims: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The middle element, or the mean of the middle two. NaN wins.'
def nanmax(x: ArrayLike, axis: int | Sequence[int] | None = ..., keepdims: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The largest element that is not NaN, or NaN if there is none.'
def nanmin(x: ArrayLike, axis: int | Sequence[int] | None = ..., keepdims: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The smallest element that is not NaN, or NaN if there is none.'
def nanargmax(x: ArrayLike, axis: int | Sequence[int] | None = ..., keepdims: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The position of `nanmax`. It is an error if there is none.'
def nanargmin(x: ArrayLike, axis: int | Sequence[int] | None = ..., keepdims: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The position of `nanmin`. It is an error if there is none.'
def nanmedian(x: ArrayLike, axis: int | Sequence[int] | None = ..., keepdims: bool = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    '`median`, with the NaNs left out.'
def sin(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The sine, of radians.'
def cos(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The cosine, of radians.'
def tan(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The tangent, of radians.'
def asin(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The inverse sine.'
def acos(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The inverse cosine.'
def atan(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The inverse tangent.'
def sinh(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The hyperbolic sine.'
def cosh(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The hyperbolic cosine.'
def tanh(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The hyperbolic tangent.'
def asinh(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The inverse hyperbolic sine.'
def acosh(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The inverse hyperbolic cosine.'
def atanh(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'The inverse hyperbolic tangent.'
def deg2rad(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Converts degrees to radians.'
def rad2deg(x: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Converts radians to degrees.'
def paged_attention(query: ArrayLike, keys: ArrayLike, values: ArrayLike, pages: ArrayLike, positions: ArrayLike, scale: ArrayLike = ..., window: int | None = ..., *, out: ArrayLike = ..., device: Any = ...) -> Array:
    'Causal `attention` of `[rows, heads, depth]` over a cache that many sequences share. Row `i` sees positions 0 to `positions[i]` of the sequence whose pages `pages[i]` lists, or the last `window` of those. The keys are `[pages, heads, depth, page size]` and the values `[pages, heads, page size, depth]`, in f32 or f16. The page size is a multiple of 16, and the depth is at most 256.'
def write_pages(keys: ArrayLike, values: ArrayLike, key: ArrayLike, value: ArrayLike, pages: ArrayLike, positions: ArrayLike, *, out: ArrayLike = ..., device: Any = ...) -> tuple[Array, Array]:
    'The cache of `paged_attention`, with each row of `key` and `value` stored at its position. If the results replace the cache, nothing else is copied.'
subtract = sub
multiply = mul
divide = div
floor_div = floor_divide
remainder = mod
power = pow
negative = neg
clip = clamp
cast = astype
detach = stop_gradient
ln = log
equal = eq
not_equal = ne
less = lt
less_equal = le
greater = gt
greater_equal = ge
bitwise_invert = invert
bitwise_left_shift = left_shift
bitwise_right_shift = right_shift
reduce_sum = sum
permute_dims = transpose
unsqueeze = expand_dims
concatenate = concat
arctan2 = atan2
gammaln = lgamma
arcsin = asin
arccos = acos
arctan = atan
arcsinh = asinh
arccosh = acosh
arctanh = atanh
radians = deg2rad
degrees = rad2deg
