"""Figures as text, and results as the rows of a Markdown table."""

import math

from harness import Result

# A shared host cannot repeat a third digit, so the manual has two.
PUBLISHED_DIGITS = 2
# For comparing two builds in the same minute.
CONSOLE_DIGITS = 3

HEADER = "| work | threads | mindc | peer | peer's figure | ratio |\n|---|---|---|---|---|---|"


def rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def number(value: float, digits: int = PUBLISHED_DIGITS) -> str:
    """To that many significant digits, with no exponent: 0.99, 1.0, 21 or 3,100."""
    value = rounded(value, digits)
    if value == 0:
        return "0"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def duration(seconds: float, digits: int = PUBLISHED_DIGITS) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if rounded(seconds, digits) >= scale:
            return f"{number(seconds / scale, digits)} {unit}"
    return f"{number(seconds / 1e-9, digits)} ns"


def figure(value: float, result: Result, digits: int = PUBLISHED_DIGITS) -> str:
    if result.unit == "count":
        return f"{value:g}"
    if result.unit == "perplexity":
        return f"{value:.2f}"
    if result.unit == "B":
        return f"{number(value / 2**20, digits)} MiB"
    if result.flops:
        return f"{number(result.flops / value / 1e9, digits)} GFLOP/s"
    return duration(value, digits)


def our_figure(result: Result, digits: int = PUBLISHED_DIGITS) -> str:
    return figure(result.ours, result, digits) + (f" ({result.remark})" if result.remark else "")


def table_row(result: Result) -> str:
    cells = [
        result.name,
        str(result.threads),
        our_figure(result, CONSOLE_DIGITS),
        result.peer_name,
        figure(result.peer, result, CONSOLE_DIGITS),
        "" if result.unit == "count" else number(result.ratio, CONSOLE_DIGITS),
    ]
    return "| " + " | ".join(cells) + " |"
