"""Helpers for the tests that drive `mindc`. Import them: `from conftest import run_mind`."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

ROOT = Path(__file__).resolve().parent.parent
MINDC = Path(os.environ.get("MINDC", ROOT / "build/bin/mindc")).resolve()
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
FULL = os.environ.get("MIND_FULL_TESTS") == "1"

# Marks a test that only `./dev test --full` runs.
slow = pytest.mark.skipif(not FULL, reason="set MIND_FULL_TESTS=1")

# Marks a test for the second run of the full tests, in which that library can be imported.
with_transformers = pytest.mark.skipif(
    "MIND_TEST_TRANSFORMERS" not in os.environ, reason="run ./dev test --full"
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=500 if FULL else 30
)
settings.load_profile("seeded")


def execute(*command, status=0, env=None, timeout=600, **options):
    """Runs a program, checks its exit status, and returns the finished process."""
    process = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="surrogateescape",
        timeout=timeout,
        env={**os.environ, **(env or {})},
        check=False,
        **options,
    )
    assert process.returncode == status, f"exit status {process.returncode}\n{process.stderr}"
    return process


def mindc(*arguments, **options):
    """`execute` for mindc."""
    return execute(MINDC, *arguments, **options)


def _prepare(folder, source, inputs):
    """Writes the program and its inputs, and returns the arguments that name them."""
    (folder / "test.mind").write_bytes(source if isinstance(source, bytes) else source.encode())
    arguments = ["test.mind"]
    for number, (name, value) in enumerate((inputs or {}).items()):
        if isinstance(value, np.ndarray | np.generic):
            np.save(folder / f"input{number}.npy", value)
            arguments.append(f"--input={name}=input{number}.npy")
        else:
            arguments.append(f"--input={name}={value}")
    return arguments


def run_mind_named(source, inputs=None, *flags, **options):
    """Runs a program and returns its results by name.

    `inputs` maps names to arrays, or to numbers and lists, which take the input's dtype.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        arguments = _prepare(folder, source, inputs)
        mindc("run", *arguments, *flags, "--save=results.npz", cwd=folder, **options)
        with np.load(folder / "results.npz") as results:
            return dict(results)


def run_mind(source, inputs=None, *flags, **options):
    """Runs a program and returns its result, or a tuple if it has several."""
    results = tuple(run_mind_named(source, inputs, *flags, **options).values())
    return results[0] if len(results) == 1 else results


def mind_output(source, inputs=None, *flags, command="run", **options):
    """Gives a program, as test.mind, to a command, and returns the finished process."""
    with tempfile.TemporaryDirectory() as name:
        return mindc(command, *_prepare(Path(name), source, inputs), *flags, cwd=name, **options)


def mind_error(source, inputs=None, *flags, **options):
    """Returns the messages of a program that must fail with status 1, and not by our own fault."""
    messages = mind_output(source, inputs, *flags, status=1, **options).stderr
    assert "error[E" in messages
    assert "E4999" not in messages, messages
    return messages
