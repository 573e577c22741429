"""Branches and loops that stay branches and loops in compiled code."""

import functools
from collections.abc import Callable
from typing import Any

from mindc._errors import DTypeError, ShapeError
from mindc.flow import _tree
from mindc.flow._array import ArrayLike, describe, have_one_type
from mindc.flow._dtypes import bool_, float64, is_float
from mindc.flow._followed import run_once
from mindc.flow._operands import cast, extent, is_number, store, tensor
from mindc.flow._outside.watch import run_body
from mindc.flow._precision import (
    as_default_float,
    holds_float64,
    is_default_float,
    pair,
    settled,
    twin_of,
)
from mindc.flow._trace import Trace, Traced, current_trace, emit, is_tracing
from mindc.flow._traced_number import value_of


def _like(value: Any, other: Any) -> Traced:
    """A number takes the dtype of the array in the same place."""
    if twin_of(value) is not None and not is_number(other) and other.dtype is float64:
        return cast(value, float64)
    takes = is_number(value) and not is_number(other)
    if takes and isinstance(value, float) and not is_float(tensor(other).dtype):
        takes = False
    return tensor(value, other.dtype if takes else None)


def _expect_same_types(what: str, first: list[Traced], second: list[Traced]) -> None:
    for a, b in zip(first, second, strict=True):
        if not have_one_type(a, b):
            kind = DTypeError if a.shape == b.shape else ShapeError
            raise kind(f"{what} differ: {describe(a)} and {describe(b)}")


def _staged(leaves: list[Any]) -> list[Any]:
    return [leaf if is_number(leaf) else tensor(leaf) for leaf in leaves]


def _branch(function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    return run_body("a branch", functools.partial(function, *operands))


def cond(
    condition: ArrayLike, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """`if_true(*operands)` or `if_false(*operands)`. One runs, and both give the same types."""
    if not is_tracing() or type(condition) is bool:
        return (if_true if condition else if_false)(*operands)
    outer = current_trace()
    flag = tensor(condition, bool_)
    if flag.size != 1:
        raise ShapeError(f"cond: the condition is {describe(flag)}; use flow.where for an array")
    what = "cond: the results of the branches"
    with Trace(outer) as taken:
        first, structure = _tree.flatten(_branch(if_true, operands))
        first = _staged(first)
    with Trace(outer) as otherwise:
        second = _staged(_tree.flatten_like(structure, _branch(if_false, operands), what))
        staged_second = list(map(_like, second, first))
        twinned = [
            i
            for i, both in enumerate(zip(first, second, strict=True))
            if all(map(is_default_float, both))
        ]
        other_body = otherwise.close(
            [*staged_second, *[tensor(second[i], float64) for i in twinned]]
        )
    with taken:
        staged_first = list(map(_like, first, second))
        taken_body = taken.close([*staged_first, *[tensor(first[i], float64) for i in twinned]])
    _expect_same_types(what, staged_first, staged_second)
    node = outer.node(emit("reshape", flag, ()))
    results = outer.wrap(outer.here().cond(node, taken_body, other_body))
    for i in reversed(twinned):
        pair(results[i], results.pop())
    return _tree.unflatten(structure, results)


def _is_carried_exactly(leaf: Any, inputs: list[Traced]) -> bool:
    """A Python float in the state is carried in float64, whatever dtype the step gives it."""
    is_scalar = is_default_float(leaf) and (is_number(leaf) or not leaf.shape)
    return is_scalar and not any(is_float(x.dtype) and x.itemsize == 2 for x in inputs)


def _last_state(exact: Traced, returned: Any, data: list[Any]) -> Traced:
    """From a float that was carried in float64, and what the step returned for it."""
    if is_number(returned) or is_default_float(returned):
        return exact if holds_float64(data) else as_default_float(exact, data)
    return cast(exact, returned.dtype)


def _scan(step: Any, init: Any, xs: Any, length: int | None, reverse: bool) -> tuple[Any, Any]:
    outer = current_trace()
    given, input_structure = _tree.flatten(xs)
    leaves, structure = _tree.flatten(init)
    data = [*given, *leaves]
    inputs = [tensor(leaf) for leaf in settled(given, data)]
    if not all(x.shape for x in inputs) or (length is None and not inputs):
        raise ShapeError("scan needs arrays with a first axis to step along, or a length")
    trips = inputs[0].shape[0] if length is None else extent(length)
    exact = [i for i, leaf in enumerate(leaves) if _is_carried_exactly(leaf, inputs)]
    dtype = next((x.dtype for x in inputs if is_float(x.dtype)), None)
    carried = [
        tensor(leaf, float64 if i in exact else dtype if type(value_of(leaf)) is float else None)
        for i, leaf in enumerate(settled(leaves, data))
    ]
    what = "scan: the state that the step takes and the state that it returns"
    with Trace(outer, has_rows=True) as inner:
        state = [inner.param(x.dtype, x.shape) for x in carried]
        state = [as_default_float(x, data) if i in exact else x for i, x in enumerate(state)]
        rows = [inner.param(x.dtype, x.shape[1:]) for x in inputs]
        at_start = inner.nodes(rows)
        arguments = _tree.unflatten(structure, state), _tree.unflatten(input_structure, rows)
        result = run_body("a loop body", step, *arguments)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("scan: the step must return a pair of the new state and an output")
        returned = _staged(_tree.flatten_like(structure, result[0], what))
        state = list(map(_like, returned, carried))
        for i in exact:
            state[i] = cast(state[i], float64) if is_float(state[i].dtype) else state[i]
        _expect_same_types(what, carried, state)
        outputs, output_structure = _tree.flatten(result[1])
        changed = [i for i, row in enumerate(rows) if row._node is not at_start[i]]
        body = inner.close(
            [*state, *map(tensor, settled(outputs, data)), *[rows[i] for i in changed]]
        )
    inputs += inner.row_numbers(trips)
    nodes = outer.here().scan(body, trips, outer.nodes(carried), outer.nodes(inputs), bool(reverse))
    results = outer.wrap(nodes)
    for i in reversed(changed):
        store("scan", results.pop(), given[i])
    for i in exact:
        results[i] = _last_state(results[i], returned[i], data)
    last = _tree.unflatten(structure, results[: len(carried)])
    return last, _tree.unflatten(output_structure, results[len(carried) :])


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `state, y = step(state, x)` on each row x of `xs`, or `length` times.

    It returns the last state and the stacked ys. `step` is traced once.
    """
    result: tuple[Any, Any] = run_once(_scan, step, init, xs, length, reverse)
    return result
