"""What the tests of branches, loops and data-dependent sizes share."""

import numpy as np
import onnx
import onnx.parser

from helpers import assert_close, run_onnxruntime
from onnx_cases import runner


def parse(graph, opset=19):
    """A model from a graph in ONNX's text syntax."""
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]>\n{graph}')


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def check(tools, engine, model, *runs):
    """Compiles once, and compares with ONNX Runtime on each list of inputs."""
    run = runner(tools, engine, model)
    for values in runs:
        inputs = [np.asarray(value) for value in values]
        assert_close(run(inputs), run_onnxruntime(model, inputs))


def refusal(tools, model):
    """What the compiler says about a model that it must refuse."""
    return tools.call("fusec", tools.save(model), "--emit=graph", status=1).stderr
