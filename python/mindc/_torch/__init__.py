"""PyTorch's graphs of ATen ops, staged with mindc's ops. Only `backend` and `export` need torch."""
