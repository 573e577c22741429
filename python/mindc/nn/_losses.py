"""Losses and metrics. Each takes a prediction and a target, with classes on the last axis."""

from typing import Literal

from mindc import flow
from mindc._errors import DTypeError, ShapeError
from mindc.flow._array import Array, ArrayLike, describe
from mindc.flow._shape import choice

LossReduction = Literal["mean", "sum", "none"]


def _reduced(losses: Array, reduction: LossReduction) -> Array:
    choice("reduction", reduction, ("mean", "sum", "none"))
    if reduction == "none":
        return losses
    return flow.mean(losses) if reduction == "mean" else flow.sum(losses)


def _alike(name: str, prediction: ArrayLike, target: ArrayLike) -> tuple[Array, Array]:
    """Broadcasting [n, 1] against [n] would train quietly on the wrong thing."""
    a, b = flow.asarray(prediction), flow.asarray(target)
    if a.shape != b.shape:
        raise ShapeError(f"{name}: the prediction is {describe(a)}, but the target {describe(b)}")
    return a, flow.asarray(b, a.dtype)


def _labelled(name: str, scores: ArrayLike, labels: ArrayLike) -> tuple[Array, Array]:
    a = flow.asarray(scores)
    b = flow.asarray(labels, flow.int64 if isinstance(labels, list | tuple) else None)
    if b.dtype.kind not in "iu":
        raise DTypeError(f"{name}: the labels are {describe(b)}, but must be integers")
    if a.shape[:-1] != b.shape:
        raise ShapeError(f"{name}: the scores are {describe(a)}, but the labels {describe(b)}")
    return a, b


def cross_entropy(
    logits: ArrayLike,
    targets: ArrayLike,
    reduction: LossReduction = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """Targets are integer labels, or probabilities."""
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing is {label_smoothing!r}, but must be from 0 to 1")
    if not label_smoothing:
        return flow.cross_entropy(logits, targets, reduction)
    against_all = -flow.mean(flow.log_softmax(logits), -1)
    losses = flow.lerp(flow.cross_entropy(logits, targets, "none"), against_all, label_smoothing)
    return _reduced(losses, reduction)


def nll_loss(
    log_probabilities: ArrayLike, labels: ArrayLike, reduction: LossReduction = "mean"
) -> Array:
    """Minus the log probability of each label."""
    scores, chosen = _labelled("nll_loss", log_probabilities, labels)
    return _reduced(-flow.take_along_axis(scores, chosen[..., None])[..., 0], reduction)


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
    losses = flow.where(error <= delta, 0.5 * error * error, delta * (error - 0.5 * delta))
    return _reduced(losses, reduction)


def accuracy(scores: ArrayLike, labels: ArrayLike) -> Array:
    """The share of labels that have the highest score."""
    a, b = _labelled("accuracy", scores, labels)
    return flow.mean(flow.argmax(a, -1) == flow.astype(b, flow.int64))
