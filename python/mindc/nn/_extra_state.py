"""The user's own state in a checkpoint: its arrays, and JSON that says where each belongs."""

import json
import sys
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np

from mindc import flow
from mindc.flow._array import Array, to_bunch
from mindc.nn._module import Module
from mindc.nn._state import (
    CheckpointError,
    State,
    assigner,
    expect_fit,
    is_foreign_array,
    lasting,
    readable,
)

_LAYOUT = "layout"


def _has_state(value: Any) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def _is_array(value: Any) -> bool:
    return isinstance(value, Array) or is_foreign_array(value)


def to_arrays(extra: Mapping[str, Any]) -> State:
    arrays: State = {}

    def describe(path: str, value: Any) -> Any:
        if _has_state(value):
            value = value.state_dict()
        if _is_array(value):
            arrays[name := str(len(arrays))] = readable(value)
            return {"array": [name, type(value).__module__.partition(".")[0]]}
        if isinstance(value, Mapping):
            pairs = [[describe(path, k), describe(f"{path}[{k!r}]", x)] for k, x in value.items()]
            return {"dict": pairs}
        if isinstance(value, list | tuple):
            items = [describe(f"{path}[{i}]", x) for i, x in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, int | float | str):
            return value
        raise TypeError(
            f"{path} is a {type(value).__name__}, but a checkpoint holds only arrays, numbers,"
            " strings, containers of those, and objects with state_dict and load_state_dict"
        )

    if not isinstance(extra, Mapping):
        raise TypeError(f"extra is a dict, not a {type(extra).__name__}")
    layout = json.dumps(describe("extra", extra)).encode()
    return {**arrays, _LAYOUT: lasting(np.frombuffer(layout, np.uint8), flow.uint8)}


def _built(layout: Any, arrays: State) -> Any:
    match layout:
        case {"array": [name, "numpy"]}:
            return np.array(arrays[name].to_numpy())
        case {"array": [name, "torch"]} if "torch" in sys.modules:
            return sys.modules["torch"].from_dlpack(arrays[name].copy())
        case {"array": [name, _]}:
            return arrays[name].copy()
        case {"dict": pairs}:
            return {_built(key, arrays): _built(value, arrays) for key, value in pairs}
        case {"tuple": items}:
            return tuple(_built(item, arrays) for item in items)
        case list():
            return [_built(item, arrays) for item in layout]
        case dict():
            raise ValueError("a part is of no known kind")
    return layout


def restorer(extra: MutableMapping[str, Any], arrays: State, source: str) -> Callable[[], None]:
    """Checks what can be checked, and gives a function that puts the stored state into `extra`."""
    try:
        stored = _built(json.loads(arrays[_LAYOUT].tobytes()), arrays) if arrays else {}
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise CheckpointError(f"in {source}, the extra state is damaged: {error}") from error
    changes: list[Callable[[], object]] = []

    def expect(path: str, holds: bool) -> None:
        if not holds:
            raise CheckpointError(f"in {source}, {path} is missing or of another kind")

    def restored(path: str, present: Any, value: Any) -> Any:
        """What is to stand in the place of `present`, which keeps its arrays and objects."""
        if _has_state(present):
            expect(path, isinstance(value, dict))
            if isinstance(present, Module):
                expect(path, all(map(_is_array, value.values())))
                changes.append(assigner(present.state_dict(), value, source, True, present._ties()))
            else:
                changes.insert(0, lambda: present.load_state_dict(value))
        elif _is_array(present):
            expect(path, _is_array(value))
            expect_fit(source, path, to_bunch(value), target := readable(present))
            changes.append(lambda: target.__setitem__(..., to_bunch(value).astype(target.dtype)))
        elif isinstance(present, MutableMapping):
            expect(path, isinstance(value, dict))
            for key, item in present.items():
                expect(f"{path}[{key!r}]", key in value)
                value[key] = restored(f"{path}[{key!r}]", item, value[key])
            changes.append(lambda: present.update(value))
        elif isinstance(present, list | tuple):
            expect(path, isinstance(value, list | tuple))
            kept = zip(range(len(value)), present, value, strict=False)
            items = [*(restored(f"{path}[{i}]", x, y) for i, x, y in kept), *value[len(present) :]]
            if isinstance(present, tuple):
                return getattr(present, "_make", tuple)(items)
            changes.append(lambda: present.__setitem__(slice(None), items))
        else:
            return value
        return present

    def restore() -> None:
        for change in changes:
            change()

    restored("extra", extra, stored)
    return restore
