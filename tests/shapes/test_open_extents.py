"""One compilation serves many shapes, with the bits of a compilation for each."""

import ctypes
import pickle

import mindc
import numpy as np
import pytest
from conftest import execute, mind_error, mind_output
from conftest import mindc as command
from mindc import flow, nn

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype("f4")


def bits(results):
    return [(np.shape(x), np.asarray(x).tobytes()) for x in flow.tree_leaves(results)]


def is_symbolic(function):
    """Whether the latest call ran a graph with a symbol in a parameter's shape."""
    heading = str(function._entries()[0].executable.graph()).splitlines()[0]
    return any(part.strip("0123456789, ") for part in _bracketed(heading))


def _bracketed(text):
    return [piece.partition("]")[0] for piece in text.split("[")[1:]]


# Each has a flag for whether it needs no extent's value.
PROGRAMS = [
    ("sum(x, axis=0) / n", True),
    ("x * (1.0 / n) + (n as f32)", True),
    ("x[1..] - x[..n - 1]", True),
    ("reshape(x, [2 * n, 2])[n..]", True),
    ("concat([x, x[..n / 2]]) * arange(n + n / 2)[.., None]", True),
    ("{ let mut s = x[0]; for i in 1..n { s = s * 0.5 + x[i] }; s }", True),
    ("grad(|y| sum(softmax(y @ y.T) * tril(ones([n, n]))))(x)", True),
    ("vmap(|row| cumsum(row, 0) * len(x))(x)", True),
    ("(x.shape, [n, 1] * 2, -n % 3)", True),
    ("if n > 6 { x * 2.0 } else { x[0] }", True),
    ("pad(x, [[n, 1], [0, 0]]) + linspace(0.0, 1.0, 2 * n + 1)[.., None]", True),
    ("abs(x) ** n", False),
    ("abs(x) ** (2.0 / n)", False),
    ("x * (1 << n) as f32", False),
]


@pytest.mark.parametrize(("body", "stays_open"), PROGRAMS)
def test_a_program_gives_the_bits_of_a_static_compilation(body, stays_open):
    source = f"fn main(x: Tensor<f32, [n, 4]>) {{ {body} }}"
    model = mindc.compile(source)
    stored = pickle.loads(pickle.dumps(model))
    for rows in 3, 5, 2, 4, 1, 9, 8, 7:
        x = normal(rows, 4)
        expected = bits(mindc.compile(source)(x))
        assert bits(model(x)) == bits(stored(x)) == expected, rows
    assert is_symbolic(model) == stays_open


VIEWS = [
    lambda x: x[1:] - x[:-1],
    lambda x: x[::-2, 1:3].T.reshape(-1),
    lambda x: flow.broadcast_to(x[:, None], (len(x), 3, 4)).ravel(),
    lambda x: flow.pad(x, ((1, 2), (0, 0)))[:-2] * 2,
    lambda x: flow.flip(x, 0).cumsum(0) / x.std(0).sum().clip(1, 2),
]
FUNCTIONS = [
    (lambda x: x.sum(0) / len(x), True),
    (lambda x: x * (1.0 / x.shape[0]) + x.size, True),
    (lambda x: x.reshape(2 * x.shape[0], 2)[x.shape[0] :], True),
    (lambda x: x[len(x) - 1] + x[: len(x) // 2].sum(), True),
    (lambda x: flow.arange(len(x))[:, None].astype("f4") * x + flow.zeros(x.shape), True),
    (lambda x: x * 2 if x.shape[0] > 6 else x[0], True),
    (lambda x: flow.scan(lambda s, row: (s * 0.5 + row, s), x[0], x), True),
    (flow.grad(lambda x: flow.attention(x, x, x, causal=True).var()), True),
    (flow.vmap(lambda row: row.cumsum()), True),
    (lambda x: (x.shape, x + 1), True),
    (lambda x: sum(row * i for i, row in enumerate(x)), False),
    (lambda x: x + np.arange(len(x), dtype="f4")[:, None], False),
    (lambda x: abs(x) ** (2 / len(x)), False),
    (lambda x: x * int(str(x.shape[0])), False),
]


@pytest.mark.parametrize(("function", "stays_open"), FUNCTIONS)
def test_a_kernel_gives_the_bits_of_a_trace_for_one_shape(function, stays_open):
    kernel = flow.kernel(function)
    for rows in 3, 5, 2, 4, 1, 9, 8, 7:
        x = normal(rows, 4)
        assert bits(kernel(x)) == bits(flow.kernel(function)(x)), rows
    assert is_symbolic(kernel) == stays_open


def test_a_new_length_is_not_traced_again(capsys):
    @flow.kernel
    def function(x, y):
        print("traced")
        return (x @ y).mean(1)

    for length in range(2, 60):
        x, y = normal(length, 3), normal(3, 70 - length)
        np.testing.assert_allclose(function(x, y), (x @ y).mean(1), atol=1e-5)
    assert capsys.readouterr().out.count("traced") == 2
    with pytest.raises(ValueError, match=r"\[5, 4\] and \[3, 6\]"):
        function(normal(5, 4), normal(3, 6))


def test_extents_that_were_equal_may_part():
    model = mindc.compile("fn main(x: Tensor<f32, [a]>, y: Tensor<f32, [b]>) { concat([x, y]) }")
    for function in model, flow.kernel(lambda x, y: flow.concat([x, y])):
        for sizes in (2, 2), (3, 3), (4, 4), (4, 5), (0, 6), (7, 1), (2, 9):
            x, y = map(normal, sizes)
            np.testing.assert_array_equal(function(x, y), np.concatenate([x, y]))


def test_training_on_many_lengths_gives_the_bits_of_a_new_step_for_each():
    class Tagger(nn.Module):
        def __init__(self):
            self.lstm, self.head = nn.LSTM(3, 8), nn.Linear(8, 2)

        def forward(self, x):
            return self.head(self.lstm(x)[0][:, -1])

    def trained(keeps_step):
        flow.seed(1)
        model = Tagger()
        optimizer = nn.Adam(model, 0.01)
        step = nn.TrainStep(model, nn.cross_entropy, optimizer)
        for length in 4, 9, 6, 11, 3:
            step = step if keeps_step else nn.TrainStep(model, nn.cross_entropy, optimizer)
            step(np.random.default_rng(length).random((2, length, 3), "f4"), np.array([0, 1]))
        assert is_symbolic(step._compute) == keeps_step
        return model.digest()

    assert trained(True) == trained(False)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("zeros([1104]) + zeros([3]) + sum(x)", "[1104] and [3]"),
        ("zeros([22080]) + zeros([3]) + sum(x)", "[22080] and [3]"),
        ("concat([x, x]) @ y", "[2 * n, 4] and [m, 3]"),
        ("x + y[.., 0..1]", "[n, 4] and [m, 1]"),
    ],
)
def test_a_check_finds_mistakes_and_names_the_symbols(body, message):
    source = f"fn main(x: Tensor<f32, [n, 4]>, y: Tensor<f32, [m, 3]>) {{ {body} }}"
    assert message in mind_error(source, command="check")


def test_inspect_shows_the_symbols():
    source = "fn main(x: Tensor<f32, [n, m]>) { concat([x, x[..1]]).T }"
    assert "f32[m, min(n, 1) + n]" in mind_output(source, command="inspect").stdout


TWO_AXES = "fn main(x: Tensor<f32, [batch, length]>) { cumsum(x, 1) }"


@pytest.mark.parametrize("shapes", [{"batch": 1}, {"x": (1, None)}, {"x": (1, "length")}])
def test_one_axis_is_fixed_and_the_other_stays_open(shapes):
    model = mindc.compile(TWO_AXES, shapes=shapes)
    assert model.inputs[0].shape == (1, "length")
    assert model(np.ones((1, 3), "f4")).tolist() == [[1, 2, 3]]
    with pytest.raises(mindc.Error, match=r"should be f32\[1, length\]"):
        model(np.ones((2, 3), "f4"))


def test_a_built_model_holds_no_source_and_keeps_an_axis_open(tmp_path):
    (tmp_path / "m.mind").write_text(TWO_AXES)
    command("build", "m.mind", "--shape=batch=1", "-o", "m", cwd=tmp_path)
    assert TWO_AXES.encode() not in (tmp_path / "m").read_bytes()
    assert "[[1, 3, 6]]" in execute(tmp_path / "m", "--input=[[1,2,3]]").stdout
    assert "f32[1, length]" in execute(tmp_path / "m", "--input=[[1],[2]]", status=1).stderr


def test_a_library_takes_an_extent_for_each_axis(tmp_path):
    (tmp_path / "m.mind").write_text(TWO_AXES)
    command("m.mind", "--emit=shared", "-o", "libm2.so", cwd=tmp_path)
    assert "M2_AXIS_LENGTH" in (tmp_path / "m2.h").read_text()
    if "san." in execute("readelf", "-d", tmp_path / "libm2.so").stdout:
        pytest.skip("built with a sanitizer")
    library, engine = ctypes.CDLL(tmp_path / "libm2.so"), ctypes.c_void_p()
    assert (
        library.m2_engine_create_with((ctypes.c_int64 * 2)(2, 8), 1, 1, ctypes.byref(engine)) == 0
    )
    for length in 8, 3, 1:
        x, y = normal(2, length), np.empty((2, length), "f4")
        assert library.m2_engine_set_block(engine, ctypes.c_int64(length)) == 0
        addresses = (ctypes.byref(ctypes.c_void_p(array.ctypes.data)) for array in (x, y))
        assert library.m2_engine_run(engine, *addresses) == 0
        np.testing.assert_array_equal(y, x.cumsum(1))
    assert library.m2_engine_set_block(engine, ctypes.c_int64(9)) != 0
    library.m2_engine_free(engine)


class Recurrent(nn.Module):
    def __init__(self):
        self.gru = nn.GRU(4, 6)

    def forward(self, x):
        return self.gru(x)[0].mean(1)


@pytest.mark.parametrize(
    ("make", "axes"),
    [
        (lambda: nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.LayerNorm(8)), ("batch", None, 4)),
        (
            lambda: nn.Sequential(nn.Conv2D(4, 3, 1), nn.BatchNorm(3), nn.Flatten()),
            ("b", "h", 5, 4),
        ),
        (lambda: nn.Sequential(nn.MultiHeadAttention(4, 2)), ("batch", "length", 4)),
        (Recurrent, ("batch", "length", 4)),
    ],
)
def test_a_module_is_built_with_open_axes(make, axes, tmp_path):
    def example(*extents):
        given = iter(extents)
        return normal(*[n if isinstance(n, int) else next(given) for n in axes])

    module = make().eval()
    model = pickle.loads(pickle.dumps(module.export(example(1, 3), shapes={"x": axes})))
    for extents in (1, 1), (2, 7), (5, 2), (1, 6):
        x = example(*extents)
        assert bits(model(x)) == bits(module.compile()(x))
    module.build(tmp_path / "built", x, shapes={"x": axes})
    assert f"x: f32[{axes[0]}, " in command("inspect", tmp_path / "built").stdout


def test_a_kernel_that_needs_an_open_extent_is_refused():
    with pytest.raises(mindc.Error, match="needs the value of rows"):
        flow.kernel(lambda x: sum(x)).export(normal(3, 2), shapes={"x": ("rows", 2)})
    with pytest.raises(mindc.Error, match="the inputs are: x"):
        flow.kernel(lambda x: x + 1).export(normal(3, 2), shapes={"y": ("rows", 2)})


def test_a_model_inside_a_kernel_stays_open():
    model = mindc.compile("fn main(x: Tensor<f32, [n, 4]>) { x[1..] * n }")
    slope = flow.grad(lambda x: model(flow.concat([x, x])).sum())
    for rows in 2, 3, 6:
        expected = np.full((rows, 4), 4.0 * rows)
        expected[0] /= 2
        np.testing.assert_array_equal(slope(normal(rows, 4)), expected)
    assert is_symbolic(slope)


@pytest.mark.parametrize("function", [f for f, stays_open in FUNCTIONS if stays_open][:5] + VIEWS)
def test_an_exported_model_takes_one_row_too(function):
    model = flow.kernel(lambda x: function(x)).export(normal(6, 4), shapes={"x": ("n", 4)})
    for rows in 1, 2, 7:
        x = normal(rows, 4)
        assert bits(model(x)) == bits(function(flow.Bunch(x)))
