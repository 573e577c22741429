"""Our side of a case, compiled with other options, to be timed in the same rounds."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import mindc
from mindc import flow

FAST_MATH = "fast math"
ONE_THREAD = "one thread"
ARENA = "arena"
MOST_ALIVE = "most alive"


def is_traceable(work: Callable[[], Any]) -> bool:
    """Whether it is one call of a model, a kernel or an array function, in the default mode."""
    if not isinstance(work, partial):
        return False
    if isinstance(work.func, mindc.Model | flow.Kernel):
        return not work.func.options.fast_math
    return getattr(flow, getattr(work.func, "__name__", ""), None) is work.func


def recompiled(work: Any, **options: Any) -> Callable[[], Any]:
    return partial(flow.kernel(work.func, **options), *work.args)


def variants_of(work: Callable[[], Any], threads: int) -> dict[str, Callable[[], Any]]:
    if not is_traceable(work):
        return {}
    if threads == 1:
        return {FAST_MATH: recompiled(work, fast_math=True)}
    return {ONE_THREAD: recompiled(work, num_threads=1)}


def arena_sizes(work: Any) -> dict[str, float]:
    if not is_traceable(work):
        return {}
    plan = flow.kernel(work.func).plan(*work.args)
    if plan.startswith("segment"):  # Its shapes depend on data, and so does its memory.
        return {}
    sizes = re.search(r"arena: (\d+) bytes, of which (\d+)", plan)
    if sizes is None:
        raise AssertionError("the plan does not give the size of its arena")
    return {ARENA: float(sizes[1]), MOST_ALIVE: float(sizes[2])}
