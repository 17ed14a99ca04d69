"""The fifth blind trial: real modes that a grid weighs, and an ordered mixture that has one.

The stored fits are from `sample(1)`.
"""

import numpy as np
from scipy import special, stats
from trials import (
    grid_draws,
    heavier_of_two,
    nothing_moved,
    numpyro_case,
    pymc_case,
    tables_right,
    two_masses,
    unimodal,
)

# photometric_redshift: a step in a galaxy's colours is one break nearby, or another far away

BANDS = np.array([0.36, 0.47, 0.62, 0.75, 0.89])
FLUX_ERROR = 0.12


def template(log, sigmoid, z):
    rest = log(BANDS / (1 + z))
    lyman, balmer = (sigmoid((rest - np.log(edge)) / 0.08) for edge in (0.12, 0.4))
    return lyman * (1 + 4 * balmer)


def fluxes():
    return np.random.default_rng(513).normal(template(np.log, special.expit, 3.2), FLUX_ERROR)


def redshift_model():
    import pymc as pm

    with pm.Model(coords={"band": list("ugriz")}) as model:
        z = pm.Uniform("z", 0, 4)
        log_scale = pm.Normal("log_scale", -1, 1)
        pm.Deterministic("scale_factor", 1 / (1 + z))
        flux = pm.math.exp(log_scale) * template(pm.math.log, pm.math.sigmoid, z)
        pm.Normal("flux", flux, FLUX_ERROR, observed=fluxes(), dims="band")
    return model


def redshift_reference(fit):
    z, log_scale = np.linspace(0, 4, 1601), np.linspace(-3, 1.5, 901)
    flux = np.exp(log_scale)[:, None] * template(np.log, special.expit, z[:, None, None])
    density = stats.norm.logpdf(fluxes(), flux, FLUX_ERROR).sum(2) - (log_scale + 1) ** 2 / 2
    x = grid_draws(density, z=z, log_scale=log_scale)
    return heavier_of_two(x | {"scale_factor": 1 / (1 + x["z"])}, x["z"] < 1.5)


# mixing_octant: neutrinos vanish as sin^2(2 theta), and a few that appear hint at theta's octant

ENERGIES = np.linspace(0.35, 1.3, 12)


def expected_events(xp, theta, splitting, norm):
    wave = xp.sin(1.267 * 0.295 * splitting / ENERGIES) ** 2
    survive = 1 - xp.sin(2 * theta) ** 2 * wave
    return 150 * norm * survive, 2 * norm * xp.sin(theta) ** 2 * wave + 0.5


def events():
    rng = np.random.default_rng(514)
    return [rng.poisson(rate) for rate in expected_events(np, 0.95, 2.5, 1)]


def octant_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(muons, electrons):
        theta = numpyro.sample("theta23", dist.Uniform(0, jnp.pi / 2))
        splitting = numpyro.sample("dm2", dist.Uniform(1.5, 3.5))
        norm = numpyro.sample("norm", dist.LogNormal(0, 0.1))
        numpyro.deterministic("sin2_theta23", jnp.sin(theta) ** 2)
        survived, appeared = expected_events(jnp, theta, splitting, norm)
        with numpyro.plate("energy_bin", 12):
            numpyro.sample("muons", dist.Poisson(survived), obs=muons)
            numpyro.sample("electrons", dist.Poisson(appeared), obs=electrons)

    return model, *events()


def octant_reference(fit):
    axes = {
        "theta23": np.linspace(0.45, 1.12, 220),
        "dm2": np.linspace(2.1, 2.9, 70),
        "norm": np.linspace(0.7, 1.35, 60),
    }
    theta, splitting, norm = np.ix_(*axes.values())
    rates = expected_events(np, theta[..., None], splitting[..., None], norm[..., None])
    density = sum(
        (n * np.log(rate) - rate).sum(-1) for n, rate in zip(events(), rates, strict=True)
    )
    x = grid_draws(density + stats.lognorm.logpdf(norm, 0.1), **axes)
    return heavier_of_two(x | {"sin2_theta23": np.sin(x["theta23"]) ** 2}, x["theta23"] < np.pi / 4)


# ordered_cohorts: the ordered transform names three year classes of fish; nothing may change


def cohorts_model():
    import pymc as pm

    lengths = np.random.default_rng(515).normal(np.repeat([12, 20, 27], [110, 70, 40]), 1.6)
    with pm.Model(coords={"age": [1, 2, 3]}) as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", 20, 10, transform=ordered, initval=[10, 20, 30], dims="age")
        sigma = pm.Gamma("sigma", 4, 2, dims="age")
        w = pm.Dirichlet("w", np.full(3, 2.0), dims="age")
        pm.Deterministic("growth", mu[1:] - mu[:-1])
        pm.NormalMixture("length", w=w, mu=mu, sigma=sigma, observed=lengths)
    return model


CASES = [
    pymc_case(
        "photometric_redshift",
        redshift_model,
        redshift_reference,
        two_masses("z"),
        tables_right(dict, ("z", "log_scale", "scale_factor")),
        nothing_moved,
    ),
    numpyro_case(
        "mixing_octant",
        octant_program,
        octant_reference,
        two_masses("theta23"),
        tables_right(dict, ("theta23", "dm2", "norm", "sin2_theta23")),
    ),
    pymc_case("ordered_cohorts", cohorts_model, *unimodal("mu", "sigma", "w", "growth")),
]
