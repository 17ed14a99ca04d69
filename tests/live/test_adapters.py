"""PyMC and NumPyro models against SciPy's densities and against what their samplers stored."""

import gc
import weakref

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import arviz_multimodal as azm

# The libraries' own warnings are not under test.
pytestmark = pytest.mark.filterwarnings("ignore", "error::arviz_multimodal.MultimodalWarning")

Y = np.array([-1.0, 0.3, 2.0, 2.5])


@pytest.fixture(scope="module")
def pm():
    """PyMC, evaluating in Python: compiling these small models would take far longer."""
    import pymc as pm
    import pytensor

    with pytensor.config.change_flags(mode=pytensor.compile.Mode("py", "fast_compile"), cxx=""):
        yield pm


@pytest.fixture(scope="module")
def numpyro():
    import numpyro

    return numpyro


def bind(model, data):
    """The density, and the draws as a point."""
    if isinstance(data, dict):
        data = {name: values[None] for name, values in data.items()}
    context = azm.Context(data, {}, model=model)
    density = context.density
    return density, density.point(context.draws)


def some_draws():
    rng = np.random.default_rng(0)
    return {
        "w": rng.dirichlet([2, 2], 5).astype(np.float32),
        "mu": np.sort(rng.normal(size=(5, 2))),
        "top": rng.uniform(2, 3, 5),
        "sigma": rng.uniform(0.5, 2, 5),
    }


def check_terms(density, x, y=Y):
    prior = np.log(6 * x["w"].prod(1)) + stats.norm.logpdf(x["mu"]).sum(1) - np.log(x["top"])
    parts = stats.norm.logpdf(y[:, None], x["mu"][:, None], x["sigma"][:, None, None])
    likelihood = special.logsumexp(parts, 2, x["w"][:, None]).sum(1)
    np.testing.assert_allclose(density.log_prior(x), prior, atol=1e-5)
    np.testing.assert_allclose(density.log_likelihood(x), likelihood, atol=1e-5)
    np.testing.assert_allclose(density.log_other(x), 3 * x["mu"][:, 0])
    assert (density.log_prior(x | {"sigma": x["top"] + 1}) == -np.inf).all()
    assert density.support["w"] == "simplex"
    np.testing.assert_array_equal(density.support["top"], (2, 3))


def pymc_mixture(pm):
    with pm.Model(coords={"k": ["a", "b"]}) as model:
        w = pm.Dirichlet("w", np.full(2, 2.0), dims="k")
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", dims="k", transform=ordered, initval=np.array([-1.0, 1.0]))
        sigma = pm.Uniform("sigma", 0, pm.Uniform("top", 2, 3))
        pm.Potential("pull", 3 * mu[0])
        pm.Deterministic("gap", mu[1] - mu[0])
        y = pm.Data("data", Y)
        pm.NormalMixture("y", w=w, mu=mu, sigma=sigma, observed=y, shape=y.shape)
    return model


def test_pymc_terms_are_kept_apart_and_follow_set_data(pm):
    model = pymc_mixture(pm)
    before = model.point_logps()
    density, x = bind(model, some_draws())
    check_terms(density, x)
    np.testing.assert_allclose(density.deterministics(x)["gap"], np.diff(x["mu"])[:, 0])
    swapped = x | {"mu": x["mu"][:, ::-1], "w": x["w"][:, ::-1]}
    assert (density.log_prior(swapped) == -np.inf).all()
    np.testing.assert_allclose(density.log_likelihood(swapped), density.log_likelihood(x))
    assert model.point_logps() == before
    pm.set_data({"data": Y[:3]}, model=model)
    again, _ = bind(model, some_draws())
    check_terms(again, x, Y[:3])
    assert again.source.graphs is density.source.graphs


def test_pymc_draws_of_another_model_are_refused(pm):
    model, draws = pymc_mixture(pm), some_draws()
    with pytest.raises(ValueError, match="'top' are not in the draws"):
        bind(model, {name: values for name, values in draws.items() if name != "top"})
    with pytest.raises(ValueError, match=r"shape \(1,\) in the draws"):
        bind(model, draws | {"mu": draws["mu"][:, :1]})


def pymc_two_components(pm, y):
    with pm.Model(coords={"component": [0, 1]}) as model:
        w = pm.Dirichlet("w", np.ones(2), dims="component")
        mu = pm.Normal("mu", 0, 5, dims="component")
        sigma = pm.LogNormal("sigma", 0, 1, dims="component")
        pm.NormalMixture("y", w=w, mu=mu, sigma=sigma, observed=y)
    return model


def test_pymc_model_is_checked_against_the_stored_lp(pm, fit):
    data = fit("i")
    y = data["observed_data"]["y"].values
    assert bind(pymc_two_components(pm, y), data)[0].free == ("w", "mu", "sigma")
    with pytest.raises(ValueError, match="other data"):
        bind(pymc_two_components(pm, y[1:]), data)


def test_pymc_supports_are_those_that_its_transforms_reach(pm):
    transforms = pm.distributions.transforms
    with pm.Model() as model:
        pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.LKJCorr("corr", n=2, eta=2)
        pm.ZeroSumNormal("effect", shape=3)
        pm.HalfNormal("rising", shape=3, transform=transforms.ordered, initval=[1.0, 2, 3])
        pm.Beta("shares", 2, 2, shape=2, transform=transforms.ordered, initval=[0.2, 0.5])
        pm.HalfNormal("bare", default_transform=None)
        pm.Poisson("count", 3)
    free = {x.name: model.initial_point()[x.name] + 0.1 for x in model.continuous_value_vars}
    values = model.compile_fn(model.replace_rvs_by_values(model.free_RVs), inputs=model.value_vars)
    point = values(free | {"count": 2})
    density, x = bind(
        model, {rv.name: v[None] for rv, v in zip(model.free_RVs, point, strict=True)}
    )
    assert all(variable.is_mapped for variable in density.variables.values())
    named = {"rising": "positive_ordered", "bare": "positive", "count": "discrete"}
    assert {name: density.support[name] for name in named} == named
    assert [name for name, v in density.variables.items() if v.is_cut] == ["rising", "shares"]
    expected = model.compile_logp()(free | {"count": 2})
    np.testing.assert_allclose(density.log_joint(x) + density.term("jacobian", x), expected)
    rng = np.random.default_rng(0)
    anywhere, _ = density.constrain(rng.normal(size=(9, density.unconstrain(x).shape[1])))
    assert np.isfinite(density.log_joint(anywhere | {"count": np.ones(9, int)})).all()


def test_pymc_weighs_the_modes_of_a_fit_without_roles_or_lp(pm, fit):
    data = fit("i")
    model = pymc_two_components(pm, data["observed_data"]["y"].values)
    draws = xr.Dataset({name: data["posterior"][name] for name in ("w", "mu", "sigma")})
    found = azm.modes(draws, model=model)["modes"]
    np.testing.assert_allclose(found["mass"], [0.735, 0.265], atol=0.02)


def test_pymc_priors_are_normalised_for_the_evidence(pm):
    ordered = pm.distributions.transforms.ordered
    with pm.Model() as model:
        pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Gamma.dist(5, 5), compute_corr=False)
        pm.LKJCorr("corr", n=3, eta=3)
        pm.ZeroSumNormal("effect", sigma=2, shape=3)
        pm.Normal("mu", shape=3, transform=ordered, initval=[-1.0, 0, 1])
        pm.Normal("y", observed=0.5)
    values = pm.draw(model.free_RVs, 600, random_seed=0)
    draws = {rv.name: x[None] for rv, x in zip(model.free_RVs, values, strict=True)}
    found = azm.log_evidence(draws | {"mu": np.sort(draws["mu"])}, model=model)
    assert found["estimate"] == pytest.approx(stats.norm.logpdf(0.5), abs=0.15)


def test_pymc_order_of_unequal_priors_is_normalised_by_sampling_them(pm, monkeypatch):
    monkeypatch.setattr("arviz_multimodal.model.cut_priors.PRIOR_DRAWS", 4000)
    with pm.Model() as model:
        pm.Normal("mu", [1, 0], transform=pm.distributions.transforms.ordered, initval=[0.0, 1])
        pm.Normal("y", observed=0.5)
    mu = np.random.default_rng(0).normal([1, 0], size=(1500, 2))
    found = azm.log_evidence({"mu": mu[mu[:, 0] < mu[:, 1]][None]}, model=model)
    assert found["estimate"] == pytest.approx(stats.norm.logpdf(0.5), abs=0.12)


def check_membership(model, **more):
    x = some_draws()
    found = azm.membership({name: v[None] for name, v in (x | more).items()}, model=model)
    parts = (
        stats.norm.pdf(Y[:, None], x["mu"][:, None], x["sigma"][:, None, None]) * x["w"][:, None]
    )
    np.testing.assert_allclose(found[0], parts / parts.sum(axis=2, keepdims=True), atol=1e-5)


def test_pymc_model_gives_membership(pm):
    check_membership(pymc_mixture(pm))
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(2)), shape=4)
        mu, sigma = pm.Normal("mu", shape=2), pm.HalfNormal("sigma")
        pm.Normal("y", mu[z], sigma, observed=Y)
    check_membership(model, z=np.zeros((5, 4), int))
    with model:
        pm.Potential("neighbours", (z[1:] * z[:-1]).sum())
    with pytest.raises(ValueError, match="independent given the parameters"):
        check_membership(model, z=np.zeros((5, 4), int))


def test_pymc_imputed_data_and_non_centring(pm):
    with pm.Model(coords={"k": ["a", "b"]}) as model:
        raw = pm.Normal("raw", dims="k")
        mu = pm.Deterministic("mu", 5 * raw, dims="k")
        pm.Normal("y", mu.prod(), observed=np.ma.masked_invalid([9.0, np.nan]))
    raw, missing = np.random.default_rng(0).normal(size=(2, 5, 2))
    density, x = bind(model, {"raw": raw, "y_unobserved": missing[:, :1]})
    mean = 25 * raw.prod(axis=1)
    prior = stats.norm.logpdf(raw).sum(axis=1) + stats.norm.logpdf(missing[:, 0], mean)
    np.testing.assert_allclose(density.log_prior(x), prior)
    np.testing.assert_allclose(density.log_likelihood(x), stats.norm.logpdf(9, mean))


def test_nothing_keeps_a_pymc_model_alive(pm):
    with pm.Model() as model:
        pm.Normal("x", shape=2)
    out = bind(model, {"x": np.zeros((3, 2))})[1]
    alive = weakref.ref(model)
    del model
    gc.collect()
    gc.collect()
    assert out and alive() is None


def numpyro_mixture(y, enumerated):
    import numpyro
    import numpyro.distributions as dist

    w = numpyro.sample("w", dist.Dirichlet(np.full(2, 2.0)))
    mu = numpyro.sample("mu", dist.Normal().expand([2]).to_event(1))
    sigma = numpyro.sample("sigma", dist.Uniform(0, numpyro.sample("top", dist.Uniform(2, 3))))
    numpyro.factor("pull", 3 * mu[0])
    numpyro.deterministic("gap", mu[1] - mu[0])
    with numpyro.plate("obs", len(y)):
        if enumerated:
            z = numpyro.sample("z", dist.Categorical(w))
            numpyro.sample("y", dist.Normal(numpyro.deterministic("own", mu[z]), sigma), obs=y)
        else:
            mixture = dist.MixtureSameFamily(dist.Categorical(w), dist.Normal(mu, sigma))
            numpyro.sample("y", mixture, obs=y)


def test_numpyro_terms_are_kept_apart(numpyro):
    model = azm.Model.from_numpyro(numpyro_mixture, Y, enumerated=False)
    density, x = bind(model, some_draws())
    check_terms(density, x)
    np.testing.assert_allclose(density.deterministics(x)["gap"], np.diff(x["mu"])[:, 0])
    check_membership(model)


def test_numpyro_model_with_global_data_works_before_and_after_runs_in_float32(numpyro):
    import jax

    dist, order = numpyro.distributions, np.arange(4)

    @numpyro.handlers.reparam(config={"mu": numpyro.infer.reparam.LocScaleReparam(0)})
    def model():
        with numpyro.plate("obs", 4):
            mu = numpyro.sample("mu", dist.Normal(Y, 2))
            numpyro.sample("y", dist.Normal(mu[order] - Y), obs=Y)

    def in_float32():
        point = {"mu_decentered": np.zeros(4, "f4")}
        run = jax.jit(lambda x: numpyro.infer.util.log_density(model, (), {}, x)[0])
        return run, float(run(point))

    before = in_float32()
    draws = np.random.default_rng(0).normal(0.4 * Y, 5**-0.5, (1, 400, 4)).astype("f4")
    ours = azm.Model.from_numpyro(model)
    found = azm.log_evidence({"mu_decentered": draws}, model=ours)
    assert found["estimate"] == pytest.approx(stats.norm.logpdf(Y, 0, 5**0.5).sum(), abs=0.05)
    assert in_float32()[1] == before[1]


def test_numpyro_sums_over_a_discrete_site_that_the_draws_lack(numpyro):
    model = azm.Model.from_numpyro(numpyro_mixture, Y, enumerated=True)
    density, x = bind(model, some_draws())
    check_terms(density, x)
    assert density.deterministics(x).keys() == {"gap"}
    np.testing.assert_allclose(density.deterministics(x)["gap"], np.diff(x["mu"])[:, 0])
    density, _ = bind(model, some_draws() | {"z": np.zeros((5, 4), int)})
    assert density.support["z"] == "discrete"
    check_membership(model)


def test_a_numpyro_site_may_be_called_fn(numpyro):
    dist = numpyro.distributions

    def model():
        missed = numpyro.sample("fn", dist.Beta(1, 9))
        sensitivity = numpyro.deterministic("sensitivity", 1 - missed)
        ill = numpyro.sample("ill", dist.Bernoulli(0.3))
        numpyro.sample("test", dist.Bernoulli(0.1 + ill * (sensitivity - 0.1)), obs=1)

    density, x = bind(azm.Model.from_numpyro(model), {"fn": np.array([0.1, 0.2])})
    np.testing.assert_allclose(density.deterministics(x)["sensitivity"], [0.9, 0.8])


def test_numpyro_model_is_checked_against_an_lp_in_float32(numpyro, fit):
    dist, data = numpyro.distributions, fit("h")
    prior = xr.Dataset({name: data["constant_data"][name] for name in ("prior_mean", "prior_sd")})

    def model(y, pull):
        from jax.numpy import diag

        law = dist.Normal(pull * prior["prior_mean"].values, prior["prior_sd"].values)
        loadings = numpyro.sample("Lambda", law)
        psi = numpyro.sample("psi", dist.LogNormal(-0.7, 0.5).expand([8]))
        covariance = loadings @ loadings.T + diag(psi**2)
        numpyro.sample("y", dist.MultivariateNormal(np.zeros(8), covariance), obs=y)

    y = data["observed_data"]["y"].values
    density, x = bind(azm.Model.from_numpyro(model, y, 1), data)
    flipped = x | {"Lambda": -x["Lambda"]}
    np.testing.assert_allclose(density.log_likelihood(flipped), density.log_likelihood(x), 1e-12)
    with pytest.raises(ValueError, match="another model"):
        bind(azm.Model.from_numpyro(model, y, 0), data)
