"""The third blind trial: real modes, and two tones at which chains can stick.

The stored fits are from `sample(1)`, but that of `moving_average` is from `sample(6)`.
"""

import numpy as np
from case import close, expect, flat, importance, stored_only
from scipy import optimize, special, stats
from trials import (
    draws_of,
    grid_draws,
    heavier_of_two,
    moved_together,
    numpyro_case,
    pymc_case,
    sorted_by,
    stuck_chains_have_no_mass,
    tables_right,
    two_masses,
    without_stuck_chains,
)

# moving_average: theta and 1 / theta give the same likelihood, if sigma follows


def shocks_data():
    shocks = np.random.default_rng(310).normal(size=81)
    return shocks[1:] + 0.5 * shocks[:-1]


NEIGHBOURS = np.eye(80, k=1) + np.eye(80, k=-1)


def shocks_model():
    import pymc as pm

    with pm.Model() as model:
        theta = pm.Normal("theta", 0, 1.5)
        sigma = pm.HalfNormal("sigma", 2)
        cov = sigma**2 * ((1 + theta**2) * np.eye(80) + theta * NEIGHBOURS)
        pm.MvNormal("y", np.zeros(80), cov=cov, observed=shocks_data())
    return model


def shocks_reference(fit):
    theta, sigma = np.linspace(-0.5, 8, 1000), np.linspace(0.05, 1.8, 400)
    values, vectors = np.linalg.eigh(NEIGHBOURS)
    spectrum = 1 + theta[:, None] ** 2 + theta[:, None] * values
    squares = ((shocks_data() @ vectors) ** 2 / spectrum).sum(1, keepdims=True)
    deviance = np.log(spectrum).sum(1, keepdims=True) + 160 * np.log(sigma) + squares / sigma**2
    penalty = (theta[:, None] / 1.5) ** 2 + (sigma / 2) ** 2
    draws = grid_draws(-(deviance + penalty) / 2, theta=theta, sigma=sigma)
    return heavier_of_two(draws, draws["theta"] < 1)


# switch_point: one discrete switch is fitted to a rate that rose and fell, with two years missing

YEARS = np.arange(1950, 2010)


def accidents_data():
    counts = np.random.default_rng(324).poisson(np.repeat([1.0, 4, 1], 20)).astype(float)
    counts[[7, 48]] = np.nan
    return counts


def accidents_model():
    import pymc as pm

    with pm.Model(coords={"year": YEARS}) as model:
        switchpoint = pm.DiscreteUniform("switchpoint", YEARS[0], YEARS[-1])
        early = pm.Exponential("early_rate", 0.5)
        late = pm.Exponential("late_rate", 0.5)
        rate = pm.math.switch(switchpoint >= YEARS, early, late)
        pm.Poisson("accidents", rate, observed=accidents_data(), dims="year")
    return model


def accidents_draws():
    """Exact draws: given the switch, both rates are gamma."""
    counts = accidents_data()
    so_far = np.array([np.nancumsum(counts), np.cumsum(~np.isnan(counts))])
    shape, rate = np.stack([so_far, so_far[:, -1:] - so_far], axis=1) + np.array([[[1]], [[0.5]]])
    log_p = (special.gammaln(shape) - shape * np.log(rate)).sum(0)
    index = grid_draws(log_p, index=np.arange(60))["index"]
    early, late = np.random.default_rng(1).gamma(shape[:, index], 1 / rate[:, index])
    return {"switchpoint": YEARS[index], "early_rate": early, "late_rate": late}


def accidents_reference(fit):
    draws = accidents_draws()
    return heavier_of_two(draws, draws["switchpoint"] < 1980)


# cauchy_location: two laboratories disagree, and a Cauchy likelihood sides with either


def readings_data():
    return np.random.default_rng(312).normal(np.repeat([16.0, 24], 5), 0.6)


def readings_program():
    import numpyro
    import numpyro.distributions as dist

    def model(readings):
        loc = numpyro.sample("loc", dist.Normal(0, 1))
        value = numpyro.deterministic("value", 20 + 5 * loc)
        numpyro.sample("readings", dist.Cauchy(value, 1), obs=readings)

    return model, readings_data()


def readings_reference(fit):
    loc = np.linspace(-3, 3, 6000)
    log_likelihood = stats.cauchy.logpdf(readings_data(), 20 + 5 * loc[:, None]).sum(1)
    loc = grid_draws(log_likelihood - loc**2 / 2, loc=loc)["loc"]
    return heavier_of_two({"loc": loc, "value": 20 + 5 * loc}, loc < 0)


# sensor_location: ranges place three sensors, but the last has only two and can be mirrored

ANCHORS = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])
SENSORS = np.array([[0.3, 0.35], [0.7, 0.45], [0.45, 0.8]])
# Nodes 0 to 2 are the sensors, and the rest the anchors.
LINKS = np.array([[0, 3], [0, 4], [0, 5], [0, 1], [1, 3], [1, 4], [1, 6], [2, 0], [2, 1]])
RANGE_SD = 0.02


def link_lengths(sensors):
    anchors = np.broadcast_to(ANCHORS, (*sensors.shape[:-2], 4, 2))
    nodes = np.concatenate([sensors, anchors], axis=-2)
    return np.linalg.norm(nodes[..., LINKS[:, 0], :] - nodes[..., LINKS[:, 1], :], axis=-1)


def ranges_data():
    return np.random.default_rng(313).normal(link_lengths(SENSORS), RANGE_SD)


def sensors_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(anchors, links, ranges):
        with numpyro.plate("sensor", 3):
            position = numpyro.sample("position", dist.Normal(jnp.full(2, 0.5), 0.3).to_event(1))
        nodes = jnp.concatenate([position, anchors])
        distance = jnp.linalg.norm(nodes[links[:, 0]] - nodes[links[:, 1]], axis=-1)
        numpyro.sample("ranges", dist.Normal(distance, RANGE_SD), obs=ranges)

    return model, ANCHORS, LINKS, ranges_data()


def sensors_reference(fit):
    """Importance sampling around the mirror image, and around the simulated positions."""

    def residuals(x):
        misfit = link_lengths(x.reshape(*x.shape[:-1], 3, 2)) - ranges_data()
        return np.concatenate([misfit / RANGE_SD, (x - 0.5) / 0.3], axis=-1)

    points, log_weights = [], []
    for last in ([0.65, 0], SENSORS[2]):
        best = optimize.least_squares(residuals, np.r_[SENSORS[:2].ravel(), last])
        covariance = np.linalg.inv(best.jac.T @ best.jac)
        x, log_w = importance(
            lambda x: -(residuals(x) ** 2).sum(1) / 2, best.x, covariance, 50_000, 6
        )
        points.append(x)
        log_weights.append(log_w)
    rows = grid_draws(np.concatenate(log_weights), row=np.arange(100_000))["row"]
    position = np.concatenate(points)[rows].reshape(-1, 3, 2)
    return heavier_of_two({"position": position}, rows < 50_000)


def sensors_masses(run):
    labels, last = flat(run.out["modes"], "label"), flat(run.fit["posterior"], "position")[:, 2]
    mass = run.out["modes"]["mass"].values
    expect(len(mass) == 2, f"{len(mass)} modes, not 2")
    order = np.argsort([np.median(last[labels == mode, 1]) for mode in range(2)])
    close("the masses of the mirrored and the true place", mass[order], run.truth["mass"], 0.04)


# two_tones: two sinusoids, each with a frequency, an amplitude and a phase

TONES = ("frequency", "amplitude", "phase", "period", "noise")


def tones_data():
    rng = np.random.default_rng(314)
    t = np.sort(rng.uniform(-1.5, 1.5, 70))
    signal = 1.5 * np.sin(2 * np.pi * 0.6 * t + 1) + np.sin(2 * np.pi * 1.3 * t - 2)
    return t, rng.normal(signal, 0.4)


def tones_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(t, y):
        with numpyro.plate("tone", 2):
            frequency = numpyro.sample("frequency", dist.Uniform(0.2, 2))
            amplitude = numpyro.sample("amplitude", dist.HalfNormal(2))
            phase = numpyro.sample("phase", dist.Uniform(-jnp.pi, jnp.pi))
            numpyro.deterministic("period", 1 / frequency)
        noise = numpyro.sample("noise", dist.Exponential(1))
        signal = (amplitude * jnp.sin(2 * jnp.pi * frequency * t[:, None] + phase)).sum(-1)
        numpyro.sample("y", dist.Normal(signal, noise), obs=y)

    return model, *tones_data()


tones_standard = sorted_by(*TONES[:4])


def tones_reference(fit):
    x, (t, y) = tones_standard(draws_of(fit["posterior"], TONES)), tones_data()
    angle = 2 * np.pi * x["frequency"][..., None] * t + x["phase"][..., None]
    signal = (x["amplitude"][..., None] * np.sin(angle)).sum(1)
    return without_stuck_chains(x, stats.norm.logpdf(y, signal, x["noise"][:, None]).sum(1))


def tones_on_circle(x):
    x = tones_standard(x)
    return x | {"phase": np.stack([np.cos(x["phase"]), np.sin(x["phase"])], axis=-1)}


CASES = [
    pymc_case(
        "moving_average",
        shocks_model,
        shocks_reference,
        stored_only(two_masses("theta")),  # few chains start near the outer mode
        tables_right(dict, ("theta", "sigma")),
    ),
    pymc_case(
        "switch_point",
        accidents_model,
        accidents_reference,
        two_masses("switchpoint"),
        tables_right(dict, ("switchpoint", "early_rate", "late_rate")),
    ),
    numpyro_case(
        "cauchy_location",
        readings_program,
        readings_reference,
        two_masses("loc"),
        tables_right(dict, ("loc", "value")),
    ),
    numpyro_case(
        "sensor_location",
        sensors_program,
        sensors_reference,
        sensors_masses,
        tables_right(dict, ("position",)),
    ),
    numpyro_case(
        "two_tones",
        tones_program,
        tones_reference,
        stuck_chains_have_no_mass,
        tables_right(tones_standard, TONES),
        moved_together(tones_on_circle, TONES),
    ),
]
