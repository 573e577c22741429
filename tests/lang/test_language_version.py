"""A stored model with open shapes holds its source, which keeps the meaning that it was built with.

stored/version1.bin is the model in the executable that version 1 built from stored/version1.mind,
and PRINTED is what that executable printed.
"""

import struct
from pathlib import Path

from conftest import execute, mind_error, mindc

SAMPLES = Path(__file__).parent / "stored"
INPUT = "--input=x=[[1,2],[4,3]]"
PRINTED = """\
{:.3} 2 {{ more
output0: f32[2] = [2, 4]
output1: i32[6] = [0, 0, 0, 44, -128, 0]
output2: i32[2] = [-2147483648, 2147483647]
output3.0: i32 = 704982704
output3.1: i32 = 704982705
output3.2: bool = false
output3.3: i32 = 704982704
output3.4: i32[1] = [0]
output4: f32 = inf
output5: f32[2] = [0.76923126, 0.76923126]
output6: f32[2] = [0.9532984, 0.9220255]
output7: i32[0] = []
"""


def test_version_1_gives_what_it_gave_even_when_it_is_stored_again(tmp_path):
    model = (SAMPLES / "version1.bin").read_bytes()
    runner = b"\x7fELF".ljust(64, b"\0")
    built = tmp_path / "built"
    built.write_bytes(runner + model + struct.pack("<3Q", len(runner), len(model), 1) + b"mindcexe")
    assert mindc("run", built, INPUT).stdout == PRINTED
    mindc("build", built, "-o", tmp_path / "again")
    assert execute(tmp_path / "again", INPUT).stdout == PRINTED


def test_the_same_text_in_a_file_is_read_by_the_present_rules():
    assert "attribute" in mind_error((SAMPLES / "version1.mind").read_text(), command="compile")


def test_a_model_that_is_stored_today_keeps_the_present_rules(tmp_path):
    (tmp_path / "m.mind").write_text(
        'fn main(x: f32[n]) { print("{:.2}", x); sum(arange(n << 16)) }'
    )
    mindc("build", "m.mind", "-o", "m", cwd=tmp_path)
    printed = execute(tmp_path / "m", "--input=x=[1,2]").stdout
    assert printed == f"[1.00, 2.00]\noutput: i64 = {sum(range(2 << 16))}\n"
