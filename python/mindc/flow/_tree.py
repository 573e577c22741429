"""Nested containers of arrays and numbers. python/src/signature.cc walks them in the same order."""

import dataclasses
import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

Split = Callable[[Any], tuple[Iterable[Any], Hashable]]
Join = Callable[[Any, Sequence[Any]], Any]


class Structure(NamedTuple):
    """A tree without its leaves. `join` rebuilds a container from `data` and its children."""

    join: Join | None
    data: Any
    children: tuple["Structure", ...]


LEAF = Structure(None, None, ())


@dataclasses.dataclass(frozen=True)
class Layout:
    """A description, for `register_tree`, of a container whose children have names.

    Two such containers line up in `tree_map` if those names agree, whatever the rest is.
    """

    names: tuple[str, ...]
    # For each child, whether it is left out of differentiation, as a Module's buffer is.
    fixed: tuple[bool, ...]
    rest: Hashable = dataclasses.field(repr=False)


def join_static(data: Any, children: Sequence[Any]) -> Any:
    return data[1]


def join_tuple(data: Any, children: Sequence[Any]) -> Any:
    return tuple(children)


def join_list(data: Any, children: Sequence[Any]) -> Any:
    return list(children)


def join_dict(keys: Any, children: Sequence[Any]) -> Any:
    return dict(zip(keys, children, strict=True))


def _join_named_tuple(kind: Any, children: Sequence[Any]) -> Any:
    return kind._make(children)


def _join_dataclass(kind: Any, children: Sequence[Any]) -> Any:
    # Without __init__, whose checks may not expect traced values.
    instance = object.__new__(kind)
    for field, child in zip(dataclasses.fields(kind), children, strict=True):
        object.__setattr__(instance, field.name, child)
    return instance


def _split_dict(mapping: Any) -> tuple[Iterable[Any], Hashable]:
    return mapping.values(), tuple(mapping)


_CONTAINERS: dict[type, tuple[Split, Join]] = {
    tuple: (lambda items: (items, None), join_tuple),
    list: (lambda items: (items, None), join_list),
    dict: (_split_dict, join_dict),
    OrderedDict: (_split_dict, lambda keys, children: OrderedDict(join_dict(keys, children))),
}


def register_tree(kind: type, split: Split, join: Join) -> None:
    """Lets kernels and transforms look inside instances of a class and of its subclasses.

    `split(instance)` returns its children and a hashable description of the rest, and
    `join(description, children)` makes an instance from them.
    """
    _CONTAINERS[kind] = (split, join)


_COMPLEX_ARRAYS: list[type] = [np.ndarray]


def register_complex(kind: type, split: Split, join: Join) -> None:
    """A complex array, of this class or of NumPy's, is a container of its two parts."""
    _COMPLEX_ARRAYS.append(kind)
    register_tree(kind, split, join)


def is_complex_array(value: Any) -> bool:
    return type(value) in _COMPLEX_ARRAYS and (
        type(value) is not np.ndarray or value.dtype.kind == "c"
    )


def is_leaf(value: Any) -> bool:
    """Whether it is data: an array of any library, or a number other than a bool."""
    kind = type(value)
    if kind is int:
        return bool(-(2**63) <= value < 2**63)
    if issubclass(kind, np.generic):
        return issubclass(kind, np.integer | np.floating)
    if is_complex_array(value):
        return False
    return issubclass(kind, float) or hasattr(kind, "__array__") or hasattr(kind, "__dlpack__")


def is_number_list(value: Any) -> bool:
    if type(value) is not list:
        return False
    while type(value) in (list, tuple) and value:
        value = value[0]
    return issubclass(type(value), int | float | np.generic)


def fields_of(instance: Any) -> list[Any]:
    return [getattr(instance, field.name) for field in dataclasses.fields(instance)]


def split(value: Any) -> tuple[Join, Any, Iterable[Any]] | None:
    """A container's join, its data and its children."""
    kind = _COMPLEX_ARRAYS[-1] if is_complex_array(value) else type(value)
    for base in kind.__mro__:
        if base in _CONTAINERS and (base is kind or base not in (tuple, list, dict, OrderedDict)):
            take_apart, join = _CONTAINERS[base]
            children, data = take_apart(value)
            return join, data, children
    if isinstance(value, tuple) and hasattr(kind, "_make"):
        return _join_named_tuple, kind, value
    if dataclasses.is_dataclass(kind):
        return _join_dataclass, kind, fields_of(value)
    return None


def flatten(
    tree: Any, is_static: Callable[[Any], bool] | None = None
) -> tuple[list[Any], Structure]:
    """The leaves, and all the rest. A container that `is_static` accepts is part of the rest."""
    leaves: list[Any] = []
    return leaves, _walk(tree, leaves, is_static)


def is_passed_itself(value: Any) -> bool:
    """Whether it goes into and out of a kernel as the object that it is, although it is a tree.

    A model does, since an optimiser knows its arrays by their identity.
    """
    return hasattr(type(value), "_is_passed_itself") and value._is_passed_itself


def _walk(value: Any, leaves: list[Any], is_static: Callable[[Any], bool] | None) -> Structure:
    if is_leaf(value):
        leaves.append(value)
        return LEAF
    opened = None if is_static and is_static(value) else split(value)
    if opened is None:
        return Structure(join_static, (type(value), value), ())
    join, data, children = opened
    return Structure(join, data, tuple([_walk(x, leaves, is_static) for x in children]))


class _ByIdentity(tuple[type, Any]):
    """A static value's type and itself. It may change, so an equal object is no substitute."""

    def __eq__(self, other: object) -> bool:
        return type(other) is _ByIdentity and self[1] is other[1]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return id(self[1])


def _is_value(static: Any) -> bool:
    """Whether it is of an immutable type, such as a string or a dtype."""
    library = type(static).__module__.partition(".")[0]
    try:
        hash(static)
    except TypeError:
        return False
    return library == "numpy" or library in sys.stdlib_module_names


def _join_attributes(layout: Layout, children: Sequence[Any]) -> Any:
    instance: Any = object.__new__(cast(type, layout.rest))
    for name, child in zip(layout.names, children, strict=True):
        object.__setattr__(instance, name, child)
    return instance


def flatten_arguments(tree: Any) -> tuple[list[Any], Structure]:
    """`flatten` for a kernel, which must find all that its caller passed."""
    leaves: list[Any] = []
    return leaves, _walk_argument(tree, leaves)


def _walk_argument(value: Any, leaves: list[Any]) -> Structure:
    if is_leaf(value):
        leaves.append(value)
        return LEAF
    opened = None if is_passed_itself(value) else split(value)
    if opened is None:
        pair = (type(value), value)
        return Structure(join_static, pair if _is_value(value) else _ByIdentity(pair), ())
    join, data, children = opened
    if join is _join_dataclass:
        fields = tuple(type(value).__dataclass_fields__)
        if extra := {k: x for k, x in getattr(value, "__dict__", {}).items() if k not in fields}:
            names = (*[field.name for field in dataclasses.fields(value)], *extra)
            join, data = _join_attributes, Layout(names, (False,) * len(names), data)
            children = [*children, *extra.values()]
    return Structure(join, data, tuple([_walk_argument(x, leaves) for x in children]))


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _rebuild(structure, iter(leaves))


def _rebuild(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure.join is None:
        return next(leaves)
    return structure.join(structure.data, [_rebuild(child, leaves) for child in structure.children])


def leaf_count(structure: Structure) -> int:
    return 1 if structure.join is None else sum(map(leaf_count, structure.children))


def fixed_leaves(structure: Structure) -> list[bool]:
    """For each leaf, whether its gradient is zero by its container's rule."""
    children = structure.children
    is_layout = isinstance(structure.data, Layout)
    flags = zip(
        children, structure.data.fixed if is_layout else [False] * len(children), strict=True
    )
    inner = [is_fixed or x for child, is_fixed in flags for x in fixed_leaves(child)]
    return [False] if structure.join is None else inner


def static_values(structure: Structure) -> Iterator[Any]:
    """What the tree holds that is neither a leaf nor a container."""
    if structure.join is join_static:
        yield structure.data[1]
    for child in structure.children:
        yield from static_values(child)


def children_like(structure: Structure, tree: Any, what: str) -> Sequence[Any]:
    opened = split(tree)
    if opened is not None and opened[0] is structure.join:
        join, data, children = opened
        if join is join_dict and set(data) == set(structure.data):
            return [tree[key] for key in structure.data]
        items = list(children)
        is_alike = (
            data.names == structure.data.names if type(data) is Layout else data == structure.data
        )
        if is_alike and len(items) == len(structure.children):
            return items
    raise _mismatch(structure, tree, what)


def _mismatch(structure: Structure, tree: Any, what: str) -> TypeError:
    found = flatten(tree)[1]
    shown = [unflatten(part, ["*"] * leaf_count(part)) for part in (structure, found)]
    return TypeError(f"{what} differ in structure: {shown[0]!r} and {shown[1]!r}")


def flatten_like(structure: Structure, tree: Any, what: str) -> list[Any]:
    """The leaves of a tree of this structure, whose dicts may be in another order."""
    if structure.join is None or structure.join is join_static:
        if flatten(tree)[1] != structure:
            raise _mismatch(structure, tree, what)
        return [tree] if structure.join is None else []
    pairs = zip(structure.children, children_like(structure, tree, what), strict=True)
    return [leaf for child, item in pairs for leaf in flatten_like(child, item, what)]


def spread(prefix: Any, structure: Structure, what: str) -> list[Any]:
    """One value for each leaf, from a tree whose own leaves may stand for whole subtrees."""
    if split(prefix) is None:
        return [prefix] * leaf_count(structure)
    pairs = zip(structure.children, children_like(structure, prefix, what), strict=True)
    return [value for child, item in pairs for value in spread(item, child, what)]


def tree_leaves(tree: Any) -> list[Any]:
    """The arrays and numbers in nested tuples, lists, dicts and dataclasses."""
    return flatten(tree)[0]


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """A tree of `function(leaf, *other_leaves)`, over trees of one structure."""
    leaves, structure = flatten(tree)
    columns = [flatten_like(structure, other, "tree_map: the trees") for other in others]
    return unflatten(structure, [function(*row) for row in zip(leaves, *columns, strict=True)])
