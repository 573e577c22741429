"""Writes a run's results between the markers in the manual and the README."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import tables
from harness import Result
from report import figure

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/reference/benchmarks.md"

# The tables against peers, by their markers, with the rows that each shows.
SUBJECTS = {
    "forests": ["forests"],
    "quantized": ["quantized", "quantized-memory", "quantized-avx2"],
    "shapes": ["shapes"],
    "compiling": ["compile", "compile-gradient"],
    "small models": ["mlp", "engines", "eigen", "start-up"],
    "training": ["gradients", "training", "lstm-step"],
    "products": ["matmul", "matmul-fast-math", "conv", "conv-fast-math"],
    "arrays": ["fused", "element-wise", "reductions", "eager", "c-loops"],
    "scientific": ["stencils", "small-loops", "linear-algebra", "fourier"],
}
MAIN_ROWS = ["models"] + [name for names in SUBJECTS.values() for name in names]
# The starts of the names of the README's models: a spread from the best to the worst.
HEADLINES = ("Silero VAD", "OCR recogniser", "MiniLM-L6,", "ResNet-50,", "YOLOv8", "ResNet-50 int8")

Table = Callable[[Sequence[Result]], str]


def headline(results: Sequence[Result]) -> str:
    rows = [
        [result.name, figure(result.ours, result), tables.times(result.ratio)]
        for start in HEADLINES
        for result in tables.on_one_thread(results)
        if result.name.startswith(start) and result.peer_name == "ONNX Runtime"
    ]
    return tables.markdown(["model", "mindc", "speed against ONNX Runtime"], rows)


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_text(text)
    partial.replace(path)


def replace_marked(path: Path, marker: str, text: str) -> None:
    pattern = re.compile(f"(<!-- {marker} -->\n).*?(<!-- end -->)", re.DOTALL)
    page, count = pattern.subn(lambda found: f"{found[1]}\n{text}\n\n{found[2]}", path.read_text())
    if count != 1:
        raise ValueError(f"{path} must have one place marked <!-- {marker} -->")
    write_atomically(path, page)


def publish(setup: str, results: Sequence[Result]) -> None:
    """A table is left as it is unless all of its rows were run."""
    places: list[tuple[Path, str, Sequence[str], Table]] = [
        (PAGE, "setup", MAIN_ROWS, lambda _: f"{setup}."),
        *((PAGE, marker, names, tables.against_peers) for marker, names in SUBJECTS.items()),
        (PAGE, "models", ["models", "first-results"], tables.real_models),
        (PAGE, "llm", ["llm", "llm-batch", "llm-quality"], tables.against_peers),
        (PAGE, "pytorch", ["pytorch-first", "pytorch", "pytorch-training"], tables.against_peers),
        (PAGE, "applications", ["applications"], tables.plain),
        (
            PAGE,
            "runtime",
            ["runtime-size", "runtime-audio", "runtime-browser"],
            tables.beside_peers,
        ),
        (PAGE, "growth", ["compile-growth"], tables.growth),
        (PAGE, "arenas", ["mlp", "gradients", "models"], tables.arenas),
        (PAGE, "actors", ["actors"], tables.actors),
        (PAGE, "sweep", ["sweep"], tables.sweep),
        (PAGE, "compilers", ["compilers"], tables.against_each_peer),
        (PAGE, "bits", ["bits"], tables.changed_bits),
        (PAGE, "tiers", ["tiers"], tables.tiers),
        (PAGE, "mlir", ["mlir", "mlir-levels"], tables.prebuilt_loops),
        (ROOT / "README.md", "headline", ["models", "quantized"], headline),
    ]
    measured = {result.section for result in results}
    for path, marker, names, table in places:
        if measured.issuperset(names):
            chosen = [result for name in names for result in results if result.section == name]
            replace_marked(path, marker, table(chosen))
