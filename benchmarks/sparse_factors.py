"""A sparse factor model with one marker a factor, and a Gibbs sampler that can be stuck or free.

Loadings have a Laplace prior, and each factor's marker a normal one that leans to positive. The
likelihood is the same under any order and signs of the factors, and the prior is not.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.special import softmax

import arviz_multimodal as azm
from arviz_multimodal.symmetry import SIGNED_PERMUTATION
from benchmarks.representative_models import (
    NOISE_RATE,
    NOISE_SHAPE,
    WARMUP,
    log_noise_prior,
    normal_given_precision,
)

SHRINKAGE = 0.2  # the Laplace prior's scale


@dataclass
class SparseFactors:
    y: np.ndarray
    truth: np.ndarray
    pull: float  # a marker's prior mean
    width: float

    @classmethod
    def simulate(cls, rng, n_items=28, n_factors=4, n_obs=200, pull=0.15, width=0.5):
        own = np.arange(n_items)[:, None] % n_factors == np.arange(n_factors)
        truth = own * rng.uniform(0.5, 0.9, own.shape)
        y = rng.normal(size=(n_obs, n_factors)) @ truth.T + rng.normal(0, 0.5, (n_obs, n_items))
        return cls(y, truth, pull, width)

    @property
    def is_marker(self):
        return np.eye(*self.truth.shape, dtype=bool)

    def log_prior(self, loadings):
        markers = -(((loadings - self.pull) / self.width) ** 2) / 2
        return np.where(self.is_marker, markers, -np.abs(loadings) / SHRINKAGE).sum(axis=(-2, -1))

    def log_likelihood(self, point):
        """With the scores integrated out."""
        loadings, identity = point["Lambda"], np.eye(len(self.truth))
        covariance = loadings @ loadings.mT + point["psi"][..., None] * identity
        squares = np.einsum("bij,ij->b", np.linalg.inv(covariance), self.y.T @ self.y)
        return -(len(self.y) * np.linalg.slogdet(covariance)[1] + squares) / 2

    def model(self, with_scores=False):
        def log_prior(x):
            scores = (x["F"] ** 2).sum(axis=(1, 2)) / 2 if with_scores else 0
            return self.log_prior(x["Lambda"]) + log_noise_prior(x["psi"]) - scores

        def given_scores(x):
            squares = ((self.y.T - x["Lambda"] @ x["F"]) ** 2).sum(axis=2)
            return -(squares / x["psi"] + len(self.y) * np.log(x["psi"])).sum(axis=1) / 2

        log_likelihood = given_scores if with_scores else self.log_likelihood
        return azm.Model(
            log_prior=log_prior, log_likelihood=log_likelihood, support={"psi": "positive"}
        )

    def copies(self, loadings, transform):
        return transform.move(np.tile(loadings, (transform.n_rows, 1, 1)), [2])

    def copy_of(self, loadings):
        """For (sample, item, factor) loadings, the row of `elements` that gives their copy."""
        inner = np.tensordot(loadings, self.copies(self.truth, self.elements), ([1, 2], [1, 2]))
        return inner.argmax(axis=1)

    @property
    def elements(self):
        return SIGNED_PERMUTATION.elements(self.truth.shape[1])

    def sample(self, rng, starts, n_draws=1000, crosses=False):
        """A chain from each of these rows of `elements`. If it crosses, it also draws its copy."""
        n_obs, identity = len(self.y), np.eye(self.truth.shape[1])
        loadings = self.copies(self.truth, self.elements.rows(np.array(starts)))
        loadings = loadings + rng.normal(0, 0.01, loadings.shape)
        variance, elements, kept = np.ones(loadings.shape[:2]), self.elements, []
        for _ in range(WARMUP + n_draws):
            for chain in range(len(starts) * crosses):
                choices = self.copies(loadings[chain], elements)
                loadings[chain] = rng.choice(choices, p=softmax(self.log_prior(choices)))
            # A Laplace prior is a normal one whose precision, given the loading, is Wald.
            shrunk = rng.wald(1 / (SHRINKAGE * np.abs(loadings)), SHRINKAGE**-2)
            prior = np.where(self.is_marker, self.width**-2, shrunk)
            weighted = (loadings / variance[..., None]).mT
            scores = normal_given_precision(
                rng, identity + weighted @ loadings, weighted @ self.y.T
            )
            precision = (scores @ scores.mT)[:, None] / variance[..., None, None]
            shift = (scores @ self.y).mT / variance[..., None] + self.is_marker * self.pull * prior
            loadings = normal_given_precision(
                rng, precision + prior[..., None] * identity, shift[..., None]
            )[..., 0]
            squares = ((self.y.T - loadings @ scores) ** 2).sum(axis=2)
            shape = NOISE_SHAPE + n_obs / 2
            variance = (NOISE_RATE + squares / 2) / rng.gamma(shape, 1, squares.shape)
            kept.append((loadings.copy(), variance, scores))
        dims = {"Lambda": ("item", "factor"), "psi": ("item",), "F": ("factor", "obs")}
        arrays = (np.stack(values, axis=1) for values in zip(*kept[WARMUP:], strict=True))
        pairs = zip(dims.items(), arrays, strict=True)
        return xr.Dataset({name: (("chain", "draw", *rest), x) for (name, rest), x in pairs})
