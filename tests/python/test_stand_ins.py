"""Code cannot tell traced values from the real ones. The plain function is the reference."""

import copy
import functools
import logging
import types
from typing import NamedTuple

import mindc
import numpy as np
import pytest
from array_checks import close, normal, same
from mindc import flow

X = normal(3)


def test_a_report_may_show_a_traced_value(capsys):
    def show(name, value):
        print(name + repr(value))

    def function(x):
        message = f"loss {x.sum():.3f}"
        print(message, [str(item) for item in x])
        logging.getLogger("kernel").info(f"{x}")
        show("x", x)
        if x.ndim > 1:
            raise ValueError(f"{x} is no vector")
        return x * 2

    same(flow.kernel(function)(X), X * 2)
    assert "loss Traced(float32[])" in capsys.readouterr().out
    with pytest.raises(ValueError, match="is no vector"):
        flow.kernel(function)(normal(2, 2))


def test_text_that_a_result_depends_on_needs_the_elements():
    lines = []

    def log(line):
        lines.append(line)

    for function in (str, lambda x: np.log(x * len(f"{x}")), lambda x: log(f"{x}")):
        with pytest.raises(mindc.TracingError, match="text"):
            flow.kernel(function)(X)
    assert not lines
    weights = normal(3)
    describe = flow.kernel(lambda: (repr(weights * 2), repr(weights[0])))
    assert describe() == (repr(weights * 2), repr(weights[0]))


def test_an_array_that_is_passed_twice_is_one_array():
    def function(query, key):
        return query if query is key else -key

    for order in ([X, X + 1, X], [X + 1, X, X + 1]):
        compiled = flow.kernel(function)
        for key in order:
            same(compiled(X, key), function(X, key))


def test_is_raises_where_stand_ins_cannot_answer():
    default, missing, other = 0.5, object(), X + 1
    by_number = flow.kernel(lambda x, rate: x if rate is default else x * rate)
    by_array = flow.kernel(lambda x: x if x is other else -x)
    same(by_number(X, 2.0), X * 2)
    same(by_array(X), -X)
    for call in (lambda: by_number(X, default), lambda: by_array(other)):
        with pytest.raises(mindc.TracingError, match=r"test_stand_ins.py:\d+: `is` compares"):
            call()
    by_sentinel = flow.kernel(lambda x, rate: x if rate is missing else x * rate)
    for rate in (2.0, 3.0):
        same(by_sentinel(X, rate), X * rate)
    assert by_sentinel.cache_size == 1


def test_duck_typing_and_dispatch_get_the_plain_answers():
    weights = normal(3)
    kind = functools.singledispatch(lambda value: "other")
    kind.register(np.ndarray, lambda value: "array")

    def answers(value):
        match value:
            case np.ndarray():
                matches = True
            case _:
                matches = False
        names = ("__iter__", "__getitem__", "flags", "to_numpy")
        found = [hasattr(value, name) for name in names]
        return matches, kind(value), value.__class__.__name__, found, getattr(value, "relu", "no")

    def function(x, number):
        return [answers(value) for value in (x, weights * 2, number)]

    assert flow.kernel(function)(X, 2.0) == function(X, 2.0)


def test_a_namespace_is_itself_when_it_is_changed_copied_and_stored():
    def make():
        state, seen = types.SimpleNamespace(count=0, total=np.zeros(3)), []

        def function(x):
            state.count += 1
            state.total = state.total + x
            twin = copy.deepcopy(state)
            twin.count = -1
            seen.append(state)
            return state.total * state.count * (type(state) is types.SimpleNamespace)

        return function, state, seen

    (plain, expected, _), (function, state, seen) = make(), make()
    compiled = flow.kernel(function)
    for _ in range(4):
        close(compiled(X), plain(X))
    assert state.count == expected.count and [x is state for x in seen] == [True] * 4


def filled(x):
    table, counts, pose = np.empty((3, 2)), np.zeros(3, int), np.eye(4)
    for i in range(3):
        table[i] = x[i], i
    counts += x > 0
    pose[:3, 3] = x
    return table.sum(1) + counts + (pose @ pose)[:3, 3]


def accumulated(x):
    velocity = np.array([0.0, 1, 2])
    velocity += x
    return velocity * np.mean([x.sum(), x.max()])


def rotated(x):
    c, s = np.cos(x[0]), np.sin(x[0])
    return np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]) @ x.astype(np.float64)


@pytest.mark.parametrize("function", [filled, accumulated, rotated])
def test_arrays_that_numpy_makes_take_traced_values(function):
    compiled = flow.kernel(function)
    for x in (X, X - 1, X * 2):
        got = compiled(x.astype(np.float64))
        close(got, function(x.astype(np.float64)))
    assert compiled.cache_size == 1


def test_known_elements_that_numpy_holds_lose_no_write():
    def write_there(x):
        total = flow.zeros(3)
        total.to_numpy()[0] = 1
        return total + x

    def write_here(x):
        total = flow.zeros(3)
        held = total.to_numpy()
        total += x
        return held

    def write_in_a_library(x):
        total = np.zeros(3)
        np.ndarray.fill(np.ascontiguousarray(total), 1)
        total += x
        return total

    for function in (write_there, write_here, write_in_a_library):
        with pytest.raises(
            (ValueError, mindc.TracingError), match=r"read-only|held|write a traced"
        ):
            flow.kernel(function)(X)


def test_state_that_is_rebuilt_stays_numpy():
    class State(NamedTuple):
        total: np.ndarray

    state = State(np.zeros(3))

    @flow.kernel
    def add(x):
        nonlocal state
        state = state._replace(total=state.total + x)

    for _ in range(3):
        add(X)
    assert type(state.total) is np.ndarray
    close(state.total, X.astype(np.float64) * 3)


def test_a_write_to_an_array_that_numpy_reads_is_refused():
    weights = np.ones(3, np.float32)

    def through_a_bunch(x):
        flow.from_numpy(weights)[0] = x[0] * np.poly(weights)[0]

    def through_an_argument(x):
        x += 1
        return x * np.poly(weights)[0]

    compiled = flow.kernel(through_an_argument)
    same(compiled(X.copy()), X + 1)
    for call in (lambda: compiled(weights), lambda: flow.kernel(through_a_bunch)(X)):
        with pytest.raises(mindc.TracingError, match="`weights` is"):
            call()
    same(weights, np.ones(3, np.float32))


@pytest.mark.parametrize("zero", [0, 0.0])
def test_a_python_number_is_not_divided_by_zero(zero):
    compiled = flow.kernel(lambda x, k: x * (3 / k) + 1 / (2 - k))
    for k in (zero + 1, zero + 3, zero - 2):
        close(compiled(X, k), X * (3 / k) + 1 / (2 - k))
    assert compiled.cache_size == 1
    for k in (zero, zero + 2):
        with pytest.raises(ZeroDivisionError):
            compiled(X, k)
