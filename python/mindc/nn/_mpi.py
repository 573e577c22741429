"""The ranks of an MPI job, and the exchange that adds their shards in the fixed tree."""

import atexit
import functools
import itertools
import os
import sys
import threading
from typing import Any, NoReturn

import numpy as np

from mindc import flow
from mindc._errors import BackendError, DTypeError
from mindc.flow._array import Bunch, to_bunch
from mindc.nn._shards import Terms, part, subtrees, tree_sum


def _may_have_company() -> bool:
    """By what the launchers of Open MPI, MPICH and Slurm set. Starting MPI is slow."""
    size = os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("PMI_SIZE")
    return size != "1" if size else "PMIX_RANK" in os.environ or "PMI_PORT" in os.environ


@functools.cache
def world() -> Any:
    """The communicator of all ranks, or None if this process is alone."""
    if not _may_have_company():
        return None
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise BackendError("under mpirun, training needs mpi4py: pip install mpi4py") from error
    if MPI.COMM_WORLD.size == 1:
        return None
    report = sys.excepthook

    def report_and_end_job(*error: Any) -> None:
        report(*error)
        end_job_at_exit()

    sys.excepthook = report_and_end_job
    sys.exit = _exit
    atexit.register(_attendance.leave)
    return MPI.COMM_WORLD


def end_job_at_exit(status: int = 1) -> None:
    """Otherwise a failing rank waits for the others as it exits, and they wait for its sums."""
    if world() is not None:
        from mpi4py.run import set_abort_status

        set_abort_status(status)
        atexit.unregister(_attendance.leave)


class _RankExit(SystemExit):
    """Python has no hook for an uncaught SystemExit, but it reads `code` with no frame left."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name == "code" and value not in (None, 0) and sys._getframe().f_back is None:
            end_job_at_exit(value if isinstance(value, int) else 1)
        return value


def _exit(status: object = None, /) -> NoReturn:
    is_main = threading.current_thread() is threading.main_thread()
    raise (_RankExit if is_main else SystemExit)(status)


class _Attendance:
    """Ends the job when a rank has exited, with any status, and another still waits for it.

    A rank that exits tells the next rank how many collective operations it took part in.
    """

    _TAG = 32767  # The highest that every MPI allows.

    def __init__(self) -> None:
        self._process = os.getpid()
        self._joined = 0
        self._joined_by_previous: int | None = None  # Known once that rank has exited.

    def wait(self, request: Any) -> None:
        """For a collective operation."""
        self._joined += 1
        previous = (rank() - 1) % world_size()
        while not request.Test():
            if self._joined_by_previous is None:
                if world().Iprobe(previous, self._TAG):
                    self._joined_by_previous = world().recv(source=previous, tag=self._TAG)
            elif self._joined_by_previous < self._joined:
                end_job_at_exit()
                raise BackendError(f"rank {previous} has exited, and rank {rank()} waits for it")

    def leave(self) -> None:
        from mpi4py import MPI

        if MPI.Is_finalized() or os.getpid() != self._process:
            return
        farewell = world().isend(self._joined, (rank() + 1) % world_size(), self._TAG)
        # A rank that has met no other cannot know that they will send theirs.
        if self._joined and self._joined_by_previous is None:
            world().recv(source=(rank() - 1) % world_size(), tag=self._TAG)
        farewell.wait()


_attendance = _Attendance()


def rank() -> int:
    """This process's number in the MPI job, or 0 if there is none."""
    return 0 if world() is None else int(world().rank)


def world_size() -> int:
    """The number of ranks in the MPI job, or 1 if there is none."""
    return 1 if world() is None else int(world().size)


def expect_agreement(what: str, value: object) -> None:
    if world() is None:
        return
    _attendance.wait(world().Ibarrier())
    values = world().allgather(value)
    if odd := [number for number, other in enumerate(values) if other != values[0]]:
        raise ValueError(f"ranks 0 and {odd[0]} differ in {what}")


class Exchange:
    """Each rank adds up one slice of everybody's subtrees, and then all gather the slices.

    So a rank sends each of its subtrees once and its slice to each other rank: with one subtree,
    under twice the size of the terms, however many ranks there are.
    """

    def __init__(self, shards: int, like: Terms) -> None:
        dtypes = {str(term.dtype) for term in like}
        if dtypes not in ({"float32"}, {"float64"}):
            raise DTypeError(f"ranks exchange either float32 or float64, not {sorted(dtypes)}")
        ranks, dtype = world_size(), like[0].dtype
        self._shards = range(shards)
        self._held = [subtrees(self._shards, part(shards, ranks, r)) for r in range(ranks)]
        self._shapes = [term.shape for term in like]
        self._ends = list(itertools.accumulate(int(term.size) for term in like))
        width = -(-self._ends[-1] // ranks)
        self._sent = np.zeros((len(self._held[rank()]), ranks, width), dtype)
        self._received = np.zeros((sum(map(len, self._held)), width), dtype)
        self._total = np.zeros((ranks, width), dtype)
        self._add_slices = functools.partial(
            flow.kernel(self._add), to_bunch(self._received), to_bunch(self._total[rank()])
        )
        # Where this rank's subtrees go before `run`, and where the sums are afterwards.
        self.outgoing = dict(zip(self._held[rank()], map(self._views, self._sent), strict=True))
        self.sums = self._views(self._total)
        self.bytes_sent = (len(self._sent) + 1) * (ranks - 1) * width * dtype.itemsize

    def fits(self, like: Terms) -> bool:
        return [(x.shape, x.dtype) for x in like] == [(x.shape, x.dtype) for x in self.sums]

    def _views(self, memory: Any) -> list[Bunch]:
        pieces = np.split(memory.reshape(-1), self._ends)[:-1]
        return [to_bunch(x.reshape(shape)) for x, shape in zip(pieces, self._shapes, strict=True)]

    def _add(self, received: Bunch, total: Bunch) -> None:
        rows = {tree: [received[i]] for i, tree in enumerate(itertools.chain(*self._held))}
        flow.copy(tree_sum(self._shards, rows.get)[0], out=total)

    def run(self) -> None:
        from mpi4py import MPI

        ranks, width = self._total.shape
        first_rows = [0, *itertools.accumulate(map(len, self._held))]
        for turn in range(max(map(len, self._held))):
            counts = [width if turn < len(trees) else 0 for trees in self._held]
            mine = counts[rank()]
            sent = self._sent[turn if mine else 0]
            places = [(first_rows[r] + turn) * counts[r] for r in range(ranks)]
            request = world().Ialltoallv(
                [sent, ([mine] * ranks, [r * mine for r in range(ranks)])],
                [self._received, (counts, places)],
            )
            _attendance.wait(request)
        self._add_slices()
        _attendance.wait(world().Iallgather(MPI.IN_PLACE, self._total))
