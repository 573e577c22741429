"""Makes the changes of a trace again, after each call of its compiled code."""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mindc.flow import _tree
from mindc.flow._array import Bunch
from mindc.flow._outside.changes import Change
from mindc.flow._outside.kinds import ATOMS, dict_descriptor, is_plain_class, slots_of
from mindc.flow._outside.mentions import Use
from mindc.flow._outside.place import ABSENT, Fetch, Place, read, write
from mindc.flow._outside.policy import Role, role_of_class
from mindc.flow._outside.text import PLACEHOLDER
from mindc.flow._outside.watch import Watch
from mindc.flow._staged import Token
from mindc.flow._trace import Traced, tracing_error
from mindc.flow._traced_number import TracedNumber

# From a call's arguments and what it computed, to one value.
Recipe: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], Any]


def _instance(kind: Any, fields: list[Any], parts: Sequence[Any]) -> Any:
    instance = kind.__new__(kind) if issubclass(kind, SimpleNamespace) else object.__new__(kind)
    for field, part in zip(fields, parts, strict=True):
        if field.__name__ == "__dict__":
            vars(instance).update(part)
        else:
            write(instance, Fetch.DESCRIPTOR, field, part)
    return instance


def _as_numpy(value: Any) -> Any:
    return value.to_numpy() if type(value) is Bunch else value


def _parts(value: Any) -> tuple[Callable[[list[Any]], Any], Sequence[Any]] | None:
    kind = type(value)
    is_users = role_of_class(kind) is Role.FOLLOWED or kind is SimpleNamespace
    if is_users and is_plain_class(kind) and not isinstance(value, type):
        fields = list(filter(None, [dict_descriptor(kind), *slots_of(kind)]))
        parts = [read(value, Fetch.DESCRIPTOR, field) for field in fields]
        return functools.partial(_instance, kind, fields), parts
    opened = None if _tree.is_leaf(value) else _tree.split(value)
    return opened and (functools.partial(opened[0], opened[1]), list(opened[2]))


def _holds_numpy_alone(old: Any) -> bool:
    pending = [old]
    seen: dict[int, Any] = {}
    while pending:
        value = pending.pop()
        if type(value) not in ATOMS and id(value) not in seen:
            seen[id(value)] = value
            pending += parts[1] if (parts := _parts(value)) else ()
    kinds = set(map(type, seen.values()))
    return Bunch not in kinds and any(issubclass(kind, np.ndarray) for kind in kinds)


class Recipes:
    """Works out how to make, in each call, a value that the traced code stored or returned."""

    def __init__(self, watch: Watch, variables: set[Place]) -> None:
        # The traced values that the recipes need from the compiled code.
        self.wanted: list[Any] = []
        self._watch = watch
        self._variables = variables
        self._arguments = {id(x.value): x for x in watch.arguments if x.is_immutable}
        self._open: set[int] = set()

    def of_change(self, change: Change) -> list[Recipe]:
        """What replaces NumPy arrays is of NumPy too, so that the next call promotes alike."""
        is_refill = change.place is None and change.holder.use is Use.WHOLE
        old = change.holder.before if is_refill else change.old
        gives_numpy = not change.holder.is_argument and _holds_numpy_alone(old)
        return [self.of(value, gives_numpy) for value in change.values]

    def of(self, value: Any, gives_numpy: bool = False) -> Recipe:
        kind = type(value)
        place = self._watch.walk.known.get(id(value)) or self._arguments.get(id(value))
        if kind in (Traced, TracedNumber):
            position = len(self.wanted)
            self.wanted.append(value)
            if gives_numpy:
                return lambda arguments, computed: _as_numpy(computed[position])
            return lambda arguments, computed: computed[position]
        if kind is str and PLACEHOLDER in value:
            raise tracing_error(
                f"the text {value!r} is kept, but a traced value has no elements to show yet",
                "return the array, and format it outside the kernel",
            )
        if place is not None and (place.is_argument or place in self._variables):
            return lambda arguments, computed: place.current(arguments)
        if place is not None:
            value = place.value
        elif kind in (np.ndarray, set, bytearray):
            return lambda arguments, computed: value.copy()
        elif (parts := _parts(value)) is not None and id(value) not in self._open:
            self._open.add(id(value))
            join, recipes = parts[0], [self.of(part, gives_numpy) for part in parts[1]]
            self._open.remove(id(value))
            return lambda arguments, computed: join([x(arguments, computed) for x in recipes])
        elif not (kind in ATOMS or isinstance(value, np.generic | np.dtype | type | frozenset)):
            # It is new in each run of the plain function, and nothing here can make another.
            self._watch.is_reusable = False
        return lambda arguments, computed: value


class _Unfinished(NamedTuple):
    """The result of a call whose own arguments the extension module did not see."""

    replay: "Replay"
    parts: Sequence[Any]


class Replay:
    """Takes a call's arguments, its result and what it computed for the changes."""

    def __init__(self, watch: Watch, recipes: Recipes) -> None:
        self._steps = [(x.holder, x.apply, recipes.of_change(x)) for x in watch.changes]
        # The traced code had copies of these, so a change to one did not show in another.
        self._copied = [x for x in watch.arguments if x.is_immutable and type(x.value) is not tuple]
        outside = [x.value for x in watch.walk.places if x.before is not None and self._copied]
        self._outside = {id(container): container for container in outside}
        self._has_arguments = bool(watch.arguments)

    def __call__(self, parts: Sequence[Any]) -> Any:
        arguments = parts[0]
        if self._has_arguments and (not arguments or type(arguments[0]) is Token):
            return _Unfinished(self, parts)
        return self.finish(arguments, parts)

    def finish(self, arguments: Sequence[Any], parts: Sequence[Any]) -> Any:
        computed = parts[2:]
        ready = [
            (
                place,
                place.owner or place.current(arguments),
                apply,
                [x(arguments, computed) for x in recipes],
            )
            for place, apply, recipes in self._steps
        ]
        passed = [id(place.current(arguments)) for place in self._copied]
        for place, holder, _, _ in ready if passed else ():
            if holder is ABSENT or passed.count(id(holder)) + (id(holder) in self._outside) > 1:
                raise tracing_error(
                    f"the function changes {place.name}, which it also reaches by another name",
                    "pass it only once, and do not use it as a global too",
                )
        for _, holder, apply, values in ready:
            apply(holder, *values)
        return parts[1]


def finished(result: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if type(result) is not _Unfinished or (args and type(args[0]) is Token):
        return result
    return result.replay.finish([*args, *kwargs.values()], result.parts)
