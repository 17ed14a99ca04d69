from itertools import combinations, permutations, product

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.roles.loadings import SYMMETRIES
from arviz_multimodal.symmetry import PERMUTATION


def match(tables, name):
    return SYMMETRIES.get(name, PERMUTATION).best_match(tables)


def score(table, order, sign):
    return sum(sign[k] * table[k, order[k]] for k in range(len(table)))


@pytest.mark.parametrize("size", [1, 2, 3, 4])
@pytest.mark.parametrize("symmetry", ["permutation", "sign", "signed_permutation"])
def test_match_and_margin_equal_enumeration(size, symmetry):
    tables = np.random.default_rng(size).normal(size=(20, size, size))
    orders = [range(size)] if symmetry == "sign" else list(permutations(range(size)))
    signs = [[1] * size] if symmetry == "permutation" else list(product([1, -1], repeat=size))
    found = match(tables, symmetry)
    for table, order, sign, margins in zip(
        tables, *found.transform[:2], found.margins, strict=True
    ):
        best = max(score(table, o, s) for o in orders for s in signs)
        assert score(table, order, sign) == pytest.approx(best)
        rivals = [score(table, order, s) for s in signs if (s != sign).sum() == 1]
        for pair in map(list, combinations(range(size), 2) if symmetry != "sign" else ()):
            swapped = order.copy()
            swapped[pair] = order[pair[::-1]]
            rivals.append(max(score(table, swapped, s) for s in signs))
        assert margins.min() == pytest.approx(best - max(rivals, default=-np.inf))


@pytest.mark.parametrize("tied", [False, True])
def test_large_assignments_equal_scipy(tied):
    tables = np.random.default_rng(0).normal(size=(10, 70, 70))
    tables = tables.round() if tied else tables
    found = match(tables, "permutation")
    expected = [table[linear_sum_assignment(table, maximize=True)].sum() for table in tables]
    np.testing.assert_allclose(found.score, expected)
    assert (np.sort(found.transform.permutation) == np.arange(70)).all()


def test_rotation_reaches_the_nuclear_norm():
    tables = np.random.default_rng(0).normal(size=(10, 4, 4))
    reached = np.trace(tables @ match(tables, "rotation").transform.matrix(), axis1=1, axis2=2)
    np.testing.assert_allclose(reached, np.linalg.svdvals(tables).sum(axis=1))


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_scores_are_inner_products(size):
    features = np.random.default_rng(0).normal(size=(5, 37, size))
    np.testing.assert_allclose(Cost().scores(features, features[0]), features[0].T @ features)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e308])
def test_overflow_never_reaches_the_solver(value):
    with pytest.raises(ValueError, match="overflow"):
        match(np.full((1, 2, 2), value), "permutation")
