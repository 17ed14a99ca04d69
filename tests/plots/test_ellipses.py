import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm

MEANS = np.array([[-4.0, 0], [4, 2]])
SD, RHO = np.array([[0.5, 2], [3, 0.6]]), np.array([0.8, -0.6])
CORRELATIONS = np.array([[[1, rho], [rho, 1]] for rho in RHO])
COVARIANCES = SD[..., None] * CORRELATIONS * SD[:, None]
FORMS = {
    "covariance": lambda cov: {"S": cov},
    "precision": lambda cov: {"S": np.linalg.inv(cov)},
    "cholesky": lambda cov: {"S": np.linalg.cholesky(cov)},
    "packed": lambda cov: {"S": np.linalg.cholesky(cov)[..., *np.tril_indices(2)]},
    "numpyro": lambda cov: {"S": np.linalg.cholesky(correlations(cov)), "sd": scales(cov)},
    "pymc": lambda cov: FORMS["packed"](cov) | {"corr": correlations(cov), "sd": scales(cov)},
}


def scales(covariances):
    return np.sqrt(covariances.diagonal(0, -2, -1))


def correlations(covariances):
    return covariances / scales(covariances)[..., None] / scales(covariances)[..., None, :]


def relabelled(form, covariances=COVARIANCES, means=MEANS, shared=None, data=None):
    """Two chains with opposite labels, and 400 items from each of the first two components."""
    rng = np.random.default_rng(0)
    pairs = zip(MEANS, covariances if data is None else data, strict=False)
    y = np.concatenate([rng.multivariate_normal(mean, cov, 400) for mean, cov in pairs])
    noise = rng.normal(0, 0.02, (2, 20, len(means), 2, 2))
    noisy = covariances + noise @ noise.swapaxes(-1, -2)
    values = {"mu": means + noise[..., 0], **form(noisy)}
    draws = {
        name: (
            ("chain", "draw", "k", *(f"{name}_dim_{axis}" for axis in range(x.ndim - 3))),
            np.stack([x[0], x[1, :, ::-1]]),
        )
        for name, x in values.items()
    }
    if shared is not None:
        draws["common"] = ("chain", "draw", "row", "column"), np.tile(shared, (2, 20, 1, 1))
    observed = xr.Dataset({"y": (("obs", "feature"), y)}, {"feature": ["length", "width"]})
    fit = xr.DataTree.from_dict({"posterior": xr.Dataset(draws), "observed_data": observed})
    return azm.relabel(fit, "k")


def drawn(ax):
    """The centres and covariances of the ellipses of 1 sd, from left to right."""
    inner = sorted(ax.patches[::2], key=lambda ellipse: ellipse.center[0])
    maps = np.array([ellipse.get_patch_transform().get_matrix()[:2, :2] for ellipse in inner])
    return [ellipse.center for ellipse in inner], maps @ maps.swapaxes(1, 2)


@pytest.mark.parametrize("form", FORMS)
def test_ellipses_have_the_covariances_however_those_are_stored(form):
    ax = azm.plot_components(relabelled(FORMS[form]))[0]
    centres, covariances = drawn(ax)
    np.testing.assert_allclose(centres, MEANS, atol=0.02)
    np.testing.assert_allclose(covariances, COVARIANCES, atol=0.01)
    assert len(ax.collections[0].get_offsets()) == 800
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("length", "width")


@pytest.mark.parametrize("power", [1, 2, -2])
def test_scales_variances_and_precisions_are_told_apart(power):
    diagonal = COVARIANCES * np.eye(2)
    out = relabelled(lambda cov: {"s": scales(cov) ** power}, diagonal)
    np.testing.assert_allclose(drawn(azm.plot_components(out)[0])[1], diagonal, atol=0.01)


def test_a_common_covariance_serves_every_component():
    common = COVARIANCES[[0, 0]]
    out = relabelled(lambda cov: {}, common, shared=common[0])
    np.testing.assert_allclose(drawn(azm.plot_components(out)[0])[1], common)


def test_an_empty_component_gets_no_ellipse():
    out = relabelled(FORMS["covariance"], COVARIANCES[[0, 1, 1]], np.r_[MEANS, [[60, 60]]])
    ax = azm.plot_components(out)[0]
    assert len(drawn(ax)[0]) == 2 and "Without 1 empty component" in ax.get_title()


@pytest.mark.parametrize("options", [{"data": 3 * COVARIANCES}, {"means": MEANS[:, ::-1]}])
def test_variables_that_the_data_does_not_bear_out_give_no_ellipses(options):
    axes = azm.plot_components(relabelled(FORMS["covariance"], **options))
    assert not any(ax.patches for ax in axes)


def test_no_panel_or_trace_is_a_cholesky_entry_a_constant_or_a_mirror_image():
    out = relabelled(FORMS["pymc"])
    panels = {ax.get_xlabel() for ax in azm.plot_components(out)[1:]}
    assert panels == {"mu[0]", "mu[1]", "corr[0, 1]", "sd[0]", "sd[1]"}
    rows = {ax.get_ylabel().replace("\n", "") for ax in azm.plot_aligned_trace(out)[:, 0]}
    assert rows == panels
    assert len(azm.plot_components(out, "S")) == 3


@pytest.mark.parametrize("form", ["cholesky", "packed", "numpyro"])
def test_ellipses_replace_the_cholesky_factor_that_they_come_from(form):
    axes = azm.plot_components(relabelled(FORMS[form]))
    assert axes[0].patches and not any(ax.get_xlabel().startswith("S[") for ax in axes)
