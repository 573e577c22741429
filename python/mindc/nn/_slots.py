"""What an optimiser keeps for each parameter."""

import dataclasses

import numpy as np

from mindc import _core, flow
from mindc.flow._array import Bunch, moved
from mindc.flow._dtypes import DType
from mindc.flow._outside import Unwatched
from mindc.nn._members import Place, Weight
from mindc.nn._state import State, lasting

# How many steps have changed the parameter.
STEP = "step"
# For a 16-bit parameter, the float32 value that it is the rounding of.
MASTER = "master"


def working_dtype(parameter: Bunch) -> DType:
    return flow.float32 if parameter.itemsize == 2 else parameter.dtype


@dataclasses.dataclass
class Slots:
    place: Place
    arrays: State

    def get(self, slot: str) -> Bunch:
        """It starts as zeros."""
        parameter = self.place.array
        if slot not in self.arrays:
            shape, dtype = (
                ((), flow.int64) if slot == STEP else (parameter.shape, working_dtype(parameter))
            )
            self.arrays[slot] = lasting(np.zeros(shape, bool), dtype, parameter.device)
        # Another array may have been assigned over the parameter.
        self.arrays[slot] = moved(self.arrays[slot], parameter.device)
        return self.arrays[slot]

    def working(self, slot: str) -> Bunch:
        """`get`, in the dtype that suits the parameter as it is now."""
        dtype = working_dtype(self.place.array)
        if self.get(slot).dtype != dtype:
            self.arrays[slot] = _core.convert(self.arrays[slot], dtype)
        return self.arrays[slot]


def _same_place(a: Place, b: Place) -> bool:
    return a.owner is b.owner and a.own_name == b.own_name and a.array.shape == b.array.shape


class SlotTable(Unwatched):
    """Slots follow their array when its name changes, and pass to one that is assigned over it.

    A layer that takes another's place starts afresh. Compiled steps check only which table this
    is, so one whose arrays are replaced for the same parameters must be replaced itself.
    """

    def __init__(self) -> None:
        self._all: list[Slots] = []

    def match(self, weights: list[Weight]) -> dict[str, Slots]:
        """The slots of each of a model's parameters, by name."""
        by_array = {id(slots.place.array): slots for slots in self._all}
        found = {x.name: by_array.pop(id(x.array)) for x in weights if id(x.array) in by_array}
        if len(found) == len(weights):
            return found
        spare = list(by_array.values())
        for weight in (x for x in weights if x.name not in found):
            place = weight.places[0]
            heir = next((slots for slots in spare if _same_place(slots.place, place)), None)
            spare = [slots for slots in spare if slots is not heir]
            found[weight.name] = Slots(place, heir.arrays if heir else {})
        self._all = [*found.values(), *spare]
        return {x.name: found[x.name] for x in weights}
