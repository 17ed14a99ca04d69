"""The first blind trial: mixtures, regimes and annotators.

The stored fits are from `sample(1)`, but that of `switching_regression` is from `sample(2)`.
"""

import numpy as np
from case import aligned, close, expect, flat, means, one_mode
from scipy import special
from trials import (
    close_in_sd,
    heaviest_mass,
    mean_and_sd,
    moved_together,
    numpyro_case,
    orders_to,
    permuted,
    pymc_case,
    standard_reference,
    symmetric,
    tables_right,
)

import arviz_multimodal as azm

# zero_inflated_counts: three Poisson rates, with extra zeros


def visits_data():
    rng = np.random.default_rng(101)
    rates = rng.choice([3.0, 12.0, 30.0], 300, p=[0.5, 0.3, 0.2])
    return rng.poisson(rates) * (rng.random(300) < 0.75)


def visits_model():
    import pymc as pm

    visits = visits_data()
    with pm.Model(coords={"segment": ["a", "b", "c"], "customer": range(300)}) as model:
        psi = pm.Beta("psi", 2, 2)
        weights = pm.Dirichlet("weights", np.full(3, 2.0), dims="segment")
        log_rate = pm.Normal("log_rate", 2, 1, dims="segment")
        rate = pm.Deterministic("rate", pm.math.exp(log_rate), dims="segment")
        pm.Deterministic("expected_visits", psi * (weights * rate).sum())
        segments = pm.ZeroInflatedPoisson.dist(psi=psi, mu=rate)
        pm.Mixture("visits", weights, segments, observed=visits, dims="customer")
    return model


def visits_standard(x):
    orders = x["rate"].argsort(1)
    return x | {name: permuted(x[name], orders, 1) for name in ("rate", "log_rate", "weights")}


# full_covariances: three normal clusters in the plane, each with scales and a correlation

CLUSTER_CENTRES = np.array([[-2.0, -1.0], [2.0, -1.0], [0.0, 2.0]])


def clusters_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(points):
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.full(3, 3.0)))
        with numpyro.plate("components", 3):
            locs = numpyro.sample("locs", dist.Normal(jnp.zeros(2), 3).to_event(1))
            scales = numpyro.sample("scales", dist.HalfNormal(jnp.ones(2)).to_event(1))
            corr_chol = numpyro.sample("corr_chol", dist.LKJCholesky(2, 2.0))
            numpyro.deterministic("rho", corr_chol[:, 1, 0])
        clusters = dist.MultivariateNormal(locs, scale_tril=scales[..., None] * corr_chol)
        with numpyro.plate("data", len(points)):
            mixture = dist.MixtureSameFamily(dist.Categorical(weights), clusters)
            numpyro.sample("obs", mixture, obs=points)

    rng = np.random.default_rng(102)
    covariances = [[[0.6, 0.3], [0.3, 0.5]], [[0.3, -0.3], [-0.3, 0.8]], [[1.0, 0], [0, 0.3]]]
    clusters = zip(CLUSTER_CENTRES, covariances, (80, 60, 40), strict=True)
    return model, np.concatenate([rng.multivariate_normal(*cluster) for cluster in clusters])


def clusters_standard(x):
    orders = orders_to(CLUSTER_CENTRES, x["locs"])
    return {name: permuted(values, orders, 1) for name, values in x.items()}


# gated_experts: two regressions under a logistic gate, whose sign flips when they swap

EXPERTS = ("intercept", "slope", "sigma", "gate_intercept", "gate_slope")


def experts_model():
    import pymc as pm

    rng = np.random.default_rng(103)
    x = rng.uniform(-3, 3, 160)
    first = rng.random(160) < special.expit(0.5 + 1.5 * x)
    y = np.where(first, rng.normal(2 + x, 0.4), rng.normal(-1 - 0.5 * x, 0.7))
    with pm.Model() as model:
        gate_intercept = pm.Normal("gate_intercept", 0, 2)
        gate_slope = pm.Normal("gate_slope", 0, 2)
        intercept = pm.Normal("intercept", 0, 3, shape=2)
        slope = pm.Normal("slope", 0, 2, shape=2)
        sigma = pm.HalfNormal("sigma", 1, shape=2)
        p = pm.math.sigmoid(gate_intercept + gate_slope * x)
        w = pm.math.stack([p, 1 - p], axis=1)
        pm.NormalMixture("y", w=w, mu=intercept + slope * x[:, None], sigma=sigma, observed=y)
    return model


def experts_standard(x):
    orders = (-x["intercept"]).argsort(1)
    signs = 1 - 2 * orders[:, 0]
    return {
        name: signs * values if name.startswith("gate") else permuted(values, orders, 1)
        for name, values in x.items()
    }


def experts_tables(run):
    """The gate is the first expert's log odds: in a table by expert, the rows' difference."""
    found = {name: means(run.out, name) for name in EXPERTS[:3]}
    for name in EXPERTS[3:]:
        by_expert = len(azm.table(run.out, name)) == 2
        found[name] = means(run.out, name, (2,)) @ [1, -1] if by_expert else means(run.out, name)
    found = experts_standard({name: x[None] for name, x in found.items()})
    close_in_sd("means", {name: x[0] for name, x in found.items()}, run.truth)


# switching_regression: two regimes, each with a chance of staying, filtered by scan


def regimes_data():
    rng = np.random.default_rng(104)
    regime = [0]
    for _ in range(149):
        regime.append(regime[-1] ^ (rng.random() > (0.95, 0.85)[regime[-1]]))
    market = rng.normal(size=150)
    alpha, beta, sigma = np.array([[0.5, 0.4, 0.4], [-0.8, 1.6, 1.0]])[regime].T
    return market, rng.normal(alpha + beta * market, sigma)


def regimes_model():
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    def hamilton_step(density, predicted, transition):
        joint = predicted * density
        return (joint / joint.sum()) @ transition, pt.log(joint.sum())

    market, returns = regimes_data()
    with pm.Model(coords={"regime": [0, 1], "time": range(150)}) as model:
        market = pm.Data("market", market, dims="time")
        returns = pm.Data("returns", returns, dims="time")
        stay = pm.Beta("stay", 8, 2, dims="regime")
        alpha = pm.Normal("alpha", 0, 1, dims="regime")
        beta = pm.Normal("beta", 1, 1, dims="regime")
        sigma = pm.HalfNormal("sigma", 1, dims="regime")
        pm.Deterministic("duration", 1 / (1 - stay), dims="regime")
        transition = pt.stack([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
        emission = pm.Normal.dist(alpha + beta * market[:, None], sigma)
        _, terms = pytensor.scan(
            hamilton_step,
            sequences=pt.exp(pm.logp(emission, returns[:, None])),
            outputs_info=[(1 - stay[::-1]) / (2 - stay.sum()), None],
            non_sequences=transition,
            return_updates=False,
        )
        pm.Potential("loglike", terms.sum())
    return model


def regimes_standard(x):
    orders = x["beta"].argsort(1)
    return {name: permuted(values, orders, 1) for name, values in x.items()}


# annotators: Dawid and Skene's model, where only a prior on the diagonal names the classes

CONFUSION_PRIOR = 1 + np.eye(3)


def ratings_data():
    rng = np.random.default_rng(105)
    classes = rng.choice(3, 150, p=[0.5, 0.3, 0.2])
    correct = rng.random((150, 5)) < [0.9, 0.85, 0.8, 0.7, 0.6]
    return (classes[:, None] + ~correct * rng.integers(1, 3, (150, 5))) % 3


def annotators_program():
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(ratings):
        prevalence = numpyro.sample("prevalence", dist.Dirichlet(jnp.ones(3)))
        with numpyro.plate("annotator", 5, dim=-2), numpyro.plate("true_class", 3, dim=-1):
            confusion = numpyro.sample("confusion", dist.Dirichlet(jnp.array(CONFUSION_PRIOR)))
            numpyro.deterministic("accuracy", jnp.diagonal(confusion, axis1=1, axis2=2))
        terms = jnp.einsum("ijr,jkr->ik", jax.nn.one_hot(ratings, 3), jnp.log(confusion))
        with numpyro.plate("item", len(ratings)):
            numpyro.factor("ratings", jax.nn.logsumexp(jnp.log(prevalence) + terms, -1))

    return model, ratings_data()


def annotators_reference(fit):
    """Gibbs sampling, with a choice by the prior among the classes' six orders in each sweep."""
    rng, ratings = np.random.default_rng(0), np.eye(3)[ratings_data()]
    orders = np.array([[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]])
    member, draws = np.eye(3)[ratings.sum(1).argmax(1)], []
    for _ in range(20_500):
        prevalence = rng.dirichlet(1 + member.sum(0))
        confusion = rng.gamma(CONFUSION_PRIOR + np.einsum("ik,ijr->jkr", member, ratings))
        confusion /= confusion.sum(-1, keepdims=True)
        log_prior = ((CONFUSION_PRIOR - 1) * np.log(confusion[:, orders])).sum((0, 2, 3))
        order = orders[np.argmax(log_prior + rng.gumbel(size=6))]
        prevalence, confusion = prevalence[order], confusion[:, order]
        log_p = np.log(prevalence) + np.einsum("ijr,jkr->ik", ratings, np.log(confusion))
        member = np.eye(3)[np.argmax(log_p + rng.gumbel(size=log_p.shape), 1)]
        draws.append((prevalence, confusion))
    prevalence, confusion = (np.array(x) for x in zip(*draws[500:], strict=True))
    accuracy = np.diagonal(confusion, axis1=2, axis2=3)
    return mean_and_sd({"prevalence": prevalence, "accuracy": accuracy}) | {
        "mass": named_rightly(confusion).mean()
    }


def class_orders(confusion):
    return orders_to(np.eye(3), confusion.mean(1))


def named_rightly(confusion):
    return (class_orders(confusion) == np.arange(3)).all(1)


def annotators_standard(x):
    orders = class_orders(x["confusion"])
    return {
        "confusion": permuted(x["confusion"], orders, 2),
        "prevalence": permuted(x["prevalence"], orders, 1),
    }


def annotators_draws(run):
    draws = aligned(run.out, "confusion", "accuracy")
    confusion = flat(draws, "confusion")
    expect(named_rightly(confusion).mean() > 0.99, "the aligned classes have the wrong names")
    diagonal = np.diagonal(confusion, axis1=2, axis2=3)
    close("aligned accuracy against the diagonal", flat(draws, "accuracy"), diagonal, 1e-3)


CASES = [
    pymc_case(
        "zero_inflated_counts",
        visits_model,
        *symmetric(visits_standard, ("rate", "log_rate", "weights", "psi", "expected_visits")),
    ),
    numpyro_case(
        "full_covariances",
        clusters_program,
        *symmetric(clusters_standard, ("locs", "weights", "scales", "rho", "corr_chol")),
    ),
    pymc_case(
        "gated_experts",
        experts_model,
        standard_reference(experts_standard, EXPERTS),
        one_mode,
        experts_tables,
        moved_together(experts_standard, EXPERTS),
    ),
    pymc_case(
        "switching_regression",
        regimes_model,
        *symmetric(regimes_standard, ("alpha", "beta", "sigma", "stay", "duration")),
    ),
    numpyro_case(
        "annotators",
        annotators_program,
        annotators_reference,
        one_mode,
        heaviest_mass,
        tables_right(dict, ("prevalence", "accuracy")),
        moved_together(annotators_standard, ("confusion", "prevalence")),
        annotators_draws,
        draws=400,
    ),
]
