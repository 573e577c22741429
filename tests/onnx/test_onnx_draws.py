"""The random operators: a new draw in each call, and the same sequence in each run."""

import pickle

import mindc
import numpy as np
import pytest
from mindc import flow
from onnx_building import graph, model, node

ZEROS = np.zeros((200, 100), "f4")


def load(nodes, outputs="y", weights=None, inputs=None, **options):
    proto = model(nodes, inputs or {"x": ("f4", ["n", 100])}, outputs, weights)
    return mindc.load(proto.SerializeToString(), **options)


def noise(**options):
    return load([node("RandomNormalLike", "x")], **options)


def draws(call, count=3):
    return [np.array(call(ZEROS)).tobytes() for _ in range(count)]


@pytest.mark.parametrize(
    ("made", "mean", "deviation"),
    [
        (node("RandomNormalLike", "x", mean=3.0, scale=2.0), 3, 2),
        (node("RandomNormal", "", shape=[200, 100], dtype=11), 0, 1),
        (node("RandomUniformLike", "x", low=-1.0, high=5.0, dtype=10), 2, 3**0.5),
        (node("RandomUniform", "", shape=[200, 100]), 0.5, 12**-0.5),
        (node("Bernoulli", "fifth"), 0.2, 0.4),
        (node("Dropout", "fifth half yes"), 0.2, 0.2),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_distributions(made, mean, deviation):
    weights = {"fifth": ZEROS + 0.2, "half": np.float32(0.5), "yes": np.array(True)}
    drawn = load([made], weights=weights)
    y = np.asarray(drawn(ZEROS), "f8")
    assert y.shape == ZEROS.shape
    assert (y.mean(), y.std()) == pytest.approx((mean, deviation), abs=0.03 * deviation)
    assert len(set(draws(drawn))) == 3


def test_multinomial():
    chances = np.float32([[0.1, 0, 0.6, 0.3, 0], [0, 0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances) + 50
    y = np.asarray(
        load([node("Multinomial", "x", sample_size=20_000)], inputs={"x": logits})(logits)
    )
    shares = np.array([np.bincount(row, minlength=5) / len(row) for row in y])
    np.testing.assert_allclose(shares, chances, atol=0.01)
    assert not shares[chances == 0].any()


def test_every_way_to_call_gives_the_same_sequence():
    expected = draws(noise())
    engines = [
        mindc.ExtremeEngine(noise(shapes={"n": 200})).infer,
        mindc.NeuralNet(noise()).predict,
        mindc.ParallelInferenceEngine(noise()).infer_batch,
    ]
    for call in (
        noise(num_threads=1, opt_level=0),
        noise().session(),
        pickle.loads(pickle.dumps(noise())),
        *engines,
    ):
        assert draws(call) == expected


def test_seeds():
    drawn = noise()
    first = draws(drawn)
    drawn.seed(1)
    assert not set(draws(drawn)) & set(first)
    drawn.seed(0)
    assert draws(drawn) == first
    nodes = [
        node("RandomNormalLike", "x", name, **({"seed": seed} if seed else {}))
        for name, seed in zip("abcde", [1.0, 1.0, 2.0, 0, 0], strict=True)
    ]
    a, b, *others = (np.asarray(y).tobytes() for y in load(nodes, "a b c d e")(ZEROS))
    assert a == b
    assert len({a, *others}) == 4


def test_each_trip_of_a_loop_draws_anew():
    draw = node("RandomUniform", "", "r", shape=[4])
    looped = graph(
        [draw, node("Identity", "go", "more")], {"i": ("i8", []), "go": ("?", [])}, "more r"
    )
    scanned = graph([draw], {"row": ("f4", [100])}, "r")
    nodes = [
        node("Loop", "count _", "a", body=looped),
        node("Scan", "x", "b", body=scanned, num_scan_inputs=1),
    ]
    rows = np.concatenate(load(nodes, "a b", {"count": np.int64(50)})(ZEROS))
    assert len(np.unique(rows, axis=0)) == 250


def test_a_kernel_that_calls_the_model_draws_anew():
    drawn = noise()
    assert len(set(draws(flow.kernel(lambda x: drawn(x) + x)))) == 3


def test_beside_other_state():
    nodes = [node("RandomUniformLike", "x", "r"), node("Add", "total r", "next")]
    drawn = load(nodes, "next r", inputs={"total": ZEROS, "x": ZEROS}, state={"total": "next"})
    session = drawn.session()
    first, second = np.array(session(ZEROS)), np.array(session(ZEROS))
    np.testing.assert_array_equal(session.state_dict()["total"], first + second)
    assert draws(drawn, 2) == [first.tobytes(), second.tobytes()]
