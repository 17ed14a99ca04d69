"""Each support's map against finite differences over the entries that its density is over."""

import numpy as np
import pytest

from arviz_multimodal.model._support import (
    Cholesky,
    Coordinates,
    PackedCholesky,
    ZeroSum,
    contains,
)


def every(x):
    return x


def triangle(offset):
    return lambda x: x[(..., *np.tril_indices(x.shape[-1], offset))]


CASES = [
    ("real", (), every),
    ("positive", (2,), every),
    ((2, 7), (3,), every),
    ((None, 1), (), every),
    (([0, -np.inf, 1, -np.inf], [np.inf, 2, 3, np.inf]), (4,), every),
    ("simplex", (2, 4), lambda x: x[..., :-1]),
    ("ordered", (2, 3), every),
    ("positive_ordered", (3,), every),
    ("correlation", (4, 4), triangle(-1)),
    ("covariance", (2, 3, 3), triangle(0)),
    ("cholesky_correlation", (4, 4), triangle(-1)),
    (Cholesky(), (3, 3), triangle(0)),
    (PackedCholesky(), (6,), every),
    (ZeroSum(2), (2, 3, 4), every),
]


@pytest.mark.parametrize(("support", "shape", "measured"), CASES)
def test_maps_invert_each_other_with_the_exact_jacobian(support, shape, measured):
    coordinates = Coordinates({"x": support}, {"x": shape})
    free = np.random.default_rng(0).normal(size=(3, coordinates.size))
    point, log_jacobian = coordinates.constrain(free)
    assert point["x"].shape == (3, *shape)
    assert contains(support, point["x"]).all()
    np.testing.assert_allclose(coordinates.unconstrain(point), free, atol=1e-9)
    steps = 1e-6 * np.eye(coordinates.size)
    up, down = (measured(coordinates.constrain(free[0] + s)[0]["x"]) for s in (steps, -steps))
    slopes = (up - down).reshape(coordinates.size, -1) / 2e-6
    assert log_jacobian[0] == pytest.approx(np.linalg.slogdet(slopes @ slopes.T)[1] / 2, abs=1e-5)


@pytest.mark.parametrize(
    ("support", "value"),
    [
        ("real", np.nan),
        ("positive", -1),
        ((2, 7), 8),
        ("simplex", [0.5, 0.6]),
        ("simplex", [-0.5, 1.5]),
        ("ordered", [2, 1]),
        ("positive_ordered", [-1, 1]),
        ("correlation", [[2, 0], [0, 2]]),
        ("correlation", [[1, 1.1], [1.1, 1]]),
        ("covariance", [[1, 0.5], [0, 1]]),
        ("covariance", [[-1, 0], [0, 1]]),
        ("cholesky_correlation", [[1, 0], [1, 1]]),
        (ZeroSum(1), [1, 1]),
    ],
)
def test_values_outside_are_recognised(support, value):
    assert not contains(support, np.array([value], float))[0]
