"""Synthetic posteriors of known shape. Each gives (chain, draw, entry) draws."""

import numpy as np
from scipy.signal import lfilter

SHAPE = (4, 500)


def normal(rng, n_entries, phi=0.0, shape=SHAPE):
    """Standard normal draws, autoregressive within each chain."""
    noise = rng.standard_normal((*shape, n_entries))
    noise[:, 1:] *= np.sqrt(1 - phi**2)
    return lfilter([1], [1, -phi], noise, axis=1)


def repeated(rng, draws, acceptance):
    """Hold each draw for a while, as a Metropolis sampler does."""
    moves = rng.random(draws.shape[:2]) < acceptance
    held = np.maximum.accumulate(moves * np.arange(draws.shape[1]), axis=1)
    return np.take_along_axis(draws, held[..., None], axis=1)


def banana(rng, n_entries, phi=0.0, thickness=0.1, shape=SHAPE):
    x = normal(rng, n_entries, phi, shape)
    x[..., 1] = x[..., 0] ** 2 + thickness * x[..., 1]
    return x


def funnel(rng, n_entries, phi=0.0):
    x = normal(rng, n_entries, phi)
    x[..., 1:] *= np.exp(1.5 * x[..., :1])
    return x


def arc(rng, n_entries, turn, shape=SHAPE):
    x = normal(rng, n_entries, shape=shape)
    angle = rng.uniform(0, 2 * np.pi * turn, shape)
    x[..., :2] = 0.03 * x[..., :2] + np.stack([np.cos(angle), np.sin(angle)], axis=-1)
    return x


UNIMODAL = {
    "normal_1": lambda rng: normal(rng, 1),
    "normal_300": lambda rng: normal(rng, 300),
    "more_entries_than_draws": lambda rng: normal(rng, 1000, shape=(4, 50)),
    "few_draws": lambda rng: normal(rng, 5, shape=(2, 15)),
    "uniform": lambda rng: rng.random((*SHAPE, 10)),
    "lognormal": lambda rng: np.exp(2 * normal(rng, 10)),
    "sparse_simplex": lambda rng: rng.dirichlet(np.r_[5, np.full(7, 0.1)], SHAPE),
    "cauchy": lambda rng: rng.standard_cauchy((*SHAPE, 30)),
    "multivariate_t": lambda rng: normal(rng, 10) / np.sqrt(rng.chisquare(2, (*SHAPE, 1))),
    "slow_lognormal": lambda rng: np.exp(2 * normal(rng, 10, 0.95)),
    "banana": lambda rng: banana(rng, 2),
    "banana_in_noise": lambda rng: banana(rng, 50),
    "slow_banana": lambda rng: banana(rng, 3, 0.95),
    "long_thin_banana": lambda rng: banana(rng, 2, thickness=0.02, shape=(4, 10000)),
    "funnel": lambda rng: funnel(rng, 10),
    "slow_funnel": lambda rng: funnel(rng, 10, 0.95),
    "ring": lambda rng: arc(rng, 2, 1),
    "horseshoe_in_noise": lambda rng: arc(rng, 20, 0.7, (4, 2000)),
    "slow": lambda rng: normal(rng, 5, 0.99),
    "slow_300": lambda rng: normal(rng, 300, 0.99),
    "sluggish_300": lambda rng: normal(rng, 300, 0.9),
    "one_slow_chain": lambda rng: normal(rng, 20, 0.995, (1, 2000)),
    "repeats": lambda rng: repeated(rng, normal(rng, 5, 0.8), 0.05),
    "repeats_by_entry": lambda rng: np.concatenate(
        [repeated(rng, normal(rng, 1), 0.1) for _ in range(6)], axis=-1
    ),
    "counts": lambda rng: rng.poisson([0.3, 3, 30], (*SHAPE, 3)),
    "binary": lambda rng: rng.random((*SHAPE, 4)) < [0.5, 0.3, 0.05, 0.001],
    "rounded": lambda rng: normal(rng, 3).round(1) * [1, 0, 1e9],
}


def mixture(rng, centres, weights=None, widths=None, phi=0.0, label=None):
    """Draws around the centres, and each draw's mode."""
    centres = np.asarray(centres, float)
    if label is None:
        label = rng.choice(len(centres), SHAPE, p=weights)
    widths = np.ones(len(centres)) if widths is None else np.asarray(widths)
    noise = normal(rng, centres.shape[1], phi, label.shape)
    return centres[label] + widths[label][..., None] * noise, label


def stuck(*modes):
    return np.repeat(modes, SHAPE[1]).reshape(len(modes), -1)


def apart(n_entries, distance, n_differing=1):
    """Two centres that differ in the first few entries."""
    centres = np.zeros((2, n_entries))
    centres[1, :n_differing] = distance / np.sqrt(n_differing)
    return centres


def side_by_side(rng, n_entries):
    x, label = mixture(rng, apart(n_entries, 8))
    x[..., 1:] *= rng.uniform(5, 20, n_entries - 1)
    return x @ np.linalg.qr(rng.normal(size=(n_entries, n_entries)))[0], label


def under_correlated_noise(rng):
    x, label = mixture(rng, apart(400, 14, 25), label=stuck(0, 0, 1, 1))
    x[..., 25:] += normal(rng, 40) @ rng.normal(size=(40, 375))
    return x, label


def heavy_tailed_pair(rng):
    label = rng.integers(2, size=SHAPE)
    return apart(5, 30, 2)[label] + rng.standard_t(3, (*SHAPE, 5)), label


def in_mixed_units(rng):
    x, label = mixture(rng, apart(4, 9))
    return x * [1e-9, 1e9, 1, 0] + [1, 0, 1e6, 3], label


def rare_jumps(rng):
    label = rng.permutation(np.arange(20) % 4).repeat(100).reshape(SHAPE)
    return mixture(rng, 6 * rng.normal(size=(4, 8)), label=label)


CIRCLE = np.linspace(0, 2 * np.pi, 12, endpoint=False)
CORNERS = np.array([[i >> bit & 1 for bit in range(3)] for i in range(8)])

MULTIMODAL = {
    "close": lambda rng: mixture(rng, apart(1, 4.5)),
    "unequal_weights": lambda rng: mixture(rng, apart(5, 12), [0.98, 0.02]),
    "unequal_widths": lambda rng: mixture(rng, apart(10, 8, 10), [0.7, 0.3], [1, 0.05]),
    "light_wide_mode": lambda rng: mixture(rng, apart(3, 8, 3), [0.1, 0.9], [1, 0.01]),
    "one_entry_of_1000": lambda rng: mixture(rng, apart(1000, 8), [0.7, 0.3]),
    "a_little_in_500": lambda rng: mixture(rng, apart(500, 10, 500), [0.8, 0.2]),
    "side_by_side_2": lambda rng: side_by_side(rng, 2),
    "side_by_side_12": lambda rng: side_by_side(rng, 12),
    "under_correlated_noise": under_correlated_noise,
    "stuck": lambda rng: mixture(rng, 5 * rng.normal(size=(3, 10)), label=stuck(0, 1, 2, 0)),
    "stuck_and_slow": lambda rng: mixture(rng, apart(5, 20), phi=0.95, label=stuck(0, 1, 1, 1)),
    "stuck_and_crawling": lambda rng: mixture(rng, apart(5, 30), phi=0.99, label=stuck(0, 1, 1, 1)),
    "rare_jumps": rare_jumps,
    "corners": lambda rng: mixture(rng, 9 * np.tile(CORNERS, 4), np.arange(1, 9) / 36),
    "circle": lambda rng: mixture(rng, 20 * np.c_[np.cos(CIRCLE), np.sin(CIRCLE)]),
    "grid": lambda rng: mixture(rng, 10 * np.indices((4, 4)).reshape(2, -1).T),
    "scattered": lambda rng: mixture(rng, 8 * rng.normal(size=(10, 6))),
    "heavy_tailed": heavy_tailed_pair,
    "mixed_units": in_mixed_units,
    "counts": lambda rng: (rng.poisson(np.array([2, 30])[z := stuck(0, 1)])[..., None], z),
}
