"""Checks every packed case on an NVIDIA GPU, then times layers and models beside PyTorch."""

import argparse
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import report
from .cases import Json, read_manifest
from .native import Card, NativeError
from .worker import PREFIX

MAX_WORKERS = 8  # The driver compiles PTX on one core for each process.
OUT_OF_TIME = "not finished in the time allowed"


def work_through(request: Json, jobs: Sequence[Json]) -> list[Json]:
    """A result for each job, from as many workers, one after another, as it takes."""
    results: list[Json] = []
    while (left := jobs[len(results) :]) and time.time() < request["deadline"] - 1:
        worker = subprocess.run(
            [sys.executable, "-m", f"{__package__}.worker"],
            input=json.dumps(request | {"jobs": left}),
            cwd=request["folder"],
            capture_output=True,
            text=True,
            errors="replace",
        )
        lines = [line for line in worker.stdout.splitlines() if line.startswith(PREFIX)]
        results += [json.loads(line.removeprefix(PREFIX)) for line in lines]
        if worker.returncode and len(lines) < len(left):
            cause = f"exit status {worker.returncode}: {worker.stderr.strip()[-300:]}"
            if worker.returncode == -signal.SIGALRM:
                cause = "it hung" if time.time() < request["deadline"] - 1 else OUT_OF_TIME
            results.append(left[len(lines)] | {"failure": cause})
    return results + [job | {"failure": OUT_OF_TIME} for job in jobs[len(results) :]]


def check(request: Json, jobs: Sequence[Json]) -> list[Json]:
    count = min(MAX_WORKERS, len(os.sched_getaffinity(0)))
    with ThreadPoolExecutor(count) as pool:
        shares = pool.map(lambda n: work_through(request, jobs[n::count]), range(count))
        return [result for share in shares for result in share]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help="only the cases that match")
    parser.add_argument("--device", type=int, default=0, metavar="N", help="use cuda:N")
    parser.add_argument("--seconds", type=float, default=450, help="stop after this long (450)")
    parser.add_argument("--no-timing", action="store_true", help="only check; needs no PyTorch")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every result here")
    arguments = parser.parse_args()
    if not arguments.no_timing and not importlib.util.find_spec("torch"):
        parser.error("timing needs PyTorch: install it, or pass --no-timing")
    return arguments


def run(folder: Path, arguments: argparse.Namespace) -> int:
    started = time.time()
    cases = {case.name: case for case in read_manifest(folder) if re.search(arguments.k, case.name)}
    if not cases:
        sys.exit(f"error: no case matches '{arguments.k}'")
    try:
        card = Card(arguments.device)
    except NativeError as error:
        sys.exit(f"error: cannot use cuda:{arguments.device}: {error}")
    label = "SIMULATED " if card.simulated else ""
    print(f"# {label}{card.name}, driver for CUDA {card.cuda_version}\n", flush=True)
    if card.simulated:
        print("This is a rehearsal: no GPU ran anything, and nothing is timed.\n")

    request = {"folder": str(folder), "device": card.index, "deadline": started + arguments.seconds}
    jobs: list[Json] = [
        {"case": name, "precision": p} for name in cases for p in cases[name].precisions
    ]
    # One at a time, since these take up to 5 GB of the card.
    large = [job for job in jobs if cases[job["case"]].kind == "prelu"]
    results = check(request, [job for job in jobs if job not in large])
    results += work_through(request, large)
    print(report.correctness(results, cases), report.failures(results), sep="\n", flush=True)

    if not arguments.no_timing:
        passed = {(result["case"], result["precision"]) for result in results if "error" in result}
        jobs = [job for job in jobs if (job["case"], job["precision"]) in passed]
        jobs = [job | {"run": n} for job in jobs for n in cases[job["case"]].timed]
        jobs.sort(key=lambda job: cases[job["case"]].kind != "model")  # In case time runs out.
        timings = work_through(request, jobs)
        for version in {timing["torch"] for timing in timings if "torch" in timing}:
            print(f"Median time of one run, beside PyTorch {version}:\n")
        print(report.speed(timings, cases), report.failures(timings), sep="\n")
        results += timings

    if arguments.json:
        summary = {"card": card.name, "simulated": card.simulated, "results": results}
        arguments.json.write_text(json.dumps(summary, indent=1))
    failed = sum("failure" in result for result in results)
    verdict = f"{failed} of {len(results)} FAILED" if failed else f"all {len(results)} passed"
    print(f"{label}{card.name}: {verdict}, in {time.time() - started:.0f} s")
    return 1 if failed else 0


def main(folder: Path) -> int:
    arguments = parse_arguments()
    # With room in the driver's cache, timing reuses the code that was compiled for checking.
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(CUDA_CACHE_PATH=cache, CUDA_CACHE_MAXSIZE=str(2**31))
        return run(folder.resolve(), arguments)
