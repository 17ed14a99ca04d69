import numpy as np
import pandas as pd
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn

RAW = syn.switched(syn.mixture(size=3, items=12)[0])
ARRAYS = {name: RAW[name].values for name in ("mu", "p", "alpha")} | {"z": RAW.z.values + 1.0}
DIMS = ["mu_dim_0", "p_dim_0", "p_dim_1"]


def columns(style="{}[{}]", separator=","):
    """In the order of their names as text, which puts z[10] before z[2]."""
    found = {
        style.format(name, separator.join(str(i + 1) for i in at)) if at else name: v[:, :, *at]
        for name, v in ARRAYS.items()
        for at in np.ndindex(v.shape[2:])
    }
    return dict(sorted(found.items()))


def table(**style):
    found = pd.DataFrame({name: values.ravel() for name, values in columns(**style).items()})
    return found.assign(chain=np.repeat([0, 1], 40))


def aligned(data):
    return syn.aligned(azm.relabel(data, DIMS, allocation="z"))


@pytest.mark.parametrize(
    "data",
    [
        columns(),
        table(),
        table(style="{}.{}", separator="."),
        table(separator=", ").to_dict("list"),
        table(style="{}.{}.", separator="..").rename(columns={"chain": "CHAIN"}),
        table().reset_index(names="Unnamed: 0"),
        dict(xr.Dataset({name: (syn.SAMPLE, v) for name, v in columns().items()}).data_vars),
        table().assign(draw=np.tile(range(40), 2)).sample(frac=1).set_index(["chain", "draw"]),
    ],
    ids=["dict", "jags", "cmdstan", "lists", "r", "csv", "variables", "shuffled"],
)
def test_flat_draws_give_the_same_as_arrays(data):
    wanted = aligned(ARRAYS)
    numbers = {dim: np.arange(1, size + 1) for dim, size in wanted.sizes.items() if "_dim" in dim}
    xr.testing.assert_equal(aligned(data), wanted.assign_coords(numbers))


def test_the_suggestion_has_the_labels():
    (role,) = azm.suggest_roles(columns())
    assert (role.allocation, sorted(role.dims)) == ("z", DIMS)
    scalars = xr.Dataset({name: (syn.SAMPLE, v) for name, v in columns().items()})
    assert list(azm.suggest_roles(scalars)) == [role]


def test_stans_columns_are_statistics_and_its_labels_count_from_one():
    data = table().assign(lp__=-1.0, divergent__=0).drop(columns="chain")
    data.update(data.filter(like="z[").clip(upper=2))
    out = azm.relabel(data, DIMS, allocation="z", by="mu")
    assert {*syn.group(out, "sample_stats")} == {"lp", "diverging"}
    assert out["alignment"]["mu_dim_0_permutation"].attrs["base"] == 1
    assert syn.aligned(out).sizes["draw"] == 80


def test_other_indices_become_coordinates():
    data = pd.DataFrame({"mu[low]": [0.0], "mu[high]": [1.0], "T[12]": [1], "T[3]": [2]})
    found = syn.aligned(azm.relabel(data, "mu_dim_0"))
    assert found.mu_dim_0.values.tolist() == ["low", "high"]
    assert found["T"][0, 0].to_series().to_dict() == {3: 2, 12: 1}


def test_columns_can_still_be_stacked_by_name():
    stacked = azm.stack_components(columns(), {"mu": ["mu[1]", "mu[2]", "mu[3]"]})
    np.testing.assert_array_equal(stacked["posterior"]["mu"], RAW.mu)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (table().drop(columns="p[2,3]"), r"no p\[2,3\]"),
        (table()[:-3], r"chains have \[40, 37\] draws"),
        (table().assign(mu=0.0), "'mu' does not fit"),
        (table().assign(draw=0), "'draw' repeats"),
        ({"x": np.zeros((4343, 2))}, r"4,343 chains of 2 draws.*\(draw, parameter\)"),
    ],
)
def test_bad_input_names_its_cause(data, message):
    with pytest.raises(ValueError, match=message):
        aligned(data)


def test_a_trees_columns_can_be_stacked_by_name():
    tree = syn.container(
        posterior=xr.Dataset({n: (syn.SAMPLE, x) for n, x in columns().items() if "mu" in n})
    )
    stacked = azm.stack_components(tree, {"mu": ["mu[1]", "mu[2]", "mu[3]"]})
    np.testing.assert_array_equal(stacked["posterior"]["mu"], RAW.mu)


def test_a_column_can_still_be_a_subject():
    assert "mu[1]" in azm.modes(columns(), "mu[1]", n_modes=1)["mode_estimates"]
