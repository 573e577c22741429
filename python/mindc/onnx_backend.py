"""The standard `onnx.backend` interface, which needs the `onnx` package.

outputs = mindc.onnx_backend.prepare(model_proto).run([x])
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain, repeat
from typing import Any

import numpy as np
from onnx.backend import base

import mindc
import onnx


def _from_numpy(value: Any, wanted: mindc.Input | None) -> Any:
    """ONNX's types of under 16 bits, other than bytes, are carried in a wider dtype."""
    if isinstance(value, Mapping):
        return value
    array = np.asarray(value)
    is_small = array.dtype.type.__module__ == "ml_dtypes" and array.itemsize == 1
    return array.astype(str(wanted.dtype)) if wanted and is_small else array


def _to_numpy(result: Any, element_type: int) -> Any:
    if isinstance(result, list):
        return [_to_numpy(item, 0) for item in result]
    if not isinstance(result, mindc.flow.Bunch):
        return result.astype(object) if isinstance(result, np.ndarray) else result
    array: Any = np.asarray(result)
    if result.dtype is mindc.flow.bfloat16:  # NumPy has none of its own, but ONNX brings one.
        element_type = onnx.TensorProto.BFLOAT16
    if element_type < onnx.TensorProto.BFLOAT16:
        return array
    return array.astype(onnx.helper.tensor_dtype_to_np_dtype(element_type))


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: mindc.Model, graph: onnx.GraphProto) -> None:
        self.model = model
        outputs, weights = graph.output, {x.name for x in graph.initializer}
        self._input_names = [x.name for x in graph.input if x.name not in weights]
        self._outputs = base.namedtupledict("Outputs", [y.name for y in outputs])
        self._types = [y.type.tensor_type.elem_type for y in outputs]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list or a dict. The outputs can be read by position or by name."""
        wanted = {spec.name: spec for spec in self.model.inputs}
        if isinstance(inputs, list | tuple) and len(inputs) == len(self._input_names):
            inputs = dict(zip(self._input_names, inputs, strict=True))
        if isinstance(inputs, Mapping):
            given = {k: _from_numpy(x, wanted.get(k)) for k, x in inputs.items() if x is not None}
            results = self.model(**given)
        else:
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            results = self.model(*map(_from_numpy, arrays, chain(wanted.values(), repeat(None))))
        several = results if isinstance(results, tuple) else (results,)
        outputs: tuple[Any, ...] = self._outputs(*map(_to_numpy, several, self._types))
        return outputs


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except (mindc.Error, ValueError):
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """The keyword arguments are those of `mindc.load`."""
        if not cls.supports_device(device):
            raise ValueError(f"mindc.onnx_backend runs on the CPU, not on {device!r}")
        # ONNX's test runner passes a test's tolerances along with the options.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        # Plain bytes could be taken for a path.
        loaded = mindc.load(memoryview(model.SerializeToString()), **options)
        return BackendRep(loaded, model.graph)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at the keyword argument `opset_version` or else at the newest opset."""
        names = [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(given[name]) for name in names}
        helper = onnx.helper
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for n, x in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        newest = 1 if node.domain else onnx.defs.onnx_opset_version()
        opset = helper.make_opsetid(node.domain, kwargs.pop("opset_version", newest))
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
