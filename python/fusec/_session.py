"""InferenceSession: ONNX Runtime's interface, on compiled artifacts."""

import copy
import hashlib
import itertools
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from numpy.typing import ArrayLike, NDArray

from . import _cache, _runtime, _tensors
from ._artifact import Artifact, Request
from ._compiler import OperatorCall, compile_model
from ._errors import CancelledError, CompileError, Error, InputError
from ._image import ImageFormat
from ._options import RunOptions, SessionOptions, session_seed
from ._placement import (
    PROVIDERS,
    Placement,
    Provider,
    card_index,
    choose_target,
    default_device,
    device_for_providers,
    likely_device,
    warn_of_cpu,
)
from ._recompiler import Recompiler, is_open
from ._source import Shapes, Source
from ._state import State
from ._tensors import TensorInfo
from ._values import IOBinding, OrtValue

_Tensor = TypeVar("_Tensor")
_Progress = Callable[[float], object]
_ProviderOptions = Sequence[Mapping[str, object]]


@dataclass(frozen=True)
class NodeArg:
    """An input, output or state of a model."""

    name: str
    type: str
    """As ONNX spells it, such as "tensor(float)"."""
    shape: list[int | str]
    """Each axis's extent, or the symbol or formula that gives it."""
    pixel_format: str | None = None
    """Only for an image, such as "rgb"."""


@dataclass(frozen=True)
class ModelMetadata:
    """What an ONNX file says of itself."""

    custom_metadata_map: dict[str, str]
    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str


class InferenceSession:
    """A compiled model. A pickle holds its code.

    Any number of threads may call `run` at once, unless it has state: then it is one stream.
    """

    _source: Source | None = None
    _options: Any = None
    # Libraries read ONNX Runtime's private `_model_path`, `_providers` and `_provider_options`.
    _model_path: str | None = None

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | None = None,
        sess_options: object = None,
        providers: Sequence[Provider] | None = None,
        provider_options: _ProviderOptions | None = None,
        *,
        model: str | os.PathLike[str] | bytes | None = None,
        threads: int | None = None,
        shapes: Shapes | None = None,
        constants: Mapping[str, ArrayLike] | None = None,
        prelu_slope: Literal["channel"] | None = None,
        precision: Literal["f32", "f16", "bf16", "tf32"] | None = None,
        images: Mapping[str, ImageFormat | str] | None = None,
        state: Mapping[str, str] | None = None,
        device: str | None = None,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        read_config_from_model: object = None,
    ) -> None:
        """Compiles an ONNX file or its bytes, or opens a compiled folder or the library in it.

        `model` is another name for `path_or_bytes`. `threads` is how many threads each run uses; by
        default, one for each CPU. `shapes`, `constants`, `prelu_slope`, `precision`, `images` and
        `state` are the compiler's --shape, --const, --prelu-slope, --precision, --image and
        --state. `device` is "auto", "cpu", "cuda", "cuda:N" or "reference"; by default
        FUSEC_DEVICE, or else "cpu" for ONNX and "auto" for a compiled model. `providers` chooses
        the device in ONNX Runtime's words instead. The last three keywords are ONNX Runtime's, and
        have no effect.
        """
        given = model if path_or_bytes is None else path_or_bytes
        if given is None or (model is not None and path_or_bytes is not None):
            raise TypeError("InferenceSession takes one model, as a path or as bytes")
        self._options = sess_options
        for setting in ("enable_profiling", "optimized_model_filepath"):
            if getattr(sess_options, setting, None):
                warnings.warn(f"fusec writes no file for {setting}", stacklevel=2)
        if threads is None:
            threads = max(getattr(sess_options, "intra_op_num_threads", 0), 0) or None
        _check_threads(threads)
        if providers is not None:
            if device is not None:
                raise ValueError("give either device or providers, not both")
            device = device_for_providers(providers, provider_options)
        device = default_device() if device is None else device
        if device is not None:
            card_index(device)  # Checks the spelling.

        source = given if isinstance(given, bytes) else Path(given)
        self._model_path = None if isinstance(given, bytes) else os.fspath(given)
        settings = {"prelu-slope": prelu_slope, "precision": precision}
        flags = [f"--{name}={value}" for name, value in settings.items() if value]
        if isinstance(source, Path) and (source.is_dir() or source.suffix == ".so"):
            if shapes or constants or flags or images or state:
                raise ValueError(f"{source} is already compiled, so it takes no compiler options")
            loaded = _runtime.Model(os.fsencode(_find_library(source)))
            self._open(loaded, threads, threads is None, device or "auto")
        else:
            dims = sess_options._dims if isinstance(sess_options, SessionOptions) else {}
            self._source = Source(
                source,
                flags,
                shapes=shapes or {},
                dims=dims,
                constants=constants or {},
                images=images or {},
                states=state or {},
            )
            self._open(self._source, threads, threads is None, device or "cpu")

    @classmethod
    def _of_operator(cls, text: str, threads: int | None, device: str) -> "InferenceSession":
        """These always share threads: a program may hold hundreds, and runs them in turn."""
        _check_threads(threads)
        flags, why_no_gpu = choose_target(device)
        session = cls.__new__(cls)
        model = compile_model(OperatorCall(text), flags, {})
        session._open(model, threads, True, device, why_no_gpu)
        return session

    def _open(
        self,
        model: _runtime.Model | Source,
        threads: int | None,
        shares_threads: bool,
        device: str,
        why_no_gpu: str | None = None,
        saved_state: bytes | None = None,
    ) -> None:
        seeds = itertools.count(session_seed())  # Each context takes one.

        def start(compiled: _runtime.Model, device: str) -> Artifact:
            return Artifact(compiled, threads, shares_threads, device, seeds)

        first: Artifact | CompileError
        if isinstance(model, Source):
            target, why_no_gpu = choose_target(device)
            try:
                first = start(model.compile(target), device)
            except CompileError as error:
                if not _needs_shapes(error, model):
                    raise
                first = copy.copy(error)
                inputs, outputs = model.declared("inputs"), model.declared("outputs")
                where = likely_device(device, why_no_gpu)
                name = "CPU" if where == "cpu" else "GPU"
                placement = Placement(
                    where, name, "", "it is compiled for each run's shapes", False
                )
        else:
            first = start(model, device)
        states, state = [], None
        if isinstance(first, Artifact):
            inputs, outputs, placement = first.inputs, first.outputs, first.placement
            states, state = first.states, first.new_state()
        if state and saved_state:
            state.restore(saved_state)
        if why_no_gpu:
            placement = replace(placement, reason=why_no_gpu, fell_back=True)
        if placement.fell_back:
            warn_of_cpu(placement.reason)

        self._first, self._settings = first, (threads, shares_threads, device, why_no_gpu)
        self._inputs, self._outputs, self._placement = inputs, outputs, placement
        self._states, self._state = states, state
        self._providers, self._provider_options = self.get_providers(), self.get_provider_options()
        self._input_names = dict.fromkeys(tensor.name for tensor in inputs)
        self._output_indices = {tensor.name: index for index, tensor in enumerate(outputs)}
        self._recompiler = None
        if isinstance(model, Source) and any(map(is_open, inputs)):
            self._recompiler = Recompiler(
                inputs,
                states,
                lambda shapes: start(model.compile(target, shapes), placement.device),
            )

    def _model(self) -> _runtime.Model:
        if isinstance(self._first, CompileError):
            raise copy.copy(self._first)
        return self._first.model

    def __getstate__(self) -> tuple[Any, ...]:
        saved_state = [self._state.save()] if self._state else []
        return self._model().library(), *self._settings, *saved_state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        library, *settings = state

        def unpack(folder: Path) -> tuple[Path, list[str]]:
            (folder / "libmodel.so").write_bytes(library)
            return folder / "libmodel.so", []

        # Through the cache, a machine's workers map one copy of the weights.
        self._open(_cache.load(hashlib.sha256(library).hexdigest(), unpack), *settings)

    @property
    def placement(self) -> Placement:
        """The device that runs the model, and why."""
        return self._placement

    def get_providers(self) -> list[str]:
        """That device, in ONNX Runtime's words."""
        return [name for name, kind in PROVIDERS.items() if self._placement.device.startswith(kind)]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """For that provider, the number of its card if it has one."""
        _, _, card = self._placement.device.partition(":")
        return {name: {"device_id": card} if card else {} for name in self.get_providers()}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: _ProviderOptions | None = None,
    ) -> None:
        """Moves the session to another device, with its state. No run may be under way."""
        self._move(device_for_providers(providers or (), provider_options))

    def _move(self, device: str) -> None:
        _, why_no_gpu = choose_target(device)
        if likely_device(device, why_no_gpu) != self._placement.device:
            model, saved = (
                self._source or self._model(),
                self._state.save() if self._state else None,
            )
            self._open(model, self._settings[0], self._settings[1], device, saved_state=saved)
            return
        self._settings = (*self._settings[:2], device, why_no_gpu)  # For a pickle.
        if why_no_gpu:
            warn_of_cpu(why_no_gpu)

    def disable_fallback(self) -> None:
        """A session never changes its device by itself."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """Empty, as in ONNX Runtime when there is no profile. fusec-run makes one."""
        return ""

    def get_session_options(self) -> Any:
        """Those that the session was opened with."""
        return self._options or SessionOptions(intra_op_num_threads=self._settings[0] or 0)

    def get_modelmeta(self) -> ModelMetadata:
        """That of the ONNX file, which a compiled folder or a pickle does not have."""
        if self._source is None:
            raise Error("a compiled model holds no metadata: open its ONNX file")
        facts = self._source.description
        rest = (facts[field.name] for field in fields(ModelMetadata)[1:])
        return ModelMetadata(dict(facts["metadata"]), *rest)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that `run` needs, in the model's order."""
        return list(map(_node_arg, self._inputs))

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the model's order."""
        return list(map(_node_arg, self._outputs))

    def get_states(self) -> list[NodeArg]:
        """The inputs that each run takes from the one before, and which `run` does not take."""
        return list(map(_node_arg, self._states))

    def reset_state(self) -> None:
        """Starts a new stream: the state is zeros again, of any shapes."""
        self._require_state().reset()

    def save_state(self) -> bytes:
        """A copy of the state, which any session or C context of this model can restore."""
        return self._require_state().save()

    def restore_state(self, saved: bytes) -> None:
        """Has the next run go on from where `save_state` gave these bytes."""
        self._require_state().restore(saved)

    def _require_state(self) -> State:
        if self._state is None:
            raise Error("the session has no state: open the ONNX file with state={INPUT: OUTPUT}")
        return self._state

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Empty, since an input's default value is compiled in. `constants` replaces it."""
        return []

    @overload
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
        *,
        out: None = None,
        stream: int = 0,
        progress: _Progress | None = None,
    ) -> list[NDArray[Any]]: ...
    @overload
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
        *,
        out: Sequence[_Tensor],
        stream: int = 0,
        progress: _Progress | None = None,
    ) -> list[_Tensor]: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
        *,
        out: Sequence[Any] | None = None,
        stream: int = 0,
        progress: _Progress | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them. Releases the GIL meanwhile.

        Inputs are arrays or DLPack tensors. The results are new arrays, or else the arrays or
        DLPack tensors in `out`, which the kernels write. Tensors on a GPU are used in the order of
        the CUDA stream `stream`, after the work that their library has queued for them.

        `progress` gets the fraction done, on this thread. An exception from it stops the run, as do
        Ctrl-C and `run_options.terminate`.
        """
        wanted = self._find_outputs(output_names) if output_names else range(len(self._outputs))
        places = {} if out is None else dict(zip(wanted, out, strict=False))
        if out is not None and not len(places) == len(out) == len(wanted):
            raise InputError(f"`out` needs a tensor for each of {len(wanted)} different outputs")
        return self._run(input_feed, wanted, places, run_options, stream, progress)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread. `callback` gets the outputs, `user_data`, and any error's text."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                results, problem = self.run(output_names, feed, run_options), ""
            except Exception as error:
                results, problem = [], str(error)
            callback(results, user_data, problem)

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like `run`."""
        feed = {name: value._tensor for name, value in input_dict_ort_values.items()}
        return list(map(OrtValue, self.run(output_names, feed, run_options)))

    def io_binding(self) -> IOBinding:
        """A new one, with nothing bound."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Like `run`. The binding then holds the outputs."""
        bound = iobinding._places
        if not bound:
            raise InputError("no output is bound: call bind_output first")
        wanted = self._find_outputs(list(bound))
        pairs = zip(wanted, bound.values(), strict=True)
        places = {index: place for index, place in pairs if place is not None}
        results = self._run(iobinding._inputs, wanted, places, run_options)
        iobinding._results = dict(zip(bound, results, strict=True))

    def _run(
        self,
        feed: Mapping[str, object],
        wanted: Sequence[int],
        places: Mapping[int, object],
        options: RunOptions | None,
        stream: int = 0,
        progress: _Progress | None = None,
        *,
        waits: bool = True,
    ) -> list[Any]:
        if options is not None:
            if not hasattr(options, "terminate"):
                raise TypeError(f"run_options is a {type(options).__name__}, not RunOptions")
            if options.terminate:
                raise CancelledError("the run did not start, because its options say `terminate`")
        if progress is not None and not callable(progress):
            raise TypeError(f"progress is a {type(progress).__name__}, not a function")
        feed = {name: value for name, value in feed.items() if value is not None}
        if feed.keys() != self._input_names.keys():
            raise _wrong_inputs(feed, self._input_names, self._states)
        consumer = _tensors.Consumer(self._placement.device, stream)
        inputs = [_tensors.readable(info, feed[info.name], consumer) for info in self._inputs]
        request = Request(inputs, wanted, places, consumer, self._state, options, progress, waits)
        if self._state is None:
            return self._serve(request)
        with self._state.claim():
            return self._serve(request)

    def _serve(self, request: Request) -> list[Any]:
        outcome = self._first.run(request) if isinstance(self._first, Artifact) else None
        if isinstance(outcome, list):
            return outcome
        if self._recompiler:
            return self._recompiler.run(request, outcome)
        assert outcome is not None
        raise outcome

    def _find_outputs(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise TypeError(f"output_names is a list of names: pass [{names!r}]")
        try:
            return [self._output_indices[name] for name in names]
        except KeyError as name:
            known = _quoted(self._output_indices)
            raise InputError(f"the model has no output {name}; it gives {known}") from None


def _check_threads(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= _runtime.MAX_THREADS:
        raise ValueError(f"threads is {threads}, but must be from 1 to {_runtime.MAX_THREADS}")


def _find_library(path: Path) -> Path:
    """A folder's artifact, for pickling. Without exactly one, the runtime says what is wrong."""

    def has_note(library: Path) -> bool:
        try:
            with library.open("rb") as file:
                return b"\1\0\0\0fusec\0" in file.read(4096)
        except OSError:
            return False

    found = [each for each in path.glob("[!.]*.so") if each.is_file() and has_note(each)]
    return found[0] if len(found) == 1 else path


def _needs_shapes(error: CompileError, source: Source) -> bool:
    """Whether the compiler asks for the inputs' shapes, which a run will supply."""
    if error.needs_constant is not None or not re.search(r"^  help: .*--shape", str(error), re.M):
        return False
    inputs = source.declared("inputs")
    if source.states or any(tensor.pixel_format and not tensor.shape for tensor in inputs):
        return False  # A run gives neither a state's shape, nor where a model has its channels.
    return any(map(is_open, inputs)) and all(tensor.type != "undefined" for tensor in inputs)


def _node_arg(tensor: TensorInfo) -> NodeArg:
    name, kind, shape, pixel_format = tensor
    return NodeArg(name, _tensors.onnx_type(kind), list(shape or ()), pixel_format)


def _wrong_inputs(
    given: Mapping[str, object], needed: Mapping[str, object], states: Sequence[TensorInfo]
) -> InputError:
    if kept := [state.name for state in states if state.name in given]:
        return InputError(f"{kept[0]!r} is state, which the session feeds by itself")
    if unknown := [name for name in given if name not in needed]:
        return InputError(f"the model has no input {unknown[0]!r}; it takes {_quoted(needed)}")
    return InputError(f"missing input: {_quoted(name for name in needed if name not in given)}")


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"
