"""Where a module holds its arrays and layers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from mindc.flow._array import Bunch
from mindc.flow._trace import tracing_error
from mindc.nn._ties import Tie

if TYPE_CHECKING:
    from mindc.nn._module import Module


class Place(NamedTuple):
    """Where a model holds an array: by its whole name, and by its name within its owner."""

    name: str
    array: Bunch
    owner: Module
    own_name: str

    @property
    def is_parameter(self) -> bool:
        return self.array.dtype.kind == "f" and self.own_name not in self.owner._buffer_names


class Weight(NamedTuple):
    """An array of a model, with its places, and the arrays of the model that are views of it."""

    places: list[Place]
    ties: list[Tie]

    @property
    def name(self) -> str:
        return self.places[0].name

    @property
    def array(self) -> Bunch:
        return self.places[0].array

    @property
    def is_parameter(self) -> bool:
        return any(place.is_parameter for place in self.places)

    @property
    def is_trainable(self) -> bool:
        """Where its owners disagree, the latest call of `freeze` or `unfreeze` decides."""
        owners = [place.owner for place in self.places if place.is_parameter]
        if len({bool(owner._is_frozen) for owner in owners}) == 2:
            owners = [max(owners, key=lambda owner: (owner._freeze_time, bool(owner._is_frozen)))]
        return bool(owners) and not owners[0]._is_frozen


def assigned_parameter(name: str) -> Exception:
    return tracing_error(
        f"the step assigns to the parameter {name!r} before the optimiser updates it",
        "make layers in __init__, keep state with register_buffer, and start the name of a mere"
        " result with an underscore",
    )


def items_of(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What an attribute holds, through lists, tuples and dicts."""
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from items_of(f"{name}.{key}", item)
    else:
        yield name, value


def with_items(name: str, value: Any, replace: Callable[[str, Any], Any]) -> Any:
    """An attribute with its items replaced. Lists and dicts change in place."""
    if isinstance(value, list | dict):
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            if (new := with_items(f"{name}.{key}", item, replace)) is not item:
                value[key] = new
        return value
    if isinstance(value, tuple):
        items = [with_items(f"{name}.{i}", item, replace) for i, item in enumerate(value)]
        is_same = all(new is old for new, old in zip(items, value, strict=True))
        return value if is_same else getattr(value, "_make", type(value))(items)
    return replace(name, value)
