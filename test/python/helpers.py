"""Builds ONNX models, runs them through the command-line tools, and compares the results."""

import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
TOLERANCE = 2e-4  # Largest error, relative to an output's largest finite magnitude.
LEAST_MAGNITUDE = 1e-3  # No output counts as smaller, since a sum can cancel to nearly nothing.
# The largest relative error of one rounding.
ROUNDING = {"f16": 2**-11, "tf32": 2**-11, "bf16": 2**-8}
TIMEOUT_SECONDS = 300


class GraphBuilder:
    """Collects the parts of an ONNX graph. Tensors are referred to by name."""

    def __init__(self, opset=17):
        self.opset = opset
        self.graph = onnx.GraphProto(name="test")

    def input(self, shape, dtype=np.float32):
        """A graph input. Strings in `shape` are symbols."""
        name = f"x{len(self.graph.input)}"
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values, dtype=np.float32):
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def op(self, op_type, *inputs, **attributes):
        """A node with one result, which shares its name."""
        name = f"{op_type.lower()}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def model(self, *outputs):
        """The model so far. Its outputs declare no type, so that whoever loads it infers them."""
        opsets = [helper.make_opsetid("", self.opset)]
        ir_version = max(4, helper.find_min_ir_version_for(opsets))
        model = helper.make_model(self.graph, opset_imports=opsets, ir_version=ir_version)
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        return model


class Kernel(NamedTuple):
    """One kernel of `fusec --explain`, with its lines joined."""

    anchor: str
    line: str


class Tools:
    """The command-line tools. A model is a path or a ModelProto; inputs are in graph order."""

    def __init__(self, bin_dir, work_dir):
        self.bin_dir = bin_dir
        self.work_dir = work_dir
        self.launches = []

    def call(self, program, *arguments, status=0, variables=None):
        """Runs a program, checks its exit status, and returns the CompletedProcess."""
        command = [str(self.bin_dir / program), *map(str, arguments)]
        result = subprocess.run(
            command,
            env=os.environ | (variables or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
        if result.returncode != status:
            raise AssertionError(
                f"exit status {result.returncode}, expected {status}: {' '.join(command)}\n"
                + result.stderr
            )
        return result

    def save(self, model):
        """The model's path, after writing it if need be."""
        if isinstance(model, onnx.ModelProto):
            path = self._new_folder("model") / "model.onnx"
            onnx.save(model, path)
            return path
        return model

    def bind(self, name, value):
        """The flag that gives the input `name` this value."""
        path = self.work_dir / f"value={len(list(self.work_dir.iterdir()))}.npy"
        np.save(path, value)
        return f"--const={name}={path}"

    def compile(self, model, *flags):
        """Returns the artifact's folder."""
        return self._compile(model, flags)[0]

    def explain(self, model, *flags):
        """Returns the artifact's folder and its kernels."""
        artifact, report = self._compile(model, [*flags, "--explain"])
        rows = [(line.split(), line) for line in unwrap(report)]
        return artifact, [Kernel(f[1], line) for f, line in rows if len(f) > 1 and f[0].isdigit()]

    def run(self, artifact, inputs, threads=None):
        flags = ["--device=cpu", *([] if threads is None else ["--threads", threads])]
        return self._evaluate("fusec-run", artifact, inputs, flags)

    def simulate(self, artifact, inputs, card="90"):
        """The outputs on a simulated GPU. Afterwards `launches` holds each kernel's counters."""
        report = self._new_folder("report") / "report.jsonl"
        variables = {
            "LD_LIBRARY_PATH": str(self.bin_dir.parent / "lib/ptxsim"),
            "PTXSIM_DEVICES": card,
            "PTXSIM_REPORT": str(report),
        }
        outputs = self._evaluate("fusec-run", artifact, inputs, ["--device=cuda"], variables)
        events = map(json.loads, report.read_text().splitlines())
        self.launches = [event for event in events if event["event"] == "launch"]
        return outputs

    def interpret(self, model, inputs, precision=None, *flags):
        """The reference interpreter's outputs. It rounds the tensors that `precision` would."""
        flags = ["--precision", precision, *flags] if precision else []
        return self._evaluate("fusec-interpret", self.save(model), inputs, flags)

    def _new_folder(self, prefix):
        return Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=self.work_dir))

    def _compile(self, model, flags):
        artifact = self._new_folder("artifact") / "out"
        return artifact, self.call("fusec", self.save(model), "-o", artifact, *flags).stdout

    def _evaluate(self, program, subject, inputs, flags, variables=None):
        folder = self._new_folder("run")
        arguments = [subject, "--save", folder, *flags]
        for index, value in enumerate(inputs):
            np.save(folder / f"input_{index}.npy", np.asarray(value, order="C"))
            arguments += ["-i", folder / f"input_{index}.npy"]
        self.call(program, *arguments, variables=variables)
        return [np.load(path) for path in numbered(folder, "output_*.npy")]


@functools.cache
def llvm_folder():
    """The folder of LLVM's programs."""
    config = os.environ.get("LLVM_CONFIG") or shutil.which("llvm-config-22") or "llvm-config"
    return Path(subprocess.check_output([config, "--bindir"], text=True).strip())


def stored_bytes(artifact):
    """The size of the weights in the folder's libmodel.so."""
    command = [llvm_folder() / "llvm-size", "-A", artifact / "libmodel.so"]
    return int(
        re.search(r"^\.weights +(\d+)", subprocess.check_output(command, text=True), re.M)[1]
    )


def unwrap(explanation):
    """The lines of `fusec --explain`, with one for each kernel, and its nodes' whole names."""

    def expand(match):
        return " " + re.sub(r"(?<=\w )'", lambda _: "'" + match[1], match[2])

    joined = explanation.replace("\n" + " " * 8, " ")
    return re.sub(r" in (\S+/): (.*)", expand, joined).splitlines()


def numbered(folder, pattern):
    """The files NAME_0, NAME_1, ... in numerical order."""
    return sorted(folder.glob(pattern), key=lambda path: int(path.stem.rpartition("_")[2]))


def read_tensors(case, kind):
    """The "input" or "output" tensors of a folder laid out like ONNX's backend tests."""
    paths = numbered(case / "test_data_set_0", f"{kind}_*.pb")
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def run_onnxruntime(model, inputs):
    """ONNX Runtime's outputs, without its graph optimizations, some of which are wrong."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def _magnitude(output):
    return np.abs(output[np.isfinite(output)]).max(initial=LEAST_MAGNITUDE)


def assert_close(actual, expected, tolerance=TOLERANCE):
    """Compares lists of outputs: types, shapes and integers exactly, floats within `tolerance`."""
    assert len(actual) == len(expected) > 0
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"output {index}"
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want, err_msg=f"output {index}")
            continue
        got, want = got.astype(np.float64), want.astype(np.float64)
        bound = tolerance * _magnitude(want)
        np.testing.assert_allclose(got, want, rtol=0, atol=bound, err_msg=f"output {index}")


def assert_rounded_alike(actual, expected, precision):
    """Compares with an oracle that rounds the same tensors, and so nearly always the same way.

    A sum that falls next to a tie may go the other way, and changes the few values that it feeds.
    """
    assert_close(actual, expected, 6 * ROUNDING[precision])
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        bound = TOLERANCE * _magnitude(want)
        off = ~np.isclose(got, want, rtol=0, atol=bound, equal_nan=True)
        assert off.sum() <= 4 + want.size // 50, f"output {index}"


def assert_within_a_step(actual, expected):
    """Compares quantized outputs. Only the few values next to a tie may round the other way."""
    assert len(actual) == len(expected) > 0
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"output {index}"
        steps = np.abs(got.astype(np.int32) - want)
        assert steps.max(initial=0) <= 1, f"output {index}"
        assert steps.sum() <= 4 + want.size // 50, f"output {index}"


def assert_same_bits(actual, expected):
    assert len(actual) == len(expected) > 0
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"output {index}"
        bits = f"u{want.itemsize}"
        np.testing.assert_array_equal(got.view(bits), want.view(bits), err_msg=f"output {index}")
