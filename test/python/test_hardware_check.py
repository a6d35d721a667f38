"""A short rehearsal of the GPU hardware check, on the simulator and without PyTorch."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from bench.gpu import schedules
from helpers import ROOT, TIMEOUT_SECONDS

CASES = r"fault-prelu_channel_tail|random-|layer-2x2|prelu-64x2x2"
# These are timed without PyTorch.
TIMED = r"operator-(softmax_inner_2-symbolic|flow-nested_ifs)|schedule-f16-(default|16x32-108)"


def python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )


@pytest.fixture(scope="module")
def packed(bin_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hardware") / "packed"
    path = os.pathsep.join(str(ROOT / part) for part in (".", "test/python", "test/generators"))
    flags = ["--small", "--random", 1, "-k", f"{CASES}|{TIMED}"]
    result = python("-m", "bench.gpu.pack", folder, *flags, PYTHONPATH=path, FUSEC_BIN=bin_dir)
    assert result.returncode == 0, result.stderr
    return folder


@pytest.fixture
def rehearse(bin_dir, tmp_path):
    """Runs a packed folder where the packages that it must do without cannot be imported."""
    for name in ("onnx", "onnxruntime", "torch", "fusec"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    settings = {"LD_LIBRARY_PATH": bin_dir.parent / "lib/ptxsim", "PYTHONPATH": tmp_path}
    return lambda *arguments, **more: python(*arguments, **settings, **more)


def test_passes_and_says_that_it_is_simulated(packed, rehearse, tmp_path):
    result = rehearse(packed, "--no-timing", "--json", tmp_path / "results.json")
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.startswith("# SIMULATED ")
    assert "all 19 passed" in result.stdout
    assert "µs" not in result.stdout
    assert json.loads((tmp_path / "results.json").read_text())["simulated"]


def test_times_schedules_and_operators(packed, rehearse, tmp_path):
    result = rehearse(packed, "-k", TIMED, "--json", tmp_path / "results.json")
    assert result.returncode == 0, result.stdout + result.stderr
    rows = [line for line in result.stdout.splitlines() if "16x32-108: simulated" in line]
    assert len(rows) == 2 * len(schedules.LAYERS)
    assert re.search(r"operator-softmax_inner_2-symbolic +\| \S.* \| simulated", result.stdout)
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    steps = [step for x in results for batch in x.get("batches", ()) for step in batch]
    assert len(steps) == 2 * len(rows)
    assert all(seconds > 0 for _, seconds in steps)


def test_keeps_its_results_when_it_is_killed(packed, rehearse, tmp_path):
    folder = shutil.copytree(packed, tmp_path / "doomed")
    source = folder / "check/steps.py"
    kill = "import os; os.kill(os.getppid(), 9); os._exit(1)\n    batches = []"
    source.write_text(source.read_text().replace("batches = []", kill))
    result = rehearse(folder, "-k", TIMED, "--json", tmp_path / "results.json")
    assert result.returncode == -9
    assert "operator-softmax_inner_2-symbolic" in result.stdout
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert sum("error" in x for x in results) == 4


def test_notices_a_wrong_output(packed, rehearse, tmp_path):
    folder = shutil.copytree(packed, tmp_path / "spoiled")
    (case,) = [c for c in json.loads((folder / "cases.json").read_text()) if c["kind"] == "fault"]
    arrays = dict(np.load(folder / f"{case['name']}.npz"))
    arrays[case["runs"][0]["outputs"][0]["key"]].flat[-1] += 0.01
    np.savez(folder / f"{case['name']}.npz", **arrays)
    result = rehearse(folder, "-k", "fault")
    assert result.returncode == 1
    assert f"FAILED {case['name']} (f32): run 0, output 0" in result.stdout


def test_notices_a_wrong_slope_gradient(packed, rehearse, tmp_path):
    folder = shutil.copytree(packed, tmp_path / "spoiled")
    source = folder / "check/prelu.py"
    source.write_text(source.read_text().replace("np.minimum(x, 0)", "np.maximum(x, 0)"))
    result = rehearse(folder, "-k", "^prelu", "--no-timing")
    assert (result.returncode, result.stdout.count("- FAILED prelu-")) == (1, 6)


def test_carries_on_after_a_kernel_faults(packed, rehearse):
    result = rehearse(packed, "-k", "random", PTXSIM_FAIL="cuLaunchKernel:1:700")
    assert result.returncode == 1
    assert result.stdout.count("CUDA_ERROR_ILLEGAL_ADDRESS") == 4
