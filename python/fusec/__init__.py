"""Compiles ONNX models to native code and runs them, with ONNX Runtime's interface."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._errors import CompileError, Error, InputError, NoDeviceError

__all__ = [
    "CompileError",
    "Error",
    "InferenceSession",
    "InputError",
    "NoDeviceError",
    "NodeArg",
    "Placement",
]

if _TYPE_CHECKING:
    from ._placement import Placement
    from ._session import InferenceSession, NodeArg
else:
    # These come on first use: the NumPy operators work where the native parts can't be loaded,
    # and the command-line tools start without importing NumPy.
    _HOMES = {"InferenceSession": "._session", "NodeArg": "._session", "Placement": "._placement"}

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(_import_module(_HOMES[name], __name__), name)
        if name in ("ops", "torch"):
            return _import_module(f".{name}", __name__)
        if name == "__version__":
            return _import_module("._runtime", __name__).VERSION
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
