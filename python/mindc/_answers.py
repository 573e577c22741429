"""The futures of an actor system. Only an actor system imports this, since that is slow."""

import concurrent.futures
from typing import Any

from mindc import _core
from mindc._actors import _GRACE_SECONDS


class Answer(concurrent.futures.Future[Any]):
    """Ctrl-C in a wait for it also stops the workers, which it might otherwise hold for ever."""

    actors: _core.Actors

    def result(self, timeout: float | None = None) -> Any:
        try:
            return super().result(timeout)
        except KeyboardInterrupt:
            self._stop_workers()
            raise

    def exception(self, timeout: float | None = None) -> BaseException | None:
        try:
            return super().exception(timeout)
        except KeyboardInterrupt:
            self._stop_workers()
            raise

    def _stop_workers(self) -> None:
        try:
            concurrent.futures.wait([self], _GRACE_SECONDS)
        finally:
            if not self.done():
                self.actors.interrupt()
