"""Crops, state, cancel and progress from C and C++, on compiled models; and examples/listen."""

import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from helpers import ROOT, GraphBuilder
from test_embedding import build_example, prefix, run  # noqa: F401 (a fixture)
from test_robustness import stress  # noqa: F401 (a fixture)

HEADER = '<ir_version: 8, opset_import: ["": 17]>'
RATE, OVERLAP, STEP = 16000, 64, 512


def counting_loop():
    """Counts to its input, with a condition that only the run can know."""
    return onnx.parser.parse_model(f"""{HEADER}
        count (int64 trips) => (float y) <float zero = {{0}}, bool yes = {{1}}> {{
            y = Loop(trips, yes, zero) <body = step (int64 i, bool c, float x) => (bool d, float z)
                <float one = {{1}}> {{
                    z = Add(x, one)
                    d = Greater(z, zero)
                }}>
        }}""")


def loudness():
    """Has silero_vad's inputs and outputs, and hears speech in anything loud, or lately loud."""
    return onnx.parser.parse_model(f"""{HEADER}
        loudness (float[N, samples] input, float[2, N, 128] state, int64 sr)
            => (float[N, 1] output, float[2, N, 128] stateN)
        <float half = {{0.5}}, float gain = {{3}}> {{
            size = Abs(input)
            level = ReduceMean<axes = [1]>(size)
            both = Add(state, level)
            stateN = Mul(both, half)
            mean = ReduceMean<axes = [0, 2], keepdims = 0>(stateN)
            column = Flatten<axis = 1>(mean)
            scaled = Mul(column, gain)
            output = Tanh(scaled)
        }}""")


def shared(name):
    if not (folder := os.environ.get("FUSEC_MODELS")):
        pytest.skip("it needs the models in FUSEC_MODELS")
    return Path(folder).resolve() / f"{name}.onnx"


@pytest.fixture(params=["cpu", "cuda"])
def target(request, bin_dir, monkeypatch):
    """The flag that compiles for a CPU, or for the simulated GPU."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(bin_dir.parent / "lib/ptxsim"))
    return f"--target={request.param}"


def zeros(*shape):
    return np.zeros(shape, np.float32)


# --- State

STEADY = "1000 frames gave the same bits, with 0 allocations after the first\n"


def compare_streams(tools, stress, model, inputs, states, *flags):  # noqa: F811
    plain = tools.compile(model, *flags)
    stateful = tools.compile(model, *flags, *(f"--state={pair}" for pair in states))
    held = {pair.split("=")[0] for pair in states}
    given = [value for name, value in inputs.items() if name not in held]
    return stress("stream", [(plain, inputs.values()), (stateful, given)])


def test_a_small_stream_matches_feeding_the_state_by_hand(tools, stress, target):  # noqa: F811
    inputs = {"input": zeros(2, 9), "state": zeros(2, 2, 128), "sr": np.int64(RATE)}
    report = compare_streams(tools, stress, loudness(), inputs, ["state=stateN"], target)
    # The simulator itself allocates.
    assert report.startswith(STEADY if target.endswith("cpu") else "1000 frames")


def test_state_beside_a_size_that_depends_on_data(tools, stress, target):  # noqa: F811
    g = GraphBuilder()
    x, old = g.input([7]), g.input([7])
    new = g.op("Add", x, old)
    model = g.model(g.op("NonZero", g.op("Relu", new)), new)
    inputs = {x: zeros(7), old: zeros(7)}
    report = compare_streams(tools, stress, model, inputs, [f"{old}={new}"], target)
    assert report.startswith("1000 frames")


def test_silero_vad_matches_feeding_the_state_by_hand(tools, stress):  # noqa: F811
    inputs = {"input": zeros(2, 576), "state": zeros(2, 2, 128), "sr": np.int64(RATE)}
    flags = ["--shape=input=N,576", "--shape=state=2,N,128"]
    model = shared("silero_vad")
    assert compare_streams(tools, stress, model, inputs, ["state=stateN"], *flags) == STEADY


@pytest.mark.slow
def test_gtcrn_matches_feeding_the_state_by_hand(tools, stress):  # noqa: F811
    model = shared("gtcrn")
    inputs = {
        value.name: zeros(*(dim.dim_value for dim in value.type.tensor_type.shape.dim))
        for value in onnx.load(model).graph.input
    }
    states = [f"{name}={name}_out" for name in inputs if name != "mix"]
    assert compare_streams(tools, stress, model, inputs, states) == STEADY


# --- Crops


@pytest.mark.parametrize("has_blocks", [False, True], ids=["arena", "blocks"])
@pytest.mark.parametrize("layout", ["rgb", "bgra"])
def test_a_crop_touches_only_its_rows(tools, stress, target, layout, has_blocks):  # noqa: F811
    g, rng = GraphBuilder(), np.random.default_rng(0)
    x = g.input(["N", 3, "H", "W"])
    y = g.op("Conv", x, g.constant(rng.random((12, 3, 3, 3)) / 14), pads=[1] * 4)
    y = g.op("DepthToSpace", y, blocksize=2)
    model = g.model(y, *([g.op("NonZero", x)] if has_blocks else []))
    artifact = tools.compile(model, target, f"--image={x}={layout}", f"--image={y}={layout}")
    pixels = rng.integers(256, size=(2, 5, 21, len(layout)), dtype=np.uint8)
    device = target.removeprefix("--target=")
    assert stress("crops", [(artifact, [pixels])]).startswith(f"the crops match on {device}")


# --- Cancel and progress


def test_a_large_frame_reports_evenly_and_stops_when_told(tools, stress):  # noqa: F811
    artifact = tools.compile(ROOT / "examples/upscale/upscaler.onnx")
    frame = np.random.default_rng(0).random((1, 1, 720, 1280), np.float32)
    fractions = np.float64(stress("cancel", [(artifact, [frame])]).split())
    assert fractions[0] == 0
    assert fractions[-2] <= 0.5 < fractions[-1]
    assert 0 <= np.diff(fractions).min() <= np.diff(fractions).max() < 0.1


def test_an_endless_loop_stops_when_told(tools, stress, target):  # noqa: F811
    artifact = tools.compile(counting_loop(), target)
    fractions = np.float64(stress("endless", [(artifact, [np.int64(7)])]).split())
    assert len(fractions) == 5
    assert fractions.tolist() == sorted(fractions)
    assert fractions[-1] < 1


# --- examples/listen


def recording():
    """Two bursts of gliding vowels in silence, as 16-bit samples from -1 to 1."""
    time = np.arange(4 * RATE + 100) / RATE
    pitch = 130 + 30 * np.sin(5 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    formants = [550 + 200 * np.sin(19 * time), 1500 + 500 * np.sin(13 * time), 2600]
    voice = sum(
        np.sin(k * phase) / k**0.5 / (1 + ((k * pitch - formant) / 90) ** 2)
        for k in range(1, 30)
        for formant in formants
    )
    voice *= ((time > 0.5) & (time < 1.5) | (time > 3)) * (1.6 + np.sin(25 * time))
    return np.round(voice / np.abs(voice).max() * 30000) / 32768


def wav(samples, kind="<i2", rate=RATE, is_extensible=False, extra=b""):
    """`samples` has a column for each channel."""

    def chunk(name, body):
        return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)

    kind, channels = np.dtype(kind), samples.shape[1]
    tag, bits, block = 3 if kind.kind == "f" else 1, 8 * kind.itemsize, channels * kind.itemsize
    layout = struct.pack(
        "<HHIIHH", 0xFFFE if is_extensible else tag, channels, rate, rate * block, block, bits
    )
    if is_extensible:
        layout += struct.pack("<HHII", 22, bits, 3, tag) + bytes.fromhex("00001000800000aa00389b71")
    data = (samples * (1 if tag == 3 else 2 ** (bits - 1))).astype(kind).tobytes()
    other = chunk(b"JUNK", extra) if extra else b""
    return chunk(b"RIFF", b"WAVE" + other + chunk(b"fmt ", layout) + chunk(b"data", data) + other)


def find_speech(model, samples):
    """As listen.c does, with ONNX Runtime and the state fed by hand."""
    session, state = onnxruntime.InferenceSession(model), zeros(2, 1, 128)
    padded = np.pad(np.float32(samples), (OVERLAP, STEP))
    stretches, is_open = [], False
    for start in range(0, len(samples), STEP):
        window, end = padded[None, start : start + OVERLAP + STEP], min(start + STEP, len(samples))
        heard, state = session.run(None, {"input": window, "state": state, "sr": np.array(RATE)})
        if not is_open and heard >= 0.5:
            stretches.append([start, end, 0])
            is_open = True
        if is_open and heard >= 0.35:
            stretches[-1][1:] = end, max(stretches[-1][2], heard.item())
        is_open = is_open and end - stretches[-1][1] < RATE / 10
    return np.float64(stretches) / [RATE, RATE, 1]


@pytest.mark.parametrize("name", ["loudness", "silero_vad"])
def test_listen_finds_speech_in_any_wav(tools, prefix, tmp_path, name):  # noqa: F811
    if not Path("/usr/include/sndfile.h").exists():
        pytest.skip("the example needs libsndfile, which scripts/build installs on Debian")
    model = tools.save(loudness()) if name == "loudness" else shared(name)
    program = build_example("listen", tmp_path, prefix, f"-DLISTEN_MODEL={model}")

    def listen(contents, status=0):
        (tmp_path / "sound.wav").write_bytes(contents)
        return run(program, tmp_path / "sound.wav", status=status)

    mono = recording()[:, None]
    report, expected = listen(wav(mono)), find_speech(model, mono[:, 0])
    assert len(expected) >= 2
    np.testing.assert_allclose(np.loadtxt(report.splitlines()), expected, atol=1e-3)
    for contents in [
        wav(mono, extra=b"odd"),
        wav(mono * [2, 0], "<f4"),
        wav(mono * [1, 1], "<i4", is_extensible=True),
        wav(mono * [0, 2], "<f8", is_extensible=True),
    ]:
        assert listen(contents) == report
    assert subprocess.check_output([program, "-"], input=wav(mono)).decode() == report
    assert listen(wav(mono)[: 2 * 2 * RATE]) == listen(wav(mono[: 2 * RATE]))
    assert listen(wav(mono[:0])) == ""
    assert "it has 44100 samples a second" in listen(wav(mono, rate=44100), status=1)
    assert "sound.wav: Format not recognised" in listen(b"This is no recording.", status=1)
    assert "No such file" in run(program, tmp_path / "missing.wav", status=1)
