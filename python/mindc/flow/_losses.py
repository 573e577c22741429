"""Losses over classes, and the record of their means, which lets parts of a batch be pooled."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, NamedTuple

from mindc.flow._array import Array, ArrayLike
from mindc.flow._dtypes import float32, is_float
from mindc.flow._op import op
from mindc.flow._operands import cast, indices, known, tensor
from mindc.flow._shape import choice
from mindc.flow._trace import Trace, Traced, current_trace, emit

LossReduction = Literal["mean", "sum", "none"]
REDUCTIONS = ("mean", "sum", "none")
IGNORED_LABEL = -100


class WeightedMean(NamedTuple):
    """A mean over labels, which counts for `weight` and not for its number of rows."""

    value: Traced
    weight: Traced
    # What the total was divided by: the weight, or 1 where that is 0.
    divisor: Traced


_record: ContextVar[tuple[Trace, list[WeightedMean]] | None] = ContextVar("means", default=None)


@contextlib.contextmanager
def recording_means() -> Iterator[list[WeightedMean]]:
    """In a trace, lists the means over labels that are staged. One over no label is then 0."""
    means: list[WeightedMean] = []
    token = _record.set((current_trace(), means))
    try:
        yield means
    finally:
        _record.reset(token)


def _open_record() -> list[WeightedMean] | None:
    record = _record.get()
    return record[1] if record and record[0] is current_trace() else None


def weighted_mean(total: Traced, weight: Traced) -> Traced:
    """In a trace, total / weight."""
    means = _open_record()
    if means is None:
        return emit("div", total, weight)
    divisor = emit("where", emit("eq", weight, 0), 1, weight)
    means.append(WeightedMean(emit("identity", emit("div", total, divisor)), weight, divisor))
    return means[-1].value


def _class_loss(
    name: str,
    scores: Traced,
    targets: Traced,
    reduction: LossReduction,
    weight: ArrayLike,
    ignore_index: int,
    label_smoothing: float,
) -> Array:
    kind = choice(f"{name}: reduction", reduction, REDUCTIONS)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing is {label_smoothing!r}, but must be from 0 to 1")
    wide = float32 if is_float(scores.dtype) and scores.itemsize == 2 else scores.dtype
    options = None if weight is None else tensor(weight, wide), ignore_index, label_smoothing
    if reduction != "mean" or targets.dtype.kind not in "iu" or _open_record() is None:
        return emit(name, scores, targets, kind, *options)
    total = emit(name, cast(scores, wide), targets, REDUCTIONS.index("sum"), *options)
    mean = weighted_mean(total, emit("total_label_weight", scores, targets, *options))
    return cast(mean, scores.dtype)


@op
def cross_entropy(
    logits: ArrayLike,
    targets: ArrayLike,
    reduction: LossReduction = "mean",
    label_smoothing: float = 0.0,
    *,
    weight: ArrayLike = None,
    ignore_index: int = IGNORED_LABEL,
) -> Array:
    """The classes are on the last axis. Targets are integer labels, or probabilities.

    weight: one factor for each class. The mean over labels divides by the sum of their weights.
    ignore_index: the label whose rows do not count. Any other negative label is an error.
    """
    options = weight, known(ignore_index), known(label_smoothing)
    return _class_loss("cross_entropy", tensor(logits), indices(targets), reduction, *options)


@op
def nll_loss(
    log_probabilities: ArrayLike,
    labels: ArrayLike,
    reduction: LossReduction = "mean",
    *,
    weight: ArrayLike = None,
    ignore_index: int = IGNORED_LABEL,
) -> Array:
    """Minus the log probability of each label, with the options of `cross_entropy`."""
    options = weight, known(ignore_index), 0.0
    return _class_loss("nll_loss", tensor(log_probabilities), indices(labels), reduction, *options)


@op
def mse(prediction: ArrayLike, target: ArrayLike, reduction: LossReduction = "mean") -> Array:
    """The mean squared error."""
    kind = choice("mse: reduction", reduction, REDUCTIONS)
    return emit("mse", tensor(prediction), tensor(target), kind)
