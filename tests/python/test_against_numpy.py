"""Random expressions, subscripts and overlapping writes: eager, traced and lazy, against NumPy."""

import operator

import numpy as np
import pytest
from array_checks import same
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from mindc import flow

more = settings(max_examples=max(60, settings().max_examples))
shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
ARITHMETIC = [operator.add, operator.sub, operator.mul]
FLOAT_OPS = [*ARITHMETIC, operator.truediv, lambda a, b: np.where(a < b, a, b)]
INTEGER_OPS = [*ARITHMETIC, operator.floordiv, operator.mod, operator.and_, operator.xor]
INTEGER_OPS += [np.maximum, lambda a, b: a * (a >= b)]


def expressions(ops, numbers):
    """Functions of three arrays."""

    def extend(parts):
        binary = st.tuples(st.sampled_from(ops), parts, parts)
        with_number = st.tuples(st.sampled_from(ops[:4]), parts, st.sampled_from([3, 4]))
        swapped = with_number.map(lambda node: (node[0], node[2], node[1]))
        return (
            binary | with_number | swapped | st.tuples(st.sampled_from([abs, np.negative]), parts)
        )

    return st.tuples(
        extend(st.recursive(st.integers(0, 2), extend, max_leaves=6)), numbers, numbers
    )


def evaluate(node, *values):
    if isinstance(node, int):
        return values[node]
    return node[0](*(evaluate(part, *values) for part in node[1:]))


def numbered(shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int), dtype=dtype).reshape(shape)


@more
@given(st.data(), st.sampled_from(["f2", "f4", "f8", "u1", "i1", "i2", "i4", "u4", "i8", "u8"]))
def test_expressions_have_numpys_bits(data, dtype):
    is_float = dtype[0] == "f"
    numbers = st.floats(-1e3, 1e3) | st.integers(-9, 9) if is_float else st.integers(0, 100)
    tree, *scalars = data.draw(expressions(FLOAT_OPS if is_float else INTEGER_OPS, numbers))
    operands = data.draw(hnp.mutually_broadcastable_shapes(num_shapes=3, min_side=0, max_side=9))
    arrays = [data.draw(hnp.arrays(dtype, shape)) for shape in operands.input_shapes]
    with np.errstate(all="ignore"):
        expected = evaluate(tree, *arrays, *scalars)
        same(evaluate(tree, *map(flow.Bunch, arrays), *scalars), expected)
        same(evaluate(tree, *map(flow.lazy, arrays), *scalars), expected)
    kernel = flow.kernel(lambda *xs: evaluate(tree, *xs), opt_level=data.draw(st.integers(0, 3)))
    same(kernel(*arrays, *scalars), expected)


@st.composite
def subscripts(draw, shape):
    """A basic or an advanced subscript."""
    if not shape or 0 in shape or draw(st.booleans()):
        return draw(hnp.basic_indices(shape, allow_newaxis=True))
    if draw(st.integers(0, 3)) == 0:
        return draw(hnp.arrays(bool, shape[: draw(st.integers(1, len(shape)))]))
    items = []
    for extent in shape[: draw(st.integers(1, len(shape)))]:
        position = st.integers(-extent, extent - 1)
        array = hnp.arrays(np.int64, st.sampled_from([(2,), (3, 1), (1,)]), elements=position)
        items += [None] * draw(st.integers(0, 1))
        items.append(draw(position | st.slices(extent) | array | array.map(np.ndarray.tolist)))
    return tuple(items)


@more
@given(st.data(), shapes)
def test_reading_by_subscript(data, shape):
    key, source = data.draw(subscripts(shape)), numbered(shape)
    x = flow.Bunch(source)
    same(x[key], source[key])
    assert np.shares_memory(x[key], x) == np.shares_memory(source[key], source)
    same(flow.kernel(lambda a: a[key])(x), source[key])


@more
@given(st.data(), shapes)
def test_writing_by_subscript(data, shape):
    key, expected = data.draw(subscripts(shape)), numbered(shape)
    value = data.draw(st.sampled_from([-1, -1.5, -1 - numbered(expected[key].shape)]))

    def write(a):
        a[key] = value
        a[key] *= 2

    eager, traced = flow.Bunch(expected), expected.copy()
    write(expected)
    write(eager)
    flow.kernel(write)(traced)
    same(eager, expected)
    same(traced, expected)


def windows(length):
    """Ways to take `length` elements of 24."""

    def taken(start, step):
        return lambda a: a[start % (25 - length * abs(step)) :][:: abs(step)][:length][
            :: np.sign(step)
        ]

    return st.builds(taken, st.integers(0, 23), st.sampled_from([1, 1, 1, 2, -1, -2]))


@more
@given(st.data(), st.integers(1, 12), st.sampled_from([1, 300]))
def test_overlapping_writes_give_the_out_of_place_result(data, length, width):
    target, left, right = (data.draw(windows(length)) for _ in range(3))
    source = numbered((24, width))
    expected = source.copy()
    target(expected)[...] = left(source) * right(source)
    target(expected)[...] = target(expected) - right(expected)
    target(expected)[...] = left(expected).copy()

    def steps(a):
        np.multiply(left(a), right(a), out=target(a))
        view = target(a)
        view -= right(a)
        view[...] = left(a)
        return a

    same(steps(flow.Bunch(source)), expected)
    same(flow.kernel(steps)(flow.Bunch(source)), expected)


@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize(
    "change",
    [
        lambda a: operator.setitem(a, slice(0, 3, 2), a[0:2]),
        lambda a: operator.setitem(a.T, ..., a),
        lambda a: operator.iadd(a, a.T),
        lambda a: operator.imatmul(a, a),
        lambda a: operator.isub(a, a[0]),
        lambda a: operator.isub(a, a[0, :1]),
        lambda a: operator.imul(a.T, a),
        lambda a: a.cumsum(1, out=a),
        lambda a: a[::-1].sum(0, out=a[0]),
        lambda a: a.reshape(-1)[::2].fill(7),
        lambda a: a.T.reshape(-1).fill(7),
        lambda a: a.sort(0),
    ],
)
def test_an_array_that_is_read_and_written_at_once(change, size):
    source = numbered((size, size)) % 7
    expected = source.copy()
    change(expected)
    for run in (change, flow.kernel(change)):
        x = flow.Bunch(source)
        address = x.to_numpy().ctypes.data
        run(x)
        same(x, expected)
        assert x.to_numpy().ctypes.data == address


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a - a[::-1].sum(1, keepdims=True),
        lambda a: a + (a[::-1] @ a[:64]),
        lambda a: a - a.max(1, keepdims=True),
    ],
)
def test_writing_over_an_operand_in_every_tier(function):
    source = numbered((16384, 64)) % 11
    update = flow.kernel(lambda a: a.fill(function(a)))
    expected = function(source)
    for _ in range(12):
        x = source.copy()
        update(x)
        assert (x == expected).all()


def test_elements_do_not_alias():
    def swap(a):
        a[0], a[1] = a[1], a[0]
        return a

    assert (
        swap(flow.Bunch([1, 2])).tolist()
        == flow.kernel(swap)(flow.Bunch([1, 2])).tolist()
        == [2, 1]
    )


@pytest.mark.parametrize(
    "key",
    [
        2,
        -3,
        (0, 3),
        (0, 0, 0),
        (..., ...),
        1.0,
        "a",
        [0, 2],
        [0.5],
        2**70,
        np.ones(3, bool),
        ([0, 1], [0, 1, 2]),
        (slice(None), [-4]),
    ],
)
def test_a_bad_index_is_an_index_error(key):
    x = flow.zeros((2, 3))
    for use in (lambda a: a[key], lambda a: a.__setitem__(key, 1)):
        for run in (use, flow.kernel(use)):
            with pytest.raises(IndexError):
                run(x)
    assert not x.any()


@given(st.data(), hnp.array_shapes(max_dims=4, max_side=5), st.booleans())
def test_reductions(data, shape, keepdims):
    source = data.draw(hnp.arrays(np.int64, shape, elements=st.integers(-3, 3)))
    axes = data.draw(st.none() | hnp.valid_tuple_axes(len(shape)))
    axis = data.draw(st.none() | st.integers(-len(shape), len(shape) - 1))
    for name in ("sum", "prod", "max", "min", "any", "all", "argmax", "argmin"):
        along = axis if name.startswith("arg") else axes
        expected = getattr(source, name)(along, keepdims=keepdims)
        same(getattr(flow.Bunch(source), name)(along, keepdims=keepdims), expected)
