"""The inference engines: from C++ against Eigen, and from Python against ONNX Runtime."""

import functools
import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import mindc
import peers
from harness import THREADS, Case, Result, random_array
from report import duration
from variants import FAST_MATH

from rows.inference import small_mlp

ROOT = Path(__file__).resolve().parents[2]
PERCENTILES = {"p50": "p50", "p99": "p99", "p999": "p99.9"}


@functools.cache
def program() -> Path:
    """bench/engines.cc, compiled as a user of Eigen would."""
    source, built = ROOT / "bench/engines.cc", ROOT / "build/bench_engines"
    sources = [source, *(ROOT / "include/mind").iterdir()]
    if not built.exists() or built.stat().st_mtime < max(s.stat().st_mtime for s in sources):
        library = ROOT / "build/lib"
        compiler = [os.environ.get("CXX", "g++"), "-std=c++20", "-O3", "-march=native", "-DNDEBUG"]
        compiler.append("-Wno-aggressive-loop-optimizations")  # g++ 12 says it of Eigen.
        includes = [f"-I{ROOT}/include", "-isystem", "/usr/include/eigen3"]
        links = [f"-L{library}", f"-Wl,-rpath,{library}", "-lmind", "-pthread"]
        subprocess.run([*compiler, *includes, source, *links, "-o", built], check=True)
    return built


def measure(*arguments: str) -> dict[str, float]:
    lines = subprocess.check_output([program(), *arguments], text=True).splitlines()
    return {name: float(value) for name, value in map(str.split, lines)}


def spread(figures: dict[str, float], name: str) -> str:
    return ", ".join(
        f"{shown} {duration(figures[f'{name}_{key}'])}" for key, shown in PERCENTILES.items()
    )


def against_eigen() -> Iterator[Result]:
    if THREADS > 1:
        return
    figures = measure()
    for name, work in ("mlp", "MLP 64-64-23"), ("lstm", "a step of a 32-unit LSTM"):
        yield Result(
            *(f"{work}, from C++", figures[f"{name}_ours"], "Eigen", figures[f"{name}_eigen"]),
            remark=f"timed singly: {spread(figures, name)}",
            variants={FAST_MATH: figures[f"{name}_fast"]},
        )


def from_python() -> Iterator[Result]:
    """The small MLP on one sample and on a batch, through the engine that is made for each."""
    with small_mlp(1) as one, small_mlp(4096) as many:
        infer = mindc.ExtremeEngine(one).infer
        infer_batch = mindc.ParallelInferenceEngine(one).infer_batch
        for name, ours, path, batch in [
            ("ExtremeEngine", infer, one, 1),
            ("ParallelInferenceEngine", infer_batch, many, 4096),
        ]:
            x = random_array(batch, 64)
            peer = {"ONNX Runtime": partial(peers.onnx_session(str(path)).run, None, {"x": x})}
            yield from Case(f"MLP, batch {batch}, {name}", partial(ours, x), peer).run()


def actors() -> Iterator[Result]:
    """The time for each request at the throughput reached, beside that of a lone caller."""
    figures = measure("actors")
    alone = 1 / figures["alone_rate"]
    for name, load in [
        ("alone", "1 caller that waits"),
        ("waiting", "16 callers that wait"),
        ("flooding", "16 callers that never wait"),
    ]:
        seconds, latency = 1 / figures[f"{name}_rate"], f"latency {spread(figures, name)}"
        yield Result(load, seconds, "1 caller", alone, remark=latency)


ROWS = {"eigen": against_eigen, "engines": from_python, "actors": actors}
