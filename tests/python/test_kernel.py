"""Tracing, caching and building kernels, and lazy expressions."""

import collections
import dataclasses
import json
import math
import sys

import mindc
import numpy as np
import pytest
from array_checks import close, normal, same
from conftest import execute
from mindc import flow

X = normal(4, 3)


def test_one_trace_for_each_signature(capsys):
    @flow.kernel
    def scaled(x, scale, negate=False):
        print("traced")
        return (-x if negate else x) * (1 - scale) / scale

    for scale in (0.1, 0.7, -3.0):
        same(scaled(X, scale), X * (1 - scale) / scale)
    assert capsys.readouterr().out.count("traced") == scaled.cache_size == 1
    same(scaled(X, 0.5, negate=True), -X)
    same(scaled(X[:2], 0.5), X[:2])
    assert capsys.readouterr().out.count("traced") == 2 and scaled.cache_size == 3
    scaled.clear_cache()
    assert scaled.cache_size == 0 and scaled.__name__ == "scaled"


def test_bunches_and_numpy_arrays_share_a_trace():
    double = flow.kernel(lambda x: x * 2)
    for x in (X, flow.Bunch(X), np.asfortranarray(X)):
        same(double(x), X * 2)
    assert double.cache_size == 1


def test_the_cache_is_bounded():
    total = flow.kernel(lambda x: (x * 2).sum())
    ones = np.ones(1000, np.float32)
    assert all(total(ones[:length]) == 2 * length for length in range(1, 1001))
    # Those that were traced, and as many others as there is room for.
    assert total.cache_size == 2 + 128


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x**n,
        lambda x, n: x[:n].reshape(n, -1).sum(n % 2),
        lambda x, n: x[n] * (n + 1) + n / 3 - n * n,
        lambda x, n: x if n > 1 else -x,
        lambda x, n: sum(x * i for i in range(n)),
        lambda x, n: x * math.sqrt(n) + float(np.exp(n)) + 0.5**n,
        lambda x, n: x * [2, 3, 4, 5][n] if isinstance(n, int) else None,
        lambda x, n: (x > 0).astype(np.uint8) + n * 80,
        lambda x, n: x + np.ones(n, np.float32).sum() + len(f"{n * 5}"),
    ],
)
def test_a_new_number_is_always_used(function):
    compiled = flow.kernel(function)
    for n in (1, 2, 3, 2, 1):
        close(compiled(X, n), function(X, n), 1e-6)
        same(compiled(X, n), function(flow.Bunch(X), n))


def test_arithmetic_on_numbers_alone_gives_pythons_result():
    compiled = flow.kernel(lambda a, n: (a * 0.1, n + 1, a > n))
    assert [compiled(3.0, n) for n in (1, 5)] == [(3.0 * 0.1, 2, True), (3.0 * 0.1, 6, False)]
    assert compiled.cache_size == 1


def test_a_number_that_stops_fitting_is_refused():
    add = flow.kernel(lambda x, n: x + n)
    assert [add(np.uint8([1]), n).item() for n in (1, 254)] == [2, 255] and add.cache_size == 1
    for n in (256, -1):
        with pytest.raises(TypeError, match="does not fit"):
            add(np.uint8([1]), n)


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Layer:
    weights: object
    name: str


def test_containers_go_in_and_come_out():
    @flow.kernel
    def shifted(tree, by):
        return flow.tree_map(lambda leaf: leaf + by, tree)

    plain = {"b": [X, (X[0], None)], 3: "text"}
    for tree in (plain, Pair(Layer(X, "one"), plain), Pair(Layer(X, "two"), [])):
        for by in (1.0, 2.0):
            expected = flow.tree_map(lambda leaf: (leaf + by).tolist(), tree)  # noqa: B023
            assert flow.tree_map(flow.Bunch.tolist, shifted(tree, by)) == expected
    assert shifted.cache_size == 3


def test_captured_bunches_are_read_and_written_on_each_call():
    class Counter:
        def __init__(self):
            self.total = flow.zeros(2)

        @flow.kernel
        def add(self, x):
            fresh = flow.Bunch([1, 1])
            fresh += x
            self.total += fresh
            return self.total * 10

    first, second = Counter(), Counter()
    assert first.add(1.0).tolist() == [20, 20]
    first.total[0] = 0
    assert first.add(2.0).tolist() == [30, 50]
    assert second.add(0.0).tolist() == [10, 10]
    assert Counter.add.cache_size == 2


def test_an_update_in_place_allocates_nothing():
    @flow.kernel
    def decay(x, rate):
        x -= x * rate

    x = flow.ones(1000)
    decay(x, 0.0)
    before = flow.get_memory_stats()["allocations"]
    decay(x, 0.001)
    assert flow.get_memory_stats()["allocations"] == before
    same(x, np.full(1000, 0.999, np.float32))


def test_each_level_changes_the_plan_and_no_bit():
    def function(x):
        state, _ = flow.scan(lambda c, _: (flow.tanh(c), None), x, length=2)
        return (flow.exp(state) + flow.exp(state) * (flow.ones(3) + 1)).sum(1)

    kernels = [flow.kernel(function, opt_level=level) for level in range(4)]
    kernels.append(flow.kernel(enable_fusion=False)(function))
    for compiled in kernels:
        same(compiled(X), kernels[0](X))
    assert len({compiled.plan() for compiled in kernels[:4]}) == 4
    assert kernels[4].plan() != kernels[2].plan()
    assert "tanh" in kernels[0].ir() and kernels[4].options["enable_fusion"] is False
    for bad in ({"opt_level": 4}, {"target": "abacus"}, {"num_threads": 0}):
        with pytest.raises(ValueError, match="but"):
            flow.kernel(**bad)


def test_a_hot_kernel_is_promoted_and_keeps_its_bits(monkeypatch):
    monkeypatch.delenv("MIND_TIER", raising=False)
    compiled = flow.kernel(lambda x: flow.softmax(x * x + x))
    before = flow.get_tiered_stats()
    results, tiers = zip(*[(compiled(X), compiled.tier) for _ in range(20)], strict=True)
    assert tiers[0] == 0 and set(tiers) == {0, 1, 2} and list(tiers) == sorted(tiers)
    same(results[0], results[-1])
    after = flow.get_tiered_stats()
    assert (after["tier2"], after["promotions"]) == (before["tier2"] + 1, before["promotions"] + 2)


def test_fast_math():
    tiny = np.full(5, 1e-20, np.float32)
    for fast_math in (True, False):
        square = flow.kernel(lambda x: x * x, fast_math=fast_math)
        model = mindc.compile("fn main(x: Tensor<f32, [n]>) { x * x }", fast_math=fast_math)
        for compiled in (square, model):
            same(compiled(tiny), 0 * tiny if fast_math else tiny * tiny)
        assert ("fast math" in square.plan()) == fast_math
    assert np.all(tiny * tiny > 0)
    with pytest.raises(TypeError, match="fast_math"):
        flow.kernel(fast_math="no")


def test_branching_on_a_traced_value_names_the_line_and_the_fix():
    @flow.kernel
    def absolute(x):
        return x if x.sum() > 0 else -x

    line = sys._getframe().f_lineno - 2
    with pytest.raises(mindc.TracingError, match=rf"(?s)test_kernel.py:{line}:.*flow.where"):
        absolute(X)
    same(flow.add(X, 1), X + 1)


def test_steps_and_run_time_errors_have_the_users_line():
    pick = flow.kernel(lambda x, i: x[i])
    line = sys._getframe().f_lineno - 1
    same(pick(X, -1), X[-1])
    assert f"test_kernel.py:{line}" in pick.plan()
    with pytest.raises(IndexError, match=f"test_kernel.py:{line}"):
        pick(X, 4)


def test_an_escaped_value_is_an_error():
    def leak(x):
        raise LookupError(x)

    with pytest.raises(LookupError) as raised:
        flow.kernel(leak)(X)
    leaked = raised.value.args
    uses = [lambda: leaked[0] + 1, lambda: np.asarray(leaked[0])]
    for use in (*uses, lambda: flow.kernel(lambda x: x + leaked[0])(X)):
        with pytest.raises(mindc.TracingError, match="outside the kernel"):
            use()


def test_a_built_kernel_runs_alone(tmp_path):
    bias = flow.Bunch([1, 2, 3])

    @flow.kernel
    def model(net, x, scale, power):
        return {"y": (x @ net["w"] + bias) ** power * scale}

    w = normal(3, 3)
    model.build(tmp_path / "model", {"w": w}, X, 1.0, 2)
    np.savez(tmp_path / "inputs.npz", **{"net.w": w, "x": X})
    arguments = ["--input=inputs.npz", "--input=scale=0.3", "--json"]
    (output,) = json.loads(execute("./model", *arguments, cwd=tmp_path).stdout)["outputs"]
    assert output["name"] == "y"
    same(np.float32(output["values"]).reshape(4, 3), model({"w": w}, X, 0.3, 2)["y"])


def test_lazy_expressions_wait_and_then_fuse():
    x = flow.Bunch(X)
    before = flow.get_memory_stats()["allocations"]
    y = flow.sqrt((flow.lazy(x) * 2 + x) ** 2).sum(0)
    assert isinstance(y, flow.LazyTensor) and y.shape == (3,)
    assert flow.get_memory_stats()["allocations"] == before
    result = y.materialize()
    assert flow.get_memory_stats()["allocations"] == before + 1
    close(result, abs(3 * X).sum(0))
    with pytest.raises(ValueError, match="add"):
        y + flow.zeros(5)
    for _ in range(1500):
        y = y + 1
    close(flow.materialize(y), result + 1500)
