"""Each builtin hands its arguments, by position or by name, to the right operation."""

import numpy as np
import pytest
from conftest import run_mind
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

RANDOM = np.random.default_rng(0)
x = RANDOM.uniform(0.1, 2, (2, 3, 4))
image = RANDOM.normal(size=(1, 5, 6, 2))
w = RANDOM.normal(size=(2, 3, 2, 4))
m, v = x[0], x[1, 0]
s = x - 1


def run_all(expressions):
    source = f"""fn main(x: f64[2, 3, 4], image: f64[1, 5, 6, 2], w: f64[2, 3, 2, 4], k: i32) {{
        let m = x[0]; let v = x[1, 0]; let s = x - 1;
        ({", ".join(expressions)})
    }}"""
    return run_mind(source, {"x": x, "image": image, "w": w, "k": 1})


def conv(padding=((0, 0), (0, 0)), strides=(1, 1), dilation=1):
    padded = np.pad(image, ((0, 0), *padding, (0, 0)))
    windows = sliding_window_view(padded, (dilation + 1, 2 * dilation + 1), (1, 2))
    windows = windows[:, :: strides[0], :: strides[1], :, ::dilation, ::dilation]
    return np.einsum("nhwcij,ijco->nhwo", windows, w)


def pooled(size, stride):
    return sliding_window_view(image, (size, size), (1, 2))[:, ::stride, ::stride]


def normalized(axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def assigned(index, value):
    copy = x.copy()
    copy[index] = value
    return copy


def recurrent(has_cell):
    """One unit, whose gates' weights are the columns of m."""
    hidden = cell = 0.0
    outputs = []
    for row in m.T:
        from_input, from_hidden = row @ m, hidden * v
        gates = special.expit(from_input + from_hidden)
        if has_cell:
            cell = gates[1] * cell + gates[0] * np.tanh(from_input[2] + from_hidden[2])
            hidden = gates[3] * np.tanh(cell)
        else:
            new = np.tanh(from_input[2] + gates[0] * from_hidden[2])
            hidden = (1 - gates[1]) * new + gates[1] * hidden
        outputs.append([hidden])
    return outputs


SAME_AS_NUMPY = ["sqrt", "exp", "log", "log1p", "expm1", "sin", "cos", "tan", "tanh", "floor"]
SAME_AS_NUMPY += ["ceil", "round", "trunc", "square", "reciprocal", "sign", "isnan", "isfinite"]
REDUCTIONS = ["sum", "mean", "max", "min", "prod", "argmax", "argmin", "var", "std"]
COMPARE = ["max", "min"]
SCORES = m @ m.T / 2

CASES = {
    **{f"{name}(x)": getattr(np, name)(x) for name in SAME_AS_NUMPY},
    **{f"{name}(x)": getattr(np, name)(x) for name in REDUCTIONS},
    **{f"{name}(x, 1)": getattr(np, name)(x, 1) for name in REDUCTIONS if name not in COMPARE},
    "max(x, 1, true)": x.max(1, keepdims=True),
    "min(x, 1i32)": x.min(1),
    "max(x, [0, 1])": x.max((0, 1)),
    "min(x, (0, 1))": x.min((0, 1)),
    **{f"x.{name}(axis=-1)": getattr(np, name)(x, -1) for name in REDUCTIONS},
    "sum(x, axes=[0, 1], keepdims=true)": x.sum((0, 1), keepdims=True),
    "mean(x, axes=[])": x.mean(),
    "max(s, 0.0)": np.maximum(s, 0),
    "min(x, s)": s,
    "max(k, 3)": 3,
    "any(s > 0)": True,
    "all(s > 0)": False,
    "logsumexp(x, 2)": special.logsumexp(x, 2),
    "cumsum(x, 1)": x.cumsum(1),
    "cumsum(m)": m.cumsum(),
    "sort(x, axis=1, descending=true)": -np.sort(-x, 1),
    "argsort(x)": np.argsort(x),
    "top_k(x, 2).0": -np.sort(-x)[..., :2],
    "top_k(x, k=1, axis=0, largest=false).1": x.argmin(0)[None],
    "add(x, 1)": x + 1,
    "sub(2, x)": 2 - x,
    "mul(x, s)": x * s,
    "div(1, x)": 1 / x,
    "neg(x)": -x,
    "pow(x, v)": x**v,
    "abs(s)": abs(s),
    "rsqrt(x)": x**-0.5,
    "atan(x)": np.arctan(x),
    "erf(s)": special.erf(s),
    "sigmoid(s)": special.expit(s),
    "softplus(s)": np.logaddexp(0, s),
    "relu(s)": np.maximum(s, 0),
    "silu(s)": s * special.expit(s),
    "gelu(s)": s * special.ndtr(s),
    "leaky_relu(s)": np.maximum(s, 0.01 * s),
    "leaky_relu(s, alpha=0.2)": np.maximum(s, 0.2 * s),
    "abs(fast_exp(s) / exp(s) - 1) < 1e-3": np.full(x.shape, True),
    "minimum(x, v)": np.minimum(x, v),
    "maximum(1, x)": np.maximum(1, x),
    "clamp(x, 0.5, 1) + clamp(x, max=1)": x.clip(0.5, 1) + x.clip(max=1),
    "fma(x, v, 2)": x * v + 2,
    "lerp(x, v, 0.25)": 0.75 * x + 0.25 * v,
    "where(s > 0, x, 0) + where(s > 0, 0.1, 2)": np.where(s > 0, x + 0.1, 2),
    "mod(-7, 2)": 1,
    "floor_div(-7, 2)": -4,
    "ones([2])": [1, 1],
    "full([2], 3)": [3, 3],
    "full_like(v, 2)": [2] * 4,
    "ones_like(v)": [1] * 4,
    "zeros_like(v)": [0] * 4,
    "eye(2, 3)": np.eye(2, 3),
    "concat([arange(3), arange(1, 7, 2)])": [0, 1, 2, 1, 3, 5],
    "arange(0.0, 1.0, step=0.25)": [0, 0.25, 0.5, 0.75],
    "linspace(0, 1, 4, f64)": np.linspace(0, 1, 4),
    "one_hot([2, 0], 3)": np.eye(3)[[2, 0]],
    "[shape(x)[-1], x.shape[0], shape(x, 1), rank(x), size(x), len(x)]": [4, 2, 3, 3, 24, 2],
    "reshape(x, [-1, 6])": x.reshape(-1, 6),
    "x.reshape((4, 6)) + x.reshape(4, 6)": 2 * x.reshape(4, 6),
    "transpose(x) + x.T": 2 * x.T,
    "transpose(x, permutation=[1, 0, 2]) + transpose(x, axes=(1, 0, 2))": 2 * x.swapaxes(0, 1),
    "contiguous(transpose(x, 1, 2))": x.swapaxes(1, 2),
    "expand_dims(v, axes=[0, 2])": v[None, :, None],
    "squeeze(v[None, :, None], axes=[0])": v[:, None],
    "flatten(x)": x.ravel(),
    "flatten(x, 1)": x.reshape(2, 12),
    "concat([m, m], 1) + concat(m, m, axis=1)": 2 * np.hstack([m, m]),
    "stack((v, v * 2), axis=1)": np.stack([v, 2 * v], 1),
    "split(m, 2, axis=1).1": m[:, 2:],
    "pad(m, [[1, 0], [0, 2]], value=7)": np.pad(m, [[1, 0], [0, 2]], constant_values=7),
    'pad(v, 2, mode="reflect")': np.pad(v, 2, "reflect"),
    "flip(m, 0)": m[::-1],
    "tile(m, [1, 2])": np.tile(m, 2),
    "tril(m)": np.tril(m),
    "slice(x, [0, 1, 0], [1, 3, 4], [1, 1, 2])": x[:1, 1:3, ::2],
    "index(x, axis=1, i=2) + index(x, 1, k)": x[:, 2] + x[:, 1],
    "gather(x, [1, 0, 1])": x[[1, 0, 1]],
    "gather(x, [[2]], axis=1)": x.take([[2]], 1),
    "take_along_axis(m, [[0], [3], [1]], axis=1)": m[[0, 1, 2], [0, 3, 1]][:, None],
    "x[1, -1] + x[k][k] + x[k, 0, :]": x[1, -1] + x[1, 1] + x[1, 0],
    "x[:, 1:, ::2]": x[:, 1:, ::2],
    "x[::-1, ..2, 1..=2]": x[::-1, :2, 1:3],
    "x[0, k:k + 2, 2 * k:2 * (k + 1)]": x[0, 1:3, 2:4],
    "m[[0, 2], [1, 3]]": m[[0, 2], [1, 3]],
    "v[:, None]": v[:, None],
    "{ let mut y = x; y[k][2] = 5; y }": assigned((1, 2), 5),
    "{ let mut y = x; y[0, :, k] *= 2; y }": assigned((0, ..., 1), 2 * x[0, :, 1]),
    "{ let mut y = x; y[:, k:k + 2][0] = v; y }": assigned((0, slice(1, 3)), v),
    "dot(v, v)": v @ v,
    "matmul(x, m.T)": x @ m.T,
    "conv2d(image, w) + conv2d(image, w, strides=[1, 1], padding=Valid)": 2 * conv(),
    'conv2d(image, w, padding=Same) + conv2d(image, w, padding="same")': 2 * conv([(0, 1), (1, 1)]),
    "conv2d(image, w, padding=Padding::Custom([[1, 2], [0, 3]]))": conv([(1, 2), (0, 3)]),
    'conv2d(image, w, stride_h=2, stride_w=3, padding="valid")': conv(strides=(2, 3)),
    "conv2d(image, w, dilations=[2, 2])": conv(dilation=2),
    "conv2d(concat([image, image], 3), w, groups=2)": conv(),
    "maxpool2d(image)": pooled(2, 2).max((4, 5)),
    "maxpool2d(image, kernel=[3, 3], stride=[1, 1])": pooled(3, 1).max((4, 5)),
    "avgpool2d(image, 3, 2)": pooled(3, 2).mean((4, 5)),
    "softmax(x)": special.softmax(x, -1),
    "log_softmax(x, axis=1)": special.log_softmax(x, 1),
    "layer_norm(x, v, -v, eps=0.1)": normalized(2, 0.1) * v - v,
    "rms_norm(x)": x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5),
    "batch_norm(x)": normalized((0, 1)),
    "batch_norm(x, v, 2 * v, 3 * v, 4 * v)": (x - 3 * v) / np.sqrt(4 * v + 1e-5) * v + 2 * v,
    "dropout(x, 0.5, training=false)": x,
    "attention(m, m, 2 * m)": special.softmax(SCORES, 1) @ (2 * m),
    "attention(m, m, m, causal=true)[0]": m[0],
    "gru(m.T, m[:, :3], v[None, :3]).0": recurrent(has_cell=False),
    "lstm(m.T, m, v[None]).0": recurrent(has_cell=True),
    "cross_entropy(m, [0, 3, 1])": -special.log_softmax(m, 1)[[0, 1, 2], [0, 3, 1]].mean(),
    'mse(x, s) + mse(x, s, reduction="sum")': 25,
    # Gradients.
    "grad(|a| sum(a * a))(x) + grad(|a| sum(a * x), x)": 3 * x,
    "grad(grad(|a: f64| a ** 3))(0.1) + grad(tanh)(v[0])": 0.6 + 1 / np.cosh(v[0]) ** 2,
    "grad(|a, b| sum(a * b), argnums=1)(x, s) + grad(|a, b| sum(a * b))(x, s)": x + s,
    "{ let (y, g) = value_and_grad(|a| sum(a * a))(v); g + y }": 2 * v + v @ v,
    "{ let (g, aux) = grad(|a| (sum(a), a * 2), has_aux=true)(v); g + aux }": 1 + 2 * v,
    "{ let (y, back) = vjp(|a| m @ a)(v); back(y) }": m.T @ m @ v,
    "{ let loss = sum(x * v); backward(loss, v) }": x.sum((0, 1)),
    "{ let (a, b) = grad(sum(m * v), wrt=[m, v]); a[0] + b }": v + m.sum(0),
    "{ let a = 3.0; let b = [1.0, 2.0]; backward(a * a, a) + backward(sum(b * b), b) }": [8, 10],
    "(|w: f32| { let mut y = 1.0; for i in 0..2 { y *= w } backward(y, w) })(3)": 6,
    "{ let mut w: f32 = 0; w = 3; backward(if k > 0 { w * w } else { 0 }, w) }": 6,
    "grad(|a| sum(a * stop_gradient(a)))(v)": v,
    "grad(|p| sum(p.0 * p.1.0))((v, (2 * v, 7))).1.0": v,
    "{ struct P { a: f64[4], n: i32 } grad(|p| sum(p.a * p.a))(P { a: v, n: 1 }).a }": 2 * v,
    "grad(|a| if k > 0 { sum(a * a) } else { sum(a) })(v)": 2 * v,
    "grad(|a| { let mut y = a; for i in 0..k + 1 { y *= a } sum(y) })(v)": 3 * v**2,
    "vmap(|row| dot(row, v))(m) + vmap(sum, m)": m @ v + m.sum(1),
    "vmap(|a, b| a * b, in_axes=(1, None), out_axes=1)(m, 2)": 2 * m,
    "vmap(grad(|row| sum(row * row)))(m) + grad(|a| sum(vmap(|r| r * r)(a)))(m)": 4 * m,
    "vmap(|p| (p.0 + p.1, 1))((m, m)).0": 2 * m,
    "vmap(|a| if a > 1 { a } else { 0 })(v)": np.where(v > 1, v, 0),
}


@pytest.fixture(scope="module")
def results():
    return dict(zip(CASES, run_all(CASES), strict=True))


@pytest.mark.parametrize("expression", CASES)
def test_builtin(results, expression):
    assert results[expression].shape == np.shape(CASES[expression])
    np.testing.assert_allclose(results[expression], CASES[expression], rtol=1e-10, atol=1e-12)


def test_random_numbers_differ_by_call_and_by_trip_but_not_by_run():
    source = """
    fn noise() { randn([8]) }
    let mut rows = zeros([6, 8]);
    rows[4] = noise(); rows[5] = noise();
    for i in 0..2 { for j in 0..2 { rows[2 * i + j] = noise() } }
    (rows, randn([8], seed=3), randn([8], seed=3), randn([8], seed=4))
    """
    rows, seeded, same_seed, other_seed = run_mind(source)
    assert len(np.unique(rows)) == rows.size
    np.testing.assert_array_equal(rows, run_mind(source, {}, "--debug")[0])
    np.testing.assert_array_equal(seeded, same_seed)
    assert not np.isin(seeded, other_seed).any()


def test_random_distributions():
    normal, uniform, kept = run_mind(
        "(random_normal([9999], 3.0), random_uniform([9999], -2, 4), dropout(ones([9999]), 0.75))"
    )
    assert (normal.mean(), normal.std()) == pytest.approx((0, 3), abs=0.1)
    assert (uniform.min(), uniform.mean(), uniform.max()) == pytest.approx((-2, 1, 4), abs=0.1)
    assert set(kept) == {0, 4}
    assert kept.mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("fn norm(x) { x * 10 } [3.0, 4.0].norm()", [30, 40]),
        ("fn norm(x) { x * 10 } tensor::norm([3.0, 4.0])", 5),
        ("fn sum(x) { x * 10 } [3.0, 4.0].sum()", 7),
        ("fn f(x) { outer(x) } let outer = |x| x + 1; f(1)", 2),
        ("struct S { w: f32[take] } fn f(s: S) { take } f(S { w: [1, 2, 3] })", 3),
        ("let norm = norm([3.0, 4.0]); norm", 5),
    ],
)
def test_a_newer_builtin_gives_way_to_the_names_of_a_program(source, expected):
    np.testing.assert_array_equal(run_mind(source), expected)
