"""The engines that are compared, and how a model gets into each one's format."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import pnnx
from bench.compiler import Compiler
from bench.engines import Job
from bench.models import Inputs, Model
from bench.results import FIXED, FUSEC, NCNN, ONNX_RUNTIME, OPENVINO, UNFUSED, WASM


@dataclass(frozen=True)
class Engine:
    name: str
    package: str  # Also its module in engines/, which is imported only if the engine is used.
    prepare: Callable[[Model, Inputs], Path] = lambda model, _: model.path

    @property
    def module(self) -> str:
        return f"bench.engines.{self.package}"

    def job(self, model: Model, inputs: Inputs, threads: int) -> Job:
        return Job(self.prepare(model, inputs), inputs, model.symbols(inputs), threads)


def lineup(compiler: Compiler, skip: Collection[str]) -> list[Engine]:
    unfused = Compiler(compiler.folder.with_name("unfused"), ["--no-fuse"])
    fixed = Compiler(compiler.folder.with_name("fixed"), fix_shapes=True)
    optional = {
        "openvino": Engine(OPENVINO, "openvino"),
        "ncnn": Engine(NCNN, "ncnn", pnnx.convert),
        "no-fuse": Engine(UNFUSED, "fusec", unfused.artifact),
        "shape": Engine(FIXED, "fusec", fixed.artifact),
    }
    return [
        Engine(ONNX_RUNTIME, "onnxruntime"),
        Engine(FUSEC, "fusec", compiler.artifact),
        *(engine for key, engine in optional.items() if key not in skip),
    ]


def wasm_lineup(folder: Path) -> list[Engine]:
    """These use one thread, whatever the job asks for."""
    compiler = Compiler(folder, ["--triple=wasm32", "--name=model"])

    def file(cpu: str, model: Model, inputs: Inputs) -> Path:
        return compiler.artifact(model, inputs) / f"model.{cpu}.wasm"

    return [Engine(name, "wasm", partial(file, cpu)) for cpu, name in WASM.items()]
