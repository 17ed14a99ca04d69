"""The log density that a sampler stored beside its draws."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal.data.draws import SAMPLE_DIMS, flatten

SAMPLER_NAMES = ("lp", "logp")
# Statistics of PyMC's other steps, which move a draw after NUTS has stored its lp.
OTHER_STEPS = ("scaling", "nstep_in", "p_jump")
# How far two computations of one log density may differ, as (absolute, relative).
SINGLE_ROUND_OFF, DOUBLE_ROUND_OFF = (1e-3, 5e-7), (1e-4, 1e-9)


class Fit(Protocol):
    """The draws of one group, and other groups at those draws."""

    group: str
    draws: xr.Dataset

    def sampled(self, group: str) -> xr.Dataset | None: ...


@dataclass(frozen=True)
class SamplerDensity:
    """As stored: a sampler may have added a Jacobian, or negated it."""

    values: Array  # one a draw
    source: str
    is_single: bool  # stored in single precision
    is_own: Array  # whether each value is that of its draw
    fault: str  # why some are not
    has_jacobian: bool

    @property
    def usable_rows(self) -> Array:
        """Where a value can be compared with another density's. A constant is no density."""
        rows = np.flatnonzero(self.is_own & np.isfinite(self.values))
        return rows if len(rows) > 2 and np.ptp(self.values[rows]) else rows[:0]

    def round_off(self, variables: Iterable[Array]) -> float:
        single = self.is_single or any(values.dtype == np.float32 for values in variables)
        absolute, relative = SINGLE_ROUND_OFF if single else DOUBLE_ROUND_OFF
        return absolute + relative * np.abs(self.values[np.isfinite(self.values)]).max(initial=0)


def has_stored_densities(fit: Fit) -> bool:
    """They belong to the posterior's own draws, whatever another group's coordinates are."""
    return fit.group.startswith("posterior") and not fit.group.endswith("_reweighted")


def sampler_densities(fit: Fit) -> Iterator[SamplerDensity]:
    stats = fit.sampled("sample_stats") if has_stored_densities(fit) else None
    if stats is None:
        return
    is_own, fault = np.ones(stats.sizes["chain"] * stats.sizes["draw"], bool), ""
    if "tree_depth" in stats and any(name in stats for name in OTHER_STEPS):
        is_own, fault = ~is_own, "was stored by NUTS, before other steps moved the draw"
    elif "path_length" in stats and "accepted" in stats:
        is_own = np.asarray(flatten(stats["accepted"]), bool).reshape(len(is_own), -1).all(axis=1)
        if not is_own.all():
            fault = "is that of each proposal, even a rejected one, as pm.HamiltonianMC stores it"
    for name in SAMPLER_NAMES:
        if name in stats and {*stats[name].dims} == {*SAMPLE_DIMS}:
            yield SamplerDensity(
                np.array(flatten(stats[name]), float),
                f"sample_stats.{name}",
                stats[name].dtype == np.float32,
                is_own,
                fault,
                # emcee moves the user's own parameters, under the user's own function.
                has_jacobian=stats.attrs.get("inference_library") != "emcee",
            )
