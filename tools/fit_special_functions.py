"""Writes src/ops/special_coefficients.h, the polynomials of `erfc` and `lgamma`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

ROOT = Path(__file__).resolve().parent.parent
# As in src/ops/special.cc.
ERFC_CENTRE = 4
STIRLING_FROM = 8.5


def scaled_erfc(t: Any) -> Any:
    """(1 + 2a) exp(a^2) erfc(a) - 1, over t + 1, so that erfc(0) is exactly 1."""
    a = ERFC_CENTRE * (1 + t) / (1 - t)
    return ((1 + 2 * a) * mp.exp(a * a) * mp.erfc(a) - 1) / (t + 1)


def lgamma_near_two(u: Any) -> Any:
    return mp.loggamma(2 + u) / u if abs(u) > mp.mpf(10) ** -20 else mp.digamma(2)


def stirling_tail(w: Any) -> Any:
    """What Stirling's formula leaves out at x, times x, for w = 1 / x^2."""
    x = 1 / mp.sqrt(w)
    return (mp.loggamma(x) - ((x - 0.5) * mp.log(x) - x + mp.log(2 * mp.pi) / 2)) * x


def table(name: str, function: Callable[[Any], Any], ends: list[float], terms: int) -> str:
    rows = "".join(f"    {float(c)!r},\n" for c in mp.chebyfit(function, ends, terms))
    return f"inline constexpr double k{name}[] = {{\n{rows}}};\n"


def main() -> None:
    mp.mp.dps = 60
    fits = [
        ("Erfc", scaled_erfc, [-1, 0.76], 11, 24),
        ("LogGamma", lgamma_near_two, [-0.5, 0.5], 9, 19),
        ("Stirling", stirling_tail, [0, STIRLING_FROM**-2], 2, 6),
    ]
    parts = [
        "// tools/fit_special_functions.py writes this file. The highest power comes first.\n"
        "#pragma once\n",
        "namespace mind::ops {\n",
        "// clang-format off",
    ]
    for name, function, ends, single, double in fits:
        parts += [table(f"{name}F32", function, ends, single)]
        parts += [table(f"{name}F64", function, ends, double)]
    parts += ["// clang-format on\n", "}  // namespace mind::ops\n"]
    (ROOT / "src/ops/special_coefficients.h").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
