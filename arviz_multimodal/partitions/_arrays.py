"""What other parts of the package need from partitions, on plain ``(draw, item)`` integers."""

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal.partitions._losses import Loss, Objective
from arviz_multimodal.partitions._packed_draws import encode
from arviz_multimodal.partitions._shortlists import first_least, losses_of_draws
from arviz_multimodal.partitions._similarity import dense_similarity


def best_draw(
    labels: Array,
    workers: Workers,
    loss: str = "vi",
    *,
    max_draws: int | None = None,
    source: Array | None = None,
) -> int:
    """Position of the sampled partition of least expected loss; the first on ties.

    Time grows with the square of the number of draws. Where any central draw will do,
    ``max_draws`` looks only at that many, evenly spaced. Draws with one ``source`` are copies,
    whose loss of zero against each other is left out of the mean.
    """
    step = 1 if max_draws is None else -(-len(labels) // max_draws)
    objective = Objective(encode(labels[::step], workers), Loss(loss))
    losses = losses_of_draws(objective, workers)
    if source is not None:
        kept = source[::step]
        losses = losses / np.maximum(len(kept) - np.bincount(kept)[kept], 1) * len(kept)
    return step * first_least(losses)


def similarity_matrix(labels: Array, workers: Workers) -> Array:
    """Share of draws that put each pair of items in one cluster."""
    return dense_similarity(labels, workers)
