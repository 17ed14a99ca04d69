import arviz as az
import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn

NAMES = ["top", "middle", "bottom"]


@pytest.fixture(scope="module", params=["numbers", "text"])
def fit(request):
    raw = syn.switched(syn.mixture(size=3, items=12, draws=20)[0])
    z = raw.z + 1 if request.param == "numbers" else raw.z.copy(data=raw.k.values[raw.z])
    densities = raw[["mu"]].assign(z=raw.z * 1.0)
    raw = raw.assign(z=z)
    return syn.container(posterior=raw, predictions=raw[["mu", "z"]], log_prior=densities)


def summarized(fit, **options):
    out = azm.summarize(fit, syn.components(), options={"relabel": options})
    return azm.apply_alignment(azm.apply_alignment(out, "predictions"), "log_prior")


def test_every_result_is_what_aligning_in_that_order_gives(fit):
    """Matching by minus the means reverses the order."""
    posterior = syn.group(fit, "posterior")
    groups = {name: syn.group(fit, name) for name in syn.groups(fit)}
    fit = syn.container(**groups | {"posterior": posterior.assign(minus=-posterior.mu)})
    before, wanted = summarized(fit, by="mu"), summarized(fit, by="minus")
    found = azm.reorder(before, "k_to", by="minus")
    assert syn.groups(found) == syn.groups(wanted)
    for group in syn.groups(wanted):
        pair = (syn.group(each, group) for each in (found, wanted))
        xr.testing.assert_allclose(*(each.drop_vars("embedding", errors="ignore") for each in pair))
    assert not syn.aligned(before).equals(syn.aligned(found))


def test_names_follow_their_components_into_files_and_later_calls(fit, tmp_path):
    out = azm.summarize(fit, syn.components())
    out = azm.reorder(out, "k", by=["c2", "c1", "c0"], names=NAMES)
    out.to_netcdf(tmp_path / "named.nc")
    out = azm.reorder(az.from_netcdf(tmp_path / "named.nc"), "k", by="mu")
    out = azm.modes(azm.apply_alignment(out, "predictions"), syn.components())
    for group in ("posterior_aligned", "predictions_aligned", "mode_estimates"):
        found = syn.group(out, group)
        assert found.k.values.tolist() == NAMES[::-1]
        assert float(found.mu.sel(k="top").mean()) == pytest.approx(16, abs=1)
        assert np.ravel(found.z.isel(obs=2))[0] in (3, "top")
    assert out["partition"]["z_component"].values[out["partition"]["z"][2]] in (3, "top")
    assert azm.diagnose(out).loc["mu", "r_hat"] < 1.1
    assert "top" in str(
        [
            t.get_text()
            for t in azm.plot_aligned_trace(out, var_names="mu")[0, 0].figure.findobj(is_text)
        ]
    )


def is_text(artist):
    return hasattr(artist, "get_text")


@pytest.mark.parametrize("options", [{}, {"method": "procrustes"}, {"rotation": "oblimin"}])
def test_a_stored_rotation_still_gives_the_aligned_factors(options):
    raw = syn.turned(syn.factors(draws=10), "rotation")[["W", "F"]]
    fit = syn.container(posterior=raw, predictions=raw)
    out = syn.align(fit, factor_dims="factor", linked="F", **options)
    found = azm.reorder(out, "factor", by=["f1", "f2", "f0"], names={"f0": "first"})
    assert syn.aligned(found).factor.values.tolist() == ["f1", "f2", "first"]
    np.testing.assert_array_equal(syn.aligned(found).W, syn.aligned(out).W[..., [1, 2, 0]])
    carried = syn.group(azm.apply_alignment(found, "predictions"), "predictions_aligned")
    xr.testing.assert_allclose(carried, syn.aligned(found))


def test_orientations_still_name_the_same_raw_copies():
    means = np.kron(np.diag([1.0, 0.6]), np.ones((3, 1)))
    values = means + np.random.default_rng(0).normal(0, 0.02, (1, 80, 6, 2))
    fit = xr.Dataset({"W": ((*syn.SAMPLE, "item", "f"), values)}, {"f": ["a", "b"]})
    model = azm.Model(log_prior=lambda x: -((x["W"] - means / 4) ** 2).sum(axis=(1, 2)))
    role = azm.Loadings("W", "f", symmetry="signed_permutation")
    out = azm.representative(azm.modes(fit, role, model=model), role, model=model)
    named = azm.reorder(out, "f", by=["b", "a"], names=["weak", "strong"])
    for found in (named, azm.modes(named, role, model=model)):
        assert found["orientations"]["f_permutation"].sel(f="strong")[0] == 0
        assert azm.table(found, source="orientations")["columns of f"][0] == "strong, weak"
    assert "f a here is strong there" in azm.table(named, source="representative").attrs["caption"]


def test_labels_in_bytes_are_renamed_in_the_modes_estimates_too():
    draws = syn.mixture()[0][["mu", "z"]]
    draws = draws.assign_coords(k=draws["k"].astype("S"))
    draws["z"] = draws["z"].copy(data=draws["k"].values[draws["z"]])
    out = azm.modes(draws, azm.Components("k", allocation="z"))
    named = azm.reorder(out, "k", names=list("wxyz"))
    assert {*named["mode_estimates"]["z"].values.ravel().astype(str)} == {*"wxyz"}


def test_descriptions_of_modes_use_the_new_names():
    mu = np.random.default_rng(0).normal([[[0, 5, 20]], [[0, 9, 20]]], 0.1, (2, 100, 3))
    out = azm.modes({"mu": mu}, azm.Components("mu_dim_0"))
    named = azm.reorder(out, "mu_dim_0", by=[1, 2, 0], names=["middle", "top", "bottom"])
    before, after = (syn.group(each, "modes") for each in (out, named))
    assert after.difference[1].item() == before.difference[1].item().replace("[1]", "[middle]")
    np.testing.assert_allclose(after.entry_mean.sel(entry="mu[top]"), 20, atol=0.1)


def test_clusters_can_be_ordered_too():
    draws = syn.mixture(size=3, items=12)[0].isel(obs=[0, 1, 2, 4, 5, 8])
    out = azm.credible_ball(azm.clusters(draws, syn.components()), "z")
    out = azm.reorder(out, "z_cluster", by="mu", names=NAMES[::-1])
    again = azm.clusters(out, syn.components())
    xr.testing.assert_equal(*(syn.group(each, "posterior_clusters") for each in (out, again)))
    np.testing.assert_array_equal(out["credible_ball"]["z_center"], out["partition"]["z"])
    assert azm.table(out, source="clusters").index.tolist() == NAMES[::-1]
    np.testing.assert_allclose(out["posterior_clusters"]["mu"].mean(syn.SAMPLE), [0, 8, 16], atol=1)
    np.testing.assert_array_equal(out["partition"]["z"], [0, 1, 2, 1, 2, 2])
    assert out["partition"]["z_size"].to_series().to_dict() == {"bottom": 1, "middle": 2, "top": 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": "obs", "by": "mu"}, "along 'obs'.*'k'"),
        ({"by": "alpha"}, "by names 'alpha'"),
        ({"by": ["c0", "c0", "c1", "c2"]}, "each of 'c0'"),
        ({"names": NAMES}, "4 distinct names"),
        ({"names": {"c9": "x"}}, "names has 'c9'"),
        ({}, "by=, names= or both"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        azm.reorder(syn.relabel(syn.mixture(draws=5)[0]), **{"dim": "k"} | options)
