"""Finds the outside places that the traced code can reach, and puts stand-ins there."""

import builtins
import collections
import contextvars
import enum
import functools
import gc
import importlib
import operator
import re
import sys
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from mindc import _core
from mindc.flow._array import Array, Bunch
from mindc.flow._outside import policy, snapshots, substitutes
from mindc.flow._outside.kinds import (
    ATOMS,
    FROZEN,
    INERT,
    SEQUENCES,
    dict_descriptor,
    is_bulk,
    is_plain_class,
    slots_of,
)
from mindc.flow._outside.mentions import Mentions, Use, mentions
from mindc.flow._outside.namespaces import Namespace
from mindc.flow._outside.place import ABSENT, Access, Fetch, History, Place, items_type, read
from mindc.flow._outside.policy import Role, role_of, role_of_class
from mindc.flow._traced_number import TracedNumber

# What is printed is no part of the result.
_STREAMS = {"stdout", "stderr"}
_FIELDS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_FUNCTION_FIELDS = vars(types.FunctionType)


class Walk:
    """The places that the code which has run so far can reach."""

    def __init__(
        self, history: History, stand_in: Callable[[Place], Any], widen: Callable[[Any], None]
    ) -> None:
        """widen: watches all of an object."""
        self.places: list[Place] = []
        # By identity, the outside objects and their stand-ins.
        self.known: dict[int, Place] = {}
        # Arrays whose elements Python code could read, and other objects with hidden state.
        self.snapshots: dict[int, snapshots.Snapshot] = {}
        # Whether the code can reach `getattr` or `vars` as an outside value.
        self.has_reflection_by_another_name = False
        self._history = history
        self._stand_in = stand_in
        self._widen = widen
        self._substitutes = substitutes.substitutes_in(history.later_rounds)
        # The namespaces that the code reaches with no stand-in to tell how much it reads.
        self._exposed: list[Any] = []
        self._attributes: dict[str, Use] = {}
        self._optional: set[str] = set()
        self._pending: collections.deque[tuple[Place, Use]] = collections.deque()
        # The dicts whose entries are watched by name, and the instances that have slots.
        self._namespaces: list[Place] = []
        self._slotted: list[Place] = []
        self._functions: dict[int, list[Place]] = {}
        self._bare_functions: list[Place] | None = []
        self._entered: set[int] = set()

    def root(self, value: Any, access: Access = Access.FREE, can_replace: bool = False) -> Place:
        """Watches an object that is the same in every call."""
        known = self.known.get(id(value))
        if known and (known.holder is None or known.value is not value) and not can_replace:
            return known
        place = Place(None, Fetch.SELF, None, value, self._history.child(id(value)))
        place.access, place.is_writable = access, can_replace
        self._add(place, Use.WHOLE)
        return place

    def settle(self) -> None:
        while self._pending:
            self.open(*self._pending.popleft())
        while self._exposed:
            self._widen(self._exposed.pop())

    def name_attributes(self, text: str) -> None:
        """Watches the attributes that a format string or an `attrgetter` may name."""
        self._name(dict.fromkeys(re.findall(r"\w+", text), Use.WHOLE), ())

    def enter(self, code: types.CodeType, namespace: dict[str, Any]) -> None:
        """Watches what this code names, before it runs for the first time."""
        found = mentions(code)
        self._entered.add(id(code))
        is_users = not policy.is_package(namespace.get("__name__"))
        if is_users:
            self._globals(found, namespace)
        for function in self._functions.get(id(code), ()):
            self._running(function)
        self._name(found.attributes, found.optional if is_users else ())
        self.settle()

    def has_function(self, code: types.CodeType) -> bool:
        return id(code) in self._functions

    def keep_elements(self, array: Any) -> None:
        """Makes the trace hold only while the array has these elements."""
        if id(array) not in self.snapshots:
            self.snapshots[id(array)] = snapshots.of_array(array)
        if id(array) not in self.known:
            self.root(array)

    def module_dict(self, namespace: dict[str, Any]) -> Place:
        if id(namespace) not in self.known:
            place = Place(None, Fetch.SELF, None, namespace, self._history.child(id(namespace)))
            if namespace is sys.modules:
                place.access = Access.HANDS_OFF
            elif role_of(namespace.get("__name__")) is not Role.FOLLOWED:
                place.access = Access.NO_STAND_INS
            place.index, place.use = len(self.places), Use.WHOLE
            self.places.append(place)
            self.known[id(namespace)] = place
        return self.known[id(namespace)]

    def _globals(self, found: Mentions, namespace: dict[str, Any]) -> None:
        for name, use in found.globals.items():
            place = self.entry(self.module_dict(namespace), name, use)
            if place.value is ABSENT:
                self._builtin(place, use)
        package = str(namespace.get("__package__") or "").split(".")
        for name in found.imports:
            # Whether the import is relative is not known, so each meaning is watched.
            for depth in range(len(package) + 1):
                parts = [part for part in [*package[:depth], *name.split(".")] if part]
                for length in range(max(depth, 1), len(parts) + 1):
                    self.entry(self.module_dict(sys.modules), ".".join(parts[:length]), Use.WHOLE)

    def _builtin(self, place: Place, use: Use) -> None:
        """For a name that the globals lack."""
        value = vars(builtins).get(place.key)
        if getattr(value, "__module__", None) != "builtins" and value is not None:
            self.entry(self.module_dict(vars(builtins)), place.key, use).is_immutable = False
        elif place.held is ABSENT and place.key in substitutes.BUILTINS:
            place.held = substitutes.BUILTINS[place.key]
            place.put(place.held)

    def _name(self, attributes: dict[str, Use], optional: Iterable[str]) -> None:
        new = {k: use for k, use in attributes.items() if use > self._attributes.get(k, -1)}
        self._attributes |= new
        maybe_absent = set(optional) - self._optional
        self._optional |= maybe_absent
        for place in list(self._namespaces):
            self._named_entries(place, new, maybe_absent)
        for place in list(self._slotted):
            self._named_slots(place)
        if maybe_absent and self._bare_functions is not None:
            bare, self._bare_functions = self._bare_functions, None
            for function in bare:
                self._attributes_of(function)

    def _named_entries(self, place: Place, names: dict[str, Use], optional: set[str]) -> None:
        if place.before is not None:
            wanted = names.keys() & place.before.keys()
        elif place.access is Access.FREE:
            wanted = (names.keys() & place.value.keys()) | optional
        else:
            if "random" in names and place.value is vars(np):
                importlib.import_module("numpy.random")
            wanted = (names.keys() & place.value.keys()) - _STREAMS
        for name in sorted(wanted):
            self.entry(place, name, self._attributes[name])

    def _named_slots(self, place: Place) -> None:
        for slot in slots_of(type(place.value)):
            if slot.__name__ in self._attributes:
                self.field(place, slot, self._attributes[slot.__name__])

    def entry(self, holder: Place, key: Any, use: Use, access: Access = Access.FREE) -> Place:
        contents = holder.value if holder.before is None else holder.before
        return self._child(holder, Fetch.ENTRY, key, contents.get(key, ABSENT), use, access=access)

    def field(
        self, holder: Place, field: Any, use: Use = Use.WHOLE, writable: bool = True
    ) -> Place:
        value = read(holder.value, Fetch.DESCRIPTOR, field)
        return self._child(holder, Fetch.DESCRIPTOR, field, value, use, writable=writable)

    def _child(
        self,
        holder: Place,
        fetch: Fetch,
        key: Hashable,
        value: Any,
        use: Use,
        *,
        writable: bool = True,
        access: Access = Access.FREE,
    ) -> Place:
        if (place := holder.children.get(key)) is not None:
            if place.first.use is not None and use > place.first.use:
                self._pending.append((place.first, use))
            return place
        place = holder.children[key] = Place(holder, fetch, key, value, holder.record.child(key))
        place.name = key if isinstance(key, str) else getattr(key, "__name__", holder.name)
        place.access = max(place.access, access)
        is_in_tuple = fetch is Fetch.ITEM and isinstance(holder.value, tuple)
        place.is_writable = holder.is_writable if is_in_tuple else writable
        # A library's functions and modules are taken to stay.
        is_librarys = holder.before is None and fetch is Fetch.ENTRY and bool(holder.access)
        is_librarys = is_librarys and (callable(value) or isinstance(value, types.ModuleType))
        place.is_immutable = is_in_tuple or is_librarys or not writable
        place.position = key if isinstance(key, int) and fetch is Fetch.ITEM else 0
        place.has_changed = place.record.see(value)
        self._add(place, use)
        if place.held is not value and not is_in_tuple and read(holder.value, fetch, key) is value:
            place.put(place.held)
        return place

    def _add(self, place: Place, use: Use) -> None:
        place.index = len(self.places)
        self.places.append(place)
        value, kind = place.value, type(place.value)
        self.has_reflection_by_another_name |= value is getattr or value is vars
        if kind in (int, float) or issubclass(kind, np.integer | np.floating):
            place.held = self._stand_in(place)
        elif id(value) in self._substitutes and place.is_writable:
            place.held = self._substitutes[id(value)]
        elif kind is np.void:
            self.known[id(value)] = place
            self.keep_elements(value)
        elif kind in ATOMS or issubclass(kind, INERT) or kind is TracedNumber:
            pass
        elif id(value) in self.known:
            place.earlier = self.known[id(value)]
            if place.is_writable and place.access is Access.FREE:
                place.held = place.first.held
            elif place.first.held is not value:
                self._keep_values(place.first)
            self._pending.append((place.first, use))
        elif not issubclass(kind, Array) or kind is Bunch:
            self.known[id(value)] = place
            place.held = self._stand_in(place)
            if issubclass(kind, np.ndarray) and place.held is value:
                self.keep_elements(value)
            elif issubclass(kind, tuple):
                self._open_tuple(place)
            elif issubclass(kind, types.SimpleNamespace) and place.held is value:
                self._exposed.append(value)
            if place.held is not value:
                self.known[id(place.held)] = place
            if place.held is value or issubclass(kind, tuple | types.SimpleNamespace):
                self._pending.append((place, use))

    def _keep_values(self, place: Place) -> None:
        """For what has a stand-in in one place, and cannot have one in another."""
        if type(place.held) is TracedNumber:
            place.held.pin()
        elif isinstance(place.value, np.ndarray):
            self.keep_elements(place.value)
        elif type(place.held) is Namespace:
            self._exposed.append(place.value)
        for child in place.children.values() if isinstance(place.value, tuple) else ():
            self._keep_values(child)

    def _open_tuple(self, place: Place) -> None:
        place.before = list(tuple.__iter__(place.value))
        if is_bulk(place.before):
            return
        is_rebuildable = type(place.value) is tuple or hasattr(place.value, "_make")
        was_writable, place.is_writable = place.is_writable, place.is_writable and is_rebuildable
        items = enumerate(place.before)
        parts = [self._child(place, Fetch.ITEM, i, item, Use.WHOLE) for i, item in items]
        place.is_writable = was_writable
        if any(part.held is not part.value for part in parts):
            place.held = tuple.__new__(type(place.value), [part.held for part in parts])

    def open(self, place: Place, use: Use) -> None:
        is_new = place.use is None
        if place.use is not None and use <= place.use:
            return
        value, kind = place.value, type(place.value)
        is_container = issubclass(kind, (dict, *SEQUENCES))
        if is_new and kind not in (dict, *SEQUENCES):
            self._open_object(place)
        place.use = Use.WHOLE
        if not is_container:
            return
        place.may_vary = kind is not collections.OrderedDict and not isinstance(value, enum.Enum)
        if issubclass(kind, dict):
            self._open_dict(place, use)
        elif not issubclass(kind, tuple):
            if is_new:
                place.before = list(items_type(value).__iter__(value))
            if kind is list and use <= Use.LENGTH:
                place.use = use
            elif not is_bulk(place.before):
                for position, item in enumerate(place.before):
                    self._child(place, Fetch.ITEM, position, item, Use.WHOLE)

    def _open_dict(self, place: Place, use: Use) -> None:
        if place.before is None:
            place.before = dict(dict.items(place.value))
        if use < Use.WHOLE and type(place.value) in (dict, collections.defaultdict):
            place.use = use
            if use is Use.CONSTANT_KEYS:
                self._namespaces.append(place)
                self._named_entries(place, self._attributes, set())
            return
        if isinstance(place.value, collections.OrderedDict):
            self.snapshots[id(place.value)] = snapshots.of_order(place.value)
        if not is_bulk(place.before):
            for position, key in enumerate(place.before):
                self.entry(place, key, Use.WHOLE)
                place.children[key].position = position
                if type(key) not in ATOMS:
                    self.root(key, Access.NO_STAND_INS)

    def _open_object(self, place: Place) -> None:
        value, kind = place.value, type(place.value)
        role = role_of_class(kind)
        if kind is Bunch or issubclass(kind, np.ndarray):
            place.may_vary = kind is Bunch
            for item in value.flat if value.dtype.kind == "O" else ():
                self.root(item, Access.NO_STAND_INS)
        elif kind is types.FunctionType:
            self._open_function(place)
        elif issubclass(kind, types.ModuleType):
            self._open_module(value)
        elif issubclass(kind, type):
            self._open_class(place)
        elif base := next((base for base in kind.__mro__ if base in _FIELDS), None):
            place.may_vary = True
            for name in _FIELDS[base]:
                is_writable = base is functools.partial and name != "keywords"
                self.field(place, vars(base)[name], writable=is_writable)
        elif issubclass(kind, _core.Function):
            if role is Role.OWN and getattr(value, "_follows_outside", False):
                place.may_vary = True
                self.entry(self._attributes_of(place), "_function", Use.WHOLE)
        elif role is Role.OWN and kind is not Namespace:
            for part in getattr(value, "__dict__", {}).values():
                self.root(part)
        elif kind.__name__ in ("cython_function_or_method", "fused_cython_function"):
            pass
        elif role is not Role.MUTED or kind.__module__ in ("builtins", "weakref"):
            self._open_instance(place, role)
        elif is_plain_class(kind) and dict_descriptor(kind) is not None:
            # Such as a progress bar, whose count the code may read.
            place.access, place.is_widened = Access.HANDS_OFF, True
            self._attributes_of(place)

    def _open_module(self, module: types.ModuleType) -> None:
        role = role_of(module.__name__)
        if module is sys:
            self.module_dict(sys.modules)
        if module is sys or not (role is Role.MUTED or policy.is_package(module.__name__)):
            place = self.module_dict(vars(module))
            self._namespaces.append(place)
            self._named_entries(place, self._attributes, self._optional)

    def _open_class(self, place: Place) -> None:
        kind = place.value
        if policy.is_written_in_c(kind) or role_of_class(kind) is not Role.FOLLOWED:
            return
        (contents,) = gc.get_referents(vars(kind))
        entries = place.children["__dict__"] = self.module_dict(contents)
        entries.owner, entries.access, entries.name = kind, Access.FREE, kind.__name__
        entries.before, entries.use = dict(contents), Use.WHOLE
        self._namespaces.append(entries)
        self._named_entries(entries, self._attributes, set())
        if not policy.is_package(kind.__module__):
            # Operators call these without naming them.
            for name, member in entries.before.items():
                if name.startswith("__") and callable(member):
                    self.entry(entries, name, Use.WHOLE)
        for base in (*kind.__bases__, type(kind)):
            self.root(base)

    def _open_function(self, place: Place) -> None:
        function = place.value
        module = function.__globals__.get("__name__")
        if policy.is_package(module):
            for cell in function.__closure__ or ():
                self.root(read(cell, Fetch.CELL, None))
            return
        if role_of(module) is not Role.FOLLOWED:
            self.root(getattr(function, "__wrapped__", None))
            return
        place.may_vary = True
        self._child(place, Fetch.CODE, "__code__", function.__code__, Use.WHOLE)
        if function.__defaults__ or function.__kwdefaults__:
            self.field(place, _FUNCTION_FIELDS["__defaults__"])
            self.field(place, _FUNCTION_FIELDS["__kwdefaults__"])
        if self._bare_functions is None or vars(function):
            self._attributes_of(place)
        else:
            self._bare_functions.append(place)
        self._functions.setdefault(id(function.__code__), []).append(place)
        if id(function.__code__) in self._entered:
            self._running(place)

    def _running(self, place: Place) -> None:
        function = place.value
        found = mentions(function.__code__)
        if found.globals:
            self.module_dict(function.__globals__)
            self.field(place, _FUNCTION_FIELDS["__globals__"], writable=False)
            self._globals(found, function.__globals__)
        if function.__closure__:
            closure = self.field(place, _FUNCTION_FIELDS["__closure__"], writable=False).first
            for position, name in enumerate(function.__code__.co_freevars):
                cell = closure.children[position].first
                cell.may_vary, cell.name, cell.use = True, name, Use.WHOLE
                contents = read(cell.value, Fetch.CELL, None)
                self._child(cell, Fetch.CELL, None, contents, found.cells[name])

    def _attributes_of(self, place: Place) -> Place:
        """The place of an instance's dict, whose entries are watched by name."""
        descriptor = dict_descriptor(type(place.value))
        entries = self.field(place, descriptor, Use.CONSTANT_KEYS).first
        self.open(entries, Use.CONSTANT_KEYS)
        return entries

    def _open_instance(self, place: Place, role: Role) -> None:
        value, kind = place.value, type(place.value)
        self.root(kind)
        if (snapshot := snapshots.of_values(value)) is not None:
            self.snapshots[id(value)] = snapshot
            if role is not Role.FOLLOWED:
                return
        if role is Role.LIBRARY and not policy.is_standard(kind.__module__):
            place.access = Access.HANDS_OFF
        if issubclass(kind, threading.local):
            self._open_hidden(value, lambda: [value.__dict__], Access.FREE, Use.CONSTANT_KEYS)
            return
        if dict_descriptor(kind) is not None:
            self._attributes_of(place)
        if slots_of(kind):
            self._slotted.append(place)
            self._named_slots(place)
        if is_plain_class(kind):
            place.may_vary = not isinstance(value, enum.Enum)
        elif issubclass(kind, contextvars.ContextVar):
            self._open_hidden(value, lambda: [value.get(None)], Access.NO_STAND_INS)
        elif issubclass(kind, weakref.ref):
            self._open_hidden(value, lambda: [value()], Access.NO_STAND_INS)
        elif kind is types.BuiltinMethodType:
            if not isinstance(value.__self__, types.ModuleType):
                self.root(value.__self__)
        elif not issubclass(kind, (dict, *SEQUENCES, types.CellType)):
            self._open_hidden(value, lambda: gc.get_referents(value), Access.HANDS_OFF)

    def _open_hidden(
        self, value: Any, parts: Callable[[], list[Any]], access: Access, use: Use = Use.WHOLE
    ) -> None:
        """For an object that is written in C, and holds others."""
        if type(value) not in FROZEN and (gc.is_tracked(value) or parts()):
            self.snapshots[id(value)] = snapshots.of_parts(parts)
        if isinstance(value, operator.attrgetter | operator.methodcaller):
            self.name_attributes(repr(value))
        for part in parts():
            if type(part) not in ATOMS:
                self.open(self.root(part, access).first, use)
