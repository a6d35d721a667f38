"""What the importer's tests share: one-node models, and the two ways to run a model."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

from helpers import GraphBuilder

ENGINES = [
    "interpreted",
    pytest.param("compiled", marks=pytest.mark.slow),
    pytest.param("simulated", marks=pytest.mark.slow),
]


def runner(tools, engine, model):
    """A function from a list of inputs to the model's outputs."""
    if engine == "interpreted":
        path = tools.save(model)
        return lambda inputs: tools.interpret(path, inputs)
    if engine == "simulated":
        kernels = tools.compile(model, "--target=cuda", "--arch=sm_80")
        return lambda inputs: tools.simulate(kernels, inputs)
    artifact = tools.compile(model)
    return lambda inputs: tools.run(artifact, inputs)


class In:
    """A graph input of a one-node model. Strings in its shape are symbols.

    `between` bounds the values that `draw_inputs` gives it; the upper bound is left out.
    """

    def __init__(self, *shape, dtype=np.float32, between=None):
        self.shape, self.dtype, self.between = shape, dtype, between


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def weights(*shape, low=-1):
    return np.random.default_rng(shape).uniform(low, 1, shape).astype(np.float32)


def node(op_type, *inputs, opset=19, outputs=1, **attributes):
    """A model of one node, named `n`. An input is an In, a constant array, or None."""
    g = GraphBuilder(opset)

    def add(value):
        if isinstance(value, In):
            name = g.input(value.shape, value.dtype)
            g.graph.input[-1].doc_string = json.dumps(value.between)
            return name
        return "" if value is None else g.constant(value, value.dtype)

    results = [f"y{index}" for index in range(outputs)]
    names = [add(value) for value in inputs]
    g.graph.node.append(helper.make_node(op_type, names, results, "n", **attributes))
    return g.model(*results)


def draw_inputs(model, sizes):
    """Seeded values for the model's inputs, with `sizes` for its symbols.

    An integer without bounds is never 0.
    """
    rng = np.random.default_rng(0)
    inputs = []
    for value in model.graph.input:
        kind = value.type.tensor_type
        shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in kind.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
        if between := json.loads(value.doc_string or "null"):
            draw = rng.integers if dtype.kind in "iu" else rng.uniform
            inputs.append(np.asarray(draw(*between, shape)).astype(dtype))
        elif dtype.kind in "iu":
            signs = rng.choice([-1, 1], shape)
            inputs.append(np.asarray(rng.integers(1, 100, shape) * signs).astype(dtype))
        else:
            values = np.asarray(rng.uniform(-3, 3, shape))
            inputs.append(np.asarray(values > 0) if dtype.kind == "b" else values.astype(dtype))
    return inputs


def with_sizes(model, sizes):
    """A copy whose inputs have fixed shapes."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    for value in fixed.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_value = sizes[dim.dim_param]
    return fixed
