"""Weights for modes that predict left-out observations best, which are not posterior masses.

Yao, Vehtari and Gelman (2022), Stacking for non-mixing Bayesian computations, arXiv:2006.12335.
"""

import warnings

import numpy as np
import xarray as xr
from scipy import optimize
from scipy.special import softmax

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.data.containers import LEGACY_ARVIZ, Container
from arviz_multimodal.errors import warn
from arviz_multimodal.multimodality._psis import FEWEST_WEIGHTS, pareto_k_limit
from arviz_multimodal.multimodality.subjects import numeric_variables, read_entries


def pointwise_log_likelihood(context: Context) -> Array:
    """As (sample, observation), over all the variables of the ``log_likelihood`` group."""
    group = context.sampled("log_likelihood")
    if group is None or not (names := numeric_variables(group)):
        raise ValueError(
            "method='stacking' needs a log_likelihood group with the posterior's chains and "
            "draws. Add it with pm.compute_log_likelihood, or az.from_numpyro(log_likelihood=True)."
        )
    values = np.concatenate([read_entries(group[name]) for name in names], axis=1, dtype=float)
    if values.shape[1] < 2:
        raise ValueError(
            "method='stacking' needs a log likelihood for each observation, not a sum."
        )
    return values


def stacking_weights(log_likelihood: Array, modes: list[Array]) -> Array:
    """For the modes whose draws lie at these positions."""
    if len(modes) == 1:
        return np.ones(1)
    if (fewest := min(map(len, modes))) < FEWEST_WEIGHTS:
        raise ValueError(
            f"A mode has {fewest} draws, too few for leave-one-out prediction. Draw more, or "
            "merge it with another by calling modes with n_modes first."
        )
    elpd, k = np.stack([_leave_one_out(log_likelihood[rows]) for rows in modes], axis=-1)
    limits = [pareto_k_limit(len(rows)) for rows in modes]
    if doubtful := int((k > limits).any(axis=1).sum()):
        warn(
            f"Leave-one-out prediction is unreliable for {doubtful} of {len(k)} observations "
            f"(Pareto k above {min(limits):.2g} in some mode), and so the stacking weights may be."
        )
    predictions = softmax(elpd, axis=1)

    def loss(logits: Array) -> tuple[float, Array]:
        parts = predictions * softmax(logits)
        mixed = parts.sum(axis=1)
        return -np.log(mixed).sum(), len(mixed) * softmax(logits) - (1 / mixed) @ parts

    bounds = [(-20, 20)] * len(modes)
    return softmax(optimize.minimize(loss, np.zeros(len(modes)), jac=True, bounds=bounds).x)


def _leave_one_out(log_likelihood: Array) -> Array:
    """ArviZ's log predictive density and Pareto k for each observation."""
    import arviz  # late, because ArviZ loads pyplot

    found = np.stack([log_likelihood[0], np.zeros(log_likelihood.shape[1])])
    if (varies := np.ptp(log_likelihood, axis=0) > 0).any():
        group = xr.Dataset({"y": (("chain", "draw", "y_dim"), log_likelihood[None][..., varies])})
        data = Container({}, "log_likelihood").rebuild({"log_likelihood": group})
        with warnings.catch_warnings(action="ignore"):  # of high k, which is reported once
            loo = arviz.loo(
                data, pointwise=True, reff=1.0, **({"scale": "log"} if LEGACY_ARVIZ else {})
            )
        found[:, varies] = loo["loo_i" if LEGACY_ARVIZ else "elpd_i"], loo["pareto_k"]
    return found
