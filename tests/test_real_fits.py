"""PyMC and NumPyro fits, against answers that were computed independently."""

import json
from functools import cache

import arviz as az
import numpy as np
import pytest
import scipy.stats
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn

ROLES = {
    "a": azm.Components("component"),
    "b": azm.Components(["mu_dim_0", "w_dim_0"], allocation="z"),
    "d": azm.Components(["component", "w_dim_0"], allocation="z"),
    "e": azm.Components(["state", "state_to"]),
    "g": azm.Loadings("W", "factor", symmetry="rotation", linked="F"),
    "j": azm.Loadings("a", None, symmetry="sign", linked=["b", "theta"]),
}


def assert_means(reference, letter, result, names, arrange=lambda name, values: values):
    answers = json.loads((reference / "fits/reference.json").read_text())
    expected = next(answer for file, answer in answers.items() if file.startswith(letter))
    for name in names:
        mean = result[name].mean(syn.SAMPLE).values
        np.testing.assert_allclose(arrange(name, mean), expected[name], atol=2e-3)


@pytest.fixture(scope="module")
def summarized(fit):
    """A fit, after `summarize` has been given it, and the result."""

    @cache
    def both(letter):
        data = fit(letter)
        return data, azm.summarize(data, ROLES[letter])

    return both


@pytest.mark.parametrize("letter", ROLES)
def test_summarize_cures_r_hat_and_leaves_the_fit_alone(fit, summarized, letter):
    before, (data, out) = fit(letter), summarized(letter)
    assert syn.worst_rhat(syn.group(before, "posterior")) > 1.5
    assert syn.worst_rhat(syn.aligned(out)) < 1.05
    assert syn.groups(data) == syn.groups(before)
    for name in syn.groups(before):
        xr.testing.assert_identical(syn.group(data, name), syn.group(before, name))


@pytest.mark.parametrize("letter", "dgj")  # one of each kind of alignment, from both samplers
def test_results_survive_netcdf(summarized, letter, tmp_path):
    data, out = summarized(letter)
    out.to_netcdf(tmp_path / "out.nc")
    again = az.from_netcdf(tmp_path / "out.nc")
    assert syn.groups(again) == syn.groups(out)
    for name in syn.groups(out) - syn.groups(data):
        xr.testing.assert_identical(syn.group(again, name), syn.group(out, name))
    moved = {"d": "mu", "g": "W", "j": "a"}[letter]
    table = az.summary(again, group="posterior_aligned", var_names=[moved], kind="diagnostics")
    assert table["r_hat"].astype(float).max() < 1.05


@pytest.mark.parametrize(
    ("letter", "names", "order"),
    [
        ("a", ["mu", "sigma", "w"], [0, 1, 2]),
        ("b", ["mu", "w"], [0, 1, 2]),
        ("d", ["mu", "sigma", "w"], [0, 2, 1]),
        ("e", ["mu", "P"], [0, 1, 2]),
    ],
)
def test_mixture_means(fit, reference, letter, names, order):
    options = {"relabel": {"method": "parameters"}}
    result = syn.aligned(
        azm.summarize(fit(letter), ROLES[letter], using="relabel", options=options)
    )
    assert_means(reference, letter, result, names, lambda name, mean: mean[order])


def test_loading_means(fit, reference):
    out = azm.align_loadings(
        fit("g"), "W", "factor", symmetry="rotation", linked="F", method="procrustes"
    )
    assert_means(reference, "g", syn.aligned(out), ["W", "psi"])
    result = syn.aligned(azm.summarize(fit("j"), ROLES["j"], using="align_loadings"))
    assert_means(reference, "j", result, ["a", "b"], lambda name, mean: -mean)


def test_real_modes_are_not_hidden(fit):
    assert syn.worst_rhat(syn.aligned(azm.relabel(fit("i"), "component"))) > 1.5


def test_labels_drawn_afterwards_do_not_stop_modes_being_weighed(fit):
    normal = syn.NORMAL | {"dims": "component", "observed": "y"}
    data = azm.draw_allocations(fit("i"), azm.membership(fit("i"), scipy.stats.norm, **normal))
    role = azm.Components("component", allocation="z")
    out = azm.modes(data, role, transforms={"w": "simplex", "sigma": "log"})
    np.testing.assert_allclose(out["modes"]["mass"], [0.735, 0.265], atol=0.08)


def test_each_observation_keeps_its_own_parameters(fit):
    out = azm.summarize(fit("d"), ROLES["d"], using="relabel")
    for name in ("mu", "sigma"):
        own = [
            d[name].isel(component=d.z).values
            for d in (syn.group(out, "posterior"), syn.aligned(out))
        ]
        np.testing.assert_array_equal(*own)


def test_one_variable_per_component(fit, reference):
    patterns = ["mu{}", "chol{}", "chol{}_stds", "chol{}_corr"]
    data = azm.stack_components(
        fit("c"), {p.format(""): list(map(p.format, range(3))) for p in patterns}
    )
    dims = ["component", "w_dim_0"]
    normal = {"weights": "w", "observed": "y", "mean": "mu", "chol": "chol"}
    p = azm.membership(data, scipy.stats.multivariate_normal, dims=dims, **normal)
    for options in ({}, {"probabilities": p}):
        result = syn.aligned(azm.relabel(data, dims, by=["mu", "chol"], **options))
        assert syn.worst_rhat(result[["mu", "chol", "w"]]) < 1.05
        assert_means(reference, "c", result, ["mu", "chol", "w"])


def test_a_dirichlet_process_has_two_main_clusters(fit):
    data = fit("f")
    normal = syn.NORMAL | {"dims": "component", "observed": "y"}
    out = azm.draw_allocations(data, azm.membership(data, scipy.stats.norm, **normal))
    np.testing.assert_allclose(azm.partition(out, "z")["partition"]["z_size"][:2], [75, 61], atol=2)
    with pytest.warns(azm.MultimodalWarning, match="doubtful"):
        result = syn.aligned(azm.relabel(data, "component", exclude="beta")).mean(syn.SAMPLE)
    np.testing.assert_allclose(result.sortby("w").mu[-2:], [-1.06, 0.80], atol=0.03)


@pytest.mark.parametrize("letter", ROLES)
def test_roles_are_found_from_the_draws(fit, letter):
    assert list(azm.suggest_roles(fit(letter))) == [ROLES[letter]]


@pytest.mark.parametrize("letter", "ej")
def test_summarize_assumes_those_roles_and_says_so(fit, summarized, letter, capsys):
    assumed = azm.summarize(fit(letter))
    xr.testing.assert_equal(syn.aligned(assumed), syn.aligned(summarized(letter)[1]))
    assert repr(ROLES[letter]) in capsys.readouterr().out
