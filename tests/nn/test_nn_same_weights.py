"""One hash for the final weights, however the run is spread out or interrupted."""

import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, execute, mindc, slow

JOB = Path(__file__).with_name("training_job.py")
ENV = {"PYTHONPATH": str(ROOT / "build/python"), "MIND_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Shared memory and the loopback interface only.
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1"
MPIRUN += " --mca btl self,vader --mca oob_tcp_if_include lo"


def alone(*options, status=0, **env):
    return execute(sys.executable, JOB, *options, env=ENV | env, status=status)


def on_ranks(count, *options):
    command = [*MPIRUN.split(), "-n", str(count), sys.executable, JOB, *options]
    return subprocess.run(
        command, env=os.environ | ENV, capture_output=True, text=True, timeout=120, check=False
    )


@functools.cache
def expected(shards=4):
    output = alone(f"--shards={shards}").stdout
    assert len(output.split()[0]) == 64
    return output


def test_threads():
    assert alone(MIND_THREADS="2").stdout == expected()


@pytest.mark.parametrize("isa", ["avx2", pytest.param("sse4", marks=slow)])
def test_instruction_sets(isa):
    if isa not in mindc("info").stdout:
        pytest.skip(f"this CPU has no {isa}")
    assert alone(MIND_ISA=isa).stdout == expected()


def test_killed_and_resumed(tmp_path):
    checkpoint = f"--checkpoint={tmp_path / 'run.safetensors'}"
    alone(checkpoint, "--fail=kill", status=-signal.SIGKILL)
    resumed = alone(checkpoint)
    assert "from step 6" in resumed.stderr
    assert resumed.stdout == expected()


@slow
@pytest.mark.parametrize(("ranks", "shards"), [(1, 4), (2, 4), (3, 4), (4, 4), (3, 7)])
def test_ranks(ranks, shards):
    job = on_ranks(ranks, f"--shards={shards}")
    assert job.stdout == expected(shards), job.stderr


@slow
def test_ranks_with_ignored_labels_an_unread_weight_and_16_bits():
    job = on_ranks(3, "--padded")
    assert job.stdout == alone("--padded").stdout != expected(), job.stderr


@slow
def test_ranks_that_accumulate():
    job = on_ranks(2, "--accumulate=2")
    assert job.stdout == alone("--accumulate=2").stdout != expected(), job.stderr


@slow
def test_the_hash_can_tell_shard_counts_apart():
    assert expected(4).split()[0] != expected(7).split()[0]


@slow
@pytest.mark.parametrize("way", ["kill", "raise", "exit"])
def test_a_lost_rank_ends_the_job_which_resumes_on_other_ranks(way, tmp_path):
    checkpoint = f"--checkpoint={tmp_path / 'run.safetensors'}"
    lost = on_ranks(4 if way == "kill" else 2, checkpoint, f"--fail={way}")
    assert lost.returncode != 0 and not lost.stdout.count("[0.")
    resumed = on_ranks(2, checkpoint) if way == "kill" else alone(checkpoint)
    assert "from step 6" in resumed.stderr
    assert resumed.stdout == expected()


@slow
@pytest.mark.parametrize("ranks", [2, 4, 8])
def test_a_rank_sends_under_twice_the_model(ranks):
    sent = float(on_ranks(ranks, "--traffic", "--shards=8").stdout)
    assert sent == pytest.approx(2 * (ranks - 1) / ranks, rel=0.01)


@slow
@pytest.mark.parametrize(
    ("option", "message"),
    [("--shards=1", "2 ranks need shards=2"), ("--fail=weights", "differ in their weights")],
)
def test_a_job_that_cannot_work_is_refused(option, message):
    job = on_ranks(2, option)
    assert job.returncode != 0 and message in job.stderr
