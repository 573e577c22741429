"""The command line: its options, inputs, reports and failures."""

import json
import os
import re
import resource
import signal
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from conftest import MINDC, mind_error, mind_output, mindc, run_mind

SCALE = "fn main(x: Tensor<f32, [n]>, rate: f32) -> Tensor<f32, [n]> { x * rate + 1.0 }"
LAYER = """
struct Net { w: Tensor<f32, [2, 2]>, b: Tensor<f32, [2]> }
fn main(net: Net, x: Tensor<f32, [batch, 2]>) -> Tensor<f32, [batch, 2]> { x @ net.w + net.b }
"""
PICK = "fn main(x: Tensor<f32, [3]>, i: i32) -> f32 { x[i] }"
W, B, X = np.float32([[1, 2], [3, 4]]), np.float32([10, 20]), np.float32([[1, -1]])


def test_version_and_help():
    assert re.fullmatch(r"mindc \d+\.\d+\.\d+ \(numerics \d+\)\n", mindc("--version").stdout)
    assert "inspect" in mindc("--help").stdout
    assert "--benchmark" in mindc("run", "--help").stdout


def test_info_follows_the_environment():
    info = json.loads(
        mindc("info", "--json", env={"MIND_ISA": "scalar", "MIND_THREADS": "5"}).stdout
    )
    assert (info["isa"], info["threads"]) == ("scalar", 5)
    assert "mmx" in mindc("info", env={"MIND_ISA": "mmx"}, status=1).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "MODEL"),
        ("run", "MODEL"),
        ("rnu m.mind", "rnu"),
        ("m.mind --frobnicate", "--frobnicate"),
        ("m.mind n.mind", "n.mind"),
        ("m.mind --debug --release", "excludes"),
        ("m.mind -O4", "0 to 3"),
        ("m.mind --emit=pdf", "exe|shared|model|onnx|ir"),
        ("m.mind --shape x=1,-2", "-2"),
        ("m.mind --shape x", "NAME=EXTENTS"),
        ("m.mind --hash", "--hash"),
        ("run m.mind -o out", "--save"),
        ("run m.mind --threads 0", "--threads"),
        ("run m.mind --json --hash", "excludes"),
        ("run m.mind --iterations 5", "--benchmark"),
        ("run m.mind --input", "--input needs a value"),
        ("run m.mind --save=", "--save needs a value"),
        ("m.mind -o", "-o needs a value"),
        ("m.mind -o a --output b", "only once"),
        ("run m.mind --json=false", "--json takes no value"),
        ("run m.mind --bench", '"--bench" is not an option'),
        ("run m.mind -threads 2", '"-threads" is not an option'),
        ("run m.mind --hash --benchmark", "excludes"),
        ("m.mind -- --help", '"--help" was not expected'),
        ("info m.mind", "m.mind"),
    ],
)
def test_bad_usage(words, cause):
    process = mindc(*words.split(), status=2)
    assert cause in process.stderr
    assert process.stdout == ""


def test_options_go_before_or_after_the_model_in_either_form(tmp_path):
    (tmp_path / "my model.mind").write_text(SCALE)
    words = ["--input", "x=[1, 2]", "my model.mind", "--input=rate=-0.5", "--threads", "2"]
    assert mindc("run", *words, cwd=tmp_path).stdout.endswith(": f32[2] = [0.5, 0]\n")


def test_a_model_may_be_named_like_an_option(tmp_path):
    (tmp_path / "-h.mind").write_text("fn main(x: i32) -> i32 { x }")
    words = ["-O", "1", "--input", "-7", "--", "-h.mind"]
    assert mindc("run", *words, cwd=tmp_path, env={"POSIXLY_CORRECT": "1"}).stdout.endswith("-7\n")


def test_func_picks_the_entry():
    assert run_mind("fn main() -> i32 { 1 }\nfn other() -> i32 { 2 }", {}, "--func", "other") == 2


def test_an_index_error_names_its_place():
    error = mind_error(PICK, {"x": [1, 2, 3], "i": 7})
    assert re.search(r"test\.mind:1:\d+: error\[E6001\]", error)


def test_a_number_fills_a_fixed_shape():
    assert run_mind(PICK, {"x": 2.5, "i": 2}) == 2.5


@pytest.mark.parametrize(
    ("names", "argument"),
    [
        (("w", "b"), "net={}"),
        (("net.w", "net.b"), "net={}"),
        (("trained.w", "trained.b"), "net={}"),
        (("net.w", "net.b"), "{}"),
        (("w", "b"), "{}"),
    ],
)
def test_a_file_gives_a_struct(tmp_path, names, argument):
    path = tmp_path / "rate=0.1.safetensors"
    safetensors.numpy.save_file(dict(zip(names, (W, B), strict=True)), path)
    np.testing.assert_array_equal(
        run_mind(LAYER, {"x": X}, "--input", argument.format(path)), X @ W + B
    )


def test_a_named_value_wins_over_a_file_of_several(tmp_path):
    np.savez(tmp_path / "all.npz", x=B, rate=np.float32(100))
    assert run_mind(SCALE, {}, "--input", tmp_path / "all.npz", "--input=rate=2").tolist() == [
        21,
        41,
    ]


def test_values_without_names_go_in_order_and_may_come_from_a_pipe():
    assert run_mind(SCALE, {}, "--input=/dev/stdin", "--input=3", input="1\n2\n").tolist() == [4, 7]


@pytest.mark.parametrize(
    ("x", "has_notice"),
    [(np.uint8([1, 2]), False), (np.float64([1, 0.1]), True), (np.int64([1, 2**24 + 2]), False)],
)
def test_conversion_is_lossless_or_announced(x, has_notice):
    process = mind_output(SCALE, {"x": x, "rate": 1}, "--json")
    values = json.loads(process.stdout)["outputs"][0]["values"]
    np.testing.assert_array_equal(np.float32(values), x.astype(np.float32) + 1)
    assert ("notice" in process.stderr) == has_notice


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"x": 0}, "input `i` (i32[]) is missing"),
        ({"x": 0, "i": 0, "y": 1}, 'no input "y"'),
        ({"x": "absent.npy", "i": 0}, 'absent.npy": No such file'),
        ({"x": ".", "i": 0}, "Is a directory"),
        ({"x": np.zeros(4, np.float32), "i": 0}, "f32[4]"),
        ({"x": np.float64([1, 2, 1e300]), "i": 0}, "cannot hold 1e+300"),
        ({"x": 0, "i": np.float32(1.5)}, "cannot hold 1.5"),
        ({"x": 0, "i": np.int64(2**32)}, "cannot hold 4294967296"),
        ({"x": 0, "i": 0.5}, "does not fit i32"),
        ({"x": "[1,[2],3]", "i": 0}, "ragged"),
        ({"x": "[1,2,3", "i": 0}, "closing bracket"),
        ({"x": "[" * 5000, "i": 0}, "axes"),
    ],
)
def test_bad_inputs(inputs, cause):
    assert cause in mind_error(PICK, inputs)


def test_json_is_valid_whatever_the_program_prints_or_returns():
    source = """fn main(x: Tensor<f32, [5]>) -> (Tensor<f32, [5]>, bool) {
        print("{ not json");
        (x, x[4] > 0.0)
    }"""
    inputs = {"x": "[nan, inf, -inf, -0.0, 0.1]"}
    process = mind_output(source, inputs, "--json")
    report = json.loads(process.stdout, parse_constant=pytest.fail)
    floats, truth = report["outputs"]
    assert repr(floats["values"]) == "['NaN', 'Infinity', '-Infinity', -0.0, 0.1]"
    assert (floats["dtype"], floats["shape"], truth["values"]) == ("f32", [5], [True])
    assert process.stderr == "{ not json\n"
    assert mind_output(source, inputs, "--hash").stdout == report["sha256"] + "\n"
    assert mind_output(source, inputs).stdout.startswith("{ not json\n")


def test_json_diagnostics():
    source = "fn main() -> f32 {\n    missing\n}"
    messages = mind_error(source, {}, "--diagnostic-format=human", command="check")
    assert "test.mind:2:5: error[E2002]" in messages
    process = mind_output(source, {}, "--diagnostic-format=json", command="compile", status=1)
    (error,) = map(json.loads, process.stderr.splitlines())
    assert [error[key] for key in ("code", "file", "line", "column")] == [
        "E2002",
        "test.mind",
        2,
        5,
    ]


def test_compile_runs_nothing_and_allocates_nothing():
    source = """fn main(x: Tensor<f32, [1000000, 1000000]>) -> f32 {
        let mut total = sum(x);
        while total == total { total += 1.0; print(total); }
        total
    }"""
    process = mind_output(source, command="compile")
    assert process.stdout == process.stderr == ""


def test_emit_and_pass_reports():
    def build(*flags):
        return mind_output(SCALE, {}, "--shape=x=77", *flags, command="build")

    assert "f32[77]" in build("--emit=ir").stdout
    assert len(build("--emit=plan", "-O2").stdout) < len(build("--emit=plan", "-O0").stdout)
    assert re.search(r"^total +[\d.]+ [num]?s$", build("--time-passes").stderr, re.MULTILINE)
    assert build("--dump-passes", "--release").stderr.count("// after ") > 1


def test_inspect():
    process = mind_output(LAYER, {}, "--json", "--shape", "x=5,2", command="inspect")
    report = json.loads(process.stdout)
    assert [item["name"] for item in report["inputs"]] == ["net.w", "net.b", "x"]
    assert report["outputs"][0]["shape"] == [5, 2]
    assert "x: f32[batch, 2]" in mind_output(LAYER, command="inspect").stdout


def test_benchmark_makes_up_the_same_missing_inputs_every_time():
    def benchmark(*flags):
        flags = "--benchmark", "--iterations=7", "--warmup=0", "--shape=x=5,2", *flags
        return mind_output(LAYER, {}, *flags).stdout

    report = json.loads(benchmark("--json"))
    assert (report["iterations"], report["samples_per_run"]) == (7, 5)
    assert report["min_us"] <= report["p50_us"] <= report["p99_us"] == report["max_us"]
    assert report["samples_per_second"] == pytest.approx(5e6 / report["mean_us"])
    assert report["sha256"] in benchmark()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent/out.npz", "No such file"), ("out.txt", "extension"), ("out.npy", "one tensor")],
)
def test_an_unwritable_result_is_refused_before_the_run(tmp_path, name, cause):
    source = 'fn main() -> (i32, i32) { print("ran"); (1, 2) }'
    process = mind_output(source, {}, "--save", tmp_path / name, status=1)
    assert cause in process.stderr
    assert process.stdout == ""
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("action", "status"), [(signal.SIG_IGN, 1), (signal.SIG_DFL, -signal.SIGXFSZ)]
)
@pytest.mark.parametrize("words", ["run m.mind --save out.npy", "build m.mind -o out.npy.exe"])
def test_a_write_that_fails_or_is_killed_halfway_keeps_the_old_file(
    tmp_path, words, action, status
):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    (tmp_path / "m.mind").write_text("ones([10000])")
    output = tmp_path / words.split()[-1]
    output.write_text("old")
    mindc(*words.split(), cwd=tmp_path, status=status, preexec_fn=limit_file_size)
    assert output.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_results_that_cannot_be_delivered_are_a_failure():
    with open("/dev/full", "w") as full:
        process = subprocess.run([MINDC, "info"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 1
    assert "No space left" in process.stderr

    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([MINDC, "info"], stdout=writer).returncode == -signal.SIGPIPE
    os.close(writer)
