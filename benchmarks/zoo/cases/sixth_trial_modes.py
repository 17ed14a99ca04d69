"""The sixth blind trial: real modes of unequal mass, which a grid weighs.

The stored fits are from `sample(1)`.
"""

import numpy as np
from case import close, expect, flat
from scipy import stats
from trials import (
    grid_draws,
    heavier_of_two,
    mean_and_sd,
    nothing_moved,
    numpyro_case,
    pymc_case,
    tables_right,
    two_masses,
)

# radiocarbon_date: the calibration curve doubles back, so that three calendar ages fit one bone

YEARS = np.arange(2600, 3001, 5)
CURVE = 2700 + 0.75 * (YEARS - 2800) - 75 * np.sin(2 * np.pi * (YEARS - 2800) / 230)
CURVE += np.random.default_rng(615).normal(0, 1, len(YEARS))
LAB_ERRORS = np.array([15, 18, 20, 15])
VALLEYS = [2755, 2845]


def measured_ages():
    return np.random.default_rng(616).normal(np.interp(2800, YEARS, CURVE), LAB_ERRORS)


def radiocarbon_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(c14_age, error):
        cal_bp = numpyro.sample("cal_bp", dist.TruncatedNormal(2780, 100, low=2600, high=3000))
        offset = numpyro.sample("offset", dist.Normal(0, 6))
        numpyro.deterministic("year_bc", cal_bp - 1949)
        expected = jnp.interp(cal_bp, YEARS, CURVE) + offset
        with numpyro.plate("replicate", len(c14_age)):
            numpyro.sample("c14_age", dist.Normal(expected, error), obs=c14_age)

    return model, measured_ages(), LAB_ERRORS


def radiocarbon_reference(fit):
    cal_bp, offset = np.linspace(2600, 3000, 2001), np.linspace(-30, 30, 301)
    expected = np.interp(cal_bp, YEARS, CURVE)[:, None] + offset
    density = stats.norm.logpdf(measured_ages(), expected[..., None], LAB_ERRORS).sum(2)
    density += stats.norm.logpdf(cal_bp, 2780, 100)[:, None] + stats.norm.logpdf(offset, 0, 6)
    x = grid_draws(density, cal_bp=cal_bp, offset=offset)
    x["year_bc"] = x["cal_bp"] - 1949
    mode = np.digitize(x["cal_bp"], VALLEYS)
    mass = np.bincount(mode) / len(mode)
    return mean_and_sd({name: v[mode == mass.argmax()] for name, v in x.items()}) | {"mass": mass}


def three_masses(run):
    labels, ages = flat(run.out["modes"], "label"), flat(run.fit["posterior"], "cal_bp")
    mass = run.out["modes"]["mass"].values
    expect(len(mass) == 3, f"{len(mass)} modes, not 3")
    order = np.argsort([np.median(ages[labels == mode]) for mode in range(3)])
    close("the masses from young to old", mass[order], run.truth["mass"], 0.04)


# trait_locus: one locus is mapped on a chromosome that has two, whose effects are opposite

MARKERS = np.arange(0, 121, 20)


def backcross():
    """The genotypes at the markers, as -1/2 or 1/2, and the trait."""
    rng = np.random.default_rng(621)
    crossovers = rng.random((160, 121)) < np.r_[0.5, np.full(120, 0.01)]
    genotypes = crossovers.cumsum(1) % 2 - 0.5
    return genotypes[:, MARKERS], rng.normal(10 + 1.2 * genotypes[:, 28] - 1.2 * genotypes[:, 92])


def locus_model():
    import pymc as pm

    genotypes, trait = backcross()
    with pm.Model() as model:
        position = pm.Uniform("position", 0, 120)
        effect = pm.Normal("effect", 0, 1)
        mean = pm.Normal("mean", 10, 5)
        sigma = pm.HalfNormal("sigma", 2)
        flanking = pm.math.maximum(1 - abs(position - MARKERS) / 20, 0)
        pm.Deterministic("heritability", effect**2 / (effect**2 + 4 * sigma**2))
        pm.Normal("trait", mean + effect * pm.math.dot(genotypes, flanking), sigma, observed=trait)
    return model


def locus_reference(fit):
    genotypes, trait = backcross()
    axes = {
        "position": np.arange(0.25, 120, 0.5),
        "effect": np.linspace(-2, 2, 81),
        "mean": trait.mean() + np.linspace(-0.5, 0.5, 25),
        "sigma": np.linspace(0.8, 1.6, 33),
    }
    position, effect, mean, sigma = np.ix_(*axes.values())
    dose = np.maximum(1 - np.abs(position[..., None] - MARKERS) / 20, 0) @ genotypes.T
    squares = ((trait - mean[..., None] - effect[..., None] * dose) ** 2).sum(-1)
    density = -len(trait) * np.log(sigma) - squares / (2 * sigma**2)
    density -= (effect**2 + ((mean - 10) / 5) ** 2 + (sigma / 2) ** 2) / 2
    x = grid_draws(density, **axes)
    x["heritability"] = x["effect"] ** 2 / (x["effect"] ** 2 + 4 * x["sigma"] ** 2)
    return heavier_of_two(x, x["position"] < 60)


CASES = [
    numpyro_case(
        "radiocarbon_date",
        radiocarbon_program,
        radiocarbon_reference,
        three_masses,
        tables_right(dict, ("cal_bp", "offset", "year_bc")),
    ),
    pymc_case(
        "trait_locus",
        locus_model,
        locus_reference,
        two_masses("position"),
        tables_right(dict, ("position", "effect", "mean", "sigma", "heritability")),
        nothing_moved,
    ),
]
