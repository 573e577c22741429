"""Random changes to images, which are [batch, height, width, channels]."""

from typing import Any

from mindc import flow
from mindc._errors import ShapeError
from mindc.flow._array import Array, ArrayLike, describe
from mindc.nn._convolutions import Conv2D
from mindc.nn._module import Module
from mindc.nn._resampling import AvgPool2D, GlobalAvgPool2D, MaxPool2D
from mindc.nn._spatial import Sizes, for_each_axis, spatial, zero_padded


class RandomCrop(Module):
    """Pads with zeros and cuts out `size`: in training anywhere, and otherwise from the middle."""

    def __init__(self, size: Sizes, padding: Sizes = 0) -> None:
        self.size = for_each_axis("size", size, 2)
        self.padding = for_each_axis("padding", padding, 2, 0)

    def forward(self, x: ArrayLike) -> Array:
        x = zero_padded(spatial(self, x, 2), self.padding)
        if any(size > extent for size, extent in zip(self.size, x.shape[1:3], strict=True)):
            raise ShapeError(f"RandomCrop cannot cut {self.size} out of the padded {describe(x)}")
        rows, columns = self._positions(x, 1), self._positions(x, 2)
        return flow.asarray(
            x[flow.arange(x.shape[0])[:, None, None], rows[:, :, None], columns[:, None, :]]
        )

    def _positions(self, x: Array, axis: int) -> Array:
        size = self.size[axis - 1]
        spare = x.shape[axis] - size
        start = flow.random_integers((x.shape[0], 1), 0, spare + 1) if self.training else spare // 2
        return flow.add(flow.arange(size)[None], start)


class RandomHorizontalFlip(Module):
    """In training, mirrors each image from left to right with probability p."""

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"the probability of a flip is {p!r}, but must be from 0 to 1")
        self.p = p

    def forward(self, x: ArrayLike) -> Any:
        x = spatial(self, x, 2)
        if not self.training:
            return x
        return flow.where(flow.random_uniform((x.shape[0], 1, 1, 1)) < self.p, flow.flip(x, 2), x)


# Earlier releases pickled these layers under this module's name.
__all__ = [
    "AvgPool2D",
    "Conv2D",
    "GlobalAvgPool2D",
    "MaxPool2D",
    "RandomCrop",
    "RandomHorizontalFlip",
]
