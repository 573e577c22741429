"""The tables of docs/reference/benchmarks.md, each made from the results of a run.

Several benchmarks time the same work. Only one table gives that time, and the others give ratios.
"""

import itertools
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

import variants
from harness import Result
from report import duration, figure, number, our_figure

# In a smaller arena, alignment is all that shows.
LEAST_ARENA_BYTES = 1 << 14


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Leaves out the columns that are empty."""
    body = list(rows)
    if not body:
        return ""
    used = [column for column in range(len(header)) if any(row[column] for row in body)]
    lines = ["| " + " | ".join(cells[i] for i in used) + " |" for cells in (header, *body)]
    return "\n".join([lines[0], "|---" * len(used) + "|", *lines[1:]])


def times(ratio: float) -> str:
    return f"{number(ratio)}\N{MULTIPLICATION SIGN}"


def title(result: Result) -> str:
    """Markdown would take the stars of a formula for emphasis."""
    return result.name if "`" in result.name else result.name.replace("*", r"\*")


def on_one_thread(results: Iterable[Result]) -> list[Result]:
    return [result for result in results if result.threads == 1]


def threaded_partner(alone: Result, results: Sequence[Result]) -> Result | None:
    """The same work on the most threads. Where only the fastest peer is given, that may differ."""
    most = max(result.threads for result in results)
    same_work = [r for r in results if r.name == alone.name and r.threads == most > 1]
    same_peer = [r for r in same_work if r.peer_name == alone.peer_name]
    return next(iter(same_peer or same_work), None)


def against_peers(results: Sequence[Result]) -> str:
    rows = []
    for _, group in itertools.groupby(on_one_thread(results), lambda result: result.name):
        for position, alone in enumerate(group):
            threaded = threaded_partner(alone, results)
            unthreaded = threaded.variants.get(variants.ONE_THREAD) if threaded else None
            fast = alone.variants.get(variants.FAST_MATH)
            is_first = position == 0
            rows.append(
                [
                    title(alone) if is_first else "",
                    our_figure(alone) if is_first else "",
                    alone.peer_name,
                    times(alone.ratio),
                    times(threaded.ratio) if threaded else "",
                    number(unthreaded / threaded.ours)
                    if is_first and threaded and unthreaded
                    else "",
                    number(alone.ours / fast) if is_first and fast else "",
                ]
            )
    threaded_title = f"on {max((result.threads for result in results), default=1)} threads"
    header = ["work", "mindc", "peer", "speed", threaded_title, "thread gain", "fast-math gain"]
    return markdown(header, rows)


def against_each_peer(results: Sequence[Result]) -> str:
    """A column for each peer, with the ratio on several threads in brackets."""
    cells = {}
    for alone in on_one_thread(results):
        threaded = threaded_partner(alone, results)
        in_brackets = ""
        if threaded and threaded.peer_name == alone.peer_name:
            in_brackets = f" ({times(threaded.ratio)})"
        cells[title(alone), alone.peer_name] = times(alone.ratio) + in_brackets
    works, peers = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    rows = [[work, *(cells.get((work, peer), "") for peer in peers)] for work in works]
    return markdown(["work", *peers], rows)


def plain(results: Sequence[Result]) -> str:
    rows = [[title(r), our_figure(r), times(r.ratio)] for r in results]
    return markdown(["work", "mindc", "speed against ONNX Runtime"], rows)


def beside_peers(results: Sequence[Result]) -> str:
    rows = [[title(r), our_figure(r), r.peer_name, figure(r.peer, r)] for r in results]
    return markdown(["work", "mindc", "compared with", "its figure"], rows)


def real_models(results: Sequence[Result]) -> str:
    """A row for each model, with the time to its first result and both peers."""
    steady = [r for r in results if r.section == "models"]
    first = {r.name: r.ratio for r in results if r.section == "first-results"}
    second_peer = {r.name: r.ratio for r in on_one_thread(steady) if r.peer_name == "OpenVINO"}
    alone = [r for r in on_one_thread(steady) if r.peer_name == "ONNX Runtime"]
    rows = []
    for result in alone:
        threaded = threaded_partner(result, steady)
        fast = result.variants.get(variants.FAST_MATH)
        ratios = (
            threaded.ratio if threaded else None,
            first.get(result.name),
            second_peer.get(result.name),
        )
        cells = [times(ratio) if ratio else "" for ratio in (result.ratio, *ratios)]
        rows.append(
            [title(result), our_figure(result), *cells, number(result.ours / fast) if fast else ""]
        )
    mean = statistics.geometric_mean(result.ratio for result in alone)
    most = max(result.threads for result in steady)
    header = [
        "model",
        "mindc",
        "against ONNX Runtime",
        f"on {most} threads",
        "to the first result",
        "against OpenVINO",
        "fast-math gain",
    ]
    return markdown(header, [*rows, ["geometric mean", "", times(mean), "", "", "", ""]])


def growth(results: Sequence[Result]) -> str:
    rows = [[r.name, duration(r.ours), number(1 / r.ratio)] for r in on_one_thread(results)]
    return markdown(["work", "time", "multiple of the time for a tenth as many"], rows)


def arenas(results: Sequence[Result]) -> str:
    rows = {}
    for result in results:
        alive = result.variants.get(variants.MOST_ALIVE, 0)
        if alive >= LEAST_ARENA_BYTES:
            arena = result.variants[variants.ARENA]
            size = figure(arena, replace(result, unit="B"))
            rows[result.name] = [title(result), size, number(arena / alive)]
    return markdown(["work", "arena", "multiple of the peak live bytes"], rows.values())


def sweep(results: Sequence[Result]) -> str:
    """The means, and each shape that is a loss on any number of threads."""
    losses = {r.name for r in results if r.ratio < 1}
    means = [r for r in results if "geometric mean" in r.name]
    shapes = [r for r in results if r.name in losses and r not in means]
    if not shapes:
        return against_peers(means)
    return against_peers(means) + "\n\nThese are the shapes that lose:\n\n" + against_peers(shapes)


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
    """Each tier's speed as a multiple of the unfused speed. The lower tiers are the peers."""
    seconds: dict[str, dict[str, float]] = {}
    for result in on_one_thread(results):
        work = seconds.setdefault(title(result), {"tier 2": result.ours})
        work[result.peer_name] = result.peer
    columns = ["tier 0", "tier 1", "tier 2"]
    rows = [
        [name, *(times(work["unfused"] / work[tier]) for tier in columns)]
        for name, work in seconds.items()
    ]
    return markdown(["work", *columns], rows)


def prebuilt_loops(results: Sequence[Result]) -> str:
    """Each build is followed by its run."""
    alone = on_one_thread(results)
    rows = [
        [
            title(build).removeprefix("build "),
            duration(build.ours),
            duration(build.peer),
            times(run.ratio),
        ]
        for build, run in zip(alone[::2], alone[1::2], strict=True)
    ]
    return markdown(["work", "build", "default build", "speed against the default"], rows)


def actors(results: Sequence[Result]) -> str:
    rows = [
        [r.name, str(r.threads), duration(r.ours), r.remark.removeprefix("latency ")]
        for r in results
    ]
    return markdown(["load", "threads", "time for each request", "latency"], rows)
