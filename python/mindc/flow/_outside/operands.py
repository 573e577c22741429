"""What an instruction works on, and where its result goes, as far as the code shows."""

import dis
import functools
import inspect
import re
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

UNKNOWN: Any = object()
_SINGLETONS = (None, True, False, ...)
_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_CONST", "LOAD_SMALL_INT")
_MATHS = ("np", "numpy", "math", "flow", "torch")
_REPORTS = re.compile(
    r"print|(Error|Exception|Warning)$|(^|_)log$"
    r"|(^|_)(debug|info|warn|warning|error|exception|critical|write|echo|report)(_|$)"
)

# The instructions that compute an operand, or none if they are not a straight line.
Operand = Sequence[dis.Instruction]


class IdentityTest(NamedTuple):
    line: int
    operands: tuple[Operand, Operand]


def _operand_before(instructions: Operand, end: int, consumer: int) -> Operand:
    start, depth = end, 0
    while depth < 1 and start > 0:
        start -= 1
        depth += dis.stack_effect(instructions[start].opcode, instructions[start].arg, jump=False)
    branches = any(each.is_jump_target for each in instructions[start + 1 : consumer + 1])
    return () if branches or depth != 1 else instructions[start:end]


def _is_never_data(operand: Operand) -> bool:
    if len(operand) == 1 and operand[0].opname == "LOAD_CONST":
        return any(operand[0].argval is each for each in _SINGLETONS)
    return bool(operand) and operand[0].argval == "type" and operand[-1].opname == "CALL"


@functools.lru_cache(maxsize=4096)
def identity_tests(code: CodeType) -> list[IdentityTest]:
    """Each `is` that might compare two numbers or two arrays."""
    instructions = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
    found = []
    for position, instruction in enumerate(instructions):
        if instruction.opname == "IS_OP":
            right = _operand_before(instructions, position, position)
            left = right and _operand_before(instructions, position - len(right), position)
            if not (_is_never_data(left) or _is_never_data(right)):
                line = instruction.positions and instruction.positions.lineno
                found.append(IdentityTest(line or code.co_firstlineno, (left, right)))
    return found


def value_on_entry(operand: Operand, frame: FrameType) -> Any:
    """For a name with attributes and constant subscripts. It runs none of the user's code."""
    if not operand or not operand[0].opname.startswith(_LOADS):
        return UNKNOWN
    kind, value = operand[0].opname, operand[0].argval
    if kind == "LOAD_GLOBAL":
        value = frame.f_globals.get(value, frame.f_builtins.get(value, UNKNOWN))
    elif kind.startswith(("LOAD_FAST", "LOAD_DEREF")):
        value = frame.f_locals.get(value, UNKNOWN)
    rest = list(operand[1:])
    while rest and value is not UNKNOWN:
        step = rest.pop(0)
        if step.opname == "LOAD_ATTR":
            value = inspect.getattr_static(value, step.argval, UNKNOWN)
            value = UNKNOWN if inspect.isdatadescriptor(value) else value
        elif step.opname == "LOAD_CONST" and rest and rest.pop(0).opname == "BINARY_SUBSCR":
            try:
                value = value[step.argval] if type(value) in (list, tuple, dict) else UNKNOWN
            except (LookupError, TypeError):
                return UNKNOWN
        else:
            return UNKNOWN
    return value


def _span(instruction: dis.Instruction) -> tuple[Any, Any] | None:
    where = instruction.positions
    if where is None or None in where:
        return None
    return (where.lineno, where.col_offset), (where.end_lineno, where.end_col_offset)


def _report_spans(instructions: Operand) -> list[tuple[Any, Any]]:
    """The parts of the source that are calls of `print` and its like."""
    spans = []
    for position, call in enumerate(instructions):
        whole = _span(call)
        if whole is None or call.opname not in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            continue
        # The last name that starts where the call does is that of the function.
        for each in reversed(instructions[:position]):
            part = _span(each)
            is_name = each.opname.startswith("LOAD") and each.opname != "LOAD_CONST"
            if is_name and part is not None and part[0] == whole[0]:
                is_logarithm = instructions[instructions.index(each) - 1].argval in _MATHS
                spans += [whole] if _REPORTS.search(str(each.argval)) and not is_logarithm else []
                break
    return spans


@functools.lru_cache(maxsize=256)
def is_reported(code: CodeType, offset: int) -> bool:
    """Whether what is computed here only goes to `print`, a log or an exception."""
    instructions = list(dis.get_instructions(code))
    reports = _report_spans(instructions)
    followed: set[str] = set()

    def goes_to_a_report(position: int) -> bool:
        part = _span(instructions[position])
        if part and any(start <= part[0] and part[1] <= end for start, end in reports):
            return True
        ends = ("STORE", "POP", "RETURN", "RAISE", "YIELD", "JUMP")
        end = next((x for x in instructions[position:] if x.opname.startswith(ends)), None)
        if end is None or end.opname != "STORE_FAST":
            return end is not None and end.opname.startswith("RAISE")
        if end.argval in followed:
            return True
        followed.add(end.argval)
        return all(
            goes_to_a_report(i)
            for i, x in enumerate(instructions)
            if "LOAD_FAST" in x.opname
            and end.argval in (x.argval if type(x.argval) is tuple else [x.argval])
        )

    return goes_to_a_report(sum(each.offset <= offset for each in instructions) - 1)
