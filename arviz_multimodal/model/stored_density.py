"""The log density that a sampler stored beside its draws."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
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
    """A sampler may have added a Jacobian. Its sign is mended if the stored energy shows it."""

    values: Array  # one a draw
    source: str
    is_single: bool  # stored in single precision
    is_own: Array  # whether each value is that of its draw
    fault: str  # why some are not
    has_jacobian: bool
    was_negated: bool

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
            values = np.array(flatten(stats[name]), float)
            # PyMC's nuts_sampler="numpyro" stores the potential energy under the name lp.
            was_negated = not fault and rises_with(values, energy_of(stats))
            yield SamplerDensity(
                -values if was_negated else values,
                f"sample_stats.{name}",
                stats[name].dtype == np.float32,
                is_own,
                fault,
                # emcee moves the user's own parameters, under the user's own function.
                has_jacobian=stats.attrs.get("inference_library") != "emcee",
                was_negated=was_negated,
            )


def energy_of(stats: xr.Dataset | None) -> Array | None:
    """The Hamiltonian, as (chain, draw): a kinetic energy less the log density."""
    if stats is None or "energy" not in stats or {*stats["energy"].dims} != {*SAMPLE_DIMS}:
        return None
    return np.asarray(flatten(stats["energy"]), float).reshape(stats.sizes["chain"], -1)


def rises_with(values: Array, other: Array | None) -> bool:
    """Whether the draws' values clearly rise with a (chain, draw) quantity, within chains."""
    if other is None:
        return False
    ranks = (pd.DataFrame(x).rank(axis=1).to_numpy() for x in (values.reshape(other.shape), other))
    first, second = (np.nan_to_num(x - x.mean(axis=1, keepdims=True)).ravel() for x in ranks)
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(first @ second > scale * max(0.1, 3 / np.sqrt(len(values))))
