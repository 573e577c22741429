"""Arrays from files, and files that are replaced whole or not at all."""

import os
import weakref
from typing import Any

from mindc import _core
from mindc._errors import FileError
from mindc.flow._array import Bunch
from mindc.flow._dtypes import to_dtype
from mindc.nn._state import PathLike, State

_written: dict[int, set[str]] = {}  # By the identity of a model: the files that it has saved.


def read_arrays(path: PathLike) -> State:
    """All the arrays of a file, by name. One that cannot be read is an error."""
    file = _core.TensorFile.open(os.fsdecode(path), None, {})
    return {name: file.tensor(index) for index, name in enumerate(file.names())}


def read_array(
    path: PathLike,
    name: str | None = None,
    *,
    dtype: Any = None,
    header: bool | None = None,
    row_labels: bool | None = None,
    decimal: str | None = None,
    skip_rows: int = 0,
    skip_empty: bool = False,
    allow_missing: bool = False,
) -> Bunch:
    """An array from an npy, npz, safetensors, CSV or IDX file, gzipped or not.

    name: picks one where the file has several.
    dtype: by default the file's own, or float32 for CSV. No integer is ever rounded to fit it.

    The rest are for a CSV file that has two meanings, and its error says which to give.
    header, row_labels: whether the first row and the first column are names, and not data.
    decimal: "." or ",". The other one may then group thousands.
    skip_rows: how many lines to pass over first.
    skip_empty: leaves out empty rows, and empty columns at the end.
    allow_missing: reads empty cells, and words such as NA, as nan.
    """
    given = {
        "header": header,
        "row_labels": row_labels,
        "decimal": decimal,
        "skip_rows": skip_rows,
        "skip_empty": skip_empty,
        "allow_missing": allow_missing,
    }
    options = {option: str(value).lower() for option, value in given.items() if value is not None}
    source = os.fsdecode(path)
    file = _core.TensorFile.open(source, None if dtype is None else to_dtype(dtype), options)
    _core.note_source(source)
    names = file.names()
    if name is None and len(names) == 1:
        return file.tensor(0)
    if name is None or name not in names:
        problem = "needs a name" if name is None else f"has no array {name!r}"
        raise ValueError(f"{source} {problem}; its arrays are {names}")
    return file.tensor(names.index(name))


def check_arrays_path(path: PathLike) -> None:
    """Fails now where `write_arrays` later surely would."""
    _core.check_output(os.fsdecode(path), "weights", [".safetensors", ".npz"])


def write_arrays(path: PathLike, arrays: State) -> None:
    """As npz if the path ends so, and otherwise as safetensors."""
    check_arrays_path(path)
    _core.write_arrays(os.fsdecode(path), arrays)


def check_chart_path(path: PathLike) -> None:
    """Fails now where `write_chart` later surely would."""
    _core.check_output(os.fsdecode(path), "a chart", [".svg"])
    refuse_source(path, "choose another name")


def write_chart(path: PathLike, svg: str) -> None:
    check_chart_path(path)
    _core.write_text(os.fsdecode(path), svg)


def note_source(path: PathLike) -> None:
    _core.note_source(os.fsdecode(path))


def refuse_source(path: PathLike, hint: str) -> None:
    """Fails if this process has read a model, its weights or its data from the file."""
    if _core.is_source(os.fsdecode(path)):
        raise FileError(f"a model or its data was read from {os.fsdecode(path)}; {hint}")


def write_weights(path: PathLike, arrays: State, writer: object, overwrite: bool) -> None:
    """A file that has been read is replaced only by the model that wrote it, or on request."""
    real = os.path.realpath(path)
    if id(writer) not in _written:
        _written[id(writer)] = set()
        weakref.finalize(writer, _written.pop, id(writer))
    if not overwrite and real not in _written[id(writer)]:
        refuse_source(path, "choose another name, or pass overwrite=True")
    write_arrays(path, arrays)
    _written[id(writer)].add(real)
