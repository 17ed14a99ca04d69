"""Posteriors that have both a symmetry and real modes.

No chain leaves its mode or changes its labels, but each has labels of its own. Every function
returns the draws, the role and each chain's mode.
"""

import numpy as np
import xarray as xr
from scipy.stats import ortho_group

import arviz_multimodal as azm

DIMS = ("chain", "draw")


def mixture(seed, k=4, n_modes=3, n_draws=400, *, keep=("w", "mu", "sigma")):
    """Gibbs draws of k normals fitted to k + 1 groups. Each mode joins another pair of groups."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(k + 1), 60)
    y = rng.normal(np.cumsum(rng.uniform(4, 4.6, k + 1))[group], 0.4)
    y -= y.mean()
    mode, trace = np.repeat(np.arange(n_modes), 2), []
    for joined in rng.permutation(k)[mode]:
        z, var = rng.permutation(k)[group - (group > joined)], np.ones(k)
        for sweep in range(20 + n_draws):
            count = np.bincount(z, minlength=k)
            precision = 0.01 + count / var
            mu = rng.normal(np.bincount(z, y, k) / var / precision, precision**-0.5)
            var = (0.5 + np.bincount(z, (y - mu[z]) ** 2, k) / 2) / rng.gamma(2 + count / 2)
            w = rng.dirichlet(2 + count)
            score = np.log(w / np.sqrt(var)) - (y[:, None] - mu) ** 2 / (2 * var)
            z = (score + rng.gumbel(size=score.shape)).argmax(1)
            moves = rng.gamma(1 + np.bincount(k * z[:-1] + z[1:], minlength=k * k)).reshape(k, k)
            if sweep >= 20:
                trace.append((w, mu, np.sqrt(var), z, moves / moves.sum(1, keepdims=True)))
    dims = {"w": ["k"], "mu": ["k"], "sigma": ["k"], "z": ["obs"], "P": ["k", "k_to"]}
    draws = {
        name: ((*DIMS, *dims[name]), np.reshape(x, (len(mode), n_draws, *x[0].shape)))
        for name, x in zip(dims, zip(*trace, strict=True), strict=True)
        if name in keep
    }
    role = azm.Components(
        ["k", "k_to"][: 1 + ("P" in keep)], allocation="z" if "z" in keep else None
    )
    return xr.Dataset(draws), role, mode


def hidden_markov(seed, k=4, n_modes=3, n_draws=400):
    return mixture(seed, k, n_modes, n_draws, keep=("P", "mu", "sigma"))


def allocated(seed, k=4, n_modes=3, n_draws=400):
    return mixture(seed, k, n_modes, n_draws, keep=("w", "mu", "sigma", "z"))


def _columns(rng, k, n_modes, n_draws):
    """As (chain, draw, item, column): k of k + 2 sparse columns, another set in each mode."""
    items = 4 * (k + 2)
    truth = 0.1 * rng.standard_normal((items, k + 2))
    truth[np.arange(items), np.arange(items) % (k + 2)] = rng.uniform(0.6, 0.9, items)
    kept = []
    while len(kept) < n_modes:
        if (columns := sorted(rng.permutation(k + 2)[:k])) not in kept:
            kept.append(columns)
    mode = np.repeat(np.arange(n_modes), 2)
    return np.array([rng.normal(truth[:, kept[m]], 0.06, (n_draws, items, k)) for m in mode]), mode


def _turns(rng, k, n_chains, rotate):
    if rotate:
        return ortho_group.rvs(k, n_chains, random_state=rng)[:, None]
    orders = [np.eye(k)[rng.permutation(k)] * rng.choice([-1, 1], k) for _ in range(n_chains)]
    return np.array(orders)[:, None]


def factors(seed, k=3, n_modes=3, n_draws=400, *, rotate=False):
    rng = np.random.default_rng(seed)
    values, mode = _columns(rng, k, n_modes, n_draws)
    draws = xr.Dataset({"W": ((*DIMS, "item", "k"), values @ _turns(rng, k, len(mode), rotate))})
    return (
        draws,
        azm.Loadings("W", "k", symmetry="rotation" if rotate else "signed_permutation"),
        mode,
    )


def rotated_factors(seed, k=3, n_modes=3, n_draws=400):
    return factors(seed, k, n_modes, n_draws, rotate=True)


def positions(seed, k=2, n_modes=3, n_draws=400):
    draws, _, mode = factors(seed, k, n_modes, n_draws, rotate=True)
    shift = np.random.default_rng(seed).normal(size=(len(mode), 1, 1, k))
    return draws + shift, azm.Positions("W", "item", "k"), mode


def factorization(seed, k=3, n_modes=3, n_draws=400):
    rng = np.random.default_rng(seed)
    (first, mode), (second, _) = (_columns(rng, k, n_modes, n_draws) for _ in range(2))
    turns, scale = _turns(rng, k, len(mode), False), rng.lognormal(size=(len(mode), 1, 1, k))
    draws = {
        "W": ((*DIMS, "row", "k"), first @ turns * scale),
        "H": ((*DIMS, "column", "k"), second @ turns / scale),
    }
    return xr.Dataset(draws), azm.Factorization(["W", "H"], "k", symmetry="scale"), mode


def angles(seed, k=3, n_modes=3, n_draws=400):
    """Between them the modes cover the first angle's circle, so any one cut would split one."""
    rng = np.random.default_rng(seed)
    mode = np.repeat(np.arange(n_modes), 2)
    centre = 2 * np.pi * (mode[:, None, None] / n_modes + rng.random(k))
    spread = np.r_[0.6, np.full(k - 1, 0.05)]
    phase = rng.normal(centre, spread, (len(mode), n_draws, k)) % (2 * np.pi)
    return xr.Dataset({"phase": ((*DIMS, "k"), phase)}), azm.Periodic("phase"), mode


KINDS = [
    *(mixture, hidden_markov, allocated, factors, rotated_factors),
    *(positions, factorization, angles),
]


def has_right_modes(out, mode_of_chain):
    """That many modes, each chain wholly in one, and no draw relabelled apart from its chain."""
    label = out["modes"]["label"].values
    pairs = {*zip(label[:, 0], mode_of_chain, strict=True)}
    n_modes = mode_of_chain.max() + 1
    if not ((label == label[:, :1]).all() and len(pairs) == n_modes == label.max() + 1):
        return False
    alignment = out["alignment"]
    if (
        "k_rotation" in alignment and "k_scale" not in alignment
    ):  # which a rotation changes a little from draw to draw
        return bool(np.ptp(alignment["k_rotation"].values, axis=1).max() < 0.9)
    parts = (alignment[part].values for part in ("k_permutation", "k_sign") if part in alignment)
    return not any(np.ptp(part, axis=1).any() for part in parts)
