"""ONNX's backend tests, and exactly which of them fusec does not pass."""

import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from helpers import read_tensors


class Case(NamedTuple):
    kind: str
    model: onnx.ModelProto
    inputs: list
    outputs: list


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def load_cases():
    """All but the nine whole networks, which are unpacked into the user's home folder."""
    # The node tests are computed as they are loaded, and some overflow on purpose.
    with warnings.catch_warnings(action="ignore"):
        nodes = load_model_tests(kind="node")
    for test in nodes:
        inputs, outputs = (list(map(as_array, values)) for values in test.data_sets[0])
        yield test.name, Case("Node", test.model, inputs, outputs)
    for test in load_model_tests(kind="simple"):
        folder = Path(test.model_dir)
        tensors = (read_tensors(folder, kind) for kind in ("input", "output"))
        yield test.name, Case("Model", onnx.load(folder / "model.onnx"), *tensors)


CASES = dict(sorted(load_cases()))

# From a pattern for the names of tests to one for the error that refuses them.
REFUSALS = {
    # Types.
    r"cast.*(FLOAT8|FLOAT4|INT4|INT2)": r"type (float8|float4|u?int[24])",
    r"(de)?quantizelinear_.*(e4m3|e5m2|float4|int4|int2)": r"type (float8|float4|u?int[24])",
    r"equal_string": "type string",
    r"string_|strnorm|regex_": "String|RegexFullMatch",
    r"identity_(opt|sequence)": "not a tensor",
    r"sequence_map_(?!.*_expanded)": "operator: SequenceMap",
    r"sequence_(insert|map)|loop13_seq": "sequences are not supported as the model's inputs",
    r"split_to_sequence|if_seq": "output 0 is a sequence",
    r"optional_|if_opt|loop16_seq": "Optional",
    # Training.
    r"batchnorm_.*training_mode": "training mode",
    r"adagrad|adam|(nesterov_)?momentum|gradient_": r"ai\.onnx\.preview\.training",
    # The rest.
    r"ai_onnx_ml_": r"ai\.onnx\.ml",
    r"image_decoder_": "ImageDecoder",
    r"flexattention(?!.*_expanded)": r"ai\.onnx\.preview\.FlexAttention",
    r"linear_attention(?!.*_expanded)": "operator: LinearAttention",
    r"(un)?pack_(?!.*expanded)": "operator: (Unpack|Pack)",
    r"dequantizepacked": "operator: DequantizePacked",
}

# These expect values that their own graph does not give; docs/operators.md says how.
DISPUTES = [
    "dft_inverse(_opset19)?",
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "logsoftmax_small_log_probability_.*_expanded(_ver18)?",
    "attention_4d_causal_fp16_expanded",
    "bernoulli.*",
    "training_dropout(_default)?(_mask)?",
]
DISPUTED = [name for name in CASES if re.fullmatch(f"test_({'|'.join(DISPUTES)})", name)]


def cause_of_refusal(name):
    """A pattern for the error, or None if the test's model compiles."""
    for names, cause in REFUSALS.items():
        if re.match(f"test_({names})", name):
            return cause
    return None
