"""The training loop."""

import contextlib
import functools
import math
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from mindc import flow
from mindc._errors import Error
from mindc.nn import _extra_state, _mpi
from mindc.nn._batches import IterableLoader, as_arguments, rows_of
from mindc.nn._checkpoint import Loader, is_past, load_checkpoint, save_checkpoint
from mindc.nn._data import DataLoader
from mindc.nn._files import check_arrays_path, check_chart_path
from mindc.nn._history import History, weighted_mean
from mindc.nn._module import Module, evaluating, keeping_modes
from mindc.nn._optimizer import Optimizer
from mindc.nn._pooling import Measure, contribution, measure, named_measures, total_weights
from mindc.nn._state import CheckpointError, PathLike, digest, positive
from mindc.nn._step import TrainStep


class NonFiniteError(Error, FloatingPointError):
    """Training met an infinity or a NaN. `step` counts from 1."""

    step: int = 0


def evaluate(
    model: Module,
    loss: Measure,
    batches: Iterable[Any],
    metrics: Mapping[str, Measure] | None = None,
) -> dict[str, float]:
    """The means of the loss and the metrics over all rows, with the model in eval mode."""
    measures = named_measures(loss, metrics)
    kernel = flow.kernel(lambda *batch: measure(model, measures, batch))
    rows, parts = [], []
    if isinstance(batches, DataLoader):
        batches = batches.whole_epoch()
    with evaluating(model):
        for batch in map(as_arguments, batches):
            parts.append(flow.tree_map(float, kernel(*batch)))
            rows.append(rows_of(batch))
    if not rows:
        raise ValueError("there are no batches to evaluate")
    totals, shares = total_weights(parts), np.divide(rows, sum(rows)).tolist()
    return {
        name: sum(
            contribution(x, name, share, totals) for x, share in zip(parts, shares, strict=True)
        )
        for name in measures
    }


def fit(
    model: Module,
    loss: Measure,
    optimizer: Optimizer,
    loader: Iterable[Any],
    epochs: int = 1,
    *,
    validation: Iterable[Any] | None = None,
    metrics: Mapping[str, Measure] | None = None,
    shards: int = 1,
    accumulate: int = 1,
    grad_norm: bool = False,
    check_nans: bool = False,
    checkpoint: PathLike | None = None,
    checkpoint_every: int | None = None,
    extra: MutableMapping[str, Any] | None = None,
    curve: PathLike | None = None,
    on_step: Callable[[History], object] | None = None,
    progress: bool = True,
) -> History:
    """Trains until the loader has finished `epochs` epochs in all, in training mode.

    loader: a `DataLoader`, or any iterable that gives an epoch's batches, such as PyTorch's loader.
    shards, accumulate, grad_norm, check_nans: as for `TrainStep`. A step is one update.
    validation: batches to evaluate after each epoch.
    checkpoint: a file to go on from if it exists, and to write after each epoch and each
        `checkpoint_every` steps.
    extra: more state for the checkpoint, as for `save_checkpoint`.
    curve: an SVG file for the loss curve, written after each epoch.
    on_step: called after each step.
    progress: a line for each epoch on standard error, and a bar if that is a terminal.
    """
    from tqdm import tqdm

    positive("epochs", epochs)
    for name, batches in ("loader", loader), ("validation", validation):
        if isinstance(batches, Iterator) and epochs > 1:
            raise TypeError(f"{name} is an iterator, which cannot start again for a second epoch")
    if extra is not None:
        _extra_state.to_arrays(extra)  # What cannot be stored fails now, and not after an epoch.
    if checkpoint_every is not None and checkpoint is None:
        raise ValueError("checkpoint_every needs a checkpoint file")
    every = None if checkpoint_every is None else positive("checkpoint_every", checkpoint_every)
    step = TrainStep(
        model,
        loss,
        optimizer,
        metrics=metrics,
        shards=shards,
        accumulate=accumulate,
        grad_norm=grad_norm,
        check_nans=check_nans,
    )
    source = _with_place(loader, optimizer)
    length = len(source) if isinstance(source, DataLoader) else source.length()
    run = _Run(model, optimizer, source, shards, checkpoint, extra)
    is_first_rank = _mpi.rank() == 0
    say = functools.partial(tqdm.write, file=sys.stderr) if progress and is_first_rank else None
    with _ending_job_on_error(), keeping_modes(model):
        if curve is not None and is_first_rank:
            check_chart_path(curve)
        if run.resume(epochs) and say:
            say(f"going on from step {optimizer.steps} of {checkpoint}")
        if source.epoch >= epochs and say:
            say(f"nothing to do: the loader has finished {source.epoch} epochs already")
        while source.epoch < epochs:
            label = f"epoch {source.epoch + 1}/{epochs}"
            hidden = None if say else True
            with tqdm(None, label, length, False, initial=source.batch, disable=hidden) as bar:
                for batch_count in run.updates(step):
                    bar.set_postfix_str(f"loss {run.history.steps['loss'][-1]:.4f}", refresh=False)
                    bar.update(batch_count)
                    if on_step is not None:
                        on_step(run.history)
                    # The last batch's checkpoint waits for the epoch's figures.
                    if every and optimizer.steps % every == 0 and source.batch != 0:
                        run.save()
            scores = {} if validation is None else evaluate(model, loss, validation, metrics)
            means = run.history.end_epoch(scores)
            run.save()
            if curve is not None and is_first_rank:
                run.history.save_curve(curve)
            if say:
                say(f"{label}: " + ", ".join(f"{name} {x:.4f}" for name, x in means.items()))
    run.finish(epochs)
    return run.history


# The iterable that each optimiser was last fitted with, so that a second `fit` counts on.
_iterables: weakref.WeakKeyDictionary[Optimizer, IterableLoader] = weakref.WeakKeyDictionary()


def _with_place(loader: Iterable[Any], optimizer: Optimizer) -> Loader:
    if isinstance(loader, DataLoader):
        return loader
    if optimizer not in _iterables or _iterables[optimizer].source is not loader:
        _iterables[optimizer] = IterableLoader(loader)
    return _iterables[optimizer]


@contextlib.contextmanager
def _ending_job_on_error() -> Iterator[None]:
    try:
        yield
    except BaseException:
        _mpi.end_job_at_exit()
        raise


# For an optimiser or a loader, the model and the checkpoint with which its latest `fit` finished.
_finished: weakref.WeakKeyDictionary[object, tuple[Module, object]] = weakref.WeakKeyDictionary()


class _Run:
    """The state of `fit`, and its checkpoint."""

    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        loader: Loader,
        shards: int,
        path: PathLike | None,
        extra: MutableMapping[str, Any] | None,
    ) -> None:
        self.history = History()
        self._model, self._optimizer, self._loader = self._parts = model, optimizer, loader
        self._shards = shards
        self._path = path
        self._extra = extra
        self._saved_step: int | None = None
        self._modes: list[tuple[Module, bool]] = []

    def updates(self, step: TrainStep) -> Iterator[int]:
        """Trains to the end of the epoch, and after each update gives its number of batches."""
        rows: list[int] = []
        results: list[dict[str, float]] = []

        def noted() -> int:
            means = results[0]
            if results[1:]:
                means = {name: weighted_mean([x[name] for x in results], rows) for name in means}
            self.history.add_step(sum(rows), means | step._update_results())
            count = len(rows)
            rows.clear()
            results.clear()
            return count

        for batch in self._loader:
            self._enter_training_mode()
            if not math.isfinite(value := float(step(*batch))):
                raise self.stopped(f"the loss is {value}")
            rows.append(rows_of(batch))
            results.append(step.results)
            if not step.pending:
                yield noted()
        if step.pending:
            step.flush()
            yield noted()

    def _enter_training_mode(self) -> None:
        """A layer that was put in eval mode by itself, within a model that trains, stays so."""
        if self._model.training:
            self._modes = self._modes or [(x, x.training) for x in self._model.modules()]
            return
        self._model.train()
        for module, mode in self._modes:
            module.training = mode

    def _mark(self) -> object:
        """Tells the checkpoint from any other, and is the same on all ranks."""
        return self._path and (os.path.realpath(self._path), digest(self.history.to_arrays()))

    def finish(self, epochs: int) -> None:
        ends, further = self.history.epoch_ends, self._loader.epoch - epochs
        steps_ahead = len(self.history.rows) - ends[-1 - further] if further < len(ends) else 0
        self._optimizer._end_fit(max(self._optimizer.steps - steps_ahead, 0))
        if self._path is not None and not further and not self._loader.batch:
            _finished[self._optimizer] = _finished[self._loader] = self._model, self._mark()

    def resume(self, epochs: int) -> bool:
        if self._path is None:
            return False
        if _mpi.rank() == 0:
            check_arrays_path(self._path)
        exists = os.path.exists(self._path)
        _mpi.expect_agreement(f"whether {self._path} exists; all must see one file", exists)
        marks = [_finished.pop(part, (None, None)) for part in (self._optimizer, self._loader)]
        if not exists:
            return False
        if any(model is self._model for model, _ in marks):
            load_checkpoint(self._path, None, history=self.history, shards=self._shards)
        has_optimizer, has_loader = (x is self._model and mark == self._mark() for x, mark in marks)
        # After a `fit` that finished, what is in memory is newer: the script may have changed it.
        if not (has_optimizer or has_loader):
            self._restore_all(self._path, epochs)
        elif not has_loader:
            load_checkpoint(self._path, None, loader=self._loader, shards=self._shards)
        self._saved_step = self._optimizer.steps
        return True

    def _restore_all(self, path: PathLike, epochs: int) -> None:
        load = functools.partial(
            load_checkpoint, path, history=self.history, shards=self._shards, extra=self._extra
        )
        try:
            load(*self._parts)
        except CheckpointError:
            if not is_past(path, epochs):
                raise
            # A later stage of the script wrote it, and that may have another kind of optimiser.
            load(self._model, loader=self._loader)

    def save(self) -> None:
        # A gradient can overflow while the loss is still finite.
        for name, array in (self._model.parameters() | self._optimizer.state_dict()).items():
            if array.dtype.kind == "f" and not flow.all(flow.isfinite(array)):
                raise self.stopped(f"{name!r} is not finite")
        if self._path is not None and _mpi.rank() == 0:
            save_checkpoint(
                self._path,
                *self._parts,
                history=self.history,
                shards=self._shards,
                extra=self._extra,
            )
        self._saved_step = None if self._path is None else self._optimizer.steps

    def stopped(self, why: str) -> NonFiniteError:
        step = self._optimizer.steps
        kept = "" if self._saved_step is None else f"; {self._path} holds step {self._saved_step}"
        error = NonFiniteError(f"{why} at step {step}{kept}")
        error.step = step
        error.add_note("check_nans=True names the op and the line that make a NaN")
        return error
