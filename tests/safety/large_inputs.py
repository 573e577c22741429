"""Inputs that grow with `n`, each in one way. A row gives a file's name and its contents."""

import gzip
import io
import json
import struct

import numpy as np

from onnx import TensorProto, helper, numpy_helper


def lines(pattern, n, joint="\n"):
    return joint.join(pattern.format(i=i, next=i + 1) for i in range(n))


def main(body, before=""):
    return f"{before}\nfn main(x: f32) {{\n{body}\n}}"


# Each gives n for x = 0, and has the size of a large real program at n = 1,000.
SOURCES = {
    "statements": lambda n: main("let mut y = x;" + "y += 1.0;\n" * n + "y"),
    "names": lambda n: main("let a0 = x;" + lines("let a{next} = a{i} + 1.0;", n) + f"a{n}"),
    "shadowed names": lambda n: main("let x = x + 1.0;" * n + "x"),
    "functions": lambda n: main(
        lines("let x = f{i}(x);", n) + "x", lines("fn f{i}(x: f32) {{ x + 1.0 }}", n)
    ),
    "uncalled functions": lambda n: main(f"x + {n}", lines("fn f{i}(x: f32) {{ x + 1.0 }}", n)),
    "constants": lambda n: main(
        f"x + C{n}", "const C0 = 0;" + lines("const C{next} = C{i} + 1;", n)
    ),
    "closures": lambda n: main(lines("let f{i} = |t| t + 1.0; let x = f{i}(x);", n) + "x"),
    "structs": lambda n: main(
        lines("let x = S{i} {{ v: x }}.v + 1.0;", n) + "x", lines("struct S{i} {{ v: f32 }}", n)
    ),
    "fields": lambda n: main(
        "let s = S {" + lines("v{i}: 1.0,", n) + "};" + lines("let x = x + s.v{i};", n) + "x",
        "struct S {" + lines("v{i}: f32,", n) + "}",
    ),
    "arguments": lambda n: main(
        "f(" + lines("a{i} = x", n, ",") + ")",
        "fn f(" + lines("a{i}: f32", n, ",") + f") {{ a0 + {n} }}",
    ),
    "branches": lambda n: main("let mut y = x;" + "if y >= 0.0 { y += 1.0; }\n" * n + "y"),
    "branches and names": lambda n: main(
        "let a0 = x;"
        + lines("let mut a{next} = a{i}; if x == 0.0 {{ a{next} += 1.0; }}", n)
        + f"a{n}"
    ),
    "loops": lambda n: main("let mut y = x;" + "for i in 0..2 { y += 0.5; }\n" * n + "y"),
    "list": lambda n: main("x + sum([" + "1.0, " * n + "])"),
    "list items": lambda n: main(
        "let a = [" + "x + 1.0, " * n + "];" + lines("let x = x + a[{i}];", n) + "x"
    ),
    "unrolled loop": lambda n: main("let mut y = x; for t in (" + "1.0, " * n + ") { y += t; } y"),
    "gradient": lambda n: main("grad(|t| { let mut y = t;" + "y += t;" * (n - 1) + "y })(x)"),
    "gradients": lambda n: main("let x = x + grad(|t| t + 1.0)(x);" * n + "x"),
    "comments": lambda n: main("// é\n/* ü */" * 10 * n + f"x + {n}"),
    "one line": lambda n: main("let x = x + 1.0; /* é */" * n + "x"),
}


def onnx_model(nodes, output, weights=(), inputs=(), functions=()):
    declared = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in ("x", *inputs)
    ]
    graph = helper.make_graph(
        nodes, "m", declared, [helper.make_empty_tensor_value_info(output)], weights
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions).SerializeToString()


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], **attributes)


def one(name):
    return numpy_helper.from_array(np.float32([1]), name)


def chain(n, step, **rest):
    """`step(i, before, after)` gives the nodes that add 1."""
    steps = (step(i, f"v{i}" if i else "x", f"v{i + 1}") for i in range(n))
    return onnx_model([each for nodes in steps for each in nodes], f"v{n}", **rest)


def add_function(name):
    body = [node("Constant", "", "c", value_float=1.0), node("Add", "a c", "b")]
    return helper.make_function("local", name, ["a"], ["b"], body, [helper.make_opsetid("", 21)])


def branch(before, output):
    add = node("Add", f"{before} w", output)
    return helper.make_graph([add], "b", [], [helper.make_empty_tensor_value_info(output)])


NETWORKS = {
    "nodes": lambda n: chain(n, lambda i, a, b: [node("Add", f"{a} w", b)], weights=[one("w")]),
    "weights among the inputs": lambda n: chain(
        n,
        lambda i, a, b: [node("Add", f"{a} w{i}", b)],
        weights=[one(f"w{i}") for i in range(n)],
        inputs=[f"w{i}" for i in range(n)],
    ),
    "shape arithmetic": lambda n: chain(
        n,
        lambda i, a, b: [
            node("Shape", a, f"s{i}"),
            node("Abs", f"s{i}", f"t{i}"),
            node("Reshape", f"{a} t{i}", f"r{i}"),
            node("Add", f"r{i} w", b),
        ],
        weights=[one("w")],
    ),
    "functions": lambda n: chain(
        n,
        lambda i, a, b: [node(f"F{i}", a, b, domain="local")],
        functions=[add_function(f"F{i}") for i in range(n)],
    ),
    "branches": lambda n: chain(
        n,
        lambda i, a, b: [
            node("Less", f"{a} w", f"c{i}"),
            node("If", f"c{i}", b, then_branch=branch(a, "p"), else_branch=branch(a, "q")),
        ],
        weights=[one("w")],
    ),
}


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def many(n):
    return {"x": np.float32([[n]]), **{f"t{i}": np.float32([i]) for i in range(n)}}


def safetensors(arrays):
    header = {
        name: {"dtype": "F32", "shape": array.shape, "data_offsets": [4 * i, 4 * i + 4]}
        for i, (name, array) in enumerate(arrays.items())
    }
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + b"".join(x.tobytes() for x in arrays.values())


# Each holds a matrix, x, whose sum is n.
TABLES = {
    "csv rows": lambda n: b"a,b\n" + (b"0.0," * 99 + b"1\n") * n,
    "csv columns": lambda n: b",".join([b"0.0," * 99 + b"1"] * n),
    "csv titles": lambda n: b"a title\n\n" * 100 * n + b"%d,0" % n,
    "csv quotes": lambda n: b'"a' + b'""\n' * 100 * n + b'",b\n%d,0' % n,
    "csv in UTF-16": lambda n: (("0,0;" * 99 + "1\r\n") * n).encode("utf-16"),
    "npy in Fortran order": lambda n: saved(np.save, np.eye(1, 100, dtype=">f4").repeat(n, 0).T),
    "gzip members": lambda n: gzip.compress(b"0," * 99 + b"1\n") * n,
    "npz members": lambda n: saved(np.savez_compressed, **many(n)),
    "safetensors names": lambda n: safetensors(many(n)),
}
