"""What finite differences cannot check: kinks, infinities, effects and mistakes."""

import numpy as np
import pytest
from conftest import mind_error, mind_output, run_mind
from mindc import flow
from ops.harness import run_both_levels, same_bits, type_of

INF, NAN = np.inf, np.nan


def gradient(expression, x, **others):
    inputs = {"x": np.asarray(x, np.float32)} | others
    params = ", ".join(f"{name}: {type_of(value)}" for name, value in inputs.items())
    return run_both_levels(f"fn main({params}) {{ grad(|x| sum({expression}))(x) }}", inputs)[0]


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        ("relu(x)", [-1, 0, 1], [0, 0, 1]),
        ("abs(x)", [-1, 0, 1], [-1, 0, 1]),
        ("maximum(x, 1.0)", [0, 1, 2], [0, 0.5, 1]),
        ("minimum(x, x)", [3], [1]),
        ("max(x)", [2, 1, 2], [0.5, 0, 0.5]),
        ("min(x, axes=[0, 2])", [[[1, 1]], [[1, 1]]], [[[0.25, 0.25]], [[0.25, 0.25]]]),
        ("prod(x)", [2, 0, 3], [0, 6, 0]),
        ("prod(x)", [0, 5, 0], [0, 0, 0]),
        ("x ** 2", [-3, 0], [-6, 0]),
        ("x ** 3", [-2, 0], [12, 0]),
        ("x ** 5", [-2, 0], [80, 0]),
        ("x ** 0", [-2, 0], [0, 0]),
        ("pow(x, x * 0.0)", [0], [0]),
        ("0.0 ** x", [2], [0]),
        ("silu(x) + gelu(x) + softplus(x)", [-INF, INF], [0, 3]),
        ("(x as i32) as f32 + floor(x)", [1.5], [0]),
        ("where(x <= 0.0, exp(x), 1.0 + x)", [100], [1]),
        ("where(x > 0.0, sqrt(x), 0.0)", [-1, 0, 4], [0, 0, 0.25]),
        ("where(x > 0.0, x * log(x), 0.0)", [-1, 0, 1], [0, 0, 1]),
        ("where(x != 0.0, sin(x) / x, 1.0)", [0], [0]),
        ("where(x == x, tanh(x) * x ** 2.5, 0.0)", [NAN], [0]),
        ("where(x > 0.0, prod(log(x)), 0.0)", [-1, 0, -2], [0, 0, 0]),
        ("grad(|y| sum(where(y > 0.0, sqrt(y), y * y)))(x)", [-1, 0, 4], [2, 2, -1 / 32]),
        ("grad(|y| sum(where(y < 1.0, y * y, exp(1.0 / y))))(x)", [0, 0.001], [2, 2]),
        ("grad(|y| sum(grad(|z| sum(z ** 3))(y)))(x)", [0, 2], [6, 6]),
        # The inner function captures x, which is not its argument.
        ("x * grad(|y| sum(x * y))(x)", [3], [6]),
    ],
)
def test_exact_gradients(expression, x, expected):
    np.testing.assert_array_equal(gradient(expression, x), expected)


@pytest.mark.parametrize(
    "layers",
    [
        "tanh(data @ x) @ x",
        "reshape(conv2d(reshape(data, [3, 1, 1, 2]), reshape(x, [1, 1, 2, 2])), [3, 2])",
        "{ let mut h = data; for i in 0..3 { h = tanh(h @ x); } h }",
        "if x[0, 0] > 0.0 { data @ x } else { data }",
    ],
)
def test_masked_rows_leave_the_weights_gradient_alone(layers):
    weights = [[0.5, -1], [0.25, 2]]
    data = np.array([[1, 2], [0, 0], [3, -1]], np.float32)
    keep = np.array([[True], [False], [True]])
    loss = f"where(keep, {layers}, 0.0)"
    clean = gradient(loss, weights, data=data, keep=keep)
    data[1] = INF, NAN
    np.testing.assert_array_equal(gradient(loss, weights, data=data, keep=keep), clean)
    assert np.isfinite(clean).all()
    assert np.isnan(gradient(loss, weights, data=data, keep=keep | True)).any()


def test_the_order_of_statements_changes_no_bit():
    x = np.linspace(-3, 3, 200)
    lets = ["let p = sin(x);", "let q = exp(x);", "let r = x * 0.3;"]
    first, second = (
        gradient(f"{{ {' '.join(order)} p + q + r }}", x) for order in (lets, lets[::-1])
    )
    assert same_bits(first, second)


def test_structs_and_tuples():
    w, b, t = run_mind("""
        struct Line { w: Tensor<f32, [2]>, b: f32 }
        let g = grad(|p| sum(p.0.w * p.0.w) * p.0.b + p.1)((Line { w: [1.0, 2.0], b: 3.0 }, 4.0));
        (g.0.w, g.0.b, g.1)
    """)
    assert (list(w), b, t) == ([6, 12], 5, 1)


@pytest.mark.parametrize(
    "first", ["3.0", "[3.0]", "[3.0, 3.0]", "full([2], 3.0)", "3.0 as f32", "tensor([3.0, 3.0])"]
)
@pytest.mark.parametrize(
    "loss",
    [
        "sum(w * w * 3.0)",
        "{ let mut t = 0.0; for i in 0..3 { t += sum(w * w); } t }",
        "if x > 0.0 { 3.0 * sum(w * w) } else { x }",
    ],
)
def test_backward_to_a_constant(first, loss):
    source = f"fn main(x: f32) {{ let w = {first}; let loss = {loss}; backward(loss, w) }}"
    assert (run_mind(source, {"x": 1}) == 18).all()


def test_backward_in_a_callee_to_a_constant_that_a_loop_has_used():
    source = """fn slope(loss: f32, w: Tensor<f32, [2]>) { backward(loss, w) }
    fn main(x: f32) {
        let v = tensor([1.0, 2.0]);
        let mut t = x;
        for i in 0..3 { t = t * sum(v); }
        slope(t, v)
    }"""
    # t is x * sum(v) ** 3, so each slope is 3 * 3 ** 2.
    assert run_mind(source, {"x": 1}).tolist() == [27, 27]


def test_a_pullback_can_be_called_twice():
    source = "let (y, back) = vjp(|x| x * x)([1.0, 2.0]); (y, back([1.0, 0.0]), back([0.0, 3.0]))"
    np.testing.assert_array_equal(run_mind(source), [[1, 4], [2, 0], [0, 12]])


def test_effects_happen_once():
    source = """fn f(x: f32) -> f32 {
        let mut h = x;
        for i in 0..3 { if h > 0.0 { print("trip", i); h = h * x; } }
        h
    }
    fn main(x: f32) -> f32 { grad(grad(f))(x) }"""
    lines = mind_output(source, {"x": 2}).stdout.splitlines()
    assert lines[:-1] == ["trip 0", "trip 1", "trip 2"]
    assert run_mind(source, {"x": 2}) == 48


def test_a_long_chain_needs_no_deep_stack():
    steps = "h = h + x;" * 20000
    assert (
        run_mind(f"fn main(y: f32) {{ grad(|x| {{ let mut h = x; {steps} h }})(y) }}", {"y": 1})
        == 20001
    )


@pytest.mark.parametrize(
    "body", ["grad(|v| v as f32)(n)", "grad(|v| argmax(v))(x)", "grad(|v| v)(x)"]
)
def test_what_has_no_gradient(body):
    source = f"fn main(x: Tensor<f32, [2]>, n: i32) {{ {body} }}"
    assert "E5001" in mind_error(source, command="check")


@pytest.mark.parametrize("used", [(0, 1, 2), (2, 0, 1), (1, 2), (0, 2), (0, 1, 1, 2)])
def test_the_gradients_of_neighbouring_slices_add_up_bit_for_bit(used):
    weights = np.float32([[1.5, -0.0, 3, -4, -0.0, 6], [-0.0, 8, 9, 0, 11, 12]])
    shares = [weights * (np.arange(6) // 2 == part) + 0 for part in used]

    def loss(x):
        parts = flow.split(x, 3, 1)
        return sum((parts[i] * weights[:, 2 * i : 2 * i + 2]).sum() for i in used)

    assert flow.grad(loss)(flow.ones((2, 6))).tobytes() == sum(shares).tobytes()
