"""How often the draws alone make `suggest_roles` assume a role: wrongly, and where there is one.

Usage: ``python -m benchmarks.false_roles [FIRST_SEED]``. It takes a few CPU minutes.
"""

import sys
from collections import Counter

import numpy as np

import arviz_multimodal as azm
from benchmarks import ordinary_posteriors as ordinary
from benchmarks.ordinary_posteriors import TURN, Noise


def stretches(z):
    """The stretch of each draw: a chain keeps one copy, or moves on every few draws."""
    n_chains, n_draws = z.shape
    length = n_draws if n_chains > 2 and z.rng.random() < 0.6 else z.size(1, 50)
    return np.arange(n_chains * n_draws).reshape(z.shape) // length


def copies(z, sample):
    """A random element for each stretch, and not one and the same for all."""
    stretch = stretches(z)
    while not np.ptp(elements := sample(stretch.max() + 1), axis=0).any():
        pass
    return elements[stretch]


def mixture(z):
    """Neighbouring means are 6 to 60 standard deviations apart."""
    k = z.size(2, 10)
    order = copies(z, lambda n: np.argsort(z.rng.random((n, k))))
    mu = z.scale(6, 60, k).cumsum() + z(k)
    return {"mu": np.take_along_axis(mu, order, -1)}


def profiles(z):
    k, n = z.size(2, 10), z.size(3, 30)
    order = copies(z, lambda n: np.argsort(z.rng.random((n, k))))
    p = 1 / (1 + np.exp(z.rng.normal(0, 1.5, (n, k)) + z.scale(0.05, 0.5) * z(n, k)))
    return {"p": np.take_along_axis(p, order[:, :, None], -1)}


def flipping_loadings(z):
    k, n = z.size(1, 5), z.size(6, 30)
    sign = copies(z, lambda n: z.rng.choice([-1, 1], (n, k)))
    return {"W": (z.rng.normal(size=(n, k)) + z.scale(0.05, 0.4) * z(n, k)) * sign[:, :, None]}


def rotating_loadings(z):
    k, n = z.size(2, 5), z.size(8, 30)
    turn = copies(z, lambda n: np.linalg.qr(z.rng.normal(size=(n, k, k)))[0])
    return {"W": (z.rng.normal(size=(n, k)) + z.scale(0.05, 0.4) * z(n, k)) @ turn}


def allocation(z):
    k, n = z.size(2, 8), z.size(40, 200)
    order = copies(z, lambda n: np.argsort(z.rng.random((n, k))))
    labels = (np.arange(n) + (z.uniform(n) < z.rng.uniform(0, 0.15))) % k
    return {"z": np.take_along_axis(order, labels, -1)}


def angle(z):
    """The seam is within 1.5 standard deviations of the mean."""
    return {"phase": z.scale(0.02, 0.8) * (z.rng.uniform(-1.5, 1.5) + z()) % TURN}


# With the right role's symmetry, or else its kind.
SYMMETRIC = {
    mixture: "components",
    profiles: "components",
    flipping_loadings: "sign",
    rotating_loadings: "rotation",
    allocation: "allocation",
    angle: "periodic",
}


def outcome(kind, seed, memory):
    noise = Noise(np.random.default_rng([seed, *kind.__name__.encode()]))
    noise.memory = memory or noise.memory
    roles = azm.suggest_roles(kind(noise), n_jobs=1, progressbar=False)
    if not (roles or roles.to_stack):
        return "offered" if roles.offers else "nothing"
    found = [getattr(role, "symmetry", role.kind) for role in roles]
    return "right role" if found == [SYMMETRIC.get(kind)] else "false role"


if __name__ == "__main__":
    first = int(sys.argv[1]) if sys.argv[1:] else 20_000
    for title, kinds, n_seeds, memory in [
        ("Development kinds", ordinary.DEVELOPMENT, 32, None),
        ("Held-out kinds", ordinary.HELD_OUT, 64, None),
        ("Chains that hardly move", ordinary.DEVELOPMENT + ordinary.HELD_OUT, 6, 0.995),
        ("With a symmetry", SYMMETRIC, 50, None),
    ]:
        total = Counter()
        for kind in kinds:
            found = Counter(outcome(kind, first + seed, memory) for seed in range(n_seeds))
            total += found
            print(f"    {kind.__name__}: {dict(found)}", flush=True)
        print(f"{title}: {dict(total)} of {total.total()}")
