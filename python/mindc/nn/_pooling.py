"""Losses and metrics of a whole batch, from those of its parts.

A measure is a mean over rows, so a part counts for its share of the rows. The exception is a mean
over labels, some of which may be ignored or weighted: it counts for its share of their weight.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from mindc import flow
from mindc.flow._array import Array
from mindc.flow._losses import recording_reductions
from mindc.nn._batches import split_batch
from mindc.nn._gradients import gradients_of, one_number, widened
from mindc.nn._module import Module

# From a prediction and a target to one number: a mean over the batch.
Measure: TypeAlias = Callable[[Any, Any], Any]


class Part(NamedTuple):
    """The measures of some rows, as traced values or as numbers."""

    values: dict[str, Any]
    # For each mean over labels: its weight, its divisor, and what it adds to each measure.
    weights: list[Any]
    divisors: list[Any]
    terms: list[dict[str, Any]]
    # The measures that are a loss with reduction="sum".
    sums: tuple[str, ...]


def named_measures(loss: Measure, metrics: Mapping[str, Measure] | None) -> dict[str, Measure]:
    if metrics is not None and not isinstance(metrics, Mapping):
        raise TypeError('metrics is a dict of functions, such as {"accuracy": nn.accuracy}')
    if metrics and "loss" in metrics:
        raise ValueError('a metric cannot be named "loss"')
    return {"loss": loss, **(metrics or {})}


def measure(model: Module, measures: Mapping[str, Measure], batch: Any) -> Part:
    """In a trace, each measure of the model on a batch."""
    args, kwargs, target = split_batch(batch)
    model._stage_on_own_device()
    with recording_reductions() as record:
        prediction = model(*args, **kwargs)
        results = {name: f(prediction, target) for name, f in measures.items()}
    values = {name: widened(one_number(f"the {name}", x)) for name, x in results.items()}
    sums = tuple(name for name, x in results.items() if any(x is y for y in record.sums))
    means = record.means
    terms: list[dict[str, Any]] = [{} for _ in means]
    for name, value in values.items():
        slopes = gradients_of(value, [mean.value for mean in means])
        for term, mean, slope in zip(terms, means, slopes, strict=True):
            if slope is not None:
                term[name] = flow.astype(flow.stop_gradient(slope) * mean.value, value.dtype)
    weights = [flow.astype(mean.weight, flow.float64) for mean in means]
    return Part(
        values, weights, [flow.astype(mean.divisor, flow.float64) for mean in means], terms, sums
    )


def total_weights(parts: Sequence[Part]) -> list[Any]:
    """For each mean over labels, the weight of the whole batch, or 1 if that is 0."""
    if len({len(part.weights) for part in parts}) > 1:
        raise ValueError("the loss takes more means over labels for some batches than for others")
    totals = [sum(column) for column in zip(*(part.weights for part in parts), strict=True)]
    return [total + (total == 0) for total in totals]


def contribution(part: Part, name: str, share: float, totals: list[Any]) -> Any:
    """What a part with this share of the rows adds to the whole batch's measure."""
    value = part.values[name] * share
    for term, divisor, total in zip(part.terms, part.divisors, totals, strict=True):
        if name in term:
            excess = divisor / total - share
            is_staged = isinstance(value, Array)
            value = value + term[name] * (flow.astype(excess, value.dtype) if is_staged else excess)
    return value
