"""200 odd shapes, drawn from a fixed seed, each against the best of NumPy, PyTorch and JAX.

MIND_SWEEP picks families or single shapes, as in `MIND_SWEEP=conv,map7`. The draw is part of the
measurement: a shape that loses is fixed in the product, never here.
"""

import math
import os
import random
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import harness
import numpy as np
import peers
from harness import Case, Result, Work, random_array
from mindc import flow

from rows.arrays import numpy_softmax, plain_layer_norm

# Shorter than the harness's, so that the sweep takes about a minute.
SAMPLE_SECONDS = 0.002

Function = Callable[..., Any]
Shape = tuple[int, ...]


@dataclass
class Problem:
    """Functions of dense arrays. A peer without one of its own runs `function`, as mindc does."""

    name: str
    shapes: Sequence[Shape]
    function: Function
    numpy: Function | None = None
    torch: Function | None = None
    jax: Function | None = None
    flops: float = 0
    has_numpy: bool = True
    # Images: NumPy has no such op, and PyTorch gets channels-last views made outside the timing.
    torch_axes: Sequence[Shape] = ()

    def case(self, label: str) -> Case:
        arrays = [random_array(*shape, seed=seed) for seed, shape in enumerate(self.shapes)]
        others: dict[str, Work] = {"JAX": peers.jax_call(self.jax or self.function, *arrays)}
        adapters: dict[str, Function] = {}
        if self.torch_axes and self.torch:
            torch = peers.torch()
            views = [
                torch.from_numpy(array).permute(axes).contiguous(memory_format=torch.channels_last)
                for array, axes in zip(arrays, self.torch_axes, strict=True)
            ]
            others["PyTorch"] = partial(self.torch, *views)
            adapters["PyTorch"] = lambda result: result.permute(0, 2, 3, 1)
        else:
            if self.has_numpy:
                others["NumPy"] = partial(self.numpy or self.function, *arrays)
            others["PyTorch"] = peers.torch_call(self.torch or self.function, *arrays)
        ours = partial(flow.kernel(self.function), *map(flow.from_numpy, arrays))
        name = f"{label}: {self.name}"
        return Case(name, ours, others, self.flops, 1e-3, adapters, has_variants=False)


def text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


class Draw(random.Random):
    def between(self, least: float, most: float) -> float:
        """Uniform in the logarithm."""
        return math.exp(self.uniform(math.log(least), math.log(most)))

    def extent(self, near: float) -> int:
        """A prime half of the time, a power of two a fifth, and otherwise whatever is near."""
        size, kind = max(2, round(near)), self.random()
        if kind < 0.2:
            return 1 << round(math.log2(size))
        while kind < 0.7 and any(size % d == 0 for d in range(2, math.isqrt(size) + 1)):
            size += 1
        return size

    def shape(self, rank: int, least: float = 2**13, most: float = 2**21) -> Shape:
        """One shape in three has an axis of about 2 to 12, in any place."""
        count = self.between(least, most)
        thin = [self.between(2, 12)] if rank > 1 and self.random() < 1 / 3 else []
        shares = [self.uniform(1, 2) for _ in range(rank - len(thin))]
        sizes = thin + [(count / math.prod(thin)) ** (share / sum(shares)) for share in shares]
        self.shuffle(sizes)
        return tuple(map(self.extent, sizes))


def matmul(draw: Draw, index: int) -> Problem:
    kind = ("plain", "skinny", "transposed", "batched", "vector")[index % 5]
    batch = (draw.extent(draw.between(2, 64)),) if kind == "batched" else ()
    sizes = [draw.extent(draw.between(*((5, 160) if batch else (17, 700)))) for _ in range(3)]
    if kind in ("skinny", "vector"):
        sizes = [draw.extent(draw.between(60, 2000)) for _ in range(3)]
        if kind == "skinny":
            sizes[draw.randrange(3)] = draw.randint(2, 13)
        else:
            sizes[draw.choice((0, 2))] = 1
    m, k, n = sizes
    turns = [(False, True), (True, False), (True, True)]
    left, right = draw.choice(turns if kind == "transposed" else turns + [(False, False)] * 6)

    def function(a: Any, b: Any) -> Any:
        return (a.swapaxes(-1, -2) if left else a) @ (b.swapaxes(-1, -2) if right else b)

    shapes = [batch + ((k, m) if left else (m, k)), batch + ((n, k) if right else (k, n))]
    name = f"{text(shapes[0])}{'ᵀ' * left} by {text(shapes[1])}{'ᵀ' * right}"
    return Problem(name, shapes, function, flops=2 * math.prod(batch) * m * k * n)


def images(draw: Draw, channels: int) -> Shape:
    side = draw.between(9, 100 if channels < 16 else 45)
    height, width = (draw.extent(side * draw.uniform(1, 1.4)) for _ in range(2))
    return draw.choice((1, 1, 2, 3, 5, 8)), height, width, channels


def conv(draw: Draw, index: int) -> Problem:
    kinds = ("plain", "few in", "few out", "depthwise", "strided", "pointwise", "grouped")
    kind = kinds[index % len(kinds)]
    ins, outs = (draw.extent(draw.between(8, 130)) for _ in range(2))
    size, stride, dilation, groups = draw.choice((3, 3, 3, 5)), draw.choice((1, 1, 1, 2)), 1, 1
    if kind == "plain":
        stride, dilation = 1, draw.choice((1, 1, 1, 2))
    elif kind == "few in":
        ins, size = draw.randint(1, 4), draw.choice((3, 5, 7))
    elif kind == "few out":
        outs = draw.randint(1, 6)
    elif kind == "depthwise":
        outs = groups = ins
    elif kind == "strided":
        stride = draw.choice((2, 2, 3))
    elif kind == "pointwise":
        size = 1
    else:
        groups = draw.choice((2, 3, 4, 8))
        ins, outs = (groups * draw.randint(2, 20) for _ in range(2))
    image, weights = images(draw, ins), (size, size, ins // groups, outs)
    pad = draw.choice((0, 1, 1)) * dilation * (size // 2)
    pixels = [(side + 2 * pad - dilation * (size - 1) - 1) // stride + 1 for side in image[1:3]]
    settings = {"stride": stride, "padding": pad, "dilation": dilation, "groups": groups}
    return Problem(
        f"{text(image)} by {text(weights)}, " + ", ".join(f"{k} {v}" for k, v in settings.items()),
        [image, weights],
        lambda x, w: flow.conv2d(x, w, stride, pad, dilation, groups),
        torch=partial(peers.torch().conv2d, **settings),
        jax=partial(
            peers.jax().lax.conv_general_dilated,
            window_strides=(stride, stride),
            padding=[(pad, pad)] * 2,
            rhs_dilation=(dilation, dilation),
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=groups,
        ),
        flops=2 * image[0] * math.prod(pixels) * math.prod(weights),
        torch_axes=[(0, 3, 1, 2), (3, 2, 0, 1)],
    )


def pool(draw: Draw, index: int) -> Problem:
    lax, layers = peers.jax().lax, peers.torch().nn.functional
    is_max = index % 2 == 0
    image = images(draw, draw.extent(draw.between(2, 130)))
    size, stride = draw.choice(((2, 2), (3, 2), (3, 1), (3, 3), (5, 2)))
    pad = draw.choice((0, size // 2)) if is_max else 0
    window = (1, size, size, 1), (1, stride, stride, 1), ((0, 0), (pad, pad), (pad, pad), (0, 0))

    def by_jax(x: Any) -> Any:
        if is_max:
            return lax.reduce_window(x, -np.inf, lax.max, *window)
        return lax.reduce_window(x, 0.0, lax.add, *window) / size**2

    return Problem(
        f"{'max' if is_max else 'mean'} of {size}² on {text(image)}, stride {stride}, pad {pad}",
        [image],
        lambda x: (flow.maxpool2d if is_max else flow.avgpool2d)(x, size, stride, pad),
        torch=lambda x: (layers.max_pool2d if is_max else layers.avg_pool2d)(x, size, stride, pad),
        jax=by_jax,
        torch_axes=[(0, 3, 1, 2)],
    )


def with_libraries(name: str, shapes: Sequence[Shape], function: Function) -> Problem:
    """For a function whose first argument is the library."""
    modules = (flow, np, peers.torch(), peers.jax().numpy)
    ours, numpy, torch, jax = (partial(function, module) for module in modules)
    return Problem(name, shapes, lambda *arrays: ours(*arrays), numpy, torch, jax)


def activation(draw: Draw, name: str) -> Problem:
    layers, nn = peers.torch().nn.functional, peers.jax().nn
    shape = draw.shape(draw.randint(1, 3))
    problem = Problem(f"{name} on {text(shape)}", [shape], lambda x: getattr(flow, name)(x))
    problem.torch = getattr(layers, name)
    problem.jax = partial(nn.gelu, approximate=False) if name == "gelu" else getattr(nn, name)
    problem.has_numpy = name != "gelu"  # NumPy has no erf.
    problem.numpy = {
        "relu": lambda x: np.maximum(x, 0),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "silu": lambda x: x / (1 + np.exp(-x)),
        "softplus": lambda x: np.logaddexp(x, 0),
    }.get(name)
    return problem


def element_wise(draw: Draw, index: int) -> Problem:
    kind, turn = ("dense", "broadcast", "strided", "transposed", "function")[index % 5], index // 5
    if kind == "function" and turn < 5:
        return activation(draw, ("relu", "sigmoid", "silu", "softplus", "gelu")[turn])
    formulas: dict[str, Function] = {
        "a + b": lambda _, a, b: a + b,
        "a * b": lambda _, a, b: a * b,
        "a / (b * b + 1)": lambda _, a, b: a / (b * b + 1),
        "maximum(a, b)": lambda lib, a, b: lib.maximum(a, b),
        "where(a > b, a, b * 2)": lambda lib, a, b: lib.where(a > b, a, b * 2),
        "exp(a) * b": lambda lib, a, b: lib.exp(a) * b,
    }
    if kind == "function":
        formulas = {
            "log(a * a + 1) + b": lambda lib, a, b: lib.log(a * a + 1) + b,
            "sin(a) * b": lambda lib, a, b: lib.sin(a) * b,
            "tanh(a + b)": lambda lib, a, b: lib.tanh(a + b),
        }
    name, formula = list(formulas.items())[turn % len(formulas)]
    shape = draw.shape(draw.randint(1 if kind in ("dense", "function") else 2, 3))
    other, axis = list(shape), draw.randrange(len(shape))
    view: Function
    note, view = "", lambda b: b
    if kind == "broadcast":
        for spread in draw.sample(range(len(shape)), draw.randint(1, len(shape) - 1)):
            other[spread] = 1
    elif kind == "strided":
        step = draw.choice((2, 2, 3))
        other[axis] *= step
        key = (slice(None),) * axis + (slice(None, None, step),)
        note, view = f" in steps of {step} along {axis}", lambda b: b[key]
    elif kind == "transposed":
        axis = draw.randrange(len(shape) - 1)
        other[axis], other[-1] = other[-1], other[axis]
        note, view = f" with axes {axis} and -1 swapped", lambda b: b.swapaxes(axis, -1)
    return with_libraries(
        f"`{name}` on {text(shape)} and {text(other)}{note}",
        [shape, tuple(other)],
        lambda lib, a, b: formula(lib, a, view(b)),
    )


def reduction(draw: Draw, index: int) -> Problem:
    name = ("sum", "max", "mean", "argmax", "sum", "var", "min")[index % 7]
    places = ((2, 0), (2, 1), (3, 0), (3, 1), (3, 2), (1, 0), (3, (0, 2)), (4, (1, 2)))
    rank, axis = places[index % len(places)]
    if name == "argmax" and isinstance(axis, tuple):
        axis = axis[0]
    shape = draw.shape(rank)

    def function(x: Any) -> Any:
        return getattr(x, name)(axis)

    by_torch = {
        "max": lambda x: x.amax(axis),
        "min": lambda x: x.amin(axis),
        "var": lambda x: x.var(axis, correction=0),
    }
    label = f"{name} of {text(shape)} along {axis}"
    return Problem(label, [shape], function, torch=by_torch.get(name))


def norm(draw: Draw, index: int) -> Problem:
    torch, nn = peers.torch(), peers.jax().nn
    name = ("softmax", "layer_norm", "log_softmax", "rms_norm")[index % 4]
    shape = draw.shape(draw.randint(2, 3))
    if name.endswith("softmax"):
        axis = draw.choice((-1, draw.randrange(len(shape))))
        return Problem(
            f"{name} of {text(shape)} along {axis}",
            [shape],
            lambda x: getattr(flow, name)(x, axis),
            lambda x: (np.asarray if name == "softmax" else np.log)(
                numpy_softmax(x.swapaxes(axis, -1)).swapaxes(axis, -1)
            ),
            lambda x: getattr(torch, name)(x, axis),
            lambda x: getattr(nn, name)(x, axis),
        )

    def plain(x: Any, scale: Any, bias: Any = None) -> Any:
        if bias is None:
            return x / ((x * x).mean(axis=-1, keepdims=True) + 1e-5) ** 0.5 * scale
        return plain_layer_norm(x) * scale + bias

    return Problem(
        f"{name} of {text(shape)}",
        [shape] + [shape[-1:]] * (2 if name == "layer_norm" else 1),
        lambda *arrays: getattr(flow, name)(*arrays),
        plain,
        lambda x, *weights: getattr(torch, name)(x, shape[-1:], *weights, eps=1e-5),
        plain,
    )


def movement(draw: Draw, index: int) -> Problem:
    kind = ("transpose", "permute", "slice", "concat", "pad", "cumsum")[index % 6]
    shape = draw.shape(
        {"transpose": 2, "permute": draw.randint(3, 4)}.get(kind, draw.randint(2, 3))
    )
    axis = draw.randrange(len(shape))
    name = f"{kind} {text(shape)} along {axis}"
    if kind == "concat":
        return with_libraries(name, [shape] * 2, lambda lib, *both: lib.concatenate(both, axis))
    if kind == "cumsum":
        return with_libraries(name, [shape], lambda lib, x: lib.cumsum(x, axis))
    if kind == "pad":
        width = draw.randint(1, 3)
        problem = with_libraries(
            f"pad {text(shape)} by {width}", [shape], lambda lib, x: lib.pad(x, width)
        )
        problem.torch = lambda x: peers.torch().nn.functional.pad(x, [width] * 2 * len(shape))
        return problem
    order, key = list(range(len(shape))), [slice(None)] * len(shape)
    if kind == "slice":
        key[axis] = draw.choice((slice(None, None, 2), slice(1, None)))
        name += ", every other" if key[axis].step else ", all but the first"
    else:
        while order == sorted(order):
            draw.shuffle(order)
        name = f"{kind} {text(shape)} to {tuple(order)}"
    dense = peers.torch().contiguous_format
    return Problem(
        name,
        [shape],
        lambda x: x[tuple(key)].transpose(order),
        numpy=lambda x: x[tuple(key)].transpose(order).copy(),
        torch=lambda x: x[tuple(key)].permute(order).clone(memory_format=dense),
    )


FAMILIES: dict[str, tuple[Callable[[Draw, int], Problem], int]] = {
    "matmul": (matmul, 40),
    "conv": (conv, 35),
    "pool": (pool, 10),
    "map": (element_wise, 40),
    "reduce": (reduction, 35),
    "norm": (norm, 16),
    "data": (movement, 24),
}


def chosen_shapes() -> list[tuple[str, int]]:
    shapes = [(family, index) for family, (_, count) in FAMILIES.items() for index in range(count)]
    wanted = set(filter(None, os.environ.get("MIND_SWEEP", "").split(","))) or set(FAMILIES)
    if unknown := wanted - set(FAMILIES) - {f"{family}{index}" for family, index in shapes}:
        raise ValueError(f"MIND_SWEEP: there is no family or shape {', '.join(sorted(unknown))}")
    return [(family, index) for family, index in shapes if wanted & {family, f"{family}{index}"}]


def geometric_mean(what: str, results: Sequence[Result]) -> Result:
    return Result(
        f"{what}: geometric mean of {len(results)} shapes",
        statistics.geometric_mean(result.ours for result in results),
        "the best peer",
        statistics.geometric_mean(result.peer for result in results),
    )


def sweep() -> Iterable[Result]:
    # The pauses that several threads need would make all 200 take a quarter of an hour.
    if harness.THREADS > 1 and "MIND_SWEEP" not in os.environ:
        return
    results: dict[str, list[Result]] = {}
    for family, index in chosen_shapes():
        label = f"{family}{index}"
        case = FAMILIES[family][0](Draw(label), index).case(label)
        with mock.patch.object(harness, "SAMPLE_SECONDS", SAMPLE_SECONDS):
            (result,) = case.run()
        results.setdefault(family, []).append(result)
        yield result
    for family, members in results.items():
        yield geometric_mean(family, members)
    yield geometric_mean("sweep", [r for members in results.values() for r in members])


ROWS = {"sweep": sweep}
