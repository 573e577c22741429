"""Array work and a small network, against torch.compile, Numba and Mojo."""

import ctypes
import functools
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
from harness import THREADS, Case, Result, Work, random_array
from mindc import flow

from rows.arrays import MILLION, chain

ROOT = Path(__file__).resolve().parents[2]
Function = Callable[..., Any]


@functools.cache
def mojo_loops() -> ctypes.CDLL | None:
    """None where Mojo has no package. The loops use one thread."""
    mojo, built = Path(sys.executable).with_name("mojo"), ROOT / "build/bench_loops.so"
    if THREADS > 1 or not mojo.exists():
        return None
    command: list[str | Path] = [
        mojo,
        "build",
        "--emit",
        "shared-lib",
        ROOT / "bench/loops.mojo",
        "-o",
        built,
    ]
    subprocess.run(command, check=True)
    return ctypes.CDLL(str(built))


def mojo_call(loop: Any, arrays: list[Any], result_shape: tuple[int, ...]) -> Work:
    loop.argtypes = [*[ctypes.c_void_p] * (len(arrays) + 1), ctypes.c_ssize_t]
    loop.restype = None
    with_inputs = partial(loop, *[array.ctypes.data for array in arrays])

    def call() -> Any:
        result = np.empty(result_shape, np.float32)
        with_inputs(result.ctypes.data, arrays[0].size)
        return result

    return call


def numba_loops() -> dict[str, Function]:
    import numba

    jit = numba.njit(fastmath=True, parallel=THREADS > 1, error_model="numpy")

    def softmax(x: Any) -> Any:
        result = np.empty_like(x)
        for row in numba.prange(len(x)):
            powers = np.exp(x[row] - x[row].max())
            result[row] = powers * (np.float32(1) / powers.sum())
        return result

    def layer_norm(x: Any) -> Any:
        result = np.empty_like(x)
        count = np.float32(x.shape[1])
        for row in numba.prange(len(x)):
            mean, squares = x[row].sum() / count, np.float32(0)
            for i in range(x.shape[1]):
                squares += (x[row, i] - mean) * (x[row, i] - mean)
            scale = np.float32(1) / np.sqrt(squares / count + np.float32(1e-5))
            for i in range(x.shape[1]):
                result[row, i] = (x[row, i] - mean) * scale
        return result

    return {
        "chain": jit(chain),
        "exp_of": jit(lambda x: np.exp(x)),
        "tanh_of": jit(lambda x: np.tanh(x)),
        "sum_of": jit(lambda x: x.sum()),
        "softmax": jit(softmax),
        "layer_norm": jit(layer_norm),
    }


def against_compilers() -> Iterable[Result]:
    torch, numba, mojo = peers.torch(), numba_loops(), mojo_loops()

    def compare(name: str, loop: str, shapes: list[Any], ours: Function, theirs: Function) -> Any:
        arrays = [random_array(*shape, seed=seed) for seed, shape in enumerate(shapes)]
        mine = partial(ours, *map(flow.from_numpy, arrays))
        others = {"torch.compile": peers.torch_call(torch.compile(theirs, dynamic=False), *arrays)}
        if loop in numba:
            others["Numba"] = partial(numba[loop], *arrays)
        if hasattr(mojo, loop):
            others["Mojo"] = mojo_call(getattr(mojo, loop), arrays, mine().shape)
        return Case(
            name, mine, others, tolerance=1e-3, reports_every_peer=True, has_variants=False
        ).run()

    def mlp(x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
        return (x @ w1 + b1).relu() @ w2 + b2

    for label, count in ("4K", 4096), ("1M", MILLION), ("16M", 16 * MILLION):
        yield from compare(
            f"(a+b)*c-d on {label}", "chain", [[count]] * 4, flow.kernel(chain), chain
        )
    vector, square = [[MILLION]], [[1024, 1024]]
    yield from compare("exp on 1M", "exp_of", vector, flow.exp, lambda x: x.exp())
    yield from compare("tanh on 1M", "tanh_of", vector, flow.tanh, lambda x: x.tanh())
    yield from compare("sum on 1M", "sum_of", vector, flow.sum, lambda x: x.sum())
    yield from compare("softmax on 1024²", "softmax", square, flow.softmax, lambda x: x.softmax(-1))
    yield from compare(
        *("layer norm on 1024²", "layer_norm", square, flow.layer_norm),
        lambda x: torch.layer_norm(x, (1024,)),
    )
    layers = [[4096, 64], [64, 64], [64], [64, 23], [23]]
    yield from compare("MLP 64-64-23, batch 4096", "mlp", layers, flow.kernel(mlp), mlp)


ROWS = {"compilers": against_compilers}
