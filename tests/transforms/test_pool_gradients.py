"""A max pool's gradient is reordered at level 2, with the same bits."""

import numpy as np
import pytest
from mindc import flow


def shared_out(x, g, size, stride):
    """Each window's cotangent goes in equal parts to the taps that tie for its maximum."""
    gradient = np.zeros(x.shape)
    for row, column in np.ndindex(g.shape[1:3]):
        top, left = row * stride, column * stride
        place = np.s_[:, top : top + size[0], left : left + size[1]]
        ties = x[place] == x[place].max((1, 2), keepdims=True)
        gradient[place] += ties * g[:, row, column, None, None] / ties.sum((1, 2), keepdims=True)
    return gradient


@pytest.mark.parametrize("seed", range(12))
def test_ties_share_the_gradient_at_every_level(seed):
    random = np.random.default_rng(seed)
    size, stride = tuple(random.integers(1, 4, 2).tolist()), int(random.integers(1, 4))
    shape = (2, *random.integers(3, 10, 2), random.choice([1, 3, 6, 20]))
    x = random.integers(-2, 3, shape).astype(np.float32)
    g = random.standard_normal(flow.maxpool2d(x, size, stride).shape, np.float32)
    gradient = flow.grad(lambda x, g: (flow.maxpool2d(x, size, stride) * g).sum())

    def everything(x, g):
        second = flow.grad(lambda g: flow.sin(gradient(x, g) * x).sum())(g)
        mapped = flow.vmap(gradient, in_axes=(None, 0))(x, flow.stack([g, -g]))
        return gradient(x, g), second, mapped, flow.vmap(gradient)(x[:, None], g[:, None])

    plain, reordered = (flow.kernel(everything, opt_level=level)(x, g) for level in (1, 2))
    np.testing.assert_allclose(reordered[0], shared_out(x, g, size, stride), atol=1e-5)
    for actual, expected in zip(reordered, plain, strict=True):
        assert np.asarray(actual).tobytes() == np.asarray(expected).tobytes()


def test_the_gradient_is_made_in_the_order_of_the_image():
    gradient = flow.kernel(flow.grad(lambda x: flow.square(flow.maxpool2d(x, 2)).sum()))
    lines = gradient.ir(flow.ones((2, 8, 12, 32))).splitlines()
    assert [line.split(" : ")[1] for line in lines if "= where" in line] == [
        "f32[2, 4, 2, 6, 2, 32]"
    ]
