"""Libraries size their thread pools when they are imported, so each count needs a new process."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


def run_on_threads(
    threads: int, command: Sequence[str | Path], settings: Mapping[str, str]
) -> None:
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    for variable in ("MIND", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMEXPR_NUM", "NUMBA_NUM"):
        environment[f"{variable}_THREADS"] = str(threads)
    # These would hold OpenBLAS to the kernels of an older CPU.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        environment.pop(variable, None)
    cpus = sorted(os.sched_getaffinity(0))[:threads]
    subprocess.run(
        command,
        env=environment | dict(settings),
        check=True,
        # JAX has no setting for its thread count, but follows the affinity mask.
        preexec_fn=lambda: os.sched_setaffinity(0, cpus),
    )
