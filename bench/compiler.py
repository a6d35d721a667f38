"""Compiles models with fusec, and measures what that costs."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.models import ROOT, Inputs, Model
from bench.results import CompileCost

# A child's peak memory starts from its parent's, so a small process has to do the measuring.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass
class Compiler:
    """Compiles each model once, for any number of threads."""

    folder: Path
    flags: Sequence[str] = ()
    fix_shapes: bool = False
    costs: dict[str, CompileCost] = field(default_factory=dict)

    def artifact(self, model: Model, inputs: Inputs) -> Path:
        artifact = self.folder / model.name
        if model.name in self.costs:
            return artifact
        self.folder.mkdir(exist_ok=True)
        compiler = Path(os.environ.get("FUSEC_BIN", ROOT / "build/bin"), "fusec")
        command = [str(compiler), str(model.path), "-o", str(artifact), "--quiet", *self.flags]
        for name, array in inputs.items():
            if self.fix_shapes and array.ndim:
                command.append(f"--shape={name}={'x'.join(map(str, array.shape))}")
        result = subprocess.run(
            [sys.executable, "-S", "-c", MEASURE, *command], stdout=subprocess.PIPE, check=False
        )
        if result.returncode:
            sys.exit(f"error: this failed: {' '.join(command)}")
        seconds, kibibytes = map(float, result.stdout.split())
        self.costs[model.name] = CompileCost(seconds, kibibytes * 1024 / 1e6)
        return artifact
