"""The profile options of mindc and of built executables."""

import itertools
import json
import re
import xml.etree.ElementTree as ET
from html.parser import HTMLParser

import pytest
from conftest import ROOT, execute, mindc

SVG = "{http://www.w3.org/2000/svg}"

# Line 2 does a thousand times the work of any other, so no noise can change the order.
PLANTED = """\
fn slow(x: Tensor<f32, [512, 512]>) -> Tensor<f32, [512, 512]> {
    x @ x
}
fn main(x: Tensor<f32, [512, 512]>) {
    let small = x[0] * 2.0;
    let y = slow(x);
    y[1] + small
}
"""
CHAIN = """\
fn main(x: Tensor<f32, [n, 16]>, w: Tensor<f32, [16, 16]>) {
    let a = x @ w;
    let b = a @ w;
    let c = b @ w;
    let d = c @ w;
    d @ w
}
"""
ODD_NAME = """a"b'<script>&amp;\\é"""


@pytest.fixture
def run(tmp_path):
    def run(source, *flags, command="run", name="model.mind", **options):
        (tmp_path / name).write_text(source)
        return mindc(command, name, *flags, cwd=tmp_path, **options)

    return run


@pytest.fixture
def profile(run, tmp_path):
    def profile(source, *flags, **options):
        run(source, "--profile-output=p.json", "--iterations=3", "--warmup=0", *flags, **options)
        return json.loads((tmp_path / "p.json").read_text())

    return profile


def boxes(svg):
    """Each box's x, y and width, by its label."""
    found = {}
    for group in ET.fromstring(svg).iter(f"{SVG}g"):
        label = group.find(f"{SVG}title").text.rsplit(" (", 1)[0]
        found[label] = [float(group.find(f"{SVG}rect").get(key)) for key in ("x", "y", "width")]
    return found


def complete_events(path):
    trace = json.loads(path.read_text())
    return trace, [event for event in trace["traceEvents"] if event["ph"] == "X"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.texts.append(data)


def test_a_planted_slow_line_comes_first(run):
    process = run(PLANTED, "--profile=time", "--iterations=20")
    _, lines, kernels = (part.splitlines() for part in process.stdout.split("\n\n"))
    assert lines[1].split()[:2] == ["model.mind:2", "slow"]
    assert lines[1].endswith("compute")
    assert re.split(r"  +", kernels[0]) == [
        *("source", "step", "tier", "calls", "total", "mean", "share"),
        *("GFLOP/s", "GB/s", "roof", "limit", "result", "fused ops"),
    ]
    assert re.fullmatch(
        r"model.mind:2 +\d +2 +20 .* compute +f32\[\d+, \d+\] +matmul f32 .* by .*", kernels[1]
    )
    assert 'seeded random values stand in for "x"' in process.stderr


def test_figures_follow_from_the_shapes_and_add_up(profile):
    report = profile(PLANTED)
    (product,) = (kernel for kernel in report["kernels"] if kernel["ops"] == ["matmul"])
    assert (report["runs"], product["calls"]) == (3, 3)
    assert (product["flops"], product["bytes"]) == (2 * 512**3, 2 * 512 * 512 * 4)
    assert product["gflops"] == pytest.approx(2 * 512**3 / product["mean_us"] / 1e3, rel=1e-3)
    assert product["roof_fraction"] == pytest.approx(product["gflops"] / product["roof_gflops"])
    (source,) = product["sources"]
    assert [(c["function"], c["line"]) for c in source["callers"]] == [("main", 6)]
    for rows in report["kernels"], report["lines"]:
        assert sum(row["share"] for row in rows) == pytest.approx(1)


def test_a_fused_kernel_credits_all_its_lines(profile):
    source = "fn main(x: Tensor<f32, [4096]>) {\n let a = x + 1.0;\n let b = tanh(a);\n b * x\n}"
    (kernel,) = profile(source)["kernels"]
    assert (kernel["ops"], kernel["line"]) == (["add", "tanh", "mul"], 3)
    fractions = {source["line"]: source["fraction"] for source in kernel["sources"]}
    assert fractions == pytest.approx({3: 30 / 32, 2: 1 / 32, 4: 1 / 32})


def test_streaming_is_limited_by_memory_and_a_broadcast_counts_once(profile):
    source = "fn main(x: Tensor<f32, [2048, 1024]>, row: Tensor<f32, [1024]>) { x + row }"
    (kernel,) = profile(source)["kernels"]
    assert (kernel["bytes"], kernel["limit"]) == ((2 * 2048 + 1) * 1024 * 4, "memory")


def test_lines_survive_gradients(profile):
    source = (ROOT / "examples/performance/lenet.mind").read_text()
    report = profile(source, "--func=gradient", "--shape=images=2,28,28,1")
    convolutions = {n for n, line in enumerate(source.splitlines(), 1) if "conv2d" in line}
    backward = [k for k in report["kernels"] if k["kernel"].startswith("conv2d_filter_grad")]
    assert {kernel["line"] for kernel in backward} == convolutions
    assert all(line["line"] > 0 for line in report["lines"])


def test_calls_count_trips_and_branches(profile):
    source = """fn main(x: Tensor<f32, [8, 8]>, n: i32) {
        let mut y = x;
        for i in 0..n {
            y = y @ x;
            if i % 5 == 0 { y = cumsum(y, axis=0); }
        }
        y
    }"""
    calls = {k["ops"][0]: k["calls"] for k in profile(source, "--input=n=20")["kernels"]}
    assert (calls["matmul"], calls["cumsum"]) == (3 * 20, 3 * 4)


def test_a_built_executable_gives_every_profile(run, tmp_path):
    run(PLANTED, "--release", "--profile", "--trace-alloc", "-o", "model", command="build")
    (tmp_path / "model.mind").unlink()

    def model(*flags, **options):
        return execute("./model", *flags, cwd=tmp_path, **options)

    assert "f32[512]" in model("--profile-output=profile.json").stdout
    assert json.loads((tmp_path / "profile.json").read_text())["lines"][0]["line"] == 2
    model("--memory-profile=memory.json")
    assert json.loads((tmp_path / "memory.json").read_text())["output_bytes"] == 512 * 4
    assert "seeded" in model("--benchmark", "--warmup=1", "--iterations=2").stderr
    assert "would replace" in model("--report=model", status=1).stderr

    found = boxes(model("--profile=flamegraph").stdout)
    stack = [found[name] for name in ("all", "main", "model.mind:6", "slow", "model.mind:2")]
    for (x, y, width), (inner_x, inner_y, inner_width) in itertools.pairwise(stack):
        assert inner_y < y
        assert x <= inner_x <= inner_x + inner_width <= x + width + 0.2
    assert found["matmul"][2] == stack[-1][2] > stack[0][2] / 2


@pytest.mark.parametrize(
    ("built_with", "option", "needed"),
    [
        ("--release", "--profile=time", "--profile"),
        ("--trace-alloc", "--profile-output=p.json", "--profile"),
        ("--release", "--report=p.html", "--profile"),
        ("--profile", "--memory-profile=m.json", "--trace-alloc"),
    ],
)
def test_a_missing_build_flag_is_named(run, tmp_path, built_with, option, needed):
    run(CHAIN, built_with, command="build")
    assert f"add {needed} " in execute("./model", option, cwd=tmp_path, status=2).stderr
    assert f"add {needed} " in mindc("run", "model", "-O2", option, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--profile=fast", 2, "time|trace|flamegraph"),
        ("--profile=trace --json", 2, "--output"),
        ("--profile=time --emit=plan", 2, "--emit"),
        ("--report=a --profile-output=a", 2, "same file"),
        ("--report=model.mind", 1, "would replace a source"),
        ("--profile=trace --output=no/t.json", 1, "no/t.json"),
    ],
)
def test_bad_requests_are_refused(run, tmp_path, flags, status, message):
    assert message in run(CHAIN, *flags.split(), status=status).stderr
    assert (tmp_path / "model.mind").read_text() == CHAIN


def test_a_bare_flag_does_not_take_the_model(run, tmp_path):
    assert "share" in run(CHAIN, "--profile").stdout
    assert "share" in mindc("run", "--profile", "model.mind", cwd=tmp_path).stdout
    assert boxes(mindc("run", "--profile", "flamegraph", "model.mind", cwd=tmp_path).stdout)


def test_profiling_changes_no_result_and_prints_stay_out_of_it(run):
    source = 'fn main(x: Tensor<f32, [300, 300]>) { print("hello"); softmax(x @ x * 0.01) }'
    flags = "--input=x=0.37", "--threads=2"
    plain = run(source, *flags, "--hash").stdout
    profiles = "--profile=trace", "-o", "t.json", "--memory-profile=m.json"
    assert run(source, *flags, "--hash", *profiles).stdout == plain
    process = run(source, *flags, "--profile=flamegraph")
    assert "all" in boxes(process.stdout)
    assert process.stderr == "hello\n"


def test_the_trace_has_a_track_for_each_thread(run, tmp_path):
    run(PLANTED, "--profile=trace", "--output=t.json", "--threads=2", "--iterations=200")
    trace, events = complete_events(tmp_path / "t.json")
    names = {
        e["args"]["name"]: e["tid"] for e in trace["traceEvents"] if e["name"] == "thread_name"
    }
    assert set(names) == {"caller 0", "worker 1"}
    products = [event for event in events if event["name"].startswith("matmul")]
    called = [event for event in products if event["tid"] == names["caller 0"]]
    assert len(called) == sum(event["name"] == "run" for event in events) == 200
    for event in products:
        assert event["args"]["source"] == "model.mind:2"
        end = event["ts"] + event["dur"]
        assert any(c["ts"] <= event["ts"] and end <= c["ts"] + c["dur"] + 1e-4 for c in called)


def test_a_long_trace_is_cut_and_the_counts_are_not(run, tmp_path):
    source = "fn main(n: i32) { let mut x = 1.0; for i in 0..n { x = x * 0.5 + 1.0; } x }"
    flags = "--input=n=300000", "--iterations=1", "--warmup=0", "--profile-output=p.json"
    process = run(source, *flags, "--profile=trace", "--output=t.json")
    trace, events = complete_events(tmp_path / "t.json")
    assert (len(events), trace["otherData"]["complete"]) == (100_000, False)
    assert "first 100000 events" in process.stderr
    assert json.loads((tmp_path / "p.json").read_text())["kernels"][0]["calls"] == 300_000


def test_the_memory_profile_agrees_with_the_allocator(run, tmp_path):
    def measure(rows):
        flags = "--benchmark", "--iterations=1", "--warmup=0", "--json", "--memory-profile=m.json"
        process = run(CHAIN, f"--shape=x={rows},16", *flags, env={"MIND_TIER": "1"})
        resident = json.loads(process.stdout)["peak_memory_bytes"]
        return json.loads((tmp_path / "m.json").read_text()), resident

    _, idle = measure(1)
    memory, resident = measure(250_000)
    size = 250_000 * 16 * 4
    buffers = memory["buffers"]
    assert [(b["line"], b["bytes"], b["first_step"], b["last_step"]) for b in buffers] == [
        (step + 2, size, step, step + 1) for step in range(4)
    ]
    assert all(abs(a["offset"] - b["offset"]) >= size for a, b in itertools.pairwise(buffers))
    assert memory["live_bytes"] == [size, 2 * size, 2 * size, 2 * size, size]
    assert (memory["arena_bytes"], memory["bytes_saved_by_reuse"]) == (2 * size, 2 * size)
    assert memory["peak_bytes"] == memory["allocator_peak_bytes"] >= 3 * size
    assert resident - idle == pytest.approx(memory["peak_bytes"] + memory["input_bytes"], rel=0.15)


def assert_name_stays_text(run_with, folder, name):
    files = "--report=r.html", "--profile-output=p.json", "--memory-profile=m.json"
    assert any(name in label for label in boxes(run_with("--profile=flamegraph", *files).stdout))
    page = Page((folder / "r.html").read_text())
    assert page.tags.count("svg") == 3
    assert {"circle", "polyline", "table"} <= set(page.tags)
    assert "script" not in page.tags
    assert not {"src", "href"} & page.attributes
    assert any(name in text for text in page.texts)
    for file, key in ("p.json", "lines"), ("m.json", "buffers"):
        assert any(name in row["source"] for row in json.loads((folder / file).read_text())[key])
    run_with("--profile=trace", "--output=t.json")
    _, events = complete_events(folder / "t.json")
    assert any(name in event["args"]["source"] for event in events if event["cat"] == "kernel")
    escaped = name.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    assert escaped in run_with("--emit=dot").stdout


def test_an_odd_file_name_stays_text(run, tmp_path):
    assert_name_stays_text(lambda *f: run(CHAIN, *f, name=f"{ODD_NAME}.mind"), tmp_path, ODD_NAME)


def test_onnx_nodes_keep_their_names(tmp_path):
    import onnx
    from onnx import helper

    nodes = [
        helper.make_node("MatMul", ["x", "x"], ["p"], name=f"{ODD_NAME}\x1b[2J"),
        helper.make_node("Tanh", ["p"], ["y"], name="squash"),
    ]
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [64, 64]) for n in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), tmp_path / "m.onnx"
    )
    mindc("--release", "--profile", "m.onnx", "-o", "model", cwd=tmp_path)
    table = execute("./model", "--profile=time", cwd=tmp_path).stdout
    assert f"m.onnx: {ODD_NAME}\ufffd[2J" in table
    assert "m.onnx: squash" in table
    assert_name_stays_text(lambda *f: mindc("run", "m.onnx", *f, cwd=tmp_path), tmp_path, ODD_NAME)


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("-O2", [["matmul", "add", "relu"], ["exp", "sum"]]),
        ("-O0", [[op] for op in ("matmul", "add", "relu", "exp", "sum")]),
    ],
)
def test_dot_shows_the_fusion_groups(run, level, expected):
    source = "fn main(x: Tensor<f32, [4, 4]>, b: Tensor<f32, [4]>) { sum(exp(relu(x @ x + b))) }"
    text = run(source, "--emit=dot", level, command="build").stdout
    groups = re.findall(r"subgraph cluster_\w+ \{\n(.*?)\n\}", text, re.S)
    assert [re.findall(r'\[label="(\w+)', group) for group in groups] == expected
    declared = set(re.findall(r"^(\w+) \[label", text, re.M))
    assert {name for edge in re.findall(r"(\w+) -> (\w+)", text) for name in edge} == declared
