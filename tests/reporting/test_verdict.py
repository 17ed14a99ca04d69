"""What decides whether a result can be reported, and which draws its tables describe."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import arviz_multimodal as azm
from arviz_multimodal.data._convergence import rhat
from arviz_multimodal.reporting._intervals import describe
from arviz_multimodal.reporting.page import rendering
from tests import synthetic as syn

pytestmark = pytest.mark.filterwarnings("ignore::arviz_multimodal.MultimodalWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(rendering, "figures_for", lambda *arguments: [])


def with_facts(result, attrs=(), **variables):
    """The result, as if the modes had been weighed in this way."""
    modes = syn.group(result, "modes").assign(variables)
    modes["mass"].attrs = syn.group(result, "modes")["mass"].attrs | dict(attrs)
    groups = {name: syn.group(result, name) for name in syn.groups(result)}
    return syn.container(**groups | {"modes": modes})


@pytest.mark.parametrize("n_draws", [4, 51, 300])
def test_r_hat_is_arviz_own(rng, n_draws):
    x = rng.standard_cauchy((3, n_draws, 4)) + rng.normal(size=(3, 1, 4))
    x[..., 1], x[0, :, 2] = np.round(x[..., 1]), 5 * x[0, :, 2]
    found = rhat(x.reshape(-1, 4), np.repeat(range(3), n_draws))
    assert_allclose(found, [float(az.rhat(x[..., entry])) for entry in range(4)])


def test_r_hat_of_chains_that_differ_in_length(rng):
    chain = np.repeat(range(4), [900, 300, 20, 2])
    x = rng.normal(size=(len(chain), 3))
    x[chain == 1, 1] += 1.5
    x[:, 2] = 0.1
    agreeing, apart, constant = rhat(x, chain)
    assert agreeing < 1.01 < 1.15 < apart
    assert np.isnan(constant)


@pytest.mark.parametrize(("correlation", "is_reportable"), [(0.5, True), (0.98, False)])
def test_a_chain_alone_in_a_mode_needs_more_than_halves_that_agree(rng, correlation, is_reportable):
    half = lfilter([1], [1, -correlation], rng.normal(size=500))
    alone = np.r_[half, half[::-1]] / half.std()
    slow = np.stack([alone + 30, *rng.normal(size=(3, 1000))])
    fit = {"x": np.stack([rng.normal(size=(4, 1000)), slow], axis=-1)}

    def log_density(point):
        quick, slow = point["x"].T
        return np.logaddexp(-((slow - 30) ** 2) / 2, -3 - slow**2 / 2) - quick**2 / 2

    out = azm.modes(fit, model=azm.Model(log_density=log_density))
    assert (out["modes"]["label"][0] == 0).all()
    found = azm.diagnose(out)
    assert found.attrs["reportable"] is azm.table(out, "x").attrs["reportable"] is is_reportable
    assert found.loc["x", "verdict"] == ("multimodal" if is_reportable else "unconverged")
    if not is_reportable:
        assert f"(ESS {float(az.ess(alone[None], method='mean')):.0f})" in found.attrs["reason"]


def test_a_highest_density_interval_passes_over_absent_draws(rng):
    x = rng.gamma(2, size=(200, 3))
    x[50:, 1], x[:, 2] = np.nan, np.nan
    found = describe(x, 0.8, "hdi")[2:].T
    assert_allclose(found[:2], [az.hdi(x[:, 0], 0.8), az.hdi(x[:50, 1], 0.8)])
    assert np.isnan(found[2]).all()


@pytest.fixture
def stuck(rng):
    """Three chains around 2, and one around 22 that has not converged."""
    x = rng.normal(2, 1, (4, 300))
    x[3] += 20 + 1.5 * (np.arange(300) >= 150)
    return azm.modes({"x": x}, "x", n_modes=2)


def test_all_modes_are_pooled_by_mass_and_not_by_share(stuck):
    with pytest.raises(ValueError, match="cannot be pooled without their masses"):
        azm.table(stuck, mode="all")
    out = with_facts(stuck, {"heaviest_known": 1}, mass=("mode", [0.6, 0.4]))
    means = [azm.table(out, mode=mode)["mean"].item() for mode in (0, 1, "all")]
    assert means[2] == pytest.approx(0.6 * means[0] + 0.4 * means[1], abs=0.05)
    assert "which has a mass of 0.600" in azm.table(out).attrs["caption"]
    verdicts = [azm.table(out, mode=mode).attrs["reportable"] for mode in (None, 1, "all")]
    assert verdicts == [True, False, False]


@pytest.mark.parametrize("mass", [0, 1e-20])  # bounded, and weighed
def test_a_negligible_mode_is_named_and_not_reported(stuck, recwarn, mass):
    facts = {"mass": [1.0, mass], "mass_error": [0, 1e-20], "negligible": [False, not mass]}
    out = with_facts(stuck, {"heaviest_known": 1}, **{n: ("mode", x) for n, x in facts.items()})
    recwarn.clear()
    assert azm.table(out).attrs["reportable"]
    assert not recwarn.list
    assert_allclose(azm.table(out, mode="all"), azm.table(out), atol=0.04 * bool(mass))  # resampled
    assert "negligible" in azm.table(out, mode=1).attrs["reason"]
    page = azm.report(out)
    assert "mode 1 (chains: 3) has a negligible mass. Report mode 0." in page.verdict
    assert "on its own" not in page.verdict
    assert "mode=1" not in page


def test_means_follow_the_weights_and_r_hat_the_draws_that_have_some(rng):
    a = rng.normal([2, 1], 0.1, (4, 300, 2))
    a[3, :, 0] += 0.2
    out = azm.summarize({"a": a}, azm.Loadings("a", None, symmetry="sign"))
    assert not azm.diagnose(out).attrs["reportable"]

    def weighted(weight):
        facts = {"weight": (syn.SAMPLE, weight / weight.sum()), "orientation_mass": ("mode", [0.7])}
        return with_facts(out, **facts)

    weight = np.exp(5 * a[..., 1]) * (np.arange(4) < 3)[:, None]
    found = azm.table(weighted(weight))
    assert found.attrs["reportable"]
    assert "heaviest orientation, which has a mass of 0.700" in found.attrs["caption"]
    assert_allclose(found["mean"], np.average(a, (0, 1), weight), atol=0.005)
    assert "worth only" in azm.diagnose(weighted(weight**10)).attrs["reason"]


def test_a_few_heavy_draws_are_not_reportable(rng):
    x = rng.normal(size=(4, 500))
    for slope, reportable in [(0.5, True), (5, False)]:
        out = azm.modes(azm.resample({"x": x}, log_weights=slope * x), n_modes=1)
        assert azm.table(out).attrs["reportable"] is reportable


def test_raw_draws_are_judged_where_they_are_the_default_table(rng):
    a = rng.normal([2, 1], 0.1, (4, 300, 2)) * np.array([1, 1, 1, -1])[:, None, None]
    a[0, :, 0] += 0.15
    out = azm.representative({"a": a}, azm.Loadings("a", None, symmetry="sign"))
    found = azm.table(out)
    assert (found.attrs["source"], found.attrs["reportable"]) == ("representative", False)
    assert "ready to use" not in azm.report(out).verdict


def test_a_partition_is_reportable_though_its_parameters_switch():
    out = azm.partition(azm.load_example("galaxies"), "z")
    assert azm.table(out).attrs["reportable"]
    assert not azm.table(out, "mu").attrs["reportable"]
    assert "Do not report ‘mu’" in azm.report(out).verdict


def test_each_mode_has_its_own_clusters(rng):
    merged = rng.random((4, 150, 1)) < 0.3
    z = np.where(merged, np.arange(36) >= 12, np.arange(36) // 12) * 1
    mu = np.where(merged, [0, 15, np.nan, np.nan], [0, 10, 20, np.nan])
    mu = np.where(np.isnan(mu), rng.normal(50, 5, mu.shape), rng.normal(mu, 0.1))
    fit = xr.Dataset({"mu": ((*syn.SAMPLE, "k"), mu), "z": ((*syn.SAMPLE, "obs"), z)})
    out = azm.summarize(syn.switched(fit), azm.Components("k", allocation="z"))
    for mode, sizes, means in [(0, [12, 12, 12], [0, 10, 20]), (1, [24, 12], [15, 0])]:
        found = azm.table(out, mode=mode)
        assert list(found["size"]) == sizes
        assert_allclose(found[["certainty", "intact"]], 1)
        assert_allclose(found["mu", "mean"], means, atol=0.03)
        (ax,) = azm.plot_components(out, "mu", mode=mode)
        assert_allclose(ax.collections[1].get_offsets()[:, 0], found["mu", "mean"])
        (ax,) = azm.plot_membership(out, mode=mode)
        assert len(ax.get_legend().get_texts()) == len(sizes)
    with pytest.raises(ValueError, match="clusters of its own"):
        azm.table(out, mode="all")


@pytest.mark.parametrize(("lower_by", "is_named"), [(0, True), (1, False)])
def test_the_caption_names_a_mode_that_may_be_a_copy_of_the_first(lower_by, is_named):
    def log_likelihood(x):
        return np.logaddexp(-50 * (x["x"] - 1) ** 2, -50 * (x["x"] - 4) ** 2 - lower_by)

    draws = {"x": np.random.default_rng(0).normal([[1], [1], [4], [4]], 0.1, (4, 300))}
    model = azm.Model(log_prior=lambda x: 0 * x["x"], log_likelihood=log_likelihood)
    table = azm.table(azm.summarize(draws, model=model), mode=0)
    assert ("Mode 1 matches mode 0" in table.attrs["caption"]) == is_named
