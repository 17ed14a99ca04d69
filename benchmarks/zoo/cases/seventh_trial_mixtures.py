"""The seventh blind trial: mixtures, nested classes and a hidden chain.

The stored fits are from `sample(1)`.
"""

import numpy as np
from scipy import special
from trials import numpyro_case, orders_to, permuted, pymc_case, sorted_by, symmetric, unimodal

# methylation_betas: sites are unmethylated, half or fully methylated, with a Beta for each kind

METHYLATION = ("mu", "kappa", "weights", "a", "b")
methylation_standard = sorted_by(*METHYLATION)


def methylation_model():
    import pymc as pm

    rng = np.random.default_rng(701)
    kind = rng.choice(3, 450, p=[0.4, 0.22, 0.38])
    level, precision = np.array([0.1, 0.5, 0.87])[kind], np.array([30, 25, 28])[kind]
    beta_values = rng.beta(level * precision, (1 - level) * precision)
    with pm.Model() as model:
        weights = pm.Dirichlet("weights", np.full(3, 2.0))
        mu = pm.Uniform("mu", 0, 1, shape=3)
        kappa = pm.Gamma("kappa", 4, 0.2, shape=3)
        a = pm.Deterministic("a", mu * kappa)
        b = pm.Deterministic("b", (1 - mu) * kappa)
        components = [pm.Beta.dist(a[k], b[k]) for k in range(3)]
        pm.Mixture("y", w=weights, comp_dists=components, observed=beta_values)
    return model


# enterotypes: gut samples come from three communities, each a Dirichlet-multinomial over genera

GUT = ("frac", "conc", "pi", "shannon")
GENERA = np.array(
    [
        [0.50, 0.03, 0.06, 0.16, 0.10, 0.09, 0.06],
        [0.10, 0.48, 0.06, 0.14, 0.08, 0.04, 0.10],
        [0.17, 0.04, 0.30, 0.17, 0.12, 0.14, 0.06],
    ]
)


def gut_model():
    import pymc as pm
    import pytensor.tensor as pt

    rng = np.random.default_rng(702)
    kind, depth = rng.choice(3, 90, p=[0.45, 0.2, 0.35]), rng.integers(300, 1200, 90)
    shares = [rng.dirichlet(GENERA[k] * [30, 20, 45][k]) for k in kind]
    reads = rng.multinomial(depth, shares)
    genera = ["Bacteroides", "Prevotella", "Ruminococcus", "Roseburia", "Blautia", "Dorea", "other"]
    with pm.Model(coords={"enterotype": ["E1", "E2", "E3"], "genus": genera}) as model:
        pi = pm.Dirichlet("pi", np.full(3, 2.0), dims="enterotype")
        frac = pm.Dirichlet("frac", np.ones((3, 7)), dims=("enterotype", "genus"))
        conc = pm.LogNormal("conc", 3, 0.75, dims="enterotype")
        pm.Deterministic("shannon", -(frac * pt.log(frac)).sum(-1), dims="enterotype")
        communities = pm.DirichletMultinomial.dist(n=depth[:, None], a=frac * conc[:, None])
        log_p = pm.logp(communities, reads[:, None, :])
        pm.Potential("reads", pt.logsumexp(pt.log(pi) + log_p, axis=1).sum())
    return model


def gut_standard(x):
    orders = orders_to(GENERA, x["frac"])
    return {name: permuted(values, orders, 1) for name, values in x.items()}


# noisy_metallicities: three stellar populations, with known errors and non-centred scatters

STARS = ("feh", "scatter", "scatter_offset", "fraction", "log_scatter_mean", "log_scatter_sd")
stars_standard = sorted_by(*STARS[:4])


def stars_model():
    import pymc as pm

    rng = np.random.default_rng(703)
    origin = rng.choice(3, 400, p=[0.2, 0.3, 0.5])
    true = rng.normal(np.array([-1.6, -0.75, 0])[origin], np.array([0.22, 0.15, 0.13])[origin])
    error = rng.uniform(0.04, 0.16, 400)
    measured = rng.normal(true, error)
    with pm.Model(coords={"population": range(3), "star": range(400)}) as model:
        feh_err = pm.Data("feh_err", error, dims="star")
        fraction = pm.Dirichlet("fraction", np.full(3, 3.0), dims="population")
        feh = pm.Normal("feh", -0.7, 1, dims="population")
        centre = pm.Normal("log_scatter_mean", np.log(0.2), 0.5)
        spread = pm.HalfNormal("log_scatter_sd", 0.3)
        offset = pm.Normal("scatter_offset", dims="population")
        scatter = pm.Deterministic(
            "scatter", pm.math.exp(centre + spread * offset), dims="population"
        )
        total = pm.math.sqrt(scatter**2 + feh_err[:, None] ** 2)
        pm.NormalMixture("feh_obs", fraction, feh, sigma=total, observed=measured, dims="star")
    return model


# multilevel_classes: three classes of pupils in two types of school, each with labels of its own

SCHOOLS = ("item_probs", "class_probs", "school_probs", "overall_share")
BEHAVIOURS = np.array(
    [
        [0.1, 0.1, 0.05, 0.1, 0.05, 0.1],
        [0.85, 0.8, 0.75, 0.15, 0.1, 0.2],
        [0.85, 0.9, 0.8, 0.85, 0.8, 0.75],
    ]
)


def schools_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(y, n_types=2, n_classes=3):
        n_schools, n_pupils, n_items = y.shape
        school_probs = numpyro.sample("school_probs", dist.Dirichlet(2 * jnp.ones(n_types)))
        with numpyro.plate("types", n_types):
            class_probs = numpyro.sample("class_probs", dist.Dirichlet(jnp.ones(n_classes)))
        with numpyro.plate("classes", n_classes):
            item_probs = numpyro.sample("item_probs", dist.Beta(1, 1).expand([n_items]).to_event(1))
        numpyro.deterministic("overall_share", school_probs @ class_probs)
        parallel = {"enumerate": "parallel"}
        with numpyro.plate("schools", n_schools, dim=-2):
            w = numpyro.sample("w", dist.Categorical(school_probs), infer=parallel)
            with numpyro.plate("pupils", n_pupils, dim=-1):
                c = numpyro.sample("c", dist.Categorical(class_probs[w]), infer=parallel)
                numpyro.sample("y", dist.Bernoulli(item_probs[c]).to_event(1), obs=y)

    rng = np.random.default_rng(704)
    mixes = np.array([[0.7, 0.2, 0.1], [0.2, 0.4, 0.4]])[rng.choice(2, 30, p=[0.6, 0.4])]
    classes = np.array([rng.choice(3, 18, p=mix) for mix in mixes])
    return model, rng.binomial(1, BEHAVIOURS[classes])


def schools_standard(x):
    classes = orders_to(BEHAVIOURS, x["item_probs"])
    class_probs = permuted(x["class_probs"], classes, 2)
    types = class_probs[:, :, 0].argsort(1)
    return {
        "item_probs": permuted(x["item_probs"], classes, 1),
        "class_probs": permuted(class_probs, types, 1),
        "school_probs": permuted(x["school_probs"], types, 1),
        "overall_share": permuted(x["overall_share"], classes, 1),
    }


# clickstreams: three kinds of visitor, each with a Markov chain over the same four observed pages

CLICKS = ("trans", "init", "mix")
PAGE_MOVES = np.array(
    [
        [[0.1, 0.7, 0.1, 0.1], [0.1, 0.6, 0.25, 0.05], [0.1, 0.7, 0.1, 0.1], [0.4, 0.4, 0.1, 0.1]],
        [[0.1, 0.2, 0.6, 0.1], [0.1, 0.1, 0.7, 0.1], [0.05, 0.1, 0.25, 0.6], [0.1, 0.1, 0.5, 0.3]],
        [[0.6, 0.15, 0.15, 0.1], [0.7, 0.1, 0.1, 0.1], [0.5, 0.1, 0.3, 0.1], [0.6, 0.1, 0.1, 0.2]],
    ]
)


def clicks_program():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax.scipy.special import logsumexp

    def model(pages, lengths, k, n_pages):
        mix = numpyro.sample("mix", dist.Dirichlet(jnp.ones(k)))
        init = numpyro.sample("init", dist.Dirichlet(jnp.ones((k, n_pages))).to_event(1))
        trans = numpyro.sample("trans", dist.Dirichlet(jnp.ones((k, n_pages, n_pages))).to_event(2))
        active = jnp.arange(1, pages.shape[1]) < lengths[:, None]
        steps = jnp.log(trans)[:, pages[:, :-1], pages[:, 1:]]
        log_p = jnp.log(init)[:, pages[:, 0]] + jnp.where(active, steps, 0).sum(-1)
        numpyro.factor("visits", logsumexp(jnp.log(mix)[:, None] + log_p, axis=0).sum())

    rng = np.random.default_rng(705)
    lengths, pages = rng.integers(5, 19, 180), np.zeros((180, 18), int)
    landing = np.array([[0.5, 0.35, 0.1, 0.05], [0.25, 0.15, 0.5, 0.1], [0.8, 0.1, 0.05, 0.05]])
    for row, length, kind in zip(
        pages, lengths, rng.choice(3, 180, p=[0.5, 0.2, 0.3]), strict=True
    ):
        row[0] = rng.choice(4, p=landing[kind])
        for t in range(1, length):
            row[t] = rng.choice(4, p=PAGE_MOVES[kind, row[t - 1]])
    return model, pages, lengths, 3, 4


def clicks_standard(x):
    orders = orders_to(PAGE_MOVES, x["trans"])
    return {name: permuted(values, orders, 1) for name, values in x.items()}


# mood_diaries: two hidden moods, which stress makes people leave or keep, with a level per person

MOODS = ("mu", "sigma", "leave_intercept", "leave_stress", "dwell_time", "pi0", "tau", "u")
moods_standard = sorted_by(*MOODS[:6])


def moods_program():
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(stress, affect):
        pi0 = numpyro.sample("pi0", dist.Dirichlet(jnp.ones(2)))
        with numpyro.plate("state", 2):
            mu = numpyro.sample("mu", dist.Normal(0, 1.5))
            sigma = numpyro.sample("sigma", dist.HalfNormal(1))
            intercept = numpyro.sample("leave_intercept", dist.Normal(-1.5, 1))
            slope = numpyro.sample("leave_stress", dist.Normal(0, 1))
        numpyro.deterministic("dwell_time", 1 / jax.nn.sigmoid(intercept))
        tau = numpyro.sample("tau", dist.HalfNormal(0.3))
        with numpyro.plate("person", affect.shape[1]):
            u = numpyro.sample("u", dist.Normal(0, tau))
        emission = dist.Normal(mu + u[:, None], sigma).log_prob(affect[..., None])

        def forward(alpha, day):
            x, log_b = day
            eta = intercept + slope * x[:, None]
            stay, leave = alpha + jax.nn.log_sigmoid(-eta), alpha + jax.nn.log_sigmoid(eta)
            return jnp.logaddexp(stay, leave[:, ::-1]) + log_b, None

        alpha, _ = jax.lax.scan(forward, jnp.log(pi0) + emission[0], (stress[1:], emission[1:]))
        numpyro.factor("log_lik", jax.nn.logsumexp(alpha, axis=1).sum())

    rng = np.random.default_rng(706)
    stress, low = rng.normal(size=(42, 14)), [rng.random(14) < 0.3]
    for x in stress[1:]:
        eta = np.where(low[-1], -1.1 - 0.6 * x, -2 + 0.9 * x)
        low.append(low[-1] ^ (rng.random(14) < special.expit(eta)))
    level = np.where(low, -1, 0.6) + rng.normal(0, 0.3, 14)
    return model, stress, rng.normal(level, np.where(low, 0.65, 0.45))


# bird_occupancy: eight species occupy sites by forest cover and can be missed; nothing may change

BIRDS = ("community_mean", "community_sd", "z", "wind", "richness")


def birds_model():
    import pymc as pm
    import pytensor.tensor as pt

    rng = np.random.default_rng(707)
    forest, windy = rng.normal(size=80), rng.normal(size=(80, 4))
    a, b, c = rng.normal([0.1, 0.5, -0.1], [0.9, 0.9, 0.7], (8, 3)).T
    present = rng.binomial(1, special.expit(a[:, None] + b[:, None] * forest))
    seen = rng.binomial(1, present[..., None] * special.expit(c[:, None, None] - 0.5 * windy))
    coords = {
        "species": ["wren", "robin", "nuthatch", "skylark", "jay", "linnet", "dunnock", "rook"],
        "effect": ["occupancy", "forest", "detection"],
    }
    with pm.Model(coords=coords) as model:
        mean = pm.Normal("community_mean", 0, 1.5, dims="effect")
        sd = pm.HalfNormal("community_sd", 1, dims="effect")
        z = pm.Normal("z", dims=("species", "effect"))
        a, b, c = (mean[i] + sd[i] * z[:, i] for i in range(3))
        wind = pm.Normal("wind", 0, 1)
        psi = pm.math.invlogit(a[:, None] + b[:, None] * forest)
        p = pm.math.invlogit(c[:, None, None] + wind * windy)
        if_present = pt.log(psi) + pm.logp(pm.Bernoulli.dist(p), seen).sum(-1)
        either = pt.logaddexp(if_present, pt.log1p(-psi))
        pm.Potential("detections", pt.where(seen.any(-1), if_present, either).sum())
        pm.Deterministic("richness", psi.sum(0).mean())
    return model


CASES = [
    pymc_case(
        "methylation_betas", methylation_model, *symmetric(methylation_standard, METHYLATION)
    ),
    pymc_case("enterotypes", gut_model, *symmetric(gut_standard, GUT), draws=300),
    pymc_case("noisy_metallicities", stars_model, *symmetric(stars_standard, STARS)),
    numpyro_case("multilevel_classes", schools_program, *symmetric(schools_standard, SCHOOLS)),
    numpyro_case("clickstreams", clicks_program, *symmetric(clicks_standard, CLICKS), draws=300),
    numpyro_case("mood_diaries", moods_program, *symmetric(moods_standard, MOODS)),
    pymc_case("bird_occupancy", birds_model, *unimodal(*BIRDS), draws=300),
]
