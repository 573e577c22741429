"""Inputs whose length changes, and long attention."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import mindc
import numpy as np
import peers
from harness import Case, Result, random_array
from mindc import flow
from pretrained import MINILM, from_hub

from rows.models import sentence


def sentences() -> list[Result]:
    """There are more lengths than mindc keeps plans for, so every call binds a new one."""
    path = from_hub(MINILM, "onnx/model.onnx")
    model, session = mindc.load(path), peers.onnx_session(str(path))
    lengths = np.random.default_rng(0).permutation(range(4, 129))
    feeds = [{name: x[:, :n].copy() for name, x in sentence().items()} for n in lengths]

    def in_turn(run: Callable[[dict[str, Any]], Any]) -> Callable[[], Any]:
        return lambda: list(itertools.chain.from_iterable(map(run, feeds)))

    ours = in_turn(lambda feed: [model(**feed)])
    peer = {"ONNX Runtime": in_turn(lambda feed: session.run(None, feed))}
    name = f"MiniLM-L6, {len(feeds)} sentences of different lengths"
    return Case(name, ours, peer, has_variants=False).run()


def long_attention() -> list[Result]:
    torch = peers.torch()
    heads = [random_array(1, 4, 4096, 64, seed=seed) for seed in range(3)]
    tensors = [torch.from_numpy(x).requires_grad_() for x in heads]

    def with_torch() -> Any:
        attended = torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=True)
        return torch.autograd.grad(attended.square().sum(), tensors)

    ours = flow.grad(lambda q, k, v: flow.attention(q, k, v, causal=True).square().sum(), (0, 1, 2))
    name = "gradient of causal attention, 4 heads of 4,096 x 64"
    return Case(name, lambda: ours(*heads), {"PyTorch": with_torch}, has_variants=False).run()


def changing_shapes() -> Iterable[Result]:
    yield from sentences()
    yield from long_attention()


ROWS = {"shapes": changing_shapes}
