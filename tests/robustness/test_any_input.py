"""Ordinary variations give the clean answer; bad input gets an error, never a crash."""

import inspect
import re
import tempfile

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.robustness.calls import CALLS, numbers, posterior

pytestmark = pytest.mark.filterwarnings("ignore::arviz_multimodal.MultimodalWarning")
every_call = pytest.mark.parametrize("name", CALLS)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
    )


def each_array(change):
    return lambda draws: draws.map(lambda variable: variable.copy(data=change(variable.values)))


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def odd_coords(draws):
    return draws.assign_coords(
        chain=[f"α/{chain}" for chain in range(draws.sizes["chain"])],
        draw=1000 + 7 * np.arange(draws.sizes["draw"]),
        obs=pd.date_range("2020-01-01", periods=draws.sizes["obs"]),
        item=[f"${{é}}^{item}$" for item in range(draws.sizes["item"])],
    )


def lazily_opened(draws, folder):
    draws.to_netcdf(f"{folder}/fit.nc", engine="h5netcdf")
    return xr.open_dataset(f"{folder}/fit.nc", engine="h5netcdf")


LAYOUTS = {
    "narrow": each_array(lambda v: v.astype("f4" if v.dtype.kind == "f" else "i1")),
    "big_endian": each_array(lambda v: v.astype(v.dtype.newbyteorder(">"))),
    "strided": each_array(lambda v: np.repeat(v, 2, axis=-1)[..., ::2]),
    "fortran": each_array(np.asfortranarray),
    "read_only": each_array(read_only),
    "samples_last": lambda draws: draws.transpose(..., "draw", "chain"),
    "dims_reversed": lambda draws: draws.transpose(
        "chain", "draw", "factor", "person", "item", ...
    ),
    "odd_coords": odd_coords,
}
CONTAINERS = {
    "dataset": lambda draws, folder: draws,
    "stacked": lambda draws, folder: az.extract(syn.container(posterior=draws)),
    "file": lazily_opened,
    "warm_up": lambda draws, folder: syn.container(
        posterior=draws, warmup_posterior=draws.isel(draw=[0]) * 0
    ),
}


def test_every_public_function_is_called():
    functions = {name for name in azm.__all__ if inspect.isfunction(getattr(azm, name))}
    assert functions - CALLS.keys() == {"load_example", "register", "summarizers"}


def assert_clean_answer(name, clean, layouts, container):
    varied = clean
    for layout in layouts:
        varied = LAYOUTS[layout](varied)
    with tempfile.TemporaryDirectory() as folder:
        found = numbers(CALLS[name](CONTAINERS[container](varied, folder)))
    expected = numbers(CALLS[name](clean))
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        # An exemplar is an item's own label, and an embedding is fixed only up to reflections.
        if values.dtype.kind in "biuf" and not re.search("exemplar|embedding", str(key)):
            tolerance = 0.02 if name == "diagnose" else 1e-4  # ranks react to rounding
            np.testing.assert_allclose(found[key], values, tolerance, 1e-4, err_msg=str(key))
        elif not key:
            assert found[key] == values


@every_call
def test_ordinary_variations_give_the_clean_answer(name):
    @seeded(2 if name.startswith("plot") else 6)
    @given(
        st.integers(0, 100),
        st.lists(st.sampled_from(sorted(LAYOUTS)), min_size=3, unique=True),
        st.sampled_from(sorted(CONTAINERS)),
    )
    def check(seed, layouts, container):
        assert_clean_answer(name, posterior(seed), layouts, container)

    check()


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_summarize_with_each_variation(layout, container):
    assert_clean_answer("summarize", posterior(), [layout], container)


@every_call
def test_one_chain_draw_item_component_or_factor(name):
    @seeded(3 if name.startswith("plot") else 10)
    @given(*(st.sampled_from(sizes) for sizes in ([1, 2], [1, 3, 12], [1, 2], [1, 2, 9])))
    def check(chains, draws, size, items):
        if name == "relabel_data" and items == 1:
            items = 2  # one observation has no spread to standardise by
        data = posterior(0, chains, draws, size, items)
        found = numbers(CALLS[name](data))
        for variable in ("mu", "sigma", "w"):
            if ("posterior_aligned", variable) in found:
                aligned = found["posterior_aligned", variable]
                np.testing.assert_array_equal(np.sort(aligned), np.sort(data[variable]))

    check()


def poisoned(value):
    def change(variable):
        values = variable.values.astype(float)
        values.flat[values.size // 2] = value
        return variable.copy(data=values)

    return change


FAULTS = {
    "nan": poisoned(np.nan),
    "infinite": poisoned(-np.inf),
    "padded": lambda variable: variable.where((variable.chain == 0) | (variable.draw < 20)),
    "no_draws": lambda variable: variable.isel(chain=0, draw=0, drop=True),
}
# The variable that each call cannot do without; `z` unless it is named here.
NEEDS = {
    "mu": "relabel membership draw_allocations representative modes relabel_stephens",
    "W": "align_loadings summarize_loadings representative_medoid factor_log_likelihood",
    "psi": "select_mode mode_intervals",
}


@pytest.mark.parametrize("name", sorted(CALLS.keys() - {"suggest_roles", "stack_components"}))
def test_bad_values_are_refused_by_name(name):
    needed = next((variable for variable, names in NEEDS.items() if name in names.split()), "z")

    @seeded(8)
    @given(st.sampled_from(sorted(FAULTS)), st.sampled_from(["samples_last", "odd_coords"]))
    def check(fault, layout):
        data = posterior()
        data = LAYOUTS[layout](data.assign({needed: FAULTS[fault](data[needed])}))
        with pytest.raises(ValueError, match=f"'{needed}'"):
            CALLS[name](data)

    if needed != "mu":
        check()
    else:  # a parameter without draws is a constant, which is no fault
        for fault in FAULTS.keys() - {"no_draws"}:
            with pytest.raises(ValueError, match="'mu'"):
                CALLS[name](posterior().assign(mu=lambda d, fault=fault: FAULTS[fault](d.mu)))


@every_call
def test_no_draws_are_refused(name):
    with pytest.raises(ValueError, match="no draws"):
        CALLS[name](posterior().isel(draw=[]))


@every_call
def test_wild_values_never_crash_or_hang(name):
    @seeded(1 if name.startswith("plot") else 6)
    @given(
        st.sampled_from(["z", "mu", "w", "W", "psi"]),
        st.sampled_from([0, -1, 0.5, 3, 2**31, 2.0**62, 1e-300, 1e100]),
        st.booleans(),
    )
    def check(variable, value, everywhere):
        data = posterior()
        data[variable] = (
            data[variable] * 0.0 + value if everywhere else poisoned(value)(data[variable])
        )
        try:
            found = numbers(CALLS[name](data))
        except ValueError as error:
            assert str(error).endswith("."), error  # ours are sentences; NumPy's are not
        else:
            kept = [
                v
                for key, v in found.items()
                if key and key[0] in ("posterior_aligned", "partition")
            ]
            assert all(not np.isinf(values).any() for values in kept if values.dtype.kind == "f")

    check()
