"""Matrices whose rows are made on demand."""

import tracemalloc

import numpy as np
import pytest

from arviz_multimodal._runtime import Workers
from arviz_multimodal.multimodality.choosing._least_loss import densest_draw
from arviz_multimodal.multimodality.finding import _rows
from arviz_multimodal.multimodality.finding._partition_points import sample_pairs


def noisy_labels(n_draws, n_items):
    rng = np.random.default_rng(0)
    strays = rng.random((n_draws, n_items)) < 0.1
    return np.where(strays, rng.integers(3, size=strays.shape), np.arange(n_items) % 3)


@pytest.mark.parametrize("discrete", [False, True])
def test_rows_on_demand_give_the_answers_of_the_whole_matrix(monkeypatch, discrete):
    pairs, rows = sample_pairs(noisy_labels(300, 20), np.random.default_rng(0)), np.arange(40, 300)
    others = np.random.default_rng(1).normal(0, 0.1, (len(rows), 2)).astype(np.float32)

    def answers():
        rng = np.random.default_rng(2)
        points = _rows.side_by_side([others, pairs.points(rows)])
        densest = densest_draw(points, 0 * rows, rng, Workers(1), discrete=discrete)
        return points, densest, np.abs(pairs.scores(rng).values)

    whole = answers()
    monkeypatch.setattr(_rows, "MOST_HELD", 0)
    monkeypatch.setattr(_rows, "PIECE_ENTRIES", 10_000)
    points, densest, scores = answers()
    assert isinstance(points, _rows.RowsOnDemand)
    np.testing.assert_allclose(points[:], whole[0], rtol=1e-4)
    np.testing.assert_allclose(scores, whole[2], atol=1e-2)
    assert densest == whole[1]


def test_the_points_of_many_partitions_are_never_all_held():
    labels = noisy_labels(8000, 100)
    tracemalloc.start()
    try:
        sample_pairs(labels, np.random.default_rng(0)).points(np.arange(len(labels)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * labels.nbytes
