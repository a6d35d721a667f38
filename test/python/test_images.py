"""--image, against converting in NumPy around ONNX Runtime.

A random test's number fixes its formats and sizes. FUSEC_RANDOM_IMAGES sets how many there are.
"""

import ctypes
import json
import mmap
import os
import re
from dataclasses import dataclass

import numpy as np
import pytest
from onnx import numpy_helper

import fusec
from bench.engines.wasm import NodeModel
from bench.results import WASM
from flow_cases import parse
from helpers import ROOT, assert_close, assert_same_bits, assert_within_a_step, run_onnxruntime
from test_quantized_networks import stack
from test_wasm import compile_wasm

BYTES = {"gray": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}


@dataclass
class Image:
    """An --image, and what it means in NumPy. `axis` is that of the floats' channels."""

    name: str
    pixels: str
    model: str = "rgb"
    mean: tuple = (0,)
    std: tuple = (255,)
    channels: int = 3
    axis: int = 1

    @property
    def flag(self):
        mean, std = (":".join(map(str, each)) for each in (self.mean, self.std))
        return f"--image={self.name}={self.pixels},model={self.model},mean={mean},std={std}"

    def decode(self, image):
        rgb = image[..., [self.pixels.index(c) if image.shape[3] > 1 else 0 for c in "rgb"]]
        floats = (rgb - np.float32(self.mean)) / np.float32(self.std)
        floats = floats[..., ["rgb".index(c) for c in self.model[: self.channels]]]
        return np.ascontiguousarray(np.moveaxis(floats, 3, self.axis))

    def encode(self, floats):
        floats = np.moveaxis(floats, self.axis, 3).astype(np.float32)
        rgb = floats[..., [self.model.index(c) % self.channels for c in "rgb"]]
        levels = np.nan_to_num(rgb * np.float32(self.std) + np.float32(self.mean))
        rgba = np.concatenate([levels, np.full_like(levels[..., :1], 255)], 3)
        order = ["rgba".index(c) for c in self.pixels.replace("gray", "r")]
        return np.rint(rgba[..., order].clip(0, 255)).astype(np.uint8)


def network(body, channels="3,3", nhwc=False, element="float", **weights):
    """A model from x to y, with random `weights` of those shapes."""
    first, last = channels.split(",")
    shape = f"N,H,W,{first}" if nhwc else f"N,{first},H,W"
    model = parse(f"g ({element}[{shape}] x) => (y) {{ {body} }}")
    random = np.random.default_rng(0)
    for name, dims in weights.items():
        values = random.normal(size=dims) / np.sqrt(np.prod(dims[1:]))
        dtype = np.float32 if element == "float" else element
        model.graph.initializer.append(numpy_helper.from_array(values.astype(dtype), name))
    return model, int(first), int(last), 3 if nhwc else 1


SAME = "<pads = [1, 1, 1, 1]>"
TWICE = "s = Constant <value = float[4] {1, 1, 2, 2}> ()"
TWO_LAYERS = f"a = Conv {SAME} (x, u)  b = Relu(a)  y = Conv {SAME} (b, v)"
NETWORKS = {
    "layers": network(TWO_LAYERS, u=(16, 3, 3, 3), v=(3, 16, 3, 3)),
    "gray": network(TWO_LAYERS, "1,1", u=(16, 1, 3, 3), v=(1, 16, 3, 3)),
    "mask": network("a = Conv(x, u)  y = Sigmoid(a)", "3,1", u=(1, 3, 1, 1)),
    "pointwise": network("a = Conv(x, u)  y = Conv(a, v)", u=(20, 3, 1, 1), v=(3, 20, 1, 1)),
    "strided": network(
        f"a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, u)  b = Conv {SAME} (a, v)"
        "  y = ConvTranspose <strides = [2, 2]> (b, w)",
        u=(8, 3, 3, 3),
        v=(8, 8, 3, 3),
        w=(8, 3, 3, 3),
    ),
    "residual": network(
        f"a = Conv {SAME} (x, u)  b = Conv {SAME} (a, v)  y = Sub(x, b)",
        u=(8, 3, 3, 3),
        v=(3, 8, 3, 3),
    ),
    "shuffle": network(
        f"""a = Conv {SAME} (x, u)  b = DepthToSpace <blocksize = 2, mode = "CRD"> (a)  {TWICE}
        c = Resize <mode = "nearest", coordinate_transformation_mode = "asymmetric",
            nearest_mode = "floor"> (x, "", s)  y = Add(b, c)""",
        u=(12, 3, 3, 3),
    ),
    "bilinear": network(f'{TWICE}  y = Resize <mode = "linear"> (x, "", s)'),
    "blur": network(f"y = Conv {SAME} (x, u)", "1,1", u=(1, 1, 3, 3)),
    "pool": network("y = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)"),
    "map": network("y = Mul(x, u)", u=(3, 1, 1)),
    "identity": network("y = Identity(x)"),
    "pad": network("p = Constant <value = int64[8] {0, 0, 1, 2, 0, 0, 0, 3}> ()  y = Pad(x, p)"),
    "mirror": network(
        """a = Constant <value = int64[2] {-1, -1}> ()
        b = Constant <value = int64[2] {-9, -999}> ()
        c = Constant <value = int64[2] {1, 3}> ()  d = Slice(x, a, b, c, a)  y = Conv(d, u)""",
        u=(3, 3, 1, 1),
    ),
    "mean": network("a = GlobalAveragePool(x)  y = Sub(x, a)"),
    "concat": network(
        f"a = Conv {SAME} (x, u)  b = Concat <axis = 1> (a, x)  y = Conv(b, v)",
        u=(5, 3, 3, 3),
        v=(3, 8, 1, 1),
    ),
    "nhwc": network(
        f"""a = Transpose <perm = [0, 3, 1, 2]> (x)  b = Conv {SAME} (a, u)
        c = Transpose <perm = [0, 2, 3, 1]> (b)  y = Add(c, x)""",
        nhwc=True,
        u=(3, 3, 3, 3),
    ),
    "nhwc_map": network("y = Mul(x, x)", nhwc=True),
    # A copy converts for these.
    "matmul": network("y = MatMul(x, u)", nhwc=True, u=(3, 3)),
    "scan": network("a = Constant <value = int64 {3}> ()  y = CumSum(x, a)"),
    "flat": network("a = Flatten(x)  b = Softmax(a)  s = Shape(x)  y = Reshape(b, s)"),
}
COPIES = {"matmul": 1, "scan": 2, "flat": 2}
COUNT = int(os.environ.get("FUSEC_RANDOM_IMAGES", len(NETWORKS)))
FLAGS = [[], ["--cpu=x86-64"], ["--turn-bytes=1000"], ["--cpu=x86-64-v3"], ["--small"]]
if os.uname().machine != "x86_64":
    FLAGS = [flags for flags in FLAGS if "x86" not in "".join(flags)]


class Case:
    """A network between two random formats."""

    def __init__(self, name, seed):
        self.random = np.random.default_rng(seed)
        self.model, first, last, axis = NETWORKS[name]
        self.x = self._draw_image("x", list(BYTES) if first == 3 else ["gray"], first, axis)
        self.y = self._draw_image("y", list(BYTES)[last == 3 :], last, axis)
        self.flags = [self.x.flag, self.y.flag]

    def _draw_image(self, name, formats, channels, axis):
        levels = [((0,), (255,)), ((127.5,), (127.5,)), ((123.675, 116, 90), (58.395, 64, 77))]
        mean, std = levels[self.random.integers(3 if channels == 3 else 2)]
        pixels, model = self.random.choice(formats), self.random.choice(["rgb", "bgr"])
        return Image(name, str(pixels), str(model), mean, std, channels, axis)

    def draw(self, *shape):
        """An input, and the output that it should give."""
        image = self.random.integers(0, 256, (*shape, BYTES[self.x.pixels]), np.uint8)
        return image, self.y.encode(run_onnxruntime(self.model, [self.x.decode(image)])[0])


def fenced(image, at_end):
    """A copy with a pitch, whose every row touches a page that may be neither read nor written."""
    count, height, width, channels = image.shape
    page, pitch = mmap.PAGESIZE, 2 * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, count * height * pitch + page), np.uint8)
    protect = ctypes.CDLL(None).mprotect
    for fence in range(0, memory.size, pitch):
        assert protect(ctypes.c_void_p(memory.ctypes.data + fence), ctypes.c_size_t(page), 0) == 0
    start = pitch - width * channels if at_end else page
    copy = np.ndarray(image.shape, np.uint8, memory, start, (height * pitch, pitch, channels, 1))
    copy[...] = image
    return copy


def cropped(image):
    """A frame whose pitch is no multiple of a pixel, and a copy of `image` inside it."""
    count, height, width, channels = image.shape
    pitch = (width + 2) * channels + 1
    frame = np.full(count * height * pitch + 1, 77, np.uint8)
    copy = np.ndarray(image.shape, np.uint8, frame, 1, (height * pitch, pitch, channels, 1))
    copy[...] = image
    return frame, copy


def plan(tools, model, *flags):
    text = tools.call("fusec", tools.save(model), "--explain=json", *flags).stdout
    return json.loads(text)["variants"][0]


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_formats(tools, seed):
    name = list(NETWORKS)[seed % len(NETWORKS)]
    case, flags = Case(name, seed), FLAGS[seed % len(FLAGS)]
    print(name, *case.flags, *flags)  # Shown on failure.
    artifact, kernels = tools.explain(case.model, *case.flags, *flags)
    assert len(kernels) <= len(plan(tools, case.model, *flags)["kernels"]) + COPIES.get(name, 0)

    one, several = (fusec.InferenceSession(artifact, threads=count) for count in (1, 3))
    for shape in [(1, 1, 1), (2, 5, 16), (1, 23, case.random.integers(17, 70)), (2, 3, 7)]:
        image, expected = case.draw(*shape)
        [dense] = one.run(None, {"x": image})
        assert_within_a_step([dense], [expected])
        for at_end in (False, True):
            place = fenced(~dense, at_end)
            several.run(None, {"x": fenced(image, at_end)}, out=[place])
            np.testing.assert_array_equal(place, dense)
        frame, place = cropped(~dense)
        one.run(None, {"x": cropped(image)[1]}, out=[place])
        np.testing.assert_array_equal(frame, cropped(dense)[0])


@pytest.mark.parametrize("name", ["layers", "mask", "shuffle", "pool", "nhwc", "mean"])
def test_simulated_gpu(tools, name):
    case = Case(name, len(name))
    image, expected = case.draw(2, 5, 9)
    artifact = tools.compile(case.model, *case.flags, "--target=cuda", "--arch=sm_80")
    assert_within_a_step(tools.simulate(artifact, [image]), [expected])


@pytest.mark.parametrize("name", ["layers", "shuffle"])
def test_webassembly(tools, name):
    case = Case(name, 1)
    image, expected = case.draw(2, 5, 19)
    module = compile_wasm(tools, case.model, *case.flags)
    for cpu in WASM:
        assert_within_a_step(NodeModel(module, cpu, [image])(), [expected])


@pytest.mark.parametrize("flag", ["--reference", "--no-fuse", "--precision=f16"])
def test_other_pipelines(tools, flag):
    case = Case("residual", 2)
    image, expected = case.draw(1, 9, 21)
    [actual] = tools.run(tools.compile(case.model, *case.flags, flag, "--verify"), [image])
    # Not even half precision, for which floats need a copy, leaves a conversion on its own.
    assert (
        "--image"
        not in tools.call("fusec", tools.save(case.model), *case.flags, flag, "--explain").stdout
    )
    assert np.abs(actual.astype(int) - expected).max() <= 1


def test_half_precision_model(tools):
    model, *_ = network(TWO_LAYERS, element="float16", u=(8, 3, 3, 3), v=(3, 8, 3, 3))
    x, y = Image("x", "bgr"), Image("y", "rgba")
    image = np.random.default_rng(0).integers(0, 256, (1, 6, 19, 3), np.uint8)
    [floats] = tools.interpret(model, [x.decode(image).astype(np.float16)])
    actual = tools.run(tools.compile(model, x.flag, y.flag), [image])
    assert_within_a_step(actual, [y.encode(floats)])


def test_a_quantized_model_meets_the_same_ties(tools):
    """Each of these pixels lies half way between two steps."""
    model = parse("""g (float[1,3,H,W] x) => (y)
        <float s = {0.00784313725}, int8 z = {0}> { y = QuantizeLinear(x, s, z) }""")
    x = Image("x", "rgb", mean=(127.5,), std=(127.5,))
    image = np.arange(768).astype(np.uint8).reshape(1, 8, 32, 3)
    artifact, kernels = tools.explain(model, x.flag)
    assert len(kernels) == 1
    assert_same_bits(tools.run(artifact, [image]), run_onnxruntime(model, [x.decode(image)]))


def test_a_quantized_network(tools):
    model = stack(2, channels=3)
    x, y = Image("x0", "bgra"), Image(model.graph.output[0].name, "bgr", mean=(60,), std=(100,))
    image = np.random.default_rng(0).integers(0, 256, (1, 20, 20, 4), np.uint8)
    (floats, before), (pixels, after) = tools.explain(model), tools.explain(model, x.flag, y.flag)
    assert after == before
    [expected] = tools.run(floats, [x.decode(image)])
    assert_within_a_step(tools.run(pixels, [image]), [y.encode(expected)])


def test_rounding_and_saturation(tools):
    values = [np.nan, -np.inf, -1e30, -0.6, 0.5, 1.5, 2.5, 254.5, 255.6, 1e30, np.inf]
    levels = [0, 0, 0, 0, 0, 2, 2, 254, 255, 255, 255]
    artifact = tools.compile(NETWORKS["identity"][0], "--image=y=rgb,std=1")
    [image] = tools.run(artifact, [np.tile(np.float32(values), (1, 3, 1, 1))])
    assert image[0, 0].T.tolist() == [levels] * 3


def test_several_images_beside_floats_and_sizes_from_the_data(tools):
    model = parse("""g (float[1,3,H,W] b, float[1] gain, float[1,1,H,W] a) => (y, floats, found) {
        sum = Add(a, b)  y = Mul(sum, gain)  floats = Neg(y)  found = NonZero(a) }""")
    a, b, y = Image("a", "gray", channels=1), Image("b", "bgra"), Image("y", "bgr")
    random, gain = np.random.default_rng(0), np.float32([0.4])
    gray, colour = (random.integers(0, 256, (1, 6, 21, c), np.uint8) for c in (1, 4))
    planes, *others = run_onnxruntime(model, [b.decode(colour), gain, a.decode(gray)])
    session = fusec.InferenceSession(tools.compile(model, a.flag, b.flag, y.flag))
    feed = {"a": cropped(gray)[1], "b": fenced(colour, True), "gain": gain}
    assert_close(session.run(["floats", "found"], feed), others)
    place = fenced(colour[..., :3], False)
    session.run(["y"], feed, out=[place])
    assert_within_a_step([place], [y.encode(planes)])


def test_the_kernels_and_their_group_stay(tools):
    model = ROOT / "examples/upscale/upscaler.onnx"
    flags = ["--image=luma=gray", "--image=enlarged=gray"]
    floats, pixels = (tools.call("fusec", model, "--explain", *f).stdout for f in ([], flags))
    assert "advance together" in pixels and pixels == floats


def test_header_and_format(tools):
    model = parse('g (float[1,3,4,5] "a,b=c") => (y) { y = Relu("a,b=c") }')
    artifact = tools.compile(model, "--image=a,b=c=bgra,std=2")
    header = (artifact / "model.h").read_text()
    assert 'INPUT_0_TYPE "uint8[1,4,5,4]"' in header and 'INPUT_0_FORMAT "bgra"' in header
    assert "OUTPUT_0_FORMAT" not in header
    assert b"fusec\0\0\0\2\0\0\0fusec_artifact_" in (artifact / "libmodel.so").read_bytes()


@pytest.mark.parametrize(
    "shape, flag, message",
    [
        ("float[1,3,4,4]", "z=rgb", "'z' is neither an input nor an output\n.*'x'.*'y'"),
        ("uint8[1,3,4,4]", "x=rgb", "input 'x' is uint8.*only floats"),
        ("float[3,4,4]", "x=rgb", r"not \[N,C,H,W\] or \[N,H,W,C\]"),
        ("float[1,C,4,4]", "y=rgb", "output 'y'.*\n  help: --dim"),
        ("float[1,3,4,1]", "x=rgb", "axis 1 or axis 3"),
        ("float[1,1,4,4]", "x=bgr", "one channel can't take bgr"),
        ("float[1,3,4,4]", "y=gray", "three channels don't fit gray"),
        ("float[1,1,4,4]", "y=rgb,mean=1:2:3", "only one mean"),
    ],
)
def test_not_such_an_image(tools, shape, flag, message):
    model = tools.save(parse(f"g ({shape} x) => (y) {{ y = Identity(x) }}"))
    assert re.search(
        message, tools.call("fusec", model, "--explain", "--image", flag, status=1).stderr
    )


def test_a_size_from_the_data_is_refused(tools):
    model = parse("g (float[1,3,4,W] x, bool[W] c) => (y) { y = Compress <axis = 3> (x, c) }")
    result = tools.call("fusec", tools.save(model), "--explain", "--image=y=rgb", status=1)
    assert "can't depend on the data" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "x",
        "=rgb",
        "x=yuv",
        "x=rgb,",
        "x=rgb,gamma=2",
        "x=rgb,model=gbr",
        "x=rgb,std=0",
        "x=rgb,mean=",
        "x=rgb,mean=1:2",
        "x=rgb,mean=nan",
        "x=rgb,std=1:a:3",
    ],
)
def test_bad_usage(tools, text):
    result = tools.call("fusec", "m.onnx", "--explain", "--image", text, status=2)
    assert "--image needs NAME=FORMAT" in result.stderr
