"""The second blind trial: two models with real modes, and an ordinal regression with one."""

import numpy as np
from scipy import stats
from trials import (
    grid_draws,
    heavier_of_two,
    numpyro_case,
    pymc_case,
    tables_right,
    two_masses,
    unimodal,
)

# flip_flop: after an oral dose, absorption and elimination can trade rates if the volume follows

HOURS = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24])


def concentration(ka, clearance, volume):
    ke = clearance / volume
    return 100 * ka / (volume * (ka - ke)) * (np.exp(-ke * HOURS) - np.exp(-ka * HOURS))


def plasma_data():
    return np.random.default_rng(213).lognormal(np.log(concentration(0.9, 3, 20)), 0.12)


def plasma_model():
    import pymc as pm

    with pm.Model() as model:
        ka = pm.LogNormal("ka", np.log(0.5), 1)
        clearance = pm.LogNormal("CL", np.log(4), 1)
        volume = pm.LogNormal("V", np.log(10), 1)
        sigma = pm.HalfNormal("sigma", 0.3)
        pm.Deterministic("half_life", np.log(2) * volume / clearance)
        curve = concentration(ka, clearance, volume)
        pm.LogNormal("conc", pm.math.log(curve), sigma, observed=plasma_data())
    return model


def plasma_reference(fit):
    """A grid over the logs of both rates and the clearance, and over the noise."""
    slow, fast = np.linspace(-2.4, -1.5, 46), np.linspace(-0.9, 0.9, 46)
    rates, log_cl = np.r_[slow, fast], np.linspace(0.75, 1.45, 36)
    log_width = np.log(np.repeat([slow[1] - slow[0], fast[1] - fast[0]], 46))
    sigma = np.linspace(0.04, 0.5, 47)
    ka, ke, cl = np.meshgrid(rates, rates + 1e-6, log_cl, indexing="ij")
    curve = concentration(*(np.exp(x)[..., None] for x in (ka, cl, cl - ke)))
    squares = (np.log(plasma_data() / curve) ** 2).sum(-1)
    log_prior = -((ka - np.log(0.5)) ** 2 + (cl - np.log(4)) ** 2 + (cl - ke - np.log(10)) ** 2) / 2
    log_prior += (log_width[:, None] + log_width)[..., None]
    of_noise = stats.halfnorm.logpdf(sigma, scale=0.3) - len(HOURS) * np.log(sigma)
    log_density = log_prior[..., None] + of_noise - squares[..., None] / (2 * sigma**2)
    x = grid_draws(log_density, ka=np.exp(rates), ke=np.exp(rates), CL=np.exp(log_cl), sigma=sigma)
    ke = x.pop("ke")
    return heavier_of_two(x | {"V": x["CL"] / ke, "half_life": np.log(2) / ke}, x["ka"] < ke)


# gp_explanations: a ripple on a trend is either signal at a short lengthscale, or noise

VALLEY = 0.85  # the lengthscale of lowest density between the modes


def ripple_data():
    rng = np.random.default_rng(214)
    x = np.sort(rng.uniform(0, 10, 40))
    return x, rng.normal(np.sin(0.6 * x) + 0.35 * np.sin(5 * x), 0.15)


def ripple_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(x, y):
        lengthscale = numpyro.sample("lengthscale", dist.LogNormal(0, 1.5))
        amplitude = numpyro.sample("amplitude", dist.LogNormal(0, 0.7))
        noise = numpyro.sample("noise", dist.LogNormal(-1, 1))
        kernel = amplitude**2 * jnp.exp(-0.5 * ((x[:, None] - x) / lengthscale) ** 2)
        covariance = kernel + noise**2 * jnp.eye(len(x))
        numpyro.sample("y", dist.MultivariateNormal(jnp.zeros(len(x)), covariance), obs=y)

    return model, *ripple_data()


def ripple_draws():
    """A grid over the logs of all three parameters."""
    x, y = ripple_data()
    length, amplitude = np.geomspace(0.1, 30, 200), np.geomspace(0.15, 10, 80)
    noise, log_density = np.geomspace(0.05, 0.8, 80), []
    for scale in length:
        values, vectors = np.linalg.eigh(np.exp(-0.5 * ((x[:, None] - x) / scale) ** 2))
        variance = amplitude[:, None, None] ** 2 * values + noise[:, None] ** 2
        deviance = (np.log(variance) + (y @ vectors) ** 2 / variance).sum(-1)
        penalty = (np.log(scale) / 1.5) ** 2 + (np.log(amplitude[:, None]) / 0.7) ** 2
        log_density.append(-(deviance + penalty + (np.log(noise) + 1) ** 2) / 2)
    return grid_draws(np.array(log_density), lengthscale=length, amplitude=amplitude, noise=noise)


def ripple_reference(fit):
    draws = ripple_draws()
    return heavier_of_two(draws, draws["lengthscale"] < VALLEY)


# ordinal_survey: ordered cutpoints and exchangeable regions, where nothing may change


def survey_model():
    import pymc as pm

    rng = np.random.default_rng(215)
    region, x = rng.integers(0, 6, 200), rng.normal(size=(200, 3))
    opinion = rng.logistic(x @ [0.7, 0.6, -0.6] + rng.normal(0, 0.5, 6)[region])
    answer = np.digitize(opinion, [-1.5, 0, 1.2])
    coords = {"region": range(6), "predictor": ["age", "income", "urban"], "cut": range(3)}
    with pm.Model(coords=coords) as model:
        ordered = pm.distributions.transforms.ordered
        cutpoints = pm.Normal("cutpoints", 0, 2, transform=ordered, initval=[-1, 0, 1], dims="cut")
        beta = pm.Normal("beta", 0, 1, dims="predictor")
        tau = pm.HalfNormal("tau", 1)
        raw = pm.Normal("raw", dims="region")
        effect = pm.Deterministic("effect", tau * raw, dims="region")
        eta = x @ beta + effect[region]
        pm.OrderedLogistic("answer", eta, cutpoints, compute_p=False, observed=answer)
    return model


CASES = [
    pymc_case(
        "flip_flop",
        plasma_model,
        plasma_reference,
        two_masses("ka"),
        tables_right(dict, ("ka", "CL", "V", "sigma", "half_life")),
    ),
    numpyro_case(
        "gp_explanations",
        ripple_program,
        ripple_reference,
        two_masses("lengthscale"),
        tables_right(dict, ("lengthscale", "amplitude", "noise")),
    ),
    pymc_case(
        "ordinal_survey", survey_model, *unimodal("cutpoints", "beta", "tau", "effect"), draws=400
    ),
]
