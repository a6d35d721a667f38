"""Sessions whose model declares shapes that mislead."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import fusec
from fusec import _recompiler, _source, backend
from helpers import GraphBuilder, assert_close, run_onnxruntime

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def compiles(monkeypatch):
    """The --shape flags of each compile that a session has asked for."""
    calls, compile_model = [], _source.compile_model

    def record(source, flags, constants):
        calls.append([flag for flag in flags if flag.startswith("--shape")])
        return compile_model(source, flags, constants)

    monkeypatch.setattr(_source, "compile_model", record)
    return calls


def draw(*shapes):
    rng = np.random.default_rng(0)
    return {f"x{index}": rng.standard_normal(s, np.float32) for index, s in enumerate(shapes)}


def check(session, model, *shapes):
    feed = draw(*shapes)
    assert_close(session.run(None, feed), run_onnxruntime(model, feed.values()))


def joined():
    g = GraphBuilder()
    cache, chunk = (g.input(["batch, or 1", "time", 4]) for _ in range(2))
    return g.model(g.op("Tanh", g.op("Concat", cache, chunk, axis=1)))


def squeezed():
    g = GraphBuilder()
    pooled = g.op("Squeeze", g.op("GlobalAveragePool", g.input(["n", 3, 5])))
    return g.model(g.op("MatMul", pooled, g.constant(np.arange(6).reshape(3, 2))))


def filtered():
    """Its filters are an input, and a convolution needs their shape."""
    g = GraphBuilder()
    return g.model(g.op("Conv", g.input([1, 2, "width"]), g.input(["filters", 2, None])))


def test_one_compile_serves_all_lengths_of_a_misused_name(compiles):
    model = joined()
    session = fusec.InferenceSession(model.SerializeToString())
    check(session, model, (1, 3, 4), (1, 3, 4))
    assert len(compiles) == 1
    for batch, past, new in [(1, 7, 2), (2, 0, 1), (3, 9, 5), (1, 2, 2)]:
        check(session, model, (batch, past, 4), (batch, new, 4))
    assert len(compiles) == 2
    assert session.get_inputs()[1].shape == ["batch, or 1", "time", 4]


def test_a_name_may_be_misused_within_one_input(compiles):
    g = GraphBuilder()
    model = g.model(
        g.op("Conv", g.input([1, 1, "size", "size"]), g.constant(np.ones((2, 1, 3, 3))))
    )
    session = fusec.InferenceSession(model.SerializeToString())
    for height, width in [(6, 9), (4, 4), (8, 3)]:
        check(session, model, (1, 1, height, width))
    assert len(compiles) == 2


def test_a_rank_may_depend_on_a_size(compiles):
    model = squeezed()
    session = fusec.InferenceSession(model.SerializeToString())
    for batch in (2, 1, 3, 1):
        check(session, model, (batch, 3, 5))
    assert compiles == [[], ["--shape=x0=1x3x5"]]
    (y,) = session.run(None, draw((1, 3, 5)), out=[np.zeros(2, np.float32)])
    assert_close([y], run_onnxruntime(model, draw((1, 3, 5)).values()))


def test_one_compile_serves_all_lengths_at_batch_one(compiles):
    g = GraphBuilder()
    model = g.model(g.op("Squeeze", g.input(["batch", "1st length", 4])))
    session = fusec.InferenceSession(model.SerializeToString())
    for length in (2, 3, 4):
        check(session, model, (1, length, 4))
    assert len(compiles) == 2
    check(session, model, (1, 1, 4))


SUM = "q = Squeeze(x) r = ReduceSum<keepdims=0>(q)"


@pytest.mark.parametrize(
    "body",
    [
        f"""y = If(c) <then_branch = a() => (float r) {{ {SUM} }},
                       else_branch = b() => (float v) {{ v = Identity(z) }}>""",
        f"""y = Loop(m, c, z) <body = b(int64 i, bool go, float a) => (bool on, float s) {{
              on = Identity(go) {SUM} s = Add(a, r) }}>""",
    ],
    ids=["If", "Loop"],
)
def test_a_branch_or_a_loop_may_ask_for_shapes_during_the_run(compiles, body):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> '
        f"g (float[n,4] x, bool c, int64 m, float z) => (float y) {{ {body} }}"
    )
    session = fusec.InferenceSession(model.SerializeToString())
    for batch in (2, 1, 1):
        x = np.ones((batch, 4), np.float32)
        feed = {"x": x, "c": np.array(True), "m": np.array(2), "z": np.array(3, np.float32)}
        assert_close(session.run(None, feed), run_onnxruntime(model, feed.values()))
    assert len(compiles) == 2


def test_a_refusal_of_the_very_shapes_is_an_input_error():
    g = GraphBuilder()
    x = g.input(["n", 3])
    model = g.model(g.op("Transpose", g.op("Squeeze", x), perm=[1, 0]))
    session = fusec.InferenceSession(model.SerializeToString())
    with pytest.raises(fusec.InputError, match="Transpose") as caught:
        session.run(None, draw((1, 3)))
    assert "--shape" not in str(caught.value)


def test_a_compile_that_needs_shapes_waits_for_them(compiles):
    model = filtered()
    session = fusec.InferenceSession(model.SerializeToString())
    assert [(each.name, each.type, each.shape) for each in session.get_inputs()] == [
        ("x0", "tensor(float)", [1, 2, "width"]),
        ("x1", "tensor(float)", ["filters", 2, "x1_2"]),
    ]
    assert [each.name for each in session.get_outputs()] == ["conv0"]
    assert session.get_providers() == ["CPUExecutionProvider"]
    for filters in (4, 3, 4):
        check(session, model, (1, 2, 9), (filters, 2, 3))
    assert len(compiles) == 3
    with pytest.raises(fusec.InputError, match=r"'x0' has shape \[2, 2, 9\]"):
        session.run(None, draw((2, 2, 9), (4, 2, 3)))
    for _ in range(2):
        with pytest.raises(fusec.CompileError, match="conv0"):
            session.run(None, draw((1, 2, 1), (4, 2, 3)))
    assert len(compiles) == 5  # One with only the 1 fixed, and one with the very shapes.
    with pytest.raises(fusec.CompileError, match="--shape"):
        pickle.dumps(session)


def test_an_unsupported_model_is_refused_at_once():
    g = GraphBuilder()
    with pytest.raises(fusec.CompileError, match="NoSuchOperator"):
        fusec.InferenceSession(g.model(g.op("NoSuchOperator", g.input(["n"]))).SerializeToString())


def test_the_options_hold_for_each_compile():
    g = GraphBuilder(opset=18)
    x, other, axes = g.input(None), g.input(["n"]), g.input([1], np.int64)
    model = g.model(g.op("Add", g.op("ReduceSum", x, axes, keepdims=0), other))
    session = fusec.InferenceSession(
        model.SerializeToString(), shapes={"x1": [3]}, constants={"x2": [0]}
    )
    assert [each.shape for each in session.get_inputs()] == [[], [3]]
    feed = draw((2, 3), (3,))
    assert_close(session.run(None, feed), [feed["x0"].sum(0) + feed["x1"]])
    with pytest.raises(fusec.InputError, match="'x1' has shape"):
        session.run(None, draw((2, 1), (1,)))
    assert_close(backend.run_model(model, feed | {"x2": [0]}), [feed["x0"].sum(0) + feed["x1"]])


def test_wrong_inputs_get_their_true_cause_and_few_compiles(compiles):
    session = fusec.InferenceSession(joined().SerializeToString())
    for shapes in [((1, 2, 5), (1, 3, 5)), ((2, 4), (3, 4))]:
        with pytest.raises(fusec.InputError, match="but the model takes"):
            session.run(None, draw(*shapes))
    with pytest.raises(fusec.InputError, match="`out` for"):
        session.run(None, draw((1, 2, 4), (1, 2, 4)), out=[np.zeros(1, np.float32)])
    assert len(compiles) == 1
    for _ in range(3):
        with pytest.raises(fusec.InputError, match="Concat") as caught:
            session.run(None, draw((2, 1, 4), (3, 1, 4)))
        assert "--shape" not in str(caught.value)
    assert len(compiles) == 2


def test_a_folder_or_a_pickle_compiles_nothing(tools, compiles):
    path = tools.save(joined())
    sessions = [fusec.InferenceSession(tools.compile(path))]
    sessions.append(pickle.loads(pickle.dumps(fusec.InferenceSession(path))))
    for session in sessions:
        with pytest.raises(fusec.InputError, match="'time' is 7 in input 'x0', but 2"):
            session.run(None, draw((1, 7, 4), (1, 2, 4)))
    assert len(compiles) == 1


def test_only_the_file_that_was_opened_is_compiled_again(tools, monkeypatch):
    model = joined()
    path = tools.save(model)
    monkeypatch.chdir(path.parent)
    moved, replaced = (fusec.InferenceSession(path.name) for _ in range(2))
    monkeypatch.chdir(path.parent.parent)
    check(moved, model, (1, 7, 4), (1, 2, 4))
    path.write_bytes(squeezed().SerializeToString())
    with pytest.raises(fusec.InputError, match="has changed or gone"):
        replaced.run(None, draw((1, 7, 4), (1, 2, 4)))


def test_threads_share_a_bounded_number_of_artifacts(compiles, monkeypatch):
    monkeypatch.setattr(_recompiler, "_KEPT", 2)
    model = filtered()
    session = fusec.InferenceSession(model.SerializeToString(), threads=1)

    def run(filters):
        check(session, model, (1, 2, 9), (filters, 2, 3))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, [2, 3, 4] * 8))
    run(2), run(3), run(4)
    compiles.clear()
    run(4), run(3), run(2)
    assert compiles == [["--shape=x0=1x2x9", "--shape=x1=2x2x3"]]
