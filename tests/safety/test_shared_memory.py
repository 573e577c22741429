"""Many shapes of one model share its weights and its working memory, and keep their own values."""

from concurrent.futures import ThreadPoolExecutor

import mindc
import numpy as np
import pytest
from fault_tools import python, unsanitized
from mindc import flow

RESIDENT = """
import resource
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
"""


def whole_numbers(seed, *shape):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype("f4")


@unsanitized
@pytest.mark.parametrize(
    "weight",
    [
        'load("w.npy") * 2.0',
        'load("half.npy") as f32',
        'transpose(load("w.npy")) / sqrt(arange(1024) as f32 + 1.0)',
        "random_normal([1024, 1024], seed=1)",
    ],
)
def test_computed_weights_are_held_once(tmp_path, weight):
    np.save(tmp_path / "w.npy", whole_numbers(0, 1024, 1024))
    np.save(tmp_path / "half.npy", whole_numbers(0, 1024, 1024).astype("f2"))
    (tmp_path / "m.mind").write_text(f"fn main(x: Tensor<f32, [n, 1024]>) {{ x @ ({weight}) }}")
    script = """
model, x = mindc.load("m.mind"), np.ones((40, 1024), "f4")
model(x), model(x[:1])
before = resident()
for rows in range(2, 40):
    model(x[:rows])
print(resident() - before)
"""
    # A copy for each shape would take 152 MiB.
    assert int(python(RESIDENT + script, cwd=tmp_path).stdout) < 24 << 20


def test_a_weight_that_depends_on_the_shape_or_the_file_is_not_shared(tmp_path):
    (tmp_path / "m.mind").write_text("""fn main(x: Tensor<f32, [n, 128]>) {
        let w = load("w.npy");
        (x @ (w * n as f32), x @ (w + (arange(128) % n) as f32), x @ (w * 2.0), x @ (w + 2.0))
    }""")
    models = []
    for seed in range(4):
        w = whole_numbers(seed, 128, 128)
        np.save(tmp_path / "w.npy", w)
        model = mindc.load(tmp_path / "m.mind")
        models += [model] * (seed % 2)
        for n in 1, 2, 5, 2:
            x = whole_numbers(n, n, 128)
            expected = x @ (w * n), x @ (w + np.arange(128) % n), x @ (w * 2), x @ (w + 2)
            for actual, wanted in zip(model(x), expected, strict=True):
                np.testing.assert_array_equal(actual, wanted)


@unsanitized
def test_working_memory_is_held_once_and_goes_with_its_kernel():
    script = """
import gc
x = np.ones((4096, 8), "f4")
kernel = flow.kernel(lambda x: (x @ x.T) @ x)
before = resident()
for rows in range(4096, 4000, -8):
    assert kernel(x[:rows])[0, 0] == 8 * rows
print(resident() - before)
del kernel
gc.collect()
print(resident() - before)
"""
    held, left = map(int, python(RESIDENT + script, env={"MIND_TIER": "1"}).stdout.split())
    # The one large intermediate takes 64 MiB.
    assert 64 << 20 < held < 100 << 20
    assert left < 32 << 20


@pytest.mark.parametrize("engine", [None, mindc.NeuralNet])
def test_threads_with_different_shapes_do_not_disturb_each_other(engine):
    model = mindc.compile("fn main(x: Tensor<f32, [n, 8]>) { (x @ transpose(x)) @ x }")
    call = engine(model).predict if engine else model

    def work(seed):
        for rows in np.random.default_rng(seed).choice([1, 20, 150, 200, 300], 60):
            x = whole_numbers([seed, rows], rows, 8)
            np.testing.assert_array_equal(call(x), x @ x.T @ x)
            if rows == 20:
                flow.release_memory()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
