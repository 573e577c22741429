"""Ignored labels and class weights, beside PyTorch's, and in the parts of a batch."""

import functools
import itertools

import numpy as np
import pytest
from conftest import mind_error, run_mind, slow
from mindc import flow, nn
from scipy import special

RNG = np.random.default_rng(0)
LOGITS, WEIGHTS = RNG.standard_normal((3, 4, 5)), np.array([0.5, 2, 0, 1, 3])
LABELS = np.array([[0, -100, 4, 1], [-100] * 4, [2, 3, 3, -100]])


def test_against_numpy():
    counts = LABELS != -100
    logs, labels = special.log_softmax(LOGITS, -1)[counts], LABELS[counts]
    terms = WEIGHTS * logs * (0.8 * np.eye(5)[labels] + 0.2 / 5)
    found = nn.cross_entropy(LOGITS, LABELS, label_smoothing=0.2, weight=WEIGHTS)
    assert float(found) == pytest.approx(-terms.sum() / WEIGHTS[labels].sum(), 1e-12)
    each = np.asarray(nn.nll_loss(LOGITS, LABELS, "none", weight=WEIGHTS))
    assert not each[~counts].any()
    assert each[counts].tolist() == (-WEIGHTS * LOGITS[counts])[range(6), labels].tolist()


@slow
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["plain", "weighted"])
def test_values_and_gradients_are_pytorchs(reduction, weight):
    import torch

    probabilities = RNG.dirichlet(np.ones(5), (3, 4))
    targets = [(LABELS, -100), (LABELS.clip(0), 3), (LABELS.clip(-1), -1), (probabilities, -100)]
    losses = [("cross_entropy", {}), ("cross_entropy", {"label_smoothing": 0.2}), ("nll_loss", {})]
    for (name, options), (target, ignored) in itertools.product(losses, targets):
        if name == "nll_loss" and target is probabilities:
            continue
        options = options | {"reduction": reduction, "ignore_index": ignored}
        x, y = torch.tensor(LOGITS, requires_grad=True), torch.tensor(target)
        theirs = None if weight is None else torch.tensor(weight)
        wanted = getattr(torch.nn.functional, name)(
            x.flatten(0, 1), y.flatten(0, 1), theirs, **options
        )
        wanted.sum().backward()
        loss = functools.partial(getattr(nn, name), weight=weight, **options)
        np.testing.assert_allclose(loss(LOGITS, target).ravel(), wanted.detach().ravel(), 1e-12)
        gradient = flow.grad(lambda x, loss=loss, y=target: loss(x, y).sum())(LOGITS)
        np.testing.assert_allclose(gradient, x.grad, 1e-12, 1e-14)


def test_an_ignored_row_may_hold_anything_and_a_mean_of_none_is_nan():
    logits = np.float32([[0, 0], [-np.inf, 1], [np.nan, 1]])
    assert float(nn.cross_entropy(logits, [1, -100, -100])) == pytest.approx(np.log(2))
    value, gradient = flow.value_and_grad(nn.cross_entropy)(logits[:2], np.int32([-100, -100]))
    assert np.isnan(value) and not gradient.any()
    assert float(nn.cross_entropy(logits[:2], np.uint8([0, 255]), ignore_index=255)) > 0
    assert float(nn.accuracy(np.eye(3), [0, -100, 1])) == 0.5


@pytest.mark.parametrize("loss", [flow.cross_entropy, nn.nll_loss])
def test_mistakes(loss):
    for label, ignored in (-1, -100), (-5, -100), (-100, 0):
        with pytest.raises(IndexError, match=f"the label {label} is neither one of the 5 classes"):
            loss(LOGITS[0], np.int8([0, label, 1, 2]), ignore_index=ignored)
    with pytest.raises(ValueError, match=r"5 classes need as many weights, not \[4\]"):
        loss(LOGITS, LABELS, weight=WEIGHTS[1:])


def test_the_language_has_the_same_rule():
    source = "fn main(x: Tensor<f64, [4, 5]>, y: Tensor<i64, [4]>) { cross_entropy(x, y) }"
    found = run_mind(source, {"x": LOGITS[0], "y": LABELS[0]})
    assert found == float(nn.cross_entropy(LOGITS[0, [0, 2, 3]], [0, 4, 1]))
    wrong = {"x": LOGITS[0], "y": LABELS[0].clip(-1)}
    assert "the label -1 is neither" in mind_error(source, wrong, "--release-safe")


def mixed_loss(prediction, labels):
    weighted = nn.cross_entropy(prediction, labels, weight=WEIGHTS, label_smoothing=0.1)
    shifted = flow.cross_entropy(prediction[:, :-1], labels[:, 1:])
    return weighted + 0.3 * shifted + 0.1 * flow.mean(prediction**2)


@pytest.mark.parametrize("shards", [1, 2, 3, 5])
def test_shards_divide_by_the_weight_of_the_whole_batch(shards):
    model = nn.Linear(5, 5).astype("float64")
    start, right = model.weight.copy(), float(nn.accuracy(model(LOGITS), LABELS))
    value, gradients = nn.value_and_grad(model, lambda: mixed_loss(model(LOGITS), LABELS))()
    metrics = {"right": nn.accuracy}
    step = nn.TrainStep(model, mixed_loss, nn.SGD(model, 1.0), metrics=metrics, shards=shards)
    assert step(LOGITS, LABELS) == pytest.approx(float(value), 1e-12)
    assert step.results["right"] == pytest.approx(right)
    np.testing.assert_allclose(start - model.weight, gradients["weight"], 1e-10, 1e-14)


@pytest.mark.parametrize("loss", [nn.cross_entropy, nn.nll_loss, nn.mse_loss, nn.huber_loss])
def test_shards_add_up_a_loss_that_is_a_sum(loss):
    target = LABELS if loss in (nn.cross_entropy, nn.nll_loss) else LOGITS
    summed, model = functools.partial(loss, reduction="sum"), nn.Linear(5, 5).astype("float64")
    start, metrics = model.bias.copy(), {"own_mean": lambda y, x: summed(y, x) / len(x)}
    value, gradients = nn.value_and_grad(model, lambda: summed(model(LOGITS), target))()
    step = nn.TrainStep(model, summed, nn.SGD(model, 1.0), metrics=metrics, shards=2)
    assert step(LOGITS, target) == pytest.approx(float(value), 1e-12)
    assert step.results["own_mean"] == pytest.approx(float(value) / 3, 1e-12)
    np.testing.assert_allclose(start - model.bias, gradients["bias"], 1e-10, 1e-14)


def test_evaluation_divides_by_the_weight_of_all_batches():
    model, loader = nn.Identity(), nn.DataLoader(LOGITS, LABELS, batch_size=1)
    scores = nn.evaluate(model, mixed_loss, loader, {"right": nn.accuracy})
    assert scores["loss"] == pytest.approx(float(mixed_loss(LOGITS, LABELS)), 1e-12)
    assert scores["right"] == pytest.approx(float(nn.accuracy(LOGITS, LABELS)))


def test_a_batch_of_padding_alone_does_not_stop_training():
    model = nn.Linear(5, 5).astype("float64")
    loader = nn.DataLoader(LOGITS, LABELS, batch_size=1)
    history = nn.fit(model, nn.cross_entropy, nn.Adam(model), loader, progress=False)
    assert [loss > 0 for loss in history.steps["loss"]] == [True, False, True]
