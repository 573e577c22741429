"""`print` formats as Python does, wherever the two spell a format alike."""

import random
import re

import numpy as np
import pytest
from conftest import FULL, mind_error, mind_output

FLOATS = [0.0, -0.0, 0.125, 2.5, -1234.5678, 1e-7, 3e20, 1e300, 5e-324, 0.9999996]
INTEGERS = [0, 7, 255, 2**63 - 1]


def printed(source, inputs=None):
    return mind_output(source, inputs).stdout.splitlines()


def random_case(generator):
    is_float = generator.random() < 0.6
    position = generator.randrange(len(FLOATS if is_float else INTEGERS))
    digits = generator.choice([0, 1, 3, 17, 40])
    style = generator.choice([f".{digits}{s}" for s in "feE"] if is_float else "dxXob")
    zeros = generator.random() < 0.2
    spec = "" if zeros else generator.choice(["", "<", "^", ">", "*<", "é^", "0>", "<>"])
    spec += generator.choice(["", "+"]) + (generator.choice(["", "#"]) if style in "xob" else "")
    spec += "0" * zeros + generator.choice(["", "1", "9", "30"])
    return is_float, position, spec, style


def expected_text(value, spec, style):
    if style[-1] not in "eE":
        return format(value, spec + style)
    # Rust writes 1.5e3 where Python writes 1.5e+03.
    align, plus, zeros, width = re.fullmatch(r"(.?[<^>])?(\+?)(0?)(\d*)", spec).groups("")
    text = re.sub(r"[+-]\d+$", lambda m: str(int(m.group())), format(value, plus + style))
    return text.zfill(int(width or 0)) if zeros else format(text, (align or ">") + width)


@pytest.mark.parametrize("seed", range(50 if FULL else 2))
def test_numbers_of_compile_time_and_of_run_time(seed):
    generator = random.Random(seed)
    lines, expected = [], []
    for is_float, position, spec, style in (random_case(generator) for _ in range(300)):
        value = (FLOATS if is_float else INTEGERS)[position]
        gap = f"{{:{spec}{style}}}"
        lines.append(f'print("{gap}|{gap}", {value!r}, {"x" if is_float else "n"}[{position}]);')
        expected.append("|".join([expected_text(value, spec, style)] * 2))
    source = "fn main(x: f64[10], n: i64[4]) {\n" + "\n".join(lines) + "}"
    assert printed(source, {"x": np.float64(FLOATS), "n": np.int64(INTEGERS)}) == expected


LINES = {
    '"{:.3}", x': "0.100",
    '"{:.10} {:.10}", x, 0.1': "0.1000000015 0.1000000000",
    '"{:e} {:f} {:8}|", x, x, x': "1e-1 0.100000      0.1|",
    '"{:.2} {:e} {:x}", 3, 1200, -1i8': "3.00 1.2e3 ff",
    '"{:+.1} {:+.1} {:5.1E}", x / 0, NAN, -x / 0': "+inf nan  -inf",
    '"{:5}|{:>5}|{:.2}|{:6}|{:>4}", "é", "é", "élan", x > 0, f32': "é    |    é|él|true  | f32",
    '"{:.1}", [x, 2.0]': "[0.1, 2.0]",
    '"{:.1?}", P { w: x, on: true, name: "name" }': "P { w: 0.1, on: true, name: name }",
    '"{1} {0:.2} {1}", x, "b"': "b 0.10 b",
    '"{{{}}} {{}}", x': "{0.1} {}",
    '"{{"': "{",
    '"loss", x, "{}"': "loss 0.1 {}",
    '"{}", "{:.3}"': "{:.3}",
    "text": "{a}",
    r'"{\"a\": {\"b\": 1}}"': '{"a": {"b": 1}}',
}


def test_other_values():
    calls = "\n".join(f"print({arguments});" for arguments in LINES)
    source = f"""struct P {{ w: f32, on: bool, name: str }}
    fn main(x: f32) {{ let text = "{{a}}"; {calls} }}"""
    assert printed(source, {"x": 0.1}) == list(LINES.values())


def test_a_format_survives_vmap_and_grad():
    source = 'vmap(grad(|x| { print("{:.2}", x); x }))([1.0, 2.0]); ()'
    assert printed(source) == ["1.00", "2.00"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ('"{}"', "more than the 0 arguments"),
        ('"{} {}", 1', "more than the 1 argument"),
        ('"{1}", 1', "more than the 1 argument"),
        ('"{99999999999999999999}", 1', "more than the 1 argument"),
        ('"{}", 1, 2', "uses 1 argument, but is given 2"),
        ('"{x}"', "not understood"),
        ('"{:.}", 1', "not understood"),
        ('"{:.*}", 1, 2', "not understood"),
        ('"{:,}", 1', "not understood"),
        ('"{:.2x}", 1', "not understood"),
        ('"{:#}", 1', "not understood"),
        ('"{", 1', "unmatched `{`"),
        ('"}", 1', "unmatched `}`"),
        ('"{:x}", ones([2])', "for integers"),
        ('"{:e}", "text"', "for numbers"),
        ('"{:.1}", true', "bool"),
        ('"{:1001}", 1', "over 1000"),
    ],
)
def test_a_wrong_format_does_not_compile(arguments, words):
    assert words in mind_error(f"print({arguments})", command="compile").splitlines()[0]


@pytest.mark.parametrize("seed", range(200 if FULL else 4))
def test_random_formats_print_or_are_refused(seed):
    generator = random.Random(seed)
    values = ["1", "-1e300", "x", "[x, x]", '"é"', "true", "(1, x)", "1u64", "1f16"]

    def call():
        spec = "".join(generator.choices("{}:<^+#0019..eEfxb?é ", k=generator.randint(0, 5)))
        return (
            f'print("{generator.choice(["{:", "{:", "{"])}{spec}}}", {generator.choice(values)});'
        )

    def program(calls):
        return "\n".join(["fn main(x: f64) {", *calls, "}"])

    calls = [call() for _ in range(45)]
    refused = {int(n) - 2 for n in re.findall(r"mind:(\d+):", mind_error(program(calls), {"x": 1}))}
    kept = [line for i, line in enumerate(calls) if i not in refused]
    assert len(printed(program(kept), {"x": -1e300})) == len(kept)
