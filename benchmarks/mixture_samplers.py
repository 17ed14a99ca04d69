"""Three Gibbs samplers for a normal mixture whose number of components is unknown."""

import numpy as np
import xarray as xr
from scipy.special import gammaln

MOST_COMPONENTS = 20


def overfitted(rng, counts):
    """Ten components, with a sparse Dirichlet prior on their weights."""
    return np.arange(10), rng.dirichlet(0.01 + counts[:10])


def dirichlet_process(rng, counts):
    """Stick-breaking with a concentration of one, truncated at fifteen."""
    counts = counts[:15]
    sticks = np.r_[rng.beta(1 + counts, 1 + counts.sum() - counts.cumsum())[:-1], 1]
    return np.arange(15), sticks * np.r_[1, np.cumprod(1 - sticks[:-1])]


def telescoping(rng, counts):
    """The number of components is sampled, given the occupied ones, under a geometric prior."""
    filled = np.flatnonzero(counts)
    sizes = np.arange(len(filled), MOST_COMPONENTS + 1)
    logs = gammaln(sizes + 1) - gammaln(sizes - len(filled) + 1) + sizes * np.log(0.7)
    logs += gammaln(sizes) - gammaln(sizes + counts.sum())
    size = sizes[np.argmax(logs + rng.gumbel(size=len(sizes)))]
    kept = rng.permutation(np.r_[filled, np.flatnonzero(counts == 0)][:size])
    return kept, rng.dirichlet(1 + counts[kept])


SAMPLERS = {
    function.__name__: function for function in (overfitted, dirichlet_process, telescoping)
}


def sample(weights_step, y, rng, chains=4, draws=500, warm_up=500):
    """All three share the components' prior. Draws with fewer components are padded with NaN."""
    found = {
        name: np.full((chains, draws, MOST_COMPONENTS), np.nan) for name in ("w", "mu", "sigma")
    }
    labels = np.empty((chains, draws, len(y)), np.int8)
    spread = np.ptp(y) ** 2
    for chain in range(chains):
        z = rng.permutation(8)[np.argsort(np.argsort(y)) * 8 // len(y)]
        variance = np.full(MOST_COMPONENTS, spread / 400)
        for draw in range(-warm_up, draws):
            n, total, squares = (np.bincount(z, y**power, MOST_COMPONENTS) for power in range(3))
            precision = n / variance + 1 / spread
            mu = rng.normal((total / variance + y.mean() / spread) / precision, precision**-0.5)
            scatter = squares - 2 * mu * total + n * mu**2
            variance = (spread / 400 + scatter / 2) / rng.gamma(2 + n / 2)
            kept, w = weights_step(rng, n)
            mu, sigma = mu[kept], variance[kept] ** 0.5
            variance[: len(kept)] = sigma**2
            logs = np.log(w / sigma + 1e-300) - ((y[:, None] - mu) / sigma) ** 2 / 2
            z = np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)
            if draw >= 0:
                labels[chain, draw] = z
                for name, values in {"w": w, "mu": mu, "sigma": sigma}.items():
                    found[name][chain, draw, : len(kept)] = values
    variables = {name: (("chain", "draw", "k"), values) for name, values in found.items()}
    fit = xr.Dataset(variables).dropna("k", how="all")
    return fit.assign(z=(("chain", "draw", "obs"), labels))
