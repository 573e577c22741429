"""--emit=mlir: upstream's tools verify and run the module, and it gives our bits."""

import re
import signal
import sys

import numpy as np
import pytest
from conftest import FULL, ROOT, execute, mind_output, mindc, slow
from mlir.running import PASSES, TOOLS, check_module, compile_module, write_program

from mlir import programs

QUICK_EXAMPLES = {"line_fit.mind", "newton.mind", "digits/train.mind"}


@pytest.mark.parametrize("part", range(12 if FULL else 1))
def test_the_op_harness(part, tmp_path):
    check_module(tmp_path, *programs.harness_program(tmp_path, part, 12))


def test_random_graphs(tmp_path):
    for model, inputs in programs.random_models(tmp_path, 0, 60 if FULL else 6):
        check_module(tmp_path, model, inputs)


@pytest.mark.parametrize("dtype", programs.DTYPES if FULL else ["i64", "f64"])
def test_every_element_wise_op_and_cast(dtype, tmp_path):
    check_module(tmp_path, *programs.element_program(tmp_path, dtype))


@pytest.mark.parametrize(
    ("name", "entry"),
    [case for case in programs.example_entries() if FULL or case[0] in QUICK_EXAMPLES],
)
def test_an_example(name, entry, tmp_path):
    level = "-O1" if entry else "-O0"  # The named ones are short programs on large tensors.
    check_module(tmp_path, *programs.example(tmp_path, name, entry), level=level)


def test_the_orders_of_long_sums_products_and_sorts(tmp_path):
    rng = np.random.default_rng(0)
    keys = rng.choice([np.nan, -0.0, 0.0, 1, 2, -np.inf], (3, 37))
    shapes = {"x": (2, 5000, 3), "a": (3, 800), "b": (800, 5), "image": (2, 13, 12, 64)}
    arrays = {name: rng.normal(size=shape) for name, shape in shapes.items()} | {"keys": keys}
    inputs = {name: (f"Tensor<f32, {list(x.shape)}>", x.astype("f4")) for name, x in arrays.items()}
    conv = "conv2d(image, w, strides=[1, 1], dilations=[2, 1], padding=Same, groups=2)"
    results = [
        "sum(x, 1)",
        "sum(x[:, :70], 1)",
        "sum(x * 0.0 * -0.0)",
        "prod(1.0 + x / 64.0, 1)",
        "a @ b",
        f"value_and_grad(|w| sum(square({conv})))(reshape(x[0, :384], [3, 3, 32, 4]))",
        "argsort(keys, axis=1)",
        "top_k(keys, 30)",
        "argmax(keys[:, :5], 1)",
        "argmin(keys[:, :5], 1)",
        "max(keys[:, :4], axis=1)",
    ]
    check_module(tmp_path, *programs.program_of(tmp_path, inputs, results))


CONTROL = r"""
fn main(x: Tensor<f32, [3]>, trips: i64, big: u64) {
    let mut y = x;
    let mut z = 2.0 * x;
    while sum(y) < 100.0 { let old = y; y = z + 1.0; z = old * 3.0; }
    for i in 0..trips { if y[i] > 30.0 { y[i] = -y[i]; } else { z[i] += 1.0; } }
    print("a \"b\" \\ $0 %d é", x, trips, big);
    assert trips < 4, "too \"many\"";
    (y, z, grad(|v| { let mut p = v; for i in 0..3 { p = p * sin(p); } sum(p) })(x))
}
"""


@pytest.mark.parametrize("trips", [3, -1] if FULL else [3])
def test_branches_loops_and_prints(trips, tmp_path, capfd):
    inputs = {"x": np.array([1, 2.5, 3], "f4"), "trips": np.int64(trips), "big": np.uint64(2**63)}
    text = check_module(tmp_path, *write_program(tmp_path, CONTROL, inputs)).read_text()
    assert capfd.readouterr().out == f'a "b" \\ $0 %d é [1, 2.5, 3] {trips} {2**63}\n'
    assert all(f"scf.{name} " in text for name in ("while", "for", "if"))


@pytest.mark.parametrize(
    ("body", "mode", "message"),
    [
        ("[5, 6, 7][i]", "--release-safe", "out of range"),
        ('assert i < 3, "past \\"the\\" end"; i', "--release", 'past "the" end'),
    ],
)
def test_a_failed_check_stops_the_module(body, mode, message, tmp_path):
    module = tmp_path / "model.mlir"
    mind_output(f"fn main(i: i64) {{ {body} }}", None, mode, "--emit=mlir", "-o", module)
    script = """if True:
        import ctypes as c, sys
        index = c.c_int64(int(sys.argv[2]))
        descriptor = (c.c_int64 * 3)(0, c.addressof(index), 0)
        c.CDLL(sys.argv[1])._mlir_ciface_main((c.c_int64 * 3)(), descriptor)
    """
    command = sys.executable, "-u", "-S", "-c", script, compile_module(module)
    assert execute(*command, 2).stdout == ""
    assert message in execute(*command, 3, status=-signal.SIGABRT, cwd=tmp_path).stdout


def test_names_and_places_stay_text(tmp_path):
    name = 'we"ird \\ $1 é\n).mind'
    (tmp_path / name).write_text("fn twice(x) { x * 2.0 }\nfn main(x: f32) { twice(x) }")
    module = mindc(name, "--emit=mlir", cwd=tmp_path).stdout
    options = "--mlir-print-debuginfo", "--mlir-print-local-scope"
    printed = execute(TOOLS / "mlir-opt", *options, input=module).stdout
    file = r'"we\22ird \\ $1 \C3\A9\0A).mind"'
    assert re.search(rf'callsite\("twice"\({re.escape(file)}:1:\d+\) at "main"\(.*:2:', printed)


def test_the_module_needs_no_tool_and_suits_upstream_passes():
    source = "fn main(x: Tensor<f32, [8, 8]>) { relu(x * x + 1.0) - exp(x) }"
    module = mind_output(source, None, "--emit=mlir", env={"MIND_MLIR_DIR": "/nowhere"}).stdout
    passes = "--inline", "--linalg-fuse-elementwise-ops", "--canonicalize"
    fused = execute(TOOLS / "mlir-opt", *passes, input=module).stdout
    assert (module.count("linalg.generic"), fused.count("linalg.generic")) == (5, 1)
    assert "func.call" not in fused


@slow
def test_the_module_keeps_its_bits_when_optimised(tmp_path):
    check_module(tmp_path, *programs.element_program(tmp_path, "f32"), level="-O3")


def test_the_manual_gives_the_passes_that_are_tested():
    manual = (ROOT / "docs/reference/mlir.md").read_text()
    assert all(word in manual for word in re.split(r"[\s,=]+", PASSES.strip()))
