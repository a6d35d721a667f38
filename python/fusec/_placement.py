"""Devices: their names, and what to compile for them."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ._errors import NoDeviceError

_ARCHITECTURES = (75, 80, 90)  # Each also runs on all later cards.
PROVIDERS = {"CUDAExecutionProvider": "cuda", "CPUExecutionProvider": "cpu"}
Provider = str | tuple[str, Mapping[str, object]]


@dataclass(frozen=True)
class Placement:
    """Where a session runs."""

    device: str
    """Either "cpu" or "cuda:N"."""
    name: str
    """Either "CPU" or the card's name."""
    processor: str
    """What the code was compiled for, such as "x86-64-v3" or "sm_80"."""
    reason: str
    fell_back: bool
    """Whether "auto" looked for a GPU, and found none that it could use."""


def default_device() -> str | None:
    """What FUSEC_DEVICE asks for."""
    device = os.environ.get("FUSEC_DEVICE") or None
    if device:
        card_index(device, "FUSEC_DEVICE")
    return device


def get_all_providers() -> list[str]:
    """The devices that fusec has, the best first, in ONNX Runtime's words."""
    return list(PROVIDERS)


def get_available_providers() -> list[str]:
    """The devices that this machine has, the best first, in ONNX Runtime's words."""
    _, why_no_gpu = choose_target("auto")
    return [name for name, kind in PROVIDERS.items() if kind == "cpu" or not why_no_gpu]


def get_device() -> str:
    """The best of them: "GPU" or "CPU"."""
    return "CPU" if choose_target("auto")[1] else "GPU"


def device_for_providers(
    providers: Sequence[Provider], options: Sequence[Mapping[str, object]] | None
) -> str:
    """ONNX Runtime's list of choices, the best first, as a device."""
    if isinstance(providers, str):
        raise ValueError(f"providers is a list of names: pass [{providers!r}]")
    if options and len(options) != len(providers):
        raise ValueError("provider_options must have one entry for each of the providers")
    choices = [
        (each, options[index] if options else {}) if isinstance(each, str) else each
        for index, each in enumerate(providers)
    ]
    for name, _ in choices:
        if name not in PROVIDERS:
            warnings.warn(f"skipping {name!r}: fusec has {' and '.join(PROVIDERS)}", stacklevel=3)
    name, settings = next((each for each in choices if each[0] in PROVIDERS), ("", {}))
    if PROVIDERS.get(name) != "cuda":
        return "cpu"
    card = str(settings.get("device_id", 0))
    if card == "0":
        return "auto"
    if "CPUExecutionProvider" in dict(choices):
        try:
            choose_target(f"cuda:{card}")
        except NoDeviceError as error:
            warn_of_cpu(str(error))
            return "cpu"
    return f"cuda:{card}"


def warn_of_cpu(reason: str) -> None:
    """For a function that one of the session's public methods calls."""
    warnings.warn(f"running on the CPU: {reason}", RuntimeWarning, stacklevel=4)


def likely_device(device: str, why_no_gpu: str | None) -> str:
    """The "cpu" or "cuda:N" that `device` stands for, given what `choose_target` found."""
    card = None if why_no_gpu else card_index(device)
    return "cpu" if card is None else f"cuda:{card}"


def card_index(device: str, origin: str = "device") -> int | None:
    """The card that `device` would use, if any."""
    try:
        from . import _runtime

        name = "cpu" if device == "reference" else device
        return _runtime.card_index(str.encode(name, errors="replace"))
    except ImportError:
        return None  # The NumPy operators work without the native parts.
    except ValueError:
        raise ValueError(
            f"{origin} is {device!r}, but must be auto, cpu, cuda, cuda:N or reference"
        ) from None


def choose_target(device: str) -> tuple[list[str], str | None]:
    """The compiler's flags for `device`; and, if "auto" found no GPU, the reason."""
    from ._runtime import cuda_capability

    index = card_index(device)
    if index is None:
        return ["--reference"] if device == "reference" else [], None
    try:
        capability = cuda_capability(index)
        if capability >= _ARCHITECTURES[0]:
            arch = max(arch for arch in _ARCHITECTURES if arch <= capability)
            # Only loading the kernels shows whether the driver can compile them.
            target = "cpu,cuda" if device == "auto" else "cuda"
            return [f"--target={target}", f"--arch=sm_{arch}"], None
        cause = f"the card is too old: it is sm_{capability}, and fusec needs sm_75"
    except NoDeviceError as error:
        cause = str(error)
    if device == "auto":
        return [], cause
    raise NoDeviceError(f"cannot use cuda:{index}: {cause}")
