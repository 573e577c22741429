"""Indices are checked in every mode, and integer division in all but --release."""

import ctypes
import pickle

import mindc as package
import numpy as np
import pytest
from conftest import execute, mind_error, mindc, run_mind
from fault_tools import unsanitized

PICK = "fn main(x: Tensor<f32, [3]>, i: i64) { x[i] }"
PAIR = "fn main(a: Tensor<T, [n]>, b: Tensor<T, [n]>) { BODY }"


def pair(body, dtype="i32"):
    return PAIR.replace("T,", f"{dtype},").replace("BODY", body)


@pytest.mark.parametrize("mode", [[], ["--debug"], ["--release"], ["--release", "--fast-math"]])
def test_an_index_is_checked_by_runs_and_executables(tmp_path, mode):
    (tmp_path / "m.mind").write_text(PICK)
    mindc("m.mind", *mode, cwd=tmp_path)
    for index in 3, -4:
        assert "E6001" in mind_error(PICK, {"x": [1, 2, 3], "i": index}, *mode)
        arguments = "--input=x=[1,2,3]", f"--input=i={index}"
        assert "m.mind:1" in execute(tmp_path / "m", *arguments, status=1).stderr


@pytest.mark.parametrize(
    ("cut", "good", "bad", "expected"),
    [("i:i + 2", -3, -1, [1, 2]), ("i:i + 2", 2, 3, [2, 3]), ("i:i - 3:-1", -2, 1, [2, 1, 0])],
)
def test_a_slice_does_not_wrap_around(cut, good, bad, expected):
    source = f"fn main(x: Tensor<f32, [4]>, i: i64) {{ x[{cut}] }}"
    assert run_mind(source, {"x": [0, 1, 2, 3], "i": good}).tolist() == expected
    assert "E6001" in mind_error(source, {"x": [0, 1, 2, 3], "i": bad})


@unsanitized
def test_an_index_is_checked_by_a_release_library(tmp_path):
    (tmp_path / "m.mind").write_text(PICK)
    mindc("m.mind", "--release", "--emit=shared", cwd=tmp_path)
    library, engine = ctypes.CDLL(str(tmp_path / "libm.so")), ctypes.c_void_p()
    assert library.m_engine_create(ctypes.c_int64(1), 1, ctypes.byref(engine)) == 0
    x, i, y = np.float32([1, 2, 3]), np.int64([3]), np.zeros(1, "f4")
    inputs, outputs = (ctypes.c_void_p * 2)(x.ctypes.data, i.ctypes.data), y.ctypes.data
    assert library.m_engine_run(engine, inputs, (ctypes.c_void_p * 1)(outputs)) == 6001
    i[0] = -1
    assert library.m_engine_run(engine, inputs, (ctypes.c_void_p * 1)(outputs)) == 0 and y == 3
    library.m_engine_free(engine)


@pytest.mark.parametrize("dtype", ["i32", "u8", "i64"])
@pytest.mark.parametrize(
    "body",
    [
        "a / b",
        "a % b",
        "floor_div(a, b)",
        "mod(a, b)",
        "let mut y = a; for i in 0..n { y[i] /= b[i]; } y",
        "vmap(|p, q| p / q)(a, b)",
    ],
)
def test_an_integer_divided_by_zero_is_an_error(body, dtype):
    source, inputs = pair(body, dtype), {"a": [7, 8], "b": [2, 0]}
    for mode in [], ["--debug"], ["--release-safe", "-O3"]:
        error = mind_error(source, inputs, *mode)
        assert error.startswith("test.mind:1:") and "division by zero" in error
    assert run_mind(source, inputs, "--release")[1] == 0
    assert run_mind(source, {"a": [7, 8], "b": [2, 1]})[0] == (
        1 if "%" in body or "mod" in body else 3
    )


@pytest.mark.parametrize(
    "body",
    [
        "let mut y = a; for i in 0..n { if b[i] != 0 { y[i] /= b[i]; } } y",
        "vmap(|p, q| if q != 0 { p / q } else { p })(a, b)",
        "vmap(|p, q| { let mut r = p; for i in 0..q / 2 { r /= q; } r })(a, b)",
        "a / where(b == 0, 1, b)",
    ],
)
def test_a_division_that_is_not_reached_is_no_error(body):
    assert run_mind(pair(body), {"a": [7, 8], "b": [2, 0]}).tolist() == [3, 8]


def test_a_built_or_loaded_model_keeps_its_check(tmp_path):
    (tmp_path / "m.mind").write_text(pair("a / b"))
    for mode, status in ("--release-safe", 1), ("--release", 0):
        mindc("m.mind", mode, cwd=tmp_path)
        execute(tmp_path / "m", "--input=[1]", "--input=[0]", status=status)
    model = package.load(tmp_path / "m.mind")
    for each in model, pickle.loads(pickle.dumps(model)):
        with pytest.raises(package.Error, match="division by zero"):
            each([1], [0])
