"""What counts as a mode, what does not, and how the difference is told."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy.special import expit

import arviz_multimodal as azm
from tests.mixtures.ragged import planted_runs
from tests.multimodality import shapes

SHAPE, DIMS = shapes.SHAPE, ("chain", "draw")
SECOND = shapes.stuck(0, 0, 1, 1)


@pytest.fixture
def rng():
    return np.random.default_rng(12)


def found(data, *subjects, **options):
    return azm.modes(data, *subjects, **options)["modes"]


def correlations(x):
    cov = np.einsum("cdi,cdj->cdij", x, x) + np.eye(3)
    sd = np.sqrt(np.einsum("cdii->cdi", cov))
    return cov / sd[..., None] / sd[..., None, :]


DERIVED = {
    "probability": lambda x: expit(6 * x),
    "total of a simplex": lambda x: (np.exp(x) / np.exp(x).sum(-1, keepdims=True)).sum(-1),
    "correlation matrix": correlations,
    "reciprocal": lambda x: 1 / x,
    "switch on two entries": lambda x: 40 * (x[..., 0] > x[..., 1]) + x[..., 2],
    "other units": lambda x: 1e12 * x + 1e15,
}


@pytest.mark.parametrize("name", DERIVED)
def test_a_function_of_stored_variables_neither_adds_a_mode_nor_hides_one(rng, name):
    x = shapes.normal(rng, 3)
    assert not found({"x": x, "derived": DERIVED[name](x)})["label"].any()
    x[..., 2] += 9 * (second := rng.random(SHAPE) < 0.3)
    label = found({"x": x, "derived": DERIVED[name](x)})["label"]
    assert label.max() == 1
    assert (label == second).mean() > 0.99


def test_modes_with_one_centre_differ_in_width(rng):
    modes = found({"x": shapes.normal(rng, 20) * np.where(SECOND, 0.1, 1)[..., None]})
    np.testing.assert_array_equal(modes["label"], SECOND)
    name, _, ratio, words = modes["difference"].values[1].split(" ", 3)
    assert (name, words) == ("x", "times as wide as in mode 0")
    assert float(ratio) == pytest.approx(0.1, rel=0.05)


def test_warm_up_is_drift_and_the_shares_leave_it_out(rng):
    early = np.arange(SHAPE[1]) < 60
    x = shapes.normal(rng, 3) + 30 * early[:, None] - 10 * shapes.stuck(0, 0, 0, 1)[..., None]
    with pytest.warns(azm.MultimodalWarning, match=r"drift.*slice\(60, None\)"):
        result = azm.modes({"x": x})
    modes = result["modes"]
    np.testing.assert_array_equal(modes["label"], np.where(early, -1, shapes.stuck(0, 0, 0, 1)))
    assert modes["share"].values.tolist() == [0.75, 0.25]
    assert modes["drift_share"].values.tolist() == [0.12] * 4
    assert azm.select_mode(result, 1)["posterior"].sizes["draw"] == 440
    assert azm.diagnose(result).loc["x", "note"].startswith("drift at the start of chain")
    with pytest.raises(ValueError, match=r"These draws are in \[0, 1\]"):
        azm.select_mode(result, -1)


def test_a_frozen_chain_is_named_and_never_represents_the_fit(rng):
    x = shapes.normal(rng, 3)
    x[3] = [4, -3, 5]
    with pytest.warns(azm.MultimodalWarning, match="Chain '3' is frozen"):
        result = azm.summarize({"x": x})
    np.testing.assert_array_equal(result["modes"]["label"], -shapes.stuck(0, 0, 0, 1))
    assert result["modes"]["share"].values.tolist() == [1]
    assert result["modes"]["frozen_share"].values.tolist() == [0, 0, 0, 1]
    assert result["representative"]["source_chain"] != 3
    assert azm.diagnose(result).loc["x", ["verdict", "note"]].tolist() == [
        "unconverged",
        "frozen draws in chain '3'",
    ]


def test_walkers_that_barely_move_are_poor_mixing(rng):
    x = rng.normal(size=(10, 1, 3)) + 2e-3 * rng.normal(size=(10, 200, 3)).cumsum(axis=1)
    with pytest.warns(azm.MultimodalWarning, match="poor mixing"):
        result = azm.modes({"x": x})
    assert result["modes"].sizes["mode"] == 1
    assert azm.diagnose(result).loc["x", "verdict"] == "unconverged"


def test_with_a_model_only_free_variables_count_and_its_density_is_stored(rng):
    x = shapes.normal(rng, 2) + 12 * SECOND[..., None]
    data = {"x": x, "predicted": rng.normal(20 * rng.integers(2, size=SHAPE))}

    def log_density(point):
        low, high = (-((point["x"] - at) ** 2).sum(axis=1) / 2 for at in (0, 12))
        return np.logaddexp(low, high - 3)

    assert found(data).sizes["mode"] == 4
    modes = found(data, model=azm.Model(log_density=log_density, support={"x": "real"}))
    np.testing.assert_array_equal(modes["label"], SECOND)
    np.testing.assert_allclose(modes["log_density"], [-1, -4], atol=0.1)


@pytest.mark.parametrize(
    ("order", "signs", "words"),
    [
        ([0, 1, 2], [1, 1, -1], "factor F flipped: W[5, F] is -3"),
        ([1, 0, 2], [1, 1, 1], "factor D and E swapped: W["),
        ([0, 1, 2], [-1, -1, -1], "W flipped: W[5, F] is -3"),
    ],
)
def test_the_difference_is_told_in_the_users_names_and_survives_a_file(
    rng, tmp_path, order, signs, words
):
    loadings = np.kron(np.eye(3), [[1], [2]]) * [1, 1, 1.5]
    means = np.array([loadings, loadings[:, order] * signs])
    draws = means[SECOND] + 0.01 * rng.normal(size=(*SHAPE, 6, 3))
    data = xr.Dataset({"W": ((*DIMS, "item", "factor"), draws)}, {"factor": list("DEF")})
    azm.modes(data).to_netcdf(tmp_path / "result.nc")
    modes = az.from_netcdf(tmp_path / "result.nc")["modes"]
    assert str(modes["difference"].values[1]).startswith(words)
    gap = np.abs(means[1] - means[0]).max()
    assert abs(np.diff(modes["entry_mean"].values[:, 0])[0]) == pytest.approx(gap, abs=0.01)
    assert abs(modes["entry_separation"].values[1, 0]) == pytest.approx(gap / 0.01, rel=0.1)


@pytest.mark.parametrize(("n_runs", "n_minor"), [(5, 1), (20, 3), (50, 3), (12, 0)])
def test_runs_fall_into_their_modes_and_those_that_agree_have_converged(rng, n_runs, n_minor):
    runs, minor = planted_runs(rng, largest=4, n_runs=n_runs, n_minor=n_minor)
    result = azm.modes(azm.concat_runs(runs[4], "k"), azm.Components("k"))
    np.testing.assert_array_equal(result["modes"]["label"][:, 0], minor[4])
    assert azm.diagnose(result).loc["x", "verdict"] == ("multimodal" if n_minor else "symmetry")


def test_a_forced_number_does_not_part_identical_runs(rng):
    runs, minor = planted_runs(rng, largest=3, noise=1e-4)
    with pytest.warns(azm.MultimodalWarning, match="too alike for 4 modes"):
        modes = found(azm.concat_runs(runs[3], "k"), azm.Components("k"), n_modes=4)
    np.testing.assert_array_equal(modes["label"][:, 0], minor[3])


def run_labels(runs, **options):
    result = azm.modes(azm.concat_runs(runs, "k"), azm.Components("k"), **options)
    return result["modes"]["label"].values.ravel().tolist(), azm.diagnose(result)["verdict"].item()


def test_runs_that_differ_in_a_few_rows_are_one_mode_and_a_loose_family_is_another(rng):
    population = np.arange(200) // 40
    major, minor = (np.eye(4)[np.take(m, population)] for m in ([0, 1, 2, 3, 3], [0, 0, 1, 2, 3]))
    runs = [major + rng.uniform(0, 2e-4, major.shape) for _ in range(20)]
    for person, run in enumerate(runs[:6]):
        run[person // 2, 1] += 0.45
    runs += [minor + 0.35 * rng.dirichlet([0.3] * 4, 200) for _ in range(8)]
    assert run_labels(runs) == ([0] * 20 + [1] * 8, "multimodal")
    lone = np.eye(4)[np.take([0, 1, 2, 2, 3], population)]
    assert run_labels([*runs, lone])[0] == [0] * 20 + [1] * 8 + [2]


def test_runs_along_a_ridge_are_one_mode(rng):
    start, end = rng.dirichlet([0.3] * 3, (2, 60))
    runs = [start + rng.normal(0, 0.1) * (end - start) for _ in range(40)]
    assert max(run_labels(runs)[0]) == 0


@pytest.mark.parametrize("has_valley", [False, True])
def test_a_stay_in_the_tail_is_a_mode_only_if_the_model_has_a_valley(has_valley):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 500, 2))
    x[2, 200:230, 0] = rng.normal(9, 0.3, 30)

    def log_density(point):
        first, second = point["x"].T
        far = -(((first - 9) / 0.3) ** 2) / 2 - 3 if has_valley else -np.abs(first) / 2 - 4
        return np.logaddexp(-(first**2) / 2, far) - second**2 / 2

    assert azm.modes({"x": x})["modes"].sizes["mode"] == 2
    out = azm.modes({"x": x}, model=azm.Model(log_density=log_density))
    assert out["modes"].sizes["mode"] == 1 + has_valley


def test_a_stay_at_other_discrete_values_remains_a_mode():
    rng, far = np.random.default_rng(0), np.zeros((4, 1000), bool)
    far[0, 400:480] = True
    fit = {"t": rng.normal(20 + 40 * far, 1.5).round().astype(int), "x": rng.normal(far)}

    def log_density(p):
        return np.logaddexp(
            *(-((p["t"] - t) ** 2) / 4.5 - (p["x"] - (t > 40)) ** 2 / 2 for t in (20, 60))
        )

    assert azm.modes(fit, model=azm.Model(log_density=log_density))["modes"].sizes["mode"] == 2
