"""Choosing one of each draw's images under some flips, so that the chosen ones lie together."""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows

N_STARTS = 3  # draws, each in every image
MAX_SWEEPS = 50
LEAST_VARIANCE = 1e-6  # of that over all images, so that an entry which stands still cannot rule
# An angle that its seam cuts in two has over this share of the variance over all images, and over
# this many times that which it has in another image.
CUT_SHARE, CUT_RATIO = 0.25, 4


def nearest_images(images: Array, modes: Array | None) -> Array:
    """The cost of each of (image, sample, entry) values, from its mode's reference.

    Each bit of an image's position says whether one of the flips was applied. The reference is a
    normal with independent entries. A plain distance would not do: an angle on its seam is far
    from its own mean.
    """
    spread = images.std(axis=(0, 1))
    images = images[..., spread > 0] / spread[spread > 0]
    modes = np.zeros(images.shape[1], int) if modes is None else modes
    costs, first = np.empty(images.shape[:2]), None
    for mode in np.unique(modes):
        own = images[:, modes == mode]
        starts = own[:, spaced_rows(own.shape[1], N_STARTS)].reshape(-1, own.shape[2])
        mean, variance = min((_fit(own, s) for s in starts), key=lambda fit: np.log(fit[1]).sum())
        found = _costs(own, mean, variance)
        # Flipping all draws once more aligns them as well. By convention the first entry ends as
        # large as it can be, and other modes as near the first as they can.
        positions = np.arange(len(images))
        placed = own[found.argmin(axis=0) ^ positions[:, None], np.arange(own.shape[1])]
        means, variances = placed.mean(axis=1), placed.var(axis=1)
        n_cut = (variances > np.maximum(CUT_SHARE, CUT_RATIO * variances.min(axis=0))).sum(axis=1)
        distance = -means[:, 0] if first is None else ((means - first) ** 2).sum(axis=1)
        further = np.lexsort([distance, n_cut])[0]
        first = means[further] if first is None else first
        costs[:, modes == mode] = found[positions ^ further]
    return costs


def _fit(images: Array, mean: Array) -> tuple[Array, Array]:
    variance, chosen = np.ones_like(mean), None
    for _ in range(MAX_SWEEPS):
        chosen, before = _costs(images, mean, variance).argmin(axis=0), chosen
        if before is not None and (chosen == before).all():
            break
        values = images[chosen, np.arange(len(chosen))]
        mean, variance = values.mean(axis=0), values.var(axis=0) + LEAST_VARIANCE
    return mean, variance


def _costs(images: Array, mean: Array, variance: Array) -> Array:
    return (images - mean) ** 2 @ (0.5 / variance)
