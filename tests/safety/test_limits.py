"""Past a limit the refusal is clear, and below it large inputs work, all within 2 GB."""

import gzip
import struct
import zipfile

import numpy as np
import pytest
from conftest import FULL, mindc, slow
from fault_tools import capped, python, unsanitized
from large_inputs import NETWORKS, SOURCES, TABLES, node, onnx_model

from onnx import helper, numpy_helper

pytestmark = unsanitized


def write(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def refusal(*arguments):
    return mindc(*arguments, status=1, preexec_fn=capped()).stderr


def doubling(levels, leaf):
    """Functions that each call the one before twice."""
    calls = (f"fn f{i + 1}(x) {{ f{i}(f{i}(x)) }}" for i in range(levels))
    return f"fn f0(x) {{ {leaf} }}\n" + "\n".join(calls) + "\n"


def wide(source, cause):
    """A case that takes seconds."""
    return pytest.param(source, cause, marks=slow)


HUGE = 2**62
ONE_INPUT = "fn main(x: Tensor<f32, [4, 4]>) {{ {} }}".format
OVERFLOWS = [
    f"zeros([{HUGE}, {HUGE}])",
    f"zeros([{HUGE}, 0, {HUGE}])",
    f"reshape(x, [{HUGE + 4}, 4])",
    f"reshape(x, [-1, {HUGE}, 4])",
    f"tile(x, [{HUGE}, 1])",
    f"tile(x, [{HUGE + 1}, 1])",
    f"pad(x, [[{HUGE}, {HUGE}], [0, 0]])",
    f"pad(x, [[{2**63 - 1}, {2**63 - 1}], [0, 0]])",
    f"broadcast_to(x, [{HUGE}, 4, 4])",
    "concat((" + f"zeros([{2**56}])," * 256 + "))",
    f"zeros([{2**40}, 1]) @ zeros([1, {2**40}])",
    f"zeros([{2**40}, 1]) + zeros([1, {2**40}])",
    f"one_hot([1, 2, 3, 4], {HUGE})",
    f"eye({2**32})",
    f"arange(-{HUGE}, {HUGE})",
    f"linspace(0.0, 1.0, {HUGE})",
    f"randn([{2**32}, {2**32}])",
    f"gather(zeros([2, {2**40}]), zeros([{2**40}], i32))",
    f"conv2d(ones([1, 4, 4, 1]), ones([5, 5, 1, 1]), dilations={HUGE})",
    f"maxpool2d(ones([1, 4, 4, 1]), {2**40}, 1, Same)",
]


@pytest.mark.parametrize("expression", OVERFLOWS, ids=lambda text: text[:40])
def test_a_size_that_would_wrap_is_refused(tmp_path, expression):
    message = refusal("compile", write(tmp_path / "m.mind", ONE_INPUT(expression)))
    assert "m.mind:1:" in message and "E4999" not in message and "E6004" not in message


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda: "fn f(x) { f(x) } f(1)", "2000"),
        (lambda: ONE_INPUT("if x[0, 0] > 0.0 {" * 257 + "print(x)" + "}" * 257), "256"),
        (lambda: " " * (16 << 20) + "1", "16 MiB"),
        (lambda: f"zeros([{2**56 + 1}])", "2^56"),
        (lambda: "struct A { a: A } fn main(a: A) {}", "64"),
        (lambda: "struct A { a: f32 } fn main(a: [A; 1 << 40]) {}", "steps"),
        (
            lambda: doubling(14, "x @ x") + "zeros([f14(eye(256))[0, 0] as i32])",
            "too much tensor arithmetic",
        ),
        wide(lambda: 'let a = "a";' + "let a = a + a;" * 15 + "a + a;" * 100_000, "1 GiB"),
        wide(lambda: "let a = 1;" + "let a = (a, a);" * 20 + "a + a;" * 1000, "1 GiB"),
        wide(lambda: "let a = 1;" + "let a = [a; 4];" * 11 + "rank(a);" * 10_000, "1 GiB"),
        wide(lambda: doubling(23, "sin(x)") + ONE_INPUT("f23(x)"), "over"),
        wide(lambda: doubling(23, "softmax(x)") + ONE_INPUT("f23(x)"), "4000000 nodes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_source_past_a_limit(tmp_path, source, cause):
    message = refusal("compile", write(tmp_path / "m.mind", source()))
    assert "E4101" in message and cause in message


def test_endless_and_countless_files(tmp_path):
    assert "16 MiB" in refusal("run", "/dev/zero")
    (tmp_path / "endless.mind").symlink_to("/dev/zero")
    assert "16 MiB" in refusal("run", write(tmp_path / "m.mind", "import endless"), "--root=/dev")
    for i in range(1001):
        write(tmp_path / f"m{i}.mind", f"import m{i + 1}")
    assert "over 1000 files" in refusal("compile", tmp_path / "m0.mind")


def test_the_deepest_program_that_compiles_also_builds(tmp_path):
    source = "fn main(x: f32) {" + "if x > 0.0 {" * 256 + "print(x)" + "}" * 257
    mindc("build", write(tmp_path / "m.mind", source), "-o", tmp_path / "m")
    assert mindc("run", tmp_path / "m", "--input=2").stdout == "2\n"


def field(number, data):
    """A protobuf field that holds bytes. The onnx package would not write these files."""
    size = b""
    for shift in range(0, 35, 7):
        size += bytes([len(data) >> shift & 127 | (128 if shift < 28 else 0)])
    return bytes([number << 3 | 2]) + size + data


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return field(7, graph)


def functions(callees):
    """Function i calls each of callees(i) in turn. F0 is the model."""
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    made = []
    for i in range(40):
        body = [node("Neg", "a", "v0")]
        body += [
            node(f"F{j}", f"v{k}", f"v{k + 1}", domain="local") for k, j in enumerate(callees(i))
        ]
        made.append(helper.make_function("local", f"F{i}", ["a"], body[-1].output, body, opsets))
    return onnx_model([node("F0", "x", "y", domain="local")], "y", functions=made)


def ints(name, *values):
    return numpy_helper.from_array(np.int64(values), name)


def with_sizes(op, *sizes, **attributes):
    return onnx_model([node(op, "x s", "y", **attributes)], "y", [ints("s", *sizes)])


def costly_shape(n):
    """The shape comes out of n products of large matrices."""
    nodes = [node("ConstantOfShape", "square", "m0")]
    nodes += [node("MatMul", f"m{i} m{i}", f"m{i + 1}") for i in range(n)]
    nodes += [
        node("ReduceMax", f"m{n} first", "row", keepdims=0),
        node("ArgMax", "row", "extent"),
        node("Expand", "x extent", "y"),
    ]
    return onnx_model(nodes, "y", [ints("square", 256, 256), ints("first", 0)])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: nested_graphs(1000), "64 deep"),
        (lambda: functions(lambda i: [i]), "call themselves"),
        (lambda: with_sizes("Expand", 2**40, 2**40), "2^56"),
        (lambda: with_sizes("Expand", *[1] * 13), "12 axes"),
        (lambda: with_sizes("Pad", HUGE, HUGE), ""),
        (lambda: with_sizes("Tile", HUGE), "2^56"),
        wide(lambda: functions(lambda i: [i + 1] * 2 * (i < 39)), "too many nodes"),
        wide(lambda: field(7, b"\x0a\0" * 50_000_000), "over 4000000 nodes"),
        wide(lambda: field(7, b"\x2a\0" * 50_000_000), "over 4000000 nodes"),
        wide(lambda: costly_shape(50_000), "too much tensor arithmetic"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_onnx_model_past_a_limit(tmp_path, model, cause):
    message = refusal("compile", write(tmp_path / "m.onnx", model()))
    assert "E4101" in message and cause in message


def endless_onnx():
    value = helper.make_empty_tensor_value_info
    body = helper.make_graph(
        [node("Neg", "a", "b")], "b", [*map(value, ["i", "go", "a"])], [value("go"), value("b")]
    )
    nodes = [
        node("ConstantOfShape", "s", "zeros"),
        node("Exp", "zeros", "ones"),
        helper.make_node("Loop", ["", "", "ones"], ["y"], body=body),
    ]
    return onnx_model(nodes, "y", [ints("s", 10**6, 10**6)])


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("m.mind", lambda: "let mut w = randn([1000000, 1000000]); loop { w = w @ w; }"),
        ("m.mind", lambda: "let mut n = 0; for i in 0..1 << 60 { n += i; } if n > 0 { print(n) }"),
        ("m.mind", lambda: ONE_INPUT("if sum(ones([1 << 40])) > 0.0 { x } else { -x }")),
        ("m.mind", lambda: ONE_INPUT("sum([1.0; 1 << 40]) + x")),
        ("m.onnx", endless_onnx),
    ],
)
@pytest.mark.parametrize("words", ["compile", "compile --emit=plan", "build -o m"])
def test_compiling_runs_no_loop_and_allocates_no_tensor(tmp_path, name, model, words):
    mindc(*words.split(), write(tmp_path / name, model()), cwd=tmp_path, preexec_fn=capped())


TOTAL = "fn main(x: Tensor<f32, [rows, columns]>) { sum(x) }"


def test_an_archive_is_refused_by_the_size_that_it_states(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(100))
        archive.filelist[0].file_size = (16 << 30) + 1
    source = write(tmp_path / "m.mind", TOTAL)
    assert "limit of 16 GiB" in refusal("run", source, "--input", tmp_path / "x.npz")
    header = b"\0\0\x0d\x02" + struct.pack(">2I", 2**20, 2**20)
    assert "cut short" in refusal("run", source, "--input", write(tmp_path / "x.idx", header))


@slow
def test_data_that_outgrows_memory_is_named(tmp_path):
    bomb = write(tmp_path / "x.gz", gzip.compress(bytes(1 << 24)) * 1100)
    for path in bomb, "/dev/zero":
        message = refusal("run", write(tmp_path / "m.mind", TOTAL), "--input", path)
        assert "E6004" in message and str(path) in message


TRACES = {
    "flow.ones([1] * 13)": "12 axes",
    "flow.kernel(lambda x: x[:, None] * flow.ones(2**56))(flow.ones(2))": "2^56",
    "f = flow.kernel(lambda x: f(x + 1)); f(flow.ones(2))": "recursion",
    "a = [flow.ones(2)]; a.append(a); flow.kernel(lambda a: a[0])(a)": "recursion",
    """
sys.setrecursionlimit(10_000)
def f(x, n):
    return flow.cond(x > 0, lambda: f(x, n - 1), lambda: x) if n else x
flow.kernel(lambda x: f(x, 257))(flow.ones(()))
""": "nest over 256",
}
if FULL:
    TRACES[
        """
def double(f):
    return flow.kernel(lambda x: flow.cond(x > 0, lambda: f(x), lambda: f(-x)))
f = flow.sin
for _ in range(60):
    f = double(f)
f(flow.ones(()))
"""
    ] = "200000 branches"


def test_traces_past_a_limit():
    code = """
import sys
for case in sys.argv[1:]:
    try:
        exec(case)
    except (mindc.Error, RecursionError) as error:
        print(repr(error))
"""
    printed = python(code, *TRACES, preexec_fn=capped()).stdout.splitlines()
    for message, cause in zip(printed, TRACES.values(), strict=True):
        assert cause in message


# The quick size checks the inputs themselves. At the full one, a quadratic cost runs out of time.
SIZE = 60_000 if FULL else 300


@pytest.mark.parametrize("kind", SOURCES)
def test_a_large_source(tmp_path, kind):
    mindc("compile", write(tmp_path / "m.mind", SOURCES[kind](SIZE)), preexec_fn=capped(20))
    write(tmp_path / "m.mind", SOURCES[kind](100))
    assert mindc("run", tmp_path / "m.mind", "--input=0").stdout == "output: f32 = 100\n"


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_large_onnx_model(tmp_path, kind):
    mindc("compile", write(tmp_path / "m.onnx", NETWORKS[kind](SIZE)), preexec_fn=capped(20))
    write(tmp_path / "m.onnx", NETWORKS[kind](100))
    assert mindc("run", tmp_path / "m.onnx", "--input=0").stdout == "v100: f32[1] = [100]\n"


@pytest.mark.parametrize("kind", TABLES)
def test_a_large_tensor_file(tmp_path, kind):
    data = write(tmp_path / "data", TABLES[kind](SIZE))
    source = write(tmp_path / "m.mind", TOTAL)
    printed = mindc("run", source, f"--input=x={data}", preexec_fn=capped(20)).stdout
    assert float(printed.split()[-1]) == SIZE
