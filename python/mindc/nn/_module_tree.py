"""A Module as a tree: its leaves are its arrays, each once, and the rest is a plan to copy it by.

A plan is a hashable tuple of a function and its arguments, so equal plans share compiled code.
"""

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from types import CellType, FunctionType, MethodType
from typing import Any, TypeAlias

import numpy as np

from mindc import flow
from mindc._errors import ShapeError
from mindc.flow import _tree
from mindc.flow._array import Array, Bunch, describe, to_bunch
from mindc.flow._kernel import Kernel
from mindc.flow._traced_number import TracedNumber
from mindc.nn._module import Module
from mindc.nn._ties import Tie, View, views_of

Plan: TypeAlias = tuple[Any, ...]

_IMMUTABLE = (type(None), bool, int, float, str, bytes, frozenset)


class _Same:
    """An object that the copy shares, compared by identity."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


def _parts(value: Any) -> list[Any]:
    """What a container or a function holds. A closure over a layer must get the copy's layer."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, MethodType):
        return [value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Kernel):
        return [value._function]
    if isinstance(value, FunctionType):
        cells = [x for x in value.__closure__ or () if x != CellType()]
        return [value.__defaults__, value.__kwdefaults__, *(x.cell_contents for x in cells)]
    return []


def _with_parts(like: Any, parts: list[Any]) -> Any:
    if isinstance(like, MethodType):
        return MethodType(like.__func__, parts[0])
    if isinstance(like, functools.partial):
        return functools.partial(parts[0], *parts[1], **parts[2])
    if isinstance(like, Kernel):
        return Kernel(parts[0], like.options)
    contents = iter(parts[2:])
    cells = [x if x == CellType() else CellType(next(contents)) for x in like.__closure__ or ()]
    function = FunctionType(like.__code__, like.__globals__, None, parts[0], tuple(cells))
    function.__kwdefaults__ = parts[1]
    return function


@dataclasses.dataclass
class _Copy:
    """Follows a plan, with new leaves."""

    leaves: Sequence[Any]
    modules: list[Module] = dataclasses.field(default_factory=list)
    ties: dict[tuple[int, View], Tie] = dataclasses.field(default_factory=dict)

    def follow(self, plan: Plan) -> Any:
        return plan[0](self, *plan[1:])

    def value(self, kind: type, value: Hashable) -> Any:
        return value

    def shared(self, same: _Same) -> Any:
        return same.value

    def leaf(self, position: int, view: View | None) -> Any:
        base = self.leaves[position]
        # `tree_map` may have reduced the base to one value, such as its norm.
        if view is None or not isinstance(base, Array) or not (base.shape or view.fits(base)):
            return base
        if not view.fits(base):
            raise ShapeError(f"a weight that is tied to a view cannot become {describe(base)}")
        if (position, view) not in self.ties:
            self.ties[position, view] = Tie(view.of(base), base, view)
        return self.ties[position, view].array

    def module(self, kind: type[Module], attributes: tuple[tuple[str, Plan], ...]) -> Module:
        module = object.__new__(kind)
        self.modules.append(module)
        vars(module).update({name: self.follow(plan) for name, plan in attributes})
        return module

    def earlier_module(self, position: int) -> Module:
        return self.modules[position]

    def sequence(self, kind: Any, plans: tuple[Plan, ...]) -> Any:
        return getattr(kind, "_make", kind)(map(self.follow, plans))

    def mapping(self, kind: type, keys: tuple[Any, ...], plans: tuple[Plan, ...]) -> Any:
        mapping = kind()
        mapping.update(zip(keys, map(self.follow, plans), strict=True))
        return mapping

    def function(self, like: _Same, plans: tuple[Plan, ...]) -> Any:
        return _with_parts(like.value, [self.follow(plan) for plan in plans])


class _Planner:
    def __init__(self, root: Module, leaves: dict[int, Plan]) -> None:
        self._leaves = leaves
        # The Bunches that are no leaves, such as those of private attributes.
        self.others: list[Bunch] = []
        self._modules: dict[int, int] = {}
        self._open: set[int] = set()
        # Only their order matters, and so freezing again needs no new trace.
        times = sorted({0, *(module._freeze_time for module in root.modules())})
        self._freeze_order = {time: rank for rank, time in enumerate(times)}

    def plan(self, value: Any) -> Plan:
        if type(value) in _IMMUTABLE:
            return _Copy.value, type(value), value
        if id(value) in self._leaves:
            return self._leaves[id(value)]
        if isinstance(value, Module):
            return self._module(value)
        if isinstance(value, Bunch):
            self.others.append(value)
        if id(value) in self._open:
            return _Copy.shared, _Same(value)
        self._open.add(id(value))
        plans = tuple(map(self.plan, _parts(value)))
        self._open.remove(id(value))
        if type(value) is tuple:
            if all(plan[0] is _Copy.value for plan in plans):
                return _Copy.value, plans, value
        elif all(plan[0] in (_Copy.value, _Copy.shared) for plan in plans):
            return _Copy.shared, _Same(value)
        if isinstance(value, dict):
            return _Copy.mapping, type(value), tuple(value), plans
        if isinstance(value, list | tuple):
            return _Copy.sequence, type(value), plans
        return _Copy.function, _Same(value), plans

    def _module(self, module: Module) -> Plan:
        if id(module) in self._modules:
            return _Copy.earlier_module, self._modules[id(module)]
        self._modules[id(module)] = len(self._modules)
        attributes = {name: x for name, x in vars(module).items() if name != "_traced_ties"}
        attributes["_is_passed_itself"] = False
        members = Module._members(module)
        attributes["_array_names"] = frozenset(k for k, x in members if not isinstance(x, Module))
        if module._freeze_time:
            attributes["_freeze_time"] = self._freeze_order.get(module._freeze_time, 0)
        plans = tuple((name, self.plan(value)) for name, value in attributes.items())
        return _Copy.module, type(module), plans


def _split(module: Module) -> tuple[list[Bunch], _tree.Layout]:
    weights = module._weights()
    leaves: dict[int, Plan] = {}
    for position, weight in enumerate(weights):
        leaves[id(weight.array)] = _Copy.leaf, position, None
        leaves |= {id(tie.array): (_Copy.leaf, position, tie.view) for tie in weight.ties}
    names, fixed = tuple(x.name for x in weights), tuple(not x.is_trainable for x in weights)
    planner = _Planner(module, leaves)
    plan = planner.plan(module)
    if ties := views_of([x.array for x in weights if x.is_parameter], planner.others):
        leaves |= {id(x.array): (_Copy.leaf, leaves[id(x.base)][1], x.view) for x in ties}
        plan = _Planner(module, leaves).plan(module)
    return [weight.array for weight in weights], _tree.Layout(names, fixed, plan)


def _as_array(leaf: Any) -> Any:
    """Only a Bunch would be a leaf of the new module."""
    if type(leaf) is TracedNumber:
        return flow.asarray(leaf)
    if isinstance(leaf, Array) or not _tree.is_leaf(leaf):
        return flow.materialize(leaf)
    return to_bunch(np.asarray(leaf) if isinstance(leaf, int | float) else leaf)


def _join(layout: _tree.Layout, leaves: Sequence[Any]) -> Module:
    plan: Any = layout.rest
    copy = _Copy([_as_array(leaf) for leaf in leaves])
    root: Module = copy.follow(plan)
    if ties := tuple(tie for tie in copy.ties.values() if type(tie.array) is not Bunch):
        for module in copy.modules:
            module._traced_ties = ties
    return root


flow.register_tree(Module, _split, _join)
