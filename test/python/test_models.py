"""Whole networks: the entries of bench/models.toml, but for the voices, and two detectors."""

import re

import numpy as np
import onnx
import pytest

import hub
from bench.models import ZOO, load_models
from helpers import assert_close, assert_same_bits, run_onnxruntime

pytestmark = pytest.mark.slow


def assert_prelus_are_fused(path, kernels):
    nodes = onnx.load(path, load_external_data=False).graph.node
    prelus = {node.name for node in nodes if node.op_type == "PRelu"}
    fused = set()
    for kernel in kernels:
        if names := re.findall(r"\bPRelu '([^']*)'", kernel.line):
            assert kernel.anchor in ("conv", "matmul"), kernel.line
            fused.update(names)
    assert prelus
    assert fused == prelus


def with_nudged_scales(path, rng):
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.name.endswith("_scale"):
            scale = onnx.numpy_helper.to_array(tensor)
            nudged = np.nextafter(scale, scale * rng.choice(np.float32([0, 2])))
            tensor.CopyFrom(onnx.numpy_helper.from_array(nudged, tensor.name))
    return model


def assert_as_close_as_the_reference_to_itself(outputs, path, inputs):
    """The largest error of a chaotic network is luck, but the root of its squares is steady."""
    rng = np.random.default_rng(0)
    others = [run_onnxruntime(with_nudged_scales(path, rng), inputs) for _ in range(4)]
    for got, want, *moved in zip(outputs, run_onnxruntime(path, inputs), *others, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert np.linalg.norm(got - want) <= 1.5 * max(np.linalg.norm(x - want) for x in moved)


def shape_flags(inputs):
    return [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in inputs.items() if x.ndim]


@pytest.mark.parametrize(
    "model",
    [each for each in load_models() if each.suite != "speech"],
    ids=lambda model: model.name,
)
def test_every_listed_shape(tools, model):
    """One artifact serves them all, unless the entry says `specialize`."""
    if reason := model.why_unavailable():
        pytest.skip(reason)
    if model.hub:
        hub.download(model.name)
    compiled = None
    for shapes in model.shapes:
        named = model.draw_inputs(shapes)
        if model.specialize or not compiled:
            compiled = tools.explain(model.path, *(shape_flags(named) if model.specialize else []))
        (artifact, kernels), inputs = compiled, list(named.values())
        outputs = tools.run(artifact, inputs, threads=1)
        if model.chaotic:
            assert_as_close_as_the_reference_to_itself(outputs, model.path, inputs)
            tools.call("fusec", model.path, "--verify")  # This finds a fault in a few values.
        else:
            assert_close(outputs, run_onnxruntime(model.path, inputs), model.tolerance)
        assert_same_bits(tools.run(artifact, inputs, threads=3), outputs)
    if model.suite == "prelu":
        assert_prelus_are_fused(model.path, kernels)


@pytest.mark.parametrize("name", ["mask_rcnn", "keypoint_rcnn"])
def test_a_detector_with_its_post_processing(tools, name):
    """One artifact finds several things in one picture, and none in one of another size."""
    path = ZOO / f"{name}.onnx"
    if not path.exists():
        pytest.skip(f"not in build/zoo; test/generators/export_zoo.py exports {name}")
    artifact, counts = tools.compile(path), []
    for suffix in (".npz", ".empty.npz"):
        inputs = [np.load(path.with_suffix(suffix))["image"]]
        outputs = tools.run(artifact, inputs, threads=1)
        assert_close(outputs, run_onnxruntime(path, inputs))
        assert_same_bits(tools.run(artifact, inputs, threads=3), outputs)
        counts.append(len(outputs[0]))
    assert counts[0] >= 3
    assert counts[1] == 0
