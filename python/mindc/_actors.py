"""The engine for concurrent requests."""

import itertools
import math
import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from mindc import _core
from mindc._engines import ModelSource, open_model
from mindc._model import arrays_for, thread_count

if TYPE_CHECKING:
    from concurrent.futures import Future

# A wait for room is cut into pieces this long, so that Ctrl-C or a cancellation can end it.
_POLL_SECONDS = 0.05
# After Ctrl-C, requests have this long to finish before they are stopped.
_GRACE_SECONDS = 0.3


class ActorStatistics(NamedTuple):
    """Counts since the start. A latency runs from `submit` until a worker has the answer."""

    accepted: int
    completed: int
    failed: int
    rejected: int
    batches: int
    p50_seconds: float
    p99_seconds: float
    p999_seconds: float
    max_seconds: float


def _deliver(
    actors: _core.Actors, futures: "dict[int, Future[Any]]", delivered: threading.Event
) -> None:
    actors.take_process_affinity()
    try:
        while answers := actors.fetch():
            for ticket, answer in answers:
                try:
                    if isinstance(answer, BaseException):
                        futures.pop(ticket).set_exception(answer)
                    else:
                        futures.pop(ticket).set_result(answer)
                except BaseException:  # From a callback. The other requests must still be answered.
                    traceback.print_exc()
    finally:
        delivered.set()


def _follows_ctrl_c() -> bool:
    """Whether Ctrl-C is being handled, or has ended the program. asyncio cancels a task for it."""
    error = sys.exception()
    if not threading.main_thread().is_alive():
        error = error or getattr(sys, "last_value", None)
    asyncio = sys.modules.get("asyncio")
    return isinstance(error, KeyboardInterrupt) or (
        asyncio is not None and isinstance(error, asyncio.CancelledError)
    )


def _stop(
    actors: _core.Actors, courier: threading.Thread, delivered: threading.Event, process: int
) -> None:
    if os.getpid() != process:
        return
    actors.close()
    if threading.current_thread() is courier:
        return
    # An interrupted Thread.join can take a running thread for a finished one.
    try:
        delivered.wait(_GRACE_SECONDS if _follows_ctrl_c() else None)
    finally:
        actors.interrupt()
    delivered.wait()


class InferenceActorSystem:
    """Worker threads that answer requests from bounded mailboxes, in batches where they can.

    max_delay: the seconds that a request may wait for others to join its batch.
    """

    def __init__(
        self,
        model: ModelSource,
        num_workers: int | None = None,
        *,
        mailbox_capacity: int = 1024,
        max_batch: int = 64,
        max_delay: float = 0.0,
        example: Any = None,
        target: str | None = None,
    ) -> None:
        from mindc._answers import Answer  # It takes longer to import than all of mindc.

        self.model = open_model(model, example, target)
        workers = thread_count(self.model, num_workers)
        self._actors = _core.Actors(
            self.model._model, workers, mailbox_capacity, max_batch, max_delay
        )
        self._new_future = Answer
        self._futures: dict[int, Future[Any]] = {}
        self._tickets = itertools.count()
        delivered = threading.Event()
        self._courier = threading.Thread(
            target=_deliver,
            args=(self._actors, self._futures, delivered),
            name="mind-answers",
            daemon=True,
        )
        self._courier.start()
        self._stop_arguments = (self._actors, self._courier, delivered, os.getpid())
        weakref.finalize(self, _stop, *self._stop_arguments)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()

    @property
    def num_workers(self) -> int:
        return self._actors.worker_count

    def submit(
        self,
        /,
        *args: Any,
        timeout: float | None = None,
        callback: "Callable[[Future[Any]], object] | None" = None,
        **kwargs: Any,
    ) -> "Future[Any]":
        """Copies the arguments, and returns a future for the model's results or its error.

        It waits up to `timeout` seconds for room, and then raises MailboxFullError. In a callback
        it does not wait. After a shutdown it raises ShutdownError.
        """
        future, arrays = self._start(args, kwargs, callback)
        in_callback = threading.current_thread() is self._courier
        deadline = _deadline(0 if in_callback else timeout)
        try:
            while arrays is not None:
                left = max(deadline - time.monotonic(), 0)
                if self._offer(future, arrays, min(left, _POLL_SECONDS), left <= _POLL_SECONDS):
                    break
        except KeyboardInterrupt:
            self._interrupt_if_stuck()
            raise
        return future

    async def infer_async(self, /, *args: Any, timeout: float | None = None, **kwargs: Any) -> Any:
        """`submit` and its result, with no wait that holds up the event loop."""
        import asyncio

        future, arrays = self._start(args, kwargs, None)
        deadline = _deadline(timeout)
        pause = 0.001
        while arrays is not None:
            left = deadline - time.monotonic()
            if self._offer(future, arrays, 0, left <= 0):
                break
            await asyncio.sleep(min(pause, left))
            pause = min(2 * pause, _POLL_SECONDS)
        return await asyncio.wrap_future(future)

    def statistics(self) -> ActorStatistics:
        return ActorStatistics(*self._actors.statistics())

    def interrupt(self) -> None:
        """Every request that has no answer yet fails with E6105. Later ones run as usual."""
        self._actors.interrupt()

    def shutdown(self) -> None:
        """Refuses later requests. Outside a callback, it also waits for all earlier answers."""
        _stop(*self._stop_arguments)

    def _interrupt_if_stuck(self) -> None:
        before = self.statistics().completed
        try:
            time.sleep(_GRACE_SECONDS)
        finally:
            if self.statistics().completed == before:
                self.interrupt()

    def _start(self, args: Any, kwargs: Any, callback: Any) -> "tuple[Future[Any], Any]":
        """A future that cannot be cancelled, and its arrays unless it has failed already."""
        future = self._new_future()
        future.actors = self._actors
        future.set_running_or_notify_cancel()
        if callback is not None:
            future.add_done_callback(callback)
        try:
            return future, arrays_for(self.model, args, kwargs)
        except (TypeError, ValueError) as error:
            future.set_exception(error)
            return future, None

    def _offer(self, future: "Future[Any]", arrays: Any, wait: float, is_last_try: bool) -> bool:
        ticket = next(self._tickets)
        self._futures[ticket] = future
        try:
            accepted = self._actors.submit(ticket, arrays, wait, is_last_try)
        except Exception:
            del self._futures[ticket]
            raise
        if not accepted:
            del self._futures[ticket]
        return accepted


def _deadline(timeout: float | None) -> float:
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"the timeout is {timeout}, but must be None or at least 0")
    return math.inf if timeout is None else time.monotonic() + timeout
