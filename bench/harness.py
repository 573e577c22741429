"""Checks a piece of work against its peers, and then times them all, interleaved."""

import operator
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Work = Callable[[], Any]

THREADS = int(os.environ.get("MIND_THREADS", "1"))
ROUNDS = int(os.environ.get("MIND_BENCH_ROUNDS", "7"))
WITH_VARIANTS = "MIND_BENCH_VARIANTS" in os.environ
SAMPLE_SECONDS = 0.004
SAMPLES_PER_ROUND = 8  # The time that each of the ROUNDS may take, where more samples fit.
FAST_MATH_TOLERANCE = 1e-3
# Every library's workers spin for a while after a call, and would take cores from the next one.
SETTLE_SECONDS = 0.12 if THREADS > 1 else 0.0
# After that pause, every library takes dozens of calls to get its data back into the right caches.
WARM_SECONDS = 0.03 if THREADS > 1 else 0.0


@dataclass
class Result:
    name: str
    ours: float
    peer_name: str
    peer: float
    unit: str = "s"
    flops: float = 0
    threads: int = THREADS
    remark: str = ""  # On our side.
    section: str = ""  # The name that --rows knows it by.
    # What variants.py measured of the same work.
    variants: dict[str, float] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


@dataclass
class Case:
    """One piece of work, and the ways in which other libraries do it."""

    name: str
    ours: Work
    peers: Mapping[str, Work]
    flops: float = 0
    tolerance: float = 1e-4
    # Brings a peer's result to our layout, outside the timing.
    adapters: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    # What is compared of each side's result.
    summary: Callable[[Any], Any] = field(default=lambda result: result)
    # Makes our side under fast math, where variants.py cannot.
    fast_math: Callable[[], Work] | None = None
    # Gives a result for each peer, and not only for the fastest.
    reports_every_peer: bool = False
    has_variants: bool = True

    def run(self) -> list[Result]:
        mine = self.summary(self.ours())
        for name, peer in self.peers.items():
            theirs = self.adapters.get(name, lambda result: result)(peer())
            check(f"{self.name}, against {name}", mine, self.summary(theirs), self.tolerance)
        others, sizes = {}, {}
        if WITH_VARIANTS and self.has_variants:
            from variants import FAST_MATH, arena_sizes, variants_of

            others, sizes = variants_of(self.ours, THREADS), arena_sizes(self.ours)
            if self.fast_math and THREADS == 1:
                others[FAST_MATH] = self.fast_math()
        variant_tolerance = max(FAST_MATH_TOLERANCE, self.tolerance)
        for name, variant in others.items():
            check(f"{self.name}, with {name}", self.summary(variant()), mine, variant_tolerance)
        seconds = interleave({"mindc": self.ours, **self.peers, **others})
        variants = {name: seconds[name] for name in others} | sizes
        fastest = min(self.peers, key=seconds.__getitem__)
        return [
            Result(
                self.name,
                seconds["mindc"],
                name,
                seconds[name],
                flops=self.flops,
                variants=variants,
            )
            for name in (self.peers if self.reports_every_peer else [fastest])
        ]


def leaves(result: Any) -> list[NDArray[np.float64]]:
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in leaves(item)]
    if hasattr(result, "detach"):
        result = result.detach().numpy()
    return [np.asarray(result, dtype=np.float64)]


def check(what: str, ours: Any, theirs: Any, tolerance: float) -> None:
    for mine, expected in zip(leaves(ours), leaves(theirs), strict=True):
        error = np.max(np.abs(mine - expected.reshape(mine.shape)))
        if not error <= tolerance * np.max(np.abs(expected)):
            raise AssertionError(f"{what}: the results differ by {error}")


def time_calls(work: Work, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def calls_per_sample(work: Work) -> int:
    """Also warms the work up."""
    calls = 1
    # Twice, so that one hiccup does not end the search.
    while any(time_calls(work, calls) * calls < SAMPLE_SECONDS for _ in range(2)):
        calls *= 2
    return calls


def warm_up(work: Work, calls: int) -> None:
    end = time.perf_counter() + WARM_SECONDS
    time_calls(work, max(calls // 2, 1))
    while time.perf_counter() < end:
        work()


def interleave(works: Mapping[str, Work]) -> dict[str, float]:
    """The median seconds of one call of each.

    A shared host changes speed from one moment to the next. So each side is measured as a multiple
    of the first side's time in the same round, and quick work gets more rounds.
    """
    calls = {name: calls_per_sample(work) for name, work in works.items()}
    is_quick = {
        name: THREADS > 1 and time_calls(work, 1) < WARM_SECONDS for name, work in works.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in works}
    first = samples[next(iter(works))]
    enough = time.perf_counter() + ROUNDS * len(works) * SAMPLES_PER_ROUND * SAMPLE_SECONDS
    while len(first) < ROUNDS or time.perf_counter() < enough:
        for name, work in works.items():
            time.sleep(SETTLE_SECONDS)
            if calls[name] > 1 or is_quick[name]:
                warm_up(work, calls[name])
            samples[name].append(time_calls(work, calls[name]))
    return {
        name: statistics.median(first) * statistics.median(map(operator.truediv, times, first))
        for name, times in samples.items()
    }


def random_array(*shape: int, seed: int = 0, scale: float = 1.0) -> NDArray[np.float32]:
    """Aligned to 64 bytes, so that no library copies it or loses by where it happens to lie."""
    count = int(np.prod(shape))
    memory = np.empty(count + 16, dtype=np.float32)
    first = -memory.ctypes.data % 64 // 4
    array = memory[first : first + count].reshape(shape)
    array[...] = np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32) * scale
    return array
