"""Models as people write them: the roles are found, and every aligned variable is true."""

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.live.test_adapters import pm  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore", "error::arviz_multimodal.MultimodalWarning")

CENTRES = np.array([-4.0, 0, 5])
Y = CENTRES.repeat(10) + np.random.default_rng(0).normal(0, 0.5, 30)


def fit_of(**variables):
    """From each variable's dims and (2, draw, ...) values."""
    return xr.Dataset({name: ((*syn.SAMPLE, *dims), x) for name, (dims, x) in variables.items()})


def test_a_non_centred_prior_that_names_the_components_has_its_exact_masses(pm):  # noqa: F811
    mean, sd = np.array([-2.0, 0, 2]), np.array([3.0, 5, 8])
    with pm.Model(coords={"k": range(3)}) as model:
        mu = pm.Deterministic("mu", mean + sd * pm.Normal("z", dims="k"), dims="k")
        pm.Deterministic("gap", mu[1] - mu[0])
        pm.NormalMixture("y", np.ones(3) / 3, mu, 0.5, observed=Y)
    found = Y.reshape(3, 10).mean(axis=1)
    mu = np.random.default_rng(0).normal(found[[[[0, 1, 2]], [[1, 2, 0]]]], 0.158, (2, 200, 3))
    fit = fit_of(mu=("k", mu), z=("k", (mu - mean) / sd), gap=((), mu[..., 1] - mu[..., 0]))
    out = azm.summarize(fit, model=model)
    orders = azm.symmetry.PERMUTATION.elements(3).permutation
    exact = special.softmax(stats.norm.logpdf(found[orders], mean, sd).sum(axis=1))
    np.testing.assert_allclose(syn.group(out, "orientations")["mass"], -np.sort(-exact), atol=0.02)
    aligned = syn.aligned(out)
    np.testing.assert_allclose(aligned.mu.mean(syn.SAMPLE), found[orders[exact.argmax()]], atol=0.1)
    np.testing.assert_allclose(aligned.z, (aligned.mu - mean) / sd)
    np.testing.assert_allclose(aligned.gap, aligned.mu[..., 1] - aligned.mu[..., 0])


def test_a_gamma_process_in_two_variables_and_a_packed_factor_are_solved_for(pm):  # noqa: F811
    rng = np.random.default_rng(0)
    with pm.Model(coords={"item": range(6), "factor": range(3)}) as model:
        steps = [pm.Gamma("first", 2, 1)[None], pm.Gamma("rest", 3, 1, shape=2)]
        tau = pm.Deterministic("tau", pm.math.cumprod(pm.math.concatenate(steps)), dims="factor")
        z = pm.Normal("z", dims=("item", "factor"))
        loadings = pm.Deterministic("W", z / tau**0.5, dims=("item", "factor"))
        sd = pm.Exponential.dist(1, size=3)
        factor = pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=sd, store_in_trace=False)[0]
        covariance = (loadings @ factor) @ (loadings @ factor).T + np.eye(6)
        pm.MvNormal("y", np.zeros(6), covariance, observed=rng.normal(size=(20, 6)))
    delta, z = (
        rng.gamma(50, 0.04, (2, 20, 3)),
        rng.normal(rng.normal(size=(6, 3)), 0.05, (2, 20, 6, 3)),
    )
    z[1] = z[1, ..., [1, 2, 0]].transpose(1, 2, 0) * [1, -1, 1]
    tau = delta.cumprod(axis=2)
    fit = fit_of(
        first=((), delta[..., 0]),
        rest=(["step"], delta[..., 1:]),
        tau=(["factor"], tau),
        z=(["item", "factor"], z),
        W=(["item", "factor"], z / tau[:, :, None] ** 0.5),
        chol=(["packed"], rng.normal([1, 0.3, 1, -0.2, 0.4, 1], 0.02, (2, 20, 6))),
    )

    def implied(draws):
        factor = np.zeros((2, 20, 3, 3))
        factor[..., *np.tril_indices(3)] = draws.chol
        return draws.W.values @ factor @ factor.mT @ draws.W.values.mT

    (role,) = azm.suggest_roles(fit, model=model)
    assert (role.symmetry, role.unsigned) == ("signed_permutation", ("tau",))
    aligned = syn.aligned(azm.summarize(fit, role, model=model, using=["align_loadings"]))
    np.testing.assert_allclose(implied(aligned), implied(fit), atol=1e-9)
    np.testing.assert_allclose(
        aligned.rest, aligned.tau.values[..., 1:] / aligned.tau.values[..., :2]
    )
    assert aligned.z.std(syn.SAMPLE).max() < 0.2


def test_a_wrong_role_is_blamed_on_the_potential(pm):  # noqa: F811
    with pm.Model() as model:
        mu, sd = pm.Normal("mu", 0, 5, shape=3), pm.HalfNormal("sd", shape=3)
        pm.Normal("slope", shape=3)
        terms = pm.logp(pm.Normal.dist(mu, sd), Y[:, None])
        pm.Potential(
            "y", pm.math.logsumexp(terms, axis=1).sum() - ((model["slope"] - CENTRES) ** 2).sum()
        )
    rng = np.random.default_rng(0)
    mu, sd, slope = (rng.normal(x, 0.05, (2, 20, 3)) for x in (CENTRES, [0.4, 0.5, 0.7], CENTRES))
    fit = fit_of(mu=("k", mu), sd=("j", sd), slope=("i", slope))
    with pytest.raises(ValueError, match=r"changes the Potential.*if 'sd' moves too"):
        azm.summarize(fit, azm.Components("k"), model=model)
    with pytest.warns(azm.MultimodalWarning, match=r"changes the Potential.*without 'slope'"):
        azm.summarize(fit, azm.Components(["k", "j", "i"]), model=model, using=["relabel"])


def test_spare_components_give_clusters_in_one_call(pm):  # noqa: F811
    with pm.Model() as model:
        w = pm.StickBreakingWeights("w", 1, 4)
        pm.NormalMixture("y", w, pm.Normal("mu", 0, 10, shape=5), 0.5, observed=Y)
    rng = np.random.default_rng(0)
    mu = rng.normal([*CENTRES, 0, 0], [0.15, 0.15, 0.15, 10, 10], (2, 100, 5))
    w = rng.dirichlet([11, 11, 11, 0.3, 0.3], (2, 100))
    mu[1], w[1] = mu[1][:, [3, 2, 0, 1, 4]], w[1][:, [3, 2, 0, 1, 4]]
    with pytest.warns(azm.MultimodalWarning, match="doubtful"):
        out = azm.summarize(fit_of(mu=("k", mu), w=("k", w)), model=model)
    table = azm.table(out)
    assert list(table["size"]) == [10, 10, 10] and azm.diagnose(out).attrs["reportable"]
    np.testing.assert_allclose(np.sort(table["mu", "mean"]), CENTRES, atol=0.1)


def test_what_cannot_be_solved_for_is_left_out_and_makes_no_modes(pm):  # noqa: F811
    with pm.Model() as model:
        mu = pm.Deterministic("mu", pm.math.cumsum(pm.Normal("steps", shape=3) ** 3))
        pm.NormalMixture("y", np.ones(3) / 3, mu, 0.5, observed=Y)
    mu = np.random.default_rng(0).normal(CENTRES[[[[0, 1, 2]], [[2, 0, 1]]]], 0.15, (2, 100, 3))
    fit = fit_of(mu=("k", mu), steps=("j", np.cbrt(np.diff(mu, prepend=0))))
    with pytest.warns(azm.MultimodalWarning) as caught:
        out = azm.summarize(fit, azm.Components("k"), model=model)
    said = " ".join(str(each.message) for each in caught)
    assert "no way was found to solve" in said and "'steps' cannot follow" in said
    assert [*syn.aligned(out)] == ["mu"] and syn.group(out, "modes").sizes["mode"] == 1
