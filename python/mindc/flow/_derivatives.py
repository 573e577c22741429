"""Forward mode, Jacobians and Hessians, and functions whose gradient the user writes."""

import functools
import inspect
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Literal

from mindc._errors import ShapeError
from mindc.flow import _tree
from mindc.flow._array import describe
from mindc.flow._dtypes import float64, is_float
from mindc.flow._followed import run_once
from mindc.flow._operands import integers, is_number, tensor
from mindc.flow._outside.watch import run_body
from mindc.flow._precision import as_default_float, is_default_float, settled
from mindc.flow._printing import muted
from mindc.flow._shape import choice
from mindc.flow._trace import Trace, Traced, current_trace, emit, is_tracing, tracing_error
from mindc.flow._traced_number import value_of
from mindc.flow._transforms import (
    Function,
    as_variable,
    check_argnums,
    differentiable,
    grad,
    transformed,
)

Mode = Literal["auto", "forward", "reverse"]

# A rule may call its own function, whose rule then gives the next derivative, up to this order.
_HIGHEST_CUSTOM_ORDER = 3
_open_rules: ContextVar[tuple["custom_vjp", ...]] = ContextVar("open_rules", default=())


class _Point:
    """The arguments at which a function is differentiated. `data` is all of the call's leaves."""

    def __init__(
        self, leaves: list[Any], structure: _tree.Structure, fixed: list[bool], data: list[Any]
    ) -> None:
        self.structure, self.data = structure, data
        self._leaves = leaves
        self.moving = [i for i, is_fixed in enumerate(fixed) if not is_fixed]
        # A Python number goes in float64, since it may meet float64 data.
        self._exact = {
            i
            for i in self.moving
            if type(value_of(leaves[i])) is int or is_default_float(leaves[i])
        }
        self.primals = [
            tensor(leaves[i], float64) if i in self._exact else as_variable(leaves[i])
            for i in self.moving
        ]

    def call(self, what: str, function: Function, primals: list[Traced]) -> Any:
        """`function` of the arguments, with these in the places of the primals."""
        leaves = list(self._leaves)
        for i, x in zip(self.moving, primals, strict=True):
            leaves[i] = as_default_float(x, self.data) if i in self._exact else x
        at_start = [leaves[i]._node for i in self.moving]
        call = functools.partial(function, *_tree.unflatten(self.structure, leaves))
        result = run_body(what, call, repeats=False)
        if any(leaves[i]._node is not x for i, x in zip(self.moving, at_start, strict=True)):
            raise tracing_error(f"{what} changes an argument in place", "change a copy of it")
        return result

    def traced(self, what: str, function: Function) -> tuple[Any, _tree.Structure]:
        """The function as a graph of the primals, and the structure of its result."""
        with Trace(current_trace()) as inner:
            params = [inner.param(x.dtype, x.shape) for x in self.primals]
            results, structure = _tree.flatten(self.call(what, function, params))
            return inner.close([tensor(x) for x in settled(results, self.data)]), structure

    def directions(self, what: str, given: list[Any]) -> list[Traced]:
        """From one for each leaf, an array like each primal. None stands for zeros."""
        found = []
        for i, primal in zip(self.moving, self.primals, strict=True):
            x = tensor(0 if given[i] is None else given[i], primal.dtype)
            if given[i] is None or is_number(given[i]):
                x = emit("broadcast_to", x, primal.shape)
            if x.shape != primal.shape:
                raise ShapeError(f"{what} is {describe(x)}, but the argument {describe(primal)}")
            found.append(x)
        return found


def _jvp(function: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes a tuple of the function's arguments, and one of their tangents")
    leaves, structure, fixed = differentiable(tuple(primals))
    given = _tree.flatten_like(structure, tuple(tangents), "jvp: the arguments and the tangents")
    point = _Point(leaves, structure, fixed, leaves)
    body, shape = point.traced("jvp's function", function)
    trace = current_trace()
    directions = trace.nodes(point.directions("jvp: a tangent", given))
    values, slopes = trace.here().jvp(body, trace.nodes(point.primals), directions)
    return _tree.unflatten(shape, trace.wrap(values)), _tree.unflatten(shape, trace.wrap(slopes))


def jvp(function: Function, primals: Any = None, tangents: Any = None) -> Any:
    """`(function(*primals), its derivative along the tangents)`, by forward mode.

    Both are tuples, built alike. `jvp(function)` is a kernel that takes those two.
    """
    if primals is None:
        return transformed(lambda primals, tangents: _jvp(function, primals, tangents), function)
    return run_once(_jvp, function, primals, tangents)


def jacobian(
    function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False, mode: Mode = "auto"
) -> Function:
    """A function that returns the derivative of each element of the result for each of an argument.

    A result of shape [m] and an argument of shape [n] give [m, n]. With containers, the result's
    holds one of the argument's for each of its arrays. `argnums` and `has_aux` are as for `grad`.

    mode: "auto" is "forward" unless the result has fewer elements than the argument.
    """
    chosen = integers(argnums)
    mode_number = choice("jacobian: mode", mode, ("auto", "forward", "reverse"))

    def run(*args: Any, **kwargs: Any) -> Any:
        check_argnums(argnums, len(args))

        def of_chosen(*values: Any) -> tuple[Any, Any]:
            arguments = list(args)
            for i, value in zip(chosen, values, strict=True):
                arguments[i] = value
            result = function(*arguments, **kwargs)
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("with has_aux, the function must return a pair")
            return tuple(result) if has_aux else (result, None)

        leaves, structure, fixed = differentiable(tuple(args[i] for i in chosen))
        point = _Point(leaves, structure, fixed, _tree.tree_leaves((args, kwargs)))
        body, shape = point.traced("jacobian's function", of_chosen)
        count, extra = map(_tree.leaf_count, shape.children)
        trace = current_trace()
        nodes = trace.here().jacobian(body, trace.nodes(point.primals), mode_number, extra)
        values, blocks = trace.wrap(nodes[0]), iter(trace.wrap(nodes[1]))

        def blocks_for(y: Traced) -> Any:
            found = [
                emit("full", y.shape + tensor(x).shape, 0, y.dtype) if is_fixed else next(blocks)
                for x, is_fixed in zip(leaves, fixed, strict=True)
            ]
            arguments = _tree.unflatten(structure, found)
            return arguments[0] if is_number(argnums) else arguments

        result = _tree.unflatten(shape, [*map(blocks_for, values[:count]), *values[count:]])
        return result if has_aux else result[0]

    return transformed(run, function)


def hessian(
    function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function:
    """A function that returns the second derivatives of a scalar: the Jacobian of its gradient."""
    return jacobian(grad(function, argnums, has_aux), argnums, has_aux)


def _is_varying_float(leaf: Any) -> bool:
    return not is_number(leaf) and is_float(tensor(leaf).dtype)


def _leaves_or_none(structure: _tree.Structure, tree: Any, what: str) -> list[Any]:
    """`flatten_like`, where None may stand for any part."""
    if tree is None or structure.join is _tree.join_static:
        return [None] * _tree.leaf_count(structure)
    if structure.join is None:
        return _tree.flatten_like(structure, tree, what)
    pairs = zip(structure.children, _tree.children_like(structure, tree, what), strict=True)
    return [leaf for child, item in pairs for leaf in _leaves_or_none(child, item, what)]


class custom_vjp:
    """Decorates a function whose gradient `defvjp` then gives.

    nondiff_argnums: the arguments that get no gradient. The backward rule is given them first.
    """

    def __init__(self, function: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._settings = tuple(sorted(nondiff_argnums))
        # Changed in place, so that a kernel that has traced the old rules notices.
        self._rules: list[Function] = []

    def defvjp(self, forward: Function, backward: Function) -> None:
        """`forward(*args)` returns the result and what to keep. `backward(kept, cotangent)` returns
        a tuple with a gradient, or None, for each argument."""
        self._rules[:] = forward, backward

    def _with_settings(self, function: Function, args: tuple[Any, ...]) -> Function:
        def call(*varying: Any) -> Any:
            rest = iter(varying)
            return function(*[x if i in self._settings else next(rest) for i, x in enumerate(args)])

        return call

    def _gradients(self, point: _Point, args: Any, primals: list[Traced], cotangent: Any) -> Any:
        forward, backward = self._rules
        # The function has printed already.
        with muted():
            pair = point.call("a forward rule", self._with_settings(forward, args), primals)
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError("custom_vjp: the forward rule must return the result and what to keep")
        call = functools.partial(backward, *[args[i] for i in self._settings], pair[1], cotangent)
        gradients = run_body("a backward rule", call, repeats=False)
        if not isinstance(gradients, tuple | list):
            raise TypeError("custom_vjp: the backward rule must return a tuple of gradients")
        what = "custom_vjp: the arguments and their gradients"
        given = _leaves_or_none(point.structure, tuple(gradients), what)
        return point.directions("custom_vjp: a gradient", given)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._rules:
            raise TypeError("custom_vjp: give the function its rules with `defvjp` first")
        if not is_tracing() or _open_rules.get().count(self) >= _HIGHEST_CUSTOM_ORDER:
            return self._function(*args, **kwargs)
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError("custom_vjp: the function's parameters must all be positional")
        args, outer = bound.args, current_trace()
        leaves, structure = _tree.flatten(
            tuple(x for i, x in enumerate(args) if i not in self._settings)
        )
        point = _Point(leaves, structure, [not _is_varying_float(x) for x in leaves], leaves)
        stopped = [emit("stop_gradient", x) for x in point.primals]
        function = self._with_settings(self._function, args)
        results, shape = _tree.flatten(point.call("custom_vjp's function", function, stopped))
        results = [tensor(x) for x in settled(results, leaves)]
        floats = [i for i, x in enumerate(results) if is_float(x.dtype)]
        token = _open_rules.set((*_open_rules.get(), self))
        try:
            with Trace(outer) as inner:
                primals = [inner.param(x.dtype, x.shape) for x in point.primals]
                cotangents = [
                    inner.param(x.dtype, x.shape)
                    if i in floats
                    else emit("full", x.shape, 0, x.dtype)
                    for i, x in enumerate(results)
                ]
                cotangent = _tree.unflatten(shape, cotangents)
                rule = inner.close(self._gradients(point, args, primals, cotangent))
        finally:
            _open_rules.reset(token)
        chosen = outer.nodes([results[i] for i in floats])
        nodes = outer.here().with_gradient(rule, chosen, outer.nodes(point.primals))
        for i, x in zip(floats, outer.wrap(nodes), strict=True):
            results[i] = x
        return _tree.unflatten(shape, results)
