"""State that a model declares, and the sessions that hold it."""

import itertools
import pickle

import mindc
import numpy as np
import pytest
from conftest import mind_error, mind_output
from mindc import flow, nn

RANDOM = np.random.default_rng(0)

WAVENET = """
fn layer(x, dilation, seed) {
    state past = zeros([dilation, 4]);
    let all = concat([past, x]);
    past = all[len(x)..];
    x + tanh(all[..len(x)] @ randn([4, 4], seed=seed) + x @ randn([4, 4], seed=seed + 100)) * 0.3
}

fn main(x: Tensor<f32, [samples, 4]>) {
    let mut y = x;
    for (i, dilation) in enumerate([1, 2, 4, 8, 16, 32, 64, 128, 256, 512]) {
        y = layer(layer(y, dilation, 2 * i), dilation, 2 * i + 1);
    }
    y
}
"""


@pytest.mark.parametrize("most", [None, 64])
def test_streamed_output_has_the_bits_of_the_whole_signal(most):
    model = pickle.loads(pickle.dumps(mindc.compile(WAVENET)))
    assert len(model.states) == 20
    cuts = np.cumsum([0, 1, 64, *RANDOM.integers(1, 65, 40)])
    signal = RANDOM.standard_normal((cuts[-1], 4)).astype("f4")
    session = model.session(max_block=most)
    for _ in range(2):
        blocks = [session(signal[a:b]) for a, b in itertools.pairwise(cuts)]
        assert np.concatenate(blocks).tobytes() == model(signal).tobytes()
        session.reset()


COUNTER = """
state calls = 0;
state total = [10.0, 20.0];
fn add(x) { total += x; }
fn main(x: Tensor<f32, [2]>, repeats: i32) {
    calls += 1;
    if repeats < 0 { return total * 0.0; }
    for i in 0..repeats { add(x); }
    total + calls as f32
}
"""


def test_state_goes_through_functions_loops_and_returns():
    model = mindc.compile(COUNTER)
    first, second = model.session(), model.session()
    assert first([1, 2], 3).tolist() == [14, 27]
    assert first([1, 2], -1).tolist() == [0, 0]
    assert first([1, 1], 1).tolist() == [17, 30]
    assert second([0, 0], 0).tolist() == model([0, 0], 0).tolist() == [11, 21]
    second.load_state_dict(first.state_dict())
    assert second([0, 0], 0).tolist() == [18, 31]
    engine = mindc.ExtremeEngine(model)
    assert [engine.infer([1, 1], 1).tolist() for _ in range(2)] == [[12, 22], [14, 24]]
    assert "total: f32[2]" in mind_output(COUNTER, command="inspect").stdout
    with pytest.raises(mindc.Error, match=r"should be f32\[2\]"):
        second.load_state_dict({"total": np.zeros(3, "f4")})


def test_state_may_follow_an_open_batch():
    model = mindc.compile("fn main(x: Tensor<f32, [b, 2]>) { state h = zeros([b, 2]); h += x; h }")
    for stored in model, pickle.loads(pickle.dumps(model)):
        session = stored.session()
        for rows in 3, 5:
            x = np.ones((rows, 2), "f4")
            assert [session(x).sum().item() for _ in range(3)] == [2 * rows, 4 * rows, 6 * rows]
            with pytest.raises(mindc.Error, match="b is"):
                session(x[1:])
            session.reset()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("state h = x; h", "known at compile time"),
        ("state h = zeros([2]); h = concat([h, x]); x", "starts as f32[2], but ends as f32[4]"),
        ("for i in 0..3 { state h = 0.0; }; x", "cannot be declared inside"),
        ("state h = 0.0; vmap(|y| { h = y; y })(x)", "cannot change inside a `vmap`"),
    ],
)
def test_mistakes(body, message):
    assert message in mind_error(f"fn main(x: Tensor<f32, [2]>) {{ {body} }}", command="check")


def test_state_is_still_a_name():
    assert mindc.compile("let mut state = 1; state = state + 1; state")().item() == 2


class Smoother(nn.Module):
    def __init__(self):
        self.mix = nn.Linear(3, 3)
        self.register_buffer("last", flow.ones((2, 3)))
        self.register_buffer("count", flow.zeros(()))
        self.register_buffer("gain", flow.full((), 2.0))

    def forward(self, x):
        both = flow.concat([self.last, x])
        self.last = both[-2:]
        self.count += len(x)
        return self.mix(both[:-2] + x) * self.gain


def test_the_buffers_that_a_module_changes_are_its_state():
    module, signal = Smoother(), RANDOM.standard_normal((20, 3)).astype("f4")
    before = module.digest()
    model = module.export(signal[:4], shapes={"x": ("samples", 3)})
    assert module.digest() == before
    assert sorted(state.name for state in model.states) == ["count", "last"]
    session = pickle.loads(pickle.dumps(model)).session(max_block=8)
    blocks = [session(signal[a:b]) for a, b in itertools.pairwise([0, 1, 9, 12, 20])]
    assert np.concatenate(blocks).tobytes() == module(flow.Bunch(signal)).tobytes()
    assert session.state_dict()["count"].item() == 20


def test_writing_one_row_of_a_cache_touches_one_row():
    @flow.kernel
    def write(cache, position, row):
        cache[position] = row

    cache = np.zeros((1000, 8), "f4")
    write(cache, 5, np.ones(8, "f4"))
    assert cache.sum() == cache[5].sum() == 8
    assert "scatter" in write.plan() and "copy" not in write.plan()
