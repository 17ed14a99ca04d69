"""What the report and the command line draw."""

import re
import warnings

import numpy as np
import pytest
import xarray as xr
from matplotlib.colors import to_hex
from matplotlib.text import Text

import arviz_multimodal as azm
from arviz_multimodal.reporting.plots.figures import figures_for

TRANSITIONS = np.array([[0.9, 0.1], [0.3, 0.7]])


def noisy(truth, sd=0.01):
    return np.random.default_rng(0).normal(truth, sd, (2, 30, *np.shape(truth)))


def switched(values, *axes):
    """With the second chain's labels reversed along these axes of a draw."""
    return np.stack([values[0], np.flip(values[1], [axis + 1 for axis in axes])])


def aligned(draws, role, using="relabel"):
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        return azm.summarize(draws, role, using=[using])


def drawn(result):
    return {planned.name: planned.draw() for planned in figures_for(result)}


def words(figures):
    return {text.get_text() for figure in figures.values() for text in figure.findobj(Text)}


def colors(ax):
    return [to_hex(line.get_color()) for line in ax.lines]


def markov(transposed=False):
    p = abs(noisy(TRANSITIONS))
    p = switched(p / p.sum(axis=-1, keepdims=True), 0, 1)
    variables = {
        "mu": (("chain", "draw", "state"), switched(noisy([0.0, 5]), 0)),
        "pi0": (("chain", "draw", "pi0_dim_0"), switched(noisy([0.4, 0.6]), 0)),
        "P": (("chain", "draw", "P_dim_0", "P_dim_1"), p.swapaxes(2, 3) if transposed else p),
    }
    role = azm.Components(["pi0_dim_0", "P_dim_0", "P_dim_1", "state"])
    return aligned(xr.Dataset(variables, {"state": ["calm", "wild"]}), role)


@pytest.mark.thorough
def test_an_axis_has_the_users_name_and_labels_whichever_dim_has_them(ticks):
    out = markov()
    figures = drawn(out)
    assert not [word for word in words(figures) if "_dim_" in word]
    assert not [planned for planned in figures_for(out) if "_dim_" in planned.caption]
    ax, legend = figures["components"].axes[0], figures["aligned_trace"].axes[1].get_legend()
    assert ax.get_ylabel() == legend.get_title().get_text() == "state"
    assert ticks(ax.yaxis) == [text.get_text() for text in legend.get_texts()] == ["calm", "wild"]


@pytest.mark.parametrize("transposed", [False, True])
def test_a_transition_matrix_runs_from_rows_to_columns(transposed):
    ax = azm.plot_components(markov(transposed))[-1]
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("from state", "P: to state")
    np.testing.assert_allclose(ax.images[0].get_array(), TRANSITIONS, atol=0.01)
    mean, lower, upper = map(float, re.findall(r"[\d.]+", ax.texts[2].get_text()))
    assert 0.27 < lower < mean < upper < 0.33


@pytest.mark.thorough
def test_dims_that_nobody_named_get_plain_words():
    truth = np.random.default_rng(1).normal(size=(6, 2))
    x = {"x": switched(noisy(truth), 1)}
    for role, using, expected in [
        (azm.Components("x_dim_1"), "relabel", {"component", "entry of x"}),
        (azm.Loadings("x", "x_dim_1", symmetry="rotation"), "align_loadings", {"factor", "item"}),
    ]:
        found = words(drawn(aligned(x, role, using)))
        assert expected <= found and not [word for word in found if "_dim_" in word]


def test_a_raw_variable_is_hidden_behind_its_deterministic():
    z, scale = (
        switched(noisy([-1.0, 1], 0.1), 0),
        np.exp(np.random.default_rng(1).normal(0, 0.1, (2, 30))),
    )
    draws = {"z": z, "scale": scale, "a": z * scale[..., None]}
    out = aligned(draws, azm.Components(["z_dim_0", "a_dim_0"]))
    found = words(drawn(out))
    assert "a" in found and "z" not in found
    assert azm.plot_components(out, "z")[0].get_xlabel() == "z"


def test_a_networks_weights_have_a_row_for_each_unit():
    signs = np.array([1, -1])[:, None, None, None]
    draws = {"w1": signs * noisy([[2.0, 0], [1, -3]]), "w2": signs * noisy([[1.0], [2]])}
    role = azm.Loadings("w2", ["w2_dim_0", "w1_dim_1"], symmetry="sign", linked="w1")
    axes = drawn(aligned(draws, role, "align_loadings"))["components"].axes
    assert [ax.get_xlabel() for ax in axes] == ["w2[0]", "w1[0]", "w1[1]"]
    assert axes[0].get_ylabel() == "unit"


def test_difficulty_is_drawn_after_discrimination():
    signs, dims = np.array([1, -1])[:, None, None], ("chain", "draw", "item")
    values = {"a": noisy([1.0, 2, 3]), "b": noisy([-1.0, 0, 1])[:, ::-1]}
    draws = xr.Dataset({name: (dims, signs * x) for name, x in values.items()})
    out = aligned(draws, azm.Loadings("a", None, symmetry="sign", linked="b"), "align_loadings")
    assert "b, aligned" in drawn(out)["loadings_2"].axes[0].get_title()


def test_no_trace_is_planned_if_no_draw_moved():
    out = aligned({"mu": noisy([0.0, 5])}, azm.Components("mu_dim_0"))
    assert [planned.name for planned in figures_for(out)] == ["components"]


def test_a_contrast_has_its_own_components_colour():
    p, g = noisy([0.0, 5, 9]), noisy([1.0, 2])
    out = aligned({"p": p, "g": g}, azm.Components(["p_dim_0", "g_dim_0"], contrasts="g"))
    whole, contrasts = azm.plot_aligned_trace(out, var_names=["p", "g"])[:, 1]
    assert colors(contrasts) == colors(whole)[1:]


def test_the_trace_skips_indicators_and_has_a_log_scale_for_heavy_tails():
    rng = np.random.default_rng(0)
    draws = {
        "mu": noisy([0.0, 5]),
        "on": rng.integers(2, size=(2, 30, 2)),
        "lam": abs(noisy([1, 1])),
    }
    draws["lam"][0, 0] = 1000
    out = aligned(draws, azm.Components([f"{name}_dim_0" for name in draws]))
    scales = {ax.get_ylabel(): ax.get_yscale() for ax in azm.plot_aligned_trace(out)[:, 0]}
    assert scales == {"mu": "linear", "lam": "log"}


def test_with_spare_components_every_figure_is_by_cluster(ticks):
    rng = np.random.default_rng(0)
    mu, z = rng.normal(0, 20, (2, 30, 5)), np.empty((2, 30, 9), int)
    for draw in np.ndindex(2, 30):
        used = rng.permutation(5)[:2]
        mu[draw][used], z[draw] = rng.normal([0, 5], 0.01), np.repeat(used, [6, 3])
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = azm.summarize({"mu": mu, "z": z}, azm.Components("mu_dim_0", allocation="z"))
    figures = drawn(out)
    psm, trace = figures["psm"].axes[0], figures["aligned_trace"].axes[1]
    assert ticks(psm.child_axes[-1].xaxis) == ["0", "1"]
    assert colors(trace) == [to_hex(box.get_edgecolor()) for box in psm.patches]
    means = [np.nanmean(line.get_ydata()) for line in trace.lines]
    np.testing.assert_allclose(means, [0, 5], atol=0.01)


def test_clusters_that_share_a_component_are_numbered(galaxies, ticks):
    out = azm.partition(galaxies, "z", method="linkage", n_clusters=4)
    top = azm.plot_psm(out).child_axes[-1]
    assert top.get_xlabel() == "cluster" and all(map(str.isdigit, ticks(top.xaxis)))


def test_a_figure_whose_draws_were_selected_away_is_not_planned(as_tree):
    x = np.random.default_rng(0).normal(
        np.array([0, 0, 20])[:, None, None, None], 1, (3, 100, 4, 2)
    )
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = as_tree(azm.representative(azm.modes({"x": x}, "x"), "x"))
        assert [planned.name for planned in figures_for(out)] == ["modes", "loadings"]
        assert [*drawn(out.isel(chain=[2]))] == ["modes"]


def test_a_trace_by_cluster_leaves_out_a_transition_matrix():
    z = np.tile([0, 0, 1], (2, 30, 1))
    draws = {"mu": noisy([0.0, 5]), "P": noisy(TRANSITIONS), "z": z}
    role = azm.Components(["mu_dim_0", "P_dim_0", "P_dim_1"], allocation="z")
    out = azm.clusters(aligned(draws, role), role)
    assert [ax.get_ylabel() for ax in azm.plot_aligned_trace(out, source="clusters")[:, 0]] == [
        "mu"
    ]
    with pytest.raises(ValueError, match="one entry for each cluster"):
        azm.plot_aligned_trace(out, var_names="P", source="clusters")


def test_a_block_matrix_keeps_its_dims_names():
    shares = np.tile([[0.9, 0.1], [0.2, 0.8], [0.7, 0.3], [0.1, 0.9]], (2, 30, 1, 1))
    variables = {
        "B": (("chain", "draw", "sender", "receiver"), noisy([[0.8, 0.4], [0.1, 0.5]])),
        "theta": (("chain", "draw", "node", "block"), shares),
    }
    figures = drawn(aligned(xr.Dataset(variables), azm.Components(["block", "sender", "receiver"])))
    matrix = figures["components"].axes[0]
    assert (matrix.get_ylabel(), matrix.get_xlabel()) == ("sender", "B: receiver")


def test_a_factorization_shows_both_matrices_and_each_trace_on_its_own_scale():
    rng = np.random.default_rng(1)
    w, h = (abs(noisy(rng.gamma(2, size=shape))) for shape in [(5, 2), (2, 4)])
    role = azm.Factorization(["W", "H"], ["W_dim_1", "H_dim_0"], symmetry="scale")
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        figures = drawn(azm.summarize({"W": 50 * w, "H": h / 50}, role))
    titles = [figures[name].axes[0].get_title() for name in ("loadings", "loadings_2")]
    assert sorted(re.search(r"(\w), aligned", title)[1] for title in titles) == ["H", "W"]
    raw, moved = figures["aligned_trace"].axes[:2]
    assert raw.get_ylim() != moved.get_ylim()


def test_a_fit_with_no_symmetry_and_one_mode_has_no_figure():
    x = np.random.default_rng(0).normal(size=(4, 100, 3, 2))
    assert figures_for(azm.representative(azm.modes({"x": x, "y": x[..., 0, 0] ** 2}))) == []


def test_the_names_of_a_few_factors_stay_upright():
    coords = {"term": ["intercept", "slope"]}
    draws = xr.Dataset({"W": (("chain", "draw", "item", "term"), noisy(np.eye(3, 2)))}, coords)
    ax = azm.plot_loadings(azm.align_loadings(draws, "W", "term", symmetry="sign"))
    assert ax.get_xticklabels()[0].get_rotation() == 0


def test_a_trace_says_when_its_r_hat_spans_several_modes():
    mu = np.random.default_rng(0).normal([[[0, 5]], [[30, 0]]], 0.1, (2, 100, 2))
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = azm.modes({"mu": mu}, azm.Components("mu_dim_0"))
    assert "Aligned, 2 modes, R-hat" in azm.plot_aligned_trace(out)[0, 1].get_title()


def test_sorted_items_say_so(galaxies):
    assert azm.plot_membership(galaxies)[0].get_xlabel() == "galaxy, sorted by largest share"
