"""`import fusec as ort`: the same scripts under ONNX Runtime and fusec."""

import pickle
import queue
import shutil
import warnings

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import fusec
from foreign import Foreign
from helpers import GraphBuilder, assert_close, assert_same_bits

CPU = "CPUExecutionProvider"
X = np.float32([[1, -2, 0], [0, 5, -6]])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    g = GraphBuilder()
    x = g.input(["rows", 3])
    model = g.model(g.op("Mul", x, g.constant([1, 2, 3])), g.op("NonZero", x))
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "Scales.", "Two\nlines"
    onnx.helper.set_model_props(model, {"sample_rate": "16000", "names": '{0: "é"}'})
    path = tmp_path_factory.mktemp("scripts") / "model.onnx"
    onnx.save(model, path)
    return path


def public_values(thing):
    values = {name: getattr(thing, name) for name in dir(thing) if not name.startswith("_")}
    return {name: value for name, value in values.items() if not callable(value)}


def options(ort, path):
    for enum in (ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder):
        yield {name: int(value) for name, value in enum.__members__.items()}
    for defaults in (ort.SessionOptions(), ort.RunOptions()):
        values = public_values(defaults)
        yield {name: getattr(value, "name", value) for name, value in values.items()}
        with pytest.raises(AttributeError):
            defaults.misspelled = 1

    ort.set_default_logger_severity(3)
    ort.set_default_logger_verbosity(0)
    ort.disable_telemetry_events()
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    settings.intra_op_num_threads = settings.inter_op_num_threads = 2
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    settings.add_free_dimension_override_by_name("rows", 2)
    settings.add_free_dimension_override_by_name("absent", 9)
    settings.add_free_dimension_override_by_denotation("DATA_BATCH", 1)
    session = ort.InferenceSession(path_or_bytes=path.read_bytes(), sess_options=settings)
    yield [(each.name, each.type, each.shape) for each in session.get_inputs()]
    kept = session.get_session_options()
    yield (
        kept.intra_op_num_threads,
        kept.get_session_config_entry("session.intra_op.allow_spinning"),
    )

    run = ort.RunOptions()
    run.log_severity_level = 4
    run.add_run_config_entry("disable_synchronize_execution_providers", "0")
    yield run.get_run_config_entry("disable_synchronize_execution_providers")
    yield session.run(None, {"x0": X}, run_options=run)
    run.terminate = True
    with pytest.raises(Exception, match="terminate"):
        session.run(None, {"x0": X}, run)


def providers(ort, path):
    yield ort.get_available_providers()[-1], ort.get_device() in ("CPU", "GPU")
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider"):
        session = ort.InferenceSession(
            str(path), None, ["CoreMLExecutionProvider", CPU], [{"ModelFormat": "MLProgram"}, {}]
        )
    yield session.get_providers(), session.get_provider_options()
    with warnings.catch_warnings(action="ignore"):
        session.set_providers(["CUDAExecutionProvider"], [{"device_id": 0}])
    yield session.run(None, {"x0": X})
    session.set_providers([CPU])
    yield session.disable_fallback(), session.enable_fallback(), session.end_profiling()
    yield session.get_providers(), session.run(None, {"x0": X})


def libraries(ort, path):
    """What Piper, insightface and kokoro-onnx do."""
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = -1
    choices = [("CUDAExecutionProvider", {"device_id": 99}), CPU]
    with pytest.warns(Warning, match="CUDAExecutionProvider|running on the CPU: .*cuda:99"):
        session = ort.InferenceSession(
            path, settings, choices, read_config_from_model=0, enable_fallback=1
        )
    yield session._providers, session._provider_options, session._model_path
    yield ort.InferenceSession(path.read_bytes())._model_path, ort.get_all_providers()[-1]
    yield session.run(None, {"x0": X, "sid": None})


def callbacks(ort, path):
    settings, calls = ort.SessionOptions(), queue.Queue()
    settings.intra_op_num_threads = 2
    session = ort.InferenceSession(path, settings)
    for x in (X, X[:, :2].copy()):
        session.run_async(["mul0"], {"x0": x}, lambda *given: calls.put(given), "mine")
        results, user_data, problem = calls.get(timeout=60)
        yield results, user_data, "x0" in problem


def lost_file(ort, path):
    for _ in range(2):  # The second time, from the cache.
        session = ort.InferenceSession(copy := shutil.copy(path, path.with_name("copy.onnx")))
        copy.unlink()
        yield public_values(session.get_modelmeta())


def metadata(ort, path):
    for model in (path, path.read_bytes()):
        session = ort.InferenceSession(model, disabled_optimizers=["ConstantFolding"])
        yield public_values(session.get_modelmeta()), session.get_overridable_initializers()


def facts(value):
    kind = value.data_type(), value.element_type(), value.tensor_size_in_bytes()
    return value.shape(), value.device_name(), value.is_tensor(), value.has_value(), *kind


def values(ort, path):
    session, x = ort.InferenceSession(path), X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    yield facts(value), value.data_ptr() == x.ctypes.data, np.from_dlpack(value).copy()
    yield session.run(None, {"x0": value})
    value.update_inplace(2 * X)
    yield x, np.asarray(value)
    yield [(facts(y), y.numpy()) for y in session.run_with_ort_values(["mul0"], {"x0": value})]
    yield ort.OrtValue.from_dlpack(X).numpy()
    for kind in (np.int64, np.float64, np.bool_, onnx.TensorProto.FLOAT16):
        yield facts(ort.OrtValue.ortvalue_from_shape_and_type([2, 5], kind, "cpu", 0))


def binding(ort, path):
    session, x, y = ort.InferenceSession(path), X.copy(), np.zeros_like(X)
    bound = session.io_binding()
    bound.bind_cpu_input("x0", X)
    bound.bind_output("nonzero1")
    bound.bind_output("mul0", "cpu")
    bound.synchronize_inputs()
    session.run_with_iobinding(bound)
    bound.synchronize_outputs()
    yield bound.copy_outputs_to_cpu(), [facts(value) for value in bound.get_outputs()]

    bound.clear_binding_inputs()
    bound.clear_binding_outputs()
    bound.bind_input("x0", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    bound.bind_output("mul0", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(bound, ort.RunOptions())
        yield y.copy(), bound.get_outputs()[0].data_ptr() == y.ctypes.data

    found = ort.OrtValue.ortvalue_from_shape_and_type([2, 4], np.int64)
    bound.bind_ortvalue_input("x0", ort.OrtValue.ortvalue_from_numpy(X))
    bound.bind_ortvalue_output("nonzero1", found)
    session.run_with_iobinding(bound)
    yield found.numpy(), y, [value.numpy() for value in bound.get_outputs()]


def seeds(ort, path):
    g = GraphBuilder()
    model = g.model(g.op("RandomNormalLike", g.input(["n", 3]))).SerializeToString()

    def two_runs(seed):
        ort.set_seed(seed)
        session = ort.InferenceSession(model)
        return [session.run(None, {"x0": X})[0].tolist() for _ in range(2)]

    first, again, other = two_runs(5), two_runs(5), two_runs(-6)
    yield first == again, first == other, first[0] == first[1]


@pytest.mark.parametrize(
    "script",
    [options, providers, libraries, callbacks, lost_file, metadata, values, binding, seeds],
)
def test_a_script_sees_what_it_does_in_onnx_runtime(script, path):
    expected = list(script(onnxruntime, path))
    assert expected
    np.testing.assert_equal(list(script(fusec, path)), expected)


def test_without_a_seed_each_session_has_its_own_noise(monkeypatch):
    monkeypatch.setattr("fusec._options._seed", None)
    g = GraphBuilder()
    session = fusec.InferenceSession(g.model(g.op("RandomUniform", shape=[8])).SerializeToString())
    copies = [pickle.loads(pickle.dumps(session)) for _ in range(2)]
    assert len({each.run(None, {})[0].tobytes() for each in [session, *copies]}) == 3


def test_the_model_has_two_keywords(path):
    assert_close(
        fusec.InferenceSession(model=path).run(["mul0"], {"x0": X}), [X * np.float32([1, 2, 3])]
    )
    for keywords in ({}, {"model": path, "path_or_bytes": path}):
        with pytest.raises(TypeError, match="takes one model"):
            fusec.InferenceSession(**keywords)


def test_only_none_and_known_keywords_are_ignored(path):
    with pytest.raises(TypeError, match="thread"):
        fusec.InferenceSession(path, thread=1)
    with pytest.raises(fusec.InputError, match="missing input: 'x0'"):
        fusec.InferenceSession(path).run(None, {"x0": None})


def test_staying_on_a_device_needs_no_file(path, tmp_path):
    session = fusec.InferenceSession(copy := shutil.copy(path, tmp_path / "copy.onnx"))
    copy.unlink()
    session.set_providers([CPU])
    with pytest.warns(RuntimeWarning, match="running on the CPU"):
        session.set_providers([("CUDAExecutionProvider", {"device_id": 99}), CPU])
    assert session.run(["nonzero1"], {"x0": X})[0].shape == (2, 4)


def test_metadata_need_not_be_utf8(path):
    session = fusec.InferenceSession(path.read_bytes().replace(b"Scales.", b"Sca\0\xffs."))
    assert session.get_modelmeta().description == "Sca\0\ufffds."


@pytest.mark.parametrize(
    ("name", "given", "rows"),
    [("rows", "other", "other"), ("other", "other", 2), ("rows", 5, 5)],
)
def test_an_override_sees_the_names_that_shapes_gives(path, name, given, rows):
    settings = fusec.SessionOptions()
    settings.add_free_dimension_override_by_name(name, 2)
    session = fusec.InferenceSession(path, settings, shapes={"x0": (given, 3)})
    assert session.get_inputs()[0].shape == [rows, 3]


def test_a_precision_is_the_compilers(tools):
    rng, g = np.random.default_rng(0), GraphBuilder()
    model = tools.save(g.model(g.op("MatMul", g.input([2, 3]), g.constant(rng.random((3, 40))))))
    artifact = tools.compile(model, "--precision=bf16")
    (rounded,) = fusec.InferenceSession(model, precision="bf16").run(None, {"x0": X})
    assert_same_bits([rounded], tools.run(artifact, [X]))
    assert not np.array_equal(rounded, fusec.InferenceSession(model).run(None, {"x0": X})[0])
    with pytest.raises(ValueError, match="already compiled"):
        fusec.InferenceSession(artifact, precision="bf16")


def test_says_which_files_it_does_not_write(path, tmp_path):
    settings = fusec.SessionOptions(optimized_model_filepath=str(tmp_path / "optimized.onnx"))
    with pytest.warns(UserWarning, match="no file for optimized_model_filepath"):
        fusec.InferenceSession(path, settings)


def test_a_compiled_model_moves_but_has_no_metadata(tools, path):
    session = fusec.InferenceSession(tools.compile(path))
    with pytest.raises(fusec.Error, match="holds no metadata"):
        session.get_modelmeta()
    with pytest.raises(fusec.Error):
        session.set_providers([("CUDAExecutionProvider", {"device_id": 99})])
    assert session.run(["nonzero1"], {"x0": X})[0].shape == (2, 4)
    session.set_providers([CPU])
    assert session.run(["nonzero1"], {"x0": X})[0].shape == (2, 4)


def test_values_hold_what_numpy_cannot_lend():
    bits = np.uint16([0x3F80, 0xC000])
    value = fusec.OrtValue.from_dlpack(Foreign(bits, type_code=4))
    assert (value.data_type(), value.numpy().tolist()) == ("tensor(bfloat16)", [1, -2])
    assert value.numpy().dtype == ml_dtypes.bfloat16
    on_card = fusec.OrtValue.from_dlpack(Foreign(X, device_type=2))
    assert on_card.device_name() == "cuda"
    with pytest.raises(fusec.Error, match="is on cuda:0"):
        on_card.numpy()
    staged = fusec.OrtValue.ortvalue_from_numpy(X, "cuda", 0)
    assert (staged.device_name(), np.shares_memory(staged.numpy(), X)) == ("cpu", False)


def test_a_wrong_binding_is_named(path):
    session = fusec.InferenceSession(path)
    bound = session.io_binding()
    with pytest.raises(fusec.InputError, match="no output is bound"):
        session.run_with_iobinding(bound)
    bound.bind_output("mul0")
    with pytest.raises(fusec.Error, match="no outputs yet"):
        bound.get_outputs()
    with pytest.raises(fusec.InputError, match="missing input: 'x0'"):
        session.run_with_iobinding(bound)
    address = X.ctypes.data
    for device, kind, shape, pointer, message in [
        ("dml", np.float32, (2, 3), address, "must be cpu or cuda"),
        ("cpu", np.complex64, (1, 3), address, "no tensors of the element type"),
        ("cpu", np.float32, (2, 3), 0, "no tensor of shape"),
        ("cpu", np.float32, (-1, 3), address, "no tensor of shape"),
        ("cpu", np.int32, (2, 3), address, "is int32, but must be float32"),
        ("cuda", np.float32, (2, 3), address, "is on cuda:0, but the model runs on cpu"),
    ]:
        with pytest.raises(ValueError, match=message):
            bound.bind_input("x0", device, 0, kind, shape, pointer)
            session.run_with_iobinding(bound)
