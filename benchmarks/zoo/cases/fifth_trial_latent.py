"""The fifth blind trial: ordination, two views, a network, rhythms, and volatility with one mode.

The stored fits are from `sample(1)`.
"""

import numpy as np
from case import match
from trials import (
    by_invariant,
    numpyro_case,
    permuted,
    pymc_case,
    rotations_to,
    symmetric,
    unimodal,
)

# triangular_ordination: species counts on two gradients; a zero stops rotation, but not the signs

NICHES = np.array([[1, 0], [0.1, 1], [0.8, 0.5], [-0.7, 0.4], [0.3, -0.8], [-0.5, -0.6], [0.7, 0]])
FREE = np.tril_indices(7, m=2)


def ordination_model():
    import pymc as pm
    import pytensor.tensor as pt

    rng = np.random.default_rng(508)
    counts = rng.poisson(np.exp(rng.normal(1.5, 0.3, 7) + rng.normal(size=(24, 2)) @ NICHES.T))
    coords = {"site": range(24), "species": list("ABCDEFG"), "gradient": ["LV1", "LV2"]}
    with pm.Model(coords=coords) as model:
        abundance = pm.Normal("abundance", 1, 2, dims="species")
        packed = pm.Normal("packed", 0, 1, shape=len(FREE[0]))
        filled = pt.set_subtensor(pt.zeros((7, 2))[FREE], packed)
        loadings = pm.Deterministic("loadings", filled, dims=("species", "gradient"))
        scores = pm.Normal("scores", dims=("site", "gradient"))
        rate = pm.math.exp(abundance + scores @ loadings.T)
        pm.Poisson("counts", rate, observed=counts, dims=("site", "species"))
    return model


def ordination_standard(x):
    signs = np.sign((x["loadings"] * NICHES).sum(1))
    flipped = {name: x[name] * signs[:, None] for name in ("loadings", "scores")}
    return x | flipped | {"packed": x["packed"] * signs[:, FREE[1]]}


# two_views: brain and behaviour measures share two factors, whose scores are integrated out

BRAIN = np.array([[0.9, 0.1], [0.8, -0.3], [0.2, 0.8], [-0.1, 0.9], [0.6, 0.5]])
BEHAVIOUR = np.array([[0.7, 0.4], [-0.6, 0.5], [0.1, -0.8], [0.8, -0.2]])


def views_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(views, k):
        weights, variances = [], []
        for name, data in views.items():
            p = data.shape[1]
            weights.append(numpyro.sample(f"W_{name}", dist.Normal().expand([p, k]).to_event(2)))
            variances.append(jnp.full(p, numpyro.sample(f"noise_{name}", dist.HalfNormal(1)) ** 2))
        numpyro.deterministic("cross_cov", weights[0] @ weights[1].T)
        joint = dist.LowRankMultivariateNormal(
            jnp.zeros(9), jnp.vstack(weights), jnp.concatenate(variances)
        )
        numpyro.sample("obs", joint, obs=jnp.hstack(list(views.values())))

    rng = np.random.default_rng(509)
    z = rng.normal(size=(120, 2))
    views = {"brain": rng.normal(z @ BRAIN.T, 0.5), "behaviour": rng.normal(z @ BEHAVIOUR.T, 0.7)}
    return model, views, 2


def views_stacked(x):
    return np.concatenate([x["W_brain"], x["W_behaviour"]], axis=1)


def views_covariance(x):
    return views_stacked(x) @ views_stacked(x).swapaxes(1, 2)


def views_standard(x):
    rotations = rotations_to(np.vstack([BRAIN, BEHAVIOUR]), views_stacked(x))
    return {name: values @ rotations for name, values in x.items()}


# two_output_network: three tanh units with biases, four inputs and two outputs

UNITS = np.array([[1.5, -1, 0, 0.3], [0, 1.2, 1.4, -0.4], [-0.6, 0, 0.5, 1.6]])


def network_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def dense(name, x, width):
        w = numpyro.sample(f"{name}_kernel", dist.Normal().expand([x.shape[1], width]).to_event(2))
        b = numpyro.sample(f"{name}_bias", dist.Normal().expand([width]).to_event(1))
        return x @ w + b

    def model(x, y):
        output = dense("output", jnp.tanh(dense("hidden", x, 3)), 2)
        precision = numpyro.sample("precision", dist.Gamma(3, 0.5))
        with numpyro.plate("rows", len(x)):
            numpyro.sample("y", dist.Normal(output, precision**-0.5).to_event(1), obs=y)

    rng = np.random.default_rng(510)
    x = rng.normal(size=(150, 4))
    hidden = np.tanh(x @ UNITS.T + [0.5, -0.4, 0.2])
    return model, x, rng.normal(hidden @ np.array([[1.2, -0.3], [0.6, 1], [-0.7, 0.9]]), 0.35)


def network_standard(x):
    matches = [match(kernel.T, UNITS, signed=True) for kernel in x["hidden_kernel"]]
    orders, signs = map(np.array, zip(*matches, strict=True))
    return x | {
        "hidden_kernel": permuted(x["hidden_kernel"], orders, 2) * signs[:, None],
        "hidden_bias": permuted(x["hidden_bias"], orders, 1) * signs,
        "output_kernel": permuted(x["output_kernel"], orders, 1) * signs[..., None],
    }


NETWORK = ("hidden_kernel", "hidden_bias", "output_kernel", "output_bias", "precision")

# gene_rhythms: each gene's amplitude changes sign on its own when its phase moves half a turn

PHASES = np.array([0.8, 2.0, -2.9])


def rhythms_model():
    import pymc as pm

    angle = 2 * np.pi * np.arange(0, 48, 2)[:, None] / 24
    y = np.random.default_rng(511).normal([5, 7, 6] + [1.2, 0.8, 1] * np.cos(angle - PHASES), 0.4)
    with pm.Model(coords={"gene": ["Per2", "Cry1", "Bmal1"], "hour": range(0, 48, 2)}) as model:
        mesor = pm.Normal("mesor", 6, 3, dims="gene")
        amplitude = pm.Normal("amplitude", 0, 2, dims="gene")
        circular = pm.distributions.transforms.circular
        phase = pm.Uniform("acrophase", -np.pi, np.pi, default_transform=circular, dims="gene")
        sigma = pm.HalfNormal("sigma", 1)
        curve = mesor + amplitude * pm.math.cos(angle - phase)
        pm.Normal("expression", curve, sigma, observed=y, dims=("hour", "gene"))
    return model


def rhythms_standard(x):
    offset = x["acrophase"] + np.pi * (x["amplitude"] < 0) - PHASES
    phase = PHASES + np.angle(np.exp(1j * offset))
    return x | {"amplitude": np.abs(x["amplitude"]), "acrophase": phase}


# stochastic_volatility: a non-centred random walk of weekly log volatility; nothing may change


def volatility_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(returns):
        step = numpyro.sample("step", dist.Exponential(5))
        start = numpyro.sample("start", dist.Normal(0, 1))
        nu = numpyro.sample("nu", dist.Gamma(2, 0.1))
        with numpyro.plate("week", len(returns)):
            shock = numpyro.sample("shock", dist.Normal())
        log_vol = numpyro.deterministic("log_vol", start + step * jnp.cumsum(shock))
        numpyro.sample("returns", dist.StudentT(nu, 0, jnp.exp(log_vol)[:, None]), obs=returns)

    rng = np.random.default_rng(512)
    return model, np.exp(rng.normal(0, 0.25, 30).cumsum())[:, None] * rng.standard_t(8, (30, 5))


CASES = [
    pymc_case(
        "triangular_ordination",
        ordination_model,
        *symmetric(ordination_standard, ("loadings", "scores", "packed", "abundance")),
        draws=300,
    ),
    numpyro_case(
        "two_views",
        views_program,
        *by_invariant(
            views_covariance,
            views_standard,
            ("W_brain", "W_behaviour"),
            ("cross_cov", "noise_brain", "noise_behaviour"),
        ),
    ),
    numpyro_case("two_output_network", network_program, *symmetric(network_standard, NETWORK)),
    pymc_case(
        "gene_rhythms",
        rhythms_model,
        *symmetric(rhythms_standard, ("amplitude", "acrophase", "mesor", "sigma")),
    ),
    numpyro_case(
        "stochastic_volatility",
        volatility_program,
        *unimodal("step", "start", "nu", "log_vol"),
        draws=300,
    ),
]
