"""Arrays, training and state on the GPU, in this process: on the stand-in or on a real one."""

import contextlib
import copy
import ctypes
import pickle

import mindc
import numpy as np
import pytest
from conftest import MINDC, slow
from gpu_setup import IS_REAL_GPU, gpu_environment, stand_in_controls
from mindc import flow, nn

on_stand_in = pytest.mark.skipif(IS_REAL_GPU, reason="it needs the stand-in")
X = np.random.default_rng(0).standard_normal((4, 6), np.float32)
TRAFFIC = "uploaded_bytes", "downloaded_bytes", "kernel_launches", "graph_launches"


@pytest.fixture(scope="module", autouse=True)
def gpu(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in gpu_environment(MINDC, tmp_path_factory.mktemp("kernels")).items():
            patch.setenv(name, value)
        yield


@contextlib.contextmanager
def traffic():
    """What the block asks of the GPU. The stand-in's own counts must agree."""
    readers = [flow.get_gpu_stats]
    if not IS_REAL_GPU:
        readers.append(lambda: {x: getattr(stand_in_controls(MINDC), x) for x in TRAFFIC})
    before, counts = [read() for read in readers], {}
    yield counts
    ours, *others = (
        [read()[x] - old[x] for x in TRAFFIC] for read, old in zip(readers, before, strict=True)
    )
    assert all(other == ours for other in others)
    counts.update(zip(TRAFFIC, ours, strict=True))


def same(actual, expected, device="cuda"):
    assert actual.device == device
    expected = np.asarray(expected)
    assert (actual.shape, actual.to_numpy().tobytes()) == (expected.shape, expected.tobytes())


def test_arrays_move_and_keep_their_device():
    x = flow.Bunch(X).to("cuda")
    assert x.to("cuda:0") is x and "device='cuda'" in repr(x)
    for made in flow.Bunch(x), flow.asarray(X, device="cuda"), pickle.loads(pickle.dumps(x)):
        same(made, X)
    same(x.to("cpu"), X, "cpu")
    same(x[1:, ::-2].to("cpu"), X[1:, ::-2], "cpu")
    same(flow.array(X.T, device="cuda"), X.T)
    same(flow.Bunch(np.uint8([0, 7]).view(bool), device="cuda"), [False, True])
    same(flow.Bunch(X, "bfloat16", "cuda"), flow.Bunch(X, "bfloat16"))
    same(flow.Bunch(X[:0], device="cuda"), X[:0])
    assert float(x[2, 3]) == X[2, 3] and not np.asarray(x).flags.writeable
    with pytest.raises(BufferError, match="on the GPU"):
        memoryview(x)
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES"):
        x.to("cuda:5")
    with pytest.raises(ValueError, match="'cpu' or 'cuda'"):
        x.to("gpu")


def test_ops_kernels_and_transforms_run_where_their_arrays_are():
    host, x = flow.Bunch(X), flow.Bunch(X, device="cuda")
    loss = flow.kernel(lambda t: flow.softmax(t @ t.T + flow.ones(4, device=t.device))[0, 1])
    with traffic() as counts:
        results = flow.exp(x), x[1:, 1:].T + 1, flow.grad(loss)(x)
    assert counts["downloaded_bytes"] in (0, 24)  # At most a check of indices.
    for ours, theirs in zip(
        results, (flow.exp(host), host[1:, 1:].T + 1, flow.grad(loss)(host)), strict=True
    ):
        same(ours, theirs)
    same(flow.random_normal((5,), seed=3, device="cuda"), flow.random_normal((5,), seed=3))
    same(flow.exp(x, device="cpu"), flow.exp(host), "cpu")
    same(x[[3, 0]], X[[3, 0]])
    same(flow.kernel(lambda t: t[t > 0])(x), X[X > 0])
    for array in host, x:
        array[::2, 1] = X[0, :2]
        array += 1
    same(x, host)


def test_mixing_devices_is_an_error_but_for_one_number():
    x = flow.Bunch(X, device="cuda")
    model = mindc.compile("fn main(a: Tensor<f32, [4, 6]>, b: Tensor<f32, [4, 6]>) { a + b }")
    for other in X, flow.Bunch(X):
        for add in flow.add, model, lambda a, b: flow.kernel(lambda t: t + b)(a):
            with pytest.raises(mindc.Error, match=r"(?s)float32\[4, 6\] is on cuda.*\.to\("):
                add(x, other)
    same(x + flow.Bunch(2), X + 2)
    same(model(x, x), X + X)
    same(model.to("cuda")(X, x), X + X)
    same(model.to("cuda")(X, X), X + X, "cpu")
    with pytest.raises(mindc.TracingError, match="cannot move"):
        flow.kernel(lambda t: t.to("cpu"))(x)


def test_a_trace_that_reads_elements_follows_them():
    scale = flow.Bunch([2], device="cuda")
    scaled = flow.kernel(lambda t: t * scale.item())
    same(scaled(X), X * 2, "cpu")
    scale[0] = 3
    same(scaled(X), X * 3, "cpu")


def test_a_bad_index_changes_nothing_in_place():
    table = flow.Bunch(X, device="cuda")
    for count in 2, 200:
        with pytest.raises(IndexError, match="index 9"):
            table[np.array([0] * count + [9])] = 0
        same(table, X)


class Foreign:
    """Another library's array on the GPU."""

    def __init__(self, array, number=0):
        self.array, self.number, self.streams = array, number, []

    def __dlpack__(self, stream=None, **options):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=-1, **options)

    def __dlpack_device__(self):
        return 2, self.number


@on_stand_in
def test_dlpack_keeps_the_rules_for_streams():
    controls, x = stand_in_controls(MINDC), flow.Bunch(X, device="cuda")
    capsule = x.T.__dlpack__(stream=0x5000)
    assert controls.last_waiting_stream == 0x5000
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    assert list((ctypes.c_int32 * 3).from_address(tensor + 8)) == [2, 0, 2]
    waits = controls.waits_for_all
    del capsule
    assert controls.waits_for_all == waits + 1
    with pytest.raises(ValueError, match="stream 0"):
        x.__dlpack__(stream=0)
    assert np.array_equal(np.from_dlpack(x, device="cpu"), X)

    foreign = Foreign(x)
    with traffic() as counts:
        shared = flow.from_dlpack(foreign)
        shared += 1
    assert foreign.streams == [1] and counts["downloaded_bytes"] == 0
    waits = controls.waits
    del shared
    assert controls.waits > waits
    same(x, X + 1)
    narrow = flow.Bunch(X, "bfloat16", "cuda")
    same(flow.from_dlpack(narrow), narrow)
    with pytest.raises(ValueError, match="not cuda:1"):
        flow.from_dlpack(Foreign(x, 1))


@pytest.mark.skipif(not IS_REAL_GPU, reason="it needs a GPU")
def test_pytorch_shares_arrays_on_its_own_streams():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.ones(1 << 24, device="cuda").cumsum(0)
        doubled = torch.from_dlpack(flow.from_dlpack(tensor) * 2)
        assert torch.equal(doubled, tensor * 2)


def lenet():
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


class Transformer(nn.Module):
    def __init__(self):
        self.tokens, self.norm = nn.Embedding(11, 24), nn.LayerNorm(24)
        self.attention = nn.MultiHeadAttention(24, 2)
        self.mlp = nn.Sequential(
            nn.LayerNorm(24), nn.Linear(24, 32), nn.GELU(), nn.Dropout(0.1), nn.Linear(32, 24)
        )
        self.head = self.tokens.weight.T
        self._positions = flow.random_normal((20, 24), seed=1)

    def forward(self, tokens):
        x = self.tokens(tokens) + self._positions
        x = x + self.attention(self.norm(x), causal=True)
        return (x + self.mlp(x)) @ self.head


def batches(make):
    generator = np.random.default_rng(1)
    while True:
        if make is lenet:
            yield (
                generator.standard_normal((3, 28, 28, 1), np.float32),
                generator.integers(0, 10, 3),
            )
        else:
            yield tuple(generator.integers(0, 11, (2, 7, 20)))


def training(make, device):
    flow.seed(0)
    model = make()
    optimizer = nn.Adam(model)
    step = nn.TrainStep(model, nn.cross_entropy, optimizer)
    return model.to(device), optimizer, step, batches(make)


@pytest.mark.parametrize("make", [pytest.param(lenet, marks=slow), Transformer])
def test_training_has_the_cpus_bits_and_moves_only_the_batch(make, tmp_path):
    expected, _, step, data = training(make, "cpu")
    losses = [step(*next(data)) for _ in range(8)]

    model, optimizer, step, data = training(make, "cpu")
    assert step(*next(data)) == losses[0]
    model.to("cuda")
    assert {x.device for name, x in optimizer.state_dict().items() if name != "lr"} == {"cuda"}
    pending = [step(*next(data)) for _ in range(3)]
    batch = next(data)
    with traffic() as counts:
        pending.append(step(*batch))
    copies = int(make is Transformer)  # Its head is a strided view, which a call makes dense.
    assert list(counts.values()) == [sum(x.nbytes for x in batch), 0, copies, 1]
    assert list(map(float, pending)) == losses[1:5]

    digest, batch = model.digest(), next(batches(make))
    step(batch[0], batch[1] + 11)
    step(*batch)
    with pytest.raises(IndexError, match="out of bounds"):
        flow.synchronize()
    assert (model.digest(), optimizer.steps) == (digest, 5)

    for device, count in ("cpu", 1), ("cuda", 2):
        nn.save_checkpoint(tmp_path / "run", model, optimizer)
        model, optimizer, step, _ = training(make, device)
        nn.load_checkpoint(tmp_path / "run", model, optimizer)
        for _ in range(count):
            step(*next(data))
    assert model.digest() == expected.digest()


def test_fit_takes_data_on_either_device():
    labels, digests = np.arange(4) % 3, set()
    for device, data_device in ("cpu", "cpu"), ("cuda", "cpu"), ("cuda", "cuda"):
        flow.seed(0)
        model = nn.Sequential(nn.Linear(6, 3), nn.BatchNorm(3)).to(device)
        arrays = (flow.asarray(x, device=data_device) for x in (X, labels))
        loader = nn.DataLoader(*arrays, batch_size=2, shuffle=True)
        history = nn.fit(
            model,
            nn.cross_entropy,
            nn.SGD(model, 0.1),
            loader,
            2,
            validation=loader,
            progress=False,
        )
        digests.add((copy.deepcopy(model).digest(), nn._state.digest(history.to_arrays())))
    assert len(digests) == 1
    model[0].to("cpu")
    with pytest.raises(mindc.Error, match="two devices"):
        nn.evaluate(model, nn.cross_entropy, loader)


def test_a_session_keeps_its_state_on_the_gpu():
    model = mindc.compile("""
        fn main(x: Tensor<f32, [4, 6]>) {
            state total = ones([100, 6]);
            total = total * 0.5 + sum(x, axis=0);
            total[7]
        }""")
    on_cpu, on_gpu = model.session(), model.to("cuda").session()
    for scale in 1, 2, 3:
        with traffic() as counts:
            result = on_gpu(X * scale)
        same(result, on_cpu(X * scale), "cpu")
    assert (counts["uploaded_bytes"], counts["downloaded_bytes"]) == (X.nbytes, 24)
    same(on_gpu.state_dict()["total"], on_cpu.state_dict()["total"], "cpu")
    on_gpu.reset()
    same(on_gpu(flow.Bunch(X, device="cuda")), model.session()(X))


def test_engines_take_a_target():
    model = mindc.compile("fn main(x: Tensor<f32, [n, 6]>) { tanh(x) }")
    for infer in (
        mindc.ExtremeEngine(model, example=X, target="cuda").infer,
        mindc.ParallelInferenceEngine(model, target="cuda").infer_batch,
        mindc.NeuralNet(model, target="cuda").predict,
    ):
        with traffic() as counts:
            same(infer(X), model(X), "cpu")
        assert counts["kernel_launches"] > 0
        same(infer(flow.Bunch(X, device="cuda")), model(X), "cpu")


@pytest.mark.parametrize("bits, dtype", [(4, "u1"), (8, "u1"), (8, "i1")])
def test_products_with_quantised_blocks_keep_their_weights_narrow(bits, dtype):
    rng = np.random.default_rng(bits)
    x, bias = rng.standard_normal((5, 76), np.float32), rng.standard_normal(9, np.float32)
    x[1, :24], x[2, 30] = 0, np.inf
    values = rng.integers(0, 256, (76 * bits // 8, 9), np.uint8).view(dtype)
    zeros = rng.integers(0, 2**bits, (9, 4), np.uint8).view(dtype)
    scales = rng.standard_normal((9, 4), np.float32)

    def products(x, values, scales, zeros):
        plain = flow.quantized_matmul(x, values.T, scales.astype("f2"), bits=bits, block=24)
        shifted = flow.relu(flow.quantized_matmul(x, values.T, scales, zeros, bits, 24) + bias)
        return np.nan_to_num(flow.stack([plain, shifted]), nan=7)

    on_gpu = flow.kernel(products, target="cuda")
    expected = flow.kernel(products)(x, values, scales, zeros)
    same(on_gpu(x, values, scales, zeros), expected, "cpu")
    assert on_gpu.plan().count("a thread an output") == 2
