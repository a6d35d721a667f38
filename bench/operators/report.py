"""The survey as Markdown. Columns have fixed widths, so that each row can be printed at once."""

from collections.abc import Sequence
from statistics import geometric_mean

from bench.operators.measure import FORMS, REFERENCE, Result
from bench.report import milliseconds

LIMIT = 1.25
SLACK_SECONDS, SLACK_MEGABYTES = 0.05e-3, 16  # Smaller differences are noise, or don't matter.
TITLES = "ORT ms", "Time, fixed", "Time, symbolic", "ORT MB", "MB, fixed", "MB, symbolic"


def line(name: str, cells: Sequence[str], width: int) -> str:
    padded = (cell.rjust(len(title)) for cell, title in zip(cells, TITLES, strict=True))
    return f"| {' | '.join([name.ljust(width), *padded])} |"


def header(width: int) -> str:
    rule = ["-" * (len(title) - 1) + ":" for title in TITLES]
    return f"{line('Case', TITLES, width)}\n{line('-' * width, rule, width)}"


def time_ratio(result: Result, form: str) -> float:
    return result.costs[form].seconds / result.costs[REFERENCE].seconds


def row(result: Result, width: int) -> str:
    costs = result.costs
    times = [result.failures.get(form) or f"{time_ratio(result, form):.2f}x" for form in FORMS]
    memory = [f"{costs[key].megabytes:.0f}" if key in costs else "" for key in (REFERENCE, *FORMS)]
    return line(result.case, [milliseconds(costs[REFERENCE].seconds), *times, *memory], width)


def excesses(result: Result) -> list[str]:
    def exceeds(ours: float, theirs: float, slack: float) -> bool:
        return ours > max(LIMIT * theirs, theirs + slack)

    found, theirs = [], result.costs[REFERENCE]
    for form, ours in result.costs.items():
        if exceeds(ours.seconds, theirs.seconds, SLACK_SECONDS):
            found.append(f"{form} {time_ratio(result, form):.2f}x")
        if exceeds(ours.megabytes, theirs.megabytes, SLACK_MEGABYTES):
            found.append(f"{form} {ours.megabytes:.0f} MB against {theirs.megabytes:.0f}")
    return found


def summary(results: Sequence[Result]) -> str:
    means = [
        f"{geometric_mean(ratios):.2f}x {form}"
        for form in FORMS
        if (ratios := [time_ratio(result, form) for result in results if form in result.costs])
    ]
    over = [f"- {r.case}: {', '.join(found)}" for r in results if (found := excesses(r))]
    failed = [f"- {r.case}, {form}: {word}" for r in results for form, word in r.failures.items()]
    lines = [
        f"Geometric mean of the time over ONNX Runtime's: {', '.join(means) or 'none'}. "
        f"Over {LIMIT}x its time or memory: {len(over)} of {len(results)} cases.",
        *over,
    ]
    return "\n".join([*lines, "", "Failed:", *failed] if failed else lines)
