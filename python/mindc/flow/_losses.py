"""The record of how losses reduce their rows, which lets the parts of a batch be pooled."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, NamedTuple

from mindc.flow._array import Array, ArrayLike
from mindc.flow._dtypes import float32, is_float
from mindc.flow._op import op
from mindc.flow._operands import cast, indices, known, tensor
from mindc.flow._shape import choice
from mindc.flow._trace import Trace, Traced, current_trace, emit, is_tracing

LossReduction = Literal["mean", "sum", "none"]
REDUCTIONS = ("mean", "sum", "none")
IGNORED_LABEL = -100


class WeightedMean(NamedTuple):
    """A mean over labels, which counts for `weight` and not for its number of rows."""

    value: Traced
    weight: Traced
    # What the total was divided by: the weight, or 1 where that is 0.
    divisor: Traced


class Reductions(NamedTuple):
    """What the losses in a trace have reduced their rows to."""

    trace: Trace
    means: list[WeightedMean]
    sums: list[Array]


_record: ContextVar[Reductions | None] = ContextVar("reductions", default=None)


@contextlib.contextmanager
def recording_reductions() -> Iterator[Reductions]:
    """In a trace. Meanwhile, a mean over no label is 0."""
    record = Reductions(current_trace(), [], [])
    token = _record.set(record)
    try:
        yield record
    finally:
        _record.reset(token)


def _open_record() -> Reductions | None:
    record = _record.get()
    return record if record and is_tracing() and record.trace is current_trace() else None


def recorded(loss: Array, reduction: LossReduction) -> Array:
    """The loss, which is noted if it is a sum."""
    if reduction == "sum" and (record := _open_record()):
        record.sums.append(loss)
    return loss


def weighted_mean(total: Traced, weight: Traced) -> Traced:
    """In a trace, total / weight."""
    if (record := _open_record()) is None:
        return emit("div", total, weight)
    divisor = emit("where", emit("eq", weight, 0), 1, weight)
    mean = emit("identity", emit("div", total, divisor))
    record.means.append(WeightedMean(mean, weight, divisor))
    return mean


def _class_loss(
    name: str,
    scores: Traced,
    targets: Traced,
    reduction: LossReduction,
    weight: ArrayLike,
    ignore_index: int,
    *smoothing: float,
) -> Array:
    choice(f"{name}: reduction", reduction, REDUCTIONS)
    wide = float32 if is_float(scores.dtype) and scores.itemsize == 2 else scores.dtype
    options = None if weight is None else tensor(weight, wide), ignore_index
    if reduction != "mean" or targets.dtype.kind not in "iu" or _open_record() is None:
        return recorded(emit(name, scores, targets, reduction, *smoothing, *options), reduction)
    total = emit(name, cast(scores, wide), targets, "sum", *smoothing, *options)
    mean = weighted_mean(total, emit("label_weight", scores, targets, *options))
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
    options = weight, known(ignore_index)
    return _class_loss("nll_loss", tensor(log_probabilities), indices(labels), reduction, *options)


@op
def mse(prediction: ArrayLike, target: ArrayLike, reduction: LossReduction = "mean") -> Array:
    choice("mse: reduction", reduction, REDUCTIONS)
    return recorded(emit("mse", tensor(prediction), tensor(target), reduction), reduction)
