"""Devices: their names, and what to compile for them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ._errors import NoDeviceError

_ARCHITECTURES = (75, 80, 90)  # Each also runs on all later cards.
PROVIDERS = {"CPUExecutionProvider": "cpu", "CUDAExecutionProvider": "cuda"}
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


def device_for_providers(providers: Sequence[Provider]) -> str:
    """ONNX Runtime's list of choices, the best first, as a device."""
    choices = [(each, {}) if isinstance(each, str) else each for each in providers]
    if not all(name in PROVIDERS for name, _ in choices):
        known = ", ".join(PROVIDERS)
        raise ValueError(f"providers is {providers!r}, but must be a list of {known}")
    devices = [PROVIDERS[name] for name, _ in choices] or ["cpu"]
    if devices[0] == "cpu":
        return "cpu"
    card = str(choices[0][1].get("device_id", 0))
    return "auto" if card == "0" and "cpu" in devices else f"cuda:{card}"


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
