"""--explain and --profile fit a terminal, and a long run shows its progress there."""

import json
import os
import pty
import re
import select
import signal
import subprocess

import numpy as np
import pytest

from helpers import TIMEOUT_SECONDS, GraphBuilder, unwrap
from test_streaming import counting_loop


def speech():
    """wav2vec2's seven convolutions, narrower, and with the names that PyTorch gives."""
    g, rng = GraphBuilder(), np.random.default_rng(0)
    x, channels = g.input([1, 1, "samples"]), 1
    for layer, (size, stride) in enumerate([(10, 5), *[(3, 2)] * 4, *[(2, 2)] * 2]):
        x = g.op("Conv", x, g.constant(rng.normal(size=(16, channels, size))), strides=[stride])
        gate = g.op("Add", g.op("Erf", g.op("Div", x, g.constant(2**0.5))), g.constant(1))
        x, channels = g.op("Mul", x, gate), 16
        for node in g.graph.node[-5:]:
            node.name = f"/wav2vec2/feature_extractor/conv_layers.{layer}/{node.op_type}"
    return g.model(x)


def report(tools, program, *arguments):
    result = tools.call(program, *arguments)
    assert max(map(len, (result.stdout + result.stderr).splitlines())) <= 100
    assert "\ufffd" not in result.stdout, "a character was cut in two"
    return result.stdout


def rows_of(profile):
    return [line.split() for line in profile.splitlines() if line[:4].strip().isdigit()]


def test_nodes_are_listed_under_their_common_path(tools):
    text = report(tools, "fusec", tools.save(speech()), "--explain")
    assert "[1,(samples + 240)/320 - 1,16]" in text
    assert "in /wav2vec2/feature_extractor/conv_layers.6/: Conv 'Conv', Div 'Div'" in text
    for node in speech().graph.node:
        assert f"{node.op_type} '{node.name}'" in "".join(unwrap(text))


def test_a_profile_has_sizes_and_totals(tools):
    model = tools.save(speech())
    text = report(tools, "fusec-run", tools.compile(model), "--profile", "--shape=x0=1x1x16000")
    assert "[1,49,16]" in rows_of(text)[-1]
    assert "Conv, Div" in text
    (variant,) = json.loads(tools.call("fusec", model, "--explain=json").stdout)["variants"]
    stages = (kernel["algorithm"].split(" + ") for kernel in variant["kernels"])
    families = {" + ".join(stage.split()[0] for stage in each) for each in stages}
    *parts, whole = re.findall(r"^ +total +(.*?) +([\d.]+) +[\d.]+%", text, re.MULTILINE)
    times = [float(ms) for _, ms in parts]
    assert sorted(name for name, _ in parts) == sorted(families)
    assert times == sorted(times, reverse=True)
    assert sum(times) == pytest.approx(float(whole[1]), abs=1e-3)


@pytest.mark.parametrize("symbol", ["W", "a, b-c", "w" * 300])
@pytest.mark.parametrize("size", [7, 90, 333])
def test_long_formulas_and_names(tools, symbol, size):
    g = GraphBuilder()
    x = g.op("Resize", g.input([symbol]), "", g.constant([1.3]))
    bounds = (g.constant([value], np.int64) for value in (3, 200, 0, 2))
    model = g.model(g.op("Neg", g.op("Slice", x, *bounds)))
    model.graph.node[-1].name = model.graph.node[-1].output[0] = "权" * 200
    model.graph.output[0].name = "权" * 200
    text = report(tools, "fusec", tools.save(model), "--explain")
    assert "[$1]" in text
    assert "\n$1 = " in text
    text = report(tools, "fusec-run", tools.compile(model), "--profile", f"--shape=x0={size}")
    extent = len(range(int(np.float32(size) * np.float32(1.3)))[3:200:2])
    assert f"[{extent}]" in rows_of(text)[-1]


def test_a_long_run_shows_a_bar_that_ctrl_c_erases(tools, tmp_path):
    artifact = tools.compile(counting_loop())
    ours, terminal = pty.openpty()

    def start(trips, stderr):
        np.save(tmp_path / f"{trips}.npy", np.int64(trips))
        return subprocess.Popen(
            [tools.bin_dir / "fusec-run", artifact, "-i", tmp_path / f"{trips}.npy"],
            env=os.environ | {"TERM": "xterm"},
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def read_until(pattern, text=b""):
        while not re.search(pattern, text):
            assert select.select([ours], [], [], TIMEOUT_SECONDS)[0], text
            text += os.read(ours, 4096)
        return text

    assert start(10, terminal).wait() == 0
    assert select.select([ours], [], [], 0)[0] == []
    piped, shown = start(2**62, subprocess.PIPE), start(2**62 + 1, terminal)
    try:
        text = read_until(rb"^(\r\[[# ]{24}\] +\d+% +\d+ s){2}")
        for process in (piped, shown):
            process.send_signal(signal.SIGINT)
            assert process.wait(TIMEOUT_SECONDS) == -signal.SIGINT
        *_, bar, blank, _ = read_until(rb"\r +\r$", text).split(b"\r")
        assert len(blank) >= len(bar + b"^C")
        assert piped.communicate()[1] == b""
    finally:
        piped.kill()
        shown.kill()
        os.close(ours)
        os.close(terminal)
