"""The manual builds with no broken link, and its examples give what it says.

A page runs from top to bottom in an empty folder:

- A block whose first line is a comment that names a file, such as `# train.py`, is saved.
- In a `console` block, each command after `$ ` must print the lines below it. `...` is any text.
- The `pycon` blocks are one doctest.
- A block under `<!-- downloads -->` needs a model from the network, so only the full tests run it.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import MINDC, ROOT, execute, slow

BLOCK = re.compile(r"^(<!-- downloads -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}


def pages_with(text):
    return [name for name, page in PAGES.items() if text in page]


def check_commands(transcript):
    folders = [MINDC.parent, Path(sys.executable).parent, os.environ["PATH"]]
    environment = {
        **os.environ,
        "PATH": os.pathsep.join(map(str, folders)),
        "PYTHONUNBUFFERED": "1",
    }
    for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, expected = step.split("\n", 1)
        process = subprocess.run(
            ["bash", "-c", command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=environment,
            timeout=600,
            check=False,
        )
        report = f"$ {command}\n{process.stdout}"
        assert (process.returncode != 0) == ("error[E" in expected), report
        assert doctest.OutputChecker().check_output(expected, process.stdout, doctest.ELLIPSIS), (
            report
        )


def run_page(name, downloads):
    shutil.copy(ROOT / "examples/digits/digits.csv", ".")
    names = {}
    for needs_network, language, text in BLOCK.findall(PAGES[name]):
        if needs_network and not downloads:
            continue
        if saved := re.match(r"(?:#|//) (\w+\.\w+)\n", text):
            Path(saved[1]).write_text(text)
        elif language == "console":
            check_commands(text)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, names, name, name, 0)
            assert test.examples
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert runner.run(test, clear_globs=False).failed == 0
            names = test.globs


@pytest.mark.parametrize("name", sorted({*pages_with("```console"), *pages_with("```pycon")}))
def test_a_page_gives_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(name, downloads=False)


@slow
@pytest.mark.parametrize("name", pages_with("<!-- downloads -->"))
def test_a_page_gives_what_it_says_with_real_models(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(name, downloads=True)


def test_the_site_builds_and_has_every_public_name(tmp_path):
    import mindc

    execute(sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path, cwd=ROOT)
    for page, module in ("mindc", mindc), ("flow", mindc.flow), ("nn", mindc.nn):
        html = (tmp_path / f"reference/api/{page}.html").read_text()
        for name in module.__all__:
            assert not callable(getattr(module, name)) or f'id="{module.__name__}.{name}"' in html
