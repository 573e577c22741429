"""A mistake gets its code, and a message with the user's op and the shapes."""

import pytest
from conftest import mind_error

PARAMS = "x: Tensor<f32, [2, 3]>, v: Tensor<f32, [4]>, image: Tensor<f32, [1, 5, 5, 2]>"


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("x > v", "E3001|[2, 3] and [4]"),
        ("floor_div(x, v)", "E3001|floor_div|[2, 3] and [4]"),
        ("clamp(x, v, 1.0)", "E3001|clamp|[2, 3] and [4]"),
        ("x @ v", "E3003|matmul|[2, 3] and [4]"),
        ("dot(v, x)", "E3003|dot|[4] and [2, 3]"),
        ("reshape(x, [4, -1])", "E3007|[2, 3]|[4, -1]"),
        ("reshape(x, [-1, -1])", "E3003|only one"),
        ("mean(x, axis=2)", "E3004|mean"),
        ("sum(x, axes=[1, -1])", "E3005|sum"),
        ("transpose(x, permutation=[0, 0])", "E3008|[2, 3]"),
        ("squeeze(x, axes=[0])", "E3009|[2, 3]"),
        ("stack([x, transpose(x)])", "E3003|stack|[2, 3] and [3, 2]"),
        ("max(x[0:0], axis=0)", "E3003|empty"),
        ("x[2]", "E6001|[2, 3]"),
        ("x[0, 0, 0]", "E3002|[2, 3]"),
        ("x[v > 0.0]", "E3003|[4]|[2, 3]"),
        ("{ let mut y = x; y[0] = v; y }", "E3001|[4] to [3]"),
        ("top_k(v, 5)", "E3003|top_k|[4]"),
        ("arange(0, 5, 0)", "E2101|step"),
        ("zeros([1000000000, 1000000000])", "E4101"),
        ("tile(x, [1000000000, 1000000000])", "E4101"),
        ("maxpool2d(image, 0, padding=Same)", "E2101|pooling"),
        ("conv2d(image, image, strides=0, padding=Same)", "E2101|conv2d"),
        ("layer_norm(x, v)", "E3001|layer_norm|[4] to [2, 3]"),
        ("batch_norm(x, v)", "E3003|batch_norm|[4]|[2, 3]"),
        ("attention(x, x, transpose(x))", "E3003|attention|[3, 2]"),
        ("cross_entropy(x, [0, 1, 2])", "E3003|cross_entropy|[2, 3]|[3]"),
        ("mse(x[:, 0:1], x[:, 0])", "E3001|mse|[2] to [2, 1]"),
        ("dropout(x, 1.5)", "E2101|dropout"),
        ("gru(x, x, x)", "E3003|gru|[2, 6]|[2, 3]"),
    ],
)
def test_message(expression, words):
    message = mind_error(f"fn main({PARAMS}) {{ {expression} }}", command="check").splitlines()
    said = " ".join(line for line in message if "error[" in line or "hint" in line)
    for word in words.split("|"):
        assert word in said
