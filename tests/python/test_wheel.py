"""Installs the package as a user would, in new environments outside the checkout."""

import shutil
import sys

import pytest
from conftest import ROOT, execute, slow

PROGRAM = "fn main(x: Tensor<f32, [n]>) -> f32 { sum(x * x) }"
SCRIPT = """
import mindc, pathlib, sys
from mindc import flow
package = pathlib.Path(mindc.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
assert "hwy" not in pathlib.Path("/proc/self/maps").read_text()
assert flow.grad(mindc.load("model.mind"))(flow.Bunch([1, 2])).tolist() == [2, 4]
flow.kernel(lambda x: (x * x).sum()).build("traced", flow.zeros(2))
"""


@slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_clean_install_works(way, tmp_path):
    env = {"PYTHONPATH": "", "CMAKE_BUILD_PARALLEL_LEVEL": "2"}

    def run(*command):
        # Installing compiles the whole project, while other tests share the cores.
        return execute(*command, cwd=tmp_path, env=env, timeout=3600).stdout

    run(sys.executable, "-m", "venv", "env")
    if way == "wheel":
        run("env/bin/pip", "wheel", "--no-deps", "--wheel-dir=dist", ROOT)
        (source,) = (tmp_path / "dist").iterdir()
    else:
        source = f"git+file://{ROOT}"
    run("env/bin/pip", "install", source)
    (tmp_path / "model.mind").write_text(PROGRAM)
    run("env/bin/python", "-c", SCRIPT)
    run("env/bin/mindc", "build", "model.mind", "-o", "built")
    shutil.rmtree(tmp_path / "env")
    for program in ("./built", "./traced"):
        assert "25" in run(program, "--input=x=[3,4]")
