"""--fast-math from the command line: each rewrite against float64, and where the flag shows."""

import json
import math
import re
from collections import Counter

import numpy as np
import pytest
from conftest import MINDC, execute, mind_output, mindc, run_mind

FAST = "--fast-math"
EPSILON = np.finfo(np.float32).eps
INFO = json.loads(mindc("info", "--json").stdout)
EMULATES_FMA = ("scalar", "sse4")
SHAPES = {
    "x": (67, 33),
    "y": (67, 33),
    "row": (33,),
    "tall": (33, 50),
    "column": (50, 1),
    "flat": (1, 67),
    "image": (2, 9, 7, 5),
}
WEIGHTS = {"w": (33, 19), "v": (19, 3), "s": (19,), "b": (19,), "filter": (1, 1, 5, 19)}
RANDOM = np.random.default_rng(3)
ARRAYS = {
    name: RANDOM.uniform(0.5, 2, shape).astype(np.float32)
    for name, shape in (SHAPES | WEIGHTS).items()
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("fast_math")
    np.savez(path / "weights.npz", **{name: ARRAYS[name] for name in WEIGHTS})
    np.savez(path / "inputs.npz", **{name: ARRAYS[name] for name in SHAPES})
    return path


def write_model(folder, body):
    inputs = ", ".join(f"{name}: Tensor<f32, {list(shape)}>" for name, shape in SHAPES.items())
    weights = "".join(f'let {name} = load("weights.npz", "{name}");\n' for name in WEIGHTS)
    (folder / "model.mind").write_text(f"fn main({inputs}) {{\n{weights}{body}\n}}")
    return folder / "model.mind"


def ops_of(model, *flags):
    """How often the optimised graph has each op that computes."""
    graph = mindc("run", model, "--emit=ir", *flags).stdout
    return Counter(re.findall(r"= (add|sub|mul|div|fma|exp|fast_exp|matmul|conv2d|gelu)\b", graph))


def float64(formula):
    values = {name: array.astype(np.float64) for name, array in ARRAYS.items()}
    return eval(formula, {"exp": np.exp, "conv2d": lambda a, b: a @ b[0, 0], **values})


# The formula, the ops that are left of it, and its relative error in epsilons.
REWRITES = [
    ("x * y + row", "fma", 1),
    ("x * y - 0.125", "fma", 1),
    ("y - x * 0.125", "fma", 1),
    ("x * y + x * y", "mul add", 1),
    ("x * 3.0 * 7.0 / 11.0", "mul", 2),
    ("x + 3.0 - 1.0 + 0.1", "add", 2),
    ("x + 1.0 - 1.0", "", 0),
    ("x * 0.0 + y", "", 0),
    ("x * 1e-30 * 1e-5 * y * 1e30 * 1e30", "mul mul mul mul", 4),
    ("x / row", "div mul", 1.5),
    ("x / y", "div", 0.5),
    ("x @ w * s", "matmul", 8),
    ("(x * 0.3) @ w", "matmul", 8),
    ("(x @ w - b) / s * 1.7 + 0.2", "matmul add", 8),
    ("(conv2d(image, filter) + b) * s", "conv2d add", 8),
    ("x @ w * s + x @ w", "matmul fma", 8),
    ("x @ w @ v", "matmul", 8),
    ("exp(x)", "fast_exp", 61),
]


@pytest.mark.parametrize(("formula", "ops", "epsilons"), REWRITES)
def test_rewrite(folder, formula, ops, epsilons):
    model = write_model(folder, formula)
    if INFO["isa"] not in EMULATES_FMA:
        assert ops_of(model, FAST) == Counter(ops.split())
    for isa in INFO["isas"]:
        result = folder / "result.npy"
        inputs = f"--input={folder}/inputs.npz"
        mindc("run", model, inputs, FAST, f"--save={result}", env={"MIND_ISA": isa})
        np.testing.assert_allclose(np.load(result), float64(formula), rtol=epsilons * EPSILON)


def test_gelu(folder):
    assert "gelu" not in ops_of(write_model(folder, "gelu(x)"), FAST)
    x = np.concatenate([np.linspace(-12, 12, 100_001), [-3e38, -1e5, 1e5, 3e38]]).astype(np.float32)
    exact = [value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()]
    for isa in INFO["isas"]:
        source = "fn main(x: Tensor<f32, [n]>) { gelu(x) }"
        result = run_mind(source, {"x": x}, FAST, env={"MIND_ISA": isa})
        np.testing.assert_allclose(result, exact, rtol=0, atol=5e-6)


def test_nothing_is_rewritten_without_the_flag(folder):
    model = write_model(folder, "exp(x * 3.0 * 7.0 + y) / 3.0")
    assert ops_of(model) == Counter(["mul", "mul", "add", "exp", "div"])


@pytest.mark.parametrize(
    ("formula", "inner_shape"),
    [("x @ tall @ column", "[33, 1]"), ("flat @ (x @ tall)", "[1, 33]")],
)
def test_a_chain_of_matrices_takes_the_cheaper_order(folder, formula, inner_shape):
    model = write_model(folder, formula)
    for flags in ([], [FAST]):
        graph = mindc("run", model, "--emit=ir", *flags).stdout
        assert (inner_shape in graph, "[67, 50]" in graph) == (bool(flags), not flags)
    mindc("run", model, "--input=inputs.npz", FAST, "--save=result.npy", cwd=folder)
    np.testing.assert_allclose(np.load(folder / "result.npy"), float64(formula), rtol=8 * EPSILON)


def test_a_loop_does_not_take_apart_what_it_captures(folder):
    model = write_model(folder, "let p = x * y; let mut t = x; for i in 0..100 { t = t + p; } t")
    assert ops_of(model, FAST) == Counter(["mul", "add"])


def test_the_untaken_side_of_where_has_no_gradient():
    source = """fn main(a: Tensor<f32, [2000]>, zero: f32) {
        grad(|t| sum(where(t <= 0.0, exp(t) * 3.0 + t / zero, 1.0 + t)))(a)
    }"""
    inputs = {"a": np.full(2000, 100, np.float32), "zero": 0}
    np.testing.assert_array_equal(run_mind(source, inputs, FAST), 1)


@pytest.mark.parametrize("isa", INFO["isas"])
def test_small_halves_are_not_flushed(isa):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    source = "fn main(h: Tensor<f16, [n]>, x: Tensor<f32, [n]>) { (h as f32, x as f16) }"
    inputs = {"h": halves, "x": halves.astype(np.float32)}
    wide, narrow = run_mind(source, inputs, FAST, env={"MIND_ISA": isa})
    np.testing.assert_array_equal(wide, inputs["x"])
    np.testing.assert_array_equal(narrow, halves)


@pytest.mark.parametrize(
    ("body", "shape", "strategy"),
    [("a @ a", [4096, 4096], "Strassen"), ("conv2d(a, a[:3, :3])", [64] * 4, "Winograd")],
)
def test_the_plan_names_the_method(body, shape, strategy):
    source = f"fn main(a: Tensor<f32, {shape}>) {{ {body} }}"
    plan = mind_output(source, None, "--emit=plan", FAST).stdout
    assert plan.startswith("fast math\n")
    assert strategy in plan
    assert not re.search(f"fast math|{strategy}", mind_output(source, None, "--emit=plan").stdout)


@pytest.mark.parametrize("fast", [False, True])
def test_a_built_model_keeps_the_flag_and_says_so(tmp_path, fast):
    (tmp_path / "square.mind").write_text("fn main(x: f32) { x * x }")
    mindc("square.mind", *[FAST] * fast, cwd=tmp_path)
    built = tmp_path / "square"
    for run in ([built], [MINDC, "run", built, "--debug"]):
        result = json.loads(execute(*run, "--input=1e-20", "--json").stdout)
        assert (result["outputs"][0]["values"] == [0]) == fast
        assert result["fast_math"] == fast
    for option in ("--help", "--version"):
        assert (FAST in execute(built, option).stdout) == fast
    for command in (["inspect", built], ["run", built, "--release", "--benchmark"]):
        assert ("fast math" in mindc(*command).stdout) == fast
        assert json.loads(mindc(*command, "--json").stdout)["fast_math"] == fast


def test_verify_has_no_promise_to_check(tmp_path):
    (tmp_path / "square.mind").write_text("fn main(x: f32) { x * x }")
    mindc("square.mind", FAST, cwd=tmp_path)
    assert "fast-math" in mindc("verify", tmp_path / "square", status=1).stderr


@pytest.mark.parametrize(("layer", "width"), [("lstm", 128), ("gru", 96)])
def test_recurrent_cells_keep_their_kernels(layer, width):
    source = f"""fn main(
        x: Tensor<f32, [1, 32]>, h: Tensor<f32, [32]>, w: Tensor<f32, [32, {width}]>,
    ) {{ {layer}(x, w, w, h0=h{", c0=h" if layer == "lstm" else ""}) }}"""
    exact, fast = (
        mind_output(source, None, "--release", "--emit=plan", *flags).stdout
        for flags in ((), (FAST,))
    )
    assert "sigmoid" in exact
    assert fast == "fast math\n" + exact
