"""Which arrays of draws are an exact function of another: ``link(made) = mean + scale * raw``."""

from collections.abc import Iterable, Iterator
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
    entries: Array, is_signed: Array, hyperparameters: Iterable[Array], chain: Array
) -> Iterator[tuple[int, int]]:
    """Among (draw, variable) entries, the positions of each raw one and of one made from it.

    With neither a link nor a varying scale, either could be made from the other, so that is none.
    Only a variable that ``is_signed`` is scaled, since a product of positive ones is a quantity.
    """
    known = (each for each in hyperparameters if np.isfinite(each).all())
    means = list(islice(known, MOST_HYPERPARAMETERS))
    scales = [each for each in means if (each > 0).all()]
    with np.errstate(all="ignore"):
        linked = np.hstack([link(entries) for link in LINKS])
    for position, raw in enumerate(entries.T):
        if not np.isfinite(raw).all():
            continue
        terms = [raw, *means]
        scaled = [*terms, *(raw * scale for scale in scales if is_signed[position])]
        by_link = _is_spanned(linked, scaled, chain) & ~_is_spanned(linked, means, chain)
        is_made = by_link.reshape(len(LINKS), -1).any(axis=0) | _is_spanned(entries, scaled, chain)
        is_made &= ~_is_spanned(entries, terms, chain)
        yield from ((position, int(made)) for made in np.flatnonzero(is_made)[:1])


def _is_spanned(targets: Array, terms: list[Array], chain: Array) -> Array:
    """Whether each of the (draw, target) is a linear function of the terms."""
    is_finite, within = np.isfinite(targets).all(axis=0), np.diff(chain) == 0
    # Steps within a chain, or chains that are far apart would make any fit look exact.
    steps = np.diff(np.where(is_finite, targets, 0), axis=0)[within]
    design = np.diff(np.column_stack([0 * chain, *terms]), axis=0)[within]
    if design.any(axis=1).sum() <= 2 * len(terms):
        return np.zeros(targets.shape[1], bool)
    design = design / np.where(size := np.linalg.norm(design, axis=0), size, 1)
    residuals = steps - design @ np.linalg.lstsq(design, steps)[0]
    return np.linalg.norm(residuals, axis=0) < EXACT * np.linalg.norm(steps, axis=0)
