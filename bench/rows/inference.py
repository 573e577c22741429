"""ONNX models, against ONNX Runtime."""

import os
import runpy
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import mindc
import numpy as np
import peers
from harness import THREADS, Case, Result, check, interleave, random_array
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


def compare(row: int, name: str, path: Path, inputs: dict[str, Any], target: float) -> list[Result]:
    session = peers.onnx_session(str(path))
    ordered = [inputs[declared.name] for declared in session.get_inputs()]
    ours = partial(mindc.load(path), *ordered)
    return Case(row, name, ours, {"ONNX Runtime": partial(session.run, None, inputs)}, target).run()


def mlp(row: int, batch: int, target: float) -> list[Result]:
    with small_mlp(batch) as path:
        inputs = {"x": random_array(batch, 64)}
        return compare(row, f"MLP 64-64-23, batch {batch}", path, inputs, target)


def pretrained() -> Iterable[Result]:
    from huggingface_hub import hf_hub_download

    networks = runpy.run_path(str(Path(__file__).parents[2] / "tests/onnx/torch_networks.py"))
    with tempfile.TemporaryDirectory() as folder:
        image = random_array(1, 3, 224, 224)
        resnet = networks["pretrained_resnet18"]()
        path = networks["export"](resnet, image.shape, Path(folder) / "resnet18.onnx", [])
        yield from compare(18, "ResNet-18, batch 1", path, {"x": image}, 1.0)
    tokens = np.random.default_rng(0).integers(1000, 30_000, (1, 128))
    inputs = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    yield from compare(18, "MiniLM-L6, 128 tokens", path, inputs, 1.0)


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
        check("row 19", np.load(mine), np.load(theirs), 1e-4)
        seconds = interleave({name: partial(spawn, command) for name, command in commands.items()})
    peer = "Python with ONNX Runtime"
    yield Result(
        *(19, "new process to first result", seconds["mindc"], peer, seconds["peer"], 50),
        variants={FAST_MATH: seconds[FAST_MATH]},
    )
    yield Result(19, "its peak memory", peaks["mindc"], peer, peaks["peer"], 8, "B")


ROWS = {
    "13": partial(mlp, 13, 1, 6),
    "15": partial(mlp, 15, 4096, 1.1),
    "18": pretrained,
    "19": start_up,
}
