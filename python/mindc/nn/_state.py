"""Named arrays that live on between steps, and how values get into them."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mindc import _core
from mindc._errors import Error
from mindc.flow._array import Array, Bunch, describe, to_bunch
from mindc.flow._trace import Traced
from mindc.nn._ties import Tie

State: TypeAlias = dict[str, Bunch]
PathLike: TypeAlias = str | os.PathLike[str]


class CheckpointError(Error, ValueError):
    """Stored tensors do not fit what they are loaded into."""


def lasting(value: Any, dtype: Any, device: str = "cpu") -> Bunch:
    """A new Bunch, even while a function is traced, where `flow` would stage a value."""
    return _core.copy_to(to_bunch(np.asarray(value), dtype), device)


def is_foreign_array(value: Any) -> bool:
    """Whether it is an array with elements, but no Bunch."""
    if isinstance(value, Array):
        return not isinstance(value, Bunch | Traced)
    return isinstance(value, np.ndarray) or hasattr(type(value), "__dlpack__")


def readable(value: Any) -> Bunch:
    """`to_bunch`, which also takes a PyTorch tensor that needs a gradient."""
    return to_bunch(value.detach() if getattr(value, "requires_grad", False) else value)


def own_copy(value: Any, like: Bunch | None = None) -> Bunch:
    """A new Bunch. It takes the device of `like`, and its dtype unless floats would be cut."""
    array = readable(value)
    is_converted = like is not None and like.dtype.kind in ("f", array.dtype.kind)
    array = to_bunch(array, like.dtype if like is not None and is_converted else None)
    return _core.copy_to(array, (array if like is None else like).device)


def prefixed(prefix: str, state: Mapping[str, Bunch]) -> State:
    return {f"{prefix}{name}": array for name, array in state.items()}


def under(prefix: str, state: Mapping[str, Bunch]) -> State:
    """The arrays whose names have the prefix, without it."""
    return {name.removeprefix(prefix): x for name, x in state.items() if name.startswith(prefix)}


def _listed(names: list[str]) -> str:
    return repr(names[0]) + (f" and {len(names) - 1} more" if len(names) > 1 else "")


def expect_fit(source: str, name: str, value: Bunch, target: Bunch) -> None:
    if value.shape != target.shape or value.dtype.kind != target.dtype.kind:
        raise CheckpointError(
            f"in {source}, the tensor {name!r} is {describe(value)}, but must be {describe(target)}"
        )


def _expect_ties_hold(source: str, targets: State, given: State, ties: Sequence[Tie]) -> None:
    """Otherwise one of two different tensors would be lost."""
    first: dict[int, str] = {}
    pairs = []
    for name, value in given.items():
        other = first.setdefault(id(targets[name]), name)
        pairs += [(name, other, value, given[other])] if other != name else []
    for tie in ties:
        if (name := first.get(id(tie.array), "")) and (other := first.get(id(tie.base), "")):
            pairs.append((name, other, given[name], tie.view.of(given[other])))
    for name, other, value, wanted in pairs:
        if not np.array_equal(value.to_numpy(), wanted.to_numpy(), equal_nan=True):
            raise CheckpointError(
                f"in {source}, the tensors {other!r} and {name!r} differ, but the model ties them"
            )


def assigner(
    targets: State,
    values: Mapping[str, Any],
    source: str,
    strict: bool = True,
    ties: Sequence[Tie] = (),
) -> Callable[[], None]:
    """Checks that the values fit the targets, and gives a function that copies them in."""
    given = {name: readable(values[name]) for name in targets if name in values}
    # A tied weight has several names, and one that has all its elements is enough.
    covered = {id(targets[name]) for name in given}
    covered |= {id(x.base) for x in ties if id(x.array) in covered and x.array.size == x.base.size}
    covered |= {id(x.array) for x in ties if id(x.base) in covered}
    if strict and (missing := [name for name, x in targets.items() if id(x) not in covered]):
        raise CheckpointError(f"{source} lacks the tensor {_listed(missing)}")
    if strict and (extra := [name for name in values if name not in targets]):
        raise CheckpointError(f"{source} has the tensor {_listed(extra)}, with no place to go")
    for name, value in given.items():
        expect_fit(source, name, value, targets[name])
    _expect_ties_hold(source, targets, given, ties)

    def assign() -> None:
        for name, value in given.items():
            targets[name][...] = value.astype(targets[name].dtype)

    return assign


def digest(state: Mapping[str, Bunch]) -> str:
    """The SHA-256 of the arrays' types and elements, in order."""
    total = hashlib.sha256()
    for array in state.values():
        total.update(f"{describe(array)}\n".encode())
        total.update(array.to_numpy().tobytes())
    return total.hexdigest()


def positive(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} is {value!r}, but must be a whole number above 0")
    return int(value)


def within(name: str, value: float, low: float, high: float = np.inf) -> float:
    """The value, if low <= value < high."""
    if not low <= value < high:
        bound = "finite" if high == np.inf else f"below {high}"
        raise ValueError(f"{name} is {value!r}, but must be at least {low} and {bound}")
    return float(value)
