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
# The largest error, relative to an output's largest magnitude.
TOLERANCES = {"f32": 2e-4, "tf32": 1e-2, "f16": 2e-2, "bf16": 1e-1}


class MismatchError(Exception):
    """An output is wrong."""


@dataclass
class Case:
    """A model. NAME.npz holds its arrays, and NAME.PRECISION.so.xz each artifact."""

    name: str
    kind: str
    """One of "fault", "random", "layer", "model" and "prelu"."""
    precisions: list[str]
    runs: list[Json] = field(default_factory=list)
    """The "inputs" and "outputs" of each: arrays' keys, or arguments for `draw`."""
    timed: list[int] = field(default_factory=list)
    """Which runs to time."""
    graph: Json | None = None
    """The same model, for torch_model.py."""

    def unpack(self, folder: Path, precision: str, into: Path) -> Path:
        path = into / f"{self.name}.{precision}.so"
        path.write_bytes(lzma.decompress((folder / f"{path.name}.xz").read_bytes()))
        return path

    def arrays(self, folder: Path) -> Any:
        return np.load(folder / f"{self.name}.npz")

    def inputs(self, folder: Path, run: int) -> list[Array]:
        arrays, specs = self.arrays(folder), self.runs[run]["inputs"]
        return [arrays[spec["key"]] if "key" in spec else draw(**spec) for spec in specs]

    def judge(self, folder: Path, run: int, precision: str, outputs: Sequence[Array]) -> float:
        """Returns the largest relative error, or raises MismatchError."""
        arrays, worst = self.arrays(folder), 0.0
        for index, (got, spec) in enumerate(zip(outputs, self.runs[run]["outputs"], strict=True)):
            try:
                error = self._compare(got, arrays[spec["key"]], spec["shape"])
                if error > TOLERANCES[precision]:
                    raise MismatchError(f"error {error:.1e}, over {TOLERANCES[precision]:.0e}")
            except MismatchError as mismatch:
                raise MismatchError(f"run {run}, output {index}: {mismatch}") from None
            worst = max(worst, error)
        return worst

    def _compare(self, got: Array, want: Array, shape: list[int]) -> float:
        if (got.dtype, list(got.shape)) != (want.dtype, shape):
            raise MismatchError(f"{got.dtype}{list(got.shape)}, expected {want.dtype}{shape}")
        if want.size < got.size and not np.isfinite(got).all():
            raise MismatchError("an element is unwritten or not finite")
        got, want = sample(got, want.size), want.ravel()
        exact = ~np.isfinite(want) if want.dtype.kind == "f" else np.ones(want.size, bool)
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


def sample(array: Array, count: int) -> Array:
    """`count` elements from all over the array, or all of them in order."""
    if count >= array.size:
        return array.ravel()
    return array.ravel()[np.random.RandomState(0).randint(array.size, size=count)]


def read_manifest(folder: Path) -> list[Case]:
    return [Case(**fields) for fields in json.loads((folder / MANIFEST).read_text())]
