"""The second blind trial: ratings, a tensor, a dynamic factor and spectral peaks."""

import numpy as np
from case import aligned, close, flat, match, means, one_mode
from scipy import stats
from trials import (
    CONTINUOUS_TOLERANCE,
    close_in_sd,
    draws_of,
    mean_and_sd,
    moved_together,
    numpyro_case,
    permuted,
    pymc_case,
    rotations_to,
    sorted_by,
    standard_means_right,
    standard_reference,
    stuck_chains_have_no_mass,
    symmetric,
    without_column,
    without_stuck_chains,
)

# long_ratings: a factorisation of rank two with item biases, from a row for each rating

GENRES = np.random.default_rng(208).normal(size=(10, 2))
RATINGS = ("U", "V", "item_bias", "sigma")


def ratings_model():
    import pymc as pm

    rng = np.random.default_rng(209)
    user, item = np.nonzero(rng.random((20, 10)) < 0.75)
    score = 3 + rng.normal(0, 0.4, 10) + rng.normal(0, 0.8, (20, 2)) @ GENRES.T
    coords = {"user": range(20), "item": range(10), "latent": range(2), "obs_id": range(len(user))}
    with pm.Model(coords=coords) as model:
        user_idx = pm.Data("user_idx", user, dims="obs_id")
        item_idx = pm.Data("item_idx", item, dims="obs_id")
        u = pm.Normal("U", 0, 1, dims=("user", "latent"))
        v = pm.Normal("V", 0, 1, dims=("item", "latent"))
        bias = pm.Normal("item_bias", 0, 0.5, dims="item")
        sigma = pm.HalfNormal("sigma", 1)
        mean = 3 + bias[item_idx] + (u[user_idx] * v[item_idx]).sum(-1)
        pm.Normal("rating", mean, sigma, observed=rng.normal(score[user, item], 0.5), dims="obs_id")
    return model


def ratings_standard(x):
    """What stays the same under any invertible map of the latent space."""
    return {name: x[name] for name in RATINGS[2:]} | {"affinity": x["U"] @ x["V"].swapaxes(1, 2)}


def ratings_reference(fit):
    """The affinities that the factors' means imply, once every draw is rotated to one frame."""
    x = draws_of(fit["posterior"], RATINGS)
    rotations = rotations_to(GENRES, x["V"])
    u, v = ((x[name] @ rotations).mean(0) for name in "UV")
    return mean_and_sd(ratings_standard(x)) | {"affinity": u @ v.T}


def invariant_tables(standard, names):
    def check(run):
        found = standard({name: means(run.out, name)[None] for name in names})
        found = {name: x[0] for name, x in found.items()}
        close_in_sd("means", found, run.truth, CONTINUOUS_TOLERANCE)

    return check


# cp_tensor: subjects by channels by times, as the sum of two outer products

FACTORS = ("subject", "channel", "time")
PROFILES = [np.random.default_rng(210 + n).normal(size=(n, 2)) for n in (7, 6, 5)]


def tensor_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(tensor, rank):
        factors = [
            numpyro.sample(name, dist.Normal(0, 1).expand([size, rank]).to_event(2))
            for name, size in zip(FACTORS, tensor.shape, strict=True)
        ]
        noise = numpyro.sample("noise", dist.HalfNormal(1))
        mean = jnp.einsum("ir,jr,kr->ijk", *factors)
        numpyro.sample("tensor", dist.Normal(mean, noise).to_event(3), obs=tensor)

    return model, np.random.default_rng(210).normal(np.einsum("ir,jr,kr->ijk", *PROFILES), 0.5), 2


def rank_one_terms(x):
    """Each component's outer product, in the simulated order, and that order."""
    terms = np.einsum("dir,djr,dkr->drijk", *(x[name] for name in FACTORS))
    simulated = np.einsum("ir,jr,kr->rijk", *PROFILES)
    orders = np.array([match(draw, simulated)[0] for draw in terms])
    return permuted(terms, orders, 1), orders


def tensor_terms(x):
    return {"terms": rank_one_terms(x)[0]}


def tensor_standard(x):
    """Columns of length one. The first two factors' signs are moved into the third."""
    orders = rank_one_terms(x)[1]
    a, b, c = (
        permuted(x[name] / np.linalg.norm(x[name], axis=1, keepdims=True), orders, 2)
        for name in FACTORS
    )
    sign_a = np.sign((a * PROFILES[0]).sum(1, keepdims=True))
    sign_b = np.sign((b * PROFILES[1]).sum(1, keepdims=True))
    return x | dict(zip(FACTORS, (a * sign_a, b * sign_b, c * sign_a * sign_b), strict=True))


def tensor_sizes(run):
    """A mean of columns whose signs differ would keep its direction, but lose its length."""
    draws = aligned(run.out, *FACTORS)
    for name in FACTORS:
        x = flat(draws, name)
        ratio = np.linalg.norm(means(run.out, name), axis=0) / np.linalg.norm(x, axis=1).mean(0)
        close(f"the length of the mean of {name} over the mean length", ratio, 1, 0.1)


# dynamic_factor: five indicators with gaps load on one autoregressive factor

CYCLE_LOADINGS = np.array([0.9, 0.7, -0.8, 0.5, -0.3])


def cycle_model():
    import pymc as pm

    rng, cycle = np.random.default_rng(211), [1.0]
    for _ in range(35):
        cycle.append(rng.normal(0.7 * cycle[-1]))
    panel = rng.normal(np.outer(cycle, CYCLE_LOADINGS), 0.6)
    panel[-2:, :2] = panel[10, 3] = np.nan
    coords = {"quarter": range(36), "series": ["gdp", "sales", "jobless", "prices", "spread"]}
    with pm.Model(coords=coords) as model:
        rho = pm.Uniform("rho", -1, 1)
        start = pm.Normal.dist(0, 1.5)
        factor = pm.AR("factor", rho, sigma=1, init_dist=start, ar_order=1, dims="quarter")
        loading = pm.Normal("loading", 0, 1, dims="series")
        sigma = pm.Gamma("sigma", 4, 6, dims="series")
        mean = factor[:, None] * loading
        pm.Normal("panel", mean, sigma, observed=panel, dims=("quarter", "series"))
    return model


def cycle_standard(x):
    signs = np.sign(x["loading"] @ CYCLE_LOADINGS)[:, None]
    return x | {name: signs * x[name] for name in ("loading", "factor")}


# spectral_peaks: three Lorentzian lines that are made in a loop, on a flat background

PEAK_NAMES = ("center", "height", "width", "area")
SPECTRUM = (*PEAK_NAMES, "background", "noise")


def line(x, center, height, width):
    return height / (1 + ((x - center) / width) ** 2)


def spectrum_program():
    import numpyro
    import numpyro.distributions as dist

    def model(x, intensity, n_peaks):
        signal = numpyro.sample("background", dist.Normal(0, 1))
        for i in range(n_peaks):
            center = numpyro.sample(f"center_{i}", dist.Uniform(0, 10))
            height = numpyro.sample(f"height_{i}", dist.LogNormal(0.7, 0.5))
            width = numpyro.sample(f"width_{i}", dist.LogNormal(-0.5, 0.4))
            numpyro.deterministic(f"area_{i}", np.pi * height * width)
            signal = signal + line(x, center, height, width)
        noise = numpyro.sample("noise", dist.HalfNormal(0.5))
        numpyro.sample("intensity", dist.Normal(signal, noise), obs=intensity)

    x = np.linspace(0, 10, 120)
    signal = 0.3 + line(x, 3, 2, 0.5) + line(x, 4.8, 3, 0.7) + line(x, 7, 1.5, 0.6)
    return model, x, np.random.default_rng(212).normal(signal, 0.2), 3


def stacked(values):
    """The peaks as vectors, whether or not they are already."""
    return values | {
        name: np.stack([values[f"{name}_{i}"] for i in range(3)], axis=-1)
        for name in PEAK_NAMES
        if name not in values
    }


def spectrum_standard(x):
    x = sorted_by(*PEAK_NAMES)(stacked(x))
    return {name: x[name] for name in SPECTRUM}


def standard_spectra(group):
    return spectrum_standard(draws_of(group, group.data_vars))


def spectrum_reference(fit):
    x, (_, position, intensity, _) = standard_spectra(fit["posterior"]), spectrum_program()
    lines = line(position, *(x[name][..., None] for name in PEAK_NAMES[:3]))
    signal = x["background"][:, None] + lines.sum(1)
    return without_stuck_chains(x, stats.norm.logpdf(intensity, signal, x["noise"][:, None]).sum(1))


def spectrum_tables(run):
    found = {name: means(run.out, name) for name in run.out["posterior"].data_vars}
    standard_means_right(spectrum_standard, found, run.truth)


def spectrum_draws(run):
    found = standard_spectra(aligned(run.out))
    for name, raw in standard_spectra(run.fit["posterior"]).items():
        close(f"aligned {name} as a copy of the raw draw", found[name], raw, 1e-3)


CASES = [
    pymc_case(
        "long_ratings",
        ratings_model,
        ratings_reference,
        one_mode,
        invariant_tables(ratings_standard, RATINGS),
        moved_together(ratings_standard, RATINGS),
        draws=300,
    ),
    numpyro_case(
        "cp_tensor",
        tensor_program,
        standard_reference(tensor_standard, (*FACTORS, "noise")),
        one_mode,
        invariant_tables(tensor_standard, (*FACTORS, "noise")),
        tensor_sizes,
        moved_together(tensor_terms, FACTORS),
    ),
    pymc_case(
        "dynamic_factor",
        cycle_model,
        *symmetric(cycle_standard, ("loading", "factor", "rho", "sigma", "panel_unobserved")),
        without_column("panel_unobserved"),  # five cells, which are not those of the five series
    ),
    numpyro_case(
        "spectral_peaks",
        spectrum_program,
        spectrum_reference,
        stuck_chains_have_no_mass,
        spectrum_tables,
        spectrum_draws,
    ),
]
