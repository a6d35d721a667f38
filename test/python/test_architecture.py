"""The listings of docs/architecture.md are what the compiler prints."""

import re

import numpy as np

from helpers import ROOT, GraphBuilder


def test_each_line_is_printed(tools):
    g = GraphBuilder()
    weights, bias, slopes = (g.constant(np.ones(s)) for s in [(16, 3, 3, 3), 16, (16, 1, 1)])
    y = g.op("Conv", g.input(["N", 3, 32, 32]), weights, bias, pads=[1] * 4)
    model = tools.save(g.model(g.op("PRelu", y, slopes)))
    page = (ROOT / "docs/architecture.md").read_text()
    listings = re.findall(r"```mlir\n(.*?)```", page, re.DOTALL)
    for listing, stage in zip(listings, ["graph", "fused", "fused", "loops"], strict=True):
        printed = tools.call("fusec", model, "--cpu=x86-64-v3", f"--emit={stage}").stdout
        for line in listing.splitlines():
            # The names of values change with every edit of an emitter.
            pattern = re.sub(r"%\w+", r"%\\w+", re.escape(line.strip())).replace(r"\.\.\.", ".*")
            assert re.search(pattern, printed), line
