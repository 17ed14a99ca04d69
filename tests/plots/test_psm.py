import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm


def similarity_of(draws, names):
    z = draws["z"].sel(obs=names).values.reshape(-1, len(names))
    return (z[:, :, None] == z[:, None, :]).mean(axis=0)


def row_names(ax):
    """The name of every row, including those that have no room for a tick."""
    name_at = ax.yaxis.get_major_formatter()
    return [name_at(row) for row in range(len(ax.images[0].get_array()))]


@pytest.fixture(scope="module")
def estimate(noisy_labels):
    return azm.partition(noisy_labels)


@pytest.mark.parametrize("using", [["similarity", "partition"], ["partition"], ["similarity"]])
@pytest.mark.parametrize("max_items", [30, 12])
def test_every_cell_is_the_similarity_of_the_items_that_label_it(
    noisy_labels, estimate, using, max_items
):
    out = estimate if "partition" in using else noisy_labels
    out = azm.similarity(out) if "similarity" in using else out
    ax = azm.plot_psm(out, max_items=max_items)
    names = row_names(ax)
    assert len({*names}) == max_items
    np.testing.assert_allclose(ax.images[0].get_array(), similarity_of(noisy_labels, names))
    assert ax.images[0].get_clim() == (0, 1)
    assert ("12 of 30 items" in ax.get_title()) == (max_items == 12)
    clusters = estimate["partition"]["z"].sel(obs=names).values
    assert np.count_nonzero(np.diff(clusters)) == 2
    assert len(ax.patches) == (3 if "partition" in using else 0)


def test_a_split_that_the_estimate_leaves_out_shows_as_blocks():
    halves = np.arange(12) % 2
    ax = azm.plot_psm(azm.partition(np.array([halves * 0] * 3 + [halves])))
    assert len(ax.patches) == 1
    assert ax.images[0].get_array()[0].tolist() == [1] * 6 + [0.75] * 6


def test_outlines_enclose_the_clusters_and_name_their_components(galaxies, ticks):
    ax = azm.plot_psm(galaxies)
    boxes = [(box.get_x(), box.get_y(), box.get_width()) for box in ax.patches]
    assert boxes == [(-0.5, -0.5, 72), (71.5, 71.5, 7), (78.5, 78.5, 3)]
    assert ticks(ax.child_axes[-1].xaxis) == ["B", "A", "C"]
    assert ax.images[0].colorbar.ax.get_ylabel() == "probability of sharing a cluster"


def test_items_selected_by_coords_or_from_the_result_keep_their_cells(
    noisy_labels, estimate, as_tree
):
    out = azm.similarity(estimate)
    chosen = ["i20", "i3", "i11", "i7"]
    selected = as_tree(out).map_over_datasets(lambda d: d.sel(obs=chosen) if "obs" in d.dims else d)
    for ax in (azm.plot_psm(out, coords={"obs": chosen}), azm.plot_psm(selected)):
        assert {*row_names(ax)} == {*chosen}
        expected = similarity_of(noisy_labels, row_names(ax))
        np.testing.assert_allclose(ax.images[0].get_array(), expected)


def test_a_matrix_of_other_draws_is_not_used(noisy_labels):
    out = azm.partition(azm.similarity(noisy_labels, coords={"chain": [0]}))
    ax = azm.plot_psm(out)
    np.testing.assert_allclose(ax.images[0].get_array(), similarity_of(noisy_labels, row_names(ax)))


def test_named_partitions_are_told_apart(estimate):
    out = azm.partition(estimate, "z", max_clusters=2, name="coarse")
    assert [len(azm.plot_psm(out, name).patches) for name in (None, "z", "coarse")] == [3, 3, 2]
    with pytest.raises(ValueError, match=r"'fine'.*'z', 'coarse'"):
        azm.plot_psm(out, "fine")


@pytest.mark.parametrize("using", [["similarity", "partition"], ["partition"]])
def test_items_on_a_grid(noisy_labels, using):
    z = noisy_labels["z"].values.reshape(2, 50, 5, 6)
    draws = xr.Dataset({"z": (("chain", "draw", "row", "column"), z)})
    ax = azm.plot_psm(azm.summarize(draws, azm.Allocation("z"), using=using))
    names = [f"i{6 * int(name[0]) + int(name[-1])}" for name in row_names(ax)]
    np.testing.assert_allclose(ax.images[0].get_array(), similarity_of(noisy_labels, names))


def test_a_sample_is_drawn_when_the_matrix_was_too_large():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [15_000, 4_999, 1]))
    with pytest.warns(azm.MultimodalWarning, match="without similarity"):
        out = azm.summarize(np.tile(labels, (8, 1)), azm.Allocation("x"))
    ax = azm.plot_psm(out, max_items=200)
    sizes = [box.get_width() for box in ax.patches]
    np.testing.assert_allclose(sizes, [150, 50, 1], atol=1)
    shown = np.repeat([0, 1, 2], sizes)
    np.testing.assert_array_equal(ax.images[0].get_array(), shown[:, None] == shown)
    assert ax.get_title().endswith("(200 of 20,000 items)")
