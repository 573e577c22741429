"""Gradients with respect to a model's parameters, and clipping."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from mindc import flow
from mindc._errors import ShapeError
from mindc.flow._array import Array, ArrayLike, describe
from mindc.flow._operands import tensor
from mindc.flow._trace import current_trace
from mindc.nn._module import Module
from mindc.nn._state import State, within
from mindc.nn._ties import View, gradient_through, views_of

Gradients: TypeAlias = Mapping[str, Array]


def one_number(what: str, value: Any) -> Array:
    number = tensor(value)
    if number.shape:
        raise ShapeError(f"{what} must be one number, not {describe(number)}; take its mean")
    return number


def widened(x: ArrayLike) -> Array:
    """In float32, unless it is a wider float."""
    array = flow.asarray(x)
    return (
        array if array.dtype in (flow.float32, flow.float64) else flow.astype(array, flow.float32)
    )


def reaches(loss: Array, arrays: Sequence[Array]) -> list[bool]:
    """In a trace, whether the gradient of a loss has a path to each array."""
    trace = current_trace()
    return trace.here().reaches(trace.node(tensor(loss)), trace.nodes(map(tensor, arrays)))


def gradients_of(loss: Array, arrays: Sequence[Array]) -> list[Array | None]:
    """In a trace, the gradients of a loss that has been staged. None where it reads no array."""
    trace = current_trace()
    flags = reaches(loss, arrays)
    wrt = trace.nodes(map(tensor, itertools.compress(arrays, flags)))
    found = iter(trace.wrap(trace.here().grad(trace.node(tensor(loss)), wrt) if wrt else []))
    return [next(found) if is_read else None for is_read in flags]


class Parameters:
    """In a trace, after the loss: some of a model's parameters, and the arrays tied to them."""

    def __init__(self, model: Module, parameters: State) -> None:
        # A loss reads a parameter also where it reads a view of it.
        self._uses: list[tuple[str, Array, View | None]] = []
        weights = {id(place.array): x for x in model._weights() for place in x.places}
        # Such as a view that a private attribute or a closure holds.
        others = [x for x, _, _ in current_trace().root.captured.values() if id(x) not in weights]
        outside = views_of(list(parameters.values()), others)
        for name, array in parameters.items():
            ties = weights[id(array)].ties if id(array) in weights else []
            if any(tie.array is array for tie in ties):
                raise ValueError(
                    f"{name!r} is a view of {weights[id(array)].name!r}, so the optimiser must be"
                    " given a module that holds both"
                )
            ties = ties + [tie for tie in outside if tie.base is array and tie.array is not array]
            self._uses += [(name, array, None), *((name, x.array, x.view) for x in ties)]
        self._parameters = parameters
        self._arrays = [array for _, array, _ in self._uses]

    def read_by(self, loss: Array) -> set[str]:
        return {use[0] for use in itertools.compress(self._uses, reaches(loss, self._arrays))}

    def gradients(self, loss: Array) -> dict[str, Array]:
        """By name, for those that the loss reads."""
        sums: dict[str, Array] = {}
        for (name, _, view), x in zip(self._uses, gradients_of(loss, self._arrays), strict=True):
            if x is not None:
                x = x if view is None else gradient_through(view, self._parameters[name], x)
                sums[name] = sums[name] + x if name in sums else x
        return sums


def value_and_grad(model: Module, function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives `function`'s loss, and its gradients for the trainable parameters.

    They come as a dict, without the parameters that the loss never reads. `function` may return a
    tuple that starts with the loss.
    """

    def both(*args: Any, **kwargs: Any) -> tuple[Any, Gradients]:
        result = function(*args, **kwargs)
        loss = one_number("the loss", result[0] if isinstance(result, tuple) else result)
        return result, Parameters(model, model.trainable_parameters()).gradients(loss)

    model._keep_identity()
    return flow.kernel(both)


def grad_norm(gradients: Gradients) -> Array:
    """The Euclidean norm of all the gradients together, as a float64."""
    total = flow.zeros((), flow.float64)
    for gradient in gradients.values():
        total = total + flow.astype(flow.sum(flow.square(widened(gradient))), flow.float64)
    return flow.sqrt(total)


def clip_grad_norm(gradients: Gradients, max_norm: float) -> tuple[Gradients, Array]:
    """The gradients, scaled so that their joint norm is at most `max_norm`, and the norm before."""
    within("max_norm", max_norm, 0)
    norm = grad_norm(gradients)
    scale = flow.minimum(max_norm / (norm + 1e-6), 1.0)
    return {name: x * flow.astype(scale, x.dtype) for name, x in gradients.items()}, norm


def clip_grad_value(gradients: Gradients, limit: float) -> Gradients:
    """The gradients, with each element held between -limit and limit."""
    within("limit", limit, 0)
    return {name: flow.clamp(x, -limit, limit) for name, x in gradients.items()}
