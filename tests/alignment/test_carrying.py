import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn


def test_a_mixture_carries_to_densities_and_predicted_labels():
    clean, _ = syn.mixture()
    raw = syn.switched(clean)
    densities = xr.Dataset({"mu": -(raw.mu**2), "z": -raw.z / 7})
    fit = syn.container(
        posterior=raw, log_prior=densities, posterior_predictive=xr.Dataset({"new": raw.z})
    )
    out = azm.apply_alignment(syn.relabel(fit), "log_prior")
    out = azm.apply_alignment(out, "posterior_predictive", allocation="new")
    np.testing.assert_array_equal(out["log_prior_aligned"]["mu"], -(clean.mu**2))
    np.testing.assert_array_equal(out["log_prior_aligned"]["z"], densities.z)
    np.testing.assert_array_equal(out["posterior_predictive_aligned"]["new"], clean.z)
    with pytest.warns(azm.MultimodalWarning, match="allocation='new'"):
        azm.apply_alignment(out, "posterior_predictive")
    assert "log_prior_aligned" not in syn.groups(syn.relabel(out, method="order"))


@pytest.mark.parametrize("symmetry", ["sign", "signed_permutation", "rotation"])
def test_loadings_carry_to_new_scores(symmetry):
    raw = syn.turned(syn.factors(), symmetry)
    fit = syn.container(posterior=raw, predictions=xr.Dataset({"G": raw.F}))
    out = azm.apply_alignment(syn.align(fit, symmetry), "predictions", linked="G")
    np.testing.assert_allclose(out["predictions_aligned"]["G"], syn.aligned(out).F)


def test_log_densities_never_change_sign_and_cannot_rotate():
    clean = syn.factors()
    raw = syn.turned(clean, "signed_permutation")
    fit = syn.container(posterior=raw, log_prior=xr.Dataset({"W": -(raw.W**2), "psi": raw.psi}))
    out = azm.apply_alignment(syn.align(fit, "signed_permutation"), "log_prior")
    np.testing.assert_allclose(out["log_prior_aligned"]["W"], -(clean.W**2))
    with pytest.warns(azm.MultimodalWarning, match="'W' cannot follow"):
        out = azm.apply_alignment(syn.align(fit), "log_prior")
    assert list(syn.group(out, "log_prior_aligned")) == ["psi"]


def test_one_sign_with_no_axis_carries():
    raw = syn.turned(syn.factors(size=1), "sign")[["W", "F"]].isel(factor=0, drop=True)
    fit = syn.container(posterior=raw, predictions=raw[["F"]])
    out = azm.align_loadings(fit, "W", None, symmetry="sign", linked="F")
    out = azm.apply_alignment(out, "predictions")
    np.testing.assert_array_equal(out["predictions_aligned"]["F"], syn.aligned(out).F)


def test_other_draws_are_refused():
    raw = syn.switched(syn.mixture()[0])
    out = syn.relabel(syn.container(posterior=raw, prior=raw, predictions=raw.isel(chain=[0])))
    for name, cause in [("prior", "other draws"), ("predictions", "other chains or draws")]:
        with pytest.raises(ValueError, match=cause):
            azm.apply_alignment(out, name)
    with pytest.raises(ValueError, match="no stored transform"):
        azm.apply_alignment(syn.container(posterior=raw, predictions=raw), "predictions")
