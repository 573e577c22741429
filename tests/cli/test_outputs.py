"""No output replaces what was read or passes for another format, and built files stand alone."""

import os
import shutil
import subprocess

import mindc as package
import numpy as np
import pytest
from conftest import MINDC, execute, mindc
from mindc import flow, nn

import onnx
from onnx import helper, numpy_helper

DOUBLE = "fn main(x: Tensor<f32, [n]>) { x * 2.0 }"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Sources of each kind, under names that say nothing of what they are."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "double.mind").write_text(DOUBLE)
    (tmp_path / "program").write_text('fn main(x: Tensor<f32, [n]>) { x * load("weights") }')
    for name in "weights", "rows":
        with (tmp_path / name).open("wb") as file:
            np.save(file, np.float32([3]))
    graph = helper.make_graph(
        [helper.make_node("Mul", ["x", "w"], ["y"], doc_string=f"{tmp_path}/export.py(7)")],
        "g",
        [helper.make_tensor_value_info("x", 1, ["n"])],
        [helper.make_tensor_value_info("y", 1, [1024])],
        [numpy_helper.from_array(np.full(1024, 3, "f4"), "w")],
    )
    helper.set_metadata_props(graph.node[0], {"stack_trace": f"{tmp_path}/export.py"})
    model = helper.make_model(graph)
    onnx.save(model, "network", format="protobuf", save_as_external_data=True, location="data")
    os.symlink("weights", "link")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        "build program",
        "program -o weights",
        "program -o link",
        "program -o ./weights --emit=shared",
        "program -o weights --emit=ir",
        "network -o data",
        "run program --input rows --profile=time --output rows",
        "run program --input rows --memory-profile weights",
        "run network --input rows --report data",
        "verify program --input rows --record rows",
    ],
)
def test_a_command_does_not_replace_what_it_read(tmp_path, command):
    before = contents(tmp_path)
    assert "would replace a source" in mindc(*command.split(), status=1).stderr
    assert contents(tmp_path) == before


def test_results_do_not_replace_an_input_or_a_loaded_file(tmp_path):
    np.savez("all.npz", x=np.float32([1]), labels=np.arange(3))
    (tmp_path / "m.mind").write_text('load("all.npz", "x")')
    mindc("double.mind")
    before = contents(tmp_path)
    for command in [MINDC, "run", "double.mind"], ["./double"]:
        execute(*command, "--input=all.npz", "--save=all.npz", status=1)
        with open("all.npz", "rb") as piped:
            execute(*command, "--input=/dev/stdin", "--save=all.npz", stdin=piped, status=1)
    mindc("run", "m.mind", "--save=all.npz", status=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "command",
    [
        "double.mind -o new.gguf",
        "double.mind -o new.NPZ --emit=shared",
        "double.mind -o new.so --emit=exe",
        "double.mind -o new.svg --emit=dot",
        "run double.mind --input rows --profile=flamegraph --output new.png",
        "verify double.mind --record new.npy",
    ],
)
def test_an_extension_of_another_format_is_refused(tmp_path, command):
    assert "another format" in mindc(*command.split(), status=1).stderr
    assert not list(tmp_path.glob("new*"))


@pytest.mark.parametrize("name", ["libtwice.so", "libtwice.so.1.2"])
def test_the_name_of_a_library_gives_a_library(tmp_path, name):
    mindc("double.mind", "-o", name)
    assert (tmp_path / "twice.h").exists()
    assert mindc("run", name, "--input=rows").stdout == "output: f32[1] = [6]\n"


def test_python_does_not_build_over_what_it_read(tmp_path, monkeypatch):
    models = [package.load("program"), package.load("network")]
    nn.read_array("rows")
    before = contents(tmp_path)
    monkeypatch.chdir("/")
    layer = nn.Linear(2, 2)
    for name in "program", "weights", "link", "network", "data", "rows", "new.onnx", "new.pt":
        for write in [
            *(model.build for model in models),
            lambda path: layer.build(path, flow.ones(2)),
            layer.save_weights,
        ]:
            with pytest.raises(OSError, match=name):
                write(tmp_path / name)
    assert contents(tmp_path) == before


def test_weights_replace_their_source_only_when_asked(tmp_path):
    trained, other = nn.Linear(2, 2), nn.Linear(2, 2)
    trained.save_weights("w.npz")
    with np.load("w.npz") as saved:
        np.testing.assert_array_equal(saved["weight"], trained.weight)
    trained.load_weights("w.npz").save_weights("w.npz")
    with pytest.raises(OSError, match="overwrite=True"):
        other.load_weights("w.npz").save_weights("w.npz")
    other.weight[...] = 7
    other.save_weights("w.npz", overwrite=True)
    assert (np.load("w.npz")["weight"] == 7).all()


@pytest.mark.parametrize("shape", [[], ["--shape=x=1"]])
@pytest.mark.parametrize("model", ["program", "network", "absolute.mind"])
def test_a_built_file_holds_no_folder_and_survives_strip(tmp_path, model, shape):
    source = f'fn main(x: Tensor<f32, [n]>) {{ x * load("{tmp_path}/weights") }}'
    (tmp_path / "absolute.mind").write_text(source)
    expected = mindc("run", model, "--input=rows", "--hash").stdout
    for name in "built", "libbuilt.so":
        mindc(tmp_path / model, "-o", name, *shape)
        assert tmp_path.name.encode() not in (tmp_path / name).read_bytes()
        execute("strip", name)
        assert mindc("run", name, "--input=rows", "--hash").stdout == expected
    assert execute("./built", "--input=rows", "--hash").stdout == expected
    assert tmp_path.name not in (tmp_path / "built.h").read_text()


def test_a_built_kernel_holds_no_folder(tmp_path):
    flow.kernel(lambda x, i: x[i]).build("pick", np.ones(3, "f4"), np.int64(0))
    assert os.path.dirname(__file__).encode() not in (tmp_path / "pick").read_bytes()
    error = execute("./pick", "--input=x=[1,2,3]", "--input=i=3", status=1).stderr
    assert error.startswith("test_outputs.py:")


def test_a_computed_absolute_path_is_not_stored(tmp_path):
    (tmp_path / "m.mind").write_text(DOUBLE.replace("2.0", f'load("{tmp_path}/" + "weights") ** n'))
    assert "absolute path" in mindc("m.mind", status=1).stderr


@as_root
def test_a_replaced_file_keeps_its_owner(tmp_path):
    path = tmp_path / "y.npy"
    path.touch(0o640)
    os.chown(path, 1234, 5678)
    mindc("run", "double.mind", "--input=rows", "--save=y.npy")
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o640)


@pytest.mark.parametrize("folder", ["rw", "ro"])
def test_a_bind_mounted_file_is_written(tmp_path, folder):
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*private, "true"], check=False).returncode != 0:
        pytest.skip("needs a mount namespace")
    (tmp_path / "outside").write_bytes(b"x" * 5000)
    (tmp_path / "box").mkdir()
    (tmp_path / "box/y.npy").touch()
    script = f"""
        mount --bind -o {folder} box box && mount --bind outside box/y.npy &&
        "$0" run double.mind --input=rows --save=box/y.npy
    """
    execute(*private, "sh", "-c", script, MINDC)
    assert np.load("outside").tolist() == [6] and os.path.getsize("outside") < 5000
    assert os.listdir("box") == ["y.npy"]


def test_results_are_flushed_before_and_after_they_get_their_name():
    if shutil.which("strace") is None:
        pytest.skip("needs strace")
    traced = ["strace", "-y", "-e", "trace=fsync,/rename", MINDC]
    calls = execute(*traced, "run", "double.mind", "--input=rows", "--save=y.npy").stderr
    file, rename, folder = calls.splitlines()[:3]
    assert file.startswith("fsync") and "y.npy" in rename
    assert folder.startswith("fsync") and f"<{os.getcwd()}>" in folder
