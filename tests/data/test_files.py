"""Paths to fits and to tables, as samplers write them and as people save them."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.data.containers import read
from tests import synthetic as syn

VALUES = np.random.default_rng(0).normal([10, 20, 30], 1, (2, 20, 3))
NAMES = ["W[1,1]", "W[1,2]", "PM2.5"]
TABLE = pd.DataFrame(VALUES.reshape(40, 3), columns=NAMES).assign(chain=np.repeat([0, 1], 20))
CLEAN = TABLE.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()


def assert_same(found, wanted):
    """Some versions of pandas parse the last digit of a number inexactly."""
    xr.testing.assert_allclose(found, wanted, rtol=1e-13, atol=0)


def posterior(data):
    return read(data).groups["posterior"]


def saved(folder, text, name="draws.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def test_flat_names_keep_their_numbers():
    found = posterior(TABLE)
    np.testing.assert_array_equal(found["W"].sel(W_dim_0=1, W_dim_1=2), VALUES[..., 1])
    np.testing.assert_array_equal(found["PM2.5"], VALUES[..., 2])
    table = azm.table(azm.modes(TABLE, n_modes=1))
    assert table["mean"].round().tolist() == [10, 20, 30]
    assert [name.replace(" ", "") for name in table.index] == NAMES


AS_SAVED = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "spaces": TABLE.to_csv(index=False, sep=" ").replace(" ", "   "),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "pandas' index": TABLE.to_csv(),
    "R's row names": "\n".join([HEADER, *(f'"draw {i}",{row}' for i, row in enumerate(ROWS))]),
    "row numbers": TABLE.reset_index(names="X").to_csv(index=False),
    "bare commas in names": CLEAN.replace('"', ""),
    "comments": "\n".join(["# a, b", HEADER, "# 1, 2, 3, 4", *ROWS[:5], "", ",,,", *ROWS[5:]]),
    "a title": "Draws of model 3,,,\n\n" + CLEAN,
    "a commented header": "# " + CLEAN,
    "an empty column": CLEAN.replace("\n", ",\n"),
    "capitals and spaces": CLEAN.replace(",chain", ", CHAIN "),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_people_save_it(tmp_path, form):
    assert_same(posterior(saved(tmp_path, AS_SAVED[form])), posterior(TABLE))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(ROWS[5], "#NUM!,1,2,0"), r"'W\[1,1\]' has text .* '#NUM!' in row 6"),
        (CLEAN + "1.5,2", "last row has 2 of 4"),
        (CLEAN + "1,2,3,4,5", "differ in length"),
        ("\n".join(ROWS), "no header"),
        (HEADER, "no row of numbers"),
        (CLEAN.replace("PM2.5", "chain"), "repeats the names"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
    ids=range(7),
)
def test_a_faulty_file_names_its_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        posterior(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.set_axis(list("abcd"), axis=1).to_csv(sep=";"), "';'"),
        ("\n".join([HEADER, "# Adaptation terminated", *ROWS]), "comment"),
    ],
    ids=range(2),
)
def test_a_misread_dataframe_names_its_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        posterior(pd.read_csv(saved(tmp_path, text)))


@pytest.mark.parametrize("dtype", [object, str, "Float64", "category"])
def test_numbers_are_read_whatever_their_type(dtype):
    xr.testing.assert_equal(posterior(TABLE.astype({"PM2.5": dtype})), posterior(TABLE))


def test_flat_names_are_joined_in_a_fit_unless_they_fill_no_array():
    scalars = xr.Dataset({name: (syn.SAMPLE, VALUES[..., i]) for i, name in enumerate(NAMES)})
    for data in (scalars, syn.container(posterior=scalars)):
        xr.testing.assert_equal(posterior(data), posterior(TABLE))
    assert len(posterior(scalars.rename({"PM2.5": "W[2,2]"}))) == 3


def test_several_files_or_tables_are_a_chain_each(tmp_path):
    tables = [rows.drop(columns="chain") for _, rows in TABLE.groupby("chain")]
    first = saved(tmp_path, tables[0].to_csv(index=False))
    second = saved(tmp_path, gzip.compress(tables[1].iloc[:, ::-1].to_csv().encode()), "2.csv.gz")
    wanted, fits = posterior(TABLE), [tmp_path / "0.nc", tmp_path / "1.nc"]
    for chain, path in enumerate(fits):
        syn.container(posterior=wanted.isel(chain=[chain])).to_netcdf(path)
    for data in (tables, [str(first), second], fits):
        assert_same(posterior(data), wanted)
    for data, cause in [
        ([first, first], "twice"),
        ([first, fits[0]], "tables and fits"),
        ([tables[0], tables[1][:9]], r"\[20, 9\] draws"),
        ([tables[0], tables[1].assign(x=0.5)], "do not both have 'x'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            posterior(data)


@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:.*Zarr format 3 specification")
@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_a_result_is_read_from_its_path(tmp_path, name):
    out = azm.modes(TABLE, n_modes=1)
    tree = out if isinstance(out, xr.DataTree) else out.to_datatree()
    (tree.to_zarr if "zarr" in name else tree.to_netcdf)(tmp_path / name)
    assert azm.table(tmp_path / name).sort_index().equals(azm.table(out).sort_index())
    assert azm.diagnose(tmp_path / name).sort_index().equals(azm.diagnose(out).sort_index())


@pytest.mark.parametrize(
    ("settings", "first"),
    [
        ("num_warmup = 5\n#  save_warmup = true\n#  thin = 2", 3),
        ("num_warmup = 5\n#  save_warmup = 0 (Default)", 0),
        ("method = variational", 1),
    ],
)
def test_stans_rows_that_are_no_draws_are_left_out(tmp_path, settings, first):
    rows = "".join(f"-1,{i}.5\n" for i in range(8))
    path = saved(tmp_path, f"# stan_version_major = 2\n#  {settings}\nlp__,x\n{rows}# Elapsed")
    assert posterior(path)["x"].values.tolist() == [[i + 0.5 for i in range(first, 8)]]


def test_a_headerless_chain_takes_its_names_from_paramnames(tmp_path):
    saved(tmp_path, "a\ta_1\nb*\tb\n", "run.paramnames")
    found = read(saved(tmp_path, " 2  7.5  0.1  0.2\n 1  7.1  0.1234567-100  0.4\n", "run_1.txt"))
    assert found.groups["sample_stats"]["weight"].values.tolist() == [[2, 1]]
    assert found.groups["posterior"]["a"].values.tolist() == [[0.1, 0.1234567e-100]]


def test_q_matrices_are_runs(tmp_path):
    runs = [np.random.default_rng(k).dirichlet(np.ones(k), 9) for k in (2, 3)]
    with zipfile.ZipFile(tmp_path / "runs.zip", "w") as archive:
        for k, run in enumerate(runs):
            archive.writestr(
                f"runs/{k}.Q", pd.DataFrame(run).to_csv(sep=" ", header=False, index=False)
            )
    wanted = azm.concat_runs(runs, "k")["posterior"]["x"]
    assert_same(posterior(tmp_path / "runs.zip")["x"], wanted)
    np.testing.assert_allclose(
        azm.concat_runs(tmp_path / "runs.zip", "k")["posterior"]["x"], wanted
    )
