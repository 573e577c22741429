"""A Module as a tree, and how it keeps, ties and freezes its arrays."""

import copy
import functools
import pickle

import numpy as np
import pytest
from conftest import slow
from mindc import flow, nn

X = np.random.default_rng(0).standard_normal((6, 4), np.float32)


def network():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm(4), nn.Tanh(), nn.Linear(4, 4))


def loss_of(model, x=X):
    return nn.mse_loss(model(x), x)


@pytest.mark.parametrize(
    "gradient_of",
    [
        flow.grad(loss_of),
        flow.kernel(flow.grad(loss_of)),
        lambda model: flow.value_and_grad(lambda x, tree: loss_of(tree["m"], x), 1)(
            X, {"m": model}
        )[1]["m"],
    ],
)
def test_the_gradient_is_a_module_with_zeros_for_what_is_not_trained(gradient_of):
    model = network()
    model[0].freeze()
    model.register_buffer("calls", np.int32(3))
    twin = copy.deepcopy(model)
    wanted = nn.value_and_grad(twin, lambda: loss_of(twin))()[1]
    found = gradient_of(model).state_dict()
    assert list(found) == list(model.state_dict())
    for name, gradient in found.items():
        np.testing.assert_array_equal(gradient, wanted.get(name, np.zeros(gradient.shape)))
    assert model[1].running_mean.any() and model.digest() == twin.digest()


def test_a_linear_layers_gradient_and_pullback():
    model = nn.Linear(4, 2)
    for gradient in (
        flow.grad(lambda m: m(X).sum())(model),
        flow.vjp(lambda m: m(X), model)[1](flow.ones((6, 2)))[0],
    ):
        np.testing.assert_allclose(gradient.weight, [X.sum(0)] * 2, 1e-5)
        assert gradient.bias.tolist() == [6, 6]


def test_functions_that_a_module_holds_use_the_copy():
    class Scaled(nn.Module):
        def __init__(self):
            self.gain = flow.Bunch(2.0)
            partial = functools.partial(flow.mul, self.gain)
            self.chain = nn.Sequential(
                lambda x: x * self.gain, self.scale, partial, flow.kernel(self.scale)
            )

        def scale(self, x):
            return x * self.gain

    assert float(flow.grad(lambda m: m.chain(1.0))(Scaled()).gain) == 4 * 2**3


def test_an_object_that_is_no_tree_has_no_gradient():
    class Holder:
        weight = flow.ones(2)

    for argument in Holder(), {"a": flow.ones(2), "b": Holder()}:
        with pytest.raises(TypeError, match="with respect to a Holder"):
            flow.grad(lambda _: Holder.weight.sum())(argument)


def test_a_kernel_takes_and_gives_modules_and_new_ones_share_a_trace():
    model, twin = network(), network()
    twin.load_state_dict(model.state_dict())
    step = nn.TrainStep(twin, nn.mse_loss, nn.SGD(twin, 0.1))

    @flow.kernel
    def descend(model):
        return flow.tree_map(lambda w, g: w - 0.1 * g, model, flow.grad(loss_of)(model))

    for _ in range(4):
        model = descend(model)
        step(X, X)
    assert descend.cache_size == 2
    for name, array in twin.state_dict().items():
        np.testing.assert_allclose(model.state_dict()[name], array, atol=1e-6)
    call = flow.kernel(lambda m, x: m(x))
    assert call(model, X).tolist() != call(model.eval(), X).tolist() == model(X).tolist()


@pytest.mark.parametrize("make", [network, lambda: flow.tree_map(flow.copy, network())])
def test_a_model_that_is_an_argument_is_still_the_one_that_is_trained(make):
    model = make()
    twin = copy.deepcopy(model)
    optimizer, both = nn.SGD(model, 0.1), nn.value_and_grad(model, loss_of)

    @flow.kernel
    def step(passed):
        optimizer.update(both(passed)[1])
        return passed

    assert list(both(model)[1]) == list(model.parameters()) and step(model) is model
    nn.TrainStep(twin, nn.mse_loss, nn.SGD(twin, 0.1))(X, X)
    assert model[0].digest() == twin[0].digest()


def test_a_private_view_of_a_weight_is_tied_too():
    model = nn.Linear(4, 4, bias=False)
    model._transposed = model.weight.T
    wanted = flow.grad(lambda w: (X @ w.T @ w.T).sum())(model.weight)

    def loss(m):
        return (m(X) @ m._transposed).sum()

    np.testing.assert_allclose(flow.grad(loss)(model).weight, wanted, 1e-5)
    np.testing.assert_allclose(nn.value_and_grad(model, loss)(model)[1]["weight"], wanted, 1e-5)


def test_maps_over_modules():
    models = [network().eval(), network().eval(), network().eval().freeze()]
    for model in models:
        model[3].weight = model[0].weight.T
    stacked = flow.tree_map(lambda *arrays: flow.stack(arrays), *models)
    assert flow.vmap(lambda m: m(X))(stacked).tolist() == [m(X).tolist() for m in models]
    sizes = flow.tree_map(lambda x: int(x.size), models[0])
    assert sum(flow.tree_leaves(sizes)) == 16 + 6 * 4
    rows = flow.vmap(flow.grad(loss_of), (None, 0))(models[0], X)
    np.testing.assert_allclose(
        rows[3].weight.mean(0), flow.grad(loss_of)(models[0])[3].weight, atol=1e-6
    )


def test_an_optimiser_takes_the_gradient_module():
    model, twin = nn.Linear(4, 4), nn.Linear(4, 4)
    model.idle, twin.idle = flow.ones(2), flow.ones(2)
    twin.load_state_dict(model.state_dict())
    nn.AdamW(model, 0.1).update(flow.grad(loss_of)(model))
    nn.TrainStep(twin, nn.mse_loss, nn.AdamW(twin, 0.1))(X, X)
    assert model.digest() == twin.digest() and model.idle.tolist() == [1, 1]


VIEWS = {
    "transpose": lambda w: w.T,
    "same layout": lambda w: w[:],
    "reshape": lambda w: w.reshape(2, 12),
    "rows": lambda w: w[1:3].T,
    "columns": lambda w: w[:, 1::2],
    "row": lambda w: w[2],
}


class Tied(nn.Module):
    def __init__(self, view):
        base = flow.randn((4, 6), seed=2)
        self.views, self.base = [view(base)], base

    def forward(self, x):
        return (x @ self.base).sum(1) * flow.sin(self.views[0]).sum()


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize(
    "change",
    [
        lambda m: m,
        copy.deepcopy,
        lambda m: pickle.loads(pickle.dumps(m)),
        lambda m: m.astype("float64").astype("float32"),
    ],
)
def test_a_weight_that_is_tied_through_a_view_gets_both_gradients(view, change):
    model = change(Tied(view))
    start = model.base.copy()
    wanted = flow.grad(lambda w: flow.mse((X @ w).sum(1) * flow.sin(view(w)).sum(), X[:, 0]))(start)
    gradient = flow.grad(lambda m: nn.mse_loss(m(X), X[:, 0]))(model)
    np.testing.assert_allclose(gradient.base, wanted, 1e-4, 1e-4)
    assert len(model.parameters()) == 1
    pair = flow.tree_map(lambda w: flow.stack([w * 2, w]), model)
    np.testing.assert_allclose(flow.vmap(lambda m: m(X))(pair)[1], model(X), 1e-5)
    nn.TrainStep(model, nn.mse_loss, nn.SGD(model, 1.0))(X, X[:, 0])
    np.testing.assert_allclose(start - model.base, wanted, 1e-4, 1e-4)
    assert model.views[0].tolist() == view(model.base).tolist()


def test_pieces_of_one_array_are_not_tied_and_overlapping_ones_are_refused():
    model, whole = nn.Module(), flow.zeros((4, 6))
    model.left, model.right = whole[:, :3], whole[:, 3:]
    assert list(model.parameters()) == ["left", "right"]
    model.right = whole[:, 2:5]
    with pytest.raises(ValueError, match="'right' shares memory with 'left'"):
        model.parameters()


def test_loading_tied_weights():
    model, other = Tied(VIEWS["transpose"]), flow.randn((4, 6), seed=5)
    assert model.load_state_dict({"views.0": other.T}).base.tolist() == other.tolist()
    with pytest.raises(nn.CheckpointError, match=r"'base' and 'views\.0' differ"):
        model.load_state_dict({"views.0": other.T, "base": other + 1})


def test_the_latest_call_freezes_or_frees_a_tied_weight():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    model[1].weight = model[0].weight.T
    model[0].freeze()
    assert list(model.trainable_parameters()) == ["1.bias"]
    model.freeze()[1].unfreeze()
    assert list(model.trainable_parameters()) == ["0.weight", "1.bias"]
    with pytest.raises(ValueError, match="a module that holds both"):
        nn.TrainStep(model, nn.mse_loss, nn.SGD(model[1]))(X, X)


@slow
def test_a_weight_from_pytorch_is_a_parameter():
    import torch

    theirs, model = torch.nn.Linear(4, 2), nn.Linear(4, 2)
    model.weight, model.bias = theirs.weight, torch.ones(2, dtype=torch.bfloat16)
    model.extra = torch.nn.Parameter(torch.ones(3))
    assert list(model.parameters()) == ["weight", "bias", "extra"]
    assert model.weight.tolist() == theirs.weight.tolist() and model.bias.dtype == flow.float32
    model.load_state_dict(dict(theirs.named_parameters()), strict=False)
    assert model.bias.tolist() == theirs.bias.tolist()


def test_a_weight_from_numpy_is_a_parameter():
    model, given = nn.Linear(4, 2, bias=False), np.ones((2, 4))
    model.weight, model.bias = given, np.zeros(2)
    model.constant = np.ones(3, np.float32)
    model.pair = [flow.ones(2), flow.ones(2)]
    model.pair = [np.arange(2), np.float64(2)]
    model.bias = [0, 0]
    assert list(model.parameters()) == ["weight", "bias", "pair.0", "pair.1"]
    assert {x.dtype.name for x in model.parameters().values()} == {"float32"}
    nn.TrainStep(model, nn.mse_loss, nn.SGD(model, 0.1))(X, X[:, :2])
    assert (model.weight != 1).all() and (given == 1).all()
    optimizer = nn.SGD(model, 0.1)
    model.pair[0] = np.ones(2)
    with pytest.raises(TypeError, match=r"'pair\.0'.*flow\.Bunch"):
        optimizer.model.state_dict()
    nn.Linear(1, 1).freeze()  # It tells every optimiser, but is no business of that one.
