"""Linear algebra against NumPy, and by its residuals. tests/ops has the gradients and vmap."""

import mindc
import numpy as np
import pytest
import scipy.linalg
from mindc import flow
from mindc.flow import linalg

EPSILON = np.finfo(float).eps


def drawn(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def with_spectrum(rows, columns, values):
    left, right = (
        np.linalg.qr(drawn(n, len(values), seed=i))[0] for i, n in enumerate((rows, columns))
    )
    return left * values @ right.T


def hard_matrices(n):
    graded = np.logspace(0, -12, n)
    kahan = np.triu(-np.cos(1.2) * np.ones((n, n)), 1) + np.eye(n)
    return {
        "random": drawn(n, n),
        "condition 1e14": with_spectrum(n, n, np.logspace(0, -14, n)),
        "hilbert": scipy.linalg.hilbert(n),
        "vandermonde": np.vander(np.linspace(0.1, 1, n)),
        "graded rows": graded[:, None] * drawn(n, n),
        "graded columns": drawn(n, n) * graded[::-1],
        "kahan": np.sin(1.2) ** np.arange(n)[:, None] * kahan,
        "clustered": with_spectrum(n, n, 1 + 1e-15 * np.arange(n)),
        "wilkinson": np.diag(abs(np.arange(n) - n // 2))
        + np.eye(n, k=1)
        + np.eye(n, k=-1)
        + 0.5 * np.eye(n),
    }


def singular_matrices(n):
    return {
        "zeros": np.zeros((n, n)),
        "ones": np.ones((n, n)),
        "rank 2": drawn(n, 2) @ drawn(2, n),
        "shift": np.eye(n, k=1),
        "repeated rows": np.repeat(drawn(n, n)[: n // 2 + 1], 2, 0)[:n],
    }


def size(x):
    return np.max(np.abs(x), initial=0)


def arrays(result):
    return [np.asarray(x) for x in result]


def assert_small(error, scale, n):
    assert size(error) <= 8 * max(n, 4) * EPSILON * scale


def assert_orthonormal(columns):
    assert_small(columns.T @ columns - np.eye(columns.shape[1]), 1, len(columns))


@pytest.mark.parametrize("n", [3, 13, 70])
def test_solutions_have_small_residuals(n):
    for a in hard_matrices(n).values():
        b = a @ drawn(n, 3)
        x = np.asarray(linalg.solve(a, b))
        assert_small(a @ x - b, size(a) * size(x), n)
        inverse = np.asarray(linalg.inv(a))
        assert_small(a @ inverse - np.eye(n), size(a) * size(inverse), n)
        x = np.asarray(linalg.lstsq(a, b, rcond=0)[0])
        assert_small(a @ x - b, np.linalg.norm(a) * size(x), n)
        positive = a @ a.T + n * n * EPSILON * size(a) ** 2 * np.eye(n)
        lower = np.asarray(linalg.cholesky(positive))
        assert_small(lower @ lower.T - positive, size(positive), n)
        assert not np.triu(lower, 1).any()


@pytest.mark.parametrize("scale", [1, 1e-290, 1e290])
@pytest.mark.parametrize("n", [3, 13, 70])
def test_decompositions_are_orthogonal_and_give_the_matrix_back(n, scale):
    for square in (hard_matrices(n) | singular_matrices(n)).values():
        norm = np.linalg.norm(square, 2) * scale
        for a in square * scale, square[:, : n // 2] * scale, square[: n // 2] * scale:
            q, r = arrays(linalg.qr(a, "complete"))
            assert_orthonormal(q)
            assert_small(q @ r - a, norm, n)
            assert not np.tril(r, -1).any()
            u, s, vh = arrays(linalg.svd(a))
            assert_orthonormal(u)
            assert_orthonormal(vh.T)
            assert_small(u[:, : len(s)] * s @ vh[: len(s)] - a, norm, n)
            assert_small(s - np.linalg.svdvals(a), norm, n)
            np.testing.assert_array_equal(linalg.svdvals(a), s)
        a = (square + square.T) * scale
        w, v = arrays(linalg.eigh(a))
        assert_orthonormal(v)
        assert_small(a @ v - v * w, 2 * norm, n)
        assert_small(w - np.linalg.eigvalsh(a), 2 * norm, n)
        np.testing.assert_array_equal(linalg.eigvalsh(a), w)


SQUARE, TALL, STACK = drawn(5, 5), drawn(7, 3), drawn(2, 3, 4, 4)
POSITIVE = STACK @ STACK.mT + np.eye(4)
LOW_RANK = drawn(6, 2) @ drawn(2, 4)
CALLS = [
    ("solve(a, b)", STACK, drawn(4)),
    ("solve(a, b)", STACK, drawn(3, 4, 2)),
    ("solve(a, b)", SQUARE, drawn(2, 3, 5, 2)),
    ("solve(a, b)", SQUARE + 1j * SQUARE.T, drawn(5)),
    ("solve(a, b)", np.zeros((0, 3, 3)), drawn(3, 1)),
    ("inv(a)", STACK.astype("f4")),
    ("inv(a)", STACK * (1 + 2j) + 1),
    ("inv(a)", np.array([[2, 1], [1, 3]], "i1")),
    ("inv(a)", np.zeros((0, 0))),
    ("det(a)", STACK),
    ("det(a)", np.zeros((2, 0, 0))),
    ("det(a)", np.ones((3, 3))),
    ("det(a)", np.diag([1e200, 1e-200, 1e200, -1e-200])),
    ("slogdet(a)", STACK),
    ("slogdet(a)", np.ones((3, 3))),
    ("cholesky(a)", np.tril(POSITIVE)),
    ("cholesky(a, upper=True)", np.triu(POSITIVE)),
    ("qr(a)", STACK),
    ("qr(a, 'complete')", TALL),
    ("qr(a, mode='r')", TALL.T),
    ("qr(a)", np.zeros((3, 0))),
    ("eigh(a).eigenvalues", STACK),
    ("eigh(a, 'U')[1] ** 2", STACK),
    ("eigvalsh(a, UPLO='U')", STACK.astype("f4")),
    ("eigh(a)", np.zeros((0, 0))),
    ("svd(a, compute_uv=False)", STACK),
    ("svd(a, full_matrices=False).Vh ** 2", TALL.T),
    ("svd(a, hermitian=True).S", SQUARE),
    ("svd(a, False)", np.zeros((3, 0))),
    ("lstsq(a, b)", TALL, drawn(7)),
    ("lstsq(a, b)", TALL.T, drawn(3, 2)),
    ("lstsq(a, b, rcond=1e-8)[::2]", LOW_RANK, drawn(6, 2)),
    ("pinv(a)", TALL),
    ("pinv(a, rtol=1e-9)", LOW_RANK.T),
    ("matrix_rank(a)", LOW_RANK),
    ("matrix_rank(a, tol=1.0)", STACK),
    ("matrix_power(a, 5)", STACK),
    ("matrix_power(a, -2)", SQUARE),
    ("matrix_power(a, 0)", STACK),
    ("multi_dot([b, a, a, b])", SQUARE, drawn(5)),
    ("cond(a)", STACK),
    ("cond(a, 1)", np.stack([SQUARE, np.ones((5, 5))])),
    ("norm(a, 2)", TALL),
    ("norm(a, 'nuc', (3, 1), True)", STACK),
    ("norm(a, -1, (1, 0))", STACK),
    ("norm(a)", STACK * (1 - 1j)),
    ("matrix_norm(a, ord=np.inf)", STACK),
    ("vector_norm(a, axis=(0, 2), ord=1, keepdims=True)", STACK),
    ("trace(a, offset=1)", STACK),
    ("diagonal(a, offset=-1)", STACK),
    ("cross(a, a[::-1])", TALL),
    ("vecdot(a, a)", TALL),
]


@pytest.mark.parametrize("call", CALLS, ids=[call[0] for call in CALLS])
def test_each_form_gives_numpys_result(call):
    text, *args = call
    names = ", ".join("ab"[: len(args)])
    numpys, ours = (eval(f"lambda {names}: {home}.{text}") for home in ("np.linalg", "linalg"))
    expected = flow.tree_leaves(numpys(*args))
    for result in flow.kernel(numpys)(*args), ours(*args):
        for found, wanted in zip(flow.tree_leaves(result), expected, strict=True):
            assert found.shape == np.shape(wanted)
            assert found.dtype == wanted.dtype or wanted.dtype.kind == found.dtype.kind == "i"
            tolerance = 1e-6 if wanted.dtype == np.float32 else 1e-11
            np.testing.assert_allclose(found, wanted, tolerance, tolerance)


@pytest.mark.parametrize(
    ("text", "a", "words"),
    [
        ("solve(a, a)", np.ones((3, 3)), "Singular matrix"),
        ("inv(a)", np.stack([np.eye(20), np.ones((20, 20))]), "Singular matrix"),
        ("cholesky(a)", np.array([[1.0, 2], [2, 1]]), "not positive definite"),
        ("cholesky(a)", np.ones((30, 30)), "not positive definite"),
        ("svd(a)", np.array([[1, np.nan]]), "did not converge"),
        ("eigh(a)", np.array([[np.inf]]), "did not converge"),
        ("lstsq(a, a)", np.array([[np.nan]]), "did not converge"),
        ("lstsq(a, a.T)", TALL, "Incompatible"),
        ("det(a)", TALL, "square"),
        ("qr(a)", drawn(3), "takes matrices"),
    ],
)
def test_failures_are_numpys_error(text, a, words):
    for function in (
        flow.kernel(eval(f"lambda a: np.linalg.{text}")),
        eval(f"lambda a: linalg.{text}"),
    ):
        with pytest.raises(np.linalg.LinAlgError, match=words) as caught:
            function(a)
        assert isinstance(caught.value, mindc.Error)


def test_what_is_not_finite_stays_in_its_own_matrix():
    a = np.stack([SQUARE, SQUARE])
    a[0, 1, 2] = np.nan
    for function in linalg.inv, linalg.det, lambda x: linalg.qr(x).R[:, 2, 2]:
        result = np.asarray(function(a))
        assert np.isnan(result[0]).any()
        np.testing.assert_array_equal(result[1], function(a[1:])[0])


def test_gradients_where_matrices_are_degenerate():
    for a in (
        np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]]),
        np.array([[0.0, 2, 3], [0, 4, 5], [0, 0, 1]]),
    ):
        cofactors = np.cross(np.roll(a, -1, 0), np.roll(a, -2, 0))
        np.testing.assert_allclose(flow.grad(linalg.det)(a), cofactors, atol=1e-12)
    for spectrum in (lambda x: linalg.eigh(x)[0]), (lambda x: linalg.svd(x).S):
        gradient = flow.grad(lambda x, spectrum=spectrum: (spectrum(x) ** 2).sum())(np.eye(3))
        np.testing.assert_allclose(gradient, 2 * np.eye(3), atol=1e-12)
    b = drawn(3)
    gradient = flow.grad(lambda x: linalg.lstsq(x, b)[0].sum())(np.eye(3))
    np.testing.assert_allclose(gradient, -np.ones((3, 1)) * b, atol=1e-12)


def test_a_gradient_factorises_once():
    kernel = flow.kernel(
        flow.grad(lambda a, b: (np.linalg.solve(a, b) ** 2).sum() + np.linalg.slogdet(a)[1])
    )
    assert kernel.plan(SQUARE, drawn(5)).count(": lu ") == 1


def test_the_number_of_matrices_stays_open(capsys):
    @flow.kernel
    def solved(a, b):
        print("traced")
        return np.linalg.solve(a, b), np.linalg.svd(a).S, np.fft.rfft(a)

    for count in range(2, 8):
        a, b = drawn(count, 11, 11), drawn(11)
        np.testing.assert_allclose(solved(a, b)[0], np.linalg.solve(a, b), atol=1e-9)
    assert capsys.readouterr().out.count("traced") == 2


def test_threads_and_batches_change_no_bit():
    a = drawn(2, 150, 150)

    def work(x):
        return np.linalg.inv(x), np.linalg.cholesky(x @ x.mT), np.linalg.qr(x), np.linalg.eigh(x)

    together = flow.tree_leaves(flow.kernel(work, num_threads=1)(a))
    alone = flow.tree_leaves(flow.kernel(work, num_threads=3)(a[1]))
    for stack, matrix in zip(together, alone, strict=True):
        assert stack[1].tobytes() == matrix.tobytes()
