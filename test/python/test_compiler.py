"""The compiler's command line, the files that it writes, and what those do at the extremes."""

import subprocess

import numpy as np
import pytest

from helpers import GraphBuilder, assert_close


def network(shape=("N", 16, "H", "W")):
    rng, g = np.random.default_rng(0), GraphBuilder()
    y = g.op("Conv", g.input(shape), g.constant(rng.normal(size=(24, 16, 3, 3)) / 12))
    return g.model(g.op("PRelu", y, g.constant(rng.normal(size=(24, 1, 1)))))


def image(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


@pytest.fixture
def model(tools):
    return tools.save(network())


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "no output folder"),
        (["-o"], "-o needs a folder"),
        (["-o", "--explain"], "-o needs a folder"),
        (["-o", "out", "--verify=1"], "takes no value"),
        (["--explain=svg"], "needs text, json or dot"),
        (["-o", "out", "-i", "x.npy"], "need --verify"),
        (["--verify", "--tolerance=nan"], "needs a number"),
        (["--require-fused="], "needs a list of ONNX operators"),
        (["--explain", "--depfile=x.d"], "--depfile needs -o"),
        (["-o", "out", "other.onnx"], "more than one model"),
        (["-o", "out", "--fast"], "--fast is not an option"),
        (["-o", "out", "--name", "my-net"], "needs a C identifier, not 'my-net'"),
        (["-o", "out", "--dim", "N=-1"], "needs SYMBOL=N"),
        (["-o", "out", "--shape=x0=1x"], "needs INPUT="),
        (["-o", "out", "--const=x0"], "needs INPUT=FILE.npy"),
        (["-o", "out", "--prelu-slope=last"], "needs standard or channel"),
        (["-o", "out", "--cpu=x86-64-v3,pentium"], "needs a list of"),
        (["-o", "out", "--cpu=x86-64-v3,armv8-a"], "armv8-a is not a processor of"),
        (["-o", "out", "--precision=tf32"], "needs --target cuda"),
        (["-o", "out", "--tune", "--reference"], "this build has none"),
        (["--emit=ptx"], "need --target cuda"),
    ],
)
def test_bad_usage(tools, model, flags, complaint):
    assert complaint in tools.call("fusec", model, *flags, status=2).stderr


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("graph", "fc.prelu"),
        ("fused", "fc.fused"),
        ("loops", "vector.fma"),
        ("llvm", "define internal"),
        ("asm", "conv_0:"),
    ],
)
def test_emit(tools, model, stage, expected):
    assert expected in tools.call("fusec", model, f"--emit={stage}").stdout


def test_the_same_bytes_every_time(tools, model):
    first, second = (tools.compile(model, "--target=cpu,cuda") for _ in range(2))
    assert sorted(path.name for path in first.iterdir()) == ["libmodel.so", "model.h"]
    for path in first.iterdir():
        assert path.read_bytes() == (second / path.name).read_bytes()


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--static"],
        ["--verify"],
        *[[f"--triple={name}"] for name in ("wasm32", "x86_64-windows-gnu", "arm64-apple-ios")],
    ],
    ids=str,
)
def test_a_percent_sign_in_any_path(tools, tmp_path, flags):
    g, folder = GraphBuilder(), tmp_path / "100%" / "a%20b"
    model = tools.save(g.model(g.op("Sin", g.input([3]))))
    folder.mkdir(parents=True)
    tools.call("fusec", model, "-o", folder / "%s", *flags, variables={"TMPDIR": str(folder)})
    assert [path.name for path in folder.iterdir()] == ["%s"]
    for path in tools.compile(model, *flags).iterdir():
        assert path.read_bytes() == (folder / "%s" / path.name).read_bytes()


@pytest.mark.parametrize("name", ["libmodel.so", "model.h"])
def test_a_foreign_file_is_not_replaced(tools, model, name):
    (model.parent / name).write_text("mine")
    message = tools.call("fusec", model, "-o", model.parent, status=1).stderr
    assert f"{name} exists and was not written by fusec" in message
    assert {path.name for path in model.parent.iterdir()} == {name, "model.onnx"}
    assert (model.parent / name).read_text() == "mine"


def test_a_failed_write_keeps_the_earlier_files(tools, bin_dir, model):
    artifact = tools.compile(model)
    before = {path.name: path.read_bytes() for path in artifact.iterdir()}
    for folder in (artifact, artifact / "new/deeper"):
        command = ["prlimit", "--fsize=4096", bin_dir / "fusec", model, "-o", folder, "--dim=N=1"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, "File too large" in result.stderr) == (1, True)
        assert {path.name: path.read_bytes() for path in artifact.iterdir()} == before


def test_an_empty_batch_and_a_too_small_image(tools, model):
    artifact = tools.compile(model)
    assert tools.run(artifact, [image(0, 16, 9, 9)])[0].shape == (0, 24, 7, 7)
    with pytest.raises(AssertionError, match=r"exit status 1(?s:.*)conv0"):
        tools.run(artifact, [image(1, 16, 2, 9)])


def test_a_size_that_overflows_is_refused(tools):
    g = GraphBuilder()
    axes = [g.input([1] * axis + ["N"] + [1] * (3 - axis)) for axis in range(4)]
    artifact = tools.compile(g.model(g.op("ReduceMax", g.op("Sum", *axes))))
    # (2**16)**4 wraps around to 0.
    inputs = [np.zeros([1] * axis + [2**16] + [1] * (3 - axis), np.float32) for axis in range(4)]
    with pytest.raises(AssertionError, match="would not fit in memory"):
        tools.run(artifact, inputs)


def test_winograd_can_be_turned_off_and_its_error_is_small(tools, model):
    inputs = [image(1, 16, 40, 40)]
    expected = tools.interpret(model, inputs)
    for flags, algorithm, tolerance in ([], "winograd4", 5e-6), (["--no-winograd"], "tiled", 1e-6):
        artifact, (kernel, *copies) = tools.explain(model, *flags)
        assert [k.anchor for k in copies] in ([], ["map"])
        assert algorithm in kernel.line
        assert_close(tools.run(artifact, inputs), expected, tolerance)


def test_a_cast_out_of_range_saturates(tools):
    g = GraphBuilder()
    model = g.model(g.op("Cast", g.input([5]), to=6))
    inputs = [np.float32([1e20, -1e20, np.nan, 2.9, -2.9])]
    expected = [np.int32([2**31 - 1, -(2**31), 0, 2, -2])]
    assert_close(tools.interpret(model, inputs), expected)
    assert_close(tools.run(tools.compile(model), inputs), expected)
    assert_close(tools.simulate(tools.compile(model, "--target=cuda"), inputs), expected)
