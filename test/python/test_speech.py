"""Piper and Kokoro, two published voices: one artifact each, with no flags, for any sentence."""

import numpy as np
import onnx
import pytest
from onnx.utils import Extractor

import hub
from bench.models import load_suite
from helpers import GraphBuilder, assert_close, assert_same_bits, run_onnxruntime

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


def cut(tools, name, parts):
    """Those parts of a Kokoro, and a function that gives the tensors around them, by name."""
    model, cuts = onnx.load(hub.download(name)), [PITCH, FEATURES, SPECTRUM]
    extractor = Extractor(model)
    files = [tools.save(extractor.extract_model(*part)) for part in parts]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in cuts)
    artifact = tools.compile(model)

    def speak(feed):
        outputs = tools.run(artifact, feed.values())
        return feed | dict(zip(["waveform", *cuts], outputs, strict=True))

    return files, speak


def test_kokoro_part_by_part(tools):
    """The model sums its pitch into a tone, and its vocoder reads the phase of that tone's STFT,
    which jumps at the least change. So here the whole model also gives the tensors between its
    parts, and ONNX Runtime runs each part on those.
    """
    parts, speak = cut(tools, "kokoro", PARTS)
    for feed in sentences("kokoro"):
        ours = speak(feed)
        for part, (takes, gives) in zip(parts, PARTS, strict=True):
            expected = run_onnxruntime(part, [ours[name] for name in takes])
            assert_close([ours[name] for name in gives], expected, TOLERANCE)


def test_quantized_kokoro_is_as_loud(tools):
    """One value that rounds the other way changes the pitch and the length, so ONNX Runtime goes
    on from ours. The rounding of its own STFT adds crackles, more on some processors than on
    others, so from the pitch on it gives only an upper bound.
    """
    parts = [([first, FEATURES, "style"], ["waveform"]) for first in (PITCH, SPECTRUM)]
    files, speak = cut(tools, "kokoro int8", parts)
    ours = speak(sentences("kokoro")[0])
    from_pitch, from_spectrum = (
        run_onnxruntime(file, [ours[name] for name in takes])[0].std()
        for file, (takes, _) in zip(files, parts, strict=True)
    )
    assert ours["waveform"].std() == pytest.approx(from_spectrum, rel=0.1)
    assert ours["waveform"].std() <= 1.25 * from_pitch


def test_a_real_frequency_s_phase_is_pytorch_s(tools):
    """Its exported atan2 gives pi, rather than -pi, only for an imaginary part above 0."""
    g = GraphBuilder()
    signal = np.random.default_rng(0).standard_normal((1, 400, 1), np.float32)
    step, length = (g.constant(count, np.int64) for count in (5, 20))
    model = g.model(g.op("STFT", g.input(signal.shape), step, "", length))
    (spectrum,) = tools.run(tools.compile(model), [signal])
    real, imaginary = np.moveaxis(spectrum[:, :, [0, 10]], -1, 0)
    np.testing.assert_array_equal(imaginary > 0, real < 0)
    assert np.abs(imaginary).max() < 1e-14
