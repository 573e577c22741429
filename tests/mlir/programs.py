"""The programs that both halves of the MLIR back end are tested on."""

import json
import re
import shutil
import struct

import numpy as np
from conftest import MINDC, ROOT, execute, mindc
from mlir.running import write_inputs, write_program
from ops.test_ops import ROWS

from ops import harness

INTEGERS = ["u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"]
DTYPES = ["bool", *INTEGERS, "f16", "bf16", "f32", "f64"]


def as_executable(model):
    """Enough of one for mindc to open."""
    trailer = struct.pack("<3Q", 64, len(model), 1) + b"mindcexe"
    return b"\x7fELF".ljust(64, b"\0") + model + trailer


def random_models(folder, first, count):
    """The random graphs of tests/runtime, each as a built model and its inputs."""
    execute(MINDC.parent.parent / "tests/write_random_models", folder, first, count)
    for seed in range(first, first + count):
        path = folder / f"{seed}.model"
        path.write_bytes(as_executable(path.read_bytes()))
        yield path, path.with_suffix(".safetensors")


def program_of(folder, inputs, results, items=()):
    """`inputs` maps each name to its type in the language, and its value."""
    params = ", ".join(f"{name}: {declared}" for name, (declared, _) in inputs.items())
    source = "\n".join([*items, f"fn main({params}) {{ (", ",\n".join(results), ") }"])
    return write_program(folder, source, {name: value for name, (_, value) in inputs.items()})


def harness_program(folder, part, parts):
    """Every case of a share of the op harness's rows, in f32, with the gradients of the first."""
    rng = np.random.default_rng(part)
    inputs, results, items = {}, [], []
    for row in ROWS[part::parts]:
        if harness.depends_on_data(row):
            continue
        for case in row.cases:
            makers = [x if isinstance(x, harness.Arg) else harness.real(*x) for x in case]
            args = {
                name: np.asarray(arg.draw(rng, arg.shape))
                for name, arg in zip("abcde", makers, strict=False)
            }
            result = np.asarray(row.reference(*args.values()))
            function = f"case{len(items)}"
            items.append(harness.define(function, row, args, result, "f32"))
            names = {f"{function}_{name}": x for name, x in args.items()}
            results.append(call := f"{function}({', '.join(names)})")
            for name, x in names.items():
                value = x.astype(np.float32) if harness.is_float(x) else x
                inputs[name] = harness.type_of(value), value
                if harness.is_float(x) and harness.is_float(result) and case is row.cases[0]:
                    results.append(f"grad(|{name}| sum(square({call})))({name})")
    return program_of(folder, inputs, results, items)


def awkward_values(dtype, count, rng):
    """Limits, ties and special values, then random bits, then ordinary numbers."""
    if dtype == "bool":
        return rng.random(count) < 0.5
    width = int(dtype.lstrip("bfiu"))
    bits = rng.integers(0, 2**width, count, dtype=f"u{width // 8}")
    # Each large one lies just past a tie of f16 or bf16, where rounding twice goes wrong.
    whole = [0, 1, -1, 2, 31, 32, 63, 64, 2**width // 2, 2**width // 2 - 1, 2**30 + 2**22 + 1]
    whole += [2**60 + 2**52 + 1, -(2**60) - 2**52 - 1, 2**62 + 2**38 + 1]
    if dtype in INTEGERS:
        chosen = [*whole, *rng.integers(-9, 40, count // 2).tolist()]
        bits[: len(chosen)] = [number % 2**width for number in chosen]
        return dtype.upper(), rng.permutation(bits)
    chosen = [
        *whole,
        np.nan,
        np.inf,
        -np.inf,
        -0.0,
        0.5,
        -2.5,
        1e-40,
        -1e-310,
        65520,
        2.0**31,
        3e38,
    ]
    chosen += [1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-8 + 2.0**-40, *rng.normal(0, 4, count // 2)]
    with np.errstate(over="ignore"):
        numbers = np.array(chosen, float).astype("f4" if dtype == "bf16" else f"f{width // 8}")
    bits[: len(chosen)] = numbers.view("u4") >> 16 if dtype == "bf16" else numbers.view(bits.dtype)
    return dtype.upper(), rng.permutation(bits)


MATHS = "exp fast_exp expm1 log log1p sin cos tan atan tanh erf sigmoid softplus silu gelu"
ON_ALL = "a == b; a != b; a < b; a <= b; minimum(a, b); maximum(a, b); where(a < c, b, c)"
ON_NUMBERS = "-a; abs(a); relu(a); a + b; a - b; a * b; a / b; fma(a, b, c)"
ON_INTEGERS = "!a; a & b; a | b; a ^ b; a << b; a >> b"
ON_FLOATS = "floor(a); ceil(a); round(a); trunc(a); sqrt(a)"


def element_program(folder, dtype, count=333):
    """Every element-wise op on one dtype, and its cast to every other."""
    rng = np.random.default_rng(DTYPES.index(dtype))
    inputs = {x: (f"Tensor<{dtype}, [{count}]>", awkward_values(dtype, count, rng)) for x in "abc"}
    own = [ON_NUMBERS, ON_INTEGERS if dtype in INTEGERS else ON_FLOATS]
    # A narrow dtype has the code of a wide one for these, which take LLVM the longest.
    if dtype.endswith(("32", "64")):
        own += ["pow(a, b); a % b", *(f"{name}(a)" for name in MATHS.split() if dtype[0] == "f")]
    ops = "; ".join([ON_ALL, *(["!a; a && b; a || b"] if dtype == "bool" else own)]).split("; ")
    return program_of(folder, inputs, [*ops, *(f"a as {other}" for other in DTYPES)])


def example_entries():
    """Each function of an example that can be run, as its file and its name."""
    for path in sorted((ROOT / "examples").rglob("*.mind")):
        text = path.read_text()
        name = str(path.relative_to(ROOT / "examples"))
        if "fn main(" in text or re.search(r"^let ", text, re.MULTILINE):
            yield name, None
        elif "--func" in text:
            yield from ((name, entry) for entry in re.findall(r"^fn (\w+)", text, re.MULTILINE))


def example(folder, name, entry):
    """A copy of the example, random inputs for it, and its options."""
    shutil.copytree((ROOT / "examples" / name).parent, folder / "example")
    model = folder / "example" / name.split("/")[-1]
    rng = np.random.default_rng(0)
    shapes = {"w1": (64, 64), "b1": 64, "w2": (64, 10), "b2": 10}
    weights = {field: rng.normal(0, 0.2, shape).astype("f4") for field, shape in shapes.items()}
    write_inputs(model.parent / "weights.safetensors", weights)
    flags = [f"--func={entry}"] if entry else []
    inputs = {}
    for spec in json.loads(mindc("inspect", model, "--json", *flags).stdout)["inputs"]:
        shape = [extent if isinstance(extent, int) else 70 for extent in spec["shape"]]
        kind, width = spec["dtype"][0], int(spec["dtype"][1:])
        numbers = rng.normal(0, 0.3, shape) if kind == "f" else rng.integers(0, 10, shape)
        inputs[spec["name"]] = np.asarray(numbers if shape else 2).astype(f"{kind}{width // 8}")
    if "probabilities" in inputs:  # It asserts an accuracy.
        inputs["labels"] = inputs["probabilities"].argmax(1).astype("i4")
    return model, write_inputs(folder / "inputs.safetensors", inputs), *flags
