"""The `mindc` command of an installed wheel, also run by `python -m mindc`."""

import os
import signal
import sys
from typing import NoReturn

from mindc._paths import COMMAND, PACKAGE_FOLDERS


def main() -> NoReturn:
    # Python ignores these two, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.environ.setdefault("MIND_CUDA_PACKAGES", PACKAGE_FOLDERS)
    os.execv(COMMAND, ["mindc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
