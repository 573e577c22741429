"""Runs a function while following what it reads and writes outside itself."""

import enum
import functools
import gc
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, Self

import numpy as np

from mindc import _core
from mindc._errors import TracingError
from mindc.flow import _tree
from mindc.flow._outside import changes, policy, substitutes
from mindc.flow._outside.changes import Change
from mindc.flow._outside.identity import Comparison, comparisons_in
from mindc.flow._outside.mentions import mentions
from mindc.flow._outside.namespaces import Namespace
from mindc.flow._outside.operands import identity_tests
from mindc.flow._outside.place import ABSENT, Access, Fetch, History, Place
from mindc.flow._outside.policy import Role, role_of
from mindc.flow._outside.reflection import widen, widen_for_layers, widen_globals
from mindc.flow._outside.walk import Walk
from mindc.flow._trace import Traced, tracing_error
from mindc.flow._traced_number import TracedNumber

# These pass the user's objects on to the user's code, and read nothing in them.
_GO_BETWEENS = frozenset(["contextlib", "functools", "enum"])
_FIELD_ATTRIBUTE = re.compile(r"(?<=[\w{\]])\.(\w+)(?=[^{}]*[{}])")
_CACHE = type(functools.cache(id))


class Turns:
    """One thread at a time has stand-ins in shared places."""

    lock = threading.RLock()


os.register_at_fork(after_in_child=lambda: setattr(Turns, "lock", threading.RLock()))


def holds_traced(value: Any) -> bool:
    return any(type(leaf) in (Traced, TracedNumber) for leaf in _tree.tree_leaves(value))


class Watch:
    """One run of a function. On leaving, every outside place holds what it held before.

    make_input: gives the stand-in for a place's array or number, or else the value itself.
    may_repeat: whether the trace stands for several runs, so that a random draw would be wrong.
    """

    def __init__(
        self, history: History, make_input: Callable[[Place], Any], may_repeat: bool
    ) -> None:
        self._history = history
        self.walk = Walk(history, self._stand_in, self._widen)
        self.arguments: list[Place] = []
        self.changes: list[Change] = []
        # False if the run changed something that cannot be changed again after each call.
        self.is_reusable = True
        self.uses_identity = False
        self.comparisons: list[Comparison] = []
        self._make_input = make_input
        self._may_repeat = may_repeat
        self._refusal: TracingError | None = None
        # By address: the code that the traced code can make functions of, and that of mindc.nn.
        self._made_here: set[int] = set()
        self._searches_layers: set[int] = set()
        # And the code that has each of its calls reported for the sake of an `is` alone.
        self._only_compares: set[int] = set()
        self._assigned: set[str] | None = set()
        self._thread: int | None = threading.get_ident()

    def __enter__(self) -> Self:
        self._lock = Turns.lock
        self._lock.acquire()
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        try:
            self.finish()
            for snapshot in list(self.walk.snapshots.values()) if kind else ():
                if snapshot.restore is not None:
                    snapshot.restore()
        finally:
            self._lock.release()

    def finish(self) -> None:
        """Collects the changes, takes them back, and removes the stand-ins."""
        if self._thread is None:
            return
        places, self._thread = self.walk.places, None
        try:
            for place in places:
                if type(place.value) is _CACHE and holds_traced(gc.get_referents(place.value)):
                    place.value.cache_clear()
            for change in list(changes.find_changes([*places, *self.arguments])):
                if change.holder.access is Access.HANDS_OFF:
                    self.is_reusable = False
                elif self._is_own(change):
                    self.changes.append(change)
                    if not change.holder.is_argument:
                        changes.take_back(change)
        finally:
            changes.remove_stand_ins(places)

    def release(self) -> None:
        """Breaks the cycles, so that the user's arrays need not wait for a collection."""
        for place in [*self.walk.places, *self.arguments]:
            place.forget()
        vars(self.walk).clear()
        vars(self).clear()

    def _is_own(self, change: Change) -> bool:
        """Otherwise another thread made it, since none of the code that ran assigns that name."""
        place = change.place
        is_variable = place is not None and change.holder.before is None
        is_attribute = place is not None and change.holder.fetch is Fetch.DESCRIPTOR
        if self._assigned is None or not (is_variable or is_attribute):
            return True
        return change.name in self._assigned or holds_traced(change.values)

    def changed_objects(self) -> Iterator[Place]:
        """Those that were changed in ways that `changes` does not list, and that stay changed."""
        for key, snapshot in self.walk.snapshots.items():
            if not snapshot.is_unchanged():
                yield self.walk.known[key]

    def run(self, function: Callable[[], Any]) -> Any:
        if _core.is_inside_hook():
            return self._run_from_debugger(function)
        self.walk.settle()
        # A collection would run callbacks and finalizers that are no part of the function.
        collects = gc.isenabled()
        gc.disable()
        try:
            result = _core.observe(self, function)
        finally:
            if collects:
                gc.enable()
        # Even if the function caught it.
        if self._refusal is not None:
            raise self._refusal
        return result

    def _run_from_debugger(self, function: Callable[[], Any]) -> Any:
        """At a debugger's prompt, the interpreter calls no hooks unless asked to."""
        debugger = sys.gettrace()
        sys.settrace(None)
        try:
            return sys.call_tracing(self.run, (function,))
        finally:
            sys.settrace(debugger)

    def _stand_in(self, place: Place) -> Any:
        value = place.value
        if place.has_changed and not place.record.varies:
            place.record.varies = True
            self._history.is_outdated |= not isinstance(value, bool | str | enum.Enum | None)
        if not place.is_writable:
            return value
        if type(value) is SimpleNamespace and place.access is Access.FREE:
            return Namespace(value, self._widen)
        if isinstance(value, int | float | np.ndarray | np.generic):
            return self._make_input(place) if place.access is Access.FREE else value
        if self._may_repeat and (reason := policy.object_reason(value)):
            return policy.Tripwire(
                value, functools.partial(self._refuse, f"`{place.name}`", reason)
            )
        return value

    def _widen(self, value: Any) -> None:
        # A stand-in may outlive the run, or be found by another thread.
        if vars(self).get("_thread") == threading.get_ident():
            widen(self.walk, value)

    def _refuse(self, name: str, reason: policy.Reason | None) -> None:
        if reason is not None and (self._may_repeat or reason is policy.THREAD):
            what = f"a traced function runs only once, but {name} {reason[0]}"
            self._refusal = policy.UnfollowableError(*tracing_error(what, reason[1]).args)
            raise self._refusal

    # python/src/observer.cc calls the rest.

    def on_code(self, frame: FrameType) -> Role:
        code, module = frame.f_code, frame.f_globals.get("__name__")
        if code is _tree.fields_of.__code__:
            return Role.REFLECTIVE
        if code in substitutes.ON_USERS_BEHALF:
            return Role.FOLLOWED
        role = role_of(module)
        if role is not Role.FOLLOWED:
            return role
        is_signal_handler = FrameType in map(type, frame.f_locals.values())
        if is_signal_handler or code.co_name == "__del__":
            return Role.MUTED
        self._made_here.update(id(x) for x in code.co_consts if isinstance(x, CodeType))
        is_found = self.walk.has_function(code) or id(code) in self._made_here
        if code.co_freevars and not is_found and not policy.is_package(module):
            # A library held on to it.
            for function in gc.get_referrers(code):
                if type(function) is FunctionType:
                    self.walk.root(function)
            self.walk.settle()
        self.walk.enter(code, frame.f_globals)
        found = mentions(code)
        if self.walk.has_reflection_by_another_name:
            self._widen_objects()
        if policy.is_package(module):
            self._searches_layers.add(id(code))
        self.uses_identity |= "id" in found.globals
        if self._assigned is not None:
            self._assigned = None if found.is_reflective else self._assigned | found.assigned
        compares = not policy.is_package(module) and identity_tests(code)
        if compares and not found.is_reflective:
            self._only_compares.add(id(code))
        return Role.REFLECTIVE if found.is_reflective or compares else role

    def on_reflection(self, frame: FrameType) -> None:
        if not policy.is_package(frame.f_globals.get("__name__")):
            self.comparisons += comparisons_in(frame)
        if id(frame.f_code) in self._only_compares:
            return
        values = list(frame.f_locals.values())
        if id(frame.f_code) not in self._searches_layers:
            names = mentions(frame.f_code).globals
            values += [frame.f_globals.get(name) for name in names]
            if "globals" in names or "sys" in names:
                widen_globals(self.walk, frame.f_globals)
        self.on_result(frame, *values)

    def on_result(self, frame: FrameType, *values: Any) -> None:
        if id(frame.f_code) in self._only_compares:
            return
        if id(frame.f_code) not in self._searches_layers:
            widen(self.walk, values)
            return
        for key in self.walk.known.keys() & map(id, values):
            if not self.walk.known[key].is_searched:
                widen_for_layers(self.walk, self.walk.known[key])

    def on_library(self, frame: FrameType) -> None:
        module = frame.f_globals.get("__name__")
        self._refuse(f"{module}.{frame.f_code.co_qualname}", policy.library_reason(frame))
        if frame.f_code is os.getenv.__code__:
            self.walk.root(os.environ)
            self.walk.settle()
            widen(self.walk, os.environ)
        for value in frame.f_locals.values():
            if module not in _GO_BETWEENS or type(value).__module__ == module:
                widen(self.walk, value)
                if id(value) in self.walk.known:
                    self._assigned = None

    def on_builtin(self, function: Any) -> Role:
        """MUTED to ignore what it calls, and OWN not to be asked about it again."""
        if function.__name__ in ("format", "format_map") and type(function.__self__) is str:
            self.walk.name_attributes(" ".join(_FIELD_ATTRIBUTE.findall(function.__self__)))
            self.walk.settle()
            return Role.LIBRARY
        if policy.is_pickling(function):
            self._widen_objects()
            return Role.LIBRARY
        reason = policy.builtin_reason(function, sys._getframe(1))
        if function.__name__ != "urandom" or not policy.seeds_a_random_state(sys._getframe()):
            self._refuse(f"`{function.__name__}`", reason)
        if reason or policy.draws_in_training(function):
            return Role.LIBRARY
        return Role.MUTED if function is print else Role.OWN

    def _widen_objects(self) -> None:
        """For a function in C that reads all of its arguments, which no hook is shown."""
        values = [place.value for place in self.walk.known.values()]
        widen(self.walk, [x for x in values if not isinstance(x, dict | type | ModuleType)])

    def on_interrupted(self) -> None:
        raise tracing_error(
            "the traced function replaces Python's profiling hook, which tracing needs",
            "start the profiler outside it",
        )


def run_body(what: str, function: Callable[..., Any], *args: Any, repeats: bool = True) -> Any:
    """Traces a branch, a loop body or a mapped function.

    It may fill a cache, and change the containers in `args`, but nothing else.
    """
    with Watch(History(), lambda place: place.value, repeats) as watch:
        function = watch.walk.root(function, can_replace=True).held
        statics = list(_tree.static_values(_tree.flatten(args)[1]))
        for value in statics:
            watch.walk.root(value)
        result = watch.run(lambda: function(*args))
    names = [place.name for place in watch.changed_objects() if type(place.value) is not _CACHE]
    for change in watch.changes:
        is_new = change.old is ABSENT or (change.old is None and change.place is not None)
        if not is_new or holds_traced(change.values):
            names.insert(0, change.name)
    if names:
        raise tracing_error(
            f"{what} is traced once, so it cannot change `{names[0]}`, which is from outside it",
            "return the new value instead",
        )
    for change in watch.changes:
        change.apply(change.holder.owner or change.holder.value, *change.values)
    watch.release()
    return result
