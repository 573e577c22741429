"""A training step as one compiled plan: forward, backward and optimiser."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from mindc import flow
from mindc._errors import DTypeError, ShapeError
from mindc.flow._array import Array, ArrayLike, describe
from mindc.flow._operands import tensor
from mindc.flow._random import drawing_from, sequence_state
from mindc.nn import _mpi
from mindc.nn._gradients import gradients_of, one_number
from mindc.nn._module import Module
from mindc.nn._optimizers import Optimizer
from mindc.nn._shards import Terms, part, subtrees, tree_sum
from mindc.nn._state import State, digest, lasting, positive
from mindc.nn._watched import WatchingKernel

# From a prediction and a target to one number: a mean over the batch.
Measure: TypeAlias = Callable[[Any, Any], Any]

# Keeps the steps' keys apart from those of the sequence, which counts up from 0.
_STEP_STREAM = -1


def named_measures(loss: Measure, metrics: Mapping[str, Measure] | None) -> dict[str, Measure]:
    if metrics is not None and not isinstance(metrics, Mapping):
        raise TypeError('metrics is a dict of functions, such as {"accuracy": nn.accuracy}')
    if metrics and "loss" in metrics:
        raise ValueError('a metric cannot be named "loss"')
    return {"loss": loss, **(metrics or {})}


def measure(model: Module, measures: Mapping[str, Measure], batch: Any) -> list[Array]:
    """In a trace, each measure of the model on a batch, whose last array is the target."""
    if len(batch) < 2:
        raise TypeError("a batch is one or more inputs and then the target")
    prediction = model(*batch[:-1])
    return [one_number(f"the {name}", f(prediction, batch[-1])) for name, f in measures.items()]


class TrainStep:
    """`step(*inputs, target)` trains on `loss(model(*inputs), target)`, and returns that loss.

    shards: how many parts the batch is cut into. Their gradients are added in a fixed tree, so the
        result depends on this number, and not on how many MPI ranks share the parts.
    metrics: more functions like the loss. `results` has their values after each call.
    fast_math: whether to give up the same bits on every machine for speed.
    """

    def __init__(
        self,
        model: Module,
        loss: Measure,
        optimizer: Optimizer,
        *,
        metrics: Mapping[str, Measure] | None = None,
        shards: int = 1,
        fast_math: bool = False,
    ) -> None:
        own = {id(array) for array in model.parameters().values()}
        if not any(id(array) in own for array in optimizer.model.parameters().values()):
            raise ValueError("the optimiser has none of this model's parameters")
        ranks = _mpi.world_size()
        if positive("shards", shards) < ranks:
            raise ValueError(f"{ranks} ranks need shards={ranks} or more, not {shards}")
        self._model = model
        self._optimizer = optimizer
        self._shards = shards
        self._measures = named_measures(loss, metrics)
        self._results = {name: lasting(0, flow.float64) for name in self._measures}
        self._changed_buffers: State = {}
        self._exchange: _mpi.Exchange | None = None
        self._compute = WatchingKernel(
            self._whole if ranks == 1 else self._local, model, optimizer, fast_math=fast_math
        )
        self._finish = flow.kernel(self._apply, fast_math=fast_math)

    def __call__(self, *batch: ArrayLike) -> float:
        is_first_shared = self._exchange is None and _mpi.world() is not None
        if is_first_shared:
            self._expect_same_start(batch)
        self._compute(*batch)
        if self._exchange is not None:
            self._exchange.run()
            self._finish(self._exchange.sums)
        return float(self._results["loss"])

    @property
    def results(self) -> dict[str, float]:
        """The loss and the metrics of the latest call, from before its update."""
        return {name: float(value) for name, value in self._results.items()}

    @property
    def bytes_sent(self) -> int:
        """What this rank hands MPI for the others in each step."""
        return 0 if self._exchange is None else self._exchange.bytes_sent

    def plan(self) -> str:
        """The kernels and the memory of the latest call."""
        return self._compute.kernel.plan()

    def _expect_same_start(self, batch: tuple[ArrayLike, ...]) -> None:
        _mpi.expect_agreement("the number of shards", self._shards)
        _mpi.expect_agreement("their weights", self._model.digest())
        _mpi.expect_agreement("the optimiser's state", digest(self._optimizer.state_dict()))
        _mpi.expect_agreement("the seed", int(sequence_state()["seed"]))
        arrays = {str(i): flow.Bunch(x) for i, x in enumerate(flow.tree_leaves(batch))}
        _mpi.expect_agreement("the batch, all of which each rank must be given", digest(arrays))

    def _whole(self, *batch: Any) -> None:
        self._apply(self._sum(range(self._shards), batch))

    def _local(self, *batch: Any) -> None:
        held = part(self._shards, _mpi.world_size(), _mpi.rank())
        sums = {tree: self._sum(tree, batch) for tree in subtrees(range(self._shards), held)}
        like = next(iter(sums.values()))
        if self._exchange is None or not self._exchange.fits(like):
            self._exchange = _mpi.Exchange(self._shards, like)
        for tree, terms in sums.items():
            for term, place in zip(terms, self._exchange.outgoing[tree], strict=True):
                flow.copy(term, out=place)
        self._finish.clear_cache()

    def _sum(self, shards: range, batch: Any) -> Terms:
        return tree_sum(shards, lambda tree: None if tree[1:] else self._shard(tree[0], batch))

    def _shard(self, shard: int, batch: Any) -> Terms:
        if self._shards == 1:
            return self._terms(shard, batch, 1.0)
        arrays = [x for x in flow.tree_leaves(batch) if isinstance(x, Array)]
        if len({x.shape[:1] for x in arrays}) != 1 or not arrays[0].shape or not len(arrays[0]):
            found = ", ".join(map(describe, arrays))
            raise ShapeError(f"to be cut into shards, a batch needs equally many rows: {found}")
        count = len(arrays[0])
        rows = part(count, self._shards, shard)
        # An empty shard is traced on any rows, only to learn the terms' types.
        chosen = slice(rows.start, rows.stop) if rows else slice(None)
        own = flow.tree_map(lambda x: x[chosen] if isinstance(x, Array) else x, batch)
        terms = self._terms(shard, own, len(rows) / count)
        return terms if rows else [flow.zeros_like(term) for term in terms]

    def _terms(self, shard: int, batch: Any, share: float) -> Terms:
        """The measures, the gradients and the new buffers, each times the shard's share."""
        buffers = self._model.buffers()
        before = {name: tensor(array)._node for name, array in buffers.items()}
        stream = flow.fold_in(sequence_state()["seed"], _STEP_STREAM)
        with drawing_from(flow.fold_in(flow.fold_in(stream, self._optimizer._steps), shard)):
            values = measure(self._model, self._measures, batch)
        # Every shard starts from the same buffers, so their changes are taken back here.
        self._changed_buffers = {
            name: array
            for name, array in buffers.items()
            if tensor(array)._node is not before[name]
        }
        updates = [flow.copy(array) for array in self._changed_buffers.values()]
        for name, array in self._changed_buffers.items():
            if self._shards > 1 and array.dtype.kind != "f":
                raise DTypeError(f"shards cannot average {name!r}, which is {describe(array)}")
            tensor(array)._node = before[name]
        values = [flow.astype(value, values[0].dtype) for value in values]
        if share != 1:
            values, updates = [x * share for x in values], [x * share for x in updates]
        gradients = gradients_of(values[0], self._optimizer.model.trainable_parameters())
        return [*values, *updates, *gradients.values()]

    def _apply(self, terms: Terms) -> None:
        values = iter(terms)
        for array in [*self._results.values(), *self._changed_buffers.values()]:
            flow.astype(next(values), array.dtype, out=array)
        names = self._optimizer.model.trainable_parameters()
        self._optimizer.update(dict(zip(names, values, strict=True)))
