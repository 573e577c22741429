"""The manual's examples, and those in examples/, give what they say."""

import re

import pytest
from conftest import ROOT, mind_error, mind_output

LANGUAGE = (ROOT / "docs/reference/language.md").read_text()
ERRORS = (ROOT / "docs/reference/errors.md").read_text()
PROGRAMS = re.findall(r"```mind\n(.*?)```", LANGUAGE, re.DOTALL)
PROGRAMS += [path.read_text() for path in sorted((ROOT / "examples").glob("*.mind"))]


@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_program_prints_its_closing_comment(program):
    expected = re.search(r"(// .*\n)+\Z", program).group().replace("// ", "")
    assert mind_output(program).stdout == expected


@pytest.mark.parametrize(
    ("code", "program"), re.findall(r"^\| (E\d+) \|.*\| `(.*)` \|$", ERRORS, re.MULTILINE)
)
def test_an_error_has_its_code(code, program):
    assert re.findall(r"error\[(E\d+)\]", mind_error(program)) == [code]


def test_every_builtin_is_in_the_manual():
    tables = "".join(path.read_text() for path in (ROOT / "src/lang/builtins").glob("*.cc"))
    rows = "".join(re.findall(r"kBuiltins\[\] = \{(.*?)\n\};", tables, re.DOTALL))
    names = set(re.findall(r'^    \{"(\w+)",', rows, re.MULTILINE))
    assert len(names) > 50
    manual = LANGUAGE + (ROOT / "docs/reference/ops.md").read_text()
    assert names <= set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", manual))))


def test_the_manual_lists_the_builtins_that_have_precedence():
    source = (ROOT / "src/lang/builtins/builtin.cc").read_text()
    in_source = re.search(r"kWithPrecedence =(.*?);", source, re.DOTALL)[1]
    in_manual = re.search(r"### Reusing a name.*?```text(.*?)```", LANGUAGE, re.DOTALL)[1]
    assert re.findall(r"\w+", in_source) == in_manual.split()
