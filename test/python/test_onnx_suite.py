"""ONNX's own backend tests, run by ONNX's own runner on `fusec.backend`.

Each must pass, unless onnx_suite.py says what it is refused for or why its values are disputed.
"""

import numpy as np
import onnx
import pytest
from onnx.backend.test import BackendTest

import fusec
import fusec.backend
from helpers import assert_close, read_tensors, run_onnxruntime
from onnx_suite import CASES, DISPUTED, cause_of_refusal

QUICK_SHARE = 20

RUNNERS = {
    name.removesuffix("_cpu"): runner
    for category, runner in BackendTest(fusec.backend, __name__).test_cases.items()
    # The whole networks of this category are unpacked into the user's home folder.
    if category != "OnnxBackendRealModelTest"
    for name in vars(runner)
    if name.endswith("_cpu")
}


def parameters():
    for index, name in enumerate(sorted(RUNNERS)):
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


def saturated_product(_, inputs):
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (x.astype(float) for x in inputs)
    steps = np.rint((a - a_zero) @ (b - b_zero) * (a_scale * b_scale / scale))
    return [np.clip(steps + zero, -128, 127).astype(np.int8)]


def exact_inverse_transform(_, inputs):
    signal = np.fft.ifft(inputs[0].astype(float) @ [1, 1j], axis=1)
    return [np.stack([signal.real, signal.imag], axis=-1).astype(np.float32)]


ORACLES = {"qlinearmatmul": saturated_product, "dft": exact_inverse_transform}


@pytest.mark.parametrize("name", DISPUTED)
def test_disputed_values_follow_the_standard(name):
    model, inputs = onnx.load(CASES[name] / "model.onnx"), read_tensors(CASES[name], "input")
    oracle = ORACLES.get(name.split("_")[1], run_onnxruntime)
    assert_close(fusec.backend.run_model(model, inputs), oracle(model, inputs), 1e-6)


def test_the_runner_finds_every_case():
    assert RUNNERS.keys() == CASES.keys()
