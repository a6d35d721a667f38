"""What the compiler tells its user: --explain, --require-fused, the summary, progress, depfiles."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from helpers import ROOT, GraphBuilder, unwrap

REASON = "it reads its producer rearranged or broadcast"


def network(name="image"):
    """`prelu1` joins the product. `add3` can't, since it reads that result in two orders."""
    g = GraphBuilder()
    y = g.op("MatMul", g.input([32, 16]), g.constant(np.ones((16, 32))))
    y = g.op("PRelu", y, g.constant(np.full(32, 0.5)))
    model = g.model(g.op("Add", y, g.op("Transpose", y)))
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    return model


@pytest.fixture
def model(tools):
    return tools.save(network())


def test_text_needs_no_output_folder(tools, model):
    result = tools.call("fusec", model, "--explain")
    _, product, addition = unwrap(result.stdout)
    assert product.endswith("MatMul 'matmul0', PRelu 'prelu1'")
    assert addition.endswith(f"(not fused: {REASON})")
    assert (result.stderr, list(model.parent.iterdir())) == ("", [model])


def test_json(tools):
    name = 'a"\\\n权'
    flags = ["--explain=json", "--target=cpu,cuda", "--arch=sm_80"]
    report = json.loads(tools.call("fusec", tools.save(network(name)), *flags).stdout)
    assert report["inputs"] == [{"name": name, "type": "float32[32,16]"}]
    assert (report["nodes"], len(report["variants"])) == (4, 2)
    for variant in report["variants"]:
        product, addition = variant["kernels"]
        assert [node["op"] for node in product["nodes"]] == ["MatMul", "PRelu"]
        assert (product["kind"], product["results"]) == ("matmul", ["float32[32,32]"])
        assert product["operands"][0] == {"type": "float32[32,16]", "inputs": [0], "kernels": []}
        assert "not_fused" not in product
        assert (addition["not_fused"], addition["operands"][0]["kernels"]) == (REASON, [0])
        assert variant["outputs"][0]["kernels"] == [1]


def test_graphviz(tools):
    text = tools.call("fusec", tools.save(network('a"];\\\n&')), "--explain=dot").stdout
    assert r'label="a\"];\\?&amp;"' in text
    assert f"not fused: {REASON}" in text
    edges = set(re.findall(r"v0_(\w+) -> v0_(\w+)", text))
    assert edges == {("input0", "kernel0"), ("kernel0", "kernel1"), ("kernel1", "output0")}


def test_a_required_fusion(tools, model):
    artifact = tools.compile(model, "--require-fused=PRelu")
    before = (artifact / "libmodel.so").stat()
    for flags, cause in [
        (["--require-fused=PRelu,Add"], "Add 'add3' is in kernel 1, which only maps elements: it"),
        (["--require-fused=PRelu", "--no-fuse"], "1 node is not fused"),
        (["--require-fused=Prelu"], "computes no Prelu\n  note: it has Add, MatMul, PRelu"),
    ]:
        assert cause in tools.call("fusec", model, "-o", artifact, *flags, status=1).stderr
    assert (artifact / "libmodel.so").stat().st_ino == before.st_ino


@pytest.mark.parametrize(("operator", "status"), [("PRelu", 0), ("Add", 1)])
def test_kernels_are_explained_once_whatever_a_check_finds(tools, model, operator, status):
    result = tools.call("fusec", model, "--explain", f"--require-fused={operator}", status=status)
    assert result.stdout == tools.call("fusec", model, "--explain").stdout


def test_a_node_that_leaves_no_work_counts_as_fused(tools):
    g = GraphBuilder()
    y = g.op("Pad", g.input([1, 2, 8]), g.constant([0, 0, 1, 0, 0, 1], np.int64))
    model = g.model(g.op("Conv", y, g.constant(np.ones((2, 2, 3)))))
    tools.call("fusec", tools.save(model), "--require-fused=Pad")


def test_the_summary(tools, model, tmp_path):
    result = tools.call("fusec", model, "-o", tmp_path)
    size = (tmp_path / "libmodel.so").stat().st_size / 1000
    *lines, variant = result.stderr.splitlines()
    assert lines == [
        f"Wrote {tmp_path}/libmodel.so, {size:.1f} kB",
        "  input   image: float32[32,16]",
        "  output  add3: float32[32,32]",
    ]
    assert re.search(r"4 nodes in 2 kernels, \d\.\d kB of weights, 4.1 kB between kernels", variant)
    assert result.stdout == ""
    for flag in ("-q", "--messages=json"):
        assert tools.call("fusec", model, "-o", tmp_path, flag).stderr == ""


def test_progress_on_a_terminal(bin_dir, model, tmp_path):
    reader, terminal = pty.openpty()
    command = [bin_dir / "fusec", model, "-o", tmp_path]
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    os.close(terminal)
    text = b""
    with os.fdopen(reader, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while more := screen.read(4096):
            text += more
    _, *shown, last = text.decode().split("\r\033[K")
    assert [
        line.split()[1] for line in shown if line
    ] == "reading forming generating writing linking".split()
    assert last.startswith("Wrote ")


def test_help_and_version(tools):
    assert re.match(r"fusec \d+\.\d+\.\d+ ", tools.call("fusec", "--version").stdout)
    options = re.compile(r"(?<![\w-])--[a-z][a-z-]+")
    manual = (ROOT / "docs/command-line.md").read_text()
    assert set(options.findall(tools.call("fusec", "--help").stdout)) == set(
        options.findall(manual)
    )


def test_the_depfile_names_all_that_was_read(tools, tmp_path):
    (folder := tmp_path / "a $b#").mkdir()
    onnx.save(network(), folder / "m.onnx", save_as_external_data=True, location="m.bin")
    np.save(folder / "x.npy", np.ones((32, 16), np.float32))
    flags = [folder / "m.onnx", "-o", folder, f"--const=image={folder}/x.npy", "--depfile"]
    for _ in range(2):
        tools.call("fusec", *flags, folder / "m.d")
    names = [rf"{tmp_path}/a\ $$b\#/{name}" for name in ("libm.so:", "m.onnx", "m.bin", "x.npy")]
    assert (folder / "m.d").read_text() == " \\\n  ".join(names) + "\n"
    assert "not written by fusec" in tools.call("fusec", *flags, folder / "m.bin", status=1).stderr


def test_a_full_disk_behind_the_output(bin_dir, model, tmp_path):
    with Path("/dev/full").open("w") as full:
        command = [bin_dir / "fusec", model, "--explain"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
        assert result.returncode == 1
        assert "can't print: No space left on device" in result.stderr
        subprocess.run([bin_dir / "fusec", model, "-o", tmp_path], stderr=full, check=True)


def test_an_interrupt_is_reported(bin_dir, model, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    command = [bin_dir / "fusec", model, "-o", tmp_path / "out", f"--const=image={pipe}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as compiler, pipe.open("w"):
        compiler.terminate()
        assert compiler.stderr.read().startswith(f"{model}: error: interrupted")
    assert compiler.returncode == -signal.SIGTERM
    assert not (tmp_path / "out").exists()


def test_a_lack_of_memory_is_reported(bin_dir, tools):
    g = GraphBuilder()
    model = tools.save(g.model(g.op("Neg", g.input([2**30]))))
    command = ["prlimit", f"--as={2**31}", bin_dir / "fusec", model, "--verify"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, f"{model}: error: out of memory\n")
