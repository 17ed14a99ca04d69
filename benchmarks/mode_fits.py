"""Real PyMC and NumPyro fits that have one mode, stored with their Deterministics.

Each model is compiled once and sampled under several seeds. Usage:
``python -m benchmarks.mode_fits FOLDER``. Models whose files are in the folder are skipped.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.special import expit

SEEDS, CHAINS, WARM_UP, DRAWS = 8, 4, 400, 1000
SCHOOLS = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])


def centred_schools(pm, rng):
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    theta = pm.Normal("theta", mu, tau, shape=8)
    pm.Deterministic("shrinkage", SCHOOLS[1] ** 2 / (SCHOOLS[1] ** 2 + tau**2))
    pm.Deterministic("precision", tau**-2)
    pm.Normal("y", theta, SCHOOLS[1], observed=SCHOOLS[0])


def hierarchical_logistic(pm, rng):
    trials = rng.integers(0, 6, 30)
    mu, tau = pm.Normal("mu", 0, 2), pm.HalfNormal("tau", 3)
    p = pm.Deterministic("p", pm.math.invlogit(mu + tau * pm.Normal("z", shape=30)))
    pm.Deterministic("odds_ratio", p[0] * (1 - p[1]) / (p[1] * (1 - p[0])))
    pm.Deterministic("first_is_better", p[0] > p[1])
    pm.Binomial("y", trials, p, observed=rng.binomial(trials, expit(rng.normal(0, 3, 30))))


def lkj_covariance(pm, rng):
    chol, _, _ = pm.LKJCholeskyCov("chol", n=4, eta=1, sd_dist=pm.Exponential.dist(1))
    pm.Deterministic("cov", chol @ chol.T)
    y = rng.normal(size=(15, 4)) @ rng.normal(size=(4, 4))
    pm.MvNormal("y", pm.Normal("mu", 0, 2, shape=4), chol=chol, observed=y)


def ordinal(pm, rng):
    x = rng.normal(size=80)
    y = np.digitize(1.2 * x + rng.logistic(size=80), [-2, -0.3, 0.2, 2.5])
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", np.arange(4.0) - 1.5, 2, transform=ordered)
    pm.OrderedLogistic("y", pm.Normal("slope", 0, 2) * x, cuts, observed=y)


def robust_dose_response(pm, rng):
    x = rng.normal(size=25)
    a, b = pm.Cauchy("a", 0, 2), pm.Cauchy("b", 0, 2)
    pm.Deterministic("root", -a / b)
    nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfCauchy("sigma", 1)
    line = pm.Deterministic("line", a + b * x)
    pm.StudentT("y", nu, mu=line, sigma=sigma, observed=2 + 0.1 * x + rng.standard_t(2, 25))


def metropolis_change_point(pm, rng):
    years = np.arange(60)
    change = pm.DiscreteUniform("change", 0, 59)
    early, late = pm.Exponential("early", 0.2), pm.Exponential("late", 0.2)
    rate = pm.Deterministic("rate", pm.math.switch(change >= years, early, late))
    # Counts without noise, so that the change has one plausible place.
    pm.Poisson("y", rate, observed=np.rint(1 + 3 * expit((25 - years) / 2)))


def metropolis_regression(pm, rng):
    x = rng.normal(size=(30, 1)) + 0.3 * rng.normal(size=(30, 4))
    beta, sigma = pm.Normal("beta", 0, 3, shape=4), pm.HalfNormal("sigma", 2)
    fitted = pm.Deterministic("fitted", x @ beta)
    pm.Normal("y", fitted, sigma, observed=x.sum(axis=1) + rng.normal(size=30))


def neals_funnel(numpyro, dist, jnp, rng):
    scale = numpyro.deterministic("scale", jnp.exp(numpyro.sample("v", dist.Normal(0, 3)) / 2))
    numpyro.sample("x", dist.Normal(0, scale).expand([9]))


def gaussian_process(numpyro, dist, jnp, rng):
    x = np.linspace(0, 5, 16)
    length = numpyro.sample("length", dist.InverseGamma(6, 6))
    height = numpyro.sample("height", dist.HalfNormal(2))
    kernel = height**2 * jnp.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + 1e-3 * np.eye(16)
    z = numpyro.sample("z", dist.Normal().expand([16]))
    f = numpyro.deterministic("f", jnp.linalg.cholesky(kernel) @ z)
    rate = numpyro.deterministic("rate", jnp.exp(f))
    numpyro.sample("y", dist.Poisson(rate), obs=rng.poisson(np.exp(1 + np.sin(1.5 * x))))


def varying_slopes(numpyro, dist, jnp, rng):
    x = rng.normal(size=(10, 6))
    chol = numpyro.sample("chol", dist.LKJCholesky(2, 1))
    numpyro.deterministic("corr", chol @ chol.T)
    sd = numpyro.sample("sd", dist.Exponential().expand([2]))
    z = numpyro.sample("z", dist.Normal().expand([10, 2]))
    effects = numpyro.deterministic("effects", z @ chol.T * sd)
    y = rng.normal(size=(10, 1)) + 0.4 * rng.normal(size=(10, 1)) * x + rng.normal(size=x.shape)
    numpyro.sample("y", dist.Normal(effects[:, :1] + effects[:, 1:] * x), obs=y)


def stochastic_volatility(numpyro, dist, jnp, rng):
    step = numpyro.sample("step", dist.Exponential(10))
    z = numpyro.sample("z", dist.Normal().expand([100]))
    volatility = numpyro.deterministic("volatility", jnp.exp(step * z.cumsum()))
    y = np.exp(0.15 * rng.normal(size=100).cumsum()) * rng.standard_t(8, 100)
    nu = numpyro.sample("nu", dist.Exponential(0.1))
    numpyro.sample("y", dist.StudentT(nu, 0, volatility), obs=y)


def sparse_proportions(numpyro, dist, jnp, rng):
    w = numpyro.sample("w", dist.Dirichlet(np.full(8, 0.3)))
    numpyro.deterministic("total", w.sum())
    numpyro.deterministic("cumulative", w.cumsum())
    numpyro.deterministic("largest", w.argmax())
    numpyro.sample("y", dist.Multinomial(9, w), obs=np.array([4, 0, 3, 0, 1, 0, 1, 0]))


def pymc_fits(build):
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        build(pm, np.random.default_rng(0))
        if build.__name__.startswith("metropolis"):
            step = [pm.Metropolis([variable]) for variable in model.free_RVs]
            options = {"cores": 1, "progressbar": False, "compute_convergence_checks": False}
            fits = [
                pm.sample(
                    DRAWS, tune=WARM_UP, chains=CHAINS, step=step, random_seed=seed, **options
                )
                for seed in range(SEEDS)
            ]
        else:
            compiled = nutpie.compile_pymc_model(model)
            options = {"chains": CHAINS, "cores": 1, "progress_bar": False}
            fits = [
                nutpie.sample(compiled, draws=DRAWS, tune=WARM_UP, seed=seed, **options)
                for seed in range(SEEDS)
            ]
    return [{name: draws.values for name, draws in fit["posterior"].items()} for fit in fits]


def numpyro_fits(build):
    import jax
    import numpyro

    def model():
        build(numpyro, numpyro.distributions, jax.numpy, np.random.default_rng(0))

    @jax.jit
    def chain(key):
        kernel = numpyro.infer.NUTS(model)
        run = numpyro.infer.MCMC(kernel, num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False)
        run.run(key)
        return run.get_samples()

    fits = [[*map(chain, jax.random.split(jax.random.key(seed), CHAINS))] for seed in range(SEEDS)]
    return [{name: np.stack([c[name] for c in fit]) for name in fit[0]} for fit in fits]


SAMPLERS = {
    pymc_fits: [
        centred_schools,
        hierarchical_logistic,
        lkj_covariance,
        ordinal,
        robust_dose_response,
        metropolis_change_point,
        metropolis_regression,
    ],
    numpyro_fits: [
        neals_funnel,
        gaussian_process,
        varying_slopes,
        stochastic_volatility,
        sparse_proportions,
    ],
}


def cached_fits(folder):
    """Each model's name and the file of each of its fits."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for sampler, models in SAMPLERS.items():
        for build in models:
            paths = [Path(folder, f"{build.__name__}_{seed}.npz") for seed in range(SEEDS)]
            if not all(path.exists() for path in paths):
                for path, fit in zip(paths, sampler(build), strict=True):
                    np.savez(path, **fit)
            yield from ((build.__name__, path) for path in paths)


if __name__ == "__main__":
    for _, path in cached_fits(sys.argv[1]):
        print(path, f"{time.process_time():.0f} s", flush=True)
