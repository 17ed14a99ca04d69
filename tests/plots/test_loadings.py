import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm


def dots(ax):
    marked = np.zeros(ax.images[0].get_array().shape, bool)
    columns, rows = np.asarray(ax.collections[0].get_offsets(), int).T
    marked[rows, columns] = True
    return marked


def away_from_zero(ends):
    return (ends[..., 0] > 0) | (ends[..., 1] < 0)


@pytest.fixture(scope="module")
def sparse():
    """Of 200 items, factor 0 loads on 10 and 20, and factor 1, more weakly, on 30 and 40."""
    loadings = np.random.default_rng(0).normal(0, 0.01, (2, 30, 200, 2))
    loadings[..., [10, 20, 50], 0] += [9, -8, 7]
    loadings[..., [30, 40], 1] += [2, 1]
    return azm.align_loadings({"W": loadings}, "W", "W_dim_1", symmetry="sign")


@pytest.mark.parametrize(("simultaneous", "name"), [(False, "W_interval"), (True, "W_region")])
def test_the_heatmap_agrees_with_the_summary(wine, ticks, simultaneous, name):
    ax = azm.plot_loadings(wine, prob=0.8, simultaneous=simultaneous)
    summary = azm.summarize_loadings(wine, "W", prob=0.8).sortby("factor")
    np.testing.assert_allclose(ax.images[0].get_array(), summary["W_mean"], atol=1e-6)
    np.testing.assert_array_equal(dots(ax), away_from_zero(summary[name].values))
    low, high = ax.images[0].get_clim()
    assert -low == high == pytest.approx(float(abs(summary["W_mean"]).max()))
    assert ticks(ax.yaxis) == list(summary["feature"].values)
    assert "80%" in ax.get_title()


def test_a_surplus_factor_keeps_its_column_in_the_simultaneous_view():
    loadings = np.random.default_rng(0).normal(0, 0.1, (2, 500, 3, 2))
    loadings[..., 1] += 2
    out = azm.align_loadings({"W": loadings}, "W", "W_dim_1", symmetry="sign")
    assert dots(azm.plot_loadings(out, simultaneous=True)).tolist() == [[False, True]] * 3


def test_the_forest_agrees_with_the_summary(wine, ticks):
    coords = {"feature": ["hue", "ash", "alcohol"], "factor": [2, 3]}
    axes = azm.plot_loadings(wine, kind="forest", prob=0.8, coords=coords)
    summary = azm.summarize_loadings(wine, "W", prob=0.8).sel(coords)
    assert [ax.get_title() for ax in axes] == ["factor 2", "factor 3"]
    assert ticks(axes[0].yaxis) == coords["feature"]
    for ax, factor in zip(axes, coords["factor"], strict=True):
        lines, points = ax.collections
        ends = summary["W_interval"].sel(factor=factor).values
        np.testing.assert_allclose(np.array(lines.get_segments())[..., 0], ends, atol=1e-6)
        mean = summary["W_mean"].sel(factor=factor)
        np.testing.assert_allclose(points.get_offsets()[:, 0], mean, atol=1e-6)
        filled = (points.get_facecolors() == points.get_edgecolors()).all(axis=1)
        np.testing.assert_array_equal(filled, away_from_zero(ends))
    trace = azm.plot_aligned_trace(wine, max_rows=1)[0, 1]
    assert tuple(points.get_edgecolors()[0, :3]) == tuple(trace.lines[2].get_color())


def test_scores_have_their_factors_across(wine):
    ax = azm.plot_loadings(wine, "F", max_items=60)
    mean = wine["posterior_aligned"]["F"].mean(["chain", "draw"]).T
    np.testing.assert_allclose(ax.images[0].get_array(), mean, atol=1e-5)


def test_of_many_items_each_factor_keeps_its_strongest(sparse, ticks):
    ax = azm.plot_loadings(sparse, max_items=4)
    assert ticks(ax.yaxis) == ["10", "20", "30", "40"]
    assert ax.get_ylabel().endswith("the 4 strongest of 200")
    axes = azm.plot_loadings(sparse, kind="forest", max_items=2)
    assert [ticks(ax.yaxis) for ax in axes] == [["10", "20"], ["30", "40"]]


def test_panels_of_different_items_refuse_to_share_labels(sparse):
    with pytest.raises(ValueError, match="sharey=False"):
        azm.plot_loadings(sparse, kind="forest", axes=plt.subplots(1, 2, sharey=True)[1])


def test_a_single_factor_without_an_axis(ticks):
    a = np.random.default_rng(0).normal([2, -1, 0], 0.1, (2, 40, 3)) * [[[1]], [[-1]]]
    draws = xr.Dataset({"a": (("chain", "draw", "item"), a)})
    out = azm.align_loadings(draws, "a", None, symmetry="sign")
    ranking = azm.plot_loadings(out)
    np.testing.assert_allclose(ranking.collections[1].get_offsets()[:, 0], [2, 0, -1], atol=0.05)
    assert ticks(ranking.yaxis) == ["0", "2", "1"]
    ax = azm.plot_loadings(out, kind="heatmap")
    np.testing.assert_allclose(ax.images[0].get_array(), [[2], [-1], [0]], atol=0.05)
    assert dots(ax).ravel().tolist() == [True, True, False]
    (forest,) = azm.plot_loadings(out, kind="forest")
    np.testing.assert_allclose(forest.collections[1].get_offsets()[:, 0], [2, -1, 0], atol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"var_name": "psi"}, "'psi'.*Choose from 'W'"),
        ({"kind": "bars"}, "'heatmap', 'forest'"),
        ({"prob": 95}, "prob must be"),
        ({"coords": {"chain": [0]}}, "result.sel"),
    ],
)
def test_mistakes_are_named(wine, options, message):
    with pytest.raises(ValueError, match=message):
        azm.plot_loadings(wine, **options)


@pytest.fixture(scope="module")
def stuck():
    """Three chains hold the columns (D, -A) and one (A, D). A fifth has other loadings."""
    truth = np.array([[2, 0], [0, 1], [1.5, 0], [0, 0.7]])
    values = np.random.default_rng(0).normal(truth, 0.05, (5, 60, 4, 2))
    values[:3] = values[:3, ..., ::-1] * [1, -1]
    values[4, :, 2, 0] = -1
    return xr.Dataset({"W": (("chain", "draw", "item", "f"), values)}, {"f": ["A", "D"]})


def agrees_with_table(ax, ticks, result, **options):
    table = azm.table(result, "W", prob=0.95, **options)
    rows = [int(name) for name in ticks(ax.yaxis)]
    for column, name in enumerate(ticks(ax.xaxis)):
        cells = table[name].loc[rows].to_numpy(float)
        np.testing.assert_allclose(ax.images[0].get_array()[:, column], cells[:, 0])
        np.testing.assert_array_equal(dots(ax)[:, column], away_from_zero(cells[:, 1:]))


@pytest.mark.parametrize("subject", ["W", azm.Loadings("W", "f", symmetry="signed_permutation")])
def test_the_unrotated_draw_agrees_with_its_table(stuck, ticks, subject):
    chains = [0, 1, 2] if subject == "W" else [0, 1, 2, 3]  # so that some draws have to move
    out = azm.representative(stuck.isel(chain=chains), subject)
    ax = azm.plot_loadings(out, source="representative", sort=True)
    agrees_with_table(ax, ticks, out, source="representative")
    raw = out["representative"]["W"].values
    np.testing.assert_array_equal(ax.images[0].get_array(), raw[[1, 3, 0, 2]])
    if subject != "W":
        assert ticks(ax.child_axes[-1].xaxis) == ["D", "-A"]


def test_two_modes_are_never_averaged(stuck, ticks):
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = azm.modes(stuck, azm.Loadings("W", "f", symmetry="signed_permutation"))
    with pytest.warns(azm.MultimodalWarning, match="2 modes.*Pass mode="):
        assert "mode 0" in azm.plot_loadings(out).get_title()
    ax = azm.plot_loadings(out, mode=1)
    agrees_with_table(ax, ticks, out, mode=1)
    assert ax.images[0].get_array()[2, 0] == pytest.approx(-1, abs=0.05)


def test_a_factor_that_comes_and_goes_says_how_often(stuck, ticks):
    draws = stuck.isel(chain=[3]).copy(deep=True)
    draws["W"][:, :15, :, 1] = np.nan
    out = azm.align_loadings(draws, "W", "f", symmetry="sign")
    ax = azm.plot_loadings(out)
    agrees_with_table(ax, ticks, out)
    assert ticks(ax.child_axes[-1].xaxis) == ["100%", "75%"]
