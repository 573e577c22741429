"""What a program from elsewhere may read."""

import os

import mindc as package
import numpy as np
import pytest
from conftest import mindc


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    for name in "program/below", "working", "private", "program2":
        (tmp_path / name).mkdir(parents=True)
        np.save(tmp_path / name / "w.npy", np.float32(42))
        (tmp_path / name / "code.mind").write_text("fn number() { 42.0 }")
    os.symlink("../private", tmp_path / "program/linked")
    os.symlink("../private/w.npy", tmp_path / "program/link.npy")
    os.symlink("../private/code.mind", tmp_path / "program/link.mind")
    monkeypatch.chdir(tmp_path / "working")


def program(folder, text):
    (folder / "program/m.mind").write_text(text.replace("TOP", str(folder)))
    return folder / "program/m.mind"


@pytest.mark.parametrize(
    "text",
    [
        'load("below/w.npy")',
        'load("../working/w.npy")',
        'load("TOP/program/below/../below/w.npy")',
        "import below.code; number()",
    ],
)
def test_the_programs_folder_and_the_working_folder_are_open(tmp_path, text):
    assert mindc("run", program(tmp_path, text)).stdout == "output: f32 = 42\n"


@pytest.mark.parametrize(
    "text",
    [
        'load("../private/w.npy")',
        'load("TOP/private/w.npy")',
        'load("linked/w.npy")',
        'load("link.npy")',
        "import link; number()",
        "import linked.code; number()",
    ],
)
def test_another_folder_needs_a_root(tmp_path, text):
    path = program(tmp_path, text)
    for command in "run", "check", "verify", "build":
        assert "--root" in mindc(command, path, status=1).stderr
    assert mindc("run", "--root", "../private", path).stdout == "output: f32 = 42\n"
    with pytest.raises(package.Error, match="root="):
        package.load(path)
    for root in "../private", [tmp_path / "program2", tmp_path]:
        assert package.load(path, root=root)().item() == 42


def test_a_refusal_does_not_say_whether_the_file_is_there(tmp_path):
    errors = [
        mindc("run", program(tmp_path, f'load("../program2/{name}.npy")'), status=1).stderr
        for name in "wx"
    ]
    assert "outside" in errors[0] and errors[0].replace("w.npy", "x.npy") == errors[1]


def test_a_text_reads_only_from_the_working_folder():
    assert package.compile('load("w.npy")')().item() == 42
    with pytest.raises(package.Error, match="outside"):
        package.compile('load("../private/w.npy")')
    assert package.compile('load("../private/w.npy")', root="..")().item() == 42
    with pytest.raises(OSError, match="not a folder"):
        package.compile("1", root="missing")
