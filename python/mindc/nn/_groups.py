"""Parameters that an optimiser treats with settings of their own."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from mindc.flow._array import Bunch
from mindc.flow._trace import is_tracing
from mindc.nn._module import Module
from mindc.nn._restore import SCHEDULE
from mindc.nn._state import within

if TYPE_CHECKING:
    from mindc.nn._optimizer import Optimizer

# In the log of assignments, the start of each group's settings.
GROUPS = "groups."


def _chosen_names(model: Module, choice: Any) -> set[str]:
    weights = [x for x in model._weights() if x.is_parameter]
    if isinstance(choice, str):
        found = {
            x.name for x in weights if any(fnmatch.fnmatchcase(p.name, choice) for p in x.places)
        }
    elif isinstance(choice, Module | Bunch):
        arrays = choice.parameters().values() if isinstance(choice, Module) else [choice]
        wanted = set(map(id, arrays))
        found = {x.name for x in weights if any(id(p.array) in wanted for p in x.places)}
    elif callable(choice):
        found = {x.name for x in weights if choice(x.name, x.array)}
    elif isinstance(choice, Iterable):
        parts = choice.values() if isinstance(choice, Mapping) else choice
        return set().union(*(_chosen_names(model, part) for part in parts))
    else:
        raise TypeError(f"a group cannot choose parameters by a {type(choice).__name__}")
    if not found:
        shown = repr(choice) if isinstance(choice, str) else f"a {type(choice).__name__}"
        raise ValueError(f"{shown} in a group chooses none of the optimiser's parameters")
    return found


class ParameterGroup:
    """One of an optimiser's `groups`. Its settings are attributes, which may be assigned.

    `names` has the names of its parameters.
    """

    _optimizer: Optimizer
    _prefix: str
    _settings: dict[str, Any]
    _is_nonzero: dict[str, bool]
    names: frozenset[str]

    def __init__(self, optimizer: Optimizer, position: int, given: Mapping[str, Any]) -> None:
        if not isinstance(given, Mapping) or "params" not in given:
            raise TypeError('a group is a dict of "params" and settings, such as "lr"')
        vars(self).update(
            _optimizer=optimizer,
            _prefix=f"{GROUPS}{position}.",
            _settings={},
            _is_nonzero={},
            names=frozenset(_chosen_names(optimizer.model, given["params"])),
        )
        for name, value in given.items():
            if name != "params":
                setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_settings", ()):
            raise AttributeError(f"the group does not set {name!r}")
        return self._settings[name]

    def __setattr__(self, name: str, value: Any) -> None:
        optimizer = self._optimizer
        if name != "lr_scale" and (name == "max_grad_norm" or not optimizer._has_setting(name)):
            raise AttributeError(f"a group of {type(optimizer).__name__} has no setting {name!r}")
        is_first = name not in self._settings and not optimizer.steps
        value = self._set(name, value)
        if not is_tracing():
            noted = SCHEDULE if callable(value) else value
            optimizer._assignments.note(
                self._prefix + name, noted, optimizer.steps, is_first=is_first
            )

    def _set(self, name: str, value: Any) -> Any:
        value = self._settings[name] = checked_setting(self._optimizer, name, value)
        if name in self._optimizer._limits:
            self._is_nonzero[name] = bool(value)
        return value


def checked_setting(optimizer: Optimizer, name: str, value: Any) -> Any:
    return within(name, value, 0) if name == "lr_scale" else optimizer._checked(name, value)
