"""Runs clang-tidy on every source file of a build, except those that passed as they now are."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
# A file that is compiled for several instruction sets is checked for one of these only.
PREFERRED_TARGET = re.compile(r"mind_simd_(avx2|neon)\.dir")
# Clang cannot read g++'s, and going without shows that each file includes what it needs.
PRECOMPILED_HEADER = re.compile(r"-Winvalid-pch -include .*?cmake_pch\.hxx\"?")

# Clang has no such flags for x86.
GCC_FLAG = re.compile(r" -(ffixed-r\d+|fno-tree-[a-z-]+)")


@dataclass(frozen=True)
class Unit:
    file: Path
    directory: str
    flags: tuple[str, ...]


def own_files() -> set[Path]:
    """What is or would be committed. The build also compiles libraries that lie under .venv."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True)
    return {ROOT / name for name in names.split("\0")}


def read_units(build: Path) -> list[Unit]:
    ours = own_files()
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"]).resolve()
        if file not in ours:
            continue
        if file not in units or PREFERRED_TARGET.search(entry["command"]):
            words = shlex.split(GCC_FLAG.sub("", PRECOMPILED_HEADER.sub("", entry["command"])))
            units[file] = Unit(file, entry["directory"], tuple(words[1 : words.index("-o")]))
    return list(units.values())


@functools.cache
def contents(path: Path) -> bytes:
    return path.read_bytes()


def project_files(unit: Unit) -> list[Path]:
    """The unit's file, and the headers of ours that it includes at any depth."""
    folders = [Path(flag[2:]) for flag in unit.flags if flag.startswith("-I")]
    found = [unit.file]
    for file in found:
        for name in INCLUDE.findall(contents(file)):
            candidates = (folder / name.decode() for folder in [file.parent, *folders])
            header = next((path.resolve() for path in candidates if path.is_file()), None)
            if header is not None and header not in found:
                found.append(header)
    return found


def fingerprint(unit: Unit, tool_version: bytes) -> str:
    settings = [folder / ".clang-tidy" for folder in unit.file.parents]
    files = [path for path in settings if path.is_file()] + project_files(unit)
    digest = hashlib.sha256(tool_version + repr(unit).encode())
    for file in files:
        digest.update(hashlib.sha256(contents(file)).digest())
    return digest.hexdigest()


def check(tool: str, unit: Unit, stamp: Path) -> bool:
    # The compiler's warnings are g++'s to give.
    command = [tool, "--quiet", str(unit.file), "--", *unit.flags, "-w"]
    result = subprocess.run(command, cwd=unit.directory, capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", help="the clang-tidy command")
    parser.add_argument("build", type=Path, help="the folder that has compile_commands.json")
    parser.add_argument("only", type=Path, nargs="*", help="files or folders (default: all)")
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    wanted = [path.resolve() for path in arguments.only] or [ROOT]
    units = [unit for unit in read_units(build) if any(map(unit.file.is_relative_to, wanted))]
    if not units:
        parser.error("the build has no such source files")
    passed = build / "tidy-passed"
    passed.mkdir(exist_ok=True)
    version = subprocess.check_output([arguments.tool, "--version"])
    stamps = {unit: passed / fingerprint(unit, version) for unit in units}
    stale = [unit for unit in units if not stamps[unit].exists()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(arguments.tool, unit, stamps[unit]), stale))
    print(
        f"clang-tidy: {len(stale)} files checked, {len(units) - len(stale)} unchanged, "
        f"{results.count(False)} with findings"
    )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
