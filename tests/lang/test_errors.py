"""Diagnostics: their codes, places and words, and the programs that must not get one."""

import re

import pytest
from conftest import ROOT, mind_error, mind_output, mindc, run_mind

# `§` marks each place that is reported. Then come the codes, and words of the first message.
MISTAKES = [
    ('let s = "é"; §$', "E1002", "`$`"),
    ("1 §− 2", "E1002", "U+2212"),
    ("§# a comment", "E1002", "`//`"),
    ('print(§"open\n)', "E1003", "never ends"),
    (r'print("a§\q")', "E1004", "escape"),
    ("§1.2.3; §12abc; §1e999; §99999999999999999999; §0x; §256u8", "E1005 " * 6, "1.2.3"),
    ("1 §/* open", "E1006", "never ends"),
    ("let §= 1;\nlet x = (1 + §);\nlet y = 2;", "E1101 E1101", "expected a name, found `=`"),
    ("fn f() §{\n let x = 1;", "E1101", "never closed"),
    ("let x = 1 §2", "E1101", "`;`"),
    ("1 < 2 §< 3", "E1101", "chained"),
    ("§conv2d(ones([1, 2, 2, 1]), None)", "E2001", "`w` must be a tensor"),
    ("§attention(eye(2), eye(2), None)", "E2001", "`value` must be a tensor"),
    ("§lstm(eye(2), None, ones([2, 8]))", "E2001", "`w_input` must be a tensor"),
    ("§mse(eye(2), None)", "E2001", "`target` must be a tensor"),
    ("f(1) §= 2", "E1101", "assigned"),
    ("for i in 0..2 { let f = || §break; }", "E1101", "not inside a loop"),
    ("§trait T { fn f(); }\n§impl T for A {}", "E1102 E1102", "trait"),
    ("pub §enum E { A, B }", "E1102", "enum"),
    ("fn f(x: i32) { let y = §match x { 0 => 1, _ => 2 }; y }", "E1102", "match"),
    ('§extern "C" { fn f(); }', "E1102", "extern"),
    ("import §missing;", "E1103", "missing.mind"),
    ("import §test;", "E1103", "cycle"),
    ('1 §+ "a"', "E2001", "the integer 1 and a string"),
    ("if §1 { }", "E2001", "bool"),
    ("if [1, 2] §> 1 { }", "E2001", "`where`"),
    ("let §(a, b) = (1, 2, 3); a + b", "E2001", "2 parts"),
    ("fn f() -> f32 { §1.0; }", "E2001", "no `;`"),
    ("struct A { x: f32 } struct B { x: f32 } fn f(a: A) {} f(§B { x: 1 })", "E2001", "`B`"),
    ("fn f(x: f32) { §if x > 0.0 { ones([1]) } else { ones([2]) } }", "E2001", "f32[2]"),
    ("let mut x = ones([1]); §for i in 0..3 { x = concat([x, x]) }", "E2001", "`x` from f32[1]"),
    ("let weight = 1; §wieght + §other", "E2002 E2002", "did you mean `weight`"),
    ("if false { §nothing(1) }", "E2002", "nothing"),
    ("tensor.§softmx(1)", "E2002", "softmax"),
    ("[1].§summ()", "E2002", "`sum`"),
    ("fn f(x: §f33) { x + 1 }", "E2002", "f32"),
    ("struct P { bias: f32 } P { bias: 1 }.§bais", "E2002", "bias"),
    ("fn main(§x) { x }", "E2003", "needs a type"),
    ("fn main(a: [f32; n], §b: [(f32, f32); n]) { a }", "E2003", "number of inputs"),
    ("fn main(n: i32, §b: [(f32, f32); n]) { ones([n]) }", "E2003", "number of inputs"),
    ("let §x: Tensor<f32, [n]> = 0.0;", "E2003", "shape"),
    ("fn f(c: bool) { let x; if c { x = 1 } §x }", "E2003", "before it has a value"),
    ("const A = B; const B = §A;", "E2003", "before it has a value"),
    ("ones([2]) §+ ones([2], f64)", "E2004", "f32[2] and f64[2]"),
    ("ones([2], i32) §* 0.5", "E2004", "0.5"),
    ("ones([2], u8) §+ 256", "E2004", "256 does not fit in u8"),
    ("let mut x = ones([2]); x §= ones([2], i32)", "E2004", "assign"),
    ("fn f(x: f32) {} f(§1i32)", "E2004", "argument `x` of `f`"),
    ("§exp(ones([2], i32))", "E2005", "floats"),
    ("ones([2])§[0.5]", "E2005", "index"),
    ("fn f(a, b) {} §f(1); §f(1, 2, 3); §f(1, c=2)", "E2007 " * 3, "`b` is missing"),
    ("§relu(); §relu(1, 2); §sum([1], axs=0)", "E2007 " * 3, "relu(x)"),
    ("struct P { a: f32, b: f32 } §P { a: 1 }", "E2007", "`b` is missing"),
    ('§conv2d(ones([1, 2, 2, 1]), ones([1, 1, 1, 1]), padding="full")', "E2101", '"same"'),
    ("fn main(x: i32[2]) { §zeros([x[0]]) }", "E2102", "compile time"),
    ("let x = ones([9]); for i in 0..3 { x§[0:i] }", "E2102", "length"),
    ("let x = 1; §x = 2", "E2103", "mut x"),
    ("let mut x = 1; fn f() { §x += 1 }", "E2103", "around it"),
    ("fn f(a, §a) {} fn §f() {} struct S { x: f32, §x: f32 }", "E2104 " * 3, "twice"),
    ('fn f(k) { if k > 1 { §compile_error("too many:", k) } } f(2)', "E2105", "too many: 2"),
    ("ones([2, 3]) §+ ones([4])", "E3001", "[2, 3] and [4]"),
    ("fn f(a: f32[n], b: f32[m]) { a §+ b }", "E3001", "[n] and [m]"),
    ("fn main() { fn inner(a: f32[2]) { a §* ones([3]) } }", "E3001", "[2] and [3]"),
    ("fn f(unknown) { ones([2]) §+ ones([3]) + unknown }", "E3001", "[2] and [3]"),
    ("let §x: Tensor<f32, [2]> = [[1.0]]", "E3002", "f32[2], but is f32[1, 1]"),
    ("fn main(a: f32[n, 3], b: f32[4, k]) { a §@ b }", "E3003", "[n, 3] and [4, k]"),
    ("fn f(a: f32[n], b: f32[n]) {} f([1], §[1, 2])", "E3003", "`n` is 1 here"),
    ("fn f(a: f32[n, m]) -> f32[m, n] { §a }", "E3003", "f32[m, n], but is f32[n, m]"),
    ("struct P { a: f32[n], b: f32[n] } P { a: [1], §b: [1, 2] }", "E3003", "field `b`"),
    ("struct P { a: f32[2] } let mut p = P { a: 0 }; p.a §= ones([3])", "E3003", "field `a`"),
    ("let x = ones([2]); §x<[3]>", "E3003", "f32[3]"),
    ("§sum(ones([2]), axis=1)", "E3004", "axis 1"),
    ("§sum(ones([2, 2]), axes=[0, -2])", "E3005", "axis"),
    ("§reshape(ones([2, 3]), [4])", "E3007", "6"),
    ("§transpose(ones([2, 3]), [0, 0])", "E3008", "permutation"),
    ("§squeeze(ones([2, 3]), axes=[0])", "E3009", "[2, 3]"),
    ("let x = §[[1.0, 2.0], [3.0]];", "E3010", "[2] and [1]"),
    ("fn f(x) { §f(x) } f(1)", "E4101", "recursion"),
    (
        "fn f(x: f32) { §if x > 0.0 { f(x - 1) } else { x } } fn main(x: f32) { f(x) }",
        "E4101",
        "256",
    ),
    ("struct S { s: §S } fn main(s: S) {}", "E4101", "itself"),
    ("§zeros([1 << 40, 1 << 40])", "E4101", "2^56"),
    ("let x = ones([2]); §backward(sum(x), x[0])", "E5001", "after it"),
    ("§grad(|n: i32| 1.0)(1)", "E5001", "no float"),
    ("ones([3])§[3]; (1, 2).§2; §gather(ones([2]), [0, 2])", "E6001 " * 3, "3"),
    ('§load("missing.safetensors", "w")', "E6103", "missing.safetensors"),
    # Nothing follows from a mistake, and a run finds several.
    ("let a = ones([2]) §+ ones([3]);\nlet b = sum(a @ a)[0].x;\n§c + b", "E3001 E2002", "[3]"),
]


def check(source):
    return mind_output(source, command="compile")


def places_in(messages):
    return re.findall(r"^test\.mind:(\d+):(\d+): error\[(E\d+)\]", messages, re.MULTILINE)


@pytest.mark.parametrize(("marked", "codes", "words"), MISTAKES)
def test_mistake(marked, codes, words):
    places = [
        (str(number), str(len("".join(line.split("§")[: mark + 1])) + 1))
        for number, line in enumerate(marked.split("\n"), 1)
        for mark in range(line.count("§"))
    ]
    messages = mind_error(marked.replace("§", ""), command="compile")
    expected = [(*place, code) for place, code in zip(places, codes.split(), strict=True)]
    assert places_in(messages) == expected, messages
    without_source = re.sub(r"^ +\d* \|.*$", "", messages, flags=re.MULTILINE)
    assert words in without_source.split("error[")[1]


@pytest.mark.parametrize("source", [b"// \xff\n1", b'"\xc0\x80"', "1".encode("utf-16")])
def test_invalid_utf8(source):
    assert "E1001" in mind_error(source)


def test_a_diagnostic_in_full(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/layers.mind").write_text("fn dense(x, w) {\r\n\tx @ w\r\n}")
    (tmp_path / "models/m.mind").write_text("import layers;\ndense(ones([1, 2]), ones([3, 4]))")
    assert mindc("compile", "models/m.mind", cwd=tmp_path, status=1).stderr.splitlines() == [
        "models/layers.mind:2:4: error[E3003]: matmul: the inner dimensions of [1, 2] and [3, 4] "
        "differ",
        "  2 | \tx @ w",
        "    | \t  ^",
        "  note: called from models/m.mind:2:1",
        "  hint: the left operand needs as many columns as the right one has rows",
    ]


@pytest.mark.parametrize(
    "source",
    [
        "fn f(x: f32[n]) { reshape(x, [n / 2, 2]); reshape(x, [n / 7, 7]); x[99999] }",
        "fn f(x: f32[b, h, w, 3], k: f32[m, 10]) { flatten(maxpool2d(x), 1) @ k }",
        "fn f(x: f32[a, b, c, d, e, g, h, i]) { x + x }",
        "fn f(a: f32[n], b: f32[m]) -> f32[n + m] { concat([a, b]) }",
        "fn f(a: f32[n], b: f32[m]) { if n == m { a + b } else { a } }",
        "fn f(a: f32[n], b: f32[m]) { if n != m { return a } a + b }",
        "fn f(a: f32[n], b: f32[m]) { assert n == m; a + b }",
        'fn main(a: f32[n]) { if n > 4 { compile_error("big") } a + ones([4]) }',
        'fn main(a: f32[n]) { if n as f32 > 4.0 && n < 9999 { compile_error("big") } }',
        "fn main(a: f32[n]) { zeros([if n > 4 { 1 } else { 2 }]) }",
        "fn main(a: f32[n]) { if n == 1 { a } else { main(a[:n / 2]) } }",
        "fn f(x: f32[2, 3], axis: i32, keep: bool) { sum(x, axis, keep) }",
        "fn f(x: f32[b, d], heads: i32) { reshape(x, [b, heads, d / heads]) }",
        "fn f(n: i32) -> i32 { if n == 0 { 1 } else { n * f(n - 1) } }",
        'fn f(mode: str, g) { if mode == "a" { g(1) } else { compile_error("mode") } }',
        "struct L { w: f32[i, o] } fn main(a: L, b: L, x: f32[n, 3]) { x @ a.w @ b.w }",
        "struct L { w: f32[i, o] } fn f(a: L, b: L) { a.w - b.w }",
        "fn main() { let mut x = zeros([1 << 40]); for i in 0..1 << 60 { x += 1 } x }",
    ],
)
def test_what_may_be_right_passes_the_check(source):
    check(source)


def test_what_waits_for_a_specialisation_is_checked_there():
    source = """fn main(x: Tensor<f32, [n]>) {
        if n > 4 { compile_error("too long") }
        reshape(x, [n / 2, 2])
    }"""
    assert run_mind(source, {"x": [1, 2]}).shape == (1, 2)
    assert places_in(mind_error(source, {"x": [1, 2, 3]})) == [("3", "9", "E3007")]
    assert places_in(mind_error(source, {"x": [1] * 6})) == [("2", "20", "E2105")]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ('assert i < 2, "too far";', "too far"),
        ("assert(i < 2);", "E6101"),
        ('assert (i) < 2 && true, "too far"', "too far"),
        ("assert_eq!(i, 1);", "E6101"),
        ("print([1, 2][i]);", "E6001"),
    ],
)
def test_run_time_errors_name_their_line(statement, words):
    source = f"fn main(i: i32) {{\n{statement}\n}}"
    mind_output(source, {"i": 1}, "--debug")
    messages = mind_error(source, {"i": 2}, "--debug")
    assert "test.mind:2:" in messages
    assert words in messages


def test_a_file_with_no_entry_checks_but_does_not_run():
    check("fn f(x: f32) { x }")
    assert "--func" in mind_error("fn f(x: f32) { x }")
    assert "its functions are f" in mind_error("fn f(x: f32) { x }", {}, "--func=g")


TOO_MUCH = {
    "brackets": "(" * 100_000,
    "blocks": "{" * 100_000,
    "signs": "-" * 100_000 + "1",
    "closures": "|x| " * 100_000,
    "types": "let x: " + "[" * 100_000,
    "nested values": "let a = 1;" + "let a = (a,);" * 100,
    "doubled values": "let a = 1;" + "let a = (a, a);" * 60,
    "doubled strings": 'let a = "a";' + "let a = a + a;" * 60,
    "steps": "fn f(n) { if n == 0 { 1 } else { f(n - 1) + f(n - 1) } } f(60)",
    "evaluation": "zeros([sum(ones([1 << 30], i32))])",
    "window": "conv2d(ones([1, 4, 4, 1 << 31]), ones([4, 4, 1 << 31, 1]))",
    "rank": "zeros([1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1])",
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_limit(kind):
    assert "E4101" in mind_error(TOO_MUCH[kind], command="compile")


LARGE = {
    "statements": ("let mut x = 0;" + "x += 1;\n" * 100_000 + "x", 100_000),
    "terms": (" + ".join(["1"] * 50_000), 50_000),
    "brackets": ("(" * 900 + "1" + ")" * 900, 1),
    "methods": ("1" + ".abs()" * 20_000, 1),
    "recursion": ("fn f(n) { if n == 0 { 0 } else { 1 + f(n - 1) } } f(1900)", 1900),
    "list": ("sum([" + "1, " * 100_000 + "])", 100_000),
}


@pytest.mark.parametrize("kind", LARGE)
def test_a_large_program_needs_little_stack(kind):
    resource = pytest.importorskip("resource")
    source, expected = LARGE[kind]

    def limit_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10))

    assert run_mind(source, preexec_fn=limit_stack) == expected


def test_the_manual_lists_every_code():
    codes = re.findall(r"= (\d{4}),", (ROOT / "src/base/error.h").read_text())
    codes += re.findall(r"\{(\d{4})\};", (ROOT / "src/engines/failures.h").read_text())
    listed = re.findall(
        r"^\| E(\d{4}) ", (ROOT / "docs/reference/errors.md").read_text(), re.MULTILINE
    )
    assert listed == codes


def test_a_closure_in_a_dimension_keeps_its_own_variables():
    extent = "(|a| { let (b, c, d, e, f, g) = (a, a, a, a, a, a); g + 1 })(2)"
    source = f"fn f(x: Tensor<f32, [n, {extent}]>) {{ sum(x) * n }} print(f(ones([2, 3])))"
    assert mind_output(source).stdout == "12\n"
