"""Sample the fits that ship with the package again, from the data stored in them.

Run ``python scripts/fit_examples.py`` with PyMC 6. `load_example` credits the data.
"""

import numpy as np
import pymc as pm
import scipy.stats
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.examples import EXAMPLES

SAMPLER = {"draws": 250, "tune": 1000, "chains": 4, "cores": 1, "progressbar": False}


def galaxies(y: xr.DataArray) -> xr.DataTree:
    with pm.Model(coords={"component": ["A", "B", "C"], "galaxy": y.galaxy.values}):
        w = pm.Dirichlet("w", np.ones(3), dims="component")
        mu = pm.Normal("mu", 20, 10, dims="component")
        sigma = pm.LogNormal("sigma", 0, 0.5, dims="component")
        pm.NormalMixture("y", w=w, mu=mu, sigma=sigma, observed=y.values, dims="galaxy")
        starts = [[10, 21, 33], [21, 33, 10], [33, 21, 10], [21, 10, 33]]
        initvals = [{"mu": np.array(start, float)} for start in starts]
        fit = pm.sample(**SAMPLER, random_seed=1, initvals=initvals)
        pm.stats.compute_log_prior(fit, progressbar=False)
    mixture = {"dims": "component", "weights": "w", "observed": "y", "loc": "mu", "scale": "sigma"}
    return azm.draw_allocations(fit, azm.membership(fit, scipy.stats.norm, **mixture))


def wine(y: xr.DataArray) -> xr.DataTree:
    with pm.Model(coords={"feature": y.feature.values, "factor": [1, 2, 3], "wine": y.wine.values}):
        loadings = pm.Normal("W", dims=("feature", "factor"))
        scores = pm.Normal("F", dims=("factor", "wine"))
        psi = pm.LogNormal("psi", -0.5, 0.3, dims="feature")
        pm.Normal("y", loadings @ scores, psi[:, None], observed=y.values, dims=("feature", "wine"))
        fit = pm.sample(**SAMPLER, random_seed=7)
    fit["posterior"] = fit["posterior"].to_dataset().astype("float32")  # halves the file
    return fit


if __name__ == "__main__":
    for model in (galaxies, wine):
        fit = model(azm.load_example(model.__name__)["observed_data"]["y"])
        fit["sample_stats"] = fit["sample_stats"].to_dataset()[["lp", "energy", "diverging"]]
        packed = {"zlib": True, "shuffle": True}
        encoding = {node.path: dict.fromkeys(node.data_vars, packed) for node in fit.subtree}
        fit.to_netcdf(EXAMPLES[model.__name__], engine="h5netcdf", encoding=encoding)
