"""Measures mindc beside its peers. docs/reference/benchmarks.md has the method and results."""

import argparse
import dataclasses
import importlib
import importlib.metadata
import json
import os
import pkgutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import tables
from harness import Result
from processes import run_on_threads
from publish import publish
from report import HEADER, table_row

PEERS = ("numpy", "torch", "jax", "onnxruntime", "openvino", "numexpr", "numba", "mojo")


def find_rows() -> dict[str, Callable[[], Iterable[Result]]]:
    """Each module under rows/ has a table, ROWS."""
    rows: dict[str, Callable[[], Iterable[Result]]] = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "rows")]):
        rows |= getattr(importlib.import_module(f"rows.{module.name}"), "ROWS", {})
    return dict(sorted(rows.items()))


def measure_here(names: list[str], output: Path) -> None:
    rows = find_rows()
    results = []
    for name in names:
        for result in rows[name]():
            result.section = name
            print(table_row(result), flush=True)
            results.append(dataclasses.asdict(result))
    output.write_text(json.dumps(results))


def measure_on(threads: int, names: list[str], with_variants: bool) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "results.json"
        run_on_threads(
            threads,
            [sys.executable, __file__, "--rows", ",".join(names), "--worker", output],
            {"MIND_BENCH_VARIANTS": "1"} if with_variants else {},
        )
        return [Result(**fields) for fields in json.loads(output.read_text())]


def describe_setup() -> str:
    import threadpoolctl
    from mindc import flow

    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in PEERS if name in installed]
    versions += [
        f"OpenBLAS {library['version']}"
        for library in threadpoolctl.threadpool_info()
        if library["internal_api"] == "openblas"
    ]
    machine = flow.get_hardware_info()
    return f"{machine['cpu']} with {machine['isa']}; {', '.join(versions)}"


def main() -> None:
    rows = find_rows()
    cpu_count = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rows", default=",".join(rows), help="default: %(default)s")
    parser.add_argument("--threads", default="1" if cpu_count == 1 else f"1,{cpu_count}")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument(
        "--variants",
        action="store_true",
        help="also time fast math and one thread in the same rounds, and give the arenas' sizes",
    )
    parser.add_argument(
        "--publish",
        action="store_true",
        help="with the variants, rewrite the tables of the manual for these rows",
    )
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    names = arguments.rows.split(",")
    if unknown := [name for name in names if name not in rows]:
        parser.error(f"there is no row {', '.join(unknown)}")
    counts = [int(count) for count in arguments.threads.split(",")]
    if (arguments.variants or arguments.publish) and 1 not in counts:
        parser.error("--variants and --publish need 1 among the --threads")
    if arguments.worker:
        return measure_here(names, arguments.worker)

    setup = describe_setup()
    print(setup, "", HEADER, sep="\n", flush=True)
    with_variants = arguments.variants or arguments.publish
    results = [result for count in counts for result in measure_on(count, names, with_variants)]
    if with_variants:
        print("", tables.against_peers(results), "", tables.arenas(results), sep="\n")
    if arguments.json:
        arguments.json.write_text(json.dumps([dataclasses.asdict(r) for r in results], indent=1))
    if arguments.publish:
        publish(setup, results)


if __name__ == "__main__":
    main()
