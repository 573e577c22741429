"""Training steps on the GPU in the default mode, against PyTorch with TF32 off."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from gpu_timing import has_gpu, side_by_side
from harness import Result, check
from mindc import flow, nn

from rows.gpu_same_bits import exact_torch
from rows.training import IMAGES, LABELS, lenet

LAYERS, WIDTH, HEADS, LENGTH, VOCABULARY, BATCH = 6, 384, 6, 256, 65, 64


def gpt(layers: Any, attend: Callable[..., Any], positions: Any) -> Any:
    """From either library's layers."""

    class Block(layers.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.mix = layers.Sequential(layers.LayerNorm(WIDTH), layers.Linear(WIDTH, 3 * WIDTH))
            self.out = layers.Linear(WIDTH, WIDTH)
            self.mlp = layers.Sequential(
                *(layers.LayerNorm(WIDTH), layers.Linear(WIDTH, 4 * WIDTH)),
                *(layers.GELU(), layers.Linear(4 * WIDTH, WIDTH)),
            )

        def forward(self, x: Any) -> Any:
            parts = self.mix(x).reshape(len(x), LENGTH, 3, HEADS, -1)
            heads = attend(*(parts[:, :, i].swapaxes(1, 2) for i in range(3)))
            x = x + self.out(heads.swapaxes(1, 2).reshape(x.shape))
            return x + self.mlp(x)

    class Gpt(layers.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.tokens = layers.Embedding(VOCABULARY, WIDTH)
            self.places = layers.Embedding(LENGTH, WIDTH)
            self.blocks = layers.Sequential(*(Block() for _ in range(LAYERS)))
            self.head = layers.Sequential(layers.LayerNorm(WIDTH), layers.Linear(WIDTH, VOCABULARY))

        def forward(self, tokens: Any) -> Any:
            x = self.tokens(tokens) + self.places(positions())
            return self.head(self.blocks(x)).reshape(-1, VOCABULARY)

    return Gpt()


def our_gpt() -> Any:
    return gpt(nn, partial(flow.attention, causal=True), lambda: flow.arange(LENGTH))


def torch_gpt(torch: Any, device: str) -> Any:
    attend = torch.nn.functional.scaled_dot_product_attention
    positions = torch.arange(LENGTH, device=device)
    return gpt(torch.nn, lambda *x: attend(*x, is_causal=True), lambda: positions)


def compare(name: str, ours: Any, theirs: Any, x: Any, y: Any, lay_out: Any = None) -> Result:
    torch = exact_torch()
    ours.load_state_dict(theirs.state_dict()).to("cuda")
    step = nn.TrainStep(ours, nn.cross_entropy, nn.Adam(ours))
    optimizer = torch.optim.Adam(theirs.cuda().parameters(), fused=True)
    batch = flow.Bunch(x, device="cuda"), flow.Bunch(y, device="cuda")
    inputs, labels = map(torch.from_dlpack, batch)
    inputs = inputs if lay_out is None else lay_out(inputs)

    def peer() -> Any:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(theirs(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    for _ in range(3):
        check(name, step(*batch), peer().cpu(), 1e-3)
    mine, other = side_by_side(lambda: step(*batch), peer)
    return Result(name, mine, "PyTorch", other)


def steps() -> Iterable[Result]:
    if not has_gpu():
        return
    torch = exact_torch()
    yield compare(
        f"LeNet-5 step with Adam, batch {len(LABELS)}",
        lenet(nn, nn.Flatten(channels_first=True)),
        lenet(torch.nn, torch.nn.Flatten()),
        IMAGES,
        LABELS,
        lambda images: images.permute(0, 3, 1, 2),
    )
    tokens, targets = np.random.default_rng(0).integers(0, VOCABULARY, (2, BATCH, LENGTH))
    name = f"GPT step with Adam, {LAYERS} layers of width {WIDTH}, {BATCH}x{LENGTH} tokens"
    yield compare(name, our_gpt(), torch_gpt(torch, "cuda"), tokens, targets.ravel())


ROWS = {"gpu-training": steps}
