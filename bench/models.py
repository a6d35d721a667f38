"""The models that models.toml lists, for the benchmark and the tests."""

import functools
import os
import subprocess
import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
ZOO = ROOT / "build/zoo"
QUANTIZED_SUITE = "int8"

Array = NDArray[Any]
Inputs = dict[str, Array]
Shapes = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Model:
    """One entry of models.toml, whose header explains the fields."""

    name: str
    suite: str | None = None
    zoo: bool = False
    quantize: Sequence[str] = ()
    hub: Sequence[str] = ()
    shapes: Sequence[Shapes] = ((),)
    specialize: bool = False
    range: Sequence[float] = (-1, 1)
    values: Mapping[str, float | Sequence[float]] = field(default_factory=dict)
    tolerance: float = 2e-4
    chaotic: bool = False

    @property
    def source(self) -> "Model":
        """The entry that this one is made from, or else itself."""
        return load_model(self.quantize[0]) if self.quantize else self

    @property
    def path(self) -> Path:
        """Downloads or quantizes the model if it has to."""
        if self.quantize:
            return _quantize(self.name)
        if self.hub:
            return _download(*self.hub)
        folder = ZOO if self.zoo else Path(os.environ["FUSEC_MODELS"])
        return folder / f"{self.name}.onnx"

    def why_unavailable(self) -> str | None:
        """A reason to skip the model. A file missing from FUSEC_MODELS is an error, not one."""
        if self.quantize:
            return None if (ZOO / f"{self.name}.onnx").exists() else self.source.why_unavailable()
        if self.zoo:
            return None if self.path.exists() else "not in build/zoo; scripts/bench exports it"
        return None if self.hub or os.environ.get("FUSEC_MODELS") else "FUSEC_MODELS is not set"

    def declared_inputs(self) -> list[onnx.ValueInfoProto]:
        graph = onnx.load(self.path, load_external_data=False).graph
        weights = {tensor.name for tensor in graph.initializer}
        return [value for value in graph.input if value.name not in weights]

    def symbols(self, inputs: Inputs) -> dict[str, int]:
        """The extent that `inputs` give to each symbolic axis."""
        return {
            dim.dim_param: extent
            for value in self.declared_inputs()
            for dim, extent in zip(
                value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True
            )
            if dim.dim_param
        }

    def draw_inputs(self, shapes: Shapes) -> Inputs:
        """Seeded inputs in graph order. `shapes` overrides those of the leading inputs."""
        rng = np.random.default_rng(0)
        inputs = {}
        for index, value in enumerate(self.declared_inputs()):
            kind = value.type.tensor_type
            shape = shapes[index] if index < len(shapes) else [d.dim_value for d in kind.shape.dim]
            fixed = self.values.get(value.name)
            low, high = self.range if fixed is None else (fixed, fixed)
            dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
            inputs[value.name] = np.asarray(rng.uniform(low, high, shape), dtype)
        return inputs


@functools.cache
def _download(repository: str, file: str) -> Path:
    return Path(hf_hub_download(repository, file))


def _quantize(name: str) -> Path:
    path = ZOO / f"{name}.onnx"
    if not path.exists():
        print(f"quantizing {name}", file=sys.stderr)
        # Not in this process, whose first ONNX Runtime session decides how it treats subnormals.
        command = [sys.executable, "-m", "bench.quantize", name, str(path)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    return path


def load_models() -> list[Model]:
    table = tomllib.loads(Path(__file__).with_name("models.toml").read_text())
    return [Model(name, **fields) for name, fields in table.items()]


def load_model(name: str) -> Model:
    return {model.name: model for model in load_models()}[name]


def load_suite(suite: str) -> list[Model]:
    return [model for model in load_models() if model.suite == suite]
