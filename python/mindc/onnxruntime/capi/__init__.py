"""The modules from which programs import ONNX Runtime's classes."""

import sys

from mindc.onnxruntime.capi import onnxruntime_pybind11_state

_pybind_state = sys.modules[f"{__name__}._pybind_state"] = onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
