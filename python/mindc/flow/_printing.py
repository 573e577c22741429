"""Printing when compiled code runs, where Python's own `print` acts only while it is traced."""

import contextlib
import re
import string
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from mindc.flow import _tree
from mindc.flow._dtypes import float64
from mindc.flow._followed import run_once
from mindc.flow._operands import tensor
from mindc.flow._trace import Traced, current_trace

# No `repr` shows it as it is, so it can mark where a container's leaves go.
_GAP = "\0"
_is_muted = ContextVar("is_muted", default=False)


@contextlib.contextmanager
def muted() -> Iterator[None]:
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


class _Gap:
    def __repr__(self) -> str:
        return _GAP


def _stage_print(text: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    formatter = string.Formatter()
    texts, specs, count = [""], [], 0
    values: list[Traced] = []
    for literal, field, spec, conversion in formatter.parse(text):
        texts[-1] += literal
        if field is None:
            continue
        if re.match(r"$|[.[]", field):
            field, count = f"{count}{field}", count + 1
        value = formatter.get_field(field, args, kwargs)[0]
        leaves, structure = _tree.flatten(value)
        if not leaves:
            texts[-1] += format(formatter.convert_field(value, conversion), spec or "")
            continue
        first, *rest = repr(_tree.unflatten(structure, [_Gap()] * len(leaves))).split(_GAP)
        texts[-1] += first
        texts += rest
        values += [tensor(x, float64 if isinstance(x, float) else None) for x in leaves]
        specs += [spec or ""] * len(leaves)
    if 0 < count < len(args) or (args and "{" not in text):
        raise ValueError(f"debug_print: {text!r} has too few fields for {len(args)} values")
    trace = current_trace()
    trace.here().print(trace.nodes(values), texts + specs)


def debug_print(text: str, /, *args: Any, **kwargs: Any) -> None:
    """Prints `text.format(*args, **kwargs)` each time that compiled code gets here.

    A format such as `{:8.3f}` applies to each element. Differentiating prints nothing twice.
    """
    if not isinstance(text, str):
        raise TypeError('debug_print takes a format first, as in debug_print("x = {}", x)')
    if not _is_muted.get():
        run_once(_stage_print, text, args, kwargs)
