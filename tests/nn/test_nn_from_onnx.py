"""An ONNX model is trained as a module, and leaves as ONNX again."""

import pickle

import mindc
import numpy as np
import onnxruntime
import pytest
from mindc import flow, nn

import onnx

GRAPH = """
<ir_version: 8, opset_import: ["" : 18]>
net (float[batch, 2, 4, 4] image) => (float[batch, 3] logits) {
    a = Conv(image, stem_weight)
    b = BatchNormalization(a, norm_weight, norm_bias, norm_mean, norm_var)
    c = Resize(b, , scales)
    d = Mul(c, factor)
    e = Tanh(d)
    f = GlobalAveragePool(e)
    g = Flatten(f)
    logits = Gemm<transB = 1>(g, head_weight, training)
}
"""


def original():
    rng, model = np.random.default_rng(0), onnx.parser.parse_model(GRAPH)
    shapes = {"stem_weight": (5, 2, 3, 3), "head_weight": (3, 5), "training": 3, "factor": 1}
    values = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    values |= {f"norm_{name}": rng.uniform(1, 2, 5) for name in ("weight", "bias", "mean", "var")}
    for name, value in (values | {"scales": [1, 1, 2, 2]}).items():
        tensor = onnx.numpy_helper.from_array(np.float32(value), name.replace("_", "."))
        model.graph.initializer.append(tensor)
    for node in model.graph.node:
        node.input[:] = [name.replace("_", ".") for name in node.input]
    return model.SerializeToString()


IMAGES = np.random.default_rng(1).normal(size=(12, 2, 4, 4)).astype(np.float32)
LABELS = np.arange(12) % 3


def in_onnx_runtime(model, images):
    return onnxruntime.InferenceSession(model).run(["logits"], {"image": images})[0]


def test_it_trains_and_exports_with_its_own_names_and_open_axes(tmp_path):
    net = mindc.from_onnx(original())
    names = {"stem.weight", "norm.weight", "norm.bias", "head.weight", "training_"}
    assert set(net.parameters()) == names
    np.testing.assert_allclose(net(IMAGES), in_onnx_runtime(original(), IMAGES), atol=1e-5)

    before = {name: x.tobytes() for name, x in net.parameters().items()}
    net.stem.freeze()
    step = nn.TrainStep(net, nn.cross_entropy, nn.Adam(net, 0.05))
    losses = [step(IMAGES, LABELS) for _ in range(30)]
    assert losses[-1] < 0.7 * losses[0]
    assert {k for k, x in net.parameters().items() if x.tobytes() == before[k]} == {"stem.weight"}

    net.export(IMAGES).save(tmp_path / "tuned.onnx")
    tuned = in_onnx_runtime(tmp_path / "tuned.onnx", IMAGES[:5])
    np.testing.assert_allclose(tuned, net(image=IMAGES[:5]), atol=1e-5)
    assert pickle.loads(pickle.dumps(net))(IMAGES).tobytes() == net(IMAGES).tobytes()


def test_its_gradient_matches_differences_in_onnx_runtime():
    net = mindc.from_onnx(original(), lambda name, _: name == "factor")
    slope = flow.grad(lambda net: net(IMAGES).sum())(net).factor

    def moved(step):
        model = onnx.load_from_string(original())
        tensor = next(x for x in model.graph.initializer if x.name == "factor")
        tensor.raw_data = (np.asarray(net.factor) + np.float32(step)).tobytes()
        return in_onnx_runtime(model.SerializeToString(), IMAGES).sum()

    assert slope.item() == pytest.approx((moved(1e-3) - moved(-1e-3)) / 2e-3, 1e-2)


def test_a_model_with_nothing_to_train_is_refused():
    with pytest.raises(ValueError, match="no float weights"):
        mindc.from_onnx(original(), lambda *_: False)
    with pytest.raises(mindc.Error, match="no ONNX model"):
        mindc.from_onnx(mindc.compile("fn main() { 1.0 }"))
