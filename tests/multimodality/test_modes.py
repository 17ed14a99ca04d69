"""The labelled functions: results, selection, diagnosis and awkward input."""

import arviz as az
import dask.array
import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests.multimodality import shapes

DIMS = ("chain", "draw")


@pytest.fixture
def rng():
    return np.random.default_rng(31)


def dataset(group):
    return group.to_dataset() if isinstance(group, xr.DataTree) else group


def two_clusterings(rng, n_items=60, n_draws=100):
    """Two chains, stuck in two ways to halve the items, with labels scrambled in every draw."""
    truth = np.stack([np.arange(n_items) % 2, np.arange(n_items) // 2 % 2])
    noisy = truth[:, None] ^ (rng.random((2, n_draws, n_items)) < 0.02)
    return (noisy ^ rng.integers(2, size=(2, n_draws, 1))).astype(np.int8), truth


def test_groups_describe_the_planted_modes(rng):
    x, label = shapes.mixture(rng, [[0, 0], [20, 0], [0, 20]], [0.2, 0.5, 0.3])
    result = azm.modes({"x": x}, "x")
    found, expected = result["modes"], np.array([2, 0, 1])[label]
    np.testing.assert_array_equal(found["label"], expected)
    shares = (expected[..., None] == np.arange(3)).mean(axis=1)
    np.testing.assert_allclose(found["chain_share"].transpose("chain", "mode"), shares)
    np.testing.assert_allclose(found["share"], shares.mean(axis=0))
    assert found["embedding"].dims == (*DIMS, "embedding_axis")
    np.testing.assert_allclose(result["mode_estimates"]["x"], [[20, 0], [0, 20], [0, 0]], atol=0.5)


@pytest.mark.parametrize("n_items", [60, 5000])
def test_partitions_give_a_best_partition_and_a_place_for_each_mode(rng, n_items):
    z, truth = two_clusterings(rng, n_items)
    result = azm.modes(z, azm.Allocation("x"))
    found = result["modes"]
    assert found["share"].values.tolist() == [0.5, 0.5]
    assert np.isnan(found["mass"]).all()
    for chain, expected in enumerate(truth):
        estimate = result["mode_estimates"]["x"].values[int(found["label"][chain, 0])]
        assert len({*zip(estimate, expected, strict=True)}) == 2 == len({*estimate})
    first, second = found["embedding"].values[..., 0]
    assert abs(first.mean() - second.mean()) > 6 * first.std()


def test_an_undecided_item_is_not_a_mode(rng):
    z = np.tile(np.arange(40) % 2, (4, 200, 1))
    z[..., 0] = rng.integers(2, size=(4, 200))
    data = {"z": z, "s": rng.normal(size=(4, 200))}
    assert azm.modes(data, azm.Allocation("z"), "s")["modes"].sizes["mode"] == 1


def test_an_allocations_estimate_is_in_the_labels_of_its_components(rng):
    truth, flip = np.repeat([1, 0], [20, 10]), rng.integers(2, size=(2, 100, 1))
    mu = 10.0 * (np.arange(2) ^ flip) + rng.normal(size=(2, 100, 2))
    result = azm.modes({"mu": mu, "z": truth ^ flip}, azm.Components("mu_dim_0", allocation="z"))
    np.testing.assert_array_equal(result["mode_estimates"]["z"], [truth])
    np.testing.assert_allclose(result["mode_estimates"]["mu"], [[0, 10]], atol=0.7)


def test_select_mode_keeps_exactly_that_modes_draws_in_every_group(rng):
    x, label = shapes.mixture(rng, shapes.apart(2, 20), [0.7, 0.3])
    groups = {
        "posterior": xr.Dataset({"x": ((*DIMS, "k"), x)}),
        "sample_stats": xr.Dataset({"diverging": (DIMS, x[..., 1] > 2)}),
        "prior": xr.Dataset({"x": ((*DIMS, "k"), -x)}),
    }
    chosen = azm.select_mode(azm.modes(xr.DataTree.from_dict(groups), "x"), 1)
    np.testing.assert_array_equal(chosen["posterior"]["x"], x[label == 1][None])
    np.testing.assert_array_equal(chosen["sample_stats"]["diverging"][0], x[label == 1, 1] > 2)
    np.testing.assert_array_equal(chosen["posterior"]["source_chain"][0], np.nonzero(label)[0])
    np.testing.assert_array_equal(chosen["prior"]["x"], -x)
    assert "modes" not in chosen.children


def test_select_mode_is_ready_for_summary_and_refuses_other_modes(rng):
    x, _ = shapes.mixture(rng, shapes.apart(1, 20), [0.7, 0.3])
    result = azm.modes({"x": x})
    table = az.summary(azm.select_mode(result, 1), kind="stats")
    assert float(table["mean"].iloc[0]) == pytest.approx(20, abs=0.2)
    with pytest.raises(ValueError, match=r"These draws are in \[0, 1\]"):
        azm.select_mode(result, 2)
    with pytest.raises(ValueError, match="no 'modes' group"):
        azm.select_mode({"x": x}, 0)


def test_verdicts(rng):
    noise = shapes.normal(rng, 5)
    data = {
        "plain": noise[..., 0],
        "stuck": noise[..., 1] + 20 * shapes.stuck(0, 0, 1, 1),
        "drifting": noise[..., 2] + np.linspace(0, 4, 500),
        "offset": noise[..., 3] + [[0], [1.5], [0], [1.5]],
        "constant": np.ones((4, 500)),
        "flag": shapes.stuck(0, 1, 1, 1),
        "rare": rng.random((4, 500)) < 0.002,
        "broken": np.where(noise[..., 4] > 3, np.nan, 1),
    }
    table = azm.diagnose(azm.modes(data, "stuck"))
    assert table["verdict"].to_dict() == {
        "plain": "converged",
        "stuck": "multimodal",
        "drifting": "unconverged",
        "offset": "unconverged",
        "constant": "converged",
        "flag": "unconverged",
        "rare": "converged",
        "broken": "unconverged",
    }
    assert table[["r_hat_raw", "r_hat"]].max().max() < 3
    assert table.attrs["log_density"] == "none"


def test_a_lone_odd_chain_is_named(rng):
    noise = shapes.normal(rng, 4)
    data = {
        "near": noise[..., 0] + [[0], [0], [1.5], [0]],
        "far": noise[..., 1] + [[0], [20], [0], [0]],
        "two": noise[..., 2] + [[0], [1.5], [0], [1.5]],
        "drifting": noise[..., 3] + np.linspace(0, 4, 500),
    }
    notes = {name: azm.diagnose({name: draws}).loc[name, "note"] for name, draws in data.items()}
    named = {name: note.partition("all but chain ")[2] for name, note in notes.items()}
    assert named == {"near": "2 agree", "far": "1 agree", "two": "", "drifting": ""}


def test_modes_that_chains_cross_are_multimodal_despite_a_good_r_hat(rng):
    x, _ = shapes.mixture(rng, shapes.apart(1, 20))
    table = azm.diagnose({"x": x, "other": rng.normal(size=(4, 500))})
    assert table["verdict"].tolist() == ["multimodal", "converged"]
    assert table["r_hat"].max() < 1.02


@pytest.mark.parametrize(("gap", "verdict"), [(0, "symmetry"), (2, "approximate_symmetry")])
def test_only_the_density_tells_exact_symmetry_from_approximate(rng, gap, verdict):
    noise, sign = shapes.normal(rng, 4, 0.5), 1 - 2 * shapes.stuck(0, 1, 1, 1)
    role = azm.Loadings("a", None, symmetry="sign")
    result = azm.modes({"a": sign[..., None] * (8 + noise)}, role)
    density = gap * (sign > 0) - (noise**2).sum(axis=-1) / 2
    assert azm.diagnose(result, log_density=density).loc["a", "verdict"] == verdict
    assert "no log density to check" in azm.diagnose(result).loc["a", "note"]
    chosen = azm.representative(result, role, log_density=density)["representative"]
    assert chosen.attrs["approximate_symmetry"] == bool(gap)
    assert not gap or chosen["source_chain"] == 0


def test_results_work_from_a_reloaded_file_with_a_selection(rng, tmp_path):
    x, _ = shapes.mixture(rng, shapes.apart(2, 20), [0.7, 0.3])
    settings = {"coords": {"chain": [1, 3]}}
    result = azm.representative(azm.modes({"x": x}, "x", **settings), "x", **settings)
    result.to_netcdf(tmp_path / "result.nc")
    reloaded = az.from_netcdf(tmp_path / "result.nc")
    assert azm.diagnose(reloaded).equals(azm.diagnose(result))
    intervals = [azm.mode_intervals(own, "x", mode=0) for own in (reloaded, result)]
    assert intervals[0].equals(intervals[1])
    assert azm.select_mode(reloaded, 0)["posterior"].sizes["draw"] == (x[[1, 3], :, 0] < 10).sum()


def test_threads_dask_and_dim_order_change_nothing(rng):
    x, _ = shapes.mixture(rng, shapes.apart(20, 10), [0.6, 0.4])
    plain = xr.Dataset({"x": ((*DIMS, "k"), x)})

    def run(data, **settings):
        result = azm.representative(azm.modes(data, "x", **settings), "x", **settings)
        return [dataset(result[group]) for group in ("modes", "mode_estimates", "representative")]

    expected = run(plain, n_jobs=1)
    for data in (plain, plain.chunk(draw=100), plain.transpose("k", "draw", "chain")):
        for found, wanted in zip(run(data, n_jobs=3), expected, strict=True):
            xr.testing.assert_equal(found, wanted)


def test_only_one_chunk_of_other_variables_is_loaded(rng):
    loaded = []

    def load(chunk):
        loaded.append(chunk.shape)
        return chunk

    big = dask.array.zeros((4, 500, 9), chunks=(1, 50, 9)).map_blocks(
        load, meta=np.empty((0, 0, 0))
    )
    azm.representative({"x": rng.normal(size=(4, 500)), "big": big}, "x")
    assert loaded == [(1, 50, 9)]


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (3, 1), (1, 5), (2, 7), (1, 300), (40, 1)])
@pytest.mark.parametrize("spread", [0, 1])
def test_tiny_and_constant_posteriors(rng, shape, spread):
    data = {
        "x": spread * rng.normal(size=(*shape, 2)),
        "z": spread * rng.integers(3, size=(*shape, 9)),
    }
    for subjects in (["x"], [azm.Allocation("z")], ["x", azm.Allocation("z")]):
        result = azm.representative(azm.modes(data, *subjects), *subjects)
        assert result["modes"]["mass"].values.tolist() == [1]
        np.testing.assert_array_equal(
            result["representative"]["z"],
            data["z"][
                int(result["representative"]["source_chain"]),
                int(result["representative"]["source_draw"]),
            ],
        )
        assert not np.isinf(azm.diagnose(result)["r_hat"]).any()
        azm.representative(data, *subjects, rule="medoid")


def test_a_models_own_name_mode_is_kept_apart(rng):
    data = xr.Dataset({"p": ((*DIMS, "mode"), rng.normal(size=(2, 50, 3)))}, {"mode": list("abc")})
    estimates = azm.modes(data, "p")["mode_estimates"]
    assert estimates["p"].dims == ("mode", "mode_")
    assert estimates["mode_"].values.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("subject", "options", "message"),
    [
        ("y", {}, "There is no variable 'y'"),
        ("bad", {}, "'bad' is NaN or infinite"),
        ("text", {}, "not real numbers"),
        ("x", {"n_modes": 0}, "positive integer"),
        ("x", {"free_vars": ["y"]}, "There is no variable 'y'"),
        ("x", {"transforms": {"x": "exp"}}, "Unknown transform 'exp' for 'x'"),
    ],
)
def test_mistakes_are_named(rng, subject, options, message):
    x = rng.normal(size=(2, 10))
    data = {"x": x, "bad": np.where(x > 0, np.inf, x), "text": x.astype(str)}
    with pytest.raises(ValueError, match=message):
        azm.modes(data, subject, **options)


@pytest.mark.parametrize("n_modes", [None, 2])
@pytest.mark.parametrize("others", [(), ("x",)])
def test_a_chain_that_merges_two_clusters_is_a_mode(rng, n_modes, others):
    z = np.broadcast_to(np.arange(60) % 3, (4, 100, 60)).copy()
    z[3] = np.minimum(z[3], 1)
    z = np.where(rng.random(z.shape) < 0.02, rng.integers(3, size=z.shape), z)
    draws = {"z": z, "x": rng.normal(size=(4, 100, 50))}
    found = azm.modes(draws, azm.Allocation("z"), *others, n_modes=n_modes)["modes"]
    np.testing.assert_array_equal(found["chain_share"], [[1, 0], [1, 0], [1, 0], [0, 1]])
    assert found["difference"].values[1].startswith("z puts 20 of 60 items elsewhere (2 clusters,")


def test_coords_on_a_trees_root_do_not_stop_a_selection(rng):
    x, label = shapes.mixture(rng, shapes.apart(1, 20), [0.7, 0.3])
    groups = {
        "/": xr.Dataset(coords={"chain": list("abcd"), "draw": np.arange(500)}, attrs={"by": "me"}),
        "posterior": xr.Dataset({"x": (DIMS, x[..., 0])}),
        "prior": xr.Dataset({"x": (DIMS, -x[..., 0])}),
    }
    chosen = azm.select_mode(azm.modes(xr.DataTree.from_dict(groups)), 1)
    np.testing.assert_array_equal(chosen["posterior"]["x"][0], x[label == 1, 0])
    assert chosen["prior"]["chain"].values.tolist() == list("abcd")
    assert chosen.attrs == {"by": "me"}


def test_a_samplers_unconstrained_copy_is_neither_searched_nor_judged(rng):
    w = rng.dirichlet([80, 20], (4, 200))
    w[2:] = w[2:, :, ::-1]
    with pytest.warns(azm.MultimodalWarning, match="'w_simplex__' depends on the labels"):
        out = azm.relabel({"w": w, "w_simplex__": np.log(w[..., :1] / w[..., 1:])}, "w_dim_0")
    assert azm.diagnose(out)["verdict"].to_dict() == {"w": "symmetry"}
    assert azm.modes(out, group="posterior_aligned")["modes"].sizes["mode"] == 1


def test_a_fixed_entry_does_not_hide_a_variables_modes_beside_a_partition(rng):
    z = np.broadcast_to(np.arange(12) % 3, (4, 200, 12))
    beta = rng.normal(np.array([0, 0, 9, 9])[:, None, None], 1, (4, 200, 2))
    beta[..., 0] = 0  # a reference class
    out = azm.modes({"z": z, "beta": beta}, azm.Allocation("z"))
    assert out["modes"]["share"].values.tolist() == [0.5, 0.5]
