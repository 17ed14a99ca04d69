"""Which arrays of draws are an exact function of another: ``link(made) = mean + scale * raw``."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from scipy import special

from arviz_multimodal._runtime import Array

N_DRAWS = 200
MOST_HYPERPARAMETERS = 30  # with two terms each, which leaves the regressions ample freedom
# Of a variable's spread within chains. Single precision leaves about 1e-6, and the closest of
# correlations in a posterior, 0.9999, leaves 1e-2.
EXACT = 1e-3
LINKS = (np.log, special.logit, special.ndtri)


def non_centred(
    arrays: Sequence[Array], hyperparameters: Iterable[Array], chain: Array
) -> Iterator[tuple[int, int]]:
    """The positions of each raw array and of the one made from it. All are (draw, entry).

    With neither a link nor a varying scale, either could be made from the other, so that is none.
    """
    known = (each.astype(float) for each in hyperparameters if np.isfinite(each).all())
    means = list(islice(known, MOST_HYPERPARAMETERS))
    scales = [each for each in means if (each > 0).all()]
    plain = np.stack(arrays, axis=-1).astype(float)
    with np.errstate(all="ignore"):
        linked = np.concatenate([link(plain) for link in LINKS], axis=-1)
    for position, raw in enumerate(np.moveaxis(plain, -1, 0)):
        if not (np.isfinite(raw).all() and (raw < 0).any()):
            continue
        terms = [raw, *means]
        scaled = [*terms, *(raw * scale for scale in scales)]
        is_made = _is_spanned(plain, scaled, chain) & ~_is_spanned(plain, terms, chain)
        by_link = _is_spanned(linked, scaled, chain) & ~_is_spanned(linked, means, chain)
        is_made |= by_link.reshape(len(LINKS), -1).any(axis=0)
        yield from ((position, int(made)) for made in np.flatnonzero(is_made)[:1])


def _is_spanned(targets: Array, terms: list[Array], chain: Array) -> Array:
    """For each of the (draw, entry, target), whether the terms give it at every entry."""
    found = np.isfinite(targets).all(axis=(0, 1))
    targets, within = np.where(found, targets, 0), np.diff(chain) == 0
    for entry in range(targets.shape[1]):
        # Steps within a chain, or chains that are far apart would make any fit look exact.
        steps = np.diff(targets[:, entry], axis=0)[within]
        design = np.diff(np.c_[chain * 0, *(term[:, entry] for term in terms)], axis=0)[within]
        if design.any(axis=1).sum() <= 2 * len(terms):
            return found & False
        design = design / np.where(size := np.linalg.norm(design, axis=0), size, 1)
        residuals = steps - design @ np.linalg.lstsq(design, steps)[0]
        found &= np.linalg.norm(residuals, axis=0) < EXACT * np.linalg.norm(steps, axis=0)
    return found
