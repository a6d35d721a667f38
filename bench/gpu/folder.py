"""Writes the files of the hardware check's folder."""

import lzma
import subprocess
import sys
import tempfile
from pathlib import Path

from .check.cases import Array, Case
from .layers import FUSEC

# It predicts each byte from its place in a word of four.
FOR_FLOATS = {"id": lzma.FILTER_LZMA2, "lc": 2, "lp": 2}


def store(arrays: dict[str, Array], value: Array) -> str:
    key = f"a{len(arrays)}"
    arrays[key] = value
    return key


def pack_artifact(case: Case, precision: str, arguments: list[str], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = [str(FUSEC), *arguments, "--target=cuda", "--name=case", "-o", out]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            sys.exit(f"error: cannot compile {case.name} in {precision}:\n{result.stderr}")
        packed = lzma.compress(Path(out, "libcase.so").read_bytes(), filters=[FOR_FLOATS])
    (folder / f"{case.name}.{precision}.so.xz").write_bytes(packed)
