"""The accuracy of the functions that compiled code computes by polynomials."""

import math

import numpy as np
import pytest

from onnx_cases import In, node, runner

SPECIAL = [0, -0.0, 1e-30, -1e-30, 1e4, -1e4, 3e38, -3e38, np.inf, -np.inf, np.nan]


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
