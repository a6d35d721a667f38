"""docs/operators.md says what the importer does."""

from helpers import ROOT

PAGE = (ROOT / "docs/operators.md").read_text()


def test_the_table_is_the_importers(tools):
    assert f"\n\n{tools.call('fusec-operator-table').stdout}\n" in PAGE
