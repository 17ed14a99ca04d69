"""The probabilities of modes that chains do not cross, from the draws' log densities.

Each mode's integral is estimated by reciprocal importance sampling: for any density q inside the
mode, the mean of q / p over the mode's draws is one over that integral. Here q is a truncated
normal, fitted to other draws than those it is averaged over. This holds only over exactly the
free parameters, on the density's own scale, so most of this module checks that.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import chdtri

from arviz_multimodal._runtime import Array
from arviz_multimodal.errors import listing
from arviz_multimodal.multimodality._mixing import (
    autocorrelation_time,
    centre_by_group,
    standard_error,
)
from arviz_multimodal.multimodality.finding._search import find_modes
from arviz_multimodal.multimodality.weighing._masses import Declined, masses, outweighed
from arviz_multimodal.multimodality.weighing._unconstraining import simplex_axis, unconstrain

MAX_PARAMETERS = 100
MIN_ESS = 30
ESS_PER_PARAMETER = 3
N_FOLDS = 10
SHRINKAGES = (0.0, 0.05, 0.15, 0.3, 0.6, 1.0)  # of the correlations, towards none
TRUNCATION = 0.05  # the share of the normal that is cut off
MIN_MISSING = 10  # draws that a normal would put beyond the farthest, for that to be a wall
MAX_MISFIT = 1.0  # variance of log p − log q, beyond what the error of fitting q explains
MAX_IGNORED = 0.75  # 0 for a normal parameter, 1 for one that the density is not of
# A wall in no direction that we try biases the log integral by up to this times the misfit: a
# half-normal or a uniform spills about 0.09 of the fitted normal, with a misfit of about 0.18.
SPILL_PER_MISFIT = 0.5

SIGNIFICANT_TILT, MAX_TILT = 4.0, 0.4  # in standard errors; and what would move a mass by 0.1
FREE_VARS_HINT = "pass free_vars, naming exactly the sampled parameters"


@dataclass(frozen=True)
class Coordinates:
    """Unconstrained free parameters, each column's variable, and the log Jacobian they add."""

    values: Array
    names: list[str]
    log_jacobian: Array


def check_size(n_parameters: int, n_draws: float, kind: str = "draws") -> None:
    if n_parameters > MAX_PARAMETERS or n_draws < max(MIN_ESS, ESS_PER_PARAMETER * n_parameters):
        raise Declined(
            f"{n_parameters} parameters are too many for a mode with {n_draws:.0f} {kind}"
        )


def free_coordinates(variables: Mapping[str, Array], label: Array) -> Coordinates:
    """Leave out entries that are constant, or linear in earlier ones, as a simplex's last is."""
    basis = np.zeros((len(label), 0))
    columns, names, log_jacobian = [], [], np.zeros(len(label))
    for name, values in variables.items():
        entries = values.reshape(len(label), -1)
        free, basis = _independent_entries(entries, basis, label)
        axis = simplex_axis(values)
        is_whole = axis and len(free) == entries.shape[1] * (1 - 1 / values.shape[axis])
        coordinates, term = unconstrain(values if is_whole else entries[:, free])
        columns.append(coordinates)
        names += [name] * coordinates.shape[1]
        log_jacobian += term
    if not names:
        raise Declined("no parameter varies within the modes")
    return Coordinates(np.concatenate(columns, axis=1), names, log_jacobian)


def _independent_entries(entries: Array, basis: Array, label: Array) -> tuple[list[int], Array]:
    """Gram-Schmidt over all modes at once, since a constraint must be the same in each."""
    spread = np.linalg.norm(centre_by_group(entries, label), axis=0)
    free = []
    for entry, column in enumerate(entries.T):
        residual = column - column.mean()
        for _ in range(2):
            residual = residual - basis @ (basis.T @ residual)
        size = np.linalg.norm(residual)
        varies = spread[entry] > 1e-7 * np.linalg.norm(column)
        if varies and size > 1e-4 * spread[entry] + 2e-7 * np.linalg.norm(column):
            free.append(entry)
            basis = np.column_stack([basis, residual / size])
    return free, basis


def estimate_mass(
    free: Coordinates,
    log_density: Array,
    label: Array,
    chain: Array,
    rng: np.random.Generator,
    *,
    had_jacobian: bool,
) -> tuple[Array, Array]:
    """Each mode's probability and its standard error, from a density of the stored values.

    If it ``had_jacobian``, that was taken out on the user's word, which is checked.
    """
    log_density = log_density + free.log_jacobian
    modes = [label == mode for mode in range(label.max() + 1)]
    integrals = []
    for rows in modes:
        check_size(len(free.names), rows.sum())
        points = free.values[rows] - free.values[rows].mean(axis=0)
        _check_free(points, log_density[rows], free.names)
        misfit = _check_shape(points, log_density[rows], chain[rows], rng)
        value, noise = _log_integral(points, log_density[rows], free.names, rng)
        integrals.append((value, np.hypot(noise, SPILL_PER_MISFIT * misfit)))
    log_integral, log_error = np.array(integrals).T
    too_rough = "its error would be too large: the chains are short, or a mode is far from normal"
    if log_error.max() > 1:
        raise Declined(too_rough, outweighed(log_integral, log_error))
    tilts = _tilts(free.values, log_density, modes, int(log_integral.argmax())) * had_jacobian
    if tilts.max() > MAX_TILT:
        raise Declined(
            "the draws do not follow the log density, as when transforms omits one of the "
            "sampler's, or a mode lies against a bound"
        )
    return masses(log_integral, np.hypot(log_error, tilts), too_rough)


def _tilts(points: Array, log_density: Array, modes: list[Array], top: int) -> Array:
    """By mode, any clear rise of the log density on the way to the top mode, beyond a normal's.

    The draws do not follow a Jacobian that was left in the density, so it shows as such a tilt.
    """
    found = np.zeros(len(modes))
    for mode in np.flatnonzero(np.arange(len(modes)) != top):
        step = points[modes[mode]].mean(axis=0) - points[modes[top]].mean(axis=0)
        for rows in (modes[top], modes[mode]):
            centred = points[rows] - points[rows].mean(axis=0)
            scaled = centred / centred.std(axis=0)
            pulls = np.linalg.solve(scaled.T @ scaled / len(scaled), scaled.T).T
            misfit = log_density[rows] + np.vecdot(pulls, scaled) / 2
            along = pulls @ (step / centred.std(axis=0))
            terms = along * (misfit - misfit.mean())
            error = np.hypot(standard_error(terms), standard_error(along))
            if abs(terms.mean()) > SIGNIFICANT_TILT * error:
                found[mode] = max(found[mode], abs(terms.mean()))
    return found


def _check_free(points: Array, log_density: Array, names: list[str]) -> None:
    """Decline if the density ignores what is an entry's own, as it does a Deterministic's.

    A normal loses e²/2 for an entry that lies e from its best linear prediction. If the log density
    loses nothing, all of that shows in the misfit, however many parameters there are.
    """
    spread = points.std(axis=0)
    if (spread == 0).any():
        raise Declined(f"{names[spread.argmin()]!r} is constant in one mode but not in another")
    scaled = points / spread
    precision = np.linalg.inv(scaled.T @ scaled / len(scaled) + 1e-10 * np.eye(len(names)))
    tied = np.diag(precision) > 1e7
    if not tied.any():
        own = (scaled @ precision) ** 2 / np.diag(precision) / 2
        own -= own.mean(axis=0)
        misfit = log_density - _log_normal(points, points, 0.0)[0]
        tied = (misfit - misfit.mean()) @ own > MAX_IGNORED * (own**2).sum(axis=0)
    if tied.any():
        suspects = listing(dict.fromkeys(np.array(names)[tied]))
        raise Declined(
            f"the log density does not match {suspects}, of which some may be computed from "
            f"others, or be far from normal; {FREE_VARS_HINT}"
        )


def _check_shape(
    points: Array, log_density: Array, chain: Array, rng: np.random.Generator
) -> float:
    """The misfit of a normal to the log density, beyond that of fitting one. Decline if large."""
    n_parameters = points.shape[1]
    some = points.T[:: n_parameters // 10 + 1]
    times = [np.median([*map(autocorrelation_time, moment)]) for moment in (some, some**2)]
    n_effective = len(points) / float(max(*times, autocorrelation_time(log_density) / 3))
    check_size(n_parameters, n_effective, "effective draws")
    implied = 2 * log_density.var()
    error = standard_error((log_density - log_density.mean()) ** 2) / (log_density.var() or 1)
    tolerance = np.log(1.25) + 3 * min(error, 0.2)
    if not np.exp(-tolerance) < implied / n_parameters < np.exp(tolerance):
        raise Declined(
            f"the variance of the log density implies {implied:.1f} free parameters, not "
            f"{n_parameters}; {FREE_VARS_HINT}"
        )
    log_normal, squared = _log_normal(points, points, 0.0)
    misfit = np.var((log_density - log_normal)[squared < chdtri(n_parameters, TRUNCATION)])
    noise = n_parameters * (n_parameters + 3) / (2 * n_effective)
    if misfit > MAX_MISFIT + 1.25 * noise:
        raise Declined(
            "the log density does not match the draws, or a mode is far from normal; if some "
            f"variables are not free, {FREE_VARS_HINT}"
        )
    if find_modes(points, chain, rng)[0].max() > 0:
        raise Declined("the free parameters have several modes within one; add them as subjects")
    return max(misfit - noise, 0.0)


def _correlation_factor(scaled: Array, shrinkage: float) -> Array:
    correlation = (1 - shrinkage) * scaled.T @ scaled / len(scaled)
    return np.linalg.cholesky(correlation + (shrinkage + 1e-10) * np.eye(len(correlation)))


def _log_normal(points: Array, fitted_to: Array, shrinkage: float) -> tuple[Array, Array]:
    """A fitted normal's log density, without the power of 2π, and squared distances."""
    spread = fitted_to.std(axis=0) + 1e-300
    scaled = (fitted_to - fitted_to.mean(axis=0)) / spread
    factor = _correlation_factor(scaled, shrinkage)
    white = solve_triangular(factor, ((points - fitted_to.mean(axis=0)) / spread).T, lower=True)
    squared = (white**2).sum(axis=0)
    return -squared / 2 - np.log(np.diag(factor) * spread).sum(), squared


def _log_integral(
    points: Array, log_density: Array, names: list[str], rng: np.random.Generator
) -> tuple[float, float]:
    """The log of a mode's integral, up to a constant that all modes share, and its error."""
    folds = np.array_split(np.arange(len(points)), N_FOLDS)
    fits = [
        np.concatenate(
            [_log_normal(points[fold], np.delete(points, fold, axis=0), amount) for fold in folds],
            axis=1,
        )
        for amount in SHRINKAGES
    ]
    best = np.argmin([np.var(log_normal - log_density) for log_normal, _ in fits])
    log_normal, squared = fits[best]
    inside = squared < chdtri(points.shape[1], TRUNCATION)
    if inside.sum() < MIN_ESS:
        raise Declined("the draws drift within a mode; run longer chains")
    log_ratio = np.where(inside, log_normal - log_density, -np.inf)
    log_mean = np.logaddexp.reduce(log_ratio) - np.log(len(points))
    # Each fold helps to fit the others' normals, which about doubles the variance.
    error = np.sqrt(2) * standard_error(np.exp(log_ratio - log_mean))
    spill = -np.log1p(-_spill(points, SHRINKAGES[best], names, rng))
    return -log_mean - spill, np.hypot(error, spill / 3)


def _spill(points: Array, shrinkage: float, names: list[str], rng: np.random.Generator) -> float:
    """The share of the truncated normal that lies beyond walls which the draws pile against.

    A wall is sought at each entry's bounds, and between the entries of a variable, for an order.
    """
    centred = points - points.mean(axis=0)
    trial = rng.standard_normal((4000, len(names)))
    trial = trial[(trial**2).sum(axis=1) < chdtri(len(names), TRUNCATION)]
    spread = centred.std(axis=0)
    factor = _correlation_factor(centred / spread, shrinkage)
    both = np.concatenate([centred, trial @ factor.T * spread]).T
    pairs = [
        (i, j) for i, j in itertools.combinations(range(len(names)), 2) if names[i] == names[j]
    ]
    spilled = np.zeros(len(trial), bool)
    for column in itertools.chain(both, (both[i] - both[j] for i, j in pairs)):
        drawn, tried = column[: len(points)], column[len(points) :]
        for beyond in (tried < drawn.min(), tried > drawn.max()):
            if beyond.mean() * len(points) > MIN_MISSING:
                spilled |= beyond
    return float(spilled.mean())
