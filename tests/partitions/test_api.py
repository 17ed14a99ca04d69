from itertools import permutations

import arviz as az
import dask.array
import numpy as np
import pytest
import xarray as xr
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform

import arviz_multimodal as azm
from arviz_multimodal.partitions import _similarity as pairs
from tests.partitions import oracle

DRAWS = oracle.noisy(0, n_draws=60, n_items=24)
NAMES = [f"item {i}" for i in range(24)]
FUNCTIONS = [azm.similarity, azm.partition, azm.credible_ball, azm.subpartition]


def posterior(draws=DRAWS):
    values = draws.reshape(2, -1, 24)
    return xr.Dataset({"z": (("chain", "draw", "obs"), values)}, {"obs": NAMES})


def estimate(draws, **options):
    return azm.partition(draws, **options)["partition"]


@pytest.mark.parametrize(("loss", "a"), oracle.LOSSES)
def test_few_items_give_the_exact_optimum(loss, a):
    rng = np.random.default_rng(0)
    for n_items in (1, 2, 5, 8):
        draws = rng.integers(3, size=(6, n_items))
        best = oracle.expected_loss(draws, oracle.every_partition(n_items), loss, a).min()
        found = estimate(draws, loss=loss, a=a)
        assert found["x_expected_loss"].item() == pytest.approx(best, abs=1e-12)


@pytest.mark.parametrize(("loss", "a"), oracle.LOSSES)
def test_losses_agree_with_the_definitions_and_with_each_other(loss, a):
    found = estimate(DRAWS, loss=loss, a=a)
    labels = found["x"].values
    wanted = pytest.approx(oracle.expected_loss(DRAWS, labels, loss, a))
    assert found["x_expected_loss"].item() == wanted
    assert found["x_item_loss"].sum().item() == wanted
    assert azm.expected_loss(DRAWS, labels, loss=loss, a=a).item() == wanted
    by_draw = oracle.draw_losses(DRAWS, labels, loss, a)
    np.testing.assert_allclose(found["x_loss"][0], by_draw, atol=1e-12)


@pytest.mark.parametrize("loss", dict(oracle.LOSSES))
@pytest.mark.parametrize("labels", [np.zeros(12, int), np.arange(12)], ids=["one", "singletons"])
def test_trivial_partitions_have_no_loss(loss, labels):
    found = estimate(np.tile(labels, (5, 1)), loss=loss)
    assert found["x"].values.tolist() == labels.tolist()
    assert found["x_expected_loss"] == 0
    assert (found["x_certainty"] == 1).all()


def test_descriptions_of_items_and_clusters():
    found = estimate(posterior())
    labels, psm = found["z"].values, oracle.together(DRAWS).mean(0)
    members = np.eye(labels.max() + 1)[labels]
    sizes = members.sum(0)
    assert found["z_size"].values.tolist() == sorted(sizes, reverse=True) == sizes.tolist()
    between = members.T @ psm @ members / np.outer(sizes, sizes)
    np.testing.assert_allclose(found["z_cluster_similarity"], between)
    exemplars = np.where(members, psm @ members, 0).argmax(0)
    assert found["z_exemplar"].values.tolist() == [NAMES[i] for i in exemplars]
    z, c = oracle.together(DRAWS), oracle.together(labels)
    parts = np.log2(z.sum(-1) * c.sum(-1) / (z & c).sum(-1) ** 2).mean(0) / 24
    np.testing.assert_allclose(found["z_item_loss"], parts)
    counts = np.array([len(set(draw)) for draw in DRAWS])
    assert found["z_n_clusters"].values.ravel().tolist() == counts.tolist()
    shares = [(counts == count).mean() for count in found["z_cluster_count"].values]
    assert found["z_n_clusters_probability"].values.tolist() == shares


def test_certainty_uses_the_best_matching_of_each_draw():
    draws = oracle.noisy(3, n_draws=150, n_items=24, n_clusters=3, noise=0.5)
    found = estimate(draws, max_clusters=3, a=0.5)
    labels = found["x"].values
    matchings = np.array(list(permutations(range(5), 3)))[:, labels]
    kept = draws[:, None] == matchings
    is_best = (kept.sum(-1) == kept.sum(-1).max(1, keepdims=True))[..., None]
    certainty = found["x_certainty"].values
    assert certainty.sum() == pytest.approx(kept.sum(-1).max(1).mean())
    assert (certainty >= (kept | ~is_best).all(1).mean(0) - 1e-12).all()
    assert (certainty <= (kept & is_best).any(1).mean(0) + 1e-12).all()


def test_monte_carlo_error_allows_for_autocorrelation():
    draws = oracle.noisy(4, n_draws=400, n_items=24)
    plain, sticky = estimate(draws), estimate(np.repeat(draws, 10, axis=0))
    independent = plain["x_loss"].std().item() / 20
    assert plain["x_expected_loss_mcse"].item() == pytest.approx(independent, rel=0.25)
    assert sticky["x_expected_loss_mcse"].item() == pytest.approx(independent, rel=0.25)


@pytest.mark.parametrize(("loss", "a"), oracle.LOSSES)
def test_draws_and_linkage_pick_their_best_candidate(loss, a):
    draws = oracle.noisy(5, n_draws=501, n_items=12, noise=0.4)
    tree = linkage(squareform(1 - oracle.together(draws).mean(0)), "average")
    for method, sample, candidates in (
        ("linkage", draws, cut_tree(tree).T),
        ("draws", draws[:40], draws[:40]),
    ):
        losses = oracle.expected_loss(sample, candidates, loss, a)
        counts = np.array([len(set(candidate)) for candidate in candidates])
        for limit, allowed in (
            ({}, counts > 0),
            ({"max_clusters": 4}, counts <= 4),
            ({"n_clusters": 6}, counts == 6),
        ):
            found = estimate(sample, loss=loss, a=a, method=method, **limit)
            assert found["x_expected_loss"].item() == pytest.approx(losses[allowed].min())


@pytest.mark.filterwarnings("ignore:No cost a was found")
@pytest.mark.parametrize("loss", ["vi", "binder"])
@pytest.mark.parametrize("n_clusters", [1, 2, 7, 24])
def test_n_clusters_is_met_and_its_cost_recorded(loss, n_clusters):
    found = estimate(DRAWS, loss=loss, n_clusters=n_clusters)
    assert found["x_size"].size == n_clusters
    wanted = oracle.expected_loss(DRAWS, found["x"].values, loss, found["x"].attrs["a"])
    assert found["x_expected_loss"].item() == pytest.approx(wanted)


def test_n_clusters_that_no_cost_gives():
    draws = np.tile(np.arange(6) // 2, (4, 1))
    draws[0] = 0  # by symmetry, all three pairs join at one same cost
    with pytest.warns(azm.MultimodalWarning, match="No cost a was found that gives n_clusters=2"):
        assert estimate(draws, n_clusters=2)["x_size"].size == 2
    with pytest.raises(ValueError, match="support no partition with n_clusters=5"):
        estimate(draws, n_clusters=5)


def test_max_clusters_binds_only_when_it_must():
    free = estimate(DRAWS)["x"].values
    np.testing.assert_array_equal(estimate(DRAWS, max_clusters=10**9)["x"], free)
    assert estimate(DRAWS, max_clusters=2)["x"].max() < 2 <= free.max()


@pytest.mark.parametrize(("prob", "rank"), [(0.55, 33), (0.95, 57), (1.0, 60), (1e-9, 1)])
def test_credible_ball_follows_its_definition(prob, rank):
    out = azm.credible_ball(DRAWS, loss="binder", prob=prob)
    ball, center = out["credible_ball"], out["partition"]["x"].values
    distances = oracle.draw_losses(DRAWS, center, "binder")
    radius = np.sort(distances)[rank - 1]
    inside, counts = distances <= radius, np.array([len(set(draw)) for draw in DRAWS])
    assert ball["x_radius"].item() == pytest.approx(radius)
    assert ball["x_probability"] == inside.mean() >= prob
    sides = {"horizontal": counts, "upper": counts[inside].min(), "lower": counts[inside].max()}
    for side, count in sides.items():
        index = np.where(inside & (counts == count), distances, -1).argmax()
        bound = ball.sel(bound=side)
        assert oracle.same_partition(bound["x"], DRAWS[index])
        assert bound["x_distance"].item() == pytest.approx(distances[index])
        assert bound["x_n_clusters"] == counts[index]


def test_the_ball_follows_the_stored_estimate_and_goes_with_it():
    out = azm.credible_ball(azm.partition(posterior(), loss="binder", a=0.2))
    assert out["partition"]["z"].attrs["a"] == 0.2
    np.testing.assert_array_equal(out["credible_ball"]["z_center"], out["partition"]["z"])
    both = azm.partition(out, name="coarse")
    assert both["credible_ball"]["z_radius"] == out["credible_ball"]["z_radius"]
    assert both["partition"]["coarse_size"].size < both["partition"]["z_size"].size
    assert not hasattr(azm.partition(both), "credible_ball")


@pytest.mark.parametrize("seed", range(4))
def test_subpartition_equals_enumeration(seed):
    draws = oracle.noisy(seed, n_draws=50, n_items=8, n_clusters=3, noise=0.15)
    best = np.zeros(9)
    for subset in (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool):
        patterns = oracle.together(draws[:, subset]).reshape(50, -1)
        share = (patterns[:, None] == patterns).all(-1).mean(1).max()
        best[subset.sum()] = max(best[subset.sum()], share)
    found = azm.subpartition(draws, prob=0.7)["subpartition"]
    np.testing.assert_allclose(found["x_curve"], best)
    labels = found["x"].values
    kept = labels >= 0
    assert kept.sum() == np.flatnonzero(best >= 0.7).max()
    holds = (oracle.together(draws[:, kept]) == oracle.together(labels[kept])).all((1, 2))
    assert found["x_probability"] == holds.mean() == best[kept.sum()]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_stored_form_of_labels_is_irrelevant(function):
    def result(data):
        return function(data)[function.__name__]["z"].transpose(..., "obs").values

    plain = posterior()
    for other in (
        posterior(DRAWS * 3.0 - 5),
        posterior(np.array(list("uvwxyz"))[DRAWS]),
        plain.transpose("obs", "draw", "chain"),
        plain.chunk(draw=7),
    ):
        np.testing.assert_array_equal(result(other), result(plain))


def test_an_image_keeps_its_dims_through_netcdf(tmp_path):
    dims = "chain", "draw", "row", "bound"
    coords = {"row": list("abcd"), "depth": ("row", [0.1, 0.2, 0.3, 0.4])}
    out = xr.Dataset({"z": (dims, DRAWS.reshape(2, 30, 4, 6))}, coords)
    for function in FUNCTIONS:
        out = function(out)
    out.to_netcdf(tmp_path / "out.nc")
    out = az.from_netcdf(tmp_path / "out.nc")
    matrix = out["similarity"]["z"]
    assert matrix.dims == ("row", "bound", "row_bis", "bound_bis")
    assert matrix["depth_bis"].sel(row_bis="b") == 0.2
    np.testing.assert_array_equal(matrix.values.reshape(24, 24), oracle.together(DRAWS).mean(0))
    np.testing.assert_array_equal(out["partition"]["z"].values.ravel(), estimate(DRAWS)["x"])
    assert out["credible_ball"]["z"].dims == ("bound_", "row", "bound")
    again = azm.expected_loss(out, "z", out["partition"]["z"].T)
    assert again.item() == pytest.approx(out["partition"]["z_expected_loss"].values.item())


def test_estimates_are_matched_to_items_by_coordinate():
    data = posterior()
    found = azm.expected_loss(data, "z", data["z"].isel(obs=slice(None, None, -1)))
    assert found.dims == ("chain", "draw")
    np.testing.assert_allclose(found.values.ravel(), oracle.expected_loss(DRAWS, DRAWS))


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_dask_draws_give_a_lazy_matrix_in_tiles(monkeypatch, dtype):
    monkeypatch.setattr(pairs, "ITEMS_PER_TILE", 10)
    data = posterior(DRAWS.astype(dtype)).chunk(chain=1, draw=11)
    matrix = azm.similarity(data, max_bytes=0)["similarity"]["z"].data
    assert isinstance(matrix, dask.array.Array)
    assert matrix.numblocks == (3, 3)
    np.testing.assert_array_equal(matrix.compute(), oracle.together(DRAWS).mean(0))


def test_a_matrix_too_large_is_refused_with_its_size():
    draws = np.broadcast_to(np.int8(0), (2, 10**6))
    with pytest.raises(azm.TooLargeError, match=r"'x' would take 7\.276 TiB.*max_bytes.*Dask"):
        azm.similarity(draws)
    for options in ({"method": "linkage"}, {"loss": "vi_lb"}):
        with pytest.raises(azm.TooLargeError, match="method='search'"):
            azm.partition(DRAWS, max_bytes=1000, **options)
    assert azm.similarity(DRAWS, max_bytes=8 * 24**2)["similarity"]["x"].shape == (24, 24)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (azm.partition, {"loss": "VI"}, "Unknown loss"),
        (azm.partition, {"method": "greedy"}, "Unknown method"),
        (azm.partition, {"a": 2.5}, "from 0 to 2"),
        (azm.partition, {"a": np.nan}, "from 0 to 2"),
        (azm.partition, {"loss": "nvi", "a": 0.5}, "has no cost a"),
        (azm.partition, {"loss": "nvi", "n_clusters": 2}, "tuning the cost a"),
        (azm.partition, {"n_clusters": 25}, "the 24 items"),
        (azm.partition, {"n_clusters": 3, "max_clusters": 2}, "more than max_clusters"),
        (azm.partition, {"max_clusters": 0}, "positive integer"),
        (azm.partition, {"method": "draws", "n_clusters": 20}, "No draw meets"),
        (azm.partition, {"name": "a/b"}, "without '/'"),
        (azm.partition, {"name": "obs"}, "would clash"),
        (azm.similarity, {"max_bytes": "2GB"}, "number of bytes"),
        (azm.credible_ball, {"prob": 95}, "at most 1"),
        (azm.credible_ball, {"center": DRAWS[:2]}, "one partition"),
        (azm.subpartition, {"prob": 0}, "above 0"),
        (azm.expected_loss, {"estimate": [0, 1]}, "one label per item"),
        (azm.expected_loss, {"estimate": np.full(24, np.nan)}, "missing or fractional"),
        (azm.expected_loss, {"estimate": np.full(24, 0.5)}, "missing or fractional"),
        (azm.expected_loss, {"estimate": posterior()["z"][0, 0, 1:]}, "does not cover"),
    ],
)
def test_bad_options_are_named(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(posterior(), "z", **options)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "'z' is NaN"), (0.5, "'z' has fractional")]
)
def test_bad_labels_are_named(lazy, value, message):
    draws = DRAWS.astype(float)
    draws[45, 3] = value
    with pytest.raises(ValueError, match=message):
        azm.similarity(posterior(draws).chunk(draw=7) if lazy else posterior(draws))
