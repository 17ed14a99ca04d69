import numpy as np
import pytest
import scipy.stats
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn

ROLE = azm.Components("k", allocation="z")
TRUTH = np.repeat([0, 1, 2], [20, 12, 8])
SPLIT, MERGED, STRAY = slice(0, 6), slice(6, 10), slice(10, 14)


def overfitted():
    """Clusters at 0, 10 and 20 among six components, of which the empty ones hold wild noise."""
    rng, shape = np.random.default_rng(0), (1, 60, 6)
    mu, w, z = rng.normal(0, 1000, shape), np.zeros(shape), np.tile(TRUTH, (1, 60, 1))
    mu[..., :3], w[..., :3] = [0, 10, 20], [0.5, 0.3, 0.2]
    z[:, SPLIT, :5], mu[:, SPLIT, :4], w[:, SPLIT, :4] = 3, [1, 10, 20, -3], [0.4, 0.3, 0.2, 0.1]
    z[:, MERGED, 32:], mu[:, MERGED, 1:3], w[:, MERGED, 1:3] = 1, [14, 999], [0.5, 0]
    z[:, STRAY, :2] = [1, 5]  # to another cluster, and to a component that is all prior
    variables = {"mu": mu, "w": w, "rank": np.tile(np.arange(6), (1, 60, 1))}
    draws = xr.Dataset({name: ((*syn.SAMPLE, "k"), v) for name, v in variables.items()})
    return syn.switched(draws.assign(z=((*syn.SAMPLE, "obs"), z)))


@pytest.fixture(scope="module")
def result():
    return azm.clusters(overfitted(), ROLE)


def test_splits_mergers_and_strays_bring_in_no_noise(result):
    found = syn.group(result, "posterior_clusters").isel(chain=0)
    mu = np.tile([0.0, 10, 20], (60, 1))
    mu[MERGED, 1:] = 14
    np.testing.assert_allclose(found.mu, mu, atol=1e-12)
    np.testing.assert_allclose(found.w, np.tile([0.5, 0.3, 0.2], (60, 1)))
    assert found["rank"].dtype.kind == "i"
    assert (found["rank"][14:] == [0, 1, 2]).all()
    np.testing.assert_array_equal(result["partition"]["z"], TRUTH)
    np.testing.assert_allclose(result["partition"]["z_intact"], np.array([54, 56, 56]) / 60)


def test_absent_components_are_as_good_as_empty_ones(result):
    draws = overfitted()[["mu", "w", "z"]]
    occupied = (draws.z == xr.DataArray(np.arange(6), dims="k")).any("obs")
    ragged = draws.assign(draws[["mu", "w"]].where(occupied))
    found = syn.group(azm.clusters(ragged, ROLE), "posterior_clusters")
    xr.testing.assert_allclose(found, syn.group(result, "posterior_clusters")[["mu", "w"]])
    with pytest.raises(ValueError, match="puts items in components that are NaN"):
        azm.clusters(ragged.assign(z=(ragged.z + 1) % 6), ROLE)


def test_conditioning_on_the_number_of_occupied_components(result):
    found = azm.clusters(result, ROLE, n_clusters=3)
    mu = found["posterior_clusters"]["mu"].values[0]
    assert np.isnan(mu[:14]).all()
    assert (mu[14:] == [0, 10, 20]).all()
    assert (found["partition"]["z_intact"] == 1).all()
    with pytest.warns(azm.MultimodalWarning) as caught:
        two = azm.clusters(result, ROLE, n_clusters=2)
    assert "Only 4 draws" in str(caught[0].message)
    assert "is replaced" in str(caught[1].message)
    assert sorted(two["posterior_clusters"]["mu"].values[0, 6]) == [0, 14]
    with pytest.raises(ValueError, match=r"No draw has 6 .* 76.7% have 3"):
        azm.clusters(result, ROLE, n_clusters=6)


def test_the_conditional_clusters_are_those_of_the_draws_used():
    """Over all draws, the first two of three groups are most often together."""
    z = np.tile(TRUTH, (1, 60, 1))
    z[:, :10, 32:], z[:, 10:, 20:32], z[:, 10:, :1] = 1, 0, 1
    fit = {"z": z, "mu": np.zeros((1, 60, 3))}
    with pytest.warns(azm.MultimodalWarning, match="Only 10 draws|multimodal"):
        out = azm.clusters(fit, azm.Components("mu_dim_0", allocation="z"), n_clusters=2)
    np.testing.assert_array_equal(out["partition"]["z"], TRUTH > 0)
    assert (out["partition"]["z_intact"] == 1).all()
    np.testing.assert_allclose(out["partition"]["z_n_clusters_probability"], [1 / 6, 5 / 6])


def test_new_points_are_classified_by_the_draws_that_were_kept(result):
    found = azm.clusters(result, ROLE, n_clusters=3)
    model = {"dims": "z_cluster", "weights": "w", "loc": "mu", "group": "posterior_clusters"}
    chances = azm.membership(found, scipy.stats.norm, observed=[19.0, 1.0], **model).values[0]
    assert np.isnan(chances[:14]).all()
    np.testing.assert_allclose(chances[14:], [np.eye(3)[[2, 0]]] * 46, atol=1e-9)


@pytest.mark.filterwarnings("ignore:The match is doubtful", "ignore:The representative draw comes")
@pytest.mark.parametrize("dtype", [str, object, np.dtypes.StringDType()])
def test_labels_that_are_the_coordinates_text(result, dtype):
    draws, names = overfitted()[["mu", "w", "z"]], np.array(list("fbdace"))
    draws = draws.assign(z=draws.z.copy(data=names[draws.z].astype(dtype))).assign_coords(k=names)
    out = azm.summarize(draws, ROLE)
    xr.testing.assert_equal(out["posterior_clusters"]["mu"], result["posterior_clusters"]["mu"])
    assert {*out["partition"]["z_component"].values} < {*names}


def test_components_that_were_selected_out_of_order_are_questioned():
    draws = syn.mixture(size=3, draws=5)[0][["mu", "z"]].assign_coords(k=[0, 1, 2])
    with pytest.warns(azm.MultimodalWarning, match="numbered out of order"):
        azm.clusters(draws.sel(k=[2, 0, 1]), ROLE)


def test_a_matrix_follows_along_both_axes():
    clean = syn.mixture()[0]
    found = syn.group(azm.clusters(syn.switched(clean), syn.components()), "posterior_clusters")
    order = np.argsort(found.mu.values[0, 0])
    np.testing.assert_allclose(found.p.isel(z_cluster=order, z_cluster_bis=order), clean.p)


def test_shares_and_contrasts_come_out_in_full(result):
    draws = overfitted()
    short = {"theta": draws.w[..., :-1].rename(k="k_short"), "b": draws.mu - draws.mu[..., 0]}
    role = azm.Components("k", allocation="z", shares="theta", contrasts="b")
    found = syn.group(azm.clusters(draws.assign(short), role), "posterior_clusters")
    np.testing.assert_allclose(found.theta, found.w, atol=1e-12)
    np.testing.assert_allclose(found.b, found.mu - found.mu[..., 0], atol=1e-9)


@pytest.mark.filterwarnings("ignore:The match is doubtful", "ignore:The representative draw comes")
def test_summarize_adds_them_only_where_components_are_often_empty():
    options = {"partition": {"loss": "binder"}, "clusters": {"n_clusters": 3}}
    out = azm.summarize(overfitted().drop_vars("rank"), ROLE, options=options)
    assert np.nanmax(out["posterior_clusters"]["mu"]) == 20
    assert out["partition"]["z"].attrs["loss"] == "binder"
    full = syn.mixture(draws=10)[0]
    assert "posterior_clusters" not in syn.groups(azm.summarize(full, syn.components()))


@pytest.mark.parametrize("options", [{}, {"source": "clusters"}, {"var_name": "mu"}])
def test_their_table_has_their_parameters_though_nothing_was_aligned(result, options):
    means = result["posterior_clusters"]["mu"].mean(["chain", "draw"])
    assert np.allclose(azm.table(result, **options)["mu", "mean"], means)


def test_a_new_partition_drops_the_clusters(result):
    assert "posterior_clusters" not in syn.groups(azm.partition(result, "z", loss="binder"))


def test_labels_are_asked_for():
    with pytest.raises(ValueError, match="draw_allocations"):
        azm.clusters(overfitted(), azm.Components("k"))


def test_a_symmetry_from_an_earlier_call_keeps_its_variable_out():
    draws = syn.mixture()[0][["mu", "sigma", "z"]]
    out = azm.summarize(draws, azm.Periodic("mu", 100), using="unwrap")
    with pytest.warns(azm.MultimodalWarning, match="'mu' have a symmetry of their own"):
        out = azm.clusters(out, azm.Components("k", allocation="z"))
    assert list(out["posterior_clusters"].data_vars) == ["sigma"]
