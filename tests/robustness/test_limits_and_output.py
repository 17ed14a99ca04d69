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
