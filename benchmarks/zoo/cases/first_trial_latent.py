"""The first blind trial: factorisations, ideal points and networks."""

import numpy as np
from case import one_mode
from scipy import special
from trials import (
    CONTINUOUS_TOLERANCE,
    heaviest_mass,
    mean_and_sd,
    moved_together,
    numpyro_case,
    orders_to,
    permuted,
    pymc_case,
    rotations_to,
    symmetric,
    tables_right,
)

# probabilistic_pca: two components, with the scores sampled

PCA_WEIGHTS = np.array(
    [[1.2, 0.1], [1.0, -0.2], [0.9, 0.3], [-0.8, 0], [0.1, 1.0], [-0.2, 0.8], [0.3, -0.7]]
)


def pca_model():
    import pymc as pm

    rng = np.random.default_rng(106)
    data = rng.normal(rng.normal(size=(40, 2)) @ PCA_WEIGHTS.T, 0.6)
    coords = {"row": range(40), "feature": list("abcdefg"), "pc": ["PC1", "PC2"]}
    with pm.Model(coords=coords) as model:
        w = pm.Normal("W", 0, 1, dims=("feature", "pc"))
        z = pm.Normal("Z", 0, 1, dims=("row", "pc"))
        noise = pm.HalfNormal("noise", 1)
        pm.Normal("X", z @ w.T, noise, observed=data - data.mean(0), dims=("row", "feature"))
    return model


def pca_standard(x):
    rotations = rotations_to(PCA_WEIGHTS, x["W"])
    return x | {name: x[name] @ rotations for name in ("W", "Z")}


# poisson_nmf: counts from three non-negative signatures, whose scale only the prior sets

SIGNATURES = np.kron(np.eye(3), [4.0, 2, 3]) + 0.1


def nmf_program():
    import numpyro
    import numpyro.distributions as dist

    def model(counts, rank):
        rows, columns = counts.shape
        w = numpyro.sample("W", dist.Gamma(1.0, 0.3).expand([rows, rank]).to_event(2))
        h = numpyro.sample("H", dist.Gamma(1.0, 1.0).expand([rank, columns]).to_event(2))
        numpyro.sample("counts", dist.Poisson(w @ h).to_event(2), obs=counts)

    rng = np.random.default_rng(107)
    return model, rng.poisson(rng.gamma(0.7, 4, (20, 3)) @ SIGNATURES), 3


def nmf_standard(x):
    """Signatures that sum to one, with their totals moved into the exposures."""
    totals = x["H"].sum(2)
    w, h = x["W"] * totals[:, None], x["H"] / totals[..., None]
    orders = orders_to(SIGNATURES / SIGNATURES.sum(1, keepdims=True), h)
    return {"H": permuted(h, orders, 1), "W": permuted(w, orders, 2)}


# ideal_points: logistic votes, where the prior of one legislator leans to the right

IDEAL_POINTS = np.r_[1.0, np.linspace(-1.8, 1.8, 23)]
ANCHOR = np.eye(24)[0]


def votes_data():
    rng = np.random.default_rng(108)
    utility = np.outer(IDEAL_POINTS, rng.normal(0, 2, 30)) - rng.normal(0, 0.6, 30)
    return (rng.logistic(utility) > 0).astype(int)


def ideal_model():
    import pymc as pm

    legislator, bill = np.indices((24, 30)).reshape(2, -1)
    coords = {"legislator": [f"L{i}" for i in range(24)], "bill": range(30)}
    with pm.Model(coords=coords) as model:
        legislator, bill = pm.Data("legislator_idx", legislator), pm.Data("bill_idx", bill)
        ideology = pm.Normal("ideology", ANCHOR, 1, dims="legislator")
        polarity = pm.Normal("polarity", 0, 2, dims="bill")
        threshold = pm.Normal("threshold", 0, 1, dims="bill")
        utility = polarity[bill] * ideology[legislator] - threshold[bill]
        pm.Bernoulli("vote", logit_p=utility, observed=votes_data().ravel())
    return model


def ideal_reference(fit):
    """Metropolis within Gibbs, with a choice of the sign by the prior in each sweep."""
    rng, side = np.random.default_rng(0), 2 * votes_data() - 1
    ideology, polarity, threshold, draws = IDEAL_POINTS, np.zeros(30), np.zeros(30), []

    def terms(ideology, polarity, threshold):
        return special.log_expit(side * (np.outer(ideology, polarity) - threshold))

    def update(old, step, log_density):
        new = rng.normal(old, step)
        return np.where(
            np.log(rng.random(len(old))) < log_density(new) - log_density(old), new, old
        )

    def of_ideology(x):
        return terms(x, polarity, threshold).sum(1) - (x - ANCHOR) ** 2 / 2

    def of_polarity(x):
        return terms(ideology, x, threshold).sum(0) - x**2 / 8

    def of_threshold(x):
        return terms(ideology, polarity, x).sum(0) - x**2 / 2

    for _ in range(61_000):
        ideology = update(ideology, 0.7, of_ideology)
        polarity = update(polarity, 1.6, of_polarity)
        threshold = update(threshold, 1.2, of_threshold)
        if rng.random() < special.expit(-2 * ANCHOR @ ideology):
            ideology, polarity = -ideology, -polarity
        draws.append({"ideology": ideology, "polarity": polarity, "threshold": threshold})
    draws = {name: np.array([draw[name] for draw in draws[1000:]]) for name in draws[0]}
    heavier = draws["ideology"] @ IDEAL_POINTS > 0
    return mean_and_sd({name: x[heavier] for name, x in draws.items()}) | {"mass": heavier.mean()}


def ideal_standard(x):
    signs = np.sign(x["ideology"] @ IDEAL_POINTS)[:, None]
    return x | {name: signs * x[name] for name in ("ideology", "polarity")}


# latent_space: ties fall off with the distance between two positions in the plane


def friends_data():
    rng = np.random.default_rng(109)
    positions = rng.normal(0, 1.5, (30, 2))
    i, j = np.triu_indices(30, 1)
    distance = np.linalg.norm(positions[i] - positions[j], axis=1)
    return positions, i, j, rng.poisson(np.exp(2.5 - distance))


def friends_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(i, j, contacts):
        baseline = numpyro.sample("baseline", dist.Normal(0, 3))
        spread = numpyro.sample("spread", dist.HalfNormal(2))
        with numpyro.plate("node", 30):
            z = numpyro.sample("z", dist.Normal(0, spread).expand([2]).to_event(1))
        distance = jnp.linalg.norm(z[i] - z[j], axis=-1)
        with numpyro.plate("pair", len(i)):
            numpyro.sample("contacts", dist.Poisson(jnp.exp(baseline - distance)), obs=contacts)

    return model, *friends_data()[1:]


def friends_standard(x):
    centred = x["z"] - x["z"].mean(1, keepdims=True)
    return x | {"z": centred @ rotations_to(friends_data()[0], centred)}


# mixed_blocks: a directed block model with mixed memberships

BLOCKS = np.repeat(np.arange(3), [14, 10, 8])


def blocks_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(adjacency):
        n = len(adjacency)
        rates = numpyro.sample("B", dist.Beta(1, 1).expand([3, 3]).to_event(2))
        with numpyro.plate("nodes", n):
            membership = numpyro.sample("membership", dist.Dirichlet(jnp.full(3, 0.5)))
        edges = dist.Bernoulli(membership @ rates @ membership.T).mask(~jnp.eye(n, dtype=bool))
        numpyro.sample("edges", edges.to_event(2), obs=adjacency)

    rng = np.random.default_rng(110)
    rates = np.array([[0.8, 0.3, 0.05], [0.05, 0.7, 0.1], [0.1, 0.05, 0.9]])
    return model, rng.binomial(1, rates[np.ix_(BLOCKS, BLOCKS)] * (1 - np.eye(32)))


def blocks_standard(x):
    orders = orders_to(np.eye(3)[BLOCKS].T, x["membership"].swapaxes(1, 2))
    return {"B": permuted(x["B"], orders, 1, 2), "membership": permuted(x["membership"], orders, 2)}


CASES = [
    pymc_case(
        "probabilistic_pca",
        pca_model,
        *symmetric(pca_standard, ("W", "Z", "noise"), CONTINUOUS_TOLERANCE),
        draws=300,
    ),
    numpyro_case(
        "poisson_nmf",
        nmf_program,
        *symmetric(nmf_standard, ("W", "H"), CONTINUOUS_TOLERANCE),
        draws=400,
    ),
    pymc_case(
        "ideal_points",
        ideal_model,
        ideal_reference,
        one_mode,
        heaviest_mass,
        tables_right(dict, ("ideology", "polarity", "threshold")),
        moved_together(ideal_standard, ("ideology", "polarity", "threshold")),
        draws=300,
    ),
    numpyro_case(
        "latent_space",
        friends_program,
        *symmetric(friends_standard, ("z", "baseline", "spread"), CONTINUOUS_TOLERANCE),
    ),
    numpyro_case(
        "mixed_blocks",
        blocks_program,
        *symmetric(blocks_standard, ("B", "membership")),
        draws=300,
        dims={"B": ["sender_block", "receiver_block"], "membership": ["node", "block"]},
    ),
]
