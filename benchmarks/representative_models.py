"""Gibbs samplers for factor models with element-wise priors, and their densities.

Each factor has a block of items of its own. Priors hold some other loadings near zero, which
fixes the rotation, and lean one loading per factor towards positive. Each sign of a leaning factor
is a mode. A Metropolis move flips signs, so chains cross between the modes, and the heaviest has
every sign positive.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.special import log_ndtr, ndtr, ndtri

import arviz_multimodal as azm

CHAINS, DRAWS, WARMUP = 4, 500, 150
LOADING = 0.8
LEAN = 0.64  # log odds of a positive sign; with three factors the heaviest mode holds 28%
NOISE_SHAPE, NOISE_RATE = 3.0, 1.0


@dataclass
class Model:
    y: np.ndarray
    truth: np.ndarray
    prior_mean: np.ndarray
    prior_sd: np.ndarray
    probit: bool

    def log_prior(self, loadings):
        return -0.5 * (((loadings - self.prior_mean) / self.prior_sd) ** 2).sum(axis=(-2, -1))

    def signs(self, loadings):
        """Which factors point the way of the truth."""
        return (loadings * self.truth).sum(axis=-2) > 0

    def with_scores(self):
        """The model as it was sampled, with the scores ``F`` among its variables."""

        def log_prior(x):
            noise = 0 if self.probit else log_noise_prior(x["psi"])
            return self.log_prior(x["Lambda"]) - (x["F"] ** 2).sum(axis=(1, 2)) / 2 + noise

        def log_likelihood(x):
            fitted = (x["Lambda"] @ x["F"]).mT
            if self.probit:
                return log_ndtr(self.y * fitted).sum(axis=(1, 2))
            squares = ((self.y - fitted) ** 2).sum(axis=1)
            return -(squares / x["psi"] + len(self.y) * np.log(x["psi"])).sum(axis=1) / 2

        support = {} if self.probit else {"psi": "positive"}
        return azm.Model(log_prior=log_prior, log_likelihood=log_likelihood, support=support)

    def log_marginal(self, posterior):
        """Of the loadings and the noise: in closed form, or for probit by quadrature."""
        loadings = posterior["Lambda"].values
        if not self.probit:
            options = {"observed": self.y, "noise_var": "psi"}
            found = azm.factor_log_likelihood(posterior, "Lambda", "factor", **options).values
            return found + self.log_prior(loadings) + log_noise_prior(posterior["psi"].values)
        nodes, weights = np.polynomial.hermite_e.hermegauss(41)
        grid = np.indices([len(nodes)] * loadings.shape[-1]).reshape(loadings.shape[-1], -1)
        found = np.empty(loadings.shape[:2])
        for at in np.ndindex(found.shape):
            fitted = loadings[at] @ nodes[grid]
            terms = (self.y > 0) @ log_ndtr(fitted) + (self.y < 0) @ log_ndtr(-fitted)
            found[at] = np.log(np.exp(terms) @ weights[grid].prod(axis=0)).sum()
        return found + self.log_prior(loadings)


def simulate(rng, n_items, n_factors, n_obs, n_leaning, probit=False):
    """Only the first ``n_leaning`` factors have an uncertain sign."""
    block = np.arange(n_items) * n_factors // n_items
    own = block[:, None] == np.arange(n_factors)
    truth = own * rng.uniform(0.8, 1.2, own.shape) * LOADING * (1.5 if probit else 1)
    prior_mean, prior_sd = np.zeros(own.shape), np.ones(own.shape)
    prior_sd[~own & (np.arange(n_items) % 2 == 0)[:, None]] = 0.1
    for factor, item in enumerate(own.argmax(axis=0)):
        odds = LEAN if factor < n_leaning else 12.0
        prior_sd[item, factor] = 0.5
        prior_mean[item, factor] = odds * 0.5**2 / (2 * truth[item, factor])
    y = rng.normal(size=(n_obs, n_factors)) @ truth.T
    y += rng.normal(0, 1 if probit else 0.5, y.shape)
    return Model(np.sign(y) if probit else y, truth, prior_mean, prior_sd, probit)


def normal_given_precision(rng, precision, shift):
    """Columns drawn from N(precision⁻¹ shift, precision⁻¹)."""
    noise = np.linalg.cholesky(precision) @ rng.normal(size=shift.shape)
    return np.linalg.solve(precision, shift + noise)


def sample(rng, model, starts=None, n_draws=DRAWS):
    """Loadings, scores and noise variances, with each draw's joint log density.

    With ``starts``, the loadings of each chain, no sign is flipped, so the chains stay there.
    """
    (n_obs, n_items), identity = model.y.shape, np.eye(model.truth.shape[1])
    loadings = np.tile(model.truth, (CHAINS, 1, 1)) if starts is None else starts
    variance, latent = np.ones((CHAINS, n_items)), np.tile(model.y, (CHAINS, 1, 1))
    prior_precision = model.prior_sd[..., None] ** -2 * identity
    kept = []
    for _ in range(WARMUP + n_draws):
        weighted = (loadings / variance[..., None]).mT
        scores = normal_given_precision(rng, identity + weighted @ loadings, weighted @ latent.mT)
        precision = prior_precision + (scores @ scores.mT)[:, None] / variance[..., None, None]
        shift = (scores @ latent).mT / variance[..., None] + model.prior_mean / model.prior_sd**2
        loadings = normal_given_precision(rng, precision, shift[..., None])[..., 0]
        fitted = (loadings @ scores).mT
        if model.probit:
            margin = model.y * fitted
            latent = fitted - model.y * ndtri(rng.random(fitted.shape) * ndtr(margin))
            log_joint = log_ndtr(margin).sum(axis=(1, 2))
        else:
            squares = ((latent - fitted) ** 2).sum(axis=1)
            variance = (NOISE_RATE + squares / 2) / rng.gamma(
                NOISE_SHAPE + n_obs / 2, 1, squares.shape
            )
            log_joint = -(squares / variance + n_obs * np.log(variance)).sum(axis=1) / 2
            log_joint += log_noise_prior(variance)
        if starts is None:  # flipping a factor and its scores changes only the prior
            log_odds = -2 * (loadings * model.prior_mean / model.prior_sd**2).sum(axis=1)
            sign = np.where(rng.logistic(size=log_odds.shape) < log_odds, -1, 1)
            loadings, scores = loadings * sign[:, None], scores * sign[..., None]
        log_joint += model.log_prior(loadings) - (scores**2).sum(axis=(1, 2)) / 2
        kept.append((loadings, scores, variance, log_joint))
    dims = {"Lambda": ("item", "factor"), "F": ("factor", "obs"), "psi": ("item",), "log_joint": ()}
    arrays = (np.stack(values, axis=1) for values in zip(*kept[WARMUP:], strict=True))
    pairs = zip(dims.items(), arrays, strict=True)
    return xr.Dataset({name: (("chain", "draw", *rest), x) for (name, rest), x in pairs})


def log_noise_prior(variance):
    return -((NOISE_SHAPE + 1) * np.log(variance) + NOISE_RATE / variance).sum(axis=-1)
