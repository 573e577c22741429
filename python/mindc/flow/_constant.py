"""Weights that never change, which kernels can therefore pack once."""

from mindc import _core
from mindc.flow._array import Array, ArrayLike, Bunch, describe, to_bunch
from mindc.flow._devices import CPU
from mindc.flow._dtypes import DType
from mindc.flow._outside.policy import Unwatched
from mindc.flow._trace import NOTHING, Traced, current_trace


class Constant(Array, Unwatched):
    """A copy of an array that can never change.

    A kernel that reads one from outside builds it in. Its products then lay out the weights once,
    and not in each call, and all kernels and shapes share that one copy.
    """

    __slots__ = ("_dtype", "_shape", "_shared")

    def __init__(self, data: ArrayLike) -> None:
        bunch = to_bunch(data)
        self._shape, self._dtype = bunch.shape, bunch.dtype
        self._shared = _core.Constant(bunch)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def device(self) -> str:
        return CPU

    def __reduce__(self) -> tuple[type, tuple[Bunch]]:
        return Constant, (self._shared.elements(),)

    def __repr__(self) -> str:
        return f"Constant({describe(self)})"

    def _values(self, use: str) -> Bunch:
        return self._shared.elements()

    def _replay(self) -> Traced:
        trace = current_trace()
        result = Traced(trace, trace.here().shared_constant(self._shared))
        result._made_of, result._is_read_only = NOTHING, True
        return result
