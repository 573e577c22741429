"""Where the package and the programs that it carries lie."""

import os
import sys

PACKAGE = os.path.dirname(__file__) + os.sep
COMMAND = os.path.join(PACKAGE, "_programs", "bin", "mindc")
RUNNER = os.path.join(PACKAGE, "_programs", "libexec", "mindc", "runner")

# Where NVIDIA's packages may be. The working folder is no place to load a library from.
PACKAGE_FOLDERS = os.pathsep.join(x for x in sys.path if x.endswith("-packages"))
