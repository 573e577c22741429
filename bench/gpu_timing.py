"""Times both sides' kernels by CUDA events, with their data on the device."""

import functools
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import ROUNDS

ROOT = Path(__file__).resolve().parent.parent
CALLS = 5  # In each round.


@functools.cache
def has_gpu() -> bool:
    machine = subprocess.check_output([ROOT / "build/bin/mindc", "info", "--json"])
    gpu = json.loads(machine)["gpu"]
    print(f"The GPU is {gpu}", file=sys.stderr)
    return not gpu.startswith("none")


def our_seconds(work: Callable[[], Any]) -> float:
    import mindc

    profiler = mindc.Profiler(kernels=True)
    with profiler.section("work"):
        for _ in range(CALLS):
            work()
    kernels = profiler.kernel_profile()["kernels"]
    return float(sum(kernel["total_us"] for kernel in kernels)) * 1e-6 / CALLS


def peer_seconds(work: Callable[[], Any]) -> float:
    import torch

    event: Any = torch.cuda.Event
    start, end = event(enable_timing=True), event(enable_timing=True)
    total = 0.0
    for _ in range(CALLS):
        start.record()
        work()
        end.record()
        end.synchronize()
        total += start.elapsed_time(end) * 1e-3
    return total / CALLS


def side_by_side(ours: Callable[[], Any], peer: Callable[[], Any]) -> tuple[float, float]:
    """The medians. The first round only warms up."""
    rounds = [(our_seconds(ours), peer_seconds(peer)) for _ in range(ROUNDS + 1)][1:]
    return statistics.median(r[0] for r in rounds), statistics.median(r[1] for r in rounds)
