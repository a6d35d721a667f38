"""The new process of measure.py: reads an engine's module and a Job, prints seconds and MB."""

import pickle
import resource
import sys
from importlib import import_module
from pathlib import Path

from bench.probe import duration, resident_bytes

RUNS = 3  # ONNX Runtime plans its memory anew after the first.
SLOW_SECONDS = 0.5  # One run this long is measurement enough.
MAX_BYTES = 8 << 30  # A case that needs more fails, and doesn't take the machine with it.


def main() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    module, job = pickle.load(sys.stdin.buffer)
    engine = import_module(module)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_bytes("VmRSS")
    (setup,) = engine.load(job)
    times = [duration(setup.run)]
    while len(times) < RUNS and times[-1] < SLOW_SECONDS:
        times.append(duration(setup.run))
    print(min(times), (resident_bytes("VmHWM") - before) / 1e6)


if __name__ == "__main__":
    main()
