"""Model files, good and damaged, and what the runtime library should make of them."""

import hashlib
import math
import random
import struct
import zlib
from pathlib import Path

import numpy as np
from conftest import MINDC, ROOT, execute

BUILD = MINDC.parent.parent
DRIVER = Path(__file__).parent / "run_models.c"
DTYPES = ["bool", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"]
# The bits of infinity, and of the NaN that stands for all.
NANS = {
    "f16": (0x7C00, 0x7E00),
    "bf16": (0x7F80, 0x7FC0),
    "f32": (0xFF << 23, 0x1FF << 22),
    "f64": (0x7FF << 52, 0xFFF << 51),
}


def built_for(platform):
    execute(ROOT / "scripts/platforms.sh", platform, timeout=7200)
    return BUILD / "platforms" / platform


def write_golden(folder, prefix=""):
    """Writes the cases, and gives the start of the hash that each must have."""
    execute(BUILD / "tests/write_golden_models", folder, prefix, cwd=ROOT)
    lines = [line.split() for line in (ROOT / "tests/golden/hashes.txt").read_text().splitlines()]
    return {name.replace("/", "-"): pin for name, pin, *_ in lines[1:] if name.startswith(prefix)}


def with_body(model, body):
    return model[:12] + struct.pack("<IQ", zlib.crc32(body), 24 + len(body)) + body


def write_damaged(folder, mutants):
    """Gives each file's name, and words that its error must have; a mutant may also just run."""
    write_golden(folder, "digits/brief")
    model = (folder / "digits-brief.mindc").read_bytes()
    body = model[24:]
    later = body.index(b"numerics") + len("numerics")
    files = {
        "empty": (b"", "not a stored mindc model"),
        "text": (b"fn main() { 1 }" * 9, "not a stored mindc model"),
        "short": (model[:-1], "is damaged: it has"),
        "flipped": (model[:-1] + bytes([model[-1] ^ 1]), "checksum is wrong"),
        "format": (model[:8] + struct.pack("<I", 77) + model[12:], "format version 77"),
        "numerics": (with_body(model, body[:later] + b"\x7e" + body[later + 1 :]), "version 63"),
        "setting": (with_body(model, body.replace(b"fusion", b"future")), "needs a newer mindc"),
        "op": (with_body(model, body.replace(b"matmul", b"future")), "from a newer mindc"),
        "source": ((ROOT / "tests/cli/stored/version1_source.bin").read_bytes(), "holds source"),
    }
    inputs = dict.fromkeys(files, folder / "digits-brief.inputs")

    # These have the right checksum, and no loop that could be made endless.
    starts = list(write_golden(folder, "co"))
    dice = random.Random(1)
    for number in range(mutants):
        start = dice.choice(starts)
        model = (folder / f"{start}.mindc").read_bytes()
        body = bytearray(model[24:])
        at = (
            max(0, len(body) - 1 - dice.randrange(300)) if number % 4 else dice.randrange(len(body))
        )
        body[at] = dice.choice([body[at] ^ 1 << dice.randrange(8), dice.randrange(256)])
        files[f"mutant{number}"] = with_body(model, bytes(body)), None
        inputs[f"mutant{number}"] = folder / f"{start}.inputs"
    for name, (contents, _) in files.items():
        (folder / f"{name}.mindc").write_bytes(contents)
        (folder / f"{name}.inputs").hardlink_to(inputs[name])
    return {name: words for name, (_, words) in files.items()}


def check_refusals(expected, outcomes):
    assert outcomes.keys() == expected.keys()
    for name, words in expected.items():
        assert "E4999" not in outcomes[name], name
        assert words is None or ("error[E6104]" in outcomes[name] and words in outcomes[name]), name


def outcome_in(path):
    """An error's text, or the hash of the results that run_models.c wrote."""
    rest = path.read_bytes()
    path.unlink()
    if rest.startswith(b"failed"):
        return rest.decode(errors="replace")
    digest = hashlib.sha256()
    while rest:
        line, rest = rest.split(b"\n", 1)
        number, *shape = map(int, line.split())
        dtype = DTYPES[number]
        size = int(dtype.lstrip("bolufi") or 8) // 8
        bits = np.frombuffer(rest, f"<u{size}", math.prod(shape)).copy()
        if dtype in NANS:
            infinity, nan = NANS[dtype]
            bits[bits << 1 >> 1 > infinity] = nan
        digest.update(f"{dtype}{shape}\n".encode() + bits.tobytes())
        rest = rest[bits.nbytes :]
    return digest.hexdigest()[:16]


def run_driver(command, folder, names, env=None):
    execute(
        *command, input="".join(f"{name}\n" for name in names), cwd=folder, env=env, timeout=3600
    )
    return {name: outcome_in(folder / f"{name}.out") for name in names}
