"""Axes, nesting and effects. The harness in tests/ops checks vmap of every op."""

import numpy as np
from conftest import ROOT, mind_error, mind_output, run_mind

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def test_axes():
    source = """fn main(x: Tensor<f32, [2, 3, 4]>) {
        (vmap(|r| sum(r, 0), in_axes=1)(x), vmap(|r| r, in_axes=-1, out_axes=1)(x),
         vmap(|r, s| r + s, in_axes=(0, None))(x, x[0]))
    }"""
    sums, moved, shared = run_mind(source, {"x": X})
    np.testing.assert_array_equal(sums, X.sum(0))
    np.testing.assert_array_equal(moved, X.transpose(0, 2, 1))
    np.testing.assert_array_equal(shared, X + X[0])


def test_the_example_in_the_docs():
    source = (ROOT / "docs/reference/autodiff.md").read_text().split("```")[1]
    source = source.removeprefix("mind")
    w, xs = np.float32([0.5, -1, 2]), X[0].T / 8
    expected = xs / np.cosh(w * xs) ** 2
    np.testing.assert_allclose(run_mind(source, {"w": w, "xs": xs.copy()}), expected, atol=1e-6)


def test_nesting():
    source = "fn main(x: Tensor<f32, [3, 4]>) { vmap(|p| vmap(|q| dot(p, q))(x))(x) }"
    np.testing.assert_array_equal(run_mind(source, {"x": X[0]}), X[0] @ X[0].T)


def test_rows_that_do_not_get_there_fail_no_check():
    source = """fn main(table: Tensor<f32, [4]>, at: Tensor<i64, [n]>, far: i64) {
        vmap(|i| {
            let mut total = 0.0;
            if i < 4 { assert i != 9, "nine"; total = table[i]; }
            if i > 50 { total = table[far]; }
            let mut j = i;
            while j < 4 { total += table[j]; j += 1; }
            total
        })(at)
    }"""
    inputs = {"table": [1, 2, 4, 8], "at": np.array([3, 9, 0]), "far": 77}
    assert list(run_mind(source, inputs, "--debug")) == [16, 0, 16]
    assert "E6001" in mind_error(source, inputs | {"at": np.array([3, -9])}, "--debug")
    assert "E6001" in mind_error(source, inputs | {"at": np.array([3, 51])}, "--debug")


def test_an_assert_sees_every_row():
    source = 'fn main(x: Tensor<f32, [3]>) { vmap(|r| { assert r > 0.0, "not positive"; r })(x) }'
    assert list(run_mind(source, {"x": [1, 2, 3]})) == [1, 2, 3]
    assert "not positive" in mind_error(source, {"x": [1, 2, -3]})


def test_each_row_that_gets_there_prints():
    source = (
        'fn main(x: Tensor<i32, [4]>) { vmap(|r| { if r % 2 == 1 { print("odd", r); } r })(x) }'
    )
    lines = mind_output(source, {"x": [1, 2, 5, 8]}).stdout.splitlines()
    assert [line for line in lines if "odd" in line] == ["odd 1", "odd 5"]


def test_the_batches_must_agree():
    source = "fn main(x: Tensor<f32, [2]>, y: Tensor<f32, [3]>) { vmap(|p, q| p + q)(x, y) }"
    message = mind_error(source, command="check")
    assert "E3003" in message and "[2] and [3]" in message
