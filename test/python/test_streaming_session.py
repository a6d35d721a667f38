"""Images, state, cancel and progress in InferenceSession."""

import copy
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusec
from flow_cases import normal, parse
from foreign import Foreign
from helpers import ROOT, TIMEOUT_SECONDS, assert_same_bits
from test_cuda_runtime import start  # noqa: F401 (a fixture)
from test_recompiling import compiles  # noqa: F401 (a fixture)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Inverts red, keeps green, and halves blue.
TINT = """g (float[N,3,H,W] x) => (float[N,3,H,W] y)
    <float[3,1,1] scale = {-1, 1, 0.5}, float[3,1,1] offset = {1, 0, 0}> {
    scaled = Mul(x, scale)  y = Add(scaled, offset) }"""
# An `at` over 1 fails the run, and a large `n` keeps it going.
ECHO = """g (float[N,2] x, float[N,2] h, int64[1] at, int64 n) => (y, float[N,2] next) {
    sum = Add(x, h)  next = Tanh(sum)  picked = Gather <axis = 1> (next, at)
    y = Loop(n, "", picked) <body = b (int64 i, bool go, float[N,1] old) => (on, new) {
        on = Identity(go)  new = Sin(old) }> }"""
ENDLESS = 2**62


def open_session(graph, **options):
    return fusec.InferenceSession(parse(graph).SerializeToString(), **options)


def pixels(*shape):
    """Even numbers, whose halves need no rounding."""
    return np.random.default_rng(shape).integers(0, 128, shape, np.uint8) * 2


def tinted(rgb):
    return np.stack([255 - rgb[..., 0], rgb[..., 1], rgb[..., 2] // 2], -1)


def chunk(step, rows=1, at=0, n=1):
    return {"x": normal(step + 1, rows, 2)[-1], "at": [at], "n": n}


@pytest.fixture(scope="module")
def tint():
    return open_session(TINT, images={"x": "rgb", "y": "rgb"})


@pytest.fixture(scope="module")
def by_hand():
    return open_session(ECHO)


@pytest.fixture
def echo():
    return open_session(ECHO, state={"h": "next"})


def assert_goes_on(session, by_hand, first, stop, rows=1):
    """`session` has had the chunks before `first`."""
    h = np.zeros((rows, 2), np.float32)
    for step in range(stop):
        y, h = by_hand.run(None, chunk(step, rows) | {"h": h})
        if step >= first:
            assert_same_bits(session.run(None, chunk(step, rows)), [y])


def test_a_format_says_what_the_model_sees():
    inward = fusec.ImageFormat("bgra", model="bgr", mean=(1, 2, np.float32(3)), std=0.5)
    session = open_session(TINT, images={"x": inward})
    assert session.get_inputs() == [fusec.NodeArg("x", "tensor(uint8)", ["N", "H", "W", 4], "bgra")]
    assert session.get_outputs() == [fusec.NodeArg("y", "tensor(float)", ["N", 3, "H", "W"])]
    (y,) = session.run(None, {"x": np.uint8([[[[10, 20, 30, 40]]]])})
    np.testing.assert_array_equal(y.ravel(), [1 - 2 * (10 - 3), 2 * (20 - 2), 30 - 1])
    with pytest.raises(fusec.CompileError, match="yuv"):
        open_session(TINT, images={"x": "yuv"})


VIEWS = {
    "dense": np.s_[:],
    "crop": np.s_[1:, 3:190, 5:180],
    "columns of a batch": np.s_[:, :, 7:],
    "every other row": np.s_[:1, ::2],
    "one row of each": np.s_[:, 4:5, 1:],
    "one column": np.s_[:1, :, 9:10],
    "nothing": np.s_[:, 5:5, 1:],
}


@pytest.mark.parametrize("lend", [np.asarray, Foreign])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_crop_is_read_and_written_in_place(tint, view, lend):
    frame, canvas = pixels(2, 200, 200, 3), np.ones((2, 200, 200, 3), np.uint8)
    expected = canvas.copy()
    expected[view] = tinted(frame[view])
    feed, out = {"x": lend(frame[view])}, [lend(canvas[view])]
    tracemalloc.start()
    tint.run(None, feed, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(canvas, expected)
    assert peak < 30_000  # A copy of the first four takes at least twice that.
    wide = pixels(1, 2, 300, 3)  # No pitch outlasts its run.
    np.testing.assert_array_equal(tint.run(None, {"x": wide})[0], tinted(wide))


@pytest.mark.parametrize("lend", [np.asarray, Foreign])
def test_other_strides_are_copied_in_and_refused_out(tint, lend):
    frame = pixels(2, 6, 8, 3)
    repeated = np.lib.stride_tricks.as_strided(frame, (1, 4, 8, 3), (0, 0, 3, 1))
    others = [frame[:, 1:], frame[:, ::-1], frame[:, :, ::2], frame[..., ::-1], repeated]
    for view in [*others, frame.swapaxes(1, 2), pixels(1, 2, 2, 4)[..., :3]]:
        np.testing.assert_array_equal(tint.run(None, {"x": lend(view)})[0], tinted(view))
        with pytest.raises(fusec.InputError, match="C-contiguous, or a crop"):
            tint.run(None, {"x": view.copy()}, out=[lend(view)])


def test_a_binding_takes_crops(tint):
    frame, canvas, binding = pixels(1, 5, 9, 3), np.zeros((1, 6, 7, 3), np.uint8), tint.io_binding()
    binding.bind_cpu_input("x", frame[:, 1:, 5:])
    binding.bind_ortvalue_output("y", fusec.OrtValue.from_dlpack(canvas[:, 2:, :4]))
    tint.run_with_iobinding(binding)
    np.testing.assert_array_equal(canvas[:, 2:, :4], tinted(frame[:, 1:, 5:]))


def test_an_image_stays_one_in_each_compile(compiles):  # noqa: F811
    """The filters' shape must be fixed, so this compiles only when it runs."""
    graph = "g (float[1,3,H,W] x, float[1,3,K,1] w) => (float[1,1,A,B] y) { y = Conv(x, w) }"
    session = open_session(graph, images={"x": "rgba", "y": "gray"})
    assert session.get_inputs()[0].shape == [1, "H", "W", 4]
    assert session.get_outputs() == [fusec.NodeArg("y", "tensor(uint8)", [1, "A", "B", 1], "gray")]
    crop, green = pixels(1, 5, 9, 4)[:, 1:, 2:], np.float32([0, 1, 0]).reshape(1, 3, 1, 1)
    np.testing.assert_array_equal(session.run(None, {"x": crop, "w": green})[0], crop[..., 1:2])
    assert len(compiles) == 2


@pytest.mark.parametrize(("axes", "pixel_format"), [("N,H,W,3", "bgra"), ("N,3,H,W", "gray")])
def test_another_compile_knows_the_models_channels(compiles, axes, pixel_format):  # noqa: F811
    graph = f"g (float[{axes}] x, float[W] other) => (y, z) {{ y = Abs(x)  z = Neg(other) }}"
    session = open_session(graph, images={"x": f"{pixel_format},model=bgr", "y": "bgr,model=bgr"})
    x = pixels(1, 5, 6, session.get_inputs()[0].shape[3])
    y, _ = session.run(None, {"x": x, "other": [1]})
    np.testing.assert_array_equal(y, np.broadcast_to(x[..., :3], (1, 5, 6, 3)))
    assert len(compiles) == 2
    with pytest.raises(fusec.CompileError, match="can fix C"):
        open_session(graph.replace("3", "C"), images={"x": pixel_format})


def test_images_of_one_name_have_one_pitch():
    session = open_session("g (float[1,3,H,W] x) => (x) {}", images={"x": "rgb"})
    frame = pixels(1, 5, 6, 3)
    with pytest.raises(fusec.InputError, match="named 'x' need the same pitch"):
        session.run(None, {"x": frame[:, :, 1:]})
    np.testing.assert_array_equal(session.run(None, {"x": frame})[0], frame)


def test_a_compiled_folder_has_its_own_images_and_state(tools, by_hand):
    session = fusec.InferenceSession(folder := tools.compile(parse(ECHO), "--state=h=next"))
    assert [each.name for each in session.get_inputs()] == ["x", "at", "n"]
    assert [each.name for each in session.get_outputs()] == ["y"]
    assert session.get_states() == [fusec.NodeArg("h", "tensor(float)", ["N", 2])]
    assert_goes_on(session, by_hand, 0, 50)
    with pytest.raises(fusec.InputError, match="'h' is state"):
        session.run(None, chunk(0) | {"h": normal(1, 2)})
    for options in ({"state": {"h": "next"}}, {"images": {"x": "rgb"}}):
        with pytest.raises(ValueError, match="already compiled"):
            fusec.InferenceSession(folder, **options)


def test_state_is_reset_saved_and_restored(echo, by_hand):
    fresh = echo.save_state()
    assert_goes_on(echo, by_hand, 0, 3)
    saved = echo.save_state()
    with pytest.raises(fusec.InputError, match=r"state 'h'.*reset"):
        echo.run(None, chunk(0, rows=2))
    for damaged in (b"", saved[:-1]):
        with pytest.raises(fusec.InputError, match="saved state"):
            echo.restore_state(damaged)
    with pytest.raises(fusec.Error, match="Gather"):
        echo.run(None, chunk(3, at=2))
    assert_goes_on(echo, by_hand, 3, 5)
    echo.reset_state()
    assert_goes_on(echo, by_hand, 0, 2, rows=2)
    echo.restore_state(saved)
    assert_goes_on(echo, by_hand, 3, 5)
    echo.restore_state(fresh)
    assert_goes_on(echo, by_hand, 0, 2, rows=3)
    with pytest.raises(fusec.Error, match="has no state"):
        by_hand.reset_state()


def test_a_pickle_or_a_copy_is_a_stream_of_its_own(echo, by_hand):
    assert_goes_on(echo, by_hand, 0, 3)
    for session in (pickle.loads(pickle.dumps(echo)), copy.copy(echo), echo):
        assert_goes_on(session, by_hand, 3, 5)


def test_state_follows_the_runs_to_another_compile(compiles):  # noqa: F811
    graph = """g (float[N,T,2] x, float[N,2] h) => (y, next) <int64[1] time = {1}> {
        sum = ReduceSum <keepdims = 0> (x, time)  next = Add(h, sum)
        rows = Squeeze(x)  y = Add(rows, next) }"""
    session, total = open_session(graph, state={"h": "next"}), 0
    for length in (2, 1, 2, 1, 1, 2):
        total += length
        (y,) = session.run(None, {"x": np.ones((2, length, 2), np.float32)})
        assert (y == total + 1).all()
    assert len(compiles) == 2
    with pytest.raises(fusec.InputError, match="state 'h'"):
        session.run(None, {"x": np.ones((3, 1, 2), np.float32)})
    (y,) = copy.copy(session).run(None, {"x": np.zeros((2, 2, 2), np.float32)})
    assert (y == total).all()


def test_terminate_stops_the_runs_that_have_those_options(by_hand):
    options, others = fusec.RunOptions(), fusec.RunOptions()
    endless = chunk(0, n=ENDLESS) | {"h": normal(1, 2)}
    calls = [threading.Semaphore(0) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        *stopped, spared = (
            pool.submit(by_hand.run, None, endless, each, progress=lambda _, c=called: c.release())
            for each, called in zip([options, options, others], calls, strict=True)
        )
        try:
            assert all(called.acquire(timeout=TIMEOUT_SECONDS) for called in calls)
            options.terminate = True
            for run in stopped:
                with pytest.raises(fusec.CancelledError, match=r"stopped.*terminate"):
                    run.result(TIMEOUT_SECONDS)
            while calls[2].acquire(blocking=False):
                pass
            assert calls[2].acquire(timeout=TIMEOUT_SECONDS)
            assert not spared.done()
        finally:
            options.terminate = others.terminate = True

    short = endless | {"n": 3}
    with pytest.raises(fusec.CancelledError, match="did not start"):
        by_hand.run(None, short, options)
    options.terminate = False
    assert_same_bits(by_hand.run(None, short, options), by_hand.run(None, short))


def test_a_stream_has_one_user_and_outlives_a_stopped_run(echo, by_hand):
    assert_goes_on(echo, by_hand, 0, 2)
    options, is_running = fusec.RunOptions(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        feed = chunk(9, n=ENDLESS)
        run = pool.submit(echo.run, None, feed, options, progress=lambda _: is_running.set())
        try:
            assert is_running.wait(TIMEOUT_SECONDS)
            for use in (lambda: echo.run(None, chunk(2)), echo.reset_state, echo.save_state):
                with pytest.raises(fusec.Error, match="one stream"):
                    use()
        finally:
            options.terminate = True
    assert isinstance(run.exception(), fusec.CancelledError)
    assert_goes_on(echo, by_hand, 2, 4)


@pytest.mark.parametrize("n", [1, ENDLESS], ids=["at the end", "midway"])
def test_an_exception_from_progress_stops_the_run(echo, by_hand, n):
    assert_goes_on(echo, by_hand, 0, 2)
    with pytest.raises(ZeroDivisionError):
        echo.run(None, chunk(9, n=n), progress=lambda _: 1 / 0)
    assert_goes_on(echo, by_hand, 2, 4)


def test_progress_rises_to_one(by_hand):
    fractions = []
    by_hand.run(None, chunk(0, n=2_000_000) | {"h": normal(1, 2)}, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] <= fractions[-2] < fractions[-1] == 1
    with pytest.raises(TypeError, match="not a function"):
        by_hand.run(None, {}, progress=[])


PROLOGUE = f"""
import sys
sys.path.insert(0, {str(ROOT / "test/python")!r})
from test_streaming_session import *
by_hand, echo = open_session(ECHO), open_session(ECHO, state={{"h": "next"}})
assert_goes_on(echo, by_hand, 0, 2)
"""
INTERRUPTED = """
def ask_for_a_signal(*_):
    print("running", flush=True)

def interrupt(handler):
    signal.signal(signal.SIGINT, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)  # Only the run takes that much processor time.
    try:
        echo.run(None, chunk(9, n=ENDLESS))
    except BaseException as error:
        print(repr(error), flush=True)
    assert signal.getsignal(signal.SIGINT) is handler

signal.signal(signal.SIGVTALRM, ask_for_a_signal)
interrupt(signal.default_int_handler)
interrupt(lambda *_: sys.exit("mine"))
assert_goes_on(echo, by_hand, 2, 4)
"""


def test_ctrl_c_stops_an_endless_loop():
    command = [sys.executable, "-c", PROLOGUE + INTERRUPTED]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(TIMEOUT_SECONDS, child.kill)
        watchdog.start()
        try:
            for outcome in ("KeyboardInterrupt()", "SystemExit('mine')"):
                assert child.stdout.readline() == "running\n"
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == f"{outcome}\n"
            assert child.wait() == 0
        finally:
            watchdog.cancel()
            child.kill()


ON_THE_CARD = """
options = fusec.RunOptions()
def terminate(_):
    options.terminate = True
with pytest.raises(fusec.CancelledError):
    echo.run(None, chunk(9, n=ENDLESS), options, progress=terminate)
assert_goes_on(echo, by_hand, 2, 4)

saved = echo.save_state()
assert echo.placement.device == "cuda:0"
echo.set_providers(["CPUExecutionProvider"])
assert (echo.placement.device, echo.save_state()) == ("cpu", saved)

frame, canvas = pixels(1, 5, 9, 3), np.ones((1, 6, 7, 3), np.uint8)
expected = canvas.copy()
expected[:, 2:, :4] = tinted(frame[:, 1:, 5:])
tint = open_session(TINT, images={"x": "rgb", "y": "rgb"})
tint.run(None, {"x": frame[:, 1:, 5:]}, out=[canvas[:, 2:, :4]])
np.testing.assert_array_equal(canvas, expected)
"""


def test_on_the_simulated_gpu(start):  # noqa: F811
    start(sys.executable, "-c", PROLOGUE + ON_THE_CARD, FUSEC_DEVICE="cuda", PTXSIM_DEVICES="80")


def test_a_place_that_misfits_a_late_output_keeps_the_state():
    model = parse("""
        g (float[4] x, float[1] h) => (int64[1,?] y, float[1] next) <float[1] one = {1}> {
            y = NonZero(x)
            next = Add(h, one)
        }""")
    session = fusec.InferenceSession(model.SerializeToString(), state={"h": "next"})
    feed = {"x": np.float32([1, 0, 1, 0])}
    session.run(None, feed, out=[np.zeros((1, 2), np.int64)])
    before = session.save_state()
    with pytest.raises(fusec.InputError, match="has shape"):
        session.run(None, feed, out=[np.zeros((1, 4), np.int64)])
    assert session.save_state() == before
