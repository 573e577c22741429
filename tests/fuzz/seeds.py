"""Usage: seeds.py FOLDER. Writes FOLDER/TARGET/seeds and FOLDER/TARGET/dictionary for each target.

The seeds of `stored` are left to store_seeds.cc, which makes them from those of the front ends.
"""

import ast
import gzip
import io
import json
import re
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
from onnx.backend.test.loader import load_model_tests
from skl2onnx import to_onnx
from skl2onnx.common import data_types as types
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import SVC

import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests"))

from ops import harness, test_ops  # noqa: E402

MOST_BYTES = 3000
DTYPES = ["bool", "u1", "i2", "<i4", ">i8", "f2", "f4", ">f8"]
ARRAYS = [np.arange(6).reshape(2, 3).astype(dtype) for dtype in DTYPES]
ARRAYS += [np.float32(1), np.zeros((0, 2), "f4"), np.ones((2, 1, 3), "i4", order="F")]
# The names that the tests' loose expressions use.
PRELUDE = """fn main(x: f64[2, 3, 4], image: f64[1, 5, 6, 2], w: f64[2, 3, 2, 4], k: i32) {
let m = x[0]; let v = x[1, 0]; let s = x - 1;
%s
}"""


def strings_in_tests(*folders):
    for folder in folders:
        for path in sorted((ROOT / "tests" / folder).glob("test_*.py")):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    yield node.value.replace("§", "")


def op_programs():
    rng = np.random.default_rng(0)
    for number, row in enumerate(test_ops.ROWS):
        makers = [x if isinstance(x, harness.Arg) else harness.real(*x) for x in row.cases[0]]
        arrays = [np.asarray(maker.draw(rng, maker.shape)) for maker in makers]
        types = [harness.type_of(x, "f32" if harness.is_float(x) else None) for x in arrays]
        head = ", ".join(f"{name}: {type_}" for name, type_ in zip("abcde", types, strict=False))
        body = re.sub(r"\bF\b", "f32", row.expression)
        yield f"fn main({head}) {{ {body} }}"
        if arrays:
            outer = ["grad(|a| sum(%s))(a)", "vmap(|a| %s)(stack([a, a]))"][number % 2]
            yield f"fn main({head}) {{ {outer % body} }}"
            open_head = re.sub(r"(?<=[\[ ])\d+", "n", head)
            yield f"fn main({open_head}) {{ {body} }}"


def language():
    programs = [path.read_text() for path in sorted((ROOT / "examples").rglob("*.mind"))]
    for page in sorted((ROOT / "docs").rglob("*.md")):
        programs += re.findall(r"```mind\n(.*?)```", page.read_text(), re.DOTALL)
    for text in strings_in_tests("lang", "transforms", "shapes"):
        if re.search(r"\b(fn|let|struct|import)\b", text):
            programs.append(text)
        elif re.search(r"\w[(\[]", text):
            programs.append(PRELUDE % text if re.search(r"\b[xmvswk]\b", text) else text)
    programs += op_programs()
    programs.append("use other::{f as g}\ng(other.N)\fconst N = 2; fn f(n) { ones([n]) }")
    return [program.encode(errors="replace") for program in programs]


def with_small_inputs_as_weights(model, inputs):
    """Lets the mutator change the values that decide shapes."""
    for position, info in reversed(list(enumerate(model.graph.input))):
        value = inputs[position]
        if position > 0 and isinstance(value, np.ndarray | np.generic) and value.size <= 12:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), info.name))
            del model.graph.input[position]
    return model


def model_with_a_function_and_external_data():
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    inner = helper.make_node("Softmax", ["a"], ["b"])
    inner.attribute.append(helper.make_attribute_ref("axis", onnx.AttributeProto.INT))
    function = helper.make_function("local", "F", ["a"], ["b"], [inner], opsets, ["axis"])
    weight = numpy_helper.from_array(np.ones((2, 3, 1, 1), "f4"), "w")
    onnx.external_data_helper.set_external_data(weight, "weights", offset=4, length=24)
    weight.ClearField("raw_data")
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"]),
        helper.make_node("Relu", ["c"], ["r"]),
        helper.make_node("F", ["r"], ["y"], domain="local", axis=1),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, 4, 4])
    graph = helper.make_graph(nodes, "", [x], [onnx.ValueInfoProto(name="y")], [weight])
    return helper.make_model(graph, opset_imports=opsets, functions=[function])


def fitted_models():
    """Trees, support vectors, maps and text, which the operator tests barely have."""
    rows, labels = np.float32([[0, 1], [1, 0], [2, 2], [3, 1]] * 2), list("abca" * 2)
    for estimator in RandomForestClassifier(2, random_state=0), SVC(gamma=1):
        yield to_onnx(estimator.fit(rows, labels), rows)
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\b[a-c]\w+|x{2,3}").fit(
        ["ab cd ab"]
    )
    yield to_onnx(words, initial_types=[("x", types.StringTensorType([None, 1]))])
    counts = types.DictionaryType(types.StringTensorType([1]), types.FloatTensorType([1]))
    yield to_onnx(DictVectorizer().fit([{"a": 1, "b": 2}]), initial_types=[("x", counts)])


def fused_models():
    x, row = (2, 3, 8), (8,)
    for op, shapes, attributes in [
        ("Attention", [x, (8, 24), (24,)], {"num_heads": 2, "unidirectional": 1}),
        ("MultiHeadAttention", [x, x, x], {"num_heads": 2, "scale": 0.5}),
        ("SkipLayerNormalization", [x, x, row, row], {"epsilon": 0.1}),
        ("FusedMatMul", [x, (3, 8)], {"transB": 1, "transBatchA": 0}),
    ]:
        inputs = [
            helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, shape)
            for i, shape in enumerate(shapes)
        ]
        names = [each.name for each in inputs]
        node = helper.make_node(op, names, ["y"], domain="com.microsoft", **attributes)
        graph = helper.make_graph([node], "", inputs, [onnx.ValueInfoProto(name="y")])
        yield helper.make_model(graph, opset_imports=[helper.make_opsetid("com.microsoft", 1)])


def onnx_models():
    """The operator tests that the onnx package carries, without what mindc does not read."""
    models = [model_with_a_function_and_external_data(), *fitted_models(), *fused_models()]
    supported = set(re.findall(r"\w+", (ROOT / "docs/reference/onnx-operators.md").read_text()))
    for case in load_model_tests(kind="node"):
        model = case.model
        if "expanded" in case.name or {n.op_type for n in model.graph.node} - supported:
            continue
        model.ClearField("producer_name")
        model.graph.ClearField("name")
        for output in model.graph.output:
            output.ClearField("type")
        models.append(with_small_inputs_as_weights(model, case.data_sets[0][0]))
    return [model.SerializeToString() for model in models]


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def npy():
    write = np.lib.format.write_array
    versions = [written(write, ARRAYS[6], version=(major, 0)) for major in (2, 3)]
    return versions + [written(np.save, array) for array in ARRAYS]


def npz():
    writers = np.savez, np.savez_compressed
    return [written(write, a=array, b=ARRAYS[1]) for write in writers for array in ARRAYS[::3]]


def safetensors():
    for dtype, size in ("BOOL", 1), ("BF16", 2), ("F16", 2), ("F32", 4), ("I64", 8):
        header = {
            "__metadata__": {"note": "é\n"},
            "a": {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, 6 * size]},
            "b": {"dtype": "U8", "shape": [], "data_offsets": [6 * size, 6 * size + 1]},
        }
        text = json.dumps(header).encode()
        yield struct.pack("<Q", len(text)) + text + bytes(6 * size + 1)


def csv():
    tables = ["1,2\n3,4\n", 'Title\r\n\r\na;"b ""c"""\r\n1,5;-inf\r\n', "x\ty\n1e3\tnan", "7"]
    tables += ["sep=|\n# note\ntrue|0x1f\n", ",a,b\n0,1.000,2\n1,3,4", "1 2  3\n4 5 6\n"]
    return [table.encode(code) for table in tables for code in ("utf-8", "utf-8-sig", "utf-16")]


def idx():
    for code, dtype in (8, "u1"), (9, "i1"), (11, ">i2"), (12, ">i4"), (13, ">f4"), (14, ">f8"):
        yield struct.pack(">HBBII", 0, code, 2, 2, 3) + np.arange(6, dtype=dtype).tobytes()


def gzipped():
    files = [npy()[0], npz()[0], next(safetensors()), csv()[0], next(idx())]
    packed = [gzip.compress(file, mtime=0) for file in files]
    return [*packed, packed[3] + packed[3] + bytes(8)]


def dictionary(sources):
    """The short texts in the reader's own source."""
    text = "".join(path.read_text() for path in sorted((ROOT / "src").glob(sources)))
    words = set(re.findall(r'"((?:[!#-\[\]-~]|\\x[0-9a-f]{2}){1,24})"', text))
    return "".join(f'"{word}"\n' for word in sorted(words) if not word.endswith(".h"))


# For each target, its seeds and its reader's source.
TARGETS = {
    "language": (language, "lang/**/*.cc"),
    "onnx": (onnx_models, "onnx/**/*.cc"),
    "stored": (list, "model/*.cc"),
    "npy": (npy, "io/npy*.cc"),
    "npz": (npz, "io/*.cc"),
    "safetensors": (safetensors, "io/safetensors*.cc"),
    "csv": (csv, "io/*.cc"),
    "idx": (idx, "io/*.cc"),
    "gzip": (gzipped, "io/*.cc"),
}


def main(folder):
    for target, (make, sources) in TARGETS.items():
        seeds = folder / target / "seeds"
        shutil.rmtree(seeds, ignore_errors=True)
        seeds.mkdir(parents=True)
        for number, seed in enumerate(dict.fromkeys(make())):
            if len(seed) <= MOST_BYTES:
                (seeds / f"{number}.{target}").write_bytes(seed)
        (folder / target / "dictionary").write_text(dictionary(sources))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
