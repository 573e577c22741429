"""A place that holds an outside value, and what earlier traces found there."""

from __future__ import annotations

import collections
import enum
import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from mindc.flow._outside.mentions import Use

ABSENT: Any = type("Absent", (), {"__slots__": ()})()
_MOST_ROOTS = 1024


class Fetch(enum.IntEnum):
    """How a value comes out of its holder, as in python/src/guards.h."""

    SELF = 0
    ENTRY = 1
    ITEM = 2
    CELL = 3
    DESCRIPTOR = 4
    CODE = 5


class Access(enum.IntEnum):
    """What the tracer may do to a value and to all that it holds."""

    FREE = 0
    NO_STAND_INS = 1
    # A library's inner workings. If they change, the trace is good for one call.
    HANDS_OFF = 2


def read(holder: Any, fetch: Fetch, key: Any) -> Any:
    """With none of the holder's own hooks."""
    if fetch is Fetch.ENTRY:
        return dict.get(holder, key, ABSENT)
    if fetch is Fetch.ITEM:
        items = items_type(holder)
        return items.__getitem__(holder, key) if key < items.__len__(holder) else ABSENT
    try:
        if fetch is Fetch.DESCRIPTOR:
            return key.__get__(holder)
        return holder.cell_contents if fetch is Fetch.CELL else holder.__code__
    except (AttributeError, ValueError):
        return ABSENT


def items_type(sequence: Any) -> Any:
    return next(k for k in (list, tuple, collections.deque) if issubclass(type(sequence), k))


def write(holder: Any, fetch: Fetch, key: Any, value: Any) -> None:
    """Likewise. ABSENT deletes. A class stands for its own dict."""
    if value is ABSENT and not isinstance(holder, type) and read(holder, fetch, key) is ABSENT:
        return
    given = (key,) if value is ABSENT else (key, value)
    if isinstance(holder, type):
        (type.__delattr__ if value is ABSENT else type.__setattr__)(holder, *given)
    elif fetch is Fetch.ENTRY:
        base: Any = collections.OrderedDict if isinstance(holder, collections.OrderedDict) else dict
        (base.__delitem__ if value is ABSENT else base.__setitem__)(holder, *given)
    elif fetch is Fetch.ITEM:
        items_type(holder).__setitem__(holder, key, value)
    elif fetch is Fetch.CELL and value is ABSENT:
        del holder.cell_contents
    elif fetch is Fetch.CELL:
        holder.cell_contents = value
    elif fetch is Fetch.CODE:
        holder.__code__ = value
    elif key.__objclass__ is functools.partial and key.__name__ != "__dict__":
        parts = {"func": holder.func, "args": holder.args, key.__name__: value}
        holder.__setstate__((parts["func"], parts["args"], holder.keywords, vars(holder)))
    else:
        (key.__delete__ if value is ABSENT else key.__set__)(holder, *given[1:])


class Record:
    """One path from a root, across the traces of a function."""

    __slots__ = ("_last", "children", "is_assigned", "needs_value", "varies")

    def __init__(self) -> None:
        self.children: dict[Hashable, Record] = {}
        self._last: Any = ABSENT
        self.varies = False
        # Whether the traced code itself puts new values there.
        self.is_assigned = False
        # Whether tracing fails with a stand-in there.
        self.needs_value = False

    def child(self, key: Hashable) -> Record:
        if key not in self.children:
            self.children[key] = Record()
        return self.children[key]

    def see(self, value: Any) -> bool:
        """Whether this is another value than last time. Only numbers are kept alive for that."""
        is_number = isinstance(value, int | float | np.generic)
        last, self._last = self._last, (value if is_number else (id(value),))
        is_same = last is value or (
            type(last) is type(self._last)
            and type(last) in (int, float, tuple)
            and last == self._last
        )
        return last is not ABSENT and not is_same


class History(Record):
    """The records of the roots, by their addresses."""

    # Whether earlier traces hold on to values that have been replaced.
    is_outdated = False
    # How many traces were good for one value of some number alone.
    pinned_traces = 0
    # Where the code asks whether two arrays are one, so that a repeated argument must stay one.
    identity_line: tuple[str, int] | None = None
    # How many of the later rounds of substitutes the code needs, for arrays that it makes itself.
    later_rounds = 0

    def child(self, key: Hashable) -> Record:
        if len(self.children) > _MOST_ROOTS:
            self.children.clear()
        return super().child(key)


class Place:
    """A root, or a variable, attribute or item of the value in another place."""

    def __init__(
        self, holder: Place | None, fetch: Fetch, key: Any, value: Any, record: Record
    ) -> None:
        self.holder = holder
        self.fetch = fetch
        self.key = key
        self.value = value
        self.record = record
        self.name: str = holder.name if holder else type(value).__name__
        self.access: Access = holder.access if holder else Access.FREE
        self.index = -1
        self.position = 0
        # Whether it holds this value for as long as its holder is the same object.
        self.is_immutable = holder is None
        self.is_writable = False
        self.is_argument: bool = holder is not None and holder.is_argument
        # Whether the value may be replaced by one like it, with no new trace.
        self.may_vary = False
        self.has_changed = False
        # What the traced code finds here.
        self.held = value
        self.is_swapped = False
        self.earlier: Place | None = None
        self.children: dict[Hashable, Place] = {}
        self.use: Use | None = None
        self.is_widened = self.is_searched = False
        # A container's contents before the trace, and the class whose dict it is.
        self.before: Any = None
        self.owner: type | None = None
        # For an input, its position among the call's leaves.
        self.leaf: int | None = None

    @property
    def first(self) -> Place:
        """Where the same object was found first. Only that place is looked into."""
        return self.earlier or self

    def current(self, arguments: Any = None) -> Any:
        """What is here in the present call."""
        if self.holder is None:
            return arguments if self.is_argument else self.value
        return read(self.holder.current(arguments), self.fetch, self.key)

    def forget(self) -> None:
        """Keeps only what `current` needs."""
        del self.earlier, self.children, self.before, self.held
        if self.holder is not None or self.is_argument:
            del self.value

    @property
    def untouched(self) -> Any:
        """What is here during the trace, unless the traced code changes it."""
        return self.held if self.is_swapped else self.value

    def put(self, value: Any) -> None:
        self.is_swapped = True
        assert self.holder is not None
        write(self.holder.owner or self.holder.value, self.fetch, self.key, value)
