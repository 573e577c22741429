"""The frequencies of rotary embeddings. All the maths is mindc's, so no C library can change it."""

import math
from typing import Any

from mindc import flow
from mindc.llm._config import Rope

SCALINGS = ("default", "linear", "llama3", "yarn")


def _log(x: float) -> float:
    return float(flow.log(flow.full((), x, flow.float64)))


def _scaled_share(rope: Rope, pairs: Any, frequencies: Any) -> Any:
    """How much of the factor applies to each pair, from 0 to 1."""
    if rope.scaling == "llama3":
        turns = frequencies * (rope.original_context / math.tau)
        return flow.clamp((rope.fast - turns) / (rope.fast - rope.slow), 0, 1)
    if rope.scaling == "yarn":
        first, last = (
            rope.features * _log(rope.original_context / (turns * math.tau)) / 2 / _log(rope.theta)
            for turns in (rope.fast, rope.slow)
        )
        if rope.truncates:
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, rope.features - 1)
        return flow.clamp((pairs - first) / (last - first or 0.001), 0, 1)
    return 1.0 if rope.scaling == "linear" else 0.0


def frequencies(rope: Rope) -> Any:
    pairs = flow.arange(rope.features // 2, dtype=flow.float64)
    plain = flow.exp(pairs * (-2 * _log(rope.theta) / rope.features))
    share = _scaled_share(rope, pairs, plain)
    return (plain * (1 - share + share / rope.factor)).astype(flow.float32)


def amplitude(rope: Rope) -> float:
    if rope.amplitude is not None:
        return rope.amplitude
    return 0.1 * _log(rope.factor) + 1 if rope.scaling == "yarn" and rope.factor > 1 else 1.0
