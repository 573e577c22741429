"""Models from .mind and ONNX files, as Python callables."""

import dataclasses
import functools
import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from mindc import _core
from mindc._errors import CompileError, DTypeError, InputError, ShapeError
from mindc._paths import RUNNER
from mindc._ports import STRINGS, Declarations, Declared, put_together, taken_apart, whole_name
from mindc.flow import _tree
from mindc.flow._array import Array, Bunch, describe, moved, to_bunch
from mindc.flow._devices import GPU, mixed_devices, to_device
from mindc.flow._dtypes import DType, integer_range, is_float
from mindc.flow._operands import beside, tensor
from mindc.flow._options import OptionArguments, Options, check_thread_count
from mindc.flow._random import random_key
from mindc.flow._staged import Kind, Template
from mindc.flow._trace import Traced, current_trace, is_tracing
from mindc.flow._traced_number import TracedNumber

# For an input, each axis's extent, name or None. For the name of an axis, its extent.
Shapes = Mapping[str, Sequence[int | str | None] | int]
PathLike = str | os.PathLike[str]

_MOST_VARIANTS = 8  # Of a model, each for one set of optional inputs.
ONNX_FIRST_BYTE = b"\x08"


class Input(NamedTuple):
    """One input of a model. An extent is a number, a name, or None where it is free."""

    name: str
    dtype: DType
    shape: tuple[int | str | None, ...]
    decides_shapes: bool


class _Request(NamedTuple):
    """How a model is to be opened."""

    options: Options
    entry: str
    shapes: dict[str, Sequence[int | str | None]]
    state: dict[str, str]
    roots: list[str]


class _Slot(NamedTuple):
    """Stands for a leaf while arguments are matched to inputs."""

    position: int


class Model(_core.Function):
    """A compiled model, from `mindc.load` or `mindc.compile`.

    Call it with arrays, by position or by name. A struct is a dict, and a tuple a tuple. It returns
    a Bunch, or a tuple for several outputs. `flow.grad`, `flow.vmap` and kernels can call it too.
    """

    _static_lists = True

    def __init__(self, model: _core.Model, options: Options) -> None:
        self._model = model
        self.options = options
        self.inputs = tuple(Input(*fields) for fields in model.inputs())
        self.optional_inputs = tuple(Input(*fields) for fields in model.optional_inputs())
        self.states = tuple(Input(*fields) for fields in model.states())
        self._variants = functools.lru_cache(2)(
            lambda _, target: model.with_options(dataclasses.replace(options, target=target))
        )
        self._names = [spec.name for spec in self.inputs]
        self._whole_inputs: dict[str, list[str]] = {}
        for spec in self.inputs:
            self._whole_inputs.setdefault(whole_name(spec.name, spec.shape), []).append(spec.name)
        self._takes_containers = list(self._whole_inputs) != self._names
        # Then each call goes through the model's own cache.
        self._needs_plain_calls = (
            self._takes_containers
            or model.draws_random_numbers()
            or any(spec.decides_shapes for spec in self.inputs)
        )
        self._optional_names = {spec.name for spec in self.optional_inputs}
        self._with_inputs = functools.lru_cache(_MOST_VARIANTS)(
            lambda *names: Model(model.with_inputs(names), options)
        )

    def __get__(self, instance: object, owner: type | None = None) -> "Model":
        return self

    def __repr__(self) -> str:
        inputs = (f"{spec.name}: {spec.dtype}{list(spec.shape)}" for spec in self.inputs)
        return f"<mindc.Model({', '.join(inputs)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._model.serialize(), self.options)

    @property
    def output_names(self) -> list[str]:
        """The names of the results, in order."""
        return self._model.output_names()

    def to(self, device: Any) -> "Model":
        """The same model with this target: it runs there, and keeps any state there."""
        target = to_device(device)
        if target == self.options.target:
            return self
        return Model(self._running(target), dataclasses.replace(self.options, target=target))

    def seed(self, value: int) -> None:
        """Restarts the sequence that the model's random operators draw from. It starts at 0."""
        self._model.set_next_draw(operator.index(value) % 2**32 << 32)

    def build(self, path: PathLike, *, mlir_opt: int | None = None) -> None:
        """Writes a standalone executable, as `mindc build` does. `mlir_opt` is its --mlir-opt."""
        level = None if mlir_opt is None else operator.index(mlir_opt)
        self._model.build(os.fsdecode(path), RUNNER, level)

    def save(self, path: PathLike) -> None:
        """Writes a .mindc file, which `mindc.load` and every command read.

        A path that ends in ".onnx" gives an ONNX model, for other runtimes.
        """
        name = os.fsdecode(path)
        if not name.lower().endswith(".onnx"):
            self._model.save(name)
        elif conditions := self._model.save_onnx(name):
            warnings.warn(f"the ONNX model needs {conditions}", stacklevel=2)

    def session(
        self, *, max_block: int | None = None, axis: str = "", num_threads: int | None = None
    ) -> "Session":
        """A caller's own copy of the model's state, which each of its calls carries on.

        max_block: prepares calls with up to this extent on the open axis named `axis`, which by
            default is the last, and with 1 on the other open axes.
        """
        most = None if max_block is None else operator.index(max_block)
        return Session(
            self, _core.Session(self._model, thread_count(self, num_threads), most, axis)
        )

    @functools.cached_property
    def _declarations(self) -> Declarations | None:
        if (stated := self._model.declarations()) is None:
            return None
        inputs, outputs, *notes = stated
        return Declarations([Declared(*x) for x in inputs], [Declared(*y) for y in outputs], *notes)

    @functools.cached_property
    def _declared_outputs(self) -> list[Declared] | None:
        """Without those that are state."""
        if self._declarations is None:
            return None
        shown = set(self.output_names)
        return [output for output in self._declarations.outputs if output.name in shown]

    def _running(self, target: str | None = None) -> _core.Model:
        return self._variants(_core.get_num_threads(), target or self.options.target)

    def _device_of(self, arrays: Sequence[Bunch]) -> str | None:
        """The GPU, if any array is there."""
        on_gpu = [describe(x) for x in arrays if x.device == GPU]
        on_cpu = [describe(x) for x in arrays if x.device != GPU and x.shape]
        if on_gpu and on_cpu and self.options.target != GPU:
            raise mixed_devices(on_gpu[0], on_cpu[0])
        return GPU if on_gpu else None

    def _compile(self, /, *args: Any, **kwargs: Any) -> _core.Compiled | None:
        if self._needs_plain_calls or self._optional_in(args, kwargs):
            return None
        leaves, structure = _tree.flatten((args, kwargs), _tree.is_number_list)
        slots = self._match(*_tree.unflatten(structure, map(_Slot, range(len(leaves)))))
        if not all(isinstance(slot, _Slot) for slot in slots):
            return None
        arrays = []
        guards = []
        for spec, (position,) in zip(self.inputs, slots, strict=True):
            leaf = leaves[position]
            if isinstance(leaf, int | float):
                leaf = _convert(spec, leaf)
                if not is_float(spec.dtype):
                    guards.append((position, *integer_range(spec.dtype)))
            arrays.append(to_bunch(leaf))
        device = self._device_of(arrays)
        executable, names = self._running(device).specialize(arrays)
        gives_containers = any(name.endswith(STRINGS) for name in names) or (
            self._declared_outputs is not None and names != self.output_names
        )
        if executable.depends_on_data or gives_containers:
            self._needs_plain_calls = True
            return None
        outputs: list[Template] = [(Kind.OUTPUT, index, ()) for index in range(len(names))]
        result: Template = (Kind.TUPLE if outputs else Kind.CONSTANT, None, outputs)
        sources = [slot.position for slot in slots]
        compiled = _core.Compiled(
            executable, sources, (), guards, outputs[0] if len(outputs) == 1 else result, None
        )
        if device is not None:
            compiled.leave_results_on_gpu()
        return compiled

    def _call_slowly(self, /, *args: Any, **kwargs: Any) -> Any:
        if given := self._optional_in(args, kwargs):
            return self._with_inputs(*given)(*args, **kwargs)
        if is_tracing():
            values = zip(self.inputs, self._match(args, kwargs), strict=True)
            return self._stage([_staged(spec, value) for spec, value in values])
        arrays = arrays_for(self, args, kwargs)
        if not self._needs_plain_calls:
            return self(*arrays)
        device = self._device_of(arrays)
        results = _on(
            device, put_together(self._running(device).run(arrays), self._declared_outputs)
        )
        return results[0] if len(results) == 1 else tuple(results) or None

    def _optional_in(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
        """The optional inputs that a call names."""
        if not self._optional_names:
            return []
        whole = args[0] if len(args) == 1 and isinstance(args[0], Mapping) else ()
        return sorted(self._optional_names.intersection([*whole, *kwargs]))

    def _stage(self, values: list[Traced]) -> Any:
        trace = current_trace()
        model = self._model
        if model.draws_random_numbers():
            model, values = model.with_draw_as_input(), [*values, random_key(None)]
        nodes = model.stage(trace.here(), trace.nodes(values), False)
        if nodes is None:
            trace.reveal_arguments()
            nodes = model.stage(trace.here(), trace.nodes(values), True)
        results = trace.wrap(nodes or ())
        return results[0] if len(results) == 1 else tuple(results) or None

    def _match(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The value of each input, in order."""
        named: dict[str, Any] = {}
        if self._takes_containers:
            args, kwargs = (), self._taken_apart(args, kwargs)

        def give(name: str, value: Any) -> None:
            for part, item in self._parts(name, value):
                if part in self._optional_names:
                    raise InputError(
                        f"input {part!r} has a default value; for an engine to take it, name it "
                        "in the shapes= of mindc.load"
                    )
                if part not in self._names or part in named:
                    raise self._misfit(
                        f"input {part!r} is {'repeated' if part in named else 'unknown'}"
                    )
                named[part] = item

        for value in args:
            name = next((name for name in self._names if name not in named), None)
            if name is None:
                raise self._misfit("there are too many arguments")
            is_whole = len(args) == 1 and isinstance(value, Mapping)
            if is_whole and any(name == key or name.startswith(f"{key}.") for key in value):
                for key, item in value.items():
                    give(key, item)
            elif "." in name and _fields(value) is not None:
                give(name.split(".")[0], value)
            else:
                give(name, value)
        for name, value in kwargs.items():
            give(name, value)
        if missing := [name for name in self._names if name not in named]:
            raise self._misfit(f"input {missing[0]!r} is missing")
        return [named[name] for name in self._names]

    def _taken_apart(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        only = args[0] if len(args) == 1 else None
        if isinstance(only, Mapping) and self._whole_inputs.keys() & only:
            args, kwargs = (), {**only, **kwargs}
        if len(args) > len(self._whole_inputs):
            raise self._misfit("there are too many arguments")
        flat: dict[str, Any] = {}
        for name, value in (*zip(self._whole_inputs, args, strict=False), *kwargs.items()):
            parts = taken_apart(name, value, self._whole_inputs.get(name, [name]))
            if flat.keys() & parts:
                raise self._misfit(f"input {name!r} is repeated")
            flat |= parts
        return flat

    def _parts(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        fields = None if name in self._names else _fields(value)
        if fields is None:
            yield name, value
            return
        for key, item in fields.items():
            yield from self._parts(f"{name}.{key}", item)

    def _misfit(self, what: str) -> InputError:
        return InputError(f"{what}; the model's inputs are: {', '.join(self._names) or 'none'}")


class Session:
    """Calls a model as the model itself is called, and keeps its state. It is for one thread."""

    def __init__(self, model: Model, session: _core.Session) -> None:
        self.model = model
        self._session = session

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arrays = arrays_for(self.model, args, kwargs)
        if self.model.options.target != GPU:
            return self._session.run(arrays)
        return _on(self.model._device_of(arrays), self._session.run(arrays))

    def reset(self) -> None:
        """Gives the state its first values again."""
        self._session.reset()

    def state_dict(self) -> dict[str, Bunch]:
        """A copy of the state."""
        return self._session.state()

    def load_state_dict(self, values: Mapping[str, Any]) -> None:
        """Replaces the states that it names."""
        for name, value in values.items():
            self._session.set_state(name, to_bunch(value))


def _on(device: str | None, results: Any) -> Any:
    if device is None:
        return results
    if isinstance(results, list | tuple):
        return type(results)(_on(device, x) for x in results)
    return moved(results, device) if isinstance(results, Bunch) else results


def arrays_for(model: Model, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Bunch]:
    """One array for each input, from arguments as the model's own call takes them."""
    is_plain = len(args) == len(model.inputs) and not kwargs and not model._takes_containers
    if not is_plain or not all(isinstance(value, np.ndarray | Bunch) for value in args):
        args = model._match(args, kwargs)
    return [_convert(spec, value) for spec, value in zip(model.inputs, args, strict=True)]


def thread_count(model: Model, asked: int | None) -> int:
    if asked is None:
        return model.options.num_threads or _core.get_num_threads()
    check_thread_count(asked)
    return asked


def _unpickle(stored: bytes, options: Options) -> Model:
    model = _core.Model.deserialize(stored, options)
    if model.has_older_numerics():
        warnings.warn(
            "this model was pickled with an earlier numerics version, so its bits may differ",
            stacklevel=2,
        )
    return Model(model, options)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and not isinstance(value, _Slot):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    return None


def _convert(spec: Input, value: Any) -> Bunch:
    """Numbers and lists take the input's dtype. Arrays keep their own."""
    if not isinstance(value, int | float | list | tuple):
        return to_bunch(value)
    exact = np.asarray(value)
    if not is_float(spec.dtype) and exact.size:
        low, high = integer_range(spec.dtype)
        if exact.dtype.kind not in "biu" or not low <= int(exact.min()) <= int(exact.max()) <= high:
            raise InputError(f"input {spec.name} is {spec.dtype}, which cannot hold what was given")
    return to_bunch(exact, spec.dtype)


def _staged(spec: Input, value: Any) -> Traced:
    if isinstance(value, TracedNumber):
        if not spec.decides_shapes and (is_float(spec.dtype) or isinstance(value.value, int)):
            return beside(value, spec.dtype)
        value = value.pin()
    if isinstance(value, Array):
        return tensor(value)
    return current_trace().constant(_convert(spec, value))


def _request(
    func: str | None,
    shapes: Shapes | None,
    state: Mapping[str, str] | None,
    root: PathLike | Sequence[PathLike],
    options: OptionArguments,
) -> _Request:
    roots = [root] if isinstance(root, str | os.PathLike) else root
    folders = [os.fsdecode(folder) for folder in roots]
    listed = {name: x if isinstance(x, Iterable) else [x] for name, x in (shapes or {}).items()}
    return _Request(Options(**options), func or "", listed, dict(state or {}), folders)


def _opened(opener: Any, source: str | bytes, request: _Request) -> Model:
    try:
        model = opener(source, request)
    except (DTypeError, ShapeError) as cause:
        error = CompileError(*cause.args)
        error.code = cause.code
        raise error from None
    return Model(model, request.options)


def load(
    path: PathLike | bytes | bytearray | memoryview,
    *,
    func: str | None = None,
    shapes: Shapes | None = None,
    state: Mapping[str, str] | None = None,
    root: PathLike | Sequence[PathLike] = (),
    **options: Unpack[OptionArguments],
) -> Model:
    """Reads a .mind, ONNX or .mindc file, or the bytes of an ONNX model.

    `func` names the entry function, and `shapes` fixes or names the inputs' axes. `state` maps
    inputs of an ONNX model to the outputs that give their next values, with `*` for any text. A
    program may load and import from its own folder, the working folder, and those in `root`.
    """
    request = _request(func, shapes, state, root, options)
    if isinstance(path, bytearray | memoryview) or (
        isinstance(path, bytes) and (path.startswith(ONNX_FIRST_BYTE) or b"\0" in path)
    ):
        return _opened(_core.Model.from_onnx, bytes(path), request)
    return _opened(_core.Model.load, os.fsdecode(path), request)


def compile(
    source: str,
    *,
    func: str | None = None,
    shapes: Shapes | None = None,
    root: PathLike | Sequence[PathLike] = (),
    **options: Unpack[OptionArguments],
) -> Model:
    """Like `load`, for the text of a .mind program."""
    if not isinstance(source, str):
        raise TypeError(f"compile takes the text of a program, not a {type(source).__name__}")
    return _opened(_core.Model.from_text, source, _request(func, shapes, None, root, options))
