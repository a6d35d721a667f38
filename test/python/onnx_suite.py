"""ONNX's backend tests, and exactly which of them fusec does not pass."""

import re
from pathlib import Path

import onnx

DATA = Path(onnx.__file__).parent / "backend/test/data"
CASES = {path.parent.name: path.parent for path in sorted(DATA.glob("*/*/model.onnx"))}

# From a pattern for the names of tests to one for the error that refuses them.
REFUSALS = {
    # Types.
    r"cast.*(FLOAT8|FLOAT4|INT4|INT2)": r"type (float8|float4|u?int[24])",
    r"(de)?quantizelinear_.*(e4m3|e5m2|float4|int4|int2)": r"type (float8|float4|u?int[24])",
    r"equal_string": "type string",
    r"string_|strnorm|regex_": "String|RegexFullMatch",
    r"identity_(opt|sequence)": "not a tensor",
    r"sequence_|split_to_sequence|if_seq|loop1[36]_seq": "Sequence",
    r"optional_|if_opt": "Optional",
    # Training and random numbers.
    r"batchnorm_.*training_mode|training_dropout(_default)?(_mask)?$": "training mode",
    r"adagrad|adam|(nesterov_)?momentum|gradient_": r"ai\.onnx\.preview\.training",
    r"bernoulli": "Bernoulli|RandomUniformLike",
    # The rest.
    r"ai_onnx_ml_": r"ai\.onnx\.ml",
    r"image_decoder_": "ImageDecoder",
    r"maxunpool_export_with_output_shape": "indices are ambiguous",
}

# These expect values that contradict the standard; docs/operators.md says how.
DISPUTED = [
    "test_dft_inverse",
    "test_dft_inverse_opset19",
    "test_qlinearmatmul_2D_int8_float16",
    "test_qlinearmatmul_2D_int8_float32",
    "test_qlinearmatmul_3D_int8_float16",
    "test_qlinearmatmul_3D_int8_float32",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
]


def cause_of_refusal(name):
    """A pattern for the error, or None if the test's model compiles."""
    for names, cause in REFUSALS.items():
        if re.match(f"test_({names})", name):
            return cause
    return None
