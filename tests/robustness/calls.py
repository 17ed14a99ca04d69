"""One call of every public function that takes draws, on one posterior that suits them all."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.stats
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn

FACTORS = azm.Loadings("W", ["factor", "factor_to"], symmetry="rotation", linked=["F", "Phi"])


def posterior(seed=0, chains=2, draws=24, size=3, items=24):
    """A mixture and a factor model side by side, in values that float32 holds exactly."""
    shape = {"chains": chains, "draws": draws, "size": size}
    mixture = syn.switched(syn.mixture(seed, items=items, **shape)[0], seed)
    factors = syn.turned(syn.factors(seed, items=min(items, 6), **shape), "rotation", seed)
    both = xr.merge([mixture, factors])
    floats = [name for name in both if both[name].dtype.kind == "f"]
    return both.assign({name: both[name].astype("f4").astype("f8") for name in floats})


def draws_of(data):
    return data if isinstance(data, xr.Dataset) else syn.group(data, "posterior")


def membership(data):
    y = xr.DataArray(np.linspace(0, 16, draws_of(data).sizes["obs"]), dims="obs")
    return azm.membership(data, scipy.stats.norm, observed=y, **syn.NORMAL)


def summarize(data):
    return azm.summarize(data, syn.components(), FACTORS)


def carry(data):
    whole = syn.group(syn.relabel(data), "posterior")
    fit = syn.container(posterior=whole, predictions=whole[["mu", "z"]])
    return azm.apply_alignment(syn.relabel(fit), "predictions")


def factor_likelihood(data):
    y = xr.DataArray(np.ones((5, draws_of(data).sizes["item"])), dims=("row", "item"))
    return azm.factor_log_likelihood(data, "W", "factor", observed=y, noise_sd="psi")


def drawn(plot):
    def call(data):
        plot(summarize(data))
        figure = plt.gcf()
        figure.canvas.draw()
        plt.close(figure)
        return len(figure.axes)

    return call


CALLS = {
    "summarize": summarize,
    "suggest_roles": lambda d: sorted(
        sorted(r.variables(posterior())) for r in azm.suggest_roles(d)
    ),
    "diagnose": lambda d: azm.diagnose(summarize(d))[["r_hat_raw", "r_hat", "ess_bulk"]],
    "similarity": lambda d: azm.similarity(d, "z"),
    "partition": lambda d: azm.partition(d, "z", loss="binder"),
    "expected_loss": lambda d: azm.expected_loss(d, "z", np.arange(draws_of(d).sizes["obs"]) % 2),
    "credible_ball": lambda d: azm.credible_ball(d, "z"),
    "subpartition": lambda d: azm.subpartition(d, "z", prob=0.5),
    "relabel": lambda d: syn.relabel(d, method="parameters"),
    "relabel_stephens": lambda d: syn.relabel(d, probabilities=membership(d)),
    "relabel_ecr": lambda d: syn.relabel(d, method="ecr"),
    "relabel_data": lambda d: syn.relabel(d, observed=np.arange(draws_of(d).sizes["obs"]) % 3),
    "align_loadings": lambda d: syn.align(d, method="weighted_procrustes"),
    "summarize_loadings": lambda d: azm.summarize_loadings(syn.align(d), "W"),
    "apply_alignment": carry,
    "stack_components": lambda d: azm.stack_components(d, {"both": ["mu", "sigma"]}, "part"),
    "membership": membership,
    "draw_allocations": lambda d: azm.draw_allocations(d, membership(d), name="new"),
    "representative": lambda d: azm.representative(d, "mu", "psi"),
    "representative_medoid": lambda d: azm.representative(d, FACTORS, rule="medoid"),
    "representative_partition": lambda d: azm.representative(
        d, azm.Allocation("z"), rule="best_partition"
    ),
    "modes": lambda d: azm.modes(d, syn.components()),
    "select_mode": lambda d: azm.select_mode(azm.modes(d, "psi"), 0),
    "mode_intervals": lambda d: azm.mode_intervals(azm.representative(d, "psi"), "psi"),
    "factor_log_likelihood": factor_likelihood,
} | {name: drawn(getattr(azm, name)) for name in azm.__all__ if name.startswith("plot_")}


def numbers(result):
    """What a call found, as plain arrays by name, with dims in alphabetical order."""
    if isinstance(result, xr.DataArray):
        return {"": result.transpose(*sorted(result.dims)).values}
    if isinstance(result, xr.Dataset):
        return {name: numbers(variable)[""] for name, variable in result.items()}
    if isinstance(result, pd.DataFrame):
        return {"": result.sort_index().to_numpy(float)}
    if isinstance(result, int | list):
        return {"": np.array(str(result))}
    made = [name for name in syn.groups(result) if not name.startswith("warmup")]
    if len(made) > 1:
        made.remove("posterior")
    return {(g, n): values for g in made for n, values in numbers(syn.group(result, g)).items()}
