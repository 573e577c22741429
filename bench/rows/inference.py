"""A small ONNX model, against ONNX Runtime."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import mindc
import numpy as np
import peers
from harness import THREADS, Case, Result, Work, check, interleave, leaves, random_array
from variants import FAST_MATH

ONNX_RUNTIME_SCRIPT = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
numpy.save(sys.argv[3], session.run(None, {"x": numpy.load(sys.argv[2])})[0])
"""


@contextmanager
def small_mlp(batch: int) -> Iterator[Path]:
    """A 64-64-23 MLP, in a temporary folder."""
    import onnx
    from onnx import helper, numpy_helper

    shapes = {"w1": (64, 64), "b1": (64,), "w2": (64, 23), "b2": (23,)}
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["x", "w1", "b1"], ["sum"]),
            helper.make_node("Relu", ["sum"], ["hidden"]),
            helper.make_node("Gemm", ["hidden", "w2", "b2"], ["y"]),
        ],
        "mlp",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [batch, 64])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [batch, 23])],
        [numpy_helper.from_array(random_array(*s, scale=0.1), name) for name, s in shapes.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "mlp.onnx"
        onnx.save(model, path)
        yield path


def compare(
    name: str,
    path: Path,
    inputs: dict[str, Any],
    tolerance: float = 1e-4,
    *,
    openvino: bool = False,
    summary: Callable[[Any], Any] = leaves,
) -> list[Result]:
    session = peers.onnx_session(str(path))
    inputs = {declared.name: inputs[declared.name] for declared in session.get_inputs()}
    ours = partial(mindc.load(path), *inputs.values())
    others: dict[str, Work] = {"ONNX Runtime": partial(session.run, None, inputs)}
    if openvino:
        others["OpenVINO"] = peers.openvino_call(str(path), inputs)
    return Case(
        name, ours, others, tolerance=tolerance, reports_every_peer=True, summary=summary
    ).run()


def mlp() -> Iterable[Result]:
    for batch in 1, 4096:
        with small_mlp(batch) as path:
            yield from compare(f"MLP 64-64-23, batch {batch}", path, {"x": random_array(batch, 64)})


def peak_bytes(command: list[Any]) -> int:
    """Through GNU time, because a direct child would inherit this process's own peak."""
    timed = subprocess.run(["time", "--format=%M", *command], capture_output=True, check=True)
    return 1024 * int(timed.stderr.split()[-1])


def start_up() -> Iterable[Result]:
    if THREADS > 1:
        return
    with small_mlp(1) as path:
        executable, x, mine, theirs = (
            path.with_name(n) for n in ("mlp", "x.npy", "a.npy", "b.npy")
        )
        fast = path.with_name("fast")
        mindc.load(path).build(executable)
        mindc.load(path, fast_math=True).build(fast)
        np.save(x, random_array(1, 64))
        commands: dict[str, list[Any]] = {
            "mindc": [executable, "--input", x, "--save", mine],
            FAST_MATH: [fast, "--input", x, "--save", fast.with_suffix(".npy")],
            "peer": [sys.executable, "-c", ONNX_RUNTIME_SCRIPT, path, x, theirs],
        }

        def spawn(command: list[Any]) -> None:
            os.waitpid(os.posix_spawn(command[0], command, os.environ), 0)

        peaks = {
            name: statistics.median(peak_bytes(command) for _ in range(3))
            for name, command in commands.items()
        }
        check("a new process", np.load(mine), np.load(theirs), 1e-4)
        seconds = interleave({name: partial(spawn, command) for name, command in commands.items()})
    peer = "Python with ONNX Runtime"
    yield Result(
        *("new process to first result", seconds["mindc"], peer, seconds["peer"]),
        variants={FAST_MATH: seconds[FAST_MATH]},
    )
    yield Result("its peak memory", peaks["mindc"], peer, peaks["peer"], "B")


ROWS = {"mlp": mlp, "start-up": start_up}
