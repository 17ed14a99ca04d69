import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.reporting.plots.figures import figures_for

NAMES = [*"abcde"]
ADJACENCY = np.zeros((5, 5))
ADJACENCY[[0, 3], [1, 1]] = 1


@pytest.fixture(scope="module")
def network():
    """With heavy tails, which a normal ellipse would get wrong."""
    rng, sample = np.random.default_rng(0), ("chain", "draw")
    z = 9 * rng.normal(size=(5, 2)) + rng.standard_t(3, (2, 200, 5, 2)) * [0.1, 0.3]
    variables = {"z": ((*sample, "node", "axis"), z), "mid": ((*sample, "axis"), z.mean(axis=2))}
    role = azm.Positions("z", "node", "axis", linked="mid")
    return azm.summarize(xr.Dataset(variables, {"node": NAMES}), role, using=["align_positions"])


def test_each_ellipse_holds_its_share_of_the_draws(network):
    ax = azm.plot_positions(network, prob=0.8)
    draws = network["posterior_aligned"]["z"].values.reshape(-1, 5, 2)
    points, star = ax.collections
    np.testing.assert_allclose(points.get_offsets(), draws.mean(axis=0))
    np.testing.assert_allclose(star.get_offsets(), [[0, 0]], atol=1e-9)
    assert len(ax.patches) == 5
    for ellipse, own in zip(ax.patches, draws.swapaxes(0, 1), strict=True):
        radii = np.hypot(*ellipse.get_patch_transform().inverted().transform(own).T)
        assert (radii <= 1).mean() == pytest.approx(0.8, abs=0.003)
    assert [planned.name for planned in figures_for(network)] == ["positions", "aligned_trace"]


@pytest.mark.parametrize(
    "edges",
    [
        [("a", "b"), ("d", "b"), ("b", "a")],
        ADJACENCY.tolist(),
        pd.DataFrame(ADJACENCY, NAMES, NAMES).iloc[::-1],
        scipy.sparse.csr_array(ADJACENCY),
    ],
    ids=["pairs", "matrix", "shuffled", "sparse"],
)
def test_edges_join_the_points_that_they_name(network, edges):
    ax = azm.plot_positions(network, edges=edges)
    points = np.asarray(ax.collections[0].get_offsets())
    np.testing.assert_array_equal(ax.collections[1].get_segments(), points[[[0, 1], [1, 3]]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edges": [("a", "q")]}, "edges names 'q'"),
        ({"edges": np.ones(10)}, "5 by 5"),
        ({"edges": [1, 0, 1]}, "5 by 5"),
        ({"by": [0, 1]}, "does not fit"),
    ],
)
def test_mistakes_are_named(network, options, message):
    with pytest.raises(ValueError, match=message):
        azm.plot_positions(network, **options)
