"""bench/ publishes figures in the form that the manual promises."""

import difflib
import importlib
import shutil
import sys

import pytest
from conftest import ROOT


@pytest.fixture
def bench(monkeypatch):
    """Imports from bench/, apart from the tests' own modules of the same names."""
    names = [path.stem for path in (ROOT / "bench").glob("*.py")]
    monkeypatch.syspath_prepend(ROOT / "bench")
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield importlib.import_module
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (253e-9, "250 ns"),
        (996e-9, "1.0 µs"),
        (9.96e-3, "10 ms"),
        (0.0141, "14 ms"),
        (3133, "3,100 s"),
    ],
)
def test_a_time_has_two_significant_digits(bench, seconds, text):
    assert bench("report").duration(seconds) == text


def test_publishing_rewrites_only_the_tables_whose_rows_all_ran(bench, tmp_path, monkeypatch):
    publish, result = bench("publish"), bench("harness").Result
    before = publish.PAGE.read_text().splitlines()
    monkeypatch.setattr(publish, "PAGE", shutil.copy(publish.PAGE, tmp_path / "page.md"))
    publish.publish(
        "another machine",
        [
            result("a*b", 2e-3, "peer", 3e-3, threads=1, section="gradients"),
            result("a*b", 1e-3, "peer", 4e-3, threads=2, section="gradients"),
            result("step", 1.0, "peer", 0.5, threads=1, section="training"),
            result("loop", 1.0, "peer", 2.0, threads=1, section="lstm-step"),
            result("one row of a larger table", 1.0, "peer", 1.0, threads=1, section="matmul"),
        ],
    )
    changes = difflib.ndiff(before, publish.PAGE.read_text().splitlines())
    assert [line[2:] for line in changes if line[0] == "+" and "---" not in line] == [
        "| work | mindc | peer | speed | on 2 threads |",
        r"| a\*b | 2.0 ms | peer | 1.5× | 4.0× |",
        "| step | 1.0 s | peer | 0.50× |  |",
        "| loop | 1.0 s | peer | 2.0× |  |",
    ]
