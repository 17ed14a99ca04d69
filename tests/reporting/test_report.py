"""The page says what is so, cites what ran, and keeps to itself."""

import re
from html.parser import HTMLParser
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal import registry
from arviz_multimodal.reporting.page import exhibits, methods, rendering
from arviz_multimodal.reporting.page.references import REFERENCES
from arviz_multimodal.reporting.wording import estimate
from tests import synthetic as syn

figures_for = rendering.figures_for


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """They take most of the time, so the tests that need them ask."""
    monkeypatch.setattr(rendering, "figures_for", lambda *arguments: [])


@pytest.fixture
def figures(monkeypatch, no_figures):
    monkeypatch.setattr(rendering, "figures_for", figures_for)
    monkeypatch.setattr(rendering, "DPI", 20)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())


# What a page must say, and what it must not.
EXPECTED = {
    "mixture": (["permutation along ‘k’", "4 clusters", "Iliopoulos 2010"], ["Stephens"]),
    "clusters": (["their own parameters, not the components"], ["Malsiner"]),
    "partition": (["only say which items are together", "Dahl et al. 2022"], ["aligned draws"]),
    "factors": (["which is varimax", "Kaiser 1958", "variance explained"], ["Jennrich"]),
    "oblique": (["correlations of the factors", "Hendrickson"], ["Kaiser 1958"]),
    "untested": (["assumed, not tested", "azm.Loadings('Lambda', 'factor'"], ["Pareto"]),
    "informed": (
        ["not equally probable", "where no chain went", "prior differs", "azm.reweight(result"],
        ["means and intervals of the aligned"],
    ),
    "reweighted": (["‘Lambda’, reweighted", "in the heaviest orientation"], ["azm.reweight("]),
    "plain": (["which of the 3 modes is heaviest", "in one draw as sampled"], ["not looked for"]),
    "crossing": (["2 modes, with masses 0.75", "share of the draws"], ["unknown", "Metodiev"]),
    "stuck": (
        ["unknown which of the 2 modes is heaviest", "where the chains started", "in mode 1"],
        ["a mass of", "on its own"],
    ),
    "positions": (["Gower 1975", "‘centre’", "axes and origin"], []),
    "angles": (["circular means"], ["erased"]),
    "shares": (["components of ‘mu’, ‘theta’"], []),
    "analysers": (["separately for each entry of ‘k’", "variance explained"], []),
    "own": (["Reversal along ‘place’", "role Centred", "Table 2. ‘height’"], ["Papastamoulis"]),
}


@pytest.mark.parametrize("kind", EXPECTED)
def test_the_page_says_what_is_so(results, kind):
    out, (present, absent) = results(kind), EXPECTED[kind]
    texts = Parsed(azm.report(out)).texts
    text = " ".join(texts)
    assert [words for words in present if words not in text] == []
    assert [words for words in [*absent, "could not be made", " nan"] if words in text] == []
    for call in (each for each in texts if each.startswith("azm.table(")):
        assert len(eval(call, {"azm": azm, "result": out}))


def test_the_advice_runs_as_written(results):
    from tests.reporting.conftest import informed

    fit, case = informed()
    scope = {"azm": azm, "fit": fit, "model": case.model, "result": results("untested")}
    with pytest.warns(azm.MultimodalWarning, match="never visited"):
        for _ in range(2):
            exec(re.search(r"result = .*", azm.report(scope["result"]).verdict)[0], scope)
    assert "posterior_reweighted" in syn.groups(scope["result"])


def test_stacked_variables_are_named_and_can_be_tested_by_the_model():
    mu = syn.switched(syn.mixture()[0])["mu"].values
    parts = {f"mu{k}": mu[:, :, k] for k in range(4)}
    fit = azm.stack_components(parts, {"mu": list(parts)})
    verdict = azm.report(azm.relabel(fit, "component")).verdict
    assert "‘mu3’ were joined as ‘mu’" in verdict
    assert "model=model" in verdict


def test_the_reported_draws_orientation_is_always_listed(results, monkeypatch):
    monkeypatch.setattr(exhibits, "MOST_ORIENTATIONS", 1)
    out = results("informed")
    own = out["representative"].attrs["orientation"]
    found = azm.report(out)
    assert own > 0
    assert "and that of the reported draw" in found
    assert f'<th scope="row">{own}</th>' in found


def test_the_pages_numbers_are_the_tables(results):
    texts = Parsed(azm.report(results("factors"), prob=0.5)).texts
    shown = [t for t in texts[texts.index("x0") + 1 : texts.index("x1")] if t]
    numbers = re.findall(r"-?[\d.]+", " ".join(shown).replace("−", "-"))
    expected = azm.table(results("factors"), prob=0.5).loc["x0"]
    np.testing.assert_allclose(np.array(numbers, float), expected, atol=0.005)


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ((-0.001, -0.2, 0.2), "0.00 [−0.20, 0.20]"),
        ((1000.0012, 1000.0005, 1000.0021), "1000.0012 [1000.0005, 1000.0021]"),
        ((2.1e-12, 1e-12, 3e-12), "2.1e-12 [1.0e-12, 3.0e-12]"),
        ((22.8, 22, 24), "22.8 [22, 24]"),
        ((1.0, -np.inf, np.inf), "1.000 [−inf, inf]"),
        ((1.0, 1 - 2e-16, 1.0), "1 "),
        ((0.02, 0.0, 0.0), "0.020 [0.000, 0.000]"),
    ],
)
def test_rounding_never_hides_an_interval(values, text):
    assert " ".join(estimate(*values)) == text


def test_chains_that_disagree_stop_the_reader():
    x = np.random.default_rng(0).normal(size=(4, 200)) + np.array([[0], [0], [0], [1.5]])
    stats = xr.Dataset({"diverging": (syn.SAMPLE, np.arange(800).reshape(4, 200) < 3)})
    fit = syn.container(posterior=xr.Dataset({"x": (syn.SAMPLE, x)}), sample_stats=stats)
    verdict = azm.report(azm.modes(fit)).verdict
    assert verdict.startswith("Do not report this yet: the draws of ‘x’")
    assert "3 divergences" in verdict


def test_an_angle_that_wraps_needs_a_role_and_not_more_draws():
    angle = np.random.default_rng(0).vonmises(0.1, 12, (2, 200)) % (2 * np.pi)
    verdict = azm.report(azm.modes({"omega": angle})).verdict
    assert "Mend the role for ‘omega’" in verdict
    assert "Sample for longer" not in verdict


def test_a_table_that_pools_modes_is_not_recommended():
    mu = np.random.default_rng(0).normal([0, 10], 0.1, (4, 200, 2))
    mu[:, ::2] += [0, 10]  # chains that cross agree, so aligning looks for no modes
    verdict = azm.report(azm.relabel({"mu": mu}, "mu_dim_0")).verdict
    assert "Not Table 1 as it stands" in verdict
    assert "azm.modes(result, azm.Components('mu_dim_0'))" in verdict


def test_other_names_for_the_sample_dims_change_no_verdict():
    draws = syn.switched(syn.mixture()[0])[["mu"]]
    renamed = azm.relabel(draws.rename(chain="c", draw="d"), "k", sample_dims=["c", "d"])
    assert azm.report(renamed).verdict == azm.report(azm.relabel(draws, "k")).verdict


def test_a_selection_is_not_passed_off_as_summarised(results):
    verdict = azm.report(results("stuck").sel(chain=[0, 1])).verdict
    assert verdict.startswith("Do not report this yet: the draws were selected")


def test_earlier_warnings_and_assumptions_reach_a_reloaded_page(tmp_path):
    alike = np.random.default_rng(0).normal(size=(2, 50, 2))
    with pytest.warns(azm.MultimodalWarning, match="doubtful"):
        azm.relabel({"mu": alike}, "mu_dim_0").to_netcdf(tmp_path / "out.nc")
    verdict = azm.report(az.from_netcdf(tmp_path / "out.nc")).verdict
    assert "The match is doubtful" in verdict
    assert "Not the components that the warning below calls doubtful" in verdict
    assumed = azm.summarize(syn.switched(syn.mixture()[0])[["mu"]])
    assert "No role was given, so that symmetry was suggested" in azm.report(assumed).verdict


def test_every_built_in_step_has_its_sentence_and_every_citation_its_reference():
    ours = {
        name
        for table in registry._REGISTRY.values()
        for name, function in table.items()
        if function.__module__.startswith("arviz_multimodal")
    }
    assert ours <= {*methods.SENTENCES}
    tables = (methods.RELABELLING, methods.MATCHING, methods.ROTATIONS, methods.LOSSES)
    texts = [t for table in (*tables, methods.SEARCHES, methods.WEIGHING) for t in table.values()]
    years = re.compile(r"\b(?:19|20)\d\d\b")
    for text in texts:
        assert len(years.findall(text)) == sum(citation in text for citation in REFERENCES), text
    assert all(f"({citation[-4:]})" in full for citation, full in REFERENCES.items())


def test_names_stay_text_and_the_page_keeps_to_itself(results, figures, tmp_path):
    from tests.reporting.conftest import ODD

    own = plt.figure()
    found = azm.report(results("odd"), tmp_path / "page.html")
    assert plt.get_fignums() == [own.number]
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == found
    parsed = Parsed(found)
    assert {*ODD, "<i>σ"} <= {*parsed.texts}
    assert parsed.tags.isdisjoint({"script", "i", "link", "a", "iframe"})
    sources = [value for name, value in parsed.attributes if name in ("src", "href")]
    assert len(sources) > 2
    assert all(source.startswith("data:image/png;base64,") for source in sources)
    assert "could not be drawn" not in found
    fragment = found._repr_html_()
    assert Parsed(fragment).tags.isdisjoint({"html", "head", "body"})
    rules = re.findall(r"([^{}]+)\{", re.search("<style>(.*)</style>", fragment, re.S)[1])
    assert all(part.split()[0] == ".azm-report" for rule in rules for part in rule.split(","))
    assert repr(found) == found.verdict


def test_the_first_releases_file_gives_a_whole_page(figures):
    found = azm.report(az.from_netcdf(Path(__file__).parent.parent / "saved" / "format_1.nc"))
    assert "could not be" not in found
    assert all(words in found.methods for words in ("ECR", "varimax", "credible ball", "CHIPS"))


def test_a_large_result_is_cut_and_says_so(results, figures, monkeypatch):
    monkeypatch.setattr(exhibits, "MOST_ROWS", 5)
    monkeypatch.setattr(rendering, "FIGURE_BYTES", 100)
    monkeypatch.setattr(rendering, "MOST_FIGURES", 1)
    found = azm.report(results("factors"))
    texts = Parsed(found).texts
    assert "Only the first 5 of the 12" in found
    assert "img" not in Parsed(found).tags
    explained = azm.table(results("factors")).loc["variance explained", ("f0", "mean")]
    assert texts[texts.index("variance explained") + 1] == f"{explained:.2f}"


def test_a_bad_path_is_refused_before_the_work(results, tmp_path):
    with pytest.raises(ValueError, match="folder that exists"):
        azm.report(results("crossing"), tmp_path)
