"""`mindc quantize` and `mindc.quantize`."""

import json

import mindc
import numpy as np
import pytest
from conftest import execute, slow
from conftest import mindc as command
from mindc import flow, nn

SOURCE = """
let w = load("w.npy");
fn main(x: Tensor<f32, [n, 100]>) {
    state calls = 0.0;
    calls += 1.0;
    (w @ (relu(x @ w) * calls).T).T
}
"""


@pytest.fixture
def folder(tmp_path):
    np.save(tmp_path / "w.npy", flow.randn((100, 200), seed=0))
    np.save(tmp_path / "x.npy", flow.randn((5, 100), seed=1))
    (tmp_path / "m.mind").write_text(SOURCE)
    return tmp_path


@pytest.mark.parametrize(
    ("to", "error", "share"), [("int8", 0.02, 0.55), ("int4", 0.2, 0.35), ("bf16", 0.005, 1)]
)
def test_the_command(folder, to, error, share):
    done = command("quantize", "m.mind", "--to", to, "--input=x.npy", "--json", cwd=folder)
    report = json.loads(done.stdout)
    assert "100%" in done.stderr
    assert report["bytes_after"] <= share * report["bytes_before"]
    x, path = np.load(folder / "x.npy"), folder / report["file"]
    before, after = mindc.load(folder / "m.mind")(x), (model := mindc.load(path))(x)
    measured = np.linalg.norm(after - before) / np.linalg.norm(before)
    assert 0 < report["outputs"][0]["relative_error"] == pytest.approx(float(measured), 1e-3)
    assert measured < error
    assert model(x[3:4]).tobytes() == after[3:4].tobytes()
    assert mindc.quantize(folder / "m.mind", to)(x).tobytes() == after.tobytes()
    session = model.session()
    assert (2 * session(x)).tobytes() == session(x).tobytes()
    command("verify", path)
    command("--release", path, "-o", folder / "built")
    flags = "--input", folder / "x.npy", "--hash"
    assert execute(folder / "built", *flags).stdout == command("run", path, *flags).stdout


def test_a_module_keeps_its_gradient_and_its_rows_apart(tmp_path, capsys):
    flow.seed(0)
    module = nn.Sequential(nn.Conv2D(16, 32, 3), nn.GELU(), nn.Flatten(), nn.Linear(512, 10))
    x = flow.randn((3, 6, 6, 16)) * flow.Bunch([1.0, 100.0, 0.01]).reshape(3, 1, 1, 1)
    assert mindc.quantize(module, example=x).report.weights == 2
    assert "2 weights changed" in capsys.readouterr().err
    model = mindc.quantize(module.export(x, shapes={"x": ("n", 6, 6, 16)}), example=x)
    assert model(x)[2:].tobytes() == model(x[2:]).tobytes()
    ours, theirs = (flow.grad(lambda x, f=f: f(x).sum())(x[:1]) for f in (model, module))
    assert np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(theirs)
    model.save(tmp_path / "m.mindc")
    assert mindc.load(tmp_path / "m.mindc")(x).tobytes() == model(x).tobytes()


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 2, "--to is required"),
        (["--to=int8", "--block=12"], 1, "multiple of 8"),
        (["--to=int8", "-o", "q.onnx"], 1, "end the name with .mindc"),
        (["--to=int8", "-o", "w.npy"], 1, "would replace a source"),
    ],
)
def test_mistakes(folder, flags, status, message):
    assert message in command("quantize", "m.mind", *flags, cwd=folder, status=status).stderr


def test_weights_that_are_not_finite_and_files_that_are_damaged(folder):
    mindc.quantize(folder / "m.mind").save(folder / "q.mindc")
    (folder / "cut.mindc").write_bytes((folder / "q.mindc").read_bytes()[:-9])
    assert "cut.mindc: error[E6104]" in command("run", "cut.mindc", cwd=folder, status=1).stderr
    np.save(folder / "w.npy", np.full((100, 200), np.nan, "f4"))
    with pytest.raises(mindc.Error, match=r"m\.mind:6.*NaN"):
        mindc.quantize(folder / "m.mind")


@slow
def test_minilm_keeps_its_embeddings(tmp_path):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    path = hf_hub_download(name, "onnx/model.onnx")
    command("quantize", path, "--to=int8", "-o", tmp_path / "q.mindc")
    models = mindc.load(path), mindc.load(tmp_path / "q.mindc")
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.padding = None
    sentences = ["ok", "It rains.", "The ferry to the island leaves at noon.", "Whisk two eggs."]
    for row in tokenizer.compile().encode_batch(sentences):
        ids = np.int64([row.ids])
        a, b = (np.asarray(model(ids, np.ones_like(ids), 0 * ids))[0].mean(0) for model in models)
        assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) > 0.99
