"""Times several calls against each other on a machine whose speed drifts."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

BURST_SECONDS = 0.06
MIN_ROUNDS = 5
QUANTILE = 0.1  # Noise only ever adds time.
SPIN_LIMIT_SECONDS = 2
TASKS = Path("/proc/self/task")


@runtime_checkable
class Remote(Protocol):
    """A call into another process, which times its own bursts so that the messages don't count."""

    def burst(self, seconds: float) -> list[float]: ...


def other_threads() -> set[int]:
    return {int(task.name) for task in TASKS.iterdir()} - {threading.get_native_id()}


def is_running(thread: int) -> bool:
    try:
        return (TASKS / f"{thread}/stat").read_text().rpartition(")")[2].split()[0] == "R"
    except OSError:  # The thread has ended.
        return False


@contextmanager
def caller_on_its_own_core() -> Iterator[None]:
    """Linux may wake a worker on the caller's core, and leave it there for longer than a burst."""

    def place(caller: set[int], others: set[int]) -> None:
        os.sched_setaffinity(0, caller)
        for thread in other_threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, others)

    cores = os.sched_getaffinity(0)
    place({min(cores)}, cores - {min(cores)} or cores)
    try:
        yield
    finally:
        place(cores, cores)


def wait_for_idle_threads() -> None:
    """Lets an engine's workers spin for as long as they like, but not into another's burst."""
    deadline = time.perf_counter() + SPIN_LIMIT_SECONDS
    while any(map(is_running, other_threads())):
        if time.perf_counter() > deadline:
            raise RuntimeError("an engine's idle threads never stop spinning")
        time.sleep(0.001)


def require_flushed_subnormals() -> None:
    """ONNX Runtime sets the calling thread's mode only once, so no other engine may undo it."""
    if np.float32(1e-30) * np.float32(1e-10) != 0:
        raise RuntimeError("subnormals are not being flushed, which would handicap ONNX Runtime")


def burst(call: Callable[[], object], seconds: float) -> list[float]:
    """The durations of calls made back to back for `seconds`."""
    if isinstance(call, Remote):
        return call.burst(seconds)
    stamps = [time.perf_counter()]
    while stamps[-1] - stamps[0] < seconds:
        call()
        stamps.append(time.perf_counter())
    return list(np.diff(stamps))


def interleave(
    calls: Mapping[str, Callable[[], object]], seconds: float, burst_seconds: float = BURST_SECONDS
) -> dict[str, float]:
    """Alternates bursts of the calls for about `seconds`; returns a low quantile for each."""
    names = list(calls)
    samples: dict[str, list[float]] = {name: [] for name in names}
    deadline = time.perf_counter() + seconds
    rounds = 0
    while rounds < MIN_ROUNDS or time.perf_counter() < deadline:
        for name in names:
            wait_for_idle_threads()
            require_flushed_subnormals()
            # For each burst, since a new worker inherits the caller's core.
            with caller_on_its_own_core():
                samples[name] += burst(calls[name], burst_seconds)
        names.reverse()  # So that no call always follows the same one.
        rounds += 1
    return {name: float(np.quantile(times, QUANTILE)) for name, times in samples.items()}
