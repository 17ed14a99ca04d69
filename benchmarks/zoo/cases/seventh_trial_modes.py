"""The seventh blind trial: real modes of unequal mass, weighed by a grid or importance sampling.

The stored fits are from `sample(1)`.
"""

import numpy as np
from case import close, expect, flat
from scipy import special, stats
from trials import (
    grid_draws,
    heavier_of_two,
    nothing_moved,
    numpyro_case,
    pymc_case,
    tables_right,
    two_masses,
)

# film_thickness: an oxide's reflectance in a narrow band fits two orders of interference

WAVELENGTHS = np.linspace(620, 650, 16)


def reflectance(cos, thickness):
    """Of silica on silicon, at normal incidence, with lengths in nm."""
    top, bottom = (1 - 1.46) / (1 + 1.46), (1.46 - 3.88) / (1.46 + 3.88)
    fringe = 2 * top * bottom * cos(4 * np.pi * 1.46 * thickness / WAVELENGTHS)
    return (top**2 + bottom**2 + fringe) / (1 + (top * bottom) ** 2 + fringe)


def spectrum():
    return np.random.default_rng(761).normal(reflectance(np.cos, 930), 0.02)


def film_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(measured):
        thickness = numpyro.sample("thickness", dist.Uniform(880, 1190))
        gain = numpyro.sample("gain", dist.Normal(1, 0.03))
        noise = numpyro.sample("noise", dist.HalfNormal(0.05))
        numpyro.deterministic("growth_rate", thickness / 150)
        with numpyro.plate("wavelength", len(measured)):
            numpyro.sample(
                "R", dist.Normal(gain * reflectance(jnp.cos, thickness), noise), obs=measured
            )

    return model, spectrum()


def film_reference(fit):
    axes = {
        "thickness": np.arange(880.05, 1190, 0.1),
        "gain": np.linspace(0.85, 1.15, 61),
        "noise": np.linspace(0.006, 0.07, 65),
    }
    thickness, gain, noise = np.ix_(*axes.values())
    expected = gain[..., None] * reflectance(np.cos, thickness[..., None])
    squares = ((spectrum() - expected) ** 2).sum(-1)
    density = -len(WAVELENGTHS) * np.log(noise) - squares / (2 * noise**2)
    density -= (((gain - 1) / 0.03) ** 2 + (noise / 0.05) ** 2) / 2
    x = grid_draws(density, **axes)
    x["growth_rate"] = x["thickness"] / 150
    return heavier_of_two(x, x["thickness"] < 1035)


# collinear_shrinkage: a heavy-tailed prior gives the effect to one of two collinear predictors

PREDICTORS = ["waist", "weight", "age", "height", "sleep"]


def survey():
    rng = np.random.default_rng(762)
    size = rng.normal(size=120)
    X = np.column_stack([rng.normal(size[:, None], 0.12, (120, 2)), rng.normal(size=(120, 3))])
    X = stats.zscore(X)
    return X, rng.normal(1.2 * size + 0.4 * X[:, 2])


def shrinkage_model():
    import pymc as pm

    X, y = survey()
    with pm.Model(coords={"predictor": PREDICTORS}) as model:
        intercept = pm.Normal("intercept", 0, 2)
        beta = pm.StudentT("beta", nu=2, mu=0, sigma=0.05, dims="predictor")
        sigma = pm.HalfNormal("sigma", 2)
        pm.Normal("glucose", intercept + pm.math.dot(X, beta), sigma, observed=y)
    return model


def shrinkage_reference(fit):
    """Importance sampling, from an even mixture of a proposal for each predictor that is shrunk."""
    X, y = survey()
    rng, size = np.random.default_rng(0), 1_000_000
    prior, full = stats.t(2, 0, 0.05), np.column_stack([np.ones(len(y)), X])
    gram, residual = full.T @ full, np.linalg.lstsq(full, y)[1][0]
    scale = stats.lognorm(0.1, scale=np.sqrt(residual / (len(y) - 6)))

    def others(shrunk):
        """The other coefficients are a line in the shrunk one, plus a Student t."""
        rest = np.arange(6) != shrunk
        inverse = np.linalg.inv(gram[rest][:, rest])
        centre = inverse @ full[:, rest].T @ y
        return rest, inverse @ gram[rest, shrunk], stats.multivariate_t(centre, inverse, df=6)

    points, proposal = np.empty((2, size, 6)), []
    for part, shrunk in zip(points, (1, 2), strict=True):
        rest, slope, spread = others(shrunk)
        part[:, shrunk] = prior.rvs(size, random_state=rng)
        part[:, rest] = spread.rvs(size, random_state=rng) - part[:, [shrunk]] * slope
    points, sigma = points.reshape(-1, 6), scale.rvs(2 * size, random_state=rng)
    for shrunk in (1, 2):
        rest, slope, spread = others(shrunk)
        moved = points[:, rest] + points[:, [shrunk]] * slope
        proposal.append(prior.logpdf(points[:, shrunk]) + spread.logpdf(moved))
    squares = y @ y + ((points @ gram - 2 * y @ full) * points).sum(1)
    density = -len(y) * np.log(sigma) - squares / (2 * sigma**2)
    density += prior.logpdf(points[:, 1:]).sum(1) - (points[:, 0] ** 2 + sigma**2) / 8
    weights = special.softmax(density - np.logaddexp(*proposal) - scale.logpdf(sigma))
    kept = rng.choice(len(weights), 200_000, p=weights)
    x = {"intercept": points[kept, 0], "beta": points[kept, 1:], "sigma": sigma[kept]}
    return heavier_of_two(x, x["beta"][:, 0] > x["beta"][:, 1])


def waist_and_weight_masses(run):
    labels, beta = flat(run.out["modes"], "label"), flat(run.fit["posterior"], "beta")
    mass = run.out["modes"]["mass"].values
    expect(len(mass) == 2, f"{len(mass)} modes, not 2")
    order = np.argsort([np.median(beta[labels == mode, 1]) for mode in range(2)])
    close("the masses of waist's mode and weight's", mass[order], run.truth["mass"], 0.04)


CASES = [
    numpyro_case(
        "film_thickness",
        film_program,
        film_reference,
        two_masses("thickness"),
        tables_right(dict, ("thickness", "gain", "noise", "growth_rate")),
        nothing_moved,
    ),
    pymc_case(
        "collinear_shrinkage",
        shrinkage_model,
        shrinkage_reference,
        waist_and_weight_masses,
        tables_right(dict, ("intercept", "beta", "sigma")),
        nothing_moved,
    ),
]
