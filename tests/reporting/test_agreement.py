"""For every role, all the readers of one result say the same."""

import re

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import arviz_multimodal as azm
from arviz_multimodal.reporting import diagnosis, subsets
from arviz_multimodal.reporting.page import rendering
from tests import synthetic as syn

pytestmark = pytest.mark.filterwarnings("ignore::arviz_multimodal.MultimodalWarning")

SHAPE = (4, 150)
CENTRE = np.array([[3.0, 0.2], [2.5, -0.3], [0.3, 2.0], [-0.2, 1.6], [1.0, 0.8]])


def swapped(x, rng):
    return np.where(rng.random((*SHAPE, 1, 1)) < 0.5, x, x[..., ::-1])


def turned(x, rng):
    return x @ np.linalg.qr(rng.normal(size=(*SHAPE, 2, 2)))[0]


# The role of x(item, k), a random element of its symmetry for each draw, and its plot.
ROLES = {
    "none": ([], lambda x, rng: x, azm.plot_loadings),
    "components": ([azm.Components("k")], swapped, azm.plot_loadings),
    "signs": (
        [azm.Loadings("x", "k", symmetry="sign")],
        lambda x, rng: x * rng.choice([-1, 1], (*SHAPE, 1, 2)),
        azm.plot_loadings,
    ),
    "rotation": ([azm.Loadings("x", "k", symmetry="rotation")], turned, azm.plot_loadings),
    "positions": (
        [azm.Positions("x", "item", "k")],
        lambda x, rng: turned(x, rng) + rng.normal(size=(*SHAPE, 1, 2)),
        azm.plot_positions,
    ),
    "periodic": ([azm.Periodic("x", period=24)], lambda x, rng: x % 24, azm.plot_loadings),
    "factorization": (
        [azm.Factorization(["x", "y"], "k", symmetry="scale")],
        swapped,
        azm.plot_loadings,
    ),
    "allocation": ([azm.Allocation("x")], None, azm.plot_membership),
}
# The number of modes, and whether the result can be reported.
CASES = {"one": (1, True), "crossing": (2, True), "stuck": (2, False), "slow": (1, False)}


def fit_of(role, case, rng):
    far = np.zeros(SHAPE, bool)
    far[-1] = case in ("crossing", "stuck")
    far = rng.permutation(far.ravel()).reshape(SHAPE) if case == "crossing" else far
    if role == "allocation":
        z = np.where(far[..., None], np.arange(30) // 15, np.arange(30) % 3)
        noise = np.where((np.arange(4) == 0) & (case == "slow"), 0.25, 0.03)[:, None, None]
        z = np.where(rng.random(z.shape) < noise, rng.integers(3, size=z.shape), z)
        return xr.Dataset(
            {"x": ((*syn.SAMPLE, "item"), (z + rng.integers(3, size=(*SHAPE, 1))) % 3)}
        )
    x = CENTRE + 0.05 * rng.normal(size=(*SHAPE, *CENTRE.shape))
    x[..., 4, 0] += 1.5 * far
    x[0, :, 0, 0] += 0.08 * (case == "slow")
    both = ROLES[role][1](
        np.concatenate([x, CENTRE[:3] + 0.05 * rng.normal(size=(*SHAPE, 3, 2))], 2), rng
    )
    fit = {"x": ((*syn.SAMPLE, "item", "k"), both[:, :, :5])}
    if role == "factorization":
        fit["y"] = ((*syn.SAMPLE, "word", "k"), both[:, :, 5:])
    return xr.Dataset(fit)


def no_search(*arguments, **options):
    raise AssertionError("A reader searched for modes.")


def titles(axes):
    figure = np.ravel(axes)[0].figure
    return "\n".join([figure.get_suptitle(), *(ax.get_title() for ax in figure.axes)])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("role", ROLES)
def test_all_readers_agree(role, case, monkeypatch):
    (roles, _, plot), (n_modes, reportable) = ROLES[role], CASES[case]
    fit = fit_of(role, case, np.random.default_rng(0))
    out = azm.summarize(fit, *roles) if roles else azm.modes(fit, "x")
    for module in (diagnosis, subsets):
        monkeypatch.setattr(module, "find_modes", no_search)
    monkeypatch.setattr(rendering, "figures_for", lambda *arguments: [])
    rows, table, page = azm.diagnose(out), azm.table(out), azm.report(out)
    axes = plot(out, "x")

    assert out["modes"].sizes["mode"] == len(azm.table(out, source="modes")) == n_modes
    said = " ".join([*rows["note"], table.attrs["caption"], page.verdict])
    assert {*re.findall(r"(\d+) modes?\b", said)} == {str(n_modes)}
    assert (rows.loc["x", "verdict"] == "multimodal") == (n_modes > 1)
    assert "several modes" not in page.verdict

    assert rows.attrs["reportable"] is table.attrs["reportable"] is reportable
    assert (rows["verdict"] == "unconverged").any() == (case == "slow")
    for text in (table.attrs["caption"], page.verdict):
        assert text.startswith(f"Do not report this yet: {rows.attrs['reason']}") != reportable
    assert reportable or not re.search("ready to use|on its own,|separately", page.verdict)
    for drawn in (axes, azm.plot_modes(out, axes=plt.subplots(2)[1])):
        assert ("Do not report" in titles(drawn)) != reportable

    if role == "allocation":
        assert list(table["size"]) == [10] * 3
        assert n_modes == 1 or list(azm.table(out, mode=1)["size"]) == [15] * 2
        return
    draws = out["posterior_aligned" if roles else "posterior"]["x"].values
    expected = draws[out["modes"]["label"].values == 0].mean(axis=0)
    means = azm.table(out, "x").xs("mean", axis=1, level=1).to_numpy()
    assert_allclose(means[:5, :2], expected, atol=1e-4)
    drawn = axes.collections[0].get_offsets() if role == "positions" else axes.images[0].get_array()
    assert_allclose(drawn, expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["eti", "hdi"])
def test_every_interval_is_arviz_own(kind):
    if "stats.ci_kind" not in az.rcParams and kind == "hdi":
        pytest.skip("ArviZ 0.23 has no such setting.")
    fit = fit_of("signs", "crossing", np.random.default_rng(1))
    out = azm.summarize(fit, *ROLES["signs"][0])
    draws = syn.aligned(out)["x"].values[out["modes"]["label"].values == 0]
    settings = {"stats.ci_prob": 0.7} | ({"stats.ci_kind": kind} if kind == "hdi" else {})
    with az.rc_context(settings):
        table, summary = azm.table(out), azm.summarize_loadings(out, "x")
        lines = azm.plot_loadings(out, kind="forest")[0].collections[0].get_segments()
        raw, intervals = azm.table(out, source="representative"), azm.mode_intervals(out, "x")
    expected = [
        az.hdi(each, 0.7) if kind == "hdi" else np.quantile(each, [0.15, 0.85])
        for each in draws[..., 0].T
    ]
    assert {"eti": "70% equal-tailed", "hdi": "70% highest-density"}[kind] in table.attrs["caption"]
    assert_allclose(table[0].iloc[:5][["lower", "upper"]], expected)
    assert_allclose(summary["x_interval"].sel(k=0), expected)
    assert_allclose(np.array(lines)[..., 0], expected)
    for column, name in [("draw", "representative"), ("lower", "lower"), ("upper", "upper")]:
        assert_allclose(raw[0][column].iloc[:5], intervals[name][:, 0])
