"""What a traced function writes takes effect as in the plain function, or raises."""

import copy
import dataclasses
import itertools
import types

import mindc
import numpy as np
import pytest
from array_checks import close, normal, same
from mindc import flow

X = normal(3)


def script_of(source):
    script = {"np": np, "flow": flow, "types": types, "dataclasses": dataclasses, "copy": copy}
    exec(compile("import collections\n" + source, "script.py", "exec"), script)
    return script


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | flow.Bunch | np.generic):
        return np.asarray(value, float).round(3).tolist()
    if isinstance(value, str | set | int | float | None):
        return value
    return [plain(item) for item in value] if hasattr(value, "__iter__") else plain(vars(value))


# A script that defines f(s, x) and a state s, and how many traces six calls may take.
WRITES = {
    "entry": ("s = {'w': np.ones(3, 'f')}\ndef f(s, x): s['w'] = s['w'] - x", 1),
    "nested": ("s = {'a': [flow.ones(3), 1]}\ndef f(s, x): s['a'][0] = s['a'][0] * x", 1),
    "new entry": ("s = {'a': 1}\ndef f(s, x):\n s['b'] = x + s.get('b', 0)\n s.pop('a', 0)", 2),
    "swap": ("s = [flow.ones(3), flow.zeros(3)]\ndef f(s, x): s[0], s[1] = s[1], s[0] + x", 2),
    "attribute": (
        "class S:\n def __init__(self): self.t, self.n = np.zeros(3, 'f'), 0\ns = S()\n"
        "def f(s, x):\n old = s.t\n s.t = s.t + x\n s.n += 1\n return old * s.n",
        2,
    ),
    "dataclass": (
        "s = dataclasses.make_dataclass('S', ['t', 'n'])(flow.zeros(3), 0)\n"
        "def f(s, x):\n s.t = s.t + x\n s.n += 1",
        2,
    ),
    "class": ("class S: n = 0\ns = S()\ndef f(s, x):\n S.n += 1\n return x * S.n", 2),
    "filled in": (
        "s = types.SimpleNamespace(h=None)\n"
        "def f(s, x):\n s.h = (x, x) if s.h is None else (s.h[1] + x, s.h[0])",
        4,
    ),
    "global": ("s, t = 0, 0.0\ndef f(s, x):\n global t\n t += x.sum()\n return t", 2),
    "nonlocal": (
        "def make():\n n = 0\n def f(s, x):\n  nonlocal n\n  n += 1\n  return x * n\n return f\n"
        "s, f = 0, make()",
        2,
    ),
    "log": (
        "s = types.SimpleNamespace(log=[])\n"
        "def f(s, x): s.log.append({'y': x * 2, 'at': types.SimpleNamespace(z=x + 1), 'n': 'a'})",
        1,
    ),
    "read log": ("s = []\ndef f(s, x):\n s.append(x + 1)\n return sum(s)", 6),
    "window": (
        "s = collections.deque(maxlen=2)\ndef f(s, x):\n s.append(x * 2)\n return sum(s)",
        6,
    ),
    "set": ("s = set()\ndef f(s, x):\n s.add(len(s))\n return x * len(s)", 6),
    "array": (
        "s = types.SimpleNamespace(w=np.ones((2, 3), 'f'))\n"
        "def f(s, x):\n s.w[0] -= x\n s.w *= 0.5\n return s.w.sum()",
        1,
    ),
    "order": (
        "s = {'a': 1, 'b': 2}\n"
        "def f(s, x):\n k = next(iter(s))\n s[k] = s.pop(k)\n return x * s[k]",
        4,
    ),
    "shared memory": ("s = [np.ones(3, 'f')]\ndef f(s, x): flow.from_numpy(s[0])[:] += x", 1),
    "array by NumPy": (
        "s = types.SimpleNamespace(w=np.zeros(2))\n"
        "def f(s, x):\n np.asarray(s.w)[0] += 1\n return x * s.w[0]",
        6,
    ),
}


@pytest.mark.parametrize("is_passed", [True, False])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_takes_effect(name, is_passed):
    source, most_traces = WRITES[name]
    source += "\ng = lambda x: f(s, x)"
    reference, script = script_of(source), script_of(source)
    compiled = flow.kernel(script["f" if is_passed else "g"])
    entries = []
    for step in range(6):
        x = X + step
        got = compiled(script["s"], x) if is_passed else compiled(x)
        assert plain(got) == plain(reference["g"](x))
        assert plain(script["s"]) == plain(reference["s"])
        entries.append(compiled._entries()[0])
    assert len(set(map(id, entries))) <= most_traces


def test_assigning_the_value_that_is_there_still_counts():
    state = types.SimpleNamespace(count=0)

    @flow.kernel
    def reset():
        state.count = 0

    for state.count in (5, 0, 7, 0):
        reset()
        assert state.count == 0


def test_writes_pass_through_gradients_and_batches():
    def loss(state, x):
        state["last"] = x * 2
        state["w"] *= 2
        return (state["w"] * x).sum()

    state = {"w": flow.ones(3)}
    same(flow.grad(loss)(state, X)["w"], 2 * X)
    assert plain(state) == plain({"w": np.full(3, 2), "last": X * 2})

    def clear_first(row):
        row[0] = 0
        return row.sum()

    for over_rows in (
        flow.vmap(clear_first),
        lambda m: flow.scan(lambda c, row: (c, clear_first(row)), 0, m, reverse=True)[1],
    ):
        m = np.float32([[1, 2], [3, 4]])
        assert over_rows(m).tolist() == [2, 4] and m.tolist() == [[0, 2], [0, 4]]


@pytest.mark.parametrize(
    "control",
    [
        lambda body, x: flow.scan(lambda c, v: (c, body(v)), 0, x),
        lambda body, x: flow.vmap(body)(x),
        lambda body, x: flow.cond(x[0] > 0, body, lambda v: v, x),
    ],
)
def test_a_body_that_is_traced_once_cannot_change_variables(control):
    def counting(x):
        count = 0

        def body(v):
            nonlocal count
            count += 1
            return v

        control(body, x)
        return x * count

    log, cache = [], {}
    for function in (counting, lambda x: control(lambda v: log.append(1) or v, x)):
        with pytest.raises(
            mindc.TracingError, match=r"test_writes.py.*cannot change `(count|log)`"
        ):
            flow.kernel(function)(X)
    assert not log
    flow.kernel(lambda x: control(lambda v: v * cache.setdefault("k", 2), x))(X)
    assert cache == {"k": 2}


def test_a_container_with_two_names_is_not_changed_under_one():
    state = {"w": flow.ones(3)}

    @flow.kernel
    def update(a, b):
        a["w"] = a["w"] + 1
        return b["w"] + state["w"]

    other = dict(state)
    for arguments in ((other, other), (state, other)):
        with pytest.raises(mindc.TracingError, match="another name"):
            update(*arguments)


@pytest.mark.parametrize("index", [lambda m, k: k, lambda m, k: m[:, 0].argmin() * 0 + k])
def test_a_computed_index_gives_a_view(index):
    def function(m, k):
        row = m[index(m, k)]
        tail = row[1:]
        m[index(m, k)][0] = 9
        m += 1
        tail[k][...] *= 2
        return row.sum() + tail

    compiled = flow.kernel(function)
    for k in (0, 1):
        arrays = [normal(2, 3, 2), normal(2, 3, 2), flow.Bunch(normal(2, 3, 2))]
        arrays[1][...] = arrays[2][...] = arrays[0]
        expected = function(arrays[0], k)
        for result, m in ((compiled(arrays[1], k), arrays[1]), (function(arrays[2], k), arrays[2])):
            close(result, expected)
            close(m, arrays[0])
    assert compiled.cache_size == 1


LAYOUTS = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a[::-1],
    lambda a: a[:, ::2],
    lambda a: a[:, 0],
    np.asfortranarray,
]


@pytest.mark.parametrize("flatten", [np.ravel, lambda a: a.reshape(-1)])
@pytest.mark.parametrize("writes_flat", [True, False])
def test_a_reshape_shares_memory_as_in_numpy_or_is_refused(flatten, writes_flat):
    def function(x, inner, is_temporary):
        whole = inner(x) * 2 if is_temporary else inner(x)
        flat = flatten(whole)
        (flat if writes_flat else whole)[0] = 9
        return whole + 0, flat + 0

    compiled = flow.kernel(function)
    for inner, is_temporary, outer in itertools.product(LAYOUTS[:5], (False, True), LAYOUTS):
        mine, theirs = (outer(np.arange(16.0).reshape(4, 4)) for _ in range(2))
        if mine.ndim == 1:
            continue
        try:
            got = compiled(mine, inner, is_temporary)
        except mindc.TracingError as error:
            assert "layout" in str(error) and "[0] = 9" in str(error)
            assert outer is not LAYOUTS[0] or (inner is LAYOUTS[1] and is_temporary)
        else:
            assert plain(got) == plain(function(theirs, inner, is_temporary))
        same(mine, theirs)


def test_a_reshape_that_is_done_with_needs_no_layout():
    def function(w):
        flat = (w.T * 2).reshape(-1)
        flat[0] = flat[1] = 9
        w -= w.reshape(-1).sum()
        return flat

    mine, theirs = (np.arange(6.0).reshape(2, 3).T for _ in range(2))
    same(flow.kernel(function)(mine), function(theirs))
    same(mine, theirs)
    x = flow.ones(4)
    x[::2].ravel()[0] = 5
    x[2:].ravel()[0] = 7
    assert x.tolist() == [1, 1, 7, 1]


def test_a_broadcast_cannot_be_written():
    def function(x, k):
        np.broadcast_to(x, (2, 3))[k][1:] = 5

    with pytest.raises(mindc.TracingError, match="read-only"):
        flow.kernel(function)(X.copy(), 1)


def test_one_bool_is_a_mask():
    def function(x, limit):
        x[x.sum() > limit] = 2
        x[limit > 1] = 3
        return x[True] + x[np.False_].sum()

    for limit in (-9.0, 0.9, 9.0):
        expected = function(X.copy(), limit)
        same(flow.kernel(function)(X.copy(), limit), expected)
        same(function(flow.Bunch(X), limit), expected)


def test_overlapping_arrays_give_numpys_result_or_an_error():
    def read_first(a, b):
        a += b

    def read_after(a, b):
        a += 1
        return b * 2

    def write_both(a, b):
        a += 1
        b *= 2

    parts = [np.s_[:3], np.s_[1:4], np.s_[3:], np.s_[::2], np.s_[1::2], np.s_[:2:-1]]
    for function in (read_first, read_after, write_both):
        compiled = flow.kernel(function)
        for first in parts:
            for second in parts:
                mine, theirs = np.arange(6.0), np.arange(6.0)
                if function is not read_first and np.shares_memory(mine[first], mine[second]):
                    with pytest.raises(mindc.TracingError, match=r"(?s)shares its.*a \+= 1"):
                        compiled(mine[first], mine[second])
                else:
                    got = compiled(mine[first], mine[second])
                    assert plain(got) == plain(function(theirs[first], theirs[second]))
                same(mine, theirs)


def test_a_captured_view_of_a_changed_array_is_refused():
    base = flow.ones(4)
    view = base[:2]

    def function():
        base[...] += 1
        return view * 1

    with pytest.raises(mindc.TracingError, match="shares its memory"):
        flow.kernel(function)()
    with pytest.raises(mindc.TracingError, match="after the traced code changed"):
        flow.kernel(lambda: (base.fill(2), base.tolist()))()


def test_numpy_cannot_write_to_its_copy_of_bfloat16():
    x = flow.ones(2, flow.bfloat16)
    for write in (lambda: np.copyto(x, 2), lambda: np.asarray(x).fill(2), x.to_numpy().sort):
        with pytest.raises(ValueError, match="read-only"):
            write()


def test_draws_with_no_seed_differ_by_row_step_and_call():
    rows = flow.zeros((3, 2))
    nested = flow.vmap(flow.vmap(lambda v: v + flow.randn(())))

    def step(total, row):
        return total, flow.cond(total == 0, lambda: row + flow.randn(2), lambda: row)

    flow.seed(3)
    draws = np.stack([nested(rows), nested(rows), flow.scan(step, 0, rows)[1]])
    assert np.unique(draws).size == draws.size
    flow.seed(3)
    same(nested(rows), draws[0])
