"""`python -m mindc.onnxruntime` puts this folder first on the module path."""
