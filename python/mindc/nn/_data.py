"""Batches in an order that a seed fixes."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from mindc import flow
from mindc._errors import ShapeError
from mindc.flow._array import Array, Bunch, describe, to_bunch
from mindc.flow._layout import is_dense
from mindc.flow._random import drawing_from
from mindc.nn._files import read_array
from mindc.nn._state import State, lasting, positive


class DataLoader:
    """Gives tuples of batches from arrays or files with equally many rows.

    A loop over it finishes the present epoch: after a `break` or a checkpoint it goes on where it
    was. The seed, the epoch and the batch's number fix the rows and the transform's random numbers.

    transform: a function of the first array's batch. It is compiled, and runs on all threads.
    drop_last: leaves out a short last batch.
    """

    def __init__(
        self,
        *sources: Any,
        batch_size: int,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        transform: Callable[[Array], Any] | None = None,
    ) -> None:
        arrays = [
            read_array(source) if isinstance(source, str | os.PathLike) else to_bunch(source)
            for source in sources
        ]
        if len({x.shape[:1] for x in arrays}) != 1 or not arrays[0].shape:
            found = ", ".join(map(describe, arrays)) or "nothing"
            raise ShapeError(f"a loader takes arrays with equally many rows, not {found}")
        # A strided array would be copied whole for every batch.
        self._arrays = [x if is_dense(x) else x.copy() for x in arrays]
        self._rows = len(arrays[0])
        self._batch_size = positive("batch_size", batch_size)
        self._shuffles = bool(shuffle)
        self._drops_last = bool(drop_last)
        self._transform = transform
        if not len(self):
            raise ValueError(f"{self._rows} rows make no batch of {batch_size}")
        self._state = {
            "seed": lasting(seed, flow.uint64),
            "epoch": lasting(0, flow.int64),
            "batch": lasting(0, flow.int64),
        }
        self._gather = flow.kernel(self._batch_of)

    def __len__(self) -> int:
        """The batches in an epoch."""
        whole, rest = divmod(self._rows, self._batch_size)
        return whole + (rest > 0 and not self._drops_last)

    @property
    def epoch(self) -> int:
        """How many epochs it has finished."""
        return int(self._state["epoch"])

    @property
    def batch(self) -> int:
        """How many batches of the present epoch it has given."""
        return int(self._state["batch"])

    def restart_epoch(self) -> None:
        """Goes back to the first batch of the present epoch."""
        self._move_to(self.epoch, 0)

    def whole_epoch(self) -> Iterator[tuple[Bunch, ...]]:
        """All the batches of the present epoch, with no change to the loader's place."""
        return self._batches(self.epoch, 0)

    def state_dict(self) -> State:
        """Its own arrays, not copies: the seed and its place."""
        return dict(self._state)

    def settings(self) -> dict[str, int]:
        """What its place depends on for its meaning."""
        return {
            "rows": self._rows,
            "batch_size": self._batch_size,
            "shuffle": self._shuffles,
            "drop_last": self._drops_last,
        }

    def _move_to(self, epoch: int, batch: int) -> None:
        self._state["epoch"].to_numpy()[...] = epoch
        self._state["batch"].to_numpy()[...] = batch

    def __iter__(self) -> Iterator[tuple[Bunch, ...]]:
        epoch, first = self.epoch, self.batch
        for taken, batch in enumerate(self._batches(epoch, first), first + 1):
            finished, following = divmod(taken, len(self))
            self._move_to(epoch + finished, following)
            yield batch

    def _batches(self, epoch: int, first: int) -> Iterator[tuple[Bunch, ...]]:
        rows, size = self._rows, self._batch_size
        key = flow.fold_in(self._state["seed"], epoch)
        order = flow.random_permutation(rows, seed=key) if self._shuffles else flow.arange(rows)
        order = order.to(self._arrays[0].device)
        for number in range(first, len(self)):
            yield self._gather(order[number * size : (number + 1) * size], key, number)

    def _batch_of(self, rows: Array, key: Array, number: int) -> tuple[Any, ...]:
        first, *others = [flow.gather(array, rows) for array in self._arrays]
        if self._transform is not None:
            with drawing_from(flow.fold_in(key, number)):
                first = self._transform(first)
        return first, *others
