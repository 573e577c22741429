"""The compiler's errors, each of which is also the built-in exception that NumPy would raise."""

import os

import numpy as np


class Error(Exception):
    """The base of what the compiler and the runtime raise. `code` is 3001 for E3001."""

    code: int = 0


class CompileError(Error, ValueError):
    """A program or a model file cannot be compiled."""


class TracingError(Error, TypeError):
    """A traced function does something that needs its values, or lets a traced value escape."""


class ShapeError(Error, ValueError):
    """Shapes do not fit, or an argument is out of its range."""


class AxisError(ShapeError, IndexError):
    """An axis that the array does not have."""


class DTypeError(Error, TypeError):
    """Dtypes do not fit."""


class InputError(Error, ValueError, TypeError):
    """A model's input is missing, or has the wrong shape or dtype."""


class BoundsError(Error, IndexError):
    """An index is out of range."""


class AllocationError(Error, MemoryError):
    """Memory ran out."""


class FailedAssertionError(Error, AssertionError):
    """An `assert` of the program failed."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix is singular, or does not suit a function of linear algebra in another way."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file is not there."""


class BackendError(Error, RuntimeError):
    """The machine cannot do what was asked, or mindc itself is at fault."""


class MailboxFullError(Error, TimeoutError):
    """An actor system had no room for a request in time."""


class ShutdownError(Error, RuntimeError):
    """An actor system takes no more requests."""


class MissingExtraError(ModuleNotFoundError):
    """An optional part of the package needs libraries that are not installed."""

    def __init__(self, feature: str, extra: str, missing: list[str]) -> None:
        super().__init__(f"{feature} need {', '.join(missing)}; run: pip install 'mindc[{extra}]'")


_BY_CODE: dict[int, type[Error]] = {
    **dict.fromkeys([2001, 2004, 2005, 2007, 5001], DTypeError),
    **dict.fromkeys([2101, 2103, 4101], ShapeError),
    **dict.fromkeys([4999, 6002, 6008, 6105], BackendError),
    3004: AxisError,
    6001: BoundsError,
    6004: AllocationError,
    6101: FailedAssertionError,
    6102: InputError,
    6103: FileError,
    6201: MailboxFullError,
    6202: ShutdownError,
}


def make_error(code: int, message: str) -> Error:
    kind = _BY_CODE.get(code, ShapeError if code // 1000 == 3 else CompileError)
    if kind is FileError and os.strerror(2) in message:
        kind = MissingFileError
    if "linear algebra: " in message:
        kind = LinAlgError
    error = kind(message)
    error.code = code
    return error
