"""Putting an optimiser's stored state back, whatever was frozen then and is frozen now."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mindc import _core, flow
from mindc.flow._array import Bunch
from mindc.nn._assignments import AT_CONSTRUCTION, Log, values_at
from mindc.nn._members import Weight
from mindc.nn._slots import MASTER, STEP
from mindc.nn._state import CheckpointError, State, expect_fit, lasting, readable

if TYPE_CHECKING:
    from mindc.nn._optimizer import Optimizer

# In the log of assignments: a rate that is a function, and the start of each layer's setting.
SCHEDULE = "schedule"
FROZEN = "frozen."


def _take_slots(stored: State, weight: Weight, known: set[str]) -> dict[str, tuple[str, Bunch]]:
    """Removes a parameter's arrays, and gives them by slot, with their names.

    Version 1 may have a tied weight under any of its names, and a view of it besides.
    """
    found: dict[str, tuple[str, Bunch]] = {}
    for place in weight.places:
        for slot in known:
            array = stored.pop(name := f"{slot}.{place.name}", None)
            if array is not None and place.array is weight.array:
                found.setdefault(slot, (name, array))
    return found


def _stored_log(optimizer: Optimizer, rate: float) -> Log:
    """For a state with no log: its rate replaces that of the constructor, but for a schedule.

    Under a schedule the stored rate is 0.
    """
    first = optimizer._assignments.log["lr"][AT_CONSTRUCTION]
    if optimizer._schedule is not None or rate == 0:
        return {}
    return {"lr": {AT_CONSTRUCTION: first, 0: rate}}


def restore_optimizer(
    optimizer: Optimizer, values: Mapping[str, Any], source: str, prefix: str, log: Log | None
) -> None:
    """Loads the state. If it does not fit, nothing changes."""
    stored = {name: readable(x) for name, x in values.items()}
    for name, like in (("steps", optimizer._steps), ("lr", optimizer._rate)):
        if name not in stored:
            raise CheckpointError(f"{source} lacks the tensor {prefix + name!r}")
        expect_fit(source, prefix + name, stored[name], like)
    steps, rate = int(stored.pop("steps")), float(stored.pop("lr"))
    has_counts = log is not None or any(name.startswith(f"{STEP}.") for name in stored)
    required = [x for x in optimizer._slot_names() if x not in optimizer._optional_slots]
    known = {STEP, MASTER, *required, *optimizer._optional_slots}
    is_stateless = not stored
    loads = []
    for weight, slots in optimizer._slots():
        found = _take_slots(stored, weight, known)
        if found or (is_stateless and not has_counts and weight.is_trainable):
            for slot in [*required, *[STEP] * has_counts]:
                if slot not in found:
                    name = f"{prefix}{slot}.{weight.name}"
                    raise CheckpointError(f"{source} lacks the tensor {name!r}")
        for slot, (name, array) in found.items():
            like = optimizer._steps if slot == STEP else weight.array
            expect_fit(source, prefix + name, array, like)
        arrays = {slot: array for slot, (_, array) in found.items()}
        if not has_counts and (is_stateless or any(flow.any(x != 0) for x in arrays.values())):
            arrays[STEP] = lasting(steps, flow.int64)
        loads.append((slots, arrays))
    if stored:
        name = prefix + next(iter(stored))
        raise CheckpointError(f"{source} has the tensor {name!r}, with no place to go")
    log = _stored_log(optimizer, rate) if log is None else log
    if values_at(log).get("lr", SCHEDULE) not in (SCHEDULE, rate):
        # Compiled code assigned it, which the log does not see.
        log["lr"][max(2 * steps, *log["lr"])] = rate
    try:
        for name, history in log.items():
            for value in history.values():
                if (name, value) != ("lr", SCHEDULE):
                    optimizer._checked(name, value)
    except (TypeError, ValueError) as error:
        raise CheckpointError(f"in {source}, the setting {name!r} is wrong: {error}") from error
    # The checks end here, and nothing below can fail.
    optimizer._assignments.go_on_from(log, steps, optimizer.steps)
    optimizer._steps.fill(steps)
    optimizer._restore_settings(values_at(optimizer._assignments.log))
    for slots, arrays in loads:
        # In place where it can be, so that compiled steps need no new trace.
        for slot in slots.arrays.keys() - arrays.keys():
            slots.arrays[slot].fill(0)
        for slot, array in arrays.items():
            if slot in slots.arrays and slots.arrays[slot].dtype == array.dtype:
                slots.arrays[slot][...] = array
            else:
                slots.arrays[slot] = _core.copy_to(array, slots.place.array.device)
                optimizer._table = copy.copy(optimizer._table)
