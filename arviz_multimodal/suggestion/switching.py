"""Whether draws are copies of one another under a symmetry: the one test behind every guess.

Aligning narrows any draws, even noise, which it simply sorts. So the test has two parts.

- The copies are **separate**: aligning leaves far less spread than it leaves of draws that have one
  mode, and the same mean and covariance.
- The copies are **alike**: once aligned, they agree in place, in width and in log density.

Draws that pass the first alone may be real modes that happen to mirror each other.
`benchmarks/false_roles.py` measures the error rates of the limits below.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import spaced_rows
from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.alignment._loop import Alignment, Problem
from arviz_multimodal.alignment.evidence import disagreements
from arviz_multimodal.data._spelling import Spelling
from arviz_multimodal.mixtures._membership_costs import Mismatch
from arviz_multimodal.symmetry import (
    PERMUTATION,
    ROTATION,
    SIGN,
    SIGNED_PERMUTATION,
    Symmetry,
    Transform,
)

# The spread that aligning may leave, over what it leaves of one mode. Two copies pass from 5.4
# standard deviations apart. A flat density gives 0.69, and even that of a sine 0.52.
SEPARATE = 1 / 3
# The same for labels, whose noise no renaming removes: a fifth of the items astray gives 0.64.
SEPARATE_LABELS = 0.65
LEAST_CLUSTER = 5  # items to a label. With fewer, as in a ranking, renaming makes any draws agree.
# The mean Bhattacharyya distance of copies' entries. One entry reaches it with a shift of 0.7
# standard deviations, or with widths 2 to 1.
ALIKE = 0.05
N_BINS = 6
LEAST_OVERLAP = 0.01  # which limits the say of one entry among very many
LEAST_COPY = 10  # draws, for a copy to have a width
TELLING = 9  # the squared move, in an entry's own spread, at which it has its full say

# These choose among symmetries, and never decide whether there is one.
DISCRETE = (PERMUTATION, SIGN, SIGNED_PERMUTATION)  # from the least assumed
AS_GOOD = 1.5  # how many times more spread than a larger symmetry a smaller one may leave
# The mean cosine of the turn that is left after matching signs and order. Free rotation leaves at
# most 0.90, with two factors. Priors that pin the factors leave a wobble of under 14 degrees.
PINNED = 0.97

MOST_ROWS = 300
SWEEPS = 8


@dataclass(frozen=True)
class Run:
    """What is known of the draws besides their values."""

    chain: Array  # of each draw
    log_density: Array | None
    workers: Workers

    def rows(self, rows: Array) -> "Run":
        density = None if self.log_density is None else self.log_density[rows]
        return Run(self.chain[rows], density, self.workers)


@dataclass(frozen=True)
class Switching:
    symmetry: Symmetry
    transform: Transform  # of every draw
    remaining: float  # the spread after aligning, as a share of the spread before
    is_alike: bool
    n_entries: int  # of a draw

    @property
    def cost(self) -> float:
        """The fall in log spread that so many different orders and signs would buy in noise."""
        patterns = self.transform.sign * (self.transform.permutation + 1)
        shares = np.unique(patterns, axis=0, return_counts=True)[1] / len(patterns)
        return float(-2 * shares @ np.log(shares) / self.n_entries)


def find_switching(
    values: Array, symmetries: tuple[Symmetry, ...], run: Run, places: Array | None = None
) -> Switching | None:
    """The least symmetry under which (sample, row, column) values are separate copies, if any.

    ``places`` says which column of a wider table each (sample, column) was picked from.
    """
    values = _in_common_units(values[:, spaced_rows(values.shape[1], MOST_ROWS)])
    if not np.ptp(values, axis=0).any():
        return None
    tables = _on_main_directions(values)
    # A chain in another mode is no copy, and must not hide that the rest are.
    largest = _fit(Cost(symmetries[-1]), tables, run.workers).transform
    groups = _Comparison(values, largest, run).agreeing_chains()
    found = [_test(values, tables, symmetries, run, places, rows) for rows in groups]
    if alike := [each for each in found if each and each.is_alike]:
        return max(alike, key=lambda each: symmetries.index(each.symmetry))
    if len(groups) == 1:
        return found[0]
    whole = _test(values, tables, symmetries, run, places, np.arange(len(values)))
    return whole and replace(whole, is_alike=False)


def find_label_switching(codes: Array, size: int, workers: Workers) -> Switching | None:
    """Whether (sample, item) labels from 0 agree far better once they are renamed."""

    def renamed(codes: Array) -> tuple[Alignment, float]:
        found = _fit(Mismatch(Spelling(np.arange(size))), codes, workers, size)
        return found, float(disagreements(found.transform.recode(codes), size).sum())

    if np.mean([len(np.unique(draw)) for draw in codes]) > codes.shape[1] / LEAST_CLUSTER:
        return None
    found, after = renamed(codes)
    by_chance = renamed(np.random.default_rng(0).permuted(codes, axis=0))[1]
    # If nearly all items agree on one label, it is no clustering: a common count has moved.
    outside_largest = codes.shape[1] - np.bincount(found.mean.argmax(axis=1)).max()
    if outside_largest > codes.shape[1] / 20 and after < SEPARATE_LABELS * by_chance:
        remaining = after / float(disagreements(codes, size).sum())
        return Switching(PERMUTATION, found.transform, remaining, True, codes.shape[1])
    return None


def chains_of_like_size(values: Array, run: Run) -> Array:
    """The draws of the most chains that agree in a length that no order, sign or turn changes."""
    length = np.linalg.norm(values.reshape(len(values), -1), axis=1, keepdims=True)
    return _agreeing_chains(length, np.ones(1), run.chain)[0]


def _test(
    values: Array,
    tables: Array,
    symmetries: tuple[Symmetry, ...],
    run: Run,
    places: Array | None,
    rows: Array,
) -> Switching | None:
    """The test on some rows. ``tables`` are the values on their main directions."""
    own = tables[rows]
    if not np.ptp(own, axis=0).any():
        return None
    fits = {symmetry: _fit(Cost(symmetry), own, run.workers) for symmetry in symmetries}
    left = {symmetry: _share_left(own, found.transform) for symmetry, found in fits.items()}
    for symmetry in _explaining(own, fits, left):
        if left[symmetry] >= SEPARATE:  # one mode is left with less than all its spread
            continue
        normal = _normal_like(own)
        by_chance = _share_left(normal, _fit(Cost(symmetry), normal, run.workers).transform)
        if left[symmetry] < SEPARATE * by_chance:
            whole = Problem(Cost(symmetry), [tables], tables.shape[2], run.workers)
            transform = whole.sweep(fits[symmetry].mean).transform
            comparison = _Comparison(values[rows], transform.rows(rows), run.rows(rows))
            mismatch = comparison.between_copies(None if places is None else places[rows])
            remaining = _share_left(values, transform)
            if mismatch is not None:
                return Switching(symmetry, transform, remaining, mismatch < ALIKE, values[0].size)
    return None


def _explaining(
    tables: Array, fits: dict[Symmetry, Alignment], left: dict[Symmetry, float]
) -> Iterator[Symmetry]:
    """A rotation if the draws turn freely, then the least of the rest that does about as well."""
    discrete = [symmetry for symmetry in DISCRETE if symmetry in fits]
    best = min(left[symmetry] for symmetry in discrete)
    least = next(symmetry for symmetry in discrete if left[symmetry] <= AS_GOOD * best + 1e-12)
    # A free rotation also soaks up noise, one degree of freedom per pair of columns.
    noise_kept = 1 - (tables.shape[2] - 1) / (2 * tables.shape[1])
    if ROTATION in fits and noise_kept * best > AS_GOOD * left[ROTATION]:
        aligned = fits[least].transform.move(tables, [2])
        turns = ROTATION.match(aligned.mean(axis=0).T @ aligned).matrix()
        strength = (aligned.mean(axis=0) ** 2).sum(axis=0)
        if np.average(np.einsum("skk->k", turns), weights=strength) < PINNED * len(turns):
            yield ROTATION
    yield least


class _Comparison:
    """How far some aligned draws are from being distributed as others."""

    def __init__(self, values: Array, transform: Transform, run: Run) -> None:
        self.transform, self.run = transform, run
        self.entries = aligned = transform.move(values, [2])
        # An entry that aligning hardly moves would agree in any case, so it has little say.
        moves = ((aligned - values) ** 2).mean(axis=0)
        self.say = np.minimum(moves / (aligned.var(axis=0) + 1e-12), TELLING) / TELLING + 1e-9

    def agreeing_chains(self) -> list[Array]:
        entries, say = self._with_density(self.entries.reshape(len(self.entries), -1), self.say)
        return _agreeing_chains(entries, say, self.run.chain)

    def between_copies(self, places: Array | None) -> float | None:
        """Each column against itself, by where it came from. None if none changes place."""
        matrices = self.transform.matrix()
        source = np.abs(matrices).argmax(axis=1)
        is_flipped = np.take_along_axis(matrices, source[:, None], 1)[:, 0] < 0
        source = source if places is None else np.take_along_axis(places, source, 1)
        distances, says = [], []
        for column, origins in enumerate((2 * source + is_flipped).T):
            half = _halved(origins)
            if min(half.sum(), (~half).sum()) >= LEAST_COPY:
                entries, say = self._with_density(self.entries[..., column], self.say[:, column])
                distances.append(_distances(entries[half], entries[~half]))
                says.append(say)
        return float(np.average(distances, weights=says)) if says else None

    def _with_density(self, entries: Array, say: Array) -> tuple[Array, Array]:
        """As one more entry, so that a prior may lean on copies that agree in many others."""
        density = self.run.log_density
        if density is None:
            return entries, say.ravel()
        return np.c_[entries, density], np.r_[say.ravel(), say.max()]


def _agreeing_chains(entries: Array, say: Array, chain: Array) -> list[Array]:
    """The rows of each group of chains whose entries are alike, the largest first."""
    chains = [np.flatnonzero(chain == each) for each in np.unique(chain)]
    if min(map(len, chains)) < LEAST_COPY:
        return [np.arange(len(chain))]
    groups: list[Array] = []
    for rows in chains:
        apart = [np.average(_distances(entries[rows], entries[g]), weights=say) for g in groups]
        if min(apart, default=ALIKE) < ALIKE:
            nearest = int(np.argmin(apart))
            groups[nearest] = np.r_[groups[nearest], rows]
        else:
            groups.append(rows)
    return sorted(groups, key=len, reverse=True)


def _distances(first: Array, second: Array) -> Array:
    """Bhattacharyya's between each entry's two histograms, less what independent draws show.

    The bins hold equal shares of the draws, so heavy tails and spikes at zero do no harm.
    """
    ranks = (np.arange(4 * N_BINS) + 0.5) / (4 * N_BINS)
    both = [np.sort(each, axis=0)[(ranks * len(each)).astype(int)] for each in (first, second)]
    edges = np.quantile(np.concatenate(both), np.arange(1, N_BINS) / N_BINS, axis=0)
    below = ((each[:, None] <= edges).mean(axis=0) for each in (first, second))
    p, q = (np.diff(each, axis=0, prepend=0, append=1) for each in below)
    overlap = np.maximum(np.sqrt(p * q).sum(axis=0), LEAST_OVERLAP)
    n_used = (p + q > 0).sum(axis=0)
    return -np.log(overlap) - (n_used - 1) * (1 / len(first) + 1 / len(second)) / 8


def _halved(origins: Array) -> Array:
    """About half of the draws, such that no origin is in both halves."""
    kinds, counts = np.unique(origins, return_counts=True)
    half, excess = [], 0
    for kind, count in sorted(zip(kinds, counts, strict=True), key=lambda pair: -pair[1]):
        half += [kind] * (excess <= 0)
        excess += int(count if excess <= 0 else -count)
    return np.isin(origins, half)


def _in_common_units(values: Array) -> Array:
    """Rows may have their own units. A single column has too few entries to scale them apart."""
    scale = np.sqrt((values**2).mean(axis=(0, 2), keepdims=True))
    return values / np.where((scale > 0) & (values.shape[2] > 1), scale, scale.max() or 1)


def _on_main_directions(values: Array) -> Array:
    """With only as many rows as columns. Copies span no more, so what is dropped is noise."""
    _, n_rows, size = values.shape
    if n_rows <= size:
        return values
    columns = values.mT.reshape(-1, n_rows)
    return np.linalg.eigh(columns.T @ columns)[1][:, -size:].T @ values


def _normal_like(tables: Array) -> Array:
    """Draws with one mode, and the same mean and covariance."""
    mean, n_draws = tables.mean(axis=0), len(tables)
    weights = np.random.default_rng(0).normal(0, n_draws**-0.5, (max(n_draws, 200), n_draws))
    return mean + np.tensordot(weights, tables - mean, 1)


def _share_left(tables: Array, transform: Transform) -> float:
    before = tables.var(axis=0).sum()
    return float(transform.move(tables, [2]).var(axis=0).sum() / before)


def _fit(cost: Cost, values: Array, workers: Workers, size: int | None = None) -> Alignment:
    """A quick alignment, whose reference has seen a quarter of the draws and so cannot overfit."""
    whole = Problem(cost, [values], size or values.shape[2], workers)
    part = whole.rows(np.arange(0, len(values), 4))
    ends = [part.descend(part.draw(start), SWEEPS) for start in spaced_rows(len(part), 2)]
    return whole.sweep(min(ends, key=lambda end: end.objective).mean)
