"""Any tree of arrays as a module, so that an optimiser can train it."""

from collections.abc import Iterator, ValuesView
from typing import Any

from mindc.flow import _tree
from mindc.flow._array import Array, Bunch
from mindc.flow._export import leaf_paths
from mindc.nn._members import items_of
from mindc.nn._module import Module
from mindc.nn._state import is_foreign_array

_LONE_NAME = "value"


def named_parts(tree: Any) -> Iterator[tuple[str, Any]]:
    """Its modules and leaves, by their paths."""
    for path, item in items_of("", tree):
        if isinstance(item, Module | Array) or is_foreign_array(item):
            yield path[1:] or _LONE_NAME, item
        else:
            leaves, structure = _tree.flatten(item)
            yield from zip(leaf_paths(path[1:], structure), leaves, strict=True)


class ArrayTree(Module):
    """It holds the user's own containers, and so sees what is put into them later."""

    def __init__(self, tree: Any) -> None:
        self._tree = list(tree) if isinstance(tree, Iterator | ValuesView) else tree
        if not self.parameters():
            raise TypeError(
                "an optimiser takes a module, or Bunches of floats in any containers, not a"
                f" {type(tree).__name__} with none"
            )

    def _members(self) -> Iterator[tuple[str, Bunch | Module]]:
        for name, part in named_parts(self._tree):
            if isinstance(part, Module | Bunch):
                yield name, part
            elif isinstance(part, Array) or is_foreign_array(part):
                raise TypeError(f"to be trained in place, {name!r} must be a flow.Bunch")
