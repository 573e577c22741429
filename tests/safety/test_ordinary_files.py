"""Files as people save them, through each way in. tests/io has every form for the command."""

import gzip
import json
import struct

import mindc as package
import numpy as np
import pytest
from conftest import execute, mind_output, mindc
from large_inputs import node, onnx_model, saved
from mindc import nn
from numpy.testing import assert_array_equal

import onnx

TABLE = np.float32([[1.5, -2, np.inf], [4, np.nan, 6]])
PLAIN = "1.5,-2,inf\n4,nan,6\n"


def npy(array, version):
    return saved(lambda file: np.lib.format.write_array(file, array, version))


def safetensors(dtype, data):
    entry = {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, len(data)]}
    header = json.dumps({"__metadata__": {"format": "pt"}, "x": entry}).encode()
    return struct.pack("<Q", len(header)) + header + data


FORMS = {
    "a title and a header": f'Run 7, "é"\r\n\r\na,b,c\r\n{PLAIN}'.encode("utf-8-sig"),
    "semicolons and decimal commas": b"a;b;c\n1,5;-2;Inf\n\n4;NaN;6",
    "tabs in UTF-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "quotes": b'"1,5","-2","inf"\n\n"4","nan","6"\n',
    "gzip": gzip.compress(PLAIN.encode()),
    "npy 1, big-endian": npy(TABLE.astype(">f4"), (1, 0)),
    "npy 2, Fortran order": npy(np.asfortranarray(TABLE), (2, 0)),
    "npy 3, f64": npy(np.float64(TABLE), (3, 0)),
    "compressed npz": saved(np.savez_compressed, x=TABLE),
    "f16": safetensors("F16", np.float16(TABLE).tobytes()),
    "bf16": safetensors("BF16", np.uint16(TABLE.view(np.uint32) >> 16).tobytes()),
}
FAULTY = {
    "row 2, column 2 is empty": b"1,2\n3,\n",
    'row 3, column 1 ("x")': b"a,b\n1,2\nx,4\n",
    "pickled": saved(np.save, np.array([{}], object)),
    "past the end": safetensors("F32", TABLE.tobytes())[:-1],
}
IDENTITY = "fn main(x: Tensor<f32, [rows, columns]>) { x }"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder with spaces")
    (folder / "my model.mind").write_text(IDENTITY)
    mindc("build", "my model.mind", cwd=folder)
    return folder / "my model"


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_alike_everywhere(built, tmp_path, form):
    path = tmp_path / "meine größen"
    path.write_bytes(FORMS[form])
    process = execute(
        built, f"--input=x={path}", "--save", tmp_path / "y.npy", env={"LC_ALL": "de_DE"}
    )
    assert ("notice" in process.stderr) == ("f64" in form)
    assert_array_equal(np.load(tmp_path / "y.npy"), TABLE)
    assert_array_equal(nn.read_array(path), TABLE)
    assert_array_equal(package.compile(f'load("{path}") as f32', root=tmp_path)(), TABLE)


@pytest.mark.parametrize("cause", FAULTY)
def test_a_faulty_table_is_named_everywhere(built, tmp_path, cause):
    path = tmp_path / "data"
    path.write_bytes(FAULTY[cause])
    assert cause in execute(built, f"--input={path}", status=1).stderr
    for read in nn.read_array, lambda path: package.compile(f'load("{path}")', root=tmp_path):
        with pytest.raises(package.Error) as caught:
            read(path)
        assert cause in str(caught.value)


SOURCE = (
    '// Größe\nimport part\n\nfn main() {\n    print("π ≈"); /* 注 */\n    part.f(2.0)\n} // end\n'
)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.rstrip().encode(),
    ],
    ids=["byte-order mark", "CRLF", "CR", "tabs", "no final newline"],
)
def test_a_source_reads_alike_everywhere(tmp_path, capsys, save):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    source = folder / "my model.mind"
    source.write_bytes(save(SOURCE))
    (folder / "part.mind").write_bytes(save("fn f(x: f32) {\n    let y = x\n    y * 3.0\n}\n"))
    mindc("build", source, "-o", folder / "my model")
    for process in mindc("run", source), execute(folder / "my model"):
        assert process.stdout == "π ≈\noutput: f32 = 6\n"
    assert package.load(source)() == 6 and capsys.readouterr().out == "π ≈\n"
    source.write_bytes(save(SOURCE.replace("2.0", "unknown")))
    assert "my model.mind:6:" in mindc("compile", source, status=1).stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_source_in_another_encoding_is_told_so(encoding):
    message = mind_output('print("é")'.encode(encoding), status=1).stderr
    assert "UTF-8" in message and message.count("error[") == 1


def test_unsupported_onnx_attributes_are_listed_when_the_model_opens(tmp_path):
    nodes = [
        node("LinearRegressor", "x", "a", domain="ai.onnx.ml", post_transform="CUBE"),
        node("LinearClassifier", "a", "b", domain="ai.onnx.ml", labels=["yes"]),
        node("BatchNormalization", "b x x x x", "c", spatial=0),
    ]
    model = onnx.load_from_string(onnx_model(nodes, "c"))
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(package.CompileError, match=r'(?s)spatial: "c".*labels: "b".*CUBE: "a"'):
        package.load(tmp_path / "m.onnx")
