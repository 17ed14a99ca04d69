"""One call of every public function, on one posterior that suits them all."""

import warnings
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.stats
import xarray as xr
from matplotlib.patches import Rectangle, StepPatch

import arviz_multimodal as azm
from tests import synthetic as syn

FACTORS = azm.Loadings("W", ["factor", "factor_to"], symmetry="rotation", linked=["F", "Phi"])
NOISE_SD = 0.03 * np.sqrt(2)
TILT = np.linspace(-0.1, 0.1, 6)  # without which the items would be exchangeable


def unscrambled(chains=2, draws=24, size=3, items=12):
    """A mixture and a factor model side by side."""
    shape = {"chains": chains, "draws": draws, "size": size}
    factors = syn.factors(items=min(items, 6), **shape).isel(person=slice(4))
    return rounded(xr.merge([syn.mixture(items=items, **shape)[0], factors]))


def scrambled(truth):
    return rounded(syn.turned(syn.switched(truth), "rotation"))


def rounded(draws):
    """In values that float32 holds exactly."""
    floats = [name for name in draws if draws[name].dtype.kind == "f"]
    return draws.assign({name: draws[name].astype("f4").astype("f8") for name in floats})


def draws_of(data):
    return data if isinstance(data, xr.Dataset) else syn.group(data, "posterior")


def observations(data):
    items, size = (draws_of(data).sizes[dim] for dim in ("obs", "k"))
    return xr.DataArray(8 * (np.arange(items) % size) + np.linspace(-1, 1, items), dims="obs")


def halves(data):
    return np.arange(draws_of(data).sizes["obs"]) % 2


def membership(data):
    return azm.membership(data, scipy.stats.norm, observed=observations(data), **syn.NORMAL)


def hidden_states(data):
    moves = xr.DataArray(np.full([draws_of(data).sizes["k"]] * 2, 1.0), dims=["k", "k_to"])
    given = {"transition": moves / len(moves), "observed": observations(data), "loc": "mu"}
    return azm.state_probabilities(data, scipy.stats.norm, ["k", "k_to"], scale="sigma", **given)


def resample(data):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The weights' effective size")
        return azm.resample(data, weights=draws_of(data)["alpha"] ** 2)


def noise_only(data):
    """The one variable that the models below have, in the same kind of container."""
    psi = draws_of(data)[["psi"]]
    return psi if isinstance(data, xr.Dataset) else syn.container(posterior=psi)


def noise_model(prior_mean):
    """With a prior mean of 1, its posterior is that of `psi`: normal, with an sd of 0.03."""

    def around(centre):
        return lambda x: scipy.stats.norm.logpdf(x["psi"], centre, NOISE_SD).sum(axis=1)

    return azm.Model(log_prior=around(prior_mean + TILT), log_likelihood=around(1 - TILT))


def explore(data):
    model = azm.Model(
        log_density=lambda x: scipy.stats.norm.logpdf(x["psi"], 1, 0.03).sum(axis=1),
        sample_prior=lambda n, rng: {"psi": rng.random((n, draws_of(data).sizes["item"]))},
    )
    return azm.explore(data, model=model, n_starts=5, sample=lambda starts: data)


def carry(data):
    whole = syn.group(syn.relabel(data), "posterior")
    fit = syn.container(posterior=whole, predictions=whole[["mu", "z"]])
    return azm.apply_alignment(syn.relabel(fit), "predictions")


def factor_likelihood(data):
    y = xr.DataArray(np.ones((5, draws_of(data).sizes["item"])), dims=("row", "item"))
    return azm.factor_log_likelihood(data, "W", "factor", observed=y, noise_sd="psi")


# Each call takes draws, and is listed under a variable that it cannot do without.
NEEDING = {
    "z": {
        "summarize": lambda d: azm.summarize(d, syn.components(), FACTORS),
        "similarity": lambda d: azm.similarity(d, "z"),
        "partition": lambda d: azm.partition(d, "z", loss="binder"),
        "expected_loss": lambda d: azm.expected_loss(d, "z", halves(d)),
        "credible_ball": lambda d: azm.credible_ball(d, "z"),
        "subpartition": lambda d: azm.subpartition(d, "z", prob=0.5),
        "representative_partition": lambda d: azm.representative(
            d, azm.Allocation("z"), rule="best_partition"
        ),
        "relabel_ecr": lambda d: syn.relabel(d, method="ecr"),
        "relabel_data": lambda d: syn.relabel(d, observed=observations(d)),
        "apply_alignment": carry,
        "clusters": lambda d: azm.clusters(d, syn.components()),
    },
    "mu": {
        "relabel": lambda d: syn.relabel(d, method="parameters"),
        "relabel_stephens": lambda d: syn.relabel(d, probabilities=membership(d)),
        "membership": membership,
        "mixture_density": lambda d: azm.mixture_density(
            d, scipy.stats.norm, at=[0, 8], **syn.NORMAL
        ),
        "state_probabilities": hidden_states,
        "draw_allocations": lambda d: azm.draw_allocations(d, membership(d), name="new"),
        "representative": lambda d: azm.representative(d, "mu", "psi"),
        "modes": lambda d: azm.modes(d, syn.components()),
    },
    "W": {
        "align_loadings": lambda d: syn.align(d, method="weighted_procrustes"),
        "summarize_loadings": lambda d: azm.summarize_loadings(syn.align(d), "W"),
        "representative_medoid": lambda d: azm.representative(d, FACTORS, rule="medoid"),
        "factor_log_likelihood": factor_likelihood,
    },
    "psi": {
        "reweight": lambda d: azm.reweight(d, "psi"),
        "select_mode": lambda d: azm.select_mode(azm.modes(d, "psi"), 0),
        "mode_intervals": lambda d: azm.mode_intervals(
            azm.representative(d, "psi"), "psi", prob=0.95
        ),
    },
    None: {
        "suggest_roles": lambda d: sorted(
            sorted(role.variables(unscrambled())) for role in azm.suggest_roles(d)
        ),
        "resample": resample,
        "log_evidence": lambda d: azm.log_evidence(noise_only(d), model=noise_model(1)),
        "explore": explore,
        "prior_effect": lambda d: azm.prior_effect(
            noise_only(d), "psi", model=noise_model(1), neutral=noise_model(1.02)
        ),
        "concat_runs": lambda d: azm.concat_runs([d, d], ["k", "k_to"]),
        "stack_components": lambda d: azm.stack_components(d, {"both": ["mu", "sigma"]}, "part"),
    },
}
CALLS = {name: call for calls in NEEDING.values() for name, call in calls.items()}
NEEDING_MANY_DRAWS = ("log_evidence", "prior_effect")  # from a few, they rightly give NaN


def marks(plot, **options):
    """A plot as the values that it shows, by panel and kind of mark."""

    def call(result):
        found = {}
        for panel, ax in enumerate(np.ravel(plot(result, **options))):
            shown = {
                "cells": [image.get_array() for image in ax.images],
                "lines": [line.get_ydata() for line in ax.lines],
                "points": [points.get_offsets() for points in ax.collections],
                "steps": [bars.get_data().values for bars in ax.findobj(StepPatch)],
                "widths": [box.get_width() for box in ax.patches if isinstance(box, Rectangle)],
            }
            for kind, values in shown.items():
                if values:
                    found[panel, kind] = np.concatenate([np.ravel(value) for value in values])
        ax.figure.set_layout_engine("none")  # which takes most of a drawing's time
        plt.close(ax.figure)
        return found | {"figure": ax.figure}

    return call


def methods_paragraph(result):
    with mock.patch("arviz_multimodal.reporting.page.rendering.figures_for", return_value=[]):
        page = azm.report(result)
    assert "could not be made" not in page
    return [page.methods]


# Each of these takes what `summarize` returns.
READERS = {
    "diagnose": lambda result: azm.diagnose(result)[["r_hat_raw", "r_hat", "ess_bulk"]],
    "reorder": lambda result: azm.reorder(result, "k", by=-result["posterior_aligned"]["mu"]),
    "report": methods_paragraph,
    "table": lambda result: azm.table(result)[["size", "mu", "sigma", "w"]],
    "plot_aligned_trace": marks(azm.plot_aligned_trace, var_names=["mu", "W"], max_rows=2),
    "plot_credible_ball": marks(azm.plot_credible_ball),
    "plot_loadings": marks(azm.plot_loadings, kind="heatmap"),
    "plot_modes": marks(azm.plot_modes),
    "plot_components": marks(azm.plot_components, var_names="mu"),
    "plot_membership": marks(azm.plot_membership, sort=False),
    "plot_n_clusters": marks(azm.plot_n_clusters),
    "plot_positions": marks(azm.plot_positions),
    "plot_psm": marks(azm.plot_psm),
}


def numbers(result):
    """What a call found, as plain arrays by name, with dims in alphabetical order."""
    if isinstance(result, xr.DataArray):
        return {"": result.variable.transpose(*sorted(result.dims)).values}
    if isinstance(result, xr.Dataset):
        return {name: numbers(variable)[""] for name, variable in result.items()}
    if isinstance(result, pd.DataFrame):
        return {"": result.sort_index().to_numpy(float)}
    if isinstance(result, list):
        return {"": np.array(str(result))}
    if isinstance(result, dict):
        return {key: values for key, values in result.items() if key != "figure"}
    made = [name for name in syn.groups(result) if not name.startswith("warmup")]
    if len(made) > 1:
        made.remove("posterior")
    return {(g, n): values for g in made for n, values in numbers(syn.group(result, g)).items()}
