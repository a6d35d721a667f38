"""The commands that a wheel installs. Each becomes the program of its name in the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PREFIX = Path(__file__).parent
"""In a wheel, it holds what `cmake --install` writes: bin/, include/ and lib/."""


def _become(program: str) -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PREFIX / "bin" / program, [program, *sys.argv[1:]])


def fusec() -> NoReturn:
    _become("fusec")


def fusec_opt() -> NoReturn:
    _become("fusec-opt")


def fusec_run() -> NoReturn:
    _become("fusec-run")
