"""Seeded Gibbs posteriors with known truth, for label and loading alignment.

Labels are 0-based. A permutation acts as ``aligned[s, k] = raw[s, perm[s, k]]``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Case = dict[str, Array]
BURN = 200


def log_joint(x: Array, mu: Array, var: Array, weight: Array) -> Array:
    """Log of weight times spherical normal density for one draw, shape (obs, component)."""
    dist2 = (x**2).sum(1)[:, None] - 2 * x @ mu.T + (mu**2).sum(1)
    return np.log(weight) - 0.5 * (x.shape[1] * np.log(2 * np.pi * var) + dist2 / var)


def class_probs(case: Case) -> Array:
    """Classification probabilities, shape (draw, obs, component); too large to store."""
    x, mu, var, weight = (case[k].astype(float) for k in ("x", "mu", "var", "weight"))
    out = np.empty((len(mu), len(x), mu.shape[1]))
    for s in range(len(mu)):
        logp = log_joint(x, mu[s], var[s], weight[s])
        prob = np.exp(logp - logp.max(1, keepdims=True))
        out[s] = prob / prob.sum(1, keepdims=True)
    return out


def mixture(seed: int, draws: int, n: int, centres: Array, sd: Array, share: Array) -> Case:
    """Random-permutation Gibbs sampler for a spherical Gaussian mixture, started at the truth.

    Priors: mean N(0, 100 I), variance InvGamma(3, 2), weights Dirichlet(4).
    ``undo`` reverses the permutation moves. It is the correct relabelling only while the
    chain does not also swap labels on its own, which overlapping components do.
    """
    rng = np.random.default_rng(seed)
    k, dim = centres.shape
    share = share / share.sum()
    true_z = rng.choice(k, n, p=share)
    x = centres[true_z] + sd[true_z, None] * rng.standard_normal((n, dim))
    z, var, origin = true_z, sd**2, np.arange(k)
    trace = []
    for _ in range(BURN + draws):
        count = np.bincount(z, minlength=k)
        total = np.stack([np.bincount(z, col, k) for col in x.T], 1)
        prec = (0.01 + count / var)[:, None]
        mu = total / var[:, None] / prec + rng.standard_normal((k, dim)) / np.sqrt(prec)
        resid = np.bincount(z, ((x - mu[z]) ** 2).sum(1), k)
        var = (2 + resid / 2) / rng.gamma(3 + count * dim / 2)
        weight = rng.dirichlet(4 + count)
        move = rng.permutation(k)
        mu, var, weight, origin = mu[move], var[move], weight[move], origin[move]
        logp = log_joint(x, mu, var, weight)
        top = logp.max(1)
        cum = np.exp(logp - top[:, None]).cumsum(1)
        z = (cum < rng.random(n)[:, None] * cum[:, -1:]).sum(1)
        loglik = (top + np.log(cum[:, -1])).sum()
        trace.append((mu, var, weight, z.astype(np.int8), loglik, origin.argsort()))
    names = ("mu", "var", "weight", "z", "loglik", "undo")
    case = {
        name: np.array(col)
        for name, col in zip(names, zip(*trace[BURN:], strict=True), strict=True)
    }
    truth = {"true_mu": centres, "true_var": sd**2, "true_weight": share, "true_z": true_z}
    return {"x": x, **case, **truth}


def haar(rng: np.random.Generator, q: int) -> Array:
    """A uniformly distributed orthogonal matrix."""
    basis, tri = np.linalg.qr(rng.standard_normal((q, q)))
    return basis * np.sign(np.diag(tri))


def factor(
    seed: int, draws: int, n: int, p: int, q_true: int, q: int, cross: float = 0.1, chains: int = 4
) -> Case:
    """Gibbs sampler for an unconstrained factor model; chains are stacked along the draws.

    Each variable has one main loading, plus N(0, cross**2) on every true factor.
    Priors: loadings N(0, 1/q), noise variance InvGamma(1, 0.3). Each chain starts from its
    own random rotation and then drifts freely.
    """
    rng = np.random.default_rng(seed)
    truth = cross * rng.standard_normal((p, q_true))
    truth[np.arange(p), np.arange(p) % q_true] += rng.uniform(0.5, 0.9, p)
    true_psi = rng.uniform(0.2, 0.6, p)
    y = rng.standard_normal((n, q_true)) @ truth.T + np.sqrt(true_psi) * rng.standard_normal((n, p))
    trace = []
    for _ in range(chains):
        lam, psi = np.pad(truth, ((0, 0), (0, q - q_true))) @ haar(rng, q), true_psi
        for sweep in range(BURN + draws // chains):
            scaled = lam / psi[:, None]
            cov = np.linalg.inv(np.eye(q) + lam.T @ scaled)
            eta = y @ scaled @ cov + rng.standard_normal((n, q)) @ np.linalg.cholesky(cov).T
            val, vec = np.linalg.eigh(eta.T @ eta)  # diagonalises every row's precision at once
            prec = q + val / psi[:, None]
            mean = y.T @ eta @ vec / psi[:, None] / prec
            lam = (mean + rng.standard_normal((p, q)) / np.sqrt(prec)) @ vec.T
            psi = (0.3 + ((y - eta @ lam.T) ** 2).sum(0) / 2) / rng.gamma(1 + n / 2, size=p)
            if sweep >= BURN:
                trace.append((lam, psi))
    loadings, noise = (np.array(col) for col in zip(*trace, strict=True))
    chain = np.arange(chains).repeat(draws // chains)
    return {"loadings": loadings, "psi": noise, "chain": chain, "y": y, "true_loadings": truth}


def ring(k: int, gap: float) -> Array:
    """Centres on a circle, with neighbours ``gap`` apart."""
    angle = 2 * np.pi * np.arange(k) / k
    return gap / (2 * np.sin(np.pi / k)) * np.c_[np.cos(angle), np.sin(angle)]


def grid(rows: int, cols: int, gap: float) -> Array:
    """Centres on a centred rectangular grid."""
    points = gap * np.indices((rows, cols)).reshape(2, -1).T
    return points - points.mean(0)


def graded(seed: int, draws: int, n: int, centres: Array) -> Case:
    """A mixture whose spreads (0.8 to 1.2) and weights (1 to 2) grow with the label."""
    k = len(centres)
    return mixture(seed, draws, n, centres, np.linspace(0.8, 1.2, k), np.linspace(1, 2, k))


CASES: dict[str, Callable[..., Case]] = {
    "mix_k5": lambda seed=1: graded(seed, 4000, 1000, ring(5, 4.0)),
    "mix_k15": lambda seed=2: graded(seed, 2000, 1000, grid(3, 5, 5.0)),
    "mix_overlap": lambda seed=3: graded(seed, 2000, 400, ring(4, 1.8)),
    "fa_p50_q5": lambda seed=4: factor(seed, 4000, 300, 50, 5, 5),
    "fa_p200_q10": lambda seed=5: factor(seed, 2000, 300, 200, 10, 10),
    "fa_overfit": lambda seed=6: factor(seed, 2000, 200, 30, 3, 6),
}
