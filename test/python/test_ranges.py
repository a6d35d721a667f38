"""--dim SYMBOL=LOW..HIGH."""

import numpy as np
import pytest

from helpers import GraphBuilder, assert_close


@pytest.fixture
def model(tools):
    g = GraphBuilder()
    return tools.save(g.model(g.op("MatMul", g.input(["N", 8]), g.constant(np.eye(8)))))


def graph(tools, model, *flags):
    return tools.call("fusec", model, "--emit=graph", *flags).stdout


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_only_sizes_in_the_range_run(tools, model, target):
    artifact = tools.compile(model, "--dim", "N=3..5", f"--target={target}")
    run = tools.run if target == "cpu" else tools.simulate
    x = np.arange(48, dtype=np.float32).reshape(6, 8)
    for size in (3, 5):
        assert_close(run(artifact, [x[:size]]), [x[:size]])
    for size in (0, 2, 6):
        with pytest.raises(AssertionError, match=r"'N' is outside 3\.\.5, the range that --dim"):
            run(artifact, [x[:size]])


def test_a_later_dim_or_a_shape_replaces_the_range(tools, model):
    assert "fc.guard <N, -N + 9>" in graph(tools, model, "--dim=N=4", "--dim=N=0..9")
    fixed = graph(tools, model, "--dim=N=4")
    assert "fc.guard" not in fixed
    for flags in (["--dim=N=4..4"], ["--dim=N=7..9", "--dim=N=4"], ["--shape=x0=4x8"]):
        assert graph(tools, model, "--dim=N=2..4", *flags) == fixed


def test_a_gradient_keeps_the_range(tools, model):
    flags = ["--dim=N=3..5", "--grad"]
    assert "is outside 3..5" in graph(tools, model, *flags)
    assert "float32[4,8]" in tools.call("fusec", model, "--verify", *flags).stderr


@pytest.mark.parametrize(
    "value", ["N=5..3", "N=-1..3", "N=1..", "N=..3", "N=1...3", "N=1..2..3", "=1..3", "1..3", "N="]
)
def test_a_malformed_range(tools, model, value):
    message = tools.call("fusec", model, "--explain", "--dim", value, status=2).stderr
    assert f"SYMBOL=LOW..HIGH, with 0 <= LOW <= HIGH, not '{value}'" in message


def test_a_range_that_contradicts_the_model_or_an_option(tools, model, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 8), np.float32))
    for flag, complaint in [
        ("--dim=M=1..2", "--dim names 'M', which is not a symbol"),
        ("--shape=x0=6x8", "--shape makes 'N' 6, but --dim gives it the range 3..5"),
        (f"--const=x0={tmp_path}/x.npy", "--const makes 'N' 2, but --dim gives it the range 3..5"),
    ]:
        result = tools.call("fusec", model, "--explain", "--dim=N=3..5", flag, status=1)
        assert complaint in result.stderr


@pytest.mark.parametrize(("sizes", "chosen"), [("601..700", 602), ("0..1", 1), ("1..99", 2)])
def test_verify_draws_inside_the_range(tools, model, sizes, chosen):
    result = tools.call("fusec", model, "--verify", f"--dim=N={sizes}")
    assert f"float32[{chosen},8]" in result.stderr


def test_a_batch_is_tuned_inside_its_range(tools, model, tmp_path):
    assert "Tuned" in tools.call("fusec", model, "-o", tmp_path, "--tune", "--dim=N=3..5").stderr
