"""`Module`, the base of layers and models, and `Sequential`."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, Self, cast

import numpy as np

from mindc import flow
from mindc._model import Model
from mindc.flow._array import Array, Bunch, describe, moved
from mindc.flow._devices import CPU, GPU, mixed_devices, to_device
from mindc.flow._dtypes import to_dtype
from mindc.flow._export import Shapes, export
from mindc.flow._trace import Traced, current_trace, in_module, is_tracing
from mindc.flow._tree import is_number_list
from mindc.nn._files import note_source, read_arrays, write_weights
from mindc.nn._members import Place, Weight, items_of, with_items
from mindc.nn._state import PathLike, State, assigner, digest, is_foreign_array, own_copy
from mindc.nn._ties import Tie, find_ties, views_of

# In a checkpoint, the start of every name that is not the model's.
RESERVED_PREFIX = "mindc."
# Under these names an array of any library is a parameter, even where there was none before.
_WEIGHT_NAMES = ("weight", "bias")


class Listener(Protocol):
    def _note_freezing(self, modules: list[Module]) -> None: ...
    def _follow_model(self) -> None: ...


optimizers: weakref.WeakSet[Listener] = weakref.WeakSet()


class _Running(threading.local):
    # In a trace, the names of the outermost module that is running and of those in it, by identity.
    names: dict[int, str] | None = None


_running = _Running()


@contextlib.contextmanager
def _named_scope(module: Module) -> Iterator[None]:
    outer = _running.names
    if outer is None:
        named = list(module._named_modules(type(module).__name__))
        _running.names = {id(each): name for name, each in reversed(named)}
    try:
        name = (_running.names or {}).get(id(module))
        with contextlib.nullcontext() if name is None else in_module(name):
            yield
    finally:
        _running.names = outer


class Module:
    """A layer or a model. Subclass it, set attributes in `__init__`, and write `forward`.

    Attributes that are Bunches of floats are its parameters, and those that are Modules are its
    layers, also inside lists, tuples and dicts. Names that start with an underscore are left out.
    It is a tree of its arrays, for `flow.grad`, `flow.tree_map`, `flow.vmap` and kernels.
    """

    training: bool
    # None until `freeze` or `unfreeze` is called.
    _is_frozen: bool | None = None
    _freeze_time = 0
    _buffer_names: frozenset[str] = frozenset()
    # The attributes and items that hold its arrays, to know them by when traced values stand there.
    _array_names: frozenset[str] = frozenset()
    # The attributes in which compiled code leaves results, such as an auxiliary loss.
    _result_names: frozenset[str] = frozenset()
    # Traced values have no memory to tell their ties by, so a copy that holds them lists those.
    _traced_ties: tuple[Tie, ...] = ()
    _made_in_trace = 0
    # False for what `flow.tree_map` or a transform makes, which kernels then take by its arrays.
    _is_passed_itself = True
    _is_rematerialized = False
    # For `export`, where `forward` cannot tell them.
    _input_names: tuple[str, ...] = ()
    _output_names: tuple[str, ...] = ()

    forward: Callable[..., Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Here, so that a subclass need not call `super().__init__()`.
        module = super().__new__(cls)
        module.training = True
        if is_tracing():
            module._made_in_trace = id(current_trace())
        return module

    def __init__(self) -> None:
        pass

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or name in self._result_names:
            super().__setattr__(name, value)
            return
        if not is_tracing():
            super().__setattr__(name, self._adopted(name, value))
            self._remember_arrays(name, Bunch)
            return
        super().__setattr__(name, value)
        if self._made_in_trace == id(current_trace()):
            self._remember_arrays(name, Array)
        elif name not in self._buffer_names and any(
            isinstance(x, Traced) and place not in self._array_names
            for place, x in items_of(name, value)
        ):
            self._result_names |= {name}

    def _adopted(self, name: str, value: Any) -> Any:
        """A new attribute, with Bunches for the arrays of other libraries that are weights."""
        before = dict(items_of(name, vars(self).get(name)))
        is_numbers = is_number_list(value) and isinstance(before.get(name), Bunch)
        value = np.asarray(value) if is_numbers else value

        def adopt(place: str, item: Any) -> Any:
            if not (is_foreign_array(item) or isinstance(item, np.generic)):
                return item
            if isinstance(present := before.get(place), Bunch):
                return own_copy(np.asarray(item) if np.isscalar(item) else item, like=present)
            if isinstance(item, np.generic):
                return item
            if isinstance(item, Array) or getattr(item, "requires_grad", False):
                return own_copy(item)
            if place in _WEIGHT_NAMES:
                weights = (x for x in vars(self).values() if isinstance(x, Bunch))
                return own_copy(item, next((x for x in weights if x.dtype.kind == "f"), None))
            return item

        return with_items(name, value, adopt)

    def _remember_arrays(self, name: str, kind: type) -> None:
        names = {place for place, x in items_of(name, vars(self).get(name)) if isinstance(x, kind)}
        names |= {place for place in self._array_names if place.partition(".")[0] != name}
        if names != self._array_names:
            self._array_names = frozenset(names)

    def __getstate__(self) -> dict[str, Any]:
        # A copy or a pickle of a view would have memory of its own.
        ties = self._ties()
        return {**vars(self), "_saved_ties": ties} if ties else vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name in (name for name in state if not name.startswith("_")):
            self._remember_arrays(name, Bunch)
        if ties := vars(self).pop("_saved_ties", []):
            self._replace_arrays({id(tie.array): tie.view.of(tie.base) for tie in ties})

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "forward"):
            raise NotImplementedError(f"{type(self).__name__} has no `forward` method")
        if not is_tracing():
            return self.forward(*args, **kwargs)
        with _named_scope(self):
            if self._is_rematerialized and self.training:
                return flow.remat(self.forward)(*args, **kwargs)
            return self.forward(*args, **kwargs)

    def __repr__(self) -> str:
        members = dict(self._members())
        if not any(isinstance(member, Module) for member in members.values()):
            arrays = ", ".join(f"{name}: {describe(x)}" for name, x in members.items())
            return f"{type(self).__name__}({arrays})"
        lines = (
            f"{name}: {x if isinstance(x, Module) else describe(x)}" for name, x in members.items()
        )
        return "\n".join([f"{type(self).__name__}(", *lines]).replace("\n", "\n  ") + "\n)"

    def register_buffer(self, name: str, array: Any) -> None:
        """Sets an attribute that is saved with the weights but has no gradient."""
        self._buffer_names |= {name}
        self._result_names -= {name}
        setattr(self, name, flow.asarray(array))

    def _members(self) -> Iterator[tuple[str, Bunch | Module]]:
        for attribute, value in list(vars(self).items()):
            if attribute.startswith("_") or attribute in self._result_names:
                continue
            for name, item in items_of(attribute, value):
                if isinstance(item, Module | Bunch):
                    yield name, item
                elif name not in self._array_names:
                    continue
                # While a function is traced, a traced value stands for each NumPy array too.
                elif isinstance(item, Traced) and item._original is None:
                    yield name, cast(Bunch, item)
                elif isinstance(item, Traced) or is_foreign_array(item):
                    raise TypeError(
                        f"{name!r} of a {type(self).__name__} was replaced by an array that is no"
                        " Bunch, and would not be trained or saved; assign flow.Bunch(array)"
                    )
            if isinstance(value, list | dict) and not is_tracing():
                self._remember_arrays(attribute, Bunch)

    def _places(self, prefix: str = "") -> Iterator[Place]:
        for name, member in self._members():
            if isinstance(member, Module):
                yield from member._places(f"{prefix}{name}.")
            else:
                yield Place(prefix + name, member, self, name)

    def _weights(self) -> list[Weight]:
        """Each array once, however it is tied."""
        weights: dict[int, Weight] = {}
        for place in self._places():
            weights.setdefault(id(place.array), Weight([], [])).places.append(place)
        ties = find_ties({x.name: x.array for x in weights.values() if x.is_parameter})
        for tie in (*ties, *self._traced_ties):
            if id(tie.array) in weights and id(tie.base) in weights:
                weights[id(tie.base)].places.extend(weights.pop(id(tie.array)).places)
                weights[id(tie.base)].ties.append(tie)
        return list(weights.values())

    def _named_modules(self, name: str = "") -> Iterator[tuple[str, Module]]:
        yield name, self
        for own_name, member in self._members():
            if isinstance(member, Module):
                yield from member._named_modules(f"{name}.{own_name}" if name else own_name)

    def _replace_arrays(self, by_identity: Mapping[int, Any]) -> None:
        for module in list(self.modules()):
            for name, value in list(vars(module).items()):
                new = with_items(name, value, lambda _, x: by_identity.get(id(x), x))
                if new is not value:
                    setattr(module, name, new)

    def _keep_identity(self) -> None:
        """For a model that is to be trained in place."""
        for module in self.modules():
            if not (module._is_passed_itself or is_tracing()):
                module._is_passed_itself = True

    def modules(self) -> Iterator[Module]:
        """This module and all those inside it."""
        return (module for _, module in self._named_modules())

    def parameters(self) -> State:
        """The parameters by name. A tied one comes once."""
        return {x.name: x.array for x in self._weights() if x.is_parameter}

    def trainable_parameters(self) -> State:
        """The parameters that are not frozen."""
        return {x.name: x.array for x in self._weights() if x.is_trainable}

    def buffers(self) -> State:
        """The arrays that are not parameters, such as running statistics."""
        return {x.name: x.array for x in self._weights() if not x.is_parameter}

    def state_dict(self) -> State:
        """Parameters and buffers by name. They are the model's own arrays, not copies."""
        return {place.name: place.array for place in self._places()}

    def load_state_dict(self, values: Mapping[str, Any], strict: bool = True) -> Self:
        """Copies arrays of any library in. Unless `strict`, names may be missing or left over."""
        return self._load(values, "the state", strict)

    def load_weights(self, path: PathLike, strict: bool = True) -> Self:
        """`load_state_dict` from a safetensors or npz file, or from a checkpoint."""
        arrays = read_arrays(path)
        note_source(path)
        weights = {name: x for name, x in arrays.items() if not name.startswith(RESERVED_PREFIX)}
        return self._load(weights, os.fsdecode(path), strict)

    def _load(self, values: Mapping[str, Any], source: str, strict: bool) -> Self:
        # PyTorch's batch norms keep a count that their results do not depend on.
        state = self.state_dict()
        counts = {k for k in values if k.split(".")[-1] == "num_batches_tracked"} - state.keys()
        used = {k: x for k, x in values.items() if k not in counts}
        assigner(state, used, source, strict, self._ties())()
        return self

    def _ties(self) -> list[Tie]:
        return [tie for weight in self._weights() for tie in weight.ties]

    def save_weights(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes `state_dict()` atomically: as npz if the path ends so, or else as safetensors.

        Replacing a file that weights or data were read from needs `overwrite`, unless this module
        wrote it.
        """
        write_weights(path, self.state_dict(), self, overwrite)

    def digest(self) -> str:
        """The SHA-256 of the parameters and buffers."""
        return digest(self.state_dict())

    def train(self, mode: bool = True) -> Self:
        """Puts it and all its layers in training mode, which is how they start."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Turns dropout and random transforms off, and makes batch norms use their statistics."""
        return self.train(False)

    def freeze(self, frozen: bool = True) -> Self:
        """Keeps optimisers from changing its parameters and those of its layers."""
        modules = list(self.modules())
        for module in modules:
            module._set_frozen(bool(frozen))
        for listener in list(optimizers):
            # Another optimiser's model may be broken, which its own next step reports.
            with contextlib.suppress(TypeError):
                listener._note_freezing(modules)
        return self

    def _set_frozen(self, frozen: bool | None) -> None:
        self._is_frozen = frozen
        self._freeze_time = 0 if frozen is None else _next_time()

    def unfreeze(self) -> Self:
        return self.freeze(False)

    def remat(self, enabled: bool = True) -> Self:
        """In training, keeps only its inputs for the backward pass, which runs it again."""
        self._is_rematerialized = bool(enabled)
        return self

    def astype(self, dtype: Any) -> Self:
        """Replaces its arrays of floats, and those of its layers, with arrays of this dtype."""
        weights = [x for x in self._weights() if x.array.dtype.kind == "f"]
        weights = [x for x in weights if x.array.dtype != to_dtype(dtype)]
        converted = {id(x.array): x.array.astype(dtype) for x in weights}
        for tie in (tie for weight in weights for tie in weight.ties):
            converted[id(tie.array)] = tie.view.of(converted[id(tie.base)])
        self._replace_arrays(converted)
        return self

    def to(self, device: Any) -> Self:
        """Moves its arrays, those of its layers, and its optimisers' slots to "cpu" or "cuda"."""
        device, weights = to_device(device), self._weights()
        ties = [tie for weight in weights for tie in weight.ties]
        known = {id(place.array) for weight in weights for place in weight.places}
        private = [
            item
            for module in self.modules()
            for name, value in vars(module).items()
            for _, item in items_of(name, value)
            if type(item) is Bunch and id(item) not in known
        ]
        ties += views_of([x.array for x in weights], private)
        arrays = [x for x in (*(x.array for x in weights), *private) if x.device != device]
        copies = {id(x): moved(x, device) for x in arrays}
        copies |= {id(x.array): x.view.of(copies[id(x.base)]) for x in ties if id(x.base) in copies}
        self._replace_arrays(copies)
        for optimizer in list(optimizers):
            with contextlib.suppress(TypeError):
                optimizer._follow_model()
        return self

    def _stage_on_own_device(self) -> None:
        """In a trace, lets arrays on the CPU, such as a batch, go to the GPU if it is there."""
        places = {
            place.array.device: place.name for place in self._places() if type(place.array) is Bunch
        }
        if len(places) > 1:
            raise mixed_devices(repr(places[GPU]), repr(places[CPU]))
        if GPU in places:
            current_trace().ask_for(GPU)

    def compile(self) -> flow.Kernel:
        """The module as one compiled function, which follows its weights and its modes."""
        return flow.kernel(self)

    def export(self, /, *example: Any, shapes: Shapes | None = None) -> Model:
        """The module in eval mode as a model with a copy of its weights, for inputs like `example`.

        `shapes={"x": ("batch", 64)}` leaves open each axis that it gives a name or None. The
        buffers that `forward` changes are the model's state.
        """
        forward = self.forward if type(self).__call__ is Module.__call__ else self.__call__

        @functools.wraps(forward)
        def in_place(*args: Any) -> Any:
            before = [place for place in self._places() if not place.is_parameter]
            result = self(*args)
            now = self.state_dict()
            changed = [(x, flow.copy(now[x.name])) for x in before if now[x.name] is not x.array]
            for place, value in changed:
                setattr(place.owner, place.own_name, place.array)
                flow.copy(value, out=place.array)
            return result

        options = flow.Options()
        with evaluating(self):
            names = self._input_names, self._output_names
            model = export(in_place, example, {}, options, shapes, self.buffers(), *names)
        return Model(model, options)

    def build(self, path: PathLike, /, *example: Any, shapes: Shapes | None = None) -> None:
        """Writes a standalone executable of what `export` gives.

        A path that ends in ".so" gives a library and its C header.
        """
        self.export(*example, shapes=shapes).build(path)


# It starts at the time of day, so that a module from an earlier process's pickle comes before.
_next_time = itertools.count(time.time_ns()).__next__


@contextlib.contextmanager
def keeping_modes(model: Module) -> Iterator[None]:
    """Puts each layer back in its mode afterwards."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode


@contextlib.contextmanager
def evaluating(model: Module) -> Iterator[None]:
    with keeping_modes(model):
        model.eval()
        yield


class Sequential(Module):
    """Calls modules or functions one after another. They are named "0", "1" and so on."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        for position, layer in enumerate(layers):
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(f"layer {position} is {layer!r}, not a module or a function")
        self.layers = layers

    def _members(self) -> Iterator[tuple[str, Bunch | Module]]:
        return ((name.removeprefix("layers."), x) for name, x in super()._members())

    def __getitem__(self, position: int) -> Any:
        return self.layers[position]

    def __len__(self) -> int:
        return len(self.layers)

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x
