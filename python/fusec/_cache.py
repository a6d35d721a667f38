"""Compiled libraries on disk, shared by any number of processes.

An entry is one file, KEY.so, which is renamed into place whole and never written again. Nothing
but speed depends on the locks, and any file may be deleted at any time.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from . import _runtime
from ._errors import Error

_MAX_BYTES = 4 << 30
_ABANDONED_AFTER_SECONDS = 24 * 3600
_KEY_PATTERN = "[0-9a-f]" * 64


def load(key: str, build: Callable[[Path], Path]) -> _runtime.Model:
    """The library for `key`, a SHA-256 in hex. `build` makes it in the folder that it is given."""
    cache = _open_folder()
    if cache is None:
        # A loaded library outlives its file.
        with tempfile.TemporaryDirectory(prefix="fusec-") as folder:
            return _runtime.Model(os.fsencode(build(Path(folder))))

    entry = cache / f"{key}.so"
    if model := _find(entry):
        return model
    with _lock(cache / f"{key}.lock"):
        if model := _find(entry):
            return model
        with tempfile.TemporaryDirectory(prefix=f"{key}.part-", dir=cache) as folder:
            library = build(Path(folder))
            model = _runtime.Model(os.fsencode(library))
            with library.open("rb") as file:
                os.fsync(file.fileno())  # Or a crash could leave holes where the weights were.
            library.replace(entry)
    _trim(cache)
    return model


def _open_folder() -> Path | None:
    chosen = os.environ.get("FUSEC_CACHE_DIR")
    if chosen == "":
        return None
    try:
        cache = Path(chosen or Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache", "fusec"))
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(cache, os.W_OK) and not os.statvfs(cache).f_flag & os.ST_NOEXEC:
            return cache.absolute()
        problem = f"{cache} is read-only, or mounted noexec"
    except (OSError, RuntimeError) as error:
        problem = str(error)
    message = f"compiling without a cache: {problem}; set FUSEC_CACHE_DIR to another folder"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
    return None


def _find(entry: Path) -> _runtime.Model | None:
    """None also if the entry is damaged, so that it is built again."""
    try:
        model = _runtime.Model(os.fsencode(entry))
    except Error:
        return None
    with contextlib.suppress(OSError):
        os.utime(entry, ns=(time.time_ns(), entry.stat().st_mtime_ns))
    return model


@contextlib.contextmanager
def _lock(path: Path) -> Iterator[None]:
    """Has one process build while the others wait. The system unlocks if that one is killed."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):  # Some file systems have no locks.
            file = undo.enter_context(path.open("ab"))
            undo.callback(path.unlink, missing_ok=True)
            fcntl.flock(file, fcntl.LOCK_EX)
            # Closing would not unlock it while a forked child has the file too.
            undo.callback(fcntl.flock, file, fcntl.LOCK_UN)
        yield


def _trim(cache: Path) -> None:
    """Deletes the entries that were used longest ago, and what killed processes left."""
    entries = []
    for path in cache.glob(f"{_KEY_PATTERN}.*"):
        with contextlib.suppress(OSError):  # Others trim too.
            status = path.stat()
            abandoned = time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS
            if path.suffix == ".so":
                entries.append((status.st_atime_ns, status.st_size, path))
            elif abandoned and path.suffix == ".lock":
                path.unlink()
            elif abandoned and path.suffix.startswith(".part-"):
                shutil.rmtree(path)
    total = 0
    for rank, (_, size, path) in enumerate(sorted(entries, reverse=True)):
        total += size
        if rank and total > _MAX_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
