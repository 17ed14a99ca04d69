import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.factors.correlated import PATTERN, align, planted


def test_region_is_the_smallest_rank_box_that_holds_enough_draws():
    out = syn.align(syn.factors(size=2, items=4, draws=300), "sign")
    summary = azm.summarize_loadings(out, "W", prob=0.8)
    values = syn.aligned(out).W.values.reshape(600, 4, 2)
    ordered = np.sort(values, axis=0)
    inside = [
        ((ordered[c] <= values) & (values <= ordered[-1 - c])).all((1, 2)).mean() for c in range(99)
    ]
    cut = np.flatnonzero(np.array(inside) >= 0.8).max()
    np.testing.assert_array_equal(summary.W_region, np.stack([ordered[cut], ordered[-1 - cut]], -1))
    np.testing.assert_allclose(summary.W_interval[..., 0], np.quantile(values, 0.1, axis=0))
    np.testing.assert_allclose(summary.W_covariance, (values @ values.mT).mean(axis=0))


def test_surplus_factors_are_counted_and_come_last():
    draws = syn.factors(items=6, draws=500)
    draws.W[..., 0] = 0.1 * np.random.default_rng(0).normal(size=(2, 500, 6))
    summary = azm.summarize_loadings(syn.align(draws, "sign"), "W", prob=0.9)
    assert summary.W_n_factors == 2
    assert summary.W_effective.to_series().to_dict() == {"f1": True, "f2": True, "f0": False}
    assert summary.factor[-1] == "f0"
    unlabelled = syn.align(draws.drop_vars("factor"), "sign")
    assert azm.summarize_loadings(unlabelled, "W", prob=0.9).factor.values.tolist() == [1, 2, 0]


def test_too_few_draws_warn_and_unaligned_draws_are_refused():
    with pytest.warns(azm.MultimodalWarning, match="80 draws are too few"):
        azm.summarize_loadings(syn.align(syn.factors()), "W")
    with pytest.raises(ValueError, match="align_loadings first"):
        azm.summarize_loadings(syn.factors(), "W")


@pytest.mark.parametrize(
    ("correlated", "rotation"),
    [(False, "varimax"), (False, "oblimin"), (True, "varimax"), (True, "promax")],
)
def test_variances_are_those_that_the_model_implies(correlated, rotation):
    raw = planted(correlated)
    summary = azm.summarize_loadings(align(raw, rotation=rotation), "W", prob=0.1)
    implied = raw.W.values @ (raw.Phi.values if correlated else np.eye(3)) @ raw.W.values.mT
    np.testing.assert_allclose(summary.W_covariance, implied.mean(axis=(0, 1)))
    communalities = np.diagonal(implied, axis1=2, axis2=3).reshape(-1, 12)
    np.testing.assert_allclose(summary.W_communality, communalities.mean(axis=0))
    ends = np.quantile(communalities, [0.45, 0.55], axis=0)
    np.testing.assert_allclose(summary.W_communality_interval, ends.T)
    explained, (lower, upper) = (
        summary.W_variance_explained,
        summary.W_variance_explained_interval.T,
    )
    assert explained.sum() == pytest.approx(float(summary.W_communality.sum()))
    assert (lower < upper).all()
    if rotation != "varimax":
        for found in (explained, lower):
            np.testing.assert_allclose(found, (PATTERN**2).sum(axis=0), rtol=0.01)


def test_two_linked_covariances_leave_the_variances_unknown():
    out = align(planted(True).assign(Psi=lambda draws: 2 * draws.Phi))
    with pytest.warns(azm.MultimodalWarning, match="NaN. Each of 'Phi', 'Psi' could be"):
        summary = azm.summarize_loadings(out, "W", prob=0.1)
    assert summary.W_communality.isnull().all()
    assert summary.W_mean.notnull().all()


def test_stored_modes_are_not_averaged_silently():
    draws = syn.factors(size=2, items=6, draws=100, chains=3)[["W"]]
    draws.W[2, :, 0, 1] += 0.8
    out = azm.modes(draws, azm.Loadings("W", "factor", symmetry="sign"))
    with pytest.warns(azm.MultimodalWarning, match="holds 2 modes.*mode 0 alone"):
        default = azm.summarize_loadings(out, "W", prob=0.5)
    xr.testing.assert_identical(default, azm.summarize_loadings(out, "W", prob=0.5, mode=0))
    for mode, chains in enumerate([[0, 1], [2]]):
        summary = azm.summarize_loadings(out, "W", prob=0.5, mode=mode)
        np.testing.assert_allclose(summary.W_mean, draws.W[chains].mean(syn.SAMPLE), atol=0.005)
    with pytest.raises(ValueError, match="no mode 2"):
        azm.summarize_loadings(out, "W", mode=2)
    with pytest.raises(ValueError, match="needs the modes"):
        azm.summarize_loadings(align(planted()), "W", mode=0)


def test_an_absent_factor_is_left_out_of_its_own_mean_and_adds_no_variance():
    draws = syn.factors(items=6)[["W"]]
    draws.W[0, :, :, 2] = np.nan
    out = azm.align_loadings(draws, "W", "factor", symmetry="signed_permutation")
    summary = azm.summarize_loadings(out, "W", prob=0.3)
    np.testing.assert_allclose(summary.W_mean, draws.W.mean(syn.SAMPLE))
    np.testing.assert_allclose(summary.W_interval[..., 0], draws.W.quantile(0.35, syn.SAMPLE))
    np.testing.assert_allclose(summary.W_communality, (draws.W**2).sum("factor").mean(syn.SAMPLE))


@pytest.mark.parametrize("rotation", ["varimax", "oblimin"])
def test_each_group_has_its_own_variances(rotation):
    one = planted(True)
    other = one.assign(W=2 * one.W).roll(draw=1)
    raw = xr.concat([one, other], "group").transpose(..., "group")
    out = align(raw, within="group", rotation=rotation)
    summary = azm.summarize_loadings(out, "W", prob=0.05)
    for position, draws in enumerate([one, other]):
        alone = azm.summarize_loadings(align(draws, rotation=rotation), "W", prob=0.05)
        found = summary.isel(group=position, drop=True)
        xr.testing.assert_allclose(found.drop_vars("W_region"), alone.drop_vars("W_region"))
