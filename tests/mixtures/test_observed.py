"""Observed data is matched by its labels, wherever it is read."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats as st
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn

CENTRES = np.array([[0.0, 5.0, 1.0], [5.0, 0.0, 1.0]])
TABLE = pd.DataFrame(CENTRES[[0, 1, 1, 0, 1]] + 0.1, index=list("vwxyz"), columns=list("abc"))
DRAWS = xr.Dataset(
    {"mu": (("k", "feature"), CENTRES), "w": ("k", [0.5, 0.5])}, {"feature": list("abc")}
).expand_dims(chain=1, draw=2)
KINDS = {
    "independent": (st.norm, {"loc": "mu"}),
    "multivariate": (st.multivariate_normal, {"mean": "mu", "cov": 1.0}),
}


def classified(observed, kind="independent", data=DRAWS):
    distribution, parameters = KINDS[kind]
    found = azm.membership(
        data, distribution, dims="k", weights="w", observed=observed, **parameters
    )
    return found[0, 0].to_pandas().idxmax(axis=1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_points", [1, 3, 5])
def test_features_are_found_by_name_for_any_number_of_points(kind, n_points):
    table, expected = TABLE[:n_points], [0, 1, 1, 0, 1][:n_points]
    swapped = table[["b", "a", "c"]]
    labelled = xr.DataArray(swapped, dims=["point", "feature"])
    for observed in (swapped, swapped.assign(id="text"), swapped.T, labelled, labelled.T):
        assert classified(observed, kind).to_dict() == dict(zip(table.index, expected, strict=True))
    for observed in (table.values, swapped.to_dict("list"), swapped.to_records(index=False)):
        assert classified(observed, kind).tolist() == expected
    assert classified(swapped.to_xarray(), kind).tolist() == expected
    assert classified(labelled.rename(feature="other"), kind).tolist() == expected


def test_one_point_as_a_vector():
    row = TABLE.iloc[1][["b", "a", "c"]]
    fit = syn.container(
        posterior=DRAWS, observed_data=xr.Dataset({"y": xr.DataArray(TABLE.values)})
    )
    assert classified(row, "multivariate").tolist() == [1]
    assert classified(row.to_dict()).tolist() == [1]
    assert classified(row, data=fit).tolist() == classified(CENTRES[1], data=fit).tolist() == [1]
    with pytest.raises(ValueError, match="one point with 3 features, or 3 items"):
        classified(row)
    assert classified(4.0, data=DRAWS.isel(feature=0)).tolist() == [1]


def test_the_names_may_be_in_the_fitted_data_alone():
    y = xr.Dataset({"y": xr.DataArray(TABLE, dims=["obs", "column"])})
    fit = syn.container(posterior=DRAWS.drop_vars("feature"), observed_data=y)
    assert classified(TABLE[["b", "a", "c"]], data=fit).tolist() == [0, 1, 1, 0, 1]


@pytest.mark.parametrize("table", [TABLE.rename(columns={"c": "d"}), TABLE[["a", "b"]][:3]])
def test_a_missing_column_is_named(table):
    with pytest.raises(ValueError, match="lacks 'c'"):
        classified(table)


def test_new_points_along_the_fitted_dim_are_all_kept():
    draws = syn.mixture()[0].assign_coords(obs=np.arange(48))
    new = xr.DataArray(np.linspace(0, 24, 60), {"obs": np.arange(60)})
    assert syn.probabilities(draws, new).sizes["obs"] == 60
    assert syn.probabilities(draws, new[:5].drop_vars("obs")).sizes["obs"] == 5


def test_items_are_found_by_name():
    clean, y = syn.mixture()
    clean = clean.assign_coords(obs=[f"item {i}" for i in range(48)])
    series = pd.Series(y.values, clean.obs.values).sample(frac=1, random_state=0)
    xr.testing.assert_equal(syn.probabilities(clean, series), syn.probabilities(clean, y))
    found = [syn.relabel(clean, observed=data)["alignment"]["k_objective"] for data in (y, series)]
    assert float(found[0]) == float(found[1])
    shift = xr.DataArray(np.arange(48.0), clean.obs.coords)  # as in a regression
    moved = syn.probabilities(clean.assign(mu=clean.mu + shift), series + shift.to_pandas())
    np.testing.assert_allclose(moved, syn.probabilities(clean, y), atol=1e-9)


def test_shuffled_row_numbers_are_followed_with_a_warning():
    clean, y = syn.mixture()
    with pytest.warns(azm.MultimodalWarning, match="numbered out of order"):
        out = syn.relabel(clean, observed=pd.Series(y.values).sample(frac=1, random_state=0))
    assert (
        out["alignment"]["k_objective"]
        == syn.relabel(clean, observed=y)["alignment"]["k_objective"]
    )


def test_a_factor_models_items_are_found_by_name():
    draws = syn.factors(draws=2, items=4)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 4)), columns=draws.item.values)

    def likelihood(y):
        return azm.factor_log_likelihood(draws, "W", "factor", observed=y, noise_sd="psi")

    for same in (table.iloc[:, ::-1], table.T[::-1], table.assign(id="text")):
        xr.testing.assert_allclose(likelihood(same), likelihood(table.values))
    xr.testing.assert_allclose(likelihood(table.iloc[0][::-1]), likelihood(table.values[:1]))
    with pytest.raises(ValueError, match="lacks 'x3'"):
        likelihood(table.rename(columns={"x3": "y"}))
