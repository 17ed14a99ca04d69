import numpy as np
import pytest

from arviz_multimodal.multimodality._mixing import autocorrelation_time, chains_cross
from arviz_multimodal.multimodality.finding._search import find_modes
from tests.multimodality import shapes


def search(draws, rng, n_modes=None):
    chain = np.repeat(np.arange(len(draws)), draws.shape[1])
    return find_modes(draws.reshape(len(chain), -1), chain, rng, n_modes)[:2]


def agreement(label, truth):
    matched = [np.bincount(truth.ravel()[label == mode]).max() for mode in np.unique(label)]
    return sum(matched) / truth.size


@pytest.mark.parametrize("name", shapes.UNIMODAL)
def test_one_mode_whatever_its_shape(name):
    rng = np.random.default_rng(101)
    label, embedding = search(shapes.UNIMODAL[name](rng), rng)
    assert not label.any()
    assert np.isfinite(embedding).all()


@pytest.mark.parametrize("name", shapes.MULTIMODAL)
def test_planted_modes_are_found(name):
    rng = np.random.default_rng(101)
    draws, truth = shapes.MULTIMODAL[name](rng)
    label, _ = search(draws, rng)
    assert label.max() == truth.max()
    assert agreement(label, truth) > 0.97
    assert (np.diff(np.bincount(label)) <= 0).all()


def test_units_and_offsets_do_not_matter():
    draws, _ = shapes.MULTIMODAL["scattered"](np.random.default_rng(1))
    rescaled = draws * 10.0 ** np.array([-200, -9, 0, 3, 9, 200]) + [0, 0, 1e6, 0, 0, 0]
    plain, other = (search(x, np.random.default_rng(0))[0] for x in (draws, rescaled))
    np.testing.assert_array_equal(plain, other)


@pytest.mark.parametrize("name", ["one_entry_of_1000", "side_by_side_12"])
def test_embedding_shows_modes_that_principal_components_hide(name):
    rng = np.random.default_rng(2)
    draws, truth = shapes.MULTIMODAL[name](rng)
    first, second = (search(draws, rng)[1][truth.ravel() == mode, 0] for mode in (0, 1))
    assert abs(first.mean() - second.mean()) > 6 * max(first.std(), second.std())


def test_a_forced_number_joins_the_nearest_modes_or_halves_one():
    rng = np.random.default_rng(3)
    draws, truth = shapes.mixture(rng, [[0, 0], [10, 0], [100, 50]])
    assert agreement(search(draws, rng, 2)[0], (truth == 2) * 1) == 1
    label = search(draws, rng, 5)[0]
    assert label.max() == 4
    assert agreement(label, truth) == 1


@pytest.mark.parametrize("phi", [0.0, 0.5, 0.9])
def test_autocorrelation_time_of_an_autoregression(phi):
    series = shapes.normal(np.random.default_rng(4), 1, phi, (1, 100_000)).ravel()
    assert autocorrelation_time(series) == pytest.approx((1 + phi) / (1 - phi), rel=0.1)


def test_crossing_needs_many_visits_by_every_chain():
    chain, rng = np.repeat(np.arange(4), 1000), np.random.default_rng(5)
    mixing = (rng.random(4000) < 0.2) * 1
    assert chains_cross(mixing, chain)
    assert not chains_cross(chain % 2, chain)
    assert not chains_cross(np.where(chain == 0, 1, mixing), chain)
    assert not chains_cross((np.abs(np.arange(4000) - 500) < 10) * 1, chain)
