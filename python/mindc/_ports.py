"""ONNX's strings, maps and sequences, which cross a model's boundary as several tensors."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mindc._errors import InputError
from mindc.flow._array import Bunch

# Code points along a last axis, padded with zeros, which is how NumPy holds strings too.
STRINGS = ".utf32"


class Declared(NamedTuple):
    """An input or an output as the file states it. `keys` name the columns of a ZipMap."""

    name: str
    type: str
    shape: tuple[int | str | None, ...] | None
    keys: list[int | str]


class Declarations(NamedTuple):
    inputs: list[Declared]
    outputs: list[Declared]
    remarks: dict[str, str]
    properties: dict[str, str]


def whole_name(name: str, shape: Sequence[int | str | None]) -> str:
    """The name of the input that this tensor is a part of."""
    name = name.removesuffix(STRINGS)
    owner, _, field = name.rpartition(".")
    return owner if field in ("keys", "values") and f"{owner}.size" in shape else name


def _code_points(name: str, value: Any) -> Any:
    try:
        strings = np.array(value, str, order="C")
    except (ValueError, TypeError) as error:
        raise InputError(f"input {name!r} should be an array of strings: {error}") from None
    return strings[..., None].view(np.uint32)


def taken_apart(name: str, value: Any, parts: Sequence[str]) -> dict[str, Any]:
    """The tensors named `parts`, from the input `name`."""
    values = [value]
    if len(parts) == 2:
        if isinstance(value, list) and len(value) == 1:
            (value,) = value
        if not isinstance(value, Mapping):
            raise InputError(f"input {name!r} should be a dict, not a {type(value).__name__}")
        values = [list(value), list(value.values())]
    return {
        part: _code_points(name, each) if part.endswith(STRINGS) else each
        for part, each in zip(parts, values, strict=True)
    }


def _decoded(name: str, tensor: Bunch) -> Any:
    if not name.endswith(STRINGS):
        return tensor
    points = tensor.to_numpy()
    return points.view(f"U{points.shape[-1]}")[..., 0]


def put_together(
    named: Iterable[tuple[str, Bunch]], outputs: Sequence[Declared] | None
) -> list[Any]:
    """One value for each output. A sequence is a list, and an absent optional value is None."""
    pairs = [(name.removesuffix(STRINGS), _decoded(name, tensor)) for name, tensor in named]
    if outputs is None or [name for name, _ in pairs] == [output.name for output in outputs]:
        return [value for _, value in pairs]
    values = dict(pairs)
    whole = {output.name for output in outputs}

    def gathered(output: Declared) -> Any:
        if output.name in values:
            return values[output.name]
        if f"{output.name}.keys" in values:
            columns = (values[f"{output.name}.{field}"].tolist() for field in ("keys", "values"))
            return dict(zip(*columns, strict=True))
        items = [
            x for name, x in pairs if name.rpartition(".")[0] == output.name and name not in whole
        ]
        return None if not items and output.type.startswith("optional") else items

    return [gathered(output) for output in outputs]
