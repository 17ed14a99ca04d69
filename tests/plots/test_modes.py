import warnings

import numpy as np
import pytest

import arviz_multimodal as azm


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


def test_an_unknown_mass_has_no_bar_and_gives_its_reason(stuck):
    bars = azm.plot_modes(stuck)[1]
    *notes, reason = texts(bars)
    assert notes == ["share 0.75", "mass unknown", "share 0.25", "mass unknown"]
    assert reason.split() == stuck["modes"]["mass"].attrs["reason"].split()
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
    assert ticks(ax.yaxis) == ["0: +", "1: \N{MINUS SIGN}"]  # as against the aligned draws
    assert "75% of the mass" in ax.get_title("left")


def test_drift_is_left_out_of_the_shares_and_what_differs_is_named():
    x = np.random.default_rng(0).normal(size=(4, 300, 3))
    x[3, :, 1] += 12
    x[:, :40] += np.linspace(30, 0, 40)[:, None]
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        out = azm.modes({"$b_$": x})
    embedding, bars = azm.plot_modes(out)
    entry, sentence = embedding.figure.axes[2:]
    assert len(embedding.collections[0].get_offsets()) == (out["modes"]["label"] < 0).sum() > 0
    assert texts(embedding) == ["mode 0", "mode 1"]
    assert sum(bar.get_width() for bar in bars.patches) == pytest.approx(1)
    assert entry.get_xlabel() == r"\$b_\$[1]"
    np.testing.assert_allclose(entry.collections[1].get_offsets()[:, 0], [0, 12], atol=0.3)
    assert texts(sentence)[0].startswith(r"Mode 1: \$b_\$[1] is 1")
