"""What the benchmark says about outputs that differ from the reference."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from bench import speed
from bench.chart import chart
from bench.engines import Setup, UnsupportedError
from bench.lineup import Engine
from bench.models import Model
from bench.report import report
from bench.results import FUSEC, ONNX_RUNTIME, OPENVINO, Results

IDENTITY = """<ir_version: 8, opset_import: ["": 17]>
identity (float[4] x) => (float[4] y) { y = Identity(x) }"""
SECONDS = {ONNX_RUNTIME: 6e-3, OPENVINO: 4e-3, FUSEC: 2e-3, "peak": 1}


def test_a_distance_is_relative_to_each_outputs_magnitude():
    def distance(*actual):
        expected = [np.array([100.0, 0]), np.array([-2.0])]
        return speed.distance(Setup(lambda: map(np.array, actual)), expected)

    assert distance([100, 10], [-2]) == 0.1
    assert distance([100, 10], [-1]) == 0.5
    for malformed in ([[100, 0]], [[100, 0], [-2, -2]], [[100, 0], [math.nan]]):
        assert math.isnan(distance(*malformed))


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """Measures engines that multiply the right output by a factor each, or refuse without one."""
    onnx.save(onnx.parser.parse_model(IDENTITY), tmp_path / "net.onnx")
    monkeypatch.setenv("FUSEC_MODELS", str(tmp_path))
    monkeypatch.setattr(speed, "interleave", lambda calls, _: {n: SECONDS[n] for n in calls})

    def engine(factor):
        def load(job, optimize=True):
            if factor is None:
                raise UnsupportedError("it refuses")
            return [Setup(lambda: [job.inputs["x"] * factor], label="x86-64-v3+avxvnni")]

        return SimpleNamespace(load=load)

    # The real one would leave this process flushing subnormals.
    monkeypatch.setattr(speed, "onnxruntime", engine(1))

    def run(suite, factors):
        engines = [Engine(name, name) for name in factors]
        monkeypatch.setattr(speed, "import_module", lambda m: engine(factors[m.split(".")[-1]]))
        peak = SimpleNamespace(run=lambda threads: 1)
        return speed.measure_speed(Model("net", suite, tolerance=0.2), engines, peak, 1, 0)

    return run


def test_a_wrong_float_model_has_no_time(measure):
    measured = measure("prelu", {ONNX_RUNTIME: 1, FUSEC: 1, OPENVINO: 1.5})
    assert (OPENVINO in measured.seconds, measured.distances) == (False, {})
    with pytest.raises(SystemExit, match="fusec gets net wrong"):
        measure("prelu", {ONNX_RUNTIME: 1, FUSEC: 1.5})


def test_a_quantized_model_has_a_time_at_any_distance(measure, tmp_path):
    wrong = measure("int8", {ONNX_RUNTIME: 1.1, FUSEC: 1, OPENVINO: 1.5})
    refused = measure("int8", {ONNX_RUNTIME: 1, FUSEC: 1, OPENVINO: None})
    speeds = [wrong, replace(refused, model="other")]
    Results("CPU", {ONNX_RUNTIME: "1", OPENVINO: "2"}, speeds).save(tmp_path / "results.json")
    results = Results.load(tmp_path / "results.json")
    text = " ".join(report(results).split())
    assert "fusec for x86-64-v3+avxvnni" in text
    assert "| net | 6.00 | 10.00% | 4.00 | 50.00% | 2.00 | 0.00% | 3.00x | 2.00x |" in text
    assert "| other | 6.00 | 0.00% | fails | | 2.00 | 0.00% | 3.00x | 3.00x |" in text
    assert "| **3.00x** | **2.45x** |" in text
    assert "- OpenVINO on net: its output is wrong" in text
    assert "- OpenVINO on other: it refuses." in text
    assert "CPU; int8" in chart(results)
