"""Symmetries that shift or scale, which are proposed only where a smaller one will not do."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.frame.test_model_symmetries import around, factor_model, normal
from tests.roles import planted


def product(scales, seed=0):
    """A nonnegative product with switching terms, whose columns' scales vary this much."""
    rng = np.random.default_rng(seed)
    left, right = (rng.gamma(1, size=(rows, 3)) + 0.2 for rows in (9, 12))
    scale, order = rng.lognormal(0, scales, (*planted.SHAPE, 3, 1)), planted.orders(rng, 3)
    u = planted.take(planted.around(rng, left.T, 0.02) * scale, order)
    v = planted.take(planted.around(rng, right.T, 0.02) / scale, order)
    return planted.dataset(U=(("k", "row"), u), V=(("k", "column"), v)), left @ right.T


@pytest.mark.parametrize("scale", [False, True])
def test_points_that_turn_and_drift_are_positions(scale):
    found = azm.suggest_roles(planted.points(scale=scale)[0])
    assert list(found) == [azm.Positions("z", "node", "axis", linked="centre", scale=scale)]


def test_loadings_whose_common_scale_is_uncertain_are_no_positions():
    rng = np.random.default_rng(0)
    truth = np.c_[np.full(12, 0.8), np.tile([0.4, -0.4], 6)]
    size = rng.lognormal(0, 0.1, (*planted.SHAPE, 1, 1))
    turned = size * planted.around(rng, truth, 0.02) @ planted.turns(rng, 2)
    found = azm.suggest_roles(planted.dataset(W=(("item", "factor"), turned)))
    assert list(found) == [azm.Loadings("W", "factor", symmetry="rotation")]


def test_a_factorization_is_assumed_only_if_its_scales_move():
    assert list(azm.suggest_roles(product(0.5)[0])) == [
        azm.Factorization(["U", "V"], "k", symmetry="scale")
    ]
    assert list(azm.suggest_roles(product(0)[0])) == [azm.Components("k")]


def test_scales_that_trade_off_are_only_offered_if_no_term_switches():
    rng = np.random.default_rng(0)
    scale = rng.lognormal(0, 0.5, (*planted.SHAPE, 3, 1))
    u, v = (planted.around(rng, rng.gamma(1, size=(3, n)) + 0.2, 0.02) for n in (9, 12))
    found = azm.suggest_roles(planted.dataset(U=(("k", "i"), u * scale), V=(("k", "j"), v / scale)))
    assert not found and "Not assumed: azm.Factorization(['U', 'V']" in repr(found)


def test_a_model_of_distances_gives_positions_though_its_prior_keeps_a_rotation():
    truth = planted.points()[1] - 2
    draws = around(z=(["node", "axis"], truth))

    def model(prior_mean):
        return azm.Model(
            log_prior=lambda x: normal(x["z"], prior_mean, 3),
            log_likelihood=lambda x: normal(np.array([pdist(z) for z in x["z"]]), pdist(truth)),
        )

    assert list(azm.suggest_roles(draws, model=model(0))) == [azm.Positions("z", "node", "axis")]
    (anchored,) = azm.suggest_roles(draws, model=model(truth))
    assert anchored == azm.Loadings("z", "axis", symmetry="rotation")


def test_a_model_of_a_nonnegative_product_gives_a_factorization():
    draws, y = product(0)
    model = azm.Model(
        log_prior=lambda x: -x["U"].sum(axis=(1, 2)) - x["V"].sum(axis=(1, 2)),
        log_likelihood=lambda x: normal(x["U"].mT @ x["V"], y),
        support={"U": "positive", "V": "positive"},
    )
    found = azm.suggest_roles(draws, model=model)
    assert list(found) == [azm.Factorization(["U", "V"], "k", symmetry="scale")]


def test_an_exact_rotation_gives_way_only_if_the_draws_also_stretch():
    draws, model = factor_model()
    (role,) = azm.suggest_roles(syn.turned(syn.factors(), "rotation")[["W", "F"]], model=model)
    assert role.symmetry == "rotation"
    stretch = np.eye(3) + 0.25 * np.random.default_rng(0).normal(size=(*draws.W.shape[:2], 3, 3))
    moved = {"W": draws.W.values @ stretch, "F": np.linalg.solve(stretch, draws.F.values)}
    (role,) = azm.suggest_roles(draws.copy(data=moved), model=model)
    assert role == azm.Factorization(["W", "F"], "factor", symmetry="linear")


def test_two_sets_of_points_without_dims_shift_together():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(14, 2))
    draws = rng.normal(points, 0.02, (2, 60, 14, 2)) + rng.normal(0, 0.3, (2, 60, 1, 2))
    draws[1] = draws[1, ..., ::-1]

    def distances(people, items):
        return np.linalg.norm(people[..., None, :] - items[..., None, :, :], axis=-1)

    def log_likelihood(x):
        errors = distances(x["people"], x["items"]) - distances(points[:8], points[8:])
        return -1000 * (errors**2).sum(axis=(1, 2))

    model = azm.Model(
        log_prior=lambda x: -sum((x[name] ** 2).sum(axis=(1, 2)) for name in ("people", "items")),
        log_likelihood=log_likelihood,
    )
    out = azm.summarize({"people": draws[:, :, :8], "items": draws[:, :, 8:]}, model=model)
    assert "communality" not in azm.table(out)
    for name in ("people", "items"):
        assert out["posterior_aligned"][name].std(("chain", "draw")).max() < 0.04
