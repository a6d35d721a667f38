"""The packed folder's format, and how outputs are judged."""

import json
import lzma
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Json = dict[str, Any]

RUNTIME = "libfusec_runtime.so"
MANIFEST = "cases.json"
SAMPLES = 32_768  # How many elements are kept of a layer's or a model's large output.
# The most valuable first, since the time may run out.
KINDS = ("model", "fault", "operator", "random", "schedule", "prelu", "layer")
# The largest error, relative to an output's largest magnitude.
TOLERANCES = {"f32": 2e-4, "tf32": 1e-2, "f16": 2e-2, "bf16": 1e-1}


class MismatchError(Exception):
    """An output is wrong."""


@dataclass
class Case:
    """A model. NAME.npz holds its arrays, and NAME.PRECISION.so.xz each artifact."""

    name: str
    kind: str
    """One of KINDS."""
    precisions: list[str]
    runs: list[Json] = field(default_factory=list)
    """The "inputs" and "outputs" of each: arrays' keys, or arguments for `draw`."""
    timed: list[int] = field(default_factory=list)
    """Which runs to time."""
    graph: Json | None = None
    """The same model, for torch_model.py."""
    tolerance: float = 0
    """If not 0, it replaces the precision's, and holds for integers too."""
    data: str = ""
    """The name of the arrays, if it shares them with other cases."""
    layers: list[str] = field(default_factory=list)
    """Of a schedule: what its steps compute."""

    def unpack(self, folder: Path, precision: str, into: Path) -> Path:
        path = into / f"{self.name}.{precision}.so"
        path.write_bytes(lzma.decompress((folder / f"{path.name}.xz").read_bytes()))
        return path

    def arrays(self, folder: Path) -> Any:
        return np.load(folder / f"{self.data or self.name}.npz")

    def inputs(self, folder: Path, run: int) -> list[Array]:
        arrays, specs = self.arrays(folder), self.runs[run]["inputs"]
        return [make_input(arrays, spec) for spec in specs]

    def judge(self, folder: Path, run: int, precision: str, outputs: Sequence[Array]) -> float:
        """Returns the largest relative error, or raises MismatchError."""
        arrays, worst = self.arrays(folder), 0.0
        for index, (got, spec) in enumerate(zip(outputs, self.runs[run]["outputs"], strict=True)):
            try:
                error = self._compare(got, arrays[spec["key"]], spec["shape"])
                if error > (allowed := self.tolerance or TOLERANCES[precision]):
                    raise MismatchError(f"error {error:.1e}, over {allowed:.0e}")
            except MismatchError as mismatch:
                raise MismatchError(f"run {run}, output {index}: {mismatch}") from None
            worst = max(worst, error)
        return worst

    def blank_outputs(self, folder: Path, run: int) -> list[Array]:
        """Arrays for the outputs, with all bits set: NaNs, if they are floats."""
        arrays, outputs = self.arrays(folder), []
        for spec in self.runs[run]["outputs"]:
            outputs.append(np.empty(spec["shape"], arrays[spec["key"]].dtype))
            outputs[-1].reshape(-1).view(np.uint8).fill(0xFF)
        return outputs

    def _compare(self, got: Array, want: Array, shape: list[int]) -> float:
        if (got.dtype, list(got.shape)) != (want.dtype, shape):
            raise MismatchError(f"{got.dtype}{list(got.shape)}, expected {want.dtype}{shape}")
        if want.size < got.size and np.isfinite(want).all() and not np.isfinite(got).all():
            raise MismatchError("an element is unwritten or not finite")
        got, want = sample(got, want.size), want.ravel()
        is_close = want.dtype.kind == "f" or self.tolerance
        exact = ~np.isfinite(want) if is_close else np.ones(want.size, bool)
        if not np.array_equal(got[exact], want[exact], equal_nan=True):
            raise MismatchError("an integer, an infinity or a NaN differs")
        got, want = got[~exact].astype(np.float64), want[~exact].astype(np.float64)
        # As in test_cases.py: one huge output must not excuse the others.
        if self.kind == "fault" and not np.allclose(got, want, rtol=1e-4, atol=1e-5):
            raise MismatchError("an element differs")
        # A random network's sums can cancel to nearly nothing.
        scale = np.abs(want).max(initial=1 if self.kind == "random" else 1e-3)
        error = float(np.abs(got - want).max(initial=0) / scale)
        return math.inf if math.isnan(error) else error


def draw(shape: Sequence[int], low: float, high: float, seed: int) -> Array:
    """An input too large to pack. Only RandomState gives the same values in every NumPy."""
    return np.random.RandomState(seed).uniform(low, high, shape).astype(np.float32)


def make_input(arrays: Any, spec: Json) -> Array:
    """One with a "shape" beside its "key" repeats the stored elements."""
    if "key" not in spec:
        return draw(**spec)
    stored: Array = arrays[spec["key"]]
    return np.resize(stored, spec["shape"]) if "shape" in spec else stored


def sample(array: Array, count: int) -> Array:
    """`count` elements from all over the array, or all of them in order."""
    if count >= array.size:
        return array.ravel()
    return array.ravel()[np.random.RandomState(0).randint(array.size, size=count)]


def read_manifest(folder: Path) -> list[Case]:
    return [Case(**fields) for fields in json.loads((folder / MANIFEST).read_text())]
