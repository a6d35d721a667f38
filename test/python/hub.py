"""Public models that tests download from the Hugging Face hub, which keeps them in its cache."""

from pathlib import Path

import pytest
from huggingface_hub import errors, hf_hub_download

from bench.models import load_models

FILES = {model.name: model.hub for model in load_models() if model.hub}
FILES["kokoro int8"] = (FILES["kokoro"][0], "onnx/model_quantized.onnx")
FILES["piper settings"] = (FILES["piper"][0], f"{FILES['piper'][1]}.json")


def download(name):
    """The path of one of FILES. Skips the test, and says why, if the hub does not give it."""
    repository, file = FILES[name]
    try:
        return Path(hf_hub_download(repository, file))
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        pytest.skip(f"can't download {file} from {repository} on the Hugging Face hub: {error}")
