"""The `mindc` command of an installed wheel, also run by `python -m mindc`."""

import os
import signal
import sys
from typing import NoReturn

from mindc._errors import MissingExtraError
from mindc._paths import COMMAND, PACKAGE_FOLDERS


def _run_language_model(arguments: list[str]) -> int | str:
    try:
        from mindc.llm._command import run
    except MissingExtraError as error:
        return f"mindc: {error}"
    return run(arguments)


def main() -> NoReturn:
    if sys.argv[1:2] in (["generate"], ["serve"]):
        sys.exit(_run_language_model(sys.argv[1:]))
    # Python ignores these two, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.environ.setdefault("MIND_CUDA_PACKAGES", PACKAGE_FOLDERS)
    os.execv(COMMAND, ["mindc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
