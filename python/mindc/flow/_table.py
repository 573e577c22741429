"""Makes a function of each op in the table. The type of a parameter says how it is converted."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from mindc.flow import _dtypes
from mindc.flow._op import Op, named
from mindc.flow._operands import (
    factors,
    floats,
    indices,
    integers,
    is_list,
    is_number,
    known,
    operands,
    scalar,
    tensor,
    tensors,
    truth,
)
from mindc.flow._random import random_key
from mindc.flow._schema import SCHEMAS, Parameter, Schema
from mindc.flow._trace import Traced, emit, emit_several
from mindc.flow._traced_number import as_operand

_WORDS = {"none": None, "true": True, "false": False}


def default_of(parameter: Parameter) -> Any:
    text = parameter.default
    if text is None:
        return inspect.Parameter.empty
    if parameter.type in ("choice", "padding"):
        return text
    if text in _WORDS or parameter.type == "dtype":
        return _WORDS.get(text, _dtypes.ALL.get(text))
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _bound(schema: Schema, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """One argument for each parameter. A keyword may be any of its names."""
    parameters = schema.parameters
    if parameters[-1].takes_rest and len(args) >= len(parameters) - 1:
        args = (*args[: len(parameters) - 1], args[len(parameters) - 1 :])
    if len(args) > len(parameters):
        raise TypeError(f"{schema.name}() takes at most {len(parameters)} arguments")
    given = dict(enumerate(args))
    for keyword, value in kwargs.items():
        position = next((i for i, each in enumerate(parameters) if keyword in each.names), None)
        if position is None:
            raise TypeError(f"{schema.name}() got an unexpected keyword argument {keyword!r}")
        if position in given:
            raise TypeError(f"{schema.name}() got multiple values for argument {keyword!r}")
        given[position] = value
    for position, parameter in enumerate(parameters):
        if position not in given and parameter.default is None:
            raise TypeError(f"{schema.name}() needs the argument {parameter.names[0]!r}")
        if position not in given or (given[position] is None and parameter.type == "dtype"):
            given[position] = default_of(parameter)
    return [given[position] for position in range(len(parameters))]


def padding_amounts(padding: Any) -> Any:
    """A word as it is, or the amounts before, those after, and whether they came in pairs."""
    if isinstance(padding, str):
        return padding
    amounts = np.atleast_1d(padding)
    if amounts.ndim == 1:
        return amounts, amounts, False
    if amounts.ndim > 2 or amounts.shape[1] not in (1, 2):
        raise ValueError(f"the padding {padding} is not integers, or pairs of them")
    return amounts[:, 0], amounts[:, -1], True


def _parts(items: Any) -> list[Traced]:
    if len(items) == 0:
        raise ValueError("at least one array is needed")
    return factors(*items)


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "tensor": tensor,
    "tensors": _parts,
    "indices": indices,
    "bools": truth,
    "number": known,
    **dict.fromkeys(["ints", "extents", "shape"], integers),
    "bool": bool,
    "dtype": _dtypes.to_dtype,
    "padding": padding_amounts,
}


def _converted(parameter: Parameter, value: Any, model: Traced | None) -> Any:
    """`model` is the op's first array, whose dtype plain numbers take."""
    if parameter.type == "seed":
        return random_key(value)
    if value is None and parameter.default == "none":
        return None
    if parameter.type == "data":
        if model is None:
            return floats(value)
        x = tensor(value)
        is_plain = is_list(value) or is_number(value)
        return tensor(value, model.dtype) if is_plain and x.dtype is not _dtypes.bool_ else x
    if parameter.type == "scalar":
        if model is not None:
            return scalar(value, model)
        wide = _dtypes.float64
        return as_operand(value, wide) if is_number(value) else tensor(value, wide)
    if parameter.type == "choice" and type(value) is bool and len(parameter.choices) == 2:
        return parameter.choices[value]
    return _CONVERTERS.get(parameter.type, lambda same: same)(value)


def _in_one_dtype(values: list[Any], need_floats: bool) -> list[Traced]:
    if len(values) == 1:
        return [(floats if need_floats else tensor)(values[0])]
    return tensors(operands(*values, need_floats=need_floats))


def _stage(schema: Schema, /, *args: Any, **kwargs: Any) -> Any:
    # Most ops in a trace are such calls, and need no binding.
    if schema.has_only_operands and len(args) == len(schema.parameters) and not kwargs:
        return emit(schema.name, *_in_one_dtype([*args], schema.takes("float")))
    pairs = list(zip(schema.parameters, _bound(schema, args, kwargs), strict=True))
    meeting = {
        position: value
        for position, (parameter, value) in enumerate(pairs)
        if parameter.type in ("operand", "float") and not (value is None and parameter.default)
    }
    met = _in_one_dtype([*meeting.values()], schema.takes("float")) if meeting else []
    staged = dict(zip(meeting, met, strict=True))
    for position, (parameter, value) in enumerate(pairs):
        if position not in staged:
            model = staged[0] if position and type(staged[0]) is Traced else None
            staged[position] = _converted(parameter, value, model)
    results = emit_several(schema.name, *[staged[position] for position in range(len(pairs))])
    return tuple(results) if schema.gives_several else results[0]


class TableOp(Op):
    def __init__(self, schema: Schema) -> None:
        function = named(functools.partial(_stage, schema), schema.name)
        super().__init__(function, gives_view=schema.results == ["view"])
        self._schema = schema

    @property
    def __signature__(self) -> inspect.Signature:
        def described(parameter: Parameter) -> inspect.Parameter:
            kinds = inspect.Parameter
            kind = kinds.VAR_POSITIONAL if parameter.takes_rest else kinds.POSITIONAL_OR_KEYWORD
            return inspect.Parameter(parameter.names[0], kind, default=default_of(parameter))

        return inspect.Signature([described(each) for each in self._schema.parameters])


@functools.cache
def table_op(name: str) -> Any:
    """The op as its row alone defines it."""
    return TableOp(SCHEMAS[name])
