"""Writes upscaler_rgb.onnx, which is upscaler.onnx for RGB pictures from 0 to 1.

The eye sees little detail in colour, so the network enlarges only the luma, and each channel's
difference from the luma is interpolated.
"""

from pathlib import Path

import onnx

HERE = Path(__file__).resolve().parent

# upscaler.onnx makes `enlarged` of `luma`, both from -1 to 1.
AROUND = """
upscaler (float[batch, 3, height, width] small) => (float[batch, 3, ?, ?] large)
<
    float[1, 3, 1, 1] bt601 = {0.299, 0.587, 0.114},
    float[4] scales = {1, 1, 3, 3},
    float half = {0.5}
>
{
    grey = Conv(small, bt601)
    centred = Sub(grey, half)
    luma = Div(centred, half)

    tint = Sub(small, centred)
    large_tint = Resize<mode = "linear">(tint, , scales)
    large_centred = Mul(enlarged, half)
    large = Add(large_centred, large_tint)
}
"""


def add_colour(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = onnx.parser.parse_graph(AROUND)
    nodes = list(graph.node)
    middle = [node.output[0] for node in nodes].index("luma") + 1
    del graph.node[:]
    graph.node.extend([*nodes[:middle], *model.graph.node, *nodes[middle:]])
    graph.initializer.extend(model.graph.initializer)
    return onnx.helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=model.ir_version
    )


if __name__ == "__main__":
    onnx.save(add_colour(onnx.load(HERE / "upscaler.onnx")), HERE / "upscaler_rgb.onnx")
