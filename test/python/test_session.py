"""fusec.InferenceSession."""

import gc
import sys
import tempfile
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import fusec
from foreign import Foreign
from helpers import GraphBuilder, assert_close, assert_same_bits


def expected(x0, x1):
    return [x0 + x1, x0 * x1]


def draw(rows, seed=0):
    rng = np.random.default_rng(seed)
    return {name: rng.standard_normal((rows, 3), np.float32) for name in ("x0", "x1")}


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    graph = GraphBuilder()
    x0, x1 = graph.input(["rows", 3]), graph.input(["rows", 3])
    path = tmp_path_factory.mktemp("session") / "my model.onnx"
    onnx.save(graph.model(graph.op("Add", x0, x1), graph.op("Mul", x0, x1)), path)
    return path


@pytest.fixture(scope="module")
def session(model_path):
    return fusec.InferenceSession(model_path, threads=2)


def test_describes_its_tensors(session):
    assert session.get_inputs() == [
        fusec.NodeArg(name, "tensor(float)", ["rows", 3]) for name in ("x0", "x1")
    ]
    assert session.get_outputs() == [
        fusec.NodeArg(name, "tensor(float)", ["rows", 3]) for name in ("add0", "mul1")
    ]


@pytest.mark.parametrize("rows", [0, 1, 50_000])
def test_runs_any_size(session, rows):
    feed = draw(rows)
    assert_same_bits(session.run(None, feed), expected(**feed))


def test_selects_outputs_by_name(session):
    feed = draw(2)
    total, product = expected(**feed)
    assert_same_bits(session.run(["mul1"], feed), [product])
    assert_same_bits(session.run(["mul1", "add0"], feed), [product, total])
    assert_same_bits(session.run([], feed), [total, product])


def test_results_belong_to_the_caller(session):
    feed = draw(4)
    first = session.run(None, feed)
    second = session.run(None, {"x0": first[0], "x1": first[1]})
    assert_same_bits(first, expected(**feed))
    assert_same_bits(second, expected(*first))
    assert all(result.flags.owndata and result.flags.writeable for result in first)


def test_allocates_only_the_results(session):
    feed = draw(100_000)
    feed["x0"].flags.writeable = False
    tracemalloc.start()
    try:
        results = session.run(None, feed)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.1 * sum(result.nbytes for result in results)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        memoryview,
        lambda x: np.repeat(x, 2, axis=0)[::2],
        lambda x: x.astype(">f4"),
        lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    ],
    ids=["fortran", "list", "buffer", "strided", "big-endian", "unaligned"],
)
def test_accepts_any_layout(session, convert):
    feed = draw(5)
    assert_same_bits(session.run(None, feed | {"x0": convert(feed["x0"])}), expected(**feed))


@pytest.mark.parametrize(
    ("x1", "message"),
    [
        (np.zeros((2, 3)), "'x1' is float64, but the model takes float32"),
        (np.zeros((2, 3), np.int32), "'x1' is int32"),
        (np.zeros((2, 4), np.float32), r"float32\[2,4\], but the model takes float32\[rows,3\]"),
        (np.float32(1), r"'x1' is float32\[\]"),
        (np.zeros((5, 3), np.float32), r"do not broadcast .* 'x1' is float32\[5,3\]"),
        ([[1, 2, 3], [4]], "'x1' is not an array"),
        (None, "missing input: 'x1'"),
    ],
)
def test_refuses_wrong_values(session, x1, message):
    feed = draw(2)
    with pytest.raises(fusec.InputError, match=message):
        session.run(None, feed | {"x1": x1})
    assert_same_bits(session.run(None, feed), expected(**feed))


def test_refuses_wrong_names(session):
    feed = draw(2)
    with pytest.raises(fusec.InputError, match="missing input: 'x1'"):
        session.run(None, {"x0": feed["x0"]})
    with pytest.raises(fusec.InputError, match="no input 'z'; it takes 'x0', 'x1'"):
        session.run(None, feed | {"z": feed["x0"]})
    with pytest.raises(fusec.InputError, match="no output 'z'; it gives 'add0', 'mul1'"):
        session.run(["z"], feed)
    with pytest.raises(TypeError, match="list of names"):
        session.run("add0", feed)


def test_serves_several_threads(session):
    def work(seed):
        for step in range(30):
            feed = draw((seed + step) % 5 * 2000, seed)
            assert_same_bits(session.run(None, feed), expected(**feed))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_releases_the_gil(session):
    # So small that NumPy itself keeps the GIL.
    feed = draw(1)
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # Now the GIL changes hands only when its holder lets go.
    try:
        go.set()
        for _ in range(1_000_000):
            session.run(None, feed)
            if ran.is_set():
                break
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_fixes_shapes_and_leaves_no_files(model_path, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("FUSEC_CACHE_DIR", "")
    fixed = fusec.InferenceSession(str(model_path), shapes={"x0": (2, 3), "x1": [2, 3]})
    assert not list(tmp_path.iterdir())
    assert [arg.shape for arg in fixed.get_inputs() + fixed.get_outputs()] == [[2, 3]] * 4
    feed = draw(2)
    results = fixed.run(None, feed)
    with pytest.raises(fusec.InputError, match=r"takes float32\[2,3\]"):
        fixed.run(None, draw(3))
    del fixed
    gc.collect()
    assert_same_bits(results, expected(**feed))


def test_opens_a_folder_again_after_a_recompile(tools, tmp_path):
    out, sessions = tmp_path / "out", []
    for op_type in ("Add", "Mul"):
        graph = GraphBuilder()
        model = graph.model(graph.op(op_type, graph.input([2, 3]), graph.input([2, 3])))
        tools.call("fusec", tools.save(model), "-o", out)
        sessions.append(fusec.InferenceSession(out))
    sessions.append(fusec.InferenceSession(out / "libmodel.so"))
    feed = draw(2)
    total, product = expected(**feed)
    assert_same_bits([each.run(None, feed)[0] for each in sessions], [total, product, product])
    with pytest.raises(ValueError, match="already compiled"):
        fusec.InferenceSession(out, shapes={"x0": (2, 3)})


def test_passes_scalars_and_other_types(tools):
    values = [np.int64(-5), np.array([True, False]), np.array([1.5], ml_dtypes.bfloat16)]
    graph = GraphBuilder()
    copies = [graph.op("Identity", graph.input(value.shape, value.dtype)) for value in values]
    copier = fusec.InferenceSession(tools.save(graph.model(*copies)))
    types = [arg.type for arg in copier.get_outputs()]
    assert types == ["tensor(int64)", "tensor(bool)", "tensor(bfloat16)"]
    assert_same_bits(copier.run(None, {"x0": -5, "x1": values[1], "x2": values[2]}), values)


def test_reports_what_it_cannot_open(model_path, tmp_path):
    with pytest.raises(fusec.Error, match="holds no artifact"):
        fusec.InferenceSession(tmp_path)
    (tmp_path / "broken.onnx").write_text("not a model")
    for name in ("broken.onnx", "missing.onnx"):
        with pytest.raises(fusec.CompileError, match=name):
            fusec.InferenceSession(tmp_path / name)
    with pytest.raises(ValueError, match="threads is 0"):
        fusec.InferenceSession(model_path, threads=0)


def test_reads_and_writes_dlpack_tensors(session):
    feed = draw(5)
    lent = {"x0": Foreign(feed["x0"]), "x1": Foreign(np.asfortranarray(feed["x1"]))}
    assert_same_bits(session.run(None, lent), expected(**feed))
    total, product = np.zeros((2, 5, 3), np.float32)
    out = [Foreign(product), total]
    assert list(map(id, session.run(["mul1", "add0"], lent, out=out))) == list(map(id, out))
    assert_same_bits([total, product], expected(**feed))


def test_takes_bfloat16_through_dlpack(tools):
    graph = GraphBuilder()
    doubled = graph.op("Add", *[graph.input([2], ml_dtypes.bfloat16)] * 2)
    bits, result = np.uint16([0x3F80, 0xC000]), np.zeros(2, np.uint16)
    doubler = fusec.InferenceSession(tools.save(graph.model(doubled)))
    doubler.run(None, {"x0": Foreign(bits, type_code=4)}, out=[Foreign(result, type_code=4)])
    assert result.view(ml_dtypes.bfloat16).tolist() == [2, -4]


def test_refuses_tensors_that_it_cannot_use(session):
    feed, good = draw(2), np.zeros((2, 3), np.float32)
    for x1, message in [
        (Foreign(np.zeros((2, 3))), "input 'x1' is float64, but must be float32"),
        (Foreign(good, device_type=2), "is on cuda:0, but the model runs on cpu"),
        (Foreign(good, device_type=8), "DLPack's device type 8"),
    ]:
        with pytest.raises(fusec.InputError, match=message):
            session.run(None, feed | {"x1": x1})
    for out, message in [
        ([good[:1]], r"shape \(1, 3\), but the result's is \(2, 3\)"),
        ([Foreign(good[:1])], r"shape \(1, 3\)"),
        ([good.astype(np.int32)], "is int32, but must be float32"),
        ([np.asfortranarray(good)], "C-contiguous"),
        ([np.frombuffer(bytes(24), np.float32).reshape(2, 3)], "writable"),
        ([good.tolist()], "is a list"),
        ([good, good], "a tensor for each of 1"),
    ]:
        with pytest.raises(fusec.InputError, match=message):
            session.run(["add0"], feed, out=out)
    with pytest.raises(fusec.Error, match="overlaps input 'x0'"):
        session.run(["add0"], feed, out=[feed["x0"]])


def test_binds_constants():
    graph = GraphBuilder(opset=18)
    total = graph.op("ReduceSum", graph.input([2, 3]), graph.input([1], np.int64), keepdims=0)
    model, x = graph.model(total).SerializeToString(), draw(2)["x0"]
    with pytest.raises(fusec.CompileError) as refusal:
        fusec.InferenceSession(model)
    assert refusal.value.needs_constant == "x1"
    for axis in (0, 1):
        bound = fusec.InferenceSession(model, constants={"x1": [axis]})
        assert_close(bound.run(None, {"x0": x}), [x.sum(axis)])


def test_takes_its_device_from_the_environment_or_providers(model_path, monkeypatch):
    monkeypatch.setenv("FUSEC_DEVICE", "cuda:99")
    with pytest.raises(fusec.NoDeviceError, match="cuda:99"):
        fusec.InferenceSession(model_path)
    for choice in ({"device": "cpu"}, {"providers": ["CPUExecutionProvider"]}):
        chosen = fusec.InferenceSession(model_path, **choice)
        assert chosen.get_providers() == ["CPUExecutionProvider"]
    monkeypatch.setenv("FUSEC_DEVICE", "gpu")
    with pytest.raises(ValueError, match="FUSEC_DEVICE is 'gpu'"):
        fusec.InferenceSession(model_path)
    monkeypatch.setenv("FUSEC_DEVICE", "reference")
    feed = draw(2)
    assert_same_bits(fusec.InferenceSession(model_path).run(None, feed), expected(**feed))


def test_default_sessions_share_their_threads(model_path):
    sessions = [fusec.InferenceSession(model_path)]
    threads = set(Path("/proc/self/task").iterdir())
    sessions += [fusec.InferenceSession(model_path) for _ in range(3)]
    assert set(Path("/proc/self/task").iterdir()) <= threads


def test_returns_outputs_whose_shape_depends_on_the_data():
    graph = GraphBuilder()
    finder = fusec.InferenceSession(
        graph.model(graph.op("NonZero", graph.input(["rows", 3]))).SerializeToString()
    )
    for x in (np.eye(3, dtype=np.float32), np.zeros((2, 3), np.float32), draw(2)["x0"]):
        assert_same_bits(finder.run(None, {"x0": x}), [np.array(np.nonzero(x))])


def test_takes_onnx_runtimes_positional_arguments(model_path):
    options, feed = onnxruntime.SessionOptions(), draw(2)
    for given in (None, options):
        opened = fusec.InferenceSession(model_path, given, [("CPUExecutionProvider", {})])
        assert_same_bits(opened.run(None, feed, None), expected(**feed))
    with pytest.raises(fusec.NoDeviceError, match="cuda:99"):
        fusec.InferenceSession(model_path, None, [("CUDAExecutionProvider", {"device_id": 99})])
    options.intra_op_num_threads = 5000
    with pytest.raises(ValueError, match="threads is 5000"):
        fusec.InferenceSession(model_path, options)


@pytest.mark.parametrize(
    "name", ["cuda:", "cuda:-0", "cuda:1x", "cuda:" + "9" * 20, "cpu\0", "\udc80"]
)
def test_python_refuses_the_names_that_the_runtime_does(name):
    with pytest.raises(ValueError, match="must be auto, cpu, cuda, cuda:N or reference"):
        fusec.InferenceSession(b"", device=name)


def test_python_takes_the_names_that_the_runtime_does():
    with pytest.raises(fusec.NoDeviceError, match="cannot use cuda:9999999999"):
        fusec.InferenceSession(b"", device="cuda:9999999999")


def test_a_formula_of_the_inputs_sizes_is_known_before_the_run():
    g = GraphBuilder()
    x = g.input(["n"])
    session = fusec.InferenceSession(g.model(g.op("Concat", x, x, axis=0)).SerializeToString())
    with pytest.raises(fusec.InputError, match=r"but the result's is \(4,\)"):
        session.run(None, {"x0": [1, 2]}, out=[np.zeros(3, np.float32)])


def test_allocates_a_late_output_at_its_true_size():
    """The pairs of a mask's non-zeros have a bound of 256 GiB, and the range has none."""
    g = GraphBuilder()
    mask, count = g.input(["height", "width"]), g.input([], np.int64)
    found = g.op("Gather", g.op("NonZero", mask), g.constant([0], np.int64))
    pairs = g.op("Sub", g.op("Transpose", found), found)
    steps = g.op("Range", g.constant(0, np.int64), count, g.constant(1, np.int64))
    doubled = g.op("Concat", mask, mask, axis=0)
    session = fusec.InferenceSession(g.model(pairs, steps, doubled).SerializeToString())
    x = np.zeros((512, 512), np.float32)
    x[[3, 40, 500], 7] = 1
    rows, place = np.int64([3, 40, 500]), np.zeros((1024, 512), np.float32)
    tracemalloc.start()
    try:
        results = session.run(None, {"x0": x, "x1": 5})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.1 * place.nbytes
    assert session.run([steps], {"x0": x, "x1": 0})[0].shape == (0,)
    assert_same_bits(results, [rows[:, None] - rows, np.arange(5), np.concatenate([x, x])])
    with pytest.raises(fusec.InputError, match=r"but the result's is \(1024, 512\)"):
        session.run([doubled], {"x0": x, "x1": 0}, out=[place.reshape(512, 1024)])

    out = [np.zeros(3, np.int64), place]
    session.run([steps, doubled], {"x0": x, "x1": 3}, out=out)
    assert_same_bits(out, [np.arange(3), results[2]])
    with pytest.raises(fusec.InputError, match=r"shape \(3,\), but the result's is \(2,\)"):
        session.run([steps], {"x0": x, "x1": 2}, out=out[:1])
    with pytest.raises(fusec.InputError, match="needs 32 bytes, but its buffer has 24"):
        session.run([steps], {"x0": x, "x1": 4}, out=out[:1])
