"""From source text to a callable that needs no more compiling, with no cache."""

import os
import statistics
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import mindc
import peers
from harness import ROUNDS, THREADS, Result, check, interleave, random_array
from variants import FAST_MATH

SHAPES = {
    "x": (128, 784),
    "w1": (784, 512),
    "b1": (512,),
    "w2": (512, 256),
    "b2": (256,),
    "w3": (256, 10),
    "b3": (10,),
}
PARAMETERS = ", ".join(f"{name}: Tensor<f32, {list(shape)}>" for name, shape in SHAPES.items())
LOGITS = "relu(relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3"
FORWARD = f"fn main({PARAMETERS}) -> Tensor<f32, [128, 10]> {{ {LOGITS} }}"
GRADIENT = f"""fn main({PARAMETERS}) {{
    let y = {LOGITS};
    grad(mean(y * y), wrt=[w1, b1, w2, b2, w3, b3])
}}"""


def new_mlp(relu: Callable[[Any], Any]) -> Callable[..., Any]:
    """A new function each time, so that no cache knows it."""
    return lambda x, w1, b1, w2, b2, w3, b3: relu(relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3


def arrays() -> list[Any]:
    return [random_array(*shape, scale=0.1) for shape in SHAPES.values()]


def compiled(source: str, fast_math: bool = False) -> Any:
    model = mindc.compile(source, fast_math=fast_math)
    # A model compiles on first use, and this is a use that runs nothing.
    _ = model.output_names
    return model


def against_jax(name: str, source: str, new: Callable[[], Any]) -> Result:
    inputs = arrays()

    def with_jax() -> Any:
        return peers.jax().jit(new()).lower(*inputs).compile()

    check(name, compiled(source)(*inputs), with_jax()(*inputs), 1e-4)
    ours = {"mindc": partial(compiled, source), FAST_MATH: partial(compiled, source, True)}
    seconds = interleave({**ours, "jax": with_jax})
    variants = {FAST_MATH: seconds[FAST_MATH]} if THREADS == 1 else {}
    return Result(name, seconds["mindc"], "jax.jit", seconds["jax"], variants=variants)


def torch_compile_seconds() -> float:
    os.environ["TORCHINDUCTOR_FORCE_DISABLE_CACHES"] = "1"
    warnings.filterwarnings("ignore", "dynamo_pgo force disabled")
    torch = peers.torch()
    inputs = [torch.from_numpy(array) for array in arrays()]
    samples = []
    for _ in range(1 + min(ROUNDS, 3)):
        torch.compiler.reset()
        start = time.perf_counter()
        result = torch.compile(new_mlp(torch.relu))(*inputs)
        samples.append(time.perf_counter() - start)
    check("torch.compile", compiled(FORWARD)(*arrays()), result, 1e-4)
    return statistics.median(samples[1:])  # The first also loads the compiler.


def forward() -> Iterable[Result]:
    name = "compile a 784-512-256-10 MLP"
    result = against_jax(name, FORWARD, lambda: new_mlp(peers.jax().nn.relu))
    yield result
    yield Result(name, result.ours, "torch.compile", torch_compile_seconds())


def gradient() -> Iterable[Result]:
    def new_gradient() -> Any:
        mlp = new_mlp(peers.jax().nn.relu)
        return peers.jax().grad(lambda *a: (mlp(*a) ** 2).mean(), argnums=tuple(range(1, 7)))

    yield against_jax("compile its gradient", GRADIENT, new_gradient)


def chain_of(nodes: int) -> str:
    layer = "let h = tanh(h @ w + b) * h;\n"
    return (
        "fn main(h: Tensor<f32, [4, 16]>, w: Tensor<f32, [16, 16]>, b: Tensor<f32, [16]>) {\n"
        f"{layer * (nodes // 4)}h }}"
    )


def growth() -> Iterable[Result]:
    """Each size against a graph with a tenth of its nodes."""
    if THREADS > 1:
        return
    sources = {count: chain_of(count) for count in (100, 1000, 10_000, 100_000)}
    seconds = interleave({str(n): partial(compiled, text) for n, text in sources.items()})
    for count in list(sources)[1:]:
        smaller = seconds[str(count // 10)]
        yield Result(f"compile {count:,} nodes", seconds[str(count)], "a tenth as many", smaller)


ROWS = {"compile": forward, "compile-gradient": gradient, "compile-growth": growth}
