"""The operator survey, bench/operators: its models, its checks and its report, but no times."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

from bench.operators import report
from bench.operators.cases import CASES
from bench.operators.graphs import Builder, op
from bench.operators.measure import Cost, Result, difference
from helpers import ROOT

SURVEY = "from bench.operators.__main__ import main; main()"
# Makes fusec's results twice what they should be.
DOUBLE = """
from bench.engines import Setup, fusec
load = fusec.load
fusec.load = lambda job: [Setup(lambda: [2 * y for y in load(job)[0].run()])]
"""
# Gives the survey a case that ONNX Runtime runs and fusec refuses, and one that neither runs.
UNSUPPORTED = """
from bench.operators.cases import CASES, op, real
CASES["odd_refused"] = op("com.microsoft.Inverse", real("N=2 4 4"))
CASES["odd_dropped"] = op("com.microsoft.Unheard", real("N=2"))
"""


def survey(*arguments, prelude=""):
    """In a new process, since ONNX Runtime would leave this one flushing subnormals."""
    command = [sys.executable, "-c", prelude + SURVEY, "--seconds=0.01", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", CASES)
def test_each_case_is_a_valid_model_in_both_forms(name):
    for symbolic in False, True:
        model = Builder(CASES[name], symbolic).model()
        onnx.checker.check_model(model, full_check=True)
        dims = [dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim]
        assert any(dim.dim_param for dim in dims) == symbolic


def test_a_case_is_measured_in_both_forms(tmp_path):
    result = survey("-k", "^relu$", "--output", tmp_path / "results.json")
    assert result.returncode == 0, result.stderr
    assert "| relu |" in result.stdout and "Geometric mean" in result.stdout
    (saved,) = json.loads((tmp_path / "results.json").read_text())
    assert list(saved["costs"]) == ["onnxruntime", "fixed", "symbolic"]
    assert all(cost["megabytes"] > 16 for cost in saved["costs"].values())  # The output's size.


def test_a_wrong_result_fails_the_survey():
    result = survey("-k", "^relu$", prelude=DOUBLE)
    assert result.returncode == 1
    assert "| wrong | wrong |" in " ".join(result.stdout.split())
    assert "relu, symbolic: wrong: output 0 is off by 1," in result.stderr


def test_a_refusal_fails_the_survey_unless_it_is_onnx_runtimes():
    result = survey("-k", "^odd_", prelude=UNSUPPORTED)
    assert result.returncode == 1
    assert "| refused | refused |" in " ".join(result.stdout.split())
    assert "odd_dropped" not in result.stdout and "odd_dropped: dropped" in result.stderr


def test_saving_writes_models_and_inputs(tmp_path):
    assert survey("-k", "^relu$", "--save", tmp_path).returncode == 0
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/*")}
    assert files == {f"relu{s}/{f}" for s in ("", "_symbolic") for f in ("model.onnx", "x0.npy")}


def test_outputs_agree_by_their_kind():
    case, indices = op("Any"), np.array([0, 10**6])
    floats = indices.astype(np.float32)
    assert not difference(case, floats + 1, floats)
    for wrong in indices + 1, indices[:1], floats:
        assert difference(case, wrong, indices)
    assert difference(case, floats * np.nan, floats)
    first, second = np.random.default_rng(0).normal(size=(2, 30_000))
    assert not difference(case.noisy(), first, second)
    assert difference(case.noisy(), first * 1.2, second)


def test_small_differences_are_not_flagged():
    def excesses(theirs, ours):
        return report.excesses(Result("case", {"onnxruntime": theirs, "fixed": ours}, {}))

    assert not excesses(Cost(0.02e-3, 2), Cost(0.06e-3, 17))
    assert not excesses(Cost(1, 100), Cost(1.2, 120))
    assert excesses(Cost(1, 100), Cost(1.3, 130)) == ["fixed 1.30x", "fixed 130 MB against 100"]
