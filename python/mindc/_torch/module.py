"""The Module that `from_torch` gives. It needs no PyTorch to run, train, export or be unpickled."""

import functools
import inspect
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mindc import flow
from mindc._errors import CompileError, InputError, ShapeError
from mindc._torch.program import Program
from mindc._torch.table import Call, cast, is_tensor, plain
from mindc.flow import _tree
from mindc.flow._array import Bunch
from mindc.flow._dtypes import to_dtype
from mindc.flow._operands import tensor
from mindc.flow._outside import Unwatched
from mindc.flow._traced_number import is_open_extent
from mindc.nn._module import Module

_NO_BOUND = 2**59


class Outputs(dict[str, Any]):
    """Results by name, which read as attributes too, as those of `transformers` do."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _join_outputs(layout: Any, children: Sequence[Any]) -> Outputs:
    return Outputs(zip(layout.names, children, strict=True))


flow.register_tree(
    Outputs, lambda x: (x.values(), _tree.Layout(tuple(x), (False,) * len(x), dict)), _join_outputs
)


class Condition(NamedTuple):
    """What PyTorch assumed of the inputs' shapes while it traced."""

    text: str
    # A number, an input's position and axis, or the name of a function with its operands.
    formula: Any


_FUNCTIONS: dict[str, Any] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Pow": operator.pow,
    **dict.fromkeys(["FloorDiv", "CleanDiv"], operator.floordiv),
    **dict.fromkeys(["Mod", "PythonMod"], operator.mod),
    **dict.fromkeys(["IntTrueDiv", "FloatTrueDiv"], operator.truediv),
    "Max": max,
    "Min": min,
    "And": operator.and_,
    "Or": operator.or_,
    "Unequality": operator.ne,
}
# The range of the first side less the second.
_RELATIONS = {
    "Equality": (0, 0),
    "LessThan": (-_NO_BOUND, 0),
    "StrictLessThan": (-_NO_BOUND, -1),
    "GreaterThan": (0, _NO_BOUND),
    "StrictGreaterThan": (1, _NO_BOUND),
}
KNOWN_FUNCTIONS = frozenset([*_FUNCTIONS, *_RELATIONS])


def _evaluate(formula: Any, arrays: Sequence[Any], must_hold: bool = False) -> Any:
    if type(formula) is not tuple:
        return formula
    if type(formula[0]) is int:
        return arrays[formula[0]].shape[formula[1]]
    operands = [_evaluate(x, arrays) for x in formula[1:]]
    if formula[0] not in _RELATIONS:
        return functools.reduce(_FUNCTIONS[formula[0]], operands)
    gap, (low, high) = operands[0] - operands[1], _RELATIONS[formula[0]]
    if must_hold and is_open_extent(gap):
        return gap._extent.require_within(low, high)
    return (gap >= 0 if low == 0 else low < 0 or gap > 0) and (
        gap <= 0 if high == 0 else high > 0 or gap < 0
    )


class Mode(Unwatched):
    """One mode of the module, as PyTorch exported it."""

    def __init__(
        self,
        program: Program,
        sources: list[str | int | flow.Constant],
        updated: list[str],
        conditions: list[Condition],
        structure: _tree.Structure,
    ) -> None:
        """A source is the name of a weight, the position of an input, or a constant."""
        self._program, self._sources, self._updated = program, sources, updated
        self._conditions, self._structure = conditions, structure

    def fixes_batch(self) -> bool:
        return any(
            formula in (("Equality", (0, 0), 2), ("Equality", 2, (0, 0)))
            for _, formula in self._conditions
        )

    def stage(self, weights: Mapping[str, Any], inputs: Sequence[Any]) -> Any:
        for text, formula in self._conditions:
            if not _evaluate(formula, inputs, must_hold=True):
                raise ShapeError(
                    f"PyTorch traced the module only for inputs with {text}; "
                    "give from_torch an example of the shape that you need"
                )
        values = [
            tensor(weights[x] if isinstance(x, str) else inputs[x] if isinstance(x, int) else x)
            for x in self._sources
        ]
        results = [
            plain(x) if is_tensor(x) else x
            for x in self._program.stage(values, Call(None, lambda: None, True))
        ]
        updates = [(name, flow.copy(x)) for name, x in zip(self._updated, results, strict=False)]
        returned = [flow.copy(x) for x in results[len(updates) :]]
        # The count of batches decides no result, and shards could not average it.
        for name, value in updates:
            if not name.endswith("num_batches_tracked"):
                flow.copy(cast(value, weights[name].dtype), out=weights[name])
        return _tree.unflatten(self._structure, returned)


class Interface(Unwatched):
    """The module's two modes, and how a call's arguments reach them."""

    def __init__(
        self,
        names: list[str],
        structure: _tree.Structure,
        types: list[tuple[str, Any, int]],
        modes: dict[bool, Mode | str],
    ) -> None:
        """`types` has the name, dtype and rank of each array. A mode that failed has the reason."""
        self.names, self._structure, self._types, self._modes = names, structure, types, modes

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "kernel"}

    @functools.cached_property
    def kernel(self) -> flow.Kernel:
        return flow.kernel(self._stage)

    def _stage(self, is_training: bool, weights: Mapping[str, Any], arrays: Sequence[Any]) -> Any:
        if isinstance(mode := self._modes[is_training], str):
            raise CompileError(f"the module runs only in eval mode, since in training mode: {mode}")
        inputs = []
        for x, (name, dtype, rank) in zip(arrays, self._types, strict=True):
            if x.ndim != rank or (x.dtype != dtype and not x.dtype.kind == dtype.kind == "i"):
                raise InputError(
                    f"{name} should be {dtype} with {rank} axes, not {x.dtype} with {x.ndim}"
                )
            inputs.append(cast(tensor(x), to_dtype(dtype)))
        return mode.stage(weights, inputs)

    def arrays(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        only = args[0] if len(args) == 1 else None
        if isinstance(only, Mapping) and set(only) == set(self.names):
            args, kwargs = (), {**only, **kwargs}
        given = {**dict(zip(self.names, args, strict=False)), **kwargs}
        if len(args) + len(kwargs) != len(self.names) or set(given) != set(self.names):
            raise InputError(f"the module takes what its example had: {', '.join(self.names)}")
        what = "the arguments and the example"
        leaves = _tree.flatten_like(self._structure, [given[name] for name in self.names], what)
        return [x.detach() if hasattr(x, "requires_grad") else x for x in leaves]


class Part(Module):
    """A PyTorch module's weights and children, under their own names."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self.members: dict[str, Any] = {}

    def _members(self) -> Iterator[tuple[str, Bunch | Module]]:
        return ((name.removeprefix("members."), x) for name, x in super()._members())

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("members", ()):
            raise AttributeError(f"this {vars(self).get('_kind')} has no weight or layer {name!r}")
        return self.members[name]

    def __getitem__(self, key: int | str) -> Any:
        is_position = isinstance(key, int) and key < 0
        return list(self.members.values())[key] if is_position else self.members[str(key)]  # type: ignore[index]

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self).get("members", ()):
            super().__setattr__(name, value)
        elif isinstance(self.members[name], Module):
            raise TypeError(f"{name} is part of a traced graph; replace it before from_torch")
        else:
            self.members[name] = self._adopted(f"members.{name}", flow.asarray(value))

    def __repr__(self) -> str:
        return self._kind + super().__repr__().removeprefix(type(self).__name__)


class TorchModule(Part):
    _interface: Interface

    @property
    def forward(self) -> Any:  # type: ignore[override]
        def forward(*args: Any, **kwargs: Any) -> Any:
            if any(module.training != self.training for module in self.modules()):
                raise ValueError(
                    "an imported module has one mode; set its layers' modes before from_torch"
                )
            return self._interface.kernel(
                self.training, self.state_dict(), self._interface.arrays(args, kwargs)
            )

        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [inspect.Parameter(name, kind) for name in self._interface.names]
        forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return forward
