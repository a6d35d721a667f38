"""ONNX Runtime's settings. Most steer its interpreter, and so have no effect here."""

import enum
import operator
import secrets
from dataclasses import dataclass, field

_seed: int | None = None


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)
class _Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} has no entry {key!r}")
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class SessionOptions(_Options):
    """Only `intra_op_num_threads` and the sizes of named dimensions have an effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    use_per_session_threads: bool = True
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fixes a symbolic dimension, if the model has it."""
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """The dimension stays symbolic, so it takes that size among others."""

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return self._entry(key)


@dataclass(slots=True, kw_only=True)
class RunOptions(_Options):
    """Only `terminate` has an effect: setting it stops the runs that have these options."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)
        if name == "terminate" and value:
            from ._runtime import terminate

            terminate(self)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return self._entry(key)


def set_seed(seed: int, /) -> None:
    """Has each session that is opened from now on draw the random numbers of `seed`."""
    global _seed
    _seed = operator.index(seed)


def session_seed() -> int:
    return secrets.randbits(64) if _seed is None else _seed


def set_default_logger_severity(severity: int, /) -> None:
    """fusec keeps no log. Python's `warnings` module filters its warnings."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """fusec keeps no log."""


def disable_telemetry_events() -> None:
    """fusec sends none."""


def preload_dlls(*arguments: object, **keywords: object) -> None:
    """fusec needs no CUDA library but the driver."""
