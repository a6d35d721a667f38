"""Packs a model of many layers once for each candidate schedule, which all its layers take."""

import itertools
import os
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from helpers import run_onnxruntime

from .check.cases import Array, Case, Json, sample
from .folder import pack_artifact, store
from .layers import PERIOD, Layer, model_of, tuning_file

LAYERS = [
    # ArcFace's IResNet-50 and an upscaler.
    Layer(112, 64, 64),
    Layer(56, 64, 64),
    Layer(28, 128, 128),
    Layer(14, 256, 256),
    Layer(7, 512, 512),
    # Small networks, some of whose channels fill no vector.
    Layer(56, 8, 64, stride=2),
    Layer(64, 12, 12),
    Layer(11, 28, 48),
    Layer(28, 64, 128, taps=1),
    Layer(14, 128, 256, taps=1),
    Layer(20, 103, 64, taps=1),
    Layer(1, 4096, 128, taps=1),
    Layer(96, 16, 16, separable=True),
    Layer(28, 128, 64, separable=True),
    Layer(14, 256, 128, separable=True),
    Layer(6, 128, 128, separable=True),
]
BATCHES = (1, 4, 32)
MULTIPROCESSORS = {"sm_75": 40, "sm_80": 108, "sm_90": 132}
SAMPLES = 1024


def candidates(arch: str, precision: str) -> Iterator[tuple[int, int, int]]:
    """The rows and columns of a tile, and the blocks up to which its sums are split."""
    most = 64 * 128 if arch == "sm_75" else 128 * 128  # There, loads take registers too.
    for rows, columns in itertools.product((16, 32, 64, 128, 256), (16, 32, 64, 128)):
        if 512 <= rows * columns <= most and rows <= 4 * columns and columns <= 4 * rows:
            waves = [0, 1, 2] if rows * columns <= 64 * 128 else [0, 1]
            # To save room, tf32 has only one split.
            waves = [1] if precision == "tf32" else waves
            yield from ((rows, columns, max(n * MULTIPROCESSORS[arch], 1)) for n in waves)


def describe_runs(
    layers: list[Layer], batches: tuple[int, ...], dtype: str, path: Path
) -> list[Json]:
    """Only the first batch's outputs are checked."""
    arrays: dict[str, Array] = {}
    values = np.random.default_rng(0).uniform(-1, 1, PERIOD).astype(dtype)
    key = store(arrays, values)
    inputs = [np.resize(values, layer.shape(1)).astype(np.float32) for layer in layers]
    outputs = run_onnxruntime(model_of(layers, "n"), inputs)
    keys = [store(arrays, sample(y, SAMPLES).astype(dtype)) for y in outputs]
    np.savez_compressed(path, allow_pickle=False, **arrays)
    return [
        {
            "inputs": [{"key": key, "shape": layer.shape(batch)} for layer in layers],
            "outputs": [
                {"key": k, "shape": (batch, *y.shape[1:])}
                for k, y in zip(keys, outputs, strict=True)
            ],
            "only_timed": batch > 1,
        }
        for batch in batches
    ]


def pack_precision(
    arch: str, precision: str, small: bool, pattern: str, folder: Path
) -> list[Case]:
    data, dtype = f"schedule-{precision}", "float16" if precision == "f16" else "float32"
    named = {f"{data}-default": None} | {
        f"{data}-{r}x{c}-{n}": (r, c, n) for r, c, n in candidates(arch, precision)
    }
    if not (names := [name for name in named if re.search(pattern, name)]):
        return []
    layers = [layer.shrunk() for layer in LAYERS] if small else LAYERS
    runs = describe_runs(layers, (1, 2) if small else BATCHES, dtype, folder / f"{data}.npz")
    keys = [layer.tuning_key("n", arch, precision) for layer in layers]

    def pack_one(name: str) -> Case:
        case = Case(
            name, "schedule", [precision], runs, [0], data=data, layers=[x.name for x in layers]
        )
        flags = [str(model), f"--arch={arch}", f"--precision={precision}"]
        with tempfile.TemporaryDirectory() as own:
            if candidate := named[name]:
                algorithm = "shared" if precision == "f32" else "mma"
                flags.append(f"--tuning={tuning_file(Path(own), keys, algorithm, *candidate)}")
            pack_artifact(case, precision, flags, folder)
        return case

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        onnx.save(model_of(layers, "n", dtype), model := Path(scratch, "layers.onnx"))
        return list(pool.map(pack_one, names))


def pack(arch: str, small: bool, pattern: str, folder: Path) -> list[Case]:
    precisions = ("f16", "f32") if arch == "sm_75" else ("f16", "tf32", "f32")
    return [case for x in precisions for case in pack_precision(arch, x, small, pattern, folder)]
