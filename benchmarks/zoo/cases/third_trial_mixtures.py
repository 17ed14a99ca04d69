"""The third blind trial: mixtures, latent classes and hidden states.

The stored fits are from `sample(1)`, but that of `weibull_survival` is from `sample(2)`.
"""

from dataclasses import replace

import numpy as np
from case import close, count, expect, read
from scipy import stats
from trials import (
    TOLERANCE,
    close_in_sd,
    draws_of,
    mean_and_sd,
    moved_together,
    numpyro_case,
    orders_to,
    permuted,
    pymc_case,
    sorted_by,
    symmetric,
    tables_right,
)

import arviz_multimodal as azm

# dp_counts: a Dirichlet process of Poisson rates, cut at 8 components, for data from 3

CLAIM_BORDERS = [6, 22]  # between the simulated rates


def claims_model():
    import pymc as pm

    claims = np.random.default_rng(301).poisson(np.repeat([2, 12, 35], [100, 60, 40]))
    with pm.Model() as model:
        alpha = pm.Gamma("alpha", 2, 2)
        w = pm.StickBreakingWeights("w", alpha=alpha, K=7)
        rate = pm.Gamma("rate", mu=15, sigma=12, shape=8)
        pm.Mixture("claims", w, pm.Poisson.dist(rate), observed=claims)
    return model


def claims_groups(x):
    """The total weight and the mean rate of the components near each simulated rate."""
    weights = x["w"][..., None] * np.eye(3)[np.digitize(x["rate"], CLAIM_BORDERS)]
    share = weights.sum(1)
    return {"share": share, "rate": (weights * x["rate"][..., None]).sum(1) / share}


def claims_reference(fit):
    return mean_and_sd(claims_groups(draws_of(fit["posterior"], ("w", "rate"))))


def claims_table(run):
    """Rows under 5% may stand beside the three groups, whose figures they can shift by an sd."""
    table = azm.table(run.out)
    if "size" in table.columns.get_level_values(0):
        share = count(table, "size") / count(table, "size").sum()
    else:
        share = read(table["w"], (len(table),))
    large = share >= 0.05
    expect(large.sum() == 3, f"{large.sum()} groups of over 5%, not 3")
    rate = read(table["rate"], (len(table),))[large]
    order = rate.argsort()
    close_in_sd("means", {"share": share[large][order], "rate": rate[order]}, run.truth, 1)


def claims_draws(run):
    """Clusters need no aligned draws, but any that are given must be the same mixtures."""
    if "posterior_aligned" in run.out.children:
        moved_together(claims_groups, ("w", "rate"))(run)


# weibull_survival: early failures and wear, with the test stopped before all units have failed

FAILURES = ("scale", "shape", "w", "median_life")


def failures_model():
    import pymc as pm

    rng = np.random.default_rng(302)
    months = np.minimum(np.r_[2 * rng.weibull(1.5, 70), 10 * rng.weibull(5, 130)], 11)
    with pm.Model(coords={"cause": ["first", "second"]}) as model:
        failed_at = pm.Data("failed_at", months[months < 11])
        survived_to = pm.Data("survived_to", months[months == 11])
        w = pm.Dirichlet("w", [2, 2], dims="cause")
        shape = pm.LogNormal("shape", 0.8, 0.6, dims="cause")
        scale = pm.LogNormal("scale", 1.5, 1, dims="cause")
        pm.Deterministic("median_life", scale * np.log(2) ** (1 / shape), dims="cause")
        pm.Mixture("failures", w, pm.Weibull.dist(shape, scale), observed=failed_at)
        survival = (w * pm.math.exp(-((survived_to[:, None] / scale) ** shape))).sum(-1)
        pm.Potential("censored", pm.math.log(survival).sum())
    return model


# latent_class_choice: three segments choose among three products, eight times each

TASTES = np.array([[-2.0, 0.3, 0, 0.5, 0], [-0.8, 1.8, 0.8, 0, -0.5], [-1.0, -0.5, 0, -1.2, 1.5]])


def choice_model():
    import pymc as pm
    import pytensor.tensor as pt

    rng = np.random.default_rng(303)
    offers = rng.normal(size=(90, 8, 3, 5))
    utility = np.einsum("ntja,na->ntj", offers, np.repeat(TASTES, [40, 30, 20], axis=0))
    chosen = np.eye(3)[(utility + rng.gumbel(size=utility.shape)).argmax(-1)]
    features = ["brand", "organic", "size", "local"]
    coords = {"segment": range(3), "attribute": ["price", *features], "feature": features}
    with pm.Model(coords=coords) as model:
        share = pm.Dirichlet("share", np.full(3, 3.0), dims="segment")
        beta = pm.Normal("beta", 0, 1.5, dims=("segment", "attribute"))
        pm.Deterministic("wtp", -beta[:, 1:] / beta[:, 0, None], dims=("segment", "feature"))
        utility = pt.tensordot(offers, beta, axes=[[3], [1]])
        picked = np.einsum("ntj,ntja->na", chosen, offers) @ beta.T
        by_segment = picked - pt.logsumexp(utility, axis=2).sum(1)
        pm.Potential("choices", pm.math.logsumexp(pt.log(share) + by_segment, axis=1).sum())
    return model


def choice_standard(x):
    orders = orders_to(TASTES, x["beta"])
    return {name: permuted(values, orders, 1) for name, values in x.items()}


# poisson_hmm: enumerated states in a scan that starts from state 0, which favours some labellings

QUAKES = ("rate", "transition")


def quakes_data():
    rng, states = np.random.default_rng(304), [1]
    transition = np.array([[0.88, 0.08, 0.04], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]])
    for _ in range(199):
        states.append(rng.choice(3, p=transition[states[-1]]))
    return rng.poisson(np.array([3, 11, 25])[states])


def quakes_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from numpyro.contrib.control_flow import scan

    def model(counts, n_states):
        stickiness = 1 + 3 * jnp.eye(n_states)
        transition = numpyro.sample("transition", dist.Dirichlet(stickiness).to_event(1))
        rate = numpyro.sample("rate", dist.LogNormal(2, 1).expand([n_states]).to_event(1))

        def step(previous, y):
            after = dist.Categorical(transition[previous])
            state = numpyro.sample("state", after, infer={"enumerate": "parallel"})
            numpyro.sample("y", dist.Poisson(rate[state]), obs=y)
            return state, None

        scan(step, 0, counts)

    return model, jnp.asarray(quakes_data()), 3


def quakes_standard(x):
    orders = x["rate"].argsort(1)
    return {"rate": np.sort(x["rate"]), "transition": permuted(x["transition"], orders, 1, 2)}


def quakes_reference(fit):
    """Sorted draws, weighted from the state that each starts in to the sum over all three."""
    raw = draws_of(fit["posterior"], QUAKES)
    x, start = quakes_standard(raw), raw["rate"].argsort(1).argmin(1)
    by_start = np.ones_like(x["rate"])
    for y in quakes_data()[::-1]:
        by_start = np.einsum(
            "dij,dj->di", x["transition"], stats.poisson.pmf(y, x["rate"]) * by_start
        )
        by_start /= by_start.sum(1, keepdims=True)
    weights = 1 / by_start[np.arange(len(start)), start].reshape(4, -1)
    weights /= weights.sum(1, keepdims=True)
    weights = (weights / (weights**2).sum(1, keepdims=True)).ravel()  # chains count by their ESS
    rows = np.random.default_rng(0).choice(len(start), 100_000, p=weights / weights.sum())
    mass = by_start[rows].mean(0)[start].reshape(4, -1).mean(1)
    return mean_and_sd({name: values[rows] for name, values in x.items()}) | {"start_mass": mass}


def quakes_modes(run):
    """One mode is right. So are modes for the chains' first states, with the right masses."""
    mass, by_chain = run.out["modes"]["mass"].values, run.truth["start_mass"]
    if len(mass) > 1:
        modes = np.median(run.out["modes"]["label"].values, axis=1).astype(int)
        expect(len(set(modes)) == len(mass), f"{len(mass)} modes, not one for each labelling")
        right = np.array([by_chain[modes == mode].mean() for mode in range(len(mass))])
        close("the labellings' masses", mass, right / right.sum(), 0.05)


# factor_analysers: two clusters with a factor each, so that labels swap and each sign flips

ANALYSER_MEANS = np.array([[1.5, -1, 1, 0, -1.5], [-1.5, 1, -0.5, 1, 1]])
ANALYSER_LOADINGS = np.array([[1.0, 0.8, 0.6, -0.7, 0.3], [0.4, -0.6, 1.0, 0.8, 0.9]])


def analysers_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(data, k):
        n, d = data.shape
        pi = numpyro.sample("pi", dist.Dirichlet(jnp.full(k, 3.0)))
        psi = numpyro.sample("psi", dist.InverseGamma(3, 1).expand([d]).to_event(1))
        with numpyro.plate("cluster", k):
            mu = numpyro.sample("mu", dist.Normal(0, 2).expand([d]).to_event(1))
            w = numpyro.sample("W", dist.Normal(0, 1).expand([d]).to_event(1))
        clusters = dist.LowRankMultivariateNormal(mu, w[..., None], jnp.tile(psi, (k, 1)))
        with numpyro.plate("row", n):
            numpyro.sample("data", dist.MixtureSameFamily(dist.Categorical(pi), clusters), obs=data)

    rng, cluster = np.random.default_rng(305), np.repeat([0, 1], [90, 60])
    signal = ANALYSER_MEANS[cluster] + rng.normal(size=(150, 1)) * ANALYSER_LOADINGS[cluster]
    return model, rng.normal(signal, 0.5), 2


def analysers_standard(x):
    orders = orders_to(ANALYSER_MEANS, x["mu"])
    x = x | {name: permuted(x[name], orders, 1) for name in ("mu", "W", "pi")}
    return x | {"W": x["W"] * np.sign((x["W"] * ANALYSER_LOADINGS).sum(2, keepdims=True))}


def analysers_communalities(run):
    """A row loads on its own cluster's factor alone, so the clusters' squares do not add up."""
    table = azm.table(run.out)
    if "communality" in table.columns.get_level_values(0):
        x = draws_of(run.fit["posterior"], ("W", "pi"))
        within = (x["pi"][..., None] * x["W"] ** 2).sum(1)
        error = (read(table["communality"], (5,)) - within.mean(0)) / within.std(0)
        close("communalities within clusters, in sd", error, 0, TOLERANCE)


CASES = [
    replace(
        pymc_case("dp_counts", claims_model, claims_reference, claims_table, claims_draws),
        converged=False,  # the groups' totals have, but R-hat of alpha is 1.07
    ),
    pymc_case("weibull_survival", failures_model, *symmetric(sorted_by(*FAILURES), FAILURES)),
    pymc_case(
        "latent_class_choice",
        choice_model,
        *symmetric(choice_standard, ("beta", "share", "wtp")),
        draws=400,
    ),
    numpyro_case(
        "poisson_hmm",
        quakes_program,
        quakes_reference,
        quakes_modes,
        # The first step adds one count to a row of about 50, which is worth up to half an sd.
        tables_right(quakes_standard, QUAKES, 0.5),
        moved_together(quakes_standard, QUAKES),
        draws=400,
    ),
    numpyro_case(
        "factor_analysers",
        analysers_program,
        *symmetric(analysers_standard, ("mu", "W", "pi", "psi")),
        analysers_communalities,
        draws=400,
    ),
]
