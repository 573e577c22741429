"""Forward mode, Jacobians, custom gradients, open loops and printing, from Python."""

import pickle

import mindc
import numpy as np
import pytest
from array_checks import close, normal, same
from mindc import flow

X, M = normal(5, dtype=np.float64), normal(4, 5, dtype=np.float64)


def differences(function, x, step=1e-5):
    """The Jacobian, by central differences."""
    offsets = np.eye(x.size).reshape(x.size, *x.shape) * step
    columns = [np.asarray(function(x + h)) - np.asarray(function(x - h)) for h in offsets]
    return np.stack(columns, -1).reshape(*columns[0].shape, *x.shape) / (2 * step)


def newton_root(a):
    def unsettled(state):
        return abs(state[0] - state[1]).max() > 1e-13

    return flow.while_loop(unsettled, lambda s: ((s[0] + a / s[0]) / 2, s[0]), (a, a + 1))[0]


def written(x):
    y = x.copy()
    y[1:] *= y[:-1]
    y[[0, 0]] = x[2:4] ** 2
    return y


FUNCTIONS = {
    "products": lambda x: np.tanh(M @ x) * x[1:] / (1 + x @ x),
    "moves": lambda x: np.pad(np.concatenate([x[::-2], x[[1, 1]] ** 2]), 1, constant_values=x[0]),
    "reductions": lambda x: np.stack([x.max(), x.prod(), x.std(), np.median(x), np.sin(x).sum()]),
    "sequences": lambda x: np.convolve(np.cumprod(x), np.cumsum(np.sort(x))),
    "selects": lambda x: np.where(x > 0, np.sqrt(x), np.exp(x)) + np.floor(x),
    "writes": written,
    "branch": lambda x: flow.cond(x[0] > x[1], lambda: x * x[2], lambda: np.sin(x[::-1])),
    "scan": lambda x: flow.scan(lambda s, row: (np.sin(s * row + x), s @ row), x, M)[1],
    "fori": lambda x: flow.fori_loop(1, 4, lambda i, s: np.cos(s) * x[i], x),
    "while": lambda x: newton_root(x * x + 1),
    "nested": lambda x: flow.fori_loop(0, 2, lambda i, s: newton_root(s * s + x[i] ** 2), x),
    "gradient": flow.grad(lambda x: (newton_root(x * x + 1) * x[::-1]).sum()),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(invalid="ignore")
def test_derivatives_match_finite_differences(name):
    function = flow.kernel(FUNCTIONS[name])
    expected, tangent = differences(function, X), normal(5, seed=1, dtype=np.float64)
    value, slope = flow.jvp(function, (X,), (tangent,))
    same(value, function(X))
    close(slope, expected @ tangent, 1e-7)
    for mode in ("forward", "reverse"):
        close(flow.jacobian(function, mode=mode)(X), expected, 1e-7)
    rows = flow.vmap(lambda x: flow.jvp(function, (x,), (tangent,))[1])(M)
    same(rows[2], flow.jvp(function)((M[2],), (tangent,))[1])

    def loss(x):
        return np.sin(function(x)).sum()

    close(flow.hessian(loss)(X), differences(flow.grad(loss), X), 1e-6)


def test_containers_several_arguments_and_auxiliary_results():
    def model(p, x, shift):
        return {"y": p["w"] @ x * p["k"] + shift, "n": x @ x}, (x.argmax(), "note")

    p = {"w": M, "k": 0.1}
    found, extra = flow.jacobian(model, (0, 1), has_aux=True)(p, X, shift=2.0)
    assert (int(extra[0]), extra[1]) == (X.argmax(), "note")
    close(found["y"][0]["w"], 0.1 * np.einsum("ij,k->ijk", np.eye(4), X), 1e-15)
    close(found["y"][0]["k"], M @ X, 1e-15)
    close(found["y"][1], 0.1 * M, 1e-15)
    close(found["n"][1], 2 * X, 1e-15)
    same(found["n"][0]["w"], np.zeros((4, 5)))
    close(flow.jacobian(lambda k: np.exp(k * X))(0.1), X * np.exp(0.1 * X), 1e-15)
    same(flow.jvp(lambda a, b: a * b, (2.0, 3), (1.0, 0))[1], np.float32(3))


def test_a_jacobian_serves_other_lengths():
    function = flow.jacobian(lambda x: np.diff(x) ** 2)
    for n in (3, 4, 6, 0):
        x = normal(n, dtype=np.float64)
        close(function(x), 2 * np.diff(x)[:, None] * np.diff(np.eye(n), axis=0), 1e-15)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: flow.jvp(np.sin, X, X), TypeError, "tuple"),
        (lambda: flow.jvp(np.sin, (X,), (M,)), ValueError, r"tangent is float64\[4, 5\]"),
        (lambda: flow.jvp(np.sin, (X,), ((X,),)), TypeError, "structure"),
        (lambda: flow.jacobian(np.sin)(np.arange(3)), TypeError, "not a float"),
        (lambda: flow.jacobian(np.argmax)(X), mindc.Error, "only floats"),
        (lambda: flow.jacobian(np.sin, mode="up"), ValueError, "forward"),
        (lambda: flow.jacobian(lambda x: x.__imul__(2))(X), mindc.TracingError, "in place"),
        (lambda: flow.while_loop(lambda x: x > 0, np.sin, X), ValueError, "any or all"),
        (lambda: flow.while_loop(np.any, lambda x: x[1:], X), ValueError, "while_loop: the state"),
        (lambda: flow.fori_loop(0, 2.5, lambda i, x: x, X), TypeError, "upper must be one integer"),
        (lambda: flow.fori_loop(0, 2, lambda i, x: x[i:], X), mindc.TracingError, "np.arange"),
        (lambda: flow.debug_print(X), TypeError, "format first"),
        (lambda: flow.debug_print("x", X), ValueError, "too few fields"),
        (lambda: flow.custom_vjp(np.sin)(X), TypeError, "defvjp"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_loops_match_python():
    @flow.kernel
    def collatz(n):
        def step(state):
            return flow.where(state[0] % 2 == 0, state[0] // 2, 3 * state[0] + 1), state[1] + 1

        return flow.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]

    assert [int(collatz(n)) for n in (1, 6, 27)] == [0, 8, 111]
    same(flow.vmap(collatz)(np.array([27, 1, 6])), np.array([111, 0, 8]))
    same(flow.while_loop(lambda x: True, lambda x: x + 1, 0, max_steps=7), np.int64(7))

    count, done = flow.while_loop(lambda s: ~s[1], lambda s: (s[0] + 1, s[0] > 3), (0, False))
    assert (int(count), bool(done)) == (5, True)

    def prefix(i, x):
        x[i] += x[i - 1]
        return x

    partly = flow.kernel(lambda x, n: flow.fori_loop(1, n, prefix, x))
    for n in (5, 3, 0, -2):
        same(partly(X, n), np.r_[X[: max(n, 0)].cumsum(), X[max(n, 0) :]])
    assert (partly.cache_size, collatz.cache_size) == (1, 1)
    same(flow.fori_loop(0, 5, lambda i, total: total + 0.1 * X[i], 0.3), sum(0.1 * X, 0.3))
    draws = flow.fori_loop(0, 2, lambda i, last: (last[1], flow.randn(3)), (flow.zeros(3),) * 2)
    assert not np.any(draws[0] == draws[1])


def count_sines(kernel):
    return kernel.ir().count(" sin ")


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("loop", ["scan", "fori", "while"])
def test_value_and_grad_of_a_loop_runs_it_once(loop, batched):
    def loss(x):
        def step(s):
            return np.sin(s * x + np.arange(5.0))

        if loop == "scan":
            last = flow.scan(lambda s, _: (step(s), s), x, length=40)[1]
        elif loop == "fori":
            last = flow.fori_loop(0, 40, lambda _, s: step(s), x)
        else:
            last = flow.while_loop(lambda s: s.sum() < 9, step, x, max_steps=40)
        return (last * last).sum()

    function, x = flow.value_and_grad(loss), M if batched else X
    both = [flow.kernel(flow.vmap(function) if batched else function, opt_level=n) for n in (0, 2)]
    for a, b in zip(both[0](x), both[1](x), strict=True):
        same(a, b)
    assert [count_sines(kernel) for kernel in both] == [2, 1]


def test_loops_that_only_start_alike_stay_apart():
    def function(x):
        def run(step, first):
            return flow.fori_loop(0, 50, lambda _, s: step(*s), first)

        return (
            run(lambda a, b, c: (b, c, np.sin(a + x)), (x, x, x)),
            run(lambda a, b, c: (b, c, np.sin(c + x)), (x, x, x)),
            run(lambda a, b, c: (b, c, np.sin(a + a)), (x, x, x)),
            run(lambda a, b, c, d: (b, c, np.sin(a + x), d + a), (x, x, x, x)),
            flow.while_loop(lambda s: s[0] < 9, lambda s: s + 1, x),
            flow.while_loop(lambda s: s[0] < x[0] + 3, lambda s: s + 1, x),
        )

    merged = flow.kernel(function)
    flow.tree_map(same, merged(X), flow.kernel(function, opt_level=0)(X))
    assert count_sines(merged) == 3


@flow.custom_vjp
def clipped(x, limit):
    return x


clipped.defvjp(lambda x, limit: (x, limit), lambda limit, g: (np.clip(g, -limit, limit), None))


@flow.custom_vjp
def coarse_exp(x):
    """Its own slope is 0."""
    return np.round(np.exp(x), 12)


coarse_exp.defvjp(lambda x: (coarse_exp(x),) * 2, lambda y, g: (g * y,))


def test_a_custom_gradient_holds_wherever_the_function_goes():
    def loss(x):
        return (clipped(x, 0.5) ** 2).sum()

    def in_a_loop(x):
        return flow.scan(lambda s, v: (s + flow.cond(v[0] < 9, loss, np.sum, v), None), 0.0, x)[0]

    expected = np.clip(2 * M, -0.5, 0.5)
    stored = pickle.loads(pickle.dumps(flow.kernel(loss).export(M)))
    for function in (loss, in_a_loop, lambda x: flow.vmap(loss)(x).sum(), stored):
        for level in (0, 2):
            value, slope = flow.kernel(flow.value_and_grad(function), opt_level=level)(M)
            close(value, (M * M).sum(), 1e-14)
            same(slope, expected)
    same(flow.vmap(flow.grad(loss))(M), expected)
    same(clipped(X, 1), X)
    # Each row clips its own share of a shared argument's gradient.
    shared = flow.grad(lambda w: flow.vmap(lambda r: clipped(w, abs(r)) @ X)(M).sum())
    close(shared(X), np.clip(X, -abs(M), abs(M)).sum(0), 1e-15)
    with pytest.raises(mindc.Error, match="linear"):
        flow.jvp(loss, (X,), (X,))
    same(flow.jacobian(lambda x: clipped(x, limit=0.5))(X), np.eye(5) / 2)


def test_a_custom_gradient_of_higher_order_and_in_forward_mode():
    function = coarse_exp
    for _ in range(3):
        function = flow.grad(function)
        close(function(np.float64(0.3)), np.exp(0.3), 1e-11)
    close(flow.jvp(coarse_exp, (X,), (X,))[1], X * np.exp(X), 1e-11)
    close(flow.hessian(lambda x: coarse_exp(x).sum())(X), np.diag(np.exp(X)), 1e-11)


def test_a_kernel_follows_the_rules_and_what_they_read():
    factor, function = [2.0], flow.custom_vjp(lambda x: x)
    function.defvjp(lambda x: (x, None), lambda _, g: (g * factor[0],))
    slope = flow.grad(lambda x: function(x).sum())
    same(slope(X), np.full(5, 2.0))
    factor[0] = 3.0
    same(slope(X), np.full(5, 3.0))
    function.defvjp(lambda x: (x, None), lambda _, g: (-g,))
    same(slope(X), np.full(5, -1.0))


def test_an_implicit_gradient_with_settings_containers_and_a_closure():
    def loss(a, scale):
        def solve(root, p):
            return {"root": root(p["a"]) * scale, "count": p["a"].argmax()}

        def backward(root, kept, g):
            assert root is newton_root
            return ({"a": g["root"] * scale**2 / (2 * kept), "n": None},)

        solver = flow.custom_vjp(solve, nondiff_argnums=[0])
        solver.defvjp(lambda root, p: (y := solve(root, p), y["root"]), backward)
        return solver(newton_root, {"a": a, "n": 3})["root"].sum()

    a, function = X * X + 1, flow.value_and_grad(loss, (0, 1))
    _, (of_a, of_scale) = function(a, 3.0)
    close(of_a, 1.5 / np.sqrt(a), 1e-14)
    close(of_scale, np.sqrt(a).sum(), 1e-14)
    only_a = flow.value_and_grad(loss)
    only_a(a, 3.0)
    assert only_a.ir().count("= loop") == 1


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda _, g: g, TypeError, "tuple of gradients"),
        (lambda _, g: (g, g), TypeError, "structure"),
        (lambda _, g: (g[1:],), ValueError, r"gradient is float64\[4\]"),
    ],
)
def test_a_wrong_backward_rule(backward, error, message):
    function = flow.custom_vjp(lambda x: x * 2)
    function.defvjp(lambda x: (x * 2, None), backward)
    with pytest.raises(error, match=message):
        flow.grad(lambda x: function(x).sum())(X)


def test_printing_happens_on_each_run_and_once(capsys):
    @flow.custom_vjp
    def shown(x):
        return x

    shown.defvjp(lambda x: (x, None), lambda _, g: (flow.debug_print("back {:.0f}", g) or g,))

    def loss(x, label):
        def step(i, s):
            flow.debug_print("{label} {{{}}} {p}", i, label=label, p={"s": s, "k": 0.1})
            return shown(s) * s

        return flow.fori_loop(0, 2, step, x)

    function = flow.value_and_grad(loss)
    for _ in range(2):
        function(np.float64(2), "a{}")
        assert capsys.readouterr().out.splitlines() == [
            "a{} {0} {'s': 2, 'k': 0.1}",
            "a{} {1} {'s': 4, 'k': 0.1}",
            "back 4",
            "back 16",
        ]
    flow.jacobian(lambda x: flow.debug_print("{:5.2f}", x) or x * x)(np.array([1.0, 2.5]))
    flow.debug_print("{0[1]} {0[0]}", (1, 2))
    assert capsys.readouterr().out == "[ 1.00,  2.50]\n2 1\n"
