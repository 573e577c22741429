"""The base of optimisers: the update in place, and the state that lets a run go on."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from mindc import flow
from mindc._errors import ShapeError
from mindc.flow._array import Array, Bunch, describe, moved
from mindc.flow._trace import Traced, in_module, is_tracing
from mindc.nn._array_tree import ArrayTree, named_parts
from mindc.nn._assignments import Assignments, is_setting, values_at
from mindc.nn._gradients import clip_grad_norm, widened
from mindc.nn._groups import GROUPS, ParameterGroup, checked_setting
from mindc.nn._members import Weight, assigned_parameter
from mindc.nn._module import Module, optimizers
from mindc.nn._restore import FROZEN, SCHEDULE, restore_optimizer
from mindc.nn._schedules import Schedule
from mindc.nn._slots import MASTER, STEP, Slots, SlotTable
from mindc.nn._state import State, lasting, within

# From a parameter, its gradient and its slots, to the new parameter and the new slots.
Rule: TypeAlias = Callable[..., tuple[Array, ...]]
Groups: TypeAlias = Sequence[Mapping[str, Any]]


class DefaultRate(float):
    """A rate that the user did not choose, and which a checkpoint's therefore replaces."""


class Optimizer:
    """The base of optimisers. A subclass sets `slots` and writes `rule`.

    model: a module, or any tree of modules and Bunches, such as a dict or a dataclass.
    lr: a number or a schedule. A new number takes effect with no compiling.
    max_grad_norm: clips the joint norm of the gradients first.
    groups: dicts of "params" and the settings that those have for their own. "params" is a pattern
        of names such as "*.bias", a module, an array, a function of a name and an array, or a list
        of such. "lr_scale" multiplies the rate. Where groups overlap, a later one's setting wins.
    """

    # The names of the arrays that it keeps for each parameter. They start as zeros.
    slots: tuple[str, ...] = ()
    # The slots that a setting turns on and off.
    _optional_slots: ClassVar[tuple[str, ...]] = ()
    # The settings that are from 0 up to a limit.
    _limits: ClassVar[Mapping[str, float]] = {}
    # Those of them that are not 0. To test one itself would compile again for each new value.
    _nonzero: frozenset[str] = frozenset()

    _groups: tuple[ParameterGroup, ...] = ()
    _assignments: Assignments
    _steps: Bunch

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Here, so that a subclass may assign its settings before it calls `super().__init__()`.
        optimizer = super().__new__(cls)
        optimizer._assignments = Assignments()
        optimizer._steps = lasting(0, flow.int64)
        return optimizer

    def __init__(
        self, model: Any, lr: float | Schedule, max_grad_norm: float | None = None
    ) -> None:
        self.model: Module = model if isinstance(model, Module) else ArrayTree(model)
        self.max_grad_norm = max_grad_norm
        self._rate = lasting(0, flow.float64)
        self._schedule: Schedule | None = None
        self._table = SlotTable()
        self._compiled_update = flow.kernel(self._update)
        self.lr = lr
        self._follow_model()
        self.model._keep_identity()
        self._note_freezing(list(self.model.modules()))
        optimizers.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_compiled_update"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_table" not in state:
            self._set_first_state(state)
            return
        vars(self).update(state, _compiled_update=flow.kernel(self._update))
        optimizers.add(self)

    def _set_first_state(self, state: dict[str, Any]) -> None:
        """From a pickle of the release with version 1 checkpoints, which kept the slots by name."""
        settings = dict(state)
        arrays = {
            "steps": settings.pop("_steps"),
            "lr": settings.pop("_rate"),
            **settings.pop("_slots"),
        }
        rate = settings.pop("_schedule") or float(arrays["lr"])
        Optimizer.__init__(self, settings.pop("model"), rate, settings.pop("max_grad_norm"))
        if self._optional_slots:
            del settings["slots"]
        for name, value in settings.items():
            setattr(self, name, value)
        self.load_state_dict(arrays)

    def __setattr__(self, name: str, value: Any) -> None:
        is_default = type(value) is DefaultRate
        value = self._checked(name, value)
        self._set(name, value)
        value = SCHEDULE if name == "lr" and callable(value) else value
        if self._has_setting(name) and not is_tracing():
            is_first = name not in self._assignments.log and not self.steps
            self._assignments.note(
                name, value, self.steps, is_first=is_first, is_default=is_default
            )

    def _set(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in self._limits and bool(value) != (name in self._nonzero):
            self._nonzero ^= {name}

    def _checked(self, name: str, value: Any) -> Any:
        if name.startswith(GROUPS):
            return value if value == SCHEDULE else checked_setting(self, name.split(".")[-1], value)
        if name == "lr" and not callable(value):
            return within("the learning rate", value, 0)
        if name == "max_grad_norm" and value is not None:
            return within(name, value, 0)
        if name in self._limits:
            return within(name, value, 0, self._limits[name])
        return value.item() if isinstance(value, np.bool_) else value

    def _note_freezing(self, modules: list[Module]) -> None:
        if is_tracing():
            return
        changed = set(map(id, modules))
        own = [(name, x) for name, x in self.model._named_modules() if id(x) in changed]
        for name, module in sorted(own, key=lambda pair: pair[1]._freeze_time):
            self._assignments.note(FROZEN + name, module._is_frozen, self.steps)

    def _follow_model(self) -> None:
        """Moves its arrays to where the parameters are."""
        pairs = self._slots()
        if pairs:
            self._steps = moved(self._steps, pairs[0][0].array.device)
        for weight, slots in pairs:
            for slot in [
                name for name, x in slots.arrays.items() if x.device != weight.array.device
            ]:
                slots.get(slot)
                self._table = copy.copy(self._table)

    def _restore_settings(self, values: Mapping[str, Any]) -> None:
        """With no entry in the log. A schedule cannot be stored, so the present rate then stays."""
        modules = {FROZEN + name: module for name, module in self.model._named_modules()}
        for name, value in values.items():
            if name in modules:
                modules[name]._set_frozen(value)
            elif name.startswith(GROUPS):
                prefix, _, setting = name.rpartition(".")
                for group in self._groups:
                    if group._prefix == f"{prefix}." and value != SCHEDULE:
                        group._set(setting, value)
            elif self._has_setting(name) and (name, value) != ("lr", SCHEDULE):
                self._set(name, self._checked(name, value))

    def _has_setting(self, name: str) -> bool:
        is_public = name != "slots" and not name.startswith("_")
        return name == "lr" or (is_public and name in vars(self) and is_setting(vars(self)[name]))

    def _end_fit(self, at_step: int) -> None:
        """If its checkpoint was further on, the script goes on with the settings of that step."""
        self._assignments.stop(self.steps, at_step)
        if at_step < self.steps:
            new = self._assignments.new_since({}, self.steps)
            self._restore_settings(values_at(self._assignments.log, 2 * at_step) | new)

    def rule(self, rate: Array, count: Array) -> Rule:
        """The update of one parameter, for which this is step `count`, from 1 up.

        Both are float64 scalars. A 16-bit parameter comes to the rule in float32.
        """
        raise NotImplementedError

    def _slot_names(self) -> tuple[str, ...]:
        return self.slots

    @property
    def groups(self) -> tuple[ParameterGroup, ...]:
        """Assign to a group's attribute to change its setting, as in `groups[0].lr = 0.1`."""
        return self._groups

    @groups.setter
    def groups(self, given: Sequence[Mapping[str, Any]]) -> None:
        self._groups = tuple(ParameterGroup(self, i, group) for i, group in enumerate(given))

    def _for_parameter(self, name: str) -> tuple[Self, Array]:
        """An optimiser with the settings that this parameter's groups give it, and its rate."""
        groups = [group for group in self._groups if name in group.names]
        if not groups:
            return self, self._next_rate()
        settings = {key: x for group in groups for key, x in group._settings.items()}
        flags = dict.fromkeys(self._nonzero, True)
        for group in groups:
            flags |= group._is_nonzero
        rate = self._rate_from(settings.pop("lr")) if "lr" in settings else self._next_rate()
        if "lr_scale" in settings:
            rate = rate * settings.pop("lr_scale")
        variant = object.__new__(type(self))
        nonzero = frozenset(key for key, flag in flags.items() if flag)
        vars(variant).update(vars(self), **settings, _nonzero=nonzero)
        return variant, rate

    @property
    def steps(self) -> int:
        """How many updates it has made."""
        return int(self._steps)

    @property
    def lr(self) -> float:
        """The learning rate of the next step."""
        return float(self._next_rate())

    @lr.setter
    def lr(self, rate: float | Schedule) -> None:
        self._rate.fill(0 if callable(rate) else rate)
        self._schedule = rate if callable(rate) else None

    def _next_rate(self) -> Array:
        return self._rate if self._schedule is None else self._rate_from(self._schedule)

    def _rate_from(self, rate: float | Schedule) -> Array:
        value = rate(flow.astype(self._steps, flow.float64)) if callable(rate) else rate
        return flow.asarray(value, flow.float64)

    def _slots(self) -> list[tuple[Weight, Slots]]:
        weights = [x for x in self.model._weights() if x.is_parameter]
        if assigned := [x.name for x in weights if isinstance(x.array, Traced)]:
            raise assigned_parameter(assigned[0])
        slots = self._table.match(weights)
        return [(weight, slots[weight.name]) for weight in weights]

    def state_dict(self) -> State:
        """Its own arrays, not copies: the step count, the rate, and each parameter's slots."""
        state = {"steps": self._steps, "lr": self._rate}
        for weight, slots in self._slots():
            if weight.is_trainable or slots.arrays:
                master = [MASTER] if weight.array.itemsize == 2 else []
                for slot in (STEP, *self._for_parameter(weight.name)[0]._slot_names(), *master):
                    slots.get(slot)
            state |= {f"{slot}.{weight.name}": x for slot, x in sorted(slots.arrays.items())}
        return state

    def load_state_dict(self, values: Mapping[str, Any]) -> Self:
        """Copies in what `state_dict` gave. A rate assigned since the latest step stays."""
        restore_optimizer(self, values, "the state", "", None)
        return self

    def update(self, gradients: Any) -> None:
        """Takes one step, with gradients by name, or in the tree that `flow.grad` gives.

        A parameter whose gradient is missing or None stays as it is, and so do its slots. In the
        Module that `flow.grad` gives, a gradient of all zeros has that meaning.
        """
        gradients = dict(gradients) if isinstance(gradients, Mapping) else gradients
        is_module = isinstance(gradients, Module)
        arrays, skips_zeros = {}, False
        for path, part in [("", gradients)] if is_module else named_parts(gradients):
            if not isinstance(part, Module):
                arrays[path] = part
                continue
            names, skips_zeros = self.model.trainable_parameters(), True
            found = {place.name: place.array for place in part._places(path and f"{path}.")}
            arrays |= {name: x for name, x in found.items() if name in names}
        self._compiled_update(arrays, skips_zeros)

    def _update(self, given: Mapping[str, Array], skips_zeros: bool) -> None:
        with in_module(type(self).__name__):
            self._stage_update(given, skips_zeros)

    def _stage_update(self, given: Mapping[str, Array], skips_zeros: bool) -> None:
        trainable = {x.name: slots for x, slots in self._slots() if x.is_trainable}
        if not trainable:
            raise ValueError("the model has no trainable parameters; a parameter is a flow.Bunch")
        if odd := [name for name in given if name not in trainable]:
            raise ValueError(f"{odd[0]!r} is no trainable parameter")
        gradients: Mapping[str, Array] = {k: widened(given[k]) for k in trainable if k in given}
        if self.max_grad_norm is not None:
            gradients, _ = clip_grad_norm(gradients, self.max_grad_norm)
        usual = self, self._next_rate()
        for name, gradient in gradients.items():
            parameter = trainable[name].place.array
            if gradient.shape != parameter.shape:
                found = describe(given[name])
                raise ShapeError(f"{name!r} is {describe(parameter)}, but its gradient {found}")
            variant, rate = self._for_parameter(name) if self._groups else usual
            for array, value in variant._new_values(trainable[name], gradient, rate):
                value = flow.astype(value, array.dtype)
                flow.copy(
                    flow.where(flow.any(gradient != 0), value, array) if skips_zeros else value,
                    out=array,
                )
        flow.add(self._steps, 1, out=self._steps)

    def _new_values(self, slots: Slots, gradient: Array, rate: Array) -> list[tuple[Array, Array]]:
        parameter, count = slots.place.array, slots.get(STEP) + 1
        weight, copies = widened(parameter), [parameter]
        if parameter.itemsize == 2:
            master = slots.working(MASTER)
            # Where the two disagree, the parameter has been assigned or loaded since.
            weight = flow.where(flow.astype(master, parameter.dtype) == parameter, master, weight)
            copies.append(master)
        kept = [slots.working(slot) for slot in self._slot_names()]
        weight, *updated = self.rule(rate, flow.astype(count, flow.float64))(
            weight, gradient, *kept
        )
        pairs = zip([slots.get(STEP), *kept], [count, *updated], strict=True)
        return [*pairs, *((array, weight) for array in copies)]
