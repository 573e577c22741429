"""The names that a piece of code uses, and how.

An instruction that is not recognised counts as the widest use. So another version of Python can
cost a needless trace, but never a stale result.
"""

import dis
import enum
import functools
from collections.abc import Sequence
from types import CodeType
from typing import NamedTuple


class Use(enum.IntEnum):
    """How much of a list or a dict the code can see through a name."""

    WRITE_ONLY = 0  # It assigns to the name, or appends to the list.
    LENGTH = 1
    CONSTANT_KEYS = 2
    WHOLE = 3


class Mentions(NamedTuple):
    globals: dict[str, Use]
    cells: dict[str, Use]
    # Attributes, and the strings that are constant subscripts.
    attributes: dict[str, Use]
    # Attributes that matter even where they are absent: the code sets them or tests for them.
    optional: frozenset[str]
    assigned: frozenset[str]
    imports: frozenset[str]
    # Whether it reaches attributes by names that it computes.
    is_reflective: bool


_FILLERS = frozenset(["EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL", "RESUME"])
_GLOBAL_SUFFIXES = ("_GLOBAL", "_GLOBALS", "_NAME")
_TAKE_A_NAME = frozenset(["getattr", "hasattr", "setattr", "delattr"])
_REFLECT = {"vars", "dir", "globals", "attrgetter", "methodcaller", "__dict__", "__getattribute__"}
_REFLECT |= {"__setattr__", "__delattr__", "__getstate__", "__reduce__", "__reduce_ex__"}


def _is_text(instruction: dis.Instruction) -> bool:
    return instruction.opname == "LOAD_CONST" and isinstance(instruction.argval, str)


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname.endswith("_SUBSCR") or instruction.argrepr == "[]"


def _is_one_load(instruction: dis.Instruction) -> bool:
    kinds = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_CONST", "LOAD_SMALL_INT")
    return instruction.opname.startswith(kinds) and instruction.opname.count("LOAD") == 1


def _use(instruction: dis.Instruction, after: Sequence[dis.Instruction]) -> Use:
    """How the instructions that follow use what this one loads."""
    if instruction.opname.startswith(("STORE_", "DELETE_")):
        return Use.WRITE_ONLY
    if len(after) < 2:
        return Use.WHOLE
    if after[0].opname in ("LOAD_ATTR", "LOAD_METHOD") and after[0].argval in ("append", "extend"):
        return Use.WRITE_ONLY
    return Use.CONSTANT_KEYS if _is_text(after[0]) and _is_subscript(after[1]) else Use.WHOLE


def _is_measured(instructions: Sequence[dis.Instruction], position: int) -> bool:
    """Whether this loads the `c` of `len(a.b.c)`."""
    call = instructions[position + 1 : position + 2]
    while instructions[position].opname == "LOAD_ATTR":
        position -= 1
    return (
        [(each.opname, each.arg) for each in call] == [("CALL", 1)]
        and position > 0
        and _is_one_load(instructions[position])
        and (instructions[position - 1].opname, instructions[position - 1].argval)
        == ("LOAD_GLOBAL", "len")
    )


def _constant_name(after: Sequence[dis.Instruction]) -> str | None:
    """The "name" of `getattr(a.b, "name")` or `getattr(a, "name", default)`."""
    if not after or not _is_one_load(after[0]):
        return None
    rest = list(after[1:])
    while rest and rest[0].opname == "LOAD_ATTR":
        del rest[0]
    if len(rest) < 3 or not _is_text(rest[0]):
        return None
    call = rest[2] if _is_one_load(rest[1]) else rest[1]
    return rest[0].argval if call.opname == "CALL" else None


def _note(uses: dict[str, Use], name: str, use: Use) -> None:
    uses[name] = max(use, uses.get(name, use))


def instructions_of(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname not in _FILLERS]


@functools.lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    variables: dict[str, Use] = {}
    cells = dict.fromkeys(code.co_freevars, Use.WRITE_ONLY)
    attributes: dict[str, Use] = {}
    optional, assigned, imports = set(), set(), set()
    is_reflective = not _REFLECT.isdisjoint(code.co_names)
    instructions = instructions_of(code)
    for position, instruction in enumerate(instructions):
        kind, name = instruction.opname, instruction.argval
        is_reflective |= kind == "MATCH_CLASS"
        if not isinstance(name, str):
            continue
        after = instructions[position + 1 : position + 9]
        use = Use.LENGTH if _is_measured(instructions, position) else _use(instruction, after)
        if kind == "IMPORT_NAME":
            imports.add(name)
        elif _is_text(instruction):
            if after and _is_subscript(after[0]):
                _note(attributes, name, _use(after[0], after[1:]))
        elif instruction.opcode in dis.hasname:
            is_variable = kind.endswith(_GLOBAL_SUFFIXES)
            _note(variables if is_variable else attributes, name, use)
            if kind in ("STORE_ATTR", "DELETE_ATTR"):
                optional.add(name)
            if name in _TAKE_A_NAME and (constant := _constant_name(after)):
                attributes[constant] = Use.WHOLE
                optional.add(constant)
                assigned.add(constant)
            else:
                is_reflective |= name in _TAKE_A_NAME
        elif name in cells and kind.endswith("DEREF"):
            _note(cells, name, use)
        if kind.startswith(("STORE_", "DELETE_")):
            assigned.add(name)
    # The functions that this code makes share its cells.
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for name in cells.keys() & inner.co_freevars:
                _note(cells, name, mentions(inner).cells[name])
    is_reflective |= "sys" in variables and "modules" in attributes
    if "AttributeError" in variables:
        optional.update(attributes)
    if not variables.keys().isdisjoint(["locals", "eval", "exec"]):
        cells = dict.fromkeys(cells, Use.WHOLE)
    sets = map(frozenset, (optional, assigned, imports))
    return Mentions(variables, cells, attributes, next(sets), next(sets), next(sets), is_reflective)
