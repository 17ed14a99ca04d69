import numpy as np
import pytest

import arviz_multimodal as azm
from arviz_multimodal._runtime import Workers
from arviz_multimodal.partitions._packed_draws import encode
from arviz_multimodal.partitions._particles import partition_modes, rival_shares
from benchmarks.partition_cases import CASES, blobs
from tests.partitions import oracle


def modes_of(draws, n_modes):
    return partition_modes(draws, n_modes, np.random.default_rng(0), Workers())


def rivals_of(draws, seed=0):
    return rival_shares(encode(draws, Workers()), np.random.default_rng(seed), Workers())


def planted(counts, noise, n_items=120):
    rng = np.random.default_rng(0)
    centers = rng.integers(3, size=(len(counts), n_items))
    truth = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    draws = centers[truth]
    return (
        np.where(rng.random(draws.shape) < noise, rng.integers(3, size=draws.shape), draws),
        truth,
        centers,
    )


def sliding_boundary():
    cuts = np.random.default_rng(0).integers(20, 180, size=(300, 1))
    return (np.arange(200) < cuts).astype(int)


def one_undecided_item():
    draws = np.tile(np.arange(20) // 10, (200, 1))
    draws[::2, 0] = 1
    return draws


UNIMODAL = {
    "constant": lambda: np.tile(np.arange(30) % 3, (50, 1)),
    "one draw": lambda: oracle.noisy(0, n_draws=1),
    "pure noise": lambda: np.random.default_rng(0).integers(4, size=(300, 40)),
    "diffuse": lambda: oracle.noisy(0, n_draws=300, n_items=80, noise=0.5),
    "overlapping mixture": lambda: blobs(7, 200, 500, k=6, dim=2, spread=2.0, alpha=1.0)[0],
    "sliding boundary": sliding_boundary,
    "one undecided item": one_undecided_item,
}


@pytest.mark.parametrize("make", UNIMODAL.values(), ids=UNIMODAL)
def test_ordinary_posteriors_have_one_mode(make):
    draws = make()
    assert all(rivals_of(draws, seed) is None for seed in range(10))


@pytest.mark.parametrize("counts", [(200, 100), (570, 30), (150, 100, 50), (40, 30, 20, 10)])
@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_planted_modes_are_recovered(counts, noise):
    draws, truth, centers = planted(counts, noise)
    labels, estimates = modes_of(draws, len(counts))
    np.testing.assert_array_equal(labels, truth)
    assert oracle.same_partition(estimates, centers)
    if max(counts) < 0.8 * sum(counts):
        np.testing.assert_allclose(rivals_of(draws), np.divide(counts, sum(counts)), atol=0.1)


def test_two_stuck_chains_give_two_modes_and_a_warning():
    draws = CASES["bimodal"]()[0]
    labels, estimates = modes_of(draws, 2)
    np.testing.assert_array_equal(labels, np.arange(2000) // 1000)
    assert estimates.max(axis=1).tolist() == [1, 1]
    with pytest.warns(azm.MultimodalWarning, match="'x' are multimodal.* 2 separate modes.*50%"):
        assert azm.partition(draws)["partition"]["x_size"].size == 1


def test_a_dominant_mode_is_summarised_without_warning():
    draws, _, centers = planted((270, 30), 0.1)
    assert oracle.same_partition(azm.partition(draws)["partition"]["x"], centers[0])


def test_a_fixed_number_of_modes_gives_each_draw_its_nearest():
    draws = sliding_boundary()[:, ::5]
    labels, estimates = modes_of(draws, 3)
    distances = oracle.draw_losses(draws, estimates)
    assert len(estimates) == len(set(labels)) == 3
    np.testing.assert_allclose(distances[labels, np.arange(300)], distances.min(0), atol=1e-12)
    assert (np.diff(np.bincount(labels)) <= 0).all()


def test_a_fixed_number_finds_a_partition_too_rare_to_be_sampled():
    draws, truth, _ = planted((4999, 1), 0.0, n_items=20)
    np.testing.assert_array_equal(modes_of(draws, 2)[0], truth)
    with pytest.raises(ValueError, match="fewer than n_modes=3 different partitions"):
        modes_of(draws, 3)
