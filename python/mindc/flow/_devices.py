"""The CPU and the GPU as places for arrays."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mindc import _core
from mindc._errors import InputError
from mindc._paths import PACKAGE_FOLDERS

CPU = "cpu"
GPU = "cuda"

_core.search_cuda_packages_in(os.environ.get("MIND_CUDA_PACKAGES", PACKAGE_FOLDERS))


def to_device(device: Any) -> str:
    """From a name, or from PyTorch's object for one."""
    kind, _, number = str(device).partition(":")
    if kind not in (CPU, GPU):
        raise ValueError(f"the device is {device!r}, but must be 'cpu' or 'cuda'")
    if kind == GPU and number and number != str(own := _core.gpu_ordinal()):
        raise ValueError(
            f"this process uses cuda:{own}, not {device}; choose its GPU with CUDA_VISIBLE_DEVICES"
        )
    return kind


def mixed_devices(on_gpu: str, on_cpu: str) -> InputError:
    return InputError(
        f"the arrays are on two devices: {on_gpu} is on cuda, and {on_cpu} on the cpu\n"
        '  hint: move one with x.to("cpu"), x.to("cuda") or flow.asarray(x, device="cuda")'
    )


class _Addresses:
    def __init__(self, bunch: Any, dtype: np.dtype[Any]) -> None:
        first, strides, is_writable = _core.place_of(bunch)
        self._bunch = bunch
        self.__array_interface__ = {
            "version": 3,
            "shape": bunch.shape,
            "typestr": dtype.str,
            "data": (first, not is_writable),
            "strides": tuple(stride * dtype.itemsize for stride in strides),
        }


def addresses_of(bunch: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A NumPy array with the addresses of one on the GPU. To read its elements would crash."""
    return np.asarray(_Addresses(bunch, dtype))


def synchronize() -> None:
    """Waits until the GPU has done all that was asked of it. Reading a result waits by itself."""
    _core.wait_for_gpu()


def get_gpu_stats() -> dict[str, int]:
    """For the whole process: `uploaded_bytes`, `downloaded_bytes`, `graph_launches`, the
    `kernel_launches` outside graphs, and the `live_bytes` and `kept_bytes` of the GPU's memory."""
    return _core.gpu_stats()
