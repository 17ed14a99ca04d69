"""Fit h's two minor chains, weighed by its model as each library writes it."""

import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.live.test_adapters import numpyro, pm  # noqa: F401

# The libraries' own warnings are not under test.
pytestmark = pytest.mark.filterwarnings("ignore", "error::arviz_multimodal.MultimodalWarning")


@pytest.fixture
def minor(fit):
    """The draws with two Deterministics, the data, and the prior's mean and spread."""
    data = fit("h")
    draws = syn.group(data, "posterior").sel(chain=[1, 2]).isel(draw=slice(300))
    draws = draws.assign(marker=draws["Lambda"][..., 0, 0], twice=2 * draws["Lambda"])
    prior = [data["constant_data"][name].values for name in ("prior_mean", "prior_sd")]
    return draws.reset_coords(drop=True), data["observed_data"]["y"].values, prior


def check(draws, model, path):
    with pytest.warns(azm.MultimodalWarning, match="never visited"):
        azm.summarize(draws, model=model).to_netcdf(path)
    with xr.open_datatree(path) as saved:
        assert saved["orientations"]["mass"][0] == pytest.approx(0.98, abs=0.005)
        assert saved["representative"].attrs["mode_mass"] == pytest.approx(0.02, abs=0.005)
        found = syn.group(azm.reweight(saved, model=model), "posterior_reweighted")
    assert (found["marker"] > 0).mean() == pytest.approx(0.98, abs=0.01)
    np.testing.assert_allclose(found["marker"], found["Lambda"][..., 0, 0], rtol=1e-6)
    np.testing.assert_allclose(found["twice"], 2 * found["Lambda"], rtol=1e-6)


def test_numpyro(numpyro, minor, tmp_path):  # noqa: F811
    draws, y, prior = minor
    dist = numpyro.distributions

    def model():
        loadings = numpyro.sample("Lambda", dist.Normal(*prior))
        psi = numpyro.sample("psi", dist.LogNormal(-0.7, 0.5).expand([8]))
        numpyro.deterministic("marker", loadings[0, 0])
        numpyro.deterministic("twice", 2 * loadings)
        covariance = loadings @ loadings.T + psi**2 * np.eye(8)
        numpyro.sample("y", dist.MultivariateNormal(np.zeros(8), covariance), obs=y)

    check(draws, azm.Model.from_numpyro(model), tmp_path / "result.nc")


def test_pymc_with_the_marker_in_a_potential(pm, minor, tmp_path):  # noqa: F811
    draws, y, (mean, sd) = minor
    with pm.Model() as model:
        loadings, psi = pm.Normal("Lambda", 0, sd), pm.LogNormal("psi", -0.7, 0.5, shape=8)
        pm.Potential("lean", (loadings * mean / sd**2).sum())
        pm.Deterministic("marker", loadings[0, 0])
        pm.Deterministic("twice", 2 * loadings)
        pm.MvNormal("y", np.zeros(8), loadings @ loadings.T + psi**2 * np.eye(8), observed=y)
    check(draws, model, tmp_path / "result.nc")
