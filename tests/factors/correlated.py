"""A posterior of correlated factors with simple structure."""

from functools import cache

import numpy as np
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn

PATTERN = np.kron(np.eye(3), np.ones((4, 1))) * np.linspace(1.4, 0.6, 12)[:, None]
CORRELATION = np.array([[1, -0.4, 0.2], [-0.4, 1, 0.3], [0.2, 0.3, 1]])
ZEROS = np.where(PATTERN == 0, 0, np.nan)
ITEMS, FACTORS = [f"x{i}" for i in range(12)], ["a", "b", "c"]


@cache
def planted(correlated=False):
    """Simple structure with correlated factors, as a sampler would leave it.

    Its factors are uncorrelated, or else have a covariance ``Phi`` that the model leaves free.
    """
    rng = np.random.default_rng(0)
    turns = np.linalg.qr(rng.normal(size=(2, 30, 3, 3))).Q
    if correlated:
        turns = turns @ (np.eye(3) + 0.2 * rng.normal(size=turns.shape))
    loadings = PATTERN @ np.linalg.cholesky(CORRELATION) + 0.01 * rng.normal(size=(2, 30, 12, 3))
    back = np.linalg.inv(turns)
    variables = {
        "W": ((*syn.SAMPLE, "item", "k"), loadings @ turns),
        "F": ((*syn.SAMPLE, "k", "person"), back @ rng.normal(size=(3, 7))),
        "mean": ((*syn.SAMPLE, "k"), back @ rng.normal(size=3)),
    }
    if correlated:
        variables["Phi"] = ((*syn.SAMPLE, "k", "k_to"), back @ back.mT)
    return xr.Dataset(variables, {"chain": [0, 1], "draw": range(30), "item": ITEMS, "k": FACTORS})


def align(draws, **options):
    posterior = draws if isinstance(draws, xr.Dataset) else syn.group(draws, "posterior")
    dims = [dim for dim in ("k", "k_to") if dim in posterior.dims]
    role = {"symmetry": "rotation", "linked": [name for name in posterior if name != "W"]}
    return azm.align_loadings(draws, "W", dims, **role | options)
