import numpy as np
import pytest

from arviz_multimodal._runtime import Workers
from arviz_multimodal.partitions._arrays import best_draw, similarity_matrix
from arviz_multimodal.partitions._crosstab import losses_by_draw
from arviz_multimodal.partitions._losses import Loss, Objective
from arviz_multimodal.partitions._packed_draws import encode
from tests.partitions import oracle

NAMES = [name for name, a in oracle.LOSSES if a == 1]

STORAGE = {
    "negative": lambda z: z - 3,
    "whole int8 range": lambda z: (z * 51 - 128).astype(np.int8),
    "huge gaps": lambda z: (z - 3) * 2**61,
    "top of uint64": lambda z: np.uint64(2**64 - 1) - z.astype(np.uint64),
    "big-endian": lambda z: z.astype(">i2"),
    "Fortran order": np.asfortranarray,
    "read-only": lambda z: np.broadcast_to(z, z.shape),
}


@pytest.mark.parametrize("store", STORAGE.values(), ids=STORAGE)
def test_similarity_ignores_how_labels_are_stored(store):
    draws = oracle.noisy(0, n_draws=200, n_items=70)
    found = similarity_matrix(store(draws), Workers())
    np.testing.assert_array_equal(found, oracle.together(draws).mean(0))


@pytest.mark.parametrize("n_draws", [1, 63, 64, 129, 4100])
@pytest.mark.parametrize("n_items", [1, 31, 65])
def test_similarity_counts_every_digit_at_the_edges_of_words_and_groups(n_draws, n_items):
    labels = [-128, *(2 ** np.arange(8) - 128), 127]
    draws = np.random.default_rng(0).choice(labels, (n_draws, n_items)).astype(np.int8)
    found = similarity_matrix(draws, Workers())
    np.testing.assert_array_equal(found, oracle.together(draws).mean(0))


def test_similarity_keeps_clusters_past_256_apart():
    draws = np.array([np.arange(600) % 300, np.arange(600) // 2, np.zeros(600, int)])
    found = similarity_matrix(draws, Workers())
    np.testing.assert_array_equal(found, oracle.together(draws).mean(0))


@pytest.mark.parametrize("loss", NAMES)
def test_draw_losses_follow_the_definitions(loss):
    trivial = [np.zeros(30, int), np.arange(30)]
    draws = np.vstack([oracle.noisy(1, n_draws=1100), *trivial])
    for estimate in [draws[0] * 7 - 9, *trivial]:
        objective = Objective(encode(draws, Workers()), Loss(loss))
        found = losses_by_draw(
            objective, np.unique(estimate, return_inverse=True)[1], Workers().stop
        )
        np.testing.assert_allclose(found, oracle.draw_losses(draws, estimate, loss), atol=1e-12)
        assert found.min() == 0


@pytest.mark.parametrize("loss", NAMES)
def test_best_draw_is_the_first_of_least_expected_loss(loss):
    draws = oracle.noisy(2, n_draws=50)
    best = oracle.expected_loss(draws, draws, loss).argmin()
    assert best_draw(np.vstack([draws, 9 - draws]), Workers(), loss) == best


def test_best_draw_of_a_thinned_sample_is_a_position_in_the_whole():
    draws = oracle.noisy(3, n_draws=60)
    best = oracle.expected_loss(draws[::3], draws[::3]).argmin()
    assert best_draw(draws, Workers(), max_draws=20) == 3 * best > 0
