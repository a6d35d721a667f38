"""docs/operators.md says what the importer does."""

import re

import onnx
import pytest

from helpers import ROOT
from onnx_suite import CASES, DISPUTED, cause_of_refusal

PAGE = (ROOT / "docs/operators.md").read_text()
LEFT_OUT = (
    "String.*|RegexFullMatch|SequenceMap|Optional.*|"
    "ImageDecoder|LinearAttention|Pack|Unpack|DequantizePacked"
)


def test_the_table_is_the_importers(tools):
    assert f"\n\n{tools.call('fusec-operator-table').stdout}\n" in PAGE


def test_the_table_lacks_only_what_the_page_rules_out(tools):
    listed = set(re.findall(r"`(\w+)`", tools.call("fusec-operator-table").stdout))
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    # ONNX Runtime puts one of its own in the default domain.
    names.add("SimplifiedLayerNormalization")
    assert listed == {name for name in names if not re.fullmatch(LEFT_OUT, name)}


@pytest.mark.parametrize("kind", ["Node", "Model"])
def test_the_figures_are_the_suites(kind):
    names = [name for name in CASES if CASES[name].kind == kind]
    refused = sum(bool(cause_of_refusal(name)) for name in names)
    disputed = sum(name in DISPUTED for name in names)
    passed = len(names) - refused - disputed
    assert f"| {kind} | {len(names)} | {passed} | {refused} | {disputed} |" in PAGE
