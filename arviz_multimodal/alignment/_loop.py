"""Match every draw to a reference, update the reference, and repeat."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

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
        )


@dataclass(frozen=True)
class Problem:
    """A cost, and the (sample, ...) arrays that it reads, in memory or lazy."""

    cost: Cost
    arrays: Sequence[Array]
    size: int  # of the axis being aligned
    workers: Workers

    def __len__(self) -> int:
        return len(self.arrays[0])

    def rows(self, rows: Array) -> "Problem":
        return replace(self, arrays=take_rows(self.arrays, rows))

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
        """Try several starts on a sample of the draws, then take the best on through all."""
        ends = self.sample().explore(rng)[:FINALISTS]
        if len(ends) > 1:
            ends = _distinct([self.descend(end.mean, 2) for end in ends])
        return self.descend(ends[0].mean)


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
