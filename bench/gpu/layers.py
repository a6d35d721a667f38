"""Single layers as models, and the tuning files that give them one schedule."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..models import ROOT
from .check.cases import Array

FUSEC = Path(os.environ.get("FUSEC_BIN", ROOT / "build/bin")) / "fusec"
PERIOD = 1021  # A prime, so that a wrong index is unlikely to find an equal weight.


def repeating(values: Array, shape: Sequence[int]) -> Array:
    """Weights like `values`, but periodic, so that they compress to nearly nothing."""
    period = values.ravel()[:PERIOD]
    return np.resize(period - period.mean(), shape).astype(np.float32)


@dataclass(frozen=True)
class Layer:
    """Conv, bias and PReLU, channels-last as they are inside a network."""

    side: int
    before: int
    after: int
    stride: int = 1
    taps: int = 3
    separable: bool = False
    """Whether it is a depthwise convolution and a 1x1 one."""

    @property
    def name(self) -> str:
        kind = "separable" if self.separable else f"{self.taps}x{self.taps}"
        return f"{self.side}x{self.side}-{self.before}to{self.after}-{kind}-stride{self.stride}"

    def shape(self, batch: int) -> tuple[int, int, int, int]:
        return batch, self.side, self.side, self.before

    def shrunk(self) -> "Layer":
        """One that the simulator runs quickly."""
        side, before = (self.side + 3) // 4, self.before if self.before < 64 else self.before // 8
        return Layer(side, before, max(self.after // 8, 8), self.stride, self.taps, self.separable)

    def model(self, batch: int | str, *, planar: bool = False) -> onnx.ModelProto:
        return model_of([self], batch, planar=planar)

    def tuning_key(self, batch: int | str, arch: str, precision: str) -> str:
        """As a tuning file names the convolution's kernel."""
        side, source = (
            (self.side - 1) // self.stride + 1,
            f"[{batch},{self.side},{self.side},{self.before}]",
        )
        inner, taps, stride = (
            (side, 1, 1) if self.separable else (self.side, self.taps, self.stride)
        )
        window = f" k{taps}s{stride}d1t1" * 2
        return (
            f"{arch} conv [{batch},{inner},{inner},{self.before}]"
            f" [{taps},{taps},{self.before},{self.after}]"
            f" to [{batch},{side},{side},{self.after}]{window}"
            + (f" {precision}" if precision != "f32" else "")
            + (f" of {source}" if self.separable else "")
        )


def model_of(
    layers: Sequence[Layer], batch: int | str, dtype: str = "float32", *, planar: bool = False
) -> onnx.ModelProto:
    """The layers side by side, each with an input and an output. `planar` inputs are NCHW."""
    rng = np.random.default_rng(0)
    graph = helper.make_graph([], "layers", [], [])
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def op(kind: str, *operands: str | Array, **attributes: object) -> str:
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"c{len(graph.initializer)}")
            if not isinstance(operand, str):
                graph.initializer.append(numpy_helper.from_array(operand.astype(dtype), names[-1]))
        result = f"t{len(graph.node)}"
        graph.node.append(
            helper.make_node(kind, names, [result], result, None, None, None, **attributes)
        )
        return result

    def conv(x: str, shape: tuple[int, int, int, int], stride: int, group: int = 1) -> str:
        weights = repeating(rng.normal(0, np.prod(shape[1:]) ** -0.5, PERIOD), shape)
        window = {"pads": [shape[2] // 2] * 4, "strides": [stride] * 2, "group": group}
        x = op("Conv", x, weights, rng.normal(0, 0.1, shape[0]), **window)
        return op("PRelu", x, rng.uniform(0.1, 0.4, (shape[0], 1, 1)))

    for layer in layers:
        x, (_, *image) = f"x{len(graph.input)}", layer.shape(1)
        dims = [batch, *(image[::-1] if planar else image)]
        graph.input.append(helper.make_tensor_value_info(x, element, dims))
        x = x if planar else op("Transpose", x, perm=[0, 3, 1, 2])
        taps, stride = layer.taps, layer.stride
        if layer.separable:
            x, taps, stride = conv(x, (layer.before, 1, taps, taps), stride, layer.before), 1, 1
        x = op(
            "Transpose", conv(x, (layer.after, layer.before, taps, taps), stride), perm=[0, 2, 3, 1]
        )
        graph.output.append(helper.make_tensor_value_info(x, element, None))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def tuning_file(
    folder: Path, keys: Sequence[str], algorithm: str, rows: int, columns: int, fill: int
) -> Path:
    schedule = {"algorithm": algorithm, "rows": rows, "columns": columns, "band": fill}
    path = folder / "tuning.json"
    path.write_text(json.dumps({"fusec_tuning": 1, "schedules": dict.fromkeys(keys, schedule)}))
    return path
