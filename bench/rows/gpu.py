"""On a GPU: products under fast math, a fused loop, and the allocator."""

import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from gpu_timing import ROOT, has_gpu, side_by_side
from harness import Result, check, interleave, random_array

SIDE = 4096
ELEMENTS = 1 << 26
BLOCK_BYTES = 1 << 24
ALLOCATIONS = 100  # In each call.


def product(name: str, dtype: Any) -> Result:
    import torch
    from mindc import flow

    torch.set_float32_matmul_precision("high")
    a, b = (random_array(SIDE, SIDE, seed=seed).astype(dtype) for seed in (1, 2))
    kernel = flow.kernel(lambda x, y: x @ y, target="cuda", fast_math=True)
    ours = functools.partial(kernel, flow.Bunch(a, device="cuda"), flow.Bunch(b, device="cuda"))

    peer = functools.partial(torch.matmul, torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda())
    title = f"matmul {SIDE}² in {name}"
    check(title, ours(), peer().cpu(), 4e-3)
    mine, theirs = side_by_side(ours, peer)
    return Result(title, mine, "PyTorch", theirs, flops=2.0 * SIDE**3)


def fused_loop() -> Result:
    """The peer is a copy that moves as many bytes: three arrays read, and one written."""
    import torch
    from mindc import flow

    a, b, c = (random_array(ELEMENTS, seed=seed) for seed in range(3))
    kernel = flow.kernel(lambda x, y, z: flow.relu(x * y + z), target="cuda")
    ours = functools.partial(kernel, *(flow.Bunch(x, device="cuda") for x in (a, b, c)))
    check("relu(a*b + c)", ours(), np.maximum(a * b + c, 0), 0)
    source, copy = torch.ones(2, 2 * ELEMENTS, device="cuda")
    mine, theirs = side_by_side(ours, lambda: copy.copy_(source))
    return Result(f"relu(a*b + c), {ELEMENTS >> 20}M", mine, "PyTorch's copy", theirs)


def allocator_calls() -> dict[str, Callable[[], Any]]:
    archives = [ROOT / f"build/libmind_{name}.a" for name in ("cuda", "base")]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "gpu.so"
        files = [f"-I{ROOT / 'src'}", ROOT / "bench/gpu.cc", *archives, "-ldl", "-o", path]
        subprocess.run(
            ["g++", "-std=c++20", "-O2", "-shared", "-fPIC", *map(str, files)], check=True
        )
        library = ctypes.CDLL(str(path))
    sizes = ctypes.c_int64(BLOCK_BYTES), ctypes.c_int64(ALLOCATIONS)
    return {
        "mindc": functools.partial(library.allocate_from_cache, *sizes),
        "cuMemAlloc": functools.partial(library.allocate_from_driver, *sizes),
    }


def allocation() -> Iterable[Result]:
    import torch

    def allocate_in_torch() -> None:
        for _ in range(ALLOCATIONS):
            torch.empty(BLOCK_BYTES, dtype=torch.uint8, device="cuda")

    seconds = interleave({**allocator_calls(), "PyTorch, from Python": allocate_in_torch})
    ours = seconds.pop("mindc") / ALLOCATIONS
    for name, theirs in seconds.items():
        title = f"allocate and free {BLOCK_BYTES >> 20} MiB"
        yield Result(title, ours, name, theirs / ALLOCATIONS)


def on_a_gpu() -> Iterable[Result]:
    if not has_gpu():
        return
    yield product("TF32", np.float32)
    yield product("FP16", np.float16)
    yield fused_loop()
    yield from allocation()


ROWS = {"gpu": on_a_gpu}
