"""What earlier releases wrote must keep opening. docs/reference/formats.md lists the formats.

tests/cli/test_stored_models.py has the two forms of a model, and tests/nn the checkpoint.
"""

import copy
import ctypes
import json
import pickle
import struct
import zlib

import mindc as package
import numpy as np
import pytest
from conftest import ROOT, mindc
from fault_tools import unsanitized
from large_inputs import NETWORKS

SAMPLES = ROOT / "tests/cli/stored"
# The runner is cut down to its signature. The model is ONNX for sum(x * [1, 10, 100]).
EXECUTABLE = (SAMPLES / "version1_onnx_executable.bin").read_bytes()
GRAPH = (SAMPLES / "version1_graph.bin").read_bytes()
X = "--input=x=[1,2,3]"


def executable_of(folder, model):
    (folder / "built").write_bytes(
        EXECUTABLE[:64] + model + struct.pack("<3Q", 64, len(model), 1) + b"mindcexe"
    )
    return folder / "built"


def test_an_executable_of_layout_1():
    printed = mindc("run", SAMPLES / "version1_onnx_executable.bin", X).stdout
    assert printed == "output: f32 = 321\n"


@unsanitized
def test_a_library_runs_a_model_of_version_1_from_its_last_segment(tmp_path):
    (tmp_path / "m.mind").write_text("fn main(x: Tensor<f32, [3]>) { 0f64 }")
    mindc("build", "m.mind", "--emit=shared", cwd=tmp_path)
    image = bytearray((tmp_path / "libm.so").read_bytes())
    first, size, count = struct.unpack_from("<Q14x2H", image, 32)
    last = max(
        at for at in range(first, first + size * count, size) if image[at : at + 4] == b"\1\0\0\0"
    )
    image[struct.unpack_from("<Q", image, last + 8)[0] :] = GRAPH
    struct.pack_into("<2Q", image, last + 32, len(GRAPH), len(GRAPH))
    (tmp_path / "libm.so").write_bytes(image)

    library = ctypes.CDLL(str(tmp_path / "libm.so"))
    engine, x, y = ctypes.c_void_p(), np.float32([1, 2, 3]), np.zeros(1)
    assert library.m_engine_create(ctypes.c_int64(1), 1, ctypes.byref(engine)) == 0
    addresses = [ctypes.byref(ctypes.c_void_p(array.ctypes.data)) for array in (x, y)]
    assert library.m_engine_run(engine, *addresses) == 0 and y == 331
    library.m_engine_free(engine)


def test_a_model_with_machine_code_for_avx2(tmp_path):
    # x * x + 1, built with --mlir-opt=1.
    built = executable_of(tmp_path, (SAMPLES / "version1_machine_code.bin").read_bytes())
    assert mindc("run", built, X).stdout == "output: f32[3] = [2, 5, 10]\n"
    assert "prebuilt loop" in mindc("inspect", built).stdout
    # The code is of another numerics version, so no kernel takes it.
    assert "prebuilt loop" not in mindc("compile", built, "--emit=plan").stdout


def test_onnx_with_an_attribute_that_the_first_release_let_through(tmp_path):
    # Relu with the attribute `note`, of an open length.
    built = executable_of(tmp_path, (SAMPLES / "version1_onnx_attribute.bin").read_bytes())
    mindc("build", built, "-o", tmp_path / "again")
    for model in built, tmp_path / "again":
        assert mindc("run", model, "--input=[-1,2]").stdout == "y: f32[2] = [0, 2]\n"


def test_the_numerics_version_is_compared_and_shown(tmp_path):
    ours = json.loads(mindc("info", "--json").stdout)["numerics_version"]
    (tmp_path / "m.mind").write_text("1")
    mindc("m.mind", cwd=tmp_path)
    for model, version in (tmp_path / "m", ours), (executable_of(tmp_path, GRAPH), 1):
        inspected = mindc("inspect", model, "--json")
        assert json.loads(inspected.stdout)["numerics_version"] == version
        assert ("numerics version 1" in inspected.stderr) == (version == 1)
        assert f"version {version}" in mindc("inspect", model).stdout
    body = GRAPH[24:].replace(b"numerics\x02", b"numerics\x7e")
    later = GRAPH[:12] + struct.pack("<I", zlib.crc32(body)) + GRAPH[16:24] + body
    refusal = mindc("run", executable_of(tmp_path, later), X, status=1).stderr
    assert "numerics version 63" in refusal


def test_a_verify_record_of_version_1(tmp_path):
    against = "--against", SAMPLES / "version1_record.json"
    assert (
        "version1_record.json"
        in mindc("verify", executable_of(tmp_path, GRAPH), X, *against).stdout
    )


def test_what_a_later_release_wrote_is_refused_by_its_version(tmp_path):
    def refusal(*arguments):
        return mindc(*arguments, X, status=1).stderr

    later = GRAPH[:8] + struct.pack("<I", 99) + GRAPH[12:]
    assert "version 99" in refusal("run", executable_of(tmp_path, later))
    body = GRAPH[24:].replace(b"fusion", b"future")
    setting = GRAPH[:12] + struct.pack("<I", zlib.crc32(body)) + GRAPH[16:24] + body
    assert 'newer mindc for its "future"' in refusal("run", executable_of(tmp_path, setting))
    (tmp_path / "layout").write_bytes(EXECUTABLE[:-16] + struct.pack("<Q", 99) + b"mindcexe")
    assert "version 99" in refusal("run", tmp_path / "layout")
    record = {**json.loads((SAMPLES / "version1_record.json").read_text()), "version": 99}
    (tmp_path / "r.json").write_text(json.dumps(record))
    built = executable_of(tmp_path, GRAPH)
    assert "version 99" in refusal("verify", built, "--against", tmp_path / "r.json")


@pytest.mark.parametrize("extent", ["n", "1"])
def test_a_model_pickles_with_its_files_and_options(tmp_path, extent):
    np.save(tmp_path / "w.npy", np.float32([3]))
    (tmp_path / "m.mind").write_text(f'fn main(x: Tensor<f32, [{extent}]>) {{ x + load("w.npy") }}')
    (tmp_path / "m.onnx").write_bytes(NETWORKS["nodes"](3))
    models = [package.load(tmp_path / name, opt_level=1) for name in ("m.mind", "m.onnx")]
    pickled = pickle.dumps(models)
    for path in tmp_path.iterdir():
        path.unlink()
    for model, twin in zip(models * 2, pickle.loads(pickled) + copy.deepcopy(models), strict=True):
        assert twin(x=[2.0]).tolist() == [5]
        assert (twin.inputs, twin.output_names) == (model.inputs, model.output_names)
        assert twin.options == model.options
