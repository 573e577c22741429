"""Every way to write a thing gives what the usual way gives."""

import numpy as np
import pytest
from conftest import mind_output, mindc, run_mind, run_mind_named
from safetensors.numpy import save_file

f32, f64, i32, i64, u8 = np.float32, np.float64, np.int32, np.int64, np.uint8


def check(source, expected, inputs=None):
    np.testing.assert_array_equal(run_mind(source, inputs), expected, strict=True)


@pytest.mark.parametrize(
    "annotation",
    [
        "Tensor<f64, [2, 3]>",
        "tensor<f64[2, 3]>",
        "Tensor[f64,(2,3)]",
        "Tensor<F64, (2, 3,)>",
        "diff tensor<f64[2, 3]>",
        "diff Tensor[F64, [2, 1 + 2]]",
        "&Tensor<f64, 2, 3>",
        "f64[2, 3]",
        "Matrix",
    ],
)
def test_tensor_types(annotation):
    check(f"type Matrix = f64[2, 3]; let x: {annotation}= 0.1; x", np.full((2, 3), 0.1))


@pytest.mark.parametrize(
    "call",
    [
        "zeros([2, 3], f64)",
        "zeros((2, 3), dtype=f64)",
        'zeros(shape: [2, 3], dtype: "f64",)',
        "zeros(2, 3, f64)",
        "tensor.zeros(f64, (2, 3))",
        "tensor::zeros(F64, [2, 3])",
        "tensor.zeros[f64, (2, 3)]",
        "std::tensor::zeros<f64>([2, 3])",
        "Tensor::zeros::<f64>([2, 3])",
        "zeros<f64, [2, 3]>()",
        "Tensor<f64, [2, 3]>::zeros()",
        "{ let x: Tensor<f64, [2, 3]> = zeros([2, 3]); x }",
        "{ let x: Tensor<f64, [2, 3]> = zeros(); x }",
        "[[0.0f64; 3]; 2]",
    ],
)
def test_ways_to_make_a_tensor(call):
    check(call, np.zeros((2, 3)))


VALUES = {
    # Literals and their dtypes.
    "1_000": i32(1000),
    "1e-5": f32(1e-5),
    "1.5E+3 + .5 + 2.": f32(1502.5),
    "0xff + 0b11 + 0o7": i32(265),
    "3000000000": i64(3000000000),
    "18446744073709551615": np.uint64(2**64 - 1),
    "-9223372036854775808": i64(-(2**63)),
    "let x = 255u8; x + 1": u8(0),
    "1_f64 / 3": f64(1 / 3),
    "let x: tensor<f32[]> = 2; let y: tensor<f32> = x; let z: F32 = y; z": f32(2),
    "let a = 2.0; [[a, a * 2], [1, -a]]": f32([[2, 4], [1, -2]]),
    "let v: [i64; 3] = [1, 2, 3]; v": i64([1, 2, 3]),
    "let x: Tensor<f64, [2]> = [0.1, 1]; x * 0.1": f64([0.1, 1]) * 0.1,
    "let x: Tensor<f32, [2]> = sum([1.0, 2.0]); x": f32([3, 3]),
    "let h: f16 = 0.1; h * 3": np.float16(0.1) * np.float16(3),
    "let x: f32 = 0.1; x + 0.2 - 0.3": f32(0.1) + f32(0.2) - f32(0.3),
    "ones([1], f64) * sqrt(2)": np.sqrt([2.0]),
    "f32::MAX": np.finfo(f32).max,
    "[1, 2] * 0.5": f32([0.5, 1]),
    # Operators.
    "[-7 / 2, -7 % 2, 2 ** 3 ** 2, -2 ** 2, 1 + 2 * 3]": i32([-3, -1, 512, -4, 7]),
    "[6 & 3, 6 | 3, 6 ^ 3, 1 << 4, -16 >> 2]": i32([2, 7, 5, 16, -4]),
    "let x = [8.0, 4.0]; x .+ x .* x ./ 2.0 .- 1.0": f32([39, 11]),
    "[[1.0, 2.0]] @ [[3.0], [4.0]] + 1": f32([[12]]),
    "[1 < 2, 2 <= 1, 1 > 2 || 2 >= 2, 1 == 1 && 1 != 1, !false]": np.bool_([1, 0, 1, 0, 1]),
    "let x = [1, 2, 3]; x > 1 && x < 3": np.bool_([0, 1, 0]),
    "[-1.9f32, 300.0] as u8": u8([0, 255]),
    "-2.7 as i32 * 2": i32(-4),
    "let mut x = 7; x += 3; x -= 1; x *= 4; x /= 5; x %= 4; x": i32(3),
    "argmax([1.0, 3.0]) == 1i32": np.True_,
    "shape(ones([2, 3])) == [2, 3] && ones([2]).shape != (3,)": np.True_,
    # Statements.
    "let a = 1\nlet b = a\n  + 2\n  - 1\n-b": i32(-2),
    "let a = 1\nlet b = a\n[a, b]": i32([1, 1]),
    "let x = 1; let x = x + 1; { let x = 9; } x;": i32(2),
    "let (a, (mut b, _)) = (1, (2, 3)); b += a; b": i32(3),
    "let (rows, columns) = shape(ones([2, 5])); rows * columns": i32(10),
    "let mut a = 1; let mut b = 2; (a, b) = (b, a); a * 10 + b": i32(21),
    "let p = ((1, 2), 3); p.0.1 + p[1]": i32(5),
    "let x; if true { x = 1 } else { x = 2 } x": i32(1),
    "if false { 1 } else if true { 2 } else { 3 }": i32(2),
    "/* a /* nested */ comment */ 1 // é\n": i32(1),
    "\ufefflet größe = 1;\r\n\tgröße + 1\r\n": i32(2),
    "on(cpu) { 4 }": i32(4),
    # Items.
    "#[inline(always)] pub fn f(x: i32,) -> i32 { return x + 1; } f(1,)": i32(2),
    "fn f(a, b = 2, c = 3) { a * 100 + b * 10 + c } f(1, c=5) + f(b: 0, a: 0)": i32(128),
    "fn f() -> unit { } fn g() -> () { return; } f(); g(); 1": i32(1),
    "fn main() -> i32 { let k = 3; fn times(x: i32) -> i32 { x * k } times(2) }": i32(6),
    "fn main() { let y = f(1); fn f(x) { x + 1 } y }": i32(2),
    "fn adder(k) { |x| x + k } let add2 = adder(2); adder(5)(add2(1))": i32(8),
    "fn twice(f: fn(f32) -> f32, x: f32) { f(f(x)) } twice(|v: f32| -> f32 { v * v }, 2)": f32(16),
    "let mut a = 1; let f = || a; let g = move || a; a = 2; [f(), g()]": i32([2, 1]),
    "let x: f64[20] = [0.1; 20]; x[0]": f64(0.1),
    "let one = || 1; one()": i32(1),
    "fn first<T, N>(x: Tensor<T, [N]>) -> T { x[N - N] } first([3u8, 4u8])": u8(3),
    "fn main() { A } const A: i64 = B * 2; const B = 4;": i64(8),
    "let scale = 2.0; fn main() { scale * 2 } main()": f32(4),
    "fn f() { later } let later = 3; f()": i32(3),
    "struct P { pub a: f32, b: i32 } let b = 2; let p = P { b, a: 1 }; p.a + p.b as f32": f32(3),
    "struct P { a: i32, b: i32 } let P { a, b: c } = P { a: 5, ..P(1, 2) }; a * c": i32(10),
    "struct P { a: f32[2] } let mut p = P { a: 1.0 }; p.a[1] += 2; (p - 0.5 * p).a": f32(
        [0.5, 1.5]
    ),
    "struct N { w: f32[2, h] } fn f(n: N) { h } f(N { w: ones([2, 7]) })": i32(7),
    "fn f(a: f32[n + 1], b: f32[n]) -> f32[2 * n] { zeros([2 * n]) } len(f([1, 2], [3]))": i32(2),
    "fn f(x: f32[k], k: i32) -> i32 { k } f([1, 2], 2)": i32(2),
    # Imports and calls.
    "import tensor::zeros; import diff::grad; import std.tensor; tensor.sum(zeros([1]))": f32(0),
    "use std::tensor::{ones, sum as total}; use std::tensor::*; total(ones([3]))": f32(3),
    "let x = [1, 2]; sum(x) + tensor.sum(x) + tensor::sum(x) + x.sum()": i32(12),
    "fn double(x) { x * 2 } 2.double()": i32(4),
    "fn sum(x) { tensor.sum(x) + 1 } sum([1, 2])": i32(4),
    "let diff = 1; let tensor = [2]; let grad = 3; diff + tensor.sum() + tensor::sum(grad)": i32(6),
    "let sum = sum([1, 2]); sum + sum([4])": i32(7),
    # Compile time.
    'fn f(mode: str) { if mode == "a" { 1 } else { compile_error("no") } } f("a")': i32(1),
    "fn f(n: i32) { if n == 0 { ones([1]) } else { concat([f(n - 1), f(0)]) } } f(2)": f32([1] * 3),
    "fn fib(n: i32) -> i32 { if n < 2 { return n } fib(n - 1) + fib(n - 2) } fib(15)": i32(610),
    "ones([sum([1, 1]), min(1, 5)])": np.ones((2, 1), f32),
    "let x: f32 = 2; if sqrt(x) > 1.0 { [1] } else { [1, 2] }": i32([1]),
}


@pytest.mark.parametrize("source", VALUES)
def test_value(source):
    check(source, VALUES[source])


def test_structs_and_tuples_flatten_by_name():
    source = """
    struct Layer { w: Tensor<f32, [n]>, b: f32 }
    struct Net { first: Layer, second: Layer }
    fn main(net: Net, pair: (i32, f32)) -> Net { net * pair.1 }
    fn other(x: f32) { (x, (x, Layer { w: [x], b: x })) }
    """
    inputs = {"net.first.w": [1], "net.first.b": 2, "net.second.w": [3, 4], "net.second.b": 5}
    results = run_mind_named(source, {**inputs, "pair.0": 0, "pair.1": 2})
    assert {name: value.tolist() for name, value in results.items()} == {
        "first.w": [2],
        "first.b": 4,
        "second.w": [6, 8],
        "second.b": 10,
    }
    names = list(run_mind_named(source, {"x": 1}, "--func=other"))
    assert names == ["output0", "output1.0", "output1.1.w", "output1.1.b"]


@pytest.mark.parametrize("extent", ["5 - n", "[1, 2, 3][n]", "if n > 2 { 4 } else { 3 }"])
def test_no_input_is_lost_to_a_dimension_that_waits_for_the_call(extent):
    a, b = "Tensor<f32, [n]>", f"Tensor<f32, [{extent}]>"
    values = [1, 2], [10, 20, 30], 100
    for start, names in [
        (f"fn main(a: {a}, b: {b}, c: f32)", ("a", "b", "c")),
        (f"fn main(p: ({a}, {b}, f32))", ("p.0", "p.1", "p.2")),
        (f"struct S {{ a: {a}, b: {b} }} fn main(p: (S, f32))", ("p.0.a", "p.0.b", "p.1")),
    ]:
        source = f"{start} {{ sum({names[0]}) + sum({names[1]}) + {names[2]} }}"
        check(source, f32(163), dict(zip(names, values, strict=True)))


def test_a_script_declares_inputs_and_asserts_shapes():
    source = "let y = input<[n, 2]> @ weights<[2, 1]>\ny<[n, 1]> + sum(input) + n"
    check(source, f32([[15], [19]]), {"input": [[1, 2], [3, 4]], "weights": [[1], [1]]})


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("ones([n + 1])", np.ones(5, f32)),
        ("arange(9)[1:n]", i32([1, 2, 3])),
        ("fn f(k: i32) -> i32 { if k < 2 { 1 } else { k * f(k - 1) } } f(n)", i32(24)),
    ],
)
def test_an_integer_input_can_decide_shapes(body, expected):
    check(f"fn main(n: i32) {{ {body} }}", expected, {"n": 4})


def test_print():
    source = r"""
    struct P { a: f32, b: (i32, bool) }
    fn main(x: f32) {
        print("x\tis \u{e9}", x, 1 / 2, shape(ones([2, 3])), P { a: x, b: (1, true) });
        println!("{} and {}", x + 1, "y");
        for i in 0..2 { if x > 0.0 { print(i) } else { print("never") } }
    }
    """
    lines = mind_output(source, {"x": 0.5}).stdout.splitlines()
    assert lines == ["x\tis é 0.5 0 [2, 3] P { a: 0.5, b: (1, true) }", "1.5 and y", "0", "1"]


def test_imports_and_loads_are_found_beside_the_file(tmp_path):
    (tmp_path / "my model/parts").mkdir(parents=True)
    folder = tmp_path / "my model"
    save_file({"w": f32([2, 3])}, folder / "parts/w.safetensors")
    (folder / "parts/weights.mind").write_text('const W = load("w.safetensors", "w");')
    (folder / "layers.mind").write_text(
        "import parts.weights; pub struct Box { x: f32 }\n"
        "pub fn scaled(box: Box) { weights::W * box.x }"
    )
    (folder / "main.mind").write_text(
        "import layers; use layers::{scaled as s};\n"
        "fn main() { let b: layers.Box = layers::Box { x: 1 };\n"
        "  sum(layers.scaled(b) + layers::scaled(b) + scaled(Box { x: 1 }) + s(b)) }"
    )
    assert mindc("run", "my model/main.mind", cwd=tmp_path).stdout == "output: f32 = 20\n"
