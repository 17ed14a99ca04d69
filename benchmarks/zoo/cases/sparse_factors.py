"""Factor models with shrinkage or inclusion, and their Gibbs samplers."""

import numpy as np
import xarray as xr
from case import (
    Case,
    close,
    flat,
    matched,
    means,
    one_mode,
    reweighted,
)
from cases.factors import columns_of, draw_loadings, draw_scores, draw_utilities
from scipy.special import expit, ndtr

import arviz_multimodal as azm

# horseshoe_mgp: a non-centred horseshoe times a multiplicative gamma process; 5 columns, 3 factors

MGP_SHAPE = np.array([2.1, 3.1, 3.1, 3.1, 3.1])
MGP_STEPS = np.eye(5) - np.eye(5, k=1)


def horseshoe_data():
    rng = np.random.default_rng(2)
    groups = np.eye(3)[np.repeat([0, 1, 2], [6, 5, 4])]
    loadings = groups * np.array([1, 0.75, 0.55]) * rng.uniform(0.8, 1.2, (15, 1))
    loadings[0, 1] = 0.4
    y = rng.normal(size=(200, 3)) @ loadings.T + rng.normal(0, 0.55, (200, 15))
    return groups - 1 / 3, y, loadings


def horseshoe_model():
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(x, y):
        first = numpyro.sample("delta1", dist.Gamma(2.1, 1))
        rest = numpyro.sample("delta", dist.Gamma(3.1, 1).expand([4]))
        tau = numpyro.deterministic(
            "tau", jnp.cumprod(jnp.concatenate([first[None], rest])) ** -0.5
        )
        beta = numpyro.sample("beta", dist.Normal(0, 1).expand([3, 5]))
        lam = numpyro.sample("lam", dist.HalfCauchy(1).expand([15, 5]))
        z = numpyro.sample("z", dist.Normal().expand([15, 5]))
        loadings = numpyro.deterministic("Lambda", z * lam * tau * 0.2 * jnp.exp(x @ beta))
        sigma = numpyro.sample("sigma", dist.HalfNormal(1).expand([15]))
        numpyro.sample(
            "y", dist.MultivariateNormal(0, loadings @ loadings.T + jnp.diag(sigma**2)), obs=y
        )

    return azm.Model.from_numpyro(model, *horseshoe_data()[:2])


def mgp_log_prior(log_precision):
    steps = log_precision @ MGP_STEPS
    return (MGP_SHAPE * steps - np.exp(steps)).sum(-1)


def horseshoe_gibbs(seed, start, n_draws, thin=1, burn=500, swaps=4):
    """Metropolis within Gibbs, with swaps of adjacent columns. `start` maps factors to columns."""
    rng = np.random.default_rng(seed)
    x, y, simulated = horseshoe_data()
    (n, p), k = y.shape, 5
    loadings, noise = simulated @ start + 0.01, np.full(p, 0.3)
    local, beta, delta, draws = np.ones((p, k)), np.zeros((3, k)), np.ones(k), []

    def log_density(beta, squares):
        return -(x @ beta + squares / 0.08 * np.exp(-2 * x @ beta)).sum(0) - (beta**2).sum(0) / 2

    for sweep in range(-burn, n_draws * thin):
        variance = 0.04 * np.exp(2 * x @ beta) / np.cumprod(delta)
        scores = draw_scores(rng, y, loadings, noise)
        loadings = draw_loadings(rng, y, scores, noise, 0, variance * local)
        new = 1 / rng.gamma((n - 1) / 2, 2 / ((y - scores @ loadings.T) ** 2).sum(0))
        noise = np.where(np.log(rng.random(p)) < (noise - new) / 2, new, noise)
        rate = rng.exponential(size=(p, k)) / (1 + 1 / local) + loadings**2 / variance / 2
        local = rate / rng.exponential(size=(p, k))
        squares = loadings**2 * np.cumprod(delta) / local
        for _ in range(2):
            new = beta + 0.3 * rng.normal(size=beta.shape)
            gain = log_density(new, squares) - log_density(beta, squares)
            beta = np.where(np.log(rng.random(k)) < gain, new, beta)
        sums = (loadings**2 / local / (0.04 * np.exp(2 * x @ beta))).sum(0)
        for h in range(k):
            rate = 1 + (np.cumprod(delta) / delta[h] * sums)[h:].sum() / 2
            delta[h] = rng.gamma(MGP_SHAPE[h] + p * (k - h) / 2, 1 / rate)
        level = np.log(np.cumprod(delta))
        for h in range(k):  # a column's scale mixes slowly unless its local scales move against it
            shift = np.eye(k)[h] * rng.normal(0, 1.2)
            new = local * np.exp(shift)
            gain = mgp_log_prior(level + shift) - mgp_log_prior(level)
            if np.log(rng.random()) < gain + (shift / 2 - np.log1p(new) + np.log1p(local)).sum():
                level, local = level + shift, new
        for _ in range(swaps):
            order, h = np.arange(k), rng.integers(k - 1)
            order[[h, h + 1]] = h + 1, h
            if np.log(rng.random()) < mgp_log_prior(level[order]) - mgp_log_prior(level):
                level, loadings, local, beta = (
                    a[..., order] for a in (level, loadings, local, beta)
                )
        delta = np.exp(np.diff(level, prepend=0))
        if sweep >= 0 and sweep % thin == 0:
            tau, lam = np.exp(-level / 2), local**0.5
            z = loadings / (lam * tau * 0.2 * np.exp(x @ beta))
            free = dict(
                delta1=delta[0], delta=delta[1:].copy(), beta=beta, lam=lam, z=z, sigma=noise**0.5
            )
            draws.append(free | dict(Lambda=loadings, tau=tau))
    return {name: np.array([draw[name] for draw in draws]) for name in draws[0]}


def horseshoe_fit(seed):
    """Eight chains without the swaps, each begun in another order and given signs of its own.

    Four are too few: their orders overlap so little that pooled weights are often off by 0.2.
    """
    orders = [
        (2, 1, 0),
        (0, 1, 3),
        (1, 0, 2),
        (2, 0, 1),
        (0, 2, 1),
        (1, 2, 3),
        (2, 3, 0),
        (0, 3, 4),
    ]
    chains = [
        horseshoe_gibbs((*o, seed), np.eye(5)[list(o)], 300, thin=30, burn=1000, swaps=0)
        for o in orders
    ]
    flips = np.random.default_rng(seed).choice([-1, 1], (8, 5))
    for chain, signs in zip(chains, flips, strict=True):
        chain["Lambda"], chain["z"] = chain["Lambda"] * signs, chain["z"] * signs
    dims = dict.fromkeys(["Lambda", "z", "lam"], ("item", "factor"))
    dims |= dict(
        beta=("cov", "factor"), tau=("factor",), sigma=("item",), delta=("step",), delta1=()
    )
    draws = {
        v: (("chain", "draw", *dims[v]), np.float32([chain[v] for chain in chains])) for v in dims
    }
    coords = {"item": [f"y{j}" for j in range(15)], "factor": [f"F{h + 1}" for h in range(5)]}
    posterior = xr.Dataset(draws, coords | {"chain": np.arange(8), "draw": np.arange(300)})
    return xr.DataTree.from_dict({"posterior": posterior})


def horseshoe_positions(loadings):
    """The probability that each simulated factor is in each column."""
    return np.eye(5)[columns_of(loadings, horseshoe_data()[2])].mean(0)


def horseshoe_reference(fit):
    chains = (horseshoe_gibbs(seed, np.eye(3, 5), 30_000) for seed in range(4))
    runs = np.array([horseshoe_positions(chain["Lambda"]) for chain in chains])
    return {"position": runs.mean(0), "position_error": runs.std(0, ddof=1) / 2}


def horseshoe_reweighted(run):
    found = horseshoe_positions(flat(reweighted(run), "Lambda"))
    close("probabilities of the factors' positions", found, run.truth["position"], 0.16)


# spike_slab: covariates drive each loading's inclusion, and cumulative shrinkage each column's


def spike_slab_data():
    rng = np.random.default_rng(1)
    groups = np.eye(3)[np.repeat([0, 1, 2], [8, 7, 5])]
    loadings = groups * rng.uniform(0.5, 1, (20, 1)) * rng.choice([1, 1, -1], (20, 1))
    loadings[0, 1], loadings[9, 2] = 0.5, 0.3
    y = rng.normal(size=(150, 3)) @ loadings.T + rng.normal(0, 0.6, (150, 20))
    return np.c_[np.ones(20), groups - [0.4, 0.35, 0.25]], y, loadings


def spike_slab_gibbs(n_draws=4000, thin=3, seed=9):
    """Draws of the loadings by Gibbs sampling, with moves across the columns' orders and signs."""
    rng = np.random.default_rng(seed)
    x, y, _ = spike_slab_data()
    (n, p), k, alpha = y.shape, 6, 3.0
    loadings, noise, theta, beta = (
        rng.normal(0, 0.5, (p, k)),
        np.ones(p),
        np.ones(k),
        np.zeros((4, k)),
    )
    slab, phi, rho = loadings.copy(), np.ones((p, k), int), np.ones(k, int)
    sticks, draws = np.r_[np.full(k - 1, 0.25), 1], []
    beta_covariance = np.linalg.inv(x.T @ x + np.eye(4) / 1.5**2)
    for _ in range(1000 + n_draws * thin):
        scores = draw_scores(rng, y, loadings, noise)
        residual = y - scores @ loadings.T
        noise = 1 / rng.gamma(1 + n / 2, 1 / (0.3 + (residual**2).sum(0) / 2))
        weights = sticks * np.r_[1, np.cumprod(1 - sticks[:-1])]
        off = np.r_[0, np.cumsum(weights)[:-1]].clip(1e-12, 1 - 1e-12)
        chance = ndtr(x @ beta).clip(1e-9, 1 - 1e-9)
        for h, score in enumerate(scores.T):
            residual += np.outer(score, loadings[:, h])
            variance = 1 / (score @ score / noise + 1 / theta[h])
            centre = variance * (score @ residual) / noise
            inside = (
                np.log(chance[:, h]) + np.log(variance / theta[h]) / 2 + centre**2 / variance / 2
            )
            outside = np.log1p(-chance[:, h])
            odds = np.logaddexp(inside, outside).sum() + np.log1p(-off[h]) - np.log(off[h])
            rho[h] = rng.random() < expit(odds)
            phi[:, h] = rng.random(p) < (expit(inside - outside) if rho[h] else chance[:, h])
            on, shock = phi[:, h] * rho[h], rng.normal(size=p)
            slab[:, h] = np.where(on, centre + variance**0.5 * shock, theta[h] ** 0.5 * shock)
            loadings[:, h] = slab[:, h] * on
            residual -= np.outer(score, loadings[:, h])
        theta = 1 / rng.gamma(2 + p / 2, 1 / (1 + (slab**2).sum(0) / 2))
        beta = beta_covariance @ x.T @ draw_utilities(rng, x @ beta, phi)
        beta += np.linalg.cholesky(beta_covariance) @ rng.normal(size=(4, k))
        for _ in range(3):
            order, (i, j) = np.arange(k), rng.choice(k, 2, False)
            order[[i, j]] = j, i
            if np.log(rng.random()) < (rho[order] - rho) @ (np.log1p(-off) - np.log(off)):
                state = (loadings, slab, phi, beta, theta, rho)
                loadings, slab, phi, beta, theta, rho = (a[..., order] for a in state)
        signs = rng.choice([-1, 1], k)
        loadings, slab = loadings * signs, slab * signs
        allowed = (np.arange(k) >= np.arange(k)[:, None]) == rho[:, None].astype(bool)
        labels = np.argmax(
            np.where(allowed, np.log(weights + 1e-300), -np.inf) + rng.gumbel(size=(k, k)), 1
        )
        counts = np.bincount(labels, minlength=k)
        sticks = np.r_[rng.beta(1 + counts[:-1], alpha + (k - np.cumsum(counts))[:-1]), 1]
        draws.append(loadings.copy())
    return np.array(draws[1000::thin])


def spike_slab_fit(seed):
    """1,600 of the reference sampler's draws, shuffled, so that mixing is not in question."""
    kept = np.random.default_rng(seed).permutation(4000)[:1600]
    loadings = spike_slab_gibbs(seed=seed)[kept].reshape(4, 400, 20, 6)
    dims = ("chain", "draw", "item", "factor")
    posterior = xr.Dataset({"Lambda": (dims, loadings), "phi": (dims, (loadings != 0).astype(int))})
    return xr.DataTree.from_dict({"posterior": posterior})


def spike_slab_reference(fit):
    loadings = spike_slab_gibbs()
    columns = columns_of(loadings, spike_slab_data()[2])
    return {"inclusion": (np.take_along_axis(loadings, columns[:, None], 2) != 0).mean(0).T}


def spike_slab_call(fit, model):
    return azm.summarize(
        fit, azm.Loadings("Lambda", "factor", symmetry="signed_permutation", unsigned="phi")
    )


def spike_slab_inclusion(run):
    right = run.truth["inclusion"]
    close("inclusion probabilities", matched(means(run.out, "phi").T, right), right, 0.05)


CASES = [
    Case(
        "horseshoe_mgp",
        "horseshoe_mgp",
        horseshoe_model,
        horseshoe_reference,
        (one_mode, horseshoe_reweighted),
        sample=horseshoe_fit,
        reference_reads_fit=False,
    ),
    Case(
        "spike_slab",
        "spike_slab",
        None,
        spike_slab_reference,
        (one_mode, spike_slab_inclusion),
        call=spike_slab_call,
        sample=spike_slab_fit,
        reference_reads_fit=False,
    ),
]
