"""Sequences, against ONNX Runtime. The loops are written as PyTorch exports them."""

import numpy as np
import pytest

from flow_cases import check, normal, parse, refusal
from onnx_cases import ENGINES

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1},
    bool yes = {1}, float none = {0}, int64[1] axis = {1}, int64[3] sizes = {1, 0, 3}>"""
TENSORS = [[normal(t, 4, n)] for t, n in ((1, 2), (5, 3))]


def graph(nodes, outputs="y", inputs="float[T,4,N] x"):
    return parse(f"g ({inputs}) => ({outputs}) {CONSTANTS} {{ {nodes} }}")


def filled(body, join="axis = 0", start="start = SequenceEmpty()", items="SplitToSequence(x)"):
    """A loop whose `body` makes `next` of `so_far` and an `item`."""
    return f"""items = {items}
        trips = SequenceLength(items)
        {start}
        all = Loop(trips, yes, start) <body = b (int64 i, bool c, so_far) => (c, next) {{
            item = SequenceAt(items, i)
            {body} }}>
        y = ConcatFromSequence<{join}>(all)"""


APPEND = "next = SequenceInsert(so_far, item)"
CASES = {
    "unbind": graph("""parts = SplitToSequence<axis = 1, keepdims = 0>(x)
        a = SequenceAt(parts, zero)
        b = SequenceAt(parts, last)
        y = Sub(a, b)"""),
    "symbolic_length": graph(
        """parts = SplitToSequence(x, two)
        y = SequenceAt(parts, last)
        count = SequenceLength(parts)""",
        "y, count",
    ),
    "edited": graph(
        """parts = SplitToSequence<axis = -2>(x, sizes)
        negated = Neg(x)
        more = SequenceInsert(parts, negated, last)
        fewer = SequenceErase(more, zero)
        longer = SequenceInsert(fewer, x)
        same = Identity(longer)
        y = ConcatFromSequence<axis = 1>(same)
        shorter = SequenceErase(fewer)
        z = ConcatFromSequence<axis = 1>(shorter)""",
        "y, z",
    ),
    "stacked": graph("""empty = SequenceEmpty()
        single = SequenceInsert(empty, x)
        negated = Neg(x)
        pair = SequenceInsert(single, negated, zero)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(pair)"""),
    "list_read_in_a_loop": graph(
        "negated = Neg(x)" + filled(APPEND, "axis = 2", items="SequenceConstruct(x, negated, x)")
    ),
    "uneven_split_read_in_a_loop": graph(
        filled(APPEND, "axis = 1", items="SplitToSequence<axis = 1>(x, sizes)")
    ),
    "chunks_read_in_a_loop": graph(
        filled(
            "z = Softmax<axis = 0>(item)  next = SequenceInsert(so_far, z)",
            items="SplitToSequence(x, two)",
        )
    ),
    "recurrence": graph("""items = SplitToSequence<keepdims = 0>(x, one)
        trips = SequenceLength(items)
        start = SequenceEmpty()
        first = SequenceAt(items, zero)
        all, end = Loop(trips, yes, start, first) <body = b (int64 i, bool c, so_far, h)
            => (c, next, h2) {
            item = SequenceAt(items, i)
            sum = Add(h, item)
            h2 = Tanh(sum)
            next = SequenceInsert(so_far, h2) }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(all)"""),
    "appended_in_a_branch": graph(
        filled(
            """sum = ReduceSum<keepdims = 0>(item)
            keeps = Greater(sum, none)
            next = If(keeps) <
                then_branch = t () => (u) { u = SequenceInsert(so_far, item) },
                else_branch = e () => (u) { u = Identity(so_far) }>""",
            start="start = SequenceConstruct(x, x)",
        )
    ),
    "nested_loops": graph(
        filled(
            """next = Loop(i, yes, so_far) <body = inner (int64 j, bool d, s) => (d, s2) {
                other = SequenceAt(items, j)
                difference = Sub(item, other)
                s2 = SequenceInsert(s, difference) }>""",
            "axis = -1",
            start="head = SequenceAt(items, zero)  start = SequenceConstruct(head)",
        )
    ),
    "filled_and_never_read": graph("""start = SequenceEmpty()
        all, y = Loop(two, yes, start, x) <body = b (int64 i, bool c, so_far, h) => (c, next, h2) {
            h2 = Tanh(h)
            next = SequenceInsert(so_far, h2) }>"""),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_sequence(tools, name, engine):
    check(tools, engine, CASES[name], *TENSORS)


@pytest.mark.parametrize("engine", ENGINES)
def test_repeat_interleave(tools, engine):
    body = """count = SequenceAt(counts, i)
        shape = Concat<axis = 0>(count, axis, axis)
        copies = Expand(item, shape)
        next = SequenceInsert(so_far, copies)"""
    nodes = """length = Shape(repeats)
        ones = ConstantOfShape<value = int64[1] {1}>(length)
        counts = SplitToSequence(repeats, ones)"""
    nodes += filled(body, items="SplitToSequence(x, ones)")
    model = graph(nodes, inputs="float[T,4,N] x, int64[T] repeats")
    check(tools, engine, model, [normal(3, 4, 2), [2, 0, 3]], [normal(1, 4, 3), [7]])


@pytest.mark.parametrize("engine", ENGINES)
def test_sizes_and_a_position_from_inputs(tools, engine):
    model = graph(
        "parts = SplitToSequence(x, lengths)  y = SequenceAt(parts, at)",
        inputs="float[T,2] x, int64[K] lengths, int64 at",
    )
    x = normal(6, 2)
    check(tools, engine, model, [x, [1, 3, 2], 1], [x, [6, 0], -1], [x, [2, 4], -2])
    if engine == "compiled":
        artifact = tools.compile(model)
        for lengths, at, cause in (
            ([1, 3], 0, "add up"),
            ([7, -1], 0, "is negative"),
            ([6], 1, "position is negative or above"),
        ):
            with pytest.raises(AssertionError, match=cause):
                tools.run(artifact, [x, np.int64(lengths), np.int64(at)])


PAIR = "pair = SequenceConstruct(x, x)"
REFUSALS = {
    "output 0 is a sequence": graph("y = SplitToSequence(x)"),
    "sequences are not supported as the model's inputs": graph(
        "y = SequenceAt(x, zero)", inputs="seq(float[2]) x"
    ),
    "(Relu): it has a sequence for an input": graph(f"{PAIR}  y = Relu(pair)"),
    "position 2 is outside a sequence of 2 items": graph(f"{PAIR}  y = SequenceAt(pair, two)"),
    "its sequence is empty": graph("s = SequenceEmpty()  y = ConcatFromSequence<axis = 0>(s)"),
    "has T items, but must have a fixed number": graph(
        "s = SplitToSequence(x)  y = ConcatFromSequence<axis = 0>(s)"
    ),
    "'split' does not add up": graph(
        "s = SplitToSequence(x, sizes)  y = SequenceAt(s, one)", inputs="float[5] x"
    ),
    "(SequenceErase): its sequence passes through a Loop": graph(
        filled("next = SequenceErase(so_far)")
    ),
    "both a sequence and a tensor": graph(filled("next = Neg(item)")),
    "along only one axis": graph(filled(APPEND) + "z = ConcatFromSequence<axis = 1>(all)", "y, z"),
    "may differ in other axes": graph(filled(APPEND, items="SplitToSequence<axis = 1>(x, sizes)")),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusal(tools, cause):
    assert cause in refusal(tools, REFUSALS[cause])
