"""Rotating loadings whose absent factors are columns of zeros."""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.factors._rotations import Rotation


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
