"""Latent classes, hidden states and topics."""

from functools import partial

import numpy as np
from case import (
    close,
    flat,
    match,
    matched_draws,
    means,
    one_mode,
)
from cases.mixtures import case, default_has_means, rows_right
from nuts import by_numpyro, by_pymc

# reference_class, zero_sum_classes: latent classes whose membership depends on a covariate

CLASS_PROFILES = np.array([[0.9] * 6, [0.1] * 6, [0.9] * 3 + [0.1] * 3])


def class_regression_data():
    rng = np.random.default_rng(8)
    x = rng.normal(size=200)
    logits = np.array([0.5, 0, -0.5]) + np.array([1.0, -1, 0]) * x[:, None]
    return x, rng.binomial(1, CLASS_PROFILES[(logits + rng.gumbel(size=(200, 3))).argmax(1)])


def class_regression_model(reference_class):
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(x, y):
        if reference_class:
            free = numpyro.sample("g", dist.Normal(0, 1.5).expand([2, 2]).to_event(2))
            g = jnp.concatenate([jnp.zeros((2, 1)), free], 1)
        else:
            g = numpyro.sample("g", dist.ZeroSumNormal(1.5, (3,)).expand([2]).to_event(1))
        p = numpyro.sample("p", dist.Beta(1, 1).expand([3, 6]).to_event(2))
        log_shares = jax.nn.log_softmax(g[0] + g[1] * x[:, None])
        terms = log_shares + dist.Bernoulli(p).log_prob(y[:, None, :]).sum(-1)
        numpyro.factor("lik", jax.nn.logsumexp(terms, -1).sum())

    return model, *class_regression_data()


def class_regression_reference(fit):
    return {"p": matched_draws(flat(fit["posterior"], "p"), CLASS_PROFILES).mean(0)}


# latent_class_potential, latent_class_factor: the likelihood is not an observed variable

ITEM_PROFILES = np.array(
    [
        [0.9, 0.85, 0.9, 0.8, 0.85, 0.9, 0.8],
        [0.1, 0.15, 0.1, 0.2, 0.1, 0.15, 0.2],
        [0.9, 0.9, 0.85, 0.1, 0.15, 0.1, 0.2],
    ]
)


def latent_class_data():
    rng = np.random.default_rng(1)
    return rng.binomial(1, ITEM_PROFILES[rng.choice(3, 400, p=[0.5, 0.3, 0.2])])


def latent_class_pymc():
    import pymc as pm

    coords = {"cls": range(3), "item": [f"q{j}" for j in range(7)], "person": range(400)}
    with pm.Model(coords=coords) as model:
        y = pm.Data("y", latent_class_data(), dims=("person", "item"))
        w = pm.Dirichlet("w", np.ones(3), dims="cls")
        logit_p = pm.Normal("logit_p", 0, 1.5, dims=("cls", "item"))
        p = pm.Deterministic("p", pm.math.sigmoid(logit_p), dims=("cls", "item"))
        terms = pm.math.log(w) + pm.logp(pm.Bernoulli.dist(p=p), y[:, None, :]).sum(-1)
        pm.Potential("lik", pm.math.logsumexp(terms, axis=1).sum())
    return model


def latent_class_numpyro():
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(y):
        w = numpyro.sample("w", dist.Dirichlet(jnp.ones(3)))
        p = numpyro.sample("p", dist.Beta(1, 1).expand([3, 7]).to_event(2))
        terms = jnp.log(w) + dist.Bernoulli(p).log_prob(y[:, None, :]).sum(-1)
        numpyro.factor("lik", jax.nn.logsumexp(terms, -1).sum())

    return model, latent_class_data()


def latent_class_reference(fit):
    p, w = flat(fit["posterior"], "p"), flat(fit["posterior"], "w")
    orders = np.array([match(draw, ITEM_PROFILES)[0] for draw in p])
    return {
        "p": matched_draws(p, ITEM_PROFILES).mean(0),
        "w": np.take_along_axis(w, orders, 1).mean(0),
    }


def latent_class_tables(run):
    p = means(run.out, "p")
    order, _ = match(p, run.truth["p"])
    close("item probabilities", p[order], run.truth["p"], 0.02)
    close("class shares", means(run.out, "w")[order], run.truth["w"], 0.02)


# hidden_markov: three states, summed out by the forward algorithm


def hmm_data():
    rng = np.random.default_rng(2)
    transition, states = np.array([[0.85, 0.13, 0.02], [0.03, 0.77, 0.2], [0.25, 0.02, 0.73]]), [0]
    for _ in range(249):
        states.append(rng.choice(3, p=transition[states[-1]]))
    return rng.normal(np.array([-2.0, 0.5, 3.0])[states], np.array([0.5, 0.7, 0.9])[states])


def hmm_model():
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(y):
        transition = numpyro.sample(
            "P", dist.Dirichlet(jnp.ones((3, 3)) + 3 * jnp.eye(3)).to_event(1)
        )
        initial = numpyro.sample("pi0", dist.Dirichlet(jnp.ones(3)))
        with numpyro.plate("state", 3):
            mu = numpyro.sample("mu", dist.Normal(0, 3))
            sigma = numpyro.sample("sigma", dist.HalfNormal(1))

        def step(forward, emission):
            return emission + jax.nn.logsumexp(forward[:, None] + jnp.log(transition), 0), None

        emissions = dist.Normal(mu, sigma).log_prob(y[:, None])
        forward, _ = jax.lax.scan(step, jnp.log(initial) + emissions[0], emissions[1:])
        numpyro.factor("lik", jax.nn.logsumexp(forward))

    return model, hmm_data()


def hmm_reference(fit):
    mu, transitions = flat(fit["posterior"], "mu"), flat(fit["posterior"], "P")
    pairs = zip(transitions, mu.argsort(1), strict=True)
    in_order = [matrix[np.ix_(order, order)] for matrix, order in pairs]
    return {"mu": np.sort(mu, 1).mean(0), "P": np.mean(in_order, 0)}


def hmm_tables(run):
    mu = means(run.out, "mu")
    order = mu.argsort()
    close("the states' means", mu[order], run.truth["mu"], 0.03)
    close("transitions", means(run.out, "P")[np.ix_(order, order)], run.truth["P"], 0.02)


# lda: three topics, with the words' labels summed out


def lda_data():
    rng = np.random.default_rng(6)
    rng.normal(size=360)  # the stream begins with the data of the neural_network case
    topics = np.kron(np.eye(3), np.ones(6)) * rng.uniform(0.5, 2, 18) + 0.03
    topics /= topics.sum(1, keepdims=True)
    shares = rng.dirichlet(0.4 * np.ones(3), 40)
    return np.array([rng.multinomial(80, p) for p in shares @ topics]), topics


def lda_model():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(counts):
        with numpyro.plate("topic", 3):
            phi = numpyro.sample("phi", dist.Dirichlet(0.5 * jnp.ones(18)))
        with numpyro.plate("doc", 40):
            theta = numpyro.sample("theta", dist.Dirichlet(0.5 * jnp.ones(3)))
            numpyro.sample("counts", dist.Multinomial(80, theta @ phi), obs=counts)

    return model, lda_data()[0]


def lda_reference(fit):
    phi, theta, topics = (
        flat(fit["posterior"], "phi"),
        flat(fit["posterior"], "theta"),
        lda_data()[1],
    )
    orders = np.array([match(draw, topics)[0] for draw in phi])
    theta = np.take_along_axis(theta, orders[:, None], 2)
    return {"phi": matched_draws(phi, topics).mean(0), "theta": theta.mean(0)}


def lda_tables(run):
    phi = means(run.out, "phi")
    order, _ = match(phi, run.truth["phi"])
    close("topics", phi[order], run.truth["phi"], 0.01)
    close("the documents' shares", means(run.out, "theta")[:, order], run.truth["theta"], 0.02)


CASES = [
    case(
        "reference_class",
        by_numpyro(partial(class_regression_model, reference_class=True)),
        class_regression_reference,
        one_mode,
        default_has_means,
        rows_right("p", 0.02),
    ),
    case(
        "zero_sum_classes",
        by_numpyro(partial(class_regression_model, reference_class=False)),
        class_regression_reference,
        one_mode,
        default_has_means,
        rows_right("p", 0.02),
    ),
    case(
        "latent_class_potential",
        by_pymc(latent_class_pymc),
        latent_class_reference,
        one_mode,
        latent_class_tables,
    ),
    case(
        "latent_class_factor",
        by_numpyro(latent_class_numpyro),
        latent_class_reference,
        one_mode,
        latent_class_tables,
    ),
    case("hidden_markov", by_numpyro(hmm_model), hmm_reference, one_mode, hmm_tables),
    case("lda", by_numpyro(lda_model), lda_reference, one_mode, lda_tables),
]
