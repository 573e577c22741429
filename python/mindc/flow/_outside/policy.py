"""Whose code is followed, and what cannot be followed at all."""

import datetime
import enum
import functools
import os
import random
import sys
from types import FrameType, FunctionType, ModuleType
from typing import Any

from mindc._errors import TracingError
from mindc.flow._outside.mentions import instructions_of
from mindc.flow._trace import is_tracing


class Role(enum.IntEnum):
    """What a function's frames get, as in python/src/observer.cc."""

    OWN = 0  # Nothing, though what it calls may be followed.
    FOLLOWED = 1  # What its code names is watched.
    REFLECTIVE = 2  # So is every attribute of the objects that it handles.
    LIBRARY = 3  # Its arguments are watched whole. Its own state is taken not to matter.
    MUTED = 4  # Nothing, and neither does what it calls: it reports, imports or debugs.


class Unwatched:
    """A base for the package's own caches. Guards check which object it is, and nothing in it."""

    __slots__ = ()


class UnfollowableError(TracingError):
    """The function uses something whose next value no guard could know."""


_LIBRARIES = "numpy scipy pandas torch jax jaxlib ml_dtypes sklearn sympy numba h5py PIL cv2 mpi4py"
_MUTED = (
    "logging warnings _py_warnings importlib _frozen_importlib _frozen_importlib_external zipimport"
    " linecache traceback inspect re typing abc weakref _weakrefset sys builtins pdb bdb"
    " doctest cProfile coverage debugpy pydevd _pydevd_bundle IPython ipykernel pytest _pytest tqdm"
    " rich loguru"
)
_ROLES = dict.fromkeys(_LIBRARIES.split(), Role.LIBRARY) | dict.fromkeys(_MUTED.split(), Role.MUTED)
_IMMUTABLE_TYPE = 1 << 8
_STANDARD_FOLDER = os.path.dirname(os.__file__)


@functools.lru_cache(maxsize=4096)
def role_of(module: object) -> Role:
    """By a module's name."""
    name = module if isinstance(module, str) else ""
    top = name.partition(".")[0]
    if top == "mindc":
        return Role.FOLLOWED if name.startswith("mindc.nn") else Role.OWN
    if top in sys.stdlib_module_names:
        file = getattr(sys.modules.get(top), "__file__", None) or _STANDARD_FOLDER
        if not file.startswith(_STANDARD_FOLDER):
            return Role.FOLLOWED
        return _ROLES.get(top, Role.LIBRARY)
    return _ROLES.get(top, Role.FOLLOWED)


def role_of_class(kind: type) -> Role:
    """A class that was made by `exec` or by a factory names a standard module as its own."""
    module = kind.__module__
    if is_standard(module) and not is_written_in_c(kind):
        is_there = hasattr(sys.modules.get(module), kind.__qualname__.partition(".")[0])
        return role_of(module) if is_there else Role.FOLLOWED
    return role_of(module)


def is_written_in_c(kind: type) -> bool:
    return bool(kind.__flags__ & _IMMUTABLE_TYPE)


def is_package(module: object) -> bool:
    """Whether it is part of mindc, whose globals and functions stay as they are."""
    return isinstance(module, str) and module.partition(".")[0] == "mindc"


def is_standard(module: object) -> bool:
    return str(module).partition(".")[0] in sys.stdlib_module_names


_DRAW = (
    "draws random numbers that compiled code cannot draw again",
    "use flow.randn, flow.random_uniform or flow.dropout, or pass the numbers as an argument",
)
_CLOCK = "reads the clock", "read it outside, and pass the time as an argument"
_FILE = "uses a file or the operating system", "do that outside, and pass or return the values"
_ITERATOR = "takes items from an outside iterator", "call next outside, and pass the item"
THREAD = "hands work to another thread or process", "call the function directly"

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime")
_HARMLESS_POSIX = ("fspath", "getpid", "cpu_count", "sched_getaffinity", "_path_")
_TORCH_DRAWS = (
    *("rand", "normal", "uniform", "bernoulli", "multinomial", "poisson", "binomial", "cauchy"),
    *("exponential", "geometric", "log_normal", "_standard_gamma", "_sample_dirichlet"),
)
_GLOBAL_GENERATOR = ("seed", "ranf", "sample", "set_bit_generator", "get_bit_generator")
_CONCURRENT = frozenset(["concurrent", "multiprocessing", "subprocess", "asyncio", "queue"])

Reason = tuple[str, str]


def seeds_a_random_state(frame: FrameType | None) -> bool:
    """`RandomState(7)` asks the system for a seed too, and then discards it."""
    while frame is not None and role_of(frame.f_globals.get("__name__")) is not Role.FOLLOWED:
        frame = frame.f_back
    if frame is None or "RandomState" not in frame.f_code.co_names:
        return False
    done = [each for each in instructions_of(frame.f_code) if each.offset <= frame.f_lasti]
    last = next(each for each in reversed(done) if each.opname not in ("CALL", "KW_NAMES"))
    return isinstance({**frame.f_globals, **frame.f_locals}.get(last.argval, last.argval), int)


def builtin_reason(function: Any, caller: FrameType) -> Reason | None:
    """Why a function that is written in C cannot be followed."""
    name, owner = function.__name__, function.__self__
    module = owner.__name__ if isinstance(owner, ModuleType) else function.__module__
    if module == "posix" and name in ("urandom", "getrandom"):
        return _DRAW
    if module == "posix":
        return None if name.startswith(_HARMLESS_POSIX) else _FILE
    if module == "time":
        return _CLOCK if name.startswith(_CLOCKS) or name.endswith("time") else None
    if name in ("open", "input", "fromfile", "connect") and module is not None:
        return _FILE
    if module == "_thread" and name.startswith("start_"):
        return THREAD
    if isinstance(owner, type) and issubclass(owner, datetime.date):
        return _CLOCK if name in ("now", "utcnow", "today") else None
    is_torch = (module or type(owner).__module__).startswith("torch")
    if is_torch and draws_in_training(function):
        return _DRAW if caller.f_locals.get("training", True) else None
    return _DRAW if is_torch and name.startswith(_TORCH_DRAWS) else None


def draws_in_training(function: Any) -> bool:
    return "dropout" in function.__name__ or "rrelu" in function.__name__


def is_pickling(function: Any) -> bool:
    module = function.__module__ or type(function.__self__).__module__
    return module == "_pickle" and function.__name__.startswith("dump")


def library_reason(frame: FrameType) -> Reason | None:
    """Why a library's Python function cannot be followed."""
    module = str(frame.f_globals.get("__name__"))
    if module == "random" and frame.f_code.co_qualname == "Random.__init__":
        return _DRAW if frame.f_locals.get("x") is None else None
    return THREAD if module.partition(".")[0] in _CONCURRENT else None


def object_reason(value: Any) -> Reason | None:
    """Why an outside object, or a method of one, cannot be followed."""
    kind = type(value)
    if kind.__name__.endswith(("method", "method-wrapper")):
        owner = getattr(value, "__self__", None)
        return None if owner is None else object_reason(owner)
    name = getattr(value, "__name__", None) if "cython" in kind.__name__ else None
    if name in _GLOBAL_GENERATOR and str(value.__module__).startswith("numpy.random"):
        return _DRAW
    generators = sys.modules.get("numpy.random")
    if issubclass(kind, random.Random) or (
        generators is not None
        and issubclass(
            kind,
            generators.Generator
            | generators.RandomState
            | generators.BitGenerator
            | generators.SeedSequence,
        )
    ):
        return _DRAW
    step = getattr(kind, "__next__", None)
    if step is None or isinstance(step, FunctionType) or value is sys.stdout or value is sys.stderr:
        return None
    return _FILE if hasattr(kind, "fileno") else _ITERATOR


class Tripwire:
    """Stands for an object that cannot be followed. Threads that do not trace get the real one."""

    __slots__ = ("_on_use", "_real")

    def __init__(self, real: Any, on_use: Any) -> None:
        self._real = real
        self._on_use = on_use

    def _used(self) -> Any:
        if is_tracing():
            self._on_use()
        return self._real

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._used(), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._used()(*args, **kwargs)

    def __iter__(self) -> Any:
        return iter(self._used())

    def __next__(self) -> Any:
        return next(self._used())
