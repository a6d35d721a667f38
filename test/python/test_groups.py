"""Kernels that advance together, against the same ones that compute each tensor whole.

A random test's number fixes its network. FUSEC_RANDOM_GROUPS sets how many there are.
"""

import json
import os

import numpy as np
import onnx
import pytest

from helpers import assert_close, assert_same_bits
from random_local import LocalNetwork
from test_robustness import stress  # noqa: F401 (a fixture)

COUNT = int(os.environ.get("FUSEC_RANDOM_GROUPS", "40"))
QUICK_COUNT = 8
# The lengths of these share no factor.
TURN_BYTES = [1, 300, 4000, 30000, 1000]
FLAGS = [[], ["--no-winograd"], ["--tiles-for=x86-64-v3"], ["--precision=f16", "--no-winograd"]]


def groups_of(tools, model, *flags):
    text = tools.call("fusec", tools.save(model), "--explain=json", *flags).stdout
    return json.loads(text)["variants"][0]


@pytest.mark.parametrize(
    "seed",
    [pytest.param(n, marks=[pytest.mark.slow] * (n >= QUICK_COUNT)) for n in range(COUNT)],
)
def test_random_network(tools, stress, seed):  # noqa: F811
    network = LocalNetwork(seed)
    model, flags = tools.save(network.model), FLAGS[seed % len(FLAGS)]
    turns = f"--turn-bytes={TURN_BYTES[seed % len(TURN_BYTES)]}"
    print("fusec", model, turns, *flags)  # Shown on failure.
    grouped, whole = (
        tools.compile(model, turns, *flags),
        tools.compile(model, "--no-groups", *flags),
    )
    for inputs in network.runs:
        print("input:", inputs[0].shape)
        outputs, expected = tools.run(grouped, inputs, 1), tools.run(whole, inputs, 1)
        # Winograd's patches start at a turn's first line, and so round differently.
        (assert_same_bits if "--no-winograd" in flags else assert_close)(outputs, expected)
        for threads in (2, 5):
            assert_same_bits(tools.run(grouped, inputs, threads), outputs)
    cases = [(grouped, inputs) for inputs in network.runs]
    assert stress("guards", cases) == f"{len(cases)} cases stayed inside\n"
