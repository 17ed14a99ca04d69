"""Every number in a table against the draws that it claims to describe."""

import io

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.multimodality.informed import Informed, signs

PROB, ENDS = 0.8, [0.1, 0.9]


def flat(variable):
    return variable.values.reshape(-1, *variable.shape[2:])


def assert_describes(columns, draws):
    expected = np.stack([draws.mean(axis=0), *np.quantile(draws, ENDS, axis=0)], axis=-1)
    assert list(columns) == ["mean", "lower", "upper"]
    assert_allclose(columns, expected, atol=1e-9)


@pytest.mark.parametrize("labels", [["c3", "c2", "c1", "c0"], ["c0", "c1"], "c0"])
def test_a_selection_of_components_is_refused_and_not_given_the_others_sizes(results, labels):
    cut = results("mixture").sel(k=labels)
    for reader in (azm.table, azm.report, azm.plot_components, azm.plot_membership):
        with pytest.raises(ValueError, match="cut or put in another order along 'k'"):
            reader(cut)
    whole = azm.diagnose(results("mixture"))
    assert azm.diagnose(cut).loc["mu", "r_hat"] <= whole.loc["mu", "r_hat"]


def test_a_mixture_has_a_row_for_each_component(results):
    found, draws = azm.table(results("mixture"), prob=PROB), syn.aligned(results("mixture"))
    assert list(found.index) == ["c0", "c1", "c2", "c3"]
    assert found.attrs["source"] == "aligned"
    assert "80% equal-tailed intervals of the 80 aligned draws" in repr(found)
    assert_describes(found["mu"], flat(draws.mu))
    assert_describes(found["p[c2]"], flat(draws.p)[:, :, 2])
    assert_describes(found["size"], (flat(draws.z)[..., None] == np.arange(4)).sum(axis=1))


def test_a_cluster_has_its_size_and_its_own_parameters(results):
    out = results("clusters")
    found = azm.table(out, prob=PROB)
    assert found.attrs["source"] == "clusters"
    assert_array_equal(found["size"], out["partition"]["z_size"])
    assert_describes(found["mu"], flat(out["posterior_clusters"]["mu"]))


def test_a_cluster_names_its_component_as_the_components_table_does(results):
    found = azm.table(results("mixture"), "z")
    assert list(found["component"]) == [f"c{item % 4}" for item in found["exemplar"]]


def test_a_partition_alone_has_sizes_and_no_means(results):
    found = azm.table(results("partition"))
    assert_array_equal(found["size"], [12] * 4)
    assert_allclose(found["certainty"], 0.97, atol=0.03)
    with pytest.raises(ValueError, match="cluster labels, which have no mean"):
        azm.table(results("partition"), source="aligned")


@pytest.mark.filterwarnings("ignore:.*simultaneous region")
@pytest.mark.parametrize("kind", ["factors", "oblique"])
def test_loadings_agree_with_their_summary(results, kind):
    found = azm.table(results(kind), prob=PROB)
    items, summary = found.iloc[:-1], azm.summarize_loadings(results(kind), "W", prob=PROB)
    assert list(items.index) == [f"x{i}" for i in range(12)]
    assert_describes(items["f1"], flat(syn.aligned(results(kind)).W.sel(factor="f1")))
    assert_allclose(items["communality", "mean"], summary.W_communality)
    assert_allclose(items["communality"][["lower", "upper"]], summary.W_communality_interval)
    explained = found.loc["variance explained"].xs("mean", level=1)[summary.factor.values]
    assert_allclose(explained, summary.W_variance_explained)


@pytest.mark.parametrize("kind", ["plain", "informed"])
def test_the_unrotated_draw_is_raw_with_intervals_from_its_mode(results, kind):
    out = results(kind)
    found = azm.table(out, source="representative", prob=PROB)
    intervals = azm.mode_intervals(out, "Lambda", prob=PROB)
    assert azm.table(out).attrs["source"] == ("representative" if kind == "plain" else "aligned")
    items = found.iloc[:6][["A", "B"]]
    assert_array_equal(items.xs("draw", axis=1, level=1), out["representative"]["Lambda"])
    for end in ("lower", "upper"):
        assert_allclose(items.xs(end, axis=1, level=1), intervals[end])


def test_the_unrotated_draw_says_which_column_is_which(results):
    out = results("mixture")
    raw, aligned = azm.table(out, source="representative"), azm.table(out)
    assert list(raw["aligned as"]) != list(raw.index)
    assert_allclose(raw["mu", "draw"], aligned.loc[raw["aligned as"], ("mu", "mean")], atol=1.5)
    out = results("informed")
    agreement = (out["representative"]["Lambda"] * syn.aligned(out).Lambda[0, 0]).sum("item")
    caption = azm.table(out, source="representative").attrs["caption"]
    assert "That orientation is not the heaviest" in caption
    for name, sign in zip("AB", np.where(agreement < 0, "-", ""), strict=True):
        assert f"factor {name} here is {sign}{name} there" in caption


def test_orientations_and_reweighted_draws(results):
    out = results("reweighted")
    listed = azm.table(out, source="orientations")
    assert_array_equal(listed["mass"], out["orientations"]["mass"])
    assert (listed["share"][0], listed["columns of factor"][0]) == (0, "A, B")
    assert azm.table(out).attrs["source"] == "aligned"
    found = azm.table(out, source="reweighted", prob=PROB)
    assert_describes(found["A"].iloc[:6], flat(out["posterior_reweighted"]["Lambda"])[..., 0])


@pytest.mark.filterwarnings("ignore:.*never visited", "ignore:.*simultaneous region")
@pytest.mark.parametrize("is_visited", [True, False])
def test_the_default_is_the_heaviest_orientation_with_any_draw_from_there(is_visited):
    rng = np.random.default_rng(0)
    case = Informed.markers(rng, 6, 2)
    fit = case.fit(rng, signs([1, -1], [-1, -1], [1, 1] if is_visited else [-1, 1]), n_draws=300)
    role = azm.Loadings("Lambda", "factor", symmetry="sign")
    out = azm.summarize(fit, role, model=case.model)
    found = azm.table(out)
    assert found.attrs["reportable"]
    assert f"mass of {float(out['modes']['orientation_mass'][0]):.3f}" in found.attrs["caption"]
    assert list(found[0]) == ["mean", *["draw"] * is_visited, "lower", "upper"]
    means = found.xs("mean", axis=1, level=1).iloc[:6, :2]
    assert_allclose(means, case.centre, atol=0.03)
    assert_allclose(means, azm.summarize_loadings(out, "Lambda")["Lambda_mean"])
    if is_visited:
        draw, chosen = found.xs("draw", axis=1, level=1).iloc[:6], out["representative"]["Lambda"]
        assert_array_equal(draw[[0, 1]], chosen)
        assert_allclose(draw["communality"], (chosen**2).sum("factor"))


def test_modes_are_never_averaged(results):
    out = results("crossing")
    assert_allclose(azm.table(out, source="modes")[["share", "mass"]], [[0.75, 0.75], [0.25, 0.25]])
    assert_allclose(azm.table(out, "x", source="modes")["x[left]"], [0, 20], atol=0.2)
    with pytest.warns(azm.MultimodalWarning, match="mode 0 alone"):
        assert abs(azm.table(out).loc["x[left]", "mean"]) < 0.2
    x = flat(out["posterior"]["x"])
    assert_describes(azm.table(out, "x", mode=1, prob=PROB), x[x[:, 0] > 10])
    assert azm.table(results("stuck"), "x", source="representative", mode=1)["draw"].iloc[0] > 15


def test_a_missing_mass_comes_with_its_reason(results):
    found = azm.table(results("stuck"), source="modes")
    assert found["mass"].isna().all()
    assert list(found["chains"]) == ["0, 1, 2", "3"]
    assert "model=" in found.attrs["caption"]


def test_an_angle_on_the_seam_has_a_short_interval(results):
    found = azm.table(results("angles"))["mu"]
    assert_allclose(np.sort(np.cos(found["mean"])), np.sort(np.cos([0.1, 2, 4.5])), atol=0.05)
    assert (found["upper"] - found["lower"] < 0.7).all()


def test_entries_that_were_not_stored_are_filled_in(results):
    found = azm.table(results("shares"))
    assert_allclose(found["theta", "mean"], [0.25, 0.75], atol=0.02)
    assert_allclose(found["b", "mean"], [0, 1], atol=0.05)


def test_each_cluster_has_its_own_loadings(results):
    out = results("analysers")
    assert list(azm.table(out).columns.unique(0)) == ["mu"]
    found = azm.table(out, "W", prob=PROB)
    loadings = flat(syn.aligned(out).W.sel(k="b"))
    assert_describes(found.loc["b"].iloc[:-1][1], loadings[..., 1])
    assert_allclose(
        found.loc[("b", "variance explained"), (1, "mean")], (loadings**2).sum(1).mean(0)[1]
    )


def test_an_absent_component_is_described_where_it_is_present():
    draws = syn.mixture()[0][["mu", "sigma"]]
    draws = draws.where((draws.k != "c3") | (draws.draw < 10))
    found = azm.table(azm.relabel(draws, "k"), prob=PROB)
    assert_array_equal(found["presence"], [1, 1, 1, 0.25])
    assert_describes(found["mu"].iloc[3:], flat(draws.mu[:, :10, 3:]))


def test_latex_and_csv_keep_odd_names(results):
    found = azm.table(results("odd"))
    latex = found.to_latex(caption=True)
    assert r"a \& b\_1 \% \#" in latex
    assert r"\ensuremath{\mu}\$\textasciicircum{}2\$" in latex
    assert r"k\&\_" in latex
    assert r"\% equal-tailed" in latex
    assert latex.isascii()
    again = pd.read_csv(io.StringIO(found.to_csv()), header=[0, 1], index_col=0)
    pd.testing.assert_frame_equal(again, pd.DataFrame(found), check_column_type=False)
    assert "<script>" not in found._repr_html_()


@pytest.mark.parametrize("kind", ["clusters", "informed"])
def test_a_reloaded_result_gives_the_same_table(results, kind, tmp_path):
    results(kind).to_netcdf(tmp_path / "out.nc")
    again = az.from_netcdf(tmp_path / "out.nc")
    assert again.multimodal.table().to_csv() == azm.table(results(kind)).to_csv()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "raw"}, "Unknown source 'raw'"),
        ({"source": "reweighted"}, "what reweight returns"),
        ({"source": "orientations"}, "given model="),
        ({"var_name": "nu"}, "'nu'"),
        ({"mode": 1}, "no mode 1"),
        ({"mode": 1, "source": "modes"}, "no mode 1"),
        ({"prob": 95}, "at most 1"),
    ],
)
def test_a_mistake_is_named(results, options, message):
    with pytest.raises(ValueError, match=message):
        azm.table(results("mixture"), **options)
    with pytest.raises(ValueError, match="holds no results"):
        azm.table(syn.mixture()[0])


def test_a_variable_that_may_belong_to_the_components_is_named():
    rng = np.random.default_rng(0)
    fit = {"mu": rng.normal([0, 5], 0.1, (2, 100, 2)), "sigma": rng.normal(1, 0.1, (2, 100, 2))}
    assert "outside the role: 'sigma'" in azm.table(azm.relabel(fit, "mu_dim_0")).attrs["caption"]


def test_the_default_table_shows_or_names_the_variables_of_other_roles():
    rng = np.random.default_rng(0)
    fit = {name: rng.normal(1, 0.1, (2, 100)) for name in ("peri", "node")}
    found = azm.table(azm.summarize(fit, azm.Periodic("peri"), azm.Periodic("node")))
    assert found.index.tolist() == ["peri", "node"]
    fit["node"] = fit["node"][..., None] + [0, 1]
    found = azm.table(azm.summarize(fit, azm.Periodic("peri"), azm.Periodic("node")))
    assert found.index.tolist() == ["peri"] and "by name: 'node'" in found.attrs["caption"]
