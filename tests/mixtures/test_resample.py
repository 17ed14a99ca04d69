import numpy as np
import pandas as pd
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn

RNG = np.random.default_rng(0)
HEAVY = RNG.random((2, 500)) < 0.4
X = np.where(HEAVY, 3, -3) + 0.3 * RNG.normal(size=HEAVY.shape)
WEIGHTS = np.where(HEAVY, 0.9 / HEAVY.mean(), 0.1 / (~HEAVY).mean())


def drawn(**arrays):
    coords = {"chain": [0, 1], "draw": range(500)}
    return xr.Dataset({name: (syn.SAMPLE, values) for name, values in arrays.items()}, coords)


def fit(**statistics):
    groups = {"posterior": drawn(x=X), "log_likelihood": drawn(y=2 * X), "prior": drawn(x=X)}
    data = xr.Dataset({"y": ("obs", [1.0, 2.0])})
    return syn.container(**groups, sample_stats=drawn(lp=-X, **statistics), observed_data=data)


def test_every_group_of_draws_follows_and_each_draw_is_there_as_often_as_it_should_be():
    out = azm.resample(fit(log_weight=np.log(WEIGHTS) - 2000))
    source, x = out["sample_stats"]["resampled_from"], out["posterior"]["x"].values
    np.testing.assert_array_equal(x, X.ravel()[source])
    np.testing.assert_array_equal(out["log_likelihood"]["y"], 2 * x)
    np.testing.assert_array_equal(out["sample_stats"]["lp"], -x)
    np.testing.assert_array_equal(out["prior"]["x"], X)
    assert np.abs(np.bincount(source.values.ravel(), minlength=1000) - WEIGHTS.ravel()).max() < 1
    assert source.attrs["effective_size"] == pytest.approx(1000**2 / (WEIGHTS**2).sum())
    assert {*syn.group(out, "sample_stats")} == {"lp", "resampled_from"}


def test_weights_in_any_form_give_the_same_draws():
    wanted = azm.resample(fit(weights=WEIGHTS))["posterior"]["x"]
    for data, given in [
        (fit(), {"weights": WEIGHTS}),
        (fit(), {"weights": WEIGHTS.ravel()}),
        (fit(), {"log_weights": np.log(drawn(w=WEIGHTS).w).T[::-1]}),
        (fit(mine=WEIGHTS), {"weights": "mine"}),
        ({"x": X, "log_weight": np.log(WEIGHTS)}, {}),
        ({"x": X, "weight": WEIGHTS / WEIGHTS.sum()}, {}),
    ]:
        found = syn.group(azm.resample(data, **given), "posterior")
        np.testing.assert_array_equal(found.to_dataarray()[:], [wanted])


def test_a_mass_is_the_weighted_share_with_the_weights_error():
    out = azm.modes(azm.resample(fit(weights=WEIGHTS)), "x")
    size = 1000**2 / (WEIGHTS**2).sum()
    np.testing.assert_allclose(out["modes"]["mass"], [0.9, 0.1], atol=0.002)
    np.testing.assert_allclose(out["modes"]["mass_error"], np.sqrt(0.09 / size), rtol=0.1)
    assert azm.diagnose(out).loc["x", "ess_bulk"] <= size


@pytest.mark.parametrize(
    "data",
    [
        fit(logwt=np.log(WEIGHTS)),
        fit(weights=WEIGHTS, logl=X, logw=-X),
        {"x": X, "log_weight": np.log(WEIGHTS)},
        pd.DataFrame({"x": X.ravel(), "Weight": WEIGHTS.ravel() / WEIGHTS.sum()}),
        pd.DataFrame({"x": X.ravel(), "weight": WEIGHTS.ravel(), "logl": 0.0}),
    ],
)
def test_every_call_uses_the_weights_that_it_finds(data):
    out = azm.modes(data)
    np.testing.assert_allclose(out["modes"]["mass"], [0.9, 0.1], atol=0.002)
    assert [*syn.group(out, "posterior")] == ["x"]


def test_a_selection_of_draws_is_made_before_they_are_resampled():
    out = azm.modes(fit(weights=WEIGHTS), "x", coords={"draw": slice(100, None)})
    assert {*out["posterior"]["x"].values.ravel()} <= {*X[:, 100:].ravel()}


@pytest.mark.parametrize(
    "data",
    [
        fit(weights=0 * WEIGHTS + 0.001),
        {"x": X, "weight": WEIGHTS / 3},
        {"x": X, "weight": X},
        syn.container(posterior=drawn(x=X, weight=70 + X), sample_stats=drawn(lp=-X)),
    ],
    ids=["equal", "a mixture's", "a coefficient", "a body's"],
)
def test_what_is_no_weight_leaves_the_draws_alone(data):
    np.testing.assert_array_equal(azm.representative(data, "x")["posterior"]["x"], X)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"x": X[0], "weight": WEIGHTS[0] / 3}), "weights='weight'"),
        ({"x": X, "weight": WEIGHTS}, "or a parameter"),
        (fit(logw=-X, logl=X), "prior volume"),
        (fit(logw=-np.arange(1000.0).reshape(X.shape)), "prior volume"),
        (syn.container(posterior=drawn(x=X, log_weight=X), sample_stats=drawn(lp=-X)), "rename"),
    ],
)
def test_weights_of_doubtful_meaning_are_refused(data, message):
    with pytest.raises(ValueError, match=message):
        azm.modes(data, "x")


def test_values_for_each_weighted_draw_are_refused():
    with pytest.raises(ValueError, match="log_density= would refer to other draws"):
        azm.modes(fit(weights=WEIGHTS), "x", log_density=-X)


def test_counts_are_repeated_in_their_order_and_chains_thinned_to_the_shortest():
    counts = RNG.geometric(0.3, 300)
    table = pd.DataFrame({"weight": counts, "x": X[0, :300]})
    out = azm.resample([table, table[:200]])["posterior"]["x"].values
    np.testing.assert_array_equal(out[1], np.repeat(X[0, :200], counts[:200]))
    assert (np.diff(pd.Index(X[0]).get_indexer(out[0])) >= 0).all()
    assert out[0].mean() == pytest.approx(np.average(X[0, :300], weights=counts), abs=0.1)


def test_reweighted_chains_that_never_crossed_get_no_mass():
    stuck = RNG.normal([[-5], [5]], 1, (2, 500))
    out = azm.modes({"x": stuck, "log_weight": 0.1 * stuck})
    assert np.isnan(out["modes"]["mass"]).all()
    means = out["posterior"]["x"].mean("draw")
    np.testing.assert_allclose(means, np.average(stuck, 1, np.exp(0.1 * stuck)), atol=0.02)


def test_one_heavy_draw_is_no_mode_and_does_not_choose_itself():
    x, weights = RNG.normal(size=(1, 1000, 2)), np.ones((1, 1000))
    x[0, 7], weights[0, 7] = [2.5, 0], 200
    with pytest.warns(azm.MultimodalWarning, match="effective size is only 35"):
        plain = azm.resample({"x": x}, weights=weights)
    assert azm.modes(plain, "x")["modes"]["share"].size == 1
    assert np.abs(azm.representative(plain, "x")["representative"]["x"]).max() < 1


@pytest.mark.filterwarnings("ignore:The weights' effective size")
@pytest.mark.parametrize("rule", ["medoid", "best_partition"])
def test_copies_do_not_vote_for_themselves(rule):
    """The first draw is further from the rest than any, but has over half of the weight."""
    rng, weights = np.random.default_rng(0), np.r_[250, np.ones(199)][None]
    z = np.where(rng.random((1, 200, 30)) < 0.1, 2, np.arange(30) % 2)
    z[0, 0] = np.arange(30) // 10
    plain = azm.resample({"z": z}, weights=weights)
    for subject in ("z", azm.Allocation("z")):
        found = azm.representative(plain, subject, rule=rule)["representative"]["z"]
        assert not np.array_equal(found, z[0, 0])


@pytest.mark.parametrize(
    ("statistics", "options", "message"),
    [
        ({}, {}, "no weights in sample_stats"),
        ({}, {"weights": "w"}, "no weights 'w'.*'lp'"),
        ({}, {"weights": WEIGHTS, "log_weights": WEIGHTS}, "not both"),
        ({}, {"weights": np.log(WEIGHTS)}, "pass log_weights="),
        ({}, {"weights": 0 * WEIGHTS}, "Every weight is zero"),
        ({}, {"weights": np.nan * WEIGHTS}, "NaN"),
        ({}, {"weights": WEIGHTS.T}, r"shape \(2, 500\)"),
        ({"weights": WEIGHTS, "logwt": WEIGHTS}, {}, "different weights"),
    ],
)
def test_bad_input_names_its_cause(statistics, options, message):
    with pytest.raises(ValueError, match=message):
        azm.resample(fit(**statistics), **options)
