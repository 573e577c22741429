"""Traced values as text: a placeholder in a report, and elsewhere the elements or an error."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from mindc import _core
from mindc.flow._array import describe
from mindc.flow._outside.operands import is_reported
from mindc.flow._outside.policy import Role, role_of
from mindc.flow._trace import Traced, current_trace, is_tracing

# How the text starts that a report gets for a traced value.
PLACEHOLDER = "Traced("


def is_for_a_report(frame: FrameType | None) -> bool:
    """Whether the text that this frame asks for is only printed, logged or raised."""
    if not is_tracing() or _core.is_inside_hook():
        return True
    entry = current_trace().root._entry_frame
    while frame is not None and frame is not entry:
        role = role_of(frame.f_globals.get("__name__"))
        if role is Role.MUTED or is_reported(frame.f_code, frame.f_lasti):
            return True
        frame = frame.f_back
    return False


def _as_text(convert: Callable[..., str]) -> Callable[..., str]:
    def method(self: Traced, *spec: str) -> str:
        if is_for_a_report(sys._getframe(1)):
            return f"{PLACEHOLDER}{describe(self)})"
        values: Any = self._values("converted to text")
        if self._is_scalar or not isinstance(current_trace().root.example_of(self), type(values)):
            values = values.to_numpy()[() if self._is_scalar else ...]
        return convert(values, *spec)

    return method


def install() -> None:
    for convert in (str, repr, format):
        setattr(Traced, f"__{convert.__name__}__", _as_text(convert))
