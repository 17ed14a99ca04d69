"""Rotations that a prior breaks, against samplers and sums that cover them all."""

from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pytest
import xarray as xr
from scipy.special import logsumexp, softmax
from scipy.stats import norm

import arviz_multimodal as azm
from arviz_multimodal.symmetry._orbits import plane_turns, quadrature
from tests import synthetic as syn
from tests.multimodality.markers import Markers

ROTATING = azm.Loadings("W", "factor", symmetry="rotation")
SIZES = np.array([0.5, 1, 1.5])
MIRROR = np.diag([1.0, -1])
ANGLES = np.linspace(0, 2 * np.pi, 720, endpoint=False)
GRID = np.concatenate([plane_turns(2, (0, 1), ANGLES, side) for side in (1, -1)])


def means(table, shape):
    return table.xs("mean", axis=1, level=-1).to_numpy(float)[: shape[0], : shape[1]]


def neutral_of(problem):
    return replace(problem, mean=0 * problem.mean, sd=np.ones(problem.sd.shape))


@cache
def mirrored():
    """Every chain is in a reflection of the probable rotations, and cannot leave."""
    problem = Markers.simulate(8, 2, 0.35, seed=1, n=200)
    fit = problem.sample(0, 500, starts=[MIRROR] * 4)
    return problem, fit, azm.summarize(fit, model=problem.model)


def test_a_quadrature_agrees_with_a_grid():
    problem, rng = Markers.simulate(8, 2, 0.2, seed=0), np.random.default_rng(0)
    draws = rng.normal(problem.simulated, 0.05, (40, 8, 2))
    height = lambda rows, matrices: problem.log_prior_of(draws[rows] @ matrices)  # noqa: E731
    rule = quadrature(height, np.arange(8), 2, rng)
    right = logsumexp(problem.log_prior_of(draws[:, None] @ GRID), axis=1) - np.log(len(GRID))
    np.testing.assert_allclose(rule.log_integrals(height, np.arange(40))[0], right, atol=0.12)


def test_stuck_chains_give_the_posterior_of_a_sampler_that_rotates():
    problem, fit, out = mirrored()
    right = problem.sample(1, 1000, rotating=True)["W"].values.reshape(-1, 8, 2)
    table = azm.table(out)
    assert table.attrs["reportable"]
    assert np.abs(fit["W"].mean(["chain", "draw"]) - right.mean(0)).max() > 0.5
    assert (np.abs(means(table, (8, 2)) - right.mean(0)) / right.std(0)).max() < 0.2
    aligned, raw = out["posterior_aligned"]["W"].values, fit["W"].values
    np.testing.assert_allclose(aligned @ aligned.mT, raw @ raw.mT, atol=1e-5)
    turns = out["alignment"]["factor_rotation"].values
    np.testing.assert_allclose(raw @ turns, aligned, atol=1e-5)
    # The weights undo the lean, which shows in what no rotation changes.
    lengths = [(x[..., :4, :] ** 2).sum(axis=(-2, -1)).ravel() for x in (raw, right)]
    weighted = np.average(lengths[0], weights=out["modes"]["weight"].values.ravel())
    assert abs(weighted - lengths[1].mean()) < abs(lengths[0].mean() - lengths[1].mean()) / 2


def test_the_representative_stays_raw_and_a_second_call_agrees():
    problem, fit, out = mirrored()
    chosen = out["representative"]
    where = {"chain": int(chosen["source_chain"]), "draw": int(chosen["source_draw"])}
    np.testing.assert_array_equal(chosen["W"], fit["W"].isel(where))
    assert "draw" not in azm.table(out).columns.get_level_values(-1)  # it is mirrored
    again = azm.reweight(out, model=problem.model)
    found = again["posterior_reweighted"]["W"].mean(["chain", "draw"])
    np.testing.assert_allclose(found, means(azm.table(out), (8, 2)), atol=0.03)
    with pytest.raises(ValueError, match="needs the model again"):
        azm.reweight(out)
    assert "lost their weights" in azm.diagnose(azm.modes(out)).attrs["reason"]


def test_a_lean_that_cannot_be_weighed_is_not_reportable():
    problem = Markers.simulate(8, 2, 0.17, seed=1, n=200)
    with pytest.warns(azm.MultimodalWarning, match="rotations cannot be weighed"):
        out = azm.summarize(
            problem.sample(0, 200, starts=[MIRROR] * 2), ROTATING, model=problem.model
        )
    assert "rotations cannot be weighed" in azm.diagnose(out).attrs["reason"]
    assert not azm.table(out).attrs["reportable"]


def test_signs_alone_are_not_reportable_where_the_factors_rotate():
    problem, fit, _ = mirrored()
    role = azm.Loadings("W", "factor", symmetry="sign")
    with pytest.warns(azm.MultimodalWarning) as said:
        out = azm.summarize(fit, role, model=problem.model)
    assert any("symmetry='rotation'" in str(each.message) for each in said)
    assert not azm.diagnose(out).attrs["reportable"]


@pytest.mark.thorough
def test_factors_without_markers_are_aligned_and_not_averaged_away():
    problem = Markers.simulate(15, 3, 0.3, seed=2)
    problem.mean[:, 1:], problem.sd[:, 1:] = 0, 1
    out = azm.summarize(problem.sample(0, 300, thin=2), model=problem.model)
    found = means(azm.table(out), (15, 3))
    assert found[[0, 3], 0].min() > 0.5
    assert np.linalg.svd(found[:, 1:])[1].min() > 1.2


def test_the_bayes_factor_is_that_of_a_neutral_fit_summed_over_a_grid():
    problem, _, out = mirrored()
    neutral = neutral_of(problem)
    draws = neutral.sample(2, 500)["W"].values.reshape(-1, 8, 2)[::2]
    ratios = problem.log_prior_of(draws[:, None] @ GRID[::4]) - neutral.log_prior_of(draws)[:, None]
    effect = azm.prior_effect(out, "W", model=problem.model, neutral=neutral.model)
    assert float(effect["log_bayes_factor"]) == pytest.approx(
        logsumexp(ratios) - np.log(ratios.size), abs=0.15
    )
    informed = effect["mean"].sel(prior="informed").values
    np.testing.assert_allclose(informed, means(azm.table(out), (8, 2)), atol=0.02)
    left, _, right = np.linalg.svd(draws.mT @ informed)
    aligned = (draws @ left @ right).mean(axis=0)
    np.testing.assert_allclose(effect["mean"].sel(prior="neutral"), aligned, atol=0.02)
    table = azm.table(effect)
    assert table.loc["W[0, A]", ("shift", "")] == effect["shift"].values[0, 0]
    assert "log Bayes factor" in table.attrs["caption"]


@pytest.mark.thorough
def test_the_bayes_factor_is_that_of_two_evidences_and_is_reported():
    problem, fit, out = mirrored()
    neutral = neutral_of(problem)
    first = azm.log_evidence(fit, model=problem.model)
    second = azm.log_evidence(neutral.sample(2, 500), model=neutral.model)
    effect = azm.prior_effect(fit, "W", model=problem.model, neutral=neutral.model)
    difference = float(first["estimate"] - second["estimate"])
    assert float(effect["log_bayes_factor"]) == pytest.approx(difference, abs=0.2)
    page = azm.report(out, effect=effect)
    assert "What the prior did" in page.verdict
    assert "Liu and Sabatti 2000" in page.methods
    assert "could not be" not in page


def signed(mean, sd, observed=SIZES):
    """Three loadings whose signs flip together."""

    def log_likelihood(x):
        return np.logaddexp(*(norm.logpdf(s * x["a"], observed, 0.1).sum(axis=1) for s in (1, -1)))

    return azm.Model(
        log_prior=lambda x: norm.logpdf(x["a"], mean, sd).sum(axis=1), log_likelihood=log_likelihood
    )


def stuck_negative(mean, sd):
    variance = 1 / (100 + sd**-2)
    centre = variance * (mean / sd**2 - 100 * SIZES)
    return {"a": np.random.default_rng(0).normal(centre, variance**0.5, (4, 500, 3))}


def test_the_bayes_factor_counts_the_copies_that_no_chain_visited():
    def log_evidence(mean):
        return logsumexp([norm.logpdf(s * SIZES, mean, np.hypot(1, 0.1)).sum() for s in (1, -1)])

    effect = azm.prior_effect(
        stuck_negative(0.5, 1), "a", model=signed(0.5, 1), neutral=signed(0, 1)
    )
    right = log_evidence(0.5) - log_evidence(0)
    assert float(effect["log_bayes_factor"]) == pytest.approx(right, abs=0.02)
    np.testing.assert_allclose(effect["shift"], 0.05, atol=0.02)


def test_an_effect_is_declined_where_the_neutral_posterior_is_out_of_reach():
    fit, model = stuck_negative(-SIZES - 0.3, 0.03), signed(-SIZES - 0.3, 0.03)
    with pytest.warns(azm.MultimodalWarning, match="Pareto k"):
        effect = azm.prior_effect(fit, "a", model=model, neutral=signed(0, 1))
    assert np.isnan(effect["log_bayes_factor"])
    assert effect["mean"].isnull().all("a_dim_0").values.tolist() == [False, True]
    assert not azm.table(effect).attrs["reportable"]
    with pytest.raises(ValueError, match="same likelihood"):
        azm.prior_effect(fit, "a", model=model, neutral=signed(0, 1, observed=2))


def test_standardised_loadings_use_the_models_variances_or_else_the_datas():
    problem, fit, _ = mirrored()
    data = xr.Dataset({"y": (("person", "item"), problem.y)})

    def aligned(draws, **groups):
        return azm.align_loadings(
            syn.container(posterior=draws, **groups), "W", "factor", symmetry="rotation"
        )

    out = aligned(fit.assign(psi=fit["psi"] ** 0.5), observed_data=data)
    loadings = out["posterior_aligned"]["W"]
    common = (loadings**2).sum("factor")
    for result, how, variance in [
        (out, True, common + fit["psi"]),
        (out, 1.0, common + 1),
        (aligned(fit), "psi", common + fit["psi"]),
        (aligned(fit[["W"]], observed_data=data), True, data["y"].var("person", ddof=1)),
    ]:
        right = (loadings / variance**0.5).mean(["chain", "draw"])
        found = means(azm.table(result, standardize=how), (8, 2))
        np.testing.assert_allclose(found, right, atol=1e-5)
    for groups in ({}, {"observed_data": data > 0}):
        with pytest.raises(ValueError, match="Pass the noise variance"):
            azm.table(aligned(fit, **groups), standardize=True)


def test_a_sparse_model_gets_inclusion_and_the_number_of_active_factors():
    rng = np.random.default_rng(0)
    chance = np.array([[1, 0, 0], [1, 0, 0], [0.3, 1, 0], [0, 1, 0], [0, 0, 0.2]])
    included = rng.random((4, 300, 5, 3)) < chance
    slab = rng.normal([2, 1, 0.5], 0.05, included.shape)
    fit = xr.Dataset({"W": (("chain", "draw", "item", "factor"), slab * included)})
    out = azm.align_loadings(fit, "W", "factor", symmetry="signed_permutation")
    found, table = azm.summarize_loadings(out, "W", prob=0.8), azm.table(out, prob=0.8)
    np.testing.assert_allclose(found["W_inclusion"], included.mean(axis=(0, 1)))
    ends = np.quantile(slab[..., 2, 0][included[..., 2, 0]], [0.1, 0.9])
    np.testing.assert_allclose(found["W_interval_if_included"][2, 0], ends)
    np.testing.assert_allclose(table["0 if included"].loc[2, ["lower", "upper"]], ends)
    third = included[..., 2].any(axis=2).mean()
    np.testing.assert_allclose(found["W_n_active_probability"], [0, 0, 1 - third, third])
    assert f"3 ({third:.2f})" in table.attrs["caption"]


def test_the_representative_is_typical_of_the_loadings_and_not_of_the_scores():
    rng = np.random.default_rng(0)
    loadings = rng.normal(np.eye(2).repeat(4, axis=0), 0.1, (2, 400, 8, 2))
    fit = xr.Dataset(
        {
            "W": (("chain", "draw", "item", "factor"), loadings),
            "F": (("chain", "draw", "person", "factor"), rng.normal(size=(2, 400, 300, 2))),
        }
    )
    out = azm.summarize(fit, azm.Loadings("W", "factor", symmetry="sign", linked="F"))
    distances = ((fit["W"] - fit["W"].mean(["chain", "draw"])) ** 2).sum(["item", "factor"])
    own = ((out["representative"]["W"] - fit["W"].mean(["chain", "draw"])) ** 2).sum()
    assert (distances < own).mean() < 0.02


def test_each_factors_position_has_the_probability_that_the_prior_gives_it():
    rng, sds = np.random.default_rng(0), np.array([1.0, 0.7, 0.5])
    centre = np.eye(3).repeat(2, axis=0) * [0.5, 1, 0.75]
    orders = np.array([*permutations(range(3))])
    model = azm.Model(log_prior=lambda x: norm.logpdf(x["W"], 0, sds).sum(axis=(1, 2)))
    draws = rng.normal(centre, 0.01, (2, 300, 6, 3))
    fit = xr.Dataset({"W": (("chain", "draw", "item", "factor"), draws)})
    role = azm.Loadings("W", "factor", symmetry="signed_permutation")
    found = azm.modes(fit, role, model=model)["orientations"]["factor_position_probability"]
    mass = softmax([norm.logpdf(centre[:, order], 0, sds).sum() for order in orders])
    right = np.einsum("o,opf->fp", mass, np.eye(3)[orders])
    np.testing.assert_allclose(found, right[[1, 2, 0]], atol=0.02)  # the largest comes first


@pytest.mark.thorough
def test_one_chain_in_the_heavy_mode_is_enough_under_tight_markers():
    problem = Markers.simulate(12, 2, 0.05, seed=100)
    out = azm.summarize(problem.sample(100, thin=2), model=problem.model)
    assert out["modes"]["chain_share"].isel(mode=0).values.tolist() == [0, 0, 0, 1]
    assert out["modes"]["mass"].values.tolist() == [1, 0, 0]
    assert azm.diagnose(out).attrs["reportable"]


def test_a_draw_in_a_probable_rotation_stands_beside_the_mean_also_from_a_file(tmp_path):
    problem = Markers.simulate(8, 2, 0.5, seed=1)
    fit = problem.sample(0, 300, starts=[np.eye(2), MIRROR])
    azm.summarize(syn.container(posterior=fit), model=problem.model).to_netcdf(tmp_path / "out.nc")
    out = xr.load_datatree(tmp_path / "out.nc")
    table = azm.table(out)
    draw = table.xs("draw", axis=1, level=-1).to_numpy(float)[:8, :2]
    np.testing.assert_array_equal(draw, out["representative"]["W"])
    assert int(out["representative"]["source_chain"]) == 0
    assert "over all rotations" in table.attrs["caption"]


@pytest.mark.thorough
def test_chains_that_all_oppose_a_tight_marker_are_not_reportable():
    problem = Markers.simulate(12, 2, 0.05, seed=100)
    fit = problem.sample(100, thin=2).isel(chain=[0, 1])
    with pytest.warns(azm.MultimodalWarning, match="another copy may be heavy"):
        out = azm.summarize(fit, model=problem.model)
    assert not azm.diagnose(out).attrs["reportable"]
