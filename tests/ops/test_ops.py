"""One row for each op. harness.py says what is checked."""

# ruff: noqa: E501

import sys

import numpy as np
import pytest
from conftest import ROOT, execute
from mindc.flow._schema import SCHEMAS
from ops.harness import (
    Arg,
    Row,
    bools,
    check_case,
    check_open_extents,
    check_python_bits,
    ints,
    positive,
)
from scipy import special

from ops import references as ref

ONE = [[(3, 5)], [()], [(2, 0)]]
POSITIVE = [[positive(3, 5)], [positive()], [positive(0)]]
TWO = [[(3, 1, 5), (2, 1)], [(), (7,)], [(0, 3), (1, 3)]]
DIVIDED = [[(3, 1, 5), positive(2, 1)], [(), positive(7)], [(0, 3), positive(3)]]
THREE = [[(3, 1), (5,), (2, 1, 1)], [(), (0,), ()]]
WHOLE = [[ints(-9, 9, 3, 5), ints(1, 5, 5)]]
SIGNED = [[(3, 5), (5,)], [ints(-9, 9, 4, 5), ints(-4, 0, 5)], *WHOLE]
SOME_ZERO = [[ints(-1, 2, 3, 5), bools(5)]]
PADDED = [[(3, 2)], [(1, 4)]]
FULL_CUBE = [[(3, 2, 5)], [(1, 1, 1)]]
CUBE = [*FULL_CUBE, [(2, 0, 3)]]
IMAGE = (2, 7, 6, 4)
CONV = [[IMAGE, (3, 2, 4, 3)], [(0, 5, 5, 1), (3, 2, 1, 2)]]
POOL = [[IMAGE], [(0, 5, 6, 1)]]
WIDE = [[(2, 20)]]


def negative(*shape):
    return Arg(shape, lambda rng, size: rng.uniform(-2, -0.3, size))


def root(a):
    """NaN for about half of the elements."""
    return np.where(a < 0, np.nan, abs(a) ** 0.5)


SQUARES = [[(2, 3, 3)], [(1, 1)]]
MATRICES = [[(2, 4, 3)], [(2, 3)]]
SYSTEMS = [[(3, 3), (3,)], [(2, 3, 3), (3, 2)], [(2, 2), (2, 2, 1)]]
SIGNALS = [[(2, 6), (2, 6)], [(37,), (37,)]]


def definite(*shape):
    return Arg(shape, lambda rng, size: rng.uniform(-1, 1, size) + 3 * np.eye(size[-1]))


def leading_positive(rows):
    return np.sign(np.take_along_axis(rows, abs(rows).argmax(-1, keepdims=True), -1))


def eigenvectors(a):
    vectors = np.linalg.eigh(a).eigenvectors
    return vectors * leading_positive(vectors.mT).mT


def singular_vectors(a):
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    signs = leading_positive(vh if a.shape[-2] >= a.shape[-1] else u.mT)
    return u * signs.mT, vh * signs


def null_projector(a):
    rest = np.linalg.svd(a).Vh[..., a.shape[-2] :, :]
    return rest.mT @ rest


# fmt: off
ROWS = [
    # Making
    Row("zeros([2, 3], F)", lambda: np.zeros((2, 3)), [[]]),
    Row("ones([0, 3], F)", lambda: np.ones((0, 3)), [[]]),
    Row("full([2, 3], a, F)", lambda a: np.full((2, 3), a), [[()]]),
    Row("zeros_like(a)", np.zeros_like, ONE),
    Row("ones_like(a)", np.ones_like, ONE),
    Row("full_like(a, b)", np.full_like, [[(2, 3), ()]]),
    Row("eye(2, 4, k=1, dtype=F)", lambda: np.eye(2, 4, 1), [[]]),
    Row("tensor([1, 2, 3, 4], dtype=F)", lambda: np.arange(1.0, 5), [[]], python="array([1, 2, 3, 4], F)"),
    Row("eye(3, dtype=F)", lambda: np.eye(3), [[]]),
    Row("arange(7, -3, -4, dtype=i64)", lambda: np.arange(7, -3, -4), [[]]),
    Row("arange(0.5, 2.0, 0.4, dtype=F)", lambda: np.arange(0.5, 2.0, 0.4), [[]]),
    Row("linspace(a, b, 5, dtype=F)", lambda a, b: np.linspace(a, b, 5), [[(), ()]]),
    Row("one_hot(a, 4, dtype=F)", lambda a: 1.0 * (a[..., None] == np.arange(4)), [[ints(-1, 5, 3, 5)], [ints(0, 4, 0)]]),
    Row("random_uniform([3, 5], seed=7) as F", lambda: ref.uniform(7, (3, 5)).astype(float), [[]]),
    Row("randn([3, 50], seed=7) as F", lambda: ref.normal(7, (3, 50)), [[]], 1e-5),
    Row("random_normal([50], 0.5, seed=7) as F", lambda: 0.5 * ref.normal(7, (50,)), [[]], 1e-5),
    Row("random_uniform([5], seed=a) as F", lambda a: ref.uniform(int(a), (5,)).astype(float), [[ints(0, 2**40)]]),
    Row("rand([9], seed=7, low=a as f64, high=b as f64, dtype=f64) as F", lambda a, b: a + (b - a) * ref.uniform(7, (9,), np.float64), [[(), ()]], python="astype(rand([9], 7, a, b, f64), F)"),
    Row("randint([9], -3, 4, seed=7, dtype=i64)", lambda: (ref.random_bits(7, range(9)) % 7).astype(int) - 3, [[]]),
    Row("random_integers([9], 2, 5, seed=7)", lambda: (ref.random_bits(7, range(9)) % 3).astype(int) + 2, [[]]),
    Row("fold_in(7, a) as i64", lambda a: ref.random_bits(7 ^ 0x9E3779B97F4A7C15, [a]).astype(int)[0], [[ints(0, 99)]]),
    Row("random_permutation(9, seed=7) as i64", lambda: ref.random_bits(7, range(9)).argsort(), [[]]),
    # Linear algebra and Fourier transforms
    Row("solve(a, b)", np.linalg.solve, [[definite(*a), b] for a, b in SYSTEMS]),
    Row("solve(a[::-1], b)", lambda a, b: np.linalg.solve(a[::-1], b), [[definite(4, 4), (4, 2)]]),
    Row("solve_triangular(a, b)", lambda a, b: np.linalg.solve(np.triu(a), b), [[definite(2, 3, 3), (3, 2)]]),
    Row("solve_triangular(a, b, lower=true, unit_diagonal=true)", lambda a, b: np.linalg.solve(np.tril(a, -1) + np.eye(3), b), SYSTEMS[:1]),
    Row("inv(a)", np.linalg.inv, [[definite(2, 3, 3)]]),
    Row("det(a)", np.linalg.det, SQUARES),
    Row("slogdet(a).0", lambda a: np.linalg.slogdet(a)[0], SQUARES[:1]),
    Row("slogdet(a).1", lambda a: np.linalg.slogdet(a)[1], SQUARES[:1]),
    Row("cholesky(a)", np.linalg.cholesky, [[definite(2, 3, 3)]]),
    Row("qr(a).0", lambda a: np.linalg.qr(a)[0], MATRICES[:1]),
    Row("qr(a).1", lambda a: np.linalg.qr(a)[1], MATRICES),
    Row("eigh(a).1", eigenvectors, SQUARES[:1]),
    Row("eigh(a, upper=true).0", lambda a: np.linalg.eigvalsh(a, "U"), SQUARES[:1]),
    Row("eigvalsh(a)", np.linalg.eigvalsh, SQUARES[:1]),
    Row("svd(a, false).0", lambda a: singular_vectors(a)[0], MATRICES),
    Row("svd(a, false).2", lambda a: singular_vectors(a)[1], MATRICES),
    Row("square(svd(a).2[2])", lambda a: np.diagonal(null_projector(a)), MATRICES[1:], python="square(svd(a)[2][2])"),
    Row("svdvals(a)", np.linalg.svdvals, MATRICES[:1]),
    Row("lstsq(a, b).0", lambda a, b: np.linalg.lstsq(a, b)[0], [[(4, 2), (4, 2)], [(2, 3), (2,)]]),
    Row("pinv(a)", np.linalg.pinv, MATRICES[:1]),
    Row("cfft(a, b).0", lambda a, b: np.fft.fft(a + 1j * b).real, SIGNALS),
    Row("icfft(a, b, n=5, axis=0, norm=\"ortho\").1", lambda a, b: np.fft.ifft(a + 1j * b, 5, 0, "ortho").imag, SIGNALS[:1]),
    Row("rfft(a, norm=\"ortho\").1", lambda a: np.fft.rfft(a, norm="ortho").imag, [[(2, 128)], [(5,)]]),
    Row("irfft(a, b)", lambda a, b: np.fft.irfft(a + 1j * b), SIGNALS[:1]),
    Row("irfft(a, b, n=7)", lambda a, b: np.fft.irfft(a + 1j * b, 7), SIGNALS[:1]),
    # Shapes
    Row("reshape(a, [-1, shape(a)[0]])", lambda a: a.reshape(-1, len(a)), CUBE),
    Row("transpose(a)", np.transpose, CUBE),
    Row("transpose(a, axes=[1, -1, 0])", lambda a: a.transpose(1, 2, 0), CUBE),
    Row("contiguous(a[::-1])", lambda a: a[::-1], CUBE),
    Row("swapaxes(a, 0, -1)", lambda a: a.swapaxes(0, -1), CUBE),
    Row("moveaxis(a, 0, -1)", lambda a: np.moveaxis(a, 0, -1), CUBE),
    Row("ravel(a)", np.ravel, CUBE),
    Row("repeat(a, 3, 1)", lambda a: a.repeat(3, 1), CUBE),
    Row("repeat(a, 2)", lambda a: a.repeat(2), ONE),
    Row("tile(a, 2)", lambda a: np.tile(a, 2), ONE),
    Row("take(a, b)", np.take, [[(2, 4), ints(-8, 8, 3)]]),
    Row("expand_dims(a, axes=[0, -1])", lambda a: np.expand_dims(a, (0, -1)), ONE),
    Row("squeeze(a, axes=[-2])", lambda a: a.squeeze(-2), [[(1, 1, 3)], [(1, 0)]]),
    Row("flatten(a)", np.ravel, CUBE),
    Row("broadcast_to(a, [2, 3, 4])", lambda a: np.broadcast_to(a, (2, 3, 4)), [[(3, 1)], [()]]),
    Row("flip(a, axes=[0, -1])", lambda a: a[::-1, :, ::-1], CUBE),
    Row("tile(a, [2, 1, 3])", lambda a: np.tile(a, (2, 1, 3)), CUBE),
    Row("tril(a, -1)", lambda a: np.tril(a, -1), [[(2, 3, 4)], [(0, 3)], [(3,)]]),
    Row("triu(a, 2)", lambda a: np.triu(a, 2), [[(2, 3, 4)], [(0, 3)]]),
    Row("split(a, [1, 0, 4], axis=1)[2]", lambda a: a[:, 1:], [[(3, 5)]], python="split(a, [1, 1], 1)[2]"),
    Row("split(a, 2, axis=1)[1]", lambda a: a[:, 2:], [[(3, 4)]]),
    Row("concat([a, b, a], axis=-1)", lambda a, b: np.concatenate([a, b, a], -1), [[(2, 3), (2, 1)], [(0,), (3,)]]),
    Row("stack([a, b], axis=-1)", lambda a, b: np.stack([a, b], -1), [[(2, 3), (2, 3)], [(), ()], [(0,), (0,)]]),
    Row("pad(a, [[1, 2], [0, 3]], b)", lambda a, b: np.pad(a, [(1, 2), (0, 3)], constant_values=b), [[(3, 2), ()], [(0, 2), ()]], python="pad(a, [[1, 2], [0, 3]], constant_values=b)"),
    Row('pad(a, [[1, 7], [4, 0]], mode="edge")', lambda a: np.pad(a, [(1, 7), (4, 0)], "edge"), PADDED),
    Row('pad(a, [[1, 7], [4, 0]], mode="reflect")', lambda a: np.pad(a, [(1, 7), (4, 0)], "reflect"), PADDED),
    Row('pad(a, [[1, 7], [4, 0]], mode="wrap")', lambda a: np.pad(a, [(1, 7), (4, 0)], "wrap"), PADDED),
    Row("slice(a, [-1, 1], [-9, 9], [-2, 3])", lambda a: a[-1:-9:-2, 1:9:3], [[(5, 7)], [(2, 1, 3)]]),
    Row("index(a, axis=2, i=-1)", lambda a: a[:, :, -1], CUBE),
    Row("gather(a, b, axis=1)", lambda a, b: a[:, b], [[(2, 4, 3), ints(-4, 4, 3, 2)], [(2, 4), ints(0, 4)], [(2, 4), ints(0, 4, 0)]]),
    Row("take_along_axis(a, b, axis=0)", lambda a, b: np.take_along_axis(a, b, 0), [[(4, 3), ints(-4, 4, 5, 3)], [(4, 1, 2), ints(0, 4, 2, 3, 1)]]),
    Row("a[3, 1:3] * a[2::-2, -1] + a[-1, ::5]", lambda a: a[3, 1:3] * a[2::-2, -1] + a[-1, ::5], [[(5, 7)], [(4, 9, 2)]]),
    Row("a[b, 1:, c]", lambda a, b, c: a[b, 1:, c], [[(3, 3, 4), ints(-3, 3, 5), ints(-4, 4, 2, 1)]]),
    Row("let mut y = a; y[:, b] = c; y", lambda a, b, c: ref.assigned(a, np.s_[:, b], c), [[(2, 3), ints(-3, 3, 5), (5,)], [(2, 3, 2), ints(0, 3), ()]], python="assigned(a, s_[:, b], c)"),
    Row("let mut y = a; y[1:, ::2] = b; y", lambda a, b: ref.assigned(a, np.s_[1:, ::2], b), [[(3, 5), (3,)], [(1, 2), ()]], python="assigned(a, s_[1:, ::2], b)"),
    # Element by element
    Row("add(a, b)", np.add, TWO + WHOLE),
    Row("sub(a, b)", np.subtract, TWO + WHOLE),
    Row("mul(a, b)", np.multiply, TWO + WHOLE),
    Row("div(a, b)", np.divide, DIVIDED),
    Row("a / b", lambda a, b: (a / b).astype(int), WHOLE, python="floor_divide(a - fmod(a, b), b)"),
    Row("a % b", np.fmod, DIVIDED + WHOLE, python="fmod(a, b)"),
    Row("mod(a, b)", np.mod, SIGNED),
    Row("fmod(a, b)", np.fmod, DIVIDED + WHOLE),
    Row("floor_div(a, b)", np.floor_divide, SIGNED),
    Row("lerp(a, b, c)", lambda a, b, c: a * (1 - c) + b * c, THREE),
    Row("cast(a * 3.0, i32) as F", lambda a: np.trunc(a * 3), ONE),
    Row("stop_gradient(floor(a))", np.floor, ONE),
    Row("sign(a)", np.sign, [*ONE, [ints(-2, 3, 9)]]),
    Row("square(a)", np.square, ONE),
    Row("reciprocal(a)", np.reciprocal, POSITIVE),
    Row("trunc(a)", np.trunc, ONE),
    Row("atan(a)", np.arctan, ONE),
    Row("isnan(sqrt(a))", lambda a: a < 0, ONE),
    Row("isinf(1.0 / floor(a))", lambda a: np.floor(a) == 0, ONE),
    Row("isfinite(log(a))", lambda a: a > 0, ONE),
    Row("pow(a, b)", np.power, [[positive(3, 1), (5,)], [positive(0), ()], *WHOLE]),
    Row("a ** 2", lambda a: a**2, ONE),
    Row("a ** 3", lambda a: a**3, ONE),
    Row("a ** 4", lambda a: a**4, ONE),
    Row("a ** 5", lambda a: a**5, ONE),
    Row("a ** -1", lambda a: a**-1, POSITIVE),
    Row("a ** 0.5", lambda a: a**0.5, POSITIVE),
    Row("a ** 0", lambda a: a**0, POSITIVE),
    Row("a ** 1", lambda a: a**1, POSITIVE),
    Row("neg(a)", np.negative, ONE),
    Row("abs(a)", np.abs, ONE),
    Row("sqrt(a)", np.sqrt, POSITIVE),
    Row("rsqrt(a)", lambda a: a**-0.5, POSITIVE),
    Row("exp(a)", np.exp, ONE),
    Row("expm1(a)", np.expm1, ONE),
    Row("log(a)", np.log, POSITIVE),
    Row("log1p(a)", np.log1p, POSITIVE),
    Row("sin(a)", np.sin, ONE),
    Row("cos(a)", np.cos, ONE),
    Row("tan(a / 2.0)", lambda a: np.tan(a / 2), ONE),
    Row("tanh(a)", np.tanh, ONE),
    Row("sinh(a)", np.sinh, ONE),
    Row("cosh(a)", np.cosh, ONE),
    Row("asin(a / 4.0)", lambda a: np.arcsin(a / 4), ONE),
    Row("acos(a / 4.0)", lambda a: np.arccos(a / 4), ONE),
    Row("asinh(a)", np.arcsinh, ONE),
    Row("acosh(a + 1.0)", lambda a: np.arccosh(a + 1), POSITIVE),
    Row("atanh(a / 4.0)", lambda a: np.arctanh(a / 4), ONE),
    Row("deg2rad(a)", np.deg2rad, ONE),
    Row("rad2deg(a / 64.0)", lambda a: np.rad2deg(a / 64), ONE),
    Row("exp2(a)", np.exp2, ONE),
    Row("log2(a)", np.log2, POSITIVE),
    Row("log10(a)", np.log10, POSITIVE),
    Row("logaddexp(a, b)", np.logaddexp, TWO),
    Row("erf(a)", ref.erf, ONE),
    Row("sigmoid(a)", ref.sigmoid, ONE),
    Row("floor(a)", np.floor, ONE),
    Row("ceil(a)", np.ceil, ONE),
    Row("round(a)", np.round, ONE),
    Row("minimum(a, b)", np.minimum, TWO + WHOLE),
    Row("maximum(a, b)", np.maximum, TWO + WHOLE),
    Row("clamp(a, b, c)", np.clip, THREE),
    Row("fma(a, b, c)", lambda a, b, c: a * b + c, THREE),
    Row("where(a, b, c)", np.where, [[bools(3, 1), (5,), (2, 1, 1)], [bools(), (0,), ()]]),
    Row("(a < b) || (a >= 1.0 && !(b > a))", lambda a, b: (a < b) | (a >= 1), TWO, python="(a < b) | ((a >= 1.0) & ~(b > a))"),
    Row("eq(a, b)", np.equal, TWO + WHOLE),
    Row("ne(a, b)", np.not_equal, TWO + WHOLE),
    Row("lt(a, b)", np.less, TWO + WHOLE),
    Row("le(a, b)", np.less_equal, TWO + WHOLE),
    Row("gt(a, b)", np.greater, TWO + WHOLE),
    Row("ge(a, b)", np.greater_equal, TWO + WHOLE),
    Row("logical_and(a, b)", np.logical_and, SOME_ZERO),
    Row("logical_or(a, b)", np.logical_or, SOME_ZERO),
    Row("logical_xor(a, b)", np.logical_xor, SOME_ZERO),
    Row("bitwise_and(a, b)", np.bitwise_and, WHOLE),
    Row("bitwise_or(a, b)", np.bitwise_or, WHOLE),
    Row("bitwise_xor(a, b)", np.bitwise_xor, WHOLE),
    Row("left_shift(a, b)", np.left_shift, WHOLE),
    Row("right_shift(a, b)", np.right_shift, WHOLE),
    Row("logical_not(a)", np.logical_not, [[ints(-1, 2, 9)], [bools(9)]]),
    Row("invert(a)", np.invert, [[ints(-9, 9, 9)], [bools(9)]]),
    Row("relu(a)", lambda a: np.maximum(a, 0), ONE),
    Row("leaky_relu(a, b)", lambda a, b: np.where(a > 0, a, a * b), [[(3, 5), ()]]),
    Row("gelu(a)", lambda a: a * (1 + ref.erf(a / 2**0.5)) / 2, ONE),
    Row('gelu(a, approximate="tanh")', lambda a: a * ref.sigmoid(2 * (2 / np.pi) ** 0.5 * (a + 0.044715 * a**3)), ONE),
    Row("silu(a)", lambda a: a * ref.sigmoid(a), ONE),
    Row("mish(a)", lambda a: a * np.tanh(np.logaddexp(a, 0)), ONE),
    Row("elu(a, 0.5)", lambda a: np.where(a > 0, a, 0.5 * np.expm1(a)), ONE),
    Row("celu(a, 0.5)", lambda a: np.where(a > 0, a, 0.5 * np.expm1(2 * a)), ONE),
    Row("selu(a)", lambda a: 1.0507009873554805 * np.where(a > 0, a, 1.6732632423543772 * np.expm1(a)), ONE),
    Row("softsign(a)", lambda a: a / (1 + abs(a)), ONE),
    Row("hard_sigmoid(a * 2.0)", lambda a: np.clip(a / 3 + 0.5, 0, 1), ONE),
    Row("hard_swish(a * 2.0)", lambda a: 2 * a * np.clip(a / 3 + 0.5, 0, 1), ONE),
    Row("clamp(a, max=b)", np.minimum, TWO),
    Row("softplus(a)", lambda a: np.logaddexp(a, 0), ONE),
    Row("fast_exp(a)", np.exp, ONE, 1e-3),
    # Reductions
    Row("sum(a)", np.sum, [*ONE, [bools(9)], [ints(-9, 9, 9)]]),
    Row("sum(a, axis=[0, -1], keepdims=true)", lambda a: a.sum((0, 2), keepdims=True), CUBE),
    Row("sum(a, 1)", lambda a: a.sum(1), CUBE),
    Row("mean(a, axis=[2, 0])", lambda a: a.mean((0, 2)), CUBE),
    Row("mean(a) as F", np.mean, [[bools(8)], [ints(-9, 9, 2, 4)]], python="astype(astype(mean(a), f32), F)"),
    Row("max(a, axis=[0, 2])", lambda a: a.max((0, 2)), CUBE),
    Row("min(a, axis=-1, keepdims=true)", lambda a: a.min(-1, keepdims=True), CUBE),
    Row("prod(a, axis=1)", lambda a: a.prod(1), [[(2, 7, 3)], [(3, 1)], [(2, 0)]]),
    Row("prod(a, axes=[])", np.prod, [[(2, 3)], [()]], python="prod(a)"),
    Row("argmax(a) as i64", np.argmax, [*FULL_CUBE, [()]]),
    Row("argmin(a, axis=0) as i64", lambda a: a.argmin(0), [*CUBE, [ints(0, 2, 5, 3)]]),
    Row("cumsum(a, axis=1)", lambda a: a.cumsum(1), CUBE),
    Row("cumsum(a, axis=0, reverse=true)", lambda a: a[::-1].cumsum(0)[::-1], CUBE),
    Row("any(a, 1)", lambda a: a.any(1), [[bools(9, 2)], [bools(2, 0)]]),
    Row("all(a, 1)", lambda a: a.all(1), [[bools(9, 2)], [bools(2, 0)]]),
    Row("logsumexp(a, 1)", lambda a: np.log(np.exp(a).sum(1)), FULL_CUBE),
    Row("var(a, 0, ddof=1)", lambda a: a.var(0, ddof=1), [[(4, 3)]]),
    Row("std(a)", np.std, [[(4, 3)]]),
    Row("norm(a)", np.linalg.norm, FULL_CUBE),
    Row("norm(a, 1, axis=1)", lambda a: np.linalg.norm(a, 1, 1), CUBE),
    Row("norm(a, INFINITY)", lambda a: abs(a).max(), [[(5,)]]),
    Row("argsort(a, axis=0) as i64", lambda a: a.argsort(0, stable=True), [[ints(0, 3, 9, 2)]]),
    Row("sort(a, axis=1)", lambda a: np.sort(a, 1), [[(2, 7, 3)], [(2, 0)]]),
    Row("nonzero(a > 0.0).1 as i64", lambda a: np.nonzero(a > 0)[1], [[(3, 5)], [(0, 2)]]),
    Row("flatnonzero(a > 0.0) as i64", lambda a: np.flatnonzero(a > 0), [[(3, 5)], [()]]),
    Row("argwhere(a > 0.0) as i64", lambda a: np.argwhere(a > 0), [[(2, 3, 4)], [(0, 2)], [()]]),
    Row("compress(a > 0.0, b, 1)", lambda a, b: np.compress(a > 0, b, 1), [[(7,), (2, 7)]]),
    Row("unique(a)", np.unique, [[ints(0, 5, 4, 6)], [ints(0, 5, 0)]]),
    Row("unique(a, 0)", lambda a: np.unique(a, axis=0), [[ints(0, 2, 20, 3)]]),
    Row("unique_all(a).3 as i64", lambda a: np.unique_counts(a).counts, [[ints(0, 5, 30)]]),
    Row("nms(a, b, 0.1) as i64", lambda a, b: ref.nms(a, b, 0.1), [[(40, 4), (40,)], [(0, 4), (0,)]]),
    Row("top_k(a, 2).0", lambda a: -np.sort(-a)[..., :2], [[(3, 5)], [(0, 2)]]),
    Row("top_k(a, 3).1 as i64", lambda a: np.argsort(-a, stable=True)[:3], [[ints(0, 3, 9)]]),
    Row("quantize(a as f32).0 as i64", lambda a: np.int64(np.round(np.float32(a) / (np.float32(abs(a).max(-1, keepdims=True)) / 127))), [[ints(-99, 99, 3, 8)]], python="astype(quantize(astype(a, f32))[0], i64)"),
    Row("dequantize(a as i8, b as f32) as i64", lambda a, b: a * b, [[ints(-99, 99, 3, 8), ints(1, 9, 3, 1)]], python="astype(dequantize(astype(a, int8), astype(b, f32)), i64)"),
    Row('quantized_matmul(a as f32, b as i8, ones([5, 1]), activations="float") as i64', lambda a, b: a @ b.T, [[ints(-9, 9, 3, 8), ints(-99, 99, 5, 8)]], python='astype(quantized_matmul(astype(a, f32), astype(b, int8), ones([5, 1]), activations="float"), i64)'),
    # Special functions
    Row("atan2(a, b)", np.arctan2, TWO),
    Row("hypot(a, b)", np.hypot, TWO),
    Row("cbrt(a)", np.cbrt, [*POSITIVE, [negative(5)]]),
    Row("erfc(a * 2.0)", lambda a: special.erfc(a * 2), ONE),
    Row("lgamma(a ** 4)", lambda a: special.gammaln(a**4), POSITIVE),
    Row("lgamma(a / 3.0 - 1.0)", lambda a: special.gammaln(a / 3 - 1), [[positive(9)], [negative(9)]]),
    Row("logit(a / 2.5)", lambda a: special.logit(a / 2.5), POSITIVE),
    Row("xlogy(a, b)", special.xlogy, DIVIDED),
    Row("sinc(a ** 3)", lambda a: np.sinc(a**3), ONE),
    Row("signbit(a)", np.signbit, [*ONE, [ints(-2, 3, 9)]]),
    Row("copysign(a, b)", np.copysign, TWO),
    Row("nextafter(a, b)", np.nextafter, TWO),
    Row("fmax(sqrt(a), b)", lambda a, b: np.fmax(root(a), b), TWO),
    Row("fmin(a, sqrt(b))", lambda a, b: np.fmin(a, root(b)), TWO),
    Row("nan_to_num(sqrt(a), 3.0)", lambda a: np.nan_to_num(root(a), nan=3), ONE),
    Row("isclose(a, b, 0.5, 0.25)", lambda a, b: np.isclose(a, b, 0.5, 0.25), TWO),
    Row("allclose(a, b, atol=3.0)", lambda a, b: np.allclose(a, b, atol=3), TWO),
    # Sequences
    Row("cumprod(a, 1)", lambda a: a.cumprod(1), [*CUBE, [ints(-3, 4, 2, 5)]]),
    Row("cummax(a, -1)", lambda a: np.maximum.accumulate(a, -1), [*CUBE, [ints(-9, 9, 7)]]),
    Row("cummin(a)", lambda a: np.minimum.accumulate(a.ravel()), ONE),
    Row("roll(a, -7, 1)", lambda a: np.roll(a, -7, 1), CUBE),
    Row("roll(a, b)", np.roll, [[(3, 2), ints(-9, 9)], [(0,), ints(-9, 9)]]),
    Row("diff(a, 2)", lambda a: np.diff(a, 2), [*CUBE, [bools(9)]]),
    Row("gradient(a, b, axis=0)", lambda a, b: np.gradient(a, b, axis=0), [[(5, 2), positive()], [(2,), positive()]]),
    Row("gradient(a, cumsum(b), axis=1, edge_order=2)", lambda a, b: np.gradient(a, b.cumsum(), axis=1, edge_order=2), [[(2, 5), positive(5)]]),
    Row("trapezoid(a, b)", np.trapezoid, [[(2, 5), (5,)], [(2, 3), (2, 3)], [(1,), (1,)]]),
    Row("convolve(a, b)", np.convolve, [[(7,), (3,)], [(14,), (15,)], [ints(-9, 9, 7), ints(-9, 9, 2)]]),
    Row('correlate(a, b, "same")', lambda a, b: np.correlate(a, b, "same"), [[(7,), (4,)], [(4,), (7,)]]),
    Row("polyval(a, b)", np.polyval, [[(4,), (2, 3)], [(0,), (3,)]]),
    # Statistics
    Row("median(a, [2, 0])", lambda a: np.median(a, (0, 2)), [*FULL_CUBE, [(2, 2, 3)]]),
    Row("quantile(a, b / 2.5, 1)", lambda a, b: np.quantile(a, b / 2.5, 1), [[(2, 6), positive(3)], [(2, 1), positive()]]),
    Row('percentile(a, 30.0, method="higher", keepdims=true)', lambda a: np.percentile(a, 30, method="higher", keepdims=True), FULL_CUBE),
    Row("cov(a, rowvar=false, aweights=b)", lambda a, b: np.cov(a, rowvar=False, aweights=b), [[(6, 3), positive(6)]]),
    Row("cov(a)", np.cov, [[(3, 6)], [(5,)]]),
    Row("corrcoef(a)", np.corrcoef, [[(3, 6)]]),
    Row("nansum(sqrt(a), 1)", lambda a: np.nansum(root(a), 1), CUBE),
    Row("nanprod(sqrt(a), 1)", lambda a: np.nanprod(root(a), 1), CUBE),
    Row("nanmean(sqrt(a), 1)", lambda a: np.nanmean(root(a), 1), WIDE),
    Row("nanvar(sqrt(a), 1, ddof=1)", lambda a: np.nanvar(root(a), 1, ddof=1), WIDE),
    Row("nanstd(sqrt(a))", lambda a: np.nanstd(root(a)), WIDE),
    Row("nanmax(sqrt(a), 1)", lambda a: np.nanmax(root(a), 1), WIDE),
    Row("nanmin(sqrt(a))", lambda a: np.nanmin(root(a)), WIDE),
    Row("nanargmax(sqrt(a), 1) as i64", lambda a: np.nanargmax(root(a), 1), WIDE),
    Row("nanargmin(sqrt(a)) as i64", lambda a: np.nanargmin(root(a)), WIDE),
    Row("nanmedian(sqrt(a), 1)", lambda a: np.nanmedian(root(a), 1), WIDE),
    Row("nanquantile(sqrt(a), 0.3, 1)", lambda a: np.nanquantile(root(a), 0.3, 1), WIDE),
    Row("nanpercentile(sqrt(a), 70.0)", lambda a: np.nanpercentile(root(a), 70), WIDE),
    # Searching and counting
    Row("searchsorted(sort(a), b) as i64", lambda a, b: np.searchsorted(np.sort(a), b), [[(11,), (2, 5)], [(0,), (3,)], [ints(0, 4, 8), ints(-1, 5, 9)]]),
    Row("isin(a, b)", np.isin, [[ints(0, 9, 3, 5), ints(0, 9, 4)], [ints(0, 2, 5), ints(0, 9, 0)]]),
    Row("interp(a * 3.0, cumsum(b) - 3.0, c)", lambda a, b, c: np.interp(a * 3, b.cumsum() - 3, c), [[(3, 5), positive(5), (5,)], [(4,), positive(1), (1,)]]),
    Row("bincount(a, b, length=6)", lambda a, b: np.bincount(a, b, 6), [[ints(0, 6, 9), (9,)]]),
    Row("histogram(a, cumsum(b) - 3.0, c)", lambda a, b, c: np.histogram(a, b.cumsum() - 3, weights=c)[0], [[(3, 5), positive(5), (3, 5)]], python="histogram(a, cumsum(b) - 3.0, weights=c)[0]"),
    # Diagonals
    Row("diagonal(a, -1, 2, 0)", lambda a: np.diagonal(a, -1, 2, 0), CUBE),
    Row("diag(a, 1)", lambda a: np.diag(a, 1), [[(3,)], [(3, 5)], [(0,)]]),
    Row("trace(a)", np.trace, CUBE),
    Row("cross(a, b)", np.cross, [[(2, 3), (3,)], [ints(-9, 9, 3), ints(-9, 9, 3)]]),
    Row("kron(a, b)", np.kron, [[(2, 3), (3, 2)], [(2,), (2, 0)]]),
    Row("norm(a, 3.0, axis=1)", lambda a: np.linalg.norm(a, 3, 1), FULL_CUBE),
    Row("norm(a, 1, axis=[2, 0])", lambda a: np.linalg.norm(a, 1, (2, 0)), FULL_CUBE),
    # Linear algebra
    Row("matmul(a, b)", np.matmul, [[(3, 5), (5, 7)], [(2, 1, 3, 2), (3, 2, 1)], [(2, 3, 2), (2, 4)], [(3, 2), (2, 2, 1)], [(3, 0), (0, 2)], [(0, 3), (3, 2)]]),
    Row("a @ b", np.matmul, [[(5,), (5,)], [(3,), (2, 3, 4)], [(4, 3), (3,)], [ints(-9, 9, 3, 2), ints(-9, 9, 2, 3)]]),
    Row("dot(a, b)", np.dot, [[(5,), (5,)], [(0,), (0,)], [(2, 3), (2, 3, 4)]]),
    Row("outer(a, b)", np.outer, TWO),
    Row('einsum("bij,bkj->bki", a, b)', lambda a, b: np.einsum("bij,bkj->bki", a, b), [[(2, 3, 4), (2, 5, 4)], [(1, 3, 0), (2, 1, 0)]]),
    Row('einsum("...ii,j,j", a, b, c)', lambda *x: np.einsum("...ii,j,j", *x), [[(2, 3, 3), (4,), (4,)]]),
    Row('einsum("i,ij->ji", a, b)', lambda a, b: np.einsum("i,ij->ji", a, b), [[(3,), (3, 2)], [bools(3), bools(3, 2)]]),
    # Networks
    Row("conv2d(a, b)", ref.conv2d, CONV),
    Row("conv2d(a, b, strides=[2, 3], padding=Same)", lambda a, b: ref.conv2d(a, b, strides=(2, 3), pads=[(1, 1), (0, 1)]), [[(2, 7, 7, 2), (3, 2, 2, 3)]]),
    Row("conv2d(a, b, strides=[2, 4], dilations=[3, 2], padding=Custom([[4, 0], [1, 5]]))", lambda a, b: ref.conv2d(a, b, strides=(2, 4), dilations=(3, 2), pads=[(4, 0), (1, 5)]), CONV),
    Row("conv2d(a, b, strides=[2, 1], groups=2)", lambda a, b: ref.conv2d(a, b, 2, strides=(2, 1)), [[IMAGE, (3, 3, 2, 6)], [(1, 4, 3, 2), (1, 1, 1, 2)]]),
    Row("conv2d(a, b, strides=[5, 4], dilations=[1, 2], padding=Custom([[2, 1], [1, 0]]), groups=2)", lambda a, b: ref.conv2d(a, b, 2, strides=(5, 4), dilations=(1, 2), pads=[(2, 1), (1, 0)]), [[(2, 12, 11, 4), (6, 3, 2, 2)]]),
    Row("maxpool2d(a, 2)", lambda a: ref.windows(a, (2, 2), (2, 2)).max((3, 4)), POOL),
    Row("maxpool2d(a, [3, 2], strides=[2, 1], padding=Same)", lambda a: ref.windows(a, (3, 2), (2, 1), [(1, 1), (0, 1)], fill=-np.inf).max((3, 4)), POOL),
    Row("avgpool2d(a, 2)", lambda a: ref.windows(a, (2, 2), (2, 2)).mean((3, 4)), POOL),
    Row("max_pool(a, 2)", lambda a: a[:, :6].reshape(2, 3, 2, 3).max(2), [[(2, 7, 3)]]),
    Row("avg_pool(a, 2)", lambda a: a.reshape(1, 2, 2, 1, 2, 2, 2, 3).mean((2, 4, 6)), [[(1, 4, 2, 4, 3)]]),
    Row("conv(a, b, 2, 1, bias=c)", lambda a, b, c: ref.conv(a, b, 2, 1) + c, [[(2, 7, 2), (3, 2, 3), (3,)], [(1, 4, 3, 4, 2), (2, 3, 2, 2, 1), (1,)]]),
    Row("conv_transpose(a, b, 2, 1, output_padding=1)", lambda a, b: ref.conv_transpose(a, b, 2, 1, 0), [[(2, 4, 2), (3, 3, 2)], [(1, 3, 2, 2), (3, 2, 1, 2)], [(1, 2, 2, 2, 1), (2, 3, 2, 2, 1)]]),
    Row("conv_transpose(a, b, 2, Same)", lambda a, b: ref.conv_transpose(a, b, 2, 1, 2), [[(2, 4, 2), (5, 3, 2)]]),
    Row("resize(a, scale=2)", lambda a: a.repeat(2, 1).repeat(2, 2), [[(2, 3, 2, 2)]]),
    Row('resize(a, 7, mode="linear")', lambda a: ref.resize_line(a, 7), [[(2, 3, 2)], [(1, 9, 1)]]),
    Row('resize(a, 7, mode="linear", align_corners=true)', lambda a: ref.resize_line(a, 7, True), [[(2, 3, 2)]]),
    Row("avgpool2d(a, [3, 2], strides=[2, 1], padding=Same)", lambda a: np.nanmean(ref.windows(a, (3, 2), (2, 1), [(1, 1), (0, 1)], fill=np.nan), (3, 4)), POOL),
    Row("softmax(a, axis=1)", lambda a: ref.softmax(a, 1), CUBE),
    Row("log_softmax(a)", lambda a: np.log(ref.softmax(a)), CUBE),
    Row("log_softmax(a, precise=true)", lambda a: np.log(ref.softmax(a)), CUBE),
    Row("group_norm(a, 2, b, c)", lambda a, b, c: ref.normalize(a.reshape(2, 3, 2, 3), (1, 3)).reshape(a.shape) * b + c, [[(2, 3, 6), (6,), (6,)]]),
    Row("instance_norm(a, b, axis=1)", lambda a, b: ref.normalize(a, (2, 3)) * b[:, None, None], [[(2, 3, 2, 4), (3,)]]),
    Row("layer_norm(a, b, c)", lambda a, b, c: ref.normalize(a, -1) * b + c, [[(3, 5), (5,), (5,)], [(0, 5), (5,), (5,)]]),
    Row("rms_norm(a, b)", lambda a, b: a * b / np.sqrt((a * a).mean(-1, keepdims=True) + 1e-5), [[(3, 5), (5,)]]),
    Row("batch_norm(a, b, c)", lambda a, b, c: ref.normalize(a, (0, 1)) * b + c, [[(3, 2, 5), (5,), (5,)]]),
    Row("batch_norm(a, b, c, d, e)", lambda a, b, c, d, e: (a - d) / np.sqrt(e + 1e-5) * b + c, [[(3, 5), (5,), (5,), (5,), positive(5)]]),
    Row("dropout(a, 0.25, seed=3)", lambda a: a * (ref.uniform(3, a.shape) >= 0.25) / 0.75, ONE),
    Row("attention(a, b, c)", ref.attention, [[(2, 3, 4), (5, 4), (2, 5, 3)], [(0, 4), (5, 4), (5, 3)]]),
    Row("attention(a, b, c, causal=true)", lambda a, b, c: ref.attention(a, b, c, np.tri(3) > 0), [[(3, 4), (3, 4), (3, 2)]]),
    Row("attention(a, b, c, mask=d || eye(3, 4) > 0.0)", lambda a, b, c, d: ref.attention(a, b, c, d | (np.eye(3, 4) > 0)), [[(3, 2), (4, 2), (4, 2), bools(3, 4)]], python="attention(a, b, c, d | (eye(3, 4) > 0))"),
    Row("attention(a, b, c, mask=d)", lambda a, b, c, d: ref.attention(a, b, c, np.tri(3, 4) > 0), [[(3, 2), (4, 2), (4, 2), Arg((3, 4), lambda _, size: np.broadcast_to(np.tri(3, 4) > 0, size))]]),
    Row("attention(a, b, c, causal=true, offset=d)", lambda a, b, c, d: ref.attention(a, b.repeat(2, 1), c.repeat(2, 1), np.tri(2, 5, d) > 0), [[(1, 4, 2, 3), (1, 2, 5, 3), (1, 2, 5, 2), ints(0, 4)]]),
    Row("attention(a, b, c, causal=true, window=2)", lambda a, b, c: ref.attention(a, b, c, np.tri(4) > np.tri(4, 4, -2)), [[(4, 3), (4, 3), (4, 2)]]),
    Row("attention(a, b, c, scale=1.0, softcap=1.5)", lambda a, b, c: ref.softmax(1.5 * np.tanh(a @ b.T / 1.5)) @ c, [[(2, 3), (4, 3), (4, 2)]]),
    Row("paged_attention(a as f32, b as f32, c as f32, d, e, 0.1, 9) as i64", lambda *x: ref.paged_attention(*x, 0.1, 9).astype(int), [[ints(-3, 3, 3, 2, 4), ints(-3, 3, 3, 1, 4, 16), ints(-99, 99, 3, 1, 16, 4), ints(0, 3, 3, 2), ints(1, 32, 3)]], python="astype(paged_attention(astype(a, f32), astype(b, f32), astype(c, f32), d, e, 0.1, 9), i64)"),
    Row("write_pages(zeros([3, 1, 2, 16]), zeros([3, 1, 16, 2]), a as f32, a as f32, b, c).0 as i64", lambda a, b, c: ref.written_keys((3, 1, 2, 16), a, b, c), [[ints(-9, 9, 4, 1, 2), ints(0, 3, 4, 2), ints(0, 32, 4)]], python="astype(write_pages(zeros([3, 1, 2, 16]), zeros([3, 1, 16, 2]), astype(a, f32), astype(a, f32), b, c)[0], i64)"),
    Row("rotary_embedding(a, cos(b), sin(b))", ref.rotated, [[(2, 3, 4), (3, 2)], [(3, 7), (3, 2)]]),
    Row("rotary_embedding(a, cos(b), sin(b), true)", lambda a, b: ref.rotated(a, b, True), [[(2, 3, 6), (3, 2)]]),
    Row("rnn(a, b, c, reverse=true, lengths=d).0", ref.rnn, [[(4, 3, 2), (2, 3), (3, 3), ints(0, 5, 3)]]),
    Row("gru(a, b, c, d, e).0", lambda *x: ref.gru(*x)[0], [[(4, 2, 3), (3, 6), (2, 6), (6,), (6,)], [(0, 3), (3, 6), (2, 6), (6,), (6,)]]),
    Row("gru(a, b, c, h0=d, batch_first=true, reverse=true).0", lambda a, b, c, d: ref.gru(a.swapaxes(0, 1)[::-1], b, c, h=d)[0][::-1].swapaxes(0, 1), [[(2, 3, 3), (3, 6), (2, 6), (2, 2)]]),
    Row("gru(a, b, c, d, e, linear_before_reset=false).1", lambda *x: ref.gru(*x, resets_first=True)[1], [[(4, 3), (3, 6), (2, 6), (6,), (6,)]]),
    Row("lstm(a, b, c, h0=d, c0=e).2", lambda a, b, c, d, e: ref.lstm(a, b, c, h=d, c=e)[2], [[(3, 3), (3, 8), (2, 8), (2,), (2,)]]),
    Row("lstm(a, b, c, d, e).0", lambda *x: ref.lstm(*x)[0], [[(4, 2, 3), (3, 8), (2, 8), (8,), (8,)]]),
    Row("cross_entropy(a, b)", ref.cross_entropy, [[(3, 5), ints(0, 5, 3)], [(5,), ints(0, 5)], [(3, 5), positive(3, 5)]]),
    Row("mse(a, b)", lambda a, b: np.mean((a - b) ** 2), [[(3, 5), (3, 5)], [(3,), ()]]),
    Row("nll_loss(a, b, weight=c)", lambda a, b, c: -np.average(a[range(3), b], weights=c[b]), [[(3, 5), ints(0, 5, 3), positive(5)]]),
    Row("cross_entropy(a, b, label_smoothing=0.2)", lambda a, b: ref.cross_entropy(a, np.eye(5)[b] * 0.8 + 0.04), [[(3, 5), ints(0, 5, 3)]]),
]
# fmt: on


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.expression)
def test_op(row):
    for case in row.cases:
        check_case(row, case)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.expression)
def test_open_extents_change_no_bit(row):
    for case in row.cases:
        check_open_extents(row, case)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.expression)
def test_python_gives_the_same_bits(row):
    for case in row.cases:
        for dtype in ("float16", "float32", "float64"):
            check_python_bits(row, case, dtype)


@pytest.mark.parametrize("name", [name for name, schema in SCHEMAS.items() if schema.family])
def test_every_op_has_a_row(name):
    assert {row.expression.partition("(")[0] for row in ROWS} & set(SCHEMAS[name].names)


def test_the_stubs_and_the_reference_page_are_current():
    execute(sys.executable, ROOT / "tools/describe_ops.py", "--check")
