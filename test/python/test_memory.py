"""Results that take the place of an input, and runs that are cut into pieces."""

import numpy as np
import pytest

from helpers import GraphBuilder, assert_close


def run_everywhere(tools, model, runs, *flags):
    artifact = tools.compile(model, "--target=cpu,cuda", *flags)
    for inputs in runs:
        expected = tools.interpret(model, inputs)
        assert_close(tools.run(artifact, inputs, threads=3), expected)
        assert_close(tools.simulate(artifact, inputs), expected)


def count_updates(tools, model, *flags):
    return tools.call("fusec", tools.save(model), "--emit=fused", *flags).stdout.count("updates =")


@pytest.mark.parametrize(
    ("flags", "updates"),
    [
        (["--no-groups"], True),
        (["--dim=H=1..99", "--dim=W=1..99"], True),
        (["--no-fuse"], True),
        (["--no-groups", "--no-winograd"], False),
        (["--no-winograd"], False),
        ([], True),
        (["--turn-bytes=999"], True),
    ],
)
def test_residuals_are_added_once(tools, flags, updates):
    """Most tiles compute their last row twice, and so must not update."""
    g, rng = GraphBuilder(), np.random.default_rng(0)

    def conv(x):
        return g.op("Conv", x, g.constant(rng.normal(size=(19, 19, 3, 3)) / 13), pads=[1] * 4)

    x = conv(g.input([1, 19, "H", "W"]))
    for _ in range(2):
        x = g.op("Add", conv(g.op("Relu", conv(x))), x)
    model = g.model(conv(x))
    assert (count_updates(tools, model, *flags) > 0) == updates
    runs = [[rng.standard_normal((1, 19, *size), np.float32)] for size in [(1, 1), (9, 14)]]
    run_everywhere(tools, model, runs, *flags)


def test_a_scatter_copies_nothing(tools):
    g = GraphBuilder()
    x = g.op("Neg", g.input(["N", 21]))
    for row in (1, -1, 1):
        where = g.constant([[row]], np.int64)
        x = g.op("ScatterND", x, where, g.constant(np.full((1, 21), row)), reduction="add")
    model = g.model(g.op("Neg", x))
    assert count_updates(tools, model) == 3
    run_everywhere(tools, model, [[np.arange(63, dtype=np.float32).reshape(3, 21)]])


def test_a_long_run_fails_in_its_last_piece(tools):
    g = GraphBuilder()
    x = first = g.input(["N", 3])
    for _ in range(150):
        x = g.op("Sub", first, x if x != first else g.op("Neg", x))
    model = g.model(g.op("Gather", x, g.input([1], np.int64)), x)
    data = np.arange(6, dtype=np.float32).reshape(2, 3)
    run_everywhere(tools, model, [[data, np.int64([1])]], "--no-fuse")
    with pytest.raises(AssertionError, match="an index is out of range"):
        tools.run(tools.compile(model, "--no-fuse"), [data, np.int64([2])])
