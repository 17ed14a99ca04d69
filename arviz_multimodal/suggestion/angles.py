"""Whether draws look like those of an angle that wraps."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy.special import bdtr

from arviz_multimodal._runtime import Array
from arviz_multimodal.alignment.evidence import is_numeric, sample_rows
from arviz_multimodal.data.draws import by_name, flatten
from arviz_multimodal.model._support import Interval, as_support
from arviz_multimodal.model.invariance import ABSOLUTE_ROUND_OFF, RELATIVE_ROUND_OFF, Probe
from arviz_multimodal.roles import Periodic
from arviz_multimodal.suggestion.candidates import Candidate

RADIANS = 2 * math.pi
USUAL_PERIODS = (RADIANS, 24.0, 360.0)
MOST_ENTRIES = 64  # of the widest
N_ARCS = 12
ARC_ENDS = np.linspace(0, 1, N_ARCS + 1)[1:-1]
DEPTH = 3  # of a valley below both ends, which autocorrelation does not give a flat density
LEVEL = 0.01  # of each binomial test
MOST_AT_SEAM = 100  # draws
LEAST_SIDE = 0.15  # of those, on each side: a normal's tail still has that many across the seam
# Copies a whole turn apart must be narrow, and agree to this many of their standard deviations.
NARROW = RADIANS / 12
AGREEING = 0.3
LEAST_COPY = 20  # draws
N_PLACES = 128  # for a model's test, so that a feature a tenth of a period wide is not missed
# Draws press on a seam if their mean lies within this many standard deviations of it. A normal has
# then lost about 2%, which moves the end of an 89% interval by 0.15 of them. In 400 runs of 2,000
# draws each, a loss of 1%, 3% and 5% was flagged in 2%, 97% and 100%; no bound, in 0 of 20,000.
PRESSING = 2.25
# The gap to the seam, over the range of the nearest tenth of the draws. Those nearer still may have
# been put in the mode beyond, but a score from 0 to 6 piles up short of 2π.
TOUCHING = 2.0
PRIOR_STEP = 1.0  # down in log density across a seam, past which the prior itself makes the bound


class Angle(Candidate):
    """It wraps whatever else moves it, so it is no other role's rival."""


def angles(draws: xr.Dataset) -> Iterator[Angle]:
    """Only a full turn in radians is sure: a duration or a count may well end at 24 or 360."""
    for name, values in _possible_angles(draws):
        if period := _wrapping_period(values):
            finding = f"The draws run across the ends of a range of {period:.4g}."
            objection = "" if period == RADIANS else "a bounded quantity may do so too"
            yield Angle(Periodic(name, period), finding, {}, objection=objection)
        elif any(map(_lies_turns_apart, _widest(values).T)):
            finding = "The draws lie in groups that are whole turns apart."
            yield Angle(Periodic(name), finding, {}, objection="real modes may do so too")


def tested_angles(probe: Probe, draws: xr.Dataset) -> Iterator[Angle]:
    """Free variables in which the likelihood is periodic, where that bears on the draws.

    The period is 2π, or the width of the variable's support. The draws span half of it, or press
    on an end of the support, beyond which the posterior goes on.
    """
    rng = np.random.default_rng(0)
    point = probe.at(np.arange(N_PLACES) % probe.n_rows)

    def repeats(name: str, period: float) -> bool:
        """All round the circle, since the likelihood may be merely flat about the draws."""
        places = point[name] + period * rng.uniform(-1, 1, point[name].shape)
        turned = places + period * rng.choice([-1, 1, 2], places.shape)
        try:
            here, there = (
                probe.density.term(probe.likelihood, point | {name: x}) for x in (places, turned)
            )
        except Exception:  # a model may fail in any way outside its support: those are no copies
            return False
        with np.errstate(invalid="ignore"):
            allowed = ABSOLUTE_ROUND_OFF + RELATIVE_ROUND_OFF * np.abs(here)
            if not (abs(there - here) < allowed).all():
                return False
        return probe.matters(name)

    def is_cut(name: str, values: Array, support: Interval) -> bool:
        """Whether draws press on one end, and the prior is no lower at the other."""
        lower, upper = (
            np.broadcast_to(end, point[name].shape[1:]) for end in (support.lower, support.upper)
        )
        distance = np.minimum(values - lower.ravel(), upper.ravel() - values)
        is_pressed = _presses(distance).reshape(lower.shape)
        if not is_pressed.any():
            return False
        mirrored = np.where(is_pressed, lower + upper - point[name], point[name])
        here, there = (probe.density.log_prior(point | {name: x}) for x in (point[name], mirrored))
        return bool(np.median(here - there) < PRIOR_STEP)

    for name, values in _possible_angles(draws[[*probe.density.columns]]):
        support, periods = as_support(probe.density.support[name]), [RADIANS]
        if isinstance(support, Interval):
            periods.append(float(np.max(support.upper - support.lower)))
        wide = [p for p in periods if np.ptp(values, axis=0).max() > p / 2 and not support.n_axes]
        if isinstance(support, Interval) and periods[-1] < np.inf and is_cut(name, values, support):
            wide.append(periods[-1])
        if period := next((each for each in wide if repeats(name, each)), None):
            finding = f"Tested: the likelihood is unchanged when {name!r} gains {period:.4g}."
            yield Angle(Periodic(name, period), finding, {})


def wrapping_notes(draws: xr.Dataset) -> dict[str, str]:
    """What to say of each variable that is evidently an angle, though no role says that it is."""
    advice = "it looks like an angle that wraps, which splits one mode: if so, give azm.{!r}"
    return {
        name: advice.format(Periodic(name))
        for name, values in _possible_angles(draws)
        if _wrapping_period(values) == RADIANS
    }


def is_cut_by_seam(
    aligned: Array, raw: Array, chain: Array, period: float, seams: list[float] | None
) -> bool:
    """Whether, in some entry of a (sample, entry) angle, a bound walls in every chain.

    A sampler cannot cross the ends of a range such as 0 to 2π, so it draws only part of a mode that
    lies across them. Where no model gave those ``seams``, the usual ones are tried.
    """
    for seam in (0, period / 2) if seams is None else seams:
        offsets = (np.stack([aligned, raw]) - seam + period / 2) % period - period / 2
        crosses = np.diff(offsets >= 0, axis=1) & (np.diff(chain) == 0)[:, None]
        if (~crosses.any(axis=(0, 1)) & _presses(np.abs(offsets[0]))).any():
            return True
    return False


def _presses(distance: Array) -> Array:
    """For each entry of (sample, entry) distances from a seam."""
    nearest, tenth = np.quantile(distance, [0, 0.1], axis=0)
    is_touching = nearest < TOUCHING * (tenth - nearest)
    return is_touching & (distance.mean(axis=0) < PRESSING * distance.std(axis=0))


def off_the_seam(radians: xr.DataArray) -> xr.DataArray:
    """Cut where the circle is emptiest, so that a component on the seam stays in one piece."""
    counts, edges = np.histogram(radians.values % RADIANS, N_ARCS, (0, RADIANS))
    cut = edges[counts.argmin()] + RADIANS / N_ARCS / 2
    return (radians - cut) % RADIANS + cut


def _possible_angles(draws: xr.Dataset) -> Iterator[tuple[str, Array]]:
    """Each continuous variable, with a (sample, entry) part of its draws."""
    for name, variable in by_name(draws).items():
        if is_numeric(variable) and variable.dtype.kind == "f":
            values = np.asarray(flatten(variable)[sample_rows(variable)])
            yield str(name), values.reshape(len(values), -1)


def _wrapping_period(values: Array) -> float | None:
    """The usual period that holds all the draws, and across whose seam some entry runs."""
    widest = _widest(values)
    if not widest.size:
        return None
    ends = np.array([np.nanmin(values), np.nanmax(values)], float)
    for period in USUAL_PERIODS:
        for start in (0, -0.5):
            low, high = ends / period - start
            phases = widest.T / period - start
            if low > -1e-6 and high < 1 + 1e-6 and any(map(_crosses_seam, phases)):
                return period
    return None


def _widest(values: Array) -> Array:
    """The finite entries that span at least half a turn, as one that wraps does."""
    values = values[:, np.isfinite(values).all(axis=0)].astype(float)
    ranges = np.ptp(values, axis=0)
    widest = np.argsort(-ranges)[:MOST_ENTRIES]
    return values[:, widest[ranges[widest] > RADIANS / 2]]


def _crosses_seam(phase: Array) -> bool:
    """Whether the density is continuous across the seam, and has a valley elsewhere.

    A bounded duration or a scale has no valley. Two modes whose tails end near 0 and 1 have one,
    but they have another at the seam. Chains that a bound holds on either side press on it, in
    whatever numbers.
    """
    arcs = np.bincount(ARC_ENDS.searchsorted(phase, "right"), minlength=N_ARCS)
    end, valley = min(arcs[0], arcs[-1]), arcs.min()
    if not (DEPTH * valley < end and bdtr(valley, valley + end, 0.5) < LEVEL):
        return False
    offset = (phase + 0.5) % 1 - 0.5
    if _presses(offset[offset >= 0]) and _presses(-offset[offset < 0]):
        return True
    near = offset[np.argsort(np.abs(offset))[: min(2 * end, MOST_AT_SEAM)]]
    n_inner = np.sum(np.abs(near) <= abs(near[-1]) / 2)
    is_two_sided = LEAST_SIDE < np.mean(near < 0) < 1 - LEAST_SIDE
    return bool(is_two_sided and bdtr(n_inner, len(near), 0.5) > LEVEL / 10)


def _lies_turns_apart(radians: Array) -> bool:
    """As the chains of a phase with an unbounded prior do. Two modes may be so by chance."""
    offset = radians - np.angle(np.exp(1j * radians).sum())
    turns = np.round(offset / RADIANS)
    offset -= turns * RADIANS
    if offset.std() > NARROW:
        return False
    copies = [offset[turns == turn] for turn in np.unique(turns)]
    means = [copy.mean() for copy in copies if len(copy) >= LEAST_COPY]
    return bool(len(means) > 2 and np.ptp(means) < AGREEING * offset.std())
