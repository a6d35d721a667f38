"""Starts the compiler. As a process of its own, it cannot take the interpreter down."""

import ctypes
import functools
import hashlib
import json
import os
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from . import _cache, _runtime
from ._errors import CompileError, Error
from ._tools import PREFIX

_COMPILER = PREFIX / "bin" / "fusec"
# What the compiler's default --cpu adds to the level for a quantized model, if the machine has it.
_EXTENSIONS = ("avx512vnni", "avxvnni", "dotprod", "i8mm")


class OperatorCall(NamedTuple):
    """One operator, as `fusec --op` takes it in place of a model."""

    text: str


def compile_model(
    source: Path | bytes | OperatorCall, flags: Sequence[str], constants: Mapping[str, bytes]
) -> _runtime.Model:
    """Loads what the compiler makes of an ONNX file, of its bytes, or of one operator.

    `constants` binds inputs to the contents of .npy files.
    """
    settings = [*flags, *((name, hashlib.sha256(npy).digest()) for name, npy in constants.items())]
    key = _key(source, settings)
    home = source.parent.resolve() if isinstance(source, Path) else None
    # A depfile can't name a path with a line break, and the cache needs one.
    cached = not isinstance(source, Path) or "\n" not in f"{home}{source.absolute()}"

    def build(folder: Path) -> tuple[Path, list[str]]:
        subject = _name(source, folder)
        for index, (name, npy) in enumerate(constants.items()):
            (folder / f"{index}.npy").write_bytes(npy)
            subject.append(f"--const={name}={folder}/{index}.npy")
        if home and cached:
            subject.append(f"--depfile={folder}/model.d")
        try:
            _run_compiler([*subject, "-o", str(folder), "--name", "model", *flags], source)
        except CompileError as error:
            if isinstance(source, bytes) and "external data" in str(error):
                advice = "a model with external data must be given by its path, not its bytes"
                raise CompileError(advice) from error
            raise
        if not isinstance(source, OperatorCall):
            # The loader ignores what follows a library.
            with (folder / "libmodel.so").open("ab") as library:
                library.write(b"\0" + json.dumps(describe_model(source)).encode())
        if _key(source, settings) != key:
            raise Error("the model or the compiler changed during the compile; try again")
        return folder / "libmodel.so", _data_files(folder, home) if home and cached else []

    try:
        return _cache.load(key if cached else None, build, home or Path(os.devnull))
    except OSError as error:
        raise Error(f"cannot store the compiled model: {error}") from error


def describe_model(source: Path | bytes) -> dict[str, Any]:
    """What an ONNX file declares, as `fusec --describe` prints it."""
    with tempfile.TemporaryDirectory(prefix="fusec-") as folder:
        return dict(json.loads(_run_compiler([*_name(source, Path(folder)), "--describe"], source)))


def stored_description(model: _runtime.Model) -> dict[str, Any]:
    """The same, from what `compile_model` made of the file, which may since have gone."""
    library = model.library()
    return dict(json.loads(library[library.rindex(b"\0") + 1 :]))


def _name(source: Path | bytes | OperatorCall, folder: Path) -> list[str]:
    """The compiler's arguments for `source`. Bytes are written to `folder`."""
    if isinstance(source, OperatorCall):
        return ["--op", source.text]
    if isinstance(source, bytes):
        (folder / "model.onnx").write_bytes(source)
        return [str(folder / "model.onnx")]
    # A leading dash would make the path an option.
    return [str(source.absolute() if str(source).startswith("-") else source)]


def _key(source: Path | bytes | OperatorCall, settings: Sequence[object]) -> str:
    """Stands for everything that the compiler's result depends on, apart from external data."""
    try:
        compiler = _COMPILER.stat()
    except OSError as error:
        raise Error(f"cannot find the compiler, {_COMPILER}: {error.strerror}") from error
    facts: list[object] = [compiler.st_size, compiler.st_mtime_ns, _host()]
    facts += settings
    if isinstance(source, OperatorCall):
        facts.append(source)
    elif isinstance(source, bytes):
        facts.append(hashlib.sha256(source).digest())
    else:
        try:
            model = source.read_bytes()
        except OSError as error:
            raise CompileError(f"{source}: can't read the file: {error.strerror}") from None
        facts.append(hashlib.sha256(model).digest())
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


@functools.cache
def _host() -> str:
    """This machine's level with all its extensions, such as "x86-64-v3+avxvnni"."""
    level = _runtime.host_processor()
    supports = ctypes.CDLL(_runtime.__file__).fusec_host_supports
    return "+".join([level, *(e for e in _EXTENSIONS if supports(f"{level}+{e}".encode()))])


def _data_files(folder: Path, home: Path) -> list[str]:
    """What the depfile in `folder` lists after the library and the model, from `home`."""
    _, _, *lines = os.fsdecode((folder / "model.d").read_bytes()[:-1]).split(" \\\n  ")
    paths = (
        Path(line.replace("\\ ", " ").replace("\\#", "#").replace("$$", "$")) for line in lines
    )
    return [str(path.relative_to(home)) for path in paths if path.parent != folder]


def _run_compiler(arguments: Sequence[str], source: Path | bytes | OperatorCall) -> str:
    """Returns what it printed."""
    origin = f"{source}: " if isinstance(source, Path) else ""
    try:
        result = subprocess.run(
            [_COMPILER, *arguments, "--messages=json"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise Error(f"cannot start the compiler, {_COMPILER}: {error.strerror}") from error
    if result.returncode < 0:
        raise Error(f"the compiler was ended by signal {-result.returncode}\n{result.stderr}")
    for line in result.stderr.split("\n"):
        if not line.startswith("{"):
            continue
        report = json.loads(line)
        if report["severity"] == "warning":
            warnings.warn(origin + report["message"], stacklevel=1)
        else:
            refusal = CompileError(origin + report["message"])
            refusal.needs_constant = report.get("needs_const")
            raise refusal
    if result.returncode:
        raise CompileError(result.stderr.strip())
    return result.stdout
