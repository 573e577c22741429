"""Compiled steps and modules give what the plain code gives, whatever has changed since."""

import copy

import numpy as np
import pytest
from mindc import flow, nn

X = np.random.default_rng(0).standard_normal((6, 2), np.float32)
OFFSET = 0.0


class Stack(nn.Module):
    power = 1

    def __init__(self):
        self.blocks = [nn.Linear(2, 2), nn.BatchNorm(2)]
        self.heads, self.settings = {"a": nn.Linear(2, 2)}, {"gain": 1.0}
        self.mask, self._hidden = np.ones(2, np.float32), nn.Linear(2, 2)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        x = sum(head(x) for head in self.heads.values()) + self._hidden(x)
        return x**self.power * self.settings["gain"] * self.mask + OFFSET


def test_every_kind_of_change_is_followed(monkeypatch):
    model, weight = Stack(), 0.0

    def loss(y, x):
        return nn.mse_loss(y, x) + weight * abs(y).mean()

    compiled, step = model.compile(), nn.TrainStep(model, loss, nn.SGD(model, 0.01))
    both = nn.value_and_grad(model, lambda x: loss(model(x), x))
    for change in (
        lambda: None,
        lambda: model.blocks.__setitem__(0, nn.Linear(2, 2)),
        lambda: model.blocks.append(nn.Tanh()),
        lambda: model.blocks.insert(0, nn.Linear(2, 2)),
        lambda: model.heads.update(b=nn.Linear(2, 2)),
        lambda: model.heads.pop("a"),
        lambda: model.settings.update(gain=3.0),
        lambda: model.mask.fill(0.5),
        lambda: model.blocks[2].eval(),
        lambda: setattr(model.blocks[2], "eps", 0.5),
        lambda: setattr(model.blocks[1], "bias", None),
        lambda: setattr(model._hidden, "weight", np.eye(2)),
        lambda: setattr(model.blocks[1], "weight", model.blocks[0].weight.T),
        lambda: model.blocks[1].freeze(),
        lambda: model.unfreeze(),
        lambda: monkeypatch.setattr(Stack, "power", 2),
        lambda: monkeypatch.setitem(globals(), "OFFSET", 0.25),
    ):
        change()
        weight += 0.125
        twin = copy.deepcopy(model)
        np.testing.assert_allclose(compiled(X), twin(X), 1e-5, 1e-6)
        value, gradient = flow.value_and_grad(lambda m: loss(m(X), X))(twin)
        assert float(both(X)[0]) == pytest.approx(float(value), 1e-5)
        assert step(X, X) == pytest.approx(float(value), 1e-5)
        for name, array in twin.parameters().items():
            wanted = array - 0.01 * gradient.state_dict()[name]
            np.testing.assert_allclose(model.parameters()[name], wanted, 1e-4, 1e-6, err_msg=name)


def test_what_changes_in_every_step_is_not_compiled_in_every_step(capsys):
    model, settings = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), nn.Linear(2, 2)), {}

    def loss(y, x):
        print("traced")
        return settings["weight"] * nn.mse_loss(y, x)

    optimizer = nn.AdamW(model)
    step = nn.TrainStep(model, loss, optimizer)
    for i in range(40):
        if i == 20:
            capsys.readouterr()
        settings["weight"], optimizer.lr, optimizer.weight_decay = i / 7, 1 / (i + 9), (i + 1) / 99
        model.train(i % 2 == 0)[0].freeze(i % 4 < 2)
        step(X, X)
    assert capsys.readouterr().out == ""


def test_numpys_random_numbers_are_refused():
    model = nn.Linear(2, 2)
    step = nn.TrainStep(model, lambda y, x: np.random.rand() * y.sum(), nn.SGD(model))
    with pytest.raises(TypeError, match=r"test_nn_follows\.py.*draws random numbers"):
        step(X, X)


def test_a_loaders_transform_is_followed():
    scale = 1.0
    loader = nn.DataLoader(X, batch_size=6, transform=lambda x: x * scale)
    for scale in (1.0, 2.0, 3.0):
        assert next(iter(loader))[0].tolist() == (X * scale).tolist()


class Differences(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.register_buffer("previous", flow.zeros(2))

    def forward(self, x):
        before, self.previous = self.previous, x.mean(0)
        self.penalty = flow.mean(self.weight**2)
        return super().forward(x - before)


def test_what_forward_assigns(capsys):
    model = Differences()
    start, compiled = np.array(model.weight), copy.deepcopy(model).compile()

    def loss(y, x):
        print("traced")
        return 0 * y.sum() + model.penalty

    step = nn.TrainStep(model, loss, nn.SGD(model, 1.0))
    for i in range(1, 6):
        wanted = (X * i - X.mean(0) * (i - 1)) @ start.T + model.bias
        np.testing.assert_allclose(compiled(X * i), wanted, atol=1e-5)
        step(X * i, X)
        np.testing.assert_allclose(model.previous, X.mean(0) * i, atol=1e-6)
    assert model.weight.tolist() == (start / 32).tolist()
    assert list(model.state_dict()) == ["weight", "bias", "previous"]
    assert capsys.readouterr().out.count("traced") <= 2


def test_a_kernel_may_assign_a_weight():
    model = nn.Linear(2, 2)
    start = np.array(model.weight)

    @flow.kernel
    def halve():
        model.weight = model.weight / 2

    halve(), halve()
    assert model.parameters()["weight"].tolist() == (start / 4).tolist()
