"""What an optimiser keeps for each parameter, and when it leaves one alone."""

import numpy as np
import pytest
from mindc import flow, nn

X = np.random.default_rng(0).standard_normal((8, 3), np.float32)
OPTIMIZERS = [
    lambda model, lr: nn.SGD(model, lr, 0.5, weight_decay=0.1),
    lambda model, lr: nn.Adam(model, lr, weight_decay=0.1),
    lambda model, lr: nn.AdamW(model, lr),
    lambda model, lr: nn.RMSprop(model, lr, weight_decay=0.1, momentum=0.5),
]


class Heads(nn.Module):
    def __init__(self):
        self.heads, self.chosen = [nn.Linear(3, 3), nn.Linear(3, 3)], 0

    def forward(self, x):
        other = flow.stop_gradient(self.heads[1 - self.chosen](x))
        return self.heads[self.chosen](x) + other


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_a_parameter_with_no_gradient_stays_as_it_is(make):
    model = Heads()
    optimizer = make(model, 0.1)
    step = nn.TrainStep(model, nn.mse_loss, optimizer, shards=2)
    step(X, X)
    model.chosen = 1
    before = [head.digest() for head in model.heads]
    step(X, X)
    optimizer.update(nn.value_and_grad(model, lambda: nn.mse_loss(model(X), X))()[1])
    assert model.heads[0].digest() == before[0] and model.heads[1].digest() != before[1]
    assert [int(optimizer.state_dict()[f"step.heads.{i}.bias"]) for i in (0, 1)] == [1, 2]


def test_a_gradient_that_happens_to_be_zero_is_still_a_gradient():
    model = nn.Linear(3, 3)
    start = np.array(model.weight)
    nn.TrainStep(model, lambda y, _: 0 * y.sum(), nn.AdamW(model, 0.5, weight_decay=1))(X, X)
    assert model.weight.tolist() == (start / 2).tolist()


def test_adams_first_step_has_the_size_of_the_rate_whenever_it_comes():
    model = nn.Sequential(nn.Linear(3, 3).freeze(), nn.Linear(3, 3))
    step = nn.TrainStep(model, nn.mse_loss, nn.Adam(model, 0.01))

    def first_move(layer):
        before = np.array(layer.weight)
        step(X, X)
        return np.abs(layer.weight - before)

    for _ in range(30):
        step(X, X)
    np.testing.assert_allclose(first_move(model[0].unfreeze()), 0.01, 1e-3)
    model.layers = (model[0], nn.Linear(3, 3))
    np.testing.assert_allclose(first_move(model[1]), 0.01, 1e-3)


def test_slots_follow_a_weight_that_is_renamed_assigned_or_converted():
    def run(change):
        flow.seed(0)
        model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
        step = nn.TrainStep(model, lambda y, x: ((y - x) ** 2).mean(), nn.Adam(model, 0.1))
        step(X, X)
        change(model)
        step(*[X.astype(model[-1].bias.dtype)] * 2)
        return np.array(model[-2].weight)

    wanted = run(lambda model: None)
    for change in (
        lambda model: setattr(model, "layers", (nn.Identity(), *model.layers)),
        lambda model: setattr(model[0], "weight", np.array(model[0].weight)),
        lambda model: model.astype("float64"),
    ):
        np.testing.assert_allclose(run(change), wanted, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("make", OPTIMIZERS)
def test_16_bit_weights_are_the_rounding_of_float32_ones(make, dtype):
    """One step is too small to change a 16-bit weight, and 1e-4 squared is 0 in float16."""
    wide, narrow = nn.Module(), nn.Module()
    wide.weight, narrow.weight = flow.ones(3), flow.ones(3, dtype)
    gradient = flow.Bunch([1, 1e-4, 0], dtype)
    updates = [flow.kernel(make(model, 1e-4).update) for model in (wide, narrow)]
    for _ in range(100):
        updates[0]({"weight": gradient.astype("float32")})
        updates[1]({"weight": gradient})
    assert narrow.weight.tolist() == wide.weight.astype(dtype).tolist() and narrow.weight[0] < 1
    for change in (
        lambda: narrow.weight.fill(4),
        lambda: narrow.load_state_dict({"weight": np.full(3, 4.0)}),
        lambda: setattr(narrow, "weight", np.full(3, 4.0)),
    ):
        narrow.weight.fill(1)
        updates[1]({"weight": gradient})
        change()
        updates[1]({"weight": gradient})
        np.testing.assert_allclose(narrow.weight, 4, 0.01)


def test_a_setting_that_is_assigned_later_is_checked_and_used():
    model = nn.Module()
    model.weight = flow.zeros(())
    optimizer = nn.SGD(model, 1.0)
    optimizer.momentum = 0.5
    optimizer.update({"weight": -1.0}), optimizer.update({"weight": -1.0})
    assert float(model.weight) == 2.5
    for name in ("momentum", "weight_decay", "max_grad_norm", "lr"):
        with pytest.raises(ValueError, match="is -1"):
            setattr(optimizer, name, -1)
    with pytest.raises(AttributeError, match="no setting 'learning_rate', only lr, momentum"):
        optimizer.learning_rate = 0.1


def test_an_optimiser_of_ones_own(tmp_path):
    class Averaging(nn.Optimizer):
        slots = ("total",)

        def __init__(self, model, gain=1.0):
            self.gain = gain
            super().__init__(model, 0.1)

        def rule(self, rate, count):
            scale = (self.gain * rate / count).astype("float32")
            return lambda w, g, total: (w - scale * (total + g), total + g)

    model, path = nn.Module(), tmp_path / "run.safetensors"
    model.weight = flow.zeros(())
    first, second = Averaging(model), Averaging(model)
    first.update({"weight": -1.0})
    first.gain = 2.0
    nn.save_checkpoint(path, model, first)
    nn.load_checkpoint(path, model, second)
    second.update({"weight": -3.0})
    assert float(model.weight) == pytest.approx(0.1 + 0.2 * 2)
