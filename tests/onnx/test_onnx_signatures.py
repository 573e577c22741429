"""Nothing that a node has is ignored: what an operator does not know is refused on opening."""

import re

import mindc
import numpy as np
import pytest
from mindc import onnx_backend
from onnx_building import assert_close, graph, ints, manual_opsets, model, node, normal

import onnx
from onnx import helper

X = {"x": normal(2, 3)}
OPSETS = manual_opsets()
SCHEMAS = [
    schema
    for schema in onnx.defs.get_all_schemas_with_history()
    if schema.name in OPSETS and schema.domain in ("", "ai.onnx.ml")
]


def refusal(proto):
    with pytest.raises(mindc.Error) as caught:
        onnx_backend.prepare(proto)
    return str(caught.value)


def test_the_newest_opsets_are_those_of_the_onnx_package():
    assert OPSETS["Add"][1] == onnx.defs.onnx_opset_version()
    assert OPSETS["Scaler"][1] == onnx.defs.onnx_ml_opset_version()


@pytest.mark.parametrize(
    ("domain", "opset"), [*(("", n) for n in range(1, OPSETS["Add"][1] + 1)), ("ai.onnx.ml", 5)]
)
def test_signatures_are_those_of_the_specification(domain, opset):
    """Each node has every attribute that its operator ever had, and ten inputs and outputs."""
    attributes = {}
    for schema in SCHEMAS:
        if schema.domain == domain and OPSETS[schema.name][0] <= opset:
            attributes.setdefault(schema.name, {"novel"}).update(schema.attributes)

    nodes, expected = [], set()
    for op, names in attributes.items():
        if op == "Constant":  # With several values, it is a damaged file.
            continue
        schema = onnx.defs.get_schema(op, opset, domain)
        outputs = [f"{op}{i}" for i in range(10)]
        nodes.append(helper.make_node(op, ["x"] * 10, outputs, domain=domain))
        nodes[-1].attribute.extend(helper.make_attribute(name, 1.0) for name in names)
        expected |= {(op, f"the attribute {name}") for name in names - set(schema.attributes)}
        # Before opset 14 the further outputs mean training, which mindc lacks.
        most_outputs = 1 if op == "BatchNormalization" and opset < 14 else schema.max_output
        for noun, most in ("inputs", schema.max_input), ("outputs", most_outputs):
            if most < 10:
                expected.add((op, f"10 {noun}, where it takes at most {most}"))
    proto = helper.make_model(
        graph(nodes, X, "x"), opset_imports=[helper.make_opsetid(domain, opset)]
    )
    found = re.findall(
        r"(\w+) \(opset \d+\) with (the attribute \w+|10 .* most \d+):", refusal(proto)
    )
    assert set(found) == expected


def test_every_text_attribute_that_names_a_choice_is_checked():
    # The modes of a tree are one for each of its nodes, and are checked with the rest of it.
    free_text = r"nodes_modes|equation|pattern|locale|stopwords|string_vocabulary|.*_strings?"
    nodes, expected = [], set()
    for op in OPSETS:
        domain = next(schema.domain for schema in SCHEMAS if schema.name == op)
        for name, attribute in onnx.defs.get_schema(op, domain).attributes.items():
            if "STRING" in attribute.type.name and not re.fullmatch(free_text, name):
                nodes.append(node(op, "x", f"{op}.{name}", domain=domain, **{name: "novel"}))
                expected.add((op, name))
    proto = model(nodes, X, "x", opset=onnx.defs.onnx_opset_version())
    proto.opset_import.add(domain="ai.onnx.ml", version=5)
    assert set(re.findall(r"(\w+) \(opset \d+\) with (\w+) = novel", refusal(proto))) == expected


def function(nodes, **options):
    return helper.make_function(
        "local", "F", ["a"], ["b"], nodes, [helper.make_opsetid("", 21)], **options
    )


def test_branches_that_never_run_and_functions_are_checked_too():
    branches = {
        "then_branch": graph([], outputs="x"),
        "else_branch": graph([node("Gelu", "x", "g", approximate="fast")], outputs="g"),
    }
    nodes = [
        node("If", "yes", "i", **branches),
        node("F", "i x", "f", domain="local", slope=2.0),
        node("Constant", "", "c", value_half=1.0),
        node("Identity", "f", copies=2),
    ]
    body = function([node("Relu", "a", "b", alpha=0.5)])
    message = refusal(model(nodes, X, weights={"yes": np.True_}, functions=[body]))
    for line in [
        'Gelu (opset 21) with approximate = fast: "g"',
        'Relu (opset 21) with the attribute alpha: "b"',
        'the function F with the attribute slope: "f"',
        'the function F with 2 inputs, where it takes at most 1: "f"',
        'Constant (opset 21) with the attribute value_half: "c"',
        'Identity (opset 21) with the attribute copies: "y"',
    ]:
        assert line in message


def test_an_attribute_given_twice_is_refused():
    twice = node("Softmax", "x", axis=0)
    twice.attribute.append(helper.make_attribute("axis", 1))
    assert "two values for axis" in refusal(model([twice], X))


def test_annotations_and_inputs_left_out_at_the_end_are_no_fault():
    nodes = [
        node("Constant", "", "c", value_float=2.0, __note="a"),
        node("Mul", "x c _", __note="b"),
    ]
    assert_close(onnx_backend.run_model(model(nodes, X), X)[0], 2 * X["x"])


IMAGE = normal(1, 1, 4, 4)
CONTRADICTIONS = {
    "hidden_size is not 1": (
        node("RNN", "x w w", hidden_size=2),
        [normal(2, 1, 1), normal(1, 1, 1)],
    ),
    "clip should be positive": (node("RNN", "x w w", clip=0.0), [normal(2, 1, 1), normal(1, 1, 1)]),
    "pads and auto_pad": (node("Conv", "x w", auto_pad="VALID", pads=[1] * 4), [IMAGE, IMAGE]),
    "scales or sizes, not both": (node("Resize", "x _ s n"), [normal(2), np.float32([2]), ints(3)]),
    "num_outputs": (node("Split", "x s", "a b", num_outputs=3), [normal(2), ints(1, 1)]),
    "q_num_heads is 2": (node("Attention", "x x x", q_num_heads=2), [IMAGE]),
    "direction is missing": (node("BitShift", "x x"), [np.uint8([1])]),
    "for the blocks on axis 0": (
        node("QuantizeLinear", "x s", block_size=2, axis=0),
        [normal(4), normal(3)],
    ),
}


@pytest.mark.parametrize("message", CONTRADICTIONS)
def test_an_attribute_that_cannot_hold_is_an_error(message):
    call, arrays = CONTRADICTIONS[message]
    names = dict.fromkeys(filter(None, call.input))
    with pytest.raises(mindc.Error, match=message):
        onnx_backend.run_node(call, dict(zip(names, arrays, strict=True)))


@pytest.mark.parametrize(
    "imports", [[("", 11), ("", 13)], [("ai.onnx", 13), ("", 11)], [("", 11), ("ai.onnx", 13)]]
)
@pytest.mark.parametrize("in_function", [False, True])
def test_the_highest_import_of_a_domain_counts(imports, in_function):
    zeros = np.zeros((2, 3, 4), np.float32)
    if in_function:
        body = [function([node("Softmax", "a", "b")])]
        proto = model([node("F", "x", domain="local")], {"x": zeros}, functions=body)
    else:
        proto = model([node("Softmax", "x")], {"x": zeros})
    opsets = (proto.functions[0] if in_function else proto).opset_import
    del opsets[:]
    opsets.extend(helper.make_opsetid(*pair) for pair in imports)
    assert_close(onnx_backend.run_model(proto, [zeros])[0], zeros + np.float32(1 / 4))
