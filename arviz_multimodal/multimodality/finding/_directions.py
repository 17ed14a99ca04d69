"""Unit-free coordinates of (draw, entry) arrays, and their principal directions."""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality.finding._entries import without_units
from arviz_multimodal.multimodality.finding._rows import Matrix


def standardize(columns: Array) -> Array:
    """Single-precision columns about their medians, in robust spreads. Constants are dropped."""
    return np.ascontiguousarray(without_units(columns.T)[0].T)


def principal_axes(
    centred: Matrix, n_axes: int, rng: np.random.Generator, n_steps: int = 3
) -> Array:
    """Leading principal directions as columns, each scaled to give scores of unit variance."""
    n_draws, n_columns = centred.shape
    basis = np.eye(n_columns, dtype=centred.dtype) if n_columns <= 4 * n_axes else None
    if basis is None:
        basis = rng.standard_normal((n_columns, n_axes + 8)).astype(centred.dtype)
        for _ in range(n_steps):
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    scores = (centred @ basis).astype(np.float64)
    variance, axes = np.linalg.eigh(scores.T @ scores / n_draws)
    keep = np.flatnonzero(variance > 1e-8 * variance[-1])[::-1][:n_axes]
    return (basis @ (axes[:, keep] / np.sqrt(variance[keep]))).astype(centred.dtype)


def discriminant_axes(view: Array, label: Array) -> Array:
    """Fisher's directions as columns, the one that parts the groups best first."""
    means = np.array([view[label == group].mean(axis=0) for group in range(label.max() + 1)])
    within = view - means[label]
    variance, axes = np.linalg.eigh(within.T @ within / len(view))
    whiten = axes / np.sqrt(variance.clip(0) + 1e-6 * variance[-1] + 1e-12)
    return whiten @ np.linalg.svd((means - means.mean(axis=0)) @ whiten)[2].T
