"""Piper and Kokoro, two published voices: one artifact each, with no flags, for any sentence."""

import numpy as np
import onnx
import pytest
from onnx.utils import Extractor

import hub
from bench.models import ZOO, load_suite
from helpers import assert_close, assert_same_bits, run_onnxruntime

pytestmark = pytest.mark.slow
needs_zoo = pytest.mark.skipif(
    not ZOO.is_dir(), reason="Kokoro takes minutes, so it runs only where there is a build/zoo"
)

VOICES = {model.name: model for model in load_suite("speech")}
TOLERANCE = 1e-2
# Where Kokoro is cut, with each tensor's shape.
PITCH = "/decoder/decoder/Unsqueeze_output_0"
FEATURES = "/decoder/decoder/decode.3/Div_4_output_0"
SPECTRUM = "/decoder/decoder/generator/STFT_output_0"
CUTS = {PITCH: [1, 1, "frames"], FEATURES: [1, 512, "frames"], SPECTRUM: [1, "hops", 11, 2]}


def sentences(name):
    return [VOICES[name].draw_inputs(shapes) for shapes in VOICES[name].shapes]


def test_piper(tools):
    path = hub.download("piper")
    artifact, lengths = tools.compile(path), set()
    for feed in sentences("piper"):
        inputs = [feed["input"], np.int64([feed["input"].shape[1]]), feed["scales"]]
        (wave,) = tools.run(artifact, inputs, threads=2)
        assert_close([wave], run_onnxruntime(path, inputs), TOLERANCE)
        lengths.add(wave.size)
    assert len(lengths) == 2

    inputs[2] = np.float32([0.667, 1, 0.8])  # Its usual noise.
    (noisy,) = tools.run(artifact, inputs, threads=1)
    assert_same_bits(tools.run(artifact, inputs, threads=3), [noisy])
    assert not np.array_equal(noisy, wave)
    assert 0.5 < noisy.std() / wave.std() < 2


@needs_zoo
def test_kokoro_speaks_as_long_and_as_loud(tools):
    path = hub.download("kokoro")
    artifact = tools.compile(path)
    for feed in sentences("kokoro"):
        (wave,) = tools.run(artifact, feed.values())
        (expected,) = run_onnxruntime(path, feed.values())
        assert wave.shape == expected.shape
        assert wave.std() == pytest.approx(expected.std(), rel=0.1)


@needs_zoo
def test_kokoro_in_parts(tools):
    """The model sums its pitch into a tone, and its vocoder reads the phase of that tone's STFT,
    which jumps at the least change. So only each part's results can be compared, on equal inputs.
    """
    model = onnx.load(hub.download("kokoro"))
    for value in model.graph.value_info:
        if value.name in CUTS:
            value.type.CopyFrom(
                onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, CUTS[value.name])
            )
    extractor, feeds = Extractor(model), sentences("kokoro")
    for takes, gives in [
        (["input_ids", "style", "speed"], [PITCH, FEATURES]),
        ([PITCH], [SPECTRUM]),
        ([SPECTRUM, FEATURES, "style"], ["waveform"]),
    ]:
        part = tools.save(extractor.extract_model(takes, gives))
        artifact = tools.compile(part)
        for feed in feeds:
            inputs = [feed[name] for name in takes]
            expected = run_onnxruntime(part, inputs)
            assert_close(tools.run(artifact, inputs), expected, TOLERANCE)
            feed.update(zip(gives, expected, strict=True))
