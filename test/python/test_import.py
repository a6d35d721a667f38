"""Model files as they are really written, and the errors for those that are wrong."""

import io
import pickle
import re
import tarfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import make_inputs
from helpers import GraphBuilder, assert_close, read_tensors
from onnx_cases import ENGINES, In, draw_inputs, floats, ints, node, runner, weights

ORDINARY, REFUSED = make_inputs.ordinary_cases(), make_inputs.refused_cases()
IMAGE = In(1, 4, 6, 6)


@pytest.fixture(params=["fusec-interpret", "fusec"])
def refusal(request, tools):
    """A function that gives the message with which a model is refused."""

    def refuse(model, *flags):
        path, out = tools.save(model), tools.work_dir / "out"
        target = ["-o", out] if request.param == "fusec" else []
        message = tools.call(request.param, path, *target, *flags, status=1).stderr
        assert message.startswith(f"{path}: error: ")
        assert not out.exists()
        return message.removeprefix(f"{path}: error: ")

    return refuse


def write_case(tmp_path, edit):
    case = tmp_path / "cases/case"
    base = make_inputs.base_model()
    make_inputs.write_case(case, base, edit, make_inputs.X, make_inputs.expected())
    return case


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_file(tools, tmp_path, name, engine):
    case = write_case(tmp_path, ORDINARY[name][1])
    run = runner(tools, engine, case / "model.onnx")
    assert_close(run(read_tensors(case, "input")), read_tensors(case, "output"))


@pytest.mark.parametrize("name", REFUSED)
def test_refused_file(refusal, tmp_path, name):
    cause, edit = REFUSED[name]
    message = refusal(write_case(tmp_path, edit) / "model.onnx")
    assert re.search(cause, " ".join(message.replace(str(tmp_path), "").split()), re.IGNORECASE)


def archive(mode):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as tar:
        tar.addfile(tarfile.TarInfo("model.onnx"))
    return stream.getvalue()


WHOLE = make_inputs.base_model().SerializeToString()
MISTAKES = {
    "a web page": b"\xef\xbb\xbf\n<!-- cached -->\n<!DOCTYPE html>",
    "text, not an ONNX model\n  note: it starts with 'Entry not found'": b"Entry not found\n",
    "a pickle": pickle.dumps({"weight": 1}, protocol=4),
    "a safetensors file": (8).to_bytes(8, "little") + b'{"w":{}}',
    "a gzip archive": archive("w:gz"),
    "a tar archive": archive("w"),
    "ONNX Runtime's own format": b"\x14\0\0\0ORTM\0\0\0\0",
    "it ends in zeros": WHOLE[:100].ljust(len(WHOLE), b"\0"),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_mistaken_file(refusal, tmp_path, cause):
    (tmp_path / "model.onnx").write_bytes(MISTAKES[cause])
    assert cause in refusal(tmp_path / "model.onnx")


def test_a_download_cut_off_anywhere(tools, tmp_path):
    for size in [*range(1, len(WHOLE), len(WHOLE) // 20), *range(len(WHOLE) - 8, len(WHOLE))]:
        (tmp_path / "model.onnx").write_bytes(WHOLE[:size])
        assert (
            "truncated" in tools.call("fusec-interpret", tmp_path / "model.onnx", status=1).stderr
        )


def test_a_model_may_hold_the_mark_of_another_format(tools):
    model = node("Neg", In(1))
    model.producer_name = "TFL3"
    assert model.SerializeToString()[4:8] == b"TFL3"
    assert_close(tools.interpret(model, [floats(1)]), [floats(-1)])


BAD_NODES = {
    "'gain' is not supported": node("Relu", IMAGE, gain=2.0),
    "'alpha' is int64, but must be of float type": node("Elu", IMAGE, alpha=1),
    "'axis': it is of type STRING": node("Softmax", IMAGE, axis="last"),
    "'axis' is missing": node("Concat", IMAGE, IMAGE),
    "2 inputs, but takes at most 1": node("Relu", IMAGE, IMAGE),
    "'X' is int32, but must be of float type": node("Exp", In(2, dtype=np.int32)),
    "shapes [2,3] and [4] do not broadcast": node("Add", In(2, 3), In(4)),
    "4 is the channel count\n  help: pass --prelu-slope=channel": node("PRelu", IMAGE, In(4)),
    "too small for a kernel that spans [7,1]": node("Conv", IMAGE, weights(1, 4, 7, 1)),
    "must have a fixed shape": node("Conv", IMAGE, In("M", 4, 1, 1)),
    "kernel_shape [2,2] contradicts": node("Conv", IMAGE, In(1, 4, 3, 3), kernel_shape=[2, 2]),
    "'B' is [3], which is not [2]": node("Conv", IMAGE, In(2, 4, 1, 1), In(3)),
    "auto_pad 'SAME' is not supported": node("Conv", IMAGE, In(2, 4, 1, 1), auto_pad="SAME"),
    "contradict auto_pad": node("Conv", IMAGE, In(2, 4, 3, 3), auto_pad="VALID", pads=[1] * 4),
    "must have at least 3 axes": node("MaxPool", In(2, 2), kernel_shape=[1]),
    "the model uses output 2": node("Relu", IMAGE, outputs=2),
    "training mode": node("BatchNormalization", IMAGE, *[In(4)] * 4, training_mode=1),
    "with --const x1=FILE.npy": node("ReduceSum", IMAGE, In(2, dtype=np.int64)),
    "[1,4,6,6] don't fit the shape [5,-1]": node("Reshape", IMAGE, ints(5, -1)),
    "[-1,-1] has a negative extent": node("Reshape", IMAGE, ints(-1, -1)),
    "axis 4 is out of range": node("ReduceSum", IMAGE, ints(4)),
    "names axis 0 twice": node("Transpose", IMAGE, perm=[0, 0, 1, 2]),
    "axis 1 of [1,4,6,6] can't be removed": node("Squeeze", IMAGE, ints(1)),
    "can't join [2,3] and [2,4]": node("Concat", In(2, 3), In(2, 4), axis=0),
    "can't be split into [2,2,2]": node("Split", In(5), outputs=3, opset=13),
    "index 4 is out of range": node("Gather", IMAGE, ints(0, 4), axis=1),
    "must not hold 0": node("Slice", In(5), ints(0), ints(5), ints(0), ints(0)),
    "remove more than all": node("Pad", In(3), ints(-2, -2)),
    "no multiple of 9": node("DepthToSpace", IMAGE, blocksize=3),
    "either scales or sizes": node("Resize", IMAGE),
    "scale of axis 2 is not positive": node("Resize", IMAGE, None, floats(1, 1, 0, 1)),
    "is too large": node("Tile", IMAGE, ints(2**62, 2**62, 1, 1)),
    "the limit is 16": node("Reshape", In(1), ints(*[1] * 17)),
    "type float8e4m3fn is not supported": node("Cast", IMAGE, to=TensorProto.FLOAT8E4M3FN),
    "type string is not supported": node("Constant", value_strings=["cat"]),
}


@pytest.mark.parametrize("cause", BAD_NODES)
def test_bad_node(refusal, cause):
    model = BAD_NODES[cause]
    message = refusal(model)
    assert message.startswith(f"node 'n' ({model.graph.node[0].op_type}): ")
    assert cause in message


TWO_INPUTS = node("Add", In("N", 3), In("N", None))
BAD_OPTIONS = {
    "nor a size from the data\n  note: the model has 'N', 'x1_1'": "--dim M=1",
    "names 'y', which is not an input": "--shape y=1x3",
    "--shape gives it [2,4], but the model declares [N,3]": "--shape x0=2x4",
    "--shape gives it [2], but": "--shape x0=2",
    "makes 'N' 2, but it is already fixed at 5": "--dim N=5 --shape x0=2x3",
    "shapes [2,3] and [4,3] do not broadcast": "--shape x0=2x3 --shape x1=4x3",
    "shapes [N,3] and [N,2] do not broadcast": "--dim x1_1=2",
}


@pytest.mark.parametrize("cause", BAD_OPTIONS)
def test_bad_option(refusal, cause):
    assert cause in refusal(TWO_INPUTS, *BAD_OPTIONS[cause].split())


def graph_of(tools, model, *flags):
    return tools.call("fusec-interpret", tools.save(model), "--print", *flags).stdout


def test_a_shape_fixes_its_symbols_in_every_input(tools):
    assert "tensor<2x?xf32, #fc.dims<x1_1>>" in graph_of(tools, TWO_INPUTS, "--shape", "x0=2x3")


def test_an_unknown_rank_needs_a_shape(tools, refusal):
    g = GraphBuilder()
    model = g.model(g.op("Relu", g.input(None)))
    assert "--shape x0=" in refusal(model)
    assert "tensor<2x3xf32>" in graph_of(tools, model, "--shape", "x0=2x3")


def test_placeholders_are_not_one_symbol(tools):
    assert "#fc.dims<x0_0, x0_1>" in graph_of(tools, node("Relu", In("?", "?")))


def test_guards_are_not_repeated(tools):
    g = GraphBuilder()
    y = g.input([1, 1, "W"])
    for stride in (1, 2, 1, 2):
        y = g.op("Conv", y, g.constant(weights(1, 1, 3)), pads=[1, 1], strides=[stride])
    assert graph_of(tools, g.model(y)).count("fc.guard") == 1


def test_shape_arithmetic_leaves_nothing_to_run(tools):
    g = GraphBuilder()
    x = g.input(["N", 3, "W"])
    batch = g.op("Gather", g.op("Shape", x), g.constant([0], np.int64))
    y = g.op("Reshape", x, g.op("Concat", batch, g.constant([-1], np.int64), axis=0))
    graph = graph_of(tools, g.model(y))
    assert re.findall(r"= fc\.(\w+)", graph) == ["reshape"]
    assert "#fc.dims<N, 3*W>" in graph


GUARDED = {
    "too small for a kernel that spans [3] unless A >= 3": node("Conv", In(1, 1, "A"), In(1, 1, 3)),
    "shapes [A] and [B] do not broadcast unless B = A or one of them is 1": node(
        "Add", In("A"), In("B")
    ),
    "index 2 is out of range for axis 0 of [A] unless A >= 3": node("Gather", In("A"), ints(2)),
    "the elements of [A] don't fit the shape [-1,4]": node("Reshape", In("A"), ints(-1, 4)),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("cause", GUARDED)
def test_guard(tools, cause, engine):
    model = GUARDED[cause]
    run = runner(tools, engine, model)
    run(draw_inputs(model, {"A": 4, "B": 4}))
    with pytest.raises(AssertionError, match=rf"(?s)status 1,.*node 'n'.*{re.escape(cause)}"):
        run(draw_inputs(model, {"A": 2, "B": 3}))


def test_guards_that_contradict_each_other(refusal):
    g = GraphBuilder()
    three = g.op("Reshape", g.constant(weights(3)), g.op("Shape", g.input(["A"])))
    assert "do not broadcast" in refusal(g.model(g.op("Add", three, g.constant(weights(4)))))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "dtype", "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float64".split()
)
def test_stored_types(tools, dtype, raw):
    values = np.array([0, 1, -1, 100, -100] * 2).astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = numpy_helper.from_array(values) if raw else helper.make_tensor("", kind, [10], values)
    assert_close(tools.interpret(node("Constant", value=tensor), []), [values])


def test_outputs_may_repeat_and_be_inputs(tools):
    g = GraphBuilder()
    x = g.input([2])
    y = g.op("Neg", x)
    outputs = tools.interpret(g.model(y, x, y), [floats(1, 2)])
    assert [value.tolist() for value in outputs] == [[-1, -2], [1, 2], [-1, -2]]


def test_dead_nodes_may_be_unsupported(tools):
    g = GraphBuilder()
    x = g.input([2])
    g.op("Frobnicate", x)
    assert "fc.map" in graph_of(tools, g.model(g.op("Neg", x)))


def test_a_deep_graph_needs_no_deep_stack(tools):
    g = GraphBuilder()
    shape = g.constant([2, 1], np.int64)
    for _ in range(30_000):
        shape = g.op("Neg", shape)
    model = g.model(g.op("Reshape", g.input([2]), shape))
    model.graph.node.reverse()
    assert tools.interpret(model, [floats(1, 2)])[0].shape == (2, 1)


def test_formulas_that_grow_without_end(refusal):
    g = GraphBuilder()
    y = g.input(["A"])
    for _ in range(40):
        y = g.op("Tile", y, g.op("Shape", y))
    assert "too long" in refusal(g.model(y))


def test_functions_that_multiply_without_end(refusal):
    def call(level, source, result):
        return helper.make_node(f"F{level}", [source], [result], domain="local")

    model = node("F0", In(1), domain="local")
    for level in range(40):
        body = [call(level + 1, "a", "b"), call(level + 1, "b", "c")]
        model.functions.append(
            onnx.FunctionProto(
                domain="local", name=f"F{level}", input=["a"], output=["c"], node=body
            )
        )
    assert "the graph is too large" in refusal(model)
