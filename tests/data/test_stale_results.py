"""A result notices every change to what it was made from."""

import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.data._checksum import checksum
from tests import synthetic as syn


def draws(n_draws=40, n_chains=2, seed=0):
    mu = 1.7e9 + np.random.default_rng(seed).normal([0, 20], 1, (n_chains, n_draws, 500, 2))
    coords = {"chain": range(n_chains), "draw": range(n_draws), "k": ["a", "b"]}
    return xr.Dataset({"mu": ((*syn.SAMPLE, "i", "k"), mu)}, coords)


def with_groups(result, **changes):
    return syn.container(**{name: syn.group(result, name) for name in syn.groups(result)} | changes)


@pytest.fixture(scope="module")
def result():
    return azm.relabel(draws(), "k")


CHANGES = {
    "one value, slightly": lambda d: d + ((d.chain == 1) & (d.draw == 20) & (d.i == 9)) * 1e-3,
    "transposed": lambda d: (d + 15).transpose("k", ...),
    "longer": lambda d: draws(80),
    "shorter": lambda d: d.isel(draw=slice(10, None)),
    "more chains": lambda d: draws(n_chains=3),
    "other draw numbers": lambda d: draws(seed=1).assign_coords(draw=range(100, 140)),
    "other names": lambda d: d.assign_coords(k=["b", "a"]),
    "fewer items": lambda d: d.isel(i=slice(9)),
    "one dim fewer": lambda d: d.mean("i"),
    "weights": lambda d: d.assign(log_weight=d.chain + d.draw / 40),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_draws_are_refused(result, change):
    changed = with_groups(result, posterior=CHANGES[change](draws()))
    for reader in (azm.table, azm.diagnose):
        with pytest.raises(ValueError, match="were replaced"):
            reader(changed)


def test_one_bit_or_one_swap_changes_the_checksum_of_a_large_array():
    values = np.arange(2**20 + 3).astype(np.int8)
    changed = [values.copy() for _ in range(4)]
    changed[1][9] ^= 1
    changed[2][-1] ^= 1
    changed[3][:16] = np.roll(values[:16], 8)
    assert len({*map(checksum, changed)}) == 4
    assert checksum(changed[0]) == checksum(values)


def test_a_refit_is_noticed_where_some_chains_were_summarised():
    result = azm.relabel(draws(), "k", coords={"chain": [0]})
    with pytest.raises(ValueError, match="were replaced"):
        azm.table(with_groups(result, posterior=draws(n_chains=3, seed=1)))


def test_another_order_of_dims_is_no_change(result):
    same = with_groups(result, posterior=draws().transpose("k", "draw", ...))
    assert azm.table(same, "mu").equals(azm.table(result, "mu"))


def test_a_changed_log_density_outdates_the_modes():
    x = xr.DataArray(np.random.default_rng(0).normal([[-6], [4]], 1, (2, 200)), dims=syn.SAMPLE)
    lp = -0.5 * (x - x.mean("draw")) ** 2
    fit = syn.container(posterior=xr.Dataset({"x": x}), sample_stats=xr.Dataset({"lp": lp}))
    changed = with_groups(azm.modes(fit, "x"), sample_stats=xr.Dataset({"lp": lp + (x > 0)}))
    with pytest.raises(ValueError, match="'sample_stats/lp' were replaced"):
        azm.table(changed, source="modes")


def test_a_roots_coordinates_give_way_to_a_selection_and_to_names():
    root = xr.Dataset(coords=draws().coords)
    fit = xr.DataTree.from_dict({"/": root, "posterior": draws()})
    out = azm.relabel(fit, "k", coords={"chain": [1]})
    assert out["posterior_aligned"]["chain"].values.tolist() == [1]
    named = azm.reorder(azm.relabel(fit, "k"), "k", names=["low", "high"])
    assert named["posterior_aligned"]["mu"].sel(k="high").min() > 1.7e9 + 10


def test_a_selection_of_chains_has_no_table_of_the_old_partition():
    z = np.repeat([[[0, 0, 1]], [[0, 1, 2]]], 9, axis=1)
    selected = azm.partition({"z": z}, "z").sel(chain=[1])
    with pytest.raises(ValueError, match="Run partition again"):
        azm.table(selected)
    assert len(azm.table(azm.partition(selected, "z"))) == 3


@pytest.mark.parametrize("where", [{"chain": 1}, {"chain": [1, 0]}, {"draw": slice(15, None)}])
def test_an_alignment_holds_for_a_selection_until_that_is_changed(result, where):
    selected = result.sel(**where)
    assert azm.table(selected, "mu").max(axis=None) > 1.7e9
    doubled = syn.group(selected, "posterior") * 2
    with pytest.raises(ValueError, match="were replaced"):
        azm.table(with_groups(selected, posterior=doubled))
