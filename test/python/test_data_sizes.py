"""Sizes that come from the data or from any arithmetic on shapes, and extents of 1 that stretch."""

import json
import re

import numpy as np
import pytest

from flow_cases import check, normal, parse, refusal
from helpers import assert_close, run_onnxruntime
from onnx_cases import ENGINES, runner


def ints(*values):
    return np.int64(values)


def floats(*values):
    return np.float32(values)


def loop(body, trips="trips", outputs="y", start="x"):
    return f"""g (float[N] x, bool go, int64 count) => ({outputs})
        <int64 trips = {{3}}, int64 zero = {{0}}, int64 one = {{1}}, int64[1] first = {{0}}> {{
        {outputs} = Loop({trips}, go, {start}) <body = b (int64 i, bool c, v) => {body}> }}"""


def counts(*values):
    return [[normal(2), True, np.int64(value)] for value in values]


CASES = {
    "range_to_the_longest_length": (
        """g (float[N,T] x, int64[N] lengths) => (y)
            <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}, float none = {0}> {
            longest = ReduceMax<keepdims = 0>(lengths)
            steps = Range(zero, longest, one)
            column = Unsqueeze(lengths, last)
            inside = Less(steps, column)
            y = Where(inside, x, none) }""",
        [[normal(2, 5), ints(3, 5)], [normal(3, 4), ints(1, 0, 1)]],
    ),
    "range_of_floats": (
        "g (float a, float b, float d) => (y) { y = Range(a, b, d) }",
        [floats(0, 2, 0.25), floats(3, -1, -1.5), floats(1, 0, 1)],
    ),
    "reshape": (
        "g (float[2,3,4] x, int64[2] shape) => (y) { y = Reshape(x, shape) }",
        [[normal(2, 3, 4), ints(*shape)] for shape in [(6, 4), (0, -1), (-1, 3), (1, 24)]],
    ),
    "a_constant_beside_a_size_stays_known": (
        """g (float[1,2,1] x, int64[1] length) => (y) <int64[2] lead = {-1, 2}, int64 open = {-1},
            int64 one = {1}, float[1,2,1] w = {2, 3}> {
            given = Concat<axis = 0>(lead, length)
            isOpen = Equal(given, open)
            shape = Where(isOpen, one, given)
            long = Expand(x, shape)
            y = Conv(long, w) }""",
        [[normal(1, 2, 1), ints(n)] for n in (1, 7)],
    ),
    "pad": (
        "g (float[N,3] x, int64[4] pads) => (y) { y = Pad(x, pads) }",
        [[normal(4, 3), ints(*pads)] for pads in [(1, 0, 2, 3), (-1, 2, -2, -1), (5, 0, -6, 0)]],
    ),
    "reflecting_pad": (
        'g (float[N] x, int64[2] pads) => (y) { y = Pad<mode = "reflect">(x, pads) }',
        [[normal(4), ints(2, 3)], [normal(5), ints(0, 1)]],
    ),
    "tile_and_fill": (
        """g (float[2,N] x, int64[2] k) => (y, z) { y = Tile(x, k)  z = ConstantOfShape(k) }""",
        [[normal(2, 3), ints(2, 3)], [normal(2, 1), ints(0, 1)]],
    ),
    "split": (
        "g (float[N] x, int64[2] k) => (y, z) { y, z = Split(x, k) }",
        [[normal(5), ints(2, 3)], [normal(4), ints(0, 4)]],
    ),
    "one_hot": (
        """g (int64[3] x, float depth) => (y) <float[2] v = {0, 1}> { y = OneHot(x, depth, v) }""",
        [[ints(0, 2, -1), np.float32(depth)] for depth in (3, 5)],
    ),
    "slice_with_any_steps": (
        """g (float[N] x, int64[1] a, int64[1] b, int64[1] s) => (y) <int64[1] axis = {0}> {
            y = Slice(x, a, b, axis, s) }""",
        [
            [normal(7), ints(a), ints(b), ints(step)]
            for a, b, step in [(1, 99, 2), (-1, -99, -1), (5, 1, -3), (4, 2, 1), (99, 0, -(2**62))]
        ],
    ),
    "slice_whose_bound_changes_sign": (
        """g (float[T] x, float[N] other) => (y, z) <int64[1] eight = {8}, int64[1] end = {99999}> {
            t = Shape(x)
            start = Sub(t, eight)
            y = Slice(x, start, end)
            n = Shape(other)
            back = Neg(n)
            z = Slice(x, back, end) }""",
        [[normal(t), normal(n)] for t, n in [(3, 0), (6, 2), (8, 9), (11, 1), (0, 0)]],
    ),
    "resize_by_scales": (
        """g (float[1,2,H,W] x, float[1] ratio) => (y) <float[2] same = {1, 1}> {
            scales = Concat<axis = 0>(same, ratio, ratio)
            y = Resize<mode = "linear">(x, "", scales) }""",
        [[normal(1, 2, 6, 9), floats(ratio)] for ratio in (0.4, 1, 1.7)],
    ),
    "resize_with_antialiasing": (
        """g (float[1,1,H,W] x, float[4] scales) => (y) {
            y = Resize<mode = "linear", antialias = 1>(x, "", scales) }""",
        [[normal(1, 1, 9, 11), floats(1, 1, 0.4, 0.7)]],
    ),
    "crop_and_resize": (
        """g (float[5,6] x, float[4] roi, int64[2] sizes) => (y) {
            y = Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize">(
                x, roi, "", sizes) }""",
        [[normal(5, 6), floats(0.1, 0.3, 0.8, 1.3), ints(3, 4)]],
    ),
    "squeeze_of_one_detection": (
        """g (bool[4] x) => (y) <int64[1] all = {-1}> {
            found = NonZero(x)  places = Squeeze(found)  y = Reshape(places, all) }""",
        [[[False, True, False, False]], [[True, True, False, True]]],
    ),
    "branches_without_a_bound": (
        """g (bool a, int64[1] k) => (y, total) <int64[1] two = {2}> {
            y = If(a) <then_branch = t () => (u) { u = ConstantOfShape(k) },
                       else_branch = e () => (u) { u = ConstantOfShape(two) }>
            total = Size(y) }""",
        [[True, ints(5)], [False, ints(-1)], [True, ints(0)]],
    ),
    "scan_output_without_a_bound": (
        loop("(c, w, shown) { w = Neg(v)  shown = Cast<to = 1>(i) }", "count", "y, all"),
        counts(1, 16, 17, 300),
    ),
    "carried_value_doubles": (
        loop("(c, w) { w = Concat<axis = 0>(v, v) }", "count"),
        counts(0, 1, 6),
    ),
    "carried_value_shrinks": (
        loop("(c, w) { a = Unsqueeze(one, first)  b = Shape(v)  w = Slice(v, a, b) }"),
        [[normal(n), True, np.int64(0)] for n in (2, 3, 8)],
    ),
    "carried_value_grows_by_the_data": (
        loop("""(c, w) { top = Mul(i, count)  r = Range(zero, top, one)  more = Cast<to = 1>(r)
            w = Concat<axis = 0>(v, more) }"""),
        counts(0, 1, 40),
    ),
    "appends_along_an_inner_axis": (
        """g (float[2,N] x, int64 count) => (y) {
            y = Loop(count, "", x) <body = b (int64 i, bool c, v) => (c, w) {
                f = Cast<to = 1>(i)  piece = Mul(x, f)  w = Concat<axis = 1>(v, piece) }> }""",
        [[normal(2, 3), np.int64(count)] for count in (0, 1, 20)],
    ),
    "appends_pieces_of_a_growing_value": (
        """g (float[N] x) => (all, last) <int64 trips = {4}> {
            all, last = Loop(trips, "", x, x) <body = b (int64 i, bool c, a, v) => (c, more, w) {
                w = Concat<axis = 0>(v, x)  more = Concat<axis = 0>(a, v) }> }""",
        [[normal(2)]],
    ),
    "sliding_cache": (
        """g (float[P] past, float[T] x) => (y) <int64[1] first = {0}, int64[1] back = {-4},
            int64[1] end = {99}> {
            trips = Size(x)
            y = Loop(trips, "", past) <body = b (int64 i, bool c, v) => (c, w) {
                at = Unsqueeze(i, first)  new = Gather(x, at)  all = Concat<axis = 0>(v, new)
                w = Slice(all, back, end) }> }""",
        [[normal(p), normal(6)] for p in (0, 4, 9)],
    ),
    "doubles_and_filters": (
        loop("""(c, w) { twice = Concat<axis = 0>(v, v)  keep = Cast<to = 9>(twice)
            w = Compress<axis = 0>(twice, keep) }"""),
        counts(0),
    ),
    "many_bounds_that_change_sign": (
        "g (float[N] v0) => (v8) <int64[1] first = {0}, int64[1] k = {3}> {"
        + "".join(
            f"n{i} = Shape(v{i})  e{i} = Sub(n{i}, k)  v{i + 1} = Slice(v{i}, first, e{i})  "
            for i in range(8)
        )
        + "}",
        [[normal(n)] for n in (2, 25, 40)],
    ),
    "levels_of_different_sizes": (
        """g (float[N,2] a, float[M,3] b) => (y) <int64 trips = {3}, float start = {0}> {
            levels = SequenceConstruct(a, b, a)
            y = Loop(trips, "", start) <body = f (int64 i, bool c, v) => (c, w) {
                level = SequenceAt(levels, i)  top = ReduceMax<keepdims = 0>(level)
                w = Sub(top, v) }> }""",
        [[normal(4, 2), normal(1, 3)]],
    ),
    "squeezes_whose_rank_does_not_vary": (
        """g (float[N,4] x, bool[N] mask) => (row, picked) <int64[1] first = {0},
            int64[1] one = {1}, int64[2] rows = {-1, 4}> {
            head = Slice(x, first, one)  row = Squeeze(head)
            found = NonZero(mask)  places = Squeeze(found)  some = Gather(x, places)
            picked = Reshape(some, rows) }""",
        [[normal(3, 4), [False, True, last]] for last in (False, True)],
    ),
    "einsum_with_a_batch_of_one": (
        'g (float[N,2,3] a, float[M,3,2] b) => (y) { y = Einsum<equation = "bij,bjk->bik">(a, b) }',
        [[normal(n, 2, 3), normal(m, 3, 2)] for n, m in [(1, 3), (2, 1), (2, 2)]],
    ),
    "size_from_an_unbounded_counter": (
        loop(
            """(c, w) { r = Range(zero, i, one)  n = ReduceSum(r)  f = Cast<to = 1>(n)
            w = Add(v, f) }""",
            "count",
        ),
        counts(0, 50),
    ),
    "scan_output_sized_by_the_data": (
        loop("(c, v, shown) { r = Range(zero, count, one)  shown = Add(r, i) }", outputs="y, all"),
        counts(0, 5),
    ),
    "both_batches_may_be_one": (
        """g (float[N,3,2] x, float[M,1,2] s) => (y, z) {
            y = Mul(x, s)  t = Transpose<perm = [0, 2, 1]>(s)  z = MatMul(x, t) }""",
        [[normal(n, 3, 2), normal(m, 1, 2)] for n, m in [(3, 1), (1, 2), (2, 2), (0, 1), (1, 1)]],
    ),
    "one_meets_a_fixed_extent": (
        "g (float[C,2] x) => (y) <float[3,1] mean = {1, 2, 3}> { y = Sub(x, mean) }",
        [[normal(1, 2)], [normal(3, 2)]],
    ),
    "expand_a_state": (
        "g (float[M,4] x, float[N,4] other) => (y) { s = Shape(other)  y = Expand(x, s) }",
        [[normal(m, 4), normal(n, 4)] for m, n in [(1, 3), (3, 1), (2, 2)]],
    ),
    "pooled_to_one_pixel": (
        """g (float[1,2,H] x) => (y) {
            gate = AveragePool<kernel_shape = [4], strides = [4]>(x)  y = Mul(x, gate) }""",
        [[normal(1, 2, 4)], [normal(1, 2, 7)]],
    ),
    "carried_value_stretches": (
        """g (float[M] x, float[N] step, int64 count) => (y) {
            y = Loop(count, "", x) <body = b (int64 i, bool c, v) => (c, w) {
                w = Add(v, step) }> }""",
        [[normal(m), normal(3), np.int64(k)] for m, k in [(1, 2), (3, 2), (1, 0)]],
    ),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_case(tools, engine, name):
    graph, runs = CASES[name]
    check(tools, engine, parse(graph), *runs)


FROM_SHAPES = {
    "square_root": ("f = Cast<to = 1>(n)  r = Sqrt(f)  k = Cast<to = 7>(r)", [0, 15, 16]),
    "sign_and_modulo": (
        "s = Sign(n)  m = Mod(n, three)  a = Cast<to = 9>(s)  b = Cast<to = 9>(m)  "
        "both = And(a, b)  k = Cast<to = 7>(both)",
        [0, 3, 4],
    ),
    "float_maximum": (
        "all = Concat<axis = 0>(n, three)  f = Cast<to = 1>(all)  r = ReduceMax(f)  "
        "k = Cast<to = 7>(r)",
        [1, 5],
    ),
    "power": (
        "f = Cast<to = 1>(n)  two = Constant<value_float = 2.0>()  r = Pow(two, f)  "
        "k = Cast<to = 7>(r)",
        [0, 3, 10],
    ),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", FROM_SHAPES)
def test_arithmetic_on_shapes_runs_before_the_model(tools, engine, name):
    nodes, lengths = FROM_SHAPES[name]
    model = parse(f"""g (float[N] x) => (y) <int64[1] three = {{3}}> {{
        n = Shape(x)  {nodes}  y = ConstantOfShape(k) }}""")
    graph = tools.call("fusec", tools.save(model), "--emit=graph").stdout
    assert "fc.derive" in graph
    assert "fc.bind" not in graph
    check(tools, engine, model, *([normal(n)] for n in lengths))


FILL = parse("g (int64[1] k) => (y) { y = ConstantOfShape(k) }")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("size", [-1, 2**41])
def test_an_impossible_size_names_its_node(tools, engine, size):
    with pytest.raises(AssertionError, match=r"'y' \(ConstantOfShape\).*negative or too large"):
        runner(tools, engine, FILL)([ints(size)])


@pytest.mark.parametrize("device", ["run", "simulate"])
@pytest.mark.parametrize("name", ["carried_value_doubles", "scan_output_without_a_bound"])
def test_dim_bounds_the_sizes_that_the_summary_names(tools, tmp_path, device, name):
    model = tools.save(parse(CASES[name][0]))
    summary = tools.call("fusec", model, "-o", tmp_path / "free").stderr
    names = re.findall(r"size +(\w+): from the data, in Loop 'y'; no bound", summary)
    assert names
    flags = ["--target=cpu,cuda", "--arch=sm_80", *(f"--dim={size}=0..20" for size in names)]
    report = json.loads(tools.call("fusec", model, "--explain=json", *flags).stdout)
    assert all(size["bounded"] for size in report["sizes"])
    artifact, (few, many) = tools.compile(model, *flags), counts(3, 21)
    assert_close(
        getattr(tools, device)(artifact, few), run_onnxruntime(model, [*map(np.asarray, few)])
    )
    with pytest.raises(AssertionError, match=rf"'{names[0]}' is outside 0..20"):
        getattr(tools, device)(artifact, many)


STEADY = {
    "splice": """at = Unsqueeze(i, first)  after = Add(at, next)  end = Shape<end = 1>(v)
        head = Slice(v, first, at)  own = Slice(v, at, after)  tail = Slice(v, after, end)
        flipped = Neg(own)  w = Concat<axis = 0>(head, flipped, tail)""",
    "reshape": "rows = Constant<value_ints = [-1, 4]>()  w = Reshape(v, rows)",
}


@pytest.mark.parametrize("name", STEADY)
def test_a_carried_value_that_does_not_grow_has_a_bound(tools, name):
    model = parse(f"""g (float[N,K] x, int64 count) => (y) <int64[1] first = {{0}},
        int64[1] next = {{1}}> {{
        y = Loop(count, "", x) <body = b (int64 i, bool c, v) => (c, w) {{ {STEADY[name]} }}> }}""")
    report = json.loads(tools.call("fusec", tools.save(model), "--explain=json").stdout)
    assert all(size["bounded"] for size in report["sizes"])
    check(tools, "compiled", model, [normal(3, 4), np.int64(2)])


def test_a_loop_that_only_appends_writes_each_piece_once(tools):
    model = parse("""g (float[T,64] x) => (y) <float[0,64] none = {}, int64[1] first = {0}> {
        trips = Shape<end = 1>(x)
        y = Loop(trips, "", none) <body = b (int64 i, bool c, v) => (c, w) {
            at = Unsqueeze(i, first)  row = Gather(x, at)  w = Concat<axis = 0>(v, row) }> }""")
    artifact, kernels = tools.explain(model)
    assert "concat" not in [kernel.anchor for kernel in kernels]
    assert_close(tools.run(artifact, [normal(5, 64)]), [normal(5, 64)])


def test_provably_equal_extents_cost_nothing(tools):
    model = parse("""g (float[N,H] x, float[N,1] s) => (y) { r = Relu(x)  t = Mul(r, s)
        y = Add(t, x) }""")
    assert [kernel.anchor for kernel in tools.explain(model)[1]] == ["map"]


def test_the_levels_of_a_pyramid_stretch_only_at_a_fixed_size(tools):
    model = parse("""g (float[1,1,H] x) => (y) <float[3] twice = {1, 1, 2}> {
        small = MaxPool<kernel_shape = [1], strides = [2]>(x)
        large = Resize(small, "", twice)
        y = Add(x, large) }""")
    artifact, kernels = tools.explain(model)
    assert "gather" not in [kernel.anchor for kernel in kernels]
    x = normal(1, 1, 1)
    with pytest.raises(AssertionError, match="compile for this size with --shape"):
        tools.run(artifact, [x])
    fixed = tools.compile(model, "--shape=x=1x1x1")
    assert_close(tools.run(fixed, [x]), run_onnxruntime(model, [x]))


HINTS = {
    "axes_from_a_setting": ("axes = Identity(k)", "--const k="),
    "axes_from_a_size": ("axes = Shape<end = 1>(x)", "fix 'N' with --dim or --shape"),
    "axes_from_the_data": ("axes = ArgMax<axis = 1, keepdims = 0>(x)", None),
    "axes_from_a_count": ("found = NonZero(x)  axes = Shape<start = 1>(found)", None),
    "axes_from_a_count_of_a_setting": (
        "found = NonZero(k)  axes = Shape<start = 1>(found)",
        "--const k=",
    ),
}


@pytest.mark.parametrize("name", HINTS)
def test_a_hint_names_only_a_flag_that_helps(tools, name):
    nodes, hint = HINTS[name]
    model = parse(f"g (float[N,T] x, int64[1] k) => (y) {{ {nodes}  y = ReduceSum(x, axes) }}")
    message = refusal(tools, model)
    assert hint in message if hint else "help:" not in message
    if hint:
        x, k = normal(1, 3), ints(1)
        flag, inputs = (tools.bind("k", k), [x]) if "--const" in hint else ("--dim=N=1", [x, k])
        artifact = tools.compile(model, flag)
        assert_close(tools.run(artifact, inputs), [x.sum(1, keepdims=True)])
