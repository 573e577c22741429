"""Writes the type stubs and the reference page of the table of ops, from the built package."""

import argparse
import inspect
import sys
import textwrap
from pathlib import Path
from typing import Any

from mindc.flow._functions import FUNCTIONS, WITH_CONVENTIONS
from mindc.flow._schema import SCHEMAS, Parameter, Schema
from mindc.flow._table import default_of

ROOT = Path(__file__).resolve().parent.parent
OPS = [schema for schema in SCHEMAS.values() if schema.family]
NOTICE = "tools/describe_ops.py writes this file from the table of ops, when `./dev build` runs."

ANNOTATIONS = {
    "tensors": "Sequence[ArrayLike]",
    "number": "float",
    **dict.fromkeys(["int", "extent"], "int"),
    **dict.fromkeys(["ints", "extents", "shape"], "int | Sequence[int]"),
    "bool": "bool",
    "text": "str",
    **dict.fromkeys(["dtype", "padding"], "Any"),
}

INTRODUCTION = """# Ops

Each op here is a builtin of [the language](language.md) and a function of `mindc.flow`, and gives
the same bits from both. Negative axes count from the end, and element-wise ops broadcast as in
NumPy. [Numerics](numerics.md) defines the order of each sum.

Signatures are written as in `.mind`. Python spells the defaults `True`, `False` and `flow.float32`,
and each of its functions also takes `out=` and `device=`. Where Python follows NumPy with other
parameters, its own signature is given too. The other keywords that an entry lists are for `.mind`.
"""


def annotation(parameter: Parameter) -> str:
    if parameter.choices:
        words = ", ".join(f'"{word}"' for word in parameter.choices)
        return f"Literal[{words}]" + (" | bool" if len(parameter.choices) == 2 else "")
    written = "ArrayLike" if parameter.takes_rest else ANNOTATIONS.get(parameter.type, "ArrayLike")
    may_be_none = parameter.default == "none" and written not in ("ArrayLike", "Any")
    return f"{written} | None" if may_be_none else written


def stub(schema: Schema) -> str:
    parameters = [
        f"{'*' * each.takes_rest}{each.names[0]}: {annotation(each)}{' = ...' * bool(each.default)}"
        for each in schema.parameters
    ]
    parameters += ["*"] * (not schema.parameters[-1].takes_rest) + [
        "out: ArrayLike = ...",
        "device: Any = ...",
    ]
    result = f"tuple[{', '.join(['Array'] * len(schema.results))}]"
    head = f"def {schema.name}({', '.join(parameters)})"
    return f"{head} -> {result if schema.gives_several else 'Array'}:\n    {schema.doc!r}"


def stubs() -> str:
    homes = {name: module.__name__ for name, module in WITH_CONVENTIONS.items()}
    lines = [
        f"# {NOTICE}\n# ruff: noqa: E501, I001\n# fmt: off",
        "from collections.abc import Sequence\nfrom typing import Any, Literal\n",
        "from mindc.flow._array import Array, ArrayLike",
    ]
    for module_name in sorted(set(homes.values())):
        names = ", ".join(f"{name} as {name}" for name in homes if homes[name] == module_name)
        lines.append(f"from {module_name} import {names}")
    lines += ["", *(stub(schema) for schema in OPS if schema.name not in homes)]
    lines += [f"{other} = {schema.name}" for schema in OPS for other in schema.names[1:]]
    return "\n".join([*lines, ""])


def spelled(default: Any) -> str:
    return (
        f'"{default}"'
        if isinstance(default, str)
        else f"{default:.6g}"
        if isinstance(default, float)
        else str(default)
    )


def mind_signature(schema: Schema) -> str:
    def written(parameter: Parameter) -> str:
        name = "*" * parameter.takes_rest + parameter.names[0]
        if parameter.default is None:
            return name
        is_word = parameter.type in ("bool", "dtype") and parameter.default != "none"
        return f"{name}={parameter.default if is_word else spelled(default_of(parameter))}"

    return f"{schema.name}({', '.join(map(written, schema.parameters))})"


def python_signature(schema: Schema) -> str | None:
    """None if Python has the parameters of the table."""
    parameters = inspect.signature(FUNCTIONS[schema.name]).parameters.values()
    if [each.name for each in parameters] == [each.names[0] for each in schema.parameters]:
        return None
    words = [
        each.name if each.default is each.empty else f"{each.name}={spelled(each.default)}"
        for each in parameters
    ]
    kinds = [each.kind for each in parameters]
    if inspect.Parameter.KEYWORD_ONLY in kinds:
        words.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
    return f"{schema.name}({', '.join(words)})"


def listed(names: list[str]) -> str:
    return " or ".join(f"`{name}`" for name in names)


def entry(schema: Schema) -> str:
    is_formula = schema.doc.endswith("`")
    sentences = [schema.doc + "." * is_formula]
    sentences += [
        f"`{each.names[0]}` is {listed([spelled(x) for x in each.choices])}."
        for each in schema.parameters
        if each.choices
    ]
    if len(schema.names) > 1:
        sentences.append(f"It is also named {listed(schema.names[1:])}.")
    if python := python_signature(schema):
        more = (FUNCTIONS[schema.name].__doc__ or "").removeprefix(schema.doc).strip()
        sentences.append(f"In Python it is `{python}`. {more}".strip())
    others = [
        f"{listed(each.names[1:])} for `{each.names[0]}`"
        for each in schema.parameters
        if each.names[1:]
    ]
    if others:
        sentences.append(f"*Other keywords: {'; '.join(others)}.*")
    text = textwrap.fill(" ".join(sentences), 100, break_long_words=False, break_on_hyphens=False)
    return f"**`{mind_signature(schema)}`**<br>\n{text}\n"


def reference() -> str:
    parts = [f"<!-- {NOTICE} -->", INTRODUCTION]
    for family in sorted({schema.family for schema in OPS}):
        parts += [f"## {family}\n", *(entry(schema) for schema in OPS if schema.family == family)]
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a file is out of date")
    checks = parser.parse_args().check
    files = {"python/mindc/flow/_stubs.pyi": stubs(), "docs/reference/ops.md": reference()}
    for name, text in files.items():
        path = ROOT / name
        if path.exists() and path.read_text() == text:
            continue
        if checks:
            sys.exit(f"{name} is out of date; `./dev build` writes it")
        path.write_text(text)


if __name__ == "__main__":
    main()
