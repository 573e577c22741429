"""Kernels that trace again when a layer's mode, setting or array is replaced."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar

from mindc import flow


class Watched:
    """An object whose attributes compiled code depends on."""

    # Counts the assignments to all of them. While it stands still, no call looks for changes.
    assignments: ClassVar[int] = 0

    def __setattr__(self, name: str, value: Any) -> None:
        Watched.assignments += 1
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        Watched.assignments += 1
        super().__delattr__(name)


def _settings(value: Any, seen: dict[int, Any]) -> Iterator[Hashable]:
    if value is None or isinstance(value, bool | int | float | str | frozenset):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _settings(item, seen)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield name
            yield from _settings(item, seen)
    else:
        yield id(value)
        is_new = id(value) not in seen
        seen[id(value)] = value
        if is_new and isinstance(value, Watched):
            yield from _settings(vars(value), seen)


class WatchingKernel:
    """A compiled function that follows the attributes of some objects."""

    def __init__(
        self, function: Callable[..., Any], *watched: Any, fast_math: bool = False
    ) -> None:
        self.kernel = flow.kernel(function, fast_math=fast_math)
        self._watched = watched
        self._assignments = -1
        self._settings: list[Hashable] = []
        self._alive: dict[int, Any] = {}  # So that no identity among the settings is reused.

    def _read_settings(self) -> bool:
        """Whether they have changed."""
        if self._assignments == Watched.assignments:
            return False
        self._assignments = Watched.assignments
        alive: dict[int, Any] = {}
        before, self._settings = self._settings, list(_settings(self._watched, alive))
        self._alive = alive
        return before != self._settings

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._read_settings():
            self.kernel.clear_cache()
        result = self.kernel(*args, **kwargs)
        # What the traced code itself assigned is no reason to trace again.
        self._read_settings()
        return result
