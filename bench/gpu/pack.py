"""Packs the hardware check into a folder that needs only a GPU, Python, NumPy and PyTorch."""

import argparse
import itertools
import json
import re
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from . import schedules, sources
from .check.cases import MANIFEST, RUNTIME, Array, Case, Json, sample
from .folder import pack_artifact, store
from .layers import FUSEC

MAX_BYTES = 59_000_000  # Leaves a megabyte for the manifest.
LAUNCHER = """\
import sys
from pathlib import Path

from check.main import main

sys.exit(main(Path(__file__).parent))
"""


def describe_graph(source: sources.Source, arrays: dict[str, Array], scratch: Path) -> Json:
    """The graph for PyTorch, with shape arithmetic and BatchNorms folded as a user would."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(scratch / "folded.onnx")
    options.log_severity_level = 3
    model = onnx.ModelProto()
    model.CopyFrom(source.model)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    if len(source.timed) == 1:
        for value, array in zip(inputs, source.inputs(source.timed[0]), strict=True):
            for dim, extent in zip(value.type.tensor_type.shape.dim, array.shape, strict=True):
                dim.dim_value = extent
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    graph = onnx.load(options.optimized_model_filepath).graph

    def describe_node(node: onnx.NodeProto) -> Json:
        fields = {field.name: helper.get_attribute_value(field) for field in node.attribute}
        fields = {name: x.decode() if isinstance(x, bytes) else x for name, x in fields.items()}
        operands = [name for name in node.input if name]
        return fields | {"op": node.op_type, "inputs": operands, "output": node.output[0]}

    return {
        "inputs": [value.name for value in inputs],
        "outputs": [value.name for value in graph.output],
        "weights": {x.name: store(arrays, numpy_helper.to_array(x)) for x in graph.initializer},
        "nodes": [describe_node(node) for node in graph.node],
    }


def pack_prelu(case: Case, arch: str, folder: Path) -> Case:
    x, weights = (spec["shape"] for spec in case.runs[0]["inputs"])
    for precision in case.precisions:
        kind = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}[precision]
        shapes = {"x": x, "weights": weights, "dy": x}
        call = {
            "operator": "prelu",
            "tensors": [{"name": name, "type": kind, "shape": s} for name, s in shapes.items()],
            "options": {},
            "gradients": [{"seeds": [["y", "dy"]], "inputs": ["x", "weights"]}],
        }
        pack_artifact(case, precision, ["--op", json.dumps(call), f"--arch={arch}"], folder)
    return case


def pack_case(source: sources.Source, arch: str, folder: Path, scratch: Path) -> Case:
    # Only sm_80 and later have the other two.
    usable = ("f32", "f16") if arch == "sm_75" else source.precisions
    precisions = [p for p in source.precisions if p in usable]
    case = Case(
        source.name,
        source.kind,
        precisions,
        timed=list(source.timed),
        tolerance=source.tolerance,
        data=source.data,
    )
    onnx.save(source.model, scratch / "case.onnx")
    for precision in case.precisions:
        flags = [f"--arch={arch}", f"--precision={precision}", *source.flags]
        pack_artifact(case, precision, [str(scratch / "case.onnx"), *flags], folder)

    arrays: dict[str, Array] = {}

    def describe_input(x: Array | Json) -> Json:
        if isinstance(x, dict):
            return x
        if source.is_periodic:
            return {"key": store(arrays, x.ravel()[: sources.OPERATOR_PERIOD]), "shape": x.shape}
        return {"key": store(arrays, x)}

    for run, given in enumerate(source.runs):
        inputs = list(map(describe_input, given))
        outputs = [
            {"shape": x.shape, "key": store(arrays, sample(x, source.samples or x.size))}
            for x in source.outputs(run)
        ]
        case.runs.append({"inputs": inputs, "outputs": outputs})
    if source.kind in ("model", "layer"):
        case.graph = describe_graph(source, arrays, scratch)
    np.savez_compressed(folder / f"{case.data or case.name}.npz", allow_pickle=False, **arrays)
    return case


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/pack-gpu-check", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    parser.add_argument("--arch", default="sm_80", help="for fusec --arch (sm_80)")
    parser.add_argument("--random", type=int, default=24, metavar="N", help="random networks (24)")
    parser.add_argument("--small", action="store_true", help="small shapes, for the simulator")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the cases that match")
    arguments = parser.parse_args()
    if arguments.folder.exists() and any(arguments.folder.iterdir()):
        parser.error(f"{arguments.folder} is not empty")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    folder, code = arguments.folder, Path(__file__).with_name("check")
    shutil.copytree(code, folder / code.name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(FUSEC.parents[1] / "lib" / RUNTIME, folder)
    (folder / "__main__.py").write_text(LAUNCHER)

    cases = [
        pack_prelu(case, arguments.arch, folder)
        for case in sources.prelu_cases(arguments.small)
        if re.search(arguments.k, case.name)
    ]
    cases += schedules.pack(arguments.arch, arguments.small, arguments.k, folder)
    for source in itertools.chain(
        sources.models(arguments.small, arguments.k),
        sources.fault_cases(),
        sources.operators(arguments.k),
        sources.features(arguments.k),
        sources.layers(arguments.small),
        itertools.islice(sources.random_cases(), arguments.random),
    ):
        if not re.search(arguments.k, source.name):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            cases.append(pack_case(source, arguments.arch, folder, Path(scratch)))
        if folder_bytes(folder) > MAX_BYTES:
            print(f"left out {cases.pop().name}: it does not fit", file=sys.stderr)
            for path in folder.glob(f"{source.name}.*"):
                path.unlink()
    (folder / MANIFEST).write_text(
        json.dumps([asdict(case) for case in cases], separators=(",", ":"))
    )
    print(
        f"{len(cases)} cases, {folder_bytes(folder) / 1e6:.1f} MB; run them with: python3 {folder}"
    )


if __name__ == "__main__":
    main()
