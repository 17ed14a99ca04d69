"""What is too large is refused at once, and what is written harms nothing else."""

import stat
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.reporting.page import rendering
from tests import synthetic as syn

RNG = np.random.default_rng(0)


@pytest.fixture
def result(monkeypatch):
    monkeypatch.setattr(rendering, "figures_for", lambda *arguments: [])
    return azm.modes({"x": RNG.normal([[0], [9]], 1, (2, 100))})


@pytest.mark.parametrize(
    ("role", "most"),
    [
        (azm.Components("k"), "1,000"),
        (azm.Loadings("x", "k", symmetry="signed_permutation"), "1,000"),
        (azm.Loadings("x", "k", symmetry="sign"), "1,000"),
        (azm.Loadings("x", "k", symmetry="rotation"), "200"),
        (azm.Positions("x", "i", "k"), "200"),
        (azm.Factorization(["x", "y"], "k", symmetry="scale"), "1,000"),
    ],
    ids=repr,
)
def test_an_axis_of_items_is_refused(role, most):
    x, y = RNG.random((2, 2, 5, 3, 30_000))
    draws = xr.Dataset({"x": ((*syn.SAMPLE, "i", "k"), x), "y": ((*syn.SAMPLE, "j", "k"), y)})
    with pytest.raises(ValueError, match=f"30,000 entries, and at most {most} can"):
        azm.summarize(draws, role)


def test_a_report_replaces_only_a_page_and_keeps_it_private(result, tmp_path, monkeypatch):
    result.to_netcdf(fit := tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="would replace"):
        azm.report(result, fit)
    (page := tmp_path / "page.html").write_text("old")
    page.chmod(0o600)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert azm.report(result, "~/page.html") == page.read_text(encoding="utf-8")
    assert stat.S_IMODE(page.stat().st_mode) == 0o600


def test_reports_on_threads_leave_the_warning_filters_alone(result):
    page, before = azm.report(result), list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        assert {*pool.map(azm.report, [result] * 6)} == {page}
    assert warnings.filters == before


def test_names_are_no_formulas_and_need_no_unicode():
    names = ["=SUM(A1)", "-1", "@ϕ ≥ 2"]
    mu = xr.DataArray(RNG.normal([0, 5, 9], 0.1, (2, 50, 3)), {"k": names}, (*syn.SAMPLE, "k"))
    table = azm.table(azm.relabel(mu, "k"))
    heads = [line.split(",")[0] for line in table.to_csv().splitlines()[-3:]]
    assert heads == ["'=SUM(A1)", "-1", "'@ϕ ≥ 2"]
    assert table.to_latex().isascii()


def test_items_may_have_a_time_zone():
    days = pd.date_range("2020", periods=3, tz="Europe/Paris")
    z = xr.DataArray([[[0, 0, 1]]], {"obs": days}, (*syn.SAMPLE, "obs"))
    assert azm.similarity(z)["similarity"]["x"].get_index("obs_bis").equals(days)


def test_the_methods_say_that_items_were_scaled_down(result):
    loadings = RNG.normal(np.tile(np.eye(2), (3, 1)), 0.05, (2, 50, 6, 2))
    for factor in (1, 100):
        draws = {"W": loadings * np.r_[factor, np.ones(5)][:, None]}
        out = azm.align_loadings(draws, "W", "W_dim_1", symmetry="rotation")
        assert ("the loadings of 1 item of" in azm.report(out).methods) == (factor > 1)


def test_more_modes_than_are_sought_have_no_mass():
    x = RNG.normal(RNG.integers(0, 80, (2, 3000)) * 20.0, 1)
    with pytest.warns(azm.MultimodalWarning, match="stopped at 64"):
        out = azm.modes({"x": x})
    assert out["modes"]["mass"].isnull().sum() == 64
    assert not azm.diagnose(out).attrs["reportable"]


def test_a_derived_nan_costs_no_other_variable_its_modes():
    x, derived = RNG.normal([[0], [9]], 1, (2, 2, 100))
    derived[0, 18] = np.nan
    with pytest.warns(azm.MultimodalWarning, match="not sought in 'derived'"):
        out = azm.modes({"x": x, "derived": derived})
    assert out["modes"].sizes["mode"] == 2


@pytest.mark.parametrize("names", [["mu", "w", "z"], ["mu", "z"]])
def test_a_frozen_chain_is_no_mode_beside_an_allocation(names):
    draws = syn.mixture(chains=4, draws=100)[0][names]
    draws = draws.where(draws.chain != 3, draws.isel(draw=0, drop=True))
    with pytest.warns(azm.MultimodalWarning, match="frozen"):
        found = azm.modes(draws, azm.Components("k", allocation="z"))["modes"]
    assert found.sizes["mode"] == 1
    assert found["frozen_share"].values.tolist() == [0, 0, 0, 1]


def test_one_heavy_draw_is_not_ready(result):
    with pytest.warns(azm.MultimodalWarning, match="effective size is only 1.0"):
        out = azm.modes({"x": RNG.normal(size=(1, 400)), "logwt": 20 * np.arange(400.0)[None]})
    assert azm.report(out).verdict.startswith("Do not report this yet: the weighted draws")


@pytest.mark.parametrize("derived", [False, True])
def test_a_model_that_weighs_the_modes_otherwise_than_lp_is_refused(derived):
    def density(x, share):
        return np.logaddexp(np.log(share) - (x + 6) ** 2 / 2, np.log(1 - share) - (x - 6) ** 2 / 2)

    x = xr.DataArray(RNG.normal([[-6], [6]], 1, (2, 100)), dims=syn.SAMPLE)
    posterior = xr.Dataset({"x": x} | ({"square": x**2} if derived else {}))
    fit = syn.container(posterior=posterior, sample_stats=xr.Dataset({"lp": density(x, 0.8)}))
    with pytest.raises(ValueError, match="does not match the draws"):
        azm.modes(fit, model=azm.Model(log_density=lambda point: density(point["x"], 0.1)))
