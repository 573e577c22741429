"""Writes a run's results between the markers in the docs and the README."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import chart
import tables
from harness import Result
from report import factor, figure

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/benchmarks.md"
MAIN_ROWS = [*map(str, range(1, 20)), "engines", "growth"]
# A row, and the start of one of its results' names.
HEADLINES = {
    "compile a 784-512-256-10 MLP": (1, ""),
    "matmul 1024²": (3, "matmul 1024²"),
    "a small MLP on one sample, from Python": (13, ""),
    "a LeNet-5 training step": (17, ""),
    "ResNet-18 on one image": (18, "ResNet"),
    "a new process to its first result": (19, ""),
}

Table = Callable[[Sequence[Result]], str]


def headline(results: Sequence[Result]) -> str:
    rows = []
    for title, (row, name) in HEADLINES.items():
        first = next(r for r in results if (r.row, r.threads) == (row, 1) and name in r.name)
        speed = f"{factor(first.ratio)}\N{MULTIPLICATION SIGN} {first.peer_name}"
        rows.append([title, figure(first.ours, first), speed])
    return tables.markdown(["work", "mindc", "speed against the peer"], rows)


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

    def of_rows(names: Collection[str]) -> list[Result]:
        chosen = [result for result in results if result.section in names]
        return chosen if {result.section for result in chosen} == set(names) else []

    places: list[tuple[Path, str, Collection[str], Table]] = [
        (PAGE, "setup", MAIN_ROWS, lambda _: f"{setup}."),
        (PAGE, "rows", MAIN_ROWS, tables.side_by_side),
        (PAGE, "fast math", MAIN_ROWS, tables.fast_math),
        (PAGE, "second thread", MAIN_ROWS, tables.second_thread),
        (PAGE, "arenas", MAIN_ROWS, tables.arenas),
        (PAGE, "actors", ["actors"], tables.side_by_side),
        (PAGE, "sweep", ["sweep"], tables.sweep),
        (PAGE, "compilers", ["compilers"], tables.side_by_side),
        (PAGE, "bits", ["bits"], tables.changed_bits),
        (ROOT / "docs/tiers.md", "tiers", ["tiers"], tables.tiers),
        (ROOT / "docs/mlir.md", "mlir", ["mlir", "mlir-levels"], tables.prebuilt_loops),
        (ROOT / "README.md", "headline", MAIN_ROWS, headline),
    ]
    for path, marker, names, table in places:
        if chosen := of_rows(names):
            replace_marked(path, marker, table(chosen))
    if chosen := of_rows(MAIN_ROWS):
        write_atomically(PAGE.with_suffix(".svg"), chart.draw(chosen))
