"""Runs the examples of the pages on fused operators and gradients. test/ops runs the one in C++."""

import re
import shlex

import pytest

from helpers import ROOT


def examples(page):
    """Each block's tag and text."""
    return re.findall(r"^```(.+?)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)


@pytest.mark.parametrize("page", ["fused-operators.md", "gradients.md"])
def test_examples(page, tools, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    variables = {}
    for tag, text in examples(page):
        if tag == "sh":
            program, *arguments = shlex.split(text)
            tools.call(program.removeprefix("build/bin/"), *arguments)
        elif tag == "python":
            exec(text, variables)
    assert "ops" in variables


def test_example_with_torch():
    pytest.importorskip("torch", reason="PyTorch is not installed: run scripts/test --torch")
    (text,) = [text for tag, text in examples("gradients.md") if tag == "python torch"]
    exec(text, {})
