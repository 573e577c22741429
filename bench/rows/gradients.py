"""A value and its gradient."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import peers
from harness import Case, Result, random_array
from mindc import flow

Loss = Callable[..., Any]


def compare(
    name: str, ours: Loss, theirs: Loss, weights: list[Any], data: list[Any]
) -> list[Result]:
    """Each loss takes the list of weights, and then the data."""
    torch = peers.torch()
    torch_weights = [torch.from_numpy(array).requires_grad_() for array in weights]
    torch_data = [torch.from_numpy(array) for array in data]

    def with_torch() -> Any:
        loss = theirs(torch_weights, *torch_data)
        return loss, torch.autograd.grad(loss, torch_weights)

    kernel = flow.kernel(flow.value_and_grad(ours))
    call = partial(kernel, [flow.from_numpy(w) for w in weights], *map(flow.from_numpy, data))
    return Case(f"value and gradient: {name}", call, {"PyTorch": with_torch}).run()


def squares(w: list[Any]) -> Any:
    return (w[0] * w[0]).sum()


def chain(w: list[Any]) -> Any:
    return (w[0] @ w[1] @ w[2] @ w[3]).sum()


def our_mlp(w: list[Any], x: Any, labels: Any) -> Any:
    return flow.cross_entropy(flow.relu(x @ w[0] + w[1]) @ w[2] + w[3], labels)


def torch_mlp(w: list[Any], x: Any, labels: Any) -> Any:
    torch = peers.torch()
    hidden = torch.relu(torch.addmm(w[1], x, w[0]))
    return torch.nn.functional.cross_entropy(torch.addmm(w[3], hidden, w[2]), labels)


def all_three() -> Iterable[Result]:
    def weights(*shapes: tuple[int, ...]) -> list[Any]:
        return [random_array(*shape, scale=0.05) for shape in shapes]

    yield from compare("sum of 1000 squares", squares, squares, weights((1000,)), [])
    layers = weights((784, 256), (256,), (256, 10), (10,))
    batch = [random_array(32, 784), np.arange(32) % 10]
    yield from compare("784-256-10 MLP, batch 32", our_mlp, torch_mlp, layers, batch)
    matrices = weights((64, 128), (128, 256), (256, 512), (512, 128))
    yield from compare("chain of 4 matrices", chain, chain, matrices, [])


ROWS = {"gradients": all_three}
