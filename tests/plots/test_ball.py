import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm

ITEMS = np.arange(30.0)


@pytest.fixture(scope="module")
def ball(noisy_labels):
    return azm.credible_ball(noisy_labels)


def groups(ax):
    """The x values that are drawn in each colour."""
    found = {tuple(c.get_facecolor()[0]): {*c.get_offsets()[:, 0]} for c in ax.collections}
    assert len(found) == len(ax.collections)
    return found


def clusters(labels):
    return sorted(sorted(np.flatnonzero(labels == k)) for k in np.unique(labels))


@pytest.mark.parametrize("observed", [ITEMS, np.c_[ITEMS, -ITEMS]])
def test_panels_show_the_estimate_and_each_bound(ball, observed):
    stored = ball["credible_ball"]
    axes = azm.plot_credible_ball(ball, observed=observed)
    for ax, labels in zip(axes, [stored["z_center"].values, *stored["z"].values], strict=True):
        assert sorted(map(sorted, groups(ax).values())) == clusters(labels)
    lower = stored["z_distance"].sel(bound="lower").item()
    assert axes[3].get_title() == f"Lower bound: 4 clusters\nVI distance {lower:.3g}"
    assert f"95% ball of radius {stored['z_radius'].item():.3g}" in axes[0].get_title()


def test_a_cluster_keeps_its_colour_when_its_number_changes():
    usual, shifted = [0] * 5 + [1] * 4, [0] * 3 + [1] * 6
    out = azm.credible_ball(np.array([usual] * 8 + [shifted] * 2))
    estimate, bound = map(groups, azm.plot_credible_ball(out, observed=ITEMS[:9])[:2])
    first = next(color for color, items in estimate.items() if 0 in items)
    assert bound[first] == {0, 1, 2}


def test_without_data_items_are_named_along_their_clusters_rows(ball):
    ax = azm.plot_credible_ball(ball)[0]
    name_at, row_at = ax.xaxis.get_major_formatter(), ax.yaxis.get_major_formatter()
    points = np.concatenate([points.get_offsets() for points in ax.collections])
    drawn = {name_at(x): int(row_at(y)) for x, y in points}
    assert drawn == ball["partition"]["z"].to_series().to_dict()


def test_labelled_data_is_matched_by_label_and_features_are_chosen_by_coords(ball):
    coords = {"feature": ["a", "b", "c"], "obs": ball["partition"]["obs"].values}
    data = xr.DataArray([-ITEMS, 2 * ITEMS, ITEMS], coords, name="y").isel(
        obs=slice(None, None, -1)
    )
    ax = azm.plot_credible_ball(ball, observed=data, coords={"feature": ["c", "a"]})[2]
    upper = ball["credible_ball"]["z"].sel(bound="upper").values
    assert sorted(map(sorted, groups(ax).values())) == clusters(upper)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("y[c]", "y[a]")
    with pytest.raises(ValueError, match=r"3 values for each item.*coords="):
        azm.plot_credible_ball(ball, observed=data)


def test_a_sample_keeps_every_cluster_and_says_so(ball):
    axes = azm.plot_credible_ball(ball, max_items=24)
    assert sum(map(len, groups(axes[3]).values())) == 24
    assert len(groups(axes[3])) == 4
    assert axes[0].get_title().endswith("(24 of 30 items)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observed": "speed"}, "no data 'speed'.*'y'"),
        ({"observed": np.zeros(5)}, r"shape \(5,\).*\(82,\)"),
        ({"observed": np.r_[np.nan, np.zeros(81)]}, "1 NaN"),
        ({"coords": {"star": [0]}}, "'star'.*'galaxy'"),
    ],
)
def test_mistakes_are_named(galaxies, options, message):
    with pytest.raises(ValueError, match=message):
        azm.plot_credible_ball(galaxies, **options)
