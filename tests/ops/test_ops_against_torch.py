"""The ops with many options, against PyTorch on random shapes and options."""

import numpy as np
import pytest
from mindc import flow

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.parametrize("seed", range(40))


def channels_first(x):
    return torch.from_numpy(x).movedim(-1, 1)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs.movedim(1, -1), rtol=1e-6, atol=1e-6, strict=True)


def integers(random, low, high, count):
    return random.integers(low, high + 1, count).tolist()


@pytest.mark.parametrize("transposed", [False, True])
def test_conv(seed, transposed):
    random = np.random.default_rng(seed)
    rank, groups = integers(random, 1, 3, 2)
    taps, strides, dilations = (integers(random, 1, 3, rank) for _ in range(3))
    padding = integers(random, 0, 2, rank)
    x = random.standard_normal((2, *integers(random, 7, 9, rank), 2 * groups))
    w = random.standard_normal((*taps, *((3, 2 * groups) if transposed else (2, 3 * groups))))
    bias = random.standard_normal(3 * groups)
    options = {"stride": strides, "padding": padding, "dilation": dilations, "groups": groups}
    if transposed:
        options["output_padding"] = [int(random.integers(stride)) for stride in strides]
    name = "conv_transpose" if transposed else "conv"
    weight = torch.from_numpy(w).movedim((-1, -2), (0, 1))
    theirs = getattr(F, f"{name}{rank}d")(channels_first(x), weight, torch.tensor(bias), **options)
    assert_close(getattr(flow, name)(x, w, bias=bias, **options), theirs)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize(seed, mode, antialias):
    random = np.random.default_rng(seed)
    x = random.standard_normal((2, *integers(random, 1, 12, 2), 3))
    size = integers(random, 1, 16, 2)
    options = {"align_corners": seed % 2 == 1 and not antialias, "antialias": antialias}
    theirs = F.interpolate(channels_first(x), size, mode=f"bi{mode}", **options)
    assert_close(flow.resize(x, size, mode=mode, **options), theirs)


def test_nearest_resize(seed):
    random = np.random.default_rng(seed)
    rank = seed % 3 + 1
    x = random.standard_normal((2, *integers(random, 1, 12, rank), 3))
    size = integers(random, 1, 16, rank)
    assert_close(flow.resize(x, size), F.interpolate(channels_first(x), size))


def test_group_norm(seed):
    random = np.random.default_rng(seed)
    groups, width, rank = integers(random, 1, 3, 3)
    x = random.standard_normal((2, *integers(random, 2, 5, rank), groups * width))
    scale, bias = random.standard_normal((2, groups * width))
    theirs = F.group_norm(channels_first(x), groups, torch.tensor(scale), torch.tensor(bias))
    assert_close(flow.group_norm(x, groups, scale, bias), theirs)
