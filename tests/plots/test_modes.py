import warnings

import numpy as np
import pytest

import arviz_multimodal as azm
from arviz_multimodal.reporting.plots.figures import figures_for


@pytest.fixture(scope="module")
def stuck():
    """Three chains in one mode and one in another, with no density to weigh them by."""
    x = np.random.default_rng(0).normal(size=(4, 200, 2))
    x[2] += 20
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        return azm.modes({"x": x}, "x")


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_each_draw_lies_at_its_embedding_in_its_chains_colour(stuck):
    ax, bars = azm.plot_modes(stuck)
    drawn = {
        tuple(point): tuple(color[:3])
        for points in ax.collections
        for point, color in zip(points.get_offsets(), points.get_facecolors(), strict=True)
    }
    key = [tuple(handle.get_color()) for handle in bars.get_legend().legend_handles]
    assert len({*key}) == 4
    for color, points in zip(key, stuck["modes"]["embedding"].values, strict=True):
        assert {drawn[tuple(point)] for point in points} == {color}
    assert [len(points.get_offsets()) for points in ax.collections] == [600, 200]


def test_an_unknown_mass_has_no_bar_and_no_paragraph(stuck):
    bars = azm.plot_modes(stuck)[1]
    assert texts(bars) == ["share 0.75", "mass unknown", "share 0.25", "mass unknown"]
    assert sum(bar.get_width() for bar in bars.patches) == pytest.approx(1)


def test_mass_is_drawn_beside_share(stuck, as_tree):
    weighed = as_tree(stuck)
    weighed["modes"]["mass"] = weighed["modes"]["mass"].copy(data=[0.999, 0.001])
    bars = azm.plot_modes(weighed)[1]
    assert [bar.get_width() for bar in bars.patches[-2:]] == pytest.approx([0.999, 0.001])
    assert texts(bars) == ["share 0.75", "mass > 0.99", "share 0.25", "mass < 0.01"]


def test_shares_are_of_the_selected_chains_however_few_draws_are_shown(stuck):
    ax, bars = azm.plot_modes(stuck, coords={"chain": [1, 2]}, max_draws=50)
    assert texts(bars)[:4:2] == ["share 0.50", "share 0.50"]
    assert sum(len(points.get_offsets()) for points in ax.collections) == 50
    assert ax.get_title().startswith("50 of 400 draws")


def test_each_modes_partition_is_drawn(ticks):
    first, second = np.repeat([0, 1], 10), np.repeat([0, 1, 2, 3], 5)
    z = np.where(np.random.default_rng(0).random((2, 100, 1)) < 0.7, first, second)
    out = azm.modes({"z": z}, azm.Allocation("z"))
    ax = azm.plot_modes(out)[0].figure.axes[-1]
    assert ticks(ax.yaxis) == ["mode 0: 2 clusters", "mode 1: 4 clusters"]
    sizes = [[np.ptp(path.vertices[:, 0]) for path in row.get_paths()] for row in ax.collections]
    assert sizes == [[10, 10], [5, 5, 5, 5]]


def test_an_orientation_that_no_chain_visited_has_its_mass(ticks):
    """The prior's odds for the sampled sign are 1 to 3."""
    x = np.random.default_rng(0).normal(1, 0.01, (2, 100, 3))
    model = azm.Model(
        log_prior=lambda point: np.log(np.where(point["x"][:, 0] > 0, 1, 3)),
        log_likelihood=lambda point: -((abs(point["x"]) - 1) ** 2).sum(axis=1) / 2e-4,
    )
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = azm.modes({"x": x}, azm.Loadings("x", None, symmetry="sign"), model=model)
    ax = azm.plot_modes(out)[0].figure.axes[-1]
    assert texts(ax) == ["no chain went here", "mass 0.75", "share 1.00", "mass 0.25"]
    assert ticks(ax.yaxis) == ["+", "\N{MINUS SIGN}"]  # as against the aligned draws
    assert "75% of the mass" in ax.get_title("left")


def test_drift_is_left_out_of_the_shares_and_what_differs_is_named():
    x = np.random.default_rng(0).normal(size=(4, 300, 3))
    x[3, :, 1] += 12
    x[:, :40] += np.linspace(30, 0, 40)[:, None]
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = azm.modes({"$b_$": x})
    embedding, bars = azm.plot_modes(out)
    (entry,) = embedding.figure.axes[2:]
    assert len(embedding.collections[0].get_offsets()) == (out["modes"]["label"] < 0).sum() > 0
    assert texts(embedding) == ["mode 0", "mode 1"]
    assert sum(bar.get_width() for bar in bars.patches) == pytest.approx(1)
    assert entry.get_xlabel() == r"\$b_\$[1]"
    np.testing.assert_allclose(entry.collections[1].get_offsets()[:, 0], [0, 12], atol=0.3)


def test_a_mass_bar_cannot_be_taken_for_a_chain(stuck, as_tree):
    weighed = as_tree(stuck)
    weighed["modes"]["mass"] = weighed["modes"]["mass"].copy(data=[1.0, 0.0])
    weighed["modes"]["mass_error"] = weighed["modes"]["mass"].copy(data=[0.0, 0.012])
    bars = azm.plot_modes(weighed)[1]
    assert [bar.get_fill() for bar in bars.patches] == [True] * 4 + [False] * 2
    assert texts(bars)[-1] == "mass < 0.02"  # its bound, and not an impossibility


def test_an_outline_does_not_cover_a_narrow_mode():
    x = np.random.default_rng(0).normal([[0], [0], [1000], [0]], size=(4, 200))
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = azm.modes({"x": x, "y": np.random.default_rng(1).normal(size=(4, 200))})
    assert not azm.plot_modes(out)[0].patches


def oriented(log_odds):
    """Two factors with a prior on the first one's sign, and on their order."""
    truth = np.array([[1.0, 0], [1, 0], [0, 2], [0, 2]])
    x = np.random.default_rng(0).normal(truth, 0.01, (2, 100, 4, 2))
    model = azm.Model(
        log_prior=lambda p: log_odds * (p["x"][:, 0, 0] > 0.5) + 20.0 * (p["x"][:, 2, 1] > 1),
        log_likelihood=lambda p: (
            -((p["x"] @ p["x"].swapaxes(1, 2) - truth @ truth.T) ** 2).sum(axis=(1, 2)) / 2e-3
        ),
    )
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        role = azm.Loadings("x", "x_dim_1", symmetry="signed_permutation")
        return azm.modes({"x": x}, role, model=model)


def test_one_mode_gets_only_the_orientations_that_have_a_bar(ticks):
    planned = figures_for(oriented(1.0))
    assert "modes" not in [each.name for each in planned]
    (ax,) = planned[0].draw().axes
    assert ticks(ax.yaxis) == ["0, 1", "\N{MINUS SIGN}0, 1"]


def test_one_mode_beside_drift_gets_the_embedding_alone():
    x = np.random.default_rng(0).normal(size=(4, 300, 3))
    x[:, :40] += np.linspace(30, 0, 40)[:, None]
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        (planned,) = figures_for(azm.modes({"x": x}))
    (ax,) = planned.draw().axes
    assert "settled in no mode" in ax.get_title()


def test_orientations_that_only_repeat_the_modes_get_no_row():
    """The prior orders the means, and one chain has the wide component first."""
    rng = np.random.default_rng(0)
    mu = rng.normal([-1, 1], 0.05, (4, 200, 2))
    sd = rng.normal(np.array([[1, 3], [1, 3], [1, 3], [3, 1]])[:, None], 0.05, (4, 200, 2))

    def log_likelihood(p):
        order = np.argsort(p["mu"], axis=1)
        mu, sd = (np.take_along_axis(p[name], order, 1) for name in ("mu", "sd"))
        near = np.minimum(((sd - [1, 3]) ** 2).sum(axis=1), ((sd - [3, 1]) ** 2).sum(axis=1))
        return -(near + ((mu - [-1, 1]) ** 2).sum(axis=1)) / (2 * 0.05**2)

    model = azm.Model(
        log_prior=lambda p: -30.0 * (p["mu"][:, 0] > p["mu"][:, 1]), log_likelihood=log_likelihood
    )
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        role = azm.Components(["mu_dim_0", "sd_dim_0"])
        out = azm.modes({"mu": mu, "sd": sd}, role, model=model)
    assert out["orientations"].sizes["orientation"] > 1 and out["modes"].sizes["mode"] == 2
    titles = [ax.get_title("left") for ax in azm.plot_modes(out)[0].figure.axes]
    assert not any("Orientations" in title for title in titles)


def test_what_differs_is_the_deterministic_and_not_its_raw_variable():
    rng = np.random.default_rng(0)
    z, scale = rng.normal(size=(4, 200, 3)), rng.lognormal(0, 0.1, (4, 200))
    z[3, :, 1] += 12
    b = z * scale[..., None]
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = azm.modes({"z": z, "scale": scale, "b": b}, "z", "scale")
    (ax,) = azm.plot_modes(out)[0].figure.axes[2:]
    assert ax.get_xlabel() == "b[1]"
    means = [b[:3, :, 1].mean(), b[3, :, 1].mean()]
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], means)
