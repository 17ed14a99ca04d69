"""The third blind trial: latent traits and trends, and a league table that has one mode.

The stored fits are from `sample(1)`.
"""

import numpy as np
from case import one_mode
from trials import (
    CONTINUOUS_TOLERANCE,
    moved_together,
    numpyro_case,
    pymc_case,
    standard_reference,
    symmetric,
    tables_right,
    unimodal,
)

# bifactor: a general factor and three specific ones, each of which flips on its own

GENERAL = np.array([0.8, 0.5, 0.65, 0.45, 0.75, 0.6, 0.7, 0.55, 0.4, 0.8, 0.5, 0.65])
SPECIFIC = np.array([0.4, 0.7, 0.5, 0.6, 0.45, 0.6, 0.4, 0.7, 0.7, 0.4, 0.6, 0.5])
SUBSCALES = np.repeat(np.eye(3), 4, axis=0)


def bifactor_model():
    import pymc as pm
    import pytensor.tensor as pt

    rng = np.random.default_rng(306)
    loadings = np.c_[GENERAL, SPECIFIC[:, None] * SUBSCALES]
    scores = rng.normal(rng.normal(size=(300, 4)) @ loadings.T, 0.5)
    items = [f"q{i}" for i in range(1, 13)]
    with pm.Model(coords={"item": items, "factor": ["g", "verbal", "spatial", "memory"]}) as model:
        general = pm.Normal("general", 0, 1, dims="item")
        specific = pm.Normal("specific", 0, 1, dims="item")
        resid_sd = pm.Gamma("resid_sd", 5, 10, dims="item")
        loadings = pt.concatenate([general[:, None], specific[:, None] * SUBSCALES], axis=1)
        loadings = pm.Deterministic("Lambda", loadings, dims=("item", "factor"))
        cov = loadings @ loadings.T + pt.diag(resid_sd**2)
        pm.MvNormal("scores", np.zeros(12), cov=cov, observed=scores)
    return model


def bifactor_standard(x):
    general = np.sign(x["general"] @ GENERAL)[:, None]
    specific = np.sign(x["specific"] @ SUBSCALES)
    return x | {
        "general": x["general"] * general,
        "specific": x["specific"] * (specific @ SUBSCALES.T),
        "Lambda": x["Lambda"] * np.c_[general, specific][:, None],
    }


# lee_carter: log mortality is a + b k, where k is a non-centred random walk with drift

MORTALITY = ("a", "b", "k", "drift", "steps", "sigma")


def mortality_model():
    import pymc as pm

    rng = np.random.default_rng(307)
    k = np.cumsum(rng.normal(-0.8, 1, 18))
    trend = np.linspace(0.11, 0.03, 7)[:, None] * (k - k.mean())
    log_rate = rng.normal(np.linspace(-7, -2, 7)[:, None] + trend, 0.08)
    with pm.Model(coords={"age": range(20, 90, 10), "year": range(2000, 2018)}) as model:
        a = pm.Normal("a", -4, 3, dims="age")
        b = pm.Normal("b", 0, 0.2, dims="age")
        drift = pm.Normal("drift", 0, 1)
        steps = pm.Normal("steps", dims="year")
        walk = (drift + steps).cumsum()
        k = pm.Deterministic("k", walk - walk.mean(), dims="year")
        sigma = pm.HalfNormal("sigma", 0.2)
        mean = a[:, None] + b[:, None] * k
        pm.Normal("log_rate", mean, sigma, observed=log_rate, dims=("age", "year"))
    return model


def mortality_standard(x):
    sign = np.sign(x["b"].sum(1))
    return x | {name: (x[name].T * sign).T for name in ("b", "k", "drift", "steps")}


def mortality_products(x):
    """What stays the same if b and the walk trade a sign or a scale."""
    total = x["b"].sum(1)
    walk = {name: (x[name].T * total).T for name in ("k", "drift", "steps")}
    return x | walk | {"b": x["b"] / total[:, None]}


# graded_response: six Likert items, two of them reversed, with slopes that are free in sign

SLOPES = np.array([1.8, 1.4, -1.6, 1.1, 2.0, -1.2])


def likert_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(answers):
        n_people, n_items = answers.shape
        ordered = dist.TransformedDistribution(
            dist.Normal(jnp.array([-1.0, 0, 0]), 1).to_event(1), dist.transforms.OrderedTransform()
        )
        with numpyro.plate("item", n_items):
            slope = numpyro.sample("slope", dist.Normal(0, 1.5))
            cutpoints = numpyro.sample("cutpoints", ordered)
        with numpyro.plate("person", n_people):
            theta = numpyro.sample("theta", dist.Normal(0, 1))
        graded = dist.OrderedLogistic(theta[:, None] * slope, cutpoints)
        numpyro.sample("answers", graded.to_event(2), obs=answers)

    rng = np.random.default_rng(308)
    opinion = rng.logistic(rng.normal(size=(70, 1)) * SLOPES + rng.normal(0, 0.5, 6))
    return model, np.digitize(opinion, [-1.5, 0, 1.5])


def likert_standard(x):
    signs = np.sign(x["slope"] @ SLOPES)[:, None]
    return x | {name: signs * x[name] for name in ("slope", "theta")}


# football: attack and defence of ten exchangeable teams, where nothing may change


def football_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(home, away, home_goals, away_goals):
        base = numpyro.sample("base", dist.Normal(0, 1))
        advantage = numpyro.sample("advantage", dist.Normal(0, 0.5))
        strength = {}
        for side in ("attack", "defence"):
            sd = numpyro.sample(f"sd_{side}", dist.HalfNormal(0.5))
            with numpyro.plate("team", 10):
                raw = numpyro.sample(f"{side}_raw", dist.Normal(0, 1))
                strength[side] = numpyro.deterministic(side, sd * raw)
        attack, defence = strength.values()
        with numpyro.plate("match", len(home)):
            at_home = jnp.exp(base + advantage + attack[home] - defence[away])
            numpyro.sample("home_goals", dist.Poisson(at_home), obs=home_goals)
            visiting = jnp.exp(base + attack[away] - defence[home])
            numpyro.sample("away_goals", dist.Poisson(visiting), obs=away_goals)

    rng, (home, away) = np.random.default_rng(309), np.nonzero(1 - np.eye(10))
    attack, defence = rng.normal(0, [[0.3], [0.2]], (2, 10))
    log_rates = [0.35 + attack[home] - defence[away], 0.1 + attack[away] - defence[home]]
    return model, home, away, *rng.poisson(np.exp(log_rates))


CASES = [
    pymc_case(
        "bifactor",
        bifactor_model,
        *symmetric(bifactor_standard, ("general", "specific", "Lambda", "resid_sd")),
        draws=300,
    ),
    pymc_case(
        "lee_carter",
        mortality_model,
        standard_reference(mortality_standard, MORTALITY),
        one_mode,
        tables_right(mortality_standard, MORTALITY, CONTINUOUS_TOLERANCE),
        moved_together(mortality_products, MORTALITY),
        draws=300,
    ),
    numpyro_case(
        "graded_response",
        likert_program,
        *symmetric(likert_standard, ("slope", "theta", "cutpoints")),
        draws=300,
    ),
    numpyro_case(
        "football",
        football_program,
        *unimodal("attack", "defence", "advantage", "sd_attack", "sd_defence"),
    ),
]
