"""Does jobs in a process of its own, since a kernel's fault ends a process's use of the GPU.

It reads a JSON request, and prints one JSON line for each job.
"""

import json
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from .cases import RUNTIME, Array, Case, Json, MismatchError, read_manifest
from .native import Card, Session, reported_shapes
from .prelu import Backward
from .steps import time_schedules, time_steps

PREFIX = "result: "  # The driver and PyTorch may print too.
HANG_SECONDS = 150


def check_run(
    folder: Path, case: Case, run: int, precision: str, card: Card, session: Session
) -> float:
    """Takes a run down each of the runtime's paths, and returns its error."""
    inputs = case.inputs(folder, run)

    def blank() -> list[Array]:
        return case.blank_outputs(folder, run)

    def start(outputs: list[Array], addresses: Sequence[int] = ()) -> None:
        arguments = session.bind(inputs, outputs, addresses)
        session.reseed()
        session.start(arguments, card.stream if addresses else None)
        if (shapes := reported_shapes(arguments)) != [x.shape for x in outputs]:
            raise MismatchError(f"run {run} gave the shapes {shapes}")

    def same_bits(outputs: list[Array], path: str) -> None:
        if [x.tobytes() for x in outputs] != [x.tobytes() for x in first]:
            raise MismatchError(f"run {run} gave other bits {path}")

    first, second = blank(), blank()
    for outputs in (first, second):
        start(outputs)
    session.wait()
    session.wait()
    error = case.judge(folder, run, precision, first)
    same_bits(second, "when overlapped with another")

    with card.mirror([*inputs, *first]) as addresses:
        for path in ("in device memory", "from a new graph", "from a replayed graph"):
            outputs = blank()
            card.copy("HtoD", [*inputs, *outputs], addresses)
            start(outputs, addresses)
            card.copy("DtoH", outputs, addresses[len(inputs) :])
            session.wait()
            same_bits(outputs, path)
    return error


def do_job(folder: Path, case: Case, job: Json, card: Card) -> Json:
    precision = job["precision"]
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(folder / RUNTIME, case.unpack(folder, precision, Path(scratch)), card)
    try:
        if "run" in job and case.kind == "schedule":
            return time_schedules(folder, case, card, session)
        if "run" in job and case.kind == "operator":
            return time_steps(folder, case, job["run"], card, session)
        if "run" in job:
            from .timing import time_prelu, time_run  # Only these need PyTorch.

            if case.kind == "prelu":
                return time_prelu(Backward(case, precision), card, session)
            steps = time_steps(folder, case, job["run"], card, session)
            return steps | time_run(folder, case, job["run"], precision, card, session)
        if case.kind == "prelu":
            backward = Backward(case, precision)
            with backward.on_card(card, session) as run:
                run()
            return {"error": backward.error}
        runs = [n for n, run in enumerate(case.runs) if not run.get("only_timed")]
        return {"error": max(check_run(folder, case, n, precision, card, session) for n in runs)}
    finally:
        session.close()


def main() -> None:
    request = json.load(sys.stdin)
    folder, card = Path(request["folder"]), Card(request["device"])
    cases = {case.name: case for case in read_manifest(folder)}
    for job in request["jobs"]:
        left = int(request["deadline"] - time.time())
        if left < 1:
            return
        signal.alarm(left if card.simulated else min(left, HANG_SECONDS))
        usable = True
        try:
            result = do_job(folder, cases[job["case"]], job, card)
        except Exception as error:
            usable = isinstance(error, MismatchError)
            result = {"failure": str(error) if usable else f"{type(error).__name__}: {error}"}
        print(PREFIX + json.dumps(job | result), flush=True)
        if not usable:
            return


if __name__ == "__main__":
    main()
