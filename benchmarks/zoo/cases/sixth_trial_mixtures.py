"""The sixth blind trial: latent classes, topics and hidden chains.

The stored fits are from `sample(1)`, and the first three from `sample(2)`, whose labellings differ.
"""

import numpy as np
from scipy import special
from trials import numpyro_case, orders_to, permuted, pymc_case, sorted_by, symmetric, unimodal

# capture_heterogeneity: shy and bold voles are trapped on ten nights, and some are never seen

CAPTURE = ("class_effect", "pi", "p_class", "mu", "night_effect", "p_seen", "N_hat")
capture_standard = sorted_by(*CAPTURE[:3])


def capture_model():
    import pymc as pm
    import pytensor.tensor as pt

    rng = np.random.default_rng(601)
    logit = np.repeat([-1.7, 0.9], [170, 80])[:, None] + rng.normal(0, 0.35, 10)
    caught = rng.binomial(1, special.expit(logit))
    caught = caught[caught.any(1)]
    with pm.Model(coords={"class": [1, 2], "night": np.arange(1, 11)}) as model:
        pi = pm.Dirichlet("pi", [2, 2], dims="class")
        mu = pm.Normal("mu", 0, 1.5)
        class_effect = pm.ZeroSumNormal("class_effect", sigma=1.5, dims="class")
        night_effect = pm.ZeroSumNormal("night_effect", sigma=0.5, dims="night")
        pm.Deterministic("p_class", pm.math.invlogit(mu + class_effect), dims="class")
        p = pm.math.invlogit(mu + class_effect[:, None] + night_effect)
        p_seen = pm.Deterministic("p_seen", 1 - pt.dot(pi, pt.prod(1 - p, axis=1)))
        by_class = pm.logp(pm.Bernoulli.dist(p), caught[:, None, :]).sum(-1)
        pm.Potential("histories", pt.logsumexp(pt.log(pi) + by_class, axis=1) - pt.log(p_seen))
        pm.Deterministic("N_hat", len(caught) / p_seen)
    return model


# doctor_visits: light and heavy users, each with a negative binomial regression on three covariates

VISITS = ("intercept", "alpha", "w", "beta", "rate_ratio", "mean_visits")


def visits_model():
    import pymc as pm

    rng, n = np.random.default_rng(602), 500
    x = np.column_stack([rng.normal(size=n), rng.normal(size=n), rng.binomial(1, 0.6, n)])
    heavy = rng.binomial(1, 0.35, n)
    slopes = np.array([[0.15, 0.5, 0.4], [0.1, 0.2, -0.1]])
    rate = np.exp(np.array([0.2, 2.7])[heavy] + (x * slopes[heavy]).sum(1))
    size = np.array([4, 8])[heavy]
    visits = rng.negative_binomial(size, size / (size + rate))
    coords = {"predictor": ["age", "chronic", "insured"], "component": [0, 1], "obs_id": range(n)}
    with pm.Model(coords=coords) as model:
        x = pm.Data("X", x, dims=("obs_id", "predictor"))
        w = pm.Dirichlet("w", np.full(2, 3.0), dims="component")
        intercept = pm.Normal("intercept", 1, 1.5, dims="component")
        beta = pm.Normal("beta", 0, 0.5, dims=("predictor", "component"))
        alpha = pm.Gamma("alpha", 3, 0.5, dims="component")
        mu = pm.math.exp(intercept + x @ beta)
        components = pm.NegativeBinomial.dist(mu=mu, alpha=alpha)
        pm.Mixture("visits", w, components, observed=visits, dims="obs_id")
        pm.Deterministic("rate_ratio", pm.math.exp(beta), dims=("predictor", "component"))
        pm.Deterministic("mean_visits", (mu @ w).mean())
    return model


def visits_standard(x):
    orders = x["intercept"].argsort(1)
    by_column = {name: permuted(x[name], orders, 2) for name in ("beta", "rate_ratio")}
    return sorted_by(*VISITS[:3])(x) | by_column


# factorial_hmm: a meter reads the sum of two appliances, each switched by its own Markov chain

METER = ("power", "p_on", "p_off", "duty_cycle", "standby", "sigma")
meter_standard = sorted_by(*METER[:4])


def meter_model():
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt

    rng, on = np.random.default_rng(603), [np.array([False, False])]
    for _ in range(179):
        on.append(on[-1] ^ (rng.random(2) < np.where(on[-1], [0.15, 0.25], [0.15, 0.08])))
    load = rng.normal(0.2 + np.array(on) @ [0.7, 1.8], 0.2)
    joint_states = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    with pm.Model() as model:
        power = pm.Gamma("power", mu=1.2, sigma=0.7, shape=2)
        p_on = pm.Beta("p_on", 2, 8, shape=2)
        p_off = pm.Beta("p_off", 2, 8, shape=2)
        standby = pm.HalfNormal("standby", 0.3)
        sigma = pm.HalfNormal("sigma", 0.5)
        duty = pm.Deterministic("duty_cycle", p_on / (p_on + p_off))
        chains = [pt.stacklists([[1 - p_on[i], p_on[i]], [p_off[i], 1 - p_off[i]]]) for i in (0, 1)]
        log_trans = pt.log(pt.linalg.kron(*chains))
        log_start = pm.logp(pm.Bernoulli.dist(duty), joint_states).sum(1)
        emission = pm.logp(pm.Normal.dist(standby + joint_states @ power, sigma), load[:, None])
        log_alpha = pytensor.scan(
            lambda now, before, trans: now + pt.logsumexp(before[:, None] + trans, axis=0),
            sequences=emission[1:],
            outputs_info=log_start + emission[0],
            non_sequences=log_trans,
            return_updates=False,
        )
        pm.Potential("loglike", pt.logsumexp(log_alpha[-1]))
    return model


# latent_transitions: pupils move among three statuses over three waves, with a matrix for each gap

STATUSES = ("rho", "delta", "tau", "prevalence")
ENDORSEMENT = np.array(
    [[0.1, 0.05, 0.1, 0.05, 0.05], [0.9, 0.85, 0.25, 0.1, 0.1], [0.9, 0.9, 0.85, 0.85, 0.75]]
)


def transitions_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax.scipy.special import logsumexp

    def model(answers, n_status):
        _, n_waves, n_items = answers.shape
        flat_prior = dist.Dirichlet(jnp.ones(n_status))
        delta = numpyro.sample("delta", flat_prior)
        tau = numpyro.sample("tau", flat_prior.expand([n_waves - 1, n_status]).to_event(2))
        rho = numpyro.sample("rho", dist.Beta(1, 1).expand([n_status, n_items]).to_event(2))
        log_p = dist.Bernoulli(rho).log_prob(answers[:, :, None]).sum(-1)
        alpha, prevalence = jnp.log(delta) + log_p[:, 0], [delta]
        for t in range(1, n_waves):
            alpha = logsumexp(alpha[:, :, None] + jnp.log(tau[t - 1]), axis=1) + log_p[:, t]
            prevalence.append(prevalence[-1] @ tau[t - 1])
        numpyro.deterministic("prevalence", jnp.stack(prevalence[1:]))
        numpyro.factor("loglik", logsumexp(alpha, axis=1).sum())

    rng = np.random.default_rng(604)
    status = [rng.choice(3, 220, p=[0.55, 0.3, 0.15])]
    for moves in (
        [[0.75, 0.2, 0.05], [0.1, 0.7, 0.2], [0.05, 0.1, 0.85]],
        [[0.6, 0.3, 0.1], [0.05, 0.6, 0.35], [0.05, 0.15, 0.8]],
    ):
        status.append([rng.choice(3, p=moves[s]) for s in status[-1]])
    return model, rng.binomial(1, ENDORSEMENT[np.transpose(status)]), 3


def transitions_standard(x):
    orders = orders_to(ENDORSEMENT, x["rho"])
    axes = {"rho": (1,), "delta": (1,), "tau": (2, 3), "prevalence": (2,)}
    return {name: permuted(values, orders, *axes[name]) for name, values in x.items()}


# covariate_topics: three topics in sixteen speeches, whose shares depend on the speaker's party

SPEECHES = ("topic_words", "doc_topics", "prevalence_coef")
TOPIC_WORDS = np.array(
    [
        [9, 7, 5, 0.2, 0.2, 0.5, 0.2, 0.2, 1, 3],
        [0.2, 0.5, 1, 8, 7, 5, 0.2, 0.5, 0.2, 3],
        [0.5, 0.2, 0.2, 0.2, 1, 0.5, 9, 6, 5, 3],
    ]
)
TOPIC_WORDS = TOPIC_WORDS / TOPIC_WORDS.sum(1, keepdims=True)


def speeches_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(design, counts, num_topics):
        num_docs, num_words = counts.shape
        with numpyro.plate("topics", num_topics):
            words = numpyro.sample("topic_words", dist.Dirichlet(jnp.full(num_words, 0.7)))
            with numpyro.plate("features", design.shape[1]):
                coef = numpyro.sample("prevalence_coef", dist.Normal(0, 0.7))
        with numpyro.plate("documents", num_docs):
            theta = numpyro.sample("doc_topics", dist.Dirichlet(jnp.exp(design @ coef)))
            numpyro.sample("words", dist.Multinomial(counts.sum(1), theta @ words), obs=counts)

    rng = np.random.default_rng(605)
    design = np.column_stack([np.ones(16), np.tile([-0.5, 0.5], 8)])
    shares = [rng.dirichlet(a) for a in np.exp(design @ [[0, -0.2, -0.4], [1.2, -1.2, 0]])]
    return model, design, rng.multinomial(rng.integers(80, 160, 16), shares @ TOPIC_WORDS), 3


def speeches_standard(x):
    orders = orders_to(TOPIC_WORDS, x["topic_words"])
    return {name: permuted(v, orders, 1 if name == "topic_words" else 2) for name, v in x.items()}


# scored_sleep: one scored night names the three stages of an unscored one; nothing may change


def sleep_program():
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(stages, scored, unscored, k=3):
        with numpyro.plate("stage", k):
            transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones(k)))
            loc = numpyro.sample("loc", dist.Normal(0, 2).expand([2]).to_event(1))
            scale = numpyro.sample("scale", dist.HalfNormal(1).expand([2]).to_event(1))
        numpyro.sample("stages", dist.Categorical(transition[stages[:-1]]), obs=stages[1:])
        numpyro.sample("scored", dist.Normal(loc[stages], scale[stages]), obs=scored)

        def step(log_prob, epoch):
            moved = jax.nn.logsumexp(log_prob[:, None] + jnp.log(transition), axis=0)
            return moved + dist.Normal(loc, scale).log_prob(epoch).sum(-1), None

        log_prob, _ = jax.lax.scan(step, jnp.full(k, -jnp.log(k)), unscored)
        numpyro.factor("unscored", jax.nn.logsumexp(log_prob))

    rng, stages = np.random.default_rng(606), [0]
    moves = np.array([[0.75, 0.2, 0.05], [0.07, 0.8, 0.13], [0.1, 0.15, 0.75]])
    for _ in range(239):
        stages.append(rng.choice(3, p=moves[stages[-1]]))
    stages = np.array(stages)
    centres = np.array([[-0.6, 1.2], [1.0, -0.2], [-0.5, -0.9]])
    signal = rng.normal(centres[stages], np.array([0.8, 0.6, 0.5])[stages, None])
    return model, stages[:80], signal[:80], signal[80:]


# adstock: three channels with like priors carry over and saturate; nothing may change

MEDIA = ("intercept", "decay", "lam", "beta_channel", "gamma_fourier", "sigma", "roas")


def media_model():
    import pymc as pm

    rng, weeks, lags = np.random.default_rng(607), np.arange(130), np.arange(6)
    spend = rng.uniform(0.2, 1, (130, 3)) * (rng.random((130, 3)) < [0.35, 0.6, 0.8])
    lagged = np.stack([np.pad(spend, ((lag, 0), (0, 0)))[:130] for lag in lags])
    angle = 2 * np.pi * weeks / 52
    fourier = np.column_stack([f(order * angle) for order in (1, 2) for f in (np.sin, np.cos)])

    def response(decay, lam, exp):
        weights = decay ** lags[:, None]
        adstock = (lagged * (weights / weights.sum(0))[:, None]).sum(0)
        return (1 - exp(-lam * adstock)) / (1 + exp(-lam * adstock))

    media = response(np.array([0.55, 0.3, 0.15]), np.array([3.0, 4, 2.5]), np.exp)
    sales = rng.normal(0.3 + media @ [0.35, 0.25, 0.2] + fourier @ [0.05, -0.04, 0.02, 0], 0.035)
    coords = {
        "channel": ["tv", "social", "search"],
        "fourier_mode": ["sin_1", "cos_1", "sin_2", "cos_2"],
        "week": weeks,
    }
    with pm.Model(coords=coords) as model:
        intercept = pm.Normal("intercept", 0, 1)
        decay = pm.Beta("decay", 1, 3, dims="channel")
        lam = pm.Gamma("lam", 3, 1, dims="channel")
        beta = pm.HalfNormal("beta_channel", 0.5, dims="channel")
        gamma = pm.Laplace("gamma_fourier", 0, 0.2, dims="fourier_mode")
        sigma = pm.HalfNormal("sigma", 0.2)
        contribution = beta * response(decay, lam, pm.math.exp)
        pm.Deterministic("roas", contribution.sum(0) / spend.sum(0), dims="channel")
        mu = intercept + contribution.sum(1) + pm.math.dot(fourier, gamma)
        pm.Normal("sales", mu, sigma, observed=sales, dims="week")
    return model


CASES = [
    pymc_case("capture_heterogeneity", capture_model, *symmetric(capture_standard, CAPTURE)),
    pymc_case("doctor_visits", visits_model, *symmetric(visits_standard, VISITS)),
    pymc_case("factorial_hmm", meter_model, *symmetric(meter_standard, METER), draws=400),
    numpyro_case(
        "latent_transitions", transitions_program, *symmetric(transitions_standard, STATUSES)
    ),
    numpyro_case(
        "covariate_topics", speeches_program, *symmetric(speeches_standard, SPEECHES), draws=300
    ),
    numpyro_case("scored_sleep", sleep_program, *unimodal("transition", "loc", "scale")),
    pymc_case("adstock", media_model, *unimodal(*MEDIA)),
]
