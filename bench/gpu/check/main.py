"""Checks every packed case on an NVIDIA GPU, then times models, schedules and operators."""

import argparse
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import report
from .cases import KINDS, Case, Json, read_manifest
from .native import Card, NativeError
from .worker import PREFIX

MAX_WORKERS = 16  # The driver compiles PTX on one core for each process.
OUT_OF_TIME = "not finished in the time allowed"
SAVE_SECONDS = 2


class Results:
    """All results so far. They are saved as they come, in case the check is cut short."""

    def __init__(self, card: Card, path: Path | None) -> None:
        self.all: list[Json] = []
        self.simulated = card.simulated
        self._summary = {"card": card.name, "simulated": card.simulated, "results": self.all}
        self._path, self._saved, self._lock = path, 0.0, threading.Lock()

    def add(self, result: Json) -> None:
        with self._lock:
            self.all.append(result)
            if time.time() > self._saved + SAVE_SECONDS:
                self.save()

    def save(self) -> None:
        self._saved = time.time()
        if self._path:
            partial = self._path.with_name(f"{self._path.name}.partial")
            partial.write_text(json.dumps(self._summary))
            partial.replace(self._path)


def work_through(request: Json, jobs: Sequence[Json], results: Results) -> list[Json]:
    """Uses as many workers, one after another, as it takes. Returns the jobs left at the end."""
    left = list(jobs)
    while left and time.time() < request["deadline"] - 1:
        with (
            tempfile.TemporaryFile("w+", errors="replace") as complaints,
            subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.worker"],
                cwd=request["folder"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=complaints,
                errors="replace",
            ) as worker,
        ):
            assert worker.stdin and worker.stdout
            with worker.stdin:
                json.dump(request | {"jobs": left}, worker.stdin)
            for line in worker.stdout:
                if line.startswith(PREFIX):
                    results.add(json.loads(line.removeprefix(PREFIX)))
                    left.pop(0)
            if worker.wait() and left and time.time() < request["deadline"] - 1:
                complaints.seek(0)
                cause = f"exit status {worker.returncode}: {complaints.read().strip()[-300:]}"
                hung = worker.returncode == -signal.SIGALRM
                results.add(left.pop(0) | {"failure": "it hung" if hung else cause})
    return left


def check(request: Json, jobs: Sequence[Json], cases: Mapping[str, Case], results: Results) -> None:
    count = min(MAX_WORKERS, len(os.sched_getaffinity(0)))
    # One worker has all of these, since they take up to 5 GB of the card.
    large = [job for job in jobs if cases[job["case"]].kind == "prelu"]
    others = [job for job in jobs if job not in large]
    shares = [large, *(others[n::count] for n in range(count))]
    with ThreadPoolExecutor(len(shares)) as pool:
        for left in list(pool.map(lambda share: work_through(request, share, results), shares)):
            for job in left:
                results.add(job | {"failure": OUT_OF_TIME})


def measure(
    request: Json, jobs: Sequence[Json], cases: Mapping[str, Case], results: Results
) -> None:
    """Times the jobs that have passed, and prints each kind's table when it is complete."""
    passed = {(result["case"], result["precision"]) for result in results.all if "error" in result}
    for kind in KINDS:
        wanted = [
            job | {"run": run}
            for job in jobs
            if (case := cases[job["case"]]).kind == kind and (case.name, job["precision"]) in passed
            for run in case.timed
        ]
        first = len(results.all)
        left = work_through(request, wanted, results)
        if timings := results.all[first:]:
            print(
                report.timings(kind, timings, cases, results.simulated),
                report.failures(timings),
                sep="\n",
                flush=True,
            )
        if left:
            print(f"The time ran out before {len(left)} {kind} runs were timed.\n", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help="only the cases that match")
    parser.add_argument("--device", type=int, default=0, metavar="N", help="use cuda:N")
    parser.add_argument("--seconds", type=float, default=480, help="for each of both parts (480)")
    parser.add_argument("--no-timing", action="store_true", help="only check; needs no PyTorch")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every result here")
    return parser.parse_args()


def run(folder: Path, arguments: argparse.Namespace) -> int:
    started = time.time()
    cases = {case.name: case for case in read_manifest(folder) if re.search(arguments.k, case.name)}
    if not cases:
        sys.exit(f"error: no case matches '{arguments.k}'")
    needs_torch = any(case.graph or case.kind == "prelu" for case in cases.values())
    if needs_torch and not arguments.no_timing and not importlib.util.find_spec("torch"):
        sys.exit("error: timing these cases needs PyTorch: install it, or pass --no-timing")
    try:
        card = Card(arguments.device)
    except NativeError as error:
        sys.exit(f"error: cannot use cuda:{arguments.device}: {error}")
    label = "SIMULATED " if card.simulated else ""
    print(f"# {label}{card.name}, driver for CUDA {card.cuda_version}\n", flush=True)
    if card.simulated:
        print("This is a rehearsal: no GPU ran anything, and no time is printed.\n")

    request = {"folder": str(folder), "device": card.index, "deadline": started + arguments.seconds}
    jobs: list[Json] = [
        {"case": name, "precision": p} for name in cases for p in cases[name].precisions
    ]
    jobs.sort(key=lambda job: KINDS.index(cases[job["case"]].kind))
    results = Results(card, arguments.json)
    check(request, jobs, cases, results)
    print(
        report.correctness(results.all, cases), report.failures(results.all), sep="\n", flush=True
    )
    results.save()
    if not arguments.no_timing:
        measure(request | {"deadline": time.time() + arguments.seconds}, jobs, cases, results)
        results.save()

    count, failed = len(results.all), sum("failure" in result for result in results.all)
    verdict = f"{failed} of {count} FAILED" if failed else f"all {count} passed"
    print(f"{label}{card.name}: {verdict}, in {time.time() - started:.0f} s")
    return 1 if failed else 0


def main(folder: Path) -> int:
    arguments = parse_arguments()
    # With room in the driver's cache, timing reuses the code that was compiled for checking.
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(CUDA_CACHE_PATH=cache, CUDA_CACHE_MAXSIZE=str(2**31))
        return run(folder.resolve(), arguments)
