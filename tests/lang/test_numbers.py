"""Constants and untyped integers give the exact value, as Python's integers do, or an error."""

import math
import operator
import random
import re

import numpy as np
import pytest
from conftest import FULL, mind_error, mind_output, run_mind

i32, i64 = np.int32, np.int64
TOTAL = "let mut t = 0; for i in 0..100000 { t += i } "
T = sum(range(100000))

MISTAKES = {
    "divided by zero": [
        "1 / 0",
        "1 % 0",
        "1u8 / 0",
        "mod(1, 0)",
        "floor_div([1], 0)",
        "div(1, 2 - 2)",
        "6 / arange(3)",
        "[1, 2] % [1, 0]",
        "1 / abs(0)",
        "(1, 2) / 0",
        "let mut x = 1; x /= 0",
        "fn main(x: i32) { x / 0 }",
    ],
    "negative": ["10 ** -3", "[2] ** [-1]", "1 << -1", "1 >> -1", "fn main(x: i32) { pow(x, -1) }"],
    "overflows": [
        "2 ** 70",
        "1 << 63",
        "1i32 << 32",
        "9223372036854775807 + 1",
        "18446744073709551615 + 1",
        "-(-9223372036854775808)",
        "255u8 + 1",
        "0u32 - 1",
        "-i32::MIN",
        "abs(i32::MIN)",
        "floor_div(i32::MIN, -1)",
        "square(1 << 40)",
        "fma(1 << 40, 1 << 40, 1)",
        "abs(1) << 70",
        "[2] ** 70",
        "[100i8] + 100",
        "prod([100000i32, 100000])",
        "cumsum(full([3], i32::MAX))",
        "sum(arange(1000) ** 3)",
        "1e308 * 10",
    ],
    "out of range": ["128i8", "-1u8", "-18446744073709551615", "1e39f32", "70000f16"],
    "does not fit": [
        "1e39",
        "[1e39]",
        "print(1e39)",
        "where([true], 1e39, 0)",
        "ones([1], f16) * 70000",
        "random_uniform([1], 0, 1e39)",
        "300 as u8",
        "-1 as u32",
        "1e10 as i32",
        "NAN as i32",
        "1e39 as f32",
        "[1, 300] as u8",
        "tensor([300], u8)",
        "arange(300, u8)",
        "ones([300], u8) * arange(300)",
        "for i in 250u8..300 { }",
        "for i in -1..3u8 { }",
    ],
}


@pytest.mark.parametrize(
    ("words", "source"), [(words, source) for words in MISTAKES for source in MISTAKES[words]]
)
def test_a_wrong_constant_does_not_compile(words, source):
    assert words in mind_error(source, command="compile").splitlines()[0]


def test_a_dimension_is_judged_by_its_real_value():
    source = "fn main(x: f32[n]) { 12 / (n - 2) + n ** 9 }"
    assert run_mind(source, {"x": [0] * 3}) == 12 + 3**9
    assert "divided by zero" in mind_error(source, {"x": [0] * 2})
    assert "overflows" in mind_error(source, {"x": [0] * 200})


def truncating(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


EXACT = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: truncating(a, b) if b else None,
    "%": lambda a, b: a - b * truncating(a, b) if b else None,
    "**": lambda a, b: pow(a, b if b < 66 else 66 + b % 2) if b >= 0 else None,
    "<<": lambda a, b: a << min(b, 66) if b >= 0 else None,
    ">>": lambda a, b: a >> min(b, 66) if b >= 0 else None,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    ">=": operator.ge,
}


@pytest.mark.parametrize("dtype", ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"])
def test_typed_constants_have_the_bits_of_run_time_or_are_refused(dtype):
    bits, signed = int(dtype[1:]), dtype[0] == "i"
    low = -(2 ** (bits - 1)) * signed

    def wrapped(value):
        return (value - low) % 2**bits + low

    values = [wrapped(v) for v in [0, 1, -1, 3, -7, bits, 2 ** (bits - 1) - 1, 2 ** (bits - 1)]]
    start = " ".join(f"let c{i} = {value}{dtype};" for i, value in enumerate(values))
    checks, refused = [], []
    for sign, function in EXACT.items():
        accepted = []
        for i, j in np.ndindex(len(values), len(values)):
            exact = function(values[i], values[j])
            may_wrap = not signed or (sign == "<<" and values[j] < bits)
            if sign == "**" and not signed:
                exact = pow(values[i], values[j], 2**bits)
            if exact is None or (wrapped(exact) != exact and not may_wrap):
                refused.append(f"c{i} {sign} c{j};")
            else:
                accepted.append((f"c{i}", f"c{j}", exact))
        left, right, exact = zip(*accepted, strict=True)
        folded = ", ".join(f"{a} {sign} {b}" for a, b, _ in accepted)
        expected = ", ".join(
            str(v).lower() if isinstance(v, bool) else f"{wrapped(v)}{dtype}" for v in exact
        )
        staged = f"([{', '.join(left)}] + zero) {sign} ([{', '.join(right)}] + zero)"
        checks += [
            f'assert [{expected}] == ({side}), "{sign}";' for side in (f"[{folded}]", staged)
        ]
    assert run_mind(f"fn main(zero: {dtype}) {{ {start} {' '.join(checks)} 1 }}", {"zero": 0}) == 1
    for first in range(0, len(refused), 40):
        some = refused[first : first + 40]
        messages = mind_error("\n".join([start, *some]), command="compile")
        assert len(re.findall(r"error\[E2101\]", messages)) == len(some), messages


VALUES = {
    # What needs an i64 gets one.
    TOTAL + "t": i64(T),
    TOTAL + "if t > 0 { t } else { 0 }": i64(T),
    TOTAL + "[t, 1] * 2": i64([2 * T, 2]),
    TOTAL + "stack([t, 1])": i64([T, 1]),
    TOTAL + "sum(tensor([t, t]))": i64(2 * T),
    TOTAL + "reshape(t, [1]) + sort([t; 1])": i64([2 * T]),
    TOTAL + "where([true, false], t, 0)": i64([T, 0]),
    TOTAL + "vmap(|x| t)([1])": i64([T]),
    TOTAL + "let mut v = [0, 0]; v[1] = t; v": i64([0, T]),
    TOTAL + "fn same<T>(x: Tensor<T, []>) { x } same(t)": i64(T),
    TOTAL + "[t > 1000000000i32, 1000000000i32 >= t, t == 704982704i32]": np.bool_([1, 0, 0]),
    "let mut f = 1; for i in 1..=20 { f *= i } f": i64(2432902008176640000),
    "let mut h = [0, 0]; for i in 0..200000 { h[i % 2] += i } h": i64([2 * T, 2 * T + 100000]),
    "let mut x = 0; for i in 0..1 { x = [3000000000, 1][i] } x": i64(3000000000),
    "let mut a = 1 << 30; let mut b = 0; for i in 0..99 { b = a >> 9; a = min(2*a, 1 << 50) } b": (
        i64(2**41)
    ),
    "let mut h = [0, 2147483600]; while h[0] < 100 { h += 1 } h": i64([100, 2147483700]),
    "abs(-3000000000)": i64(3000000000),
    "sum(arange(100000))": i64(T),
    "prod([100000, 100000])": i64(10**10),
    "[2147483647] + 1": i64([2**31]),
    "[1] << 40": i64([2**40]),
    "[[100000]] @ [[100000]]": i64([[10**10]]),
    "argmax(arange(300)) == 43u8": np.False_,
    # What is proved to fit stays an i32.
    TOTAL + "t % 7": i32(T % 7),
    TOTAL + "[t / 1000] + [1i32]": i32([T // 1000 + 1]),
    TOTAL + "stack([t / 1000, 1]) * 2 + 1i32": i32([T // 1000 * 2 + 1, 3]),
    TOTAL + "if t < 0 { t } else { 1i32 }": i32(1),
    "sum(arange(60000))": i32(sum(range(60000))),
    "let mut n = 0; for i in 0..900 { for j in 0..i { if j % 2 == 0 { n += 1 } } } n": i32(202500),
    "let mut i = 0; let mut s = 0; while i < 1000 { i += 1; s += i } s": i32(500500),
    "let mut i = 999; while i > 0 { if i == 2 { break } i -= 1 } i": i32(2),
    "let mut best = 0; for i in 0..1000 { if i % 7 == 0 { best = i } } best + 1": i32(995),
    "let mut a = 48; let mut b = 18; while b != 0 { (a, b) = (b, a % b) } a": i32(6),
    "let mut f = 1; for i in 1..=10 { f *= i } f": i32(3628800),
    "let mut h = [0, 0]; for i in 0..1000 { h[i % 2] += 1 } h": i32([500, 500]),
    # What is meant to wrap, or to be infinite.
    "let seed: u32 = 4000000000; seed * 3": np.uint32(4000000000 * 3 % 2**32),
    "[1i32 << 31, 3000000000i64 as i32]": i32([-(2**31), 3000000000 - 2**32]),
    "-1i32 as u32": np.uint32(2**32 - 1),
    "[-128i8, i8::MIN]": np.int8([-128, -128]),
    "[1.0 / 0.0, f32::INFINITY]": np.float32([np.inf, np.inf]),
    "where([true], 1e300, 0) + zeros([1], f64)": np.float64([1e300]),
    # Ranges that end just outside their dtype.
    "let mut s = 0u32; for i in (0u32..4u32).rev() { s = s * 10 + i } s": np.uint32(3210),
    "let mut s = 0u8; for i in (0..=4u8).rev().step_by(2) { s = s * 5 + i } s": np.uint8(110),
    "let mut s = 0u8; for i in range(2u8, -1, -1) { s = s * 10 + i } s": np.uint8(210),
    "arange(5)[(0..3).rev()]": i32([2, 1, 0]),
}


@pytest.mark.parametrize("source", VALUES)
def test_value(source):
    np.testing.assert_array_equal(run_mind(source), VALUES[source], strict=True)


def test_a_total_prints_in_full():
    assert mind_output(TOTAL + "print(t, [t], (t,))").stdout == f"{T} [{T}] ({T})\n"


@pytest.mark.parametrize(
    "rest",
    [
        "t + 1i32",
        "fn f(x: i32) { x } f(t)",
        "let x: i32 = t; x",
        "[t, 1i32]",
        "concat([[t], [1i32]])",
        "full([2], t, i32)",
        "-t + 1u64",
        "if t > 0 { t } else { 1i32 }",
        "if t < 0 { 1i32 } else { t }",
        "let mut v = zeros([2], i32); v[0] = t; v",
        "for i in 0..2 { t += 1i32 } t",
        "let mut v = zeros([300], u8); for i in 0..300 { v[i] = i } v",
        "argmax(arange(300)) + 1u8",
        "for i in 0u8..300i32 { t += i as i64 } t",
    ],
)
def test_what_does_not_fit_the_dtype_that_it_meets_is_an_error(rest):
    assert "does not fit in" in mind_error(TOTAL + rest, {}, "--release")


@pytest.mark.parametrize(
    ("source", "last", "value"),
    [
        ("let mut x = 1; for i in 1..=N { x *= i } x", 20, math.factorial(20)),
        ("let mut x = 1; for i in 0..=N { x = 2 ** i } x", 62, 2**62),
        ("let mut x = 1; for i in 0..=N { x = 1 << i } x", 62, 2**62),
        ("let mut x = [1]; for i in 0..N { x += x } x[0]", 62, 2**62),
        ("let mut x = 9223372036854775800; for i in 0..N { x += 1 } x", 7, 2**63 - 1),
    ],
)
def test_an_untyped_integer_stops_at_64_bits(source, last, value):
    assert run_mind(f"const N = {last}; {source}") == value
    assert "overflows i64" in mind_error(f"const N = {last + 1}; {source}", {}, "--release")


def test_a_constant_too_large_to_compute_while_compiling_is_checked_at_run_time():
    assert "overflows i32" in mind_error("sum(arange(100000) * 2)", {}, "--release")
    assert run_mind("sum(arange(100000) * 2 - 99999)") == 0


def test_what_is_proved_to_fit_needs_no_check():
    source = """fn main(x: f32[4, 9], labels: i32[4]) {
        let mut total = 0i32;
        let mut steps = 0;
        for i in 0..1000 { total += 2 * i + sum(argmax(x, axis=1) == labels); steps += i }
        while steps < total { steps += 1 }
        (total, steps)
    }"""
    assert "assert" not in mind_output(source, {}, "--emit=ir", command="compile").stdout


class RandomTotals:
    """Writes loops over untyped integers in both languages, with values on either side of 2^31."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        starts = [(name, self.number()) for name in "abc"]
        self.mind = [f"let mut {name} = {value};" for name, value in starts]
        self.python = [f"{name} = {value}" for name, value in starts]
        self.loop(0, [*"abc"])

    def number(self):
        return self.random.choice([0, 1, 2, -3, 1000, 46341, -(2**24), 2**26, 2**31 - 9, -(2**31)])

    def add(self, depth, python, mind):
        self.python.append(" " * depth + python)
        self.mind.append(mind)

    def loop(self, depth, names):
        i, trips = f"i{len(self.mind)}", self.random.choice([2, 5, 70])
        kind = self.random.choice(["for", "up", "down"])
        if kind == "for":
            self.add(depth, f"for {i} in range({trips}):", f"for {i} in 0..{trips} {{")
        else:
            start, test, step = (0, f"< {trips}", 1) if kind == "up" else (trips, ">= 1", -1)
            self.add(depth, f"{i} = {start}", f"let mut {i} = {start};")
            self.add(depth, f"while {i} {test}:", f"while {i} {test} {{")
            self.add(depth + 1, f"{i} += {step}", f"{i} += {step};")
        self.block(depth + 1, [*names, i])

    def block(self, depth, names):
        for _ in range(self.random.randint(1, 3)):
            name, choice = self.random.choice("abc"), self.random.random()
            x, y = (self.random.choice([*names, name, f"({self.number()})"]) for _ in range(2))
            if depth < 2 and choice < 0.2:
                self.loop(depth, names)
            elif depth < 3 and choice < 0.4:
                self.add(depth, f"if {x} < {y}:", f"if {x} < {y} {{")
                self.block(depth + 1, names)
            else:
                sign = self.random.choice([*"+++--*&|^", "max", "min", "mod", "floor_div"])
                y = self.random.choice([3, -7, 2**31]) if sign in ("mod", "floor_div") else y
                x = self.random.choice([x, name])
                value = f"{x} {sign} {y}" if len(sign) == 1 else f"{sign}({x}, {y})"
                self.add(depth, f"{name} = checked({value})", f"{name} = {value};")
        self.mind.append("}")

    def results(self):
        """None if 64 bits are too few."""

        def checked(value):
            return int(i64(value))

        scope = {"checked": checked, "mod": operator.mod, "floor_div": operator.floordiv}
        try:
            exec("\n".join(self.python), scope)
        except OverflowError:
            return None
        return [scope[name] for name in "abc"]


@pytest.mark.parametrize("batch", range(300 if FULL else 10))
def test_random_totals(batch):
    programs = [RandomTotals(20 * batch + i) for i in range(20)]
    expected = {"\n".join(program.mind): program.results() for program in programs}
    expected = {body: values for body, values in expected.items() if values}
    results = run_mind("(" + "".join(f"{{ {body} (a, b, c) }},\n" for body in expected) + ")")
    assert {result.dtype.name for result in results} == {"int32", "int64"}
    for i, (body, values) in enumerate(expected.items()):
        assert [int(result) for result in results[3 * i : 3 * i + 3]] == values, body
