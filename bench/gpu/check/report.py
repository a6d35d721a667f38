"""The results, as Markdown."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from .cases import TOLERANCES, Case, Json

BEST = 3  # The JSON has every candidate's time.


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in lines)


def groups(results: Sequence[Json], cases: Mapping[str, Case]) -> dict[tuple[str, str], list[Json]]:
    """The results for each kind and precision."""
    kinds = dict.fromkeys(case.kind for case in cases.values())
    grouped: dict[tuple[str, str], list[Json]] = {(k, p): [] for k in kinds for p in TOLERANCES}
    for result in results:
        grouped[cases[result["case"]].kind, result["precision"]].append(result)
    return {key: members for key, members in grouped.items() if members}


def failures(results: Sequence[Json]) -> str:
    return "".join(
        f"- FAILED {result['case']} ({result['precision']}): {result['failure']}\n"
        for result in results
        if "failure" in result
    )


def correctness(results: Sequence[Json], cases: Mapping[str, Case]) -> str:
    rows = []
    for (kind, precision), members in groups(results, cases).items():
        errors = [member["error"] for member in members if "error" in member]
        figures = f"{max(errors):.1e}" if errors else "-", f"{TOLERANCES[precision]:.0e}"
        rows.append((kind, precision, f"{len(errors)} of {len(members)}", *figures))
    return table(("cases", "precision", "passed", "largest error", "allowed"), rows)


def speed(results: Sequence[Json], cases: Mapping[str, Case]) -> str:
    rows = []
    for (kind, precision), members in groups(results, cases).items():
        ratios = []
        for member in members:
            shape = cases[member["case"]].runs[member["run"]]["inputs"][0]["shape"]
            figures = ["failed" if "failure" in member else "simulated", "", "", "", ""]
            if "fusec" in member:
                ratios.append([member[way] / member["fusec"] for way in ("eager", "graph")])
                figures = [f"{member[way] * 1e6:.1f}" for way in ("fusec", "eager", "graph")]
                figures += [f"{ratio:.2f}x" for ratio in ratios[-1]]
            copy = f"{member['copy'] / member['fusec']:.0%}" if "copy" in member else ""
            rows.append((member["case"], precision, "x".join(map(str, shape)), *figures, copy))
        if ratios:
            means = [f"{statistics.geometric_mean(x):.2f}x" for x in zip(*ratios, strict=True)]
            label = f"**geometric mean of {len(ratios)} {kind} runs**"
            rows.append((label, precision, "", "", "", "", *means, ""))
    times = ("fusec µs", "PyTorch eager µs", "PyTorch graph µs")
    header = ("case", "precision", "input", *times, "vs eager", "vs graph", "of a copy's speed")
    return table(header, rows)


def microseconds(seconds: float, simulated: bool) -> str:
    return "simulated" if simulated else f"{seconds * 1e6:.1f}"


def operators(results: Sequence[Json], simulated: bool) -> str:
    rows = [
        (
            x["case"],
            max(x["steps"], key=lambda step: step[1])[0],
            microseconds(x["all_steps"], simulated),
        )
        for x in results
        if x.get("steps")
    ]
    return table(("case", "longest kernel", "all kernels, µs"), rows)


def schedules(results: Sequence[Json], cases: Mapping[str, Case], simulated: bool) -> str:
    """For each layer and batch, the compiler's own choice beside the fastest candidates."""
    times: dict[tuple[str, str, int], dict[str, float]] = defaultdict(dict)
    for result in results:
        case = cases[result["case"]]
        candidate = case.name.split("-", 2)[2]
        for run, steps in zip(case.runs, result.get("batches", ()), strict=False):
            batch = run["inputs"][0]["shape"][0]
            for layer, (algorithm, seconds) in zip(case.layers, steps, strict=True):
                # A layer that can't have this candidate has kept the default.
                if candidate == "default" or algorithm.split()[2:] in (
                    [tile := candidate.split("-")[0]],
                    [tile, "split"],
                ):
                    times[result["precision"], layer, batch][candidate] = seconds
    rows = []
    for (precision, layer, batch), by_name in times.items():
        default = by_name.pop("default", None)
        best = sorted(by_name, key=by_name.__getitem__)[:BEST]
        listed = ", ".join(f"{name}: {microseconds(by_name[name], simulated)}" for name in best)
        figure = "-" if default is None else microseconds(default, simulated)
        rows.append((layer, precision, str(batch), figure, listed))
    return table(("layer", "precision", "batch", "default, µs", "fastest tile-fill, µs"), rows)


def timings(kind: str, results: Sequence[Json], cases: Mapping[str, Case], simulated: bool) -> str:
    if kind == "operator":
        return operators(results, simulated)
    if kind == "schedule":
        return schedules(results, cases, simulated)
    versions = {result["torch"] for result in results if "torch" in result}
    title = "".join(f"Median time of one run, beside PyTorch {x}:\n\n" for x in versions)
    return title + speed(results, cases)
