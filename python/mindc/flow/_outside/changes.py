"""What the traced code changed in variables, attributes, lists and dicts."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from mindc.flow import _tree
from mindc.flow._outside.kinds import ATOMS, SEQUENCES, dict_descriptor, slots_of
from mindc.flow._outside.place import ABSENT, Fetch, Place, Record, items_type, read, write
from mindc.flow._outside.walk import Walk


class Change(NamedTuple):
    """`apply(holder, *values)` makes it."""

    holder: Place
    name: str
    apply: Callable[..., None]
    values: Sequence[Any]
    # For an assignment, what it replaced, and that place if it was watched.
    old: Any = None
    place: Place | None = None


def _assign(fetch: Fetch, key: Any, holder: Any, value: Any) -> None:
    write(holder, fetch, key, value)


def _extend(holder: Any, *items: Any) -> None:
    items_type(holder).extend(holder, items)


def _refill(holder: Any, *items: Any) -> None:
    items_type(holder).clear(holder)
    _extend(holder, *items)


def _refill_dict(holder: Any, *keys_and_values: Any) -> None:
    for key in list(dict.keys(holder)):
        write(holder, Fetch.ENTRY, key, ABSENT)
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        write(holder, Fetch.ENTRY, key, value)


def _assignment(holder: Place, fetch: Fetch, key: Any, value: Any, old: Any) -> Change:
    place = holder.children.get(key)
    name = place.name if place else key if isinstance(key, str) else holder.name
    return Change(holder, name, functools.partial(_assign, fetch, key), [value], old, place)


def _dict_changes(place: Place) -> Iterator[Change]:
    now = dict(dict.items(place.value))
    merged = place.before | now
    if not place.owner and list(now) != [key for key in merged if key in now]:
        yield Change(place, place.name, _refill_dict, [x for pair in now.items() for x in pair])
        return
    for key in merged:
        old, new = place.before.get(key, ABSENT), now.get(key, ABSENT)
        untouched = place.children[key].untouched if key in place.children else old
        # Python itself keeps caches in classes.
        if new is not untouched and not (place.owner and key.startswith("__")):
            yield _assignment(place, Fetch.ENTRY, key, new, old)


def _list_changes(place: Place) -> Iterator[Change]:
    now, count = list(items_type(place.value).__iter__(place.value)), len(place.before)
    held = list(place.before)
    for child in place.children.values():
        if child.fetch is Fetch.ITEM:
            held[child.key] = child.untouched
    replaced = [i for i, same in enumerate(map(operator.is_, now, held)) if not same]
    if len(now) == count:
        for position in replaced:
            yield _assignment(place, Fetch.ITEM, position, now[position], place.before[position])
    elif len(now) > count and not replaced:
        yield Change(place, place.name, _extend, now[count:])
    else:
        yield Change(place, place.name, _refill, now)


def find_changes(places: Sequence[Place]) -> Iterator[Change]:
    for place in places:
        holder = place.holder
        if type(place.before) is dict:
            yield from _dict_changes(place)
        elif place.before is not None and not isinstance(place.value, tuple):
            yield from _list_changes(place)
        is_in_container = holder and holder.before is not None and place.fetch <= Fetch.ITEM
        if holder and not is_in_container and not place.is_immutable:
            new = read(holder.value, place.fetch, place.key)
            if new is not place.untouched:
                yield _assignment(holder, place.fetch, place.key, new, place.value)


def take_back(change: Change) -> None:
    holder = change.holder
    if change.apply is _extend or change.apply is _refill:
        _refill(holder.value, *holder.before)
    elif change.apply is _refill_dict:
        _refill_dict(holder.value, *[x for pair in holder.before.items() for x in pair])
    else:
        change.apply(holder.owner or holder.value, change.old)


def remove_stand_ins(places: Sequence[Place]) -> None:
    for place in places:
        holder = place.holder
        if holder and place.is_swapped and read(holder.value, place.fetch, place.key) is place.held:
            place.put(place.value)


def argument_places(arguments: list[Any], walk: Walk | None = None) -> list[Place]:
    """The containers among a call's arguments, of which the traced code is given copies."""
    root = Place(None, Fetch.SELF, None, arguments, Record())
    root.is_argument, root.name = True, "an argument"
    found, pending = [], [root]

    def add(holder: Place, fetch: Fetch, key: Any, value: Any) -> None:
        if fetch is Fetch.DESCRIPTOR and key.__name__ != "__dict__":
            holder.children[key] = Place(holder, fetch, key, value, root.record)
            found.append(holder.children[key])
        if type(value) in ATOMS or _tree.is_leaf(value) or (walk and id(value) in walk.known):
            return
        if isinstance(value, (dict, *SEQUENCES)) or _tree.split(value) is not None:
            pending.append(Place(holder, fetch, key, value, root.record))
        elif walk:
            walk.root(value)

    seen = set()
    while pending:
        place = pending.pop()
        value = place.value
        if id(value) in seen:
            continue
        seen.add(id(value))
        place.is_immutable = True
        found.append(place)
        if walk and type(value) not in (dict, *SEQUENCES):
            walk.root(type(value))
        if isinstance(value, dict):
            place.before = dict(value)
            for key, item in place.before.items():
                add(place, Fetch.ENTRY, key, item)
        elif isinstance(value, SEQUENCES):
            place.before = list(value)
            for position, item in enumerate(place.before):
                add(place, Fetch.ITEM, position, item)
        else:
            for field in filter(None, [dict_descriptor(type(value)), *slots_of(type(value))]):
                add(place, Fetch.DESCRIPTOR, field, read(value, Fetch.DESCRIPTOR, field))
    root.value = root.before = root.held = None
    return found[1:]


@contextlib.contextmanager
def passing_on(copies: list[Any], originals: Sequence[Any]) -> Iterator[None]:
    """Changes the originals of some containers as their copies are changed meanwhile."""
    places = argument_places(copies)
    yield
    found = [(x, x.holder.current(originals)) for x in find_changes(places)]
    for change, holder in found:
        if holder is not change.holder.value:
            change.apply(holder, *change.values)
