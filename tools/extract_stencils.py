"""Turns the object files of stencils.cc into the tables of src/cpu/jit/stencil_set.h.

Usage: extract_stencils.py OUTPUT.cc ISA=OBJECT...

It runs none of the code, so it serves a cross build too. A stencil that could not be copied, such
as one that calls a function, is left out, and its op keeps its precompiled loop.
"""

import re
import sys
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from elftools.elf.descriptions import describe_reloc_type
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import Relocation, RelocationSection
from elftools.elf.sections import SymbolTableSection

ENCODINGS = {
    "R_X86_64_PC32": "kRelative32",
    "R_X86_64_PLT32": "kRelative32",
    "R_X86_64_32S": "kAbsolute32",
    "R_AARCH64_LD_PREL_LO19": "kArmRelative19",
    "R_AARCH64_ADR_PREL_LO21": "kArmAddress21",
    "R_AARCH64_CONDBR19": "kArmRelative19",
    "R_AARCH64_JUMP26": "kArmBranch26",
    "R_AARCH64_LDST64_ABS_LO12_NC": "kArmOffset12",
}
HOLE_SYMBOLS = {"mind_hole_next": "kNext", "mind_hole_label": "kLabel", "mind_hole_place": "kPlace"}
STENCIL_SECTION = re.compile(r"\.text\._Z\w*7stencilILj(\d+)E\w*")
X86_CALL, X86_JUMP = 0xE8, 0xE9


class Hole(NamedTuple):
    offset: int
    value: str
    encoding: str
    addend: int


class Stencil(NamedTuple):
    key: int
    code: bytes
    holes: list[Hole]


class Extractor:
    def __init__(self, file: ELFFile) -> None:
        self.file = file
        self.sections = list(file.iter_sections())
        (table,) = (each for each in self.sections if isinstance(each, SymbolTableSection))
        self.symbols = list(table.iter_symbols())
        # By the index of the section that they patch.
        self.relocations = {
            section["sh_info"]: list(section.iter_relocations())
            for section in self.sections
            if isinstance(section, RelocationSection)
        }
        self.constants = bytearray()
        self.constant_offsets: dict[int, int] = {}

    def constant_offset(self, index: int) -> int:
        if index not in self.constant_offsets:
            section = self.sections[index]
            self.constants += bytes(-len(self.constants) % max(section["sh_addralign"], 1))
            self.constant_offsets[index] = len(self.constants)
            self.constants += section.data()
        return self.constant_offsets[index]

    def hole(self, code: bytes, relocation: Relocation) -> Hole | None:
        offset, addend = relocation["r_offset"], relocation["r_addend"]
        symbol = self.symbols[relocation["r_info_sym"]]
        encoding = ENCODINGS.get(describe_reloc_type(relocation["r_info_type"], self.file))
        if encoding is None:
            return None
        if symbol.name in HOLE_SYMBOLS:
            is_call = encoding == "kRelative32" and code[offset - 1] == X86_CALL
            return None if is_call else Hole(offset, HOLE_SYMBOLS[symbol.name], encoding, addend)
        index = symbol["st_shndx"]  # A name, such as SHN_UNDEF, if it is in no section.
        is_constant = isinstance(index, int) and self.sections[index].name.startswith(".rodata")
        is_absolute = encoding in ("kAbsolute32", "kArmOffset12")
        if not is_constant or is_absolute or index in self.relocations:
            return None
        addend += self.constant_offset(index) + symbol["st_value"]
        return Hole(offset, "kConstants", encoding, addend)

    def stencil(self, key: int, index: int) -> Stencil | None:
        code = self.sections[index].data()
        found = [self.hole(code, row) for row in self.relocations.get(index, [])]
        holes = sorted(hole for hole in found if hole is not None)
        if len(holes) != len(found):
            return None
        if holes and holes[-1].value == "kNext" and holes[-1].offset == len(code) - 4:
            if holes[-1].encoding == "kArmBranch26":
                return Stencil(key, code[:-4], holes[:-1])
            if holes[-1].encoding == "kRelative32" and code[-5] == X86_JUMP:
                return Stencil(key, code[:-5], holes[:-1])
        return Stencil(key, code, holes)

    def stencils(self) -> list[Stencil]:
        found = [
            self.stencil(int(match[1]), index)
            for index, section in enumerate(self.sections)
            if (match := STENCIL_SECTION.fullmatch(section.name))
        ]
        return sorted(stencil for stencil in found if stencil is not None)


def array(element: str, name: str, items: Iterable[object]) -> str:
    return f"constexpr {element} {name}[] = {{{','.join(map(str, items))}}};\n"


def tables(isa: str, path: Path) -> str:
    extractor = Extractor(ELFFile(BytesIO(path.read_bytes())))
    code = bytearray()
    holes: list[str] = []
    rows: list[str] = []
    for key, body, own in extractor.stencils():
        rows.append(f"{{{key},{len(code)},{len(body)},{len(holes)},{len(own)}}}")
        holes += ["{{{},{},{},{}}}".format(*hole) for hole in own]
        code += body
    if not rows:
        sys.exit(f"{path} holds no stencil that can be copied")
    return (
        f"namespace {isa} {{\n"
        + array("Stencil", "kStencils", rows)
        + array("uint8_t", "kCode", code)
        + array("Hole", "kHoles", holes)
        + array("uint8_t", "kPool", extractor.constants or b"\0")
        + "constexpr StencilSet kSet{kStencils, kCode, kHoles, kPool};\n}\n"
    )


def main() -> None:
    objects = dict(argument.split("=", 1) for argument in sys.argv[2:])
    text = '// Written by tools/extract_stencils.py.\n#include "cpu/jit/stencil_set.h"\n'
    text += "namespace mind::cpu::jit {\nnamespace {\n"
    text += "using enum Hole::Value;\nusing enum Hole::Encoding;\n"
    text += "".join(tables(isa, Path(path)) for isa, path in objects.items())
    text += "}\nconst StencilSet* stencils_for(Isa isa) {\n"
    text += "".join(f"if (isa == Isa::k{isa.title()}) return &{isa}::kSet;\n" for isa in objects)
    Path(sys.argv[1]).write_text(text + "return nullptr;\n}\n}\n")


if __name__ == "__main__":
    main()
