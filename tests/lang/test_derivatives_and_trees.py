"""Forward mode, custom gradients, and maps and sums over structs, in the language."""

# ruff: noqa: E501

import mindc
import numpy as np
import pytest

NET = """
struct Net { w: Tensor<f64, [2, 3]>, b: Tensor<f64, [3]>, scale: f64 }
fn apply(net: Net, x: Tensor<f64, [2]>) { tanh(x @ net.w + net.b) * net.scale }
"""
RNG = np.random.default_rng(0)
W, B, X = RNG.normal(size=(2, 3)), RNG.normal(size=3), RNG.normal(size=2)
SLOPE = 1 - np.tanh(X @ W + B) ** 2


def run(body):
    model = mindc.compile(f"{NET} fn main(net: Net, x: Tensor<f64, [2]>) {{ {body} }}")
    return model({"w": W, "b": B, "scale": 1.5}, X)


# fmt: off
VALUES = [
    ("sum(net * net)", (W * W).sum() + B @ B + 2.25),
    ("sum((x, net, 1))", X.sum() + W.sum() + B.sum() + 2.5),
    ("(net / (sqrt(abs(net)) + 1e-8)).w", W / (abs(W) ** 0.5 + 1e-8)),
    ("clamp(net, -0.1, square(net)).b", np.clip(B, -0.1, B * B)),
    ("maximum(net, 2.0).scale", 2.0),
    ("tree_map(|p| p - mean(p), net).w", W - W.mean()),
    ("tree_map(|p, q, k| p * q + k, net, net * 2.0, 1.0).b", 2 * B * B + 1),
    ("sum(tree_map(|p| max(abs(p)), (net, x)))", abs(W).max() + abs(B).max() + 1.5 + abs(X).max()),
    ("let mut n = 0; for leaf in tree_leaves(net) { n += size(leaf); } n", 10),
    ("grad(|n| sum(square(n)))(net).w", 2 * W),
    ("jvp(|v| apply(net, v))(x, [1.0, 0.0]).1", 1.5 * SLOPE * W[0]),
    ("jvp(apply)(net, x, net * 0.0, x).1", 1.5 * SLOPE * (X @ W)),
    ("jvp(|t| t * t)(3.0, 1.0).1", 6.0),
    ("jvp(|v| { let mut s = v; while sum(s * s) < 100.0 { s *= 2.0; } s })(x, x).1", X * 2 ** np.ceil(np.log2(10 / np.hypot(*X)))),
    ("jacobian(|v| apply(net, v))(x)", 1.5 * (SLOPE * W).T),
    ("jacobian(apply)(net, x).b", 1.5 * np.diag(SLOPE)),
    ("hessian(|v| v[0] ** 3 * v[1])(x)", [[6 * X[0] * X[1], 3 * X[0] ** 2], [3 * X[0] ** 2, 0]]),
    ("let f = custom_vjp(|v| round(v), |v, g| g); grad(|v| sum(f(v) * v))(x)", np.round(X) + X),
    ("let f = custom_vjp(|a, b| a * b, |a, b, g| (g, 0.0)); grad(|v| sum(f(v, v)))(x)", [1, 1]),
    ("let f = custom_vjp(|n| n, |n, g| sign(g)); grad(|n| sum(f(n) * f(n)))(net).w", 2 * np.sign(W)),
    ("grad(custom_vjp(|t| t * t, |t, g| g * t))(3.0)", 3.0),
]
# fmt: on


@pytest.mark.parametrize(("body", "expected"), VALUES)
def test_value(body, expected):
    np.testing.assert_allclose(run(body), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("sum(net, 0)", "takes no axis"),
        ("tree_map(|a, b| a, net, (x, x, x))", "built alike"),
        ("tree_map(net, net)", "a function"),
        ("jvp(|v| v)(x)", "a tangent for each"),
        ("jvp(|v| v)(x, net.b)", "its tangent is"),
        ("jvp(|n| n.w)(net, x)", "built like"),
        ("jvp(|v| { state n: f64 = 0.0; v })(x, x)", "state cannot be declared"),
        ("jacobian(|v| argmax(v))(x)", "only floats"),
        ("custom_vjp(|v| v, |v, g| net.b)(x)", "its gradient is"),
    ],
)
def test_mistake(body, message):
    with pytest.raises(mindc.Error, match=message):
        run(body)
