"""The new process of startup.py: reads an engine's module and a Job, prints four figures."""

import pickle
import re
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import median

LATER_RUNS = 9


def duration(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def resident_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def main() -> None:
    module, job = pickle.load(sys.stdin.buffer)
    engine = import_module(module)
    start = time.perf_counter()
    (setup,) = engine.load(job)
    load = time.perf_counter() - start
    first, *later = (duration(setup.run) for _ in range(1 + LATER_RUNS))
    # Unlike getrusage's figure, this one does not start from the parent's.
    print(load, first, median(later), resident_bytes("VmHWM") / 1e6)


if __name__ == "__main__":
    main()
