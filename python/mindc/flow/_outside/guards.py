"""Turns the places that a trace reached into the checks of python/src/guards.cc."""

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from mindc import _core
from mindc.flow._outside.formulas import Formula
from mindc.flow._outside.kinds import is_bulk
from mindc.flow._outside.mentions import Use
from mindc.flow._outside.place import ABSENT, Fetch, Place
from mindc.flow._outside.policy import Role, Tripwire, role_of_class
from mindc.flow._outside.walk import Walk


class Check(enum.IntEnum):
    """As in python/src/guards.h."""

    ABSENT = 0
    EQUAL = 1
    TYPE = 2
    ALIAS = 3
    LENGTH = 4
    KEYS = 5
    ITEMS = 6
    ELEMENTS = 7


def choose_variables(walk: Walk, uses_identity: bool) -> set[Place]:
    """The places that may hold another object of the same kind in a later call.

    uses_identity: the code calls `id`, so it may keep something for each object.
    """
    chosen: set[Place] = set()
    for place in walk.places:
        holder, record = place.holder, place.record
        if holder is None or (place.is_immutable and holder not in chosen):
            continue
        record.is_assigned |= holder.record.is_assigned
        is_replaceable = record.is_assigned or not uses_identity or place.before is not None
        is_changing = record.varies or record.is_assigned
        if place.first is place and (
            place.leaf is not None
            or type(place.held) is Tripwire
            or (place.may_vary and is_changing and is_replaceable)
        ):
            chosen.add(place)
    return chosen


def _contents(place: Place, is_variable: bool) -> list[tuple[Check, Any]]:
    """The checks of a container, beyond those of its children."""
    before, value = place.before, place.value
    if before is None:
        is_instance = place.may_vary and role_of_class(type(value)) is Role.FOLLOWED
        return [(Check.TYPE, type(value))] if is_instance and not is_variable else []
    if place.owner is not None or place.use is Use.LENGTH:
        return [(Check.LENGTH, len(before))]
    if (isinstance(value, tuple) and not is_variable) or place.use is Use.WRITE_ONLY:
        return []
    is_dict = type(before) is dict
    if place.use is Use.WHOLE and is_bulk(before):
        items = (Check.ITEMS, tuple(before.values() if is_dict else before))
        return [(Check.KEYS, tuple(before)), items] if is_dict else [items]
    return [(Check.KEYS, tuple(before)) if is_dict else (Check.LENGTH, len(before))]


def make_guards(
    walk: Walk, variables: set[Place], formulas: list[Formula], is_reusable: bool, writes: bool
) -> _core.Guards | None:
    steps: list[tuple[Any, ...]] = []
    predicates: list[Callable[[], bool]] = [] if is_reusable else [bool]

    def check_itself(place: Place, check: Check, expected: Any) -> None:
        steps.append((place.index, Fetch.SELF, None, 0, place.index, check, expected))

    for place in walk.places:
        value, holder, is_variable = place.value, place.holder, place in variables
        expected: Any
        if value is ABSENT:
            check, expected = Check.ABSENT, None
        elif is_variable:
            check, expected = Check.TYPE, type(value)
        elif place.first in variables:
            check, expected = Check.ALIAS, place.first.index
        else:
            check, expected = Check.EQUAL, value
        if holder is not None and (not place.is_immutable or holder in variables):
            fetch = (holder.index, place.fetch, place.key, place.position)
            steps.append((*fetch, place.index, check, expected))
        elif check is Check.ALIAS:
            check_itself(place, check, expected)
        if place.first is not place:
            continue
        for check, expected in _contents(place, is_variable):
            check_itself(place, check, expected)
        snapshot = walk.snapshots.get(id(value))
        if snapshot is not None and snapshot.elements is not None:
            check_itself(place, Check.ELEMENTS, snapshot.elements)
        elif snapshot is not None:
            predicates.append(snapshot.is_unchanged)
            if is_variable:
                check_itself(place, Check.EQUAL, value)
    if not (steps or predicates or formulas):
        return None
    # Two objects that were distinct in the trace must stay so.
    mutable = [x for x in walk.places if x.may_vary and not isinstance(x.value, tuple)]
    mutable += [x for x in variables if writes and isinstance(x.value, np.ndarray)]
    distinct = [x.index for x in mutable if x in variables], [x.index for x in mutable]
    leaves = tuple(formula.for_guards() for formula in formulas)
    objects = tuple(None if x in variables else x.value for x in walk.places)
    return _core.Guards(objects, tuple(steps), leaves, distinct, tuple(predicates))
