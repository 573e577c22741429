"""Losses and metrics. Each takes a prediction and a target, with classes on the last axis."""

from mindc import flow
from mindc._errors import DTypeError, ShapeError
from mindc.flow._array import Array, ArrayLike, describe
from mindc.flow._losses import IGNORED_LABEL, REDUCTIONS, LossReduction, recorded, weighted_mean
from mindc.flow._op import op
from mindc.flow._operands import indices, tensor
from mindc.flow._shape import choice


def _reduced(losses: Array, reduction: LossReduction) -> Array:
    choice("reduction", reduction, REDUCTIONS)
    if reduction == "none":
        return losses
    return flow.mean(losses) if reduction == "mean" else recorded(flow.sum(losses), reduction)


def _alike(name: str, prediction: ArrayLike, target: ArrayLike) -> tuple[Array, Array]:
    """Broadcasting [n, 1] against [n] would train quietly on the wrong thing."""
    a, b = flow.asarray(prediction), flow.asarray(target)
    if a.shape != b.shape:
        raise ShapeError(f"{name}: the prediction is {describe(a)}, but the target {describe(b)}")
    return a, flow.asarray(b, a.dtype)


def binary_cross_entropy_with_logits(
    logits: ArrayLike, targets: ArrayLike, reduction: LossReduction = "mean"
) -> Array:
    """Targets are from 0 to 1."""
    x, y = _alike("binary_cross_entropy_with_logits", logits, targets)
    return _reduced(y * flow.softplus(-x) + (1 - y) * flow.softplus(x), reduction)


def mse_loss(prediction: ArrayLike, target: ArrayLike, reduction: LossReduction = "mean") -> Array:
    """The squared error."""
    return flow.mse(*_alike("mse_loss", prediction, target), reduction)


def l1_loss(prediction: ArrayLike, target: ArrayLike, reduction: LossReduction = "mean") -> Array:
    """The absolute error."""
    a, b = _alike("l1_loss", prediction, target)
    return _reduced(abs(a - b), reduction)


def huber_loss(
    prediction: ArrayLike, target: ArrayLike, reduction: LossReduction = "mean", delta: float = 1.0
) -> Array:
    """Half the squared error up to `delta`, and linear from there."""
    a, b = _alike("huber_loss", prediction, target)
    error = abs(a - b)
    # The square of `error` would have no second derivative where the error is 0.
    losses = flow.where(error <= delta, 0.5 * (a - b) * (a - b), delta * (error - 0.5 * delta))
    return _reduced(losses, reduction)


@op
def _accuracy(scores: ArrayLike, labels: ArrayLike, ignore_index: int) -> Array:
    a, b = tensor(scores), indices(labels)
    if b.dtype.kind not in "iu":
        raise DTypeError(f"accuracy: the labels are {describe(b)}, but must be integers")
    if a.shape[:-1] != b.shape:
        raise ShapeError(f"accuracy: the scores are {describe(a)}, but the labels {describe(b)}")
    wide = flow.astype(b, flow.int64)
    counts = wide != ignore_index
    right = counts & (flow.argmax(a, -1) == wide)
    return weighted_mean(*(tensor(flow.sum(x), flow.float32) for x in (right, counts)))


def accuracy(scores: ArrayLike, labels: ArrayLike, *, ignore_index: int = IGNORED_LABEL) -> Array:
    """Of the labels that are not ignored, the share that have the highest score."""
    return _accuracy(scores, labels, ignore_index)
