"""How each call gets the inputs that are not among its arguments."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

from mindc import _core


class From(enum.IntEnum):
    """Where an operand comes from, as in python/src/guards.h."""

    PLACE = 0
    LEAF = 1
    CONSTANT = 2


class Formula(NamedTuple):
    """A function of its operands, or with None the only operand. `value` is this call's result.

    A bool is a condition, which later calls must meet too. Anything else is the next leaf.
    """

    function: Callable[..., Any] | None
    operands: tuple[tuple[From, Any], ...]
    value: Any

    @property
    def is_condition(self) -> bool:
        return type(self.value) is bool

    def for_guards(self) -> tuple[Any, ...]:
        expected = self.value if self.is_condition else _core.leaf_key(self.value)
        return self.function, self.operands, expected
