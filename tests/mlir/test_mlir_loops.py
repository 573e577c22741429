"""--mlir-opt: fused loops that MLIR and LLVM compile ahead of time."""

import ctypes
import json
import platform
import shutil
import struct
import zlib

import mindc as package
import numpy as np
import pytest
from conftest import FULL, MINDC, ROOT, execute, mind_output, mindc, slow
from mlir.running import TOOLS, check_loops, write_inputs, write_program

from mlir import programs

ISA = json.loads(mindc("info", "--json").stdout)["isa"]
pytestmark = pytest.mark.skipif(
    ISA not in ("avx2", "avx512", "neon", "sve"), reason="loops are not built for this CPU"
)
NO_TOOLS = {"MIND_MLIR_DIR": "/nowhere"}


def writable_code():
    with open("/proc/self/maps") as mappings:
        return {line.split()[0] for line in mappings if line.split()[1].startswith("rwx")}


@pytest.mark.parametrize(
    ("name", "entry"),
    [case for case in programs.example_entries() if FULL or case[0] != "training/lenet.mind"],
)
def test_a_built_example_gives_the_hash_of_the_default_path(name, entry, tmp_path):
    model, inputs, *flags = programs.example(tmp_path, name, entry)
    mindc("--release", "--mlir-opt=3", model, *flags, "-o", tmp_path / "built")
    given = [f"--input={inputs}"] if inputs.stat().st_size > 16 else []
    expected = mindc("run", model, *flags, *given, "--hash").stdout
    assert execute(tmp_path / "built", *given, "--hash", env=NO_TOOLS).stdout == expected
    plan = mindc("run", tmp_path / "built", *given, "--emit=plan").stdout
    is_prebuilt = ["prebuilt" in step for step in plan.splitlines() if "blocks of" in step]
    # These have a literal that depends on an open extent.
    has_misses = name in ("digits/score.mind", "digits/train.mind", "training/lenet.mind")
    assert any(is_prebuilt) if has_misses else all(is_prebuilt)


@slow
@pytest.mark.parametrize("part", range(0, 12, 2))
def test_the_op_harness(part, tmp_path):
    check_loops(tmp_path, *programs.harness_program(tmp_path, part, 12), level=part // 2 % 4)


def test_random_graphs(tmp_path):
    models = programs.random_models(tmp_path, 1000, 40 if FULL else 4)
    for number, (model, inputs) in enumerate(models):
        check_loops(tmp_path, model, inputs, level=(number + number // 4) % 4)


@pytest.mark.parametrize("dtype", programs.DTYPES if FULL else ["u32"])
def test_every_element_wise_op_and_cast(dtype, tmp_path):
    check_loops(tmp_path, *programs.element_program(tmp_path, dtype))


@pytest.mark.parametrize("level", range(4) if FULL else [0, 2])
def test_common_and_rare_arguments_side_by_side(level, tmp_path):
    x = np.linspace(0.1, 9, 203, dtype="f4")
    x[[40, 90, 150, 202]] = 1e30, -1, 1e-40, np.nan
    source = "fn main(x: Tensor<f32, [203]>) { (sin(x) + log(x), x % 0.7, x as bf16) }"
    check_loops(tmp_path, *write_program(tmp_path, source, {"x": x}), level=level)


def test_nan_and_the_zeros_in_the_extremes_of_halves(tmp_path):
    a, b = np.meshgrid(*[np.array([0.0, -0.0, np.nan, 1, -np.inf, -np.nan], "f2")] * 2)
    inputs = {"a": ("Tensor<f16, [6, 6]>", a), "b": ("Tensor<f16, [6, 6]>", b)}
    check_loops(
        tmp_path, *programs.program_of(tmp_path, inputs, ["maximum(a, b)", "minimum(a, b)"])
    )


# The literal is there to be found in the code.
MODEL = """
fn main(x: Tensor<f32, [n, m]>, shift: Tensor<f32, [n, 1]>) -> Tensor<f32, [n, m]> {
    (x + shift) * 1234.5 - x
}
"""


def expected(x, shift, factor=1234.5):
    return (x + shift) * np.float32(factor) - x


def sample(rows=3, columns=45):
    rng = np.random.default_rng(rows)
    return rng.random((rows, columns), "f4"), rng.random((rows, 1), "f4")


def run(folder, *command, shape=(3, 45), **options):
    x, shift = sample(*shape)
    inputs = write_inputs(folder / "in.safetensors", {"x": x, "shift": shift})
    execute(*command, f"--input={inputs}", "--save", folder / "out.npy", **options)
    return np.load(folder / "out.npy")


def with_other_factor(path, folder, mends_checksum=True):
    """A copy whose machine code, and nothing else, multiplies by 7."""
    data = bytearray(path.read_bytes())
    setting = data.rindex(b"mlir loops")
    start = data.rindex(b"MINDMODL", 0, setting)
    table = data.index(b"interface ", setting)
    old, new = struct.pack("<f", 1234.5), struct.pack("<f", 7)
    if old not in data[setting:table]:
        pytest.skip("this CPU's code does not hold the number in one piece")
    data[setting:table] = data[setting:table].replace(old, new)
    if mends_checksum:
        (size,) = struct.unpack_from("<Q", data, start + 16)
        struct.pack_into("<I", data, start + 12, zlib.crc32(data[start + 24 : start + size]))
    folder.mkdir(exist_ok=True)
    copy = shutil.copy(path, folder / path.name)
    copy.write_bytes(data)
    return copy


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlir")
    (folder / "model.mind").write_text(MODEL)
    mindc("--release", "--mlir-opt=3", "model.mind", cwd=folder)
    return folder / "model"


@pytest.fixture
def marked(built, tmp_path):
    return with_other_factor(built, tmp_path)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (3, 45), (2, 32), (5, 1030), (700, 513)])
def test_the_embedded_code_is_what_runs_for_any_open_extents(shape, marked, tmp_path):
    result = run(tmp_path, marked, "--threads=2", shape=shape, env=NO_TOOLS)
    np.testing.assert_array_equal(result, expected(*sample(*shape), factor=7))


@pytest.mark.parametrize("env", [{"MIND_ISA": "scalar"}, {"MIND_TIER": "0"}])
def test_a_process_that_cannot_use_the_code_runs_without_it(env, marked, tmp_path):
    np.testing.assert_array_equal(run(tmp_path, marked, env=env), expected(*sample()))
    assert "which does not run here" in mindc("inspect", marked, env=env).stdout
    assert "prebuilt" not in mindc(marked, "--emit=plan", env=env).stdout


def test_mindc_does_not_run_the_code_in_a_file(marked, tmp_path):
    np.testing.assert_array_equal(run(tmp_path, MINDC, "run", marked), expected(*sample()))
    given = "--input=x=[[1,2],[3,4]]", "--input=shift=[[1],[2]]"
    verified = json.loads(mindc("verify", marked, *given, "--json").stdout)["sha256"]
    assert verified == mindc("run", marked, *given, "--hash").stdout.strip()
    assert verified != execute(marked, *given, "--hash").stdout.strip()


@slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names CPUs of x86")
@pytest.mark.parametrize("cpu", ["Nehalem", "SandyBridge", "qemu64"])
def test_an_old_cpu_runs_without_the_code(cpu, marked, tmp_path):
    result = run(tmp_path, "qemu-x86_64", "-cpu", cpu, marked)
    np.testing.assert_array_equal(result, expected(*sample()))


def deny_executable_memory():
    """A seccomp filter under which mprotect fails if it is asked for PROT_EXEC."""
    mprotect = {"x86_64": 10, "aarch64": 226}[platform.machine()]
    load, if_equal, if_set, give, eacces, allow = 0x20, 0x15, 0x45, 0x06, 0x5000D, 0x7FFF0000
    rules = [(load, 0, 0, 0), (if_equal, 0, 3, mprotect), (load, 0, 0, 32), (if_set, 0, 1, 4)]
    rules += [(give, 0, 0, eacces), (give, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    no_new_privileges, set_seccomp, prctl = 38, 22, ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, ctypes.c_ulong(2), program) == 0


def test_a_host_that_denies_executable_memory_runs_without_the_code(marked, tmp_path):
    result = run(tmp_path, marked, preexec_fn=deny_executable_memory)
    np.testing.assert_array_equal(result, expected(*sample()))


def test_a_stored_sample_runs(tmp_path):
    """The sample is MODEL, built at level 1 for AVX2, without its runner and trailer."""
    sample_model = (ROOT / "tests/mlir/version1_avx2_loops.bin").read_bytes()
    (tmp_path / "old").write_bytes(programs.as_executable(sample_model))
    np.testing.assert_array_equal(
        run(tmp_path, MINDC, "run", tmp_path / "old"), expected(*sample())
    )


def test_damaged_code_does_not_run(built, tmp_path):
    damaged = with_other_factor(built, tmp_path, mends_checksum=False)
    assert "E6104" in execute(damaged, "--input=x=[[1]]", "--input=shift=[[1]]", status=1).stderr


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_library_runs_its_code_unless_it_is_damaged(is_whole, built, tmp_path):
    of_other_libraries = writable_code()

    (tmp_path / "first").mkdir()
    original = tmp_path / "first/libmodel.so"
    mindc(built, "--emit=shared", "-o", original, env=NO_TOOLS)
    library = ctypes.CDLL(with_other_factor(original, tmp_path, mends_checksum=is_whole))
    engine = ctypes.c_void_p()
    status = library.model_engine_create(ctypes.c_int64(9), 1, ctypes.byref(engine))
    if not is_whole:
        library.model_engine_last_error.restype = ctypes.c_char_p
        assert status != 0
        assert b"checksum" in library.model_engine_last_error()
        return
    inputs, result = sample(9, 9), np.empty((9, 9), "f4")
    addresses = np.array([x.ctypes.data for x in (*inputs, result)])
    assert library.model_engine_run(engine, addresses[:2].tobytes(), addresses[2:].tobytes()) == 0
    library.model_engine_free(engine)
    np.testing.assert_array_equal(result, expected(*inputs, factor=7))
    assert writable_code() <= of_other_libraries


def test_inspect_and_the_plan_show_the_loops(built):
    report = json.loads(mindc("inspect", built, "--json").stdout)["mlir"]
    assert (report["level"], report["runs_here"]) == (3, True)
    assert set(report["loops"]) == {"add mul sub"}
    assert "add mul sub" in mindc("inspect", built).stdout
    assert "prebuilt loop]" in mindc(built, "--emit=plan").stdout
    # Another level of our own has other loops.
    assert "mlir" not in json.loads(mindc("inspect", built, "--json", "--debug").stdout)


def test_tiles_and_reductions_use_the_loops():
    source = "fn main(x: Tensor<f32, [2048, 1024]>) { softmax(x) }"
    plan = mind_output(source, None, "--mlir-opt=1", "--emit=plan", "--threads=1").stdout
    assert "4 steps fused" in plan
    assert "3 with prebuilt loops" in plan


def test_a_build_is_repeatable_and_verifies(built, tmp_path):
    mindc("--release", "--mlir-opt=3", built.with_suffix(".mind"), cwd=tmp_path)
    assert (tmp_path / "model").read_bytes() == built.read_bytes()
    mindc("verify", built, "--input=x=[[1,2],[3,4]]", "--input=shift=[[1],[2]]")


@pytest.mark.parametrize("command", ["build", "run", "inspect", "verify"])
def test_a_missing_tool_is_an_error_even_with_no_loop_to_build(command):
    process = mind_output("1", None, "--mlir-opt=0", command=command, env=NO_TOOLS, status=1)
    assert "E6002" in process.stderr
    assert "apt install mlir-19-tools llvm-19 lld-19" in process.stderr


def test_info_says_whether_the_tools_are_there():
    assert json.loads(mindc("info", "--json").stdout)["mlir_tools"] == str(TOOLS)
    assert "needs mlir-opt" in mindc("info", env=NO_TOOLS).stdout


def test_python_builds_with_the_loops(built, tmp_path):
    model = package.load(built.with_suffix(".mind"))
    model.build(tmp_path / "plain", mlir_opt=3)
    result = run(tmp_path, with_other_factor(tmp_path / "plain", tmp_path / "marked"))
    np.testing.assert_array_equal(result, expected(*sample(), factor=7))
    with pytest.raises(package.Error, match="from 0 to 3"):
        model.build(tmp_path / "never", mlir_opt=4)


def test_a_failing_tool_is_an_error_and_leaves_nothing(built, tmp_path):
    tools = tmp_path / "my $tools"
    tools.mkdir()
    for name in "mlir-translate", "opt", "llc", "ld.lld":
        (tools / name).symlink_to(TOOLS / name)
    (tools / "mlir-opt").write_text("#!/bin/sh\necho unknown pass >&2\nexit 1\n")
    (tools / "mlir-opt").chmod(0o755)
    env = {"MIND_MLIR_DIR": str(tools)}
    messages = mindc("--mlir-opt=2", built, "-o", "out", cwd=tmp_path, env=env, status=1).stderr
    assert "E6002" in messages
    assert "unknown pass" in messages
    assert list(tmp_path.iterdir()) == [tools]


def test_what_cannot_be_built_is_refused():
    scalar = {"MIND_ISA": "scalar"}
    assert "E6002" in mind_output("1", None, "--mlir-opt=1", env=scalar, status=1).stderr
    for flags in (
        ["--mlir-opt=4"],
        ["--mlir-opt=1", "--target=cuda"],
        ["--mlir-opt=1", "--emit=mlir"],
    ):
        assert "--mlir-opt" in mind_output("1", None, *flags, status=2).stderr
    needs_the_extent = "fn main(x: Tensor<f32, [n]>) { x ** len(x) }"
    mind_output(needs_the_extent, None, "--mlir-opt=1", command="build")
    source = "fn main(x: Tensor<f32, [n]>) { reshape(x, [7, -1]) + 1.0 }"
    assert "--shape" in mind_output(source, None, "--mlir-opt=1", command="build", status=1).stderr
