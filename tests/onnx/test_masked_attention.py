"""A query that may see no key gives zeros and finite gradients, in every front end."""

import numpy as np
import pytest
from conftest import run_mind
from mindc import flow, nn, onnx_backend
from onnx_building import assert_close, model, node, normal

Q, K, V = (normal(1, 2, 3, 4, seed=seed) for seed in range(3))
# The mask hides every key from the second query. With the causal mask, the first sees none either.
ALLOWED = np.array([[0, 1, 1], [0, 0, 0], [1, 0, 1]], bool)
MASKS = {"bool": ALLOWED, "float": np.where(ALLOWED, 0, -np.inf).astype(np.float32)}


def expected_results(causal):
    """The result, and the gradients of its sum, in f64."""
    q, k, v = (x.astype(float) for x in (Q, K, V))
    weights = np.exp(q @ k.mT / 2) * (np.tril(ALLOWED) if causal else ALLOWED)
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    of_weights = np.ones_like(q) @ v.mT
    of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdims=True)) / 2
    return weights @ v, of_scores @ k, of_scores.mT @ q, weights.mT @ np.ones_like(q)


def with_gradients(attend):
    gradients = (
        flow.grad(lambda q: flow.sum(attend(q, K, V)))(Q),
        flow.grad(lambda k: flow.sum(attend(Q, k, V)))(K),
        flow.grad(lambda v: flow.sum(attend(Q, K, v)))(V),
    )
    return attend(Q, K, V), *gradients


def in_python(mask, causal):
    return with_gradients(lambda q, k, v: flow.attention(q, k, v, mask, causal))


def in_onnx(mask, causal):
    nodes = [node("Attention", "q k v m", is_causal=int(causal))]
    proto = model(nodes, {"q": Q, "k": K, "v": V}, weights={"m": mask}, opset=23)
    return with_gradients(onnx_backend.prepare(proto).model)


def in_mind(mask, causal, *flags):
    heads, element = "Tensor<f32, [1, 2, 3, 4]>", "bool" if mask.dtype == bool else "f32"
    source = f"""fn main(q: {heads}, k: {heads}, v: {heads}, m: Tensor<{element}, [3, 3]>) {{
        let f = |q, k, v| attention(q, k, v, mask=m, causal={str(causal).lower()});
        (f(q, k, v), grad(|q| sum(f(q, k, v)))(q), grad(|k| sum(f(q, k, v)))(k),
         grad(|v| sum(f(q, k, v)))(v))
    }}"""
    return run_mind(source, {"q": Q, "k": K, "v": V, "m": mask}, *flags)


def with_fast_math(mask, causal):
    return in_mind(mask, causal, "--fast-math")


@pytest.mark.parametrize("front_end", [in_python, in_onnx, in_mind, with_fast_math])
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("causal", [False, True])
def test_results_and_gradients(front_end, mask, causal):
    results = front_end(MASKS[mask], causal)
    for actual, expected in zip(results, expected_results(causal), strict=True):
        assert_close(actual, np.float32(expected), 1e-4)
    assert not np.asarray(results[0])[:, :, 1].any()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_other_queries_keep_the_bits_of_a_softmax(dtype):
    q, k, v = (flow.asarray(x.astype(dtype)) for x in (Q, K, V))
    everything = np.asarray(flow.attention(q, k, v, np.array([[True], [False], [True]])))
    np.testing.assert_array_equal(
        everything[:, :, ::2], np.asarray(flow.attention(q, k, v))[:, :, ::2]
    )
    assert not everything[:, :, 1].any()


def test_a_layer_on_a_sequence_that_is_all_padding():
    layer, x = nn.MultiHeadAttention(4, 2, bias=False), normal(2, 3, 4)
    mask = np.array([True, False]).reshape(2, 1, 1, 1)
    assert not np.asarray(layer(x, mask=mask))[1].any()
    gradient = np.asarray(flow.grad(lambda x: flow.sum(layer(x, mask=mask)))(x))
    assert_close(gradient[0], np.asarray(flow.grad(lambda x: flow.sum(layer(x)))(x))[0])
    assert not gradient[1].any()
