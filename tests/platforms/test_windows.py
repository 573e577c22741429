"""The runtime library and built executables for Windows, under Wine."""

import json
import shutil

import numpy as np
import pytest
from conftest import ROOT, execute, mindc, slow
from model_files import (
    DRIVER,
    built_for,
    check_refusals,
    run_driver,
    write_damaged,
    write_golden,
)

pytestmark = slow
COMPILER = "clang++-19", "--target=x86_64-w64-mingw32", "-fuse-ld=lld", f"-I{ROOT}/include"
HOST_ISAS = ["sse4", "avx2", "avx512"]


@pytest.fixture(scope="module")
def build():
    folder = built_for("windows")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WINEPREFIX", str(folder / "wine"))
        patch.setenv("WINEDEBUG", "-all")
        patch.setenv("WINEDLLOVERRIDES", "mscoree,mshtml=")  # Or Wine offers to download them.
        patch.setenv("LC_ALL", "C.UTF-8")
        yield folder


def driver(build, folder, is_static=False):
    shutil.copy(build / "bin/mind-runtime.dll", folder)
    static = build / "lib/libmind-runtime.a", "-lsynchronization", "-lpthread", "-Wl,--gc-sections"
    libraries = static if is_static else [build / "lib/libmind-runtime.dll.a"]
    program = folder / "driver.exe"
    execute(*COMPILER, "-static", "-xc", DRIVER, "-xnone", *libraries, "-o", program)
    return "wine", program


@pytest.mark.parametrize("isa", HOST_ISAS)
def test_the_dll_gives_the_golden_hashes(build, isa, tmp_path):
    if isa not in json.loads(mindc("info", "--json").stdout)["isas"]:
        pytest.skip(f"this CPU has no {isa}")
    pins = write_golden(tmp_path)
    env = {"MIND_ISA": isa, "MIND_THREADS": "3"}
    assert run_driver(driver(build, tmp_path), tmp_path, pins, env) == pins


def test_the_static_library_refuses_damaged_and_later_files(build, tmp_path):
    expected = write_damaged(tmp_path, 300)
    check_refusals(expected, run_driver(driver(build, tmp_path, True), tmp_path, expected))


def test_an_executable_reads_and_writes_files_and_has_the_same_bits(build, tmp_path):
    random = np.random.default_rng(1)
    np.save(tmp_path / "w.npy", random.standard_normal((300, 200), "f4"))
    np.savez_compressed(tmp_path / "вход 数.npz", x=random.standard_normal((500, 300), "f4"))
    (tmp_path / "m.mind").write_text(
        'fn main(x: Tensor<f32, [n, 300]>) { softmax(tanh(x @ load("w.npy"))) }'
    )
    mindc("--release", "--target-os=windows", "--profile", "m.mind", cwd=tmp_path)
    given = "--input", "вход 数.npz"

    def windows(*arguments, name="m.exe", status=0):
        return execute("wine", name, *arguments, cwd=tmp_path, status=status)

    native = mindc("run", "m.mind", *given, "--hash", "--save=native.npy", cwd=tmp_path).stdout
    for _ in "new", "replaced":
        assert windows(*given, "--hash", "--threads=2", "--save", "выход.npy").stdout == native
    assert (tmp_path / "выход.npy").read_bytes() == (tmp_path / "native.npy").read_bytes()
    assert not list(tmp_path.glob("*.tmp"))
    assert mindc("run", "m.exe", *given, "--hash", cwd=tmp_path).stdout == native
    assert windows(*given).stdout == mindc("run", "m.mind", *given, cwd=tmp_path).stdout
    assert "matmul" in windows(*given, "--profile", "--iterations=2").stdout
    assert "E6103" in windows("--input=missing.npy", status=1).stderr
    assert "would replace a source" in windows(*given, "--save", "вход 数.npz", status=1).stderr
    assert "is not an option" in windows("--nonsense", status=2).stderr

    damaged = bytearray((tmp_path / "m.exe").read_bytes())
    damaged[-9000] ^= 1
    (tmp_path / "damaged.exe").write_bytes(damaged)
    assert "checksum is wrong" in windows(*given, name="damaged.exe", status=1).stderr


def test_they_need_only_the_dlls_of_windows(build):
    own = {"kernel32", "msvcrt", "shell32", "bcrypt", "api-ms-win-core-synch-l1-2-0"}
    for name in "mind-runtime.dll", "runner-windows.exe":
        headers = execute("x86_64-w64-mingw32-objdump", "-p", build / "bin" / name).stdout.lower()
        needed = {line.split()[-1][:-4] for line in headers.splitlines() if "dll name" in line}
        assert "kernel32" in needed
        assert needed <= own


def test_its_multiply_add_rounds_once(tmp_path):
    flags = "-std=c++20", "-O1", "-ffp-contract=off", f"-I{ROOT}/src"
    execute("c++", *flags, DRIVER.with_name("windows_fma.cc"), "-o", tmp_path / "check")
    assert execute(tmp_path / "check").stdout == "0 0\n"
