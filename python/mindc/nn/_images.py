"""Layers for images, which are [batch, height, width, channels]."""

import math
from typing import Any

from mindc import flow
from mindc._errors import ShapeError
from mindc.flow._array import Array, ArrayLike, describe
from mindc.nn._layers import expect_features, uniform
from mindc.nn._module import Module
from mindc.nn._state import positive

Pair = int | tuple[int, int]


def _pair(name: str, value: Pair, may_be_zero: bool = False) -> tuple[int, int]:
    first, second = value if isinstance(value, tuple | list) else (value, value)
    for part in (first, second):
        if not (may_be_zero and part == 0):
            positive(name, part)
    return first, second


def _images(layer: Module, x: ArrayLike) -> Array:
    images = flow.asarray(x)
    if images.ndim != 4:
        raise ShapeError(
            f"{type(layer).__name__} takes [batch, height, width, channels], not {describe(images)}"
        )
    return images


def _padded(x: Array, padding: tuple[int, int]) -> Array:
    return flow.pad(x, [(0, 0), *[(n, n) for n in padding], (0, 0)]) if any(padding) else x


class Conv2D(Module):
    """A convolution, with a weight of [out_channels, in_channels / groups, height, width].

    `padding` is one amount, a pair, "same" or "valid". `groups=in_channels` makes it depthwise.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        self.groups = positive("groups", groups)
        for name, count in (("in_channels", in_channels), ("out_channels", out_channels)):
            if positive(name, count) % groups:
                raise ValueError(f"{name} is {count}, which {groups} groups cannot share")
        self.stride = _pair("stride", stride)
        self.padding = padding if isinstance(padding, str) else _pair("padding", padding, True)
        self.dilation = _pair("dilation", dilation)
        taps = (in_channels // groups, *_pair("kernel_size", kernel_size))
        self.weight = uniform((out_channels, *taps), math.prod(taps))
        self.bias = uniform((out_channels,), math.prod(taps)) if bias else None

    def forward(self, x: ArrayLike) -> Array:
        x = _images(self, x)
        expect_features(self, x, self.weight.shape[1] * self.groups)
        filters = flow.transpose(self.weight, (2, 3, 1, 0))
        y = flow.conv2d(x, filters, self.stride, self.padding, self.dilation, self.groups)
        return y if self.bias is None else y + self.bias


class _Pool2D(Module):
    def __init__(self, kernel_size: Pair, stride: Pair | None = None, padding: Pair = 0) -> None:
        self.kernel_size = _pair("kernel_size", kernel_size)
        self.stride = self.kernel_size if stride is None else _pair("stride", stride)
        self.padding = _pair("padding", padding, True)


class MaxPool2D(_Pool2D):
    """The maximum of each window. The stride defaults to the window's size."""

    def forward(self, x: ArrayLike) -> Array:
        return flow.maxpool2d(_images(self, x), self.kernel_size, self.stride, self.padding)


class AvgPool2D(_Pool2D):
    """The mean of each window, in which the zeros of the padding count."""

    def forward(self, x: ArrayLike) -> Array:
        padded = _padded(_images(self, x), self.padding)
        return flow.avgpool2d(padded, self.kernel_size, self.stride)


class GlobalAvgPool2D(Module):
    """The mean over height and width, as [batch, channels]."""

    def forward(self, x: ArrayLike) -> Array:
        return flow.mean(_images(self, x), (1, 2))


class RandomCrop(Module):
    """Pads with zeros and cuts out `size`: in training anywhere, and otherwise from the middle."""

    def __init__(self, size: Pair, padding: Pair = 0) -> None:
        self.size = _pair("size", size)
        self.padding = _pair("padding", padding, True)

    def forward(self, x: ArrayLike) -> Array:
        x = _padded(_images(self, x), self.padding)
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
        x = _images(self, x)
        if not self.training:
            return x
        return flow.where(flow.random_uniform((x.shape[0], 1, 1, 1)) < self.p, flow.flip(x, 2), x)
