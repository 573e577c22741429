"""Tracing: running a Python function on stand-ins for its arrays, to stage it as a graph."""

from __future__ import annotations

import contextlib
import itertools
import linecache
import os
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, ClassVar, Self

import numpy as np

from mindc import _core
from mindc._errors import TracingError, make_error
from mindc._paths import PACKAGE
from mindc.flow import _layout
from mindc.flow._array import Array, Bunch, describe, to_bunch
from mindc.flow._devices import CPU, GPU
from mindc.flow._dtypes import DType, int64
from mindc.flow._schema import SCHEMAS


class _Active(threading.local):
    trace: Trace | None = None
    # The name of the network's module that is running, for profiles and messages.
    module = ""


_active = _Active()
# Each costs as much as dozens of nodes, so the limit on nodes would come too late.
_MOST_BODIES = 200_000
_PAST_A_LIMIT = 4101
_LIBRARY_FILE = re.compile("/numpy/|/scipy/|/torch/(nn|distributions)/")
_STANDARD_LIBRARY = (os.path.dirname(os.__file__), "<frozen ")
# Orders the reads and the writes of traced values.
tick = itertools.count(1).__next__
_TRANSPOSES = frozenset(["transpose", "swapaxes", "moveaxis"])
_DEPEND_ON_DATA = frozenset(
    name for name, schema in SCHEMAS.items() if schema.family == "Shapes that depend on data"
)
# NumPy's other results keep the order of their operands' axes in memory.
_GIVE_C_ORDER = frozenset(["matmul", "dot", "einsum", "reshape"])
_ORDINARY_EXTENT = 5
# For each axis: its name if it is open.
OpenShape = Sequence[int | str | None]

NOTHING: frozenset[Any] = frozenset()


def is_tracing() -> bool:
    return _active.trace is not None


def current_trace() -> Trace:
    if _active.trace is None:
        raise escaped()
    return _active.trace


@contextlib.contextmanager
def in_module(name: str) -> Iterator[None]:
    """What is staged meanwhile belongs to the module of this name."""
    outer, _active.module = _active.module, name
    try:
        yield
    finally:
        _active.module = outer


def _user_frames(stop: FrameType | None) -> list[tuple[CodeType, int]]:
    """The code and line of each caller outside this package, innermost first."""
    found = []
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame is not stop:
        if not frame.f_code.co_filename.startswith(PACKAGE):
            found.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return found


def user_line() -> tuple[str, int] | None:
    """The innermost line outside this package, the array libraries and Python's own library."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        file = frame.f_code.co_filename
        is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
        if not (is_standard or file.startswith(PACKAGE) or _LIBRARY_FILE.search(file)):
            return file, frame.f_lineno
        frame = frame.f_back
    return None


def tracing_error(what: str, fix: str, line: tuple[str, int] | None = None) -> TracingError:
    """An error that names the user's line and what to do about it."""
    if (line := line or user_line()) is not None:
        source = linecache.getline(*line).strip()
        what = f"{line[0]}:{line[1]}: {what}" + (f"\n    {source}" if source else "")
    error = TracingError(f"{what}\n  hint: {fix}")
    if _active.trace is not None and _active.trace.root.refusal is None:
        _active.trace.root.refusal = error
    return error


def escaped() -> TracingError:
    return tracing_error(
        "a traced value is used outside the kernel, branch, loop or thread that made it",
        "return it from that function",
    )


def data_dependent_shape() -> TracingError:
    return tracing_error(
        "a shape depends on data inside a branch, a loop body, a mapped function or vjp",
        "use flow.where(mask, x, 0), or select before it",
    )


def _itself(value: Any) -> Any:
    return value


class Trace:
    """One graph under construction. A branch, loop body or mapped function has its own."""

    def __init__(self, parent: Trace | None = None, *, has_rows: bool = False) -> None:
        """has_rows: it runs once for each row, as a loop body or a mapped function does."""
        self.parent = parent
        self.has_rows = has_rows
        self.builder: _core.Builder = _core.Builder(parent.builder if parent else None)
        self._sites: dict[tuple[CodeType | str, int, int], int] = parent._sites if parent else {}
        self._root: Trace | None = parent and (parent._root or parent)
        self._body_count = 0
        self._depth: int = parent._depth + 1 if parent else 0
        if self._root:
            self._root._add_body(self._depth)
        # The frames from this one outwards stay where they are, at this site, while it is active.
        self._entry_frame: FrameType | None = None
        self._entry_site = 0
        self._outer: Trace | None = None
        # Nodes of the parent, and the parameters that stand for them here.
        self._lifted: dict[_core.Node, _core.Node] = {}
        # By identity, the Bunches that the code reached. They are inputs, so changes show.
        self.captured: dict[int, tuple[Bunch, Traced, _core.Node]] = {}
        # What each parameter takes: a captured Bunch, or a position among the call's leaves.
        self.inputs: list[int | Bunch] = []
        # Told of each Bunch whose elements Python code can read.
        self.on_exposed: Callable[[Bunch], None] | None = None
        # The staged copies of other libraries' arrays that the code meant to share memory with.
        self.borrowed: list[tuple[Any, Traced]] = []
        # An array of the kind that the plain function would have in place of a traced value.
        self.example_of: Callable[[Traced], Any] = _itself
        # The first refusal to give a value. The traced code must not hide it with an `except`.
        self.refusal: TracingError | None = None
        # If set, it takes over the arithmetic on traced numbers, or else returns None.
        self.derive: Callable[[Callable[..., Any], Sequence[Any]], Any] | None = None
        # Told of each traced number that Python's own `/` divides by.
        self.on_divisor: Callable[[Any], Any] = _itself
        # The families whose layout decides the result, and the line that makes it so.
        self.doubts: dict[_layout.Family, _layout.Line] = {}
        self._params: list[_core.Node] = []
        # The parameters whose arrays the builder has not been given. None if it is to have none.
        self.unrevealed: list[tuple[_core.Node, Any]] | None = []
        self._symbols: dict[str, int] = {}
        # The first array that it was given on the GPU, and those with axes that are on the CPU.
        self.on_gpu: str | None = None
        self.on_cpu: list[Traced] = []
        # Where the code asked for its results, if it did.
        self.asked_device: str | None = None
        self.is_one_op = False
        # The row's number, and how many nodes were lifted before it.
        self._row: tuple[Traced, int] | None = None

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

    @property
    def root(self) -> Trace:
        return self._root or self

    def _add_body(self, depth: int) -> None:
        # Each body around it watches it too, so it costs that many times as much.
        self._body_count += depth
        if self._body_count > _MOST_BODIES:
            what = (
                f"the function has over {_MOST_BODIES} branches, loops and transforms, "
                "with each counted once for every level of its nesting"
            )
            raise make_error(_PAST_A_LIMIT, what)

    def here(self) -> _core.Builder:
        """The builder, set to give new nodes the line that the user's code has reached."""
        self.builder.site = self._site()
        return self.builder

    def _site(self) -> int:
        site = self._entry_site
        if module := _active.module:
            if (module, 0, site) not in self._sites:
                self._sites[module, 0, site] = self.builder.add_module_scope(module, site)
            site = self._sites[module, 0, site]
        for code, line in reversed(_user_frames(self._entry_frame)):
            key = (code, line, site)
            if key not in self._sites:
                self._sites[key] = self.builder.add_site(code.co_filename, code.co_name, line, site)
            site = self._sites[key]
        return site

    def param(self, dtype: DType, shape: Sequence[int], argument: Any = None) -> Traced:
        self._params.append(self.builder.param(dtype, shape))
        if argument is not None and self.unrevealed is not None:
            self.unrevealed.append((self._params[-1], argument))
        traced = Traced(self, self._params[-1])
        if isinstance(argument, Array) and argument.device == GPU:
            self.on_gpu = self.on_gpu or describe(argument)
        elif shape and argument is not None:
            self.on_cpu.append(traced)
        return traced

    @property
    def device(self) -> str:
        """Where the results will be, as far as the code has come."""
        return self.root.asked_device or (GPU if self.root.on_gpu else CPU)

    def ask_for(self, device: str) -> None:
        """Within a kernel, an array that is made for the CPU follows the others."""
        if device == GPU or self.root.is_one_op:
            self.root.asked_device = device

    def open_shape(self, example: Sequence[int], axes: OpenShape, is_given: bool) -> list[int]:
        """The example's shape, with a symbol for each axis that has a name."""
        for extent, name in zip(example, axes, strict=True):
            if isinstance(name, str) and name not in self._symbols:
                # Code would take a shortcut for an example's 0 or 1.
                hint = extent if extent > 1 else _ORDINARY_EXTENT + 2 * len(self._symbols)
                self._symbols[name] = self.builder.add_symbol(name, hint, is_given)
        pairs = zip(example, axes, strict=True)
        return [self._symbols[name] if isinstance(name, str) else n for n, name in pairs]

    def reveal_arguments(self) -> None:
        """A shape that depends on data is staged for this call's, as other shapes are."""
        if self.parent:
            raise data_dependent_shape()
        while self.unrevealed:
            node, argument = self.unrevealed.pop()
            if isinstance(argument, int | float | np.generic):
                with np.errstate(over="ignore"):
                    argument = np.asarray(argument).astype(node.dtype)
            if type(argument) in (Bunch, np.ndarray):
                self.builder.set_argument(node, argument)

    def constant(self, bunch: Bunch) -> Traced:
        result = Traced(self, self.builder.constant(bunch))
        result._made_of = NOTHING
        return result

    def row_number(self) -> Traced:
        if self._row is None:
            self._row = Traced(self, self.builder.param(int64, ())), len(self._lifted)
        return self._row[0]

    def row_numbers(self, count: int) -> list[Traced]:
        """In the parent: the last array to take rows from, if `row_number` was used."""
        return [] if self._row is None else [emit("arange", 0, count, 1, int64)]

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        """Stages in this graph while an inner one is being traced."""
        inner, _active.trace = _active.trace, self
        try:
            yield
        finally:
            _active.trace = inner

    def capture(self, bunch: Bunch) -> Traced:
        if self.parent:
            return self.parent.capture(bunch)
        if id(bunch) not in self.captured:
            traced = self.param(bunch.dtype, bunch.shape, bunch)
            self.captured[id(bunch)] = (bunch, traced, traced._node)
            self.inputs.append(bunch)
        return self.captured[id(bunch)][1]

    def wrap(self, nodes: Iterable[_core.Node]) -> list[Traced]:
        return [Traced(self, node) for node in nodes]

    def node(self, value: Traced) -> _core.Node:
        """The node of this graph that holds the value as it is now."""
        memory = value if value._owner is None else value._owner
        memory._last_use = tick()
        if (side := value._side or memory._side) is not None:
            self.note_use(side)
        return self._present_node(value)

    def note_use(self, side: _layout.Side) -> None:
        if (write := side.doubtful_write()) is not None:
            if side.family.is_transposed:
                raise tracing_error(_layout.WHAT, _layout.FIX, write[1])
            self.root.doubts.setdefault(side.family, write[1])

    def _present_node(self, value: Traced) -> _core.Node:
        if (owner := value._owner) is not None:
            if value._pick is not None:
                return value._pick.node(self, owner)
            if value._base is not None and owner._node is not value._seen:
                return self._replay(value, self._present_node(value._base))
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
        graph, lifted = self.builder.finish(self.nodes(outputs)), list(self._lifted)
        if self._row is None:
            return graph, lifted
        # The row's number must come straight after the graph's own parameters.
        builder = _core.Builder(self.builder)
        own = [builder.param(x.dtype, x.shape) for x in self._params]
        row = builder.param(int64, ())
        rest = [builder.param(x.dtype, x.shape) for x in lifted]
        rest.insert(self._row[1], row)
        return builder.finish(builder.call((graph, rest), own, True)), lifted

    def _replay(self, view: Traced, base: _core.Node) -> _core.Node:
        return self.builder.replay_view(view._trace.builder, view._node, view._base_node, base)


def emit(name: str, *arguments: Any) -> Traced:
    """Stages one op of the table, on arguments that are converted already."""
    return emit_several(name, *arguments)[0]


def emit_several(name: str, *arguments: Any) -> list[Traced]:
    trace = current_trace()
    operands: list[Traced] = []
    staged = tuple(_staged(trace, arguments, operands))
    if name in _DEPEND_ON_DATA:
        trace.reveal_arguments()
    return _results(trace, name, _core.emit(trace.here(), SCHEMAS[name].handle, staged), operands)


def subscript(
    x: Traced, items: list[Any], value: Traced | None = None, add: bool = False
) -> Traced:
    """x[items]. With a value, the copy of x in which that is assigned or added to x[items]."""
    trace = current_trace()
    operands: list[Traced] = []
    table, staged, update = _staged(trace, (x, items, value), operands)
    node = _core.subscript(trace.here(), table, staged, update, add)
    return _results(trace, "subscript" if value is None else "assign", [node], operands)[0]


def _results(
    trace: Trace, name: str, nodes: list[_core.Node], operands: list[Traced]
) -> list[Traced]:
    results = trace.wrap(nodes)
    made_of: frozenset[Any] | None = NOTHING
    is_transposed = name in _TRANSPOSES or (name == "subscript" and len(operands) > 1)
    for operand in operands:
        is_transposed = is_transposed or operand._is_transposed
        if made_of is not None and operand._made_of is not NOTHING:
            made_of = None if operand._made_of is None else made_of | operand._made_of
    for result in results:
        result._made_of, result._op = made_of, name
        result._is_transposed = is_transposed and name not in _GIVE_C_ORDER and result.ndim > 1
        alike = [x._promotes for x in operands if x.dtype is result.dtype or name == "astype"]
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


class Pick:
    """A view whose place in its source is known only when the code runs, such as `m[k]`."""

    def __init__(self, source: Traced, items: list[Any], result: Traced) -> None:
        self.source = source
        self.items = items
        result._pick, result._owner, result._side = self, source._memory, source._side
        result._is_read_only = source._is_read_only
        self._latest = result._trace, source._memory._node, result._node

    def node(self, trace: Trace, owner: Traced) -> _core.Node:
        made_in, seen, node = self._latest
        if seen is not owner._node or made_in is not trace:
            table, items = _staged(trace, (self.source, self.items), [])
            node = _core.subscript(trace.here(), table, items, None, False)
            self._latest = trace, owner._node, node
        return node


class Traced(Array):
    """Stands for an array while a function is traced. It has a shape and a dtype, but no values.

    Nodes never change, so an in-place op points it at another node.
    """

    __slots__ = (
        "_base",
        "_base_node",
        "_first_write",
        "_follows_f64",
        "_is_from_numpy",
        "_is_read_only",
        "_is_scalar",
        "_is_transposed",
        "_last_use",
        "_lent",
        "_made_of",
        "_node",
        "_op",
        "_original",
        "_owner",
        "_pick",
        "_promotes",
        "_seen",
        "_side",
        "_trace",
        "_wide",
    )

    _apparent_class: ClassVar[Callable[[Traced], type]]

    def __init__(self, trace: Trace, node: _core.Node) -> None:
        self._trace = trace
        self._node = node
        # Whether it mixes with other dtypes as in NumPy. It does if the user did not choose its
        # dtype: if it comes of a NumPy operand, or of an op such as a count that has its own.
        self._promotes = False
        self._follows_f64 = False
        self._is_scalar = False
        self._wide: Any = None
        # For a view: what it is a view of, and the array whose memory that is in the end.
        self._base: Traced | None = None
        self._pick: Pick | None = None
        self._owner: Traced | None = None
        # The owner's node when the view was made, and the base's in this graph.
        self._seen = self._base_node = node
        self._op = ""
        # Whether NumPy's array here might not have its axes in C's order in memory.
        self._is_transposed = False
        self._is_read_only = False
        # Whether it stands for a new NumPy array, which a library that is given it may write to.
        self._is_from_numpy = False
        # The NumPy arrays that hold its known elements, and would not see it change.
        self._lent: tuple[weakref.ref[Any], ...] = ()
        self._side: _layout.Side | None = None
        self._first_write: tuple[int, tuple[str, int] | None] | None = None
        self._last_use = 0
        # The outside NumPy array that it stands for, and those that alone decide its value.
        self._original: Any = None
        self._made_of: frozenset[Any] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._apparent_class()

    @property
    def _memory(self) -> Traced:
        return self if self._owner is None else self._owner

    @property
    def shape(self) -> tuple[int, ...]:
        return self._node.shape

    @property
    def dtype(self) -> DType:
        return self._node.dtype

    @property
    def device(self) -> str:
        return self._trace.device

    @property
    def ndim(self) -> int:
        return self._node.ndim

    def _values(self, use: str) -> Bunch:
        if self._original is not None and not is_tracing():
            # Another thread found it in the original's place.
            return to_bunch(self._original)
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

    def to_numpy(self) -> Any:
        """Known elements come as a read-only copy, in which no write can be lost."""
        array, memory = super().to_numpy(), self._memory
        if is_tracing():
            if memory._is_from_numpy:
                raise tracing_error(
                    "an array that takes traced values is given to code that cannot be traced",
                    "give that code an array of its own",
                )
            array.flags.writeable = False
            memory._lent = (*[x for x in memory._lent if x() is not None], weakref.ref(array))
        return array

    def _alias(self, source: Traced, only_dense: bool = False) -> Traced:
        """Makes this a view of the source, if it would share that array's memory."""
        base = source if source._base is None else source._base
        base_node = self._trace._present_node(base)
        if self._trace.builder.is_view(self._node, base_node, only_dense):
            self._base, self._owner, self._base_node = base, base._memory, base_node
            self._seen, self._side = base._memory._node, source._side
            repeats = self._op == "broadcast_to" and _layout.may_exceed(self.size, source.size)
            self._is_read_only = repeats or source._is_read_only
        is_merged = self._op == "reshape" and _layout.merges_axes(source.shape, self.shape)
        if is_merged or (only_dense and _layout.may_exceed(self.size, 1)):
            memory = source._memory
            memory._side = memory._side or _layout.Side(_layout.Family(memory._is_transposed), 0)
            self._side = _layout.Side(memory._side.family, tick())
            # What is a copy for some open extents may be a view for others.
            if self._base is None and any(type(n) is not int for n in memory.shape):
                memory._side.family.is_transposed = True
        return self

    def _write(self, value: Traced) -> None:
        """Replaces the elements with those of a value of the same type."""
        trace = current_trace()
        if self._memory._trace is not trace:
            trace.node(self)
            raise tracing_error(
                "an array from outside a branch, loop body or mapped function is changed inside it",
                "return the new value instead",
            )
        if any(lent() is not None for lent in self._memory._lent):
            raise tracing_error(
                "a traced array is changed while a NumPy array of its elements is still held",
                "take that one with np.array, which copies",
            )
        if self._is_read_only:
            raise tracing_error("a broadcast view is read-only, but it is changed", "copy it first")
        if (side := self._side or self._memory._side) is not None:
            side.family.writes[side.birth] = tick(), user_line()
        self._replace(trace, value)

    def _replace(self, trace: Trace, value: Traced) -> None:
        base = self if self._base is None else self._base
        if base is not self:
            view = self._trace.builder, self._node, self._base_node
            nodes = trace._present_node(base), trace.node(value)
            value = Traced(trace, trace.here().write_view(*view, *nodes))
        if base._pick is not None:
            source = base._pick.source
            whole = Traced(trace, trace._present_node(source))
            source._replace(trace, subscript(whole, base._pick.items, value))
            return
        base._node, base._made_of = trace.node(value), None
        if base._first_write is None:
            base._first_write = tick(), user_line()


def _expose(bunch: Bunch) -> None:
    root = current_trace().root
    if id(bunch) in root.captured:
        _, traced, first = root.captured[id(bunch)]
        if traced._node is not first:
            raise tracing_error(
                f"the elements of a {describe(bunch)} are read after the traced code changed them",
                "use flow's functions on it",
            )
    if root.on_exposed is not None:
        root.on_exposed(bunch)


def _borrow(data: Any, staged: Traced) -> None:
    if hasattr(data, "__dlpack__") and staged.dtype is to_bunch(data).dtype:
        current_trace().root.borrowed.append((data, staged))


Bunch._expose = _expose
Bunch._borrow = staticmethod(_borrow)
