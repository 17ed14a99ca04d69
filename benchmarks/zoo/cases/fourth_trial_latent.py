"""The fourth blind trial: low-rank terms, maps, indices, and a regression that has one mode.

The stored fits are from `sample(1)`, but that of `latent_mediator` is from `sample(2)`.
"""

import numpy as np
from case import aligned, close
from trials import (
    by_invariant,
    draws_of,
    numpyro_case,
    permuted,
    pymc_case,
    rotations_to,
    symmetric,
    unimodal,
    without_column,
)

# reduced_rank: five outcomes depend on six predictors through a coefficient matrix of rank two

INPUT_WEIGHTS = np.array([[1, 0], [0.8, 0.3], [-0.6, 0.2], [0, 0.9], [0.2, -0.7], [0, 0]])
OUTPUT_WEIGHTS = np.array([[1, 0.7, 0, -0.5, 0.4], [0, 0.4, 1, 0.6, -0.8]])


def outcomes_model():
    import pymc as pm

    rng = np.random.default_rng(406)
    x = rng.normal(size=(80, 6))
    y = rng.normal(x @ INPUT_WEIGHTS @ OUTPUT_WEIGHTS, 0.8)
    coords = {"predictor": list("abcdef"), "rank": [1, 2], "outcome": [f"y{i}" for i in range(5)]}
    with pm.Model(coords=coords) as model:
        x = pm.Data("X", x)
        a = pm.Normal("A", 0, 1, dims=("predictor", "rank"))
        b = pm.Normal("B", 0, 1, dims=("rank", "outcome"))
        coef = pm.Deterministic("coef", a @ b, dims=("predictor", "outcome"))
        sigma = pm.HalfNormal("sigma", 1, dims="outcome")
        pm.Normal("Y", x @ coef, sigma, observed=y)
    return model


def outcomes_standard(x):
    rotations = rotations_to(INPUT_WEIGHTS, x["A"])
    return {"A": x["A"] @ rotations, "B": rotations.swapaxes(1, 2) @ x["B"]}


# latent_mediator: a treatment acts through a trait that three items measure, of either sign

MEDIATION = ("a", "b", "loading", "trait_raw", "direct", "indirect", "total", "sigma_y")


def mediation_model():
    import pymc as pm

    rng = np.random.default_rng(407)
    treated = np.tile([0.0, 1], 30)
    trait = rng.normal(1.0 * treated)
    items = rng.normal(trait[:, None] * [0.9, 0.7, -0.8], 0.6)
    outcome = rng.normal(0.3 * treated + 0.6 * trait, 0.7)
    with pm.Model() as model:
        a = pm.Normal("a", 0, 1)
        b = pm.Normal("b", 0, 1)
        direct = pm.Normal("direct", 0, 1)
        loading = pm.Normal("loading", 0, 1, shape=3)
        trait = a * treated + pm.Normal("trait_raw", shape=60)
        sigma_item = pm.Gamma("sigma_item", 6, 10, shape=3)
        pm.Normal("items", trait[:, None] * loading, sigma_item, observed=items)
        sigma_y = pm.HalfNormal("sigma_y", 1)
        pm.Normal("outcome", direct * treated + b * trait, sigma_y, observed=outcome)
        indirect = pm.Deterministic("indirect", a * b)
        pm.Deterministic("total", direct + indirect)
    return model


def mediation_standard(x):
    sign = np.sign(x["loading"][:, 0])
    return x | {name: (x[name].T * sign).T for name in MEDIATION[:4]}


# eigenmodel: weighted ties are U diag(lam) U', with one eigenvalue of each sign

TRAITS = np.random.default_rng(408).normal(size=(18, 2))
PAIRS = np.triu_indices(18, 1)


def eigen_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(i, j, ties, n_nodes, rank):
        intercept = numpyro.sample("intercept", dist.Normal(0, 2))
        lam = numpyro.sample("lam", dist.Normal(0, 2).expand([rank]))
        u = numpyro.sample("U", dist.Normal(0, 1).expand([n_nodes, rank]))
        sigma = numpyro.sample("sigma", dist.HalfNormal(1))
        with numpyro.plate("dyad", len(ties)):
            mean = intercept + jnp.sum(u[i] * lam * u[j], axis=-1)
            numpyro.sample("ties", dist.Normal(mean, sigma), obs=ties)

    signal = eigen_products({"U": TRAITS[None], "lam": np.array([[-0.9, 1.4]])})[0]
    return model, *PAIRS, np.random.default_rng(409).normal(0.5 + signal, 0.8), 18, 2


def eigen_products(x):
    return (x["U"][:, PAIRS[0]] * x["lam"][:, None] * x["U"][:, PAIRS[1]]).sum(2)


def eigen_standard(x):
    u = permuted(x["U"], x["lam"].argsort(1), 2)
    return {"lam": np.sort(x["lam"]), "U": u * np.sign((u * TRAITS).sum(1, keepdims=True))}


# perceptual_map: multidimensional scaling of twelve brands, from two raters with their own scales

BRANDS = np.random.default_rng(410).normal(size=(12, 2)) * [1.3, 0.8]
RATED = np.triu_indices(12, 1)


def map_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(first, second, ratings):
        spread = numpyro.sample("spread", dist.LogNormal(0, 0.5))
        with numpyro.plate("brand", 12, dim=-2), numpyro.plate("axis", 2, dim=-1):
            raw = numpyro.sample("raw", dist.Normal(0, 1))
        coordinates = numpyro.deterministic("coordinates", spread * raw)
        distance = jnp.sqrt(((coordinates[first] - coordinates[second]) ** 2).sum(-1) + 1e-8)
        noise = numpyro.sample("noise", dist.HalfNormal(0.5).expand([2, 1]))
        numpyro.sample("ratings", dist.TruncatedNormal(distance, noise, low=0), obs=ratings)

    distance = map_distances({"coordinates": BRANDS[None]})
    return model, *RATED, np.abs(np.random.default_rng(411).normal(distance, [[0.3], [0.5]]))


def map_distances(x):
    return np.linalg.norm(x["coordinates"][:, RATED[0]] - x["coordinates"][:, RATED[1]], axis=2)


def map_standard(x):
    centred = x["coordinates"] - x["coordinates"].mean(1, keepdims=True)
    return {"coordinates": centred @ rotations_to(BRANDS, centred)}


def map_raw_follows(run):
    """If the raw coordinates are among the aligned draws, they must make the same map."""
    x = aligned(run.out, "coordinates", "spread")
    if "raw" in x:
        x = draws_of(x, ("coordinates", "spread", "raw"))
        apart = x["spread"][:, None, None] * x["raw"] - x["coordinates"]
        close("spread * raw, up to a shift", apart, apart.mean(1, keepdims=True), 1e-3)


# single_index: a cubic of one direction in four covariates, whose odd terms flip with it

DIRECTION = np.array([0.7, -0.5, 0.5, 0.1])
INDEX = ("v", "direction", "coef", "sigma")


def index_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(x, y):
        v = numpyro.sample("v", dist.Normal(jnp.zeros(x.shape[1]), 1))
        direction = numpyro.deterministic("direction", v / jnp.linalg.norm(v))
        coef = numpyro.sample("coef", dist.Normal(jnp.zeros(4), 1))
        sigma = numpyro.sample("sigma", dist.Exponential(1))
        numpyro.sample("y", dist.Normal(jnp.polyval(coef, x @ direction), sigma), obs=y)

    rng = np.random.default_rng(412)
    x = rng.normal(size=(100, 4))
    return model, x, rng.normal(np.polyval([-0.15, 0.5, 1.2, 0.3], x @ DIRECTION), 0.7)


def index_standard(x):
    sign = np.sign(x["direction"] @ DIRECTION)[:, None]
    flipped = {name: sign * x[name] for name in ("v", "direction")}
    return x | flipped | {"coef": x["coef"] * sign ** [3, 2, 1, 0]}


# crossed_counts: sites and years cross, and a covariate has gaps; nothing may change


def birds_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(site, year, cover, count):
        gaps = np.flatnonzero(np.isnan(cover))
        imputed = numpyro.sample("cover_imputed", dist.Normal(0, 1).expand([len(gaps)]))
        cover = jnp.asarray(cover).at[gaps].set(imputed)
        log_mean = numpyro.sample("intercept", dist.Normal(1, 2))
        log_mean += numpyro.sample("b_cover", dist.Normal(0, 1)) * cover
        for name, index in {"site": site, "year": year}.items():
            sd = numpyro.sample(f"sd_{name}", dist.HalfNormal(1))
            with numpyro.plate(name, index.max() + 1):
                z = numpyro.sample(f"z_{name}", dist.Normal(0, 1))
                log_mean += numpyro.deterministic(f"effect_{name}", sd * z)[index]
        phi = numpyro.sample("phi", dist.Gamma(2, 0.2))
        numpyro.sample("count", dist.NegativeBinomial2(jnp.exp(log_mean), phi), obs=count)

    rng = np.random.default_rng(413)
    site, year = np.indices((12, 8)).reshape(2, -1)
    cover = rng.normal(size=96)
    effects = rng.normal(0, 0.6, 12)[site] + rng.normal(0, 0.2, 8)[year]
    count = rng.poisson(np.exp(1.8 + 0.4 * cover + effects) * rng.gamma(8, 1 / 8, 96))
    cover[rng.choice(96, 6, replace=False)] = np.nan
    return model, site, year, cover, count


CASES = [
    pymc_case(
        "reduced_rank",
        outcomes_model,
        *by_invariant(lambda x: x["A"] @ x["B"], outcomes_standard, ("A", "B"), ("coef", "sigma")),
        draws=300,
    ),
    pymc_case(
        "latent_mediator", mediation_model, *symmetric(mediation_standard, MEDIATION), draws=300
    ),
    numpyro_case(
        "eigenmodel",
        eigen_program,
        *by_invariant(eigen_products, eigen_standard, ("U", "lam"), ("intercept", "sigma")),
        without_column("communality"),  # which would ignore the eigenvalues
    ),
    numpyro_case(
        "perceptual_map",
        map_program,
        *by_invariant(map_distances, map_standard, ("coordinates",), ("spread", "noise")),
        map_raw_follows,
    ),
    numpyro_case("single_index", index_program, *symmetric(index_standard, INDEX)),
    numpyro_case(
        "crossed_counts",
        birds_program,
        *unimodal("intercept", "b_cover", "effect_site", "effect_year", "sd_year", "cover_imputed"),
    ),
]
