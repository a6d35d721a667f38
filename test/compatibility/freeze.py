"""Adds the artifacts of the compiler's format version to this folder. Run it once for each version.

The model is y = PRelu(Conv(x)) and picked = y[indices], so it has weights, symbols, a workspace,
a guard, and a way to fail during a run. It needs the newest format only with --small.
"""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "python"))
from helpers import ROOT, GraphBuilder  # noqa: E402 (must follow the line above)

COMPILER = ROOT / "build/bin/fusec"
TARGETS = {
    "x86_64": ["--cpu=x86-64,x86-64-v3", "--target=cpu,cuda", "--arch=sm_75"],
    "aarch64": ["--cpu=armv8-a"],
}


def main():
    version = re.search(
        r"format (\d+)", subprocess.check_output([COMPILER, "--version"], text=True)
    )
    folder = HERE / f"format-{version[1]}"
    if folder.exists():
        sys.exit(f"{folder} exists, and what later runtimes must load can't change")
    folder.mkdir()

    rng, graph = np.random.default_rng(0), GraphBuilder()
    x, indices = graph.input(["N", 2, "H", 5]), graph.input([2], np.int64)
    y = graph.op("Conv", x, graph.constant(rng.normal(size=(3, 2, 3, 3))))
    y = graph.op("PRelu", y, graph.constant(rng.normal(size=(3, 1, 1))))
    onnx.save(graph.model(y, graph.op("Gather", y, indices)), folder / "model.onnx")
    for machine, flags in TARGETS.items():
        subprocess.run(
            [COMPILER, "model.onnx", "-o", machine, "--small", *flags], cwd=folder, check=True
        )
        (folder / machine / "model.h").unlink()


if __name__ == "__main__":
    main()
