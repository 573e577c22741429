"""The four engines from Python, against NumPy and against each other."""

import asyncio
import sys
import threading

import mindc
import numpy as np
import pytest
from conftest import execute
from hypothesis import given
from hypothesis import strategies as st
from mindc import flow

RANDOM = np.random.default_rng(5)
W1, W2 = (RANDOM.standard_normal(shape, np.float32) / 4 for shape in [(64, 64), (64, 23)])
X = RANDOM.standard_normal((3001, 64), np.float32)
LOOKUP = "fn main(i: Tensor<i32, [n]>) -> Tensor<i32, [n]> { gather([5, 6, 7], i) }"


def bits(array):
    array = np.asarray(array)
    return array.shape, array.dtype, array.tobytes()


def from_actors(model, samples, **options):
    with mindc.InferenceActorSystem(model, 2, max_delay=0.01, **options) as actors:
        futures = [actors.submit(sample) for sample in samples]
    return np.stack([future.result() for future in futures])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlp")
    np.savez(folder / "w.npz", w1=W1, w2=W2)
    (folder / "mlp.mind").write_text("""
        fn main(x: Tensor<f32, [batch, 64]>) -> Tensor<f32, [batch, 23]> {
            tanh(x @ load("w.npz", "w1")) @ load("w.npz", "w2")
        }""")
    return folder


def save_onnx(path):
    import onnx.parser

    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        mlp (float[N, 64] x) => (float[N, 23] y) {
            a = MatMul(x, w1) b = Tanh(a) y = Gemm(b, w2)
        }""")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, [W1, W2], ["w1", "w2"]))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("front_end", ["open batch", "batch of 1", "kernel", "onnx"])
def test_all_four_give_a_sample_the_same_bits(folder, front_end):
    options = {}
    if front_end == "kernel":
        model, options = flow.kernel(lambda x: flow.tanh(x @ W1) @ W2), {"example": X[0]}
    elif front_end == "onnx":
        model = save_onnx(folder / "mlp.onnx")
    else:
        shapes = {"x": (1, 64)} if front_end == "batch of 1" else {}
        model = mindc.load(folder / "mlp.mind", shapes=shapes)
    extreme = mindc.ExtremeEngine(model, **options)
    expected = np.stack([extreme.infer(x) for x in X])
    np.testing.assert_allclose(expected, np.tanh(X.astype(float) @ W1) @ W2, atol=1e-5)
    assert bits(from_actors(model, X[:200], **options)) == bits(expected[:200])
    net = mindc.NeuralNet(model, **options)
    assert bits(net.predict(X[7])) == bits(expected[7])
    for threads in 1, 3:
        parallel = mindc.ParallelInferenceEngine(model, threads, **options)
        assert parallel.explain(X).startswith("split")
        for rows in 0, 1, 2, 700, 3001:
            assert bits(parallel.infer_batch(X[:rows])) == bits(expected[:rows])
            assert bits(net.predict(X[:rows])) == bits(expected[:rows])


@pytest.mark.parametrize(
    ("body", "result", "why"),
    [
        ("x - mean(x, axis=0)", "[n, 64]", "not provably independent"),
        ("x / f32(shape(x)[0])", "[n, 64]", "not provably independent"),
        ("x[::-1]", "[n, 64]", "not provably independent"),
        ("cumsum(x, axis=0)", "[n, 64]", "not provably independent"),
        ("x + randn(shape(x), seed=1)", "[n, 64]", "not provably independent"),
        ("transpose(x)", "[64, n]", "first axis"),
        ("assert(sum(x) < 1e9); x", "[n, 64]", "asserts"),
    ],
)
def test_a_batch_that_cannot_be_split_runs_whole(body, result, why):
    model = mindc.compile(f"fn main(x: Tensor<f32, [n, 64]>) -> Tensor<f32, {result}> {{ {body} }}")
    parallel = mindc.ParallelInferenceEngine(model, 2)
    assert parallel.explain(X).startswith("whole")
    assert why in parallel.explain(X)
    assert bits(parallel.infer_batch(X)) == bits(model(X))
    requests = X[:48].reshape(16, 3, 64)
    assert bits(from_actors(model, requests)) == bits(np.stack([model(x) for x in requests]))


SCALED = mindc.compile("""
    fn main(x: Tensor<f32, [n, 64]>, w: Tensor<f32, [64, 23]>, scale: Tensor<f32, [n, 1]>)
        -> (Tensor<f32, [n, 23]>, Tensor<i64, [n]>) { (scale * (x @ w), argmax(x, axis=1)) }""")


@given(st.integers(1, len(X)), st.integers(1, 5))
def test_any_split_of_several_inputs_equals_one_call(rows, threads):
    arguments = X[:rows], W2, X[:rows, :1]
    results = mindc.ParallelInferenceEngine(SCALED, threads).infer_batch(*arguments)
    assert list(map(bits, results)) == list(map(bits, SCALED(*arguments)))


def test_a_failed_batch_reports_its_first_bad_row_and_leaves_the_engine_usable():
    parallel = mindc.ParallelInferenceEngine(mindc.compile(LOOKUP), 3)
    indices = np.zeros(300_000, np.int32)
    assert parallel.explain(indices).startswith("split")
    indices[[120_000, 290_000]] = 77, 88
    with pytest.raises(IndexError, match="77"):
        parallel.infer_batch(indices)
    np.testing.assert_array_equal(parallel.infer_batch(indices % 3), 5 + indices % 3)


def test_state_is_carried_and_reset():
    model = mindc.compile("""
        fn main(h: Tensor<f32, [1, 64]>, x: Tensor<f32, [1, 64]>)
            -> (Tensor<f32, [1]>, Tensor<f32, [1, 64]>) {
            assert(x[0, 0] < 100.0);
            (max(h, axis=1), 0.5 * h + x)
        }""")
    engine = mindc.ExtremeEngine(model, example=(X[9], X[0]), state={"h": "output1"})
    for _ in range(2):
        state = X[9]
        for x in X[:5]:
            with pytest.raises(AssertionError):
                engine.infer(x + 200)
            assert float(engine.infer(x)[0]) == state.max()
            state = np.float32(0.5) * state + x
        assert bits(engine.state["h"]) == bits(state[None])
        engine.reset()
    with pytest.raises(mindc.Error, match=r"f32\[1\], so it cannot be carried"):
        mindc.ExtremeEngine(model, state={"h": "output0"})
    with pytest.raises(mindc.Error, match="its outputs are output0, output1"):
        mindc.ExtremeEngine(model, state={"h": "h"})


def test_infer_takes_any_layout_and_refuses_what_does_not_fit(folder):
    engine = mindc.ExtremeEngine(folder / "mlp.mind")
    expected = engine.infer(X[0])
    for same in X[0].tolist(), np.asfortranarray(X[:2])[0], flow.Bunch(X[0]), X[0].astype(">f4"):
        assert bits(engine.infer(same)) == bits(expected)
    out = np.empty((1, 23), np.float32)
    assert engine.infer(X[:1], out=out) is out
    assert bits(out[0]) == bits(expected)
    for bad in X[:2], X[0, :63], X[0].astype(float):
        with pytest.raises(ValueError, match=r"input x should be f32\[1, 64\], but is"):
            engine.infer(bad)
    out.flags.writeable = False
    for arguments, keywords in [((), {}), ((X[0],), {"out": out}), ((), {"x": X[0]})]:
        with pytest.raises(mindc.Error):
            engine.infer(*arguments, **keywords)


def test_classify_takes_logits_or_probabilities():
    logits = X[:50].astype(float)
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    for body in "x", "softmax(x)":
        net = mindc.NeuralNet(
            mindc.compile(f"fn main(x: Tensor<f32, [n, k]>) -> Tensor<f32, [n, k]> {{ {body} }}")
        )
        labels, confidences = net.classify(X[:50])
        np.testing.assert_array_equal(labels, logits.argmax(1))
        np.testing.assert_allclose(confidences, probabilities.max(1), rtol=1e-5)
        assert net.classify([-3, 1000, 1000]) == (1, 0.5)
        with pytest.raises(ValueError, match="two or more classes"):
            net.classify([0.3])


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def net_for(body, batch="n", **options):
    model = mindc.compile(f"fn main(x: Tensor<f32, [{batch}, 2]>) {{ {body} }}")
    return mindc.NeuralNet(model, **options)


# The first row looks like probabilities, whatever it is.
ROWS = np.float32([[0.25, 0.75], [3, 1]])
DIFFERENCE = "matmul(x, [[1.0, -1.0], [0.0, 2.0]])"


@pytest.mark.parametrize("batch", ["n", 1])
@pytest.mark.parametrize(
    ("body", "probabilities"),
    [
        ("matmul(x, eye(2)) + [0.0, 0.0]", softmax(ROWS)),
        (f"relu({DIFFERENCE} + [0.0, -0.5])", softmax(np.array([[0.25, 0.75], [3, 0]]))),
        (DIFFERENCE, softmax(np.array([[0.25, 1.25], [3, -1]]))),
        ("log_softmax(x)", softmax(ROWS)),
        ("exp(log_softmax(x))", softmax(ROWS)),
        ("softmax(x as f16)", softmax(ROWS)),
        ("transpose(softmax(transpose(x), axis=0))", softmax(ROWS)),
        ("if x[0, 0] < 9.0 { softmax(x) } else { softmax(-x) }", softmax(ROWS)),
        ("x / sum(x, axis=1, keepdims=true)", ROWS / ROWS.sum(1, keepdims=True)),
        ("sigmoid(x)", 1 / (1 + np.exp(-ROWS))),
    ],
)
def test_classify_takes_one_reading_from_the_graph(body, probabilities, batch):
    net = net_for(body, batch)
    np.testing.assert_allclose(net.classify(ROWS).confidence, probabilities.max(1), rtol=1e-3)
    for each in net, net_for(body, batch):
        label, confidence = each.classify(ROWS[0])
        assert label == 1 and confidence == pytest.approx(probabilities[0, 1], rel=1e-3)


@pytest.mark.parametrize(
    ("body", "scores"),
    [
        ("x", ROWS[0]),
        ("matmul(x, [[0.5, 0.5], [0.0, 1.0]])", np.array([0.125, 0.875])),
        ("(softmax(x) + softmax(2.0 * x)) / 2.0", (softmax(ROWS[0]) + softmax(2 * ROWS[0])) / 2),
        ("(softmax(x) * 4.0) as u8 as f32 / 4.0", np.array([0.25, 0.5])),
    ],
)
def test_classify_asks_where_the_graph_cannot_show_the_reading(body, scores):
    with pytest.raises(mindc.Error, match="logits or probabilities"):
        net_for(body).classify(ROWS[0])
    for reading, expected in ("probabilities", scores), ("logits", softmax(scores)):
        assert net_for(body, scores=reading).classify(ROWS[0]) == (1, pytest.approx(expected[1]))


def test_classify_checks_a_stated_reading():
    with pytest.raises(mindc.Error, match="row 1 has one that is not between 0 and 1"):
        net_for("x", scores="probabilities").classify(ROWS)
    with pytest.raises(ValueError, match="logits"):
        net_for("x", scores="odds")


def test_a_bad_request_fails_alone():
    model = mindc.compile(LOOKUP)
    good = np.int32([1])
    with mindc.InferenceActorSystem(model, 1, max_delay=60) as actors:
        bad = [[3], np.float32([1]), np.int32([[[1]]]), [0.5]]
        futures = [actors.submit(x) for wrong in bad for x in (good, wrong, [0, 2])]
    for first, wrong, last in zip(futures[::3], futures[1::3], futures[2::3], strict=True):
        assert (first.result().tolist(), last.result().tolist()) == ([6], [5, 7])
        assert isinstance(wrong.exception(), mindc.Error)
    assert isinstance(futures[1].exception(), IndexError)
    with pytest.raises(mindc.ShutdownError):
        actors.submit(good)
    assert actors.statistics()[:4] == (11, 8, 3, 1)


def test_slow_callbacks_push_back_on_callers():
    release = threading.Event()
    with mindc.InferenceActorSystem(mindc.compile(LOOKUP), 1, mailbox_capacity=8) as actors:
        futures = [actors.submit([0], callback=lambda _: release.wait())]
        try:
            with pytest.raises(mindc.MailboxFullError):
                futures.extend(actors.submit([1], timeout=0.06) for _ in range(10_000))
        finally:
            release.set()
    assert all(future.done() for future in futures)
    assert actors.statistics()[:4] == (len(futures), len(futures), 0, 1)


def test_asyncio_waits_for_room():
    async def ask_all():
        with mindc.InferenceActorSystem(mindc.compile(LOOKUP), 1, mailbox_capacity=4) as actors:
            asked = (actors.infer_async([i % 4]) for i in range(40))
            return await asyncio.gather(*asked, return_exceptions=True)

    answers = asyncio.run(ask_all())
    assert [answer.tolist() for answer in answers[:3]] == [[5], [6], [7]]
    assert [isinstance(answer, IndexError) for answer in answers] == [i % 4 == 3 for i in range(40)]


def test_a_fork_is_refused_and_the_exit_drains():
    script = f"""
import os, sys, mindc
actors = mindc.InferenceActorSystem(mindc.compile({LOOKUP!r}), max_delay=600)
if os.fork() == 0:
    try:
        actors.submit([0])
    except mindc.ShutdownError as error:
        print("fork" in str(error))
    sys.exit()
os.wait()
actors.submit([2], callback=lambda future: print(future.result().tolist()))
"""
    ran = execute(sys.executable, "-c", script, env={"PYTHONPATH": ":".join(sys.path)})
    assert ran.stdout.split() == ["True", "[7]"]
