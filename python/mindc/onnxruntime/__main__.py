"""Runs Python so that `import onnxruntime` gives mindc's, also in the processes that it starts."""

import os
import sys
from pathlib import Path

USAGE = "usage: python -m mindc.onnxruntime (PROGRAM | -m MODULE | -c CODE) [ARGUMENT...]"

if __name__ == "__main__":
    if sys.argv[1:2] in ([], ["-h"], ["--help"]):
        print(USAGE, file=sys.stdout if sys.argv[1:] else sys.stderr)
        sys.exit(0 if sys.argv[1:] else 2)
    folders = str(Path(__file__).with_name("_alias")), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    own_flags = sys.orig_argv[1 : -len(sys.argv)]
    os.execv(sys.executable, [sys.executable, *(x for x in own_flags if x != "-m"), *sys.argv[1:]])
