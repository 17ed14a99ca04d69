"""What a Jacobian that nobody named could do to the masses.

A sampler's log density includes the Jacobians of its transforms, and nothing records which those
were. A mass is declined if a usual transform would move it far. Otherwise its error is widened to
cover any Jacobian that the draws leave room for.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.errors import listing
from arviz_multimodal.multimodality._mixing import standard_error
from arviz_multimodal.multimodality.weighing._jacobians import (
    Transform,
    log_jacobian,
    simplex_axis,
)
from arviz_multimodal.multimodality.weighing._masses import Declined, normalized

MAX_EFFECT = 0.1  # on a mass. A smaller effect joins its error; a larger leaves it useless.
SIGNIFICANT_TILT = 4.0  # standard errors

NAME_TRANSFORMS = (
    "name every transform of the sampler's in transforms, such as {'sigma': 'log'}, or {} if "
    "there is none"
)


def usual_log_jacobians(values: Array, largest_size: int) -> list[Array]:
    """The terms of the usual transforms that these draws do not rule out.

    ``largest_size`` is the most entries that a scalar could be the multiplier of.
    """
    transforms: list[Transform] = [None, "log", (None, 0.0)]
    if not simplex_axis(values):
        transforms += ["logit", (-1.0, 1.0), _round_bounds(values)]
    terms = [log_jacobian(values, transform) for transform in transforms]
    with np.errstate(all="ignore"):
        terms += _tied_terms(values) if values.ndim > 1 else [terms[1] * (1 + largest_size)]
    return [term for term in terms if np.isfinite(term).all()]


def _round_bounds(values: Array) -> tuple[float, float]:
    """The nearest bounds that are 1, 2 or 5 times a power of ten, as a prior's tend to be."""
    sizes = np.outer(10.0 ** np.arange(-12, 13), [1, 2, 5]).ravel()
    sizes = sizes[sizes > np.ptp(values) / 4]  # beside the draws' range, a smaller one is 0
    bounds = np.r_[-np.inf, -sizes[::-1], 0, sizes, np.inf]
    return bounds[bounds < values.min()][-1], bounds[bounds > values.max()][0]


def _tied_terms(values: Array) -> Iterator[Array]:
    """Of an order, alone or after another transform, and of a matrix."""
    ordered = log_jacobian(values, "ordered")
    yield from (ordered, ordered + log_jacobian(values[..., 0], "log"))
    yield log_jacobian(values, "log") + log_jacobian(np.log(values), "ordered")
    yield log_jacobian(values, "logit") + log_jacobian(np.log(values / (1 - values)), "ordered")
    if (diagonal := _diagonal(values)) is not None:
        # A Cholesky factor's diagonal enters once; a covariance's, up to about half its size.
        term = log_jacobian(diagonal, "log")
        yield from (term, term * (diagonal.shape[-1] + 1) / 2)


def _diagonal(values: Array) -> Array | None:
    """The diagonal, if the values could be square matrices or packed triangular ones."""
    if values.ndim > 2 and values.shape[-1] == values.shape[-2]:
        return np.diagonal(values, axis1=-2, axis2=-1)
    ends = np.cumsum(np.arange(1, 100))
    return values[..., ends[ends <= values.shape[-1]] - 1] if values.shape[-1] in ends[1:] else None


def usual_effect(mass: Array, label: Array, doubts: Mapping[str, list[Array]]) -> Array:
    """The most that each mass could move if each variable's Jacobian were another on its list.

    ``doubts`` holds what each alternative would add to the log density.
    """
    counts = np.bincount(label)
    shifts = {
        name: np.array([np.bincount(label, term) / counts for term in terms])
        for name, terms in doubts.items()
    }
    log_mass = np.log(mass.clip(1e-300))
    effect = np.zeros(len(mass))
    for mode, own in enumerate(np.eye(len(mass))):
        slope = own - normalized(np.where(own, -np.inf, log_mass))
        for sign in (1, -1):
            worst = sum(shift[np.argmax(sign * shift @ slope)] for shift in shifts.values())
            moved = normalized(log_mass + worst)[mode]
            effect[mode] = max(effect[mode], abs(moved - mass[mode]))
    if effect.max() > MAX_EFFECT:
        sizes = {name: np.ptp(shift, axis=1).max() for name, shift in shifts.items()}
        culprits = [name for name, size in sizes.items() if size >= max(sizes.values()) / 3]
        raise Declined(
            f"it depends on whether the log density includes a Jacobian for {listing(culprits)}; "
            f"{NAME_TRANSFORMS}"
        )
    return effect


def room_for_jacobian(
    points: Array, log_density: Array, modes: list[Array], top: int
) -> tuple[Array, Array]:
    """How much a Jacobian could differ between each mode and the top one; and how much one does.

    The draws do not follow a Jacobian that is left in the log density, so it shows as a tilt
    against them. Log Jacobians are concave, so their change over the step between two modes lies
    between what the tilts at its two ends give.
    """
    centres = np.array([points[rows].mean(axis=0) for rows in modes])
    possible, evident = np.zeros((2, len(modes)))
    for mode in np.flatnonzero(np.arange(len(modes)) != top):
        step, ends = centres[mode] - centres[top], (modes[top], modes[mode])
        tilt, error = np.array([_tilt(points[rows], log_density[rows], step) for rows in ends]).T
        possible[mode] = np.hypot(tilt, error).max()
        evident[mode] = np.abs(tilt * (np.abs(tilt) > SIGNIFICANT_TILT * error)).max()
    return possible, evident


def _tilt(points: Array, log_density: Array, step: Array) -> tuple[float, float]:
    """The rise of the log density over a step, beyond that of a fitted normal; and its error."""
    spread = points.std(axis=0)
    scaled = (points - points.mean(axis=0)) / spread
    pulls = np.linalg.solve(scaled.T @ scaled / len(points), scaled.T).T
    misfit = log_density + np.vecdot(pulls, scaled) / 2
    along = pulls @ (step / spread)
    terms = along * (misfit - misfit.mean())
    return terms.mean(), np.hypot(standard_error(terms), standard_error(along))
