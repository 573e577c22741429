"""`from_torch`: a PyTorch module through `torch.export`, once for each of its modes."""

import contextlib
import copy
import inspect
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from mindc import flow
from mindc._torch.exportable import ExportableForms
from mindc._torch.graphs import convert, decompositions, dtype_of, shared, table_name
from mindc._torch.module import (
    KNOWN_FUNCTIONS,
    Condition,
    Interface,
    Mode,
    Outputs,
    Part,
    TorchModule,
)
from mindc._torch.program import Place, refusal
from mindc.flow import _tree
from mindc.flow._array import Bunch
from mindc.flow._export import leaf_paths
from mindc.flow._trace import user_line

_PREFIX = "module."


def _as_tree(result: Any) -> Any:
    """Without what is neither a tensor nor a container, such as a decoder's cache."""
    if isinstance(result, Mapping):
        items = {name: _as_tree(x) for name, x in result.items()}
        return Outputs({name: x for name, x in items.items() if x is not None})
    if isinstance(result, list | tuple):
        return tuple(map(_as_tree, result))
    if (opened := _tree.split(result)) is not None and hasattr(result, "__dataclass_fields__"):
        return _as_tree(dict(zip(result.__dataclass_fields__, opened[2], strict=False)))
    return result if isinstance(result, torch.Tensor) else None


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """Takes and gives tensors alone."""

    def __init__(
        self, module: Any, structure: _tree.Structure, keywords: Sequence[str | None]
    ) -> None:
        super().__init__()
        self.module, results = module, list[_tree.Structure]()

        def call(tensors: Sequence[Any]) -> Any:
            pairs = list(zip(keywords, _tree.unflatten(structure, tensors), strict=True))
            args, kwargs = (
                [x for name, x in pairs if not name],
                {name: x for name, x in pairs if name},
            )
            with ExportableForms():
                result = module(*args, **kwargs)
            leaves, found = _tree.flatten(_as_tree(result))
            results.append(found)
            return tuple(leaves)

        # Functions, since torch.export puts other attributes back as they were.
        self.call = call
        self.result_structure: Callable[[], _tree.Structure] = lambda: results[-1]

    def forward(self, tensors: Sequence[Any]) -> Any:
        return self.call(tensors)


@contextlib.contextmanager
def _exporting() -> Iterator[None]:
    """torch.export would drop the backward pass of a custom function, and say nothing."""
    original = vars(torch.autograd.Function)["apply"]

    def apply(kind: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in args):
            line = user_line()
            raise refusal(
                f"the custom gradient of {kind.__name__} in from_torch; use torch.compile, or call "
                "requires_grad_(False) on the module if you only run it",
                line and Place(*line, ""),
            )
        return original.__func__(kind, *args, **kwargs)

    torch.autograd.Function.apply = classmethod(apply)
    try:
        with torch.enable_grad(), warnings.catch_warnings():
            # Of PyTorch's own use of its own functions.
            warnings.filterwarnings("ignore", module=r"torch\.|copyreg|contextlib")
            yield
    finally:
        torch.autograd.Function.apply = original


def _detach_after_no_grad(program: Any) -> None:
    """The regions of `torch.no_grad` are about to be inlined, and their meaning would go."""
    for module in program.graph_module.modules():
        graph = module.graph
        for region in graph.find_nodes(
            op="call_function", target=torch.ops.higher_order.wrap_with_set_grad_enabled
        ):
            for result in [] if region.args[0] else list(region.users):
                if (
                    isinstance(result.meta.get("val"), torch.Tensor)
                    and result.meta["val"].is_floating_point()
                ):
                    users = list(result.users)
                    with graph.inserting_after(result):
                        detached = graph.call_function(torch.ops.aten.detach.default, (result,))
                    detached.meta.update(result.meta)
                    for user in (x for x in users if x.op != "output"):
                        user.replace_input_with(result, detached)
        module.recompile()


def _formula(expression: Any, places: Mapping[Any, Any]) -> Any:
    if expression.is_Symbol:
        return places[expression]
    if expression.is_Number:
        return int(expression) if expression.is_Integer else float(expression)
    if (name := type(expression).__name__) not in KNOWN_FUNCTIONS:
        raise KeyError(name)
    return (name, *[_formula(x, places) for x in expression.args])


def _conditions(examples: Sequence[Any], names: Sequence[str]) -> list[Condition]:
    """Where an assumption has no formula here, the extents in it keep the example's values."""
    import sympy

    extents = {(i, axis): n for i, x in enumerate(examples) for axis, n in enumerate(x.shape)}
    symbolic = {place: n.node for place, n in extents.items() if isinstance(n, torch.SymInt)}
    own = {
        place: sympy.Symbol(f"{names[place[0]]}.shape[{place[1]}]", integer=True)
        for place in extents
    }
    renamed = {
        node.expr: own[place] for place, node in reversed(symbolic.items()) if node.expr.is_Symbol
    }
    facts = [
        sympy.Eq(own[place], symbolic[place].expr if place in symbolic else n)
        for place, n in extents.items()
    ]
    hints = {
        own[place]: symbolic[place].hint if place in symbolic else n for place, n in extents.items()
    }
    for environment in {node.shape_env for node in symbolic.values()}:
        facts += [environment.simplify(guard.expr) for guard in environment.guards]
    places, conditions = {symbol: place for place, symbol in own.items()}, {}
    for fact in (fact.xreplace(renamed) for fact in facts):
        symbols = fact.free_symbols
        if fact == sympy.true or not symbols <= places.keys():
            continue
        try:
            conditions[_spelled(fact)] = _formula(fact, places)
        except KeyError:
            conditions |= {f"{x} == {hints[x]}": ("Equality", places[x], hints[x]) for x in symbols}
    return [Condition(*pair) for pair in conditions.items()]


def _spelled(fact: Any) -> str:
    return f"{fact.lhs} {fact.rel_op} {fact.rhs}" if fact.is_Relational else str(fact)


def _export(
    flat: _Flat, tensors: list[Any], names: Sequence[str], weights: Mapping[str, Any]
) -> Mode:
    shapes = [
        {axis: torch.export.Dim.AUTO for axis, n in enumerate(x.shape) if n > 1} or None
        for x in tensors
    ]
    # By default it takes an open extent for 2 or more, and records no branch that 1 would change.
    with _exporting(), torch.fx.experimental._config.patch(backed_size_oblivious=True):
        program = torch.export.export(flat, (tensors,), dynamic_shapes=(shapes,), strict=False)
        _detach_after_no_grad(program)
        rules = {**torch.export.default_decompositions().materialize(), **decompositions()}
        program = program.run_decompositions(
            {x: rule for x, rule in rules.items() if not table_name(x)}
        )
    sources: list[Any] = []
    examples: list[Any] = []
    specs = program.graph_signature.input_specs
    for spec, node in zip(specs, program.graph.find_nodes(op="placeholder"), strict=True):
        if spec.kind == InputKind.USER_INPUT:
            sources.append(len(examples))
            examples.append(node.meta["val"])
        elif (name := str(spec.target).removeprefix(_PREFIX)) in weights:
            sources.append(name)
        elif isinstance(constant := program.constants.get(spec.target), torch.Tensor):
            sources.append(flow.Constant(shared(constant)))
        else:
            raise refusal(f"{spec.arg.name}, which is no tensor, in from_torch", None)
    updates = [x for x in program.graph_signature.output_specs if x.kind != OutputKind.USER_OUTPUT]
    updated = [str(spec.target).removeprefix(_PREFIX) for spec in updates]
    for spec, name in zip(updates, updated, strict=True):
        if spec.kind != OutputKind.BUFFER_MUTATION or name not in weights:
            raise refusal(
                f"a module that changes {name} in place, unless that is a persistent buffer", None
            )
    conditions = _conditions(examples, names)
    return Mode(
        convert(program.graph_module), sources, updated, conditions, flat.result_structure()
    )


def _mirrored(module: Any, part: Part, copies: dict[int, Bunch]) -> Part:
    parameters = dict(module.named_parameters(recurse=False, remove_duplicate=False))
    buffers = {
        k: x
        for k, x in module._buffers.items()
        if x is not None and k not in module._non_persistent_buffers_set
    }
    frozen = {name for name, x in parameters.items() if not x.requires_grad}
    members: dict[str, Any] = {}
    for name, x in {**parameters, **buffers}.items():
        if id(x) not in copies:
            copies[id(x)] = flow.Bunch(shared(x))
        members[name] = copies[id(x)]
    for name, child in module._modules.items():
        if child is not None:
            members[name] = _mirrored(child, Part(type(child).__name__), copies)
    part.members = members
    # Only a whole layer can be frozen, so a weight that is frozen alone becomes a buffer.
    is_frozen = bool(frozen) and frozen == parameters.keys()
    part._buffer_names = frozenset([*buffers, *([] if is_frozen else frozen)])
    if is_frozen:
        part._set_frozen(True)
    return part


def _arguments(module: Any, example: Any) -> tuple[list[str], list[str | None], list[Any]]:
    """The name of each, that again if it is passed by it, and its value."""
    parameters = inspect.signature(module.forward).parameters
    known = [
        name for name, x in parameters.items() if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    ]
    if isinstance(example, Mapping):
        names = [
            *(name for name in known if name in example),
            *(name for name in example if name not in known),
        ]
        return names, list(names), [example[name] for name in names]
    values = list(example) if isinstance(example, tuple | list) else [example]
    names = [known[i] if i < len(known) else f"input{i}" for i in range(len(values))]
    return names, [None] * len(values), values


def _with_open_batch(tensors: list[Any]) -> Iterator[list[Any]]:
    """PyTorch fixes any extent of 1, but a batch of one is seldom meant to be the only size."""
    if tensors and all(x.shape[:1] == (1,) for x in tensors):
        yield [torch.cat([x, x]) for x in tensors]
    yield tensors


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch logs each failure that it raises."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)


def imported(module: Any, example: Any) -> TorchModule:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}")
    module = getattr(module, "_orig_mod", module)
    names, keywords, values = _arguments(module, example)
    leaves, structure = _tree.flatten(values)
    if not leaves or not all(hasattr(x, "shape") for x in leaves):
        raise TypeError(
            "the example must be tensors: one, a tuple of arguments or a dict of keywords"
        )
    paths = [
        path
        for name, x in zip(names, structure.children, strict=True)
        for path in leaf_paths(name, x)
    ]
    tensors = [
        torch.from_dlpack(flow.Bunch(shared(x) if torch.is_tensor(x) else x)) for x in leaves
    ]
    result = TorchModule(type(module).__name__)
    _mirrored(module, result, {})
    # The copy shares the weights, and its modes and attributes may change freely.
    twin = copy.deepcopy(module, {id(x): x for x in (*module.parameters(), *module.buffers())})
    flat = _Flat(twin, structure, keywords)

    def traced() -> Mode:
        *hopeful, given = _with_open_batch(tensors)
        for batch in hopeful:
            with contextlib.suppress(Exception), _quietly():
                mode = _export(flat, batch, paths, result.state_dict())
                if not mode.fixes_batch():
                    return mode
        return _export(flat, given, paths, result.state_dict())

    modes: dict[bool, Mode | str] = {}
    if not module.training:
        twin.train()
    try:
        with _quietly():
            modes[True] = traced()
    except Exception as error:
        if module.training:
            raise
        modes[True] = str(error).strip().partition("\n")[0]
    twin.eval()
    modes[False] = traced()
    types = [(name, dtype_of(x.dtype), x.ndim) for name, x in zip(paths, tensors, strict=True)]
    result._interface = Interface(names, structure, types, modes)
    return result.train(module.training)
