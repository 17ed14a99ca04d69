"""Models whose libraries do something unusual, against answers that are known exactly.

Each model for the evidence observes y = 0 under Normal(0, 1), whatever its parameters are. So its
posterior is its prior, and its evidence is that one density.
"""

# ruff: noqa: F811
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import arviz_multimodal as azm
from arviz_multimodal.model.binding import Density
from arviz_multimodal.model.definition import source_of
from tests.live.test_adapters import numpyro, pm  # noqa: F401

# The libraries' own warnings are not under test.
pytestmark = pytest.mark.filterwarnings("ignore", "error::arviz_multimodal.MultimodalWarning")

N = 400
GRAPH = np.array([[0, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 1], [1, 0, 1, 0]])
DEGREES = np.diag(GRAPH.sum(0))


@pytest.fixture(autouse=True)
def few_prior_draws(monkeypatch):
    monkeypatch.setattr("arviz_multimodal.model.cut_priors.PRIOR_DRAWS", 2000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def as_fit(**draws):
    return {name: values[None] for name, values in draws.items()}


def density_at(model, **draws):
    dataset = azm.Context(as_fit(**draws), {}).draws
    return Density(source_of(model), dataset, azm.Context(dataset, {}).workers)


def check_evidence(model, **draws):
    found = azm.log_evidence(as_fit(**draws), model=model)
    assert found["estimate"] == pytest.approx(stats.norm.logpdf(0), abs=0.17)


def check_no_evidence(model, cause, **draws):
    with pytest.warns(azm.MultimodalWarning, match=cause):
        found = azm.log_evidence(as_fit(**draws), model=model)
    assert np.isnan(found["estimate"])


def in_pymc(pm, build, **options):
    with pm.Model(**options) as model:
        build(pm, pm.distributions.transforms)
        pm.Normal("y", observed=0.0)
    return model


def sort_leading(x):
    return np.column_stack([np.sort(x[:, :-1]), x[:, -1]])


def centred(x):
    return x - x.mean(axis=1, keepdims=True)


def where(x, condition):
    return x[condition(x)][:N]


def shifted_log(transforms):
    class AboveOne(transforms.Transform):
        name, ndim_supp = "log", 0  # a name proves nothing

        def forward(self, value, *inputs):
            return (value - 1).log()

        def backward(self, value, *inputs):
            return value.exp() + 1

    return AboveOne()


CONFINED = {
    "ordered Dirichlet": (
        lambda pm, t: pm.Dirichlet("x", np.full(4, 5.0), transform=t.ordered),
        lambda rng: sort_leading(rng.dirichlet(np.full(4, 5.0), N)),
    ),
    "ordered unequal Dirichlet": (
        lambda pm, t: pm.Dirichlet("x", [5.0, 4, 3], transform=t.ordered),
        lambda rng: where(rng.dirichlet([5, 4, 3], 4 * N), lambda x: x[:, 0] < x[:, 1]),
    ),
    "ordered zero sum": (
        lambda pm, t: pm.ZeroSumNormal("x", shape=4, transform=t.ordered),
        lambda rng: sort_leading(centred(rng.normal(size=(N, 4)))),
    ),
    "order under an upper bound, which falls": (
        lambda pm, t: pm.TruncatedNormal("x", upper=0, shape=3, transform=t.ordered),
        lambda rng: -np.sort(abs(rng.normal(size=(N, 3)))),
    ),
    "order of flat priors with unequal bounds": (
        lambda pm, t: pm.Uniform("x", 0, [1, 2], default_transform=t.ordered),
        lambda rng: where(rng.uniform(0, [1, 2], (2 * N, 2)), lambda x: x[:, 0] < x[:, 1]),
    ),
    "interval after a log": (
        lambda pm, t: pm.LogNormal("x", transform=t.Interval(0, None)),
        lambda rng: np.exp(abs(rng.normal(size=N))),
    ),
    "interval in place of a wider one": (
        lambda pm, t: pm.Uniform("x", -2, 2, default_transform=t.Interval(0, 1)),
        lambda rng: rng.random(N),
    ),
    "a circle on the line": (
        lambda pm, t: pm.Normal("x", 3, transform=t.circular),
        lambda rng: where(rng.normal(3, 1, 3 * N), lambda x: x < np.pi),
    ),
    "the user's own transform": (
        lambda pm, t: pm.Exponential("x", 1, default_transform=shifted_log(t)),
        lambda rng: 1 + rng.exponential(size=N),
    ),
    "CAR": (
        lambda pm, t: pm.CAR("x", mu=np.arange(4.0), W=GRAPH, alpha=0.3, tau=2.0),
        lambda rng: rng.multivariate_normal(range(4), np.linalg.inv(2 * DEGREES - 0.6 * GRAPH), N),
    ),
    "ICAR": (
        lambda pm, t: pm.ICAR("x", W=GRAPH, sigma=3.0),
        lambda rng: rng.multivariate_normal(
            np.zeros(4), np.linalg.inv((DEGREES - GRAPH) / 9 + 0.004**-2), N
        ),
    ),
}


@pytest.mark.parametrize("case", CONFINED)
def test_pymc_prior_that_lacks_a_constant_gets_it(pm, rng, case):
    build, draw = CONFINED[case]
    check_evidence(in_pymc(pm, build), x=draw(rng))


def test_pymc_interval_that_moves(pm, rng):
    def build(pm, t):
        above = t.Interval(bounds_fn=lambda rng, size, mu, sigma: (mu, None))
        pm.Normal("x", pm.Normal("mu", 1, 1), 2, transform=above)

    mu, x = rng.normal(size=(2, N))
    check_evidence(in_pymc(pm, build), mu=mu + 1, x=mu + 1 + 2 * abs(x))


def test_pymc_lkj_whose_scales_may_be_negative(pm):
    def lkj(scales):
        return in_pymc(pm, lambda *_: pm.LKJCholeskyCov("x", 4.0, 2, scales, compute_corr=False))

    x = pm.draw(lkj(pm.HalfNormal.dist())["x"], N, random_seed=1)
    check_evidence(lkj(pm.Normal.dist()), x=x)


def by_hand(pm, **how):
    return pm.CustomDist("x", logp=lambda x: -(x**2) / 2, shape=4, **how)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda pm, t: pm.GaussianRandomWalk("x", init_dist=pm.Flat.dist(), steps=3), "improper"),
        (lambda pm, t: pm.Mixture("x", [0.5, 0.5], pm.Flat.dist(shape=2), shape=4), "improper"),
        (lambda pm, t: pm.ICAR("x", W=np.kron(np.eye(2), [[0, 1], [1, 0]])), "improper"),
        (lambda pm, t: pm.ICAR("x", W=GRAPH, sigma=pm.Normal("s").exp()), "depends on other"),
        (lambda pm, t: pm.Censored("x", pm.Normal.dist(), -9, 9, shape=4), "single values"),
        (
            lambda pm, t: pm.CAR("x", np.zeros(4), GRAPH, 0.5, 1, transform=t.Interval(-9, 9)),
            "draw",
        ),
        (lambda pm, t: by_hand(pm), "hand-written"),
        (lambda pm, t: by_hand(pm, dist=lambda size: pm.Normal.dist(size=size)), "hand-written"),
    ],
)
def test_pymc_prior_that_cannot_be_normalised_has_no_evidence(pm, rng, build, cause):
    check_no_evidence(in_pymc(pm, build), cause, x=rng.normal(size=(60, 4)), s=rng.normal(size=60))


def test_pymc_dims(pm, rng):
    import pymc.dims as pmd

    def build(pm, t):
        pmd.ZeroSumNormal("z", core_dims="k")
        pmd.Dirichlet("w", pmd.as_xtensor(np.full(3, 4.0), dims=("k",)), core_dims="k")
        pmd.HalfNormal("s", dims="k")

    model = in_pymc(pm, build, coords={"k": range(3)})
    z, s = rng.normal(size=(2, N, 3))
    check_evidence(model, z=centred(z), w=rng.dirichlet([4, 4, 4], N), s=abs(s))
    check_no_evidence(in_pymc(pm, lambda *_: pmd.Flat("x")), "improper", x=z[:, 0])


def test_pymc_density_that_is_random_is_refused(pm, rng):
    def batched(pm, t):
        y = pm.Minibatch(np.arange(50.0), batch_size=7)
        pm.NormalMixture("z", [0.5, 0.5], pm.Normal("x", shape=2), 1, observed=y, total_size=50)

    def noisy(pm, t):
        pm.Potential("noise", pm.Normal("x", shape=2) * pm.Normal.dist())

    for build, cause in [(batched, "Minibatch.*all the data"), (noisy, "density is random")]:
        with pytest.raises(ValueError, match=cause):
            azm.modes(as_fit(x=rng.normal(size=(60, 2))), model=in_pymc(pm, build))


def test_membership_shows_the_call_that_works_for_a_potential(pm, rng):
    y = np.array([-1.0, 0.3, 2.0])
    with pm.Model() as model:
        w, mu, sigma = pm.Dirichlet("w", [1, 1]), pm.Normal("mu", shape=2), pm.HalfNormal("sigma")
        terms = w.log() + pm.logp(pm.Normal.dist(mu, sigma), y[:, None])
        pm.Potential("y", pm.math.logsumexp(terms, axis=1))
    fit = as_fit(w=rng.dirichlet([1, 1], 5), mu=rng.normal(size=(5, 2)), sigma=1 + rng.random(5))
    with pytest.raises(ValueError, match="Potential") as caught:
        azm.membership(fit, model=model)

    def log_density(y, mu, sigma):
        return stats.norm.logpdf(y, mu, sigma)

    call = re.search(r"azm\.membership\(.*\)", str(caught.value))[0]
    found = eval(call, {"azm": azm, "fit": fit, "y": y, "log_density": log_density})
    terms = log_density(y[:, None], fit["mu"][0, 0], fit["sigma"][0, 0]) + np.log(fit["w"][0, 0])
    np.testing.assert_allclose(found[0, 0], special.softmax(terms, axis=1))


def in_numpyro(numpyro, build):
    def model():
        build(numpyro, numpyro.distributions)
        numpyro.sample("y", numpyro.distributions.Normal(), obs=0.0)

    return azm.Model.from_numpyro(model)


def test_numpyro_clipped_bound_and_param(numpyro, rng):
    def build(numpyro, dist):
        a = numpyro.sample("a", dist.Normal(numpyro.param("centre", lambda key: 5.0), 2))
        numpyro.sample("b", dist.Uniform(0, (a + np.zeros(())).clip(3.0)))

    a = rng.normal(5, 2, N)
    check_evidence(in_numpyro(numpyro, build), a=a, b=rng.uniform(0, a.clip(3)))


def test_numpyro_param_that_starts_at_random_is_refused(numpyro, rng):
    def build(numpyro, dist):
        numpyro.sample("x", dist.Normal(numpyro.param("centre", dist.Normal().sample)))

    with pytest.raises(ValueError, match=r"numpyro\.param"):
        density_at(in_numpyro(numpyro, build), x=rng.normal(size=5))


def test_numpyro_prior_that_cannot_be_normalised_has_no_evidence(numpyro, rng):
    dist = numpyro.distributions

    class Positive(dist.Normal):
        support = dist.constraints.positive

    flat = dist.ImproperUniform(dist.constraints.real, (), ())
    for prior, cause in [
        (dist.Normal().mask(False), "mask"),
        (dist.TransformedDistribution(flat, dist.transforms.ExpTransform()), "improper"),
        (Positive(), "hand-written"),
    ]:
        model = in_numpyro(numpyro, lambda numpyro, _, prior=prior: numpyro.sample("x", prior))
        check_no_evidence(model, cause, x=rng.exponential(size=60))


def test_numpyro_scaled_site_has_the_density_that_the_sampler_follows(numpyro, rng):
    def build(numpyro, dist):
        with numpyro.handlers.scale(scale=0.5):
            numpyro.sample("x", dist.Gamma(3.0))

    model, x = in_numpyro(numpyro, build), rng.gamma(1.5, 2, 60)
    # The sampler's log x has the density (x^3 exp(-x))^0.5.
    gaps = density_at(model, x=x).log_prior({"x": x}) - stats.gamma.logpdf(x, 1.5, scale=2)
    assert np.ptp(gaps) < 1e-9
    check_no_evidence(model, "scaled", x=x)


def test_numpyro_subsample_stands_for_all_the_data(numpyro, rng):
    y, mu = rng.normal(size=20), rng.normal(size=5)

    def model():
        centre = numpyro.sample("mu", numpyro.distributions.Normal())
        with numpyro.plate("n", 20, subsample_size=4):
            numpyro.sample("y", numpyro.distributions.Normal(centre), obs=numpyro.subsample(y, 0))

    found = density_at(azm.Model.from_numpyro(model), mu=mu).log_likelihood({"mu": mu})
    np.testing.assert_allclose(found, stats.norm.logpdf(y, mu[:, None]).sum(axis=1))


def test_numpyro_supports_are_those_that_its_transforms_reach(numpyro):
    from arviz_multimodal.model.numpyro_source import _support, in_float64

    kinds = numpyro.distributions.constraints
    with in_float64():
        assert _support(kinds.corr_matrix, (3, 3), {}) == "correlation"
        assert _support(kinds.corr_cholesky, (2, 3, 3), {}) == "cholesky_correlation"
        assert _support(kinds.positive_semidefinite, (3, 3), {}) == "covariance"
        assert _support(kinds.zero_sum(2), (3, 3), {}).n_axes == 2
        assert _support(kinds.positive_ordered_vector, (3,), {}) == "positive_ordered"


def test_numpyro_membership_follows_masks_and_the_order_of_a_dict(numpyro):
    dist = numpyro.distributions

    def model(columns):
        mu = numpyro.sample("mu", dist.Normal(0, 3).expand([2, 2]).to_event(2))
        mixture = dist.MixtureSameFamily(
            dist.Categorical(np.array([0.3, 0.7])), dist.Normal(mu).to_event(1)
        )
        with numpyro.plate("n", 3), numpyro.handlers.mask(mask=np.array([True, True, False])):
            numpyro.sample("y", mixture, obs=np.stack([*columns["x"].values()], 1))

    columns = {"x": {"weight": np.array([-2.0, 2, 2]), "age": np.array([2.0, -2, -2])}}
    fit = xr.Dataset({"mu": (("chain", "draw", "k", "f"), [[[[-2.0, 2], [2, -2]]] * 4])})
    found = azm.membership(fit, model=azm.Model.from_numpyro(model, columns), dims="k")
    np.testing.assert_allclose(found[0, 0], [[1, 0], [0, 1], [0.3, 0.7]], atol=1e-5)


def test_numpyro_membership_follows_a_scale_a_mask_and_labels_that_count_from_one(numpyro):
    dist, y, weights = numpyro.distributions, np.array([0.0, 3.0, 1.0]), np.array([0.3, 0.7])

    def model(labels, first):
        mu = numpyro.sample("mu", dist.Normal(0, 5).expand([2]).to_event(1))
        with numpyro.plate("n", 3), numpyro.handlers.mask(mask=y != 1):
            z = numpyro.sample("z", labels)
            with numpyro.handlers.scale(scale=0.1):
                numpyro.sample("y", dist.Normal(mu[z - first]), obs=y)

    terms = 0.1 * stats.norm.logpdf(y[:, None], [0, 3]) * (y != 1)[:, None]
    fit = as_fit(mu=np.tile([0.0, 3.0], (4, 1)), z=np.ones((4, 3), int))
    for labels, first, prior in [
        (dist.DiscreteUniform(1, 2), 1, 0.5),
        (dist.Categorical(weights), 0, weights),
    ]:
        found = azm.membership(fit, model=azm.Model.from_numpyro(model, labels, first))
        np.testing.assert_allclose(found[0, 0], special.softmax(terms + np.log(prior), 1), 1e-6)


def test_draws_may_be_arrays_of_jax(numpyro, rng):
    import jax.numpy as jnp

    x = rng.normal([[-5], [5]], 1, (2, 200)).astype("f4")
    found = azm.modes(xr.Dataset({"x": (("chain", "draw"), jnp.asarray(x))}), "x")
    assert found["modes"]["share"].values.tolist() == [0.5, 0.5]


def test_bambi_model_is_read_only_if_its_draws_are_those_of_its_model(pm, rng, monkeypatch):
    class Model(SimpleNamespace):
        """The part of Bambi's that is read."""

    monkeypatch.setitem(sys.modules, "bambi", SimpleNamespace(Model=Model))
    backend = SimpleNamespace(model=in_pymc(pm, lambda pm, t: pm.Normal("x")))
    x = rng.normal(size=N)
    check_evidence(Model(center_predictors=False, built=True, backend=backend), x=x)
    with pytest.raises(ValueError, match="center_predictors=False"):
        check_evidence(Model(center_predictors=True, built=True, backend=backend), x=x)
