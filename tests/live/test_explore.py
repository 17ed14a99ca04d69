"""`explore` with each library's own gradients and NUTS."""

import arviz as az
import numpy as np
import pytest

import arviz_multimodal as azm
from tests.live.test_samplers import sampler

# (x - 1)² is near 9, which no role explains. The prior gives 4 e^0.75 times the mass of -2.
Y = 9 + np.array([-0.4, 0.1, 0.5, -0.2])
MASS = 1 / (1 + np.exp(-0.75))


def check(fit, model):
    more = azm.explore(fit, model=model, n_starts=40)
    assert type(more) is type(fit)
    draws = more["posterior"]
    assert draws["x"].dtype == fit["posterior"]["x"].dtype
    assert (draws["x"].mean("draw") > 0).values.tolist() == [False, False, True, True]
    np.testing.assert_allclose(draws["scaled"], draws["x"] * draws["w"], rtol=1e-5)
    assert more["sample_stats"]["diverging"].shape == more["sample_stats"]["lp"].shape == (4, 200)
    # Binding the model also checks the new chains' lp against the old.
    found = azm.modes(more, "x", model=model)["modes"]
    np.testing.assert_allclose(found["mass"], [MASS, 1 - MASS], atol=0.03)


def test_explore_pymc():
    with sampler("pymc") as pm, pm.Model(coords={"part": ["a", "b", "c"]}) as model:
        x, w = pm.Normal("x", 1.5, 2), pm.Dirichlet("w", [20.0, 10, 5], dims="part")
        pm.Deterministic("scaled", x * w, dims="part")
        pm.Normal("y", (x - 1) ** 2, 0.5, observed=Y)
        options = {"chains": 2, "cores": 1, "nuts_sampler": "pymc", "progressbar": False}
        fit = pm.sample(200, tune=100, initvals={"x": -2}, random_seed=0, **options)
    check(fit, model)


def test_explore_numpyro():
    with sampler("numpyro") as numpyro:
        import jax
        from numpyro import distributions, infer

        def model(y):
            x = numpyro.sample("x", distributions.Normal(1.5, 2))
            w = numpyro.sample("w", distributions.Dirichlet(np.array([20.0, 10, 5])))
            numpyro.deterministic("scaled", x * w)
            numpyro.sample("y", distributions.Normal((x - 1) ** 2, 0.5), obs=y)

        kernel = infer.NUTS(model, init_strategy=infer.init_to_value(values={"x": -2.0}))
        options = {"num_chains": 2, "chain_method": "vectorized", "progress_bar": False}
        mcmc = infer.MCMC(kernel, num_warmup=100, num_samples=200, **options)
        mcmc.run(jax.random.key(0), Y, extra_fields=("potential_energy",))
        fit = az.from_numpyro(mcmc, log_likelihood=False, dims={"w": ["part"], "scaled": ["part"]})
    check(fit, azm.Model.from_numpyro(model, Y))


def test_an_improper_prior_gets_starts_around_the_draws():
    with sampler("pymc") as pm, pm.Model() as model:
        pm.Normal("y", (pm.Flat("x") - 1) ** 2, 1, observed=Y)
    fit = {"x": np.random.default_rng(0).normal(-2, 1 / 12, (2, 100))}
    more = azm.explore(fit, model=model, n_starts=60)
    assert more["posterior"]["x"].mean("draw").values == pytest.approx([-2, -2, 4, 4], abs=0.1)
