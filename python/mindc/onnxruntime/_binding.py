"""Inputs and outputs that are bound before a run, in the CPU's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mindc.onnxruntime._options import refuse
from mindc.onnxruntime.capi import onnxruntime_pybind11_state as errors

# By their numbers in ONNX's TensorProto.DataType.
_ELEMENTS = {
    1: ("float", "f4"),
    2: ("uint8", "u1"),
    3: ("int8", "i1"),
    4: ("uint16", "u2"),
    5: ("int16", "i2"),
    6: ("int32", "i4"),
    7: ("int64", "i8"),
    9: ("bool", "?"),
    10: ("float16", "f2"),
    11: ("double", "f8"),
    12: ("uint32", "u4"),
    13: ("uint64", "u8"),
}


def _dtype(element_type: Any, device: str) -> np.dtype[Any]:
    if device != "cpu":
        refuse(f"the device {device!r}")
    if not isinstance(element_type, int):
        return np.dtype(element_type)  # type: ignore[no-any-return]
    if element_type not in _ELEMENTS:
        refuse(f"binding the element type {element_type}")
    return np.dtype(_ELEMENTS[element_type][1])


def _array_at(address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise errors.InvalidArgument("the buffer's address is null")
    memory: Any = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return np.frombuffer(memory, dtype).reshape(shape)


class OrtValue:
    """A NumPy array, which it shares."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, array: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Wraps the array with no copy."""
        return cls(np.asarray(array, _dtype(array.dtype, device_type), order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """A new array of zeros."""
        return cls(np.zeros(shape, _dtype(element_type, device_type)))

    def numpy(self) -> NDArray[Any]:
        """The array itself."""
        return self._array

    def shape(self) -> list[int]:
        """Its extents."""
        return list(self._array.shape)

    def element_type(self) -> int:
        """Its number in ONNX's TensorProto.DataType."""
        return next(i for i, (_, code) in _ELEMENTS.items() if self._array.dtype == code)

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return f"tensor({_ELEMENTS[self.element_type()][0]})"

    def data_ptr(self) -> int:
        """The address of its elements."""
        return int(self._array.ctypes.data)

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def is_tensor(self) -> bool:
        """False for a sequence."""
        return isinstance(self._array, np.ndarray)

    def update_inplace(self, array: NDArray[Any]) -> None:
        """Overwrites its elements."""
        _write(self._array, array, "the value")


def _write(target: NDArray[Any], source: NDArray[Any], name: str) -> None:
    if (target.dtype, target.shape) != (source.dtype, source.shape):
        raise errors.InvalidArgument(
            f"{name} is {target.dtype}{list(target.shape)}, "
            f"so it cannot hold {source.dtype}{list(source.shape)}"
        )
    target[...] = source


class IOBinding:
    """What `InferenceSession.run_with_iobinding` reads and writes."""

    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """The array is read in each run."""
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """The value is read in each run."""
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The memory must last while it is bound."""
        self._inputs[name] = _array_at(buffer_ptr, shape, _dtype(element_type, device_type))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Each run writes into the value."""
        self._targets[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = np.float32,
        shape: Sequence[int] = (),
        buffer_ptr: int | None = None,
    ) -> None:
        """With no buffer, each run gives a new array."""
        dtype = _dtype(element_type, device_type)
        self._targets[name] = (
            None if buffer_ptr is None else OrtValue(_array_at(buffer_ptr, shape, dtype))
        )

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        """Copies of those."""
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        """Forgets the inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forgets the outputs."""
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for on the CPU."""

    synchronize_outputs = synchronize_inputs

    def _deliver(self, arrays: Sequence[NDArray[Any]]) -> None:
        self._results = []
        for (name, target), array in zip(self._targets.items(), arrays, strict=True):
            if target is not None:
                _write(target.numpy(), array, f"the buffer for output {name!r}")
            self._results.append(target or OrtValue(array))
