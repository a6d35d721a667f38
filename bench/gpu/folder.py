"""Writes the files of the hardware check's folder."""

import lzma
import subprocess
import sys
import tempfile
from pathlib import Path

from .check.cases import Array, Case
from .layers import FUSEC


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
        packed = lzma.compress(Path(out, "libcase.so").read_bytes(), preset=3)
    (folder / f"{case.name}.{precision}.so.xz").write_bytes(packed)
