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
# What Kokoro's vocoder reads besides the style: the spectrum of a tone at the voice's pitch, and
# the sentence's features.
CUT = ["/decoder/decoder/generator/STFT_output_0", "FEATURES"]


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
def test_kokoro_in_two_parts(tools):
    """The vocoder reads that spectrum's phase, which jumps by 2 pi at the least change. So the
    whole model's wave can't be compared, but each part's results can, on the same inputs."""
    extractor = Extractor(onnx.load(hub.download("kokoro")))
    front = tools.save(extractor.extract_model(["input_ids", "style", "speed"], CUT))
    back = tools.save(extractor.extract_model([*CUT, "style"], ["waveform"]))
    artifacts = {part: tools.compile(part) for part in (front, back)}

    def check(part, inputs):
        expected = run_onnxruntime(part, inputs)
        assert_close(tools.run(artifacts[part], inputs), expected, TOLERANCE)
        return expected

    for feed in sentences("kokoro"):
        check(back, [*check(front, list(feed.values())), feed["style"]])
