"""Seeded random calls of fusec.ops, and a process in which they meet the simulated GPU."""

import ctypes
import json
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

from fusec import ops

ACTIVATIONS = ("prelu", "relu", "elu", "sigmoid", "linear", "relu6", "leakyrelu")
OPERATORS = ("conv2d", "depthwise_conv2d", "matmul", "prelu")


class Case(NamedTuple):
    operator: Callable
    tensors: dict
    options: dict
    dy: np.ndarray
    seeds: dict

    def astype(self, dtype):
        def convert(tensors):
            return {name: value.astype(dtype) for name, value in tensors.items()}

        dy = self.dy.astype(dtype)
        return Case(self.operator, convert(self.tensors), self.options, dy, convert(self.seeds))

    def run(self, order, device, **changes):
        """The results by name. `changes` replace tensors, or `dy`."""
        dy = changes.pop("dy", self.dy)
        arguments = self.tensors | self.options | changes | {"device": device}
        if order == 0:
            return {"y": self.operator(**arguments)}
        if order == 1:
            return ops.gradients(self.operator, dy, **arguments)
        return ops.second_gradients(self.operator, self.seeds, dy, **arguments)


def draw_slopes(rng, shape):
    """Negative, zero, ordinary and above 1, as far as there is room."""
    values = np.resize([-0.7, 0, 1.6, 0.25], int(np.prod(shape)) + 3)[rng.integers(4) :]
    return (values[: int(np.prod(shape))] * rng.uniform(0.9, 1.1)).reshape(shape)


def broadcasting_shape(rng, shape):
    kept = [extent if rng.random() < 0.6 else 1 for extent in shape]
    return tuple(kept[rng.integers(len(shape) + 1) :])


def draw_convolution(rng, is_depthwise):
    def pair(low, high):
        return [int(n) for n in rng.integers(low, high + 1, 2)]

    sizes, dilations, groups = pair(1, 3), pair(1, 2), int(rng.choice([1, 1, 2]))
    depth, width = pair(1, 10)
    filter = (*sizes, depth, width % 2 + 1 if is_depthwise else width * groups)
    x = [int(rng.integers(1, 4)), *pair(5, 9), depth if is_depthwise else depth * groups]
    layout = str(rng.choice(["NHWC", "NCHW"]))
    options = {
        "strides": pair(1, 3),
        "dilations": dilations,
        "padding": ["SAME", "VALID", [pair(0, 3), pair(0, 3)]][rng.integers(3)],
        "data_format": layout,
    }
    return {"x": [x["NHWC".index(axis)] for axis in layout], "filter": filter}, options


def draw_matmul(rng):
    rows, depth, columns = map(int, rng.integers(1, 20, 3))
    batch = tuple(map(int, rng.integers(1, 4, rng.integers(3))))
    flips = [bool(rng.integers(2)) for _ in "ab"]
    a, b = [rows, depth][:: -1 if flips[0] else 1], [depth, columns][:: -1 if flips[1] else 1]
    shapes = {
        "a": (*broadcasting_shape(rng, batch), *a),
        "b": (*broadcasting_shape(rng, batch), *b),
    }
    return shapes, {"transpose_a": flips[0], "transpose_b": flips[1]}


def draw_case(name, seed):
    """In float64. Successive seeds take the activations in turn."""
    rng, operator = np.random.default_rng([OPERATORS.index(name), seed]), getattr(ops, name)
    if name == "prelu":
        x = rng.normal(size=rng.integers(1, 12, rng.integers(1, 5)))
        tensors, options = (
            {"x": x, "weights": draw_slopes(rng, broadcasting_shape(rng, x.shape))},
            {},
        )
        shape = x.shape
    else:
        shapes, options = (
            draw_matmul(rng) if name == "matmul" else draw_convolution(rng, name != "conv2d")
        )
        tensors = {key: rng.normal(size=shape) for key, shape in shapes.items()}
        shape = operator(**tensors, **options, device="reference").shape
        options["activation"] = ACTIVATIONS[seed % len(ACTIVATIONS)]
        if options["activation"] == "leakyrelu":
            options["leakyrelu_alpha"] = float(rng.uniform(-1, 2))
        if options["activation"] == "prelu":
            slopes = draw_slopes(rng, broadcasting_shape(rng, shape))
            is_ambiguous = options.get("data_format") == "NCHW" and slopes.shape == shape[1:2]
            tensors["prelu_weights"] = slopes[None] if is_ambiguous else slopes
        if rng.random() < 0.8:
            channels = shape[1 if options.get("data_format") == "NCHW" else -1]
            tensors["bias"] = rng.normal(size=channels)
    seeds = {key: rng.normal(size=value.shape) for key, value in tensors.items()}
    return Case(operator, tensors, options, rng.normal(size=shape), seeds)


def _load_driver(library, report):
    os.environ.update(PTXSIM_DEVICES="80", PTXSIM_REPORT=str(report))
    ctypes.CDLL(str(library))


class SimulatedGpu:
    """Runs functions where the simulator is the CUDA driver, which a process can't take back."""

    def __init__(self, bin_dir, folder):
        self.report = folder / "report.jsonl"
        self.process = ProcessPoolExecutor(
            1,
            multiprocessing.get_context("spawn"),
            _load_driver,
            (bin_dir.parent / "lib/ptxsim/libcuda.so.1", self.report),
        )

    def __call__(self, function, *args, **kwargs):
        """Afterwards `launches` holds the counters of each kernel that the function ran."""
        start = self.report.stat().st_size if self.report.exists() else 0
        result = self.process.submit(function, *args, **kwargs).result()
        lines = self.report.read_text()[start:].splitlines() if self.report.exists() else []
        self.launches = [event for event in map(json.loads, lines) if event["event"] == "launch"]
        return result
