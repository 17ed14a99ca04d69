"""A mixture whose labels pymc-extras summed out, against the sum written with SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import arviz_multimodal as azm
from tests.live.test_adapters import bind
from tests.live.test_samplers import STARTS, Y, sampler


@pytest.fixture(scope="module")
def fitted():
    coords = {"component": ["a", "b"], "obs": range(len(Y))}
    with sampler("pymc") as pm, sampler("pymc_extras") as pmx:
        with pm.Model(coords=coords) as labelled:
            w = pm.Dirichlet("w", np.ones(2), dims="component")
            mu = pm.Normal("mu", 0, 5, dims="component")
            z = pm.Categorical("z", w, dims="obs")
            pm.Normal("y", mu[z], 0.7, observed=Y, dims="obs")
        with pmx.marginalize(labelled, ["z"]) as model:
            settings = {"chains": 2, "cores": 1, "nuts_sampler": "pymc", "progressbar": False}
            initvals = [{"mu": start} for start in STARTS]
            return pm.sample(1000, tune=300, initvals=initvals, random_seed=0, **settings), model


def test_the_likelihood_is_the_sum_over_the_labels(fitted):
    fit, model = fitted
    density, point = bind(model, fit)
    terms = np.log(point["w"])[:, None] + stats.norm.logpdf(Y[:, None], point["mu"][:, None], 0.7)
    np.testing.assert_allclose(density.log_likelihood(point), special.logsumexp(terms, 2).sum(1))


def test_one_call_finds_and_undoes_the_label_switching(fitted):
    fit, model = fitted
    out = azm.summarize(fit, model=model)
    rows = azm.diagnose(out)
    assert rows.loc["mu", "r_hat_raw"] > 1.5
    assert rows.attrs["reportable"]
    # The clusters lie so far apart that the labels are as good as known.
    means = out["posterior_aligned"].to_dataset().mean(["chain", "draw"]).sortby("mu")
    np.testing.assert_allclose(means["mu"], [Y[:40].mean(), Y[40:].mean()], atol=0.03)
    np.testing.assert_allclose(means["w"], [41 / 62, 21 / 62], atol=0.01)
