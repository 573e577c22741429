"""Turns tokens' bytes into text as they come."""

import codecs
from collections.abc import Sequence


class TextStream:
    """It holds back a part of a character, and whatever may turn out to start a stop string."""

    def __init__(self, stops: Sequence[str] = (), drops_first_space: bool = False) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stops, self._drops_space = stops, drops_first_space
        self._held = ""
        self.has_stopped = False

    def add(self, piece: bytes, is_last: bool = False) -> str:
        if self._drops_space and piece:
            piece, self._drops_space = piece.removeprefix(b" "), False
        text = self._held + self._decoder.decode(piece, is_last)
        found = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        if found:
            self.has_stopped = True
            return text[: min(found)[1]]
        may_stop = (
            at
            for at in range(0 if is_last else len(text))
            if any(stop.startswith(text[at:]) for stop in self._stops)
        )
        end = next(may_stop, len(text))
        self._held = text[end:]
        return text[:end]
