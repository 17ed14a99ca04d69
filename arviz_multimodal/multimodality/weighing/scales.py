"""Decide how the modes of a fit can be weighed, and weigh them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from arviz_multimodal._runtime import Array, serial_blas
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    Names,
    as_names,
    flatten,
    get_variable,
    n_samples,
)
from arviz_multimodal.data.weights import share_ess, source_draws, statistics_group
from arviz_multimodal.errors import listing
from arviz_multimodal.mixtures.sampling import was_drawn_afterwards
from arviz_multimodal.model.binding import Density
from arviz_multimodal.multimodality._mixing import UNSETTLED, chains_cross, indicator_ess
from arviz_multimodal.multimodality.orientations.copies import copies_of
from arviz_multimodal.multimodality.subjects import Subjects, numeric_variables
from arviz_multimodal.multimodality.weighing._copies import densest_copies, orientations
from arviz_multimodal.multimodality.weighing._hidden_jacobians import (
    usual_effect,
    usual_log_jacobians,
)
from arviz_multimodal.multimodality.weighing._jacobians import (
    Transforms,
    check_transform,
    likely_transform,
    log_jacobian,
)
from arviz_multimodal.multimodality.weighing._masses import Declined, masses
from arviz_multimodal.multimodality.weighing._reciprocal_sampling import (
    FREE_VARS_HINT,
    Jacobian,
    check_size,
    estimate_mass,
    free_coordinates,
)
from arviz_multimodal.multimodality.weighing.integrals import (
    COVERAGE,
    TOO_ROUGH,
    Integrals,
    check_consistent,
)
from arviz_multimodal.multimodality.weighing.log_density import (
    SUM,
    LogDensity,
    LogDensityLike,
    choose_log_density,
    has_usable_lp,
)
from arviz_multimodal.role import is_opaque

UNNAMED_TRANSFORMS = (
    "The sampler's transforms were not named, so the error allows for a Jacobian as large as the "
    "draws leave room for, such as that of unknown bounds. To remove it, pass model=."
)
NO_POTENTIAL = (
    "The model has no Potential or factor, which log_prior + log_likelihood would omit. "
    "There is no lp to check that against."
)
VISITED_ONLY = (
    "No role was given, so a symmetric copy of a mode has mass only if a chain visited it."
)
PRECISE_SHARE = 0.01  # a standard error that bridge sampling would do little to improve on


@dataclass(frozen=True)
class Weights:
    """Each mode's mass and its error, how they were found, and why if they are NaN."""

    mass: Array
    error: Array
    method: str
    log_density: str = "not needed"
    reason: str = ""
    outweighed: Array | None = None
    assumes: str = ""


class Scales:
    """What the user said about the density, checked at once, and the weighing that uses it."""

    def __init__(
        self,
        context: Context,
        log_density: LogDensityLike = None,
        free_vars: Names | None = None,
        transforms: Transforms | None = None,
    ) -> None:
        given = {"log_density": log_density, "free_vars": free_vars, "transforms": transforms}
        if context.model is not None and (both := [n for n in given if given[n] is not None]):
            raise ValueError(
                "The model supplies its density, free variables and supports. Pass model= or "
                f"{listing(both)}, not both."
            )
        if transforms is not None and not isinstance(transforms, Mapping):
            raise TypeError("transforms must be a dict by variable, such as {'sigma': 'log'}.")
        for name in (*as_names(free_vars), *(transforms or {})):
            get_variable(context.draws, name)
        for name, transform in (transforms or {}).items():
            check_transform(name, transform)
        self.context, self.free_vars, self.transforms = context, as_names(free_vars), transforms
        self._density = None if log_density is None else choose_log_density(context, log_density)

    @property
    def density(self) -> LogDensity:
        """Read on first use: a stored log likelihood can be as large as the posterior."""
        self._density = self._density or choose_log_density(self.context)
        return self._density

    @property
    def jacobian(self) -> Jacobian:
        if self.density.source == SUM or (
            self.density.jacobian == "absent" and not self.transforms
        ):
            return "none"
        return "unknown" if self.transforms is None else "named"

    @serial_blas()
    def weigh(self, subjects: Subjects, label: Array) -> Weights:
        settled = label[label != UNSETTLED]
        share = np.bincount(settled) / len(settled)
        if len(share) == 1:
            return Weights(share, np.zeros(1), "single mode")
        counted, model = self._from_shares(subjects, label, share), self.context.density
        copies = copies_of(self.context, subjects.roles)
        if copies and not (copies.is_exact or copies.obstacle):
            counted = None  # shares leave out the copies that no chain visited
        if counted and (counted.error.max() <= PRECISE_SHARE or counted.method != "share"):
            return counted
        if model and model.is_complete:
            bridged = _from_model(subjects, model, label)
            if not counted or bridged.error.max() < COVERAGE * counted.error.max():
                return bridged
        return counted or self._from_stored(subjects, label, share)

    def _from_shares(self, subjects: Subjects, label: Array, share: Array) -> Weights | None:
        stats = self.context.sampled(statistics_group(self.context.group))
        if (origin := source_draws(stats)) is not None:
            error = np.sqrt(share * (1 - share) / share_ess(label, origin))
            return Weights(share, error, "weighted share")
        if chains_cross(label, subjects.chain):
            return Weights(share, np.sqrt(share * (1 - share) / indicator_ess(label)), "share")
        return None

    def _from_stored(self, subjects: Subjects, label: Array, share: Array) -> Weights:
        source = "none" if self.density.values is None else self.density.source
        try:
            mass, error = self._from_density(subjects, label)
        except Declined as declined:
            reason = (
                f"Chains rarely cross between modes, and no mass was estimated: {declined}. "
                "To weigh the modes with the model's own prior and likelihood, pass model=."
            )
            return Weights(
                share * np.nan, share * np.nan, "none", source, reason, declined.outweighed
            )
        return Weights(mass, error, "log density", source, assumes=self._assumption())

    def _assumption(self) -> str:
        if self.density.source == SUM and not has_usable_lp(self.context):
            return NO_POTENTIAL
        return UNNAMED_TRANSFORMS if self.jacobian == "unknown" else ""

    def _from_density(self, subjects: Subjects, label: Array) -> tuple[Array, Array]:
        if self.density.values is None:
            raise Declined(f"{self.density.source}; pass log_density")
        if {*self.context.coords} - {*SAMPLE_DIMS}:
            raise Declined("coords leaves out parameters that the log density depends on")
        _check_copies(subjects, label, self.density.values)
        kept = label != UNSETTLED
        raw = self._free_variables(label)
        aligned = raw | {
            name: subjects.entries[name].reshape(values.shape).astype(float)
            for name, values in raw.items()
            if name in subjects.entries and _keeps_volume(subjects, name)
        }
        included, doubts = self._log_jacobian(raw, kept)
        density = (self.density.values - included)[kept]
        free = free_coordinates({name: x[kept] for name, x in aligned.items()}, label[kept])
        rng, chain = self.context.rng(), subjects.chain[kept]
        mass, error = estimate_mass(free, density, self.jacobian, label[kept], chain, rng)
        return mass, np.hypot(error, usual_effect(mass, label[kept], doubts))

    def _free_variables(self, label: Array) -> dict[str, Array]:
        """Raw draws of the continuous parameters. Only free ones have a ``log_prior``."""
        draws = self.context.draws
        prior = self.context.sampled("log_prior") or ()
        names = self.free_vars or [name for name in numeric_variables(draws) if name in prior]
        sampled = (n for n in numeric_variables(draws) if not was_drawn_afterwards(draws[n]))
        names = names or [name for name in sampled if name != self.density.source]
        if (size := sum(draws[name].size for name in names) // n_samples(draws)) > 1000:
            check_size(size, int(np.bincount(label[label != UNSETTLED]).min()))
        found = {}
        for name in names:
            values = np.asarray(flatten(draws[name]), float)
            if not np.isfinite(values).all():
                raise Declined(f"{name!r} is not finite; {FREE_VARS_HINT}")
            if (values % 1 != 0).any():
                found[name] = values
            elif any(
                np.ptp(values[label == mode], axis=0).any() for mode in range(label.max() + 1)
            ):
                raise Declined(
                    f"{name!r} is discrete; if the log density sums over it, leave it out of "
                    "free_vars"
                )
        return found

    def _log_jacobian(
        self, raw: Mapping[str, Array], kept: Array
    ) -> tuple[Array, dict[str, list[Array]]]:
        """The Jacobian term taken to be in the density, and by variable how that may be wrong."""
        included = np.zeros(n_samples(self.context.draws))
        if self.jacobian == "none":
            return included, {}
        for name, transform in (self.transforms or {}).items():
            included += log_jacobian(
                np.asarray(flatten(self.context.draws[name]), float), transform
            )
            if not np.isfinite(included).all():
                raise ValueError(
                    f"{name!r} has draws on or outside the bounds of its transform {transform!r}. "
                    "Name the transform that the sampler used."
                )
        if self.jacobian == "named":
            return included, {}
        doubts = {}
        for name, values in raw.items():
            guess = likely_transform(values) if self.density.jacobian == "likely" else None
            included += (term := log_jacobian(values, guess))
            largest = max((x[0].size for other, x in raw.items() if other != name), default=0)
            doubts[name] = [term[kept] - x for x in usual_log_jacobians(values[kept], largest)]
        return included, doubts


def _from_model(subjects: Subjects, model: Density, label: Array) -> Weights:
    try:
        integrals = Integrals(subjects, model, label).by_mode()
        check_consistent(integrals)
        values, errors = np.array([integral[:2] for integral in integrals]).T
        mass, error = masses(values, errors, TOO_ROUGH)
    except Declined as declined:
        unknown, reason = np.full(label.max() + 1, np.nan), f"No mass was estimated: {declined}."
        return Weights(unknown, unknown, "none", "model", reason, declined.outweighed)
    assumes = "" if subjects.actions else VISITED_ONLY
    return Weights(mass, COVERAGE * error, "bridge sampling", "model", assumes=assumes)


def _keeps_volume(subjects: Subjects, name: str) -> bool:
    """Whether a variable was only permuted or flipped. What another role does is unknown."""
    draws = subjects.context.draws
    return any(name in a.follows and a.is_finite(draws) for _, a in subjects.actions)


def _check_copies(subjects: Subjects, label: Array, log_density: Array) -> None:
    """An aligned mode stands for all its copies, which must be equally many and equally heavy."""
    draws = subjects.context.draws
    for role in subjects.roles:
        action = role.action(draws)
        if is_opaque(role, draws) or (action and not action.is_finite(draws)):
            kind = role.record()["type"]
            raise Declined(f"the volume that {kind}'s symmetry sweeps is not known")
    if (copies := copies_of(subjects.context, subjects.roles)) and not copies.is_exact:
        raise Declined("the prior gives a mode's copies unequal masses")
    if subjects.is_aligned:
        orientation = orientations(subjects.transforms(), len(label))
        for rows in (label == mode for mode in range(label.max() + 1)):
            if not densest_copies(log_density[rows], orientation[rows], subjects.chain[rows]).all():
                raise Declined("the symmetry is only approximate; name the variables, not the role")


def heaviest_first(label: Array, weights: Weights, scales: Scales) -> Array:
    """The modes by falling mass, else share. Stuck chains tie, and then density decides.

    An estimate too rough to report can still show that a mode is not the heaviest.
    """
    if not np.isnan(weights.mass).any():
        return np.argsort(-weights.mass, kind="stable")
    kept = label != UNSETTLED
    count, density = np.bincount(label[kept]), scales.density.values
    height = 0 * count if density is None else np.bincount(label[kept], density[kept]) / count
    outweighed = np.zeros(len(count)) if weights.outweighed is None else weights.outweighed
    return np.lexsort((-height, -count, outweighed))
