"""Each function of `flow`, and NumPy's own on traced values, against float64 NumPy and SciPy."""

import re

import mindc
import numpy as np
import pytest
from array_checks import close, normal, same
from mindc import flow
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

X, Y = normal(3, 4), normal(3, 4, seed=1)
UNARY = {
    **{
        name: getattr(np, name)
        for name in ["abs", "sign", "square", "reciprocal", "exp", "expm1", "sin", "cos"]
    },
    **{
        name: getattr(np, name)
        for name in ["tan", "tanh", "floor", "ceil", "round", "trunc", "isnan", "isinf"]
    },
    **{name: getattr(special, name) for name in ("erf", "logsumexp")},
    "neg": np.negative,
    "atan": np.arctan,
    "isfinite": np.isfinite,
    "sigmoid": special.expit,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "silu": lambda x: x * special.expit(x),
    "gelu": lambda x: x * special.ndtr(x),
    "softmax": lambda x: special.softmax(x, -1),
    "log_softmax": lambda x: special.log_softmax(x, -1),
    "layer_norm": lambda x: (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5),
    "rms_norm": lambda x: x / np.sqrt((x * x).mean(1)[:, None] + 1e-5),
    "batch_norm": lambda x: (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5),
    "reduce_sum": np.sum,
    "flatten": np.ravel,
    "contiguous": np.copy,
}
NUMPY_CODE = """
np.sqrt(abs(x)); np.log(x * x); np.log1p(y * y); 2**x; (+x) ** 3; x // y; x % y
np.exp2(x); np.log2(x * x); np.log10(y * y); np.sinh(x); np.cosh(x); np.logaddexp(x, y)
np.arcsin(x / 4); np.arccos(x / 4); np.arctanh(x / 4); np.deg2rad(x); np.rad2deg(y / 99)
np.clip(x, -0.5, 0.5); x.clip(min=0); np.clip(x, None, y); np.round(x, 1); np.fmod(x, y)
np.logical_xor(x > 0, np.logical_not(y > 0)); np.isclose(x, y, atol=0.5)
np.mean(x, 0); np.std(x, axis=0, ddof=1); np.var(x, 0); np.amax(x, 0); np.add.reduce(x)
np.average(x, 1, weights=y[0] ** 2); np.linalg.norm(x, axis=1); np.linalg.norm(x[0], 1)
np.cumsum(x, 1); np.sort(x); np.argsort(y, 0, "stable"); np.roll(x, 1, 1)
np.concatenate([x, y], 1)[:, ::2]; np.stack([x, y], 2)[..., 1]; np.split(x, 2, 1)[1][:, :1]
np.vstack([x, y[0]]); np.hstack([x.T, y.T[:, :1]]); np.column_stack([x[0], y.T])
np.tile(x, (2, 1, 2))
np.subtract.outer(x, y[0])
np.nan_to_num(np.where(x > 0, x, np.nan) + np.where(y > 0, y, -np.inf), nan=2, neginf=3)
np.repeat(x, [1, 0, 2], 0); np.repeat(x, 2)[:4]; np.take(x, [0, 5, -1, 2])
np.pad(x, ((1, 2), (0, 1)), constant_values=3); np.pad(x, ((2, 1), (1, 0)), "reflect")
np.tril(x, 1); np.triu(y); np.flip(x, 1); np.squeeze(np.expand_dims(x, (0, 2)))
np.moveaxis(x.reshape(2, 3, 2), 0, -1); np.transpose(y.reshape((2, 2, 3)), (2, 0, 1))
np.take_along_axis(x, np.argmax(y, 1, keepdims=True), 1); np.diff(x)
np.dot(x, y.T); x @ y.mT; np.inner(x, y); np.outer(x[:, 0], y[:, 1]); np.vdot(x, y)
np.diag(np.diag(x)); np.trace(x); np.tensordot(x, y, (1, 1)); np.einsum("ij,kj", x, y)
np.einsum("...i,...i->...", x, y); np.einsum("ii->i", x[:, :3])
np.einsum("ij,kj,k->i", x, y, x[:, 0])
np.full_like(x, 3) * np.ones_like(y) + np.zeros(np.shape(x)) + np.arange(x.shape[1]) + [1, 2, 3, 4]
x * (x > 0) + (x > 0) * 0.5 + x / np.sqrt(x.shape[-1]) + np.count_nonzero(y > 0).astype(x.dtype)
"""


@pytest.mark.parametrize("name", UNARY)
def test_one_argument(name):
    close(getattr(flow, name)(X), UNARY[name](X.astype(np.float64)))


@pytest.mark.parametrize("code", re.split("; |\n", NUMPY_CODE.strip()))
def test_numpy_code_runs_as_it_stands(code):
    function = eval(f"lambda x, y: {code}")
    expected = function(X.astype(np.float64), Y.astype(np.float64))
    close(flow.kernel(function)(X, Y), expected)
    close(function(flow.Bunch(X), flow.Bunch(Y)), expected)


def test_a_kernel_promotes_as_numpy_unless_its_own_arguments_differ():
    def function(x, y):
        return x * np.ones(4) + y + x / (y > 0).sum() * y + x.argmax() * y

    same(flow.kernel(function)(X, Y), function(X, Y))
    with pytest.raises(TypeError, match=r"sub.*f32\[3, 4\].*f64\[3, 4\]"):
        flow.kernel(lambda x, y: x * 2 - y)(X, Y.astype(np.float64))


def test_what_cannot_be_traced_still_works_on_bunches():
    same(np.i0(flow.Bunch(X)), np.i0(X))
    same(np.hypot(flow.Bunch(X), Y), np.hypot(X, Y))
    with pytest.raises(mindc.TracingError, match=r"test_functions.py:\d+: numpy.i0"):
        flow.kernel(lambda x: np.i0(x))(X)


def test_several_arguments():
    x, y = X.astype(np.float64), Y.astype(np.float64)
    same(flow.fma(X, Y, X), (x * y + x).astype(np.float32))
    close(flow.lerp(X, Y, 0.25), 0.75 * x + 0.25 * y)
    close(flow.rsqrt(X * X), 1 / abs(x))
    close(flow.fast_exp(X), np.exp(x), 1e-3)
    close(flow.mse(X, Y), ((x - y) ** 2).mean())
    close(flow.cross_entropy(X, [3, 0, 1], "none"), -special.log_softmax(x, 1)[range(3), [3, 0, 1]])
    scores = np.where(np.tri(3, dtype=bool), x @ y.T * 0.3, -np.inf)
    close(flow.attention(X, Y, X, causal=True, scale=0.3), special.softmax(scores, 1) @ x)
    values, positions = flow.top_k(X, 2)
    same(values, np.sort(X)[:, :1:-1])
    same(positions, np.argsort(-X)[:, :2])
    same(flow.slice(X, [1, 0], [3, 4], [1, 2]), X[1:, ::2])
    same(flow.index(X, -1, axis=1), X[:, -1])
    same(flow.gather(X, [[2], [0]]), X[[[2], [0]]])
    same(flow.index_add(flow.zeros(3), [2, 0, 2], 1), np.float32([1, 0, 2]))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        same(
            getattr(flow, name)(X.round(), Y.round()), getattr(X.round(), f"__{name}__")(Y.round())
        )


def test_making_arrays():
    same(flow.ones((2, 0)), np.ones((2, 0), np.float32))
    same(flow.full(2, 2.5, "float64"), np.full(2, 2.5))
    same(flow.eye(2, 3, 1), np.eye(2, 3, 1, np.float32))
    same(flow.arange(7, 0, -3), np.arange(7, 0, -3))
    same(flow.linspace(0, 1, 7), np.linspace(0, 1, 7, dtype=np.float32))
    same(flow.one_hot([2, 0], 3), np.eye(3, dtype=np.float32)[[2, 0]])


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda: flow.ones(2, "uint8") / 255, "float32"),
        (lambda: flow.ones(2, "int64") * 0.5, "float64"),
        (lambda: flow.ones(2, "int32") / flow.ones(2, "int32"), "float64"),
        (lambda: flow.ones(2, "bool") + 1, "int64"),
        (lambda: flow.ones(2) * np.float64(2), "float32"),
        (lambda: flow.ones(2) * np.ones(2), "float64"),
        (lambda: np.ones(2) * flow.ones(2), "float64"),
        (lambda: flow.add([1, 2], [3, 4]), "float32"),
        (lambda: flow.exp(1), "float32"),
        (lambda: flow.where(flow.ones(2), 1, 0), "int64"),
    ],
)
def test_mixed_dtypes(function, dtype):
    assert function().dtype == dtype


def test_convolution_and_pooling():
    image, w = normal(2, 7, 6, 3), normal(3, 2, 3, 4)
    padded = np.pad(image.astype(np.float64), ((0, 0), (1, 0), (2, 1), (0, 0)))
    patches = sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, :, :, :, ::2]
    result = flow.conv2d(image, w, (2, 1), [[1, 0], [2, 1]], dilations=[1, 2])
    close(result, np.einsum("nhwcij,ijco->nhwo", patches, w))
    assert flow.conv2d(image, w, padding="same").shape == (2, 7, 6, 4)
    patches = sliding_window_view(image, (3, 2), (1, 2))
    same(flow.maxpool2d(image, (3, 2)), patches[:, ::3, ::2].max((-1, -2)))
    close(flow.avgpool2d(image, (3, 2), 1), patches.mean((-1, -2)))


def test_recurrent_layers():
    xs, w, u, b = normal(5, 2, 3), normal(3, 16), normal(4, 16), normal(16)
    h = c = state = np.zeros((2, 4))
    for x in xs:
        i, f, g, o = np.split(x @ w + b + h @ u, 4, 1)
        c = special.expit(f) * c + special.expit(i) * np.tanh(g)
        h = special.expit(o) * np.tanh(c)
        seen, kept = np.split(x @ w[:, :12], 3, 1), np.split(state @ u[:, :12] + b[:12], 3, 1)
        reset, update = special.expit(seen[0] + kept[0]), special.expit(seen[1] + kept[1])
        state = (1 - update) * np.tanh(seen[2] + reset * kept[2]) + update * state
    outputs, hidden, cell = flow.lstm(xs, w, u, b)
    close([outputs[-1], hidden, cell], [h, h, c])
    close(flow.gru(xs, w[:, :12], u[:, :12], b_hidden=b[:12])[1], state)


def test_random_numbers_follow_their_seed():
    draws = flow.random_normal(20000, 2.0, seed=1)
    assert abs(draws.mean()) < 0.05 and abs(draws.std() - 2) < 0.05
    same(flow.randn(5, seed=1) * 2, draws[:5])
    uniform = flow.random_uniform(1000, 2, 3, seed=flow.fold_in(1, 2))
    assert 2 <= uniform.min() < 2.01 and 2.99 < uniform.max() <= 3
    assert set(flow.random_integers(99, -1, 2).tolist()) == {-1, 0, 1}
    assert sorted(flow.random_permutation(9).tolist()) == list(range(9))
    assert set(flow.dropout(flow.ones(99), 0.5).tolist()) == {0, 2}
    draw = flow.kernel(lambda: flow.randn(3))
    flow.seed(7)
    first, second = draw(), draw()
    assert (first != second).all()
    flow.seed(7)
    same([flow.randn(3), flow.randn(3)], [first, second])


def test_every_public_name_is_documented():
    functions = [getattr(flow, name) for name in flow.__all__]
    assert all(function.__doc__ for function in functions if callable(function))
