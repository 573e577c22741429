"""Scientific Python in f64: a stencil, small loops, einsum, linear algebra and transforms."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import peers
from harness import Case, Result, random_array
from mindc import flow

TOLERANCE = 1e-9


def doubles(*shape: int, seed: int = 0) -> Any:
    return random_array(*shape, seed=seed).astype(np.float64)


def heat(u: Any) -> Any:
    u[1:-1, 1:-1] += 0.1 * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )
    return u


def heat_in_loops(u: Any, steps: int) -> Any:
    """As Numba's users write it: two buffers that change places."""
    old, new = u.copy(), u.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                near = old[i + 1, j] + old[i - 1, j] + old[i, j + 1] + old[i, j - 1]
                new[i, j] = old[i, j] + 0.1 * (near - 4 * old[i, j])
        old, new = new, old
    return old


def heat_in_numpy(u: Any, steps: int) -> Any:
    u = u.copy()
    for _ in range(steps):
        heat(u)
    return u


def stencils() -> Iterable[Result]:
    import numba

    steps = 20
    ours = flow.kernel(lambda u: flow.scan(lambda v, _: (heat(v), None), u, length=steps)[0])
    for side in 128, 512, 2048:
        u = doubles(side, side)
        others = {
            "Numba": partial(numba.njit(heat_in_loops), u, steps),
            "NumPy": partial(heat_in_numpy, u, steps),
        }
        name = f"heat stencil on {side}², {steps} steps"
        yield from Case(name, partial(ours, u), others, 0, TOLERANCE, reports_every_peer=True).run()


def lorenz_by_rk4(xp: Any, scan: Any, start: Any) -> Any:
    def slope(s: Any) -> Any:
        x, y, z = s
        return xp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    def step(s: Any, _: Any, h: float = 0.005) -> Any:
        k1 = slope(s)
        k2 = slope(s + h / 2 * k1)
        k3 = slope(s + h / 2 * k2)
        s = s + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(s + h * k3))
        return s, s

    return scan(step, start, None, 1000)[1]


def small_loops() -> Iterable[Result]:
    import scipy.signal

    jax, start = peers.jax(), np.ones(3)
    with jax.enable_x64():
        peer = peers.jax_call(partial(lorenz_by_rk4, jax.numpy, jax.lax.scan), start)
        ours = partial(flow.kernel(partial(lorenz_by_rk4, np, flow.scan)), start)
        yield from Case("RK4 of 3 variables, 1,000 steps", ours, {"JAX": peer}, 0, TOLERANCE).run()

    (b0, b1, b2), (_, a1, a2) = coefficients = scipy.signal.butter(2, 0.1)

    def biquad(state: Any, x: Any) -> Any:
        y = b0 * x + state[0]
        return (b1 * x - a1 * y + state[1], b2 * x - a2 * y), y

    signal = doubles(100_000)
    ours = partial(flow.kernel(lambda x: flow.scan(biquad, (0.0, 0.0), x)[1]), signal)
    lfilter = {"SciPy": partial(scipy.signal.lfilter, *coefficients, signal)}
    yield from Case("a biquad on 100,000 samples", ours, lfilter, 0, TOLERANCE).run()


def against_numpy(name: str, function: Any, *arrays: Any, summary: Any = None) -> list[Result]:
    ours, numpy = partial(flow.kernel(function), *arrays), partial(function, *arrays)
    return Case(name, ours, {"NumPy": numpy}, 0, TOLERANCE, summary=summary or (lambda x: x)).run()


def linear_algebra() -> Iterable[Result]:
    a, b, small = doubles(512, 512), doubles(512), doubles(10_000, 4, 4) + 4 * np.eye(4)
    chain = partial(np.einsum, "ij,jk,k->i", optimize=True)
    yield from against_numpy(
        '`einsum("ij,jk,k->i")` at 512', lambda *x: chain(*x), a, a.T.copy(), b
    )
    yield from against_numpy("solve at 512", np.linalg.solve, a, b)
    yield from against_numpy("cholesky at 512", np.linalg.cholesky, a @ a.T + np.eye(512))
    yield from against_numpy("10,000 solves of 4x4", np.linalg.solve, small, doubles(10_000, 4, 1))
    yield from against_numpy("inv at 512", np.linalg.inv, a)
    yield from against_numpy("qr at 256", np.linalg.qr, doubles(256, 256))
    for name, function, values in ("eigh", np.linalg.eigh, 0), ("svd", np.linalg.svd, 1):
        for side in 32, 256:
            x = doubles(side, side)
            yield from against_numpy(
                f"{name} at {side}", function, x, summary=lambda r, i=values: r[i]
            )
    tall = doubles(10_000, 20), doubles(10_000)
    yield from against_numpy("lstsq of 10,000x20", np.linalg.lstsq, *tall, summary=lambda r: r[0])


def parts(z: Any) -> Any:
    return z.real, z.imag


def fourier() -> Iterable[Result]:
    yield from against_numpy("rfft of 4,096", np.fft.rfft, doubles(4096), summary=parts)
    yield from against_numpy("256 rffts of 4,096", np.fft.rfft, doubles(256, 4096), summary=parts)
    yield from against_numpy("rfft of 44,100", np.fft.rfft, doubles(44_100), summary=parts)
    yield from against_numpy("rfft2 of 512²", np.fft.rfft2, doubles(512, 512), summary=parts)
    gains = doubles(2049)
    yield from against_numpy(
        "rfft, a filter and irfft, of 4,096",
        lambda x: np.fft.irfft(np.fft.rfft(x) * gains),
        doubles(4096),
    )


ROWS = {
    "stencils": stencils,
    "small-loops": small_loops,
    "linear-algebra": linear_algebra,
    "fourier": fourier,
}
