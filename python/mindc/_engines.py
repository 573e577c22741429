"""Engines for one sample, for large batches, and for the simple case."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from mindc import _core
from mindc._model import Model, _convert, arrays_for, load, thread_count
from mindc.flow._array import Bunch
from mindc.flow._kernel import Kernel

ModelSource = Model | Kernel | str | os.PathLike[str]

_SCORES = (None, "logits", "probabilities")  # In the order of the C++ enum.


def _as_arguments(example: Any) -> tuple[Any, ...]:
    return example if isinstance(example, tuple) else (example,)


def open_model(source: ModelSource, example: Any, target: str | None) -> Model:
    """A kernel has no shapes of its own, so it takes them from `example`."""
    if not isinstance(source, Model | Kernel):
        return load(source) if target is None else load(source, target=target)
    if isinstance(source, Kernel):
        if example is None:
            raise TypeError("an engine needs example= to know the shapes of a kernel's arguments")
        source = source.export(*_as_arguments(example))
    return source if target is None else source.to(target)


class ExtremeEngine(_core.Extreme):
    """One sample at the lowest latency, for one thread at a time.

    example: an argument, or a tuple with one for each input, whose shapes the engine keeps. Without
        it each open extent is 1.
    state: maps an input to the output that takes its place after each call. It starts as its
        example, or else as zeros.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        example: Any = None,
        target: str | None = None,
        state: Mapping[str, str] | None = None,
        num_threads: int = 1,
    ) -> None:
        self.model = open_model(model, example, target)
        examples = [] if example is None else arrays_for(self.model, _as_arguments(example), {})
        carried = dict(state or {})
        self._arguments = [spec for spec in self.model.inputs if spec.name not in carried]
        super().__init__(
            self.model._model, examples, carried, thread_count(self.model, num_threads)
        )

    def _convert(self, values: Sequence[Any]) -> list[Bunch]:
        """For arguments that `infer` cannot read as they lie."""
        pairs = zip(self._arguments, values, strict=True)
        return [_core.copy_to(_convert(spec, value), "cpu") for spec, value in pairs]


class ParallelInferenceEngine:
    """Large batches, as slices that each go through all the layers on one thread."""

    def __init__(
        self,
        model: ModelSource,
        num_threads: int | None = None,
        *,
        example: Any = None,
        target: str | None = None,
    ) -> None:
        self.model = open_model(model, example, target)
        self._engine = _core.Parallel(self.model._model, thread_count(self.model, num_threads))

    @property
    def num_threads(self) -> int:
        return self._engine.thread_count

    def infer_batch(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes what the model takes, or a stack of samples for a model of one sample."""
        return self._engine.infer_batch(arrays_for(self.model, args, kwargs))

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """How such a batch is split, or why it is not."""
        return self._engine.explain(arrays_for(self.model, args, kwargs))


class Classification(NamedTuple):
    """An int and a float for one sample, and an array of each for a batch."""

    label: Any
    confidence: Any


class NeuralNet:
    """Takes a sample or a batch, and picks the engine for it.

    scores: what `classify` takes the model's scores for. By default the model's graph decides.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        example: Any = None,
        target: str | None = None,
        scores: Literal["logits", "probabilities"] | None = None,
    ) -> None:
        if scores not in _SCORES:
            raise ValueError(f'scores is {scores!r}, but must be "logits" or "probabilities"')
        self.model = open_model(model, example, target)
        threads = thread_count(self.model, None)
        self._net = _core.Net(self.model._model, threads, _SCORES.index(scores))

    def predict(self, /, *args: Any, **kwargs: Any) -> Any:
        """The model's results."""
        return self._net.predict(arrays_for(self.model, args, kwargs), False)

    def classify(self, /, *args: Any, **kwargs: Any) -> Classification:
        """The best class along the last axis of the first float result, and its probability."""
        labels, confidences = self._net.predict(arrays_for(self.model, args, kwargs), True)
        if labels.ndim == 0:
            return Classification(labels.tolist(), confidences.tolist())
        return Classification(labels, confidences)
