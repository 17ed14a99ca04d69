"""Mass, orientations and the report against closed forms. Their own test files are `thorough`."""

import re

import numpy as np
import pytest
from scipy import special, stats

import arviz_multimodal as azm
from arviz_multimodal.reporting.page import rendering

pytestmark = pytest.mark.filterwarnings("ignore::arviz_multimodal.MultimodalWarning")


@pytest.fixture(scope="module")
def two_modes():
    """Three chains of four are stuck in the lighter mode, which is also the higher."""
    heavy, light = stats.norm(-10, 1), stats.norm(10, 0.1)
    rng = np.random.default_rng(0)
    fit = {"x": np.r_[light.rvs((3, 1000), rng), heavy.rvs((1, 1000), rng)]}

    def log_density(x):
        return np.logaddexp(np.log(0.7) + heavy.logpdf(x["x"]), np.log(0.3) + light.logpdf(x["x"]))

    return azm.summarize(fit, model=azm.Model(log_density=log_density))


def test_mass_is_neither_the_share_of_chains_nor_the_height(two_modes):
    np.testing.assert_allclose(two_modes["modes"]["mass"], [0.7, 0.3], atol=0.01)
    np.testing.assert_allclose(two_modes["modes"]["share"], [0.25, 0.75], atol=0.01)


def test_the_report_gives_the_heaviest_modes_mass_mean_and_interval(two_modes, monkeypatch):
    monkeypatch.setattr(rendering, "figures_for", lambda *arguments: [])  # they are slow
    page = azm.report(two_modes, prob=0.9)
    masses = re.search(r"masses ([\d.]+).*? and ([\d.]*\d)", page.verdict).groups()
    np.testing.assert_allclose(np.array(masses, float), [0.7, 0.3], atol=0.011)
    text = re.sub("<.*?>", "", page).replace("−", "-")
    first = re.search(r"(-?[\d.]+)\s*\[(-?[\d.]+), (-?[\d.]+)\]", text).groups()
    expected = stats.norm(-10).ppf([0.5, 0.05, 0.95])
    np.testing.assert_allclose(np.array(first, float), expected, atol=0.2)


def test_a_sign_that_no_chain_visited_gets_its_mass():
    """The likelihood has a peak at each of ±2, and a prior of N(0.25, 1) leans to the positive."""
    model = azm.Model(
        log_prior=lambda x: stats.norm.logpdf(x["a"][:, 0], 0.25),
        log_likelihood=lambda x: stats.norm.logpdf(abs(x["a"][:, 0]), 2, 0.1),
    )
    variance = 1 / (1 + 0.1**-2)
    negative, positive = variance * (0.25 + np.array([-2, 2]) / 0.1**2)
    fit = {"a": np.random.default_rng(0).normal(negative, variance**0.5, (2, 500, 1))}
    out = azm.summarize(fit, azm.Loadings("a", None, symmetry="sign"), model=model)
    mass = special.softmax(stats.norm.logpdf([2, -2], 0.25, np.hypot(1, 0.1)))
    np.testing.assert_allclose(out["orientations"]["mass"], mass, atol=0.002)
    np.testing.assert_array_equal(out["orientations"]["share"], [0, 1])
    assert float(out["posterior_aligned"]["a"].mean()) == pytest.approx(positive, abs=0.02)
