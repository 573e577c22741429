"""Everyday NumPy and SciPy calls in a kernel, and the derivatives of an ODE's solution, in f64."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import peers
from harness import Case, Result
from mindc import flow

COUNT = 1 << 18
STEPS = 1000


def functions() -> Iterable[Result]:
    from scipy import special

    v, w = np.random.default_rng(0).normal(size=(2, COUNT))
    knots = np.linspace(-3, 3, 1000)
    calls: dict[str, Callable[[Any, Any], Any]] = {
        "arctan2": lambda v, w: np.arctan2(v, w),
        "hypot": lambda v, w: np.hypot(v, w),
        "cbrt": lambda v, _: np.cbrt(v),
        "erfc": lambda v, _: special.erfc(v),
        "gammaln": lambda v, _: special.gammaln(abs(v) * 5),
        "cumprod": lambda v, _: np.cumprod(1 + v / 1000),
        "median": lambda v, _: np.median(v),
        "nanstd": lambda v, _: np.nanstd(v),
        "gradient": lambda v, _: np.gradient(v.reshape(512, -1), axis=1),
        "interp": lambda v, w: np.interp(v, knots, w[:1000]),
        "histogram": lambda v, _: np.histogram(v, 50)[0],
        "convolve, 5 taps,": lambda v, w: np.convolve(v, w[:5]),
        "convolve, 200 taps,": lambda v, w: np.convolve(v, w[:200]),
    }
    for name, call in calls.items():
        ours = partial(flow.kernel(call), flow.from_numpy(v), flow.from_numpy(w))
        yield from Case(f"{name} on 256K", ours, {"NumPy": partial(call, v, w)}).run()


def populations(xp: Any, scan: Callable[..., Any], rates: Any) -> Any:
    def slope(y: Any) -> Any:
        return xp.stack([(rates[0] - rates[1] * y[1]) * y[0], (rates[3] * y[0] - rates[2]) * y[1]])

    def step(y: Any, _: None) -> tuple[Any, Any]:
        h = 0.02
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), y

    return scan(step, xp.ones_like(rates[:2]) * 10, None, STEPS)[1]


def derivatives() -> Iterable[Result]:
    jax = peers.jax()
    rates = np.array([0.55, 0.028, 0.8, 0.024])
    ours = partial(populations, np, flow.scan)
    theirs = partial(populations, jax.numpy, jax.lax.scan)
    pairs = {
        "Jacobian": (flow.jacobian(ours), jax.jacfwd(theirs)),
        "gradient": (
            flow.grad(lambda x: (ours(x) ** 2).sum()),
            jax.grad(lambda x: (theirs(x) ** 2).sum()),
        ),
    }
    with jax.enable_x64():
        for name, (own, peer) in pairs.items():
            work, others = (
                partial(own, flow.from_numpy(rates)),
                {"JAX": peers.jax_call(peer, rates)},
            )
            yield from Case(f"{name} of RK4 over {STEPS:,} steps", work, others).run()


ROWS = {"everyday": functions, "ode-derivatives": derivatives}
