"""Whether two log densities of the same draws differ only by a sampler's Jacobian."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.optimize import least_squares, lsq_linear

from arviz_multimodal._runtime import Array
from arviz_multimodal.model._support import row_sums


def unexplained(difference: Array, variables: Iterable[Array], enough: float) -> float:
    """The spread that is left of a difference once the best fitting Jacobian is taken from it.

    A bound ``a`` adds ``log|x - a|`` for each entry, and is fitted, since nothing stores it. An
    order adds the logs of its steps, and a Cholesky factor those of its diagonal. The search
    stops at a spread that is small ``enough``.
    """
    margins, starts, at_zero, terms, limits = [], [], [], [], []
    for values in variables:
        values = values.astype(float)
        # As log(1 + t * margin), where t is one over the bound's distance from the nearest draw.
        for side in (values, -values) if np.ptp(values) else ():
            margins.append(side - side.min())
            starts.append(1 / side.min() if side.min() > 0 else 0.1 / np.ptp(side))
            at_zero.append(side.min() > 0)
        with np.errstate(all="ignore"):
            for term, limit in _tied_terms(values):
                if np.isfinite(term).all():
                    terms.append(term)
                    limits.append(limit)
    if not margins:
        return float(difference.std())
    fixed = np.array(terms).reshape(len(terms), len(difference)).T
    fixed = fixed - fixed.mean(axis=0)

    def residuals(nearness: Array) -> Array:
        pairs = zip(nearness * starts, margins, strict=True)
        left = difference - sum(row_sums(np.log1p(t * margin)) for t, margin in pairs)
        left -= left.mean()
        if terms:
            left -= fixed @ lsq_linear(fixed, left, (0, np.array(limits)), "bvls", 1e-14).x
        return left

    # A variable that keeps one sign is most often bounded at zero, and else not at all.
    fits = (
        least_squares(
            residuals, start, bounds=(0, np.inf), method="dogbox", gtol=1e-13, max_nfev=50
        )
        for start in (np.array(at_zero, float), np.ones(len(starts)), np.zeros(len(starts)))
    )
    least = np.inf
    for fit in fits:
        if (least := min(least, float(fit.fun.std()))) <= enough:
            break
    return least


def _tied_terms(values: Array) -> Iterator[tuple[Array, float]]:
    """Terms of transforms that tie entries together, each with its largest multiple."""
    if values.ndim < 2 or (size := values.shape[-1]) < 2:
        return
    for scale in (values, np.log(values), np.log(values / (1 - values))):
        yield row_sums(np.log(np.diff(scale, axis=-1))), 1
    yield row_sums(np.log(values[..., 0])), 1
    ends = np.cumsum(np.arange(1, size + 1))
    if size in ends:
        yield row_sums(np.log(values[..., ends[ends <= size] - 1])), 1
    if values.ndim > 2 and values.shape[-2] == size:
        is_factor = not np.triu(values, 1).any()
        if is_factor or (np.linalg.eigvalsh(values) > 0).all():
            factor = values if is_factor else np.linalg.cholesky(values)
            for entry in range(size):
                yield row_sums(np.log(factor[..., entry, entry])), 2 * size + 2
