"""Stuck chains whose prior breaks a symmetry, with the exact mass of every copy.

The likelihood of the loadings is a normal about each signed permutation of ``centre``. Under
normal priors every copy is then normal, and its mass is a product over the entries.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.special import softmax

import arviz_multimodal as azm

NOISE = 0.08


@dataclass
class Informed:
    centre: np.ndarray  # (item, factor)
    prior_mean: np.ndarray
    prior_sd: np.ndarray

    @classmethod
    def markers(cls, rng, n_items, n_factors, pull=0.15, width=0.5, n_informed=None):
        """Two loadings of each informed factor have the prior mean ``pull``."""
        centre = 0.1 * rng.standard_normal((n_items, n_factors))
        centre[np.arange(n_items), np.arange(n_items) % n_factors] = rng.uniform(0.5, 0.9, n_items)
        mean, sd = np.zeros(centre.shape), np.ones(centre.shape)
        for factor in range(n_factors if n_informed is None else n_informed):
            marked = [factor, factor + n_factors], factor
            mean[marked], sd[marked] = pull, width
        return cls(centre, mean, sd)

    @property
    def size(self):
        return self.centre.shape[1]

    def log_prior(self, point):
        return -0.5 * (((point["Lambda"] - self.prior_mean) / self.prior_sd) ** 2).sum((1, 2))

    @property
    def model(self):
        return azm.Model(log_prior=self.log_prior)

    def log_likelihood(self, point):
        """Of signs alone: a factor that changed place would not fit."""
        halves = [(point["Lambda"] - sign * self.centre) ** 2 for sign in (1, -1)]
        return np.logaddexp(*(-half.sum(axis=1) / (2 * NOISE**2) for half in halves)).sum(axis=1)

    @property
    def whole_model(self):
        return azm.Model(log_prior=self.log_prior, log_likelihood=self.log_likelihood)

    def copies(self, transform):
        """The likelihood's centre in each of these copies."""
        return transform.move(np.tile(self.centre, (transform.n_rows, 1, 1)), [2])

    def fit(self, rng, transform, n_draws=500, rho=0.0):
        """One chain in each copy, with the autocorrelation ``rho``."""
        variance = 1 / (NOISE**-2 + self.prior_sd**-2)
        mean = variance * (self.copies(transform) / NOISE**2 + self.prior_mean / self.prior_sd**2)
        noise = rng.standard_normal((transform.n_rows, n_draws, *self.centre.shape))
        for draw in range(1, n_draws if rho else 0):
            noise[:, draw] = rho * noise[:, draw - 1] + np.sqrt(1 - rho**2) * noise[:, draw]
        values = mean[:, None] + np.sqrt(variance) * noise
        return xr.Dataset({"Lambda": (("chain", "draw", "item", "factor"), values)})

    def place_masses(self):
        """As (sign, place, factor): each factor's term, if it lies in that place."""
        signed = np.multiply.outer([1, -1], self.centre)[:, :, None, :]
        spread = np.hypot(NOISE, self.prior_sd)[..., None]
        return -0.5 * (((signed - self.prior_mean[..., None]) / spread) ** 2).sum(axis=1)

    def log_mass(self, transform):
        """Of the copies ``transform(centre)``, less a constant."""
        flipped = (transform.sign < 0).astype(int)
        return self.place_masses()[flipped, np.arange(self.size), transform.permutation].sum(1)

    def log_total(self, permutes, place_masses=None):
        """Over all choices of signs or, by a sum over subsets, all signed permutations."""
        terms = np.logaddexp(*(self.place_masses() if place_masses is None else place_masses))
        if not permutes:
            return np.trace(terms)
        total = np.full(2**self.size, -np.inf)
        total[0] = 0
        for subset in range(1, len(total)):
            held = np.flatnonzero(subset >> np.arange(self.size) & 1)
            sums = total[subset - (1 << held)] + terms[len(held) - 1, held]
            total[subset] = np.logaddexp.reduce(sums)
        return total[-1]

    def positive(self):
        """By factor, the probability of the sign of ``centre``, where only signs change."""
        return np.diagonal(softmax(self.place_masses(), axis=0)[0])

    def exact_masses(self, result, permutes):
        """For each orientation that a result lists."""
        found = result["orientations"]
        aligned = result["posterior_aligned"]["Lambda"].values
        label = result["modes"]["label"].values
        means = np.stack([aligned[label == mode].mean(axis=0) for mode in range(label.max() + 1)])
        to_aligned = azm.Transform(found["factor_permutation"].values, found["factor_sign"].values)
        copies = to_aligned.inverse().move(means[found["mode"].values], [2])
        log_mass = self.log_mass(self.match(copies))
        return found["n_copies"].values * np.exp(log_mass - self.log_total(permutes))

    def match(self, loadings):
        """The copy of ``centre`` that each of these (sample, item, factor) loadings lies in."""
        return azm.symmetry.SIGNED_PERMUTATION.match(loadings.mT @ self.centre)


def signs(*patterns):
    return azm.Transform.identity(*np.shape(patterns))._replace(sign=np.array(patterns, np.int8))
