"""Quantizes an entry of models.toml as users do, with ONNX Runtime's own tool.

`python -m bench.quantize NAME FILE` writes it. `Model.path` does so for a file that is missing.
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.version_converter
import onnxruntime
from onnxruntime import quantization as q

from bench.models import Inputs, Model, load_model

# By form: the format, the activations' type, and whether weights have a scale for each channel.
FORMS = {
    "qdq": (q.QuantFormat.QDQ, q.QuantType.QInt8, True),
    "qdq-u8": (q.QuantFormat.QDQ, q.QuantType.QUInt8, False),
    "operator": (q.QuantFormat.QOperator, q.QuantType.QUInt8, True),
}
PER_CHANNEL_OPSET = 13


class Samples:
    """What the tool calibrates on: the timed inputs, and the same reversed."""

    def __init__(self, model: Model) -> None:
        inputs = model.draw_inputs(model.shapes[0])
        self._samples = iter([inputs, {name: np.flip(x).copy() for name, x in inputs.items()}])

    def get_next(self) -> Inputs | None:
        return next(self._samples, None)


def quantize(model: Model, target: Path) -> None:
    source, (layout, activations, per_channel) = model.source, FORMS[model.quantize[1]]
    proto = onnx.load(source.path)
    if next(o.version for o in proto.opset_import if not o.domain) < PER_CHANNEL_OPSET:
        proto = onnx.version_converter.convert_version(proto, PER_CHANNEL_OPSET)
    target.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, so that it is renamed into place whole.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        converted, prepared, quantized = (Path(folder, f"{step}.onnx") for step in range(3))
        onnx.save(proto, converted)
        q.quant_pre_process(converted, prepared, skip_symbolic_shape=True)
        q.quantize_static(
            prepared,
            quantized,
            Samples(source),
            quant_format=layout,
            per_channel=per_channel,
            activation_type=activations,
            weight_type=q.QuantType.QInt8,
        )
        quantized.replace(target)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: python -m bench.quantize NAME FILE")
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    quantize(load_model(sys.argv[1]), Path(sys.argv[2]))
