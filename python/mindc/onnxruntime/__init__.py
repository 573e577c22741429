"""ONNX Runtime's Python interface, on mindc.

    import mindc.onnxruntime as ort

`python -m mindc.onnxruntime app.py` gives this to a program that imports `onnxruntime`.
"""

from mindc.onnxruntime import capi
from mindc.onnxruntime._binding import IOBinding, OrtValue
from mindc.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from mindc.onnxruntime._session import (
    InferenceSession,
    ModelMetadata,
    NodeArg,
    get_available_providers,
    set_seed,
)

# The release whose behaviour this follows. Programs compare it to choose what they call.
__version__ = "1.32.0"

get_all_providers = get_available_providers


def get_device() -> str:
    """Always "CPU"."""
    return "CPU"


def get_version_string() -> str:
    """The release of ONNX Runtime whose behaviour this follows."""
    return __version__


def _no_effect(*args: object, **kwargs: object) -> None:
    """Does nothing: mindc has no log, no telemetry and no libraries to preload."""


disable_telemetry_events = enable_telemetry_events = preload_dlls = _no_effect
set_default_logger_severity = set_default_logger_verbosity = _no_effect

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "set_seed",
]
