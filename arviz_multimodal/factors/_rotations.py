"""Each rotation of (sample, item, factor) loadings, as matrices with ``rotated = raw @ matrix``.

The raw factors are uncorrelated. No result depends on how the sampler turned the draw.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.factors._gradient_projection import (
    GEOMIN,
    QUARTIMIN,
    TARGET,
    Search,
    minimise,
)
from arviz_multimodal.factors._varimax import varimax

STARTS = 30
AGREEING_STARTS = 3
GEOMIN_AGREEING_STARTS = 10  # it has many more local optima
PROMAX_POWER = 4
# A factor has merged with the others if they leave less than this share of its variance. Its
# loadings are then inflated tenfold, and a few such draws would spoil the means.
COLLAPSED = 0.01


@dataclass(frozen=True)
class Rotation:
    name: str
    solve: Callable[[Array], Array]
    oblique: bool = False
    effort: int = 1  # how much shorter than for varimax a block of draws should be
    target: Array | None = None

    def __call__(self, loadings: Array, normalize: bool = False) -> Array:
        """NaN for a draw whose search does not settle, or makes two factors one."""
        loadings = np.asarray(loadings, np.float64)
        if self.name == "varimax":
            return varimax(loadings, normalize)
        if normalize and self.name != "promax":  # which has a normalisation of its own
            lengths = np.linalg.norm(loadings, axis=2, keepdims=True)
            loadings = loadings / np.where(lengths > 0, lengths, 1)
        matrices = self.solve(loadings)
        # A column's squared length is that factor's variance inflation.
        matrices[~((matrices**2).sum(axis=1).max(axis=1) < 1 / COLLAPSED)] = np.nan
        return matrices


def towards(target: Array, *, oblique: bool, starts: int = STARTS) -> Rotation:
    """Least squares to the entries of an (item, factor) target that are not NaN (Browne 1972)."""
    search = Search(TARGET, oblique, AGREEING_STARTS, starts, target)
    return Rotation("target", partial(_to_target, search), oblique, min(starts, 10), target)


def has_fixed_sign(target: Array) -> Array:
    """Which columns of a target say what their factor's sign is. Zeros alone do not."""
    return np.nan_to_num(target).any(axis=0)


def is_determining(target: Array, *, oblique: bool) -> bool:
    """Whether a target has entries enough to leave one best rotation."""
    size = target.shape[1]
    counts = np.sort((~np.isnan(target)).sum(axis=0))
    enough = counts >= size - 1 if oblique else counts.cumsum() >= np.arange(size).cumsum()
    distinct = np.unique(np.where(np.isnan(target), np.inf, target), axis=1)
    return bool(enough.all()) and distinct.shape[1] == size


def correlations(matrices: Array) -> Array:
    """Of the factors that these matrices make from uncorrelated ones."""
    axes = np.linalg.inv(matrices)
    return axes @ axes.mT


def _from_varimax(search: Search, loadings: Array) -> Array:
    if search.criterion == QUARTIMIN:
        loadings = _unit_scaled(loadings)
    start = varimax(loadings)
    start *= leading_signs(loadings @ start)
    return start @ minimise(loadings @ start, search)


def _to_target(search: Search, loadings: Array) -> Array:
    """Start from the orthogonal axes nearest to those that suit each column on its own."""
    assert search.target is not None
    fixed = has_fixed_sign(search.target)
    axes = loadings.mT @ np.nan_to_num(search.target)
    for column in np.flatnonzero(~fixed):
        zeros = loadings[:, search.target[:, column] == 0]
        axes[:, :, column] = np.linalg.eigh(zeros.mT @ zeros).eigenvectors[:, :, 0]
    axes /= np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), np.finfo(float).tiny)
    left, _, right = np.linalg.svd(axes)
    start = left @ right
    start *= np.where(fixed, 1, leading_signs(loadings @ start))
    return start @ minimise(loadings @ start, search)


def _principal(loadings: Array) -> Array:
    loadings = _unit_scaled(loadings)
    return np.linalg.eigh(loadings.mT @ loadings).eigenvectors[:, :, ::-1].copy()


def _promax(loadings: Array) -> Array:
    """Regress a power of the normalised varimax solution on it (Hendrickson and White 1964)."""
    start = varimax(loadings, normalize=True)
    simple = _unit_scaled(loadings @ start)
    fitted = np.linalg.pinv(simple) @ (simple * np.abs(simple) ** (PROMAX_POWER - 1))
    with np.errstate(divide="ignore", invalid="ignore"):  # a singular draw ends as NaN
        fitted /= np.linalg.norm(fitted, axis=1, keepdims=True)
        fitted[~(np.linalg.slogdet(fitted).logabsdet > -np.inf)] = np.nan
        return start @ fitted * np.linalg.norm(np.linalg.inv(fitted), axis=2)[:, None]


def _unit_scaled(loadings: Array) -> Array:
    """For criteria that are free of units, whose powers could overflow in the user's."""
    largest = np.abs(loadings).max(axis=(1, 2), keepdims=True)
    return loadings / np.where(largest > 0, largest, 1)


def leading_signs(loadings: Array) -> Array:
    return np.where(loadings.max(axis=1) < -loadings.min(axis=1), -1, 1)[:, None]


def _searched(name: str, criterion: int, *, oblique: bool, agreeing: int) -> Rotation:
    search = Search(criterion, oblique, agreeing, STARTS)
    return Rotation(name, partial(_from_varimax, search), oblique, agreeing)


ROTATIONS = {
    rotation.name: rotation
    for rotation in (
        Rotation("varimax", varimax),
        # Among orthogonal rotations, the least quartimin is the greatest quartimax.
        _searched("quartimax", QUARTIMIN, oblique=False, agreeing=AGREEING_STARTS),
        Rotation("principal", _principal),
        Rotation("promax", _promax, oblique=True),
        _searched("oblimin", QUARTIMIN, oblique=True, agreeing=AGREEING_STARTS),
        _searched("geomin", GEOMIN, oblique=True, agreeing=GEOMIN_AGREEING_STARTS),
    )
}


class RotationOfPresent(Rotation):
    """Leaves columns of zeros alone, into which a plain rotation could spread the others."""

    def __call__(self, loadings: Array, normalize: bool = False) -> Array:
        present = loadings.any(axis=1)
        counts = present.sum(axis=1)
        matrices = np.tile(np.eye(present.shape[1]), (len(loadings), 1, 1))
        for count in np.unique(counts[counts > 1]):
            rows = np.flatnonzero(counts == count)
            columns = np.nonzero(present[rows])[1].reshape(len(rows), count)
            own = np.take_along_axis(loadings[rows], columns[:, None], axis=2)
            block = (rows[:, None, None], columns[:, :, None], columns[:, None])
            matrices[block] = super().__call__(own, normalize)
        return matrices
