"""Draws that Dask holds are streamed once they are large. Here the limits are made tiny."""

import dask.array
import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.partitions import _description, item_grid
from arviz_multimodal.partitions._streaming import bands
from tests.partitions import oracle

N_ITEMS = 1500
DRAWS = oracle.noisy(0, n_draws=40, n_items=N_ITEMS, noise=0.2) * 1000 - 7
LAYOUTS = {"by draws": (5, N_ITEMS), "by items": (40, 400), "both": (17, 700)}


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    limits = {"MOST_LOADED_CELLS": 0, "SAMPLED_ITEMS": (400, 400), "ITEMS_PER_GRAPH": 1000}
    for name, value in (limits | {"BAND_BYTES": 160 * N_ITEMS, "MOST_TILE_ITEMS": 800}).items():
        monkeypatch.setattr(bands, name, value)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def never_loaded(monkeypatch):
    monkeypatch.setattr(item_grid, "read_labels", None)


def lazy(draws, layout="both"):
    return dask.array.from_array(draws, LAYOUTS[layout])


@pytest.mark.parametrize(
    ("layout", "loss"), [("by draws", "vi"), ("by items", "binder"), ("both", "nvi")]
)
def test_streaming_gives_the_answers_of_memory(layout, loss, request):
    eager = azm.credible_ball(DRAWS, loss=loss)
    request.getfixturevalue("never_loaded")
    streamed = azm.credible_ball(lazy(DRAWS, layout), loss=loss)
    found, wanted = (out["partition"]["x_expected_loss"].item() for out in (streamed, eager))
    assert found == pytest.approx(wanted, rel=5e-3)
    labels = streamed["partition"]["x"].values
    wanted = oracle.draw_losses(DRAWS[:2], labels, loss)
    np.testing.assert_allclose(streamed["partition"]["x_loss"][0, :2], wanted)
    if loss == "vi":
        for group in ("partition", "credible_ball"):
            for name, variable in eager[group].items():
                xr.testing.assert_allclose(streamed[group][name], variable)


def test_a_cluster_that_the_sample_misses_is_found(never_loaded):
    sampled = bands.Bands(lazy(DRAWS), np.random.default_rng(0)).sampled_items
    missed, draws = np.setdiff1d(np.arange(N_ITEMS), sampled)[[0, 500, 900]], DRAWS.copy()
    draws[:, missed] = 1
    found = azm.partition(lazy(draws))["partition"]
    np.testing.assert_array_equal(np.flatnonzero(found["x"] == 4), missed)
    assert azm.partition(lazy(draws), max_clusters=4)["partition"]["x_size"].size == 4


def test_singletons_too_many_to_compare_are_described_together(monkeypatch):
    draws = DRAWS.copy()
    draws[:, :30] = np.random.default_rng(0).integers(9, size=(40, 30)) * 1000 - 7
    apart = azm.partition(draws, loss="binder")["partition"]
    assert (apart["x_size"] == 1).sum() > 10
    monkeypatch.setattr(_description, "MOST_COMPARED_CLUSTERS", 5)
    for data in (draws, lazy(draws)):
        found = azm.partition(data, loss="binder")["partition"]
        labels = found["x"].values
        wanted = oracle.draw_losses(draws[:3], labels, "binder")
        np.testing.assert_allclose(found["x_loss"][0, :3], wanted)
        assert found["x_item_loss"].sum().item() == pytest.approx(found["x_expected_loss"].item())
        assert np.isclose(found["x_certainty"].sum(), apart["x_certainty"].sum(), rtol=2e-3)


def test_very_many_small_clusters_are_not_judged_from_a_sample():
    draws = np.tile(np.arange(N_ITEMS) // 3, (40, 1))
    np.testing.assert_array_equal(azm.partition(lazy(draws))["partition"]["x"], draws[0])


def test_modes_and_diagnose_stream(never_loaded):
    rng = np.random.default_rng(0)
    centers = rng.integers(3, size=(2, N_ITEMS))
    draws = np.repeat(centers[:, None], 180, axis=1)  # enough for an R-hat within one mode
    draws = np.where(rng.random(draws.shape) < 0.1, rng.integers(3, size=draws.shape), draws)
    out = azm.modes({"z": dask.array.from_array(draws, (1, 60, 800))}, azm.Allocation("z"))
    label = out["modes"]["label"].values
    assert {*label[0]} | {*label[1]} == {0, 1} == {label[0].max(), label[1].max()}
    assert oracle.same_partition(out["mode_estimates"]["z"].values[label[:, 0]], centers)
    assert azm.diagnose(out).loc["z", "verdict"] == "multimodal"
