import signal
import threading
import tracemalloc
from itertools import combinations

import numpy as np
import pytest

from arviz_multimodal._runtime import Workers, workers
from arviz_multimodal.partitions._losses import Loss, Objective
from arviz_multimodal.partitions._packed_draws import by_falling_size, encode
from arviz_multimodal.partitions._search import curved, dense, driver, pairwise, sparse
from arviz_multimodal.partitions._search.climber import Climber
from arviz_multimodal.partitions._search.merging import best_merger
from arviz_multimodal.partitions._search.table import ALONE, Placement
from tests.partitions import oracle

TABLES = [("dense", loss, a) for loss, a in oracle.LOSSES if loss in ("vi", "binder")]
TABLES += [("curved", loss, 1.0) for loss in ("omari", "nvi", "id", "nid")]
TABLES += [("pairwise", "binder", a) for a in (1.0, 1.4)]
TABLES += [("pairwise" if loss == "vi_lb" else "sparse", loss, a) for loss, a in oracle.LOSSES]


def objective_of(draws, loss="vi", a=1.0):
    return Objective(encode(draws, Workers()), Loss(loss, a))


def make_climber(kind, draws, loss, a, n_columns):
    arguments = objective_of(draws, loss, a), n_columns
    if kind == "pairwise":
        table = pairwise.empty(*arguments, oracle.together(draws).sum(0, np.int32))
    else:
        table = {"dense": dense, "curved": curved, "sparse": sparse}[kind].empty(*arguments)
    place = Placement.all_alone(draws.shape[1], n_columns, False, Workers().stop)
    return Climber(table, place, np.random.default_rng(0))


def search(draws, loss="vi", a=1.0, max_clusters=None, n_jobs=None):
    objective = objective_of(draws, loss, a)
    return driver.Search(objective, max_clusters, Workers(n_jobs)).run(np.random.default_rng(0))


def single_moves(labels, item):
    moves = np.tile(labels, (labels.max() + 2, 1))
    moves[:, item] = np.arange(len(moves))
    return moves


@pytest.mark.parametrize(("kind", "loss", "a"), TABLES)
def test_each_move_is_the_best_for_its_item(kind, loss, a):
    draws = oracle.noisy(0, n_draws=301, n_items=36, n_clusters=9)
    rng = np.random.default_rng(1)
    climber = make_climber(kind, draws, loss, a, 37)
    labels = climber.place.labels
    climber.assign(np.arange(36), rng.integers(20, size=36))  # more than one block of columns
    for item in rng.permutation(36)[:10]:
        best = oracle.expected_loss(draws, single_moves(labels, item), loss, a).min()
        climber.sweep(np.array([item]))
        assert oracle.expected_loss(draws, labels, loss, a) == pytest.approx(best, abs=1e-10)
        assert climber.loss == pytest.approx(best, abs=1e-10)


@pytest.mark.parametrize(("kind", "loss", "a"), TABLES)
def test_kicks_never_raise_the_loss_even_with_too_few_columns(kind, loss, a):
    draws = oracle.noisy(1, n_clusters=6)
    climber = make_climber(kind, draws, loss, a, 4)
    climber.start_from(np.full(30, ALONE))
    before = climber.loss
    climber.improve(objective_of(draws).draws, [draws[0]], 1e7, 3, 0.0)
    assert climber.loss == pytest.approx(oracle.expected_loss(draws, climber.partition(), loss, a))
    assert climber.loss <= before + 1e-12


@pytest.mark.parametrize("n_draws", [254, 256, 1000])
@pytest.mark.parametrize("size", [5, 9, 14, 23, 40])
def test_an_item_tied_between_two_clusters_stays(n_draws, size):
    draws = np.tile(np.repeat([0, 1, 0], [size, size, 1]), (n_draws, 1))
    draws[n_draws // 2 :, -1] = 1
    climber = make_climber("dense", draws, "vi", 1.5, 16)
    climber.assign(np.arange(2 * size + 1), draws[0].copy())
    climber.sweep(np.arange(2 * size + 1))
    np.testing.assert_array_equal(climber.place.labels, draws[0])


@pytest.mark.parametrize(("loss", "a"), oracle.LOSSES)
def test_the_heuristic_alone_equals_enumeration(loss, a):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        draws = rng.integers(2 + seed, size=(rng.integers(2, 9), 8 - seed % 2))
        candidates = oracle.every_partition(draws.shape[1])
        cap = 2 if seed == 3 else None
        candidates = candidates[candidates.max(axis=1) < (cap or 8)]
        best = oracle.expected_loss(draws, candidates, loss, a).min()
        found = oracle.expected_loss(draws, search(draws, loss, a, cap), loss, a)
        assert found == pytest.approx(best, abs=1e-10)


@pytest.mark.parametrize("loss", ["vi", "binder", "nvi"])
def test_the_answer_does_not_depend_on_threads_or_labels(loss):
    draws = np.random.default_rng(0).integers(3, size=(5, 60))  # many near-equal optima
    np.testing.assert_array_equal(
        search(draws, loss, 1.0, n_jobs=1), search(40 - 7 * draws, loss, 1.0, n_jobs=3)
    )


@pytest.mark.parametrize(("loss", "n_clusters"), [("vi", 250), ("binder", 1200)])
def test_hundreds_of_small_clusters_are_recovered(loss, n_clusters):
    rng, shape = np.random.default_rng(0), (20, 3 * n_clusters)
    truth = np.arange(3 * n_clusters) // 3
    draws = np.where(rng.random(shape) < 0.05, rng.integers(n_clusters, size=shape), truth)
    np.testing.assert_array_equal(search(draws, loss), truth)


def rival_modes(n_items, share, seed):
    """Draws that halve the items in one way, or across it, beside three clusters that are sure."""
    rng, items = np.random.default_rng(seed), np.arange(n_items)
    is_first = rng.permutation(200)[:, None] < 200 * share
    sure = np.tile(2 + np.arange(30) % 3, (200, 1))
    draws = np.where(is_first, items % 2, items // 2 % 2)
    return np.hstack([draws ^ (rng.random(draws.shape) < 0.01), sure])


def test_vi_unites_clusters_that_rival_modes_cut_across():
    for seed in range(40):
        labels = search(rival_modes(48, 0.5, seed))
        np.testing.assert_array_equal(labels, np.r_[np.zeros(48), 1 + np.arange(30) % 3])


def test_every_seed_finds_the_heavier_of_two_modes():
    objective = objective_of(rival_modes(48, 0.52, 0)[:, :48], "vi_lb")
    for seed in range(60):
        labels = driver.minimise(objective, None, np.random.default_rng(seed), Workers())
        assert oracle.same_partition(labels, np.arange(48) % 2)


@pytest.mark.parametrize("a", [1.0, 1.3, 1.6])
def test_the_best_merger_is_the_best_on_the_greedy_path(a):
    draws = oracle.noisy(3, n_draws=30, n_clusters=3)
    path = [by_falling_size(2 * draws[0] + np.arange(30) % 2)]
    while path[-1].any():
        pairs = combinations(np.unique(path[-1]), 2)
        merged = np.array([np.where(path[-1] == gone, kept, path[-1]) for kept, gone in pairs])
        path.append(merged[oracle.expected_loss(draws, merged, "vi", a).argmin()])
    best = oracle.expected_loss(draws, np.array(path), "vi", a).min()
    found = best_merger(objective_of(draws, "vi", a), path[0], np.random.default_rng(0))
    assert oracle.expected_loss(draws, found, "vi", a) == pytest.approx(best)


def test_merging_takes_little_memory_among_many_small_clusters():
    pairs = np.arange(20_000) // 2
    objective, rng = objective_of(np.tile(pairs, (16, 1))), np.random.default_rng(0)
    best_merger(objective, pairs, rng)  # compiles
    tracemalloc.start()
    found, peak = best_merger(objective, pairs, rng), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found is None
    assert peak < 64 * objective.draws.codes.size


def test_singletons_outnumber_the_dense_columns(monkeypatch):
    monkeypatch.setattr(pairwise, "MOST_BINDER_ITEMS", 0)
    monkeypatch.setattr(driver, "PAIRED_SINGLETONS", 0)
    draws = np.random.default_rng(0).integers(6, size=(200, 90))
    draws[:, :30] = np.arange(30) // 10
    expected = np.concatenate([np.arange(30) // 10, 3 + np.arange(60)])
    np.testing.assert_array_equal(search(draws, "binder"), expected)


def test_a_sample_of_items_leads_to_the_same_partition(monkeypatch):
    draws = oracle.noisy(2, n_draws=150, n_items=400, noise=0.2)
    draws[:, :2] = 99  # a cluster that the sample is likely to miss
    whole = search(draws)
    monkeypatch.setattr(driver, "EXPLORED_ITEMS", 40)
    np.testing.assert_array_equal(search(draws), whole)
    assert np.count_nonzero(whole == whole[0]) == 2


def test_ctrl_c_ends_a_search_that_would_not_end_by_itself(monkeypatch):
    interrupted, before = threading.Lock(), set(threading.enumerate())

    def sweep_for_ever(climber, *_):
        if interrupted.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while True:
            climber.sweep(np.arange(30))

    monkeypatch.setattr(workers, "BRIEF_NANOSECONDS", 0)
    monkeypatch.setattr(Climber, "improve", sweep_for_ever)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & ignores it
    with pytest.raises(KeyboardInterrupt):
        search(oracle.noisy(0))
    signal.signal(signal.SIGINT, handler)
    for thread in filter(threading.Thread.is_alive, set(threading.enumerate()) - before):
        thread.join(60)
        assert not thread.is_alive()


def test_labels_go_by_falling_size_then_first_appearance():
    labels = by_falling_size(np.array([9, -4, 3, 3, 7, 7, 7, -4]))
    assert labels.tolist() == [3, 1, 2, 2, 0, 0, 0, 1]
