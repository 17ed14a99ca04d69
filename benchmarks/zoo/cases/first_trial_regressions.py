"""The first blind trial: curves, a change point, and two regressions that have one mode."""

import numpy as np
from case import aligned, close, expect, flat, means, one_mode
from scipy import special, stats
from trials import (
    close_in_sd,
    draws_of,
    mean_and_sd,
    numpyro_case,
    pymc_case,
    standard_reference,
    tables_right,
    unimodal,
)

# two_decays: a sum of two exponentials, with a scalar for each amplitude and lifetime

DECAYS = ("A1", "A2", "tau1", "tau2", "sigma", "mean_lifetime")


def decays_model():
    import pymc as pm

    t = np.geomspace(0.05, 25, 60)
    signal = np.random.default_rng(111).normal(3 * np.exp(-t / 0.6) + 1.5 * np.exp(-t / 6), 0.08)
    with pm.Model() as model:
        a1, a2 = pm.HalfNormal("A1", 3), pm.HalfNormal("A2", 3)
        tau1, tau2 = pm.LogNormal("tau1", 0.5, 1.5), pm.LogNormal("tau2", 0.5, 1.5)
        sigma = pm.HalfNormal("sigma", 0.5)
        pm.Deterministic("mean_lifetime", (a1 * tau1 + a2 * tau2) / (a1 + a2))
        curve = a1 * pm.math.exp(-t / tau1) + a2 * pm.math.exp(-t / tau2)
        pm.Normal("signal", curve, sigma, observed=signal)
    return model


def decays_standard(x):
    partners = {"A1": "A2", "A2": "A1", "tau1": "tau2", "tau2": "tau1"}
    swap = x["tau1"] > x["tau2"]
    return x | {name: np.where(swap, x[other], x[name]) for name, other in partners.items()}


def unstacked(values):
    """The scalars under their own names, if the result holds them as two vectors."""
    vectors = {name: values.pop(name) for name in ("A", "tau") if name in values}
    return values | {f"{name}{k + 1}": x[..., k] for name, x in vectors.items() for k in range(2)}


def decays_tables(run):
    found = unstacked({name: means(run.out, name)[None] for name in run.out["posterior"].data_vars})
    found = decays_standard(found)
    close_in_sd("means", {name: found[name][0] for name in DECAYS}, run.truth)


def decays_draws(run):
    draws = aligned(run.out)
    found = decays_standard(unstacked(draws_of(draws, draws.data_vars)))
    for name, raw in decays_standard(draws_of(run.fit["posterior"], DECAYS)).items():
        close(f"aligned {name} as a copy of the raw draw", found[name], raw, 1e-3)


# change_point: one smooth change is fitted to a level that rose twice

DAYS = np.arange(120.0)
RAMP = 2.0  # days


def levels_data():
    return np.random.default_rng(114).normal(np.repeat([-1.0, 0, 1], 40), 0.3)


def change_program():
    import jax
    import numpyro
    import numpyro.distributions as dist

    def model(day, y):
        switch = numpyro.sample("switch", dist.Uniform(0, len(day)))
        before = numpyro.sample("before", dist.Normal(0, 2))
        after = numpyro.sample("after", dist.Normal(0, 2))
        sigma = numpyro.sample("sigma", dist.HalfNormal(1))
        jump = numpyro.deterministic("jump", after - before)
        level = before + jump * jax.nn.sigmoid((day - switch) / RAMP)
        numpyro.sample("y", dist.Normal(level, sigma), obs=y)

    return model, DAYS, levels_data()


def change_reference(fit):
    """Draws from a grid over the day and the noise, with the two levels in closed form."""
    rng, y = np.random.default_rng(0), levels_data()
    switch, sigma = np.linspace(0, 120, 2401), np.linspace(0.25, 1.3, 211)
    late = special.expit((DAYS - switch[:, None]) / RAMP)
    design, variance = np.stack([1 - late, late], axis=1), sigma[:, None] ** 2
    precision = (design @ design.swapaxes(1, 2))[:, None] / variance[..., None] + np.eye(2) / 4
    covariance, score = np.linalg.inv(precision), (design @ y)[:, None] / variance
    centre = np.einsum("tsij,tsj->tsi", covariance, score)
    deviance = np.linalg.slogdet(precision)[1] + y @ y / sigma**2 - (centre * score).sum(-1)
    p = special.softmax(stats.halfnorm.logpdf(sigma) - len(y) * np.log(sigma) - deviance / 2)
    t, s = np.unravel_index(rng.choice(p.size, 200_000, p=p.ravel()), p.shape)
    noise = np.linalg.cholesky(covariance[t, s]) @ rng.normal(size=(len(t), 2, 1))
    before, after = (centre[t, s] + noise[..., 0]).T
    draws = dict(switch=switch[t], before=before, after=after, sigma=sigma[s], jump=after - before)
    early = p[switch < 60].sum()
    heavier = (draws["switch"] < 60) == (early > 0.5)
    return mean_and_sd({name: x[heavier] for name, x in draws.items()}) | {
        "mass": [early, 1 - early]
    }


def change_masses(run):
    labels, switch = flat(run.out["modes"], "label"), flat(run.out["posterior"], "switch")
    mass = run.out["modes"]["mass"].values
    expect(len(mass) == 2, f"{len(mass)} modes, not 2")
    order = np.argsort([np.median(switch[labels == mode]) for mode in range(2)])
    close("the masses of the early and late change", mass[order], run.truth["mass"], 0.04)


# varying_slopes, autoregression: one mode and no symmetry, so that nothing may change


def slopes_model():
    import pymc as pm

    rng = np.random.default_rng(113)
    school, hours = np.repeat(np.arange(8), 12), rng.normal(size=96)
    effects = rng.normal([1.0, 0.5], [0.8, 0.4], (8, 2))[school]
    score = rng.normal(effects[:, 0] + effects[:, 1] * hours, 0.8)
    coords = {"school": list("ABCDEFGH"), "term": ["intercept", "slope"], "pupil": range(96)}
    with pm.Model(coords=coords) as model:
        school, hours = (
            pm.Data("school_idx", school, dims="pupil"),
            pm.Data("hours", hours, dims="pupil"),
        )
        mu = pm.Normal("mu", 0, 2, dims="term")
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
        z = pm.Normal("z", dims=("school", "term"))
        effect = pm.Deterministic("effect", mu + z @ chol.T, dims=("school", "term"))
        sigma = pm.Exponential("sigma", 1)
        mean = effect[school, 0] + effect[school, 1] * hours
        pm.Normal("score", mean, sigma, observed=score, dims="pupil")
    return model


def autoregression_program():
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from numpyro.contrib.control_flow import scan

    def model(y, quarter):
        phi = numpyro.sample("phi", dist.Normal(0, 0.5).expand([2]).to_event(1))
        constant = numpyro.sample("constant", dist.Normal(0, 1))
        season = numpyro.sample("season", dist.ZeroSumNormal(1.0, (4,)))
        sigma = numpyro.sample("sigma", dist.HalfNormal(1))

        def step(lags, now):
            value = numpyro.sample("y", dist.Normal(constant + season[now] + phi @ lags, sigma))
            return jnp.stack([value, lags[0]]), None

        with numpyro.handlers.condition(data={"y": y[2:]}):
            scan(step, y[1::-1], quarter[2:])

    rng, y, quarter = np.random.default_rng(115), np.zeros(120), np.arange(120) % 4
    for t in range(2, 120):
        season = (0.4, -0.1, -0.5, 0.2)[quarter[t]]
        y[t] = rng.normal(0.2 + season + 0.4 * y[t - 1] + 0.3 * y[t - 2], 0.5)
    return model, *jax.device_put((y, quarter))


CASES = [
    pymc_case(
        "two_decays",
        decays_model,
        standard_reference(decays_standard, DECAYS),
        one_mode,
        decays_tables,
        decays_draws,
    ),
    numpyro_case(
        "change_point",
        change_program,
        change_reference,
        change_masses,
        tables_right(dict, ("switch", "before", "after", "sigma", "jump")),
    ),
    pymc_case(
        "varying_slopes", slopes_model, *unimodal("mu", "effect", "chol_stds", "sigma"), draws=400
    ),
    numpyro_case(
        "autoregression", autoregression_program, *unimodal("phi", "constant", "season", "sigma")
    ),
]
