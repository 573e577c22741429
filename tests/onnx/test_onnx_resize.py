"""Resize where rounding matters: its lengths, and the pixels that it picks."""

import itertools
import math
from fractions import Fraction

import mindc
import numpy as np
import pytest
from conftest import FULL, slow
from mindc import onnx_backend
from onnx_building import assert_agrees, assert_close, ints, model, node, normal, peer

HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
}
# The specification's formulas, from a position, the scale and the two lengths.
COORDINATES = {
    "asymmetric": lambda x, scale, old, new: x / scale,
    "half_pixel": lambda x, scale, old, new: (x + HALF) / scale - HALF,
    "align_corners": lambda x, scale, old, new: Fraction(x * (old - 1), new - 1),
    "half_pixel_symmetric": lambda x, scale, old, new: (
        old * HALF * (1 - new / (scale * old)) + (x + HALF) / scale - HALF
    ),
}


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_nearest_picks_the_pixel_of_exact_arithmetic(coordinates, rounding, fast_math):
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    generator = np.random.default_rng(0)
    for _ in range(200 if FULL else 8):
        old, size = generator.integers(12, 60, 2).tolist()
        scale = Fraction(int(generator.integers(4, 40)), int(generator.choice([3, 7, 10, 20])))
        nodes = [node("Resize", "x _ s", "a", **options), node("Resize", "x _ _ n", "b", **options)]
        x, weights = np.arange(old, dtype=np.float32), {"s": np.float32([scale]), "n": ints(size)}
        proto = model(nodes, {"x": x}, "a b", weights)
        results = onnx_backend.prepare(proto, fast_math=fast_math).run(x)
        for y, ratio in zip(results, [scale, Fraction(size, old)], strict=True):
            places = (COORDINATES[coordinates](i, ratio, old, len(y)) for i in range(len(y)))
            expected = np.clip([*map(ROUNDINGS[rounding], places)], 0, old - 1)
            assert y.tolist() == expected.tolist(), (old, ratio)


@pytest.mark.parametrize("scale", [0.1, 0.35, 0.7, 0.9, 1.3, 1 / 3, 2**0.5, 2.3])
def test_lengths_are_those_of_onnx_runtime(scale):
    inputs, weights = {"x": (np.float32, ["n"])}, {"s": np.float32([scale])}
    proto = model([node("Resize", "x _ s")], inputs, weights=weights)
    ours, reference = onnx_backend.prepare(proto), peer(proto)
    for length in 10, 20, 30, 90, 99, 170, 320, 640, 1080:
        x = np.zeros(length, np.float32)
        assert ours.run(x)[0].shape == reference.run(None, {"x": x})[0].shape


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_scales_that_leave_the_shape_leave_the_image(mode):
    resize = node("Resize", "x _ s", mode=mode, coordinate_transformation_mode="asymmetric")
    x = normal(1, 1, 4, 4)
    assert_close(
        assert_agrees([resize], {"x": x}, weights={"s": np.float32([1, 1, 1.2, 1.1])})[0], x
    )


@slow
@pytest.mark.parametrize(
    ("mode", "align_corners"),
    [("nearest", None), *itertools.product(["bilinear", "bicubic"], [False, True])],
)
def test_pytorch_exports(mode, align_corners, tmp_path):
    torch = pytest.importorskip("torch")
    import torch_networks as networks

    class Interpolate(torch.nn.Module):
        def __init__(self, **target):
            super().__init__()
            self.options = {"mode": mode, "align_corners": align_corners, **target}

        def forward(self, x):
            return torch.nn.functional.interpolate(x, **self.options)

    targets = [{"scale_factor": scale} for scale in (0.3, 0.5, 0.7, 0.9, 1.1, 1.3, 1.5, 2, 4 / 3)]
    for target in [*targets, {"size": (18, 56)}, {"size": (1, 7)}]:
        net, x = Interpolate(**target), normal(1, 2, 14, 40)
        path = networks.export(net, x.shape, tmp_path / "m.onnx", [])
        assert_close(mindc.load(path)(x), net(torch.from_numpy(x)).numpy())
