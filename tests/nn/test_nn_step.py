"""Optimisers against float64 NumPy, and what a compiled step promises."""

import math

import numpy as np
import pytest
import training_job
from hypothesis import given
from hypothesis import strategies as st
from mindc import flow, nn
from mindc.nn import _shards

X = np.random.default_rng(0).standard_normal((11, 4), np.float32)
Y = X[:, :2] * 2 + 1


def sgd(w, g, kept, t):
    g = g + 0.1 * w
    kept[0] = 0.9 * kept[0] + g
    return w - 0.05 * kept[0]


def nesterov(w, g, kept, t):
    kept[0] = 0.9 * kept[0] + g
    return w - 0.05 * (g + 0.9 * kept[0])


def adam(w, g, kept, t):
    kept[:] = 0.9 * kept[0] + 0.1 * g, 0.999 * kept[1] + 0.001 * g * g
    return w - 0.05 * kept[0] / (1 - 0.9**t) / (np.sqrt(kept[1] / (1 - 0.999**t)) + 1e-8)


def rmsprop(w, g, kept, t):
    kept[0] = 0.99 * kept[0] + 0.01 * g * g
    kept[1] = 0.5 * kept[1] + g / (np.sqrt(kept[0]) + 1e-8)
    return w - 0.05 * kept[1]


@pytest.mark.parametrize(
    ("kind", "options", "rule"),
    [
        (nn.SGD, {"momentum": 0.9, "weight_decay": 0.1}, sgd),
        (nn.SGD, {"momentum": 0.9, "nesterov": True}, nesterov),
        (nn.SGD, {"max_grad_norm": 0.1}, lambda w, g, *_: w - 0.005 * g / np.linalg.norm(g)),
        (nn.Adam, {"weight_decay": 0.3}, lambda w, g, *rest: adam(w, g + 0.3 * w, *rest)),
        (nn.AdamW, {"weight_decay": 0.3}, lambda w, *rest: adam(w * (1 - 0.015), *rest)),
        (nn.RMSprop, {"momentum": 0.5}, rmsprop),
    ],
)
@pytest.mark.parametrize("shards", [1, 3, 16])
def test_optimisers(kind, options, rule, shards):
    model = nn.Linear(4, 2, bias=False)
    weight, kept = np.asarray(model.weight, np.float64), [0, 0]
    step = nn.TrainStep(model, nn.mse_loss, kind(model, 0.05, **options), shards=shards)
    for t in range(1, 9):
        error = X @ weight.T - Y
        assert step(X, Y) == pytest.approx((error**2).mean(), 1e-4)
        weight = rule(weight, 2 * error.T @ X / error.size, kept, t)
    np.testing.assert_allclose(model.weight, weight, atol=1e-5)


@pytest.mark.parametrize(
    ("schedule", "formula"),
    [
        (nn.linear_schedule(1, 0.5, 4), lambda t: max(1 - t / 8, 0.5)),
        (nn.cosine_decay(1, 5, 0.2), lambda t: 0.6 + 0.4 * math.cos(math.pi * min(t / 5, 1))),
        (nn.step_decay(0.3, 0.1, 3), lambda t: 0.3 * 0.1 ** (t // 3)),
        (nn.warmup(3, 0.3), lambda t: min(0.1 * (t + 1), 0.3)),
        (nn.warmup(2, nn.exponential_decay(1, 0.9)), lambda t: 0.9 ** max(t - 2, 0) if t else 0.5),
    ],
)
def test_schedules(schedule, formula):
    model = nn.Module()
    model.weight = flow.zeros((), flow.float64)
    optimizer = nn.SGD(model, schedule)
    update = flow.kernel(optimizer.update)
    for t in range(8):
        assert optimizer.lr == float(schedule(t)) == pytest.approx(formula(t), 1e-14)
        update({"weight": np.array(-1.0)})
    assert float(model.weight) == pytest.approx(sum(map(formula, range(8))), 1e-14)


def test_clipping():
    gradients = {"a": flow.Bunch([3, 0]), "b": flow.Bunch([-4])}
    clipped, norm = nn.clip_grad_norm(gradients, 1)
    assert float(norm) == 5 and float(clipped["b"][0]) == pytest.approx(-0.8, 1e-5)
    assert nn.clip_grad_norm(gradients, 6)[0]["a"].tolist() == [3, 0]
    assert [x.tolist() for x in nn.clip_grad_value(gradients, 2).values()] == [[2, 0], [-2]]


def recurrent():
    model = nn.Sequential(nn.Embedding(5, 4), nn.LSTM(4, 6), lambda result: result[0])
    return model, nn.Adam(model), nn.DataLoader(*np.ones((2, 3, 7), int), batch_size=3)


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("make", [training_job.make, recurrent])
def test_a_step_is_traced_once_and_takes_no_array_memory(make, shards, capsys):
    model, optimizer, loader = make()

    def loss(prediction, target):
        print("traced")
        return nn.cross_entropy(prediction, target)

    step = nn.TrainStep(model, loss, optimizer, metrics={"right": nn.accuracy}, shards=shards)
    batch = next(iter(loader))
    optimizer.lr = 0.1
    step(*batch)
    for rate in (0.01, 0.02):
        optimizer.lr = rate
        flow.seed(7)
        model.eval().train()
        before = flow.get_memory_stats()
        step(*batch)
        assert flow.get_memory_stats() == before
    assert capsys.readouterr().out.count("traced") == shards and optimizer.steps == 3


def test_a_step_follows_changes_to_the_model_and_the_optimiser():
    model = nn.Sequential(nn.Linear(4, 2), nn.Dropout(), nn.Linear(2, 2))
    optimizer = nn.SGD(model, 0.0)
    step = nn.TrainStep(model, nn.mse_loss, optimizer)
    assert step(X, Y) != step(X, Y)
    model.eval()
    assert step(X, Y) == step(X, Y) == float(nn.mse_loss(model(X), Y))
    model[2].weight = flow.zeros((2, 2))
    assert step(X, Y) == float(nn.mse_loss(model(X), Y))
    optimizer.lr = 0.1
    frozen, other = model[0].freeze().digest(), model[2].digest()
    step(X, Y), step(X, Y)
    assert model[0].digest() == frozen and model[2].digest() != other


def test_shards_average_running_statistics_by_their_rows():
    model = nn.BatchNorm(4, momentum=1)
    nn.TrainStep(model, nn.mse_loss, nn.SGD(model), shards=2)(X, X)
    variance = (5 * X[:5].var(0, ddof=1) + 6 * X[5:].var(0, ddof=1)) / 11
    np.testing.assert_allclose(model.running_mean, X.mean(0), atol=1e-6)
    np.testing.assert_allclose(model.running_var, variance, 1e-5)


def test_an_assignment_to_a_buffer_happens_in_every_step():
    class Summing(nn.Linear):
        def forward(self, x):
            self.total = self.total + x.sum(0)
            return super().forward(x)

    model = Summing(4, 2)
    model.total = flow.zeros(4)
    step = nn.TrainStep(model, nn.mse_loss, nn.SGD(model))
    with pytest.raises(TypeError, match="register_buffer"):
        step(X, Y)
    model.register_buffer("total", flow.zeros(4))
    step(X, Y), step(X, Y)
    np.testing.assert_allclose(model.total, 2 * X.sum(0), 1e-5)


def test_each_shard_has_its_own_random_numbers():
    model = nn.Module()
    model.weight = flow.zeros(200)
    model.forward = lambda x: flow.dropout(x * model.weight, 0.5)
    ones = flow.ones((2, 200))
    nn.TrainStep(model, lambda y, _: -y.sum(), nn.SGD(model, 1.0), shards=2)(ones, ones)
    assert set(model.weight.tolist()) == {0, 1, 2}


@given(st.integers(1, 40), st.integers(1, 40))
def test_ranks_share_one_tree_of_neighbouring_pairs(shards, ranks):
    level = [f"{shard}" for shard in range(shards)]
    while len(level) > 1:
        pairs = [level[i : i + 2] for i in range(0, len(level), 2)]
        level = [f"({'+'.join(pair)})" if pair[1:] else pair[0] for pair in pairs]

    class Term(str):
        def __add__(self, other):
            return Term(f"({self}+{other})")

    def leaf(tree):
        return None if tree[1:] else [Term(tree[0])]

    held = [_shards.part(shards, ranks, rank) for rank in range(ranks)]
    trees = [tree for own in held if own for tree in _shards.subtrees(range(shards), own)]
    sums = {tree: _shards.tree_sum(tree, leaf) for tree in trees}
    assert _shards.tree_sum(range(shards), sums.get) == level


def test_fast_math_is_asked_for_and_trains_alike():
    start, losses = nn.Linear(4, 2).state_dict(), []
    for fast_math in (False, True):
        model = nn.Linear(4, 2)
        model.load_state_dict(start)
        step = nn.TrainStep(model, nn.mse_loss, nn.Adam(model, 0.1), fast_math=fast_math)
        losses.append([step(X, Y) for _ in range(5)])
        assert ("fast math" in step.plan()) == fast_math
    np.testing.assert_allclose(*losses, rtol=1e-5)


def test_mistakes():
    model = nn.Linear(4, 2)
    with pytest.raises(ValueError, match="none of this model's parameters"):
        nn.TrainStep(model, nn.mse_loss, nn.SGD(nn.Linear(4, 2)))
    with pytest.raises(TypeError, match="takes a module, or Bunches"):
        nn.SGD(0.1)
    with pytest.raises(ValueError, match="the loss must be one number"):
        nn.TrainStep(model, flow.sub, nn.SGD(model))(X, Y)
    with pytest.raises(ValueError, match="equally many rows"):
        nn.TrainStep(model, nn.mse_loss, nn.SGD(model), shards=2)(X, Y[1:])
    with pytest.raises(ValueError, match="'weights' is no trainable parameter"):
        nn.SGD(model).update({"weights": model.weight})
    with pytest.raises(ValueError, match="the learning rate is nan"):
        nn.Adam(model, math.nan)
