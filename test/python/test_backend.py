"""fusec.backend, where ONNX's own suite does not reach."""

import numpy as np
import pytest
from onnx import helper

import fusec
from fusec import backend
from helpers import GraphBuilder
from onnx_cases import In, floats, ints, node


@pytest.fixture
def compiles(monkeypatch):
    """The options of each session that the backend has opened."""
    opened = []

    def open_session(*arguments, **options):
        session = fusec.InferenceSession(*arguments, **options)
        opened.append(options)
        return session

    monkeypatch.setattr(backend, "InferenceSession", open_session)
    return opened


def test_symbolic_shapes_are_compiled_once_and_at_once(compiles):
    model = backend.prepare(node("Sub", In("N"), In("N")))
    assert len(compiles) == 1
    assert model.run([floats(5), floats(2)])[0].tolist() == [3]
    assert model.run({"x1": floats(1, 2), "x0": floats(4, 4)})["y0"].tolist() == [3, 2]
    assert len(compiles) == 1


def test_values_that_decide_a_size_need_one_compile(compiles):
    bounds = In(1, dtype=np.int64)
    model = backend.prepare(node("Slice", In(4), bounds, bounds))
    for first, start, end in [(0, 1, 3), (10, 0, 1), (20, 1, 3)]:
        x = first + floats(0, 1, 2, 3)
        assert model.run([x, ints(start), ints(end)])[0].tolist() == x[start:end].tolist()
    assert len(compiles) == 1


def test_only_new_axes_compile_again_and_their_input_may_have_any_name(compiles):
    g = GraphBuilder()
    x, name = g.input([2, 3]), 'it\'s = "an"\naxis'
    g.input([1], np.int64)
    g.graph.input[1].name = name
    model = backend.prepare(g.model(g.op("Unsqueeze", x, name), name))
    for axis in (0, 2, 0):
        y, axes = model.run([np.zeros((2, 3), np.float32), ints(axis)])
        assert (y.shape.index(1), axes.tolist()) == (axis, [axis])
    assert [list(options["constants"]) for options in compiles] == [[name]] * 2


def test_an_unknown_rank_is_taken_from_the_input():
    g = GraphBuilder()
    model = backend.prepare(g.model(g.op("Neg", g.input(None))))
    for x in [floats(1, 2), floats([[3]]), np.array(4, np.float32)]:
        (y,) = model.run(x)
        np.testing.assert_array_equal(y, -x, strict=True)


def test_run_node_takes_an_opset_and_omitted_inputs():
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert backend.run_node(clip, [floats(1, 5), np.float32(2)])[0].tolist() == [1, 2]
    softmax, x = helper.make_node("Softmax", ["x"], ["y"]), np.zeros((1, 2, 2), np.float32)
    assert backend.run_node(softmax, [x])[0].max() == 0.5
    assert backend.run_node(softmax, [x], opset_version=11)[0].max() == 0.25


def test_wrong_inputs_are_named():
    model = backend.prepare(node("Add", In(1), In(1)))
    with pytest.raises(fusec.InputError, match=r"there are 1 inputs.*'x0', 'x1'"):
        model.run([floats(1)])
    with pytest.raises(fusec.InputError, match=r"\['x0', 'z'\], but the model takes"):
        model.run({"x0": floats(1), "z": floats(1)})


def test_devices():
    assert backend.supports_device("CPU")
    assert not any(map(backend.supports_device, ["TPU", "CUDA:9999", "CUDA:x"]))
    with pytest.raises(ValueError, match="must be CPU, CUDA or CUDA:N"):
        backend.prepare(node("Neg", In(1)), "reference")
