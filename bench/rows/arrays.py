"""Element-wise work and reductions, called from Python. Every library allocates its result."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import peers
from harness import Case, Result, Work, random_array
from mindc import flow

MILLION = 1 << 20


def chain(a: Any, b: Any, c: Any, d: Any) -> Any:
    return (a + b) * c - d


def fused_chain() -> Iterable[Result]:
    import numexpr

    for label, count in ("4K", 4096), ("1M", MILLION), ("16M", 16 * MILLION):
        arrays = [random_array(count, seed=seed) for seed in range(4)]
        others: dict[str, Work] = {
            "NumPy": partial(chain, *arrays),
            "numexpr": partial(
                numexpr.evaluate, "(a+b)*c-d", dict(zip("abcd", arrays, strict=True))
            ),
            "JAX": peers.jax_call(chain, *arrays),
        }
        ours = partial(flow.kernel(chain), *map(flow.from_numpy, arrays))
        yield from Case(f"(a+b)*c-d on {label}", ours, others).run()


Function = Callable[..., Any]


def against_all(
    name: str,
    arrays: list[Any],
    ours: Function,
    numpy: Function,
    torch: Function,
    jax: Function,
) -> list[Result]:
    others: dict[str, Work] = {
        "NumPy": partial(numpy, *arrays),
        "PyTorch": peers.torch_call(torch, *arrays),
        "JAX": peers.jax_call(jax, *arrays),
    }
    return Case(name, partial(ours, *map(flow.from_numpy, arrays)), others).run()


def single_ops() -> Iterable[Result]:
    torch, jnp = peers.torch(), peers.jax().numpy
    a, b, c = (random_array(MILLION, seed=seed) for seed in range(3))
    positive = random_array(MILLION, seed=3)
    np.abs(positive, out=positive)

    def unfused(x: Any, y: Any, z: Any) -> Any:
        return x * y + z

    table: dict[str, tuple[list[Any], Function, Function, Function, Function]] = {
        "add": ([a, b], flow.add, np.add, torch.add, jnp.add),
        "mul": ([a, b], flow.mul, np.multiply, torch.mul, jnp.multiply),
        "fma": ([a, b, c], flow.fma, unfused, lambda x, y, z: torch.addcmul(z, x, y), unfused),
        "sqrt": ([positive], flow.sqrt, np.sqrt, torch.sqrt, jnp.sqrt),
        "exp": ([a], flow.exp, np.exp, torch.exp, jnp.exp),
        "tanh": ([a], flow.tanh, np.tanh, torch.tanh, jnp.tanh),
    }
    for name, entry in table.items():
        yield from against_all(f"{name} on 1M", *entry)


def numpy_softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def plain_layer_norm(x: Any) -> Any:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / ((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) ** 0.5


def reductions() -> Iterable[Result]:
    torch, jax = peers.torch(), peers.jax()
    a, b, square = random_array(MILLION), random_array(MILLION, seed=1), random_array(1024, 1024)

    def column_sum(x: Any) -> Any:
        return x.sum(0)

    table: dict[str, tuple[list[Any], Function, Function, Function, Function]] = {
        "sum on 1M": ([a], flow.sum, np.sum, torch.sum, jax.numpy.sum),
        "max on 1M": ([a], flow.max, np.max, torch.max, jax.numpy.max),
        "dot on 1M": ([a, b], flow.dot, np.dot, torch.dot, jax.numpy.dot),
        "column sum on 1024²": ([square], column_sum, column_sum, column_sum, column_sum),
        "softmax on 1024²": (
            [square],
            flow.softmax,
            numpy_softmax,
            lambda x: torch.softmax(x, -1),
            jax.nn.softmax,
        ),
        "layer norm on 1024²": (
            [square],
            flow.layer_norm,
            plain_layer_norm,
            lambda x: torch.layer_norm(x, (1024,)),
            plain_layer_norm,
        ),
    }
    for name, entry in table.items():
        yield from against_all(name, *entry)


def eager_add() -> Iterable[Result]:
    a, b = random_array(16), random_array(16, seed=1)
    x, y = flow.from_numpy(a), flow.from_numpy(b)
    add = flow.kernel(flow.add, fast_math=True)
    numpy = {"NumPy": lambda: a + b}
    case = Case("one eager add on 16", lambda: x + y, numpy, fast_math=lambda: lambda: add(x, y))
    yield from case.run()


ROWS = {
    "fused": fused_chain,
    "element-wise": single_ops,
    "reductions": reductions,
    "eager": eager_add,
}
