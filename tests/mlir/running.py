"""Runs what --emit=mlir writes, with upstream's tools and passes alone, and compares with mindc."""

import ctypes
import json
import os
import re
import struct
from pathlib import Path

import numpy as np
from conftest import execute, mindc

TOOLS = Path(os.environ.get("MIND_MLIR_DIR") or "/usr/lib/llvm-19/bin")
RUNTIME = TOOLS.parent / "lib/libmlir_c_runner_utils.so.19.1"

# docs/reference/mlir.md gives these.
PASSES = """
    --one-shot-bufferize=bufferize-function-boundaries,allow-return-allocs-from-loops,function-boundary-type-conversion=identity-layout-map
    --buffer-deallocation-pipeline --convert-bufferization-to-memref
    --convert-linalg-to-loops --expand-strided-metadata --lower-affine --convert-scf-to-cf
    --llvm-request-c-wrappers --convert-vector-to-llvm --convert-to-llvm
    --reconcile-unrealized-casts
"""
# The names of safetensors, and the bits of each float's infinity.
INFINITIES = {"F16": 0x7C00, "BF16": 0x7F80, "F32": 0x7F800000, "F64": 0x7FF << 52}
KINDS = {"f": "F", "i": "I", "u": "U"}


def read_bits(path):
    """The tensors of a safetensors file, as pairs of a dtype and an array of unsigned integers."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        first, last = entry["data_offsets"]
        width = 8 if entry["dtype"] == "BOOL" else int(entry["dtype"].lstrip("BFIU"))
        bits = np.frombuffer(data[start + first : start + last], f"u{width // 8}")
        tensors[name] = entry["dtype"], bits.reshape(entry["shape"]).copy()
    return tensors


def write_inputs(path, arrays):
    """Takes arrays, or pairs as `read_bits` gives them."""
    header, body = {}, b""
    for name, value in arrays.items():
        dtype, array = value if isinstance(value, tuple) else (None, np.asarray(value))
        if dtype is None:
            kind = array.dtype.kind
            dtype = "BOOL" if kind == "b" else f"{KINDS[kind]}{8 * array.itemsize}"
        ends = [len(body), len(body) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": ends}
        body += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)
    return path


def with_one_nan(dtype, bits):
    if dtype not in INFINITIES:
        return bits
    all_but_sign = bits.dtype.type((1 << 8 * bits.itemsize - 1) - 1)
    return np.where(bits & all_but_sign > INFINITIES[dtype], all_but_sign, bits)


def assert_same_bits(actual, expected):
    assert actual.keys() == expected.keys()
    for name, (dtype, bits) in expected.items():
        mine, theirs = with_one_nan(*actual[name]), with_one_nan(dtype, bits)
        np.testing.assert_array_equal(mine, theirs, err_msg=f"result {name}", strict=True)


def in_release(flags):
    """Unless a mode is given, an integer divided by 0 has a value to compare."""
    return (
        flags if {"--debug", "--release", "--release-safe"} & set(flags) else ["--release", *flags]
    )


def results_of(folder, *arguments):
    mindc("run", *arguments, "--save=results.safetensors", cwd=folder)
    return read_bits(folder / "results.safetensors")


def compile_module(module, level="-O0"):
    """Returns a shared library."""
    passes = [word.replace(",", " ") for word in PASSES.split()]
    lowered = execute(TOOLS / "mlir-opt", module, *passes).stdout
    llvm = execute(TOOLS / "mlir-translate", "--mlir-to-llvmir", input=lowered).stdout
    code, library = module.with_suffix(".o"), module.with_suffix(".so")
    options = level, "-mcpu=native", "-relocation-model=pic", "-filetype=obj"
    execute(TOOLS / "llc", *options, "-o", code, input=llvm)
    execute(TOOLS / "ld.lld", "-shared", code, RUNTIME, f"-rpath={RUNTIME.parent}", "-o", library)
    return library


def signature(module):
    """The names of @main's arguments, and of its results."""
    line = re.search(r"func\.func @main\((.*)\) -> \((.*)\) \{$", module.read_text(), re.MULTILINE)
    return [re.findall(r'mind\.name = "([^"]*)"', part) for part in line.groups()]


def call(module, library, inputs, like):
    """Calls @main. The results get the dtypes and ranks of those in `like`."""
    input_names, output_names = signature(module)
    arrays = [inputs[name][1].copy() for name in input_names]
    descriptors = [
        np.array([x.ctypes.data] * 2 + [0, *x.shape, *(s // x.itemsize for s in x.strides)])
        for x in arrays
    ]
    fields = np.zeros(sum(3 + 2 * like[name][1].ndim for name in output_names), np.int64)
    pointers = [fields, *descriptors] if output_names else descriptors
    ctypes.CDLL(library)._mlir_ciface_main(*(ctypes.c_void_p(x.ctypes.data) for x in pointers))
    ctypes.CDLL(None).fflush(None)
    results = {}
    for name in output_names:
        dtype, model = like[name]
        (_, data, offset, *sizes), fields = np.split(fields, [3 + 2 * model.ndim])
        shape = sizes[: model.ndim]
        raw = ctypes.string_at(
            int(data + offset * model.itemsize), int(np.prod(shape)) * model.itemsize
        )
        bits = np.frombuffer(raw, model.dtype).reshape(shape)
        results[name] = dtype, bits & 1 if dtype == "BOOL" else bits
    return results


def check_module(folder, model, inputs=None, *flags, level="-O0"):
    """The emitted module must give the bits of `mindc run`. `inputs` is a safetensors file."""
    given = read_bits(inputs) if inputs else {}
    arguments = [model, *in_release(flags), *([f"--input={inputs}"] if given else [])]
    expected = results_of(folder, *arguments)
    # The loader knows a library by its path, so each needs its own.
    module = folder / f"module{len(list(folder.glob('module*.mlir')))}.mlir"
    mindc("run", *arguments, "--emit=mlir", "-o", module, cwd=folder)
    assert_same_bits(call(module, compile_module(module, level), given, expected), expected)
    return module


def check_loops(folder, model, inputs=None, *flags, level=3):
    """The same for --mlir-opt."""
    arguments = [
        model,
        *in_release(flags),
        *([f"--input={inputs}"] if inputs and read_bits(inputs) else []),
    ]
    expected = results_of(folder, *arguments)
    assert_same_bits(results_of(folder, *arguments, f"--mlir-opt={level}"), expected)


def write_program(folder, source, inputs=None):
    """Returns the paths of the model and of its inputs."""
    (folder / "test.mind").write_text(source)
    return folder / "test.mind", write_inputs(folder / "inputs.safetensors", inputs or {})
