"""Tracing: running a Python function on stand-ins for its arrays, to stage it as a graph."""

from __future__ import annotations

import linecache
import sys
import threading
from collections.abc import Iterable, Sequence
from types import CodeType, FrameType
from typing import Any, Self

from mindc import _core
from mindc._errors import TracingError, make_error
from mindc._paths import PACKAGE
from mindc.flow._array import Array, Bunch, describe
from mindc.flow._dtypes import DType, int64


class _Active(threading.local):
    trace: Trace | None = None


_active = _Active()
# Each costs as much as dozens of nodes, so the limit on nodes would come too late.
_MOST_BODIES = 200_000
_PAST_A_LIMIT = 4101


def is_tracing() -> bool:
    return _active.trace is not None


def current_trace() -> Trace:
    if _active.trace is None:
        raise escaped()
    return _active.trace


def _user_frames(stop: FrameType | None) -> list[tuple[CodeType, int]]:
    """The code and line of each caller outside this package, innermost first."""
    found = []
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame is not stop:
        if not frame.f_code.co_filename.startswith(PACKAGE):
            found.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return found


def tracing_error(what: str, fix: str) -> TracingError:
    """An error that names the user's line and what to do about it."""
    for code, line in _user_frames(None):
        if "numpy" not in code.co_filename.split("/")[:-1]:
            source = linecache.getline(code.co_filename, line).strip()
            what = f"{code.co_filename}:{line}: {what}" + (f"\n    {source}" if source else "")
            break
    return TracingError(f"{what}\n  hint: {fix}")


def escaped() -> TracingError:
    return tracing_error(
        "a traced value is used outside the kernel, branch, loop or thread that made it",
        "return it from that function",
    )


class Trace:
    """One graph under construction. A branch, loop body or mapped function has its own."""

    def __init__(self, parent: Trace | None = None) -> None:
        self.parent = parent
        self.builder: _core.Builder = _core.Builder(parent.builder) if parent else _core.Builder()
        self._sites: dict[tuple[CodeType, int, int], int] = parent._sites if parent else {}
        self._root: Trace | None = parent and (parent._root or parent)
        self._body_count = 0
        if self._root:
            self._root._add_body()
        # The frames from this one outwards stay where they are, at this site, while it is active.
        self._entry_frame: FrameType | None = None
        self._entry_site = 0
        self._outer: Trace | None = None
        # Nodes of the parent, and the parameters that stand for them here.
        self._lifted: dict[_core.Node, _core.Node] = {}
        # By identity, the Bunches that the code reached. They are inputs, so changes show.
        self.captured: dict[int, tuple[Bunch, Traced, _core.Node]] = {}

    def __enter__(self) -> Self:
        self._entry_site = self.parent._site() if self.parent else 0
        self._entry_frame = sys._getframe(1)
        self._outer, _active.trace = _active.trace, self
        _core.set_tracing(True)
        return self

    def __exit__(self, *error: object) -> None:
        _active.trace, self._outer, self._entry_frame = self._outer, None, None
        self._entry_site = 0
        _core.set_tracing(_active.trace is not None)

    def _add_body(self) -> None:
        self._body_count += 1
        if self._body_count > _MOST_BODIES:
            what = f"the function has over {_MOST_BODIES} branches, loops and transforms"
            raise make_error(_PAST_A_LIMIT, what)

    def here(self) -> _core.Builder:
        """The builder, set to give new nodes the line that the user's code has reached."""
        self.builder.site = self._site()
        return self.builder

    def _site(self) -> int:
        site = self._entry_site
        for code, line in reversed(_user_frames(self._entry_frame)):
            key = (code, line, site)
            if key not in self._sites:
                self._sites[key] = self.builder.add_site(code.co_filename, code.co_name, line, site)
            site = self._sites[key]
        return site

    def param(self, dtype: DType, shape: Sequence[int]) -> Traced:
        return Traced(self, self.builder.param(dtype, shape))

    def constant(self, bunch: Bunch) -> Traced:
        return Traced(self, self.builder.constant(bunch))

    def capture(self, bunch: Bunch) -> Traced:
        if self.parent:
            return self.parent.capture(bunch)
        if id(bunch) not in self.captured:
            traced = self.param(bunch.dtype, bunch.shape)
            self.captured[id(bunch)] = (bunch, traced, traced._node)
        return self.captured[id(bunch)][1]

    def wrap(self, nodes: Iterable[_core.Node]) -> list[Traced]:
        return [Traced(self, node) for node in nodes]

    def node(self, value: Traced) -> _core.Node:
        """The node of this graph that holds the value as it is now."""
        base = value._base
        if base is not None and base._node is not value._seen:
            return self._replay(value, self.node(base))
        return value._node if value._trace is self else self.reach(value._trace, value._node)

    def nodes(self, values: Iterable[Traced]) -> list[_core.Node]:
        return [self.node(value) for value in values]

    def reach(self, owner: Trace, node: _core.Node) -> _core.Node:
        if owner is self:
            return node
        if self.parent is None:
            raise escaped()
        outer = self.parent.reach(owner, node)
        if outer not in self._lifted:
            self._lifted[outer] = self.builder.param(outer.dtype, outer.shape)
        return self._lifted[outer]

    def close(self, outputs: Iterable[Traced]) -> tuple[_core.Graph, list[_core.Node]]:
        """The graph, and the parent's nodes to pass after its own parameters."""
        return self.builder.finish(self.nodes(outputs)), list(self._lifted)

    def _replay(self, view: Traced, base: _core.Node) -> _core.Node:
        return self.builder.replay_view(view._trace.builder, view._node, view._base_node, base)


def emit(name: str, *arguments: Any) -> Traced:
    """Stages one builtin of src/ops."""
    return emit_several(name, *arguments)[0]


def emit_several(name: str, *arguments: Any) -> list[Traced]:
    trace = current_trace()
    operands: list[Traced] = []
    nodes = _core.emit(trace.here(), name, tuple(_staged(trace, arguments, operands)))
    results = trace.wrap(nodes if type(nodes) is list else [nodes])
    for result in results:
        alike = [x._promotes for x in operands if x.dtype is result.dtype or name == "cast"]
        result._promotes = any(alike) if alike else bool(operands)
    return results


def _staged(trace: Trace, arguments: Iterable[Any], operands: list[Traced]) -> list[Any]:
    staged = []
    for argument in arguments:
        if type(argument) is Traced:
            operands.append(argument)
            argument = trace.node(argument)
        elif type(argument) is list:
            argument = _staged(trace, argument, operands)
        staged.append(argument)
    return staged


class Traced(Array):
    """Stands for an array while a function is traced. It has a shape and a dtype, but no values.

    Nodes never change, so an in-place op points it at another node.
    """

    __slots__ = ("_base", "_base_node", "_node", "_promotes", "_seen", "_trace")

    def __init__(self, trace: Trace, node: _core.Node) -> None:
        self._trace = trace
        self._node = node
        # Whether it mixes with other dtypes as in NumPy. It does if the user did not choose its
        # dtype: if it comes of a NumPy operand, or of an op such as a count that has its own.
        self._promotes = False
        # For a view: what it is a view of, and that array's node in its own graph and in this one.
        self._base: Traced | None = None
        self._seen = self._base_node = node

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.shape

    @property
    def dtype(self) -> DType:
        return self._node.dtype

    def __repr__(self) -> str:
        return f"Traced({describe(self)})"

    def _values(self, use: str) -> Bunch:
        trace = current_trace()
        known = trace.builder.evaluate(trace.node(self))
        if known is not None:
            return known
        raise tracing_error(
            f"a traced value, {describe(self)}, is {use}, but it has no elements yet",
            "use flow.where or flow.cond to choose, and flow.scan to loop"
            if use == "used as a condition"
            else "use flow's functions on it, or return it from the kernel",
        )

    def _alias(self, source: Traced) -> Traced:
        """Makes this a view of the source, if it would share that array's memory."""
        base = source if source._base is None else source._base
        base_node = self._trace.node(base)
        if self._trace.builder.is_view(self._node, base_node):
            self._base, self._seen, self._base_node = base, base._node, base_node
        return self

    def _write(self, value: Traced) -> None:
        """Replaces the elements with those of a value of the same type."""
        trace = current_trace()
        base = self if self._base is None else self._base
        if base._trace is not trace:
            trace.node(base)
            raise tracing_error(
                "an array from outside a branch, loop body or mapped function is changed inside it",
                "return the new value instead",
            )
        if base is not self:
            flat = emit("reshape", base, (-1,))
            positions = emit("reshape", emit("arange", 0, base.size, 1, int64), base.shape)
            chosen = Traced(trace, trace._replay(self, positions._node))
            value = emit("reshape", emit("index_set", flat, [chosen], value), base.shape)
        base._node = trace.node(value)
