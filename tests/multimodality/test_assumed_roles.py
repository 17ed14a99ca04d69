"""What a model adds to the subjects of a call, and what it takes from its modes."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import arviz_multimodal as azm
from arviz_multimodal.multimodality.subjects import Subjects
from tests import synthetic as syn
from tests.multimodality.informed import Informed, signs

SIGNS = azm.Loadings("Lambda", "factor", symmetry="sign")


@pytest.fixture
def rng():
    return np.random.default_rng(13)


@pytest.fixture
def stuck(rng):
    case = Informed.markers(rng, 6, 2)
    return case, case.fit(rng, signs([-1, 1], [-1, -1]), 150)


def test_summarize_does_not_align_independent_entries(rng):
    model = azm.Model(log_density=lambda x: -(x["x"] ** 2).sum(axis=1) / 2)
    result = azm.summarize({"x": rng.normal(size=(2, 100, 8))}, model=model)
    assert "posterior_aligned" not in result and result["modes"].sizes["mode"] == 1


@pytest.mark.parametrize("function", [azm.summarize, azm.modes])
@pytest.mark.filterwarnings("ignore:The representative draw comes from")
def test_a_lone_density_weighs_the_copies_that_the_draws_suggest(stuck, function):
    case, fit = stuck
    model = azm.Model(log_density=lambda x: case.log_prior(x) + case.log_likelihood(x))
    found = syn.group(function(fit, model=model), "orientations")
    assert found["mass"][0] == pytest.approx(case.positive().prod(), abs=0.02)


def test_reweight_weighs_the_modes_of_a_variable_that_is_no_subject(rng, stuck):
    case, fit = stuck
    fit["b"] = ("chain", "draw"), rng.normal([[0], [12]], 1, (2, 150))

    def log_likelihood(x):
        parts = stats.norm.logpdf(x["b"], [[0], [12]]) + np.log([[0.9], [0.1]])
        return case.log_likelihood(x) + np.logaddexp(*parts)

    model = azm.Model(log_prior=case.log_prior, log_likelihood=log_likelihood)
    found = syn.group(azm.reweight(fit, SIGNS, model=model), "posterior_reweighted")
    assert (found["b"] < 6).mean() == pytest.approx(0.9, abs=0.04)


def test_a_chance_split_does_not_cost_the_orientations_their_mass(stuck, monkeypatch):
    case, fit = stuck
    find_modes = Subjects.find_modes

    def split_off_a_tail(subjects, n_modes=None):
        entry = subjects.entries["Lambda"][:, 0]
        label = (entry > np.quantile(entry, 0.97)).astype(np.intp)
        return find_modes(subjects, n_modes)._replace(label=label)

    monkeypatch.setattr(Subjects, "find_modes", split_off_a_tail)
    result = azm.modes(fit, SIGNS, model=case.whole_model)
    assert result["modes"].sizes["mode"] == 1
    assert result["orientations"]["mass"][0] == pytest.approx(case.positive().prod(), abs=0.02)


def test_signs_that_contradict_the_prior_are_never_reportable(rng):
    case = Informed.markers(rng, 6, 2, pull=-0.15)
    result = azm.modes(case.fit(rng, signs([-1, -1]), 200), SIGNS, model=case.model)
    assert result["orientations"]["share"][0] == 1
    summary = azm.summarize_loadings(result, "Lambda", prob=0.5)
    assert not summary.attrs["reportable"] or (np.diag(summary["Lambda_mean"]) < 0).all()


def test_a_summary_of_loadings_leaves_out_a_frozen_chain(rng):
    values = rng.normal([[1, 0], [0, 1], [1, 0]], 0.05, (3, 100, 3, 2))
    values[2] = [[3, 0], [0, 2], [3, 0]]
    fit = xr.Dataset({"Lambda": (("chain", "draw", "item", "factor"), values)})
    with pytest.warns(azm.MultimodalWarning, match="frozen"):
        result = azm.modes(fit, SIGNS)
    mean = azm.summarize_loadings(result, "Lambda", prob=0.5)["Lambda_mean"]
    assert mean.max() == pytest.approx(1, abs=0.02)
