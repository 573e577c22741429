"""Dense layers, embeddings, dropout and norms. Arrays have PyTorch's names, shapes and start."""

import math
from typing import Any

from mindc import flow
from mindc._errors import ShapeError
from mindc.flow._array import Array, ArrayLike, describe
from mindc.nn._module import Module
from mindc.nn._state import positive, within


def uniform(shape: tuple[int, ...], fan_in: float) -> Array:
    """Starting weights, between -1 / sqrt(fan_in) and as much above 0."""
    bound = 1 / math.sqrt(fan_in)
    return flow.random_uniform(shape, -bound, bound)


def expect_features(layer: Module, x: Array, count: int) -> None:
    if not x.shape or x.shape[-1] != count:
        raise ShapeError(
            f"{type(layer).__name__} takes {count} features on the last axis, not {describe(x)}"
        )


def affine(x: Array, weight: Array, bias: Array | None) -> Array:
    product = flow.matmul(x, weight.T)
    return product if bias is None else product + bias


class Linear(Module):
    """x @ weight.T + bias, with a weight of [out_features, in_features]."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        shape = positive("out_features", out_features), positive("in_features", in_features)
        self.weight = uniform(shape, in_features)
        self.bias = uniform((out_features,), in_features) if bias else None

    def forward(self, x: ArrayLike) -> Array:
        x = flow.asarray(x)
        expect_features(self, x, self.weight.shape[1])
        return affine(x, self.weight, self.bias)


class Embedding(Module):
    """Looks integers up in a table of [num_embeddings, embedding_dim]."""

    def __init__(self, num_embeddings: int, embedding_dim: int) -> None:
        self.weight = flow.randn(
            (positive("num_embeddings", num_embeddings), positive("embedding_dim", embedding_dim))
        )

    def forward(self, x: ArrayLike) -> Array:
        return flow.gather(self.weight, x)


class Dropout(Module):
    """In training, zeroes each element with probability p, and scales the rest by 1 / (1 - p)."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = within("the dropout probability", p, 0, 1)

    def forward(self, x: ArrayLike) -> Any:
        return flow.dropout(x, self.p) if self.training and self.p else x


class Dropout2D(Dropout):
    """Drops whole channels of each row of the batch, with any number of axes between the two."""

    def forward(self, x: ArrayLike) -> Any:
        if not (self.training and self.p):
            return x
        x = flow.asarray(x)
        if x.ndim < 3:
            raise ShapeError(f"Dropout2D takes [batch, spatial..., channels], not {describe(x)}")
        ones = flow.ones((x.shape[0], *[1] * (x.ndim - 2), x.shape[-1]), x.dtype)
        return x * flow.dropout(ones, self.p)


class Flatten(Module):
    """Joins all axes but the first.

    With `channels_first` the last axis goes first, which is the order of a flattened PyTorch image.
    """

    def __init__(self, channels_first: bool = False) -> None:
        self.channels_first = channels_first

    def forward(self, x: ArrayLike) -> Array:
        return flow.flatten(flow.moveaxis(x, -1, 1) if self.channels_first else x, 1)


class LayerNorm(Module):
    """Normalises over the last axes, which have this shape."""

    def __init__(
        self, normalized_shape: int | tuple[int, ...], eps: float = 1e-5, bias: bool = True
    ) -> None:
        self.eps = within("eps", eps, 0)
        self.weight = flow.ones(normalized_shape)
        self.bias = flow.zeros(normalized_shape) if bias else None

    def forward(self, x: ArrayLike) -> Array:
        return flow.layer_norm(x, self.weight, self.bias, self.eps, -self.weight.ndim)


class RMSNorm(Module):
    """Divides by the root mean square over the last axes, which have this shape."""

    def __init__(self, normalized_shape: int | tuple[int, ...], eps: float = 1e-5) -> None:
        self.eps = within("eps", eps, 0)
        self.weight = flow.ones(normalized_shape)

    def forward(self, x: ArrayLike) -> Array:
        return flow.rms_norm(x, self.weight, self.eps, -self.weight.ndim)


class GroupNorm(Module):
    """Normalises each group of channels in each row of the batch. The channels come last."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        if positive("num_channels", num_channels) % positive("num_groups", num_groups):
            raise ValueError(f"{num_groups} groups cannot share {num_channels} channels")
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = within("eps", eps, 0)
        self.weight = flow.ones(num_channels) if affine else None
        self.bias = flow.zeros(num_channels) if affine else None

    def forward(self, x: ArrayLike) -> Array:
        x = flow.asarray(x)
        expect_features(self, x, self.num_channels)
        return flow.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class InstanceNorm(GroupNorm):
    """Normalises each channel in each row of the batch, in training and in eval mode alike."""

    def __init__(self, num_features: int, eps: float = 1e-5, *, affine: bool = False) -> None:
        super().__init__(num_features, num_features, eps, affine)

    def forward(self, x: ArrayLike) -> Array:
        x = flow.asarray(x)
        expect_features(self, x, self.num_channels)
        return flow.instance_norm(x, self.weight, self.bias, self.eps)


class BatchNorm(Module):
    """Normalises each feature of the last axis: in training by the batch, and else by averages."""

    running_mean: Array
    running_var: Array

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True
    ) -> None:
        positive("num_features", num_features)
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum is {momentum!r}, but must be from 0 to 1")
        self.eps = within("eps", eps, 0)
        self.momentum = momentum
        self.weight = flow.ones(num_features) if affine else None
        self.bias = flow.zeros(num_features) if affine else None
        self.register_buffer("running_mean", flow.zeros(num_features))
        self.register_buffer("running_var", flow.ones(num_features))

    def forward(self, x: ArrayLike) -> Array:
        x = flow.asarray(x)
        expect_features(self, x, len(self.running_mean))
        mean, variance = self.running_mean, self.running_var
        if self.training:
            count = x.size // len(mean)
            if count < 2:
                raise ShapeError(
                    f"BatchNorm cannot train on {describe(x)}, with under two values a feature;"
                    " for a short last batch, give the loader drop_last=True"
                )
            axes = tuple(range(x.ndim - 1))
            mean = flow.mean(x, axes)
            variance = flow.mean(flow.square(x - mean), axes)
            self._track(self.running_mean, mean)
            self._track(self.running_var, variance * (count / (count - 1)))
        return flow.batch_norm(x, self.weight, self.bias, mean, variance, self.eps)

    def _track(self, average: Array, value: Array) -> None:
        flow.lerp(average, value, self.momentum, out=average)
