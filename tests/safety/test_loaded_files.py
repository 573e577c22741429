"""Nothing that happens to a file after loading reaches a model or an array."""

import pickle
import shutil
import sys
import textwrap
import time

import mindc
import numpy as np
import pytest
from conftest import execute
from fault_tools import unsanitized
from mindc import flow, nn
from safetensors.numpy import save_file

import onnx
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)
WIDTH = 256


def weights(scale):
    return {
        name: (RANDOM.standard_normal((WIDTH, WIDTH)) * scale).astype("f4")
        for name in ("table", "w")
    }


def write_onnx(path, arrays, padding=0, **options):
    """`padding` moves the tensors in the file, so that each alignment is met."""
    nodes = [
        helper.make_node("Gather", ["table", "i"], ["rows"], name="n" * (padding + 1)),
        helper.make_node("MatMul", ["rows", "w"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("i", onnx.TensorProto.INT64, ["n"])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", WIDTH])],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path, **options
    )


def write_model(folder, kind, arrays):
    folder.mkdir()
    if kind == "external":
        write_onnx(folder / "m.onnx", arrays, save_as_external_data=True, location="data")
    elif kind.startswith("onnx"):
        write_onnx(folder / "m.onnx", arrays, int(kind[-1]))
    else:
        name = f"w.{kind}"
        np.savez(folder / name, **arrays) if kind == "npz" else save_file(arrays, folder / name)
        (folder / "m.mind").write_text(
            f'fn main(i: Tensor<i64, [n]>) {{ load("{name}", "table")[i] @ load("{name}", "w") }}'
        )
    return next(folder.glob("m.*"))


@pytest.mark.parametrize("damage", ["overwritten", "emptied"])
@pytest.mark.parametrize(
    "kind", ["onnx0", "onnx1", "onnx2", "onnx3", "external", "npz", "safetensors"]
)
def test_a_model_keeps_its_weights(tmp_path, kind, damage):
    arrays = weights(1)
    path = write_model(tmp_path / "old", kind, arrays)
    write_model(tmp_path / "new", kind, weights(2))
    model, untouched = mindc.load(path), mindc.load(path)
    stored = pickle.dumps(model)
    first = model(np.arange(40)).to_numpy()
    for file in path.parent.iterdir():
        if damage == "emptied":
            file.write_bytes(b"")
        else:
            shutil.copyfile(tmp_path / "new" / file.name, file)

    np.testing.assert_allclose(first, arrays["table"][:40].astype("f8") @ arrays["w"], atol=1e-3)
    assert pickle.dumps(model) == stored
    for each in model, untouched, pickle.loads(stored):
        for rows in 40, 1, 7:
            np.testing.assert_array_equal(each(np.arange(rows)), first[:rows])


def test_a_gradient_reads_weights_that_have_been_packed(tmp_path):
    w = weights(1)["w"]
    np.save(tmp_path / "w.npy", w)
    source = f'fn main(x: Tensor<f32, [n, {WIDTH}]>) {{ x @ load("w.npy") }}'
    (tmp_path / "m.mind").write_text(source)
    model, x = mindc.load(tmp_path / "m.mind"), np.eye(WIDTH, dtype="f4")
    np.testing.assert_array_equal(model(x), w)
    np.testing.assert_array_equal(flow.vjp(model, flow.Bunch(x))[1](flow.Bunch(x))[0], w.T)


def test_weights_that_were_transposed_are_stored_as_they_were(tmp_path):
    filters = RANDOM.standard_normal((64, 48, 3, 2)).astype("f4")
    dense = RANDOM.standard_normal((300, 64)).astype("f4")
    nodes = [
        helper.make_node("Conv", ["x", "filters"], ["c"]),
        helper.make_node("Flatten", ["c"], ["rows"]),
        helper.make_node("Transpose", ["dense"], ["columns"]),
        helper.make_node("MatMul", ["rows", "columns"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", 1, ["n", 48, 3, 2])],
        [helper.make_tensor_value_info("y", 1, ["n", 300])],
        [numpy_helper.from_array(filters, "filters"), numpy_helper.from_array(dense, "dense")],
    )
    original = helper.make_model(graph).SerializeToString()
    model, x = mindc.load(original), RANDOM.standard_normal((5, 48, 3, 2)).astype("f4")
    expected = x.reshape(5, -1).astype("f8") @ filters.reshape(64, -1).T @ dense.T
    np.testing.assert_allclose(model(x), expected, atol=1e-2)
    assert pickle.loads(pickle.dumps(model))(x).tobytes() == model(x).tobytes()
    assert pickle.dumps(model) == pickle.dumps(mindc.load(original))


@pytest.mark.parametrize("shift", [0, 4, 4096, WIDTH * WIDTH * 2 + 2])
def test_tensors_may_share_their_external_data(tmp_path, shift):
    size = WIDTH * WIDTH * 4
    data = RANDOM.integers(0, 60, size * 2, "u1").tobytes()
    (tmp_path / "data").write_bytes(data)
    write_onnx(tmp_path / "m.onnx", weights(1))
    proto = onnx.load(tmp_path / "m.onnx")
    for tensor, offset in zip(proto.graph.initializer, (shift, 0), strict=True):
        onnx.external_data_helper.set_external_data(tensor, "data", offset, size)
        tensor.ClearField("raw_data")
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    table, w = (np.frombuffer(data, "f4", WIDTH**2, at).reshape(WIDTH, -1) for at in (shift, 0))

    model = mindc.load(tmp_path / "m.onnx")
    got = model(np.arange(WIDTH)).to_numpy()
    np.testing.assert_allclose(got, table.astype("f8") @ w, rtol=1e-4, atol=1e-12)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(np.arange(WIDTH)), got)


def test_shapes_may_choose_a_tensor_but_never_one_of_a_changed_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("w.npz", **{f"w{n}": np.float32(n) for n in range(1, 30)})
    names = [f"w{n}" for n in range(30)]
    source = f'fn main(x: Tensor<f32, [n]>) {{ sum(x) * load("w.npz", {names}[n]) }}'
    model = mindc.compile(source.replace("'", '"'))
    monkeypatch.chdir("/")
    assert model(np.ones(20, "f4")).item() == 400
    other = mindc.compile(source.replace("'", '"').replace("w.npz", f"{tmp_path}/w.npz"), root="/")
    time.sleep(0.05)  # A file system's clock is coarse.
    np.savez(tmp_path / "w.npz", **dict.fromkeys(names, np.float32(0)))
    assert model(np.ones(21, "f4")).item() == 441
    with pytest.raises(mindc.Error, match="has changed"):
        other(np.ones(21, "f4"))


def test_an_array_can_be_saved_over_its_own_file(tmp_path):
    path, rows = tmp_path / "rows.npy", RANDOM.random((1000, 512), "f4")
    np.save(path, rows)
    np.save(path, nn.read_array(path)[:900])
    np.testing.assert_array_equal(np.load(path), rows[:900])


@unsanitized
@pytest.mark.parametrize("kind", ["onnx", "mind"])
def test_packed_weights_are_held_once(tmp_path, kind):
    arrays = {f"w{i}": np.full((1024, 1024), 2.0**-10, "f4") for i in range(24)}
    if kind == "onnx":
        nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(24)]
        ends = [helper.make_tensor_value_info(name, 1, ["n", 1024]) for name in ("x0", "x24")]
        tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
        graph = helper.make_graph(nodes, "g", ends[:1], ends[1:], tensors)
        onnx.save(helper.make_model(graph), tmp_path / "m.onnx")
    else:
        save_file(arrays, tmp_path / "w.safetensors")
        chain = "".join(f' @ load("w.safetensors", "{name}")' for name in arrays)
        (tmp_path / "m.mind").write_text(f"fn main(x: Tensor<f32, [n, 1024]>) {{ x{chain} }}")
    script = f"""
        import re, mindc, numpy as np
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        before = peak()
        model = mindc.load("m.{kind}")
        for rows in 1, 8, 33:
            assert (model(np.ones((rows, 1024), "f4")).to_numpy() == 1).all()
        print(peak() - before)
    """
    grown = int(execute(sys.executable, "-c", textwrap.dedent(script), cwd=tmp_path).stdout)
    assert grown < 1.3 * sum(array.nbytes for array in arrays.values())
