"""Profiles that know modules and passes, and NaNs that are traced to their origin."""

import inspect

import mindc
import numpy as np
import pytest
from conftest import mind_error, run_mind
from mindc import flow, nn


def line_of(function, mark):
    lines, first = inspect.getsourcelines(function)
    return f"test_nn_diagnosis.py:{first + next(i for i, x in enumerate(lines) if mark in x)}"


def test_a_profile_has_modules_passes_and_shapes():
    model = nn.Sequential(*[nn.Sequential(nn.Linear(64, 64), nn.Tanh()) for _ in range(12)])
    step, x = nn.TrainStep(model, nn.mse_loss, nn.Adam(model)), flow.ones((32, 64))
    profiler = mindc.Profiler(kernels=True)
    with profiler.section("step"):
        step(x, x)
    profile, text = profiler.kernel_profile(), profiler.summary()
    products = [kernel for kernel in profile["kernels"] if "matmul" in kernel["ops"]]
    found = sorted((x["sources"][0]["module"], x["sources"][0]["backward"]) for x in products)
    passes = [(f"Sequential.{i}.0", is_backward) for i in range(12) for is_backward in (0, 1, 1)]
    assert found == sorted(passes[:2] + passes[3:])
    assert {kernel["result"] for kernel in products} == {"f32[32, 64]", "f32[64, 64]"}
    modules = {x["module"]: x for x in profile["modules"]}
    blocks = sum(modules[f"Sequential.{i}"]["total_us"] for i in range(12))
    assert modules["Sequential"]["total_us"] == pytest.approx(blocks, abs=0.1)
    assert modules["Adam"]["backward_us"] == 0 < modules["Sequential"]["backward_us"]
    assert "backward" in text and f"and {len(profile['kernels']) - 25} more" in text


def test_a_nan_in_a_step_names_its_op_line_and_module_and_changes_no_weight():
    model = nn.Sequential(nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 8))
    optimizer = nn.Adam(model)
    step, digest = nn.TrainStep(model, nn.mse_loss, optimizer, check_nans=True), model.digest()
    with pytest.raises(
        mindc.Error, match=r"read a NaN from an input or a constant, in Sequential\.0"
    ):
        step(flow.full((2, 64), np.nan), flow.ones((2, 8)))
    assert (model.digest(), optimizer.steps) == (digest, 0)

    class Length(nn.Module):
        def forward(self, x):
            return flow.sqrt(flow.sum(x * x, -1))  # length

    model = nn.Sequential(nn.Linear(2, 2, bias=False), Length())
    step = nn.TrainStep(model, nn.mse_loss, nn.SGD(model), check_nans=True)
    assert step(flow.ones((3, 2)), flow.ones(3)) > 0
    with pytest.raises(mindc.Error, match=r"in the backward pass of Sequential\.1") as caught:
        step(flow.zeros((3, 2)), flow.ones(3))
    assert line_of(Length, "# length") in str(caught.value)


def hazards(x):
    dropped = flow.where(x > 100, flow.log(x - 100), 0)  # dropped
    grown = flow.exp(x)  # overflow
    total, rows = flow.scan(lambda s, row: (s + flow.log(row + 5), s), flow.zeros(()), x)  # loop
    chosen = flow.cond(x[0] > 1, lambda: flow.sqrt(3 - x), lambda: x)  # branch
    return dropped, (grown / (grown + 1)).sum(), total, rows, chosen


@pytest.mark.parametrize(
    ("x", "mark", "message"),
    [
        ([0, 99], "# overflow", r"exp giving f32\[2\] made an infinity that became a NaN"),
        ([-6, 0], "# loop", r"log giving f32\[\] made a NaN"),
        ([2, 4], "# branch", r"sqrt giving f32\[2\] made a NaN"),
    ],
)
@pytest.mark.parametrize("level", [0, 3])
def test_only_a_nan_that_reaches_a_result_is_reported(x, mark, message, level):
    checked, fine = flow.kernel(hazards, check_nans=True, opt_level=level), np.float32([2, 1])
    for a, b in zip(checked(fine), flow.kernel(hazards)(fine), strict=True):
        assert a.tobytes() == b.tobytes()
    with pytest.raises(mindc.Error, match=message) as caught:
        checked(np.float32(x))
    assert line_of(hazards, mark) in str(caught.value)


def test_the_command_line_checks_too():
    source = "fn main(x: Tensor<f32, [2]>) {\n  let y = log(x);\n  sum(y * 2.0)\n}"
    assert run_mind(source, {"x": np.float32([1, 1])}, "--check-nans") == 0
    assert np.isnan(run_mind(source, {"x": np.float32([1, -1])}))
    error = mind_error(source, {"x": np.float32([1, -1])}, "--check-nans")
    assert ":2:" in error and "log giving f32[2] made a NaN" in error
