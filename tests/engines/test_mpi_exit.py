"""However one rank exits, the job ends."""

import os
import subprocess
import sys

import pytest
from conftest import slow
from mindc.nn import _mpi

# Shared memory and the loopback interface only.
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1"
MPIRUN += " --mca btl self,vader --mca oob_tcp_if_include lo"

JOB = """
import sys, time
import numpy as np
from mindc import nn

model = nn.Linear(2, 1)
step = nn.TrainStep(model, nn.mse_loss, nn.SGD(model, 0.1), shards=3)
for number in range(3):
    if number == {steps} and nn.rank() == 1:
        {leave}
    step(np.ones((6, 2), "f4"), np.ones((6, 1), "f4"))
{rest}
"""


def on_three_ranks(**parts):
    command = [*MPIRUN.split(), "-n", "3", sys.executable, "-c", JOB.format(**parts)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


@slow
@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("leave", ["sys.exit()", "raise SystemExit(3)"])
def test_a_rank_that_leaves_early_ends_the_job(leave, steps):
    job = on_three_ranks(steps=steps, leave=leave, rest="")
    assert job.returncode != 0 and "rank 1 has exited" in job.stderr


@slow
def test_a_failing_exit_ends_the_job_whatever_the_others_do():
    rest = "sys.exit(7) if nn.rank() == 1 else time.sleep(999)"
    assert on_three_ranks(steps=9, leave="pass", rest=rest).returncode == 7


@slow
def test_a_caught_or_timely_exit_ends_nothing():
    leave = "import contextlib\n        with contextlib.suppress(SystemExit): sys.exit(2)"
    job = on_three_ranks(
        steps=1, leave=leave, rest="nn.rank() and sys.exit()\ntime.sleep(1); print('done')"
    )
    assert (job.returncode, job.stdout) == (0, "done\n")


def test_a_launch_through_a_pmi_port_is_detected(monkeypatch):
    monkeypatch.setattr(os, "environ", {"PMI_PORT": "localhost:1", "PMI_ID": "0"})
    assert _mpi._may_have_company()
    monkeypatch.setattr(os, "environ", {})
    assert not _mpi._may_have_company()
