"""Memory and time on large frames and long signals, with groups and without.

Each is timed in turn with a small input, whose tensors fit the cache.
"""

import argparse
import math
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

import fusec
from bench import networks
from bench.machine import describe_processor
from bench.models import ROOT, Array, load_model
from bench.report import table

SMALL_SECONDS = 1
FRAMES = {"1080p": (1080, 1920), "4K": (2160, 3840)}
# Piper makes 256 samples of each frame, at 22,050 Hz.
MINUTE = 60 * 22050 // 256


def piper_vocoder() -> onnx.ModelProto:
    model = onnx.load(load_model("piper").path)
    nodes = [node for node in model.graph.node if node.name.startswith("/dec/")]
    read = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "vocoder",
        [helper.make_tensor_value_info(nodes[0].input[0], onnx.TensorProto.FLOAT, [1, 192, "T"])],
        [onnx.ValueInfoProto(name=nodes[-1].output[0])],
        [weight for weight in model.graph.initializer if weight.name in read],
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


@dataclass(frozen=True)
class Subject:
    build: Callable[[], onnx.ModelProto]
    channels: int
    small: tuple[int, ...]
    large: dict[str, tuple[int, ...]]


SUBJECTS = {
    "srvgg_compact": Subject(networks.srvgg_compact, 3, (128, 128), FRAMES),
    "fsrcnn": Subject(lambda: onnx.load(load_model("fsrcnn").path), 1, (128, 128), FRAMES),
    "unet": Subject(networks.unet, 3, (128, 128), {"1080p": FRAMES["1080p"]}),
    "piper_vocoder": Subject(piper_vocoder, 192, (64,), {"a minute": (MINUTE,)}),
}


def compile_model(model: onnx.ModelProto, folder: Path, *flags: str) -> Path:
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    command = [ROOT / "build/bin/fusec", folder / "model.onnx", "-q", "-o", folder / "out", *flags]
    subprocess.run(list(map(str, command)), check=True)
    return folder / "out"


def resident_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def megabytes_of(artifact: Path, x: Array, threads: int) -> float:
    """What loading and one run add to the process at most, beside the input and the output."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_bytes("VmRSS")
    session = fusec.InferenceSession(artifact, threads=threads)
    (y,) = session.run(None, {session.get_inputs()[0].name: x})
    return float(resident_bytes("VmHWM") - before - y.nbytes) / 1e6


def prepare(artifact: Path, x: Array, threads: int) -> Callable[[], object]:
    """A warm run into an output that exists already."""
    session = fusec.InferenceSession(artifact, threads=threads)
    name = session.get_inputs()[0].name
    (y,) = session.run(None, {name: x})
    return lambda: session.run(None, {name: x}, out=[y])


def mean_seconds(run: Callable[[], object]) -> float:
    """Over a stretch, so that a short run meets as much noise as a long one."""
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < SMALL_SECONDS:
        run()
        count += 1
    return (time.perf_counter() - start) / count


def measure(name: str, folder: Path, options: argparse.Namespace) -> list[list[str]]:
    subject = SUBJECTS[name]
    model, rng = subject.build(), np.random.default_rng(0)
    grouped = compile_model(model, folder / name, *options.flags)
    whole = compile_model(model, folder / f"{name}-whole", "--no-groups")

    def draw(size: tuple[int, ...]) -> Array:
        return rng.random((1, subject.channels, *size), np.float32)

    rows = []
    for threads in options.threads:
        for label, size in subject.large.items():
            if label in options.skip:
                continue
            x = draw(size)
            memory = list(map(partial(megabytes_of, x=x, threads=threads), (grouped, whole)))
            runs = [prepare(grouped, each, threads) for each in (x, draw(subject.small))]
            rounds = [list(map(mean_seconds, runs)) for _ in range(options.rounds)]
            large, small = map(min, zip(*rounds, strict=True))
            ratio = large / math.prod(size) / (small / math.prod(subject.small))
            figures = [*(f"{each:,.0f}" for each in memory), f"{large:.2f}", f"{ratio:.2f}x"]
            rows.append([name, label, str(threads), *figures])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="(1 2)")
    parser.add_argument("--rounds", type=int, default=3, help="the best counts (3)")
    parser.add_argument("--skip", nargs="+", default=[], metavar="SIZE", help="such as 4K")
    parser.add_argument("--flags", type=str.split, default=[], help="for the grouped build")
    options = parser.parse_args()
    print(describe_processor(), end="\n\n")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for name in options.models for row in measure(name, Path(folder), options)]
    header = ["Model", "Input", "Threads", "MB", "Without groups", "Seconds", "Per pixel, to small"]
    print(table(header, rows))


if __name__ == "__main__":
    main()
