"""Turns the trace of a kernel into a model, which can be built or run in a session."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mindc import _core
from mindc._errors import InputError, TracingError
from mindc.flow import _tree
from mindc.flow._array import Bunch, describe, to_bunch
from mindc.flow._dtypes import float32, to_dtype
from mindc.flow._followed import FollowedRecording, record
from mindc.flow._operands import beside, cast, is_number
from mindc.flow._options import Options
from mindc.flow._outside.place import History
from mindc.flow._staged import Kind, Opening, plain_leaf
from mindc.flow._trace import OpenShape, Trace, Traced

Shapes = Mapping[str, OpenShape]


def leaf_paths(name: str, structure: _tree.Structure) -> Iterator[str]:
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
        yield from leaf_paths(f"{name}.{key}" if name else str(key), child)


def _input_names(function: Callable[..., Any], args: Any, kwargs: Any) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    known = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][: len(args)]
    names = [*known, *(f"input{i}" for i in range(len(known), len(args))), *kwargs]
    values = zip(names, [*args, *kwargs.values()], strict=True)
    parts = [(name, _tree.flatten_arguments(value)[1]) for name, value in values]
    return [path for name, structure in parts for path in leaf_paths(name, structure)]


def _opening(shapes: Shapes, names: list[str], leaves: list[Any]) -> Opening:
    opened: dict[int, OpenShape] = {}
    for name, axes in shapes.items():
        if name not in names or is_number(leaf := leaves[names.index(name)]):
            raise InputError(f"shapes= names {name!r}, but the inputs are: {', '.join(names)}")
        if len(axes) != leaf.ndim or any(
            isinstance(given, int) and given != n for given, n in zip(axes, leaf.shape, strict=True)
        ):
            raise InputError(f"shapes= gives {name} as {axes}, but its example is {describe(leaf)}")
        opened[names.index(name)] = [f"{name}.{i}" if x is None else x for i, x in enumerate(axes)]
    return Opening(opened, is_given=False)


def _parameters(
    trace: Trace, recording: FollowedRecording, leaves: list[Any], opening: Opening
) -> tuple[list[int], list[Traced | None]]:
    """The leaves that become inputs, and a value for each parameter that is not written to."""
    inputs: list[int] = []
    arguments: list[Traced | None] = []
    all_leaves = [*leaves, *recording.outside_leaves]
    while len(arguments) < len(recording.inputs):
        source = recording.inputs[len(arguments)]
        if any(source is x for x in recording.writes):
            arguments.append(None)
            continue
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
            shape = trace.open_shape(leaf.shape, opening.shapes.get(source, leaf.shape), False)
            arguments.append(trace.param(to_dtype(leaf.dtype), shape))
        else:
            arguments.append(trace.constant(to_bunch(leaf)))
    return inputs, arguments


def export(
    function: Callable[..., Any],
    args: Any,
    kwargs: Any,
    options: Options,
    shapes: Shapes | None = None,
    buffers: Mapping[str, Bunch] | None = None,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
) -> _core.Model:
    """A model whose inputs are the arrays, and the numbers that are not pinned.

    Those of the buffers that the function changes in place are its state. Names that are given
    replace the usual ones, if there are as many.
    """
    leaves, structure = _tree.flatten_arguments((args, kwargs))
    leaves = [plain_leaf(leaf) for leaf in leaves]
    names = _input_names(function, args, kwargs)
    names = list(input_names) if len(input_names) == len(names) else names
    opening = _opening(shapes or {}, names, leaves)
    recording = record(function, structure, leaves, History(), opening=opening)
    buffer_names = {id(array): name for name, array in (buffers or {}).items()}
    if recording.keeps_state or any(id(x) not in buffer_names for x in recording.writes):
        raise TracingError(
            "a kernel that changes arrays or variables, or draws random numbers with no seed,"
            " cannot be built; keep state in the buffers of a Module"
        )
    if any(kind in (Kind.CONSTANT, Kind.LEAF) for kind, _, _ in recording.results):
        raise TracingError("a kernel that is built must return arrays, not plain numbers")
    states: dict[str, Any] = {buffer_names[id(x)]: x for x in recording.writes}
    with Trace() as trace:
        inputs, arguments = _parameters(trace, recording, leaves, opening)
        written = {id(x): trace.param(x.dtype, x.shape) for x in states.values()}
        pairs = zip(arguments, recording.inputs, strict=True)
        nodes = trace.nodes(written[id(source)] if x is None else x for x, source in pairs)
        outputs = trace.builder.call((recording.graph, []), nodes, True)
    returned = len(outputs) - len(states)
    join, data, _ = recording.structure
    is_named = join is _tree.join_dict or getattr(data, "rest", None) is dict
    results = list(leaf_paths("" if is_named else "output", recording.structure))
    return _core.Model.from_graph(
        trace.builder.finish([*outputs[returned:], *outputs[:returned]]),
        [names[position] for position in inputs],
        [*states, *(output_names if len(output_names) == len(results) else results)],
        options,
        states,
    )
