import warnings

import numpy as np
import pytest
import scipy.stats
import xarray as xr

import arviz_multimodal as azm

NORMAL = {
    "distribution": scipy.stats.norm,
    "weights": "w",
    "observed": "y",
    "loc": "mu",
    "scale": "sigma",
}


def intervals(ax):
    """(row, estimate or lower or upper)."""
    lines, points = ax.collections
    return np.c_[points.get_offsets()[:, 0], np.array(lines.get_segments())[..., 0]]


@pytest.mark.parametrize("source", ["aligned", "clusters"])
def test_panels_agree_with_the_table(galaxies, source):
    out = galaxies
    if source == "clusters":
        out = azm.clusters(out, azm.Components("component", allocation="z"))
    table, axes = azm.table(out, prob=0.8), azm.plot_components(out, prob=0.8)
    heads = [ax.get_xlabel().replace("items in z", "size") for ax in axes]
    assert heads == ["size"] * (source == "aligned") + ["mu", "sigma", "w"]
    for ax, head in zip(axes, heads, strict=True):
        np.testing.assert_allclose(intervals(ax), table[head])


def test_the_density_is_that_of_the_draws_and_its_parts_are_aligned(galaxies):
    ax = azm.plot_components(galaxies, "mu", prob=0.8, **NORMAL)[0]
    grid, mean = ax.lines[0].get_data()
    w, mu, sigma = (
        galaxies["posterior_aligned"][name].values.reshape(-1, 3, 1)
        for name in ("w", "mu", "sigma")
    )
    parts = w * scipy.stats.norm.pdf(grid, mu, sigma)
    np.testing.assert_allclose(mean, parts.sum(axis=1).mean(axis=0), atol=1e-7)
    drawn = [line.get_ydata() for line in ax.lines[1:]]
    np.testing.assert_allclose(drawn, parts.mean(axis=0), atol=1e-7)
    band = ax.collections[0].get_paths()[0].vertices
    ends = np.quantile(parts.sum(axis=1)[:, 200], [0.1, 0.9])
    np.testing.assert_allclose(np.sort(band[band[:, 0] == grid[200], 1]), ends, 1e-5)

    as_array = NORMAL | {"scale": galaxies["posterior"]["sigma"]}  # in the raw draws' labels
    (line,) = azm.plot_components(galaxies, "mu", **as_array)[0].lines
    np.testing.assert_allclose(line.get_ydata(), mean)


def test_absent_components_are_summarised_over_the_draws_that_hold_them(ticks):
    mu = np.random.default_rng(0).normal([0, 5, 9], 0.1, (2, 20, 3))
    mu[:, :5, 2] = np.nan
    out = azm.relabel({"mu": mu}, "mu_dim_0")
    (ax,) = azm.plot_components(out)
    assert ticks(ax.yaxis) == ["0", "1", "2\nin 75% of draws"]
    np.testing.assert_allclose(intervals(ax)[:, 0], np.nanmean(mu, axis=(0, 1)))
    assert [bar.get_height() for bar in azm.plot_n_clusters(out).patches] == [0.25, 0.75]
    title = azm.plot_aligned_trace(out)[0, 1].get_title()
    assert title.endswith("of the unbroken lines")


def test_each_group_has_its_own_rows_and_many_entries_share_a_panel():
    truth = np.arange(2 * 2 * 6.0).reshape(2, 2, 6)
    truth[:, 1, 3:] += 50
    mu = np.random.default_rng(0).normal(truth, 0.01, (2, 10, 2, 2, 6))
    draws = xr.Dataset({"mu": (("chain", "draw", "site", "k", "feature"), mu)})
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = azm.summarize(draws, azm.Components("k", within="site"), using=["relabel"])
    (ax,) = azm.plot_components(out, max_entries=3)
    drawn = [line.get_ydata() for line in ax.lines]
    np.testing.assert_allclose(drawn, truth.reshape(4, 6)[:, 3:], atol=0.02)
    assert ax.get_xlabel() == "feature: the 3 of 6 that differ most"


def test_the_number_of_clusters_is_counted_by_chain(noisy_labels):
    out = azm.partition(noisy_labels)
    counts = np.array([[len({*draw}) for draw in chain] for chain in noisy_labels["z"].values])
    ax = azm.plot_n_clusters(out)
    numbers = [round(bar.get_center()[0]) for bar in ax.patches]
    shares = (counts[..., None] == numbers).mean(axis=1)
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], shares.mean(axis=0))
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], shares.ravel())
    assert list(ax.lines[0].get_xdata()) == [3]
    assert len({text.get_position()[1] for text in ax.texts}) == 1  # not at a stray chain's dot


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"var_names": "nu"}, ValueError, "Choose from 'mu'"),
        ({"observed": "y"}, ValueError, "also needs 'distribution', 'weights'"),
        ({"porb": 0.9}, TypeError, "no argument 'porb'"),
        ({"coords": {"chain": [0]}}, ValueError, "result.sel"),
    ],
)
def test_mistakes_are_named(galaxies, options, error, message):
    with pytest.raises(error, match=message):
        azm.plot_components(galaxies, **options)


def test_a_lone_weight_gives_both_components_theirs():
    swap = np.array([[False], [True]]).repeat(5, axis=1)
    draws = {"mu": np.where(swap[..., None], [9.0, 0], [0, 9.0]), "p": np.where(swap, 0.75, 0.25)}
    out = azm.summarize(draws, azm.Components("mu_dim_0", shares="p"), using=["relabel"])
    density, weights = azm.plot_components(
        out, "p", distribution=scipy.stats.norm, weights="p", observed=[-1.0, 10], loc="mu"
    )
    np.testing.assert_allclose(intervals(weights)[:, 0], [0.25, 0.75])
    peaks = [line.get_ydata().max() for line in density.lines[1:]]
    np.testing.assert_allclose(peaks, scipy.stats.norm.pdf(0) * np.array([0.25, 0.75]), 1e-3)


def test_clusters_keep_their_given_names_and_survive_a_selection_of_items(galaxies, as_tree, ticks):
    out = as_tree(azm.reorder(galaxies, "z_cluster", names=["main", "near", "far"]))
    ax = azm.plot_psm(out.isel(galaxy=slice(20)))
    assert ticks(ax.child_axes[-1].xaxis) == ["main", "near"]
