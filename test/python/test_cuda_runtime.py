"""Placement, as fusec-run and InferenceSession show it, under the simulated driver."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import TIMEOUT_SECONDS, GraphBuilder

# What the simulator is told, and what the runtime must then say.
NO_GPU = {
    "no driver": ({"driver": "empty"}, "no NVIDIA driver"),
    "missing function": ({"driver": "foreign"}, "driver is too old: it has no cu"),
    "old driver": ({"PTXSIM_DRIVER_VERSION": "11020"}, "too old: it offers CUDA 11.2"),
    "no card": ({"PTXSIM_DEVICES": ""}, "no such device: the NVIDIA driver sees 0 GPUs"),
    "old card": ({"PTXSIM_DEVICES": "70"}, "the card is too old"),
    "no JIT": ({"PTXSIM_FAIL": "cuModuleLoadDataEx:0:221"}, "cannot find its PTX compiler"),
    "old JIT": ({"PTXSIM_FAIL": "cuModuleLoadDataEx:0:222"}, "too old for the artifact's PTX"),
    "JIT off": ({"PTXSIM_FAIL": "cuModuleLoadDataEx:0:223"}, "PTX compiler is disabled"),
}


@pytest.fixture
def artifact(bin_dir):
    """test/runtime/affine.c, for sm_90, sm_75 and the CPU: y = 2 * x + bias."""
    return bin_dir.parent / "test/runtime/libcpu_and_cuda.so"


@pytest.fixture
def start(bin_dir, tmp_path):
    """Runs a command with the simulator, or a broken `driver`, in front of any real one."""

    def call(*command, status=0, driver=None, **variables):
        folder = tmp_path if driver else bin_dir.parent / "lib/ptxsim"
        if driver == "empty":
            (folder / "libcuda.so.1").touch()
        if driver == "foreign":
            shutil.copy(bin_dir.parent / "test/runtime/libforeign.so", folder / "libcuda.so.1")
        result = subprocess.run(
            list(map(str, command)),
            env=os.environ | variables | {"LD_LIBRARY_PATH": str(folder)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        assert result.returncode == status, result.stderr
        return result

    return call


@pytest.fixture
def run(start, bin_dir, artifact, tmp_path):
    """Calls fusec-run, checks any result, and returns its messages."""
    x, bias = np.arange(6, dtype=np.float32).reshape(2, 3), np.float32([[10], [20]])
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "bias.npy", bias)

    def call(flags, **settings):
        arguments = f"-i x.npy -i bias.npy --save . {flags}".split()
        result = start(bin_dir / "fusec-run", artifact, *arguments, **settings)
        if result.returncode == 0:
            np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), 2 * x + bias)
        return result.stderr

    return call


def test_auto_takes_the_gpu_and_can_say_so(run):
    assert run("") == ""
    assert "running on cuda:0 (" in run("-v")
    assert "running on cpu (" in run("-v --device cpu")


@pytest.mark.parametrize(("card", "variant"), [(0, 75), (1, 75), (2, 90), (3, 90)])
def test_a_card_gets_its_highest_variant(run, card, variant):
    message = run(f"-v --device cuda:{card}", PTXSIM_DEVICES="75,89,90,120")
    assert f"running on cuda:{card} (" in message
    assert f"sm_{variant} code): as requested" in message


@pytest.mark.parametrize("situation", NO_GPU)
def test_without_a_gpu_cuda_fails_and_auto_says_why(run, situation):
    settings, cause = NO_GPU[situation]
    message = run("--device cuda", status=1, **settings)
    assert "cannot use cuda:0: " in message
    assert cause in message
    message = run("--device auto", **settings)
    assert "running on cpu" in message
    assert cause in message
    assert run("--device cpu", **settings) == ""


def test_a_card_that_is_missing_or_full_is_an_error(run):
    assert "cannot use cuda:1: no such device" in run("--device cuda:1", status=1)
    assert "out of memory" in run("--device auto", status=1, PTXSIM_MEMORY="1")


SESSION = """
import sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import fusec

session = fusec.InferenceSession(sys.argv[1], device=sys.argv[2])

def check(rows):
    x, bias = np.full((rows, 3), rows, np.float32), np.ones((rows, 1), np.float32)
    feed = {arg.name: value for arg, value in zip(session.get_inputs(), (x, bias))}
    np.testing.assert_array_equal(session.run(None, feed)[0], 2 * x + bias)

with ThreadPoolExecutor(3) as pool:
    list(pool.map(check, [0, 1, 2, 5] * 6))
print(session.placement.device, session.placement.processor, session.placement.fell_back)
"""


@pytest.mark.parametrize("form", ["compiled", "onnx"])
def test_session_placement(start, tools, artifact, form):
    model = artifact
    if form == "onnx":
        graph = GraphBuilder()
        x, bias = graph.input(["rows", 3]), graph.input(["rows", 1])
        model = tools.save(graph.model(graph.op("Add", graph.op("Add", x, x), bias)))

    def session(device, **settings):
        return start(sys.executable, "-c", SESSION, model, device, **settings)

    assert session("auto", PTXSIM_DEVICES="90").stdout == "cuda:0 sm_90 False\n"
    assert session("cuda:1", PTXSIM_DEVICES="90,75").stdout == "cuda:1 sm_75 False\n"
    result = session("auto", PTXSIM_DEVICES="")
    assert result.stdout.split()[::2] == ["cpu", "True"]
    assert "RuntimeWarning: running on the CPU: no such device" in result.stderr
    for settings, cause in (NO_GPU[jit] for jit in ("no JIT", "old JIT", "JIT off")):
        result = session("auto", **settings)
        assert result.stdout.split()[::2] == ["cpu", "True"]
        assert re.search(f"RuntimeWarning: running on the CPU: .*{cause}", result.stderr)
    assert "NoDeviceError: cannot use cuda:1: no such device" in session("cuda:1", status=1).stderr
    assert "must be auto, cpu, cuda, cuda:N or reference" in session("gpu", status=1).stderr


def test_an_operator_falls_back_when_the_driver_cannot_compile(start):
    script = "from fusec import ops; print(ops.prelu([-2.0], 0.5, device='auto'))"
    settings, cause = NO_GPU["JIT off"]
    result = start(sys.executable, "-c", script, **settings)
    assert result.stdout == "[-1.]\n"
    assert cause in result.stderr


ON_THE_CARD = """
import sys
from ctypes import CDLL, byref, c_size_t, c_void_p
import numpy as np
import fusec
from foreign import Foreign

session = fusec.InferenceSession(sys.argv[1], device="cuda")
cuda, context, stream, memory = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p()
both = np.float32([[[1, 2], [3, 4]], [[0, 0], [0, 0]]])
host, size = c_void_p(both.ctypes.data), c_size_t(both.nbytes)
assert not (
    cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
    or cuda.cuCtxPushCurrent_v2(context)
    or cuda.cuStreamCreate(byref(stream), 0)
    or cuda.cuMemAlloc_v2(byref(memory), size)
    or cuda.cuMemcpyHtoDAsync_v2(memory, host, size, stream)
)
x, y = (Foreign(both[0], device_type=2, address=memory.value + offset) for offset in (0, 16))
session.run(["y"], {"x": x, "bias": [[10], [20]]}, out=[y], stream=stream.value)
assert not cuda.cuMemcpyDtoH_v2(host, memory, size)
print(both[1].tolist())
"""


def test_session_uses_dlpack_tensors_on_the_card(start, artifact):
    path = str(Path(__file__).parent)
    result = start(sys.executable, "-c", ON_THE_CARD, artifact, PYTHONPATH=path)
    assert result.stdout == "[[12.0, 14.0], [26.0, 28.0]]\n"


BOUND_ON_THE_CARD = """
print(fusec.get_available_providers(), fusec.get_device(), session.get_provider_options())
binding = session.io_binding()
binding.bind_input("x", "cuda", 0, np.float32, (2, 2), memory.value + 16)
binding.bind_ortvalue_input("bias", fusec.OrtValue.ortvalue_from_numpy(both[0, :, :1], "cuda"))
binding.bind_output("y", "cuda", 0, np.float32, (2, 2), memory.value)
session.run_with_iobinding(binding)
assert not cuda.cuMemcpyDtoH_v2(host, memory, size)
print(binding.get_outputs()[0].device_name(), both[0].tolist())
session.set_providers(["CPUExecutionProvider"])
print(session.get_providers())
"""


def test_an_io_binding_takes_addresses_on_the_card(start, artifact):
    script, path = ON_THE_CARD + BOUND_ON_THE_CARD, str(Path(__file__).parent)
    assert start(sys.executable, "-c", script, artifact, PYTHONPATH=path).stdout.splitlines()[
        1:
    ] == [
        "['CUDAExecutionProvider', 'CPUExecutionProvider'] GPU "
        "{'CUDAExecutionProvider': {'device_id': '0'}}",
        "cuda [[25.0, 29.0], [55.0, 59.0]]",
        "['CPUExecutionProvider']",
    ]


PRODUCER = """
import contextlib, sys, types
from ctypes import CDLL, byref, c_size_t, c_void_p
import numpy as np
import fusec
from foreign import Foreign

cuda = CDLL("libcuda.so.1")
assert not cuda.cuInit(0)

def create(function, *arguments):
    handle = c_void_p()
    assert not function(byref(handle), *arguments)
    return handle

assert not cuda.cuCtxPushCurrent_v2(create(cuda.cuDevicePrimaryCtxRetain, 0))
new_stream = lambda: create(cuda.cuStreamCreate, 1).value

class Unfinished(Foreign):
    '''On the card, with its elements still queued on a stream of its own.'''

    def __init__(self, values):
        array = np.float32(values)
        self.memory, self.stream = create(cuda.cuMemAlloc_v2, 256), c_void_p(new_stream())
        self.copy = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        assert not cuda.cuMemcpyHtoDAsync_v2(self.memory, *self.copy, self.stream)
        super().__init__(array, device_type=2, address=self.memory.value)

    def __dlpack__(self, stream=None):
        assert stream != 0, "the standard forbids it"
        event = create(cuda.cuEventCreate, 0)
        assert not cuda.cuEventRecord(event, self.stream)
        assert not cuda.cuStreamWaitEvent(c_void_p(stream or 1), event, 0)
        return super().__dlpack__()

    def tolist(self):
        assert not cuda.cuCtxSynchronize()
        assert not cuda.cuMemcpyDtoH_v2(self.copy[0], self.memory, self.copy[1])
        return self.array.tolist()

class Standard(Unfinished):
    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        return super().__dlpack__(stream)
"""

ORDERED_SESSION = """
class OnHost(Foreign):
    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)  # NumPy refuses any stream.

session = fusec.InferenceSession(sys.argv[1], device="cuda")
for kind in Standard, Unfinished:
    for stream in new_stream(), 0, 1, 2:
        x, y = kind([[1, 2], [3, 4]]), kind([[0, 0], [0, 0]])
        bias = OnHost(np.float32([[10], [20]]))
        session.run(["y"], {"x": x, "bias": bias}, out=[y], stream=stream)
        assert y.tolist() == [[12, 14], [26, 28]], (kind, stream, y.tolist())

class Refusing(Standard):
    def __dlpack__(self, stream=None, **_):
        if stream:
            raise BufferError("no streams here")
        return super().__dlpack__()

try:
    session.run(None, {"x": Refusing([[1]]), "bias": [[1]]}, stream=new_stream())
except fusec.InputError as error:
    print(error)
"""


def test_a_run_waits_for_the_producers_of_its_tensors(start, artifact):
    path = str(Path(__file__).parent)
    result = start(sys.executable, "-c", PRODUCER + ORDERED_SESSION, artifact, PYTHONPATH=path)
    assert result.stdout == "input 'x' is unusable: no streams here\n"


ORDERED_OPERATOR = """
class Tensor(Standard):
    '''As PyTorch's, which is lent only on the current card, and not to the per-thread stream.'''

    is_cpu, is_cuda, device, current = False, True, "cuda:0", None

    def new_empty(self, shape):
        return Tensor(np.zeros(shape))

    def detach(self):
        return self

    def __dlpack__(self, *, stream=None, max_version=None):
        if stream == 2 or (stream and Tensor.current != self.device):
            raise BufferError("not to this stream")
        return super().__dlpack__(stream=stream)

@contextlib.contextmanager
def device(name):
    Tensor.current = name
    yield
    Tensor.current = None

stream = types.SimpleNamespace()
sys.modules["torch"] = types.SimpleNamespace(
    Tensor=Tensor, cuda=types.SimpleNamespace(device=device, current_stream=lambda _: stream)
)
for stream.cuda_stream in new_stream(), 2:
    print(fusec.ops.prelu(Tensor([-2, 3]), Standard([0.5])).tolist())
"""

# As fusec.torch calls an operator. The simulator does no work until something waits for it.
QUEUED_OPERATOR = """
from fusec import _call, _compiled

stream.cuda_stream = new_stream()
waits = lambda: cuda.ptxsimCallCount(b"cuEventSynchronize")
chain, slopes, before = [Tensor([-8, 3])], Tensor([0.5]), waits()
for _ in range(3):
    call = _call.Call("prelu", {"x": chain[-1], "weights": slopes}, {})
    chain += _compiled.run(call, "cuda:0", 1, waits=False)
    print(waits() - before)
print(chain[-1].tolist())
"""


def test_an_operator_waits_for_them_on_pytorchs_stream(start):
    path = str(Path(__file__).parent)
    result = start(sys.executable, "-c", PRODUCER + ORDERED_OPERATOR, PYTHONPATH=path)
    assert result.stdout == "[-1.0, 3.0]\n" * 2


def test_pytorchs_operators_wait_only_for_the_run_before_last(start):
    script = PRODUCER + ORDERED_OPERATOR + QUEUED_OPERATOR
    result = start(sys.executable, "-c", script, PYTHONPATH=str(Path(__file__).parent))
    assert result.stdout.splitlines()[2:] == ["0", "0", "1", "[-1.0, 3.0]"]
