"""The accuracy of the functions that compiled code works out for itself."""

import math

import numpy as np
import pytest

from helpers import assert_same_bits
from onnx_cases import ENGINES, In, floats, node, runner

SPECIAL = [0, -0.0, 1e-30, -1e-30, 1e4, -1e4, 3e38, -3e38, np.inf, -np.inf, np.nan]


def gelu(x):
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def gelu_by_tanh(x):
    return x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))


def elu(x):
    return np.where(x < 0, np.expm1(x), x)


@pytest.mark.parametrize("engine", ["compiled", "simulated"])
@pytest.mark.parametrize(
    ("operator", "exact", "low", "high"),
    [
        ("Exp", np.exp, -86.9, 88.72),
        ("Exp", np.exp, -1, 1),
        ("Elu", elu, -6, 1),
        ("Elu", elu, -1e-5, 1e-5),
        ("Erf", np.vectorize(math.erf), -6, 6),
        ("Erf", np.vectorize(math.erf), -1e-3, 1e-3),
    ],
)
def test_relative_error(tools, engine, operator, exact, low, high):
    run = runner(tools, engine, node(operator, In("N")))
    x = np.linspace(low, high, 20001, dtype=np.float32)
    np.testing.assert_allclose(run([x])[0], exact(x.astype(np.float64)), rtol=5e-7)

    x = np.array(SPECIAL, np.float32)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(np.float32)
    whole = np.floor(expected) == expected
    (y,) = run([x])
    np.testing.assert_allclose(y, expected, rtol=5e-7)
    np.testing.assert_array_equal(y[whole], expected[whole])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("form", "exact"), [("none", gelu), ("tanh", gelu_by_tanh)])
def test_gelu_from_its_tail_to_the_largest_float(tools, engine, form, exact):
    run = runner(tools, engine, node("Gelu", In("N"), approximate=form, opset=20))
    x = np.linspace(-5.6, 9, 20001, dtype=np.float32)
    (y,) = run([x])
    np.testing.assert_allclose(y, exact(x.astype(float)), rtol=1e-4)
    np.testing.assert_allclose(y, exact(x.astype(float)), rtol=3e-7, atol=3e-7)
    (y,) = run([floats(2e38, 3.4e38, np.inf, -20, -3.4e38, np.nan)])
    np.testing.assert_array_equal(y, floats(2e38, 3.4e38, np.inf, 0, 0, np.nan))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("fmod", "exact"), [(1, np.fmod), (0, np.mod)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_remainders_are_exact(tools, engine, dtype, fmod, exact):
    rng, kind = np.random.default_rng(0), np.finfo(dtype)
    powers = rng.integers(kind.minexp // 2, kind.maxexp - 1, 40)
    drawn = np.ldexp(rng.uniform(-2, 2, 40), powers)
    special = [0, -0.0, 7, -7, 0.1, 21, min(1e9, float(kind.max)), kind.max, np.inf, -np.inf]
    values = np.concatenate([drawn, special, [np.nan, 1]]).astype(dtype)
    a, b = values[:, None], values[None, :]
    model = node("Mod", In(*a.shape, dtype=dtype), In(*b.shape, dtype=dtype), fmod=fmod, opset=28)
    (y,) = runner(tools, engine, model)([a, b])
    with np.errstate(all="ignore"):
        expected = exact(a, b)
    np.testing.assert_array_equal(y, expected)
    assert_same_bits([y[y == 0]], [expected[y == 0]])


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 2e-7), (np.float64, 5e-16)])
@pytest.mark.parametrize(("operator", "exact"), [("Sin", np.sin), ("Cos", np.cos)])
def test_sines_of_near_and_far_angles(tools, operator, exact, dtype, error):
    rng = np.random.default_rng(0)
    # Each vector has lanes on both sides of where the polynomial gives up.
    angles = np.ldexp(rng.uniform(-2, 2, 20000), rng.integers(-30, 40, 20000))
    x = np.concatenate([angles, np.arange(-2000, 2000) * np.pi / 2, SPECIAL]).astype(dtype)
    run = runner(tools, "compiled", node(operator, In("N", dtype=dtype)))
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.longdouble)).astype(dtype)
    (y,) = run([x])
    np.testing.assert_allclose(y, expected, rtol=error)
    assert_same_bits([y[x == 0]], [expected[x == 0]])
    assert_same_bits(run([x[1:-3]]), [y[1:-3]])


def test_powers_are_the_c_library_s(tools):
    rng = np.random.default_rng(0)
    values = np.float32([*SPECIAL, 1, -1, 2, -3, 0.5, -2.5, 1 + 2**-20, *rng.normal(0, 9, 40)])
    a, b = values[:, None], values[None, :]
    (y,) = runner(tools, "compiled", node("Pow", In(*a.shape), In(*b.shape)))([a, b])
    with np.errstate(all="ignore"):
        expected = np.power(a.astype(np.float64), b).astype(np.float32)
    np.testing.assert_allclose(y, expected, rtol=1.2e-7, atol=1.2e-38)


@pytest.mark.parametrize("operator", ["Div", "Mod"])
def test_integers_divide_exactly(tools, operator):
    edges = [2**31 - 1, 2**31 - 2, 1 - 2**31, -(2**31), 1, -1, 3, -7, 46341, 2**24 + 1]
    values = np.int32([*edges, *np.random.default_rng(0).integers(1, 2**31, 30)])
    a, b = values[:, None], values[None, :]
    shapes = In(*a.shape, dtype=np.int32), In(*b.shape, dtype=np.int32)
    attributes = {"fmod": 1} if operator == "Mod" else {}
    (y,) = runner(tools, "compiled", node(operator, *shapes, **attributes))([a, b])
    rest = np.fmod(a.astype(np.int64), b)
    np.testing.assert_array_equal(y, (rest if attributes else (a - rest) // b).astype(np.int32))


@pytest.mark.parametrize("engine", ["compiled", "simulated"])
def test_subnormals_count_as_zero(tools, engine):
    tiny = floats(1e-39, 1e-45, 1e-30)
    for model, expected in [
        (node("Log", In(3)), floats(-np.inf, -np.inf, math.log(1e-30))),
        (node("Mul", In(3), floats(1e30, 1e30, 1e-10)), floats(0, 0, 0)),
    ]:
        np.testing.assert_allclose(runner(tools, engine, model)([tiny])[0], expected, rtol=1e-6)


@pytest.mark.parametrize("engine", ["compiled", "simulated"])
def test_subnormals_of_f16_are_kept(tools, engine):
    x = np.float16([6e-8, 3e-5, -3e-5, 1e-6])
    for name, expected in [("Add", x + x), ("Max", x), ("Mul", x * 0)]:
        model = node(name, In(4, dtype=np.float16), In(4, dtype=np.float16))
        np.testing.assert_array_equal(runner(tools, engine, model)([x, x])[0], expected)
