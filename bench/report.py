"""The results as Markdown. `python -m bench.report RESULTS.json` prints a saved run's."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from bench.results import (
    FIXED,
    FUSEC,
    ONNX_RUNTIME,
    OPENVINO,
    PEERS,
    UNFUSED,
    WASM,
    CompileCost,
    Results,
    Speed,
    StartUp,
    describe_threads,
)

Times = Mapping[str, float]

DISTANCE = (
    "A distance is the largest difference from ONNX Runtime with its graph optimizations off, "
    "relative to the output's largest magnitude. The ratios count a peer even where its output "
    "is wrong."
)


def over_onnx_runtime(engine: str, times: Times) -> float:
    return times[ONNX_RUNTIME] / times[engine]


# Each column of ratios: the engine that it needs, and its formula.
RATIOS: dict[str, tuple[str, Callable[[Times], float]]] = {
    "Speed over ONNX Runtime": (FUSEC, partial(over_onnx_runtime, FUSEC)),
    "Over the fastest peer": (FUSEC, lambda t: min(t[p] for p in PEERS if p in t) / t[FUSEC]),
    "Over `--no-fuse`": (UNFUSED, lambda t: t[UNFUSED] / t[FUSEC]),
    "Time, symbolic / `--shape`": (FIXED, lambda t: t[FUSEC] / t[FIXED]),
    **{f"{e}, over ONNX Runtime": (e, partial(over_onnx_runtime, e)) for e in WASM.values()},
}


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        numbers = map(str.rjust, cells[1:], widths[1:])
        return f"| {' | '.join([cells[0].ljust(widths[0]), *numbers])} |"

    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(map(line, [header, rule, *rows]))


def from_columns(columns: Mapping[str, Sequence[str]]) -> str:
    return table(list(columns), list(zip(*columns.values(), strict=True)))


def milliseconds(seconds: float) -> str:
    value = seconds * 1e3
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def speed_table(speeds: Sequence[Speed], peers: Sequence[str]) -> str:
    columns = {"Model": [*(speed.model for speed in speeds), "**Geometric mean**"]}
    for name in [*peers, FUSEC, *(e for e in WASM.values() if e in speeds[0].seconds)]:
        cells = [milliseconds(s.seconds[name]) if name in s.seconds else "fails" for s in speeds]
        columns[f"{name}, ms"] = [*cells, ""]
        if any(speed.distances for speed in speeds):
            cells = [f"{s.distances[name]:.2%}" if name in s.distances else "" for s in speeds]
            columns[f"{name}, distance"] = [*cells, ""]
    for title, (needed, formula) in RATIOS.items():
        if ratios := {s.model: formula(s.seconds) for s in speeds if needed in s.seconds}:
            cells = [f"{ratios[s.model]:.2f}x" if s.model in ratios else "" for s in speeds]
            columns[title] = [*cells, f"**{geometric_mean(ratios.values()):.2f}x**"]
    columns["FMA peak, GFLOP/s"] = [*(f"{speed.peak_gflops:.0f}" for speed in speeds), ""]
    notes = [f"- {peer} on {s.model}: {why}." for s in speeds for peer, why in s.failures.items()]
    return "\n".join([from_columns(columns), "", *notes]).rstrip()


def start_up_table(start_ups: Sequence[StartUp]) -> str:
    by_engine = {(s.model, s.threads, s.engine): s for s in start_ups}
    rows = []
    for ours in (s for s in start_ups if s.engine == FUSEC):
        vino = by_engine.get((ours.model, ours.threads, OPENVINO))
        rows.append(
            {
                "Model": ours.model,
                "Threads": str(ours.threads),
                "fusec load, ms": milliseconds(ours.load_seconds),
                "OpenVINO load, ms": milliseconds(vino.load_seconds) if vino else "",
                "Load, fusec / OpenVINO": (
                    f"{ours.load_seconds / vino.load_seconds:.1%}" if vino else ""
                ),
                "fusec, first run / later": (
                    f"{ours.first_run_seconds / ours.later_run_seconds:.2f}x"
                ),
                "fusec peak, MB": f"{ours.megabytes:.0f}",
                "ONNX Runtime peak, MB": (
                    f"{by_engine[ours.model, ours.threads, ONNX_RUNTIME].megabytes:.0f}"
                ),
            }
        )
    columns = {title: [row[title] for row in rows] for title in rows[0]}
    return from_columns({title: cells for title, cells in columns.items() if any(cells)})


def compile_table(costs: Mapping[str, CompileCost]) -> str:
    rows = [[name, f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}"] for name, cost in costs.items()]
    return table(["Model", "Time, s", "Peak memory, MB"], rows)


def report(results: Results) -> str:
    versions = ", ".join(f"{peer} {version}" for peer, version in results.versions.items())
    variants = " and ".join(sorted({speed.setups[FUSEC] for speed in results.speeds}))
    parts = [f"{results.processor}. {versions}, fusec for {variants}."]
    if results.is_quantized:
        parts.append(DISTANCE)
    for threads, speeds in results.speeds_by_threads().items():
        parts += [f"### {describe_threads(threads)}", speed_table(speeds, list(results.versions))]
    if results.start_ups:
        parts += ["### Starting up", start_up_table(results.start_ups)]
    parts += ["### Compiling", compile_table(results.compiling)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m bench.report RESULTS.json")
    print(report(Results.load(Path(sys.argv[1]))))
