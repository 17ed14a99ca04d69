import json

import numpy as np
import pytest
import xarray as xr
from scipy import optimize, special, stats

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.multimodality.informed import Informed, signs

SIGNS = azm.Loadings("Lambda", "factor", symmetry="sign")


@pytest.fixture
def rng():
    return np.random.default_rng(12)


@pytest.fixture
def stuck(rng):
    case = Informed.markers(rng, 9, 3)
    return case, case.fit(rng, signs([-1, -1, 1], [-1, 1, -1]), 500)


def reweighted(result):
    return syn.group(result, "posterior_reweighted")


def test_each_draw_is_a_real_one_in_a_copy_of_the_right_probability(stuck):
    case, fit = stuck
    fit = fit.transpose("factor", "draw", "item", "chain").astype("f4")
    fit = fit.assign_coords(chain=[4, 2], factor=list("abc"))
    model = azm.Model(log_prior=lambda x: case.log_prior({"Lambda": x["Lambda"].mT}))
    before = fit.copy(deep=True)
    found = reweighted(azm.reweight(fit, SIGNS, model=model))
    xr.testing.assert_identical(fit, before)
    xr.testing.assert_equal(
        found.coords.to_dataset(), syn.group(azm.modes(fit, SIGNS), "posterior").coords.to_dataset()
    )
    assert (found["Lambda"].dims, found["Lambda"].dtype) == (fit["Lambda"].dims, "f4")
    raw, new = (x["Lambda"].transpose(..., "chain", "draw", "item", "factor") for x in (fit, found))
    raw, new = raw.values.reshape(-1, 9, 3), new.values.reshape(-1, 9, 3)
    assert {np.abs(x).tobytes() for x in new} <= {np.abs(x).tobytes() for x in raw}
    positive = (new * case.centre).sum(axis=1) > 0
    np.testing.assert_allclose(positive.mean(axis=0), case.positive(), atol=0.01)
    assert 800 < found.attrs["effective_size"] < 1000
    assert syn.worst_rhat(found) < 1.02


def test_a_variable_that_the_model_does_not_read_is_left_out(stuck):
    case, fit = stuck
    fit = fit.assign(
        first=fit["Lambda"][..., 0, 0], twice=2 * fit["Lambda"], psi=fit["Lambda"][..., 1, 1] ** 2
    )
    role = azm.Loadings("Lambda", "factor", symmetry="sign", linked="twice")
    model = azm.Model(log_prior=case.log_prior, support={"psi": "positive"})
    with pytest.warns(azm.MultimodalWarning) as caught:
        found = reweighted(azm.reweight(fit, role, model=model))
    assert any("'first' cannot be shown to follow" in str(w.message) for w in caught)
    assert list(found) == ["Lambda", "twice", "psi"]
    np.testing.assert_array_equal(found["twice"], 2 * found["Lambda"])
    np.testing.assert_array_equal(found["psi"], found["Lambda"][..., 1, 1] ** 2)


def test_calls_chain_and_a_new_model_replaces_what_the_old_one_gave(stuck, tmp_path):
    case, fit = stuck
    with pytest.warns(azm.MultimodalWarning, match="never visited"):
        chosen = azm.representative(fit, SIGNS, model=case.model)
    both = azm.reweight(chosen, SIGNS, model=case.model)
    assert {"representative", "orientations", "posterior_reweighted"} <= {*syn.groups(both)}
    xr.testing.assert_equal(
        reweighted(both), reweighted(azm.reweight(fit, SIGNS, model=case.model, n_jobs=1))
    )
    both.to_netcdf(tmp_path / "result.nc")
    with xr.open_datatree(tmp_path / "result.nc") as saved:
        xr.testing.assert_equal(syn.group(saved, "orientations"), syn.group(both, "orientations"))
        assert azm.mode_intervals(saved, "Lambda").attrs["n_draws"] == 500
        again = reweighted(azm.reweight(saved, model=case.model))
        xr.testing.assert_equal(again, reweighted(both))
    with pytest.raises(ValueError, match="needs the model again"):
        azm.reweight(both)
    flat = azm.Model(log_prior=lambda x: -(x["Lambda"] ** 2).sum(axis=(1, 2)))
    assert not {"representative", "orientations"} & {
        *syn.groups(azm.reweight(both, SIGNS, model=flat))
    }
    assert "posterior_reweighted" not in syn.groups(azm.modes(both, SIGNS))


@pytest.mark.parametrize("subjects", [(), ("Lambda",)])
def test_the_model_supplies_the_role(stuck, subjects):
    case, fit = stuck
    found = reweighted(azm.reweight(fit, *subjects, model=case.whole_model))
    positive = (found["Lambda"].values * case.centre).sum(axis=2) > 0
    np.testing.assert_allclose(positive.mean(axis=(0, 1)), case.positive(), atol=0.01)


def test_modes_and_their_copies_are_weighed_together(rng):
    centres, weights = np.array([[1, 1, 0.5], [0.1, 1, 2]]), np.array([0.35, 0.65])
    every = np.r_[centres, -centres]

    def log_likelihood(x):
        squares = ((x["a"][:, None] - every) ** 2).sum(axis=2) / (2 * 0.05**2)
        return special.logsumexp(-squares, b=np.tile(weights, 2), axis=1)

    model = azm.Model(log_prior=lambda x: 0.6 * x["a"][:, 0], log_likelihood=log_likelihood)
    fit = {"a": rng.normal(every[[0, 3, 3], None] + [0.6 * 0.05**2, 0, 0], 0.05, (3, 300, 3))}
    exact = special.softmax(np.log(np.tile(weights, 2)) + 0.6 * every[:, 0])
    result = azm.reweight(fit, azm.Loadings("a", None, symmetry="sign"), model=model)
    np.testing.assert_allclose(result["orientations"]["mass"], np.sort(exact)[::-1], atol=0.01)
    distances = ((reweighted(result)["a"].values.reshape(-1, 1, 3) - every) ** 2).sum(axis=2)
    np.testing.assert_allclose(np.bincount(distances.argmin(axis=1)) / 900, exact, atol=0.01)
    # The heaviest visited copy lies in the lighter mode, but the draw is of the heaviest mode.
    with pytest.warns(azm.MultimodalWarning, match="never visited"):
        chosen = azm.representative(result, model=model)["representative"]
    assert exact[0] > exact[3] and exact[0] + exact[2] < 0.5
    assert chosen["source_chain"] in (1, 2)
    assert chosen.attrs["mode_mass"] == pytest.approx(exact[3], abs=0.01)


def test_drift_and_a_frozen_chain_are_neither_weighed_nor_drawn(rng):
    case = Informed.markers(rng, 9, 3)
    fit = case.fit(rng, signs([-1, 1, 1], [1, -1, 1], [1, -1, -1], [1, 1, 1]), 400)
    values = fit["Lambda"].values
    values[3] = values[3, 0]
    values[0, :60] *= np.linspace(4, 1.3, 60)[:, None, None]
    with pytest.warns(azm.MultimodalWarning):
        result = azm.reweight(azm.representative(fit, SIGNS, model=case.model), model=case.model)
    assert result["representative"]["source_chain"] < 3 and result["orientations"]["share"][0] == 0
    found = reweighted(result)["Lambda"].values
    assert np.abs(found).max() < 1.6 and not np.isin(np.abs(found), np.abs(values[3])).any()
    positive = (found * case.centre).sum(axis=2) > 0
    np.testing.assert_allclose(positive.mean(axis=(0, 1)), case.positive(), atol=0.015)


def test_copies_need_a_model(stuck):
    with pytest.raises(ValueError, match="needs model="):
        azm.reweight(stuck[1], SIGNS)


def test_modes_get_their_mass_without_a_model_or_the_call_says_why_not(rng):
    x = rng.normal([[0], [0], [0], [10]], 1, (4, 400))
    with pytest.raises(ValueError, match="no masses to reweight by"):
        azm.reweight({"x": x, "y": x**2}, "x")
    density = np.logaddexp(np.log(0.2) - x**2 / 2, np.log(0.8) - (x - 10) ** 2 / 2)
    weighed = azm.modes({"x": x, "y": x**2}, "x", log_density=density, free_vars="x", transforms={})
    found = reweighted(azm.reweight(weighed))
    assert (found["x"] > 5).mean() == pytest.approx(float(weighed["modes"]["mass"][0]), abs=1e-3)
    assert (found["x"] > 5).mean() == pytest.approx(0.8, abs=0.03)
    np.testing.assert_array_equal(found["y"], found["x"] ** 2)
    assert found.attrs["effective_size"] == pytest.approx(1 / (0.64 / 400 + 0.04 / 1200), rel=0.1)


def test_stacking_maximises_the_leave_one_out_density(rng):
    y = np.r_[rng.normal(-4, 1, 60), rng.normal(4, 1, 40)]
    mu = rng.normal([[-4], [4], [4], [4]], 0.05, (4, 200))
    terms = stats.cauchy.logpdf(y, mu[..., None])
    dims = ("chain", "draw", "obs")
    parts = xr.Dataset({"a": (dims, terms[..., :30]), "b": ((*dims[:2], "more"), terms[..., 30:])})
    fit = syn.container(posterior=xr.Dataset({"mu": (dims[:2], mu)}), log_likelihood=parts)
    found = reweighted(azm.reweight(fit, "mu", method="stacking"))
    left, right = (1 / np.exp(-terms[chains]).mean(axis=(0, 1)) for chains in ([0], [1, 2, 3]))
    best = optimize.minimize_scalar(
        lambda w: -np.log(w * left + (1 - w) * right).sum(), bounds=(0, 1)
    ).x
    np.testing.assert_allclose(json.loads(found.attrs["mode_weights"]), [1 - best, best], atol=1e-3)
    assert (found["mu"] < 0).mean() == pytest.approx(best, abs=0.003)
    assert "not posterior masses" in found.attrs["meaning"]
    with pytest.raises(ValueError, match="needs a log_likelihood group"):
        azm.reweight({"mu": mu}, "mu", method="stacking")
    with pytest.raises(ValueError, match="Unknown method"):
        azm.reweight(fit, "mu", method="bma")
