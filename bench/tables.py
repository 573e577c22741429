"""The tables of docs/benchmarks.md, each made from the results of a run."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import variants
from harness import Result
from report import factor, figure, our_figure

# The rows whose first and largest case must gain this much from a second thread.
SCALING_ROWS = (3, 6, 15)
SCALING_TARGET = 1.8
ARENA_TARGET = 1.1


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def marked(ratio: float, target: float | None) -> str:
    """A miss is bold, and has the digits that it takes to show as one."""
    if target is None or ratio >= target:
        return factor(ratio)
    return f"**{ratio:.3f}**" if round(ratio, 2) >= target else f"**{factor(ratio)}**"


def comparison(result: Result | None) -> list[str]:
    if result is None:
        return ["", "", ""]
    peer = f"{result.peer_name} {figure(result.peer, result)}"
    return [our_figure(result), peer, marked(result.ratio, result.target)]


def with_partners(results: Sequence[Result]) -> Iterable[tuple[Result, Result | None]]:
    """Each result of one thread, and that of the same work and target on the most threads."""
    most = max(result.threads for result in results)
    partners = {(r.name, r.target or r.peer_name): r for r in results if r.threads == most > 1}
    for result in results:
        if result.threads == 1:
            yield result, partners.get((result.name, result.target or result.peer_name))


def side_by_side(results: Sequence[Result]) -> str:
    threaded = f"mindc, {max(result.threads for result in results)} threads"
    rows = [
        [
            *(str(alone.row or ""), alone.name, f"{alone.target:g}" if alone.target else ""),
            *comparison(alone),
            *comparison(partner),
        ]
        for alone, partner in with_partners(sorted(results, key=lambda r: r.row or 99))
    ]
    header = ["row", "work", "target", "mindc", "peer", "ratio", threaded, "peer", "ratio"]
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    return markdown([header[i] for i in used], ([row[i] for i in used] for row in rows))


def having(variant: str, results: Iterable[Result]) -> list[Result]:
    """One result for each piece of work that has the variant."""
    return list({r.name: r for r in results if variant in r.variants}.values())


def fast_math(results: Sequence[Result]) -> str:
    rows = []
    for result in having(variants.FAST_MATH, results):
        fast = result.variants[variants.FAST_MATH]
        figures = figure(result.ours, result), figure(fast, result), factor(result.ours / fast)
        rows.append([str(result.row), result.name, *figures])
    return markdown(["row", "work", "same bits", "`--fast-math`", "gain"], rows)


def second_thread(results: Sequence[Result]) -> str:
    rows, untouched = [], set(SCALING_ROWS)
    for result in having(variants.ONE_THREAD, results):
        target = SCALING_TARGET if result.row in untouched else None
        untouched.discard(result.row)
        gain = marked(result.variants[variants.ONE_THREAD] / result.ours, target)
        rows.append([str(result.row), result.name, gain, f"{target:g}" if target else ""])
    return markdown(["row", "work", "gain", "target"], rows)


def arenas(results: Sequence[Result]) -> str:
    rows = []
    for result in having(variants.ARENA, results):
        arena, alive = result.variants[variants.ARENA], result.variants[variants.MOST_ALIVE]
        if alive >= 1 << 14:  # In a smaller one, alignment is all that shows.
            in_bytes = replace(result, unit="B")
            excess = f"{arena / alive:.2f}"
            excess = excess if arena <= ARENA_TARGET * alive else f"**{excess}**"
            rows.append([result.name, figure(arena, in_bytes), figure(alive, in_bytes), excess])
    return markdown(["work", "arena", "most alive at once", "ratio"], rows)


def sweep(results: Sequence[Result]) -> str:
    """The means, and each shape that is a loss on any number of threads."""
    losses = {r.name for r in results if r.ratio < 1}
    means = [r for r in results if "geometric mean" in r.name]
    shapes = [r for r in results if r.name in losses and r not in means]
    return side_by_side(means) + "\n\nThe shapes that lose:\n\n" + side_by_side(shapes)


def changed_bits(results: Sequence[Result]) -> str:
    counts = {(r.name, r.peer_name): r.peer for r in results}
    counts |= {(r.name, "mindc"): r.ours for r in results}
    libraries = ["mindc", *dict.fromkeys(r.peer_name for r in results)]
    rows = [
        [name, *(f"{counts[name, each]:g}" if (name, each) in counts else "" for each in libraries)]
        for name in dict.fromkeys(r.name for r in results)
    ]
    return markdown(["", *libraries], rows)


def tiers(results: Sequence[Result]) -> str:
    """On one thread, each lower tier is a peer of the top one."""
    rows: dict[str, dict[str, str]] = {}
    for result in results:
        if result.threads == 1:
            row = rows.setdefault(result.name, {"work": result.name})
            row |= {
                result.peer_name: figure(result.peer, result),
                "tier 2": figure(result.ours, result),
            }
    header = ["work", "unfused", "tier 0", "tier 1", "tier 2"]
    return markdown(header, ([row[column] for column in header] for row in rows.values()))


def prebuilt_loops(results: Sequence[Result]) -> str:
    """Each build is followed by its run."""
    alone = [result for result in results if result.threads == 1]
    rows = [
        [
            build.name.removeprefix("build "),
            *(figure(time, build) for time in (build.ours, build.peer, run.ours, run.peer)),
            factor(run.ratio),
        ]
        for build, run in zip(alone[::2], alone[1::2], strict=True)
    ]
    return markdown(["work", "build", "by default", "run", "by default", "ratio"], rows)
