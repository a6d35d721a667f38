"""The models and inputs that the hardware check packs."""

import itertools
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import make_cases
from helpers import GraphBuilder, read_tensors, run_onnxruntime
from random_models import draw_case

from ..arcface import LAYERS, PRELUS, TRAINING_BATCH
from ..models import load_suite
from .check.cases import TOLERANCES, Array, Case, Json, draw

FAMILIES = ("conv", "matmul", "conv", "transposed", "conv", "pool")
MAX_RANDOM_BYTES = 400_000
PERIOD = 1021  # A prime, so that a wrong index is unlikely to find an equal weight.


@dataclass
class Source:
    name: str
    kind: str
    model: onnx.ModelProto
    runs: Sequence[Sequence[Array | Json]]
    """Each run's inputs: arrays, or arguments for `draw`."""
    precisions: Sequence[str] = tuple(TOLERANCES)
    timed: Sequence[int] = ()
    expected: list[Array] | None = None
    """The outputs of the only run, where ONNX Runtime's won't do."""

    def inputs(self, run: int) -> list[Array]:
        return [draw(**x) if isinstance(x, dict) else x for x in self.runs[run]]

    def outputs(self, run: int) -> list[Array]:
        return self.expected or run_onnxruntime(self.model, self.inputs(run))


def repeating(values: Array, shape: Sequence[int]) -> Array:
    """Weights like `values`, but periodic, so that they compress to nearly nothing."""
    period = values.ravel()[:PERIOD]
    return np.resize(period - period.mean(), shape).astype(np.float32)


def fault_cases() -> Iterator[Source]:
    for recipe in make_cases.RECIPES:
        with tempfile.TemporaryDirectory() as scratch:
            make_cases.write_case(recipe, Path(scratch))
            case = Path(scratch, recipe.__name__)
            model, inputs = onnx.load(case / "model.onnx"), read_tensors(case, "input")
            outputs = read_tensors(case, "output")
        yield Source(f"fault-{case.name}", "fault", model, [inputs], ["f32"], expected=outputs)


def random_cases() -> Iterator[Source]:
    """Endless. It passes over the networks that would fill the folder."""
    for seed, family in enumerate(itertools.cycle(FAMILIES)):
        model, runs = draw_case(family, seed)
        source = Source(f"random-{family}-{seed}", "random", model, runs)
        arrays = (x for n, inputs in enumerate(runs) for x in (*inputs, *source.outputs(n)))
        if 4 * model.ByteSize() + sum(x.nbytes for x in arrays) < MAX_RANDOM_BYTES:
            yield source


def layers(small: bool) -> Iterator[Source]:
    """Conv, bias and PReLU, channels-last as they are inside a network."""
    rng = np.random.default_rng(0)
    for side, before, after, stride in LAYERS:
        if small:
            side, before, after = (side + 3) // 4, max(3, before // 8), after // 8
        graph, scale = GraphBuilder(), (9 * before) ** -0.5
        w = graph.constant(repeating(rng.normal(0, scale, PERIOD), (after, before, 3, 3)))
        x = graph.op("Transpose", graph.input(["n", side, side, before]), perm=[0, 3, 1, 2])
        bias = graph.constant(rng.normal(0, 0.1, after))
        x = graph.op("Conv", x, w, bias, pads=[1] * 4, strides=[stride] * 2)
        x = graph.op("PRelu", x, graph.constant(rng.uniform(0.1, 0.4, (after, 1, 1))))
        model = graph.model(graph.op("Transpose", x, perm=[0, 2, 3, 1]))
        shapes = [(batch, side, side, before) for batch in (1, 2 if small else 32)]
        runs = [[{"shape": shape, "low": -1, "high": 1, "seed": 0}] for shape in shapes]
        name = f"layer-{side}x{side}-{before}to{after}-stride{stride}"
        yield Source(name, "layer", model, runs, timed=[0, 1])


def prelu_cases(small: bool) -> Iterator[Case]:
    """PReLU's backward in NCHW, with one slope and with one for each channel."""
    for channels, side in PRELUS:
        shape = [TRAINING_BATCH, channels, side, side]
        if small:
            shape = [4, channels // 8, (side + 3) // 4, (side + 3) // 4]
        for slopes in ([1], [shape[1], 1, 1]):
            name = f"prelu-{'x'.join(map(str, shape[1:]))}-{slopes[0]}slopes"
            run = {"inputs": [{"shape": shape}, {"shape": slopes}]}
            yield Case(name, "prelu", ["f32", "f16", "bf16"], [run], timed=[0])


def models(small: bool, pattern: str) -> Iterator[Source]:
    for entry in load_suite("prelu"):
        if not re.search(pattern, f"model-{entry.name}"):
            continue  # Before the cost of loading it.
        if reason := entry.why_unavailable():
            print(f"left out {entry.name}: {reason}", file=sys.stderr)
            continue
        model = onnx.load(entry.path)
        for tensor in model.graph.initializer if entry.zoo else ():  # These are random anyway.
            if len(tensor.dims) > 1 and (values := numpy_helper.to_array(tensor)).size > PERIOD:
                tensor.CopyFrom(
                    numpy_helper.from_array(repeating(values, values.shape), tensor.name)
                )
        low, high = entry.range
        runs: list[list[Json]] = [
            [{"shape": x.shape, "low": low, "high": high, "seed": n} for n, x in enumerate(inputs)]
            for inputs in (entry.draw_inputs(shapes).values() for shapes in entry.shapes)
        ]
        if small:
            runs = [min(runs, key=lambda run: int(np.prod(run[0]["shape"])))]
        yield Source(f"model-{entry.name}", "model", model, runs, ["f32", "tf32", "f16"], [0])
