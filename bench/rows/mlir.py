"""Executables built with --mlir-opt against those of the default path: build time and speed."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness import ROUNDS, THREADS, Result

ROOT = Path(__file__).resolve().parents[2]
MINDC = ROOT / "build/bin/mindc"
DEFAULT = "default path"
CHEAP = "(a + b) * c - d"
HEAVY = "exp(a * b) / (exp(c) + d)"
SECONDS_PER_RUN = 0.02


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def model_of(expression: str, *shape: int) -> str:
    parameters = ", ".join(f"{name}: Tensor<f32, {list(shape)}>" for name in "abcd")
    return f"fn main({parameters}) {{ {expression} }}"


def build_seconds(source: Path, output: Path, flags: list[str]) -> float:
    start = time.perf_counter()
    output_of(MINDC, "--release", *flags, source, "-o", output)
    return time.perf_counter() - start


def run_seconds(executables: Mapping[str, Path]) -> dict[str, float]:
    """The median over interleaved rounds of each one's own median, once all give one hash."""
    samples: dict[str, list[float]] = {name: [] for name in executables}
    hashes = set()
    for _ in range(1 + ROUNDS):
        for name, path in executables.items():
            runs = max(3, int(SECONDS_PER_RUN / samples[name][-1])) if samples[name] else 3
            options = f"--threads={THREADS}", f"--iterations={runs}", f"--warmup={runs // 4}"
            report = json.loads(output_of(path, "--benchmark", "--json", *options))
            samples[name].append(report["p50_us"] * 1e-6)
            hashes.add(report["sha256"])
    if len(hashes) != 1:
        raise AssertionError(f"the results of {', '.join(executables)} differ")
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def compare(name: str, text: str, levels: Iterable[int]) -> Iterable[Result]:
    ways: dict[str, list[str]] = {DEFAULT: []}
    ways |= {f"--mlir-opt={level}": [f"--mlir-opt={level}"] for level in levels}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "model.mind"
        source.write_text(text)
        built = {way: Path(folder) / f"model{number}" for number, way in enumerate(ways)}
        builds = {
            way: statistics.median(build_seconds(source, built[way], flags) for _ in range(3))
            for way, flags in ways.items()
        }
        runs = run_seconds(built)
    for way in list(ways)[1:]:
        for what, seconds in ("build", builds), ("run", runs):
            yield Result(f"{what} {name}, `{way}`", seconds[way], DEFAULT, seconds[DEFAULT])


def against_the_default_path() -> Iterable[Result]:
    models = {
        f"`{CHEAP}` on 16K": model_of(CHEAP, 16384),
        f"`{CHEAP}` on 1M": model_of(CHEAP, 1 << 20),
        "`sin(a) * log(abs(b)) + c` on 16K": model_of("sin(a) * log(abs(b)) + c", 16384),
        "`gelu(a + b)` on 16K": model_of("gelu(a + b)", 16384),
        "softmax on 1024²": model_of("softmax(a)", 1024, 1024),
        "layer norm on 1024²": model_of("layer_norm(a, b[0], c[0])", 1024, 1024),
        "`examples/line_fit.mind`": (ROOT / "examples/line_fit.mind").read_text(),
    }
    for name, text in models.items():
        yield from compare(name, text, [3])


def by_level() -> Iterable[Result]:
    return compare(f"`{HEAVY}` on 16K", model_of(HEAVY, 16384), range(4))


ROWS = {"mlir": against_the_default_path, "mlir-levels": by_level}
