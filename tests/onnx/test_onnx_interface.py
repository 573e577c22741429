"""A model's inputs and outputs, and the ways to name its file."""

import json
import pickle

import mindc as package
import numpy as np
import onnxruntime
import pytest
from conftest import MINDC, execute, mindc

from onnx import TensorProto, helper, numpy_helper

X, SCALE = np.float32([1, 2]), np.float32([5, 7])


def model_bytes(nodes, inputs, outputs, **weights):
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "g", inputs, outputs, tensors)
    opsets = [helper.make_opsetid("", 18)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def floats(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


# `Neg` would be folded if `scale` were a constant.
SCALED = model_bytes(
    [helper.make_node("Neg", ["scale"], ["s"]), helper.make_node("Mul", ["x", "s"], ["y"])],
    [floats("scale", [2]), floats("x", [2])],
    [floats("y", [2])],
    scale=np.float32([2, 3]),
)


@pytest.fixture(autouse=True)
def scaled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.onnx").write_bytes(SCALED)


def test_python_takes_an_input_that_has_an_initializer():
    peer = onnxruntime.InferenceSession(SCALED)
    default, given = (peer.run(None, feed)[0] for feed in ({"x": X}, {"x": X, "scale": SCALE}))
    loaded = package.load("m.onnx")
    for model in loaded, pickle.loads(pickle.dumps(loaded)):
        assert [spec.name for spec in model.inputs] == ["x"]
        assert [spec.name for spec in model.optional_inputs] == ["scale"]
        np.testing.assert_array_equal(model(X, scale=SCALE), given)
        np.testing.assert_array_equal(model(X), default)
        np.testing.assert_array_equal(model({"scale": SCALE, "x": X}), given)
    with pytest.raises(package.Error, match="shapes="):
        package.NeuralNet(loaded).predict(X, scale=SCALE)
    named = pickle.loads(pickle.dumps(package.load("m.onnx", shapes={"scale": [2]})))
    np.testing.assert_array_equal(package.ExtremeEngine(named).infer(X, SCALE), given)


def test_the_command_line_takes_an_input_that_has_an_initializer():
    np.savez("all.npz", x=X, scale=SCALE)
    mindc("m.onnx")
    for command in [MINDC, "run", "m.onnx"], ["./m"]:
        assert "[-2, -6]" in execute(*command, "--input=[1,2]").stdout
        assert "[-5, -14]" in execute(*command, "--input=scale=[5,7]", "--input=[1,2]").stdout
        assert "[-5, -14]" in execute(*command, "--input=all.npz").stdout
        assert "[-15, -21]" in execute(*command, "--input=x=3", "--input=all.npz").stdout
        assert "is left" in execute(*command, "--input=1", "--input=2", status=1).stderr


def test_a_model_needs_no_extension_and_no_file(tmp_path):
    (tmp_path / "blob").write_bytes(SCALED)
    for source in "blob", b"blob", SCALED, bytearray(SCALED), memoryview(SCALED):
        assert package.load(source)(X).tolist() == [-2, -6]
    assert "[-2, -6]" in mindc("run", "blob", "--input=[1,2]").stdout
    piped = execute("sh", "-c", 'cat blob | "$0" run /dev/stdin --input=[1,2]', MINDC)
    assert "[-2, -6]" in piped.stdout
    with pytest.raises(package.CompileError, match="<bytes>"):
        package.load(SCALED[:-9])


@pytest.mark.parametrize("length", [-1, 3])
@pytest.mark.parametrize("op", ["ReverseSequence", "RNN"])
def test_a_length_outside_the_sequence_is_an_error(op, length):
    names, dtype = (["x", "w", "w", "", "n"], "i4") if op == "RNN" else (["x", "n"], "i8")
    lengths = helper.make_tensor_value_info(
        "n", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [1]
    )
    node = helper.make_node(op, names, ["y"], **({"hidden_size": 1} if op == "RNN" else {}))
    inputs, w = [floats("x", [2, 1, 1]), lengths], np.ones((1, 1, 1), "f4")
    model = package.load(model_bytes([node], inputs, [floats("y", None)], w=w))
    assert model(X.reshape(2, 1, 1), [2]).size == 2
    with pytest.raises(package.Error, match="length is not from 0 to 2"):
        model(X.reshape(2, 1, 1), [length])


def test_outputs_are_known_without_compiling(tmp_path):
    """No shape that mindc could guess suits this model, and one input decides a shape."""
    nodes = [
        helper.make_node("Conv", ["image", "w"], ["features"]),
        helper.make_node("Reshape", ["features", "shape"], ["flat"]),
    ]
    shape = helper.make_tensor_value_info("shape", TensorProto.INT64, [2])
    inputs = [floats("image", ["batch", "channels", "height", "width"]), shape]
    outputs = [floats("features", ["batch", 4, "h", "w"]), floats("flat", None)]
    weights = np.ones((4, 3, 5, 5), "f4")
    (tmp_path / "m.onnx").write_bytes(model_bytes(nodes, inputs, outputs, w=weights))

    assert package.load("m.onnx").output_names == ["features", "flat"]
    assert "features: f32[batch, 4, h, w]" in mindc("inspect", "m.onnx").stdout
    report = json.loads(mindc("inspect", "m.onnx", "--json").stdout)
    assert [output["shape"] for output in report["outputs"]] == [["batch", 4, "h", "w"], None]
    assert report["parameters"] == weights.size
