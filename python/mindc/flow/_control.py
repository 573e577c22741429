"""Branches and loops that stay branches and loops in compiled code."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from mindc._errors import DTypeError, ShapeError
from mindc.flow import _tree
from mindc.flow._array import ArrayLike, describe
from mindc.flow._dtypes import bool_, is_float
from mindc.flow._followed import run_once
from mindc.flow._operands import is_number, store, tensor
from mindc.flow._outside.watch import run_body
from mindc.flow._trace import Trace, Traced, current_trace, emit, is_tracing


def _like(value: Any, other: Any) -> Traced:
    """A number takes the dtype of the array in the same place."""
    takes = is_number(value) and not is_number(other)
    if takes and isinstance(value, float) and not is_float(tensor(other).dtype):
        takes = False
    return tensor(value, other.dtype if takes else None)


def _expect_same_types(what: str, first: list[Traced], second: list[Traced]) -> None:
    for a, b in zip(first, second, strict=True):
        if describe(a) != describe(b):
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
        other_body = otherwise.close(staged_second)
    with taken:
        staged_first = list(map(_like, first, second))
        taken_body = taken.close(staged_first)
    _expect_same_types(what, staged_first, staged_second)
    node = outer.node(emit("reshape", flag, ()))
    return _tree.unflatten(structure, outer.wrap(outer.here().cond(node, taken_body, other_body)))


def _scan(step: Any, init: Any, xs: Any, length: int | None, reverse: bool) -> tuple[Any, Any]:
    outer = current_trace()
    given, input_structure = _tree.flatten(xs)
    inputs = [tensor(leaf) for leaf in given]
    if not all(x.shape for x in inputs) or (length is None and not inputs):
        raise ShapeError("scan needs arrays with a first axis to step along, or a length")
    trips = len(inputs[0]) if length is None else operator.index(length)
    leaves, structure = _tree.flatten(init)
    dtype = next((x.dtype for x in inputs if is_float(x.dtype)), None)
    carried = [tensor(leaf, dtype if isinstance(leaf, float) else None) for leaf in leaves]
    what = "scan: the state that the step takes and the state that it returns"
    with Trace(outer, has_rows=True) as inner:
        state = [inner.param(x.dtype, x.shape) for x in carried]
        rows = [inner.param(x.dtype, x.shape[1:]) for x in inputs]
        at_start = inner.nodes(rows)
        arguments = _tree.unflatten(structure, state), _tree.unflatten(input_structure, rows)
        result = run_body("a loop body", step, *arguments)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("scan: the step must return a pair of the new state and an output")
        state = list(map(_like, _tree.flatten_like(structure, result[0], what), carried))
        _expect_same_types(what, carried, state)
        outputs, output_structure = _tree.flatten(result[1])
        changed = [i for i, row in enumerate(rows) if row._node is not at_start[i]]
        body = inner.close([*state, *map(tensor, outputs), *[rows[i] for i in changed]])
    inputs += inner.row_numbers(trips)
    nodes = outer.here().scan(body, trips, outer.nodes(carried), outer.nodes(inputs), bool(reverse))
    results = outer.wrap(nodes)
    for i in reversed(changed):
        store("scan", results.pop(), given[i])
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
