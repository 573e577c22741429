"""What a run's settings were assigned, and when.

A script that is started again makes the assignments that it made before, and the checkpoint knows
what came of them. Any other assignment is new, and wins over the checkpoint.
"""

import json
from typing import Any, TypeAlias

import numpy as np

from mindc import flow
from mindc.flow._array import Bunch
from mindc.flow._outside import Unwatched
from mindc.nn._state import lasting

# For each setting, its values by time. The setting that was assigned last comes last.
# Time is twice the number of steps taken, plus 1 once a `fit` has ended there.
Log: TypeAlias = dict[str, dict[int, Any]]

AT_CONSTRUCTION = -1


def is_setting(value: Any) -> bool:
    items = value if isinstance(value, tuple) else (value,)
    return all(x is None or type(x) in (bool, int, float, str) for x in items)


def encode(log: Log) -> Bunch:
    text = json.dumps({name: list(values.items()) for name, values in log.items()})
    return lasting(np.frombuffer(text.encode(), np.uint8), flow.uint8)


def decode(array: Bunch) -> Log:
    """Raises ValueError if it is not what `encode` writes."""
    try:
        log = {
            name: {time: tuple(x) if isinstance(x, list) else x for time, x in pairs}
            for name, pairs in json.loads(array.tobytes()).items()
        }
    except (TypeError, AttributeError, RecursionError) as error:
        raise ValueError(error) from error
    for name, values in log.items():
        if not values or not all(type(t) is int and is_setting(x) for t, x in values.items()):
            raise ValueError(f"{name!r} has no list of times and values")
    return log


def values_at(log: Log, time: float = np.inf) -> dict[str, Any]:
    past = {name: [t for t in values if t <= time] for name, values in log.items()}
    return {name: log[name][max(times)] for name, times in past.items() if times}


class Assignments(Unwatched):
    def __init__(self) -> None:
        self.log: Log = {}
        self._steps = 0
        self._now = 0
        self._latest_stop = 0
        # The times of the assignments that no step has used yet.
        self._unused: dict[str, int] = {}

    def _advance(self, steps: int) -> None:
        if steps != self._steps:
            self._steps, self._now, self._unused = steps, 2 * steps, {}

    def note(
        self, name: str, value: Any, steps: int, *, is_first: bool = False, is_default: bool = False
    ) -> None:
        self._advance(steps)
        time = AT_CONSTRUCTION if is_first else self._now
        values = self.log[name] = self.log.pop(name, {})
        # In the midst of training only the latest one matters, which keeps the log short.
        if self._latest_stop < (previous := max(values, default=0)) < time:
            del values[previous]
        values[time] = value
        if not is_default:
            self._unused[name] = time

    def stop(self, steps: int, at_step: int) -> None:
        """A `fit` has ended at this step, which is an earlier one if the script is catching up."""
        self._advance(steps)
        self._now = 2 * at_step + 1
        self._latest_stop = max(self._latest_stop, self._now)

    def new_since(self, stored: Log, steps: int) -> dict[str, Any]:
        """The values of the assignments that are unused, and that the stored run did not make."""
        self._advance(steps)
        times = {name: self._unused[name] for name in self.log if name in self._unused}
        return {
            name: self.log[name][time]
            for name, time in times.items()
            if (time, self.log[name][time]) not in stored.get(name, {}).items()
        }

    def go_on_from(self, stored: Log, stored_steps: int, steps: int) -> None:
        """Takes the stored log over, with the new assignments after it."""
        new = self.new_since(stored, steps)
        now = max([2 * stored_steps, *map(max, stored.values())])
        own = {name: values for name, values in self.log.items() if name not in stored}
        log = {name: {min(t, now): x for t, x in own[name].items()} for name in own} | stored
        for name, value in new.items():
            log[name] = log.pop(name) | {min(self._unused[name], now): value, now: value}
        self.log = log
        self._unused = {name: min(self._unused[name], now) for name in new}
        self._steps, self._now, self._latest_stop = stored_steps, now, now
