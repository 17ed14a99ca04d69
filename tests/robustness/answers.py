"""The right answer of each call, from the definitions.

Each check takes the result, the raw draws and the truth: those draws before they were scrambled.
Nearly all draws must agree on the partition, and there must be one mode.
"""

import numpy as np
import scipy.stats
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests import synthetic as syn
from tests.partitions.oracle import draw_losses, together
from tests.robustness.calls import halves, observations


def flat(variable):
    return variable.values.reshape(-1, *variable.shape[2:])


def sharing(raw):
    return together(flat(raw.z)).mean(axis=0)


def similarity(out, raw, truth):
    assert_allclose(out["similarity"]["z"], sharing(raw), rtol=1e-6)


def usual_partition(group, name="z"):
    def check(out, raw, truth):
        assert_array_equal(together(out[group][name]), sharing(raw) > 0.5)

    return check


def expected_loss(out, raw, truth):
    assert_allclose(out, draw_losses(flat(raw.z), halves(raw)).mean(), atol=1e-6)


def credible_ball(out, raw, truth):
    usual_partition("credible_ball", "z_center")(out, raw, truth)
    ball = syn.group(out, "credible_ball")
    distances = draw_losses(flat(raw.z), ball.z_center.values)
    assert_allclose(ball.z_radius, np.quantile(distances, 0.95, method="inverted_cdf"), atol=1e-6)
    assert_allclose(ball.z_probability, np.mean(distances <= float(ball.z_radius) + 1e-6))


def subpartition(out, raw, truth):
    usual_partition("subpartition")(out, raw, truth)
    agree = (together(flat(raw.z)) == (sharing(raw) > 0.5)).all(axis=(1, 2))
    assert out["subpartition"]["z"].min() == 0
    assert_allclose(out["subpartition"]["z_probability"], agree.mean())


def relabelled(out, raw, truth):
    """Components are known by their `sigma`, which no case alters."""
    aligned = syn.aligned(out)
    order = np.argmax(flat(aligned.sigma)[0][:, None] == flat(truth.sigma)[0], axis=1)
    assert_array_equal(aligned.sigma, truth.sigma[..., order])
    assert (np.diff(flat(aligned.mu).mean(axis=0)) >= 0).all()
    taken = np.argmax(aligned.sigma.values[..., None] == raw.sigma.values[..., None, :], axis=-1)
    for name in ("mu", "w"):
        assert_array_equal(aligned[name], np.take_along_axis(raw[name].values, taken, -1))
    assert_array_equal(np.take_along_axis(taken, aligned.z.values.astype(int), -1), raw.z)
    assert_array_equal(aligned.p, truth.p[..., order, order])


def carried(out, raw, truth):
    relabelled(out, raw, truth)
    for name in ("mu", "z"):
        assert_array_equal(out["predictions_aligned"][name], syn.aligned(out)[name])


def probabilities(raw):
    """As (chain, draw, item, component)."""
    w, mu, sigma = (raw[name].values[:, :, None] for name in ("w", "mu", "sigma"))
    densities = w * scipy.stats.norm.pdf(observations(raw).values[:, None], mu, sigma)
    return densities / densities.sum(axis=-1, keepdims=True)


def membership(out, raw, truth):
    assert_allclose(out.transpose(*syn.SAMPLE, "obs", "k"), probabilities(raw), atol=1e-6)


def drawn_labels(out, raw, truth):
    drawn = np.take_along_axis(probabilities(raw), out["posterior"]["new"].values[..., None], -1)
    assert drawn.min() > 1e-6  # which leaves one choice where components are apart


def raw_draw(out, raw, truth):
    draw = syn.group(out, "representative")
    source = raw.sel(chain=int(draw.source_chain), draw=int(draw.source_draw))
    for name, values in source.items():
        assert_array_equal(draw[name], values)


def best_partition(out, raw, truth):
    raw_draw(out, raw, truth)
    usual_partition("representative")(out, raw, truth)


def one_mode(out, raw, truth):
    assert_array_equal(out["modes"]["share"], [1])
    assert_array_equal(out["modes"]["label"], np.zeros(raw.alpha.shape))


def all_draws(out, raw, truth):
    assert_array_equal(flat(out["posterior"]["psi"]), flat(raw.psi))


def mode_intervals(out, raw, truth):
    assert_allclose(out["mean"], flat(raw.psi).mean(axis=0))
    assert_allclose([out.lower, out.upper], np.quantile(flat(raw.psi), [0.025, 0.975], axis=0))


def assert_close(found, expected, share):
    """To within a share of the largest entry, whatever the units."""
    assert_allclose(found, expected, rtol=0, atol=share * np.abs(expected).max())


def gram(loadings):
    return loadings @ np.swapaxes(loadings, -1, -2)


def rotated(out, raw, truth):
    loadings, scores = (syn.aligned(out)[name].values for name in ("W", "F"))
    assert_close(gram(loadings), gram(raw.W.values), 1e-5)
    assert_close(loadings @ scores, raw.W.values @ raw.F.values, 1e-5)
    assert_close(loadings, np.broadcast_to(loadings[0, 0], loadings.shape), 0.15)


def mean_loadings(out, raw, truth):
    assert_close(gram(out.W_mean.values), gram(flat(truth.W).mean(axis=0)), 0.01)


def factor_likelihood(out, raw, truth):
    """Along the axes of the covariance, which stay accurate for loadings of any size."""
    psi = flat(raw.psi)
    axes, lengths, _ = np.linalg.svd(flat(raw.W) / psi[..., None])
    sd = np.ones(psi.shape)
    sd[:, : lengths.shape[1]] = np.hypot(1, lengths)
    y = np.einsum("sij,si->sj", axes, 1 / psi)
    assert_allclose(flat(out), 5 * (scipy.stats.norm.logpdf(y, 0, sd) - np.log(psi)).sum(axis=1))


def stacked(out, raw, truth):
    both = out["posterior"]["both"].transpose("part", ...)
    assert_array_equal(both, xr.concat([raw.mu, raw.sigma], "part"))


def summary(out, raw, truth):
    partition = usual_partition("partition")
    for check in (relabelled, rotated, similarity, partition, credible_ball, raw_draw):
        check(out, raw, truth)
    # With fewer items than factors, no loading tells the sign of the last factor's scores.
    if raw.sizes["item"] >= raw.sizes["factor"]:
        one_mode(out, raw, truth)


ANSWERS = {
    "summarize": summary,
    "similarity": similarity,
    "partition": usual_partition("partition"),
    "expected_loss": expected_loss,
    "credible_ball": credible_ball,
    "subpartition": subpartition,
    "representative_partition": best_partition,
    "relabel_ecr": relabelled,
    "relabel_data": relabelled,
    "apply_alignment": carried,
    "relabel": relabelled,
    "relabel_stephens": relabelled,
    "membership": membership,
    "draw_allocations": drawn_labels,
    "representative": raw_draw,
    "modes": one_mode,
    "align_loadings": rotated,
    "summarize_loadings": mean_loadings,
    "representative_medoid": raw_draw,
    "factor_log_likelihood": factor_likelihood,
    "select_mode": all_draws,
    "mode_intervals": mode_intervals,
    "stack_components": stacked,
}


def trace(shown, out):
    for panel, group in enumerate(["posterior", "posterior_aligned"]):
        lines = shown[panel, "lines"]
        assert_array_equal(lines[~np.isnan(lines)], flat(out[group]["mu"]).T.ravel())


def ball(shown, out):
    sizes = np.sort(out["partition"]["z_size"])
    for panel in range(4):
        rows = shown[panel, "points"][1::2]
        assert_array_equal(np.sort(np.unique(rows, return_counts=True)[1]), sizes)


def loadings(shown, out):
    in_first_mode = flat(syn.aligned(out).W)[flat(out["modes"]["label"]) == 0]
    assert_close(shown[0, "cells"], in_first_mode.mean(axis=0).ravel(), 1e-6)


def modes(shown, out):
    assert_array_equal(np.sort(shown[0, "points"]), np.sort(out["modes"]["embedding"], axis=None))


def psm(shown, out):
    assert_allclose(np.sort(shown[0, "cells"]), np.sort(out["similarity"]["z"], axis=None))
    assert_array_equal(shown[0, "widths"], out["partition"]["z_size"])


# Each of these takes a plot's marks and the result that was plotted.
PICTURES = {
    "plot_aligned_trace": trace,
    "plot_credible_ball": ball,
    "plot_loadings": loadings,
    "plot_modes": modes,
    "plot_psm": psm,
}
