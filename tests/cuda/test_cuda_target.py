"""The CUDA target from the command line and from Python, on the stand-in or on a real GPU."""

import json
import re
import sys

import numpy as np
import pytest
from conftest import MINDC, ROOT, execute, mind_error, mindc, run_mind, slow
from gpu_setup import IS_REAL_GPU, gpu_environment
from ops.test_ops import ROWS

from ops import harness

MODEL = """fn main(x: Tensor<f32, [n, 3]>) {
    softmax(x @ [[1.0, -2.0], [0.3, 0.7], [5.0, 0.1]])
}"""
INPUT = "--input=x=[[0.1,0.2,0.3],[-1,0.5,0.01]]"

C_PROGRAM = r"""
#include <mind/mind.h>
#include <stdio.h>
#include "net.h"

int main(int argc, char** argv) {
  float x[] = {0.1f, 0.2f, 0.3f}, y[2];
  const void* inputs[] = {x};
  void* outputs[] = {y};
  const char* targets[] = {"cpu", "cuda"};
  mind_model *model, *moved;
  mind_extreme* engine;
  if (argc != 2 || mind_model_load(argv[1], NULL, &model)) return 2;
  for (int i = 0; i < 2; ++i) {
    if (mind_model_with_target(model, targets[i], &moved) ||
        mind_extreme_create(moved, NULL, 0, 1, &engine) ||
        mind_extreme_run(engine, inputs, outputs)) {
      puts(mind_last_error());
      return 1;
    }
    printf("%a %a\n", y[0], y[1]);
    y[0] = y[1] = 0;
  }
  net_engine* built;
  if (net_engine_create(1, 1, &built) || net_engine_run(built, inputs, outputs)) return 3;
  printf("%a %a\n", y[0], y[1]);
  return 0;
}
"""

on_stand_in = pytest.mark.skipif(IS_REAL_GPU, reason="it needs the stand-in")


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    return gpu_environment(MINDC, tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.mind").write_text(MODEL)
    return tmp_path / "model.mind"


def test_an_executable_is_built_with_no_gpu_and_keeps_its_target(model, gpu, tmp_path):
    built, absent = tmp_path / "built", {"MIND_CUDA_DRIVER": str(tmp_path / "absent")}
    mindc("--release", "--target=cuda", model, "-o", built, env=absent)
    assert json.loads(mindc("inspect", built, "--json", env=absent).stdout)["target"] == "cuda"
    if "san." not in execute("readelf", "--dynamic", built).stdout:
        assert built.stat().st_size < 5_000_000
    messages = execute(built, INPUT, env=absent, status=1).stderr
    assert "E6002" in messages
    assert "install NVIDIA's driver" in messages

    expected = mindc("run", model, INPUT, "--hash").stdout
    assert execute(built, INPUT, "--hash", env=gpu).stdout == expected
    assert mindc("run", built, INPUT, "--hash", "--target=cpu", env=absent).stdout == expected
    report = json.loads(execute(built, INPUT, "--benchmark", "--json", env=gpu).stdout)
    assert (report["target"], report["sha256"]) == ("cuda", expected.strip())


@on_stand_in
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"STAND_IN_ARCHITECTURE": "0"}, "CUDA_ERROR_NO_DEVICE"),
        ({"STAND_IN_ARCHITECTURE": "61"}, "cannot compile for this GPU, sm_61"),
        ({"MIND_CUDA_DRIVER": "libm.so.6"}, "has no function cuInit"),
        ({"MIND_NVRTC": "/absent"}, "cannot load NVRTC from MIND_NVRTC"),
        ({"MIND_CUBLASLT": "/absent"}, "cannot load cuBLASLt"),
    ],
)
def test_what_is_missing_is_named(gpu, change, words):
    source = "fn main(x: Tensor<f32, [16, 16]>) { x @ x }"
    messages = mind_error(source, {"x": 1}, "--target=cuda", "--fast-math", env=gpu | change)
    assert "E6002" in messages
    assert words in messages


def test_info_names_the_gpu_or_the_obstacle(gpu):
    assert "(sm_" in json.loads(mindc("info", "--json", env=gpu).stdout)["gpu"]
    assert "none: cannot load" in mindc("info", env={"MIND_CUDA_DRIVER": "/absent"}).stdout


def test_options_that_do_not_fit(model):
    assert "--target=cpu" in mindc(model, "--emit=cuda", "--target=cpu", status=2).stderr


def test_the_c_interface_and_built_libraries_take_a_target(model, gpu, tmp_path):
    mindc("--release", model, "--target=cuda", "-o", tmp_path / "libnet.so")
    (tmp_path / "main.c").write_text(C_PROGRAM)
    folders = [ROOT / "build/lib", tmp_path]
    links = [flag for x in folders for flag in (f"-L{x}", f"-Wl,-rpath,{x}")]
    sources = tmp_path / "main.c", f"-I{ROOT / 'include'}"
    execute("gcc", *sources, *links, "-lmind", "-lnet", "-o", tmp_path / "main")
    lines = execute(tmp_path / "main", model, env=gpu).stdout.splitlines()
    assert len(lines) == 3 and len(set(lines)) == 1
    absent = {"MIND_CUDA_DRIVER": "/absent"}
    assert "E6002" in execute(tmp_path / "main", model, env=absent, status=1).stdout


@on_stand_in
@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"])
def test_each_rank_takes_its_own_gpu(gpu, variable):
    script = "from mindc import flow; print(flow.Bunch([1], device='cuda').__dlpack_device__())"
    for rank, ordinal in (1, 1), (2, 0):
        env = gpu | {variable: str(rank), "PYTHONPATH": str(ROOT / "build/python")}
        assert execute(sys.executable, "-c", script, env=env).stdout == f"(2, {ordinal})\n"


RANKS = """
import sys
import numpy as np
from mindc import flow, nn

model = nn.Sequential(nn.Linear(6, 3), nn.BatchNorm(3)).to(sys.argv[1])
step = nn.TrainStep(model, nn.cross_entropy, nn.Adam(model), shards=2)
for seed in range(3):
    step(flow.random_normal((8, 6), seed=seed), np.arange(8) % 3)
print(model.digest())
"""


@slow
def test_ranks_on_gpus_have_the_bits_of_one_cpu(gpu):
    env = gpu | {"PYTHONPATH": str(ROOT / "build/python")}
    expected = execute(sys.executable, "-c", RANKS, "cpu", env=env).stdout
    mpirun = "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"
    assert execute(*mpirun, sys.executable, "-c", RANKS, "cuda", env=env).stdout == expected * 2


@on_stand_in
def test_compiled_kernels_are_kept_on_disk(model, tmp_path):
    env = gpu_environment(MINDC, tmp_path / "new/cache")
    command = ("run", model, INPUT, "--hash", "--target=cuda")
    expected = mindc(*command, env=env).stdout
    no_compiler = env | {"PATH": "/absent"}
    assert mindc(*command, env=no_compiler).stdout == expected
    for file in (tmp_path / "new/cache").iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    assert mindc(*command, env=env).stdout == expected
    assert mindc(*command, env=no_compiler).stdout == expected


def test_the_profile_has_the_device_times(model, gpu, tmp_path):
    file = tmp_path / "times.json"
    flags = ("--target=cuda", "--profile", f"--profile-output={file}", "--iterations=4")
    assert "on the GPU" in mindc("run", model, INPUT, *flags, env=gpu).stdout
    kernels = json.loads(file.read_text())["kernels"]
    assert {(kernel["line"], kernel["calls"]) for kernel in kernels} == {(2, 4)}
    assert all(kernel["mean_us"] > 0 for kernel in kernels)
    # The stand-in's clock moves by 5 us a kernel.
    assert IS_REAL_GPU or {round(kernel["mean_us"], 2) for kernel in kernels} == {5}


def test_verify_compares_the_gpu_with_the_cpu(model, gpu):
    report = mindc("verify", model, INPUT, "--target=cuda", env=gpu).stdout
    assert len(re.findall(r"^cuda -O\d +[0-9a-f]{16}$", report, re.MULTILINE)) == 4
    absent = {"MIND_CUDA_DRIVER": "/absent"}
    assert "E6002" in mindc("verify", model, "--target=cuda", env=absent, status=1).stderr


SCRIPT = """
import sys
import numpy as np
import mindc
from mindc import flow

x = np.linspace(-2, 2, 12, dtype=np.float32).reshape(4, 3)
def same(a, b):
    assert np.asarray(a).tobytes() == np.asarray(b).tobytes()

same(mindc.load(sys.argv[1], target="cuda")(x), mindc.load(sys.argv[1])(x))

def update(w):
    w -= 0.1 * flow.grad(lambda v: flow.tanh(v).sum())(w)
on_gpu, on_cpu = flow.Bunch(x.copy()), flow.Bunch(x.copy())
step = flow.kernel(update, target="cuda")
for _ in range(3):
    step(on_gpu)
    flow.kernel(update)(on_cpu)
same(on_gpu, on_cpu)
mindc.compile(open(sys.argv[1]).read(), target="cuda").build(sys.argv[2])
"""


def test_python(model, gpu, tmp_path):
    command = (sys.executable, "-c", SCRIPT, model, tmp_path / "built")
    package = {"PYTHONPATH": str(ROOT / "build/python")}
    execute(*command, env=gpu | package)
    assert "--target=cuda" in execute(tmp_path / "built", "--version").stdout
    failed = execute(*command, env=package | {"MIND_CUDA_DRIVER": "/absent"}, status=1)
    assert "cannot load the CUDA driver" in failed.stderr


def canonical(array):
    return np.where(np.isnan(array), np.nan, array) if harness.is_float(array) else array


def check_row_on_gpu(row, cases, gpu, monkeypatch):
    """The harness checks the GPU's values and gradients, once they have the CPU's bits."""

    def run_on_both(source, inputs):
        expected = run_mind(source, inputs)
        results = run_mind(source, inputs, "--target=cuda", env=gpu)
        for ours, theirs in zip(results, expected, strict=True):
            assert harness.same_bits(canonical(ours), canonical(theirs)), source
        return results

    monkeypatch.setattr(harness, "run_both_levels", run_on_both)
    for case in cases:
        harness.check_case(row, case)


def test_one_row_of_the_op_harness(gpu, monkeypatch):
    row = next(row for row in ROWS if row.expression.startswith("flip("))
    check_row_on_gpu(row, row.cases[:1], gpu, monkeypatch)


@slow
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.expression)
def test_the_op_harness(row, gpu, monkeypatch):
    check_row_on_gpu(row, row.cases, gpu, monkeypatch)
