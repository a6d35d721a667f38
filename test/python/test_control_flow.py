"""If, Loop and Scan against ONNX Runtime."""

import numpy as np
import pytest
from onnx import numpy_helper

from flow_cases import check, normal, parse, refusal
from helpers import assert_close, run_onnxruntime
from onnx_cases import ENGINES, runner

# Each has a graph, the inputs of its runs, and perhaps an opset.
CASES = {
    "nested_ifs_with_captures": (
        """g (bool a, bool b, float[N,3] x) => (y, z) <float[3,3] w = {1,2,3,4,5,6,7,8,9}> {
            product = MatMul(x, w)
            y, z = If(a) <
                then_branch = t () => (u, x2) {
                    u = If(b) <
                        then_branch = tt () => (v) { v = MatMul(product, w) },
                        else_branch = te () => (v) <float k = {2}> { v = Mul(late, k) }>
                    x2 = Identity(x) },
                else_branch = e () => (u, u2) { u = Neg(product)  u2 = Identity(u) }>
            late = Relu(x) }""",
        [[a, b, normal(2 + a, 3)] for a in (False, True) for b in (False, True)],
    ),
    "branches_of_different_sizes": (
        """g (bool[1] a, float[N,3] x) => (z) {
            y = If(a) <
                then_branch = t () => (u) { u = Concat<axis = 0>(x, x) },
                else_branch = e () => (u) { u = Transpose(x) }>
            z = Softmax(y) }""",
        [[[a], normal(n, 3)] for a in (False, True) for n in (1, 5)],
    ),
    "branch_with_a_size_from_data": (
        """g (bool a, bool[N] x) => (size) {
            y = If(a) <
                then_branch = t () => (u) { u = NonZero(x) },
                else_branch = e () => (u) { flipped = Not(x)  u = NonZero(flipped) }>
            size = Shape(y) }""",
        [[a, [True, False, True]] for a in (False, True)],
    ),
    "if_on_a_size": (
        """g (float[N] x) => (y) <int64 three = {3}> {
            size = Size(x)
            short = Less(size, three)
            y = If(short) <
                then_branch = t () => (u) { u = Neg(x) },
                else_branch = e () => (u) { u = Abs(x) }> }""",
        [[normal(2)], [normal(7)]],
    ),
    "for_with_slices": (
        """g (float[T,3] x, float[3] start) => (total, sums)
            <int64[1] zero = {0}, int64[1] one = {1}> {
            trips = Shape<end = 1>(x)
            total, sums = Loop(trips, "", start) <body = b (int64 i, bool c, float[3] sum)
                => (c2, next, float[3] shown) {
                from = Unsqueeze(i, zero)
                to = Add(from, one)
                row = Slice(x, from, to, zero)
                flat = Squeeze(row, zero)
                next = Add(sum, flat)
                shown = Relu(next)
                c2 = Identity(c) }> }""",
        [[normal(t, 3), normal(3)] for t in (0, 1, 4, 5)],
    ),
    "while_with_trips_as_input": (
        """g (int64 trips, bool go, float[N] x, float[N] y) => (a, b) <float most = {40}> {
            a, b = Loop(trips, go, x, y) <body = f (int64 i, bool c, float[N] p, float[N] q)
                => (more, q2, sum) {
                sum = Add(p, q)
                q2 = Identity(q)
                top = ReduceMax<keepdims = 0>(sum)
                more = Less(top, most) }> }""",
        [
            [trips, go, np.float32([1, 0]), np.float32([1, 2])]
            for trips, go in [(100, True), (3, True), (0, True), (-1, True), (5, False)]
        ],
    ),
    "scan_outputs_of_a_loop_that_ends_early": (
        """g (float x, bool go) => (last, scaled, numbers) <int64 trips = {6}, float top = {9}> {
            last, all, numbers = Loop(trips, go, x) <body = b (int64 i, bool c, float v)
                => (more, next, float shown, int64 number) {
                next = Add(v, v)
                shown = Identity(v)
                number = Identity(i)
                more = Less(next, top) }>
            scaled = Div(all, last) }""",
        [[np.float32(x), go] for x, go in [(1, True), (0.01, True), (20, True), (1, False)]],
    ),
    "carried_value_grows": (
        """g (float[N,2] x) => (y) <int64 trips = {4}, bool go = {1}, float top = {5}> {
            y = Loop(trips, go, x) <body = b (int64 i, bool c, float[?,2] rows) => (more, longer)
                <int64[1] axes = {0}> {
                sum = ReduceSum(rows, axes)
                longer = Concat<axis = 0>(rows, sum)
                peak = ReduceMax<keepdims = 0>(sum)
                more = Less(peak, top) }> }""",
        [[np.float32([[1, 2]])], [normal(3, 2) / 100]],
    ),
    "carried_value_grows_with_the_data": (
        """g (float[T,N] x, float[M] first) => (y) <float zero = {0}> {
            trips = Shape<end = 1>(x)
            y = Loop(trips, "", first) <body = b (int64 i, bool c, all) => (c2, longer) {
                row = Gather(x, i)
                positive = Greater(row, zero)
                found = Compress(row, positive)
                longer = Concat<axis = 0>(all, found)
                c2 = Identity(c) }> }""",
        [[normal(3, 4), normal(0)], [normal(0, 2), normal(1)], [abs(normal(2, 3)), normal(2)]],
    ),
    "conditional_append_with_a_counter_of_one_axis": (
        """g (float[4,3] x, float[2,3] first) => (y, rows) <int64 trips = {4}, float zero = {0}> {
            y, rows = Loop(trips, "", first) <body = b (int64[1] i, bool c, all)
                => (c2, next, row) {
                row = Gather(x, i)
                sum = ReduceSum<keepdims = 0>(row)
                keep = Greater(sum, zero)
                next = If(keep) <then_branch = t () => (u) { u = Concat<axis = 0>(all, row) },
                                 else_branch = e () => (u) { u = Identity(all) }>
                c2 = Identity(c) }> }""",
        [[x, normal(2, 3)] for x in (normal(4, 3), abs(normal(4, 3)))],
    ),
    "first_iteration_gives_the_shape": (
        """g (float[T,N] x) => (y, z, all) <float zero = {0}, float[1] one = {1}> {
            trips = Shape<end = 1>(x)
            y, z, all = Loop(trips, "", zero, one) <body = b (int64 i, bool c, s, p)
                => (c2, sum, product, shown) {
                row = Gather(x, i)
                sum = Add(s, row)
                product = Mul(p, row)
                shown = Neg(sum)
                c2 = Identity(c) }> }""",
        [[normal(1, 3)], [normal(4, 2)]],
    ),
    "slices_at_computed_bounds": (
        """g (float[N] x) => (between, sum) <int64[1] size = {-1}, int64[1] one = {1},
            int64[1] from = {0}, float[1] zero = {0}, int64 trips = {3}> {
            peak = ArgMax(x)
            between = Slice(x, peak, size)
            place, sum = Loop(trips, "", from, zero) <body = b (int64 i, bool c, at, s)
                => (c2, next, more) {
                next = Add(at, one)
                item = Slice(x, at, next)
                more = Add(s, item)
                c2 = Identity(c) }> }""",
        [[np.float32([1, 5, 2, 3, 4])], [np.float32([1, 2, 3])]],
    ),
    "nested_loops_and_a_branch": (
        """g (float[N] x) => (y, all) <int64 trips = {4}, int64 two = {2}> {
            y, all = Loop(trips, "", x) <body = outer (int64 i, bool c, float[N] v)
                => (c2, next, shown) {
                next = Loop(i, "", v) <body = inner (int64 j, bool d, float[N] w) => (d2, w2) {
                    even = Less(j, two)
                    w2 = If(even) <
                        then_branch = t () => (u) { u = Add(w, x) },
                        else_branch = e () => (u) { u = Mul(w, v) }>
                    d2 = Identity(d) }>
                shown = Neg(next)
                c2 = Identity(c) }> }""",
        [[normal(5)], [normal(4)]],
    ),
    "loop_over_found_elements": (
        """g (bool[N] mask, float[N] x) => (sum, picked)
            <float start = {0}, int64[1] flat = {-1}> {
            found = NonZero(mask)
            places = Reshape(found, flat)
            trips = Size(places)
            sum, picked = Loop(trips, "", start) <body = b (int64 i, bool c, float s)
                => (c2, next, float value) {
                place = Gather(places, i)
                value = Gather(x, place)
                next = Add(s, value)
                c2 = Identity(c) }> }""",
        [[[True, False, True, True], normal(4)], [[False, False], normal(2)]],
    ),
    "scan_along_other_axes": (
        """g (float[4] start, float[4,T] a, float[T,4] b) => (last, left, right) {
            last, left, right = Scan(start, a, b) <num_scan_inputs = 2,
                scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
                scan_output_axes = [1, 0], scan_output_directions = [0, 1],
                body = f (float[4] s, float[4] p, float[4] q) => (next, l, r) {
                    l = Mul(s, p)
                    next = Add(l, q)
                    r = Neg(next) }> }""",
        [[normal(4), normal(4, t), normal(t, 4)] for t in (1, 3)],
    ),
    "scan_of_opset_8": (
        """g (int64[N] lengths, float[N,2] start, float[N,T,2] x) => (last, all) {
            last, all = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
                body = f (float[2] s, float[2] p) => (float[2] next, float[2] shown) {
                    next = Add(s, p)
                    shown = Neg(next) }> }""",
        [[[3, 1, 2], normal(3, 2), normal(3, 3, 2)]],
        8,
    ),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_case(tools, engine, name):
    graph, runs, *opset = CASES[name]
    check(tools, engine, parse(graph, *opset), *runs)


def branches(then_node, else_node, inputs="bool a, float[N] x"):
    return parse(f"""g ({inputs}) => (y) <int64[2] square = {{2, 2}}, int64[1] far = {{9}}> {{
        y = If(a) <then_branch = t () => (u) {{ {then_node} }},
                   else_branch = e () => (u) {{ {else_node} }}> }}""")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("size", ["3", "N"])
def test_a_shape_error_counts_only_in_a_branch_that_runs(tools, engine, size):
    misfit = "folded = Reshape(x, square)  u = Flatten<axis = 0>(folded)"
    model = branches(misfit, "u = Flatten<axis = 0>(x)", f"bool a, float[{size}] x")
    run = runner(tools, engine, model)
    x = normal(3)
    assert_close(run([np.array(False), x]), [x[None]])
    with pytest.raises(AssertionError, match=r"status 1(.|\n)*'folded' \(Reshape\).*don't fit"):
        run([np.array(True), x])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_bad_index_ends_an_endless_loop(tools, engine):
    model = parse("""g (float[N] x) => (y) <bool go = {1}, float start = {0}, float top = {100}> {
        y = Loop("", go, start) <body = b (int64 i, bool c, float s) => (more, next) {
            value = Gather(x, i)
            next = Add(s, value)
            more = Less(next, top) }> }""")
    run = runner(tools, engine, model)
    assert_close(run([np.float32([60, 70, 80])]), [np.array(130, np.float32)])
    with pytest.raises(AssertionError, match=r"status 1(.|\n)*out of range"):
        run([np.float32([1, 2, 3])])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_conditional_squeeze_is_compiled_as_traced(tools, engine):
    model = parse("""g (float[N,T] x) => (y) <int64[1] one = {1}> {
        last = Shape<start = 1>(x)
        single = Equal(last, one)
        y = If(single) <then_branch = t () => (u) { u = Squeeze(x, one) },
                        else_branch = e () => (u) { u = Identity(x) }> }""")
    assert not tools.call("fusec", tools.save(model), "--emit=graph").stderr
    run = runner(tools, engine, model)
    assert_close(run([normal(3, 1)]), [normal(3, 1)[:, 0]])
    with pytest.raises(AssertionError, match=r"status 1(.|\n)*compile with --shape"):
        run([normal(3, 2)])


def loop(body, trips="trips", outputs="y"):
    return parse(f"""g (float[2] x, bool go, int64 count) => ({outputs}) <int64 trips = {{3}}> {{
        {outputs} = Loop({trips}, go, x) <body = b (int64 i, bool c, float[2] v) => {body}> }}""")


REFUSALS = {
    "operators_in_all_branches": (
        branches("u = First(x)", "u = Second(x)"),
        "unsupported operators: First, Second",
    ),
    "unknown_name": (
        branches("u = Neg(nowhere)", "u = Neg(x)"),
        "node 'y' (If): then_branch: node 'u' (Neg): nothing defines its input 'nowhere'",
    ),
    "cycle_through_a_branch": (branches("u = Neg(y)", "u = Neg(x)"), "cycle"),
    "unsupported_attribute": (
        branches("u = Neg<twice = 1>(x)", "u = Neg(x)"),
        "the attribute 'twice' is not supported",
    ),
    "no_branch_fits": (
        branches("u = Reshape(x, square)", "u = Reshape(x, far)", "bool a, float[3] x"),
        "then_branch: node 'u' (Reshape)",
    ),
    "types_differ": (
        branches("u = Neg(x)", "u = IsNaN(x)"),
        "an output is float32 in one branch, but bool in the other",
    ),
    "ranks_differ": (
        branches("u = Neg(x)", "u = Flatten(x)"),
        "an output is [N] in one branch, but [N,1] in the other",
    ),
    "axis_from_a_carried_value": (
        loop("(c, w) { axes = Cast<to = 7>(v)  w = ReduceSum(x, axes) }"),
        "depends on a value that a loop carries",
    ),
    "rank_keeps_changing": (
        loop("(c, w) { first = Constant<value_ints = [0]>()  w = Unsqueeze(v, first) }"),
        "still changes its number of axes after the first iteration",
    ),
    "ranks_differ_with_the_data": (
        parse("""g (float[N] x) => (y) { k = NonZero(x)  n = Size(k)  a = Cast<to = 9>(n)
            y = If(a) <then_branch = t () => (u) { u = Flatten(x) },
                       else_branch = e () => (u) { u = Neg(x) }> }"""),
        "number of axes must be known at compile time",
    ),
    "too_few_outputs": (loop("(more) { more = Not(c) }"), "its body has 1 outputs"),
    "condition_is_no_bool": (loop("(w, v) { w = Neg(v) }"), "must be one bool"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusal(tools, name):
    model, message = REFUSALS[name]
    assert message in refusal(tools, model)


@pytest.mark.parametrize("device", ["run", "simulate"])
def test_max_iterations_bound_a_while_loop(tools, device):
    model = parse("""g (float[N] x) => (y, peaks) <bool go = {1}, float top = {10}> {
        y, peaks = Loop("", go, x) <body = b (int64 i, bool c, v) => (more, longer, peak) {
            sum = ReduceSum(v)
            longer = Concat<axis = 0>(v, sum)
            peak = ReduceMax<keepdims = 0>(longer)
            more = Less(peak, top) }> }""")
    artifact = tools.compile(model, "--max-iterations=4", "--target=cpu,cuda", "--arch=sm_80")
    run = getattr(tools, device)
    for x in (np.float32([9, 9]), np.float32([1.5])):
        assert_close(run(artifact, [x]), run_onnxruntime(model, [x]))
    with pytest.raises(AssertionError, match="has not ended after 4 iterations"):
        run(artifact, [np.float32([1])])


def test_branches_share_their_weights(tools):
    def size(else_node):
        model = branches("u = MatMul(x, w)", else_node, "bool a, float[1,256] x")
        model.graph.initializer.append(numpy_helper.from_array(normal(256, 256), "w"))
        return sum(path.stat().st_size for path in tools.compile(model).iterdir())

    assert size("v = MatMul(x, w)  u = Neg(v)") < size("u = Neg(x)") + 256 * 256


def test_nesting_limit(tools):
    def nested(depth):
        node = "u0 = Neg(x)"
        for level in range(depth):
            node = f"""u{level + 1} = If(a) <then_branch = t () => (u{level}) {{ {node} }},
                                             else_branch = e () => (v) {{ v = Abs(x) }}>"""
        return parse(f"g (bool a, float[2] x) => (u{depth}) {{ {node} }}")

    assert_close(tools.interpret(nested(30), [np.array(True), normal(2)]), [-normal(2)])
    assert "nested more than 30 deep" in refusal(tools, nested(31))
