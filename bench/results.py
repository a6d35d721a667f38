"""Everything that a run of the benchmark measures, and its form as JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

FUSEC, UNFUSED, FIXED = "fusec", "fusec --no-fuse", "fusec --shape"
WASM = {cpu: f"Node, {cpu}" for cpu in ("relaxed-simd", "simd128")}  # fusec's, by `--cpu`.
PEERS = ONNX_RUNTIME, OPENVINO, NCNN = "ONNX Runtime", "OpenVINO", "ncnn"


@dataclass(frozen=True)
class Speed:
    """One model at one number of threads. The dictionaries are by engine."""

    model: str
    threads: int
    peak_gflops: float
    seconds: dict[str, float]
    setups: dict[str, str]  # The one that was timed. fusec's is its `--cpu`.
    failures: dict[str, str]  # Why a peer has no time, or what is wrong with an engine's output.
    distances: dict[str, float] = field(default_factory=dict)  # Of a quantized model's outputs.


@dataclass(frozen=True)
class StartUp:
    """One engine with one model, in a new process."""

    model: str
    threads: int
    engine: str
    load_seconds: float
    first_run_seconds: float
    later_run_seconds: float
    megabytes: float


@dataclass(frozen=True)
class CompileCost:
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Results:
    processor: str
    versions: dict[str, str]  # Of the peers that took part.
    speeds: list[Speed] = field(default_factory=list)
    start_ups: list[StartUp] = field(default_factory=list)
    compiling: dict[str, CompileCost] = field(default_factory=dict)

    @property
    def is_quantized(self) -> bool:
        return any(speed.distances for speed in self.speeds)

    def speeds_by_threads(self) -> dict[int, list[Speed]]:
        counts = sorted({speed.threads for speed in self.speeds})
        return {n: [speed for speed in self.speeds if speed.threads == n] for n in counts}

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        data = json.loads(path.read_text())
        return Results(
            data["processor"],
            data["versions"],
            [Speed(**fields) for fields in data["speeds"]],
            [StartUp(**fields) for fields in data["start_ups"]],
            {model: CompileCost(**fields) for model, fields in data["compiling"].items()},
        )


def describe_threads(count: int) -> str:
    return f"{count} thread{'s' * (count != 1)}"
