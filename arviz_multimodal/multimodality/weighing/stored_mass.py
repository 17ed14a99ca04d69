"""The masses of modes from a stored log density, where there is no model to evaluate."""

from collections.abc import Mapping
from functools import cached_property
from numbers import Real

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.context import Context
from arviz_multimodal.data.draws import (
    SAMPLE_DIMS,
    Names,
    as_names,
    flatten,
    get_variable,
    n_samples,
)
from arviz_multimodal.errors import listing
from arviz_multimodal.mixtures.sampling import was_drawn_afterwards
from arviz_multimodal.model._support import Coordinates, SupportLike
from arviz_multimodal.multimodality._mixing import UNSETTLED
from arviz_multimodal.multimodality.subjects import Subjects, numeric_variables
from arviz_multimodal.multimodality.weighing._masses import Declined
from arviz_multimodal.multimodality.weighing._reciprocal_sampling import (
    FREE_VARS_HINT,
    check_size,
    estimate_mass,
    free_coordinates,
)
from arviz_multimodal.multimodality.weighing.log_density import (
    SUM,
    LogDensity,
    LogDensityLike,
    choose_log_density,
    has_usable_lp,
)
from arviz_multimodal.roles.base import is_opaque

# By variable: a name, or the (lower, upper) bounds of an interval, either of which may be None.
Transforms = Mapping[str, str | tuple[float | None, float | None] | None]
# A simplex's log Jacobian is the sum of its logs, along whichever dim it lies.
SUPPORTS: dict[str | None, SupportLike] = {
    "log": "positive",
    "logit": (0.0, 1.0),
    "simplex": "positive",
    "ordered": "ordered",
    None: "real",
}
NO_POTENTIAL = (
    "The model has no Potential or factor, which log_prior + log_likelihood would omit. "
    "There is no lp to check that against."
)


class StoredDensity:
    """What the user said about the log density, checked at once."""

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
        self._context, self._free_vars = context, as_names(free_vars)
        self._supports = {n: _support(n, each) for n, each in (transforms or {}).items()}
        self._is_declared = transforms is not None
        self._given = None if log_density is None else choose_log_density(context, log_density)

    @cached_property
    def density(self) -> LogDensity:
        """Read on first use: a stored log likelihood can be as large as the posterior."""
        return self._given or choose_log_density(self._context)

    @property
    def assumes(self) -> str:
        is_unchecked = self.density.source == SUM and not has_usable_lp(self._context)
        return NO_POTENTIAL if is_unchecked else ""

    @cached_property
    def free_names(self) -> list[str]:
        """As far as they are known. Only free variables have a ``log_prior``."""
        draws, prior = self._context.draws, self._context.sampled("log_prior") or ()
        names = self._free_vars or [name for name in numeric_variables(draws) if name in prior]
        sampled = (n for n in numeric_variables(draws) if not was_drawn_afterwards(draws[n]))
        return list(names) or [name for name in sampled if name != self.density.source]

    def masses(self, subjects: Subjects, label: Array, copies: str) -> tuple[Array, Array]:
        """With their standard errors. ``copies`` is as in `Step`."""
        context, density = self._context, self.density
        if density.values is None:
            raise Declined(f"{density.source}; pass log_density")
        if {*context.coords} - {*SAMPLE_DIMS}:
            raise Declined("coords leaves out parameters that the log density depends on")
        _check_copies(subjects, copies)
        kept, raw = label != UNSETTLED, self._continuous_variables(label)
        finite = [action for _, action in subjects.actions if action.is_finite(context.draws)]
        aligned = raw | {
            name: subjects.entries[name].reshape(values.shape).astype(float)
            for name, values in raw.items()
            if name in subjects.entries and any(name in action.follows for action in finite)
        }
        values = (density.values - self._log_jacobian())[kept]
        free = free_coordinates({name: x[kept] for name, x in aligned.items()}, label[kept])
        chain, had_jacobian = subjects.chain[kept], self._is_declared and density.source != SUM
        return estimate_mass(
            free, values, label[kept], chain, context.rng(), had_jacobian=had_jacobian
        )

    def _continuous_variables(self, label: Array) -> dict[str, Array]:
        draws, found = self._context.draws, {}
        if (size := sum(draws[name].size for name in self.free_names) // n_samples(draws)) > 1000:
            check_size(size, int(np.bincount(label[label != UNSETTLED]).min()))
        for name in self.free_names:
            values = np.asarray(flatten(draws[name]), float)
            by_mode = (values[label == mode] for mode in range(label.max() + 1))
            if not np.isfinite(values).all():
                raise Declined(f"{name!r} is not finite; {FREE_VARS_HINT}")
            if (values % 1 != 0).any():
                found[name] = values
            elif any(np.ptp(own, axis=0).any() for own in by_mode):
                raise Declined(
                    f"{name!r} is discrete; if the log density sums over it, leave it out of "
                    "free_vars"
                )
        return found

    def _log_jacobian(self) -> Array:
        """What the sampler's transforms added to the log density."""
        draws = self._context.draws
        total = np.zeros(n_samples(draws))
        if self.density.source == SUM:
            return total
        if self.density.jacobian != "absent" and not self._is_declared:
            raise Declined(
                f"{self.density.source} may include a sampler's Jacobian; name every transform in "
                "transforms, such as {'sigma': 'log'}, or pass {} if there is none"
            )
        for name, support in self._supports.items():
            values = np.asarray(flatten(draws[name]), float)
            coordinates = Coordinates({name: support}, {name: values.shape[1:]})
            free = coordinates.unconstrain({name: values})
            if not np.isfinite(free).all():
                raise ValueError(
                    f"{name!r} has draws on or outside the bounds of its transform. Name the "
                    "transform that the sampler used."
                )
            total += coordinates.constrain(free)[1]
        return total


def _support(name: str, transform: object) -> SupportLike:
    if isinstance(transform, str | None) and transform in SUPPORTS:
        return SUPPORTS[transform]
    bounds = tuple(transform) if isinstance(transform, tuple | list) else ()
    if len(bounds) == 2 and all(isinstance(bound, Real | None) for bound in bounds):
        return bounds
    raise ValueError(
        f"Unknown transform {transform!r} for {name!r}. Choose from "
        f"{', '.join(filter(None, SUPPORTS))}, (lower, upper) bounds or None."
    )


def _check_copies(subjects: Subjects, copies: str) -> None:
    """An aligned mode stands for all its copies, which must be equally many and equally heavy."""
    draws = subjects.context.draws
    for role in subjects.roles:
        action = role.action(draws)
        if is_opaque(role, draws) or (action and not action.is_finite(draws)):
            kind = role.record()["type"]
            raise Declined(f"the volume that {kind}'s symmetry sweeps is not known")
    if copies == "unequal":
        raise Declined("the symmetry is only approximate; name the variables, not the role")
