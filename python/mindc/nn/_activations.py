"""`flow`'s activations as modules."""

from typing import Any, Literal

from mindc import flow
from mindc.flow._array import Array, ArrayLike
from mindc.flow._shape import choice
from mindc.nn._module import Module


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
