"""--tune and its file. Which schedule wins is the machine's business, so no test asserts it."""

import json
import re

import numpy as np
import pytest

from helpers import GraphBuilder, assert_close, run_onnxruntime
from test_compiler import image, network

SIZES = ["--tune-dim=H=30", "--tune-dim=W=30"]


@pytest.mark.slow
def test_later_compiles_use_the_winners(tools):
    model, inputs = tools.save(network()), [image(2, 16, 19, 23)]
    artifact = tools.compile(model, "--tune", *SIZES)
    assert_close(tools.run(artifact, inputs), run_onnxruntime(model, inputs))

    path = artifact / "model.tuning.json"
    tuning = json.loads(path.read_text())
    (key,) = tuning["schedules"]
    tuning["schedules"][key] = {"algorithm": "tiled", "rows": 3, "columns": 1, "band": 7}
    path.write_text(json.dumps(tuning))
    assert "tiled 3x" in tools.call("fusec", model, "-o", artifact, "--explain").stdout
    elsewhere, (kernel, *copies) = tools.explain(model, f"--tuning={path}")
    assert [k.anchor for k in copies] in ([], ["map"])
    assert "tiled 3x" in kernel.line
    assert_close(tools.run(elsewhere, inputs), run_onnxruntime(model, inputs))

    # No processor has the registers for this one.
    tuning["schedules"][key]["columns"] = 99
    path.write_text(json.dumps(tuning))
    assert tools.explain(model, f"--tuning={path}")[1] == tools.explain(model)[1]


@pytest.mark.slow
def test_a_gpu_is_tuned_and_profiled(tools, monkeypatch):
    """On the simulator, whose clock counts instructions."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tools.bin_dir.parent / "lib/ptxsim"))
    model, inputs = tools.save(network()), [image(2, 16, 19, 23)]
    flags = ["--target=cuda", "--arch=sm_80"]
    artifact = tools.compile(model, *flags, "--tune", *SIZES)
    assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model, inputs))

    path = artifact / "model.tuning.json"
    tuning = json.loads(path.read_text())
    (key,) = tuning["schedules"]
    assert key.startswith("sm_80 conv ")
    tuning["schedules"][key] = {"algorithm": "shared", "rows": 16, "columns": 32, "band": 216}
    path.write_text(json.dumps(tuning))
    tools.call("fusec", model, "-o", artifact, *flags)
    assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model, inputs))
    np.save(tools.work_dir / "x.npy", inputs[0])
    profile = tools.call("fusec-run", artifact, "-i", tools.work_dir / "x.npy", "--profile").stdout
    (row,) = re.findall(r"conv +shared 16x32 split +\[2,17,21,24\] +([\d.]+)", profile)
    assert float(row) > 0

    tools.call("fusec", model, "-o", artifact, *flags, "--precision=tf32", "--tune", *SIZES)
    assert set(json.loads(path.read_text())["schedules"]) == {key, f"{key} tf32"}

    monkeypatch.setenv("PTXSIM_DEVICES", "75")
    assert (
        "needs a GPU"
        in tools.call("fusec", model, "-o", artifact, *flags, "--tune", status=1).stderr
    )


def test_a_winner_serves_only_its_element_type(tools, tmp_path):
    """The first key is as every release has written it for f32."""
    key = "x86-64-v3 conv [N,H,W,16] [3,3,16,24] to [N,H - 2,W - 2,24] k3s1d1t1 k3s1d1t1"
    winner = {"algorithm": "tiled", "columns": 1, "band": 7}
    schedules = {key: winner | {"rows": 3}, f"{key} bf16": winner | {"rows": 2}}
    path = tmp_path / "tuning.json"
    path.write_text(json.dumps({"fusec_tuning": 1, "schedules": schedules}))

    def line(precision, *flags):
        flags = ["--tiles-for=x86-64-v3", f"--precision={precision}", *flags]
        (line,) = (k.line for k in tools.explain(network(), *flags)[1] if k.anchor == "conv")
        return line

    assert "tiled 3x8" in line("f32", f"--tuning={path}")
    assert "tiled 2x8" in line("bf16", f"--tuning={path}")
    assert line("f16", f"--tuning={path}") == line("f16")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("my notes", "as a tuning file"),
        ('{"name": "something else"}', "fusec_tuning"),
        ('{"fusec_tuning": 2}', "it has format 2"),
        ('{"fusec_tuning": 1, "schedules": {"k": {"algorithm": "tiled"}}}', "rows"),
        (
            '{"fusec_tuning": 1, "schedules": {"k": '
            '{"algorithm": "tyled", "rows": 1, "columns": 1, "band": 1}}}',
            "a known algorithm",
        ),
    ],
)
def test_a_bad_file_is_reported_and_kept(tools, tmp_path, text, complaint):
    path = tmp_path / "tuning.json"
    path.write_text(text)
    flags = ["-o", tmp_path / "out", "--tune", *SIZES, "--tuning", path]
    assert complaint in tools.call("fusec", tools.save(network()), *flags, status=1).stderr
    assert path.read_text() == text


def test_a_symbolic_size_must_be_given(tools, tmp_path):
    result = tools.call("fusec", tools.save(network()), "-o", tmp_path / "out", "--tune", status=1)
    assert "--tune-dim H=N" in result.stderr
    assert not (tmp_path / "out").exists()


def test_released_keys_with_formulas_find_their_kernels(tools, tmp_path):
    g = GraphBuilder()
    x = g.op("Conv", g.input([1, 8, "T"]), g.constant(np.ones((24, 8, 10))), strides=[4])
    model = g.model(g.op("MatMul", g.op("Transpose", x, perm=[0, 2, 1]), g.input([24, 40])))
    frames = "(T + 2)/4 - 2"
    winner = {"algorithm": "tiled", "rows": 3, "columns": 1, "band": 7}
    keys = [
        f"x86-64-v3 conv [1,T,8] [10,8,24] to [1,{frames},24] k10s4d1t1",
        f"x86-64-v3 contract [1,{frames},24] [1,24,40] to [1,{frames},40]",
    ]
    path = tmp_path / "tuning.json"
    path.write_text(json.dumps({"fusec_tuning": 1, "schedules": dict.fromkeys(keys, winner)}))
    _, kernels = tools.explain(model, "--tiles-for=x86-64-v3", f"--tuning={path}")
    assert [" 3x8 " in kernel.line for kernel in kernels] == [True, True]
