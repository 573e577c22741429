"""What can be told of an object's state from its type."""

import collections
import operator
import types
from typing import Any

import numpy as np

from mindc.flow._outside import policy
from mindc.flow._outside.mentions import Mentions
from mindc.flow._outside.place import ABSENT

ATOMS = frozenset(
    [type(None), bool, int, float, complex, str, bytes, range, type(...), type(ABSENT)]
)
_DESCRIPTORS = (types.GetSetDescriptorType, types.MemberDescriptorType)
# Nothing in these can change a result.
INERT = (
    *(np.generic, np.dtype, np.ufunc, type(np.sum), policy.Unwatched, policy.Tripwire),
    *(types.CodeType, types.MethodDescriptorType, types.WrapperDescriptorType, *_DESCRIPTORS),
    type(vars(Mentions)["globals"]),  # A named tuple's field.
)
# Each holds the same objects for as long as it lives.
FROZEN = (frozenset, slice, types.MappingProxyType, operator.attrgetter, operator.itemgetter)
SEQUENCES = (list, tuple, collections.deque)
# Past this length, a container of numbers and strings is compared whole, and none is an input.
_MOST_LOOSE_ATOMS = 64


def dict_descriptor(kind: type) -> Any:
    found = next(
        (vars(base)["__dict__"] for base in kind.__mro__ if "__dict__" in vars(base)), None
    )
    return found if isinstance(found, _DESCRIPTORS) else None


def slots_of(kind: type) -> list[Any]:
    bases = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return [x for base in bases for x in base.values() if type(x) is types.MemberDescriptorType]


def is_plain_class(kind: type) -> bool:
    """Whether all the state of an instance is in its attributes."""
    bases = kind.__mro__[:-1]
    return all(not policy.is_written_in_c(x) or x is types.SimpleNamespace for x in bases)


def is_bulk(contents: Any) -> bool:
    items = contents.values() if type(contents) is dict else contents
    return len(items) > _MOST_LOOSE_ATOMS and _are_constant(items)


def _are_constant(items: Any) -> bool:
    others = set(map(type, items)) - ATOMS
    if others == {tuple}:
        return _are_constant([part for item in items if type(item) is tuple for part in item])
    return all(issubclass(kind, np.number | np.bool_) for kind in others)
