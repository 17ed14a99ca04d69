"""The seventh blind trial: scaled texts, interactions of low rank, sources, and discounting.

The stored fits are from `sample(1)`, but for `wordfish` (5) and `variety_trial` (4).
"""

import numpy as np
from case import aligned, close, match, means, one_mode
from scipy import special
from trials import (
    CONTINUOUS_TOLERANCE,
    by_invariant,
    close_in_sd,
    draws_of,
    mean_and_sd,
    numpyro_case,
    permuted,
    pymc_case,
    rotations_to,
    symmetric,
    unimodal,
)


def signed_orders_to(simulated, draws):
    """Each draw's order of rows, and the signs that its rows take once they are in that order."""
    orders, signs = zip(*(match(draw, simulated, signed=True) for draw in draws), strict=True)
    return np.array(orders), np.array(signs)


# wordfish: word counts place speeches on a line, and the opposition's shift flips with the line

OPPOSITION = np.tile([0.0, 1.0], 7)
SLANT = np.random.default_rng(751).normal(0, 0.6, 22)


def wordfish_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(counts, opposition):
        n_docs, n_words = counts.shape
        shift = numpyro.sample("shift", dist.Normal(0, 1))
        with numpyro.plate("docs", n_docs):
            alpha = numpyro.sample("alpha", dist.Normal(0, 0.5))
            omega = numpyro.sample("omega", dist.Normal(shift * (opposition - 0.5), 1))
        with numpyro.plate("words", n_words):
            psi = numpyro.sample("psi", dist.Normal(1, 1))
            beta = numpyro.sample("beta", dist.Normal(0, 1))
        log_rate = alpha[:, None] + psi + jnp.outer(omega, beta)
        numpyro.sample("counts", dist.Poisson(jnp.exp(log_rate)).to_event(2), obs=counts)

    rng = np.random.default_rng(752)
    position = rng.normal(1.8 * (OPPOSITION - 0.5), 0.7)
    log_rate = rng.normal(0, 0.4, (14, 1)) + rng.normal(1.2, 0.7, 22) + np.outer(position, SLANT)
    return model, rng.poisson(np.exp(log_rate)), OPPOSITION


def wordfish_standard(x):
    signs = np.sign(x["beta"] @ SLANT)
    return x | {name: (x[name].T * signs).T for name in ("beta", "omega", "shift")}


# factorisation_machine: each pair of eight features interacts by the product of their embeddings

EMBEDDINGS = np.random.default_rng(753).normal(0, 0.6, (8, 2))


def machine_program():
    import numpyro
    import numpyro.distributions as dist

    def interactions(X, V):
        return 0.5 * ((X @ V) ** 2 - X**2 @ V**2).sum(-1)

    def model(X, y, rank):
        n, p = X.shape
        w0 = numpyro.sample("w0", dist.Normal(0, 5))
        w = numpyro.sample("w", dist.Normal(0, 1).expand([p]).to_event(1))
        tau = numpyro.sample("tau", dist.HalfNormal(1))
        V = numpyro.sample("V", dist.Normal(0, tau).expand([p, rank]).to_event(2))
        sigma = numpyro.sample("sigma", dist.Exponential(1))
        with numpyro.plate("data", n):
            numpyro.sample("y", dist.Normal(w0 + X @ w + interactions(X, V), sigma), obs=y)

    rng = np.random.default_rng(754)
    X = rng.normal(size=(200, 8))
    return model, X, rng.normal(1 + X @ rng.normal(0, 0.5, 8) + interactions(X, EMBEDDINGS)), 2


def machine_pairs(x):
    first, second = np.triu_indices(8, 1)
    return (x["V"][:, first] * x["V"][:, second]).sum(2)


def machine_standard(x):
    return x | {"V": x["V"] @ rotations_to(EMBEDDINGS, x["V"])}


# variety_trial: wheat yields have main effects and two multiplicative terms (AMMI), summing to zero

VARIETY_SCORES = np.array([[1.5, 0.9, 0.3, -0.5, -0.9, -1.3], [0.8, -1.2, 0.2, 1.2, -1.4, 0.4]])
SITE_SCORES = np.array([[1.3, 0.6, -0.5, -1.4], [0.9, -1.1, -0.7, 0.9]])


def variety_model():
    import pymc as pm

    rng = np.random.default_rng(755)
    cells = 6 + rng.normal(0, 0.5, (6, 1)) + rng.normal(0, 1, 4)
    cells += VARIETY_SCORES.T * [0.7, 0.35] @ SITE_SCORES
    g, e, _ = np.indices((6, 4, 4)).reshape(3, -1)
    harvest = rng.normal(cells[g, e], 0.5)
    coords = {
        "gen": [f"G{i}" for i in range(1, 7)],
        "env": [f"E{i}" for i in range(1, 5)],
        "pc": ["PC1", "PC2"],
    }
    with pm.Model(coords=coords) as model:
        mu = pm.Normal("mu", 6, 2)
        gen_effect = pm.ZeroSumNormal("gen_effect", 1, dims="gen")
        env_effect = pm.ZeroSumNormal("env_effect", 2, dims="env")
        lam = pm.HalfNormal("lam", 1, dims="pc")
        gamma = pm.ZeroSumNormal("gamma", 1, dims=("pc", "gen"))
        delta = pm.ZeroSumNormal("delta", 1, dims=("pc", "env"))
        gxe = (lam[:, None] * gamma[:, g] * delta[:, e]).sum(0)
        sigma = pm.HalfNormal("sigma", 1)
        pm.Normal("yield", mu + gen_effect[g] + env_effect[e] + gxe, sigma, observed=harvest)
    return model


def variety_interaction(x):
    return np.einsum("sk,skg,ske->sge", x["lam"], x["gamma"], x["delta"])


def variety_standard(x):
    scores = np.concatenate([x["gamma"], x["delta"]], axis=2)
    orders, signs = signed_orders_to(np.hstack([VARIETY_SCORES, SITE_SCORES]), scores)
    return (
        x
        | {name: permuted(x[name], orders, 1) * signs[..., None] for name in ("gamma", "delta")}
        | {"lam": permuted(x["lam"], orders, 1)}
    )


TERMS, MAIN_EFFECTS = ("lam", "gamma", "delta"), ("mu", "gen_effect", "env_effect", "sigma")


def variety_reference(fit):
    """The interaction, and what the means imply with the scores as drawn or of unit length."""
    x = variety_standard(draws_of(fit["posterior"], TERMS))
    lengths = {name: np.linalg.norm(x[name], axis=2) for name in ("gamma", "delta")}
    unit = {name: x[name] / length[..., None] for name, length in lengths.items()}
    unit["lam"] = x["lam"] * lengths["gamma"] * lengths["delta"]
    of_means = [
        variety_interaction({name: v.mean(0)[None] for name, v in form.items()})[0]
        for form in (x, variety_standard(unit))
    ]
    draws = draws_of(fit["posterior"], MAIN_EFFECTS) | {"interaction": variety_interaction(x)}
    return mean_and_sd(draws) | {"of_means": of_means}


def variety_tables(run):
    """Sound alignments differ, so the implied interaction may lie anywhere between those three."""
    found = variety_interaction({name: means(run.out, name)[None] for name in TERMS})[0]
    ends = np.array([run.truth["interaction"], *run.truth["of_means"]])
    error = (found - np.clip(found, ends.min(0), ends.max(0))) / run.truth["interaction_sd"]
    close("the interaction that the means imply, in sd", error, 0, CONTINUOUS_TOLERANCE)
    close_in_sd("means", {name: means(run.out, name) for name in MAIN_EFFECTS}, run.truth)


def variety_together(run):
    found = variety_interaction(draws_of(aligned(run.out, *TERMS), TERMS))
    raw = variety_interaction(draws_of(run.fit["posterior"], TERMS))
    close("each aligned draw's interaction", found, raw, 1e-3)


# independent_components: three electrodes mix three logistic sources, of any order and signs

MIXING = np.array([[1, 0.5, -0.3], [0.4, -0.9, 0.5], [0.2, 0.4, 0.8]])


def sources_model():
    import pymc as pm
    import pytensor.tensor as pt

    X = np.random.default_rng(756).laplace(size=(600, 3)) @ MIXING.T
    X -= X.mean(0)
    coords = {"source": range(3), "channel": ["Fz", "Cz", "Pz"]}
    with pm.Model(coords=coords) as model:
        W = pm.Normal("W", 0, 2, dims=("source", "channel"), initval=np.eye(3))
        pm.Deterministic("A", pt.linalg.inv(W), dims=("channel", "source"))
        sources = pt.dot(X, W.T)
        pm.Potential("sources", pm.logp(pm.Logistic.dist(0, 1), sources).sum())
        pm.Potential("jacobian", len(X) * pt.log(abs(pt.linalg.det(W))))
    return model


def sources_standard(x):
    orders, signs = signed_orders_to(np.linalg.inv(MIXING), x["W"])
    return {
        "W": permuted(x["W"], orders, 1) * signs[:, :, None],
        "A": permuted(x["A"], orders, 2) * signs[:, None],
    }


# delay_discounting: nine people choose money now or more later, hyperbolically; nothing may change


def discounting_model():
    import pymc as pm

    rng = np.random.default_rng(757)
    who = np.repeat(np.arange(9), 60)
    now, delay = rng.uniform(5, 95, 540), rng.choice([7, 14, 30, 90, 180, 365], 540)
    k, slope = rng.lognormal(-4.2, 1, 9), rng.lognormal(-2.3, 0.4, 9)
    waited = rng.binomial(1, special.expit(slope[who] * (100 / (1 + k[who] * delay) - now)))
    with pm.Model(coords={"subject": [f"s{i:02}" for i in range(1, 10)]}) as model:
        mu_logk = pm.Normal("mu_logk", -4, 2)
        sd_logk = pm.HalfNormal("sd_logk", 1)
        logk = pm.Normal("logk", mu_logk, sd_logk, dims="subject")
        mu_beta = pm.Normal("mu_beta", -2, 1)
        sd_beta = pm.HalfNormal("sd_beta", 0.5)
        z_beta = pm.Normal("z_beta", dims="subject")
        beta = pm.Deterministic("beta", pm.math.exp(mu_beta + sd_beta * z_beta), dims="subject")
        pm.Deterministic("half_life", pm.math.exp(-mu_logk))
        value_later = 100 / (1 + pm.math.exp(logk[who]) * delay)
        pm.Bernoulli("waited", logit_p=beta[who] * (value_later - now), observed=waited)
    return model


DISCOUNTING = ("mu_logk", "sd_logk", "logk", "mu_beta", "sd_beta", "z_beta", "beta", "half_life")

CASES = [
    numpyro_case(
        "wordfish",
        wordfish_program,
        *symmetric(wordfish_standard, ("beta", "omega", "shift", "alpha", "psi")),
        draws=300,
    ),
    numpyro_case(
        "factorisation_machine",
        machine_program,
        *by_invariant(machine_pairs, machine_standard, ("V",), ("w0", "w", "tau", "sigma")),
    ),
    pymc_case(
        "variety_trial",
        variety_model,
        variety_reference,
        one_mode,
        variety_tables,
        variety_together,
        draws=300,
    ),
    pymc_case(
        "independent_components", sources_model, *symmetric(sources_standard, ("W", "A")), draws=400
    ),
    pymc_case("delay_discounting", discounting_model, *unimodal(*DISCOUNTING), draws=300),
]
