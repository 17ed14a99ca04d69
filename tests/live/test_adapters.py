"""PyMC and NumPyro models against SciPy's densities and against what their samplers stored."""

import gc
import weakref

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import arviz_multimodal as azm
from arviz_multimodal.model.binding import density_of

# The libraries' own warnings are not under test.
pytestmark = pytest.mark.filterwarnings("ignore", "error::arviz_multimodal.MultimodalWarning")

Y = np.array([-1.0, 0.3, 2.0, 2.5])


@pytest.fixture(scope="module")
def pm():
    """PyMC, evaluating in Python: compiling these small models would take far longer."""
    pm = pytest.importorskip("pymc")
    import pytensor

    with pytensor.config.change_flags(mode=pytensor.compile.Mode("py", "fast_compile"), cxx=""):
        yield pm


@pytest.fixture(scope="module")
def numpyro():
    return pytest.importorskip("numpyro")


def bind(model, data):
    """The density, and the draws as a point."""
    if isinstance(data, dict):
        data = {name: values[None] for name, values in data.items()}
    context = azm.Context(data, {}, model=model)
    density = density_of(context)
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
            numpyro.sample("y", dist.Normal(mu[z], sigma), obs=y)
        else:
            mixture = dist.MixtureSameFamily(dist.Categorical(w), dist.Normal(mu, sigma))
            numpyro.sample("y", mixture, obs=y)


def test_numpyro_terms_are_kept_apart(numpyro):
    density, x = bind(azm.Model.from_numpyro(numpyro_mixture, Y, enumerated=False), some_draws())
    check_terms(density, x)
    np.testing.assert_allclose(density.deterministics(x)["gap"], np.diff(x["mu"])[:, 0])


def test_numpyro_sums_over_a_discrete_site_that_the_draws_lack(numpyro):
    pytest.importorskip("funsor")
    model = azm.Model.from_numpyro(numpyro_mixture, Y, enumerated=True)
    check_terms(*bind(model, some_draws()))
    density, _ = bind(model, some_draws() | {"z": np.zeros((5, 4), int)})
    assert density.support["z"] == "discrete"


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
