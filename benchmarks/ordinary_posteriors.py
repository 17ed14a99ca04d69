"""Simulated posteriors with no symmetry to remove, for `false_roles`.

Each kind is a function of a `Noise` that returns a dict of (chain, draw, ...) arrays. Sizes, scales
and autocorrelation are drawn afresh for every seed. The detector's limits were chosen on
`DEVELOPMENT`; `HELD_OUT` was written afterwards.
"""

import numpy as np
from scipy import signal, special, stats

TURN = 2 * np.pi


class Noise:
    """Standard normal chains, of a random length and autocorrelation."""

    def __init__(self, rng):
        self.rng = rng
        self.shape = (int(rng.choice([1, 2, 4, 4, 4])), int(rng.choice([250, 500, 1000])))
        self.memory = rng.choice([0, 0, 0.3, 0.6, 0.9])

    def __call__(self, *shape):
        white = self.rng.normal(size=(*self.shape, *shape))
        white[:, 1:] *= np.sqrt(1 - self.memory**2)
        return signal.lfilter([1], [1, -self.memory], white, axis=1)

    def uniform(self, *shape):
        return special.ndtr(self(*shape))

    def size(self, low, high):
        return int(np.exp(self.rng.uniform(np.log(low), np.log(high + 1))))

    def scale(self, low, high, size=None):
        return np.exp(self.rng.uniform(np.log(low), np.log(high), size))


def regression(z):
    n = z.size(2, 20)
    mixing = np.eye(n) + z.rng.normal(0, z.scale(0.05, 2), (n, n))
    beta = z.rng.normal(size=n) + z(n) @ mixing * z.scale(0.02, 1, n)
    return {"beta": beta, "sigma": np.exp(0.1 * z())}


def vague_intercept(z):
    n = z.size(3, 15)
    slopes = np.linspace(-1, 1, n) + z.scale(0.005, 0.1) * z(n)
    return {"beta": np.concatenate([z.scale(0.3, 5) * z(1), slopes], axis=-1)}


def collinear(z):
    n = z.size(2, 4)
    ridge = z.scale(1, 30) * z(1) * z.rng.choice([-1, 1], n)
    return {f"b{k}": x for k, x in enumerate(np.moveaxis(ridge + 0.1 * z(n), -1, 0))} | {"b": ridge}


def hierarchical(z):
    n, tau, mu = z.size(2, 30), np.abs(z(1)) * z.scale(0.2, 5), z(1) * z.scale(0.1, 10)
    offset = z(n) + z.rng.normal(0, 0.5, n)
    return {"mu": mu[..., 0], "tau": tau[..., 0], "offset": offset, "theta": mu + tau * offset}


def varying_slopes(z):
    n, k = z.size(4, 20), z.size(2, 4)
    offset, scale = z.rng.normal(size=(n, k)) + z.scale(0.1, 1) * z(n, k), np.exp(0.4 * z(1, k))
    return {
        "offset": offset,
        "sd": scale[..., 0, :],
        "b": z.scale(0.1, 3) * z(1, k) + scale * offset,
    }


def heavy_tails(z):
    n = z.size(2, 8)
    tails = z(n) / np.abs(z(1 if z.rng.random() < 0.5 else n))
    return {"b": z.rng.normal(size=n) + z.scale(0.01, 1, n) * tails, "scale": np.abs(tails)}


def shrinkage(z):
    n = z.size(3, 30)
    local, signal_ = np.abs(z(n) / z(n)), 3 * (z.rng.random(n) < 0.2)
    return {"local": local, "beta": signal_ + z(n) * local / (10 + local)}


def simplex(z):
    n = z.size(2, 10)
    gammas = stats.gamma.ppf(z.uniform(n), z.scale(0.7, 50, n))
    return {
        "p": gammas / gammas.sum(-1, keepdims=True),
        "effect": np.arange(n) + z(n) * z.scale(0.05, 2),
    }


def correlation(z):
    n = z.size(2, 5)
    root = np.tril(z.rng.normal(0, 0.5, (n, n)) + z.scale(0.05, 1) * z(n, n), -1) + np.eye(n)
    root /= np.linalg.norm(root, axis=-1, keepdims=True)
    return {"L": root, "R": root @ root.mT, "sd": np.exp(0.2 * z(n))}


def time_series(z):
    n = z.size(10, 100)
    walk = z.scale(0.1, 10) * z(1) + np.sin(np.arange(n) / 4) + 0.2 * z(n).cumsum(-1)
    return {"level": walk, "rho": np.tanh(z.scale(0.2, 1) * z(2))}


def cutpoints(z):
    return {"cut": z.scale(0.1, 3) * z(1) + np.exp(0.3 * z(z.size(2, 7))).cumsum(-1) - 2}


def bounded(z):
    top, rate = z.rng.choice([1, TURN, 24, 360]), z.scale(0.2, 6)
    wait = -np.log1p(-z.uniform() * (1 - np.exp(-rate))) / rate * top
    return {"wait": wait, "flat": top * z.uniform(2)}


def scales(z):
    half_normal = np.abs(z()) * z.rng.choice([1.7, 2, 6.5, 100])
    return {"sigma": half_normal, "tau": np.abs(z() / z()) * z.scale(0.05, 5)}


def discrete(z):
    n = z.size(5, 60)
    rates = np.exp(z.rng.normal(size=n) + z.scale(0.05, 0.7) * z(1))
    included = z.rng.normal(0, 2, n) + z.scale(0.1, 3) * z(1) + z(n) > 0
    return {"count": z.rng.poisson(rates), "included": included}


def unrelated_modes(z):
    n, second = z.size(2, 6), z.uniform(1) < z.rng.uniform(0.1, 0.5)
    centres = z.rng.normal(0, 3, (2, n))
    return {"x": np.where(second, *centres) + np.where(second, *z.scale(0.05, 0.5, 2)) * z(n)}


def mirrored_modes(z):
    """Opposite, but one is at least three times narrower."""
    n, second = z.size(2, 10), z.uniform(1) < z.rng.uniform(0.1, 0.9)
    width = z.scale(0.1, 0.5) / np.where(second, z.scale(3, 10), 1)
    return {"x": np.where(second, -1, 1) * z.rng.normal(0, 3, n) + width * z(n)}


def gaussian_process(z):
    x, length = np.linspace(0, 1, z.size(10, 60)), z.scale(0.05, 1)
    root = np.linalg.cholesky(np.exp(-((x[:, None] - x) ** 2) / length**2) + 1e-6 * np.eye(len(x)))
    white = z.rng.normal(size=len(x)) + z.scale(0.05, 1) * z(len(x))
    return {"white": white, "f": np.exp(0.3 * z(1)) * white @ root.T}


def zero_sum(z):
    effects = z.rng.normal(size=(n := z.size(2, 8))) * z.scale(0.01, 2) + z.scale(0.1, 2) * z(n)
    return {"effect": effects - effects.mean(-1, keepdims=True), "intercept": z()}


def banana(z):
    a = z.scale(0.5, 3) * z(1) + z.rng.normal()
    return {"x": np.concatenate([a, z.scale(0.2, 2) * a**2 + z.scale(0.05, 1) * z(1)], -1)}


def product_ridge(z):
    """Two rates of which the data know only the product."""
    log_rate = z.scale(0.3, 2) * z(1) * [1, -1] + z.rng.normal(size=2) + 0.05 * z(2)
    return {"rate": np.exp(log_rate), "log_rate": log_rate}


def spike_and_slab(z):
    n = z.size(4, 30)
    included = z.uniform(n) < z.rng.beta(0.5, 0.5, n)
    return {"included": included, "beta": included * (z.rng.normal(size=n) + 0.2 * z(n))}


def transitions(z):
    k = z.size(2, 5)
    rows = stats.gamma.ppf(z.uniform(k, k), z.scale(1, 10, (k, k)) + z.scale(2, 100) * np.eye(k))
    return {"P": rows / rows.sum(-1, keepdims=True), "mu": np.sort(2 * np.arange(k) + z(k) / 2)}


def ordered_mixture(z):
    k, n = z.size(2, 4), z.size(30, 100)
    weights = np.exp(z.rng.normal(size=k) + 0.3 * z(k))
    labels = np.clip(np.round(z.rng.uniform(0, k - 1, n) + 0.3 * z(n) + 0.2 * z(1)), 0, k - 1)
    mu = np.sort(np.arange(k) + z.scale(0.05, 1) * z(k))
    return {"w": weights / weights.sum(-1, keepdims=True), "mu": mu, "z": labels.astype(int)}


def triangular_loadings(z):
    n, k = z.size(5, 12), z.size(2, 3)
    loadings = np.tril(z.rng.normal(size=(n, k)) + z.scale(0.05, 0.5) * z(n, k))
    return {"W": np.where(np.eye(n, k, dtype=bool), abs(loadings), loadings)}


def item_response(z):
    """The scale and the origin are held only by the prior."""
    n, scale, origin = z.size(5, 30), np.exp(z.scale(0.05, 0.4) * z(1)), z.scale(0.1, 1) * z(1)
    a, b = np.exp(0.3 * z.rng.normal(size=n) + 0.2 * z(n)), z.rng.normal(size=n) + 0.2 * z(n)
    ability = z.rng.normal(size=40) + 0.4 * z(40)
    return {"a": a / scale, "b": b * scale + origin, "theta": ability * scale + origin}


def change_point(z):
    t = np.arange(z.size(20, 80))
    point = np.round(len(t) / 2 + z.scale(1, 15) * z(1))
    rates = np.exp([1, 0] + 0.2 * z(2))
    return {"after": t > point, "rate": np.where(t > point, rates[..., 1:], rates[..., :1])}


def probabilities(z):
    """Near separation, so that many pile up at 0 and 1."""
    x = z.rng.normal(size=z.size(3, 30))
    slope = z.rng.normal(0, 2) + z.scale(0.3, 4) * z(1)
    return {"p": special.expit(z.scale(0.3, 3) * z(1) + slope * x)}


def seasonal(z):
    """A weak wave, whose phase is stored without wrapping."""
    cosine, sine = np.moveaxis(z.rng.normal(size=2) + z.scale(0.1, 1) * z(2), -1, 0)
    t = np.linspace(0, TURN, z.size(4, 24), endpoint=False)
    wave = cosine[..., None] * np.cos(t) + sine[..., None] * np.sin(t)
    return {"wave": wave, "amplitude": np.hypot(cosine, sine), "phase": z.scale(0.3, 1.5) * z()}


def ranks(z):
    skill = z.rng.normal(size=(n := z.size(3, 20))) + z.scale(0.1, 1) * z(n)
    return {"skill": skill, "rank": skill.argsort(-1).argsort(-1)}


def predictions(z):
    n, k = z.size(10, 60), z.size(2, 6)
    logits = z.rng.normal(0, 2, (n, k)) + z.scale(0.1, 2) * z(1, k)
    return {"y_new": (logits + z.rng.gumbel(size=logits.shape)).argmax(-1)}


def stuck_chain(z):
    n = z.size(2, 15)
    beta = z.rng.normal(size=n) + z.scale(0.02, 0.3) * z(n)
    beta[-1] = z.rng.normal(size=n) + z.scale(0.001, 0.3) * z(n)[-1]
    return {"beta": beta}


def aliases(z):
    """Frequencies in several real modes."""
    n, k = z.size(2, 3), z.size(2, 4)
    mode = (z.uniform() * k).astype(int)
    return {
        "frequency": z.rng.uniform(0, 5, (k, n))[mode] + z.scale(0.005, 0.05, k)[mode, None] * z(n)
    }


DEVELOPMENT = [
    *(regression, vague_intercept, collinear, hierarchical, varying_slopes, heavy_tails),
    *(shrinkage, simplex, correlation, time_series, cutpoints, bounded, scales, discrete),
    *(unrelated_modes, mirrored_modes),
    *(gaussian_process, zero_sum, banana, product_ridge, spike_and_slab, transitions),
    *(ordered_mixture, triangular_loadings, item_response, change_point, probabilities, seasonal),
    *(ranks, predictions, stuck_chain, aliases),
]


def spline(z):
    n = z.size(6, 30)
    knots = z.scale(0.1, 1) * (z.rng.normal(size=n) + z.scale(0.2, 2) * z(n)).cumsum(-1).cumsum(-1)
    return {"coefficient": knots - knots.mean(-1, keepdims=True), "smoothness": np.exp(z())}


def multinomial_logit(z):
    """No reference class, so each row is known only up to a shift."""
    n, k = z.size(2, 8), z.size(2, 5)
    return {"B": z.rng.normal(size=(n, k)) + z.scale(0.5, 10) * z(n, 1) + 0.2 * z(n, k)}


def vector_autoregression(z):
    k = z.size(2, 5)
    root = np.eye(k) + z.scale(0.03, 0.3) * z(k, k)
    lags = 0.5 * np.eye(k) + z.scale(0.02, 0.4) * z(z.size(1, 3), k, k)
    return {"A": lags, "Sigma": root @ root.mT}


def variance_shares(z):
    """An R2D2 prior: a simplex sets each coefficient's scale."""
    n = z.size(3, 20)
    gammas = stats.gamma.ppf(z.uniform(n), z.scale(0.3, 5, n))
    shares = gammas / gammas.sum(-1, keepdims=True)
    return {"phi": shares, "beta": np.sqrt(shares) * (z.rng.normal(0, 2, n) + z(n))}


def survival(z):
    n = z.size(3, 15)
    hazard = np.exp(z.rng.normal(-2, 1, n) + z.scale(0.1, 1.5, n) * z(n))
    return {
        "hazard": hazard,
        "survival": np.exp(-hazard.cumsum(-1)),
        "median": 24 * z.uniform() ** 2,
    }


def occupancy(z):
    shape = z.size(10, 50), z.size(2, 6)
    seen = z.rng.random(shape) < 0.4
    occupied = seen | (z(*shape) < z.rng.normal(size=shape) + z.scale(0.2, 2) * z(1, 1))
    return {"occupied": occupied, "n_sites": occupied.sum(-2)}


def imputed_categories(z):
    n, k = z.size(10, 80), z.size(2, 5)
    latent = z.rng.uniform(0, k, n) + z.scale(0.1, 1) * z(1) + z.scale(0.1, 1) * z(n)
    return {"category": latent.clip(0, k - 1).astype(int) + 1, "effect": np.arange(k) + z(k) / 3}


def directions(z):
    """A unit vector that the data point one way."""
    n = z.size(2, 5)
    vector = np.eye(n)[0] + z.scale(0.1, 1) * z(n)
    return {"u": vector / np.linalg.norm(vector, axis=-1, keepdims=True)}


def anchored_positions(z):
    n = z.size(5, 20)
    points = z.rng.normal(0, 2, (n, 2)) + z.scale(0.05, 1) * z(1, 2) + z.scale(0.05, 0.5) * z(n, 2)
    return {"site": points}


def compartments(z):
    """Subjects' skewed, correlated rates."""
    n, k = z.size(4, 15), z.size(2, 4)
    shared = z.scale(0.1, 1) * z(n, 1) * z.rng.choice([-1, 1], k)
    return {
        "rate": np.exp(z.rng.normal(size=k) + z.rng.normal(0, 0.3, (n, k)) + shared + z(n, k) / 9)
    }


def at_a_bound(z):
    n = z.size(2, 10)
    free = z.rng.normal(0, 0.7, n) + z.scale(0.2, 1.5) * z(1) + 0.3 * z(n)
    return {"correlation": np.tanh(free), "clipped": free.clip(0)}


def ratios(z):
    """Derived quantities whose denominator may cross zero."""
    n = z.size(2, 8)
    effect, cost = z.rng.normal(size=n) + 0.3 * z(n), z.rng.uniform(0, 3) + z(1)
    return {"effect": effect, "per_cost": effect / cost}


def warm_up(z):
    n, n_draws = z.size(2, 10), z.shape[1]
    fading = np.exp(-np.arange(n_draws) / z.scale(5, 100))[:, None]
    start = z.rng.uniform(-2, 2, (z.shape[0], 1, n))
    return {"beta": z.rng.normal(size=n) * (1 - fading) + start * fading + 0.1 * z(n)}


def rejections(z):
    """Metropolis, which repeats a draw until it accepts another."""
    n, n_draws = z.size(2, 10), z.shape[1]
    accepted = np.arange(n_draws) * (z.rng.random(z.shape) < z.scale(0.03, 0.4))
    held = np.maximum.accumulate(accepted, axis=1)[..., None]
    return {"beta": np.take_along_axis(z.rng.normal(0, 0.5, n) + z(n), held, 1)}


def outlier_mode(z):
    """A robust fit that sometimes follows the outliers, with a wider scale."""
    n, follows = z.size(2, 6), z.uniform(1) < z.rng.uniform(0.05, 0.5)
    tight = z.rng.normal(size=n) + 0.05 * z(n)
    loose = z.rng.normal(size=n) + z.scale(0.15, 1) * z(n)
    return {"beta": np.where(follows, loose, tight), "sigma": 1 + 3 * follows[..., 0] + z() / 10}


def prior_only(z):
    n, k = z.size(3, 12), z.size(2, 4)
    scale = np.abs(z(1, k))
    return {"W": scale * z(n, k), "F": z(k, z.size(5, 20)), "scale": scale[..., 0, :]}


HELD_OUT = [
    *(spline, multinomial_logit, vector_autoregression, variance_shares, survival, occupancy),
    *(imputed_categories, directions, anchored_positions, compartments, at_a_bound, ratios),
    *(warm_up, rejections, outlier_mode, prior_only),
]
