"""`flow`'s activations as modules."""

from typing import Any, Literal

from mindc import flow
from mindc.flow._array import Array, ArrayLike
from mindc.flow._shape import choice
from mindc.nn._layers import expect_features
from mindc.nn._module import Module
from mindc.nn._state import positive


class Identity(Module):
    """Gives its input."""

    def forward(self, x: ArrayLike) -> Any:
        return x


class ReLU(Module):
    """`flow.relu` as a layer."""

    def forward(self, x: ArrayLike) -> Array:
        return flow.relu(x)


class LeakyReLU(Module):
    """`flow.leaky_relu` as a layer."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: ArrayLike) -> Array:
        return flow.leaky_relu(x, self.negative_slope)


class PReLU(Module):
    """A leaky ReLU that learns its slope: one for all, or one for each feature of the last axis."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        self.weight = flow.full((positive("num_parameters", num_parameters),), float(init))

    def forward(self, x: ArrayLike) -> Any:
        x, slopes = flow.asarray(x), self.weight
        if len(slopes) > 1:
            expect_features(self, x, len(slopes))
        return x * flow.where(x > 0, 1, slopes if len(slopes) > 1 else slopes[0])


class ELU(Module):
    """`flow.elu` as a layer."""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def forward(self, x: ArrayLike) -> Array:
        return flow.elu(x, self.alpha)


class GELU(Module):
    """`flow.gelu` as a layer."""

    def __init__(self, approximate: Literal["none", "tanh"] = "none") -> None:
        choice("GELU: approximate", approximate, ("none", "tanh"))
        self.approximate = approximate

    def forward(self, x: ArrayLike) -> Array:
        return flow.gelu(x, self.approximate == "tanh")


class SiLU(Module):
    """`flow.silu` as a layer."""

    def forward(self, x: ArrayLike) -> Array:
        return flow.silu(x)


class Sigmoid(Module):
    """`flow.sigmoid` as a layer."""

    def forward(self, x: ArrayLike) -> Array:
        return flow.sigmoid(x)


class Tanh(Module):
    """`flow.tanh` as a layer."""

    def forward(self, x: ArrayLike) -> Array:
        return flow.tanh(x)


class Softplus(Module):
    """`flow.softplus` as a layer."""

    def forward(self, x: ArrayLike) -> Array:
        return flow.softplus(x)


class Softmax(Module):
    """`flow.softmax` as a layer."""

    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, x: ArrayLike) -> Array:
        return flow.softmax(x, self.axis)


class LogSoftmax(Softmax):
    """`flow.log_softmax` as a layer."""

    def forward(self, x: ArrayLike) -> Array:
        return flow.log_softmax(x, self.axis)
