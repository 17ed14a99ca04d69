"""A small neural network."""

import numpy as np
from case import (
    Case,
    aligned,
    close,
    flat,
    matched,
    matched_draws,
    one_mode,
)
from nuts import by_numpyro

# neural_network: two tanh units, which swap and flip

UNITS = np.array(
    [[1.8, -0.3, 0.7, 1.5], [0.2, 1.5, -0.8, -1.0]]
)  # two weights in, a bias, a weight out


def network_data():
    rng = np.random.default_rng(6)
    x = rng.normal(size=(120, 2))
    return x, np.tanh(x @ UNITS[:, :2].T + UNITS[:, 2]) @ UNITS[:, 3] + 0.3 + rng.normal(
        0, 0.2, 120
    )


def network_model():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(x, y):
        w1 = numpyro.sample("w1", dist.Normal(jnp.zeros((2, 2)), 1.0))
        b1 = numpyro.sample("b1", dist.Normal(jnp.zeros(2), 1.0))
        w2 = numpyro.sample("w2", dist.Normal(jnp.zeros((2, 1)), 1.0))
        b2 = numpyro.sample("b2", dist.Normal(0, 1.0))
        precision = numpyro.sample("prec_obs", dist.Gamma(3.0, 0.2))
        with numpyro.plate("data", len(x)):
            numpyro.sample(
                "Y", dist.Normal((jnp.tanh(x @ w1 + b1) @ w2)[:, 0] + b2, precision**-0.5), obs=y
            )

    return model, *network_data()


def units(draws):
    w1, b1, w2 = (flat(draws, name) for name in ("w1", "b1", "w2"))
    return np.concatenate([w1.swapaxes(1, 2), b1[..., None], w2], axis=2)


def network_reference(fit):
    return {"units": matched_draws(units(fit["posterior"]), UNITS, signed=True).mean(0)}


def network_units(run):
    right = run.truth["units"]
    close(
        "aligned weights", matched(units(aligned(run.out)).mean(0), right, signed=True), right, 0.03
    )


CASES = [
    Case(
        "neural_network",
        "neural_network",
        reference=network_reference,
        checks=(one_mode, network_units),
        **by_numpyro(network_model),
    ),
]
