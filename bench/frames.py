"""Memory and time on large frames and long signals, with groups and without.

Each is timed in turn with a small input, whose tensors fit the cache. Two more tables give the
cost of --image, and how soon a run stops.
"""

import argparse
import math
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import helper

import fusec
from bench import networks
from bench.machine import describe_processor
from bench.models import ROOT, Array, load_model
from bench.probe import resident_bytes
from bench.report import table

SMALL_SECONDS = 1
CANCELS = 20
FRAMES = {"1080p": (1080, 1920), "4K": (2160, 3840)}
VIDEO = (360, 640)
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
    large: Mapping[str, tuple[int, ...]]
    pixel_format: str = ""


SUBJECTS = {
    "srvgg_compact": Subject(networks.srvgg_compact, 3, (128, 128), FRAMES, "rgb"),
    "fsrcnn": Subject(lambda: onnx.load(load_model("fsrcnn").path), 1, (128, 128), FRAMES, "gray"),
    "unet": Subject(networks.unet, 3, (128, 128), {"1080p": FRAMES["1080p"]}, "rgb"),
    "piper_vocoder": Subject(piper_vocoder, 192, (64,), {"a minute": (MINUTE,)}),
}


def compile_model(model: onnx.ModelProto, folder: Path, *flags: str) -> Path:
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    command = [ROOT / "build/bin/fusec", folder / "model.onnx", "-q", "-o", folder / "out", *flags]
    subprocess.run(list(map(str, command)), check=True)
    return folder / "out"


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


def time_ratio(first: Callable[[], object], second: Callable[[], object], rounds: int) -> float:
    """The median over pairs of neighbouring timings, in alternating order."""
    ratios = []
    for number in range(rounds):
        order = (second, first) if number % 2 else (first, second)
        seconds = {run: mean_seconds(run) for run in order}
        ratios.append(seconds[first] / seconds[second])
    return median(ratios)


def measure(name: str, folder: Path, options: argparse.Namespace) -> list[list[str]]:
    subject = SUBJECTS[name]
    model, rng = subject.build(), np.random.default_rng(0)
    grouped = compile_model(model, folder / name)
    whole = compile_model(model, folder / f"{name}-whole", "--no-groups")

    def draw(size: tuple[int, ...]) -> Array:
        return rng.random((1, subject.channels, *size), np.float32)

    rows = []
    for threads in options.threads:
        for label, size in subject.large.items():
            x = draw(size)
            memory = list(map(partial(megabytes_of, x=x, threads=threads), (grouped, whole)))
            large, small = (prepare(grouped, each, threads) for each in (x, draw(subject.small)))
            ratio = time_ratio(large, small, options.rounds)
            ratio *= math.prod(subject.small) / math.prod(size)
            figures = [*(f"{each:,.0f}" for each in memory), f"{ratio:.2f}x"]
            rows.append([name, label, str(threads), *figures])
    return rows


def measure_image(name: str, folder: Path, options: argparse.Namespace) -> list[list[str]]:
    subject = SUBJECTS[name]
    if not subject.pixel_format:
        return []
    model = subject.build()
    ends = model.graph.input[0], model.graph.output[0]
    flags = [f"--image={end.name}={subject.pixel_format}" for end in ends]
    framed = compile_model(model, folder / f"{name}-image", *flags)
    plain = compile_model(model, folder / f"{name}-floats")
    pixels = np.random.default_rng(0).integers(0, 256, (1, *VIDEO, subject.channels), np.uint8)
    floats = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / 255
    rows = []
    for threads in options.threads:
        runs = prepare(framed, pixels, threads), prepare(plain, floats, threads)
        rows.append([name, str(threads), f"{time_ratio(*runs, options.rounds):.2f}x"])
    return rows


def measure_cancel(name: str, folder: Path, options: argparse.Namespace) -> list[list[str]]:
    """Of the largest input, at random times in its first second."""
    subject, rng = SUBJECTS[name], np.random.default_rng(0)
    artifact = compile_model(subject.build(), folder / f"{name}-cancel")
    label, size = [*subject.large.items()][-1]
    x = rng.random((1, subject.channels, *size), np.float32)

    def delay(session: fusec.InferenceSession) -> float:
        settings, stamps = fusec.RunOptions(), []

        def cancel() -> None:
            stamps.append(time.perf_counter())
            settings.terminate = True

        threading.Timer(rng.uniform(0.05, 1), cancel).start()
        with suppress(fusec.CancelledError):
            while True:
                session.run(None, {session.get_inputs()[0].name: x}, settings)
        return time.perf_counter() - stamps[0]

    rows = []
    for threads in options.threads:
        session = fusec.InferenceSession(artifact, threads=threads)
        delays = [delay(session) * 1000 for _ in range(CANCELS)]
        rows.append([name, label, str(threads), f"{median(delays):.0f}", f"{max(delays):.0f}"])
    return rows


TABLES = {
    "groups": (
        measure,
        ["Input", "Threads", "MB", "MB without groups", "Time, over a small one's"],
    ),
    "image": (measure_image, ["Threads", "Time with `--image`, over the float model's"]),
    "cancel": (measure_cancel, ["Input", "Threads", "Median ms to stop", "Longest"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--models", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="(1 2)")
    parser.add_argument("--rounds", type=int, default=3, help="pairs of timings (3)")
    options = parser.parse_args()
    print(describe_processor())
    for measure_rows, header in map(TABLES.__getitem__, options.tables):
        with tempfile.TemporaryDirectory() as work:
            rows = [
                row for name in options.models for row in measure_rows(name, Path(work), options)
            ]
        print("", table(["Model", *header], rows), sep="\n", flush=True)


if __name__ == "__main__":
    main()
