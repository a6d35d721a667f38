"""Times the engines against each other on one model, and checks their outputs."""

import math
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module

import numpy as np

from bench.engines import Arrays, Job, Setup, UnsupportedError, onnxruntime
from bench.lineup import Engine
from bench.machine import FmaPeak
from bench.models import QUANTIZED_SUITE, Model
from bench.results import FIXED, PEERS, Speed, describe_threads
from bench.timing import interleave


def distance(setup: Setup, expected: Arrays) -> float:
    """The largest error, relative to its output's largest magnitude. NaN if a shape is wrong."""
    actual = setup.to_arrays(setup.run())
    if [got.shape for got in actual] != [want.shape for want in expected]:
        return math.nan
    errors = [
        np.abs(got - want).max(initial=0) / np.abs(want).max(initial=1e-3)
        for got, want in zip(actual, expected, strict=True)
    ]
    return float(np.max(errors))  # Unlike Python's, this maximum keeps a NaN.


def fastest(setups: Sequence[Setup], seconds: float) -> Setup:
    if len(setups) == 1:
        return setups[0]
    times = interleave({setup.label: setup.run for setup in setups}, seconds)
    return min(setups, key=lambda setup: times[setup.label])


def measure_speed(
    model: Model, engines: Sequence[Engine], peak: FmaPeak, threads: int, seconds: float
) -> Speed:
    inputs = model.draw_inputs(model.shapes[0])
    symbols = model.symbols(inputs)
    # A process's first session also makes this thread flush subnormals.
    expected = onnxruntime.load(Job(model.path, inputs, symbols, threads), optimize=False)[0].run()
    # Engines round a quantized model differently, so each is timed, and its distance reported.
    quantized = model.suite == QUANTIZED_SUITE
    wrong = f"gets {model.name} wrong on {describe_threads(threads)}"

    def accepted(setup: Setup) -> bool:
        return distance(setup, expected) <= model.tolerance or quantized

    chosen, failures, distances = {}, {}, {}
    for engine in engines:
        if engine.name == FIXED and not symbols:
            continue
        try:
            setups = import_module(engine.module).load(engine.job(model, inputs, threads))
            if setups := list(filter(accepted, setups)):  # This is also the warm-up.
                chosen[engine.name] = fastest(setups, seconds / 4)
            elif engine.name in PEERS[1:]:
                failures[engine.name] = "its output is wrong"
            else:
                sys.exit(f"error: {engine.name} {wrong}")
        except UnsupportedError as error:
            failures[engine.name] = str(error)

    peak_operations = peak.run(threads)
    runs = {name: setup.run for name, setup in chosen.items()}
    times = interleave({**runs, "peak": partial(peak.run, threads)}, seconds)
    for name, setup in chosen.items():
        if quantized:
            distances[name] = distance(setup, expected)
            if not distances[name] <= model.tolerance:
                failures[name] = f"its output is wrong, beyond the {model.tolerance:.0%} allowed"
        elif not accepted(setup):
            sys.exit(f"error: {name} {wrong} once it reuses its memory")
    peak_gflops = peak_operations / times.pop("peak") / 1e9
    labels = {name: setup.label for name, setup in chosen.items()}
    return Speed(model.name, threads, peak_gflops, times, labels, failures, distances)
