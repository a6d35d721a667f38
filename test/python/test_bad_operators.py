"""Nodes that break their operator's rules: by design, and by seeded mutation.

FUSEC_MUTANTS sets how many mutants there are.
"""

import os
import subprocess

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from helpers import assert_close
from onnx_cases import In, draw_inputs, ints, node
from operator_families import FAMILIES, indices

IMAGE, HEADS, BYTES = In(1, 4, 6, 6), In(1, 4, 5, 8), In(2, 3, dtype=np.uint8)
REGIONS = [IMAGE, In(2, 4), indices(2)]

BAD_NODES = {
    "reach past the data [2,3]": node("GatherElements", In(2, 3), indices(3, 3), axis=1),
    "at most 2 for the data [2,3]": node("GatherND", In(2, 3), indices(1, 3)),
    "batch_dims is 2": node("GatherND", In(2, 3), indices(2, 1), batch_dims=2),
    "'updates' is [2], which is not [2,3]": node("ScatterND", In(2, 3), indices(2, 1), In(2)),
    "'updates' is uint8, but must be float32": node("ScatterND", In(2, 3), indices(2, 1), BYTES),
    "index 2 is out of range for axis 0": node("ScatterND", In(2), ints([1], [2]), In(2)),
    "reduction 'mode'": node("ScatterND", In(2), indices(1, 1), In(1), reduction="mode"),
    "the range is too large": node("Range", *map(np.array, [-(2**63), 2**63 - 1, 2**62])),
    "left_window_size is -2": node("Attention", *[HEADS] * 3, left_window_size=-2, opset=25),
    "'B' is [1], which is not [3]": node("SwiGLU", In(3), In(1), opset=28),
    "'A' is [2,2,3], but must have 2 axes": node("Gemm", In(2, 2, 3), In(3, 2), opset=28),
    "'width_scale' is missing": node("Upsample", IMAGE, height_scale=2.0, opset=6),
    "is longer than the cache": node("TensorScatter", In(1, 2, 3), In(1, 4, 3), opset=24),
    "one must be 0 and the other 1": node("ReverseSequence", IMAGE, indices(4), time_axis=1),
    "has fewer than 7 elements": node("TopK", IMAGE, ints(7), outputs=2),
    "'axis' must be known at compile time": node("CumSum", IMAGE, indices(1)),
    "'depth' is 0": node("OneHot", indices(2), ints(0), In(2)),
    "has 1 terms for 2 inputs": node("Einsum", In(2), In(2), equation="i->i"),
    "meets an extent of 2 where it has 3": node("Einsum", In(2), In(3), equation="i,i"),
    "'i.j' must hold only letters": node("Einsum", In(2, 2), equation="i.j"),
    "'ijk' does not suit the input [2,2]": node("Einsum", In(2, 2), equation="ijk"),
    "'ii' must name axes of the inputs": node("Einsum", In(2), equation="i->ii"),
    "are not square": node("Det", In(2, 3)),
    "a fixed size of at most 64": node("Det", In("N", "N")),
    "[1,4,5,8] is no multiple of 3": node("Attention", HEADS, *[In(1, 3, 5, 8)] * 2, opset=23),
    "'K' are [1,4,5,7]": node("Attention", HEADS, In(1, 4, 5, 7), HEADS, opset=23),
    "'q_num_heads' is missing": node("Attention", *[In(1, 5, 8)] * 3, opset=23),
    "both past_key and past_value": node("Attention", *[HEADS] * 3, None, HEADS, opset=23),
    "5 elements don't form pairs": node("RotaryEmbedding", In(1, 1, 1, 5), *[In(1, 1, 2)] * 2),
    "is no multiple of 3": node("GroupNormalization", IMAGE, In(4), In(4), num_groups=3),
    "size is 0": node("LRN", IMAGE, size=0),
    "p is 0": node("LpPool", IMAGE, kernel_shape=[2, 2], p=0),
    "does not hold the image's [3,3] blocks": node("Col2Im", In(1, 4, 8), ints(4, 4), ints(2, 2)),
    "'grid' is [1,2,2,3]": node("GridSample", IMAGE, In(1, 2, 2, 3)),
    "mode 'max' is not supported with": node("RoiAlign", *REGIONS, mode="max"),
    "is too large": node("RoiAlign", *REGIONS, sampling_ratio=2**24),
    "'offset' is [1,2,6,6]": node("DeformConv", IMAGE, In(1, 4, 2, 2), In(1, 2, 6, 6)),
    "must be 1 or 2": node("DFT", In(1, 8, 3)),
    "needs a real signal": node("DFT", In(1, 8, 2), onesided=1),
    "shorter than a frame of 9": node("STFT", In(1, 8, 1), np.array(1), In(9)),
    "the scale [3] does not suit axis 1": node("QuantizeLinear", IMAGE, In(3)),
    "does not have the shape of the scale": node("DequantizeLinear", BYTES, In(3), BYTES),
    "must be of 8-bit type": node("MatMulInteger", In(2, 2), BYTES),
    "float32 and int64 differ in width": node("BitCast", IMAGE, to=TensorProto.INT64, opset=26),
    "'direction' is missing": node("BitShift", BYTES, BYTES),
    "'target' is [1,6], which is not": node("NegativeLogLikelihoodLoss", IMAGE, indices(1, 6)),
}


@pytest.mark.parametrize("cause", BAD_NODES)
def test_bad_node(tools, cause):
    model = BAD_NODES[cause]
    message = tools.call("fusec-interpret", tools.save(model), status=1).stderr
    assert f"error: node 'n' ({model.graph.node[0].op_type}): " in message
    assert cause in message


PARENTS = [model for family in FAMILIES for model in family()]
COUNT = int(os.environ.get("FUSEC_MUTANTS", "100"))
SIZES = {"N": 2, "H": 7, "W": 6}
ODD_NUMBERS = [0, 1, 2, 3, -1, -2, 5, 2**62, -(2**63)]
TYPES = "FLOAT16 DOUBLE BOOL INT8 UINT8 INT32 INT64".split()


class Mutator:
    """Changes one thing about a one-node model."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.model = onnx.ModelProto()
        self.model.CopyFrom(PARENTS[seed % len(PARENTS)])
        self.graph, self.node = self.model.graph, self.model.graph.node[0]
        changes = [self.resize, self.resize, self.retype] * bool(self.graph.input)
        changes += [self.revalue] * bool(self.graph.initializer)
        self.pick([*changes, self.omit, self.reattribute, self.reattribute])()

    def pick(self, choices):
        return choices[int(self.rng.integers(len(choices)))]

    def resize(self):
        """One extent, or each that equals it, or the rank."""
        shapes = [value.type.tensor_type.shape.dim for value in self.graph.input]
        dims, kind = self.pick(shapes), self.pick(["one", "alike", "alike", "add", "drop"])
        if kind == "add" or not dims:
            dims.add(dim_value=1)
        elif kind == "drop":
            del dims[0]
        else:
            old, new = self.pick(dims), self.pick([0, 1, 1, 2, 3])
            alike = [dim for shape in shapes for dim in shape if dim == old]
            for dim in alike if kind == "alike" else [old]:
                dim.dim_value = new

    def retype(self):
        """Each input that has some type."""
        types = [value.type.tensor_type for value in self.graph.input]
        old, new = self.pick(types).elem_type, TensorProto.DataType.Value(self.pick(TYPES))
        for tensor in types:
            tensor.elem_type = new if tensor.elem_type == old else tensor.elem_type

    def revalue(self):
        tensor = self.pick(self.graph.initializer)
        values = numpy_helper.to_array(tensor).copy()
        values.flat[self.rng.integers(values.size)] = np.array(self.pick(ODD_NUMBERS)).astype(
            values.dtype
        )
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))

    def omit(self):
        self.node.input[int(self.rng.integers(len(self.node.input)))] = ""

    def reattribute(self):
        schema = onnx.defs.get_schema(self.node.op_type, self.model.opset_import[0].version)
        kinds = {name: int(value.type) for name, value in sorted(schema.attributes.items())}
        whole = [name for name in kinds if kinds[name] in (AttributeProto.INT, AttributeProto.INTS)]
        if not whole:
            return self.omit()
        name, number = self.pick(whole), self.pick(ODD_NUMBERS)
        value = number if kinds[name] == AttributeProto.INT else [number, self.pick([1, 2])]
        kept = [attribute for attribute in self.node.attribute if attribute.name != name]
        del self.node.attribute[:]
        return self.node.attribute.extend([*kept, helper.make_attribute(name, value)])


def outcome(run, subject, inputs):
    """The outputs, or None if the run is refused."""
    try:
        return run(subject, inputs)
    except AssertionError as error:
        if not str(error).startswith("exit status 1,"):
            raise
        return None


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(COUNT))
def test_a_mutant_is_refused_or_runs_as_interpreted(tools, seed):
    model = Mutator(seed * 7).model
    path, artifact = tools.save(model), tools.work_dir / "out"
    print(onnx.printer.to_text(model.graph))  # Shown on failure.
    command = [tools.bin_dir / "fusec", path, "-o", artifact]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        assert result.returncode == 1, result.stderr
        assert result.stderr.startswith(f"{path}: error: node 'n'")
        return
    inputs = draw_inputs(model, SIZES)
    actual, expected = outcome(tools.run, artifact, inputs), outcome(tools.interpret, path, inputs)
    if actual is None or expected is None:
        assert actual is expected
    else:
        has_halves = any(x.dtype == np.float16 for x in inputs)
        assert_close(actual, expected, 1e-2 if has_halves else 2e-4)
