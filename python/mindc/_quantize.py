"""Models with their weights in 4, 8 or 16 bits."""

import operator
import os
import sys
import warnings
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from mindc._errors import Error
from mindc._model import Model, PathLike, arrays_for, load
from mindc.flow._array import Bunch, to_bunch
from mindc.flow._dtypes import is_float
from mindc.flow._kernel import Kernel
from mindc.nn import Module

_FORMATS = "int8", "int4", "bf16"
_SAMPLE_EXTENT = 9


class OutputError(NamedTuple):
    """`relative` is the length of the difference, over that of the original output."""

    cosine: float
    relative: float


class QuantizationReport(NamedTuple):
    """What `quantize` did. The bytes are those of all the model's constants."""

    weights: int
    bytes_before: int
    bytes_after: int
    errors: dict[str, OutputError]

    def __str__(self) -> str:
        before, after = self.bytes_before / 2**20, self.bytes_after / 2**20
        text = f"{self.weights} weights changed; {before:.3g} MiB to {after:.3g} MiB"
        if not self.errors:
            return text
        name, (cosine, relative) = max(self.errors.items(), key=lambda item: item[1].relative)
        return f"{text}; the largest error is {relative:.2%} in {name}, with cosine {cosine:.5f}"


class QuantizedModel(Model):
    """A model from `quantize`, with its `report`."""

    report: QuantizationReport


def _random_inputs(model: Model) -> list[Bunch]:
    random = np.random.default_rng(0)
    arrays = []
    for spec in model.inputs:
        shape = [n if isinstance(n, int) else _SAMPLE_EXTENT for n in spec.shape]
        low = -1 if is_float(spec.dtype) else 0
        values = random.uniform(low, 1, shape)
        arrays.append(to_bunch(values if low else np.round(values), spec.dtype))
    return arrays


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        print(f"quantising: {done / max(total, 1):.0%}", end="\r", file=sys.stderr)


def quantize(
    model: Model | PathLike | Kernel | Module,
    to: Literal["int8", "int4", "bf16"] = "int8",
    *,
    block: int | None = None,
    example: Any = None,
    verbose: bool = True,
) -> QuantizedModel:
    """The model with narrow weights, as `mindc quantize` makes it. It needs no calibration.

    block: the weights for each scale; by default 128 for int8, and 32 for int4.
    example: an input, or a tuple or dict of them, on which the error is measured. By default they
        are random. A kernel or a module needs one, and is exported for its shapes; export it
        yourself to leave axes open.
    verbose: shows the progress and the report on standard error.
    """
    if to not in _FORMATS:
        raise ValueError(f"to is {to!r}, but should be one of: {', '.join(_FORMATS)}")
    args = example if isinstance(example, tuple) else () if example is None else (example,)
    if isinstance(model, str | bytes | os.PathLike):
        model = load(model)
    elif isinstance(model, Kernel | Module):
        if example is None:
            raise TypeError("to quantise a kernel or a module, give its inputs as example=")
        is_named = isinstance(model, Kernel) and isinstance(example, Mapping)
        model = model.export(**example) if is_named else model.export(*args)
    elif not isinstance(model, Model):
        raise TypeError(f"quantize takes a model, a path, a kernel or a module, not {model!r}")
    inputs = _random_inputs(model) if example is None else arrays_for(model, args, {})
    core, weights, before, after, conditions = model._model.quantize(
        _FORMATS.index(to),
        0 if block is None else operator.index(block),
        _show_progress if verbose else lambda *_: None,
    )
    if conditions:
        warnings.warn(f"the quantised model needs {conditions}", stacklevel=2)
    try:
        errors = model._running().compare_outputs(core, inputs)
    except Error as error:
        if example is not None:
            raise
        warnings.warn(f"random inputs do not fit, so give example=: {error}", stacklevel=2)
        errors = []
    result = QuantizedModel(core, model.options)
    result.report = QuantizationReport(
        weights, before, after, {name: OutputError(a, b) for name, a, b in errors}
    )
    if verbose:
        print(result.report, file=sys.stderr)
    return result
