"""`mindc verify` as a user meets it. verify_test.cc plants wrong kernels."""

import json

import pytest
from conftest import mindc

SOURCE = """fn main(x: Tensor<f32, [batch, 8]>) {
    let y = x @ randn([8, 5], seed=1);
    tanh(y) + 1.0
}
"""
ROWS = "--input=x=" + str([[row + column / 8 for column in range(8)] for row in range(3)])


@pytest.fixture
def verify(tmp_path):
    (tmp_path / "m.mind").write_text(SOURCE)
    return lambda *flags, **options: mindc("verify", "m.mind", *flags, cwd=tmp_path, **options)


@pytest.fixture
def record(verify, tmp_path):
    verify("--record=r.json", env={"MIND_ISA": "scalar"})
    return json.loads((tmp_path / "r.json").read_text())


@pytest.fixture
def refused(verify, tmp_path):
    def against(doctored):
        text = doctored if isinstance(doctored, str) else json.dumps(doctored)
        (tmp_path / "d.json").write_text(text)
        return verify("--against=d.json", status=1).stderr

    return against


def test_covers_this_machine_and_agrees_with_run(verify, tmp_path):
    report = json.loads(verify(ROWS, "--json").stdout)
    expected = mindc("run", "m.mind", ROWS, "--hash", cwd=tmp_path).stdout.strip()
    assert report["matches"] is True
    assert {report["sha256"]} | {check["sha256"] for check in report["checks"]} == {expected}
    names = "\n".join(check["name"] for check in report["checks"])
    isas = json.loads(mindc("info", "--json").stdout)["isas"]
    wanted = [
        f"{isa} -O{level} tier {tier}" for isa in isas for level, tier in [(0, 0), (2, 1), (3, 2)]
    ]
    for words in [*wanted, "-O1", "1 thread", "7 threads", "batch split as 1 + 2"]:
        assert words in names
    assert verify(ROWS).stdout.endswith(f"agree: {expected}\n")


def test_a_batch_whose_rows_mix_is_not_split(verify, tmp_path):
    (tmp_path / "m.mind").write_text(SOURCE.replace("tanh(y)", "softmax(y, axis=0)"))
    process = verify()
    assert "split" not in process.stdout
    assert "no batch was split" in process.stderr


@pytest.mark.usefixtures("record")
def test_a_record_suits_a_moved_source_and_a_built_executable(verify, tmp_path):
    (tmp_path / "m.mind").write_text("// A comment.\n" + SOURCE.replace("y", "product"))
    assert 'r.json ("scalar")' in verify("--against=r.json").stdout
    mindc("--release", "m.mind", cwd=tmp_path)
    mindc("verify", "m", "--against=r.json", cwd=tmp_path)


def test_each_doctored_node_is_named_with_its_place(record, refused):
    messages = [
        refused({**record, "nodes": {**record["nodes"], key: "0" * 16}}) for key in record["nodes"]
    ]
    assert all("E6101" in message and "first at" in message for message in messages)
    for what, line in [("matmul", 2), ("tanh", 3)]:
        (message,) = (text for text in messages if f"first at {what} giving f32[9, 5]" in text)
        assert f"m.mind:{line}:" in message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"results": "0" * 64}, "differs from the reference run"),
        ({"printed": "0" * 64}, "differs from the reference run"),
        ({"numerics": 0, "results": "0" * 64}, "numerics version 0"),
        ({"numerics": 0, "model": "0" * 64}, "numerics version 0"),
        ({"version": 2}, "version 2"),
        ({"results": "12"}, "not a SHA-256"),
        ({"nodes": {"a": 1}}, "damaged"),
        ({"nodes": []}, "wrong type"),
        ({"format": "other"}, "another format"),
    ],
)
def test_a_doctored_record_is_told_apart(record, refused, change, words):
    assert words in refused({**record, **change})


@pytest.mark.parametrize("text", ["", "{", "[]", "[" * 100_000], ids=len)
def test_other_files_are_not_records(refused, text):
    assert "is not a record" in refused(text)


@pytest.mark.usefixtures("record")
def test_another_question_is_not_a_difference(verify, tmp_path):
    assert "other inputs" in verify(ROWS, "--against=r.json", status=1).stderr
    (tmp_path / "m.mind").write_text(SOURCE.replace("1.0", "2.0"))
    assert "another model" in verify("--against=r.json", status=1).stderr


@pytest.mark.usefixtures("record")
def test_a_record_replaces_no_file_that_is_in_use(verify, tmp_path):
    assert "source file" in verify("--record=m.mind", status=1).stderr
    assert (tmp_path / "m.mind").read_text() == SOURCE
    verify("--record=r.json", "--against=./r.json", status=2)
