"""Chunked posteriors give the in-memory answers. `live/test_cluster.py` adds worker processes."""

import cloudpickle
import dask
import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn

CHUNKS = {"chain": 1, "draw": 25}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:zarr", "ignore::FutureWarning:zarr")


@pytest.fixture(autouse=True)
def scheduler():
    """Tasks are pickled and run as copies, as on a cluster, but without its start-up time."""

    def run_copies(graph, keys, **options):
        return dask.get(cloudpickle.loads(cloudpickle.dumps(graph)), keys)

    with dask.config.set(scheduler=run_copies):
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
    clean, y = syn.mixture(size=3, items=24)
    raw = syn.switched(clean)
    lazy, eager = (
        syn.relabel(draws, method=method, observed=y, probabilities=syn.probabilities(draws, y))
        for draws in (raw.chunk(CHUNKS | {"obs": 20}), raw)
    )
    assert_same_and_lazy(lazy, eager, ["mu", "p", "z"])


@pytest.mark.parametrize("method", ["rsp", "match_align", "procrustes", "weighted_procrustes"])
def test_align_loadings(method):
    raw = syn.turned(syn.factors(), "rotation")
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
    raw = syn.switched(syn.mixture(size=2, items=8)[0])[["mu", "z"]]
    role = azm.Components("k", allocation="z")
    xr.DataTree.from_dict({"posterior": raw.chunk(chain=1)}).to_zarr(tmp_path / "fit.zarr")
    lazy = azm.summarize(xr.open_datatree(tmp_path / "fit.zarr", chunks={}, engine="zarr"), role)
    assert lazy["similarity"]["z"].chunks
    lazy.to_zarr(tmp_path / "out.zarr")
    again = xr.open_datatree(tmp_path / "out.zarr", engine="zarr")
    eager = azm.summarize(raw, role)
    for name in syn.groups(eager):
        xr.testing.assert_allclose(syn.group(again, name), syn.group(eager, name))
    assert azm.diagnose(again).sort_index().equals(azm.diagnose(eager).sort_index())
