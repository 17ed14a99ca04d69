"""The sixth blind trial: coregionalised outputs, unfolding, paths, communities, and a media mix.

The stored fits are from `sample(1)`.
"""

import numpy as np
from trials import (
    by_invariant,
    numpyro_case,
    orders_to,
    permuted,
    pymc_case,
    rotations_to,
    symmetric,
    unimodal,
)

# coregional_gp: four wells share a Gaussian process, with an output covariance W W' + diag(kappa)

WELLS = np.array([[1.2, 0.1], [1, 0.6], [0.2, 1.1], [-0.6, 0.9]])


def coregional_model():
    import pymc as pm
    import pytensor.tensor as pt

    rng = np.random.default_rng(608)
    month = np.arange(14.0)
    kernel = np.exp(-((month[:, None] - month) ** 2) / (2 * 1.2**2))
    curves = np.linalg.cholesky(kernel + 1e-8 * np.eye(14)) @ rng.normal(size=(14, 6))
    level = rng.normal(curves[:, :2] @ WELLS.T + 0.2 * curves[:, 2:], 0.2)
    X = np.column_stack([np.repeat(month, 4), np.tile(np.arange(4), 14)])
    with pm.Model() as model:
        ell = pm.Gamma("ell", 4, 2)
        W = pm.Normal("W", 0, 1, shape=(4, 2))
        kappa = pm.Gamma("kappa", 1.5, 5, shape=4)
        B = pm.Deterministic("B", W @ W.T + pt.diag(kappa))
        in_time = pm.gp.cov.ExpQuad(2, ls=ell, active_dims=[0])
        across_wells = pm.gp.cov.Coregion(2, B=B, active_dims=[1])
        sigma = pm.HalfNormal("sigma", 0.5)
        gp = pm.gp.Marginal(cov_func=in_time * across_wells)
        gp.marginal_likelihood("level", X, level.ravel(), sigma=sigma)
    return model


def coregional_shared(x):
    return x["W"] @ x["W"].swapaxes(1, 2)


def coregional_standard(x):
    return x | {"W": x["W"] @ rotations_to(WELLS, x["W"])}


# unfolding: tasters like a cheese less the further it lies from their ideal point in the plane

TASTERS, CHEESES = np.split(np.random.default_rng(609).normal(size=(34, 2)), [22])


def unfolding_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(taster, cheese, liking):
        with numpyro.plate("tasters", 22):
            ideal = numpyro.sample("ideal", dist.Normal(jnp.zeros(2), 1).to_event(1))
        with numpyro.plate("cheeses", 12):
            profile = numpyro.sample("profile", dist.Normal(jnp.zeros(2), 1).to_event(1))
        top = numpyro.sample("top", dist.Normal(8, 2))
        sigma = numpyro.sample("sigma", dist.Exponential(1))
        distance = jnp.linalg.norm(ideal[taster] - profile[cheese], axis=-1)
        with numpyro.plate("ratings", len(liking)):
            numpyro.sample("liking", dist.Normal(top - 2 * distance, sigma), obs=liking)

    rng = np.random.default_rng(610)
    taster, cheese = np.nonzero(rng.random((22, 12)) < 0.95)
    distance = np.linalg.norm(TASTERS[taster] - CHEESES[cheese], axis=1)
    return model, taster, cheese, rng.normal(9 - 2 * distance, 0.6)


def unfolding_points(x):
    return np.concatenate([x["ideal"], x["profile"]], axis=1)


def unfolding_distances(x):
    points = unfolding_points(x)
    first, second = np.triu_indices(34, 1)
    return np.linalg.norm(points[:, first] - points[:, second], axis=2)


def unfolding_standard(x):
    simulated = np.vstack([TASTERS, CHEESES])
    rotations = rotations_to(simulated - simulated.mean(0), unfolding_points(x))
    return x | {name: x[name] @ rotations for name in ("ideal", "profile")}


# structural_paths: three traits flip on their own, and a path flips with the trait at either end

ITEMS = {"support": [0.8, 0.7, 0.6], "stress": [0.7, -0.6, 0.8], "burnout": [0.6, 0.7, 0.5]}


def paths_model():
    import pymc as pm
    import pytensor.tensor as pt

    rng = np.random.default_rng(611)
    support = rng.normal(size=250)
    stress = rng.normal(-0.5 * support)
    burnout = rng.normal(0.6 * stress - 0.25 * support)
    traits = zip((support, stress, burnout), ITEMS.values(), strict=True)
    answers = rng.normal(np.hstack([np.outer(*trait) for trait in traits]), 0.6)
    coords = {f"{trait}_item": [f"{trait}{i}" for i in (1, 2, 3)] for trait in ITEMS}
    coords["item"] = [item for items in coords.values() for item in items]
    with pm.Model(coords=coords) as model:
        Lambda = pt.zeros((9, 3))
        for k, trait in enumerate(ITEMS):
            loadings = pm.Normal(f"lambda_{trait}", 0, 1, dims=f"{trait}_item")
            Lambda = pt.set_subtensor(Lambda[3 * k : 3 * k + 3, k], loadings)
        a, b, c = (pm.Normal(path, 0, 1) for path in "abc")
        indirect = pm.Deterministic("indirect", a * b)
        total = pm.Deterministic("total", indirect + c)
        reduced = Lambda @ pt.stacklists([[1.0, 0.0, 0.0], [a, 1.0, 0.0], [total, b, 1.0]])
        psi = pm.HalfNormal("psi", 1, dims="item")
        cov = reduced @ reduced.T + pt.diag(psi**2)
        pm.MvNormal("answers", np.zeros(9), cov, observed=answers - answers.mean(0))
    return model


def paths_standard(x):
    signs = {trait: np.sign(x[f"lambda_{trait}"] @ items) for trait, items in ITEMS.items()}
    support, stress, burnout = signs.values()
    return (
        x
        | {f"lambda_{trait}": x[f"lambda_{trait}"] * s[:, None] for trait, s in signs.items()}
        | {"a": x["a"] * support * stress, "b": x["b"] * stress * burnout}
        | {name: x[name] * support * burnout for name in ("c", "indirect", "total")}
    )


PATHS = (*(f"lambda_{trait}" for trait in ITEMS), "a", "b", "c", "indirect", "total", "psi")

# overlapping_communities: colleagues exchange messages at a rate F F', with F non-negative

MEMBERS = np.repeat([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1]], [8, 2, 5, 2, 5], 0)
AFFILIATION = MEMBERS * np.random.default_rng(612).uniform(1.2, 2.4, MEMBERS.shape)


def communities_program():
    import numpyro
    import numpyro.distributions as dist

    first, second = np.triu_indices(22, 1)

    def model(messages, n_people, n_communities):
        background = numpyro.sample("background", dist.Exponential(5))
        with numpyro.plate("community", n_communities, dim=-1):
            spread = numpyro.sample("spread", dist.LogNormal(0, 0.5))
            with numpyro.plate("person", n_people, dim=-2):
                F = numpyro.sample("F", dist.Exponential(1 / spread))
        numpyro.deterministic("share", F.sum(0) / F.sum())
        rate = background + (F @ F.T)[first, second]
        with numpyro.plate("pair", len(messages)):
            numpyro.sample("messages", dist.Poisson(rate), obs=messages)

    rate = 0.1 + (AFFILIATION @ AFFILIATION.T)[first, second]
    return model, np.random.default_rng(613).poisson(rate), 22, 3


def communities_standard(x):
    orders = orders_to(AFFILIATION.T, x["F"].swapaxes(1, 2))
    axes = {"F": 2, "spread": 1, "share": 1}
    return x | {name: permuted(x[name], orders, axis) for name, axis in axes.items()}


# media_mix: sales sum three channels' decayed and saturated spending; nothing may change


def media_model():
    import pymc as pm

    rng = np.random.default_rng(614)
    spend = rng.gamma(2, 0.25, (109, 3)) * (rng.random((109, 3)) < 0.6)
    lags = np.arange(6)
    lagged = np.stack([spend[5 - lag : 109 - lag] for lag in lags], axis=2)
    angle = 2 * np.pi * np.arange(104) / 52
    fourier = np.column_stack([np.sin(angle), np.cos(angle)])

    def response(tanh, alpha, lam, beta):
        weights = alpha[:, None] ** lags
        adstock = (weights * lagged).sum(2) / weights.sum(1)
        return beta * tanh(lam * adstock / 2)

    effects = response(np.tanh, *np.array([[0.6, 0.2, 0.4], [3, 4, 2.5], [1.2, 0.8, 0.7]]))
    sales = rng.normal(2 + effects.sum(1) + fourier @ [0.3, -0.2], 0.15)
    coords = {"channel": ["tv", "search", "social"], "wave": ["sin", "cos"], "week": range(104)}
    with pm.Model(coords=coords) as model:
        intercept = pm.Normal("intercept", 2, 2)
        alpha = pm.Beta("adstock_alpha", 1, 3, dims="channel")
        lam = pm.Gamma("saturation_lam", 3, 1, dims="channel")
        beta = pm.HalfNormal("saturation_beta", 1.5, dims="channel")
        season = pm.Laplace("season", 0, 1, dims="wave")
        sigma = pm.HalfNormal("sigma", 0.5)
        contribution = response(pm.math.tanh, alpha, lam, beta)
        pm.Deterministic("roas", contribution.sum(0) / spend[5:].sum(0), dims="channel")
        mu = intercept + contribution.sum(1) + pm.math.dot(fourier, season)
        pm.Normal("sales", mu, sigma, observed=sales, dims="week")
    return model


MEDIA = ("adstock_alpha", "saturation_lam", "saturation_beta", "roas", "season", "intercept")

CASES = [
    pymc_case(
        "coregional_gp",
        coregional_model,
        *by_invariant(
            coregional_shared, coregional_standard, ("W",), ("B", "kappa", "ell", "sigma")
        ),
        draws=300,
    ),
    numpyro_case(
        "unfolding",
        unfolding_program,
        *by_invariant(
            unfolding_distances, unfolding_standard, ("ideal", "profile"), ("top", "sigma")
        ),
        draws=350,
    ),
    pymc_case("structural_paths", paths_model, *symmetric(paths_standard, PATHS), draws=400),
    numpyro_case(
        "overlapping_communities",
        communities_program,
        *symmetric(communities_standard, ("F", "spread", "share", "background")),
        draws=300,
    ),
    pymc_case("media_mix", media_model, *unimodal(*MEDIA, "sigma")),
]
