"""Programs that import onnxruntime, on that and on mindc.onnxruntime."""

import os
import runpy
from collections.abc import Iterable

import numpy as np
from harness import THREADS, Result
from pretrained import ROOT

ROUNDS = 5


def applications() -> Iterable[Result]:
    # They leave the number of threads to the runtime, and ONNX Runtime takes every CPU.
    if os.cpu_count() != THREADS:
        return
    programs = runpy.run_path(str(ROOT / "tests/onnx/applications.py"))
    for name in programs["APPLICATIONS"]:
        rounds = [[programs["run"](name, x)[1] for x in (True, False)] for _ in range(ROUNDS)]
        ours, theirs = np.median(rounds, axis=0)
        yield Result(name, ours, "ONNX Runtime", theirs)


ROWS = {"applications": applications}
