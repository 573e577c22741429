"""DLPack in both directions. NumPy does the exchange, with bfloat16 and the GPU in disguise.

mindc's work is on CUDA's legacy default stream.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from mindc import _core
from mindc.flow._devices import CPU, addresses_of, to_device
from mindc.flow._dtypes import bfloat16, uint16

if TYPE_CHECKING:
    from mindc.flow._array import Bunch

_UNSIGNED = 1
_BFLOAT = 4
_HOST = (1, 0)
_CUDA = 2
_LEGACY_STREAM = 1
_NO_WAITING = -1


def device_of(bunch: Bunch) -> tuple[int, int]:
    return _HOST if bunch.device == CPU else (_CUDA, _core.gpu_ordinal())


def _finish_before_release(addresses: NDArray[Any], of_all_streams: bool) -> None:
    """The owner of the memory reuses it at once, and knows nothing of the other side's stream."""
    weakref.finalize(addresses, _core.finish_gpu_work, of_all_streams).atexit = False


def capsule_of(bunch: Bunch, options: dict[str, Any]) -> Any:
    if bunch.dtype is bfloat16:
        capsule = capsule_of(_core.reinterpret(bunch, uint16), options)
        _core.retag_dlpack(capsule, _UNSIGNED, _BFLOAT)
        return capsule
    if bunch.device == CPU:
        return bunch.to_numpy().__dlpack__(**options)
    stream, wanted, copy = (options.pop(name, None) for name in ("stream", "dl_device", "copy"))
    if wanted is not None and tuple(wanted) != device_of(bunch):
        if tuple(wanted) != _HOST or copy is False:
            raise BufferError(f"the array is on the DLPack device {device_of(bunch)}, not {wanted}")
        return capsule_of(_core.download(bunch), options)
    if stream is not None and (stream == 0 or stream < _NO_WAITING):
        raise ValueError(f"DLPack has no CUDA stream {stream}; the default stream is 1")
    addresses = addresses_of(_core.copy(bunch) if copy else bunch, bunch.dtype)
    if stream not in (None, _LEGACY_STREAM):
        if stream != _NO_WAITING:
            _core.make_stream_wait(stream)
        _finish_before_release(addresses, of_all_streams=True)
    capsule = addresses.__dlpack__(**options)
    _core.set_dlpack_device(capsule, *device_of(bunch))
    return capsule


class Import:
    """Another library's array, as NumPy is to take it."""

    def __init__(self, source: Any) -> None:
        self._source = source
        kind, number = source.__dlpack_device__()
        self.is_on_gpu = kind == _CUDA and bool(to_device(f"cuda:{number}"))
        self.was_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        stream = {"stream": _LEGACY_STREAM} if self.is_on_gpu else {}
        capsule = self._source.__dlpack__(**options | stream)
        self.was_bfloat16 = _core.retag_dlpack(capsule, _BFLOAT, _UNSIGNED)
        if self.is_on_gpu:
            _core.set_dlpack_device(capsule, *_HOST)
        return capsule

    def __dlpack_device__(self) -> Any:
        return _HOST if self.is_on_gpu else self._source.__dlpack_device__()


def share_on_gpu(addresses: NDArray[Any]) -> Bunch:
    _finish_before_release(addresses, of_all_streams=False)
    return _core.share_on_gpu(addresses)
