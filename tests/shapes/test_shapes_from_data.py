"""Shapes that depend on data, in the middle of a graph and from each front end."""

import pickle

import mindc
import numpy as np
import pytest
from conftest import execute, mind_error, run_mind
from conftest import mindc as command
from mindc import flow

RANDOM = np.random.default_rng(0)


def samples():
    """Of several shapes, in which none, one, some or all of the elements are positive."""
    for rows in 4, 4, 7, 1, 0, 9, 4:
        x = RANDOM.integers(-4, 5, (rows, 3)).astype("f4")
        lone = -np.ones_like(x)
        lone.flat[:1] = 2
        yield from (x, -abs(x), abs(x) + 1, lone)


def masked_update(x):
    y = x.copy()
    y[x > 0] = y[x > 0] * 2 + x[x > 0].sum()
    y[y < 0] += 1
    return y


FUNCTIONS = [
    lambda x: x[x > 0],
    lambda x: x[x[:, 0] > 0] @ x.T,
    lambda x: x[x > 0][:, None] * x[x < 0],
    lambda x: (y := x[x > 0])[y > 2].cumsum(),
    lambda x: np.nonzero(x > 0),
    lambda x: np.where(x > 0)[1] + len(x[x > 0]),
    lambda x: np.argwhere(x),
    lambda x: np.unique(x, return_index=True, return_inverse=True, return_counts=True),
    lambda x: np.unique(np.sign(x), axis=0),
    lambda x: x[x > 0].max() if x[x > 0].size else x.sum(),
    lambda x: sum(value for value in x[x > 3]) + x,
    masked_update,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_kernel_gives_what_numpy_does(function):
    kernel = flow.kernel(function)
    for x in samples():
        for actual, expected in zip(*map(flow.tree_leaves, (kernel(x), function(x))), strict=True):
            np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def test_a_new_count_is_not_traced_again(capsys):
    @flow.kernel
    def function(x):
        print("traced")
        return x[x > 0].sum() / (1 + len(x[x > 0]))

    for count in range(2, 40):
        assert function(np.float32(np.arange(50) < count)) == np.float32(count) / (1 + count)
    assert capsys.readouterr().out.count("traced") == 1


def test_the_gradient_reaches_what_was_selected():
    source = "fn main(x: Tensor<f32, [n, 3]>) { grad(|y| sum(square(y[y > 0.0])))(x) }"
    model = mindc.compile(source)
    selected = mindc.compile("fn main(x: Tensor<f32, [n, 3]>) { x[x > 0.0] }")
    slopes = [
        model,
        pickle.loads(pickle.dumps(model)),
        flow.grad(lambda x: (x[x > 0] ** 2).sum()),
        flow.grad(lambda x: (selected(x) ** 2).sum()),
        lambda x: flow.vjp(lambda y: y[y > 0], x)[1](2 * x[x > 0])[0],
    ]
    for x in samples():
        for slope in slopes:
            np.testing.assert_array_equal(slope(x), 2 * np.maximum(x, 0))


def test_a_million_elements():
    x = RANDOM.integers(0, 5000, 1_000_000)
    np.testing.assert_array_equal(flow.unique(x), np.unique(x))
    np.testing.assert_array_equal(flow.flatnonzero(x < 100), np.flatnonzero(x < 100))


def test_a_branch_on_a_count_prints_once(capsys):
    model = mindc.compile("""fn main(x: Tensor<f32, [n]>) {
        print("start");
        let kept = x[x > 0.0];
        if len(kept) > 1 { kept } else { x }
    }""")
    for x, expected in ([1, 2, -1], [1, 2]), ([1, -2, -1], [1, -2, -1]), ([3, 4, 5], [3, 4, 5]):
        assert model(np.float32(x)).tolist() == expected
    assert capsys.readouterr().out == "start\n" * 3


def test_the_command_line_and_a_built_executable(tmp_path):
    source = "fn main(x: Tensor<f32, [n]>) { x[x > 1.0] * 2.0 }"
    assert run_mind(source, {"x": [1, 2, 3]}).tolist() == [4, 6]
    (tmp_path / "m.mind").write_text(source)
    command("build", "m.mind", "-o", "m", cwd=tmp_path)
    assert "[10]" in execute(tmp_path / "m", "--input=[0,5]").stdout
    assert "depends on data" in command("m.mind", "--emit=shared", cwd=tmp_path, status=1).stderr


def test_engines_take_them_where_they_can():
    model = mindc.compile("fn main(x: Tensor<f32, [n, 3]>) { x[x[.., 0] > 0.0] }")
    x = np.float32(RANDOM.integers(-4, 5, (500, 3)))
    engines = mindc.ParallelInferenceEngine(model, 2).infer_batch, mindc.NeuralNet(model).predict
    for run in (*engines, model.session()):
        np.testing.assert_array_equal(run(x), x[x[:, 0] > 0])
    with pytest.raises(mindc.Error, match="depends on data"):
        mindc.ExtremeEngine(model)


def test_inside_a_loop_it_is_refused():
    source = (
        "fn main(x: Tensor<f32, [3]>) { let mut s = 0.0; for i in 0..9 { s += sum(x[x > s]) }; s }"
    )
    assert "test.mind:1:" in mind_error(source, command="check")
    with pytest.raises(mindc.TracingError, match="depends on data"):
        flow.vmap(lambda row: row[row > 0][0])(np.ones((2, 3), "f4"))
