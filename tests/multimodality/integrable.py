"""Posteriors with exact draws, whose integral and masses are known in closed form."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import signal, special, stats

import arviz_multimodal as azm

SAMPLE = ("chain", "draw")
STUCK = np.array([0, 0, 1, 1])  # each chain's mode


@dataclass
class Known:
    """``mass`` is that of the first chain's mode."""

    draws: xr.Dataset
    model: azm.Model
    log_evidence: float = 0.0
    mass: float = 1.0
    roles: tuple = ()

    def weighed(self, **options):
        """The mass, its error and its attrs."""
        found = azm.modes(
            self.draws,
            *(self.roles or (self.draws if self.model else ())),
            model=self.model,
            **options,
        )["modes"]
        mode = int(np.median(found["label"][0]))
        return float(found["mass"][mode]), float(found["mass_error"][mode]), found["mass"].attrs

    def evidence(self, **options):
        return azm.log_evidence(self.draws, *self.roles, model=self.model, **options)


def dataset(dim="k", **variables):
    """The last axis of each variable is ``dim``, and any other is its own."""

    def dims(name, x):
        return [*SAMPLE, *[*(f"{name}_{axis}" for axis in range(x.ndim - 3)), dim][: x.ndim - 2]]

    return xr.Dataset({name: (dims(name, x), x) for name, x in variables.items()})


def noise(rng, shape, rho=0.0):
    """Standard normal (chain, draw, ...) values, each an autoregression along the draws."""
    steps = rng.normal(size=shape) * np.sqrt(1 - rho**2)
    steps[:, 0] = rng.normal(size=steps[:, 0].shape)
    return signal.lfilter([1], [1, -rho], steps, axis=1)


def two_laws(rng, laws, size, mass=0.7, *, rho=0.0, draws=1000, support="real"):
    """In each mode the entries are independent, with that mode's law."""
    levels = stats.norm.cdf(noise(rng, (4, draws, size), rho))
    x = np.stack([laws[mode].ppf(own) for mode, own in zip(STUCK, levels, strict=True)])

    def log_density(point):
        first, second = (law.logpdf(point["x"]).sum(axis=1) for law in laws)
        return np.logaddexp(np.log(mass) + first, np.log1p(-mass) + second) - 50

    model = azm.Model(log_density=log_density, support={"x": support})
    return Known(dataset(x=x), model, -50, mass)


def against_an_order(rng, size, support, rho=0.0, draws=1000):
    """The order cuts through one mode and lies far from the other. Each holds half the mass."""
    centres = np.array([np.full(size, -20.0), 20 + 12.0 * np.arange(size)])
    x = np.sort(centres[STUCK, None] + noise(rng, (4, draws, size), rho))

    def log_density(point):
        cut, clear = (stats.norm.logpdf(point["x"], centre).sum(axis=1) for centre in centres)
        values = np.logaddexp(cut + special.gammaln(size + 1), clear)
        return np.where((np.diff(point["x"]) > 0).all(axis=1), values, -np.inf)

    model = azm.Model(log_density=log_density, support={"x": support})
    return Known(dataset(x=x), model, np.log(2), 0.5)


def mixture(rng, y, prior_means, *, labels=False, ordered=False, draws=1000, prior_sd=4.0):
    """Normal components of unit variance, by a sum over every allocation of a few points.

    With ``ordered`` the prior is zero unless the means rise, and is not normalised for that.
    """
    y, prior_means, size = np.asarray(y, float), np.asarray(prior_means, float), len(prior_means)
    every = np.array([*itertools.product(range(size), repeat=len(y))])
    held = every[:, :, None] == np.arange(size)
    count, precision = held.sum(axis=1), held.sum(axis=1) + prior_sd**-2
    mean = (y @ held + prior_means / prior_sd**2) / precision
    terms = special.gammaln(count + 1) - np.log(precision * prior_sd**2) / 2
    terms += (precision * mean**2 - prior_means**2 / prior_sd**2) / 2
    log_weights = terms.sum(axis=1) + stats.norm.logpdf(y).sum()
    log_weights += special.gammaln(size) - special.gammaln(size + len(y))
    picked = rng.choice(len(every), (4, draws), p=special.softmax(log_weights))
    mu, w = rng.normal(mean[picked], precision[picked] ** -0.5), rng.gamma(count[picked] + 1)
    w /= w.sum(axis=-1, keepdims=True)
    if ordered:
        mu, w = (np.take_along_axis(x, np.argsort(mu), axis=-1) for x in (mu, w))

    def log_prior(x):
        values = stats.norm.logpdf(x["mu"], prior_means, prior_sd).sum(1) + special.gammaln(size)
        if labels:
            values += np.log(np.take_along_axis(x["w"], x["z"], axis=1)).sum(1)
        return np.where((np.diff(x["mu"]) > 0).all(1) | (not ordered), values, -np.inf)

    def log_likelihood(x):
        if labels:
            return stats.norm.logpdf(y, np.take_along_axis(x["mu"], x["z"], axis=1)).sum(1)
        parts = stats.norm.logpdf(y[:, None], x["mu"][:, None]) + np.log(x["w"])[:, None]
        return np.logaddexp.reduce(parts, axis=2).sum(1)

    found = dataset(mu=mu, w=w).assign(dataset("obs", z=every[picked]) if labels else {})
    model = azm.Model(log_prior=log_prior, log_likelihood=log_likelihood, support={"w": "simplex"})
    total = special.logsumexp(log_weights) - ordered * np.log(math.factorial(size))
    return Known(
        found, model, total, roles=(azm.Components("k", allocation="z" if labels else None),)
    )


def flipped_unequally(rng, draws=1000):
    """Two modes, each with a mirror image. The prior favours the image that no chain visited."""
    centres, sd, pull = np.array([[2.0, 3, 1], [-3, 1, 5]]), 0.2, np.array([-0.4, 0, 0])
    variance = 1 / (sd**-2 + 1)
    x = variance * (centres[STUCK, None] / sd**2 + pull)
    x = x + np.sqrt(variance) * rng.normal(size=(4, draws, 3))
    copies = np.stack([centres, -centres], axis=1)
    log_masses = stats.norm.logpdf(copies, pull, np.hypot(sd, 1)).sum(axis=-1)
    boost = np.array([[0.0], [9.5]])

    def log_likelihood(point):
        parts = stats.norm.logpdf(point["x"][:, None, None], copies, sd).sum(axis=-1) + boost
        return special.logsumexp(parts, axis=(1, 2))

    model = azm.Model(
        log_prior=lambda point: stats.norm.logpdf(point["x"], pull).sum(axis=1),
        log_likelihood=log_likelihood,
    )
    by_mode = special.logsumexp(log_masses + boost, axis=1)
    role = azm.Loadings("x", None, symmetry="sign")
    total, mass = special.logsumexp(by_mode), special.softmax(by_mode)[0]
    return Known(dataset(x=x), model, total, mass, (role,))


def rotated(rng, items=6, mass=0.7, draws=1000):
    """Two modes of loadings on two factors, each spread evenly over rotations and reflections."""
    centres, sds = rng.normal(size=(2, items, 2)) * [[[1]], [[2]]], np.array([0.1, 0.2])
    loadings = centres[STUCK, None] + sds[STUCK, None, None, None] * rng.normal(
        size=(4, draws, items, 2)
    )
    loadings = loadings @ stats.ortho_group.rvs(2, 4, rng)[:, None]

    def log_density(x):
        parts = []
        for weight, centre, sd in zip((mass, 1 - mass), centres, sds, strict=True):
            (a, b), (c, d) = (centre.T @ x["W"]).transpose(1, 2, 0) / sd**2
            radii = np.hypot([a + d, a - d], [b - c, b + c])
            turns = special.logsumexp(np.log(special.i0e(radii) / 2) + radii, axis=0)
            at_origin = stats.norm.logpdf(x["W"], 0, sd).sum(axis=(1, 2))
            parts.append(np.log(weight) + turns + at_origin - (centre**2).sum() / (2 * sd**2))
        return np.logaddexp(*parts)

    role = azm.Loadings("W", "k", symmetry="rotation")
    return Known(dataset(W=loadings), azm.Model(log_density=log_density), 0.0, mass, (role,))


def change_point(rng, draws=1000):
    """A count with two plausible places, and a level that depends on it."""
    rates, weights = np.array([12, 90]), np.array([0.2, 0.8])
    year = rng.poisson(rates[STUCK, None], (4, draws))

    def log_density(x):
        counts = stats.poisson.logpmf(x["year"][:, None], rates) + np.log(weights)
        return special.logsumexp(counts, axis=1) + stats.norm.logpdf(x["level"], x["year"] / 10)

    found = dataset(year=year, level=rng.normal(year / 10))
    return Known(found, azm.Model(log_density=log_density), 0.0, 0.2)


def _independent(law):
    def shape(normal):
        x = law.ppf(stats.norm.cdf(normal))
        return x, law.logpdf(x).sum(axis=-1)

    return shape


def _funnel(normal):
    scale = np.exp(1.5 * normal[..., :1])
    x = np.concatenate([normal[..., :1], scale * normal[..., 1:]], axis=-1)
    return x, stats.norm.logpdf(normal).sum(-1) - (x.shape[-1] - 1) * np.log(scale[..., 0])


def _ridge(normal):
    x = np.concatenate([normal[..., :1], normal[..., :1] + 0.1 * normal[..., 1:]], axis=-1)
    return x, stats.norm.logpdf(normal).sum(-1) - (x.shape[-1] - 1) * np.log(0.1)


def _banana(normal):
    x = normal.copy()
    x[..., 1] = normal[..., 0] ** 2 + 0.1 * normal[..., 1]
    return x, stats.norm.logpdf(normal).sum(-1) - np.log(0.1)


# Each takes standard normal noise to draws and their log densities.
SHAPES = {
    "normal": _independent(stats.norm()),
    "heavy-tailed": _independent(stats.t(2)),
    "skewed": _independent(stats.lognorm(1)),
    "logistic": _independent(stats.logistic()),
    "funnel": _funnel,
    "ridge": _ridge,
    "banana": _banana,
}


def two_shapes(rng, shapes, size, log_mass, draws=500):
    """Stuck chains and their log densities. The last two hold a mode with that log mass."""
    parts = []
    for shape, centre, weight in zip(
        shapes, (0, 1e4), (np.log1p(-np.exp(log_mass)), log_mass), strict=True
    ):
        x, log_density = SHAPES[shape](noise(rng, (2, draws, size), 0.5))
        scale = rng.lognormal(0, 0.3) * rng.lognormal(0, 0.3, size)
        parts.append(
            (
                x * scale + centre * (np.arange(size) == 0),
                log_density - np.log(scale).sum() + weight,
            )
        )
    x, log_density = map(np.concatenate, zip(*parts, strict=True))
    return dataset(x=x), log_density
