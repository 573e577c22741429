"""Watches all of an object's attributes, for code that does not name the ones that it reads."""

import types
from typing import Any

import numpy as np

from mindc.flow._outside import policy
from mindc.flow._outside.kinds import ATOMS, is_bulk, slots_of
from mindc.flow._outside.mentions import Use
from mindc.flow._outside.place import Access, Fetch, Place
from mindc.flow._outside.policy import Role, role_of, role_of_class
from mindc.flow._outside.walk import Walk


def _holds_objects(value: Any) -> bool:
    if type(value) not in (list, tuple, dict):
        return type(value) not in ATOMS and not isinstance(value, np.generic)
    return any(map(_holds_objects, value.values() if type(value) is dict else value))


def widen(walk: Walk, value: Any) -> None:
    """Watches all of an object, and all that it holds. Modules and classes count only here."""
    stack = [(value, True)]
    fresh: set[int] = set()
    while stack:
        value, is_top = stack.pop()
        place = walk.known.get(id(value))
        if place is None and type(value) in (list, tuple, dict) and id(value) not in fresh:
            fresh.add(id(value))
            items = value.values() if type(value) is dict else value
            stack += [(item, is_top) for item in items if type(item) not in ATOMS]
        if place is None or place.is_widened or type(value) is types.FunctionType:
            continue
        if isinstance(value, types.ModuleType | type) and not is_top:
            continue
        place.is_widened = True
        _show_all(walk, place)
        stack += [(child.value, False) for child in place.children.values()]
        if id(type(value)) in walk.known:
            stack += [(base, True) for base in type(value).__mro__]


def widen_for_layers(walk: Walk, place: Place) -> None:
    """As `widen`, for code that only searches an object's own attributes for arrays."""
    value, place.is_searched = place.value, True
    if isinstance(value, type) or type(value) is types.FunctionType:
        return
    for part in list(place.children.values()):
        if part.fetch is Fetch.DESCRIPTOR and type(part.first.before) is dict:
            for key in [key for key in part.first.before if key not in part.first.children]:
                item = part.first.before[key]
                if _holds_objects(item) or type(item) in (int, float):
                    walk.entry(part.first, key, Use.WHOLE)
                elif type(item) in (list, tuple, dict):
                    # A log may grow there. But a copy may have been made, with no stand-ins.
                    walk.entry(part.first, key, Use.WRITE_ONLY, Access.NO_STAND_INS)
    for slot in slots_of(type(value)):
        walk.field(place, slot)
    walk.settle()


def _show_all(walk: Walk, place: Place) -> None:
    value = place.value
    if isinstance(value, types.ModuleType):
        is_wanted = role_of(value.__name__) is Role.FOLLOWED or "random" in value.__name__
        if is_wanted and not policy.is_package(value.__name__):
            widen_globals(walk, vars(value))
        return
    walk.open(place, Use.WHOLE)
    if isinstance(value, type):
        for entries in place.children.values():
            _show_all(walk, entries)
    elif type(place.before) is dict and not is_bulk(place.before):
        for key in place.before:
            if place.owner is None or not key.startswith("__"):
                walk.entry(place, key, Use.WHOLE)
    if role_of_class(type(value)) in (Role.FOLLOWED, Role.LIBRARY):
        for slot in slots_of(type(value)):
            walk.field(place, slot)
    walk.settle()


def widen_globals(walk: Walk, namespace: dict[str, Any]) -> None:
    place = walk.module_dict(namespace)
    for name in [name for name in namespace if not name.startswith("_")]:
        walk.entry(place, name, Use.WHOLE)
    walk.settle()
