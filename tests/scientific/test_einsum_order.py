"""The order in which einsum contracts three or more tensors."""

import numpy as np
import pytest
from mindc import flow


def drawn(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape) for shape in shapes]


@pytest.mark.parametrize(
    ("subscripts", "shapes", "order"),
    [
        ("ij,jk,k->i", [(90, 80), (80, 70), (70,)], lambda a, b, c: a @ (b @ c)),
        ("ij,jk,kl->il", [(9, 80), (80, 70), (70, 3)], lambda a, b, c: a @ (b @ c)),
        ("ij,jk,kl->il", [(9, 80), (80, 90), (90, 99)], lambda a, b, c: a @ b @ c),
        ("ij,kl,jk->il", [(9, 8), (90, 99), (8, 90)], lambda a, c, b: a @ b @ c),
    ],
)
def test_the_cheapest_pair_goes_first_for_any_number_of_rows(subscripts, shapes, order):
    first, *rest = drawn(*shapes)
    expected = np.asarray(flow.kernel(order)(first, *rest))
    np.testing.assert_allclose(expected, np.einsum(subscripts, first, *rest), atol=1e-10)
    kernel = flow.kernel(lambda *x: np.einsum(subscripts, *x, optimize=True))
    for rows in len(first), 1, 2, 5:
        assert kernel(first[:rows], *rest).tobytes() == expected[:rows].tobytes()


def test_a_batch_has_the_order_of_one_sample():
    batch, *rest = drawn((300, 9, 80), (80, 70), (70, 3))
    together = flow.einsum("...ij,jk,kl->...il", batch, *rest)
    assert together[7].tobytes() == flow.einsum("ij,jk,kl->il", batch[7], *rest).tobytes()
