"""fusec-run: its command line, and the .npy files that it reads and writes."""

import io
import json
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from helpers import GraphBuilder, Tools, assert_same_bits, numbered

X0 = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
X1 = np.array([0.5, -2], np.float32).reshape(2, 1, 1)
TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]


@pytest.fixture(scope="module")
def artifact(bin_dir, tmp_path_factory):
    """Gives x1 and x0 * x1."""
    graph = GraphBuilder()
    x0, x1 = graph.input(["n", 3, "w"]), graph.input(["n", 1, 1])
    model = graph.model(graph.op("Identity", x1), graph.op("Mul", x0, x1))
    return Tools(bin_dir, tmp_path_factory.mktemp("run-tool")).compile(model)


@pytest.fixture
def run(tools, artifact, tmp_path, monkeypatch):
    """Calls the tool in a folder that holds x0.npy and x1.npy, saving into saved/."""
    monkeypatch.chdir(tmp_path)
    np.save("x0.npy", X0)
    np.save("x1.npy", X1)

    def call(arguments, status=0):
        flags = arguments.split()
        return tools.call("fusec-run", artifact, "--save", "saved", *flags, status=status)

    return call


def saved(folder):
    return [np.load(path) for path in numbered(folder / "saved", "output_*.npy")]


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def with_shape(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


@pytest.mark.parametrize(
    "arguments",
    [
        "-i x0.npy -i x1.npy",
        "-i x1=x1.npy -i x0=x0.npy --threads 3",
        "-i x1.npy --input=x0=x0.npy --device=cpu",
    ],
)
def test_takes_inputs_in_order_or_by_name(run, tmp_path, arguments):
    assert run(arguments).stdout == "identity0: float32[2,1,1]\nmul1: float32[2,3,4]\n"
    assert_same_bits(saved(tmp_path), [X1, X0 * X1])
    assert len(list((tmp_path / "saved").iterdir())) == 2


@pytest.mark.parametrize(
    "contents",
    [
        npy_bytes(X0, (2, 0)),
        npy_bytes(X0, (3, 0)),
        npy_bytes(np.asfortranarray(X0)),
        npy_bytes(X0.astype(">f4")),
        with_header('{"shape":(2L,3L,4L),"descr":"=f4","fortran_order":False}', X0.tobytes()),
    ],
    ids=["version 2", "version 3", "fortran", "big-endian", "other writer"],
)
def test_reads_every_form_of_npy(run, tmp_path, contents):
    (tmp_path / "a=b.npy").write_bytes(contents)
    run("-i a=b.npy -i x1.npy")
    assert_same_bits(saved(tmp_path), [X1, X0 * X1])


def test_passes_every_type_and_rank(tools):
    rng = np.random.default_rng(0)
    shapes = [(), (5,), (2, 3)] * 4
    values = [rng.integers(0, 99, s).astype(t) for s, t in zip(shapes, TYPES, strict=True)]
    graph = GraphBuilder()
    copies = [graph.op("Identity", graph.input(value.shape, value.dtype)) for value in values]
    assert_same_bits(tools.run(tools.compile(graph.model(*copies)), values), values)


def test_passes_empty_tensors(tools, artifact):
    assert_same_bits(tools.run(artifact, [X0[:0], X1[:0]]), [X1[:0], X0[:0]])


MALFORMED = {
    "empty": (b"", "not a .npy file"),
    "text": (b"1, 2, 3, 4, 5", "not a .npy file"),
    "npz": (b"PK\3\4\0\0", "such as a .npz"),
    "rank": (with_shape((1,) * 65), "more axes"),
    "short header": (npy_bytes(X0)[:40], "truncated"),
    "short data": (npy_bytes(X0)[:-1], "95 of the 96 bytes"),
    "version": (b"\x93NUMPY\x04\x00", "version 4"),
    "huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "truncated"),
    "no shape": (with_header("{'descr': '<f4', 'fortran_order': False}"), "malformed"),
    "open quote": (with_header("{'descr"), "malformed"),
    "negative": (with_shape((-1,)), "malformed"),
    "huge": (with_shape((2**45,)), "truncated"),
    "overflow": (with_shape((2**40, 2**40)), "too large"),
    "complex": (npy_bytes(np.zeros(1, "c8")), "'<c8' is not supported"),
    "structured": (npy_bytes(np.zeros(1, "f4,i4")), "structured"),
}


@pytest.mark.parametrize(("contents", "message"), MALFORMED.values(), ids=MALFORMED)
def test_refuses_malformed_npy(run, tmp_path, contents, message):
    (tmp_path / "bad.npy").write_bytes(contents)
    assert re.search(f"bad.npy: .*{message}", run("-i bad.npy -i x1.npy", status=1).stderr)


@pytest.mark.parametrize(
    "name", ["input_0.pb", "-c.pb", "a b'c\"d $(touch e) `touch e`;*\\!%s\n\u00e9.pb"]
)
def test_says_how_to_convert_an_onnx_tensor(tools, artifact, run, tmp_path, name):
    onnx.save_tensor(onnx.numpy_helper.from_array(X0), tmp_path / name)
    before = set(tmp_path.iterdir())
    message = tools.call("fusec-run", artifact, "-i", name, "-i", "x1.npy", status=1).stderr
    assert "ONNX tensor" in message
    command = message.partition("convert it with: ")[2]
    with_python = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    subprocess.run(command, shell=True, check=True, env=with_python)
    converted = tmp_path / f"{name}.npy"
    assert set(tmp_path.iterdir()) - before == {converted}
    converted.rename("converted.npy")
    run("-i converted.npy -i x1.npy")
    assert_same_bits(saved(tmp_path), [X1, X0 * X1])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("-i x0.npy", 1, "input 'x1' is missing"),
        ("-i x0.npy -i x1.npy -i x1.npy", 1, "too many inputs"),
        ("-i x0=x0.npy -i x0=x1.npy", 1, "'x0' is given twice"),
        ("-i z=x0.npy", 1, "no input 'z'; it takes 'x0', 'x1'"),
        ("-i none.npy", 1, "none.npy: No such file"),
        ("-i x1.npy -i x0.npy", 1, "float32[2,1,1], but the model takes float32[n,3,w]"),
        ("-i x0.npy -i x1.npy --device cuda:0", 1, "no code for cuda"),
        ("--bench -i x1=x1.npy", 1, "pass --shape x0=2x3x<w>"),
        ("--bench --shape z=1", 1, "no input 'z'"),
        ("--bench --shape x0=9999999999x3x9999999999", 1, "limit of 1 TiB"),
        ("--bench --shape x0=1x", 2, "--shape takes"),
        ("--bench --shape x0=1x3x1 -i x0.npy", 2, "both a file and --shape"),
        ("--shape x0=1x3x1", 2, "--bench"),
        ("--threads 0", 2, "from 1 to 1024"),
        ("--threads", 2, "needs a value"),
        ("--trace", 2, "needs a value"),
        ("--device gpu", 2, "--device takes"),
        ("--device cuda:-0", 2, "--device takes"),
        ("--bench=1", 2, "--bench takes no value"),
        ("--fast", 2, "unknown option '--fast'"),
        ("x0.npy", 2, "give each input with -i"),
    ],
)
def test_explains_mistakes(run, tmp_path, arguments, status, message):
    result = run(arguments, status)
    assert message in result.stderr
    assert not result.stdout
    assert not (tmp_path / "saved").exists()


def test_numpys_default_type_is_not_converted(run):
    np.save("x0.npy", X0.astype(np.float64))
    message = run("-i x0.npy -i x1.npy", status=1).stderr
    assert "x0.npy holds float64, but input 'x0' is float32" in message
    assert ".astype('float32')" in message


def test_needs_an_artifact(tools, artifact, tmp_path):
    assert tools.call("fusec-run", "--help").stdout.startswith("usage: fusec-run")
    assert "no artifact" in tools.call("fusec-run", status=2).stderr
    whole = (artifact / "libmodel.so").read_bytes()
    (tmp_path / "libmodel.so").write_bytes(whole[: len(whole) // 2])
    assert "truncated" in tools.call("fusec-run", tmp_path, status=1).stderr


def test_benchmarks_with_seeded_inputs(run, tmp_path):
    outputs = []
    for threads in (1, 2):
        report = run(f"--bench --shape x0=40x3x5 --threads {threads}").stdout
        assert re.search(rf"median [\d.]+ ms \(\d+ runs, {threads} thread", report)
        outputs.append(saved(tmp_path))
    assert_same_bits(*outputs)
    x1, product = outputs[0]
    assert product.shape == (40, 3, 5)
    assert -1 <= x1.min() < -0.5 < 0.5 < x1.max() < 1


def test_a_failed_write_keeps_the_earlier_outputs(run, bin_dir, artifact, tmp_path):
    def leave_room_for_one_output():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    run("-i x0.npy -i x1.npy")
    result = subprocess.run(
        [bin_dir / "fusec-run", artifact, "--bench", "--shape=x0=2x3x999", "--save", "saved"],
        capture_output=True,
        text=True,
        preexec_fn=leave_room_for_one_output,
    )
    assert result.returncode == 1
    assert "cannot write saved/output_1.npy: File too large" in result.stderr
    assert_same_bits(saved(tmp_path), [X1, X0 * X1])
    assert len(list((tmp_path / "saved").iterdir())) == 2


def test_profiles_and_traces_each_kernel(tools, tmp_path):
    graph = GraphBuilder()
    x = graph.op("MatMul", graph.input(["n", 64]), graph.constant(np.ones((64, 48))))
    model = graph.model(graph.op("MatMul", x, graph.constant(np.ones((48, 32)))))
    model.graph.node[0].name = 'a"b\\c\n\x1bé??'
    path = tmp_path / "model.onnx"
    onnx.save(model, path)
    path.write_bytes(path.read_bytes().replace(b"??", b"\xff\xc3"))  # Not UTF-8.
    artifact, kernels = tools.explain(path)
    trace = tmp_path / "trace.json"
    flags = ["--shape=x0=100x64", "--threads=1", "--profile", "--trace", trace]
    _, heading, *rows, total, footer = tools.call("fusec-run", artifact, *flags).stdout.splitlines()
    rows = [row for row in rows if row.split()[0] != "total"]

    assert heading.split() == "# kind algorithm shape ms share GFLOP/s GB/s nodes".split()
    assert [row.split()[:2] for row in rows] == [kernel.line.split()[:2] for kernel in kernels]
    assert rows[1].endswith("MatMul 'matmul1'")
    assert "1 thread" in footer
    figures = r"([\d.]+) +([\d.]+)% +([\d.]+) +([\d.]+)"
    first, second, both = (np.float64(re.search(figures, row).groups()) for row in [*rows, total])
    np.testing.assert_allclose((first + second)[:2], both[:2], rtol=0.05)

    events = [e for e in json.loads(trace.read_text("utf-8"))["traceEvents"] if e["ph"] == "X"]
    assert [event["args"]["kernel"] for event in events] == [0, 1]
    assert re.search('a"b.*c.*é', events[0]["name"], re.DOTALL)
    assert 0 == events[0]["ts"] < events[0]["dur"] <= events[1]["ts"]
    operations, size = events[1]["args"]["operations"], events[1]["args"]["bytes"]
    assert operations == pytest.approx(2 * 100 * 48 * 32, rel=0.05)
    np.testing.assert_allclose(second[2:] * second[0] * 1e6, [operations, size], rtol=0.1)


def test_a_loop_is_profiled_and_explained_by_kernel(tools):
    g = GraphBuilder()
    weights = [g.constant(np.ones(shape)) for shape in [(1, 4, 3), (1, 4, 4)]]
    model = tools.save(g.model(g.op("RNN", g.input([9, 1, 3]), *weights, hidden_size=4)))
    artifact, kernels = tools.explain(model)
    _, _, *rows, _, _ = tools.call("fusec-run", artifact, "--profile").stdout.splitlines()
    rows = [row for row in rows if row.split()[0] != "total"]
    assert [row.split()[:2] for row in rows] == [kernel.line.split()[:2] for kernel in kernels]
    (variant,) = json.loads(tools.call("fusec", model, "--explain=json").stdout)["variants"]
    operands = [o for kernel in variant["kernels"] for o in kernel["operands"]] + variant["outputs"]
    assert {k for operand in operands for k in operand["kernels"]} == set(range(len(kernels)))


def test_a_groups_turns_add_up_in_a_profile_and_a_trace(tools, tmp_path):
    g = GraphBuilder()
    x = g.input([1, 16, "height", 500])
    for _ in range(3):
        x = g.op("Conv", x, g.constant(np.ones((16, 16, 3, 3))), pads=[1] * 4)
    artifact, kernels = tools.explain(g.model(x))
    flags = ["--shape=x0=1x16x1000x500", "--profile", "--trace", tmp_path / "trace.json"]
    report = tools.call("fusec-run", artifact, *flags).stdout.splitlines()
    rows = [row.split() for row in report if row[:4].strip().isdigit()]
    assert [row[:2] for row in rows] == [kernel.line.split()[:2] for kernel in kernels]

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"][1:]
    for number, kind, *rest in rows:
        turns = [event["args"] for event in events if event["args"]["kernel"] == int(number)]
        if kind == "conv":
            operations = sum(turn["operations"] for turn in turns)
            assert len(turns) > 1
            assert operations == pytest.approx(2 * 1000 * 500 * 16 * 16 * 9, rel=0.01)
            shape, ms, _, rate = rest[-7:-3]
            assert shape == "[1,1000,500,16]"
            assert float(ms) * float(rate) * 1e6 == pytest.approx(operations, rel=0.1)


def test_runs_a_model_with_an_image_and_state_from_zeros(tools):
    g = GraphBuilder()
    x, old = g.input([1, 1, "height", "width"]), g.input([1])
    y, new = g.op("Add", x, old), g.op("Add", old, g.constant([0.5]))
    flags = [f"--image={x}=gray", f"--image={y}=gray", f"--state={old}={new}"]
    artifact = tools.compile(g.model(y, new), *flags)
    pixels = np.arange(6, dtype=np.uint8).reshape(1, 2, 3, 1)
    assert_same_bits(tools.run(artifact, [pixels]), [pixels])
    report = tools.call("fusec-run", artifact, "--bench", "--profile", "--shape=x0=1x4x5x1").stdout
    assert report.startswith(f"{y}: uint8[1,4,5,1]\nmin ")


def test_traces_only_to_a_file_that_it_can_write(run, tmp_path):
    os.mkfifo("pipe")
    for target, reason in [("none/t.json", "No such file"), ("pipe", "it is not a regular file")]:
        result = run(f"--shape x0=1x3x1 --trace {target}", status=1)
        assert f"cannot write {target}: {reason}" in result.stderr
    assert not list(tmp_path.glob(".*"))


def test_an_artifact_that_reports_no_steps_on_a_gpu_is_not_profiled_there(
    tools, bin_dir, monkeypatch
):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(bin_dir.parent / "lib/ptxsim"))
    arguments = [bin_dir.parent / "test/runtime/libcpu_and_cuda.so", "--profile", "--shape=x=2x3"]
    assert "compile it again" in tools.call("fusec-run", *arguments, status=1).stderr
    assert "ReduceSum" in tools.call("fusec-run", *arguments, "--device=cpu").stdout
