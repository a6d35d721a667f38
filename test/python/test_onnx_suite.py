"""ONNX's own backend tests, run by ONNX's own runner on `fusec.backend`.

Each must pass, unless onnx_suite.py says what it is refused for or why its values are disputed.
"""

import numpy as np
import pytest
from onnx.backend.test import BackendTest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import fusec
import fusec.backend
from helpers import assert_close, run_onnxruntime
from onnx_suite import CASES, DISPUTED, cause_of_refusal

QUICK_SHARE = 20
# Their expected values are one draw, which ours may match by chance. They have a test of their own.
RANDOM = [name for name in DISPUTED if name.startswith(("test_bernoulli", "test_training"))]

RUNNERS = {
    name.removesuffix("_cpu"): runner
    for category, runner in BackendTest(fusec.backend, __name__).test_cases.items()
    # The whole networks of this category are unpacked into the user's home folder.
    if category != "OnnxBackendRealModelTest"
    for name in vars(runner)
    if name.endswith("_cpu")
}


def parameters():
    for index, name in enumerate(sorted(RUNNERS.keys() - RANDOM)):
        marks = [pytest.mark.slow] if index % QUICK_SHARE else []
        yield pytest.param(name, id=name.removeprefix("test_"), marks=marks)


@pytest.mark.parametrize("name", list(parameters()))
def test_onnx(name, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_DIR", "")
    run = getattr(RUNNERS[name](), f"{name}_cpu")
    if cause := cause_of_refusal(name):
        with pytest.raises(fusec.CompileError, match=cause):
            run()
    elif name in DISPUTED:
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            run()
    else:
        run()


class Softmax(OpRun):
    """Rounds only its result, where ONNX's own also rounds each power and their sum."""

    op_domain = ""

    def _run(self, x, axis):
        powers = np.exp(x.astype(float) - x.max(axis, keepdims=True))
        return ((powers / powers.sum(axis, keepdims=True)).astype(x.dtype),)


def node_by_node(model, inputs):
    feed = {value.name: x for value, x in zip(model.graph.input, inputs, strict=True)}
    return ReferenceEvaluator(model, new_ops=[Softmax]).run(None, feed)


def exact_inverse_transform(_, inputs):
    signal = np.fft.ifft(inputs[0].astype(float) @ [1, 1j], axis=1)
    return [np.stack([signal.real, signal.imag], axis=-1).astype(np.float32)]


ORACLES = {
    "attention": node_by_node,
    "averagepool": run_onnxruntime,
    "dft": exact_inverse_transform,
    "logsoftmax": node_by_node,
}


@pytest.mark.parametrize("name", RANDOM)
def test_a_random_result_is_a_possible_one(name):
    """test_random_numbers.py has the distributions."""
    _, model, inputs, outputs = CASES[name]
    results = fusec.backend.run_model(model, inputs)
    assert [(y.dtype, y.shape) for y in results] == [(y.dtype, y.shape) for y in outputs]
    drawn = results[0] != 0
    assert drawn.any() and not drawn.all()
    value = inputs[0][drawn] / (1 - inputs[1]) if "dropout" in name else 1
    np.testing.assert_allclose(results[0][drawn], value, rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in DISPUTED if name not in RANDOM])
def test_disputed_values_match_another_oracle(name):
    _, model, inputs, _ = CASES[name]
    oracle = ORACLES[name.split("_")[1]]
    assert_close(fusec.backend.run_model(model, inputs), oracle(model, inputs), 1e-6)


def test_the_runner_finds_every_case():
    assert RUNNERS.keys() == CASES.keys()
