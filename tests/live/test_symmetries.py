"""The symmetries of real PyMC and NumPyro models, at the draws of the reference fits."""

import numpy as np
import pytest

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.live.test_adapters import numpyro, pm  # noqa: F401

# The libraries' own warnings are not under test.
pytestmark = pytest.mark.filterwarnings("ignore", "error::arviz_multimodal.MultimodalWarning")


def one_chain(fit):
    """So that the draws show no switching."""
    return fit.isel(chain=[0], draw=slice(30))


def test_a_mixture_with_unnamed_dims(pm, fit):  # noqa: F811
    data = one_chain(fit("b"))
    with pm.Model() as model:
        w, mu = pm.Dirichlet("w", np.ones(3)), pm.Normal("mu", 0, 5, shape=3)
        z = pm.Categorical("z", w, shape=90)
        pm.Normal("y", mu[z], pm.HalfNormal("sigma", 2), observed=data["observed_data"]["y"].values)
    (role,) = azm.suggest_roles(data, model=model)
    assert ({*role.dims}, role.allocation) == ({"mu_dim_0", "w_dim_0"}, "z")


def test_free_factors_rotate(pm, fit):  # noqa: F811
    data = one_chain(fit("g"))
    with pm.Model() as model:
        product = pm.Normal("W", shape=(13, 3)) @ pm.Normal("F", shape=(3, 60))
        psi = pm.LogNormal("psi", -0.5, 0.3, shape=13)
        pm.Normal("y", product, psi[:, None], observed=data["observed_data"]["y"].values)
    wanted = azm.Loadings("W", "factor", symmetry="rotation", linked="F")
    assert list(azm.suggest_roles(data, model=model)) == [wanted]


def test_stick_breaking_is_tested_through_its_weights(pm, fit):  # noqa: F811
    data = one_chain(fit("f"))
    with pm.Model() as model:
        beta = pm.Beta("beta", 1, pm.Gamma("alpha", 2, 2), shape=15)
        sticks = beta * pm.math.concatenate([[1], pm.math.cumprod(1 - beta)[:-1]])
        w = pm.Deterministic("w", sticks / sticks.sum())
        mu, sigma = pm.Normal("mu", 0, 2, shape=15), pm.LogNormal("sigma", -1, 0.4, shape=15)
        pm.NormalMixture("y", w=w, mu=mu, sigma=sigma, observed=data["observed_data"]["y"].values)
    with pytest.warns(azm.MultimodalWarning, match="doubtful"):
        role = azm.Components("component", exclude="beta")
        out = azm.summarize(data, role, model=model, using=["relabel"])
    assert azm.diagnose(out).loc["mu", "basis"] == "tested"


def test_a_role_on_a_non_centred_deterministic_is_tested_through_it(pm):  # noqa: F811
    draws = syn.factors()[["W", "F"]]
    draws["tau"] = np.exp(draws.F.isel(person=0) / 5)
    draws["raw"] = draws.W / draws.tau
    with pm.Model() as model:
        raw, tau = pm.Normal("raw", shape=(12, 3)), pm.HalfNormal("tau", shape=3)
        product = pm.Deterministic("W", raw * tau) @ pm.Normal("F", shape=(3, 20))
        pm.Normal("y", product, observed=(draws.W.values @ draws.F.values)[0, 0])
    (role,) = azm.suggest_roles(draws, model=model)
    assert (role.symmetry, role.unsigned) == ("signed_permutation", ("tau",))
    assert {role.var_name, *role.linked} == {"W", "F", "raw"}
    role = azm.Loadings("W", "factor", symmetry="signed_permutation", linked="F")
    out = azm.summarize(draws, role, model=model, using=["align_loadings"])
    aligned = syn.aligned(out)
    np.testing.assert_allclose(aligned.raw * aligned.tau, aligned.W)
    assert azm.diagnose(out).loc["W", "basis"] == "tested"


def test_a_hidden_markov_model_written_as_a_factor(numpyro, fit):  # noqa: F811
    import jax
    import numpyro.distributions as dist

    def hmm(y):
        moves = jax.numpy.log(numpyro.sample("P", dist.Dirichlet(np.ones((3, 3)))))
        mu = numpyro.sample("mu", dist.Normal(np.zeros(3), 3))
        emitted = dist.Normal(mu, numpyro.sample("sigma", dist.HalfNormal(1))).log_prob(y[:, None])

        def step(before, now):
            return jax.nn.logsumexp(before[:, None] + moves, 0) + now, None

        numpyro.factor("y", jax.nn.logsumexp(jax.lax.scan(step, emitted[0], emitted[1:])[0]))

    data = one_chain(fit("e"))
    model = azm.Model.from_numpyro(hmm, data["observed_data"]["y"].values)
    assert list(azm.suggest_roles(data, model=model)) == [azm.Components(["state", "state_to"])]
