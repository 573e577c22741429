"""The ops under the language models: a paged cache, and constant weights."""

import numpy as np
import pytest
from mindc import flow


def random_case(seed):
    rng = np.random.default_rng(seed)
    depth, size = int(rng.choice([1, 8, 24, 64, 80, 256])), int(rng.choice([16, 32, 48]))
    heads, group = int(rng.integers(1, 3)), int(rng.choice([1, 2, 3, 5, 7, 20]))
    lengths = rng.integers(1, rng.choice([40, 300, 2300]), 2)
    width = -(-lengths.max() // size)
    tables = rng.permutation(2 * width).reshape(2, width)
    dtype = rng.choice([np.float16, np.float32])
    keys = np.full((2 * width, heads, depth, size), np.nan, dtype)
    values = np.full((2 * width, heads, size, depth), np.inf, dtype)
    sequences = []
    for table, length in zip(tables, lengths, strict=True):
        k, v = rng.normal(size=(2, length, heads, depth)).astype(dtype)
        pages = np.tile(table, (length, 1))
        keys, values = flow.write_pages(keys, values, k, v, pages, np.arange(length))
        last = np.arange(max(length - rng.integers(1, 22), 0), length)
        sequences += [(table, position, k, v) for position in last]
    query = rng.normal(size=(len(sequences), heads * group, depth)).astype("f4")
    return query, keys, values, sequences, rng.choice([None, None, 1, 5, 70, 400])


@pytest.mark.parametrize("seed", range(24))
def test_each_row_has_the_bits_of_plain_attention_on_its_own_sequence(seed):
    query, keys, values, rows, window = random_case(seed)
    pages, positions = np.array([row[0] for row in rows]), np.array([row[1] for row in rows])
    mixed = np.asarray(flow.paged_attention(query, keys, values, pages, positions, window=window))
    for i in (0, len(rows) // 3, len(rows) // 2, -1):
        k, v = (x.astype("f4").swapaxes(0, 1)[None] for x in rows[i][2:])
        offset = np.array(positions[i])
        plain = flow.attention(
            query[i][None, :, None], k, v, causal=True, offset=offset, window=window
        )
        np.testing.assert_array_equal(mixed[i], np.asarray(plain)[0, :, 0])


def test_the_gradients_are_those_of_plain_attention():
    q, k, v = np.random.default_rng(0).normal(size=(3, 20, 2, 8)).astype("f4")

    def paged(qkv):
        places = np.tile([1, 0], (20, 1)), np.arange(20)
        empty = flow.zeros((2, 2, 8, 16)), flow.zeros((2, 2, 16, 8))
        cache = flow.write_pages(*empty, *qkv[1:], *places)
        return flow.sin(flow.paged_attention(qkv[0], *cache, *places)).sum()

    def plain(qkv):
        return flow.sin(flow.attention(*[x.swapaxes(0, 1) for x in qkv], causal=True)).sum()

    np.testing.assert_allclose(flow.grad(paged)((q, k, v)), flow.grad(plain)((q, k, v)), atol=1e-5)


@pytest.mark.parametrize("page, position", [(2, 0), (-3, 0), (0, 16), (0, -1), (2**32, 0)])
def test_a_page_or_a_position_out_of_range_is_an_error(page, position):
    x, keys, values = flow.ones((1, 1, 4)), flow.ones((2, 1, 4, 16)), flow.ones((2, 1, 16, 4))
    places = np.array([[page]]), np.array([position])
    with pytest.raises(IndexError):
        flow.paged_attention(x, keys, values, *places)
    with pytest.raises(IndexError):
        flow.write_pages(keys, values, x, x, *places)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_constant_is_a_copy_that_products_and_lookups_share(dtype):
    rng = np.random.default_rng(0)
    original = flow.Bunch(rng.normal(size=(9001, 250)), dtype)
    expected, table = original.astype("float32"), flow.Constant(original)
    original[...] = 0
    run = flow.kernel(lambda i, w=table: w[i].astype("float32") @ w.astype("float32").T)
    for rows in ([3, -1, 9000], [0], [64, 63, 8999, 5]):
        np.testing.assert_array_equal(run(np.array(rows)), expected[rows] @ expected.T)
        assert "packed once" in run.plan() or dtype == "float32"
        assert ("from packed weights" in run.plan()) == (dtype == "bfloat16")
    np.testing.assert_array_equal(table.astype("float32"), expected)
    with pytest.raises(IndexError):
        run(np.array([9001]))
    with pytest.raises(TypeError):
        table[0] = 1
