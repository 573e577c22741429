"""The GPU in the default mode, against PyTorch with TF32 off. Each result has the CPU's bits."""

import runpy
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import mindc
import numpy as np
import peers
from gpu_timing import ROOT, has_gpu, side_by_side
from harness import Result, Work, check, interleave, random_array
from mindc import flow

WIDE = (8192, 4096)

Function = Callable[..., Any]


def exact_torch() -> Any:
    torch = peers.torch()
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch


def check_bits(name: str, on_gpu: Work, on_cpu: Work) -> None:
    if np.asarray(on_gpu()).tobytes() != np.asarray(on_cpu()).tobytes():
        raise AssertionError(f"{name}: the GPU's bits are not the CPU's")


def kernel(
    name: str,
    shapes: Sequence[tuple[int, ...]],
    function: Function,
    in_torch: Function | None = None,
    flops: float = 0,
    lay_out: Function = lambda *tensors: tensors,
) -> Result:
    arrays = [random_array(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    ours = partial(flow.kernel(function), *(flow.Bunch(x, device="cuda") for x in arrays))
    tensors = lay_out(*(exact_torch().from_numpy(array).cuda() for array in arrays))
    peer = partial(in_torch or function, *tensors)
    check_bits(name, ours, partial(flow.kernel(function), *arrays))
    check(name, ours(), peer().cpu(), 1e-3)
    mine, theirs = side_by_side(ours, peer)
    return Result(name, mine, "PyTorch", theirs, flops=flops)


def product(m: int, k: int, n: int) -> Result:
    name = f"matmul {m}²" if m == k == n else f"matmul {m}x{k} by {k}x{n}"
    return kernel(name, [(m, k), (k, n)], lambda a, b: a @ b, flops=2.0 * m * k * n)


def convolution(batch: int, side: int, channels: int) -> Result:
    torch = exact_torch()
    return kernel(
        f"conv 3x3, {batch}x{side}x{side}x{channels} to {channels}",
        [(batch, side, side, channels), (3, 3, channels, channels)],
        lambda x, w: flow.conv2d(x, w, 1, 1),
        lambda x, w: torch.conv2d(x, w, padding=1).permute(0, 2, 3, 1),
        flops=2.0 * batch * side**2 * 9 * channels**2,
        lay_out=lambda x, w: (
            x.permute(0, 3, 1, 2),
            w.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last),
        ),
    )


def kernels() -> Iterable[Result]:
    if not has_gpu():
        return
    layers = exact_torch().nn.functional
    for sizes in (4096, 4096, 4096), (1024, 1024, 1024), (1, 4096, 4096), (4096, 4096, 1):
        yield product(*sizes)
    yield convolution(32, 56, 64)
    yield convolution(32, 14, 256)
    on_one_matrix: dict[str, tuple[Function, Function | None]] = {
        "relu(x*x + x)": (lambda x: flow.relu(x * x + x), lambda x: (x * x + x).relu()),
        "gelu": (flow.gelu, layers.gelu),
        "sum": (lambda x: x.sum(), None),
        "row sum": (lambda x: x.sum(axis=1), None),
        "column sum": (lambda x: x.sum(axis=0), None),
        "softmax": (flow.softmax, lambda x: x.softmax(-1)),
        "layer norm": (flow.layer_norm, lambda x: layers.layer_norm(x, x.shape[1:])),
        "transpose": (lambda x: flow.contiguous(x.T), lambda x: x.T.contiguous()),
        "cumsum of each row": (lambda x: flow.cumsum(x, 1), lambda x: x.cumsum(1)),
    }
    for name, functions in on_one_matrix.items():
        yield kernel(f"{name}, {WIDE[0]}x{WIDE[1]}", [WIDE], *functions)
    wide = flow.random_normal(WIDE, seed=0, device="cuda")
    tensor = exact_torch().from_dlpack(wide)
    for name in "softmax", "layer norm", "relu(x*x + x)":
        mine, theirs = side_by_side(
            partial(flow.kernel(on_one_matrix[name][0]), wide), tensor.clone
        )
        yield Result(f"{name}, {WIDE[0]}x{WIDE[1]}", mine, "PyTorch's copy", theirs)
    yield kernel("sort each row, 1024²", [(1024, 1024)], flow.sort, lambda x: x.sort().values)


def whole_call(name: str, net: Any, shape: tuple[int, ...], export: Function) -> Iterable[Result]:
    """From a NumPy array to a NumPy array, so with both copies."""
    torch, x = exact_torch(), random_array(*shape)
    with tempfile.TemporaryDirectory() as folder:
        path = export(net.cpu(), shape, Path(folder) / "net.onnx", [])
        ours, on_cpu = partial(mindc.load(path, target="cuda"), x), partial(mindc.load(path), x)
    net.cuda()

    def peer() -> Any:
        with torch.inference_mode():
            return net(torch.from_numpy(x).cuda()).cpu().numpy()

    check_bits(name, ours, on_cpu)
    check(name, ours(), peer(), 1e-3)
    seconds = interleave({"mindc": ours, "PyTorch": peer, "mindc on the CPU": on_cpu})
    mine = seconds.pop("mindc")
    for peer_name, theirs in seconds.items():
        yield Result(name, mine, peer_name, theirs)


def calls() -> Iterable[Result]:
    if not has_gpu():
        return
    networks = runpy.run_path(str(ROOT / "tests/onnx/torch_networks.py"))
    nn, export = exact_torch().nn, networks["export"]
    mlp = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 23))
    for batch in 1, 4096:
        yield from whole_call(f"MLP 64-64-23, batch {batch}", mlp, (batch, 64), export)
    for name, make in ("ResNet-18", "resnet18"), ("MobileNetV2", "mobilenet_v2"):
        for batch in 1, 16:
            shape = (batch, 3, 224, 224)
            yield from whole_call(f"{name}, batch {batch}", networks[make](), shape, export)


ROWS = {"gpu-kernels": kernels, "gpu-calls": calls}
