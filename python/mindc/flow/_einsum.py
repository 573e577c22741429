"""Contractions, as transposes and matrix products."""

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from mindc.flow._array import Array, ArrayLike
from mindc.flow._op import op
from mindc.flow._operands import integers, is_number, tensor
from mindc.flow._precision import alias_by_index
from mindc.flow._reduce import factors, matmul, sum
from mindc.flow._shape import broadcast_to, copy, reshape, transpose

# An array, with one letter for each axis.
Term = tuple[Array, str]


def _arranged(term: Term, letters: str) -> Array:
    """Sums away the axes that `letters` lacks, and puts the rest in its order."""
    x, own = term
    unused = [axis for axis, letter in enumerate(own) if letter not in letters]
    kept = [letter for letter in own if letter in letters]
    x = sum(x, unused, x.dtype) if unused else x
    return transpose(x, [kept.index(letter) for letter in letters])


def _contract(left: Term, right: Term, needed: str, extents: dict[str, int]) -> Term:
    def having(term: Term, in_other: bool, is_needed: bool) -> str:
        other = (right if term is left else left)[1]
        return "".join(x for x in term[1] if (x in other, x in needed) == (in_other, is_needed))

    def grouped(term: Term, *groups: str) -> Array:
        sizes = [math.prod(extents[letter] for letter in group) for group in groups]
        return reshape(_arranged(term, "".join(groups)), sizes)

    batch, inner = having(left, True, True), having(left, True, False)
    rows, columns = having(left, False, True), having(right, False, True)
    a, b = grouped(left, batch, rows, inner), grouped(right, batch, inner, columns)
    letters = batch + rows + columns
    return reshape(matmul(a, b) if inner else a * b, [extents[x] for x in letters]), letters


def view_at(x: Array, positions: Sequence[Any]) -> Array:
    """In a trace, x[positions] as a view, which NumPy gives for a diagonal."""
    source, result = tensor(x), tensor(x[tuple(positions)])
    alias_by_index(source, [tensor(along) for along in positions], result)
    return result


def _without_repeats(x: Array, letters: str) -> Term:
    distinct = "".join(dict.fromkeys(letters))
    if distinct == letters:
        return x, letters
    grid = np.ix_(*[np.arange(x.shape[letters.index(letter)]) for letter in distinct])
    return view_at(x, [grid[distinct.index(letter)] for letter in letters]), distinct


def _parse(subscripts: str, values: Sequence[Array]) -> tuple[list[str], str, dict[str, int]]:
    """The letters of each array and of the output, with no ellipsis, and each letter's extent."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    misfit = ValueError(f"einsum: {subscripts!r} does not fit {[x.shape for x in values]}")
    if inputs.count(",") + 1 != len(values):
        raise misfit
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    specs, extents, most_hidden = [], dict[str, int](), 0
    for spec, x in zip(inputs.split(","), values, strict=True):
        hidden = max(x.ndim - len(spec) + 3, 0) if "..." in spec else 0
        most_hidden = max(most_hidden, hidden)
        specs.append(spec.replace("...", spare[:hidden][::-1]))
        if len(specs[-1]) != x.ndim or not all(map(str.isalpha, specs[-1])):
            raise misfit
        for letter, extent in zip(specs[-1], x.shape, strict=True):
            if extent != 1 and extents.get(letter, 1) not in (1, extent):
                raise misfit
            extents[letter] = extents.get(letter, 1) if extent == 1 else extent
    if not arrow:
        output = "..." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    output = output.replace("...", spare[:most_hidden][::-1])
    if len(set(output)) != len(output) or not set(spare[:most_hidden]) <= set(output) <= set(
        extents
    ):
        raise misfit
    return specs, output, extents


@op
def einsum(subscripts: str, *arrays: ArrayLike) -> Array:
    """NumPy's `einsum`. The arrays are contracted from left to right."""
    values = factors(*arrays) if arrays else []
    specs, output, extents = _parse(subscripts, values)
    terms = [
        _without_repeats(broadcast_to(x, [extents[letter] for letter in spec]), spec)
        for x, spec in zip(values, specs, strict=True)
    ]
    result = terms[0]
    for position, term in enumerate(terms[1:], 2):
        result = _contract(result, term, output + "".join(specs[position:]), extents)
    return copy(_arranged(result, output))


def einsum_or_view(subscripts: str, *arrays: ArrayLike) -> Array:
    """In a trace. NumPy gives a view of a lone array if nothing is summed."""
    if len(arrays) == 1:
        (spec,), output, _ = _parse(subscripts, arrays)
        if output and set(spec) == set(output):
            x, letters = _without_repeats(arrays[0], spec)
            return transpose(x, [letters.index(letter) for letter in output])
    return einsum(subscripts, *arrays)


@op
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    """Sums products over the last `axes` axes of a and the first of b, or over a pair of lists."""
    a, b = factors(a, b)
    of_a, of_b = (range(-axes, 0), range(axes)) if is_number(axes) else map(integers, axes)
    left = string.ascii_uppercase[: a.ndim]
    right = list(string.ascii_lowercase[: b.ndim])
    for i, j in zip(of_a, of_b, strict=True):
        if a.shape[i] != b.shape[j]:
            raise ValueError(f"tensordot: {a.shape} and {b.shape} differ on the summed axes")
        right[j] = left[i]
    return einsum(f"{left},{''.join(right)}", a, b)
