"""A kernel returns what the undecorated function would, or raises with the user's line.

MIND_PROGRAMS=COUNT or MIND_PROGRAMS=COUNT,FIRST_SEED chooses the programs. -s prints the tally.
"""

import collections
import os
import traceback
import warnings

import mindc
import numpy as np
import program_results as results
import pytest
from conftest import FULL
from mindc import flow
from program_generator import generate
from program_inputs import World

CALLS = 3
# So that the test cannot pass by refusing, by programs that NumPy refuses, or by infinite bounds.
# The shares are of all programs, by the words of the error. "" stands for any other.
MOST_REFUSED = {
    "shares its memory": 0.05,
    "does not fit": 0.02,
    "dtypes of": 0.02,
    "its layout in memory": 0.02,
    "": 0.01,
}
LEAST_CALLS_COMPARED = 0.9
MOST_ELEMENTS_UNBOUNDED = 0.01


def names_the_line(error):
    """A line of the program or, where the fault is in how inputs overlap, that of the call."""
    if "used both by NumPy" in str(error):
        return str(error).startswith(("<program>:", f"{__file__}:"))
    frames = traceback.extract_tb(error.__traceback__)
    return "<program>:" in str(error) or any(frame.filename == "<program>" for frame in frames)


def as_given(argument, seed):
    """Every few programs get Bunches, and masks whose true is the byte 255."""
    if not isinstance(argument, np.ndarray):
        return argument
    if argument.dtype == bool and seed % 3 == 0:
        argument.view(np.uint8)[argument] = 255
    return flow.from_numpy(argument) if seed % 4 == 0 else argument


def check(seed, tally, decorate=flow.kernel):
    """The first difference between the plain program and the compiled one, or None."""
    program = generate(seed)
    plain, traced = World(program.inputs, seed), World(program.inputs, seed)
    plain.globals.update(vars(results))
    reference, kernel = plain.function(program.reference), decorate(traced.function(program.code))
    for call in range(CALLS):
        before = {x.text: np.asarray(plain.value(x)).tolist() for x in program.inputs}
        try:
            expected = reference(*plain.arguments())
        except (ArithmeticError, ValueError):
            return None
        faults = []
        try:
            actual = kernel(*[as_given(x, seed) for x in traced.arguments()])
        except Exception as error:
            if isinstance(error, mindc.Error) and names_the_line(error):
                tally["refused", next(words for words in MOST_REFUSED if words in str(error))] += 1
                return None
            faults.append("".join(traceback.format_exception(error, limit=-3)))
        else:
            pairs = [*zip(program.returned, actual, expected, strict=True)]
            pairs += [(x.text, traced.value(x), plain.value(x)) for x in program.inputs]
            for name, found, wanted in pairs:
                fault, unbounded = results.compare(found, wanted)
                tally.update(elements=np.size(found), unbounded=unbounded)
                faults += [f"{name}: {fault}"] if fault else []
        if faults:
            setting = [f"{x}\n  = {before[x.text]}" for x in program.inputs]
            return "\n".join([f"seed {seed}, call {call}: {faults[0]}", program.text, *setting])
        tally["calls"] += 1
        plain.change()
        traced.change()
    return None


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def test_kernels_return_what_the_plain_programs_do():
    count, _, first = os.environ.get("MIND_PROGRAMS", "5000" if FULL else "400").partition(",")
    seeds, tally = range(int(first or 0), int(first or 0) + int(count)), collections.Counter()
    faults = [fault for seed in seeds if (fault := check(seed, tally))]
    print(f"\n{len(seeds)} programs, {len(faults)} wrong: {dict(tally)}")
    assert not faults, "\n\n".join(faults[:10])
    if len(seeds) >= 400:
        for words, share in MOST_REFUSED.items():
            assert tally["refused", words] <= share * len(seeds), words
        assert tally["calls"] >= LEAST_CALLS_COMPARED * CALLS * len(seeds)
        assert tally["unbounded"] <= MOST_ELEMENTS_UNBOUNDED * tally["elements"]


def loses_writes(function):
    return lambda *args: function(*[np.array(x) if np.ndim(x) else x for x in args])


def goes_stale(function):
    first = []
    return lambda *args: first[0] if first else first.append(function(*args)) or first[0]


def rounds_to_float32(function):
    def rounded(x):
        is_wide = np.asarray(x).dtype == np.float64
        return np.float32(x).astype(np.float64) if is_wide else x

    return lambda *args: [rounded(x) for x in function(*args)]


@pytest.mark.parametrize("fault", [loses_writes, goes_stale, rounds_to_float32])
def test_the_check_notices_a_fault(fault):
    # Seeds whose arguments are plain NumPy arrays.
    seeds = range(1, 400, 12)
    assert not any(check(seed, collections.Counter(), lambda function: function) for seed in seeds)
    assert any(check(seed, collections.Counter(), fault) for seed in seeds)
