"""Counts the instructions in the main loop of tensor-core convolutions. Needs ptxas, and no GPU."""

import argparse
import importlib.metadata
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx

from .check.report import table
from .layers import FUSEC, Layer, tuning_file

INSTRUCTION = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\d\s+)?(\w+)")
INNER, FIRST = Layer(28, 128, 128), Layer(112, 3, 64)
# What each row is, its layer and batch, and its tile, unless the compiler is to choose.
ROWS: list[tuple[str, Layer, int | str, tuple[int, int] | None]] = [
    ("3x3", INNER, 64, (128, 128)),
    ("3x3", INNER, "n", (128, 128)),
    ("3x3", INNER, 64, (64, 64)),
    ("3x3", INNER, "n", (64, 64)),
    ("3x3", INNER, "n", None),
    ("first layer", FIRST, 64, None),
    ("first layer", FIRST, "n", None),
]


@dataclass
class Loop:
    layer: str
    batch: int | str
    tile: str
    instructions: int
    multiplies: int
    spilled_bytes: int

    @property
    def ratio(self) -> float:
        return self.instructions / self.multiplies


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def main_loop(code: str) -> list[str]:
    """The opcodes of the shortest loop that has an HMMA, or of all the code if no loop has."""
    bodies = [
        INSTRUCTION.findall(code[label.end() : jump + len(label[1])])
        for label in re.finditer(r"^(\.L_x_\d+):", code, re.MULTILINE)
        if (jump := code.rfind(f"`({label[1]})")) > label.end()
    ]
    return min((x for x in bodies if "HMMA" in x), key=len, default=INSTRUCTION.findall(code))


def measure(arch: str) -> Iterator[Loop]:
    files = importlib.metadata.files("nvidia-cuda-nvdisasm") or []
    nvdisasm = next(str(file.locate()) for file in files if file.name == "nvdisasm")
    for name, layer, batch, tile in ROWS:
        with tempfile.TemporaryDirectory() as scratch:
            model, ptx, binary = (Path(scratch, x) for x in ("model.onnx", "k.ptx", "k.cubin"))
            onnx.save(layer.model(batch, planar=layer is FIRST), model)
            flags = ["--target=cuda", f"--arch={arch}", "--precision=f16"]
            if tile:
                key = layer.tuning_key(batch, arch, "f16")
                flags.append(f"--tuning={tuning_file(Path(scratch), [key], 'mma', *tile, 1)}")
            ptx.write_text(run(FUSEC, model, *flags, "--emit=ptx"))
            plan = run(FUSEC, model, *flags, "--explain")
            log = run("ptxas", "--verbose", f"--gpu-name={arch}", ptx, "-o", binary)
            listing = run(nvdisasm, "--print-code", binary)
        code = dict(re.findall(r"^\.text\.(conv_\d+):(.*?)(?=^//---|\Z)", listing, re.M | re.S))
        spills = dict(re.findall(r"properties for (\w+)\s+.*?(\d+) bytes spill stores", log))
        # A plan names the tile for the most rows first, and the code has it last.
        tiles = reversed(re.findall(r"\b\d+x\d+\b", plan.partition(" mma ")[2]))
        for kernel, sides in zip(sorted(code), tiles, strict=True):
            loop = main_loop(code[kernel])
            yield Loop(name, batch, sides, len(loop), loop.count("HMMA"), int(spills[kernel]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.loops", description=__doc__)
    parser.add_argument("--arch", default="sm_80", help="for fusec --arch (sm_80)")
    rows = [
        (
            x.layer,
            str(x.batch),
            x.tile,
            f"{x.instructions} : {x.multiplies}",
            f"{x.ratio:.1f}",
            str(x.spilled_bytes),
        )
        for x in measure(parser.parse_args().arch)
    ]
    print(table(("layer", "batch", "tile", "instructions : HMMA", "ratio", "spilled bytes"), rows))


if __name__ == "__main__":
    main()
