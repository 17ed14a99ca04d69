import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm


def drawn(ax):
    """(sample, line) values, without the breaks between chains."""
    values = np.array([line.get_ydata() for line in ax.lines]).T
    return values[~np.isnan(values[:, 0])]


def test_raw_draws_lie_beside_aligned_ones_with_their_r_hat(galaxies):
    axes = azm.plot_aligned_trace(galaxies)
    assert [ax.get_ylabel() for ax in axes[:, 0]] == ["mu", "sigma", "w"]
    for ax, group, title in zip(
        axes[1], ["posterior", "posterior_aligned"], ["Raw", "Aligned"], strict=True
    ):
        sigma = galaxies[group]["sigma"]
        np.testing.assert_array_equal(drawn(ax), sigma.values.reshape(-1, 3))
        r_hat = float(az.rhat(sigma.to_dataset())["sigma"].max())
        assert ax.get_title() == f"{title}, R-hat {r_hat:.2f}"


def test_a_selected_component_keeps_its_colour_and_name(galaxies, ticks):
    whole = azm.plot_aligned_trace(galaxies, var_names="mu")[0, 1]
    coords = {"component": "C", "chain": [1, 3]}
    part = azm.plot_aligned_trace(galaxies, var_names="mu", coords=coords)[0, 1]
    expected = galaxies["posterior_aligned"]["mu"].sel(coords).values.ravel()
    np.testing.assert_array_equal(drawn(part)[:, 0], expected)
    np.testing.assert_array_equal(part.lines[0].get_color(), whole.lines[2].get_color())
    assert [text.get_text() for text in part.get_legend().get_texts()] == ["C"]
    assert ticks(part.xaxis) == ["1", "3"]


def test_further_dims_give_rows_that_say_what_is_left_out(wine):
    axes = azm.plot_aligned_trace(wine, max_rows=4)
    labels = [ax.get_ylabel() for ax in axes[:, 0]]
    assert labels[1::2] == ["W\n[proline]\nentry 13 of 13", "F\n[59]\nentry 60 of 60"]
    scores = wine["posterior_aligned"]["F"].isel(wine=59).values.reshape(-1, 3)
    np.testing.assert_array_equal(drawn(axes[3, 1]), scores)


def test_a_variable_without_components_has_one_line(wine):
    ax = azm.plot_aligned_trace(wine, var_names="psi", coords={"feature": "hue"})[0, 0]
    psi = wine["posterior"]["psi"].sel(feature="hue").values.reshape(-1, 1)
    np.testing.assert_array_equal(drawn(ax), psi)
    assert ax.get_ylabel() == "psi\n[hue]"


def test_a_transition_matrix_has_a_row_for_each_origin():
    matrix = np.array([[0.9, 0.1], [0.3, 0.7]]) + np.random.default_rng(0).normal(
        0, 0.01, (20, 2, 2)
    )
    draws = xr.Dataset({"P": (("chain", "draw", "a", "b"), [matrix, matrix[:, ::-1, ::-1]])})
    out = azm.relabel(draws, ["a", "b"])
    axes = azm.plot_aligned_trace(out)
    expected = out["posterior_aligned"]["P"].values[:, :, 1].reshape(-1, 2)
    np.testing.assert_array_equal(drawn(axes[1, 1]), expected)


def test_raw_draws_are_those_that_were_aligned():
    fit = azm.load_example("galaxies")
    out = azm.relabel(fit, "component", allocation="z", coords={"chain": [2, 3]})
    raw = azm.plot_aligned_trace(out, var_names="mu")[0, 0]
    np.testing.assert_array_equal(drawn(raw), fit["posterior"]["mu"].values[2:].reshape(-1, 3))


def test_a_single_draw_has_no_r_hat(galaxies):
    ax = azm.plot_aligned_trace(galaxies, coords={"chain": 0, "draw": 0})[0, 1]
    assert ax.get_title() == "Aligned, R-hat undefined"


def test_given_axes_are_used_and_counted(galaxies):
    _, given = plt.subplots(1, 2)
    assert list(azm.plot_aligned_trace(galaxies, var_names="w", axes=given)[0]) == list(given)
    with pytest.raises(ValueError, match=r"needs 6 Axes but was given 2.*subplots\(3, 2\)"):
        azm.plot_aligned_trace(galaxies, axes=given)
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"var_names": "nu"}, "no variable 'nu'.*'mu'"),
        ({"coords": {"k": 0}}, "no dim 'k'"),
        ({"coords": {"component": "D"}}, "'A', 'B', 'C'"),
        ({"coords": {"draw": slice(900, 999)}}, "selects nothing along 'draw'"),
    ],
)
def test_mistakes_are_named(galaxies, options, message):
    with pytest.raises(ValueError, match=message):
        azm.plot_aligned_trace(galaxies, **options)
