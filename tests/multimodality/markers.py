"""Factor models with priors on marker items, and Gibbs samplers that do and do not rotate."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import xarray as xr
from scipy.special import log_ndtr, ndtr, ndtri
from scipy.stats import ortho_group

import arviz_multimodal as azm

MARKER = 0.75


@dataclass
class Markers:
    """Loadings have independent normal priors, and noise variances an inverse gamma (2, 1)."""

    y: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    simulated: np.ndarray
    is_probit: bool = False

    @classmethod
    def simulate(cls, n_items, k, sd, seed, *, n=150, rows=True, is_probit=False):
        """Two markers a factor. With ``rows``, their cross-loadings have that sd too."""
        rng = np.random.default_rng(seed)
        own = np.eye(k)[np.arange(n_items) % k]
        loadings = own * rng.uniform(0.6, 0.9, (n_items, 1))
        loadings[: 2 * k] = own[: 2 * k] * rng.normal(MARKER, 0.03, (2 * k, 1))
        y = rng.normal(size=(n, k)) @ loadings.T
        y += rng.normal(0, 1 if is_probit else 0.55, y.shape)
        is_marker = np.arange(n_items)[:, None] < 2 * k
        sds = np.where(is_marker & (rows | (own > 0)), sd, 1.0)
        return cls(y > 0 if is_probit else y, MARKER * own * is_marker, sds, loadings, is_probit)

    def log_prior_of(self, loadings):
        z = (loadings - self.mean) / self.sd
        return -(z**2).sum(axis=(-2, -1)) / 2 - np.log(self.sd * np.sqrt(2 * np.pi)).sum()

    def log_prior(self, x):
        if self.is_probit:
            return self.log_prior_of(x["W"]) - (x["F"] ** 2).sum(axis=(1, 2)) / 2
        return self.log_prior_of(x["W"]) - (3 * np.log(x["psi"]) + 1 / x["psi"]).sum(axis=1)

    def log_likelihood(self, x):
        if self.is_probit:
            return log_ndtr((2 * self.y - 1) * (x["F"] @ x["W"].mT)).sum(axis=(1, 2))
        scaled, products = x["W"] / x["psi"][..., None], self.y.T @ self.y
        inner = np.eye(scaled.shape[2]) + x["W"].mT @ scaled
        explained = np.linalg.solve(inner, scaled.mT @ products @ scaled).trace(axis1=1, axis2=2)
        log_det = np.linalg.slogdet(inner)[1] + np.log(x["psi"]).sum(axis=1)
        return -(len(self.y) * log_det + (products.diagonal() / x["psi"]).sum(1) - explained) / 2

    @property
    def model(self):
        support = {} if self.is_probit else {"psi": "positive"}
        return azm.Model(
            log_prior=self.log_prior, log_likelihood=self.log_likelihood, support=support
        )

    def sample(self, seed, n_draws=500, *, n_chains=4, thin=1, rotating=False, starts=None):
        """Chains start in random rotations, or if they are ``rotating`` in the simulated one."""
        rng = np.random.default_rng(seed)
        (n, p), k = self.y.shape, self.mean.shape[1]
        if starts is None:
            starts = [
                np.eye(k) if rotating else ortho_group.rvs(k, random_state=rng)
                for _ in range(n_chains)
            ]
        loadings, psi = self.simulated @ np.array(starts), np.ones((len(starts), p))
        y, scores, draws = self.y, np.zeros((len(starts), n, k)), []
        for sweep in range(-200, n_draws * thin):
            if self.is_probit:
                centre, sign = scores @ loadings.mT, 2 * self.y - 1
                y = centre - sign * ndtri(rng.uniform(1e-12, 1, centre.shape) * ndtr(sign * centre))
            scaled = loadings / psi[..., None]
            covariance = np.linalg.inv(np.eye(k) + loadings.mT @ scaled)
            noise = rng.normal(size=scores.shape) @ np.linalg.cholesky(covariance).mT
            scores = y @ scaled @ covariance + noise
            loadings = self._loadings(y, scores, psi, rng)
            if not self.is_probit:
                squares = ((y - scores @ loadings.mT) ** 2).sum(axis=1)
                psi = (1 + squares / 2) / rng.gamma(2 + n / 2, size=psi.shape)
            loadings, scores = self._rescaled(loadings, scores, rng)
            if rotating:
                turn = self._rotation(loadings, rng)
                loadings, scores = loadings @ turn, scores @ turn
            if sweep >= 0 and sweep % thin == 0:
                draws.append((loadings, scores if self.is_probit else psi))
        first, second = (np.stack(part, axis=1) for part in zip(*draws, strict=True))
        name, dims = ("F", ["person", "factor"]) if self.is_probit else ("psi", ["item"])
        variables = {"W": (["chain", "draw", "item", "factor"], first)}
        variables[name] = ["chain", "draw", *dims], second
        return xr.Dataset(variables, {"factor": list("ABCDEFGH"[:k])})

    def _loadings(self, y, scores, psi, rng):
        precision = (scores.mT @ scores)[:, None] / psi[..., None, None]
        precision = precision + np.eye(scores.shape[2]) / self.sd[..., None] ** 2
        pull = (y.mT @ scores / psi[..., None] + self.mean / self.sd**2)[..., None]
        noise = np.linalg.cholesky(precision) @ rng.normal(size=pull.shape)
        return np.linalg.solve(precision, pull + noise)[..., 0]

    def _rescaled(self, loadings, scores, rng):
        """Stretch the loadings against the scores, which Gibbs steps do slowly. Nothing turns."""
        (n, p), shape = self.y.shape, (len(scores), scores.shape[2], scores.shape[2])
        for _ in range(3):
            noise = rng.normal(0, 0.8 / np.sqrt(n) / shape[1], shape)
            logs, axes = np.linalg.eigh(noise + noise.mT)
            new = loadings @ (axes * np.exp(logs)[:, None]) @ axes.mT
            shrunk = scores @ (axes * np.exp(-logs)[:, None]) @ axes.mT
            gain = self.log_prior_of(new) - self.log_prior_of(loadings) + (p - n) * logs.sum(1)
            gain += (scores**2 - shrunk**2).sum(axis=(1, 2)) / 2
            taken = (gain > -rng.exponential(size=len(gain)))[:, None, None]
            loadings, scores = np.where(taken, new, loadings), np.where(taken, shrunk, scores)
        return loadings, scores

    def _rotation(self, loadings, rng):
        """For each pair of columns, a choice among evenly spaced rotations and reflections."""
        n_chains, _, k = loadings.shape
        whole = np.tile(np.eye(k), (n_chains, 1, 1))
        for pair in map(list, combinations(range(k), 2)):
            angle = 2 * np.pi * np.arange(256) / 256
            cos, sin = np.cos(angle), np.sin(angle)
            grid = np.concatenate([[[cos, -sin], [sin, cos]], [[cos, sin], [sin, -cos]]], axis=2)
            columns, weight = loadings @ whole[..., pair], self.sd[:, pair] ** -2
            linear = columns.mT @ (self.mean[:, pair] * weight)
            square = np.einsum("cia,cib,ij->cabj", columns, columns, weight)
            height = linear.reshape(-1, 4) @ grid.reshape(4, -1)
            height -= square.reshape(-1, 8) @ (grid[:, None] * grid[None]).reshape(8, -1) / 2
            chosen = (height + rng.gumbel(size=height.shape)).argmax(axis=1)
            whole[..., pair] = whole[..., pair] @ np.moveaxis(grid[..., chosen], -1, 0)
        return whole
