"""The state of objects that guards cannot look into step by step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mindc import _core
from mindc.flow._array import Bunch


class Snapshot(NamedTuple):
    is_unchanged: Callable[[], bool]
    # A copy of a dense array, with which the extension module can compare by itself.
    elements: Bunch | None = None
    restore: Callable[[], None] | None = None


def _of(state: Callable[[], Any]) -> Snapshot:
    before = state()
    return Snapshot(lambda: bool(state() == before))


def _array_state(array: Any) -> Any:
    mask = np.asarray(getattr(array, "mask", False)).tobytes()
    return array.shape, array.dtype, array.tobytes(), mask


def of_array(array: Any) -> Snapshot:
    """For a Bunch, or any NumPy array."""
    is_bunch = type(array) is Bunch
    if not is_bunch and not (type(array) is np.ndarray and _core.leaf_key(array)):
        return _of(lambda: _array_state(array))
    saved = _core.copy_to(array, "cpu")

    def is_unchanged() -> bool:
        return _core.same_elements(array, saved, True)

    def restore() -> None:
        if not is_unchanged() and not is_bunch:
            array[...] = saved.to_numpy()

    is_dense = _core.same_elements(array, saved, False)
    return Snapshot(is_unchanged, saved if is_dense else None, restore)


def of_order(mapping: Any) -> Snapshot:
    return _of(lambda: list(mapping))


def of_parts(parts: Callable[[], list[Any]]) -> Snapshot:
    kept = {id(part): part for part in parts()}
    return Snapshot(lambda: kept.keys() == set(map(id, parts())))


def _tensor_state(tensor: Any) -> Any:
    values = tensor.detach().cpu().to_dense().resolve_conj().resolve_neg()
    is_narrow_float = values.is_floating_point() and values.element_size() < 4
    elements = _array_state((values.float() if is_narrow_float else values).numpy())
    gradient = tensor.grad if tensor.is_leaf or tensor.retains_grad else None
    return (
        (values.dtype, tensor.requires_grad, elements),
        None if gradient is None else _tensor_state(gradient),
    )


def is_tensor(value: Any) -> bool:
    return any(x.__module__ == "torch" and x.__name__ == "Tensor" for x in type(value).__mro__)


def of_values(value: Any) -> Snapshot | None:
    """For a PyTorch tensor or a buffer of bytes."""
    if is_tensor(value):
        return _of(lambda: _tensor_state(value))
    if type(value).__module__ in ("builtins", "array", "mmap"):
        try:
            return _of(lambda: memoryview(value).tobytes())
        except (TypeError, ValueError):
            return None
    return None
