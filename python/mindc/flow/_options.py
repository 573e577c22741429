"""How a kernel or a model is compiled."""

from dataclasses import dataclass
from typing import Any, TypedDict

from mindc import _core


class OptionArguments(TypedDict, total=False):
    """The keywords that make an `Options`."""

    opt_level: int
    enable_fusion: bool
    num_threads: int | None
    target: str
    fast_math: bool
    check_nans: bool


def check_thread_count(count: object) -> None:
    if not isinstance(count, int) or not 1 <= count <= _core.max_threads:
        raise ValueError(
            f"the thread count is {count!r}, but must be from 1 to {_core.max_threads}"
        )


@dataclass(frozen=True)
class Options:
    """How a kernel or a model is compiled. Read a field as an attribute or as a key."""

    opt_level: int = 2
    enable_fusion: bool = True
    num_threads: int | None = None
    target: str = "cpu"
    fast_math: bool = False
    check_nans: bool = False

    def __post_init__(self) -> None:
        if type(self.opt_level) is not int or not 0 <= self.opt_level <= 3:
            raise ValueError(f"opt_level is {self.opt_level!r}, but must be 0, 1, 2 or 3")
        for name in ("enable_fusion", "fast_math", "check_nans"):
            if not isinstance(self[name], bool):
                raise TypeError(f"{name} is {self[name]!r}, but must be True or False")
        if self.num_threads is not None:
            check_thread_count(self.num_threads)
        if self.target not in ("cpu", "cuda"):
            raise ValueError(f"the target is {self.target!r}, but must be 'cpu' or 'cuda'")

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]
