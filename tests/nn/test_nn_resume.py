"""A resumed run is the unbroken one, and what the user assigns is what is used."""

import copy
import functools
import json
import pickle
import random
import shutil

import numpy as np
import pytest
import safetensors.numpy
import stored_runs
import training_job
from conftest import FULL, slow
from mindc import flow, nn

X = np.random.default_rng(1).standard_normal((8, 3))
Y = np.tanh(X[:, ::-1] * 2)


class Network(nn.Module):
    """`idle` is read only while `uses_idle` is set, and `last` is tied to `first`."""

    def __init__(self, tie):
        flow.seed(0)
        self.first, self.middle, self.idle, self.last = (nn.Linear(3, 3) for _ in range(4))
        if tie:
            self.last.weight = self.first.weight.T if tie == "transposed" else self.first.weight
        self.uses_idle = False

    def forward(self, x):
        x = self.middle(flow.tanh(self.first(x)))
        return self.last(self.idle(x) if self.uses_idle else x)


OPTIMIZERS = {
    "SGD": ({"momentum": 0.9, "weight_decay": 0.1}, {"momentum": [0.0, 0.5]}),
    "Adam": ({"weight_decay": 0.1}, {"betas": [(0.5, 0.9), (0.9, 0.999)]}),
    "AdamW": ({"weight_decay": 0.1}, {"eps": [1e-3, 1e-8]}),
    "RMSprop": ({}, {"momentum": [0.0, 0.5], "alpha": [0.9]}),
}
LAYERS = ("first", "middle", "idle", "last")


def random_events(rng, settings):
    settings = settings | {"lr": [0.0, 0.01, 0.02, 0.05], "weight_decay": [0.0, 0.1, 0.3]}
    for _ in range(24):
        kind = rng.choice(
            ["step"] * 4 + ["freeze", "freeze", "set", "set", "idle", "resume", "resume"]
        )
        if kind == "freeze":
            yield kind, rng.choice(LAYERS[:1] + LAYERS[2:]), rng.random() < 0.5
        elif kind == "set":
            name = rng.choice(sorted(settings))
            yield kind, name, rng.choice(settings[name])
        else:
            yield kind, None, rng.random() < 0.5


def our_run(events, kind, tie, dtype, path=None):
    """With a path, each "resume" goes on in new objects, made by the code that began the run."""
    first_step = next(i for i, event in enumerate(events) if event[0] == "step")

    def start():
        model = Network(tie).astype(dtype)
        optimizer = getattr(nn, kind)(model, 0.02, **OPTIMIZERS[kind][0])
        return model, optimizer, nn.TrainStep(model, nn.mse_loss, optimizer)

    def apply(what, name, value):
        if what == "freeze":
            getattr(model, name).freeze(value)
        elif what == "set":
            setattr(optimizer, name, value)
        elif what == "idle":
            model.uses_idle = value

    model, optimizer, step = start()
    for position, event in enumerate(events):
        apply(*event)
        if event[0] == "step":
            step(flow.astype(X, dtype), Y)
        elif event[0] == "resume" and path:
            nn.save_checkpoint(path, model, optimizer)
            uses_idle = model.uses_idle
            model, optimizer, step = start()
            for early in events[: min(first_step, position)]:
                apply(*early)
            model.uses_idle = uses_idle
            nn.load_checkpoint(path, model, optimizer)
    return model


def torch_run(events, kind, tie):
    import torch

    start = Network(tie).astype("float64").parameters()
    own = {name: torch.tensor(np.array(x), requires_grad=True) for name, x in start.items()}
    optimizer = getattr(torch.optim, kind)(own.values(), 0.02, **OPTIMIZERS[kind][0])
    x, y, uses_idle = torch.tensor(X), torch.tensor(Y), False

    def layer(name, x):
        weight = own.get(f"{name}.weight", own["first.weight"])
        weight = weight.T if (name, tie) == ("last", "transposed") else weight
        return torch.nn.functional.linear(x, weight, own[f"{name}.bias"])

    for what, name, value in events:
        if what == "freeze":
            own.get(f"{name}.weight", own["first.weight"]).requires_grad_(not value)
            own[f"{name}.bias"].requires_grad_(not value)
        elif what == "set":
            optimizer.param_groups[0][name] = value
        elif what == "idle":
            uses_idle = value
        elif what == "step":
            optimizer.zero_grad()
            hidden = layer("middle", layer("first", x).tanh())
            output = layer("last", layer("idle", hidden) if uses_idle else hidden)
            torch.nn.functional.mse_loss(output, y).backward()
            if kind == "RMSprop":
                # PyTorch makes this slot only in a parameter's first step.
                for p in own.values():
                    if state := optimizer.state.get(p):
                        state.setdefault("momentum_buffer", torch.zeros_like(p))
            optimizer.step()
    return {name: p.detach().numpy() for name, p in own.items()}


def random_run(seed):
    kind, tie = sorted(OPTIMIZERS)[seed % 4], [None, "same", "transposed"][seed % 3]
    events = [*random_events(random.Random(seed), OPTIMIZERS[kind][1]), ("step", None, None)]
    return events, kind, tie


@slow
@pytest.mark.parametrize("seed", range(120))
def test_random_runs_that_are_resumed_match_pytorch(seed, tmp_path):
    ours = our_run(*random_run(seed), "float64", tmp_path / "run.safetensors").parameters()
    for name, wanted in torch_run(*random_run(seed)).items():
        np.testing.assert_allclose(ours[name], wanted, 1e-7, 1e-9, err_msg=name)


@pytest.mark.parametrize("seed", range(120 if FULL else 8))
def test_random_runs_that_are_resumed_match_unbroken_ones(seed, tmp_path):
    run = *random_run(seed), ["float32", "bfloat16", "float64", "float16", "float32"][seed % 5]
    whole = our_run(*run)
    assert all(flow.all(flow.isfinite(x)) for x in whole.parameters().values())
    assert our_run(*run, tmp_path / "run.safetensors").digest() == whole.digest()


def parts(*rate, **options):
    model = Network(None).astype("float64")
    return model, nn.Adam(model, *rate, **options), nn.DataLoader(X, Y, batch_size=2)


class KilledError(Exception):
    pass


def three_stages(path, killed_at=None):
    model, optimizer, _ = run = parts(0.05)

    def on_step(history):
        if optimizer.steps == killed_at:
            raise KilledError
        optimizer.lr *= 0.9
        if optimizer.steps in (2, 6):
            model.last.freeze(optimizer.steps == 2)
            optimizer.weight_decay += 0.1

    fit = functools.partial(
        stored_runs.fit, run, checkpoint=path, checkpoint_every=path and 1, on_step=on_step
    )
    model.first.freeze()
    fit(1)
    model.first.unfreeze()
    model.middle.bias.fill(0)
    optimizer.lr = 0.05
    fit(2)
    model.middle.freeze()
    optimizer.lr *= 0.5
    history = fit(3)
    return model.digest(), optimizer.lr, history.steps["loss"][-4:]


@pytest.mark.parametrize("killed_at", range(1, 13) if FULL else [3, 5, 7, 9, 11])
def test_a_script_of_several_stages_can_be_killed_anywhere(killed_at, tmp_path):
    path = tmp_path / "run.safetensors"
    with pytest.raises(KilledError):
        three_stages(path, killed_at)
    assert three_stages(path) == three_stages(None)


def test_a_second_stage_may_have_a_new_optimiser_or_loader(tmp_path):
    def script(path, killed_at=None):
        def on_step(history):
            if len(history.rows) == killed_at:
                raise KilledError

        model, _, loader = run = parts(0.05)
        stored_runs.fit(run, 1, checkpoint=path)
        options = {"checkpoint": path, "checkpoint_every": path and 1, "on_step": on_step}
        stored_runs.fit((model, nn.SGD(model, 0.1, 0.9), loader), 2, **options)
        return model.digest()

    assert script(tmp_path / "run.safetensors") == script(None)
    with pytest.raises(KilledError):
        script(tmp_path / "killed.safetensors", 7)
    assert script(tmp_path / "killed.safetensors") == script(None)
    model, optimizer, loader = run = parts(0.05)
    stored_runs.fit(run, 1, checkpoint=tmp_path / "other.safetensors")
    stored_runs.fit((model, optimizer, parts()[2]), 2, checkpoint=tmp_path / "other.safetensors")
    assert optimizer.steps == 2 * len(loader)


SCHEDULE = nn.linear_schedule(0.4, 0, 8)


@pytest.mark.parametrize(
    ("first", "later", "constructed", "assigned", "wanted"),
    [
        (0.1, 0.01, [0.1], None, 0.01),
        (0.1, 0.01, [], None, 0.01),
        (0.1, 0.01, [0.3], None, 0.3),
        (0.1, 0.01, [0.1], 0.1, 0.1),
        (0.1, 0.01, [SCHEDULE], None, 0.2),
        (0.1, SCHEDULE, [0.1], SCHEDULE, 0.2),
        (SCHEDULE, None, [SCHEDULE], None, 0.2),
        (SCHEDULE, None, [0.3], None, 0.3),
        (SCHEDULE, None, [], None, 0.001),
        (SCHEDULE, 0.01, [SCHEDULE], None, 0.01),
    ],
)
def test_the_rate_after_loading(first, later, constructed, assigned, wanted, tmp_path):
    run, path = parts(first), tmp_path / "run.safetensors"
    stored_runs.fit(run, 1)
    if later is not None:
        run[1].lr = later
    nn.save_checkpoint(path, *run)
    for _ in range(2):
        run = parts(*constructed)
        if assigned is not None:
            run[1].lr = assigned
        nn.load_checkpoint(path, *run)
        assert run[1].lr == pytest.approx(wanted)
        nn.save_checkpoint(path, *run)


def test_going_back_restores_the_settings_that_steps_have_used(tmp_path):
    model, optimizer, _ = run = parts(0.1)
    path = tmp_path / "run.safetensors"
    stored_runs.fit(run, 1)
    nn.save_checkpoint(path, *run)
    optimizer.lr, optimizer.eps = 0.5, 0.1
    model.first.freeze()
    stored_runs.fit(run, 2)
    optimizer.eps = 0.2
    nn.load_checkpoint(path, *run)
    assert (optimizer.lr, optimizer.eps, optimizer.steps) == (0.1, 0.2, 4)
    assert "first.weight" in model.trainable_parameters()


def test_a_script_that_freezes_less_than_the_stored_run_trains_more(tmp_path):
    run, resumed, path = parts(0.1), parts(0.1), tmp_path / "run.safetensors"
    run[0].first.freeze()
    stored_runs.fit(run, 1, checkpoint=path)
    run[0].unfreeze()
    stored_runs.fit(run, 2)
    stored_runs.fit(resumed, 2, checkpoint=path)
    assert resumed[0].digest() == run[0].digest()


def test_the_log_of_assignments_does_not_grow_with_the_steps():
    model, optimizer, _ = run = parts(0.1)

    def change(history):
        optimizer.lr *= 0.99
        model.first.freeze(optimizer.steps % 2)

    stored_runs.fit(run, 5, on_step=change)
    assert max(map(len, optimizer._assignments.log.values())) == 2


def test_a_copied_or_loaded_optimiser_goes_on_alike():
    run, fresh = parts(0.1), parts()
    stored_runs.fit(run, 1)
    twin = copy.deepcopy(run[:2])
    fresh[0].load_state_dict(run[0].state_dict())
    fresh[1].load_state_dict(run[1].state_dict())
    for model, optimizer, *_ in (run, twin, fresh):
        nn.TrainStep(model, nn.mse_loss, optimizer)(X, Y)
    assert run[0].digest() == twin[0].digest() == fresh[0].digest()


@pytest.mark.parametrize(("saved", "loaded"), [(nn.SGD, nn.Adam), (nn.Adam, nn.RMSprop)])
def test_another_optimisers_state_is_refused(saved, loaded, tmp_path):
    model, path = Network(None), tmp_path / "run.safetensors"
    nn.save_checkpoint(path, model, saved(model))
    with pytest.raises(nn.CheckpointError, match=r"lacks the tensor 'mindc\.optimizer\.\w+\.first"):
        nn.load_checkpoint(path, model, loaded(model))


def test_a_damaged_log_is_refused_or_harmless(tmp_path):
    run, path = parts(0.1), tmp_path / "run.safetensors"
    stored_runs.fit(run, 1, checkpoint=path)
    stored, rng = safetensors.numpy.load_file(path), random.Random(0)
    text, refused = stored["mindc.assignments"].tobytes(), 0
    junk = [
        None,
        -1,
        "x",
        [],
        {},
        [[]],
        [[0]],
        [["0", 1]],
        [[0, -1]],
        [[0, "x"]],
        [[0, [[1]]]],
        [[0, None]],
    ]
    texts = [
        json.dumps(json.loads(text) | {name: x}).encode()
        for name in ("lr", "betas", "frozen.first", "model", "_rate")
        for x in junk
    ]
    texts += [
        text[:at] + rng.randbytes(1) + text[at + 1 :] for at in rng.sample(range(len(text)), 40)
    ]
    for damaged in [*texts, b"", b"[]", b"[" * 10**5]:
        stored["mindc.assignments"] = np.frombuffer(damaged, np.uint8)
        safetensors.numpy.save_file(stored, path)
        model, optimizer, _ = fresh = parts()
        before = model.digest()
        try:
            nn.load_checkpoint(path, *fresh)
            assert optimizer.model is model and optimizer.lr > 0 and len(optimizer.betas) == 2
        except nn.CheckpointError:
            assert model.digest() == before and optimizer.steps == 0
            refused += 1
    assert refused > 60


@pytest.mark.parametrize("kind", stored_runs.KINDS)
def test_checkpoints_of_version_1_open_and_go_on(kind, tmp_path):
    path = shutil.copy(stored_runs.FOLDER / f"version1_{kind}.safetensors", tmp_path)
    model, optimizer, _ = run = stored_runs.make(kind)
    nn.load_checkpoint(path, *run)
    state = model.state_dict() | {
        f"mindc.optimizer.{k}": x for k, x in optimizer.state_dict().items()
    }
    for name, array in nn._files.read_arrays(path).items():
        if kind == "half_frozen_tie" and name.startswith("mindc."):
            name = name.replace("2.weight", "0.weight")
        is_slot_of_view = kind == "transposed" and name.endswith(".2.weight")
        if not is_slot_of_view and (name.startswith("mindc.optimizer") or name[0].isdigit()):
            assert state[name].tolist() == array.tolist(), name
    model.unfreeze()
    losses = stored_runs.fit(run, 6, checkpoint=path).epochs["loss"]
    assert len(losses) == 6 and losses[-1] < 0.7 * losses[1]
    if kind in ("frozen", "tied"):
        whole = stored_runs.make(kind)
        stored_runs.fit(whole, 2)
        whole[0].unfreeze()
        stored_runs.fit(whole, 6)
        np.testing.assert_allclose(model[0].weight, whole[0][0].weight, atol=1e-4)


def test_the_rate_of_0_that_version_1_stored_for_a_schedule_is_not_taken():
    model, _, _ = training_job.make()
    optimizer = nn.AdamW(model, 0.01)
    nn.load_checkpoint(stored_runs.FOLDER.with_name("checkpoint_v1.safetensors"), model, optimizer)
    assert (optimizer.steps, optimizer.lr) == (7, 0.01)


def test_optimisers_that_were_pickled_with_version_1_go_on_as_their_checkpoints_do():
    pairs = pickle.loads((stored_runs.FOLDER / "version1_optimizers.pickle").read_bytes())
    for kind, (model, optimizer) in pairs.items():
        run, loader = stored_runs.make(kind), stored_runs.make(kind)[2]
        nn.load_checkpoint(stored_runs.FOLDER / f"version1_{kind}.safetensors", *run[:2])
        assert stored_runs.fit((model, optimizer, loader), 2) == stored_runs.fit(run, 2)
        assert model.digest() == run[0].digest() and optimizer.steps == 12
