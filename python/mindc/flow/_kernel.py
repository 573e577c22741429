"""`flow.kernel`: a Python function compiled as a whole."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any, Unpack, overload

from mindc import _core
from mindc._errors import TracingError
from mindc._paths import RUNNER
from mindc.flow import _tree
from mindc.flow._array import to_bunch
from mindc.flow._dtypes import float32, to_dtype
from mindc.flow._followed import FollowedRecording, record
from mindc.flow._machine import get_hardware_info
from mindc.flow._operands import beside, cast
from mindc.flow._options import OptionArguments, Options
from mindc.flow._outside.place import History
from mindc.flow._outside.replay import finished
from mindc.flow._outside.watch import Turns
from mindc.flow._staged import Kind, Staged, Token, plain_leaf
from mindc.flow._trace import Trace, Traced


def _paths(name: str, structure: _tree.Structure) -> Iterator[str]:
    """A name for each leaf, in the style of the language: "net.w1" or "pair.0"."""
    if structure.join is None:
        yield name
        return
    keys: Any = range(len(structure.children))
    if structure.join is _tree.join_dict:
        keys = structure.data
    elif isinstance(structure.data, _tree.Layout):
        keys = structure.data.names
    elif dataclasses.is_dataclass(structure.data):
        keys = [field.name for field in dataclasses.fields(structure.data)]
    for key, child in zip(
        getattr(structure.data, "_fields", keys), structure.children, strict=True
    ):
        yield from _paths(f"{name}.{key}" if name else str(key), child)


def _model_inputs(
    trace: Trace, recording: FollowedRecording, leaves: list[Any]
) -> tuple[list[int], list[Traced]]:
    """The leaves that become inputs, and a value for each parameter of the recorded graph."""
    inputs: list[int] = []
    arguments: list[Traced] = []
    all_leaves = [*leaves, *recording.outside_leaves]
    while len(arguments) < len(recording.inputs):
        source = recording.inputs[len(arguments)]
        if not isinstance(source, int):
            arguments.append(trace.constant(source))
            continue
        leaf, number = all_leaves[source], recording.numbers.get(source)
        is_input = source < len(leaves) and (
            number is None or all(x.is_open for x in number.guards)
        )
        if is_input:
            inputs.append(source)
        if number is not None:
            dtype = number.exact.dtype
            exact = trace.param(dtype, ()) if is_input else beside(number.value, dtype)
            arguments += [exact, cast(exact, float32)]
        elif is_input:
            arguments.append(trace.param(to_dtype(leaf.dtype), leaf.shape))
        else:
            arguments.append(trace.constant(to_bunch(leaf)))
    return inputs, arguments


class Kernel(Staged):
    """A function that is traced once for each signature, and then runs as compiled code."""

    _follows_outside = True
    _static_lists = _numpy_promotes = False

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        if not callable(function):
            raise TypeError(f"a kernel is made from a function, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        super().__init__(function, options)
        self._history = History()

    def __repr__(self) -> str:
        return f"<flow.Kernel {getattr(self, '__qualname__', self._function)}>"

    def __reduce__(self) -> str:
        return str(vars(self)["__qualname__"])

    @property
    def options(self) -> Options:
        return self._options

    @property
    def cache_size(self) -> int:
        """How many signatures are compiled now. The least recently used go after 128."""
        return len(self._entries())

    @property
    def tier(self) -> int:
        """The tier, from 0 to 2, that the latest call's signature has reached."""
        entries = self._entries()
        return entries[0].executable.tier if entries else 0

    def clear_cache(self) -> None:
        """Makes the next call trace again."""
        self._clear_entries()
        self._token.cache_clear()

    def ir(self, /, *args: Any, **kwargs: Any) -> str:
        """The optimised graph for these arguments, or else for the latest call."""
        return str(self._executable(args, kwargs).graph())

    def plan(self, /, *args: Any, **kwargs: Any) -> str:
        """The kernels and their memory for these arguments, or else for the latest call."""
        return self._executable(args, kwargs).plan()

    def build(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes a standalone executable for arguments of these shapes and dtypes.

        Its inputs have the names of the function's parameters. Captured arrays are built in.
        """
        self._export(args, kwargs).build(os.fsdecode(path), RUNNER)

    def _flatten(self, args: Any, kwargs: Any) -> tuple[list[Any], _tree.Structure]:
        if args and type(args[0]) is Token:
            return super()._flatten(args, kwargs)
        return _tree.flatten_arguments((args, kwargs))

    def _compile(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = self._flatten(args, kwargs)
        with Turns.lock:
            if self._is_cached(*args, **kwargs):
                return True
            recording = record(self._function, structure, leaves, self._history)
            if self._history.is_outdated:
                self._history.is_outdated = False
                self._clear_entries()
        compiled = recording.compile(self._options)
        guards = recording.guards
        return compiled if guards is None else (compiled, guards, recording.outside_leaves)

    def _call_once(self, structure: _tree.Structure, leaves: list[Any]) -> Any:
        recording = record(self._function, structure, leaves, None)
        return recording.compile(self._options)(*leaves, *recording.outside_leaves)

    def _call_slowly(self, /, *args: Any, **kwargs: Any) -> Any:
        return finished(super()._call_slowly(*args, **kwargs), args, kwargs)

    def _record_example(self, args: Any, kwargs: Any) -> tuple[FollowedRecording, list[Any]]:
        leaves, structure = self._flatten(args, kwargs)
        leaves = [plain_leaf(leaf) for leaf in leaves]
        return record(self._function, structure, leaves, History()), leaves

    def _executable(self, args: Any, kwargs: Any) -> _core.Executable:
        if not args and not kwargs and (entries := self._entries()):
            return entries[0].executable
        return _core.Executable(self._record_example(args, kwargs)[0].graph, self._options)

    def _input_names(self, args: Any, kwargs: Any) -> list[str]:
        try:
            parameters = list(inspect.signature(self._function).parameters.values())
        except ValueError:
            parameters = []
        known = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][: len(args)]
        names = [*known, *(f"input{i}" for i in range(len(known), len(args))), *kwargs]
        values = zip(names, [*args, *kwargs.values()], strict=True)
        parts = [(name, _tree.flatten_arguments(value)[1]) for name, value in values]
        return [path for name, structure in parts for path in _paths(name, structure)]

    def _export(self, args: Any, kwargs: Any) -> _core.Model:
        """As a model whose inputs are the arrays, and the numbers that are not pinned."""
        recording, leaves = self._record_example(args, kwargs)
        if recording.writes or recording.keeps_state:
            raise TracingError(
                "a kernel that changes arrays or variables, or draws random numbers with no seed,"
                " cannot be built"
            )
        if any(kind in (Kind.CONSTANT, Kind.LEAF) for kind, _, _ in recording.results):
            raise TracingError("a kernel that is built must return arrays, not plain numbers")
        with Trace() as trace:
            inputs, arguments = _model_inputs(trace, recording, leaves)
            outputs = trace.builder.call((recording.graph, []), trace.nodes(arguments), True)
        names = self._input_names(args, kwargs)
        is_named = recording.structure.join is _tree.join_dict
        return _core.Model.from_graph(
            trace.builder.finish(outputs),
            [names[position] for position in inputs],
            list(_paths("" if is_named else "output", recording.structure)),
            self._options,
        )


@overload
def kernel(function: Callable[..., Any], /, **options: Unpack[OptionArguments]) -> Kernel: ...
@overload
def kernel(**options: Unpack[OptionArguments]) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Any = None, /, **options: Unpack[OptionArguments]) -> Any:
    """Compiles a function of arrays, numbers and containers of them. Use it bare or with options.

    opt_level: 0 for nothing, 1 for folding and dead code, 2 for fusion too, 3 for unrolling too.
    enable_fusion: whether neighbouring ops become one loop.
    num_threads: the most threads to use, in place of `flow.get_num_threads()`.
    target: "cpu", or "cuda" for an NVIDIA GPU.
    fast_math: whether to give up the same bits on every machine for speed.
    """
    chosen = Options(**options)
    return (
        functools.partial(Kernel, options=chosen) if function is None else Kernel(function, chosen)
    )


def parallelize(function: Any = None, /, num_threads: int | None = None) -> Any:
    """A kernel that spreads large work over `num_threads` threads, whatever `set_num_threads` says.

    By default it takes all the CPUs that the process may use. The bits do not depend on the count.
    """
    if function is None:
        return functools.partial(parallelize, num_threads=num_threads)
    options = function.options if isinstance(function, Kernel) else Options()
    count = (
        min(get_hardware_info()["available_cpus"], _core.max_threads)
        if num_threads is None
        else num_threads
    )
    return Kernel(function, dataclasses.replace(options, num_threads=count))
