"""Times both sides by CUDA events on the stream that they share, with their data on the device."""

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
CALLS = 20  # In each round.


@functools.cache
def has_gpu() -> bool:
    machine = subprocess.check_output([ROOT / "build/bin/mindc", "info", "--json"])
    gpu = json.loads(machine)["gpu"]
    print(f"The GPU is {gpu}", file=sys.stderr)
    return not gpu.startswith("none")


def seconds_on_gpu(work: Callable[[], Any]) -> float:
    import torch

    event: Any = torch.cuda.Event
    start, end = event(enable_timing=True), event(enable_timing=True)
    start.record()
    for _ in range(CALLS):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e-3 / CALLS


def side_by_side(ours: Callable[[], Any], peer: Callable[[], Any]) -> tuple[float, float]:
    """The medians. The first round only warms up."""
    rounds = [(seconds_on_gpu(ours), seconds_on_gpu(peer)) for _ in range(ROUNDS + 1)][1:]
    return statistics.median(r[0] for r in rounds), statistics.median(r[1] for r in rounds)
