"""The training loop and its checkpoints."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.numpy
from mindc import flow, nn
from training_job import make

SAMPLE = Path(__file__).with_name("checkpoint_v1.safetensors")


def fit(parts, epochs, **options):
    model, optimizer, loader = parts
    return nn.fit(model, nn.cross_entropy, optimizer, loader, epochs, **options)


def test_figures_and_curve(tmp_path, capsys):
    parts = make()
    x, y = flow.randn((7, 8, 8, 2), seed=3), np.arange(7) % 3
    validation = nn.DataLoader(x, y, batch_size=5)
    next(iter(validation))
    curve = tmp_path / "loss.svg"
    history = fit(parts, 2, validation=validation, metrics={"right": nn.accuracy}, curve=curve)
    assert history.rows == [10, 10, 10, 10, 3] * 2 and parts[0].training
    mean = np.average(history.steps["right"][5:], weights=history.rows[5:])
    assert history.epochs["right"][1] == pytest.approx(mean)
    loss = float(nn.cross_entropy(parts[0].eval()(x), y))
    assert history.epochs["val_loss"][1] == pytest.approx(loss)
    assert f"val_loss {loss:.4f}" in capsys.readouterr().err.splitlines()[1]
    lines = ElementTree.parse(curve).findall("{*}polyline")
    heights = [[float(p.split(",")[1]) for p in line.get("points").split()] for line in lines]
    assert np.corrcoef(heights[0], history.steps["loss"])[0, 1] < -0.999 and len(heights[1]) == 2
    history.save_curve(curve, "<a> & b")
    assert ElementTree.parse(curve).find("{*}text").text == "<a> & b"


def test_validating_on_the_training_loader_changes_nothing():
    parts = make()
    assert fit(parts, 2, validation=parts[2]).steps == fit(make(), 2).steps


def test_a_resumed_run_is_the_whole_run(tmp_path):
    path = tmp_path / "run.safetensors"
    whole = make()
    history = fit(whole, 2)
    fit(make(), 1, checkpoint=path)
    resumed = make()
    flow.seed(99)
    assert fit(resumed, 2, checkpoint=path) == history
    assert resumed[0].digest() == whole[0].digest()
    stored = safetensors.numpy.load_file(path)
    assert stored["mindc.optimizer.steps"] == 10
    assert stored["0.weight"].tolist() == whole[0][0].weight.tolist()
    assert make()[0].load_weights(path).digest() == whole[0].digest()
    assert list(tmp_path.iterdir()) == [path]


def test_the_stored_sample_of_version_1_opens(tmp_path):
    path = shutil.copy(SAMPLE, tmp_path / "run.safetensors")
    model, optimizer, loader = parts = make()
    nn.load_checkpoint(path, *parts)
    assert (optimizer.steps, loader.epoch, loader.batch) == (7, 1, 2)
    history, whole = fit(parts, 2, checkpoint=path), make()
    assert history.steps["loss"] == pytest.approx(fit(whole, 2).steps["loss"], 1e-3)
    np.testing.assert_allclose(model[6].weight, whole[0][6].weight, atol=1e-3)


@pytest.mark.parametrize(
    ("poisoned", "message"),
    [
        ("0.bias", "the loss is nan at step 4"),
        ("exp_avg.6.bias", "'6.bias' is not finite at step 4"),
    ],
)
def test_a_non_finite_number_stops_the_run_and_spares_the_checkpoint(poisoned, message, tmp_path):
    path = tmp_path / "run.safetensors"
    model, optimizer, _ = parts = make()

    def poison(history):
        if optimizer.steps == 3:
            (model.state_dict() | optimizer.state_dict())[poisoned].fill(np.nan)

    with pytest.raises(nn.NonFiniteError, match=f"{message}.*holds step 2") as caught:
        fit(parts, 1, checkpoint=path, checkpoint_every=2, on_step=poison)
    assert caught.value.step == 4
    resumed, whole = make(), make()
    assert fit(resumed, 1, checkpoint=path) == fit(whole, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"6.bias": None}, "lacks the tensor '6.bias'"),
        ({"mindc.optimizer.exp_avg.0.bias": None}, "lacks the tensor 'mindc.optimizer.exp_avg.0"),
        ({"7.weight": np.ones(2)}, "has the tensor '7.weight'"),
        ({"6.bias": np.ones(4)}, r"'6.bias' is float64\[4\], but must be float32\[3\]"),
        ({"6.bias": np.ones(3, int)}, r"'6.bias' is int64\[3\]"),
        ({"mindc.version": np.array(3)}, "format version 3"),
        ({"mindc.version": None}, "not a checkpoint"),
        ({"mindc.settings.batch_size": np.array(5)}, "batch_size=5, not 10"),
        ({"mindc.settings.shards": np.array(4)}, "shards=4, not 1"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_and_changes_nothing(changes, message, tmp_path):
    path = tmp_path / "run.safetensors"
    stored = safetensors.numpy.load_file(SAMPLE) | changes
    safetensors.numpy.save_file({k: x for k, x in stored.items() if x is not None}, path)
    parts, contents = make(), path.read_bytes()
    with pytest.raises(nn.CheckpointError, match=message):
        fit(parts, 2, checkpoint=path)
    assert parts[0].digest() == make()[0].digest() and path.read_bytes() == contents


def test_files_that_cannot_be_used_are_reported_before_the_first_step(tmp_path):
    parts, cut = make(), tmp_path / "cut.safetensors"
    cut.write_bytes(SAMPLE.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"cut\.safetensors"):
        fit(parts, 1, checkpoint=cut)
    for option in ("checkpoint", "curve"):
        with pytest.raises(OSError, match=r"cannot write.*absent.*No such file"):
            fit(parts, 1, **{option: tmp_path / "absent/file"})
    assert parts[1].steps == 0


def test_fit_trains_in_training_mode_and_leaves_the_modes_as_they_were():
    whole, resting, sampled, partly = make(), make(), make(), make()
    fit(whole, 1)
    resting[0].eval()
    fit(resting, 1)
    fit(sampled, 1, on_step=lambda _: sampled[0].eval())
    assert resting[0].digest() == sampled[0].digest() == whole[0].digest()
    assert not any(module.training for module in resting[0].modules())
    partly[0][1].eval()
    fit(partly, 1, on_step=lambda _: partly[0].eval())
    assert not partly[0][1].running_mean.any()


def test_a_checkpoint_replaces_only_another_checkpoint_among_the_files_that_were_read(tmp_path):
    parts, weights, run = make(), tmp_path / "pretrained.safetensors", tmp_path / "run.npz"
    make()[0].save_weights(weights)
    parts[0].load_weights(weights)
    contents = weights.read_bytes()
    with pytest.raises(OSError, match=r"was read from .*pretrained"):
        nn.save_checkpoint(weights, *parts)
    with pytest.raises(nn.CheckpointError, match="not a checkpoint"):
        fit(parts, 1, checkpoint=weights)
    assert weights.read_bytes() == contents and parts[1].steps == 0
    fit(parts, 1, checkpoint=run)
    nn.load_checkpoint(run, *parts)
    with pytest.raises(OSError, match="overwrite=True"):
        parts[0].save_weights(run)
    assert fit(make(), 2, checkpoint=run) == fit(make(), 2)
