"""The fourth blind trial: modes of unequal mass, each weighed by importance sampling.

The stored fits are from `sample(5)`, `sample(2)` and `sample(3)`, in the order of the cases.
"""

from dataclasses import replace

import numpy as np
from case import close, expect, flat, importance, means, stored_only
from scipy import special, stats
from trials import (
    close_in_sd,
    draws_of,
    grid_draws,
    heavier_of_two,
    mean_and_sd,
    moved_together,
    numpyro_case,
    pymc_case,
    sorted_by,
    tables_right,
)


def resampled(log_density, starts, region=None):
    """Draws by importance sampling that adapts from each start, and keeps to its region."""
    points, log_weights = [], []
    for number, start in enumerate(starts):
        centre, covariance = start, 0.01 * np.eye(len(start))
        for size in [10_000] * 8 + [100_000]:
            x, log_w = importance(log_density, centre, covariance, size, 4)
            if region:
                log_w = np.where(region(x) == number, log_w, -np.inf)
            # Capped weights keep the early proposals from collapsing onto a few points.
            weights = special.softmax(np.minimum(log_w, np.sort(log_w)[-100]))
            centre, covariance = weights @ x, np.cov(x.T, aweights=weights)
        points.append(x)
        log_weights.append(log_w)
    points = np.concatenate(points)
    return points[grid_draws(np.concatenate(log_weights), row=np.arange(len(points)))["row"]]


def masses_by(side, tolerance=0.04):
    """A check of two modes' masses, where `side` is false for raw draws in the first."""

    def check(run):
        labels, mass = flat(run.out["modes"], "label"), run.out["modes"]["mass"].values
        expect(len(mass) == 2, f"{len(mass)} modes, not 2")
        sides = side(run.fit["posterior"])
        order = np.argsort([sides[labels == mode].mean() for mode in range(2)])
        close("the masses", mass[order], run.truth["mass"], tolerance)

    return check


# no_gold_standard: two tests in three herds; a weak prior favours tests that beat chance

ACCURACY = ("prevalence", "sensitivity", "specificity")


def result_probabilities(prevalence, sensitivity, specificity):
    """The chances of ++, +-, -+ and -- in each herd."""
    first, second = np.array([[1, 1, 0, 0], [1, 0, 1, 0]])

    def given(p):
        one, two = p[..., 0, None, None], p[..., 1, None, None]
        return (first * one + (1 - first) * (1 - one)) * (second * two + (1 - second) * (1 - two))

    prevalence = prevalence[..., None]
    return prevalence * given(sensitivity) + (1 - prevalence) * given(1 - specificity)


def herds_data():
    truth = map(np.array, ([0.15, 0.45, 0.75], [0.8, 0.7], [0.85, 0.8]))
    return np.random.default_rng(414).multinomial(400, result_probabilities(*truth))


def herds_model():
    import pymc as pm

    with pm.Model(coords={"herd": ["north", "east", "south"], "test": ["ELISA", "PCR"]}) as model:
        prevalence = pm.Beta("prevalence", 1, 1, dims="herd")
        sensitivity = pm.Beta("sensitivity", 2, 1, dims="test")
        specificity = pm.Beta("specificity", 2, 1, dims="test")
        pm.Deterministic("youden", sensitivity + specificity - 1, dims="test")
        p = result_probabilities(prevalence, sensitivity, specificity)
        pm.Multinomial("results", n=400, p=p, observed=herds_data())
    return model


def herds_reference(fit):
    counts = herds_data()

    def log_density(logits):
        p = special.expit(np.clip(logits, -30, 30))
        cells = result_probabilities(p[:, :3], p[:, 3:5], p[:, 5:])
        prior = np.log(p * (1 - p)).sum(1) + np.log(p[:, 3:]).sum(1)
        return (counts * np.log(cells)).sum((1, 2)) + prior

    start = np.array([-1.7, -0.2, 1.1, 1.4, 0.8, 1.7, 1.4])
    p = special.expit(resampled(log_density, [start, -start], lambda x: x[:, 3:].sum(1) < 0))
    x = dict(zip(ACCURACY, np.split(p, [3, 5], axis=1), strict=True))
    x["youden"] = x["sensitivity"] + x["specificity"] - 1
    return heavier_of_two(x, x["youden"].sum(1) > 0)


def herds_masses(run):
    """The mirror image may be called a mode or an orientation. Its mass is right to 30%."""
    mass = run.out["modes"]["mass"].values
    if len(mass) == 1 and "orientations" in run.out.children:
        mass = run.out["orientations"]["mass"].values
    expect(len(mass) == 2, f"{len(mass)} modes or orientations, not 2")
    close("the mirror image's log mass", np.log(mass.min()), np.log(run.truth["mass"][1]), 0.3)


def herds_standard(x):
    mirrored = x["youden"].sum(1, keepdims=True) < 0
    images = (1 - x["prevalence"], 1 - x["specificity"], 1 - x["sensitivity"], -x["youden"])
    pairs = zip((*ACCURACY, "youden"), images, strict=True)
    return {name: np.where(mirrored, image, x[name]) for name, image in pairs}


def herds_draws(run):
    if "posterior_aligned" in run.out.children:
        moved_together(herds_standard, (*ACCURACY, "youden"))(run)


# too_few_components: two Student t components for three groups, so the middle one joins either

FLOWS = ("mu", "sigma", "w")
flows_standard = sorted_by(*FLOWS)


def flows_data():
    return np.random.default_rng(415).normal(np.repeat([-4.0, 0, 4], [50, 30, 50]), 0.6)


def flows_model():
    import pymc as pm

    with pm.Model() as model:
        w = pm.Dirichlet("w", np.array([2.0, 2.0]))
        mu = pm.Normal("mu", 0, 5, shape=2)
        sigma = pm.LogNormal("sigma", 0, 1, shape=2)
        pm.Mixture("y", w, pm.StudentT.dist(nu=7, mu=mu, sigma=sigma), observed=flows_data())
    return model


def flows_reference(fit):
    y = flows_data()[:, None, None]

    def log_density(x):
        log_w = special.log_expit(x[:, 4:] * [1, -1])
        each = log_w + stats.t.logpdf(y, 7, x[:, :2], np.exp(x[:, 2:4]))
        prior = 2 * log_w.sum(1) - ((x[:, :2] / 5) ** 2 + x[:, 2:4] ** 2).sum(1) / 2
        return np.where(x[:, 0] < x[:, 1], special.logsumexp(each, 2).sum(0) + prior, -1e10)

    starts = [[-4, 2.5, -0.5, 0.7, -0.5], [-2.5, 4, 0.7, -0.5, 0.5]]
    x = resampled(log_density, starts, lambda x: x[:, 2] > x[:, 3])
    draws = {"mu": x[:, :2], "sigma": np.exp(x[:, 2:4]), "w": special.expit(x[:, 4:] * [1, -1])}
    return heavier_of_two(draws, x[:, 2] < x[:, 3])


def left_is_wider(posterior):
    sigma = flows_standard(draws_of(posterior, FLOWS))["sigma"]
    return sigma[:, 0] > sigma[:, 1]


# radial_velocity: an eccentric orbit, whose argument of periastron lies near the cut at zero

ORBIT = ("period", "K", "ecc", "omega", "phase", "gamma", "jitter")


def velocity(xp, t, period, amplitude, ecc, omega, phase, gamma):
    anomaly = mean_anomaly = 2 * np.pi * (t / period - phase)
    for _ in range(6):  # Newton's steps on Kepler's equation
        excess = anomaly - ecc * xp.sin(anomaly) - mean_anomaly
        anomaly = anomaly - excess / (1 - ecc * xp.cos(anomaly))
    true = 2 * xp.arctan2(
        xp.sqrt(1 + ecc) * xp.sin(anomaly / 2), xp.sqrt(1 - ecc) * xp.cos(anomaly / 2)
    )
    return gamma + amplitude * (xp.cos(true + omega) + ecc * xp.cos(omega))


def orbit_data():
    rng = np.random.default_rng(416)
    t = np.sort(rng.uniform(-30, 30, 40))
    return t, rng.normal(velocity(np, t, 12.4, 20, 0.35, 0.1, 0.4, 3), 3.5)


def orbit_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(t, rv, rv_error=2.5):
        period = numpyro.sample("period", dist.Uniform(11.5, 13.5))
        amplitude = numpyro.sample("K", dist.HalfNormal(30))
        ecc = numpyro.sample("ecc", dist.Uniform(0, 0.8))
        omega = numpyro.sample("omega", dist.Uniform(0, 2 * jnp.pi))
        phase = numpyro.sample("phase", dist.Uniform(0, 1))
        gamma = numpyro.sample("gamma", dist.Normal(0, 10))
        jitter = numpyro.sample("jitter", dist.HalfNormal(3))
        curve = velocity(jnp, t, period, amplitude, ecc, omega, phase, gamma)
        numpyro.sample("rv", dist.Normal(curve, jnp.hypot(rv_error, jitter)), obs=rv)

    return model, *orbit_data()


def around_zero(omega):
    return (omega + np.pi) % (2 * np.pi) - np.pi


def orbit_reference(fit):
    """The moments of the whole posterior, and with `side_` those of the cut's heavier side."""
    t, rv = orbit_data()

    def log_density(x):
        columns = x.T[..., None].copy()
        columns[2] = np.clip(columns[2], 0, 0.8)
        curve = velocity(np, t, *columns[:6])
        likelihood = stats.norm.logpdf(rv, curve, np.hypot(2.5, np.exp(columns[6]))).sum(1)
        squares = (x[:, 1] / 30) ** 2 + (x[:, 5] / 10) ** 2 + (np.exp(x[:, 6]) / 3) ** 2
        inside = (columns[2, :, 0] == x[:, 2]) & (np.abs(x[:, 3:5] - [0, 0.5]) < [np.pi, 0.5]).all(
            1
        )
        return np.where(inside, likelihood - squares / 2 + x[:, 6], -1e10)

    x = dict(zip(ORBIT, resampled(log_density, [[12.4, 20, 0.35, 0.1, 0.4, 3, 1]]).T, strict=True))
    x["jitter"] = np.exp(x["jitter"])
    side = heavier_of_two(x, x["omega"] > 0)
    return mean_and_sd(x) | {"mass": side.pop("mass")} | {f"side_{k}": v for k, v in side.items()}


def orbit_tables(run):
    """One mode across the cut is right. So is one on each side of it, with the right masses."""
    truth = run.truth
    if run.out["modes"].sizes["mode"] > 1:
        masses_by(lambda posterior: flat(posterior, "omega") > np.pi)(run)
        truth = {key.removeprefix("side_"): v for key, v in truth.items() if "side_" in key}
    found = {name: means(run.out, name) for name in ORBIT}
    close_in_sd("means", found | {"omega": around_zero(found["omega"])}, truth)


def orbit_draws(run):
    if "posterior_aligned" in run.out.children:
        moved_together(lambda x: x | {"omega": around_zero(x["omega"])}, ORBIT)(run)


CASES = [
    pymc_case(
        "no_gold_standard",
        herds_model,
        herds_reference,
        stored_only(herds_masses),  # few chains start near the mirror image
        tables_right(dict, (*ACCURACY, "youden")),
        herds_draws,
    ),
    pymc_case(
        "too_few_components",
        flows_model,
        flows_reference,
        stored_only(masses_by(left_is_wider)),
        tables_right(flows_standard, FLOWS),
        moved_together(flows_standard, FLOWS),
    ),
    replace(
        numpyro_case("radial_velocity", orbit_program, orbit_reference, orbit_tables, orbit_draws),
        converged=False,  # two chains stay on each side of the cut: R-hat on the circle is 1.74
    ),
]
