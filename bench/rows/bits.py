"""How many results of each library change bits with threads, batch size and instruction set."""

import platform
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import bit_probe
import numpy as np
from harness import THREADS, Result, check
from processes import run_on_threads

# Each library's own switches that hold it to SSE4. ONNX Runtime has none.
OLDER_INSTRUCTIONS = {
    "mindc": {"MIND_ISA": "sse4"},
    "NumPy": {
        "OPENBLAS_CORETYPE": "Nehalem",
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    },
    "PyTorch": {
        "ATEN_CPU_CAPABILITY": "default",
        "ONEDNN_MAX_CPU_ISA": "SSE41",
        "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    },
    "JAX": {"XLA_FLAGS": "--xla_cpu_max_isa=SSE4_2"},
}


def probe(library: str, threads: int, settings: dict[str, str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "results.npz"
        run_on_threads(threads, [sys.executable, bit_probe.__file__, library, path], settings)
        return dict(np.load(path))


def count_changes(library: str) -> dict[str, int]:
    """For each cause, the number of pieces of work in which it changes any bit."""
    usual = probe(library, 1, {})
    singly = {name: both[[1, 1]] for name, both in usual.items()}
    others = {"thread count": probe(library, THREADS, {}), "batch size": singly}
    if library in OLDER_INSTRUCTIONS and platform.machine() == "x86_64":
        others["instruction set"] = probe(library, 1, OLDER_INSTRUCTIONS[library])
    for cause, results in others.items():
        check(f"{library}, {cause}", list(results.values()), list(usual.values()), 1e-4)
    return {
        cause: sum(results[name].tobytes() != usual[name].tobytes() for name in usual)
        for cause, results in others.items()
    }


def changed_bits() -> Iterable[Result]:
    if THREADS == 1:
        return
    counts = {library: count_changes(library) for library in bit_probe.LIBRARIES}
    ours = counts.pop("mindc")
    for library, changes in counts.items():
        for cause, count in changes.items():
            name = f"of {len(bit_probe.INPUTS)} results, those that change with the {cause}"
            yield Result(name, ours[cause], library, count, "count")


ROWS = {"bits": changed_bits}
