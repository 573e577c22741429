"""Strings, sequences and optional values."""

import json
import pickle
import re

import mindc
import numpy as np
import pytest
from conftest import execute, slow
from conftest import mindc as command
from hypothesis import given
from hypothesis import strategies as st
from mindc import onnxruntime as ours
from onnx_building import assert_sessions_agree, graph, ints, model, node, normal
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from onnx import TensorProto, helper

CORPUS = [
    "The quick brown fox jumps over the lazy dog.",
    "A lazy afternoon; the dog sleeps, the fox doesn't.",
    "ÉCOLE d'été à Zürich, 2026: straße_7",
    "Quick! Quick brown bread",
]
TEXTS = np.array([*CORPUS, "", "  ?!", "FOX fox foxes " * 30, "x" * 300], object)
VECTOR = {"x": (object, [None])}


def strings(*texts):
    return np.array(texts, object)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("vectorizer", "options"),
    [
        (TfidfVectorizer(), {}),
        (TfidfVectorizer(ngram_range=(1, 3), sublinear_tf=True), {}),
        (CountVectorizer(ngram_range=(2, 2), binary=True, lowercase=False), {}),
        (CountVectorizer(token_pattern=r"\b[a-zé]{2,5}\b"), {}),
        (CountVectorizer(analyzer="char", ngram_range=(1, 2)), {}),
        (CountVectorizer(), {"separators": [" ", "[.,;]+", "'t?"]}),
    ],
    ids=str,
)
def test_text_pipelines(vectorizer, options):
    fitted = make_pipeline(vectorizer, LogisticRegression()).fit(CORPUS, ["a", "b", "c", "a"])
    settings = {id(vectorizer): {"locale": "C.UTF-8", **options}}
    proto = to_onnx(fitted, initial_types=[("x", StringTensorType([None]))], options=settings)
    assert_sessions_agree(
        proto, *({"x": x} for x in (TEXTS, TEXTS[:1], TEXTS[2:5], TEXTS[4:5], TEXTS[5:6]))
    )


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "rule",
    [
        {"tokenexp": r"\w+|[!?]"},
        {"tokenexp": "o.", "mincharnum": 2},
        {"tokenexp": r"\S+", "mincharnum": 4},
        {"separators": [""]},
        {"separators": [" +", "o"], "mincharnum": 2},
    ],
    ids=str,
)
def test_tokenizer(rule, mark):
    attributes = {"mark": mark, "mincharnum": 1, "pad_value": "#", **rule}
    proto = model(
        [node("Tokenizer", "x", domain="com.microsoft", **attributes)], {"x": (object, [None, 2])}
    )
    assert_sessions_agree(proto, {"x": TEXTS.reshape(4, 2)}, {"x": TEXTS[:2].reshape(1, 2)})


ATOMS = st.sampled_from(["a", "b", "é", ".", "[ab]", "[^a]", r"\w", r"\W", r"\s", "[a-é]", r"\."])
PATTERNS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner | st.sampled_from([r"\b", "$"])),
        st.builds("(?:{}|{})".format, inner, inner | st.just("")),
        st.builds(
            "({}){}".format, inner, st.sampled_from(["*", "+", "?", "{2}", "{0,2}", "{2,}", "{0}"])
        ),
    ),
    max_leaves=6,
)
SHORT_TEXTS = strings(
    "", *("".join(np.random.default_rng(i).choice(list("aabé ."), 1 + i % 5)) for i in range(150))
)


def full_matches(pattern):
    proto = model([node("RegexFullMatch", "x", pattern=pattern)], VECTOR)
    return np.asarray(mindc.load(proto.SerializeToString())(SHORT_TEXTS)).tolist()


@given(PATTERNS)
def test_patterns_match_as_in_python(pattern):
    assert full_matches(pattern) == [bool(re.fullmatch(pattern, x, re.ASCII)) for x in SHORT_TEXTS]


@given(st.text(r"ab\[](){}|*+?^$-,.:019", min_size=1, max_size=12))
def test_any_pattern_runs_or_is_named(pattern):
    try:
        outcome = len(full_matches(pattern))
    except mindc.Error as error:
        outcome = "the pattern" in str(error)
    assert outcome in (True, len(SHORT_TEXTS))


@pytest.mark.parametrize("pattern", ["(a{99}){99}", "(a|b)*a(a|b){20}", "(" * 99 + ")" * 99])
def test_a_huge_pattern_is_refused(pattern):
    with pytest.raises(mindc.Error, match="is too large"):
        full_matches(pattern)


def test_operators_that_move_and_compare_strings():
    nodes = [
        node("Concat", "x k", "both", axis=0),
        node("Gather", "both i", "picked"),
        node("Equal", "x one", "same"),
        node("Where", "same other x", "chosen"),
        node("StringConcat", "chosen one", "joined"),
        node("Shape", "both", "shape"),
    ]
    weights = {
        "k": strings("k", "longer word"),
        "one": strings("ab"),
        "other": strings("\N{PILE OF POO}"),
        "i": ints(-1, 0),
    }
    proto = model(nodes, VECTOR, "picked same joined shape", weights)
    assert_sessions_agree(
        proto, {"x": strings("a", "ab", "abc", "")}, {"x": np.array(["ab"])}, {"x": ["b", "ab"]}
    )


def test_strings_from_python_the_command_line_and_an_executable(tmp_path):
    proto = model(
        [node("StringNormalizer", "x", case_change_action="UPPER", stopwords=["THE"])], VECTOR
    )
    (tmp_path / "upper.onnx").write_bytes(proto.SerializeToString())
    words, expected = ["the", 'é "q"', "ж\n"], ['É "Q"', "Ж\n"]
    loaded = mindc.load(tmp_path / "upper.onnx")
    for each in loaded, pickle.loads(pickle.dumps(loaded)):
        assert each(words).tolist() == each(x=np.array(words)).tolist() == expected
    command("upper.onnx", cwd=tmp_path)
    result = execute(tmp_path / "upper", f"--input=x={json.dumps(words)}", "--json").stdout
    assert json.loads(result)["outputs"] == [
        {"name": "y", "dtype": "string", "shape": [2], "values": expected}
    ]
    assert "JSON strings" in execute(tmp_path / "upper", "--input=x=[1]", status=1).stderr


def test_an_operator_on_strings_may_leave_an_input_out():
    nodes = [node("Slice", "x start end axes step")]
    nodes[0].input[3] = ""
    weights = {"start": ints(0), "end": ints(3), "step": ints(2)}
    assert_sessions_agree(model(nodes, VECTOR, "y", weights), {"x": strings("a", "b", "c")})


def test_an_operator_on_numbers_names_the_strings_that_it_is_given():
    with pytest.raises(mindc.Error, match=r"Add node.*strings"):
        mindc.load(model([node("Add", "x x")], VECTOR).SerializeToString())(["a"])


def test_sequences_whose_length_varies():
    nodes = [
        node("SplitToSequence", "x two", "parts"),
        node("SequenceErase", "parts zero", "rest"),
        node("SequenceInsert", "rest x last", "more"),
        node(
            "SequenceMap",
            "more",
            "negated",
            body=graph([node("Neg", "item", "n")], {"item": ("f4", None)}, "n"),
        ),
        node("ConcatFromSequence", "negated", "joined", axis=0),
        node("SequenceLength", "negated", "length"),
        node("SequenceAt", "more i", "chosen"),
    ]
    nodes[3].attribute[0].g.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    weights = {"two": np.int64(2), "zero": np.int64(0), "last": np.int64(-1)}
    proto = model(
        nodes, {"x": ("f4", ["n", 3]), "i": ("i8", [])}, "negated joined length chosen", weights
    )
    feeds = [
        {"x": normal(n, 3), "i": np.array(i)} for n, i in [(5, 0), (4, 1), (9, -1), (10, 2), (9, 3)]
    ]
    session = assert_sessions_agree(proto, *feeds)
    with pytest.raises(Exception, match="position 7 is outside a sequence of 3"):
        session.run(None, {"x": normal(5, 3), "i": np.array(7)})


def test_an_optional_input():
    branches = {
        "then_branch": graph(
            [node("OptionalGetElement", "bias", "b"), node("Add", "x b", "t")], outputs="t"
        ),
        "else_branch": graph([node("Neg", "x", "e")], outputs="e"),
    }
    proto = model(
        [node("OptionalHasElement", "bias", "has"), node("If", "has", **branches)], {"x": normal(3)}
    )
    kind = helper.make_optional_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, [3]))
    proto.graph.input.append(helper.make_value_info("bias", kind))
    x = normal(3)
    session = assert_sessions_agree(proto, {"x": x}, {"x": x, "bias": x}, {"x": x, "bias": None})
    assert [each.name for each in session.get_inputs()] == ["x", "bias"]


@slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_what_pytorch_exports_with_sequences(tmp_path, dynamo):
    import torch

    class Bags(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.bags = torch.nn.ModuleList(
                torch.nn.EmbeddingBag(20, 6, mode=mode) for mode in ("sum", "mean", "max")
            )

        def forward(self, words, offsets):
            a, b, c = torch.tensor_split(sum(bag(words, offsets) for bag in self.bags), 3, dim=1)
            return torch.stack([x * 2 for x in (a * b - c).unbind(1)])

    network, path = Bags().eval(), tmp_path / "bags.onnx"
    example = torch.arange(9), torch.tensor([0, 2, 5])
    axes = {"words": {0: "w"}, "offsets": {0: "b"}}
    torch.onnx.export(
        network, example, path, input_names=list(axes), dynamic_axes=axes, dynamo=dynamo
    )
    session = ours.InferenceSession(path)
    for count, offsets in (
        (9, [0, 2, 5]),
        (9, [0, 4, 8]),
        (15, [0, 1, 7, 9]),
        (400, range(0, 400, 4)),
    ):
        feed = {"words": np.arange(count) * 7 % 20, "offsets": ints(*offsets)}
        expected = network(*map(torch.from_numpy, feed.values())).detach()
        np.testing.assert_allclose(session.run(None, feed)[0], expected, rtol=1e-4, atol=1e-4)
