"""What NVIDIA's own tools can check with no GPU."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import FULL, MINDC, ROOT, execute, mind_error, mind_output, mindc, slow
from gpu_setup import compile_for, nvrtc_file, stand_in_for
from onnx_building import model, node

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
ARCHITECTURES = ["sm_80", "sm_89", "sm_90"]

needs_nvrtc = pytest.mark.skipif(nvrtc_file() is None, reason="NVRTC is not installed")

# The kernels in which large models spend their time.
MAIN_KERNELS = """
fn layer(image, filter) { relu(conv2d(image, filter, padding=Same) + filter[0, 0, 0]) }
fn main(
    a: Tensor<f32, [2048, 2048]>, b: Tensor<f32, [2048, 2048]>, h: Tensor<f16, [2048, 2048]>,
    image: Tensor<f32, [32, 56, 56, 64]>, filter: Tensor<f32, [3, 3, 64, 64]>,
) {
    let learned = value_and_grad(|f| sum(maxpool2d(layer(image, f))))(filter);
    (a * b + a / sqrt(b), h + h, a @ b, softmax(a), sum(a, axis=0), learned)
}"""
OTHER_PRODUCTS = """fn main(a: Tensor<f32, [2048, 2048]>, d: Tensor<f64, [2048, 2048]>) {
    (transpose(a) @ transpose(a), d @ d, a[:768] @ a[:, :768], a @ a[0], layer_norm(a), gelu(a),
     a[:, :127] @ a[:127], a[1:, 1:] @ a[1:, 1:], cumsum(a, axis=0), cumsum(a, axis=1))
}"""


ROWS_AND_BYTES = """fn main(
    a: Tensor<f32, [2048, 4096]>, long: Tensor<f32, [512, 8192]>, x: Tensor<f32, [8192, 384]>,
    w: Tensor<f32, [384, 1536]>, i: Tensor<i32, [8192]>,
) {
    (softmax(a), layer_norm(a, a[0], a[1]), softmax(long), layer_norm(long), transpose(a) + 1.0,
     value_and_grad(|t| cross_entropy(layer_norm(t, x[0], x[1]), i))(x), x @ w, transpose(x) @ x,
     x @ w[:, :384], x @ transpose(x[:384]),
     grad(|t| sum(sin(t[i])))(w))
}"""
FAST_CONVOLUTIONS = """
fn main(x: Tensor<f32, [32, 28, 28, 128]>, w: Tensor<f32, [3, 3, 128, 128]>) {
    value_and_grad(|f| sum(sin(conv2d(conv2d(x, f, padding=Same), f[:, :, :, :32]))))(w)
}"""
OLDEST_NVRTC = "nvidia-cuda-nvrtc-cu12==12.0.76"


def emitted(source, *flags):
    return mind_output(source, None, "--emit=cuda", *flags).stdout


def emitted_integer_products(folder):
    inputs = {"a": ("u1", [2048, 768]), "b": ("i1", [768, 768]), "x": ("i1", [8, 64, 28, 28])}
    nodes = [
        node("MatMulInteger", "a b", "y"),
        node("MatMulInteger", "b w", "z"),
        node("ConvInteger", "x f", "c", pads=[1] * 4),
    ]
    weights = {"w": np.ones((768, 48), "u1"), "f": np.ones((64, 64, 3, 3), "i1")}
    path = folder / "integers.onnx"
    path.write_bytes(model(nodes, inputs, "y z c", weights).SerializeToString())
    return mindc("--release", path, "--emit=cuda").stdout


def expect_no_spills(log, source):
    reports = re.findall(r"(\d+) bytes spill stores, (\d+) bytes spill loads", log)
    assert len(reports) == source.count("__global__")
    assert set(reports) == {("0", "0")}, log
    assert "warning" not in log, log


@pytest.mark.skipif(not (TOOLKIT / "include/cublasLt.h").exists(), reason="no CUDA headers")
def test_our_declarations_are_nvidias():
    folders = (f"-I{ROOT / 'src'}", "-isystem", TOOLKIT / "include")
    execute("g++", "-std=c++20", "-fsyntax-only", *folders, ROOT / "tests/cuda/headers.cc")


@pytest.mark.skipif(not (TOOLKIT / "lib64/stubs/libcuda.so").exists(), reason="no CUDA toolkit")
def test_nvidias_driver_exports_what_we_call():
    env = {"MIND_CUDA_DRIVER": str(TOOLKIT / "lib64/stubs/libcuda.so")}
    # It is only a stub, but every function is looked up before the first is called.
    assert "cuInit gave" in mind_error("[1.0, 2.0]", None, "--target=cuda", env=env)


@needs_nvrtc
@pytest.mark.parametrize(("architecture", "form"), [(89, b"\n\x7fELF"), (999, b".target sm_")])
def test_mindc_drives_the_real_nvrtc(architecture, form, tmp_path):
    env = {
        "MIND_CUDA_DRIVER": stand_in_for(MINDC),
        "MIND_NVRTC": nvrtc_file(),
        "MIND_CUDA_CACHE": str(tmp_path),
        "STAND_IN_ARCHITECTURE": str(architecture),
    }
    # The stand-in cannot run a GPU's code.
    source = "fn main(x: f32) { exp(x) }"
    assert "NO_BINARY_FOR_GPU" in mind_error(source, {"x": 1}, "--target=cuda", env=env)
    (file,) = tmp_path.iterdir()
    assert form in file.read_bytes()


@needs_nvrtc
@pytest.mark.parametrize("architecture", ARCHITECTURES if FULL else ARCHITECTURES[:1])
def test_the_main_kernels_spill_nothing_and_round_as_written(architecture):
    source = emitted(MAIN_KERNELS)
    ptx, log = compile_for(source, architecture)
    expect_no_spills(log, source)
    assert not re.search(r"\.ftz|\.approx|div\.full", ptx)
    # Without a rounding mode, the assembler would be free to contract them.
    assert not re.search(r"\b(add|sub|mul|mad)\.f(32|64)", ptx)
    for instruction in ("mul.rn.f32", "div.rn.f32", "sqrt.rn.f32", "shfl.sync", "ld.shared.v4"):
        assert instruction in ptx
    large = tuple(re.findall(r"(map_\w+)<<<\d{3}", source))
    maps = [kernel for kernel in ptx.split(".entry ") if kernel.startswith(large)]
    assert len(maps) >= 3
    for kernel in maps:
        assert re.search(r"ld\.global\S*\.(v4\.[fub]32|v2\.[fub]64)", kernel), kernel
        assert re.search(r"st\.global\.(v4\.[fub]32|v2\.[fub]64)", kernel), kernel


@slow
@needs_nvrtc
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_other_products_spill_nothing(architecture):
    source = emitted(OTHER_PRODUCTS)
    expect_no_spills(compile_for(source, architecture)[1], source)


@needs_nvrtc
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"] if FULL else ["sm_90"])
def test_rows_transposes_and_tensor_cores_spill_nothing(architecture, tmp_path):
    sources = {
        "cp.async.wait_group": emitted(ROWS_AND_BYTES),
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32": emitted(FAST_CONVOLUTIONS, "--fast-math"),
        "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8": emitted_integer_products(tmp_path),
    }
    for instruction, source in sources.items():
        ptx, log = compile_for(source, architecture)
        expect_no_spills(log, source)
        assert instruction in ptx


@pytest.mark.parametrize(
    "call",
    [
        "softmax(x)",
        "layer_norm(x, g, g)",
        "rms_norm(x, g)",
        "log_softmax(x)",
        "cross_entropy(x, i)",
    ],
)
def test_one_kernel_reads_the_rows(call):
    inputs = "x: Tensor<f32, [64, 4096]>, g: Tensor<f32, [4096]>, i: Tensor<i32, [64]>"
    plan = mind_output(
        f"fn main({inputs}) {{ {call} }}", None, "--emit=plan", "--target=cuda"
    ).stdout
    whole = [
        line for line in plan.splitlines() if re.search(r"reduce \w+ \[64, 4096|map 262144", line)
    ]
    assert len(whole) > 1 and "threads a row" in whole[0]
    assert all("fused into" in line for line in whole[1:]), plan


@slow
def test_the_oldest_nvrtc_is_found_in_its_package_and_compiles_the_kernels(tmp_path):
    execute(sys.executable, "-m", "pip", "install", "--quiet", "--target", tmp_path, OLDEST_NVRTC)
    env = {
        "MIND_CUDA_DRIVER": stand_in_for(MINDC),
        "MIND_CUDA_PACKAGES": f"/absent:{tmp_path}",
        "MIND_CUDA_CACHE": "",
        "STAND_IN_ARCHITECTURE": "61",  # NVRTC 13 has dropped it.
    }
    assert "NVRTC 12." in mindc("info", env=env).stdout
    env["MIND_NVRTC"] = str(tmp_path / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    for architecture in "75", "80":
        env["STAND_IN_ARCHITECTURE"] = architecture
        for source in MAIN_KERNELS, ROWS_AND_BYTES, FAST_CONVOLUTIONS:
            flags = [
                "--target=cuda",
                *["--fast-math"] * (source is FAST_CONVOLUTIONS),
                "--benchmark",
            ]
            assert "NO_BINARY_FOR_GPU" in mind_error(source, None, *flags, env=env)


@needs_nvrtc
def test_an_nvrtc_that_is_too_new_for_the_driver_is_passed_over():
    env = {
        "MIND_CUDA_DRIVER": stand_in_for(MINDC),
        "MIND_NVRTC": nvrtc_file(),
        "STAND_IN_ARCHITECTURE": "999",
        "STAND_IN_DRIVER_VERSION": "12000",
    }
    assert "too new for the driver" in mindc("info", env=env).stdout


@pytest.fixture(scope="module")
def tested_kernels(tmp_path_factory):
    """Those of the C++ tests, which have every op, cast and form of kernel, as one file."""
    folder, start = tmp_path_factory.mktemp("sources"), '\nextern "C" __global__'
    env = {"MIND_KEEP_SOURCES": str(folder), "MIND_RANDOM_GRAPHS": "12"}
    execute(MINDC.parent.parent / "tests/test_cuda", "--gtest_filter=Kernels.*", env=env)
    kernels = set()
    for file in folder.iterdir():
        library, *found = file.read_text().split("\n// step ")[0].split(start)
        kernels.update(kernel.rstrip() for kernel in found)
    assert len(kernels) > 500
    return start.join([library, *sorted(kernels)])


@slow
@needs_nvrtc
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_tested_kernel_compiles(architecture, tested_kernels):
    log = compile_for(tested_kernels, architecture)[1]
    assert log.count("Compiling entry function") == tested_kernels.count("__global__")
