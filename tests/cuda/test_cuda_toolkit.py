"""What NVIDIA's own tools can check with no GPU."""

import os
import re
from pathlib import Path

import pytest
from conftest import FULL, MINDC, ROOT, execute, mind_error, mind_output, slow
from gpu_setup import compile_for, nvrtc_file, stand_in_for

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


def emitted(source):
    return mind_output(source, None, "--emit=cuda").stdout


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
