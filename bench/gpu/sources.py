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
from flow_cases import parse
from helpers import GraphBuilder, Tools, read_tensors, run_onnxruntime
from random_models import draw_case
from test_control_flow import CASES as FLOWS
from test_filter_gradients import draw_layer

from ..arcface import LAYERS, PRELUS, TRAINING_BATCH
from ..models import load_suite
from ..operators.cases import CASES as OPERATORS
from ..operators.graphs import Builder
from .check.cases import SAMPLES, TOLERANCES, Array, Case, Json, draw
from .layers import FUSEC, PERIOD, Layer, repeating

FAMILIES = ("conv", "matmul", "conv", "transposed", "conv", "pool")
MAX_RANDOM_BYTES = 200_000
# An operator's tensors repeat, in whole boxes and points, so that they take little room.
OPERATOR_PERIOD = 4 * 5 * 101
OPERATOR_SAMPLES = 2048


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
    flags: Sequence[str] = ()
    samples: int | None = None
    """How many elements are kept of a large output, if not all."""
    tolerance: float = 0
    is_periodic: bool = False
    """Whether its inputs repeat after OPERATOR_PERIOD elements."""
    data: str = ""
    """As in Case."""

    def inputs(self, run: int) -> list[Array]:
        return [draw(**x) if isinstance(x, dict) else x for x in self.runs[run]]

    def outputs(self, run: int) -> list[Array]:
        return self.expected or run_onnxruntime(self.model, self.inputs(run))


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


def on_cpu(model: onnx.ModelProto, inputs: Sequence[Array], *flags: str) -> list[Array]:
    """The outputs of fusec's reference build, for what ONNX Runtime can't compute."""
    with tempfile.TemporaryDirectory() as scratch:
        tools = Tools(FUSEC.parent, Path(scratch))
        return list(tools.run(tools.compile(model, "--reference", *flags), inputs))


def periodic(values: Array) -> Array:
    return np.resize(values.ravel()[:OPERATOR_PERIOD], values.shape)


def operators(pattern: str) -> Iterator[Source]:
    """The operator survey's, at its sizes, each in its fixed and its symbolic form."""
    for name, case in OPERATORS.items():
        expected = None
        for form in ("fixed", "symbolic"):
            if not re.search(pattern, f"operator-{name}-{form}"):
                continue
            builder = Builder(case, symbolic=form == "symbolic")
            model, inputs = builder.model(), list(map(periodic, builder.inputs.values()))
            for tensor in model.graph.initializer:
                tensor.CopyFrom(
                    numpy_helper.from_array(periodic(numpy_helper.to_array(tensor)), tensor.name)
                )
            expected = expected or (on_cpu if case.random else run_onnxruntime)(model, inputs)
            # A draw from a distribution may land either side of a rounded threshold.
            if case.random and expected[0].dtype.kind != "f":
                continue
            yield Source(
                f"operator-{name}-{form}",
                "operator",
                model,
                [inputs],
                ["f32"],
                timed=[0],
                expected=expected,
                samples=OPERATOR_SAMPLES,
                tolerance=case.tolerance or 0,
                is_periodic=True,
                data=f"operator-{name}",
            )


def features(pattern: str) -> Iterator[Source]:
    """Branches and loops, filters' gradients, and images."""
    for name, (graph, runs, *opset) in FLOWS.items():
        arrays = [[np.asarray(x) for x in run] for run in runs]
        yield Source(f"operator-flow-{name}", "operator", parse(graph, *opset), arrays, ["f32"])
    for seed in range(4):
        if not re.search(pattern, name := f"operator-gradient-{seed}"):
            continue
        case = draw_layer(seed)
        inputs = list(map(periodic, min(case.runs, key=lambda run: run[0].size)))
        expected = on_cpu(case.model, inputs, "--grad")
        yield Source(
            name,
            "operator",
            case.model,
            [inputs],
            ["f32", "f16"],
            expected=expected,
            flags=["--grad"],
            samples=OPERATOR_SAMPLES,
            is_periodic=True,
        )
    rng, g = np.random.default_rng(0), GraphBuilder()
    x = g.input([1, 3, "h", "w"])
    y = g.op("Conv", x, g.constant(rng.uniform(0, 0.07, (3, 3, 3, 3))), pads=[1] * 4)
    model, pixels = g.model(y), [rng.integers(0, 256, (1, 45, 67, 4), np.uint8)]
    flags = [f"--image={x}=bgra", f"--image={y}=rgb"]
    expected = on_cpu(model, pixels, *flags)
    yield Source(
        "operator-image",
        "operator",
        model,
        [pixels],
        ["f32"],
        expected=expected,
        flags=flags,
        tolerance=1.5 / float(expected[0].max()),
    )


def layers(small: bool) -> Iterator[Source]:
    for layer in itertools.starmap(Layer, LAYERS):
        layer = layer.shrunk() if small else layer
        shapes = [layer.shape(batch) for batch in (1, 2 if small else 32)]
        runs = [[{"shape": shape, "low": -1, "high": 1, "seed": 0}] for shape in shapes]
        yield Source(
            f"layer-{layer.name}",
            "layer",
            layer.model("n"),
            runs,
            timed=[0, 1],
            samples=SAMPLES // 4,
        )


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
        if runs[0][0]["shape"][0] > 1 and not small:  # Latency is timed at batch 1.
            runs.insert(0, [x | {"shape": (1, *x["shape"][1:])} for x in runs[0]])
        precisions = ["f16", "tf32", "f32"]
        yield Source(f"model-{entry.name}", "model", model, runs, precisions, [0], samples=SAMPLES)
