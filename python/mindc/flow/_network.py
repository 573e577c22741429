"""Layers. Images are NHWC, and filters are [height, width, in / groups, out]."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mindc.flow._array import Array, ArrayLike
from mindc.flow._op import op
from mindc.flow._operands import (
    floats,
    integers,
    is_number,
    known,
    optional,
    scalar,
    tensor,
)
from mindc.flow._random import random_key
from mindc.flow._shape import choice
from mindc.flow._trace import emit, emit_several

Pair = int | Sequence[int]
# "valid", "same", one amount, (rows, columns), or ((top, bottom), (left, right)).
Padding = Any


def _pair(what: str, value: Pair) -> tuple[int, ...]:
    parts = integers(value)
    if len(parts) not in (1, 2):
        raise ValueError(f"{what} is {value}, but must be one integer or two")
    return parts if len(parts) == 2 else parts * 2


def _windows(strides: Pair, dilations: Pair, padding: Padding) -> tuple[Any, Any, int]:
    """The builtins' (stride, dilation, before, after) for each axis, and their kind of padding."""
    is_named = isinstance(padding, str)
    kind = choice("padding", padding.lower(), ("valid", "same")) if is_named else 0
    amounts = np.asarray(0 if is_named else padding)
    if amounts.shape not in ((), (2,), (2, 2)):
        raise ValueError(f"the padding {padding} is not one integer, two, or two pairs")
    amounts = np.broadcast_to(amounts[:, None] if amounts.ndim == 1 else amounts, (2, 2))
    steps = zip(_pair("strides", strides), _pair("dilations", dilations), *amounts.T, strict=True)
    height, width = steps
    return height, width, kind


@op
def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    strides: Pair = 1,
    padding: Padding = "valid",
    dilations: Pair = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlates images with filters. "same" puts odd padding at the bottom and right."""
    height, width, kind = _windows(strides, dilations, padding)
    return emit("conv2d", tensor(x), tensor(w), height, width, groups, kind)


def _pool(name: str, x: ArrayLike, size: Pair, strides: Pair | None, padding: Padding) -> Array:
    windows = _windows(size if strides is None else strides, 1, padding)
    return emit(name, tensor(x), _pair("size", size), *windows, False)


@op
def maxpool2d(
    x: ArrayLike, size: Pair = 2, strides: Pair | None = None, padding: Padding = "valid"
) -> Array:
    """The maximum of each window. The strides default to the size."""
    return _pool("max_pool", x, size, strides, padding)


@op
def avgpool2d(
    x: ArrayLike, size: Pair = 2, strides: Pair | None = None, padding: Padding = "valid"
) -> Array:
    """The mean of the part of each window that lies inside the image."""
    return _pool("avg_pool", floats(x), size, strides, padding)


@op
def softmax(x: ArrayLike, axis: int = -1) -> Array:
    """exp(x) / sum(exp(x)) along an axis, with no overflow."""
    return emit("softmax", floats(x), axis)


@op
def log_softmax(x: ArrayLike, axis: int = -1) -> Array:
    """The logarithm of `softmax`, with no underflow."""
    return emit("log_softmax", floats(x), axis)


@op
def layer_norm(
    x: ArrayLike, scale: ArrayLike = None, bias: ArrayLike = None, eps: float = 1e-5, axis: int = -1
) -> Array:
    """Normalises over the axes from `axis` on, then scales and shifts."""
    x = floats(x)
    return emit("layer_norm", x, optional(scale), optional(bias), scalar(eps, x), axis)


@op
def rms_norm(x: ArrayLike, scale: ArrayLike = None, eps: float = 1e-5, axis: int = -1) -> Array:
    """Divides by the root mean square over the axes from `axis` on, then scales."""
    x = floats(x)
    return emit("rms_norm", x, optional(scale), scalar(eps, x), axis)


@op
def batch_norm(
    x: ArrayLike,
    scale: ArrayLike = None,
    bias: ArrayLike = None,
    mean: ArrayLike = None,
    variance: ArrayLike = None,
    eps: float = 1e-5,
    axis: int = -1,
) -> Array:
    """Normalises each position along `axis`. With no mean and variance it uses those of x."""
    x = floats(x)
    return emit(
        "batch_norm", x, *map(optional, (scale, bias, mean, variance)), scalar(eps, x), axis
    )


@op
def dropout(x: ArrayLike, rate: ArrayLike, *, seed: ArrayLike = None) -> Array:
    """Zeroes each element with probability `rate`, and scales the rest by 1 / (1 - rate)."""
    rate = known(rate) if is_number(rate) else tensor(rate)
    return emit("dropout", floats(x), rate, random_key(seed))


@op
def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    mask: ArrayLike = None,
    causal: bool = False,
    scale: float | None = None,
) -> Array:
    """softmax(query @ key.mT * scale) @ value, on [..., length, depth].

    The mask holds bools, true where a query may look, or floats to add to the scores.
    """
    query = tensor(query)
    factor = None if scale is None else scalar(scale, query)
    return emit(
        "attention", query, tensor(key), tensor(value), optional(mask), bool(causal), factor
    )


def _recur(name: str, arrays: Sequence[ArrayLike], *flags: bool) -> tuple[Array, ...]:
    return tuple(emit_several(name, *map(optional, arrays), *map(bool, flags)))


@op
def gru(
    x: ArrayLike,
    w_input: ArrayLike,
    w_hidden: ArrayLike,
    b_input: ArrayLike = None,
    b_hidden: ArrayLike = None,
    hidden: ArrayLike = None,
    *,
    batch_first: bool = False,
    reverse: bool = False,
    linear_before_reset: bool = True,
) -> tuple[Array, ...]:
    """The state after every step, and the last. The weights are the transposes of PyTorch's."""
    arrays = (x, w_input, w_hidden, b_input, b_hidden, hidden, None)
    return _recur("gru", arrays, batch_first, reverse, linear_before_reset)


@op
def lstm(
    x: ArrayLike,
    w_input: ArrayLike,
    w_hidden: ArrayLike,
    b_input: ArrayLike = None,
    b_hidden: ArrayLike = None,
    hidden: ArrayLike = None,
    cell: ArrayLike = None,
    *,
    batch_first: bool = False,
    reverse: bool = False,
) -> tuple[Array, ...]:
    """Like `gru`, with the last cell state as a third result."""
    arrays = (x, w_input, w_hidden, b_input, b_hidden, hidden, cell)
    return _recur("lstm", arrays, batch_first, reverse, True)
