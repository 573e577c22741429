"""Whole models: functions, open shapes, external data, and files that are wrong."""

import random

import mindc
import numpy as np
import pytest
from conftest import FULL, execute
from conftest import mindc as command
from mindc import flow
from onnx_building import assert_agrees, assert_close, graph, ints, model, node, normal, peer

import onnx
from onnx import helper

X = {"x": normal(2, 3)}


@pytest.fixture
def save(tmp_path):
    def write(proto):
        path = tmp_path / "model.onnx"
        path.write_bytes(proto if isinstance(proto, bytes) else proto.SerializeToString())
        return path

    return write


def complaint(path):
    messages = command("check", path, status=1).stderr
    assert "model.onnx" in messages
    return messages


def small_network():
    nodes = [
        node("Conv", "x w b", "c", pads=[1, 1, 1, 1]),
        node("BatchNormalization", "c b b b v", "n"),
        node("Relu", "n", "r"),
        node("MaxPool", "r", "p", kernel_shape=[2, 2]),
        node("Conv", "p u", "d"),
        node("Concat", "d p", "both", axis=1),
        node("GlobalAveragePool", "both", "mean"),
        node("Shape", "x", "batch", end=1),
        node("Concat", "batch rest", "shape", axis=0),
        node("Reshape", "mean shape"),
    ]
    weights = {"w": normal(4, 3, 3, 3), "b": normal(4), "v": normal(4) ** 2, "rest": ints(-1)}
    weights["u"] = normal(4, 4, 1, 1)
    return model(nodes, {"x": (np.float32, ["batch", 3, "height", None])}, weights=weights)


def test_open_shapes_and_a_built_executable(save, tmp_path):
    path = save(small_network())
    loaded, reference = mindc.load(path), peer(small_network())
    command("--release", path, "-o", tmp_path / "built")
    path.unlink()
    for x in normal(1, 3, 4, 5), normal(3, 3, 7, 2):
        assert_close(loaded(x), reference.run(None, {"x": x})[0])
        np.save(tmp_path / "x.npy", x)
        execute("./built", "--input=x.npy", "--save=y.npy", cwd=tmp_path)
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), loaded(x))


def test_only_the_input_and_the_result_are_transposed(save):
    ir = command(save(small_network()), "--debug", "--emit=ir", "--shape=x=1,3,8,8").stdout
    assert ir.count("conv") >= 2
    # The third is the view of the pool's windows.
    assert ir.count("transpose") == 3, ir


def test_grad_and_vmap(save):
    loaded = mindc.load(save(small_network()))
    reference = peer(small_network())
    x, direction = normal(1, 3, 4, 4), normal(1, 3, 4, 4, seed=1)
    gradient = np.asarray(flow.grad(lambda x: flow.sum(loaded(x)))(x))
    low, high = (reference.run(None, {"x": x + t * direction})[0].sum() for t in (-1e-3, 1e-3))
    assert np.vdot(gradient, direction) == pytest.approx((high - low) / 2e-3, rel=2e-2)
    mapped = flow.vmap(loaded)(np.stack([x, direction]))
    np.testing.assert_array_equal(mapped, np.stack([loaded(x), loaded(direction)]))


def test_an_input_that_decides_a_shape(save):
    nodes = [node("Mul", "shape one", "target"), node("Reshape", "x target")]
    loaded = mindc.load(save(model(nodes, {**X, "shape": ints(0, 0)}, weights={"one": ints(1)})))
    for shape in (3, 2), (1, 6), (3, 2):
        assert_close(loaded(X["x"], ints(*shape)), X["x"].reshape(shape))


def function(name, nodes, **options):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, **options)


def test_functions_pass_attributes_on_and_have_defaults():
    def passing(op, name, **options):
        call = node(op, "a", "b", **options)
        call.attribute.add(name=name, ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
        return [call]

    default = helper.make_attribute("slope", 0.25)
    functions = [
        function("Inner", passing("LeakyRelu", "alpha"), attributes=["slope"]),
        function("Outer", passing("Inner", "slope", domain="local"), attribute_protos=[default]),
    ]
    nodes = [node("Outer", "x", domain="local"), node("Outer", "x", "z", domain="local", slope=3.0)]
    y, z = assert_agrees(nodes, X, "y z", functions=functions)
    assert z.min() == pytest.approx(12 * y.min())


def test_everything_unsupported_is_listed_at_once(save):
    inner = graph([node("ImageDecoder", "x", "u", name="deep")], outputs="u")
    nodes = [
        node("ImageDecoder", "x", "a", name="first"),
        node("Frobnicate", "a", "b", name="second\x1b", domain="local"),
        node("Cast", "x", "d", name="fourth", to=onnx.TensorProto.COMPLEX64),
        node("If", "b", then_branch=inner, else_branch=graph([], outputs="x")),
    ]
    messages = complaint(save(model(nodes, X)))
    assert 'ImageDecoder (opset 21): 2 of them, such as "first"' in messages
    assert "Frobnicate (local opset 1)" in messages
    assert "\x1b" not in messages
    assert 'complex64 results of Cast: "fourth"' in messages


def with_weight(**fields):
    proto = model([node("Add", "x w")], X)
    proto.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, **fields)
    return proto


def nested_graphs(depth):
    proto = model([], X, "x")
    inner = proto.graph
    for _ in range(depth):
        inner = inner.node.add(op_type="If").attribute.add(name="then_branch").g
    return proto


def doubling_functions():
    def twice(callee):
        return [node(callee, "a", "m", domain="local"), node(callee, "m", "b", domain="local")]

    functions = [function(f"F{i}", twice(f"F{i + 1}")) for i in range(40)]
    functions.append(function("F40", [node("Identity", "a", "b")]))
    return model([node("F0", "x", domain="local")], X, functions=functions)


BAD_FILES = {
    "not an ONNX model": lambda: b"",
    "Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
    "cut short": lambda: small_network().SerializeToString()[:700],
    "cycle": lambda: model([node("Add", "x y", "a"), node("Neg", "a")], X),
    "nothing defines": lambda: model([node("Neg", "z")], X),
    "defined twice": lambda: model([node("Neg", "x"), node("Abs", "x")], X),
    "takes 12 bytes, but it has 8": lambda: with_weight(dims=[3], raw_data=bytes(8)),
    "takes 12 bytes, but it has 16": lambda: with_weight(dims=[3], float_data=[0] * 4),
    "bad shape": lambda: with_weight(dims=[1 << 32, 1 << 32], raw_data=b""),
    "Neg (opset 30)": lambda: model([node("Neg", "x")], X, opset=30),
    "Add (opset 6)": lambda: model([node("Add", "x x")], X, opset=6),
    "nested more than 64": lambda: nested_graphs(70),
    "too many nodes": doubling_functions,
    "call themselves": lambda: model(
        [node("F", "x", domain="local")],
        X,
        functions=[function("F", [node("F", "a", "b", domain="local")])],
    ),
    'MatMul node "square"': lambda: model([node("MatMul", "x x", name="square")], X),
    "takes at most 2": lambda: model([node("Add", "x x x")], X),
    "4 inputs, where it takes at most 2": lambda: model([node("Upsample", "x _ _ x")], X, opset=9),
    "has Resize in its place": lambda: model(
        [node("Upsample", "x s")], X, weights={"s": np.float32([1, 2])}, opset=11
    ),
    "axis should be an integer": lambda: model([node("Softmax", "x", axis="last")], X),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files(save, message):
    assert message in complaint(save(BAD_FILES[message]()))


def test_damaged_files_run_or_give_an_error(save):
    whole = small_network().SerializeToString()
    chooser = random.Random(0)
    errors = 0
    for _ in range(5000 if FULL else 300):
        damaged = bytearray(whole)
        for _ in range(chooser.randint(1, 3)):
            damaged[chooser.randrange(400)] = chooser.choice([0, 1, 2, 3, 5, 127, 128, 255])
        try:
            mindc.load(save(bytes(damaged)))(normal(1, 3, 4, 4))
        except mindc.Error as error:
            assert "E4999" not in str(error)
            errors += 1
    assert errors > 100


def external(location, offset=0):
    entries = {"location": str(location), "offset": str(offset)}
    return with_weight(
        dims=[3],
        data_location=onnx.TensorProto.EXTERNAL,
        external_data=[{"key": key, "value": value} for key, value in entries.items()],
    )


@pytest.mark.parametrize("offset", [0, 3])
def test_external_data(save, tmp_path, offset):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(bytes(offset) + normal(3).tobytes())
    proto = external("data/w.bin", offset)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    assert_close(mindc.load(save(proto))(X["x"]), X["x"] + normal(3))
    command(save(proto), "-o", tmp_path / "built")
    (tmp_path / "data/w.bin").unlink()
    execute("./built", "--input=x=[[0,0,0]]", "--save=y.npy", cwd=tmp_path)
    assert_close(np.load(tmp_path / "y.npy")[0], normal(3))


def test_external_data_stays_inside_the_folder(save, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "w.bin"
    outside.write_bytes(bytes(12))
    (tmp_path / "link.bin").symlink_to(outside)
    (tmp_path / "folder").symlink_to(outside.parent)
    for location in outside, f"../{outside.parent.name}/w.bin", "link.bin", "folder/w.bin":
        assert "outside the model's folder" in complaint(save(external(location)))
    (tmp_path / "w.bin").write_bytes(bytes(12))
    assert "which has only 12" in complaint(save(external("w.bin", 1)))
    assert "which has only 12" in complaint(save(external("w.bin", 2**64 - 4)))
    assert "not a count of bytes" in complaint(save(external("w.bin", -1)))
    assert "not a regular file" in complaint(save(external(".")))


def test_a_download_cache_may_link_both_files_elsewhere(save, tmp_path, tmp_path_factory):
    snapshot = tmp_path_factory.mktemp("snapshot")
    (tmp_path / "blob").write_bytes(normal(3).tobytes())
    (snapshot / "w.bin").symlink_to(tmp_path / "blob")
    (snapshot / "model.onnx").symlink_to(save(external("w.bin")))
    assert_close(mindc.load(snapshot / "model.onnx")(X["x"]), X["x"] + normal(3))


def test_a_refusal_stays_short(save):
    nodes = [node("ImageDecoder", "x", f"y{i}") for i in range(5000)]
    messages = complaint(save(model(nodes, X, "y0")))
    assert '5000 of them, such as "y0"' in messages
    assert messages.count("\n") <= 3


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        (["n", 3, "h", "w"], r"transposed by \[0, 3, 1, 2\]"),
        (["n", "c", "h", "w"], r"(?s)\[1, 8, 9, 3\] has 8 channels.*\[4, 3, 2, 2\] take 3.*second"),
    ],
)
def test_an_image_in_the_wrong_layout_is_told_so_in_the_models_own(declared, words):
    proto = model([node("Conv", "x w")], {"x": ("f4", declared)}, weights={"w": normal(4, 3, 2, 2)})
    with pytest.raises(mindc.Error, match=words):
        mindc.load(proto.SerializeToString())(normal(1, 8, 9, 3))
