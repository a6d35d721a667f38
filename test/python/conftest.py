"""Fixtures for every end-to-end test."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("helpers")
# Importing ONNX Runtime would otherwise contact its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from helpers import ROOT, Tools  # noqa: E402 (must follow the lines above)


@pytest.fixture(scope="session")
def bin_dir():
    """The folder of the programs under test."""
    return Path(os.environ.get("FUSEC_BIN", ROOT / "build/bin")).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_settings(tmp_path_factory):
    """Keeps the tests out of the user's compile cache, and off the user's device."""
    os.environ["FUSEC_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("FUSEC_DEVICE", None)


@pytest.fixture(autouse=True)
def repeatable_noise(monkeypatch):
    """Without a seed, each session draws other random numbers, and a test could fail by chance."""
    monkeypatch.setattr("fusec._options._seed", 0)


@pytest.fixture
def tools(bin_dir, tmp_path):
    """Those programs, working in this test's own folder."""
    return Tools(bin_dir, tmp_path)
