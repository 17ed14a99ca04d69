"""Chunked posteriors, on a cluster of worker processes, give the in-memory answers."""

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import arviz_multimodal as azm
from tests import synthetic as syn

CHUNKS = {"chain": 1, "draw": 25}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:zarr", "ignore::FutureWarning:zarr")


@pytest.fixture(scope="module", autouse=True)
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",  # None still takes port 8787, which may be in use
    }
    with LocalCluster(**options) as workers, Client(workers):
        yield


def assert_same_and_lazy(lazy, eager, moved):
    assert all(syn.aligned(lazy)[name].chunks for name in moved)
    for name in ("posterior_aligned", "alignment"):
        xr.testing.assert_allclose(
            syn.group(lazy, name).compute(), syn.group(eager, name), atol=1e-6
        )


@pytest.mark.parametrize(
    "method", ["parameters", "stephens", "ecr", "ecr_iterative", "pivot", "data", "order"]
)
def test_relabel(method):
    clean, y = syn.mixture(draws=80)
    raw = syn.switched(clean)
    lazy, eager = (
        syn.relabel(draws, method=method, observed=y, probabilities=syn.probabilities(draws, y))
        for draws in (raw.chunk(CHUNKS | {"obs": 20}), raw)
    )
    assert_same_and_lazy(lazy, eager, ["mu", "p", "z"])


@pytest.mark.parametrize("method", ["rsp", "match_align", "procrustes", "weighted_procrustes"])
def test_align_loadings(method):
    raw = syn.turned(syn.factors(draws=80), "rotation")
    lazy, eager = (syn.align(draws, method=method) for draws in (raw.chunk(CHUNKS), raw))
    assert_same_and_lazy(lazy, eager, ["W", "F", "Phi"])


def test_membership_and_drawn_labels():
    raw, y = syn.mixture()
    lazy, eager = (
        azm.draw_allocations(draws, syn.probabilities(draws, y), name="new")["posterior"]["new"]
        for draws in (raw.chunk(CHUNKS), raw)
    )
    assert lazy.chunks
    assert syn.probabilities(raw.chunk(CHUNKS), y).chunks
    np.testing.assert_array_equal(lazy, eager)


def test_summarize_from_zarr_to_zarr(tmp_path):
    raw = syn.switched(syn.mixture()[0])
    xr.DataTree.from_dict({"posterior": raw.chunk(CHUNKS)}).to_zarr(tmp_path / "fit.zarr")
    lazy = azm.summarize(
        xr.open_datatree(tmp_path / "fit.zarr", chunks={}, engine="zarr"), syn.components()
    )
    assert lazy["similarity"]["z"].chunks
    lazy.to_zarr(tmp_path / "out.zarr")
    again = xr.open_datatree(tmp_path / "out.zarr", engine="zarr")
    eager = azm.summarize(raw, syn.components())
    for name in syn.groups(eager):
        xr.testing.assert_allclose(syn.group(again, name), syn.group(eager, name))
    assert azm.diagnose(again).sort_index().equals(azm.diagnose(eager).sort_index())
