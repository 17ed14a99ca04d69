"""Posteriors for the calibration of `modes`. The unit tests use none of them.

Each maps a random generator to a dict of (chain, draw, ...) arrays. Sizes, scales and shapes are
drawn afresh each time.
"""

import numpy as np
from scipy import stats
from scipy.special import expit, softmax

from tests.multimodality.shapes import normal, repeated

SHAPE = (4, 1000)


def draws(rng, n_entries, shape=SHAPE):
    """Standard normals, as independent as NUTS's or as slow as a Gibbs sampler's."""
    return normal(rng, n_entries, rng.choice([-0.2, 0, 0.5, 0.8, 0.95]), shape)


def of_family(rng, family, n_entries, shape=SHAPE):
    return family.ppf(stats.norm.cdf(draws(rng, n_entries, shape)))


def mixing_matrix(rng, n_entries):
    """Correlates entries, through a full matrix or a few factors, and gives them units."""
    if n_entries <= 50:
        turn = np.linalg.qr(rng.normal(size=(n_entries, n_entries)))[0]
        matrix = np.exp(rng.normal(0, 0.7, (n_entries, 1))) * turn
    else:
        factors = rng.normal(size=(n_entries, 5))
        matrix = np.eye(n_entries) + factors @ factors.T / np.sqrt(5 * n_entries)
    return matrix * np.exp(rng.normal(0, 2, n_entries))


def correlated(rng):
    n_entries = rng.choice([2, 7, 40, 150])
    return {"x": draws(rng, n_entries) @ mixing_matrix(rng, n_entries)}


def skewed(rng):
    gamma = of_family(rng, stats.gamma(rng.uniform(0.1, 3)), 3)
    return {"a": gamma, "b": 1 / gamma, "c": np.exp(rng.uniform(1, 4) * draws(rng, 10))}


def heavy_tails(rng):
    x = of_family(rng, stats.t(rng.uniform(0.7, 3)), 4)
    return {"x": x @ mixing_matrix(rng, 4), "ratio": x[..., 0] / x[..., 1]}


def horseshoe(rng):
    local = np.abs(np.tan(np.pi * (stats.norm.cdf(draws(rng, 25)) - 0.5)))
    scale = np.exp(draws(rng, 1) - 2)
    beta = scale * local * draws(rng, 25)
    return {"local": local, "scale": scale, "beta": beta, "kappa": 1 / (1 + local**2)}


def bounded(rng):
    box, edge = stats.norm.cdf(draws(rng, 6)), np.abs(draws(rng, 3))
    return {"box": box, "edge": edge, "sorted": np.sort(box, axis=-1)}


def saturated(rng):
    x = rng.uniform(1, 8) * draws(rng, 5) + rng.normal(size=5)
    return {"x": x, "p": expit(x), "w": softmax(x, axis=-1), "tanh": np.tanh(x).astype("f4")}


def jumps(rng):
    x = draws(rng, 3) + rng.uniform(0, 2)
    steps = {"sign": np.sign(x), "cost": np.where(x[..., 0] > x[..., 1], 50, 0) + x[..., 2]}
    return {"x": x, "inverse": 1 / x, "clipped": x.clip(0.5, 2), "rounded": 10 * x.round()} | steps


def angles(rng):
    xy = draws(rng, 2) - np.array([rng.uniform(0, 6), 0])
    angle = np.arctan2(xy[..., 1], xy[..., 0])
    return {"xy": xy, "angle": angle, "sine": np.sin(3 * angle)}


def curved(rng):
    x = draws(rng, rng.choice([2, 3, 12]))
    bend = rng.choice([np.square, np.abs, np.exp, lambda t: np.sin(2 * t), lambda t: t**3])
    x[..., 1] = bend(x[..., 0]) + np.exp(rng.uniform(-3, 0)) * x[..., 1]
    return {"x": x @ mixing_matrix(rng, x.shape[-1])}


def product_ridge(rng):
    x = draws(rng, 2)
    return {"a": np.exp(x[..., 0]), "b": np.exp(0.05 * x[..., 1] - x[..., 0])}


def sphere(rng):
    x = draws(rng, rng.choice([2, 3, 8]))
    return {"u": x / np.linalg.norm(x, axis=-1, keepdims=True)}


def cross(rng):
    x = draws(rng, 3)
    return {"x": x[..., 1:] * np.exp(rng.uniform(0.5, 2) * x[..., :1] * [1, -1])}


def discrete(rng):
    counts = of_family(rng, stats.poisson(np.exp(rng.uniform(-2, 5, 3))), 3).astype(int)
    flags = draws(rng, 20) < rng.normal(size=20)
    return {"counts": counts, "flags": flags, "rate": counts / 7, "log": np.log1p(counts)}


def spike_and_slab(rng):
    included, slab = draws(rng, 8) < rng.normal(size=8), draws(rng, 8)
    return {"included": included, "slab": slab, "beta": included * slab}


def sticky(rng):
    return {"x": repeated(rng, draws(rng, rng.choice([1, 4, 30])), rng.uniform(0.02, 0.3))}


def slow(rng):
    return {"x": normal(rng, rng.choice([1, 3, 30]), 1 - 10 ** rng.uniform(-4, -1.5), SHAPE)}


def walkers(rng):
    return {"x": normal(rng, 4, 1 - 10 ** rng.uniform(-5, -1.5), (32, 200))}


def warm_up(rng):
    x, decay = draws(rng, 5), np.exp(-np.arange(SHAPE[1]) / rng.uniform(3, 60))
    return {"x": x + rng.normal(0, 40, (rng.choice([1, 4]), 1, 5)) * decay[:, None]}


def short(rng):
    shape = [(1, 200), (4, 50), (2, 100), (1, 80)][rng.integers(4)]
    return {"x": draws(rng, 20, shape), "s": np.exp(draws(rng, 3, shape))}


def resampled(rng):
    x = 2 * rng.normal(size=(4000, 4))
    weight = softmax(-0.5 * rng.uniform(0.5, 3) * (x**2).sum(axis=1))
    return {"x": x[rng.choice(4000, (1, 4000), p=weight)]}


def single_precision(rng):
    w = softmax(draws(rng, 6), axis=-1).astype("f4")
    x = (1e4 + 0.05 * draws(rng, 2)).astype("f4")
    return {"w": w, "total": w.sum(-1), "residue": w.sum(-1) - 1, "x": x, "fixed": 0 * x + 3}


def series(rng):
    return {"level": draws(rng, 200).cumsum(axis=-1) * np.exp(0.3 * draws(rng, 1))}


UNIMODAL = [
    *(correlated, skewed, heavy_tails, horseshoe, bounded, saturated, jumps, angles, curved),
    *(product_ridge, sphere, cross, discrete, spike_and_slab, sticky, slow, walkers, warm_up),
    *(short, resampled, single_precision, series),
]


def two_normals(rng, n_entries, share, along):
    """Independent draws of two modes, 6 standard deviations apart by Mahalanobis's distance."""
    x, minor = rng.standard_normal((*SHAPE, n_entries)), rng.random(SHAPE) < share
    if along == "one entry":
        x[..., rng.integers(n_entries)] += 6 * minor
        return {"x": x * np.exp(rng.normal(0, 2, n_entries))}
    direction = rng.normal(size=n_entries)
    x += 6 * minor[..., None] * direction / np.linalg.norm(direction)
    return {"x": x @ mixing_matrix(rng, n_entries) if along == "any, correlated" else x}


def members(rng, n_modes, shape=SHAPE):
    """Each draw's mode: chains are stuck, jump now and then, or mix freely."""
    hold = rng.choice([1, 25, shape[1]] if n_modes <= shape[0] else [1, 10])
    label = rng.permutation(np.arange(shape[0] * shape[1] // hold) % n_modes)
    return label.repeat(hold).reshape(shape)


def centres(rng, n_modes, n_entries, apart=8):
    points = rng.normal(size=(n_modes, n_entries))
    return points * apart / np.sort(np.linalg.norm(points[:, None] - points, axis=2), None)[n_modes]


def several(rng):
    n_modes, n_entries = rng.integers(3, 9), rng.choice([1, 2, 5, 20, 100])
    x = centres(rng, n_modes, n_entries)[members(rng, n_modes)] + normal(rng, n_entries, 0.3, SHAPE)
    return n_modes, {"x": x @ mixing_matrix(rng, n_entries)}


def skewed_pair(rng):
    x = draws(rng, 4) + 8 * members(rng, 2)[..., None] * [1, 0, 0, 0]
    return 2, {"x": np.exp(rng.uniform(0.2, 1) * x)}


def bounded_pair(rng):
    x = draws(rng, 3) + (8 * members(rng, 2)[..., None] - 4) * [1, 0, 0]
    return 2, {"p": expit(rng.uniform(0.3, 1) * x)}


def with_deterministics(rng):
    x = draws(rng, 3) + (8 * members(rng, 2)[..., None] - 4) * [1, 0, 0]
    return 2, {"x": x, "p": expit(3 * x), "square": x**2, "inverse": 1 / x, "total": x.sum(-1)}


def two_bananas(rng):
    x = draws(rng, 2)
    x[..., 1] = x[..., 0] ** 2 / 2 + 0.3 * x[..., 1] + 1
    return 2, {"x": x * (2 * members(rng, 2)[..., None] - 1) @ mixing_matrix(rng, 2)}


def widths(rng):
    n_entries = rng.choice([10, 20, 100])
    return 2, {"x": draws(rng, n_entries) * rng.uniform(6, 20) ** members(rng, 2)[..., None]}


def narrow_and_wide(rng):
    label = members(rng, 2)[..., None]
    return 2, {"x": draws(rng, 3) * (10 ** rng.uniform(-3, -1)) ** label + 5 * label}


def student_pair(rng):
    x = of_family(rng, stats.t(4), 5)
    return 2, {"x": x + 14 * members(rng, 2)[..., None] * np.eye(5)[0]}


def count_pair(rng):
    low = np.exp(rng.uniform(0, 5))
    return 2, {"n": rng.poisson(np.array([low, (low**0.5 + 4) ** 2])[members(rng, 2)])}


def with_indicator(rng):
    label = members(rng, 2)
    return 2, {"z": label, "x": draws(rng, 3) + 8 * label[..., None]}


def sticky_pair(rng):
    x = normal(rng, 4, 0.5, SHAPE) + 5 * members(rng, 2)[..., None]
    return 2, {"x": repeated(rng, x, rng.uniform(0.1, 0.4))}


def warmed_up_pair(rng):
    decay = np.exp(-np.arange(SHAPE[1]) / rng.uniform(3, 30))[:, None]
    x = normal(rng, 3, 0.5, SHAPE) + 6 * np.array([0, 1, 1, 0])[:, None, None]
    return 2, {"x": x + rng.normal(0, 40, (4, 1, 3)) * decay}


def short_pair(rng):
    shape = [(1, 200), (4, 50), (2, 100)][rng.integers(3)]
    return 2, {"x": normal(rng, 5, 0.3, shape) + centres(rng, 2, 5)[members(rng, 2, shape)]}


def long_run(rng):
    label = rng.choice(3, (4, 25_000), p=[0.9, 0.098, 0.002])
    return 3, {"x": normal(rng, 4, 0.5, label.shape) + centres(rng, 3, 4)[label]}


MULTIMODAL = [
    *(several, skewed_pair, bounded_pair, with_deterministics, two_bananas, widths),
    *(narrow_and_wide, student_pair, count_pair, with_indicator, sticky_pair, warmed_up_pair),
    *(short_pair, long_run),
]
