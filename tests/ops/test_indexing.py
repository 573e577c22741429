"""Random subscripts against NumPy: reading, assigning and the gradients of both."""

import numpy as np
import pytest
from conftest import mind_error
from hypothesis import given
from hypothesis import strategies as st
from ops.harness import run_both_levels, type_of


@st.composite
def subscripts(draw):
    """A shape, then a subscript as source text and as NumPy's, and the inputs that it names."""
    shape = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    words, parts, inputs = [], [], {}
    for extent in shape[: draw(st.integers(1, len(shape)))]:
        if draw(st.integers(0, 5)) == 0:
            words.append("None")
            parts.append(None)
        position = st.integers(-extent, extent - 1)
        kind = draw(st.sampled_from(["number", "slice", "slice", "tensor", "tensor"]))
        if kind == "number":
            parts.append(draw(position))
            words.append(str(parts[-1]))
        elif kind == "slice":
            end = st.none() | st.integers(-6, 6)
            terms = draw(end), draw(end), draw(st.sampled_from([None, 1, 2, -1, -3]))
            parts.append(slice(*terms))
            words.append(":".join("" if term is None else str(term) for term in terms))
        else:
            size = draw(st.sampled_from([(), (3,), (2, 1), (2, 3)]))
            count = int(np.prod(size))
            values = draw(st.lists(position, min_size=count, max_size=count))
            words.append(f"i{len(inputs)}")
            inputs[words[-1]] = np.array(values, np.int32).reshape(size)
            parts.append(inputs[words[-1]])
    return shape, ", ".join(words), tuple(parts), inputs


@given(subscripts())
def test_subscripts_follow_numpy(subscript):
    shape, text, parts, inputs = subscript
    x = np.arange(1.0, np.prod(shape) + 1).reshape(shape)
    picked = np.asarray(x[parts])
    v = np.asarray(-np.arange(1.0, picked.size + 1).reshape(picked.shape))
    inputs = inputs | {"x": x, "v": v}
    params = ", ".join(f"{name}: {type_of(value)}" for name, value in inputs.items())
    read, written, read_gradient, table_gradient, value_gradient = run_both_levels(
        f"""fn main({params}) {{
            let put = |x, v| {{ let mut y = x; y[{text}] = v; y }};
            (x[{text}], put(x, v), grad(|t| sum(t[{text}] * v))(x),
             grad(|t| sum(put(t, v) * x))(x), grad(|u| sum(put(x, u) * x))(v))
        }}""",
        inputs,
    )
    expected, sums = x.copy(), np.zeros_like(x)
    expected[parts] = v
    np.add.at(sums, parts, v)
    np.testing.assert_array_equal(read, picked, strict=True)
    np.testing.assert_array_equal(written, expected)
    np.testing.assert_array_equal(read_gradient, sums)
    np.testing.assert_array_equal(table_gradient, np.where(expected > 0, x, 0))
    np.testing.assert_array_equal(value_gradient, np.where(np.isin(v, expected), picked, 0))


@pytest.mark.parametrize(("i", "j"), [(0, 3), (2, 0), (1, -4), (-3, 1)])
def test_each_index_is_checked_on_its_own_axis(i, j):
    source = "fn main(x: Tensor<f32, [2, 3]>, i: i64, j: i64) -> f32 { x[i, j] }"
    inputs = {"x": np.arange(6, dtype=np.float32).reshape(2, 3), "i": i, "j": j}
    assert "E6001" in mind_error(source, inputs, "--debug")
    assert "E6001" in mind_error(source, inputs, "--release")
