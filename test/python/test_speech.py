"""Piper and Kokoro, two published voices: one artifact each, with no flags, for any sentence."""

import numpy as np
import onnx
import pytest
from onnx.utils import Extractor

import hub
from bench.models import load_suite
from helpers import assert_close, assert_same_bits, run_onnxruntime

pytestmark = pytest.mark.slow

VOICES = {model.name: model for model in load_suite("speech")}
TOLERANCE = 1e-2
PITCH = "/decoder/decoder/Unsqueeze_output_0"
FEATURES = "/decoder/decoder/decode.3/Div_4_output_0"
SPECTRUM = "/decoder/decoder/generator/STFT_output_0"
# What each part of Kokoro takes and gives.
PARTS = [
    (["input_ids", "style", "speed"], [PITCH, FEATURES]),
    ([PITCH], [SPECTRUM]),
    ([SPECTRUM, FEATURES, "style"], ["waveform"]),
]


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


def test_kokoro_speaks_for_as_long(tools):
    path = hub.download("kokoro")
    artifact = tools.compile(path)
    for feed in sentences("kokoro"):
        (wave,) = tools.run(artifact, feed.values())
        assert wave.shape == run_onnxruntime(path, feed.values())[0].shape
        assert np.isfinite(wave).all()


def test_kokoro_part_by_part(tools):
    """The model sums its pitch into a tone, and its vocoder reads the phase of that tone's STFT,
    which jumps at the least change. So here the whole model also gives the tensors between its
    parts, and ONNX Runtime runs each part on those.
    """
    model, cuts = onnx.load(hub.download("kokoro")), [PITCH, FEATURES, SPECTRUM]
    extractor = Extractor(model)
    parts = [tools.save(extractor.extract_model(*part)) for part in PARTS]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in cuts)
    artifact = tools.compile(model)
    for feed in sentences("kokoro"):
        ours = feed | dict(
            zip(["waveform", *cuts], tools.run(artifact, feed.values()), strict=True)
        )
        for part, (takes, gives) in zip(parts, PARTS, strict=True):
            expected = run_onnxruntime(part, [ours[name] for name in takes])
            assert_close([ours[name] for name in gives], expected, TOLERANCE)
