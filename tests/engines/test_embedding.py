"""Built libraries and the installed package."""

import ctypes
import re
import shutil

import numpy as np
import pytest
from conftest import MINDC, ROOT, execute, mindc, slow

BUILD = MINDC.parent.parent
EXAMPLES = ROOT / "examples/embed"
STRICT = "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"
CONTROL_LOOP = "5 -10\n7.5 -15\n8.75 -17.5\n"
TWO_MODELS = "-5 -15 5 15\n-7.5 -22.5 7.5 22.5\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    for name in "smoother", "quadrant":
        mindc("--release", "--emit=shared", EXAMPLES / f"{name}.mind", cwd=folder, env={"PATH": ""})
    if re.search(r"lib[a-z]+san\.", execute("readelf", "-d", folder / "libsmoother.so").stdout):
        pytest.skip("built with a sanitizer")
    libraries = "libsmoother.so", "libquadrant.so"
    source = EXAMPLES / "two_models.c"
    execute("cc", "-std=c99", *STRICT, "-I.", source, *libraries, "-o", "main", cwd=folder)
    return folder


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built, tmp_path / "moved")


def run_main(folder, **options):
    return execute(folder / "main", env={"LD_LIBRARY_PATH": str(folder)}, **options)


def test_two_libraries_share_a_program_even_when_moved_and_stripped(folder):
    assert run_main(folder).stdout == TWO_MODELS
    execute("strip", "libsmoother.so", "libquadrant.so", cwd=folder)
    assert run_main(folder).stdout == TWO_MODELS


def test_a_library_exports_what_its_header_declares_and_nothing_else(built):
    listing = execute("nm", "--dynamic", "--defined-only", built / "libquadrant.so").stdout
    declared = set(re.findall(r"(quadrant_\w+)\(", (built / "quadrant.h").read_text()))
    assert set(listing.split()[2::3]) == declared - {"quadrant_engine_infer"}
    dynamic = execute("readelf", "--dynamic", built / "libquadrant.so").stdout
    assert "soname: [libquadrant.so]" in dynamic
    needed = set(re.findall(r"\(NEEDED\).*\[(ld-|lib[^.]+)", dynamic))
    assert needed <= {"ld-", "libc", "libm", "libstdc++", "libgcc_s"}


def test_large_weights_and_a_batch_through_dlopen(built, tmp_path):
    weights = np.random.default_rng(1).integers(-9, 9, (600, 500)).astype(np.float32)
    np.save(tmp_path / "w.npy", weights)
    (tmp_path / "wide.mind").write_text(
        'fn main(x: Tensor<f32, [n, 600]>) -> Tensor<f32, [n, 500]> { x @ load("w.npy") }'
    )
    mindc("wide.mind", "--emit=shared", "-o", "3-d net.so.2", cwd=tmp_path)
    library = ctypes.CDLL(tmp_path / "3-d net.so.2")

    def call(name, *arguments):
        return getattr(library, f"model_3_d_net_engine_{name}")(*arguments)

    engine = ctypes.c_void_p()
    assert call("create", ctypes.c_int64(0), 1, ctypes.byref(engine)) == 2101
    assert call("create", ctypes.c_int64(3), 0, ctypes.byref(engine)) == 0
    assert call("output_size", engine, ctypes.c_size_t(0)) == 1500
    x, y = weights.T[:3].copy(), np.empty((3, 500), np.float32)
    inputs, outputs = (ctypes.byref(ctypes.c_void_p(array.ctypes.data)) for array in (x, y))
    assert call("run", engine, inputs, outputs) == 0
    call("free", engine)
    np.testing.assert_array_equal(y, x @ weights)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.replace(b"points", b"paints"), "damaged"),
        (lambda data: data[:-9], "damaged"),
        (lambda data: data[: data.rindex(b"MINDMODL")], "damaged"),
        (lambda data: data.replace(b"MINDMODL\1\0\0\0", b"MINDMODL\7\0\0\0"), "format version 7"),
    ],
)
def test_says_so_if_damaged(folder, damage, message):
    library = folder / "libquadrant.so"
    library.write_bytes(damage(library.read_bytes()))
    assert message in run_main(folder, status=1).stderr


def test_awkward_names_give_a_valid_header(tmp_path):
    (tmp_path / "int.mind").write_text("""
        struct Pair { b: f64, int: bool }
        fn main(a: Pair, a_b: u8, engine: f32) -> Pair { a }""")
    mindc("int.mind", "--emit=shared", cwd=tmp_path)
    for language in "c", "c++":
        execute("cc", "-x", language, *STRICT, "-fsyntax-only", tmp_path / "int.h")


def test_builds_again_to_the_same_bytes_but_spares_a_header_of_the_user(built, folder):
    command = "--release", "--emit=shared", EXAMPLES / "smoother.mind"
    mindc(*command, cwd=folder)
    assert (folder / "libsmoother.so").read_bytes() == (built / "libsmoother.so").read_bytes()
    (folder / "mine.h").write_text("int mine;")
    assert "mine.h" in mindc(*command, "-o", "libmine.so", cwd=folder, status=1).stderr
    assert (folder / "mine.h").read_text() == "int mine;"
    assert "characters" in mindc(*command, "-o", "x" * 99 + ".so", cwd=folder, status=1).stderr
    mindc("run", *command, cwd=folder, status=2)


@pytest.fixture(scope="module")
def prefix(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    execute("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_pkg_config_builds_the_c_example(prefix, tmp_path):
    (package,) = prefix.glob("**/mind.pc")
    env = {"PKG_CONFIG_PATH": str(package.parent), "LD_LIBRARY_PATH": str(package.parent.parent)}
    flags = execute("pkg-config", "--cflags", "--libs", "mind", env=env).stdout.split()
    execute("cc", "-std=c99", *STRICT, EXAMPLES / "control_loop.c", *flags, cwd=tmp_path)
    assert execute(tmp_path / "a.out", cwd=EXAMPLES, env=env).stdout == CONTROL_LOOP


@slow
def test_find_package_builds_the_examples(prefix, tmp_path):
    source = shutil.copytree(EXAMPLES, tmp_path / "source")
    # As ordinary headers, so that their warnings count.
    options = "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON", f"-DCMAKE_CXX_FLAGS={' '.join(STRICT)}"
    execute("cmake", "-GNinja", source, f"-DCMAKE_PREFIX_PATH={prefix}", *options, cwd=tmp_path)
    execute("cmake", "--build", tmp_path)
    assert execute(tmp_path / "control_loop", cwd=source).stdout == CONTROL_LOOP
    assert execute(tmp_path / "two_models").stdout == TWO_MODELS
    assert execute(tmp_path / "service", cwd=source).stdout.splitlines() == [
        f"class 1 with confidence {1 / np.exp(np.array([-1, 3, 1, -3]) - 3).sum():.3f}",
        "one sample: 3",
        "a batch: 400000 scores",
        "a request: 3",
    ]
