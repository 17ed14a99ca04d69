import tracemalloc

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist

import arviz_multimodal as azm
from arviz_multimodal._runtime import Workers
from arviz_multimodal.multimodality.choosing._least_loss import least_expected_loss
from tests.multimodality import shapes


@pytest.fixture
def rng():
    return np.random.default_rng(21)


def source(result):
    found = result["representative"]
    return int(found["source_chain"]), int(found["source_draw"])


def choose(data, *subjects, **options):
    return source(azm.representative(data, *subjects, **options))


def more_central(noise, where):
    """The share of standard normal draws of higher density than this one."""
    return np.mean((noise**2).sum(axis=-1) < (noise[where] ** 2).sum())


def test_the_draw_is_untouched_and_complete(rng):
    posterior = xr.Dataset(
        {
            "x": (("item", "draw", "chain"), rng.normal(size=(3, 50, 2)).astype(">f4")),
            "k": (("chain", "draw"), rng.integers(9, size=(2, 50), dtype="i1")),
            "name": (("chain", "draw"), rng.choice(["a", "b"], (2, 50))),
        },
        {"chain": [3, 7], "draw": np.arange(100, 600, 10), "item": list("αβγ")},
    )
    before = posterior.copy(deep=True)
    result = azm.representative(posterior, "x")
    expected = posterior.sel(dict(zip(("chain", "draw"), source(result), strict=True)))
    for name in posterior:
        found = result["representative"][name]
        assert found.dims == expected[name].dims
        np.testing.assert_array_equal(found, expected[name])
        assert found.dtype.kind == expected[name].dtype.kind
        assert found.dtype.itemsize == expected[name].dtype.itemsize
    xr.testing.assert_identical(posterior, before)


@pytest.mark.parametrize("n_entries", [3, 30, 600])
def test_a_wide_heavy_mode_beats_a_narrow_high_one(rng, n_entries):
    centres = shapes.apart(n_entries, 10)
    x, label = shapes.mixture(rng, centres, [0.7, 0.3], [1, 0.1])
    where = choose({"x": x})
    assert label[where] == 0
    assert np.mean((x[label == 0] ** 2).sum(axis=-1) < (x[where] ** 2).sum()) < 0.02


def test_a_skewed_posterior_is_represented_near_its_mode_not_its_mean(rng):
    x = rng.gamma(2, size=(4, 2000))
    assert abs(x[choose({"x": x})] - 1) < 0.3


def test_other_variables_are_integrated_out_and_units_do_not_matter(rng):
    x, other = shapes.normal(rng, 6), shapes.normal(rng, 50)
    where = choose({"a": x[..., :3], "b": x[..., 3:], "other": other}, "a", "b")
    assert where == choose({"a": 1e8 * x[..., :3], "b": 1e-8 * x[..., 3:] + 1}, "a", "b")
    assert more_central(x, where) < 0.01


@pytest.mark.filterwarnings("ignore:Chain '1' is frozen")
@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_a_stuck_stretch_does_not_vote_for_itself(rng, jitter):
    x = shapes.normal(rng, 10)
    x[1, 100:400] = x[1, 100] + jitter * rng.normal(size=(300, 10))
    assert more_central(x, choose(azm.modes({"x": x}, n_modes=1))) < 0.02


def test_repeated_and_autocorrelated_draws_do_not_vote_for_themselves(rng):
    slow = shapes.normal(rng, 20, 0.95, (4, 2000))
    held = shapes.repeated(rng, shapes.normal(rng, 20), 0.1)
    pool = shapes.normal(rng, 20).reshape(-1, 20)
    resampled = pool[rng.choice(2000, (4, 500), p=rng.dirichlet(np.full(2000, 0.2)))]
    for x in (slow, held, resampled):
        assert more_central(x, choose({"x": x})) < 0.03


def test_stuck_chains_fall_back_on_share_with_a_warning(rng):
    x, label = shapes.mixture(rng, shapes.apart(3, 12), label=shapes.stuck(1, 0, 1, 1))
    with pytest.warns(azm.MultimodalWarning, match=r"largest share of draws \(75%\)"):
        assert label[choose({"x": x})] == 1
    density = np.log([0.9, 0.1])[label] - ((x - shapes.apart(3, 12)[label]) ** 2).sum(-1) / 2
    assert label[choose({"x": x}, log_density=lambda _: density)] == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_role_keeps_to_the_sign_that_mixing_chains_favour(seed):
    rng = np.random.default_rng(seed)
    sign = np.where(rng.random((4, 200, 1)) < 0.3, 1, -1)
    noise = shapes.normal(rng, 6, shape=(4, 200)) * np.where(sign > 0, 0.5, 1)
    data = {"a": sign * (8 + noise)}
    assert sign[choose(data, azm.Loadings("a", None, symmetry="sign"))] == -1


def covariance_distance(first, second, loss):
    a, b = first @ first.T, second @ second.T
    if loss == "frobenius":
        return np.linalg.norm(a - b)
    root = sqrtm(a + 1e-10 * np.eye(len(a))).real
    inner = np.linalg.eigvalsh(root @ b @ root).clip(0)
    return np.sqrt(max(np.trace(a + b) - 2 * np.sqrt(inner).sum(), 0))


@pytest.mark.parametrize("loss", ["frobenius", "bures"])
def test_covariance_medoids_match_brute_force(rng, loss):
    draws = rng.normal(size=(30, 5, 2)) * rng.gamma(3, size=(30, 1, 1))
    totals = [sum(covariance_distance(a, b, loss) for b in draws) for a in draws]
    rotated = draws @ np.linalg.qr(rng.normal(size=(30, 2, 2)))[0]
    assert choose({"W": rotated[None]}, "W", rule="medoid", loss=loss) == (0, np.argmin(totals))
    role = azm.Loadings("W", "W_dim_0", symmetry="rotation")
    assert choose({"W": draws.mT[None]}, role, rule="medoid", loss=loss) == (0, np.argmin(totals))


def test_euclidean_and_callable_medoids_match_brute_force(rng):
    x = rng.gamma(1, size=(2, 40, 4)) * [1, 2, 3, 4]
    flat = x.reshape(80, 4)
    assert choose({"x": x}, rule="medoid") == divmod(cdist(flat, flat).sum(1).argmin(), 40)
    lopsided = [np.maximum(flat - a, 0.1 * (a - flat)).sum() for a in flat]

    def loss(estimate, draw):
        return np.maximum(draw - estimate, 0.1 * (estimate - draw)).sum()

    expected = divmod(np.argmin(lopsided), 40)
    assert choose({"x": x}, rule="medoid", loss=loss) == expected
    both = {"x": x, "y": -x}
    assert choose(both, rule="medoid", loss=lambda a, b: loss(a["x"], b["x"])) == expected


def test_rounds_of_voters_find_the_exact_medoid_of_a_plain_cloud(rng):
    points = rng.normal(size=(3000, 8))
    distances = cdist(points, points)
    found = least_expected_loss(
        lambda rows, columns: distances[np.ix_(rows, columns)], np.ones(3000), 10**5, rng, Workers()
    )
    assert found == distances.sum(axis=1).argmin()


def test_best_partition_has_the_least_expected_loss(rng):
    z = np.where(
        rng.random((2, 30, 20)) < 0.7, np.arange(20) // 7, rng.integers(3, size=(2, 30, 20))
    )
    together = (z[..., None] == z[..., None, :]).reshape(60, -1)
    expected = divmod(cdist(together, together, "hamming").sum(axis=1).argmin(), 30)
    data = {"z": z, "mu": rng.normal(size=(2, 30, 3))}
    assert choose(data, azm.Allocation("z"), rule="medoid", loss="binder") == expected
    role = azm.Components("mu_dim_0", allocation="z")
    assert choose(data, role, rule="best_partition", loss="binder") == expected


def test_log_density_in_each_form(rng):
    x = rng.normal(size=(3, 40))
    data = xr.Dataset({"x": (("chain", "draw"), x), "score": (("chain", "draw"), -(x**2))})
    data = data.assign_coords(chain=range(3), draw=range(40))
    expected = divmod(np.abs(x).argmin(), 40)
    shuffled = data["score"].T.isel(draw=rng.permutation(40))
    stacked = data["score"].stack(sample=("chain", "draw"))
    for density in ("score", shuffled, stacked, -(x**2), lambda draws: -(draws["x"] ** 2)):
        assert choose(data, rule="log_density", log_density=density) == expected


@pytest.mark.parametrize("noise", ["noise_sd", "noise_var"])
def test_factor_log_likelihood_matches_the_multivariate_normal(rng, noise):
    loadings, y = rng.normal(size=(2, 3, 5, 2)), rng.normal(3, size=(4, 5))
    scale, mean = rng.gamma(3, size=(2, 3, 5)), rng.normal(size=(2, 3, 5))
    data = {"W": loadings.mT, "psi": scale, "m": mean}
    found = azm.factor_log_likelihood(data, "W", "W_dim_0", observed=y, mean="m", **{noise: "psi"})
    for at in np.ndindex(2, 3):
        variance = scale[at] ** (2 if noise == "noise_sd" else 1)
        normal = stats.multivariate_normal(
            mean[at], loadings[at] @ loadings[at].T + np.diag(variance)
        )
        assert found.values[at] == pytest.approx(normal.logpdf(y).sum())


def test_intervals_come_from_the_raw_draws_of_one_mode(rng):
    sign = np.where(rng.random((4, 500, 1)) < 0.25, 1, -1)
    loadings = sign * rng.normal([2, 1, 0], 0.1, (4, 500, 3))
    dims = ("chain", "draw", "item")
    prior = rng.normal([-1, 0, 0], [1, 1, 0.125], (1, 4000, 3))
    groups = {"posterior": loadings, "prior": prior}
    data = xr.DataTree.from_dict({k: xr.Dataset({"a": (dims, x)}) for k, x in groups.items()})
    for subject in ("a", azm.Loadings("a", None, symmetry="sign")):
        table = azm.mode_intervals(azm.representative(data, subject), "a", prob=0.9)
        bounds = np.quantile(loadings[sign[..., 0] < 0], [0.05, 0.95], axis=0)
        np.testing.assert_allclose([table["lower"], table["upper"]], bounds)
        np.testing.assert_allclose(table["shift"], [-1, -1, 0], atol=0.06)
        np.testing.assert_allclose(table["contraction"], [0.99, 0.99, 0.36], atol=0.06)
        assert table["informed"].values.tolist() == [True, False, True]


def test_no_matrix_over_all_pairs_of_100_000_draws(rng):
    x = rng.normal(size=(4, 25_000, 5))
    tracemalloc.start()
    where = choose({"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert more_central(x, where) < 0.002


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "mean"}, "Unknown rule"),
        ({"loss": "bures"}, "takes no loss"),
        ({"rule": "medoid", "loss": "vi"}, "Unknown loss"),
        ({"rule": "medoid", "loss": lambda a, b: np.nan}, "one finite number"),
        ({"rule": "medoid", "loss": "bures"}, "Name the factor dim"),
        ({"rule": "medoid", "log_density": "lp"}, "takes no log_density"),
        ({"rule": "best_partition"}, "fractional"),
        ({"rule": "log_density"}, "no log density is stored"),
        ({"log_density": "lp"}, "not in posterior or sample_stats"),
        ({"log_density": "x"}, "Sum over them"),
        ({"log_density": np.zeros(3)}, "one value per draw"),
        ({"log_density": np.zeros((2, 10))}, "is constant"),
        ({"log_density": np.full((2, 10), np.nan)}, "NaN or infinite"),
    ],
)
def test_mistakes_are_named(rng, options, message):
    with pytest.raises(ValueError, match=message):
        azm.representative({"x": rng.normal(size=(2, 10, 2, 3))}, "x", **options)
