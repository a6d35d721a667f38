"""Compiles ONNX models to native code and runs them, with ONNX Runtime's interface."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._errors import CancelledError, CompileError, Error, InputError, NoDeviceError

__all__ = [
    "CancelledError",
    "CompileError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "ImageFormat",
    "InferenceSession",
    "InputError",
    "ModelMetadata",
    "NoDeviceError",
    "NodeArg",
    "OrtValue",
    "Placement",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

if _TYPE_CHECKING:
    from ._image import ImageFormat
    from ._options import (
        ExecutionMode,
        ExecutionOrder,
        GraphOptimizationLevel,
        RunOptions,
        SessionOptions,
        disable_telemetry_events,
        preload_dlls,
        set_default_logger_severity,
        set_default_logger_verbosity,
        set_seed,
    )
    from ._placement import Placement, get_all_providers, get_available_providers, get_device
    from ._session import InferenceSession, ModelMetadata, NodeArg
    from ._values import IOBinding, OrtValue
else:
    # These come on first use: the NumPy operators work where the native parts can't be loaded,
    # and the command-line tools start without importing NumPy.
    _HOMES = ("._placement", "._options", "._image", "._values", "._session")

    def __getattr__(name: str) -> object:
        if name in __all__:
            homes = (_import_module(home, __name__) for home in _HOMES)
            return next(getattr(home, name) for home in homes if hasattr(home, name))
        if name in ("ops", "torch"):
            return _import_module(f".{name}", __name__)
        if name == "__version__":
            return _import_module("._runtime", __name__).VERSION
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
