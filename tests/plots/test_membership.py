import warnings

import numpy as np
import pytest
import scipy.stats
import xarray as xr
from matplotlib.colors import to_hex

import arviz_multimodal as azm
from arviz_multimodal.reporting.plots.figures import figures_for


def stacked(ax):
    """Each colour's share of each item."""
    steps = {to_hex(patch.get_facecolor()): patch.get_data() for patch in ax.patches}
    return {color: step.values - step.baseline for color, step in steps.items()}


def test_runs_have_a_row_for_each_size_and_mode_in_matching_colours(ticks):
    rng, population = np.random.default_rng(0), np.tile(np.arange(4), 5)
    runs = []
    for merged in 3 * [[0, 0, 1, 1]] + 5 * [[0, 1, 2, 2]] + 3 * [[0, 0, 1, 2]]:
        q = np.eye(max(merged) + 1)[np.take(merged, population)]
        q += rng.uniform(0, 1e-4, q.shape)
        runs.append(rng.permutation(q / q.sum(axis=1, keepdims=True), axis=1))
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = azm.summarize(azm.concat_runs(runs, "k"), azm.Components("k"))
    axes = azm.plot_membership(out, by=np.array([*"wxyz"])[population])
    assert [ax.get_ylabel().split(",")[0] for ax in axes] == ["K = 2", "K = 3", "K = 3"]
    counts = [ax.get_ylabel().splitlines()[1] for ax in axes]
    assert counts == ["3 runs", "5 of 8 runs", "3 of 8 runs"]
    assert ticks(axes[-1].xaxis) == [*"wxyz"]
    rows = [stacked(ax) for ax in axes]
    two, major, minor = (
        [next(color for color in row if row[color][item] > 0.99) for item in (0, 5, 10, 15)]
        for row in rows
    )
    assert two[0] == two[1] != two[2] == two[3]
    assert major[2:] == two[2:] and two[0] in major[:2] and len({*major}) == 3
    assert minor[:2] == two[:2] and two[2] in minor[2:] and len({*minor}) == 3
    assert [planned.name for planned in figures_for(out)] == ["modes", "membership"]


def test_probabilities_of_raw_draws_are_aligned_first(galaxies):
    given = {"dims": "component", "weights": "w", "observed": "y", "loc": "mu", "scale": "sigma"}
    raw, aligned = (
        azm.membership(galaxies, scipy.stats.norm, group=group, **given)
        for group in ("posterior", "posterior_aligned")
    )
    for probabilities in (raw, aligned):
        (ax,) = azm.plot_membership(galaxies, probabilities, sort=False)
        np.testing.assert_allclose(
            [*stacked(ax).values()], aligned.mean(["chain", "draw"]).T, 0, 1e-9
        )
    with pytest.raises(ValueError, match="raw or aligned"):
        azm.plot_membership(galaxies, raw.drop_attrs())


def test_hidden_states_stay_in_the_order_of_time():
    states = np.array([1, 1, 0, 0, 1, 0])
    sample, swap = ("chain", "draw"), np.array([0, 1])[:, None, None]
    variables = {
        "mu": ((*sample, "k"), np.broadcast_to(5.0 * (np.arange(2) ^ swap), (2, 5, 2))),
        "P": ((*sample, "k", "k_to"), np.full((2, 5, 2, 2), 0.5)),
        "s": ((*sample, "time"), np.broadcast_to(1 + (states ^ swap), (2, 5, 6))),
    }
    out = azm.relabel(xr.Dataset(variables), ["k", "k_to"], allocation="s")
    np.testing.assert_array_equal([*stacked(azm.plot_membership(out)[0]).values()][1], states)


def test_a_partitions_shares_are_its_certainty(noisy_labels):
    out = azm.partition(noisy_labels)
    shares = np.array([*stacked(azm.plot_membership(out, sort=False)[0]).values()])
    own = shares[out["partition"]["z"].values, np.arange(30)]
    np.testing.assert_allclose(own, out["partition"]["z_certainty"])
    np.testing.assert_allclose(shares.sum(axis=0), 1)
