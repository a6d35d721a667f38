"""Write fusec's stress inputs: make_inputs.py OUT_DIR (which must be new or empty).

Apart from scale/, every case starts from Conv -> Add -> PRelu -> Flatten -> Gemm -> PRelu.

  ordinary/     the same model saved in different ways; all give the same output
  refused/      files that must get a quick error that names the cause
  scale/        large valid graphs, in pairs 10x apart, for growth checks
  ordinary.tsv  case, description
  refused.tsv   case, case-insensitive regex. Remove the case's path from the message before
                matching, or the folder name alone will satisfy the regex.
  blobs/        targets of the symlinks in the Hugging Face-style case
  outside/      a harmless copy of the weights that the path-escape cases point at

Expected outputs come from NumPy in float64, not from any ONNX runtime.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import pickle
import struct
import zipfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from onnx.helper import make_node, make_opsetid

Array = NDArray[Any]
# Changes the model in place and may write side files into the case folder. If it writes
# model.onnx itself, that file is kept.
Edit = Callable[[ModelProto, Path], None]

SEED = 20240607
OPSET = 17
MODEL = "model.onnx"
DATA = "model.onnx.data"
INPUT_SHAPE = (2, 3, 5, 4)  # Width equals the conv's channels: a wrong broadcast axis still fits.
OUTPUT_SHAPE = (2, 6)

# ---------------------------------------------------------------------------- base model


def draw(stream: int, *shape: int) -> Array:
    """Multiples of 1/64 in [-1, 1], which float16 and bfloat16 hold exactly."""
    return (np.random.default_rng([SEED, stream]).integers(-64, 65, shape) / 64).astype(np.float32)


X = draw(0, *INPUT_SHAPE)
WEIGHTS: dict[str, Array] = {
    "w1": draw(1, 4, 3, 3, 3),
    "b1": draw(2, 4, 1, 1),
    # Slopes above one and below zero break the shortcut max(x, slope * x).
    "a1": np.array([0.25, -0.5, 1.5, 0], np.float32).reshape(4, 1, 1),
    "w2": draw(3, 6, 80),
    "b2": draw(4, 6),
    "a2": np.array([0.125, 2, -0.25, 0.5, 0.75, -1.5], np.float32),
}


def conv3x3(x: Array, w: Array) -> Array:
    padded = np.pad(x.astype(np.float64), ((0, 0), (0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    return np.asarray(np.einsum("nchwij,mcij->nmhw", windows, w))


def prelu(x: Array, slope: Array) -> Array:
    return np.where(x < 0, slope * x, x)


def expected() -> Array:
    hidden = prelu(conv3x3(X, WEIGHTS["w1"]) + WEIGHTS["b1"], WEIGHTS["a1"])
    return prelu(hidden.reshape(len(X), -1) @ WEIGHTS["w2"].T + WEIGHTS["b2"], WEIGHTS["a2"])


def value(name: str, shape: Sequence[int | str | None] | None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def build(
    nodes: list[NodeProto], weights: dict[str, Array], x: Sequence[int], y: Sequence[int]
) -> ModelProto:
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "main", [value("x", x)], [value("y", y)], tensors)
    return helper.make_model(graph, ir_version=8, opset_imports=[make_opsetid("", OPSET)])


def base_model() -> ModelProto:
    nodes = [
        make_node("Conv", ["x", "w1"], ["t1"], "conv", kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        make_node("Add", ["t1", "b1"], ["t2"], "add"),
        make_node("PRelu", ["t2", "a1"], ["t3"], "act1"),
        make_node("Flatten", ["t3"], ["t4"], "flatten"),
        make_node("Gemm", ["t4", "w2", "b2"], ["t5"], "gemm", transB=1),
        make_node("PRelu", ["t5", "a2"], ["y"], "act2"),
    ]
    return build(nodes, WEIGHTS, INPUT_SHAPE, OUTPUT_SHAPE)


# ---------------------------------------------------------------------------- editing helpers


def node(m: ModelProto, name: str) -> NodeProto:
    found: NodeProto = next(n for n in m.graph.node if n.name == name)
    return found


def tensor(m: ModelProto, name: str) -> TensorProto:
    found: TensorProto = next(t for t in m.graph.initializer if t.name == name)
    return found


def assign(field: Any, items: Iterable[Any]) -> None:
    """Replace the contents of a repeated protobuf field."""
    kept = list(items)
    del field[:]
    field.extend(kept)


def splice(m: ModelProto, names: Sequence[str], new: Sequence[NodeProto]) -> None:
    """Replace the consecutive nodes called `names` with `new`."""
    nodes = list(m.graph.node)
    start = nodes.index(node(m, names[0]))
    assign(m.graph.node, [*nodes[:start], *new, *nodes[start + len(names) :]])


def prepend(m: ModelProto, new: Iterable[NodeProto]) -> None:
    assign(m.graph.node, [*new, *m.graph.node])


def drop_weight(m: ModelProto, name: str) -> None:
    assign(m.graph.initializer, (t for t in m.graph.initializer if t.name != name))


def put_weight(m: ModelProto, name: str, array: Array) -> None:
    drop_weight(m, name)
    m.graph.initializer.append(numpy_helper.from_array(array, name))


def set_attrs(target: NodeProto, **attrs: Any) -> None:
    """Set attributes; None removes one."""
    assign(target.attribute, (a for a in target.attribute if a.name not in attrs))
    target.attribute.extend(helper.make_attribute(k, v) for k, v in attrs.items() if v is not None)


def with_attrs(name: str, **attrs: Any) -> Edit:
    return lambda m, _: set_attrs(node(m, name), **attrs)


def with_inputs(name: str, *inputs: str) -> Edit:
    return lambda m, _: assign(node(m, name).input, inputs)


def with_weight(name: str, array: Array) -> Edit:
    return lambda m, _: put_weight(m, name, array)


def with_file(content: bytes, name: str = MODEL) -> Edit:
    return lambda _, folder: write(folder / name, content)


def steps(*edits: Edit) -> Edit:
    def run(m: ModelProto, folder: Path) -> None:
        for edit in edits:
            edit(m, folder)

    return run


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def link(path: Path, target: Path) -> None:
    path.symlink_to(os.path.relpath(target, path.parent))


def varint(number: int) -> bytes:
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def field_header(number: int, length: int) -> bytes:
    return varint(number << 3 | 2) + varint(length)


def field(number: int, payload: bytes) -> bytes:
    """One length-delimited protobuf field."""
    return field_header(number, len(payload)) + payload


def write_with_graph(m: ModelProto, folder: Path, extra: bytes) -> None:
    """Save the model with hand-encoded fields appended to its graph."""
    graph = m.graph.SerializeToString() + extra
    m.ClearField("graph")
    write(folder / MODEL, m.SerializeToString() + field(ModelProto.GRAPH_FIELD_NUMBER, graph))


def point_at(t: TensorProto, **entries: object) -> None:
    t.ClearField("raw_data")
    t.data_location = TensorProto.EXTERNAL
    for key, entry in entries.items():
        t.external_data.add(key=key, value=str(entry))


def pack(tensors: Iterable[TensorProto], location: str, align: int = 1, header: int = 0) -> bytes:
    """Point the tensors at `location` and return what that file must hold."""
    blob = b"\xff" * header  # Padding reads as NaN, so a wrong offset shows.
    for t in tensors:
        blob += b"\xff" * (-len(blob) % align)
        raw = t.raw_data
        point_at(t, location=location, offset=len(blob), length=len(raw))
        blob += raw
    return blob


def external(
    m: ModelProto, folder: Path, location: str = DATA, align: int = 1, header: int = 0
) -> None:
    write(folder / location, pack(m.graph.initializer, location, align, header))


# ---------------------------------------------------------------------------- ordinary cases

ORDINARY: dict[str, tuple[str, Edit]] = {"base": ("raw_data, opset 17, IR 8", steps())}


def ordinary(edit: Edit) -> Edit:
    ORDINARY[edit.__name__] = (edit.__doc__ or "", edit)
    return edit


@ordinary
def float_data(m: ModelProto, _: Path) -> None:
    """weights in float_data"""
    for t in m.graph.initializer:
        t.ClearField("raw_data")
        t.float_data.extend(WEIGHTS[t.name].ravel().tolist())


@ordinary
def constant_nodes(m: ModelProto, _: Path) -> None:
    """weights as Constant nodes whose inner tensors all share one meaningless name"""
    prepend(
        m,
        (
            make_node("Constant", [], [k], value=numpy_helper.from_array(v, "value"))
            for k, v in WEIGHTS.items()
        ),
    )
    del m.graph.initializer[:]


@ordinary
def constant_value_floats(m: ModelProto, _: Path) -> None:
    """1-D weights as Constant(value_floats)"""
    for name in ("b2", "a2"):
        drop_weight(m, name)
        prepend(m, [make_node("Constant", [], [name], value_floats=WEIGHTS[name].tolist())])


@ordinary
def initializers_as_inputs(m: ModelProto, _: Path) -> None:
    """IR 8, initializers also listed as inputs, ahead of the real one"""
    assign(
        m.graph.input, [*(value(t.name, list(t.dims)) for t in m.graph.initializer), *m.graph.input]
    )


def at_opset(m: ModelProto, _: Path, version: int) -> None:
    m.opset_import[0].version = version
    m.ir_version = helper.find_min_ir_version_for(list(m.opset_import))
    if m.ir_version < 4:
        m.graph.input.extend(value(t.name, list(t.dims)) for t in m.graph.initializer)


@ordinary
def ir3_initializers_as_inputs(m: ModelProto, folder: Path) -> None:
    """IR 3, opset 8, initializers listed as inputs ahead of the real one"""
    at_opset(m, folder, 8)
    assign(m.graph.input, reversed(m.graph.input))


def cast_weights(m: ModelProto, _: Path, data_type: int) -> None:
    prepend(m, (make_node("Cast", [f"{k}_stored"], [k], to=TensorProto.FLOAT) for k in WEIGHTS))
    stored = (
        helper.make_tensor(f"{k}_stored", data_type, v.shape, v.ravel().tolist())
        for k, v in WEIGHTS.items()
    )
    assign(m.graph.initializer, stored)


def sparse_weight(m: ModelProto, _: Path, coordinates: bool) -> None:
    dense = WEIGHTS["w1"]
    indices = np.argwhere(dense) if coordinates else np.flatnonzero(dense)
    values = numpy_helper.from_array(dense[dense != 0], "w1")
    drop_weight(m, "w1")
    m.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(indices), dense.shape)
    )


@ordinary
def external_many_files(m: ModelProto, folder: Path) -> None:
    """one file per tensor, with no offset or length"""
    for t in m.graph.initializer:
        write(folder / f"onnx__{t.name}", t.raw_data)
        point_at(t, location=f"onnx__{t.name}")


@ordinary
def external_mixed_checksum(m: ModelProto, folder: Path) -> None:
    """only the large tensors are external, in reverse order, with a SHA-1 checksum key"""
    large = [tensor(m, "w2"), tensor(m, "w1")]
    blob = pack(large, DATA)
    write(folder / DATA, blob)
    for t in large:
        t.external_data.add(key="checksum", value=hashlib.sha1(blob).hexdigest())


@ordinary
def external_constant_nodes(m: ModelProto, folder: Path) -> None:
    """the tensors inside Constant nodes are external"""
    constant_nodes(m, folder)
    write(
        folder / DATA,
        pack((n.attribute[0].t for n in m.graph.node if n.op_type == "Constant"), DATA),
    )


@ordinary
def external_hf_symlinks(m: ModelProto, folder: Path) -> None:
    """Hugging Face cache: model and data are both symlinks to ../../blobs/HASH"""
    data = pack(m.graph.initializer, "model.onnx_data")
    for name, content in (("model.onnx_data", data), (MODEL, m.SerializeToString())):
        blob = folder.parents[1] / "blobs" / hashlib.sha256(content).hexdigest()
        write(blob, content)
        link(folder / name, blob)


@ordinary
def external_symlink_inside(m: ModelProto, folder: Path) -> None:
    """the data file is a symlink that stays inside the model's folder"""
    write(folder / "store/v2.bin", pack(m.graph.initializer, DATA))
    link(folder / DATA, folder / "store/v2.bin")


@ordinary
def domain_ai_onnx_import(m: ModelProto, _: Path) -> None:
    """the opset import says ai.onnx, the nodes have the empty domain"""
    m.opset_import[0].domain = "ai.onnx"


@ordinary
def domain_ai_onnx_nodes(m: ModelProto, _: Path) -> None:
    """the nodes say ai.onnx, the opset import has the empty domain"""
    for n in m.graph.node:
        n.domain = "ai.onnx"


@ordinary
def unused_opset_imports(m: ModelProto, _: Path) -> None:
    """unused domains are imported ahead of the default one"""
    unused = {"ai.onnx.ml": 3, "com.microsoft": 1, "com.microsoft.nchwc": 1, "org.example": 1000}
    assign(m.opset_import, [*(make_opsetid(k, v) for k, v in unused.items()), *m.opset_import])


@ordinary
def duplicate_opset_import(m: ModelProto, _: Path) -> None:
    """the default domain is imported twice, as after merging two models"""
    m.opset_import.append(make_opsetid("", OPSET))


def define(
    m: ModelProto, name: str, inputs: list[str], outputs: list[str], body: list[NodeProto]
) -> onnx.FunctionProto:
    """Add a model-local function in the domain `local`."""
    if not m.functions:
        m.opset_import.append(make_opsetid("local", 1))
    m.functions.append(
        helper.make_function("local", name, inputs, outputs, body, list(m.opset_import))
    )
    stored: onnx.FunctionProto = m.functions[-1]
    return stored


@ordinary
def function_simple(m: ModelProto, _: Path) -> None:
    """Conv, Add and PRelu sit in a local function"""
    names, inputs = ["conv", "add", "act1"], ["x", "w1", "b1", "a1"]
    define(m, "Block", inputs, ["t3"], [node(m, n) for n in names])
    splice(m, names, [make_node("Block", inputs, ["t3"], "block", domain="local")])


@ordinary
def function_nested_called_twice(m: ModelProto, _: Path) -> None:
    """a function called twice calls one defined later, and reuses the caller's value names"""
    body = [
        make_node("Inner", ["x", "y"], ["t1"], domain="local"),
        make_node("Identity", ["t1"], ["t4"]),
    ]
    define(m, "Outer", ["x", "y"], ["t4"], body)
    define(m, "Inner", ["p", "q"], ["r"], [make_node("PRelu", ["p", "q"], ["r"])])
    for name in ("act1", "act2"):
        node(m, name).op_type, node(m, name).domain = "Outer", "local"


@ordinary
def function_attributes(m: ModelProto, _: Path) -> None:
    """ref_attr_name: one passed by the caller, one defaulted (IR 9), one left out"""
    m.ir_version = 9
    gemm = make_node("Gemm", ["p", "q", "r"], ["s"])
    kind = onnx.AttributeProto
    gemm.attribute.add(name="transB", ref_attr_name="flip", type=kind.INT)
    gemm.attribute.add(name="alpha", ref_attr_name="gain", type=kind.FLOAT)
    gemm.attribute.add(name="beta", ref_attr_name="unset", type=kind.FLOAT)
    function = define(m, "Dense", ["p", "q", "r"], ["s"], [gemm])
    function.attribute.extend(["flip", "unset"])
    function.attribute_proto.append(helper.make_attribute("gain", 2.0))
    put_weight(m, "w2", WEIGHTS["w2"] / 2)
    splice(m, ["gemm"], [make_node("Dense", ["t4", "w2", "b2"], ["t5"], domain="local", flip=1)])


@ordinary
def function_overloads(m: ModelProto, _: Path) -> None:
    """two functions differ only in their overload field (IR 10)"""
    m.ir_version = 10
    for name in ("add", "act1"):
        call = node(m, name)
        define(
            m, "Binary", ["p", "q"], ["r"], [make_node(call.op_type, ["p", "q"], ["r"])]
        ).overload = name
        call.op_type, call.domain, call.overload = "Binary", "local", name


@ordinary
def nodes_unsorted(m: ModelProto, _: Path) -> None:
    """nodes in reverse order"""
    assign(m.graph.node, reversed(m.graph.node))


def name_nodes(m: ModelProto, _: Path, name: str) -> None:
    for n in m.graph.node:
        n.name = name


def name_values(m: ModelProto, _: Path, names: Sequence[str]) -> None:
    """Rename every value and node. Names are taken in order; there are 13 values."""
    new = dict(zip(["x", "y", "t1", "t2", "t3", "t4", "t5", *WEIGHTS], names, strict=True))
    for item in (*m.graph.input, *m.graph.output, *m.graph.initializer):
        item.name = new[item.name]
    for n in m.graph.node:
        assign(n.input, (new[v] for v in n.input))
        assign(n.output, (new[v] for v in n.output))
        n.name = n.output[0]
    m.graph.name = new["x"]


NAME_PATTERNS = {
    "slashes": "/model/layer.{}/Conv_output_0",
    "colons": "onnx::Conv_{}:0",
    "spaces": " my tensor {} ",
    "quotes": 'it\'s "{}" \\',
    "comment_markers": "a */ {} /* b // c",
    "newlines": "line\n{}\r\n\tend",
    "non_ascii": "权重_é_🙂_{}",
    "format_specifiers": "%s%d%f{}$r",
    "digits": "{}",
    "long": "n" * 5000 + "{}",
}
NAME_LISTS = {
    "keywords": "int float class return main NULL this auto new errno std signed linux".split(),
    "collide_when_sanitised": "a.b a_b a/b a:b a-b A.B A_B a__b a..b a+b a@b a_b_1 a_b_0".split(),
}


@ordinary
def value_info_complete(m: ModelProto, _: Path) -> None:
    """value_info filled in by shape inference (the base has none)"""
    m.CopyFrom(onnx.shape_inference.infer_shapes(m))


@ordinary
def value_info_stale_shapes(m: ModelProto, folder: Path) -> None:
    """value_info still says batch 1 after the input and output were edited to batch 2"""
    value_info_complete(m, folder)
    for info in m.graph.value_info:
        info.type.tensor_type.shape.dim[0].dim_value = 1


@ordinary
def value_info_stale_types(m: ModelProto, folder: Path) -> None:
    """value_info still says float16 after the model was converted to float32"""
    value_info_complete(m, folder)
    for info in m.graph.value_info:
        info.type.tensor_type.elem_type = TensorProto.FLOAT16


@ordinary
def value_info_leftovers(m: ModelProto, _: Path) -> None:
    """value_info for a deleted value, and an entry with no type"""
    m.graph.value_info.extend([value("deleted", [7]), ValueInfoProto(name="t2")])


@ordinary
def output_shape_missing(m: ModelProto, _: Path) -> None:
    """the output has a type but no shape"""
    assign(m.graph.output, [value("y", None)])


@ordinary
def output_shape_stale(m: ModelProto, _: Path) -> None:
    """the output still says batch 1 after the input was edited to batch 2"""
    assign(m.graph.output, [value("y", [1, OUTPUT_SHAPE[1]])])


def batch(m: ModelProto, _: Path, size: int | str | None) -> None:
    assign(m.graph.input, [value("x", [size, *INPUT_SHAPE[1:]])])
    assign(m.graph.output, [value("y", [size, *OUTPUT_SHAPE[1:]])])


@ordinary
def optional_inputs_empty(m: ModelProto, _: Path) -> None:
    """Conv's B and Gemm's C are empty strings; the Gemm bias is a separate Add"""
    node(m, "conv").input.append("")
    gemm = make_node("Gemm", ["t4", "w2", ""], ["product"], transB=1)
    splice(m, ["gemm"], [gemm, make_node("Add", ["product", "b2"], ["t5"])])


@ordinary
def optional_middle_and_outputs_empty(m: ModelProto, _: Path) -> None:
    """Clip(x, '', max), and two Dropouts whose mask outputs are both empty strings"""
    put_weight(m, "limit", np.array(1e30, np.float32))
    new = [
        make_node("Clip", ["t3", "", "limit"], ["u1"]),
        make_node("Dropout", ["u1", "", ""], ["u2", ""]),
        make_node("Dropout", ["u2"], ["u3", ""]),
        make_node("Flatten", ["u3"], ["t4"]),
    ]
    splice(m, ["flatten"], new)


@ordinary
def unused_initializers(m: ModelProto, _: Path) -> None:
    """unused initializers: an int64 scalar, an empty tensor and a string"""
    put_weight(m, "num_batches_tracked", np.array(7, np.int64))
    put_weight(m, "roi", np.zeros(0, np.float32))
    put_weight(m, "labels", np.array(["cat", "dog"], object))


@ordinary
def unused_input(m: ModelProto, folder: Path) -> None:
    """a second input that nothing reads (input_1.pb is supplied)"""
    m.graph.input.append(value("unused", [1]))
    write_tensor(folder, "input_1.pb", "unused", np.zeros(1))


@ordinary
def dead_nodes(m: ModelProto, _: Path) -> None:
    """a branch off the middle of the fusable chain reaches no output"""
    m.graph.node.extend(
        [make_node("Sigmoid", ["t2"], ["dead1"]), make_node("Neg", ["dead1"], ["dead2"])]
    )


def no_op(m: ModelProto, _: Path, op_type: str, extra_output: bool = False, **attrs: Any) -> None:
    """Put a do-nothing operator after every node."""
    nodes = []
    for n in m.graph.node:
        name = n.output[0]
        n.output[0] = f"{name}_pre"
        outputs = [name, f"{name}_mask"] if extra_output else [name]
        nodes += [n, make_node(op_type, [n.output[0]], outputs, **attrs)]
    assign(m.graph.node, nodes)


@ordinary
def weights_through_identity(m: ModelProto, _: Path) -> None:
    """every weight reaches its user through an Identity"""
    prepend(m, (make_node("Identity", [f"{k}_shared"], [k]) for k in WEIGHTS))
    for t in m.graph.initializer:
        t.name += "_shared"


@ordinary
def slope_through_unsqueeze(m: ModelProto, _: Path) -> None:
    """the slope is stored as [C] and unsqueezed in the graph; axes in int64_data"""
    drop_weight(m, "a1")
    put_weight(m, "a1_flat", WEIGHTS["a1"].ravel())
    m.graph.initializer.append(helper.make_tensor("axes", TensorProto.INT64, [2], [1, -1]))
    prepend(m, [make_node("Unsqueeze", ["a1_flat", "axes"], ["a1"])])


@ordinary
def bias_inside_conv(m: ModelProto, _: Path) -> None:
    """the bias is Conv's third input"""
    put_weight(m, "b1", WEIGHTS["b1"].ravel())
    splice(m, ["conv", "add"], [make_node("Conv", ["x", "w1", "b1"], ["t2"], pads=[1, 1, 1, 1])])


@ordinary
def gemm_as_matmul_add(m: ModelProto, _: Path) -> None:
    """Transpose, MatMul and Add instead of Gemm"""
    new = [
        make_node("Transpose", ["w2"], ["w2_t"]),
        make_node("MatMul", ["t4", "w2_t"], ["product"]),
        make_node("Add", ["b2", "product"], ["t5"]),
    ]
    splice(m, ["gemm"], new)


@ordinary
def gemm_alpha_beta(m: ModelProto, _: Path) -> None:
    """alpha 2, beta 0.5, B not transposed, C of shape [1, N]"""
    put_weight(m, "w2", WEIGHTS["w2"].T / 2)
    put_weight(m, "b2", WEIGHTS["b2"][None] * 2)
    set_attrs(node(m, "gemm"), alpha=2.0, beta=0.5, transB=0)


@ordinary
def flatten_as_reshape(m: ModelProto, _: Path) -> None:
    """Reshape to [0, -1] instead of Flatten"""
    put_weight(m, "target", np.array([0, -1], np.int64))
    splice(m, ["flatten"], [make_node("Reshape", ["t3", "target"], ["t4"])])


@ordinary
def flatten_as_shape_arithmetic(m: ModelProto, folder: Path) -> None:
    """x.view(x.size(0), -1) as Shape, Gather, Unsqueeze, Concat, Reshape; symbolic batch"""
    batch(m, folder, "batch")
    new = [
        make_node("Constant", [], ["index"], value_int=0),
        make_node("Constant", [], ["axes"], value_ints=[0]),
        make_node("Constant", [], ["rest"], value_ints=[-1]),
        make_node("Shape", ["t3"], ["shape"]),
        make_node("Gather", ["shape", "index"], ["n"]),
        make_node("Unsqueeze", ["n", "axes"], ["n1"]),
        make_node("Concat", ["n1", "rest"], ["target"], axis=0),
        make_node("Reshape", ["t3", "target"], ["t4"]),
    ]
    splice(m, ["flatten"], new)


@ordinary
def prelu_as_relu_pair(m: ModelProto, _: Path) -> None:
    """PRelu spelled relu(x) - slope * relu(-x)"""
    new = [
        make_node("Relu", ["t2"], ["positive"]),
        make_node("Neg", ["t2"], ["negated"]),
        make_node("Relu", ["negated"], ["negative"]),
        make_node("Mul", ["a1", "negative"], ["scaled"]),
        make_node("Sub", ["positive", "scaled"], ["t3"]),
    ]
    splice(m, ["act1"], new)


@ordinary
def metadata_everywhere(m: ModelProto, _: Path) -> None:
    """doc strings and metadata_props on the model, graph, nodes and tensors (IR 10)"""
    m.ir_version = 10
    for item in (m, m.graph, *m.graph.node, *m.graph.initializer):
        item.doc_string = 'File "C:\\net.py", line 3 */\n'
        item.metadata_props.add(key="org.example.note", value="é\n")


@ordinary
def wire_unknown_fields(m: ModelProto, _: Path) -> None:
    """fields from a later schema on the model, graph, nodes and tensors"""
    unknown = (
        field(900, b"later") + varint(901 << 3) + varint(2**40) + varint(902 << 3 | 5) + bytes(4)
    )
    for item in (m, m.graph, *m.graph.node, *m.graph.initializer):
        item.MergeFromString(unknown)


@ordinary
def wire_packing_swapped(m: ModelProto, folder: Path) -> None:
    """dims packed and float_data unpacked, the opposite of what Python writes"""
    encoded = b""
    for name, array in WEIGHTS.items():
        head = TensorProto(name=name, data_type=TensorProto.FLOAT).SerializeToString()
        tag = varint(TensorProto.FLOAT_DATA_FIELD_NUMBER << 3 | 5)
        floats = b"".join(tag + struct.pack("<f", v) for v in array.ravel())
        dims = field(TensorProto.DIMS_FIELD_NUMBER, b"".join(map(varint, array.shape)))
        encoded += field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, head + floats + dims)
    del m.graph.initializer[:]
    write_with_graph(m, folder, encoded)


@ordinary
def wire_zero_attribute_omitted(m: ModelProto, _: Path) -> None:
    """transA has type INT and no value field, as a proto3 writer encodes zero"""
    node(m, "gemm").attribute.add(name="transA", type=onnx.AttributeProto.INT)


def ordinary_cases() -> dict[str, tuple[str, Edit]]:
    cases: dict[str, tuple[str, Edit]] = {
        **ORDINARY,
        "weights_float16_cast": (
            "float16 bits in int32_data, then Cast",
            partial(cast_weights, data_type=TensorProto.FLOAT16),
        ),
        "weights_bfloat16_cast": (
            "bfloat16 bits in int32_data, then Cast",
            partial(cast_weights, data_type=TensorProto.BFLOAT16),
        ),
        "weights_double_cast": (
            "double_data, then Cast",
            partial(cast_weights, data_type=TensorProto.DOUBLE),
        ),
        "sparse_linear": (
            "sparse initializer, linear indices",
            partial(sparse_weight, coordinates=False),
        ),
        "sparse_coordinates": (
            "sparse initializer, coordinate indices",
            partial(sparse_weight, coordinates=True),
        ),
        "external_one_file": ("all tensors in one file", external),
        "external_subfolder": (
            "the data file is in a subfolder",
            partial(external, location="weights/all.bin"),
        ),
        "external_dot_slash": (
            "the location starts with ./",
            partial(external, location="./weights.bin"),
        ),
        "external_odd_file_name": (
            "spaces, non-ASCII and .. inside the name",
            partial(external, location="权重 v1..2.bin"),
        ),
        "external_page_offsets": (
            "offsets are multiples of 4096",
            partial(external, align=4096, header=1),
        ),
        "external_unaligned_offsets": ("offsets are odd numbers", partial(external, header=3)),
        "domain_ai_onnx_both": (
            "import and nodes say ai.onnx",
            steps(domain_ai_onnx_import, domain_ai_onnx_nodes),
        ),
        "nodes_unnamed": ("no node has a name", partial(name_nodes, name="")),
        "nodes_duplicate_names": (
            "all nodes have the same name",
            partial(name_nodes, name="layer"),
        ),
        "batch_symbol": ("batch is a dim_param", partial(batch, size="batch_size")),
        "batch_symbol_expression": (
            "the dim_param is not an identifier",
            partial(batch, size="(s0//2) + 1"),
        ),
        "batch_minus_one": ("batch is dim_value -1", partial(batch, size=-1)),
        "batch_unset": ("batch has neither value nor name", partial(batch, size=None)),
        "noop_identity": ("Identity after every node", partial(no_op, op_type="Identity")),
        "noop_dropout": (
            "Dropout with an unread mask after every node",
            partial(no_op, op_type="Dropout", extra_output=True),
        ),
        "noop_dropout_opset9": (
            "Dropout with a ratio attribute",
            steps(partial(at_opset, version=9), partial(no_op, op_type="Dropout", ratio=0.5)),
        ),
        "noop_cast": (
            "Cast float to float after every node",
            partial(no_op, op_type="Cast", to=TensorProto.FLOAT),
        ),
        "add_bias_first": ("Add(bias, conv)", with_inputs("add", "b1", "t1")),
        "slope_rank4": ("slope of shape [1, C, 1, 1]", with_weight("a1", WEIGHTS["a1"][None])),
        "conv_auto_pad": (
            "SAME_UPPER, no kernel_shape",
            with_attrs("conv", auto_pad="SAME_UPPER", pads=None, kernel_shape=None),
        ),
        "conv_explicit_defaults": (
            "all defaults spelled out",
            with_attrs("conv", auto_pad="NOTSET", group=1, strides=[1, 1], dilations=[1, 1]),
        ),
        "flatten_negative_axis": ("axis -3", with_attrs("flatten", axis=-3)),
    }
    for version in range(7, onnx.defs.onnx_opset_version() + 1):
        cases[f"opset_{version:02}"] = (
            f"opset {version} with its lowest IR version",
            partial(at_opset, version=version),
        )
    names = {
        kind: [pattern.format(i) for i in range(13)] for kind, pattern in NAME_PATTERNS.items()
    } | NAME_LISTS
    for kind, listed in names.items():
        cases[f"names_{kind}"] = (
            f"value and node names like {listed[0][:30]!r}",
            partial(name_values, names=listed),
        )
    return cases


# ---------------------------------------------------------------------------- refused cases

LFS_POINTER = (
    b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 2480\n"
)
HTML_PAGE = (
    b"<!DOCTYPE html>\n<html><head><title>Sign in</title></head><body>Sign in</body></html>\n"
)


def truncated(m: ModelProto, folder: Path) -> None:
    content = m.SerializeToString()
    write(folder / MODEL, content[: len(content) // 2])


def pytorch_checkpoint(_: ModelProto, folder: Path) -> None:
    """A zip with torch.save's member names; the pickle is an empty dict."""
    members = {
        "data.pkl": pickle.dumps({}, protocol=2),
        "data/0": WEIGHTS["w1"].tobytes(),
        "version": b"3\n",
    }
    with zipfile.ZipFile(folder / MODEL, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content)


def tflite(_: ModelProto, folder: Path) -> None:
    """The smallest FlatBuffer with TFLite's identifier: a root table holding version = 3."""
    write(folder / MODEL, struct.pack("<I4s3H2xiI", 16, b"TFL3", 6, 8, 4, 8, 3))


def external_missing(m: ModelProto, _: Path) -> None:
    pack(m.graph.initializer, DATA)


def external_too_short(m: ModelProto, folder: Path) -> None:
    write(folder / DATA, pack([tensor(m, "w2")], DATA)[:-100])


def external_entries(m: ModelProto, folder: Path, **entries: object) -> None:
    write(folder / DATA, tensor(m, "w2").raw_data)
    point_at(tensor(m, "w2"), location=DATA, **entries)


def external_escape(m: ModelProto, folder: Path, how: str) -> None:
    """The outside file holds the right weights, so a loader that follows the path succeeds."""
    outside = folder.parents[1] / "outside/w2.bin"
    write(outside, tensor(m, "w2").raw_data)
    if how == "symlink":
        link(folder / DATA, outside)
    location = {"dotdot": os.path.relpath(outside, folder), "absolute": outside, "symlink": DATA}[
        how
    ]
    point_at(tensor(m, "w2"), location=location)


def raw_data_length(m: ModelProto, _: Path, change: int) -> None:
    t = tensor(m, "w1")
    t.raw_data = (t.raw_data * 2)[: len(t.raw_data) + change]


def weight_dims(m: ModelProto, _: Path, dims: Sequence[int]) -> None:
    """A copy of w1 with bad dims feeds a full reduction, so the dims are the only fault."""
    raw = tensor(m, "w1").raw_data
    m.graph.initializer.add(name="w3", data_type=TensorProto.FLOAT, dims=dims, raw_data=raw)
    m.graph.node.append(make_node("ReduceMax", ["w3"], ["z"], keepdims=0))
    m.graph.output.append(value("z", []))


def duplicate_output(m: ModelProto, _: Path) -> None:
    splice(m, ["add"], [node(m, "add"), make_node("Neg", ["t1"], ["t2"], "neg")])


def retype(m: ModelProto, _: Path, domain: str = "", **op_types: str) -> None:
    for name, op_type in op_types.items():
        node(m, name).op_type, node(m, name).domain = op_type, domain
    if domain:
        m.opset_import.append(make_opsetid(domain, 1))


def recursive_functions(m: ModelProto, _: Path, names: list[str]) -> None:
    for name, callee in zip(names, [*names[1:], names[0]], strict=True):
        define(m, name, ["p", "q"], ["r"], [make_node(callee, ["p", "q"], ["r"], domain="local")])
    node(m, "act1").op_type, node(m, "act1").domain = names[0], "local"


def huge_constant(m: ModelProto, _: Path) -> None:
    """The result is an output and depends on the input, so it cannot be folded away."""
    put_weight(m, "extent", np.array([10**6, 10**6], np.int64))
    new = [
        make_node("ConstantOfShape", ["extent"], ["fill"]),
        make_node("ReduceMax", ["y"], ["peak"], keepdims=0),
        make_node("Add", ["fill", "peak"], ["z"]),
    ]
    m.graph.node.extend(new)
    m.graph.output.append(value("z", [10**6, 10**6]))


def deep_nesting(m: ModelProto, folder: Path, depth: int = 5000) -> None:
    """Ifs nested in then_branch, encoded by hand because protobuf cannot serialize this depth."""

    def leaf(name: str) -> onnx.GraphProto:
        return helper.make_graph(
            [make_node("Identity", ["y"], [name])], name, [], [value(name, OUTPUT_SHAPE)]
        )

    # The nested message is always the last field, so each level only adds a prefix.
    parts = [leaf("v0").SerializeToString()]
    size = len(parts[0])
    for level in range(1, depth + 1):
        name = f"v{level}"
        attribute = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH)
        branch = make_node("If", ["flag"], [name], else_branch=leaf(f"e{level}"))
        graph = onnx.GraphProto(name=name, output=[value(name, OUTPUT_SHAPE)])
        for message, number in (
            (attribute, attribute.G_FIELD_NUMBER),
            (branch, branch.ATTRIBUTE_FIELD_NUMBER),
            (graph, graph.NODE_FIELD_NUMBER),
        ):
            parts.append(message.SerializeToString() + field_header(number, size))
            size += len(parts[-1])
    put_weight(m, "flag", np.array(True))
    del m.graph.output[:]
    write_with_graph(m, folder, b"".join(reversed(parts)))


def refused_cases() -> dict[str, tuple[str, Edit]]:
    escape = r"outside|escap|leaves|absolute|must be relative|not (within|inside|under)"
    short = r"too (short|small)|truncat|out of (bounds|range)|beyond|past the end|exceeds"
    length = r"w1.*(size|length|bytes)|(size|length|bytes).*w1"
    overflow = r"overflow|too (large|big|many)|(invalid|out of bounds) dim"
    cycle = r"cycl|circular|\bDAG\b"
    recursion = r"recurs|cycl|calls itself"
    return {
        "empty_file": (r"empty|\b(0|zero) bytes", with_file(b"")),
        "truncated": (r"truncat|cut (off|short)|incomplete|unexpected end|past the end", truncated),
        "git_lfs_pointer": (r"\bLFS\b", with_file(LFS_POINTER)),
        "html_page": (r"html|web page", with_file(HTML_PAGE)),
        "pytorch_checkpoint": (r"\bzip\b|torch", pytorch_checkpoint),
        "tflite_file": (r"tflite|tensorflow lite|litert", tflite),
        "no_graph": (
            r"(no|not have a|without a|missing) graph|graph.*missing",
            lambda m, _: m.ClearField("graph"),
        ),
        "no_opset_import": (r"opset", lambda m, _: m.ClearField("opset_import")),
        "external_missing": (r"model\.onnx\.data", external_missing),
        "external_too_short": (short, external_too_short),
        "external_is_lfs_pointer": (r"\bLFS\b", steps(external, with_file(LFS_POINTER, DATA))),
        "external_offset_negative": (r"offset", partial(external_entries, offset=-4)),
        "external_offset_not_a_number": (r"offset|0x1g", partial(external_entries, offset="0x1g")),
        "external_length_wrong": (r"length|size", partial(external_entries, length=64)),
        "external_escape_dotdot": (escape, partial(external_escape, how="dotdot")),
        "external_escape_absolute": (escape, partial(external_escape, how="absolute")),
        "external_escape_symlink": (
            escape + r"|symlink|symbolic link",
            partial(external_escape, how="symlink"),
        ),
        "raw_data_short": (length, partial(raw_data_length, change=-4)),
        "raw_data_long": (length, partial(raw_data_length, change=4)),
        "dims_negative": (
            r"negative|dim.*-[34]\b|(invalid|out of bounds) dim",
            partial(weight_dims, dims=[-4, -3, 3, 3]),
        ),
        "dims_overflow": (overflow, partial(weight_dims, dims=[2**40, 2**40, 3, 3])),
        # Modulo 2**64 the element count equals the true one, 108.
        "dims_overflow_wraps": (overflow, partial(weight_dims, dims=[2**62 + 1, 12, 3, 3])),
        "cycle": (cycle, with_inputs("add", "t1", "t3")),
        "undefined_input": (r"nowhere", with_inputs("add", "t1", "nowhere")),
        "undefined_output": (r"nowhere", lambda m, _: m.graph.output.append(value("nowhere", [1]))),
        "duplicate_output": (
            r"^(?=.*\bt2\b)(?=.*(duplicate|twice|more than once|already|multiple))",
            duplicate_output,
        ),
        "required_input_missing": (r"^(?=.*PRelu)(?=.*(input|slope))", with_inputs("act1", "t2")),
        "unknown_operator": (r"Frobnicate", partial(retype, act1="Frobnicate")),
        "unknown_operators_several": (
            r"^(?=.*Frobnicate)(?=.*Quuxify)(?=.*Wibble)",
            partial(retype, add="Frobnicate", act1="Quuxify", act2="Wibble"),
        ),
        "custom_domain": (r"com\.example", partial(retype, domain="com.example", act1="PRelu")),
        "future_opset": (
            r"opset.*999|999.*opset",
            lambda m, _: setattr(m.opset_import[0], "version", 999),
        ),
        "channel_mismatch": (r"channel", with_weight("w1", draw(5, 4, 5, 3, 3))),
        "gemm_inner_mismatch": (
            r"^(?=.*\b79\b)(?=.*\b80\b)|dimension mismatch",
            with_weight("w2", draw(6, 6, 79)),
        ),
        "slope_not_broadcastable": (r"broadcast", with_weight("a1", draw(7, 3, 1, 1))),
        # Legal for Add, but PRelu broadcasts one way only: the slope may not enlarge X.
        "slope_larger_than_input": (r"broadcast", with_weight("a2", draw(8, 3, 1, 6))),
        "slope_type_mismatch": (
            r"double|float64|f64",
            with_weight("a1", WEIGHTS["a1"].astype(np.float64)),
        ),
        "zero_stride": (r"stride", with_attrs("conv", strides=[0, 0])),
        "zero_group": (r"group", with_attrs("conv", group=0)),
        "pads_wrong_length": (r"pads", with_attrs("conv", pads=[1, 1])),
        "group_not_dividing_input": (
            r"group",
            steps(with_attrs("conv", group=2), with_weight("w1", draw(9, 4, 1, 3, 3))),
        ),
        "group_not_dividing_output": (
            r"group",
            steps(with_attrs("conv", group=3), with_weight("w1", draw(9, 4, 1, 3, 3))),
        ),
        "function_recursive": (recursion, partial(recursive_functions, names=["F"])),
        "function_mutually_recursive": (recursion, partial(recursive_functions, names=["F", "G"])),
        "huge_constant_of_shape": (r"too (large|big)|exceed|limit|memory|[14]0{12}", huge_constant),
        "deep_subgraph_nesting": (r"nest|deep|depth", deep_nesting),
    }


# ---------------------------------------------------------------------------- scale cases

ScaleCase = tuple[ModelProto, Array, Array]  # model, input, expected output


def chain_name(index: int, count: int) -> str:
    return "x" if index == 0 else "y" if index == count else f"t{index}"


def conv_chain(layers: int) -> ScaleCase:
    """Layers stay close to the identity so that the input still matters after the last one."""
    rng = np.random.default_rng([SEED, 100])
    x = y = draw(10, 1, 8, 8, 8)
    nodes: list[NodeProto] = []
    weights: dict[str, Array] = {}
    for i in range(layers):
        w = rng.normal(0, 1e-3, (8, 8, 3, 3)).astype(np.float32)
        w[:, :, 1, 1] += np.eye(8, dtype=np.float32)
        b = rng.normal(0, 1e-3, 8).astype(np.float32)
        a = rng.uniform(0.98, 1.02, (8, 1, 1)).astype(np.float32)
        weights |= {f"w{i}": w, f"b{i}": b, f"a{i}": a}
        nodes.append(
            make_node(
                "Conv", [chain_name(i, layers), f"w{i}", f"b{i}"], [f"c{i}"], pads=[1, 1, 1, 1]
            )
        )
        nodes.append(make_node("PRelu", [f"c{i}", f"a{i}"], [chain_name(i + 1, layers)]))
        y = prelu(conv3x3(y, w) + b[:, None, None], a)
    return build(nodes, weights, x.shape, y.shape), x, y


def elementwise_chain(count: int) -> ScaleCase:
    rng = np.random.default_rng([SEED, 101])
    operators: list[tuple[str, Callable[[Array, Array], Array], float]] = [
        ("Add", np.add, 0),
        ("Mul", np.multiply, 1),
        ("PRelu", prelu, 1),
        ("Sub", np.subtract, 0),
        ("Div", np.divide, 1),
    ]
    x = draw(11, 4, 64)
    y = x.astype(np.float64)
    nodes: list[NodeProto] = []
    weights: dict[str, Array] = {}
    for i in range(count):
        op_type, apply, neutral = operators[i % len(operators)]
        weights[f"k{i}"] = (neutral + rng.uniform(-0.02, 0.02, 64)).astype(np.float32)
        nodes.append(
            make_node(op_type, [chain_name(i, count), f"k{i}"], [chain_name(i + 1, count)])
        )
        y = apply(y, weights[f"k{i}"])
    return build(nodes, weights, x.shape, y.shape), x, y


def wide_concat(ways: int) -> ScaleCase:
    x = draw(12, 2, 16)
    weights = {f"a{i}": slope for i, slope in enumerate(draw(13, ways, 16))}
    nodes = [make_node("PRelu", ["x", f"a{i}"], [f"t{i}"]) for i in range(ways)]
    nodes.append(make_node("Concat", [f"t{i}" for i in range(ways)], ["y"], axis=1))
    y = np.concatenate([prelu(x, slope) for slope in weights.values()], axis=1)
    return build(nodes, weights, x.shape, y.shape), x, y


SCALES = {conv_chain: 2000, elementwise_chain: 5000, wide_concat: 2000}


# ---------------------------------------------------------------------------- output


def write_tensor(folder: Path, file_name: str, name: str, array: Array) -> None:
    proto = numpy_helper.from_array(array.astype(np.float32), name)
    write(folder / "test_data_set_0" / file_name, proto.SerializeToString())


def write_case(folder: Path, m: ModelProto, edit: Edit, x: Array, y: Array | None) -> None:
    """Refused cases get an input too, for engines that only find the fault when they run."""
    folder.mkdir(parents=True)
    edit(m, folder)
    if not (folder / MODEL).exists():
        write(folder / MODEL, m.SerializeToString())
    constants = {t.name for t in m.graph.initializer}
    write_tensor(
        folder,
        "input_0.pb",
        next((v.name for v in m.graph.input if v.name not in constants), "x"),
        x,
    )
    if y is not None:
        write_tensor(folder, "output_0.pb", next((v.name for v in m.graph.output), "y"), y)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out_dir", type=Path)
    out: Path = parser.parse_args().out_dir.resolve()
    if out.exists() and any(out.iterdir()):
        parser.error(f"{out} is not empty")

    for group, cases, y in (
        ("ordinary", ordinary_cases(), expected()),
        ("refused", refused_cases(), None),
    ):
        for name, (_, edit) in cases.items():
            write_case(out / group / name, base_model(), edit, X, y)
        write(
            out / f"{group}.tsv",
            "".join(f"{name}\t{text}\n" for name, (text, _) in sorted(cases.items())).encode(),
        )
    for make, size in SCALES.items():
        for count in (size // 10, size):
            model, x, result = make(count)
            write_case(out / "scale" / f"{make.__name__}_{count}", model, steps(), x, result)


if __name__ == "__main__":
    main()
