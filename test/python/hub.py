"""Public models that tests download from the Hugging Face hub, which keeps them in its cache."""

from pathlib import Path

import pytest
from huggingface_hub import errors, hf_hub_download

PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
FILES = {
    "piper": ("rhasspy/piper-voices", PIPER),
    "piper settings": ("rhasspy/piper-voices", f"{PIPER}.json"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def download(name):
    """The path of one of FILES. Skips the test, and says why, if the hub does not give it."""
    repository, file = FILES[name]
    try:
        return Path(hf_hub_download(repository, file))
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        pytest.skip(f"can't download {file} from {repository} on the Hugging Face hub: {error}")
