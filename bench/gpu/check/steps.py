"""Times each kernel of a run, by the card's own clock. It needs no PyTorch."""

import math
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from .cases import Case, Json
from .native import Card, Session

RUNS = 5
# A loop's steps would take longer to observe than the whole check has.
MOST_STEPS = 200

# Device memory that the candidate schedules share, for as long as the worker lasts.
_mirrors: dict[tuple[str, int], tuple[Any, ...]] = {}


def median_steps(
    card: Card, session: Session, arguments: tuple[Any, ...]
) -> list[tuple[str, float]]:
    """Each step's algorithm and seconds."""
    runs = [session.profile(arguments, card.stream)]
    if not card.simulated and len(runs[0]) <= MOST_STEPS:
        runs = [session.profile(arguments, card.stream) for _ in range(RUNS)]
    return [
        (same[0][0], statistics.median(ns for _, ns in same) / 1e9)
        for same in zip(*runs, strict=True)
    ]


def time_steps(folder: Path, case: Case, run: int, card: Card, session: Session) -> Json:
    inputs, outputs = case.inputs(folder, run), case.blank_outputs(folder, run)
    with card.mirror([*inputs, *outputs]) as addresses:
        card.copy("HtoD", inputs, addresses[: len(inputs)])
        steps = median_steps(card, session, session.bind(inputs, outputs, addresses))
    return {"steps": steps[:MOST_STEPS], "all_steps": math.fsum(time for _, time in steps)}


def time_schedules(folder: Path, case: Case, card: Card, session: Session) -> Json:
    """The steps, one for each layer, at each of the case's batches."""
    batches = []
    for run in range(len(case.runs)):
        if (case.data, run) not in _mirrors:
            inputs = case.inputs(folder, run)
            outputs = [np.empty(x["shape"], inputs[0].dtype) for x in case.runs[run]["outputs"]]
            addresses = card.allocate([*inputs, *outputs])
            card.copy("HtoD", inputs, addresses[: len(inputs)])
            _mirrors[case.data, run] = inputs, outputs, addresses
        batches.append(median_steps(card, session, session.bind(*_mirrors[case.data, run])))
    return {"batches": batches}
