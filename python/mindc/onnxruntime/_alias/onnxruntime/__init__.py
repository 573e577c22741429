"""Puts `mindc.onnxruntime` and its modules in this package's place."""

import sys

import mindc.onnxruntime

for name, module in list(sys.modules.items()):
    if name.startswith(mindc.onnxruntime.__name__):
        sys.modules[name.removeprefix("mindc.")] = module
