"""The log density that a sampler stored beside its draws."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import SAMPLE_DIMS, flatten

SAMPLER_NAMES = ("lp", "logp")
# Statistics of PyMC's Metropolis and slice steps, which move a draw after NUTS has stored its lp.
OTHER_STEPS = ("scaling", "nstep_in", "p_jump")


@dataclass(frozen=True)
class SamplerDensity:
    values: Array  # one a draw; NaN where it is known to be another point's
    source: str
    is_single: bool  # stored in single precision


def sampler_densities(context: Context) -> Iterator[SamplerDensity]:
    """As stored: a sampler may have added a Jacobian, or negated it."""
    # They belong to the posterior's own draws, whatever another group's coordinates are.
    stats = context.sampled("sample_stats") if context.group == "posterior" else None
    if stats is None or any(name in stats for name in OTHER_STEPS):
        return
    for name in SAMPLER_NAMES:
        if name in stats and {*stats[name].dims} == {*SAMPLE_DIMS}:
            values = np.array(flatten(stats[name]), float)
            values[holds_proposal(stats)] = np.nan
            yield SamplerDensity(values, f"sample_stats.{name}", stats[name].dtype == np.float32)


def holds_proposal(stats: xr.Dataset) -> Array:
    """Which draws' statistics are a rejected proposal's, as ``pm.HamiltonianMC`` stores them."""
    if "path_length" in stats and "accepted" in stats and stats["accepted"].ndim == 2:
        return ~np.asarray(flatten(stats["accepted"]), bool)
    return np.zeros(stats.sizes["chain"] * stats.sizes["draw"], bool)
