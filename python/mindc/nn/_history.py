"""What a run of `fit` measured, and its loss curve."""

import math
from dataclasses import dataclass, field
from html import escape

import numpy as np

from mindc import flow
from mindc.nn._files import write_chart
from mindc.nn._state import PathLike, State, lasting, under

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 720, 400, 70, 690, 44, 350
_MOST_POINTS = 600


@dataclass
class History:
    """`steps` has the loss and each metric for every step, and `rows` the size of its batch.

    `epochs` has their means for every epoch, and those of the validation data as "val_loss" and so
    on. `epoch_ends` is the number of steps at the end of each.
    """

    steps: dict[str, list[float]] = field(default_factory=dict)
    rows: list[int] = field(default_factory=list)
    epochs: dict[str, list[float]] = field(default_factory=dict)
    epoch_ends: list[int] = field(default_factory=list)

    def add_step(self, rows: int, results: dict[str, float]) -> None:
        self.rows.append(rows)
        _append(self.steps, results, len(self.rows))

    def end_epoch(self, validation: dict[str, float]) -> dict[str, float]:
        first = self.epoch_ends[-1] if self.epoch_ends else 0
        means = {
            name: weighted_mean(x[first:], self.rows[first:]) for name, x in self.steps.items()
        }
        means |= {f"val_{name}": value for name, value in validation.items()}
        self.epoch_ends.append(len(self.rows))
        _append(self.epochs, means, len(self.epoch_ends))
        return means

    def to_arrays(self) -> State:
        arrays = {name: lasting(getattr(self, name), flow.int64) for name in ("rows", "epoch_ends")}
        for table in ("steps", "epochs"):
            for name, values in getattr(self, table).items():
                arrays[f"{table}.{name}"] = lasting(values, flow.float64)
        return arrays

    def restore(self, arrays: State) -> None:
        self.rows = arrays["rows"].tolist() if "rows" in arrays else []
        self.epoch_ends = arrays["epoch_ends"].tolist() if "epoch_ends" in arrays else []
        self.steps = {name: x.tolist() for name, x in under("steps.", arrays).items()}
        self.epochs = {name: x.tolist() for name, x in under("epochs.", arrays).items()}

    def save_curve(self, path: PathLike, title: str = "Loss") -> None:
        """Writes the training and validation losses as an SVG chart."""
        losses = self.steps.get("loss", [])
        # Each point is the mean of a run of steps.
        run = max(-(-len(losses) // _MOST_POINTS), 1)
        runs = [(start, losses[start : start + run]) for start in range(0, len(losses), run)]
        lines = {
            "training": [(start + len(part), sum(part) / len(part)) for start, part in runs],
            "validation": list(zip(self.epoch_ends, self.epochs.get("val_loss", []), strict=False)),
        }
        write_chart(path, _chart(title, lines))


def weighted_mean(values: list[float], weights: list[int]) -> float:
    return float(np.sum(np.multiply(values, weights)) / sum(weights))


def _append(table: dict[str, list[float]], values: dict[str, float], length: int) -> None:
    """A resumed run may have other metrics. NaN stands for what was not measured."""
    for name in {**table, **values}:
        if name not in table:
            table[name] = [math.nan] * (length - 1)
        table[name].append(values.get(name, math.nan))


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that span the range."""
    rough = max(high - low, 1e-30) / 5
    unit = 10.0 ** math.floor(math.log10(rough))
    gap = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
    first = math.floor(low / gap)
    return [gap * i for i in range(first, max(math.ceil(high / gap), first + 1) + 1)]


def _chart(title: str, lines: dict[str, list[tuple[int, float]]]) -> str:
    lines = {name: [p for p in line if math.isfinite(p[1])] for name, line in lines.items()}
    steps, losses = zip((5, 0.0), *[p for line in lines.values() for p in line], strict=True)
    across, up = _ticks(0, max(steps)), _ticks(min(losses), max(losses))

    def x(step: float) -> str:
        return f"{_LEFT + (_RIGHT - _LEFT) * step / across[-1]:.1f}"

    def y(loss: float) -> str:
        return f"{_BOTTOM - (_BOTTOM - _TOP) * (loss - up[0]) / (up[-1] - up[0]):.1f}"

    def text(left: object, top: object, words: str, anchor: str, fill: str = "#333") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}" fill="{fill}">{words}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
        ' font-family="sans-serif" font-size="13" dominant-baseline="middle">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(_LEFT, 20, escape("".join(filter(str.isprintable, title))), "start"),
        text((_LEFT + _RIGHT) // 2, _BOTTOM + 36, "step", "middle"),
    ]
    for loss in up:
        parts.append(f'<path d="M{_LEFT} {y(loss)}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(text(_LEFT - 8, y(loss), f"{loss:.4g}", "end"))
    parts += [text(x(step), _BOTTOM + 16, f"{step:,.0f}", "middle") for step in across]
    styles = (("#1f6fb2", _RIGHT - 90), ("#d2691e", _RIGHT))
    for (name, line), (colour, legend) in zip(lines.items(), styles, strict=True):
        if not line:
            continue
        points = " ".join(f"{x(step)},{y(loss)}" for step, loss in line)
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}"/>')
        parts.append(text(legend, 20, name, "end", colour))
        if len(line) <= _MOST_POINTS // 10:
            parts += [f'<circle cx="{x(a)}" cy="{y(b)}" r="3" fill="{colour}"/>' for a, b in line]
    return "\n".join([*parts, "</svg>\n"])
