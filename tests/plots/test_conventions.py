"""What all plots promise."""

import subprocess
import sys
import warnings
from functools import partial
from itertools import pairwise

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.cbook import is_math_text
from matplotlib.colors import to_hex
from matplotlib.text import Text
from scipy.spatial.distance import pdist

import arviz_multimodal as azm
from arviz_multimodal.data.containers import LEGACY_ARVIZ
from arviz_multimodal.reporting.plots.colors import GREY_SLOT, colors_of

PLOTS = {
    "trace": partial(azm.plot_aligned_trace, max_rows=1),
    "psm": azm.plot_psm,
    "ball": azm.plot_credible_ball,
    "modes": azm.plot_modes,
    "heatmap": azm.plot_loadings,
    "forest": partial(azm.plot_loadings, kind="forest"),
    "components": azm.plot_components,
    "membership": azm.plot_membership,
    "n_clusters": azm.plot_n_clusters,
    "positions": azm.plot_positions,
}
AWKWARD = r"$\no{such}/<b>&λ_$"
# Machado, Oliveira and Fernandes (2009), as the package colorspacious tabulates them.
VISIONS = np.array(
    [
        np.eye(3),
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.28, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ]
)
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def figure_of(axes):
    return np.ravel(axes)[0].figure


def scene(axes):
    """Every mark and text of a figure, without the cost of drawing it."""
    found = []
    for ax in figure_of(axes).axes:
        found += [ax.get_title(), ax.get_xlabel(), ax.get_ylabel(), ax.get_xlim(), ax.get_ylim()]
        found += [axis.major.formatter.format_ticks([0, 1]) for axis in (ax.xaxis, ax.yaxis)]
        found += [text.get_text() for text in ax.texts]
        found += [(line.get_xydata(), line.get_color()) for line in ax.lines]
        found += [image.get_array().data for image in ax.images]
        found += [(patch.get_verts(), patch.get_facecolor()) for patch in ax.patches]
        for marks in ax.collections:
            found += [np.asarray(marks.get_offsets()), marks.get_facecolor()]
            found += [path.vertices for path in marks.get_paths()]
    return found


def summarized(n_components, n_items, name=""):
    """A mixture and a factor model in one fit, with ``name`` in every name and label."""
    rng, k = np.random.default_rng(0), np.arange(n_components)
    z = np.tile(np.arange(n_items) % n_components, (2, 20, 1))
    mu = rng.normal(5 * k, 0.1, (2, 20, n_components))
    mu[1], z[1] = mu[1, :, ::-1], n_components - 1 - z[1]
    loadings = rng.normal(rng.normal(size=(n_items, 2)), 0.1, (2, 20, n_items, 2))
    word = name.replace("/", "")  # a DataTree allows no slash in a variable's name
    component, item, factor = (word + dim for dim in ("k", "item", "f"))
    variables = {
        f"{word}mu": (("chain", "draw", component), mu),
        f"{word}z": (("chain", "draw", item), z),
        f"{word}W": (("chain", "draw", item, factor), loadings),
    }
    sizes = {component: n_components, item: n_items, factor: 2}
    coords = {dim: [f"_{name}{i}{name}" for i in range(size)] for dim, size in sizes.items()}
    roles = [
        azm.Components(component, allocation=f"{word}z"),
        azm.Loadings(f"{word}W", factor, symmetry="sign"),
    ]
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        return azm.summarize(xr.Dataset(variables, coords), *roles)


@pytest.fixture(scope="module")
def small():
    return summarized(3, 9)


@pytest.fixture(scope="module")
def crowded():
    return summarized(40, 200, AWKWARD)


@pytest.fixture(scope="module")
def reopened(small, tmp_path_factory):
    """The small result from a file: as ArviZ opens it, and in Dask chunks."""
    path = tmp_path_factory.mktemp("saved") / "out.nc"
    small.to_netcdf(path)
    with xr.open_datatree(path, chunks={}) as tree:
        yield az.from_netcdf(path), tree.chunk(chain=1)


@pytest.mark.parametrize("plot", PLOTS)
def test_reloaded_and_lazy_results_give_the_same_picture(small, reopened, plot, monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("show was called"))
    axes = PLOTS[plot](small)
    assert all(ax.has_data() for ax in np.ravel(axes))
    for result in reopened:
        np.testing.assert_equal(scene(PLOTS[plot](result)), scene(axes))


@pytest.mark.parametrize("plot", PLOTS)
def test_many_long_awkward_labels_stay_plain_apart_and_inside(crowded, plot):
    axes = np.ravel(PLOTS[plot](crowded))
    figure = figure_of(axes)
    figure.draw_without_rendering()
    assert not [text for text in figure.findobj(Text) if is_math_text(text.get_text())]
    for ax in axes:
        for axis in (ax.xaxis, ax.yaxis):
            boxes = [label.get_window_extent() for label in axis.get_ticklabels()]
            assert not any(a.padded(-1).overlaps(b.padded(-1)) for a, b in pairwise(boxes))
        assert min(ax.bbox.size) > figure.dpi
    drawn, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.02)
    assert page.contains(*drawn.min) and page.contains(*drawn.max)


@pytest.mark.parametrize("plot", ["trace", "modes", "heatmap", "membership", "n_clusters"])
def test_one_chain_may_be_selected_by_its_label(small, as_tree, plot):
    single, listed = (PLOTS[plot](as_tree(small).sel(chain=label)) for label in (1, [1]))
    np.testing.assert_equal(scene(single), scene(listed))


def test_shortened_labels_stay_distinct(ticks):
    names = [f"{'a' * 25}{middle}{'z' * 25}" for middle in "123"]
    z = xr.DataArray([[[0, 0, 1]]], dims=("chain", "draw", "obs"), coords={"obs": names})
    assert len({*ticks(azm.plot_psm(azm.partition(z)).yaxis)}) == 3


def test_a_cluster_has_its_components_colour_in_every_plot(galaxies):
    trace = azm.plot_aligned_trace(galaxies, var_names="mu")[0, 1]
    a, b, c = (to_hex(line.get_color()) for line in trace.lines)
    assert len({a, b, c}) == 3
    assert [to_hex(box.get_edgecolor()) for box in azm.plot_psm(galaxies).patches] == [b, a, c]
    ball = azm.plot_credible_ball(galaxies, observed="y")[0]
    by_speed = sorted(ball.collections, key=lambda points: points.get_offsets()[0, 0])
    assert [to_hex(points.get_facecolor()[0]) for points in by_speed] == [a, b, c]


@pytest.mark.parametrize("spelling", [[1.0, 2.0, 3.0], ["A", "B", "C"]])
def test_components_are_named_however_labels_are_spelled(galaxies, as_tree, ticks, spelling):
    draws = as_tree(galaxies)["posterior"].to_dataset()
    draws["z"] = draws["z"].dims, np.take(spelling, draws["z"].values)
    out = azm.relabel(draws.thin(draw=10), "component", allocation="z")
    out = azm.partition(out, "z", method="draws")
    assert ticks(azm.plot_psm(out).child_axes[-1].xaxis) == ["B", "A", "C"]


def test_two_clusters_of_one_component_differ_in_colour(galaxies):
    out = azm.partition(galaxies, "z", method="linkage", n_clusters=4)
    assert len({box.get_edgecolor() for box in azm.plot_psm(out).patches}) == 4


def test_forty_components_have_forty_colours(crowded):
    lines = azm.plot_aligned_trace(crowded, max_rows=1)[0, 1].lines
    assert len({to_hex(line.get_color()) for line in lines}) == 40


def closest_colours(colors):
    """The least CIELAB distance, for normal vision and without each kind of cone in turn."""
    linear = np.where(colors <= 0.04045, colors / 12.92, ((colors + 0.055) / 1.055) ** 2.4)
    xyz = np.clip(linear @ VISIONS.swapaxes(1, 2), 0, 1) @ TO_XYZ.T / TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz * 841 / 108 + 4 / 29).T
    return min(pdist(lab).min() for lab in np.array([116 * y, 500 * (x - y), 200 * (y - z)]).T)


def test_twenty_colours_stay_apart_for_colour_blind_readers():
    assert closest_colours(colors_of(range(10))) > 17
    assert closest_colours(colors_of(range(20))) > 14
    assert closest_colours(colors_of([*range(20), GREY_SLOT])) > 10
    assert 4 < closest_colours(np.array(plt.colormaps["tab10"].colors)) < 5


def test_colours_follow_the_style_but_not_matplotlibs_unsafe_default(galaxies):
    def colors():
        lines = azm.plot_aligned_trace(galaxies, var_names="w")[0, 1].lines
        return [to_hex(line.get_color()) for line in lines]

    assert colors() == ["#3f90da", "#ffa90e", "#bd1f01"]
    with plt.style.context("arviz-darkgrid"):
        assert colors() == [to_hex(f"C{i}") for i in range(3)]


@pytest.mark.parametrize(
    ("plot", "call"),
    [
        ("trace", "relabel, align_loadings"),
        ("psm", "partition"),
        ("ball", "credible_ball"),
        ("modes", "modes"),
        ("heatmap", "align_loadings"),
        ("components", "relabel, clusters"),
        ("membership", "relabel, partition"),
        ("n_clusters", "partition, relabel"),
        ("positions", "summarize"),
    ],
)
def test_a_missing_result_names_the_call_to_make(plot, call):
    with pytest.raises(ValueError, match=f"Pass all of what {call}"):
        PLOTS[plot](azm.load_example("galaxies"))
    assert not plt.get_fignums()


def test_results_of_another_group_plot_through_the_accessor(noisy_labels):
    out = azm.partition(xr.DataTree.from_dict({"prior": noisy_labels}), group="prior")
    assert [box.get_width() for box in out.multimodal.plot_psm().patches] == [15, 10, 5]


@pytest.mark.skipif(LEGACY_ARVIZ, reason="the accessor needs InferenceData, which loads pyplot")
def test_importing_the_package_loads_no_matplotlib():
    code = "import sys, arviz_multimodal; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
