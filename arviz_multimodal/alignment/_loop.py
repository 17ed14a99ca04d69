"""Match every draw to a reference, update the reference, and repeat."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, Workers
from arviz_multimodal._runtime.passes import entries_per_draw, scan, spaced_rows, take_rows
from arviz_multimodal.alignment._cost import Cost
from arviz_multimodal.symmetry._transform import Transform

MAX_SWEEPS = 200
TOLERANCE = 1e-10  # relative change in the objective that counts as none
SAMPLE_DRAWS = 128  # starts are tried on this many draws,
SAMPLE_ENTRIES = 1 << 24  # or on fewer if they are very large
MAX_STARTS = 10
START_SWEEPS = 12
AGREEING_STARTS = 3  # that reach the best end, after which no more are tried
AGREEMENT = 1e-4
FINALISTS = 3
MOST_STRAYS = 16  # in a mode: twice as many as the search can set apart


@dataclass(frozen=True)
class Alignment:
    transform: Transform
    margins: Array  # (sample, column)
    invariant: Array  # (sample,)
    costs: Array  # (sample,), from the reference that was matched
    mean: Array  # (feature, column), of the aligned draws
    objective: float
    sweeps: int = 1
    converged: bool = True
    # Where each mode has a reference of its own: its draws, and its mean. ``mean`` is the first's.
    references: tuple[tuple[Array, Array], ...] = ()

    def among(self, present: Array | None) -> "Alignment":
        """With no doubt about the place of columns that are absent from the raw draws."""
        if present is None:
            return self
        held = self.transform.unsigned().move(present, [1])
        return replace(self, margins=np.where(held, self.margins, np.inf))

    def then(self, order: Array, sign: Array | int = 1) -> "Alignment":
        """The same alignment with its columns in another order, and with other signs."""
        return replace(
            self,
            transform=self.transform.then(order, sign),
            margins=self.margins[:, order],
            mean=self.mean[:, order] * sign,
            references=tuple((rows, mean[:, order] * sign) for rows, mean in self.references),
        )

    def as_sampled(self) -> "Alignment | None":
        """If every draw takes the same order and signs, the alignment that moves none."""
        transform = self.transform
        if not transform.keeps_values or any((x != x[0]).any() for x in transform.parts.values()):
            return None
        back = transform.rows([0]).inverse()
        return self.then(back.permutation[0], back.sign[0])


@dataclass(frozen=True)
class Problem:
    """A cost, and the (sample, ...) arrays that it reads, in memory or lazy."""

    cost: Cost
    arrays: Sequence[Array]
    size: int  # of the axis being aligned
    workers: Workers
    modes: Array | None = None  # each draw's, if each mode is to have a reference of its own

    def __len__(self) -> int:
        return len(self.arrays[0])

    def rows(self, rows: Array) -> "Problem":
        return replace(self, arrays=take_rows(self.arrays, rows), modes=None)

    def sample(self) -> "Problem":
        """Evenly spaced draws, in memory."""
        most = np.clip(SAMPLE_ENTRIES // entries_per_draw(self.arrays), 16, SAMPLE_DRAWS)
        return self.rows(spaced_rows(len(self), most))

    def mean(self, transform: Transform) -> Array:
        """The reference that a transform implies. It is for a few draws only."""
        return self.cost.total(self.cost.features(*self.arrays), transform) / len(self)

    def draw(self, position: int) -> Array:
        """One draw as a reference."""
        return self.rows(np.array([position])).mean(Transform.identity(1, self.size))

    def sweep(self, reference: Array, invariant: Array | None = None) -> Alignment:
        """Match every draw to a fixed reference."""
        task = partial(_match_block, self.cost, self.cost.weights(reference), invariant is None)
        # Blocks must be long enough to outweigh their total, and short enough to interrupt.
        work = min(entries_per_draw(self.arrays), 1 << 16) + self.size**3 // 16 + 400
        total, parts = 0.0, []
        for block_total, *part in scan(
            task,
            self.arrays,
            self.workers,
            "Matching draws",
            work=work,
            copies=self.cost.is_copying,
        ):
            total += block_total
            parts.append(part)
        matches, invariants = zip(*parts, strict=True)
        transforms, scores, margins = zip(*matches, strict=True)
        invariant = np.concatenate(invariants) if invariant is None else invariant
        costs = invariant - np.concatenate(scores) + self.cost.constant(reference)
        mean = np.asarray(total) / len(self)
        transform = Transform.join(transforms)
        return Alignment(transform, np.concatenate(margins), invariant, costs, mean, costs.sum())

    def descend(self, reference: Array, max_sweeps: int = MAX_SWEEPS) -> Alignment:
        """Sweep and update the reference until nothing changes."""
        seen: list[float] = []
        invariant = None
        for sweeps in self.workers.progress(range(1, max_sweeps + 1), "Aligning"):
            found = self.sweep(reference, invariant)
            weights = self.cost.weights(found.mean)
            shared = self.cost.constant(found.mean) - np.vdot(weights, found.mean)
            objective = float(found.invariant.sum() + len(self) * shared)
            found = replace(found, objective=objective, sweeps=sweeps)
            # Any earlier value counts, because a method that is no strict descent can cycle.
            if _among(objective, seen) or np.array_equal(weights, self.cost.weights(reference)):
                return found
            seen.append(objective)
            reference, invariant = found.mean, found.invariant
        return replace(found, converged=False)

    def explore(self, rng: np.random.Generator, starts: Iterable[Array] = ()) -> list[Alignment]:
        """The distinct ends reached from these starts and from single draws, the best first."""
        ends = [self.descend(start, START_SWEEPS) for start in starts]
        for position in rng.permutation(len(self))[:MAX_STARTS]:
            ends.append(self.descend(self.draw(position), START_SWEEPS))
            best = [min(end.objective for end in ends)]
            if sum(_among(end.objective, best, AGREEMENT) for end in ends) >= AGREEING_STARTS:
                break
        return _distinct(ends)

    def solve(self, rng: np.random.Generator) -> Alignment:
        return self.by_mode(lambda part, _: part.solve_as_one(rng))

    def solve_as_one(self, rng: np.random.Generator) -> Alignment:
        """Try several starts on a sample of the draws, then take the best on through all."""
        ends = self.sample().explore(rng)[:FINALISTS]
        if len(ends) > 1:
            ends = _distinct([self.descend(end.mean, 2) for end in ends])
        return self.descend(ends[0].mean)

    def by_mode(self, solve: Callable[["Problem", Any], Alignment]) -> Alignment:
        """Solve for each mode's rows on their own, and then match the modes' references.

        One reference for all would be a blend. A mode can fit that about equally well in two ways,
        and noise would then choose for each draw, which makes label switching where there was none.
        """
        if self.modes is None:
            return solve(self, slice(None))
        members = rows_by_mode(self.modes)
        ends = [
            solve(replace(self, arrays=[array[rows] for array in self.arrays], modes=None), rows)
            for rows in members
        ]
        matched = match_references([end.mean for end in ends], self._match_means)
        ends = [
            replace(end.then(g.permutation[0], g.sign[0]), mean=mean)
            if g.keeps_values
            else replace(end, transform=end.transform.compose(g), mean=mean)
            for end, (g, mean) in zip(ends, matched, strict=True)
        ]
        # The search may have left a stray in another mode, where it fits worst. So those draws
        # go to whichever reference they fit best.
        pairs = zip(members, ends, strict=True)
        worst = np.concatenate([rows[end.costs.argsort()[-MOST_STRAYS:]] for rows, end in pairs])
        tried = [self.rows(worst).sweep(end.mean) for end in ends]
        mode = np.repeat(np.arange(len(ends)), [*map(len, members)])
        back = np.argsort(np.concatenate(members))  # each draw's row among all the solutions
        mode, best = mode[back], np.argmin([each.costs for each in tried], axis=0)
        strays = np.flatnonzero(best != mode[worst])
        mode[worst[strays]] = best[strays]
        back[worst[strays]] = len(self) + best[strays] * len(worst) + strays
        margins, invariant, costs = (
            np.concatenate([getattr(each, part) for each in ends + tried])[back]
            for part in ("margins", "invariant", "costs")
        )
        return Alignment(
            Transform.join([each.transform for each in ends + tried]).rows(back),
            margins,
            invariant,
            costs,
            ends[0].mean,
            sum(end.objective for end in ends),
            max(end.sweeps for end in ends),
            all(end.converged for end in ends),
            tuple((np.flatnonzero(mode == m), end.mean) for m, end in enumerate(ends)),
        )

    def cost_of_means(self, reference: Array) -> Cost:
        """What scores and moves whole tables, such as means, against this reference."""
        return Cost(self.cost.symmetry)

    def _match_means(self, reference: Array, mean: Array) -> "Matched":
        """A cost is linear in a draw's table, so a mode's mean stands for all its draws."""
        cost, tables = self.cost, self.cost_of_means(reference)
        found = cost.symmetry.best_match(tables.scores(mean[None], cost.weights(reference)))
        own = cost.constant(mean) - np.vdot(cost.weights(mean), mean)
        excess = cost.constant(reference) - found.score[0] - own
        return Matched(float(excess), found.transform, tables.total(mean[None], found.transform))


class Matched(NamedTuple):
    """One reference, matched to another."""

    distance: float
    element: Transform
    moved: Array


def rows_by_mode(modes: Array) -> list[Array]:
    """The positions of each mode's draws, the largest mode first."""
    names, counts = np.unique(modes, return_counts=True)
    return [np.flatnonzero(modes == name) for name in names[np.argsort(-counts, kind="stable")]]


def match_references(
    references: Sequence[Array], match: Callable[[Array, Array], Matched]
) -> list[tuple[Transform, Array]]:
    """The element that each reference takes, and where that puts it. The first stays.

    Each is matched to the nearest that is already in place, as in Prim's spanning tree. So two
    copies of one mode end in the same place, however ambiguous their match to other modes is.
    """
    placed = {0: (match(references[0], references[0]).element.neutral(), references[0])}
    best: dict[int, Matched] = {}
    newest = 0
    while len(placed) < len(references):
        for other in {*range(len(references))} - {*placed}:
            found = match(placed[newest][1], references[other])
            if other not in best or found.distance < best[other].distance:
                best[other] = found
        newest = min(best, key=lambda other: (best[other].distance, other))
        placed[newest] = best.pop(newest)[1:]
    return [placed[position] for position in range(len(references))]


def _match_block(cost: Cost, weights: Array, first: bool, *block: Array) -> tuple:
    features = cost.features(*block)
    with np.errstate(over="ignore", invalid="ignore"):  # `best_match` reports an overflow
        found = cost.symmetry.best_match(cost.scores(features, weights))
    return cost.total(features, found.transform), found, cost.invariant(features) if first else None


def _among(value: float, others: Iterable[float], tolerance: float = TOLERANCE) -> bool:
    return any(abs(value - other) <= tolerance * abs(value) for other in others)


def _distinct(ends: Sequence[Alignment]) -> list[Alignment]:
    """By rising objective. Of those that hardly differ, the first is kept."""
    kept: list[Alignment] = []
    for end in ends:
        if not _among(end.objective, (other.objective for other in kept), AGREEMENT):
            kept.append(end)
    return sorted(kept, key=lambda end: end.objective)
