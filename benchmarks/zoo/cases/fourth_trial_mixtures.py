"""The fourth blind trial: mixtures, blocks, regimes and kernels that swap.

The stored fits are from `sample(1)`.
"""

from itertools import permutations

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

# responder_classes: the patients' random slopes come from a mixture of two normals

RESPONDERS = ("class_mean", "class_sd", "class_share", "slope", "baseline", "sigma")


def responders_model():
    import pymc as pm

    rng = np.random.default_rng(401)
    patient, week = np.indices((36, 6)).reshape(2, -1)
    slopes = rng.normal(np.repeat([-0.2, -2.0], [22, 14]), 0.3)
    score = rng.normal(20 + slopes[patient] * week, 1.2)
    coords = {"class": ["A", "B"], "patient": [f"P{i:02}" for i in range(36)], "visit": range(216)}
    with pm.Model(coords=coords) as model:
        patient = pm.Data("patient_idx", patient, dims="visit")
        week = pm.Data("week", week, dims="visit")
        share = pm.Dirichlet("class_share", [3, 3], dims="class")
        mean = pm.Normal("class_mean", 0, 2, dims="class")
        sd = pm.Gamma("class_sd", 4, 10, dims="class")
        slope = pm.NormalMixture("slope", w=share, mu=mean, sigma=sd, dims="patient")
        baseline = pm.Normal("baseline", 20, 5)
        sigma = pm.HalfNormal("sigma", 2)
        pm.Normal("score", baseline + slope[patient] * week, sigma, observed=score, dims="visit")
    return model


# block_model: a directed network with a sampled block for each node

BLOCK_RATES = np.array([[0.8, 0.1, 0.3], [0.05, 0.6, 0.05], [0.1, 0.5, 0.15]])
BLOCKS = np.repeat([0, 1, 2], [13, 10, 7])


def blocks_model():
    import pymc as pm

    sender, receiver = np.nonzero(1 - np.eye(30))
    ties = np.random.default_rng(402).binomial(1, BLOCK_RATES[BLOCKS[sender], BLOCKS[receiver]])
    with pm.Model() as model:
        pi = pm.Dirichlet("pi", np.full(3, 3.0))
        eta = pm.Beta("eta", 1, 1, shape=(3, 3))
        z = pm.Categorical("z", pi, shape=30)
        pm.Bernoulli("ties", eta[z[sender], z[receiver]], observed=ties)
    return model


def blocks_standard(x):
    every = np.array(list(permutations(range(3))))
    copies = x["eta"][:, every[:, :, None], every[:, None]]
    orders = every[((copies - BLOCK_RATES) ** 2).sum((2, 3)).argmin(1)]
    found = {"eta": permuted(x["eta"], orders, 1, 2), "pi": permuted(x["pi"], orders, 1)}
    if "z" in x:
        found["z"] = np.take_along_axis(orders.argsort(1), x["z"].astype(int), 1)
    return found


def blocks_tables(run):
    """With sampled labels, a component's table starts with its size, so columns are named."""
    table = azm.table(run.out, "pi")
    pi = read(table["pi"] if "pi" in table.columns.get_level_values(0) else table, (3,))
    standard_means(blocks_standard, {"pi": pi, "eta": means(run.out, "eta")}, run.truth)


def blocks_partition(run):
    if "partition" in run.out.children:
        found = run.out["partition"]["z"].values
        close("nodes that share a block", found[:, None] == found, BLOCKS[:, None] == BLOCKS, 0)


# two_kernels: a Gaussian process is the sum of two kernels with the same priors

kernels_standard = sorted_by("ell", "eta")


def kernels_model():
    import pymc as pm

    rng = np.random.default_rng(403)
    x = np.sort(rng.uniform(0, 10, 60))
    y = rng.normal(2.5 * np.sin(0.55 * x) + 0.6 * np.sin(4.5 * x), 0.15)
    with pm.Model() as model:
        kernels = []
        for i in (1, 2):
            ell = pm.LogNormal(f"ell{i}", 0, 1)
            eta = pm.HalfNormal(f"eta{i}", 2)
            kernels.append(eta**2 * pm.gp.cov.ExpQuad(1, ls=ell))
        sigma = pm.HalfNormal("sigma", 0.5)
        gp = pm.gp.Marginal(cov_func=kernels[0] + kernels[1])
        gp.marginal_likelihood("y", X=x[:, None], y=y, sigma=sigma)
    return model


def kernels_draws(group):
    """Variables that were made in a loop may have been stacked."""

    def pair(name):
        if name in group:
            return flat(group, name)
        return np.stack([flat(group, f"{name}{i}") for i in (1, 2)], axis=1)

    return kernels_standard({"ell": pair("ell"), "eta": pair("eta"), "sigma": flat(group, "sigma")})


def kernels_tables(run):
    def pair(name):
        if name in aligned(run.out):
            return means(run.out, name, (2,))
        return [means(run.out, f"{name}{i}") for i in (1, 2)]

    found = {"ell": pair("ell"), "eta": pair("eta"), "sigma": means(run.out, "sigma")}
    standard_means(kernels_standard, found, run.truth)


def kernels_together(run):
    found = kernels_draws(aligned(run.out))
    for name, raw in kernels_draws(run.fit["posterior"]).items():
        close(f"aligned {name} as a copy of the raw draw", found[name], raw, 1e-3)


# multinomial_mixture: shopping baskets of three kinds, with enumerated labels

BASKETS = np.array(
    [[8, 6, 1, 1, 1, 2, 0.5, 0.5], [1, 1, 7, 6, 2, 1, 1, 1], [2, 0.5, 1, 0.5, 3, 2, 6, 5]]
)
BASKETS = BASKETS / BASKETS.sum(1, keepdims=True)


def baskets_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(counts, k):
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(k)))
        concentration = numpyro.sample("concentration", dist.Gamma(2, 1))
        with numpyro.plate("kinds", k):
            profile = numpyro.sample("profile", dist.Dirichlet(concentration * jnp.ones(8)))
        with numpyro.plate("baskets", len(counts)):
            z = numpyro.sample("z", dist.Categorical(weights), infer={"enumerate": "parallel"})
            numpyro.sample("counts", dist.Multinomial(counts.sum(1), profile[z]), obs=counts)

    rng = np.random.default_rng(404)
    kind = np.repeat([0, 1, 2], [45, 30, 15])
    return model, rng.multinomial(rng.integers(8, 25, 90), BASKETS[kind]), 3


def baskets_standard(x):
    orders = orders_to(BASKETS, x["profile"])
    return x | {name: permuted(x[name], orders, 1) for name in ("profile", "weights")}


# sticky_autoregression: calm and turbulent regimes, each an AR(1), with a sticky prior

REGIMES = ("sigma", "phi", "const", "duration", "trans")


def regimes_program():
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(y, k=2, kappa=8.0):
        with numpyro.plate("regime", k):
            trans = numpyro.sample("trans", dist.Dirichlet(1 + kappa * jnp.eye(k)))
            const = numpyro.sample("const", dist.Normal(0, 1))
            phi = numpyro.sample("phi", dist.Uniform(-1, 1))
            sigma = numpyro.sample("sigma", dist.HalfNormal(2))
        numpyro.deterministic("duration", 1 / (1 - jnp.diag(trans)))
        emission = dist.Normal(const + phi * y[:-1, None], sigma).log_prob(y[1:, None])

        def forward(alpha, log_p):
            return jax.nn.logsumexp(alpha[:, None] + jnp.log(trans), axis=0) + log_p, None

        alpha, _ = jax.lax.scan(forward, emission[0] - jnp.log(k), emission[1:])
        numpyro.factor("loglik", jax.nn.logsumexp(alpha))

    rng, state, y = np.random.default_rng(405), 0, [0.0]
    for _ in range(220):
        state = state if rng.random() < (0.95, 0.9)[state] else 1 - state
        y.append(rng.normal((0.2, -0.5)[state] + (0.8, 0.1)[state] * y[-1], (0.35, 1.4)[state]))
    return model, jnp.array(y)


def regimes_standard(x):
    return sorted_by(*REGIMES[:4])(x) | {"trans": permuted(x["trans"], x["sigma"].argsort(1), 1, 2)}


CASES = [
    pymc_case(
        "responder_classes",
        responders_model,
        *symmetric(sorted_by(*RESPONDERS[:3]), RESPONDERS),
        draws=400,
    ),
    pymc_case(
        "block_model",
        blocks_model,
        standard_reference(blocks_standard, ("eta", "pi")),
        one_mode,
        blocks_tables,
        moved_together(blocks_standard, ("eta", "pi", "z")),
        blocks_partition,
    ),
    pymc_case(
        "two_kernels",
        kernels_model,
        lambda fit: mean_and_sd(kernels_draws(fit["posterior"])),
        one_mode,
        kernels_tables,
        kernels_together,
        draws=400,
    ),
    numpyro_case(
        "multinomial_mixture",
        baskets_program,
        *symmetric(baskets_standard, ("profile", "weights", "concentration")),
    ),
    numpyro_case("sticky_autoregression", regimes_program, *symmetric(regimes_standard, REGIMES)),
]
