"""Whether a variable follows a transform: if so, the transform brings its draws together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np
import xarray as xr

from arviz_multimodal._runtime import Array
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.data._convergence import ess
from arviz_multimodal.data.draws import event_dims, flatten, is_sampled, n_samples
from arviz_multimodal.symmetry import Reach, Transform
from arviz_multimodal.symmetry._ways import IMPLYING, WAYS, are_shares

SAMPLE_DRAWS = 1000
FEW_DRAWS = 32
SAMPLE_ENTRIES = 1 << 22
STANDARD_ERRORS = 4.0
ESS_ENTRIES = 5
# Chains that mix slowly differ by chance, by a few parts in their effective sample size.
CHANCE_FALL = 20.0  # over that size
LARGE_FALL = 0.2  # which counts however slow they are


@dataclass(frozen=True)
class Evidence:
    """One way in which a variable could follow a transform, and what that does to its spread."""

    name: str
    way: str  # as in `Action`
    dims: tuple[str, ...]
    remaining: float  # the spread after, as a share of the spread before
    follows: bool  # whether that fall is beyond chance


def sample_rows(variable: xr.DataArray) -> Array:
    entries = math.prod(variable.shape) // n_samples(variable)
    return spaced_rows(n_samples(variable), np.clip(SAMPLE_ENTRIES // entries, 32, SAMPLE_DRAWS))


def is_numeric(variable: xr.DataArray) -> bool:
    return is_sampled(variable) and variable.size > 0 and variable.dtype.kind in "biuf"


def best_evidence(
    variable: xr.DataArray,
    transform: Transform,
    reach: Reach,
    aligned_dims: Sequence[str] = (),
    *,
    has_axis: bool = True,
) -> Evidence | None:
    """The way of following that most reduces the variable's spread, or None if it has no way.

    ``aligned_dims`` are those along which it has already been transformed. ``has_axis`` is
    false for a single factor.
    """
    if not is_numeric(variable):
        return None
    dims = event_dims(variable)
    axes = [
        axis
        for axis, dim in enumerate(dims, start=1)
        if variable.sizes[dim] == transform.size and dim not in aligned_dims
    ]
    may_be_labels = reach.only_permutes and dims and not {*dims} & {*aligned_dims}
    may_imply = reach.only_permutes and has_axis and variable.dtype.kind == "f"
    done = [axis for axis, dim in enumerate(dims, start=1) if dim in aligned_dims]
    implying = _implying(variable, transform, done) if may_imply else []
    if not (axes or not has_axis or implying or (may_be_labels and _whole(flatten(variable), 1))):
        return None
    rows = sample_rows(variable)
    values, transform = np.asarray(flatten(variable)[rows], float), transform.rows(rows)
    if np.isinf(values).any():
        return None
    values = np.nan_to_num(values)  # absent components
    found: list[Evidence] = []
    raw = transform.inverse().move(values, done) if implying and done else values
    trials = chain(
        _ways(values, axes if has_axis else None, transform, reach),
        ((way, own, WAYS[way](transform, raw, own)) for way, own in implying),
    )
    for way, chosen, after in trials:
        # Swapping two whole weights is also taking each from 1, and swapping ±x is negating them.
        if not chosen and way in IMPLYING and any(e.follows and e.dims for e in found):
            continue
        names = tuple(dict.fromkeys(dims[axis - 1] for axis in chosen if axis not in done))
        spreads = deviations(values), deviations(after)
        change = _change(*spreads, LARGE_FALL)
        if not change[1] and _change(*spreads, CHANCE_FALL / len(values))[1]:
            change = _change(*spreads, CHANCE_FALL / _effective_size(after))
        if way != "contrasts" or change[1]:  # which any variable could be
            found.append(Evidence(str(variable.name), way, names, *change))
    if may_be_labels and (codes := _as_codes(values, transform.size)):
        before = disagreements(codes[0], transform.size)
        for labels in codes:
            after = disagreements(transform.recode(labels), transform.size)
            change = _change(before, after, LARGE_FALL)
            found.append(Evidence(str(variable.name), "labels", (), *change))
    return min(found, key=lambda evidence: evidence.remaining, default=None)


def _implying(
    variable: xr.DataArray, transform: Transform, done: list[int]
) -> list[tuple[str, list[int]]]:
    """Along which axes a few draws could be shares or contrasts. ``done`` have been moved."""
    size, shape = transform.size, flatten(variable).shape
    if size != 2 and not {size, size - 1} & {*shape[1:]}:
        return []
    rows = spaced_rows(transform.n_rows, FEW_DRAWS)
    values = np.asarray(flatten(variable)[rows], float)
    if done and {shape[axis] for axis in done} != {size}:
        return []
    values = transform.rows(rows).inverse().move(values, done) if done else values
    found, axes = [], range(1, len(shape))
    for axis in axes:
        if shape[axis] == size and not values.take(0, axis).any():
            found.append(("contrasts", [*(a for a in done if a != axis), axis]))
    short = [[axis] for axis in axes if shape[axis] == size - 1 > 1 and axis not in done]
    for own in [[]] if size == 2 and not done else short:
        found.append(("contrasts", [*done, *own]))
        if are_shares(values, tuple(own)):
            found.append(("shares", [*done, *own]))
    return found


def _ways(
    values: Array, axes: list[int] | None, transform: Transform, reach: Reach
) -> Iterator[tuple[str, Sequence[int], Array]]:
    has_sign = bool((values < 0).any())
    if axes is None:
        if has_sign:
            yield "along", (), transform.move(values, ())
        return
    for count in range(1, min(len(axes), 3) + 1):
        for chosen in combinations(axes, count):
            if reach.only_permutes or has_sign or count > 1:
                yield "along", chosen, transform.move(values, chosen)
            elif reach.permutes and not reach.mixes:
                yield "unsigned", chosen, transform.unsigned().move(values, chosen)


def _whole(values: Array, n_draws: int) -> bool:
    first = np.asarray(values[:n_draws], float)
    return bool((first == first.round()).all())


def _as_codes(values: Array, size: int) -> list[Array]:
    """The values as positions of components, for each base that they could count from."""
    if not _whole(values, len(values)):
        return []
    bases = [base for base in (0, 1) if base <= values.min() and values.max() < base + size]
    return [(values.reshape(len(values), -1) - base).astype(np.intp) for base in bases]


def deviations(values: Array) -> Array:
    flat = values.reshape(len(values), -1)
    # Clipped, so that a few wild draws can neither hide a change nor fake one.
    flat = np.clip(flat, *np.quantile(flat, [0.02, 0.98], axis=0))
    return ((flat - flat.mean(axis=0)) ** 2).sum(axis=1)


def disagreements(codes: Array, size: int) -> Array:
    """For each draw, how often its items have other labels in another draw."""
    cells = codes + size * np.arange(codes.shape[1])
    return (1 - np.bincount(cells.ravel())[cells] / len(codes)).sum(axis=1)


def _effective_size(values: Array) -> float:
    """ArviZ's, of the draws laid end to end, along the entries that vary most."""
    flat = values.reshape(len(values), -1)
    widest = np.argsort(-flat.var(axis=0), kind="stable")[:ESS_ENTRIES]
    sizes = ess(flat[None, :, widest], "mean")
    return float(min(np.nanmedian(sizes), len(flat))) if np.isfinite(sizes).any() else len(flat)


def _change(before: Array, after: Array, least_fall: float) -> tuple[float, bool]:
    if not before.sum() > 0:
        return np.inf if after.sum() > 0 else 1.0, False
    gains, remaining = before - after, float(after.sum() / before.sum())
    clear = len(gains) >= 10 and gains.mean() * len(gains) ** 0.5 > STANDARD_ERRORS * gains.std()
    return remaining, bool(clear and remaining < 1 - least_fall)
