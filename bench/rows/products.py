"""Matmul and convolution."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import mindc
import numpy as np
import peers
from harness import Case, Result, Work, random_array


def ours(expression: str, a: Any, b: Any, **options: Any) -> Work:
    types = [f"Tensor<f32, {list(array.shape)}>" for array in (a, b)]
    model = mindc.compile(f"fn main(a: {types[0]}, b: {types[1]}) {{ {expression} }}", **options)
    return partial(model, a, b)


def matmul(m: int, n: int, **options: Any) -> list[Result]:
    a, b = random_array(m, n), random_array(n, n, seed=1)
    name = f"matmul {n}²" if m == n else f"matmul {m}x{n} by {n}²"
    return Case(
        name + (", fast-math" if options else ""),
        ours("a @ b", a, b, **options),
        {"OpenBLAS": partial(np.matmul, a, b)},
        flops=2 * m * n * n,
    ).run()


def products() -> Iterable[Result]:
    for rows, size in (4096, 4096), (1024, 1024), (256, 256), (64, 64), (1, 1024):
        yield from matmul(rows, size)


def im2col_conv(image: Any, weights: Any) -> Any:
    padded = np.pad(image, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    columns = windows.transpose(0, 1, 2, 4, 5, 3).reshape(-1, 9 * image.shape[3])
    return columns @ weights.reshape(-1, weights.shape[3])


def conv(*peer_names: str, **options: Any) -> list[Result]:
    torch = peers.torch()
    image, weights = random_array(32, 56, 56, 64), random_array(3, 3, 64, 64)
    channels_last = torch.from_numpy(image).permute(0, 3, 1, 2)
    filters = torch.from_numpy(weights).permute(3, 2, 0, 1)
    filters = filters.contiguous(memory_format=torch.channels_last)
    all_peers: dict[str, Work] = {
        "im2col with OpenBLAS": partial(im2col_conv, image, weights),
        "PyTorch": partial(torch.conv2d, channels_last, filters, padding=1),
    }
    return Case(
        "conv 3x3, 32x56x56x64 to 64" + (", fast-math" if options else ""),
        ours("conv2d(a, b, padding=Same)", image, weights, **options),
        {name: all_peers[name] for name in peer_names},
        flops=2 * image.size * 9 * 64,
        adapters={"PyTorch": lambda result: result.permute(0, 2, 3, 1)},
        reports_every_peer=True,
    ).run()


ROWS = {
    "matmul": products,
    "matmul-fast-math": partial(matmul, 4096, 4096, fast_math=True),
    "conv": partial(conv, "im2col with OpenBLAS", "PyTorch"),
    "conv-fast-math": partial(conv, "PyTorch", fast_math=True),
}
