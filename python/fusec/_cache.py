"""Compiled libraries on disk, shared by any number of processes.

An entry is one file, KEY.so, which is renamed into place whole and never written again. For a
model with external data, KEY.files lists the files that the compiler read, and their contents go
into the entry's name. Nothing but speed depends on that list or on the locks, and any file may be
deleted at any time.
"""

import contextlib
import fcntl
import hashlib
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


def load(
    key: str | None, build: Callable[[Path], tuple[Path, list[str]]], home: Path = Path(os.devnull)
) -> _runtime.Model:
    """The library for `key`, a SHA-256 in hex. Without one, nothing is stored.

    `build` makes it in the folder that it is given, and also returns the files that it read but
    that `key` does not stand for, relative to `home`.
    """
    if key is None or (cache := _open_folder()) is None:
        # A loaded library outlives its file.
        with tempfile.TemporaryDirectory(prefix="fusec-") as folder:
            return _runtime.Model(os.fsencode(build(Path(folder))[0]))

    listing = cache / f"{key}.files"

    def entry_for(names: list[str]) -> Path:
        facts = ascii([key, *((name, _digest(home / name)) for name in names)])
        return cache / f"{hashlib.sha256(facts.encode()).hexdigest() if names else key}.so"

    if model := _find(entry_for(_read_names(listing))):
        return model
    with _lock(cache / f"{key}.lock"):
        start, expected = time.time_ns(), _read_names(listing)
        if model := _find(before := entry_for(expected)):
            return model
        with tempfile.TemporaryDirectory(prefix=f"{key}.part-", dir=cache) as folder:
            library, names = build(Path(folder))
            entry = entry_for(names)
            # Files that were not expected have no earlier digest to compare with.
            times = ((home / name).stat().st_ctime_ns for name in names)
            if (
                entry != before
                if names == expected
                else any(start < t < time.time_ns() for t in times)
            ):
                raise Error("the model's external data changed during the compile; try again")
            if names:
                listing.write_bytes(os.fsencode("\0".join(names)))
            model = _runtime.Model(os.fsencode(library))
            with library.open("rb") as file:
                os.fsync(file.fileno())  # Or a crash could leave holes where the weights were.
            os.utime(library)  # The newest file is never trimmed.
            library.replace(entry)
    _trim(cache)
    return model


def _read_names(listing: Path) -> list[str]:
    try:
        return os.fsdecode(listing.read_bytes()).split("\0")
    except OSError:
        return []


def _digest(path: Path) -> bytes | None:
    """None for what the compiler will refuse."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return None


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
            if path.suffix in (".so", ".files"):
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
