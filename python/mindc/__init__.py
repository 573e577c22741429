"""A tensor compiler that compiles in microseconds and gives the same bits on every machine."""

from mindc import _core, flow, nn
from mindc._actors import ActorStatistics, InferenceActorSystem
from mindc._engines import Classification, ExtremeEngine, NeuralNet, ParallelInferenceEngine
from mindc._errors import CompileError, Error, MailboxFullError, ShutdownError, TracingError
from mindc._from_torch import from_torch
from mindc._model import Input, Model, Session, compile, load
from mindc._profile import BenchmarkResult, MemoryProfiler, Profiler, benchmark
from mindc._quantize import QuantizationReport, QuantizedModel, quantize
from mindc.nn._onnx import from_onnx

__version__: str = _core.version

__all__ = [
    "ActorStatistics",
    "BenchmarkResult",
    "Classification",
    "CompileError",
    "Error",
    "ExtremeEngine",
    "InferenceActorSystem",
    "Input",
    "MailboxFullError",
    "MemoryProfiler",
    "Model",
    "NeuralNet",
    "ParallelInferenceEngine",
    "Profiler",
    "QuantizationReport",
    "QuantizedModel",
    "Session",
    "ShutdownError",
    "TracingError",
    "benchmark",
    "compile",
    "flow",
    "from_onnx",
    "from_torch",
    "load",
    "nn",
    "quantize",
]
