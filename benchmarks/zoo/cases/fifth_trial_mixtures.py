"""The fifth blind trial: mixtures, ancestry and hidden states.

The stored fits are from `sample(1)`, but that of `contaminated_errors` is from `sample(2)`.
"""

import json

import numpy as np
from case import aligned, close, flat, means, one_mode, read
from trials import (
    mean_and_sd,
    moved_together,
    numpyro_case,
    orders_to,
    permuted,
    pymc_case,
    sorted_by,
    standard_means,
    standard_reference,
    symmetric,
)

import arviz_multimodal as azm

# contaminated_errors: one regression, whose errors mix a narrow normal and a wide one

CONTAMINATED = ("scale", "w", "beta", "intercept", "error_sd")


def contaminated_model():
    import pymc as pm

    rng = np.random.default_rng(501)
    x = rng.normal(size=(200, 2))
    y = rng.normal(1 + x @ [0.8, -0.4], rng.choice([0.4, 2.5], 200, p=[0.75, 0.25]))
    with pm.Model() as model:
        x = pm.Data("x", x)
        intercept = pm.Normal("intercept", 0, 5)
        beta = pm.Normal("beta", 0, 2, shape=2)
        w = pm.Dirichlet("w", np.ones(2))
        tau = pm.Gamma("tau", 1, 0.5, shape=2)
        scale = pm.Deterministic("scale", tau**-0.5)
        pm.Deterministic("error_sd", pm.math.sqrt((w / tau).sum()))
        pm.NormalMixture("y", w=w, mu=(intercept + x @ beta)[:, None], sigma=scale, observed=y)
    return model


# named_gammas: two gamma waiting times, whose scalars are named short and long but share priors

waits_standard = sorted_by("mean", "shape", "p")


def waits_model():
    import pymc as pm

    rng = np.random.default_rng(502)
    waits = np.concatenate([rng.gamma(4, 2 / 4, 130), rng.gamma(12, 11 / 12, 70)])
    with pm.Model() as model:
        components = []
        for kind in ("short", "long"):
            mean = pm.LogNormal(f"mean_{kind}", 1.5, 1)
            shape = pm.Gamma(f"shape_{kind}", 3, 0.5)
            components.append(pm.Gamma.dist(shape, shape / mean))
        p = pm.Beta("p_short", 2, 2)
        pm.Mixture("wait", pm.math.stack([p, 1 - p]), components, observed=waits)
    return model


def waits_values(group, get):
    """Scalars may have been stacked, and the implied share filled in."""

    def pair(name):
        if name in group:
            return get(name)
        return np.stack([get(f"{name}_{kind}") for kind in ("short", "long")], axis=-1)

    p = get("p_short")
    return {"mean": pair("mean"), "shape": pair("shape"), "p": np.stack([p, 1 - p], axis=-1)}


def waits_draws(group):
    def short_first(name):
        if stacked := group[name].attrs.get("stacked_from"):
            order = [json.loads(stacked).index(f"{name}_{kind}") for kind in ("short", "long")]
            return flat(group, name)[:, order]
        return flat(group, name)

    return waits_standard(waits_values(group, short_first))


def waits_tables(run):
    """Unless rows are named, `p_short` reads as the first row's share, as in the model."""
    group = aligned(run.out)

    def short_first(name):
        values = means(run.out, name, group[name].shape[2:])
        is_reversed = values.ndim and "long" in str(azm.table(run.out, name).index[0])
        return values[::-1] if is_reversed else values

    standard_means(waits_standard, waits_values(group, short_first), run.truth)


def waits_together(run):
    found = waits_draws(aligned(run.out))
    for name, raw in waits_draws(run.fit["posterior"]).items():
        close(f"aligned {name} as a copy of the raw draw", found[name], raw, 1e-3)


# sampled_states: an ion channel's three levels, with sampled states that a Potential chains


def channel_data():
    rng, states = np.random.default_rng(503), [0]
    for _ in range(79):
        states.append(rng.choice(3, p=0.08 + 0.76 * np.eye(3)[states[-1]]))
    return rng.normal(np.array([-2.0, 0, 2.5])[states], 0.45)


def channel_model():
    import pymc as pm

    levels = ["s0", "s1", "s2"]
    with pm.Model(coords={"state": levels, "next_state": levels, "time": range(80)}) as model:
        jump = pm.Dirichlet("P", np.ones((3, 3)), dims=("state", "next_state"))
        level = pm.Normal("level", 0, 3, dims="state")
        noise = pm.HalfNormal("noise", 1)
        path = pm.Categorical("path", np.full(3, 1 / 3), dims="time")
        pm.Potential("markov", pm.math.log(jump[path[:-1], path[1:]]).sum())
        pm.Normal("current", level[path], noise, observed=channel_data(), dims="time")
    return model


def channel_standard(x):
    orders = x["level"].argsort(1)
    found = x | {"level": permuted(x["level"], orders, 1), "P": permuted(x["P"], orders, 1, 2)}
    if "path" in x:
        found["path"] = np.take_along_axis(orders.argsort(1), x["path"].astype(int), 1)
    return found


def channel_tables(run):
    """With sampled labels, a component's table starts with its size, so columns are named."""
    table = azm.table(run.out, "level")
    level = read(table["level"] if "level" in table.columns.get_level_values(0) else table, (3,))
    found = {"level": level, "P": means(run.out, "P"), "noise": means(run.out, "noise")}
    standard_means(channel_standard, found, run.truth)


# admixture: each animal's genotypes come from two ancestral populations, in its own shares

FREQUENCIES = np.random.default_rng(504).beta(0.5, 0.5, (2, 24))


def admixture_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(genotypes, k):
        n, n_loci = genotypes.shape
        freq = numpyro.sample("freq", dist.Beta(1, 1).expand([k, n_loci]).to_event(2))
        with numpyro.plate("animal", n):
            q = numpyro.sample("Q", dist.Dirichlet(jnp.full(k, 0.7)))
            numpyro.sample("G", dist.Binomial(2, q @ freq).to_event(1), obs=genotypes)
        numpyro.deterministic("mean_ancestry", q.mean(0))

    share = np.repeat([0.97, 0.5, 0.03], [10, 4, 6])[:, None]
    p = share * FREQUENCIES[0] + (1 - share) * FREQUENCIES[1]
    return model, np.random.default_rng(505).binomial(2, p), 2


def admixture_standard(x):
    orders = orders_to(FREQUENCIES, x["freq"])
    return {name: permuted(values, orders, 2 if name == "Q" else 1) for name, values in x.items()}


# ranking_mixture: two blocs of voters rank five candidates, by Plackett and Luce's model

SUPPORT = np.array([[0.5, 0.28, 0.12, 0.06, 0.04], [0.04, 0.08, 0.18, 0.25, 0.45]])


def rankings_program():
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(ballots):
        share = numpyro.sample("share", dist.Dirichlet(jnp.full(2, 2.0)))
        with numpyro.plate("bloc", 2):
            utility = numpyro.sample("utility", dist.ZeroSumNormal(1.5, (5,)))
        numpyro.deterministic("first_choice", jax.nn.softmax(utility))
        ranked = utility[:, ballots]
        log_p = (ranked - jax.lax.cumlogsumexp(ranked, axis=2, reverse=True)).sum(2)
        numpyro.factor("ballots", jax.nn.logsumexp(log_p.T + jnp.log(share), axis=1).sum())

    rng = np.random.default_rng(506)
    utility = rng.gumbel(np.log(SUPPORT)[np.repeat([0, 1], [90, 60])])
    return model, (-utility).argsort(1)


def rankings_standard(x):
    orders = orders_to(SUPPORT, x["first_choice"])
    return {name: permuted(values, orders, 1) for name, values in x.items()}


# animal_movement: steps and turns in two hidden states, from the stationary distribution

MOVEMENT = ("step_mean", "step_shape", "kappa", "leave", "time_budget")


def movement_program():
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(step, turn):
        with numpyro.plate("behaviour", 2):
            leave = numpyro.sample("leave", dist.Beta(1, 4))
            mean = numpyro.sample("step_mean", dist.LogNormal(0, 1.5))
            shape = numpyro.sample("step_shape", dist.Gamma(3, 1))
            kappa = numpyro.sample("kappa", dist.HalfNormal(5))
        gamma = jnp.array([[1 - leave[0], leave[0]], [leave[1], 1 - leave[1]]])
        delta = numpyro.deterministic("time_budget", leave[::-1] / leave.sum())
        log_p = dist.Gamma(shape, shape / mean).log_prob(jnp.nan_to_num(step, nan=1)[:, None])
        log_p = jnp.where(jnp.isnan(step)[:, None], 0, log_p)
        log_p += dist.VonMises(0, kappa).log_prob(turn[:, None])

        def forward(alpha, emission):
            return jax.nn.logsumexp(alpha[:, None] + jnp.log(gamma), axis=0) + emission, None

        alpha, _ = jax.lax.scan(forward, jnp.log(delta), log_p)
        numpyro.factor("track", jax.nn.logsumexp(alpha))

    rng, states = np.random.default_rng(507), [0]
    for _ in range(149):
        states.append(states[-1] ^ (rng.random() < (0.1, 0.2)[states[-1]]))
    mean, shape, kappa = np.array([[0.3, 1.5, 0.4], [2.5, 4, 5]])[states].T
    step = rng.gamma(shape, mean / shape)
    step[rng.choice(150, 8, replace=False)] = np.nan
    return model, step, rng.vonmises(0, kappa)


CASES = [
    pymc_case(
        "contaminated_errors",
        contaminated_model,
        *symmetric(sorted_by("scale", "w", "tau"), (*CONTAMINATED, "tau")),
    ),
    pymc_case(
        "named_gammas",
        waits_model,
        lambda fit: mean_and_sd(waits_draws(fit["posterior"])),
        one_mode,
        waits_tables,
        waits_together,
    ),
    pymc_case(
        "sampled_states",
        channel_model,
        standard_reference(channel_standard, ("level", "P", "noise")),
        one_mode,
        channel_tables,
        moved_together(channel_standard, ("level", "P", "path")),
        draws=400,
    ),
    numpyro_case(
        "admixture",
        admixture_program,
        *symmetric(admixture_standard, ("freq", "Q", "mean_ancestry")),
        draws=300,
    ),
    numpyro_case(
        "ranking_mixture",
        rankings_program,
        *symmetric(rankings_standard, ("share", "utility", "first_choice")),
    ),
    numpyro_case("animal_movement", movement_program, *symmetric(sorted_by(*MOVEMENT), MOVEMENT)),
]
