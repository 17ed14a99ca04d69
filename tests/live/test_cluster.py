"""Chunked posteriors, on a cluster of worker processes, give the in-memory answers."""

import pytest
import xarray as xr
from distributed import Client, LocalCluster

import arviz_multimodal as azm
from tests import synthetic as syn


@pytest.fixture
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",  # None still takes port 8787, which may be in use
    }
    with LocalCluster(**options) as workers, Client(workers):
        yield


def test_worker_processes_give_the_same_answers(cluster):
    clean, y = syn.mixture()
    raw = xr.merge([syn.switched(clean), syn.turned(syn.factors(), "rotation")])

    def analyse(draws):
        out = syn.align(syn.relabel(draws, probabilities=syn.probabilities(draws, y)))
        return azm.similarity(out, "z")

    lazy, eager = analyse(raw.chunk(chain=1)), analyse(raw)
    assert all(syn.aligned(lazy)[name].chunks for name in ("mu", "z", "W"))
    for name in ("posterior_aligned", "alignment", "similarity"):
        found, expected = syn.group(lazy, name).compute(), syn.group(eager, name)
        xr.testing.assert_allclose(found, expected, atol=1e-6)
