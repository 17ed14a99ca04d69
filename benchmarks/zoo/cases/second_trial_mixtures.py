"""The second blind trial: mixtures, latent classes and hidden states.

The stored fits are from `sample(1)`.
"""

import numpy as np
from case import aligned, close, flat, means, one_mode, read
from scipy import special, stats
from trials import (
    draws_of,
    mean_and_sd,
    moved_together,
    numpyro_case,
    orders_to,
    permuted,
    pymc_case,
    sorted_by,
    standard_means_right,
    standard_reference,
    stuck_chains_have_no_mass,
    symmetric,
    tables_right,
    without_stuck_chains,
)

import arviz_multimodal as azm

# sampled_labels: three normal components, with a Categorical label for each fish


def fish_model():
    import pymc as pm

    rng = np.random.default_rng(201)
    length = rng.normal(np.repeat([-3.0, 0, 3.5], [28, 20, 12]), 0.6)
    with pm.Model(coords={"cohort": range(3), "fish": range(60)}) as model:
        p = pm.Dirichlet("p", np.full(3, 2.0), dims="cohort")
        centre = pm.Normal("centre", 0, 4, dims="cohort")
        sd = pm.HalfNormal("sd", 1)
        category = pm.Categorical("category", p, dims="fish")
        pm.Normal("length", centre[category], sd, observed=length, dims="fish")
    return model


fish_standard = sorted_by("centre", "p")


def fish_tables(run):
    """With sampled labels, a component's table starts with its size, so columns are named."""
    found = {name: read(azm.table(run.out, name)[name], (3,)) for name in ("centre", "p")}
    standard_means_right(fish_standard, found | {"sd": means(run.out, "sd")}, run.truth)


def fish_labels(run):
    """Each label must point to the same centre before and after."""

    def centres(group):
        return np.take_along_axis(flat(group, "centre"), flat(group, "category").astype(int), 1)

    found = centres(aligned(run.out, "centre", "category"))
    close("each fish's centre", found, centres(run.fit["posterior"]), 1e-3)


# beta_weight: two success rates, with a Beta weight and enumerated Bernoulli labels


def quiz_program():
    import numpyro
    import numpyro.distributions as dist

    def model(correct):
        weight = numpyro.sample("weight", dist.Beta(2, 2))
        with numpyro.plate("group", 2):
            rate = numpyro.sample("rate", dist.Beta(1, 1))
        with numpyro.plate("student", len(correct)):
            z = numpyro.sample("z", dist.Bernoulli(weight), infer={"enumerate": "parallel"})
            numpyro.sample("correct", dist.Binomial(20, rate[z]), obs=correct)

    rng = np.random.default_rng(202)
    return model, rng.binomial(20, np.where(rng.random(120) < 0.3, 0.8, 0.45))


def quiz_standard(x):
    """The weight is the share of the second group, which is made the stronger."""
    swap = x["rate"][:, 0] > x["rate"][:, 1]
    return {"rate": np.sort(x["rate"]), "weight": np.where(swap, 1 - x["weight"], x["weight"])}


def quiz_reference(fit):
    """Draws from a grid over the weight and both rates."""
    rng, grid = np.random.default_rng(0), np.linspace(0.0025, 0.9975, 200)
    weight, low, high = np.meshgrid(grid, grid[60:120], grid[130:190], indexing="ij", sparse=True)
    log_p = stats.beta.logpdf(weight, 2, 2)
    for k, n in zip(*np.unique(quiz_program()[1], return_counts=True), strict=True):
        chance = (1 - weight) * stats.binom.pmf(k, 20, low) + weight * stats.binom.pmf(k, 20, high)
        log_p = log_p + n * np.log(chance)
    p = special.softmax(log_p)
    i, j, k = np.unravel_index(rng.choice(p.size, 200_000, p=p.ravel()), p.shape)
    return mean_and_sd({"weight": grid[i], "rate": np.c_[grid[60 + j], grid[130 + k]]})


def quiz_tables(run):
    by_group = len(azm.table(run.out, "weight")) == 2
    weight = means(run.out, "weight", (2,))[1] if by_group else means(run.out, "weight")
    found = {"rate": means(run.out, "rate"), "weight": weight}
    standard_means_right(quiz_standard, found, run.truth)


# growth_mixture: three trajectories, with membership logits on a covariate and a last class of zero

GROWTH = ("start", "growth", "sigma", "gamma")


def growth_model():
    import pymc as pm
    import pytensor.tensor as pt

    rng, wave = np.random.default_rng(203), np.arange(5.0)
    design = np.c_[np.ones(120), rng.normal(size=120)]
    member = (design @ [[0.6, 0.2, 0], [-0.8, 0.7, 0]] + rng.gumbel(size=(120, 3))).argmax(1)
    start, growth = np.array([[0.0, 0.0], [0.3, 0.7], [2.5, -0.4]])[member].T
    y = rng.normal(start[:, None] + growth[:, None] * wave, 0.7)
    coords = {"class": [1, 2, 3], "contrast": [1, 2], "covariate": ["const", "risk"]}
    with pm.Model(coords=coords) as model:
        start = pm.Normal("start", 1, 2, dims="class")
        growth = pm.Normal("growth", 0, 1, dims="class")
        sigma = pm.HalfNormal("sigma", 1)
        gamma = pm.Normal("gamma", 0, 2.5, dims=("covariate", "contrast"))
        logits = pt.concatenate([design @ gamma, pt.zeros((120, 1))], axis=1)
        path = pm.Normal.dist(start[:, None] + growth[:, None] * wave, sigma)
        terms = pt.special.log_softmax(logits, axis=1) + pm.logp(path, y[:, None]).sum(-1)
        pm.Potential("likelihood", pm.math.logsumexp(terms, axis=1).sum())
    return model


def growth_standard(x):
    """The wide prior on the logits barely tells the orders apart, so that all are pooled."""
    gamma = np.pad(x["gamma"], [(0, 0), (0, 0), (0, 3 - x["gamma"].shape[2])])
    gamma = permuted(gamma, x["growth"].argsort(1), 2)
    return sorted_by("growth", "start")(x) | {"gamma": gamma[..., :2] - gamma[..., 2:]}


def growth_tables(run):
    found = {name: means(run.out, name) for name in GROWTH[:3]}
    n_means = azm.table(run.out, "gamma").xs("mean", axis=1, level=-1).size
    found["gamma"] = means(run.out, "gamma", (2, 3) if n_means == 6 else None)
    standard_means_right(growth_standard, found, run.truth)


# grouped_mixture: three cell types in five samples, each with its own shares and shifted means

CELLS = ("mu", "sigma", "tau", "shares", "offset", "local_mu")


def cells_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(sample, marker):
        with numpyro.plate("type", 3):
            mu = numpyro.sample("mu", dist.Normal(0, 3))
            sigma = numpyro.sample("sigma", dist.LogNormal(-0.5, 0.4))
        tau = numpyro.sample("tau", dist.HalfNormal(0.3))
        with numpyro.plate("sample", 5):
            shares = numpyro.sample("shares", dist.Dirichlet(jnp.full(3, 2.0)))
            offset = numpyro.sample("offset", dist.Normal(0, 1).expand([3]).to_event(1))
        local_mu = numpyro.deterministic("local_mu", mu + tau * offset)
        with numpyro.plate("cell", len(marker)):
            types = dist.Normal(local_mu[sample], sigma)
            mixture = dist.MixtureSameFamily(dist.Categorical(shares[sample]), types)
            numpyro.sample("marker", mixture, obs=marker)

    rng, sample = np.random.default_rng(204), np.repeat(np.arange(5), 40)
    log_shares = np.log(rng.dirichlet([4, 3, 2], 5))
    kind = (log_shares[sample] + rng.gumbel(size=(200, 3))).argmax(1)
    local_mu = rng.normal([-3, 0, 3], 0.3, (5, 3))
    return model, sample, rng.normal(local_mu[sample, kind], np.array([0.5, 0.4, 0.7])[kind])


def cells_standard(x):
    orders = x["mu"].argsort(1)
    by_sample = {name: permuted(x[name], orders, 2) for name in ("shares", "offset", "local_mu")}
    return sorted_by("mu", "sigma")(x) | by_sample


def cells_reference(fit):
    """A chain can mismatch the types between samples. The density has mu and tau integrated out."""
    x, (_, sample, marker) = draws_of(fit["posterior"], CELLS), cells_program()
    terms = stats.norm.logpdf(marker[:, None], x["local_mu"][:, sample], x["sigma"][:, None])
    log_likelihood = special.logsumexp(terms + np.log(x["shares"][:, sample]), 2).sum(1)
    by_type = x["local_mu"].swapaxes(1, 2)
    by_tau = [
        stats.multivariate_normal(cov=9 + tau**2 * np.eye(5)).logpdf(by_type).sum(1)
        + stats.halfnorm.logpdf(tau, scale=0.3)
        for tau in np.linspace(0.02, 2, 100)
    ]
    return without_stuck_chains(cells_standard(x), log_likelihood + special.logsumexp(by_tau, 0))


# von_mises_mixture: two prevailing winds, of which one blows from near the cut at pi

WINDS = np.array([3.1, -0.9])


def winds_model():
    import pymc as pm

    rng = np.random.default_rng(205)
    direction = np.r_[rng.vonmises(WINDS[0], 4, 110), rng.vonmises(WINDS[1], 8, 70)]
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.ones(2))
        mu = pm.VonMises("mu", 0, 0.01, shape=2)
        kappa = pm.Gamma("kappa", 2, 0.3, shape=2)
        pm.Mixture("direction", w, pm.VonMises.dist(mu, kappa), observed=direction)
    return model


def winds_standard(x):
    orders = (-np.cos(x["mu"] - WINDS[0])).argsort(1)
    x = {name: permuted(values, orders, 1) for name, values in x.items()}
    return x | {"mu": WINDS + np.angle(np.exp(1j * (x["mu"] - WINDS)))}


# categorical_hmm: three states emit six symbols, in twelve sequences

EMISSIONS = np.kron(np.eye(3), [0.55, 0.33]) + 0.02


def symbols_program():
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(sequences):
        initial = numpyro.sample("initial", dist.Dirichlet(jnp.ones(3)))
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones((3, 3))).to_event(1))
        emission = numpyro.sample("emission", dist.Dirichlet(jnp.ones((3, 6))).to_event(1))

        def forward(predicted, symbols):
            joint = predicted * emission.T[symbols]
            total = joint.sum(-1, keepdims=True)
            return (joint / total) @ transition, jnp.log(total)

        _, terms = jax.lax.scan(forward, jnp.tile(initial, (len(sequences), 1)), sequences.T)
        numpyro.factor("sequences", terms.sum())

    rng = np.random.default_rng(206)
    transition = np.array([[0.85, 0.1, 0.05], [0.05, 0.8, 0.15], [0.2, 0.05, 0.75]])
    states = [rng.choice(3, 12, p=[0.6, 0.3, 0.1])]
    for _ in range(34):
        states.append(rng.multinomial(1, transition[states[-1]]).argmax(-1))
    return model, rng.multinomial(1, EMISSIONS[np.array(states).T]).argmax(-1)


def symbols_standard(x):
    orders = orders_to(EMISSIONS, x["emission"])
    rows = {name: permuted(x[name], orders, 1) for name in ("initial", "emission")}
    return rows | {"transition": permuted(x["transition"], orders, 1, 2)}


# stuck_mixture: four clusters in the plane, of which some chains merge two and split another

BLOBS = np.array([[-4.0, -3], [-4, 0.5], [4, -1], [2, 5]])
BLOB_NAMES = ("locs", "weights", "scale")


def blobs_data():
    return np.random.default_rng(207).normal(np.repeat(BLOBS, [35, 25, 60, 30], axis=0), 0.6)


def blobs_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(points, k):
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.full(k, 5.0)))
        locs = numpyro.sample("locs", dist.Normal(0, 5).expand([k, 2]).to_event(2))
        scale = numpyro.sample("scale", dist.HalfNormal(1))
        clusters = dist.Normal(locs, scale).to_event(1)
        mixture = dist.MixtureSameFamily(dist.Categorical(weights), clusters)
        numpyro.sample("points", mixture, obs=points)

    return model, blobs_data(), 4


def blobs_standard(x):
    orders = orders_to(BLOBS, x["locs"])
    return x | {name: permuted(x[name], orders, 1) for name in ("locs", "weights")}


def blobs_reference(fit):
    x = draws_of(fit["posterior"], BLOB_NAMES)
    scale = x["scale"][:, None, None, None]
    terms = stats.norm.logpdf(blobs_data()[:, None], x["locs"][:, None], scale).sum(-1)
    log_likelihood = special.logsumexp(terms + np.log(x["weights"])[:, None], 2).sum(1)
    return without_stuck_chains(blobs_standard(x), log_likelihood)


CASES = [
    pymc_case(
        "sampled_labels",
        fish_model,
        standard_reference(fish_standard, ("centre", "p", "sd")),
        one_mode,
        fish_tables,
        moved_together(fish_standard, ("centre", "p", "sd")),
        fish_labels,
        draws=400,
    ),
    numpyro_case(
        "beta_weight",
        quiz_program,
        quiz_reference,
        one_mode,
        quiz_tables,
        moved_together(quiz_standard, ("rate", "weight")),
    ),
    pymc_case(
        "growth_mixture",
        growth_model,
        standard_reference(growth_standard, GROWTH),
        one_mode,
        growth_tables,
        moved_together(growth_standard, GROWTH),
        draws=400,
    ),
    numpyro_case(
        "grouped_mixture",
        cells_program,
        cells_reference,
        stuck_chains_have_no_mass,
        tables_right(cells_standard, CELLS),
        moved_together(cells_standard, CELLS),
        draws=400,
    ),
    pymc_case("von_mises_mixture", winds_model, *symmetric(winds_standard, ("mu", "kappa", "w"))),
    numpyro_case(
        "categorical_hmm",
        symbols_program,
        *symmetric(symbols_standard, ("emission", "transition", "initial")),
        draws=400,
    ),
    numpyro_case(
        "stuck_mixture",
        blobs_program,
        blobs_reference,
        stuck_chains_have_no_mass,
        tables_right(blobs_standard, BLOB_NAMES),
    ),
]
