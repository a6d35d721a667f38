"""What the GPU kernels must be, beyond right: by ptxas, and by the simulator's counters."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from bench.gpu import loops, schedules
from bench.gpu.layers import Layer, model_of, tuning_file
from bench.models import load_suite
from helpers import GraphBuilder, assert_close, run_onnxruntime

# Channels in and out, the input's side, the kernel's side and the stride.
ARCFACE_LAYERS = [
    (3, 64, 112, 3, 1),
    (64, 64, 56, 3, 1),
    (64, 128, 56, 1, 2),
    (128, 128, 56, 3, 2),
    (128, 128, 28, 3, 1),
    (256, 256, 14, 3, 1),
    (256, 512, 14, 1, 2),
    (512, 512, 7, 3, 1),
]
SIMULATED_MODELS = ["mtcnn_rnet", "mtcnn_onet", "facemesh", "iris", "minifasnet_v2"]
SUITE = load_suite("prelu")


def layer(cin, cout, side, kernel=3, stride=1):
    """Conv, bias and PReLU, laid out as inside a network: only an RGB input is channels-first."""
    rng, g = np.random.default_rng(cin), GraphBuilder()
    shape = (1, cin, side, side) if cin == 3 else (1, side, side, cin)
    x = g.input(shape) if cin == 3 else g.op("Transpose", g.input(shape), perm=[0, 3, 1, 2])
    weights = rng.normal(0, (cin * kernel**2) ** -0.5, (cout, cin, kernel, kernel))
    bias, slope = g.constant(rng.normal(size=cout)), g.constant(rng.normal(size=(cout, 1, 1)))
    y = g.op("Conv", x, g.constant(weights), bias, pads=[kernel // 2] * 4, strides=[stride] * 2)
    y = g.op("Transpose", g.op("PRelu", y, slope), perm=[0, 2, 3, 1])
    return g.model(y), [rng.normal(size=shape).astype(np.float32)]


def gpu_flags(arch, precision="f32"):
    return ["--target=cuda", f"--arch={arch}", f"--precision={precision}"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arch", "precision", "tolerance"),
    [("sm_80", "f32", 2e-4), ("sm_75", "f16", 2e-3), ("sm_90", "f16", 2e-3)],
)
@pytest.mark.parametrize("shape", ARCFACE_LAYERS, ids=str)
def test_tiles_use_their_sectors_and_banks(tools, shape, arch, precision, tolerance):
    model, inputs = layer(*shape)
    artifact, kernels = tools.explain(model, *gpu_flags(arch, precision))
    assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model, inputs), tolerance)
    (conv,) = (kernel for kernel in kernels if kernel.anchor == "conv")
    (launch,) = (launch for launch in tools.launches if launch["kernel"].startswith("conv"))
    assert "PRelu" in conv.line
    used = launch["loadBytes"] + launch["storeBytes"]
    touched = 32 * (launch["loadSectors"] + launch["storeSectors"])
    print(f"sector use: {used / touched:.3f}")
    assert used >= 0.96 * touched
    assert launch["bankConflicts"] == 0
    assert launch["sharedPhases"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("model", SUITE, ids=lambda model: model.name)
def test_ptxas_assembles_without_spills(tools, tmp_path, model, precision, arch):
    if reason := model.why_unavailable() or (not shutil.which("ptxas") and "there is no ptxas"):
        pytest.skip(reason)
    ptx = tools.call("fusec", model.path, "--emit=ptx", *gpu_flags(arch, precision)).stdout
    assert ".extern .func" not in ptx
    (tmp_path / "kernels.ptx").write_text(ptx)
    command = ["ptxas", "--verbose", f"--gpu-name={arch}", "kernels.ptx"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    spills = re.findall(r"properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill", log)
    assert len(spills) == ptx.count(".entry") > 0
    assert [name for name, stack, spilled in spills if int(stack) or int(spilled)] == []


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_main_loops_are_lean(arch):
    if not shutil.which("ptxas"):
        pytest.skip("there is no ptxas")
    measured = list(loops.measure(arch))
    assert {(x.tile, x.batch) for x in measured} >= {
        (tile, batch) for tile in ("128x128", "64x64") for batch in (64, "n")
    }
    # The smallest tile has a quarter of the sums of 64x64, and half its loads.
    limits = {"128x128": 3.3, "64x64": 5.5, "32x32": 2 * 5.5}
    for loop in measured:
        assert loop.ratio <= (limits[loop.tile] if loop.layer == "3x3" else 7), loop
        assert loop.spilled_bytes == 0, loop


@pytest.mark.slow
@pytest.mark.parametrize("name", SIMULATED_MODELS)
def test_whole_model(tools, name):
    (model,) = (model for model in SUITE if model.name == name)
    if reason := model.why_unavailable():
        pytest.skip(reason)
    artifact = tools.compile(model.path, "--target=cuda")
    for shapes in model.shapes:
        inputs = list(model.draw_inputs(shapes).values())
        assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model.path, inputs))


@pytest.mark.parametrize(
    ("pattern", "complaint"),
    [
        (rb"bar(rier)?\.sync\s+0;", "race|barrier|never written"),
        (rb"cp\.async\.wait_group\s+\d;", "cp.async"),
        # Every thread stores, whether or not its row exists.
        (rb"@%p\d+ bra\s+\S+;(?=[^@]*?st\.global)", "store .* out of bounds"),
    ],
    ids=["no barrier", "no wait", "no bounds check"],
)
def test_the_simulator_catches_a_damaged_kernel(tools, pattern, complaint):
    model, inputs = layer(16, 16, 9)
    artifact = tools.compile(model, *gpu_flags("sm_80"))
    assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model, inputs))
    (library,) = artifact.glob("*.so")
    damaged, count = re.subn(pattern, lambda m: b" " * len(m[0]), library.read_bytes())
    assert count > 0
    library.write_bytes(damaged)
    with pytest.raises(AssertionError, match=f"ptxsim: .*({complaint})"):
        tools.simulate(artifact, inputs)


def test_the_simulator_catches_a_kernel_that_overtakes_the_one_ahead(tools):
    model, inputs = layer(3, 16, 9)
    artifact = tools.compile(model, *gpu_flags("sm_90", "f16"))
    assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model, inputs), 2e-3)
    (library,) = artifact.glob("*.so")
    wait = b"griddepcontrol.wait;"
    library.write_bytes(library.read_bytes().replace(wait, b" " * len(wait)))
    with pytest.raises(AssertionError, match=r"ptxsim: .*races with the kernel ahead"):
        tools.simulate(artifact, inputs)


def test_the_low_bits_of_a_float_are_stored_as_bits(tools):
    """Pixels are rounded by adding a large float. Converted, they would all be 255."""
    rng, g = np.random.default_rng(0), GraphBuilder()
    x = g.input([1, 3, "h", "w"])
    y = g.op("Conv", x, g.constant(rng.uniform(0, 0.07, (3, 3, 3, 3))), pads=[1] * 4)
    flags = [f"--image={x}=bgra", f"--image={y}=rgb", "--target=cpu,cuda", "--arch=sm_80"]
    artifact = tools.compile(g.model(y), *flags)
    inputs = [rng.integers(0, 256, (1, 9, 11, 4), np.uint8)]
    (got,), (want,) = tools.simulate(artifact, inputs), tools.run(artifact, inputs)
    assert np.abs(got.astype(int) - want).max() <= 1

    (library,) = artifact.glob("*.so")
    move = rb"mov\.b32\s+(%r\d+), \1;"
    library.write_bytes(re.sub(move, lambda m: b" " * len(m[0]), library.read_bytes()))
    with pytest.raises(AssertionError, match="ptxas converts a float"):
        tools.simulate(artifact, inputs)


def test_weights_that_a_run_packs_are_not_loaded_early(tools):
    """They start as a constant, but the kernel ahead writes them."""
    rng, g = np.random.default_rng(0), GraphBuilder()
    x, zero = g.input([4, "T"]), g.constant([0], np.int64)
    rows = g.op("Slice", g.constant(rng.normal(size=(128, 32))), zero, g.op("Shape", x, start=1))
    model, inputs = g.model(g.op("MatMul", x, rows)), [rng.standard_normal((4, 40), np.float32)]
    artifact = tools.compile(model, *gpu_flags("sm_90"))
    assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model, inputs))


def test_a_bad_index_fails_the_run(tools):
    g = GraphBuilder()
    model = g.model(g.op("Gather", g.input([5, 4]), g.input([2], np.int64)))
    artifact = tools.compile(model, "--target=cpu,cuda")
    table = np.arange(20, dtype=np.float32).reshape(5, 4)
    for run in (tools.simulate, tools.run):
        assert_close(run(artifact, [table, np.int64([-5, 4])]), [table[[0, 4]]])
        for index in (5, -6, 2**32):
            with pytest.raises(AssertionError, match="Gather 'gather0': an index is out of range"):
                run(artifact, [table, np.int64([0, index])])


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_math_without_a_library(tools, dtype, error):
    g = GraphBuilder()
    x, y = g.input([12, 1], dtype), g.input([1, 8], dtype)
    model = g.model(g.op("Exp", x), g.op("Log", x), g.op("Pow", x, y))
    x = np.array([[0, 1, -1, 3, -2.5, 0.7, 1.0001, 1e-3, 80, -900, np.inf, np.nan]], dtype).T
    y = np.array([[0, 1, 2, 3, -1, -2, 0.5, 7.25]], dtype)
    actual = tools.simulate(tools.compile(model, "--target=cuda"), [x, y])
    with np.errstate(all="ignore"):
        for got, want in zip(actual, [np.exp(x), np.log(x), x**y], strict=True):
            np.testing.assert_allclose(got, want, rtol=error)


def test_a_row_too_long_to_index_is_refused(tools):
    """No tensor in memory is large here: only the broadcast, inside the kernel."""
    g = GraphBuilder()
    gaps = g.op("Sub", g.input(["N", 1]), g.input([1, "M"]))
    artifact = tools.compile(g.model(g.op("ReduceMax", gaps)), "--target=cpu,cuda")
    x = np.arange(50_000, dtype=np.float32)
    assert tools.simulate(artifact, [x[:300, None], x[None, :200]])[0] == 299
    assert tools.run(artifact, [x[:, None], x[None]])[0] == 49_999
    with pytest.raises(AssertionError, match=r"a reduction over \[N,M\] passes the GPU's limit"):
        tools.simulate(artifact, [x[:, None], x[None]])


def test_an_extent_too_large_for_32_bits_is_refused(tools):
    g = GraphBuilder()
    x = g.input(["N", 1])
    size = g.op("Size", g.op("Sub", x, g.input([1, "M"])))
    artifact = tools.compile(g.model(g.op("Add", g.op("Cast", size, to=1), x)), "--target=cuda")
    x = np.zeros(50_000, np.float32)
    with pytest.raises(AssertionError, match=r"a size of M\*N passes the GPU's limit"):
        tools.simulate(artifact, [x[:, None], x[None]])


TILES = [
    (rows, columns, arch, precision)
    for arch, precision in [("sm_75", "f16"), ("sm_80", "f32"), ("sm_90", "f16"), ("sm_90", "tf32")]
    for rows, columns in sorted({x[:2] for x in schedules.candidates(arch, precision)})
]


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "columns", "arch", "precision"), TILES)
def test_every_tile(tools, rows, columns, arch, precision):
    """With partial tiles on both sides, split and not, and through each way to load pixels."""
    layers = [Layer(9, 40, 136), Layer(9, 13, 70, stride=2), Layer(9, 160, 72, separable=True)]
    model = model_of(layers, "n")
    keys = [layer.tuning_key("n", arch, precision) for layer in layers]
    algorithm = "shared" if precision == "f32" else "mma"
    fill = schedules.MULTIPROCESSORS[arch] if rows == columns or rows == 4 * columns else 1
    tuning = tuning_file(tools.work_dir, keys, algorithm, rows, columns, fill)
    artifact, kernels = tools.explain(model, *gpu_flags(arch, precision), f"--tuning={tuning}")
    assert f" {algorithm} {rows}x{columns} " in next(x.line for x in kernels if x.anchor == "conv")
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=layer.shape(2)).astype(np.float32) for layer in layers]
    tolerance = 2e-4 if precision == "f32" else 2e-3
    assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model, inputs), tolerance)
    assert sum(launch["bankConflicts"] for launch in tools.launches) == 0
