"""Built executables."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import MINDC, execute, mindc

SOURCE = """
fn main(x: Tensor<f32, [batch, 2]>) -> Tensor<f32, [batch, 3]> { x @ load("w.npy") }
"""
W = np.float32([[1, 2, 3], [4, 5, 6]])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.mind").write_text(SOURCE)
    np.save(tmp_path / "w.npy", W)
    return tmp_path


@pytest.fixture
def built(folder):
    mindc("--release", "model.mind", cwd=folder, env={"PATH": ""})
    return folder / "model"


def values(*command, **options):
    return json.loads(execute(*command, "--json", **options).stdout)["outputs"][0]["values"]


def test_needs_none_of_its_sources_and_takes_any_batch(folder, built):
    (folder / "model.mind").unlink()
    (folder / "w.npy").unlink()
    assert values(built, "--input=[[1,0]]") == [1, 2, 3]
    assert values("model", "--input=x=[[0,1],[1,1]]", env={"PATH": str(folder)}) == [
        4,
        5,
        6,
        5,
        7,
        9,
    ]
    assert values(MINDC, "run", built, "--input=[[0,2]]") == [8, 10, 12]
    assert "x: f32[batch, 2]" in execute(built, "--help").stdout
    assert "--release" in execute(built, "--release", status=2).stderr


def test_inspect_reads_the_options_that_it_was_built_with(folder, built):
    mindc("model.mind", "--shape=x=4,2", "-o", "debug", cwd=folder)
    release = json.loads(mindc("inspect", built, "--json").stdout)
    debug = json.loads(mindc("inspect", folder / "debug", "--json").stdout)
    assert (release["inputs"][0]["shape"], release["opt_level"]) == (["batch", 2], 2)
    assert (debug["inputs"][0]["shape"], debug["opt_level"]) == ([4, 2], 0)
    assert release["parameters"] == W.size


def test_needs_only_the_system_libraries(built):
    dynamic = execute("readelf", "--dynamic", built).stdout
    if re.search(r"lib[a-z]+san\.", dynamic):
        pytest.skip("built with a sanitizer")
    needed = set(re.findall(r"\(NEEDED\).*\[(ld-|lib[^.]+)", dynamic))
    assert {"libc"} <= needed <= {"ld-", "libc", "libm", "libstdc++", "libgcc_s"}
    assert "PATH)" not in dynamic
    assert built.stat().st_size < 5_000_000


def test_ten_builds_give_one_file(folder, built):
    for number in range(10):
        place = folder / f"place {number}" / ("deep/" * number)
        place.mkdir(parents=True)
        for name in "model.mind", "w.npy":
            os.utime(shutil.copy(folder / name, place), (number * 1e8, number * 1e8))
        env = {"TZ": f"UTC+{number}", "MIND_THREADS": str(number + 1), "MIND_ISA": "scalar"}
        model = place / "model.mind" if number % 2 else "model.mind"
        mindc("build", model, "--release", "-o", f"out{number}", cwd=place, env=env)
        assert (place / f"out{number}").read_bytes() == built.read_bytes()


def test_builds_to_one_path_may_overlap_each_other_and_its_runs(folder, built):
    def build_and_run(_):
        mindc("--release", "model.mind", cwd=folder)
        return values(built, "--input=[[1,0]]")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(build_and_run, range(12))) == [[1, 2, 3]] * 12
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-40],
        lambda data: data[: data.rindex(b"MINDMODL")],
        lambda data: data.replace(W.tobytes(), W[::-1].tobytes()),
        lambda data: data.replace(b"matmul", b"concat"),
    ],
)
def test_says_so_if_damaged(built, damage):
    built.write_bytes(damage(built.read_bytes()))
    assert "damaged" in execute(built, "--input=[[1,0]]", status=1).stderr
    assert "damaged" in mindc("inspect", built, status=1).stderr


def test_the_trailer_is_not_needed_but_is_checked(built):
    whole = built.read_bytes()
    for data in whole[:-1], whole + b"\0":
        built.write_bytes(data)
        assert values(built, "--input=[[1,0]]") == [1, 2, 3]
        assert values(MINDC, "run", built, "--input=[[1,0]]") == [1, 2, 3]
    built.write_bytes(whole[:-32] + b"\xff" * 8 + whole[-24:])
    assert "damaged" in mindc("inspect", built, status=1).stderr


@pytest.mark.parametrize("output", ["model.mind", "./model.mind", "link", "w.npy"])
@pytest.mark.parametrize("emit", ["exe", "ir"])
def test_never_replaces_its_sources(folder, output, emit):
    (folder / "link").symlink_to("model.mind")
    assert (
        "source" in mindc("model.mind", "--emit", emit, "-o", output, cwd=folder, status=1).stderr
    )
    assert (folder / "model.mind").read_text() == SOURCE
    np.testing.assert_array_equal(np.load(folder / "w.npy"), W)


def test_a_source_without_an_extension_is_not_its_own_output(folder):
    (folder / "model.mind").rename(folder / "model")
    mindc("model", cwd=folder, status=1)
    assert (folder / "model").read_text() == SOURCE


def test_a_wrong_program_leaves_the_last_build(folder, built):
    (folder / "model.mind").write_text(SOURCE.replace("[batch, 2]", "[batch, 5]"))
    assert "model.mind:2:" in mindc("model.mind", cwd=folder, status=1).stderr
    assert values(built, "--input=[[1,0]]") == [1, 2, 3]


def test_an_installed_copy_works_when_moved_and_linked(folder, built):
    execute("cmake", "--install", MINDC.parent.parent, "--prefix", folder / "prefix")
    (folder / "prefix").rename(folder / "moved")
    (folder / "link").symlink_to("moved/bin/mindc")
    command = folder / "link", "--release", "model.mind", "-o", "again"
    execute(*command, cwd=folder)
    assert (folder / "again").read_bytes() == built.read_bytes()
    shutil.rmtree(folder / "moved/libexec")
    assert "runner" in execute(*command, cwd=folder, status=1).stderr
