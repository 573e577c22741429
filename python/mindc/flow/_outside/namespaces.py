"""A SimpleNamespace compares and prints itself in C, where no hook sees which attributes count."""

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from mindc.flow._outside.text import is_for_a_report


class Namespace:
    """Stands for a SimpleNamespace, whose dict it shares, and tells when all of that is read."""

    __slots__ = ("__dict__", "__on_read", "__real")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, real: SimpleNamespace, on_read: Callable[[Any], None]) -> None:
        self.__dict__ = vars(real)
        self.__real = real
        self.__on_read = on_read

    def __whole(self) -> SimpleNamespace:
        self.__on_read(self.__real)
        return self.__real

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return SimpleNamespace

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SimpleNamespace) and self.__whole() == other

    def __repr__(self) -> str:
        return repr(self.__real if is_for_a_report(sys._getframe(1)) else self.__whole())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__whole().__reduce__()
