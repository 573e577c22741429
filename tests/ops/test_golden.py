"""Pins the bits of the composites and their gradients. A change raises the numerics version."""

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


@pytest.mark.parametrize(("expression", "shape", "digest"), CASES, ids=[case[0] for case in CASES])
def test_hash(expression, shape, digest):
    source = PROGRAM.format(expression=expression, shape=shape)
    for level, env in (("--debug", {"MIND_ISA": "scalar"}), ("--release", {})):
        assert mind_output(source, None, level, "--hash", env=env).stdout[:16] == digest
