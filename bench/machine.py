"""What the processor is, and how fast it can multiply and add."""

import ctypes
import os
import platform
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Instructions for 8-bit products, by their flags in /proc/cpuinfo.
INT8 = {
    "avx_vnni": "AVX-VNNI",
    "avx512_vnni": "AVX512-VNNI",
    "amx_int8": "AMX",
    "asimddp": "dotprod",
    "i8mm": "i8mm",
}
STEPS = 5_000_000  # About 10 ms, which dwarfs waking a thread.


def describe_processor() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", info, re.MULTILINE)
    extensions = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    widest = [label for flag, label in extensions.items() if flag in info.split()][:1]
    int8 = [label for flag, label in INT8.items() if flag in info.split()]
    cores = f"{len(os.sched_getaffinity(0))} logical cores"
    return ", ".join([name[1] if name else platform.machine(), *widest, *int8, cores])


class FmaPeak:
    """fma_peak.cpp, built for this processor."""

    def __init__(self, folder: Path) -> None:
        library = folder / "fma_peak.so"
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        source = Path(__file__).with_name("fma_peak.cpp")
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
        self._kernel = ctypes.CDLL(str(library)).fma_peak
        self._kernel.argtypes, self._kernel.restype = [ctypes.c_int64], ctypes.c_int64
        self._pool = ThreadPoolExecutor(os.cpu_count())

    def run(self, threads: int) -> int:
        """Keeps `threads` cores busy for a moment; returns the number of operations done."""
        others = [self._pool.submit(self._kernel, STEPS) for _ in range(threads - 1)]
        return int(self._kernel(STEPS) + sum(other.result() for other in others))
