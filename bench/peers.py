"""The other libraries, each imported on first use and given its best settings."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from harness import THREADS, Work


@functools.cache
def torch() -> Any:
    import torch

    torch.set_num_threads(THREADS)
    return torch


@functools.cache
def jax() -> Any:
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    # Saves a hand-off between threads on each call.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


def jax_call(function: Callable[..., Any], *arrays: Any) -> Work:
    compiled = jax().jit(function)
    placed = [jax().device_put(array) for array in arrays]
    return lambda: compiled(*placed).block_until_ready()


def torch_call(function: Callable[..., Any], *arrays: Any) -> Work:
    return functools.partial(function, *[torch().from_numpy(array) for array in arrays])


def openvino_call(model: str, inputs: dict[str, Any]) -> Work:
    """With static shapes, and f32 wherever the model has floats."""
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # It sends telemetry.
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(x.shape) for name, x in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def onnx_session(model: str | bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
