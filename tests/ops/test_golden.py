"""Pins the bits of the composites and their gradients. A change raises the numerics version."""

# ruff: noqa: E501

import pytest
from conftest import mind_output

PROGRAM = """
fn like(shape, seed) {{ random_uniform(shape, -1.0, 1.0, seed=seed) }}
let f = |x| {expression};
let x = like({shape}, 1);
(f(x), grad(|x| sum(sin(f(x))))(x))
"""

# The expression, the shape of x, and the start of the SHA-256 of both results.
CASES = [
    ("x + randn([40, 70], seed=2)", [40, 70], "3a9d0312e3ab7877"),
    ("dropout(x, 0.3, seed=2)", [40, 70], "c676b344dcaeb6a5"),
    ("gelu(x) * silu(x) + softplus(x) / sigmoid(x) - tanh(x) ** 3", [999], "3717172385b5e35b"),
    ("prod(1.0 + x / 8.0, 0) + cumsum(mean(x, 0)) + max(x, axis=0)", [75, 9], "8dcc1a7df4f2c550"),
    ("softmax(x)", [9, 1100], "764d01433d256e3f"),
    ("log_softmax(x, 0)", [70, 9], "41c502eef363e646"),
    ("cross_entropy(x, randint([70], 0, 10, seed=2))", [70, 10], "6c6d5dc2e72bfded"),
    ("mse(x, like([70, 10], 2))", [70, 10], "0047d02b1e0cd914"),
    ("layer_norm(x, x[0], x[1])", [9, 300], "9d2c08235537febe"),
    ("batch_norm(x, x[0, 0], x[0, 1])", [9, 11, 7], "ebb1b47a6b4ebe2c"),
    ("attention(x, x, x, causal=true)", [2, 19, 24], "a2e6f1708b63496f"),
    (
        "conv2d(x, like([3, 3, 32, 5], 2), 2, Same)",
        [2, 9, 8, 32],
        "71dedb6b774855d7",
    ),
    ("conv2d(x, like([7, 7, 3, 5], 2), strides=5)", [1, 18, 17, 3], "963a20cf0a300377"),
    ("maxpool2d(x, 3, 2, Same) + avgpool2d(x, 3, 2, Same)", [2, 9, 8, 3], "f5b7cb8b117a6d1f"),
    ("gru(x, like([6, 15], 2), like([5, 15], 3), like([15], 4)).0", [7, 3, 6], "eb9361d8eb170664"),
    ("lstm(like([7, 3, 6], 2), like([6, 20], 3), x, like([20], 4)).0", [5, 20], "80f2f4a46f161751"),
]
CASES += [
    (expression, [999], digest)
    for digest, expression in [
        ("2f25b324e4fb9abb", 'atan2(x, x[::-1]) + hypot(x, 0.5) + cbrt(x) + copysign(x, x[::-1]) + nextafter(x, 0.0)'),
        ("c0ee300dbdd50f24", 'erfc(x * 5.0) + lgamma(x * 12.0) + logit(abs(x)) + xlogy(x, x + 1.0) + sinc(x)'),
        ("eb71856a9c65a8ab", '(erfc(x as f64 * 5.0) + lgamma(x as f64 * 12.0)) * cbrt(x as f64) * atan2(x as f64, 0.3)'),
        ("dd3228c69b9c137a", 'cumprod(1.0 + x / 8.0) + cummax(x) - cummin(x) + roll(x, 3) + polyval(x[:5], x)'),
        ("09340655cac1e55e", 'gradient(x, 0.1) + gradient(x, cumsum(x + 2.0), edge_order=2) + trapezoid(diff(x), x[1:])'),
        ("3920f4915d67fd16", 'convolve(x, x[:9], "same") + correlate(x, x[:300], "same")'),
        ("84c5d28aa86bf613", 'interp(x, sort(x[:50]), x[50:100]) + sum(histogram(x, linspace(-1.0, 1.0, 9), x) ** 2)'),
        ("19c7ef34b8c7459b", 'bincount(searchsorted(sort(x[:20]), x), x, length=21)'),
        ("6580a12ebc078e80", 'median(x) + quantile(x, 0.3) + percentile(x, 71.0) + nanmedian(sqrt(x)) + nanquantile(sqrt(x), 0.9)'),
        ("5b21e1b483f6cd3e", 'nansum(sqrt(x)) + nanmean(sqrt(x)) + nanstd(sqrt(x)) + nanmax(sqrt(x)) + nanprod(sqrt(x) + 0.4)'),
        ("4b6dab9f89d362eb", 'cov(reshape(x, [3, -1])) + corrcoef(reshape(x, [3, -1])) + diag(cross(x[:3], x[3:6]))'),
        ("c323c5ddd5684d1e", 'trace(kron(reshape(x[:9], [3, 3]), reshape(x[:16], [4, 4]))) + norm(x, 3.0)'),
        ("bdba760ce5b6a88c", "jvp(|v| { let mut s = v; for i in 0..40 { s = tanh(s * v) / max(v) + cumsum(s) / 99.0; } s })(x, cos(x)).1"),
        ("276319b726e38b47", "hessian(|v| logsumexp(v * v[::-1]))(x[:40]) + jacobian(|v| softmax(v)[:2])(x[:40])[1]"),
    ]
]  # fmt: skip
CASES += [
    (f"{{ let a = x as f64; {expression} }}", [20, 20], digest)
    for digest, expression in [
        ("36a63223d457dc87", 'solve(a, a[:, :3])[:, 1] + inv(a) * det(a / 2.0) + slogdet(a).1'),
        ("db0230a863cbe2a1", 'solve_triangular(cholesky(a @ transpose(a)), a, lower=true)'),
        ("ace9eb21c3f85100", 'qr(a[:, :7], complete=true).0 + qr(a).1'),
        ("e35f75ea2d09ff90", 'eigh(a).1 * eigvalsh(a, upper=true)'),
        ("d94b49958c925e66", 'svd(a[:7]).2 * svdvals(a) + svd(a).0'),
        ("b6ae0dc41a705197", 'lstsq(a[:, :7], a).0 + pinv(a[:, 7:14])'),
        ("049a8ba8750ca6f8", 'cfft(a, transpose(a)).0 + icfft(a, a * a, axis=0).1 + sum(cfft(x, x, n=37).1) as f64'),
        ("6e83bf8dd5f22517", 'irfft(rfft(ravel(a)).0, rfft(ravel(a * a)).1) + irfft(ravel(a), ravel(a), n=401)[1:]'),
        ("0fcecc771d004dbe", 'einsum("ij,jk,k->i", a, a, a[0])'),
    ]
]  # fmt: skip


@pytest.mark.parametrize(("expression", "shape", "digest"), CASES, ids=[case[0] for case in CASES])
def test_hash(expression, shape, digest):
    source = PROGRAM.format(expression=expression, shape=shape)
    for level, env in (("--debug", {"MIND_ISA": "scalar"}), ("--release", {})):
        assert mind_output(source, None, level, "--hash", env=env).stdout[:16] == digest
