"""Entries without their units, their round-off, their repeats and the gaps of their lattices.

Throughout the search, arrays are (entry, draw).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arviz_multimodal._runtime import Array, blocks

CLIP = 6.0  # in spreads; keeps a heavy tail from choosing a direction
FARTHEST = 1e6  # in spreads; a log beyond this keeps squares within single precision
ROUND_OFF = 32  # in units of the last place
LARGEST_RESIDUE = 1e-4  # of a sum in single precision that should be constant
TIED = 0.05  # the share of draws that repeat a value, above which an entry is blurred
BLUR, FLAG_BLUR = 1.0, 0.6  # in steps; values two steps apart, or a flag's two, then make one peak
PILED = 10.0  # an end of the range this many times denser than the sparsest tenth of the draws
PROBES = 8  # entries whose mixing stands for that of all


@dataclass(frozen=True)
class Coarse:
    """(draw, entry) values in which a difference below ``resolution`` makes no mode."""

    values: Array
    resolution: float = 0.0

    def blurred(self, rng: np.random.Generator) -> Array:
        if not self.resolution:
            return self.values
        return self.values + rng.normal(0, self.resolution / 4, self.values.shape)


class Unpiled(NamedTuple):
    points: Array  # each entry, on the scale where it piles up least
    is_spread: Array  # if not, it would put a sum's draws at the corners of a box
    rescaled: Array  # the logs and logits
    shares: list[int]  # the entries between 0 and 1, whose own ends are no peaks


@dataclass(frozen=True)
class Entries:
    """The entries that vary: as they are, and with tied values blurred into their neighbours."""

    raw: Array
    exact: Array
    blurred: Array
    n_levels: Array

    @classmethod
    def of(cls, values: Array, rng: np.random.Generator) -> "Entries":
        varying = varies(values)
        values = values if varying.all() else values[varying]
        return cls.with_blur(values, *_scaled(values), rng)

    @classmethod
    def with_blur(
        cls, values: Array, exact: Array, n_levels: Array, rng: np.random.Generator
    ) -> "Entries":
        tied = np.flatnonzero(n_levels < (1 - TIED) * values.shape[1])
        blurred = exact.copy() if len(tied) else exact
        for entry in tied:
            blurred[entry] += _blur(exact[entry], rng)
        return cls(values, exact, blurred, n_levels)

    @property
    def is_tied(self) -> Array:
        return self.n_levels < (1 - TIED) * self.exact.shape[1]

    def moves(self, entry: int) -> Array:
        """An entry without the values that a sampler held while it updated others.

        A whole number, or a point mass at zero, may truly recur.
        """
        raw = self.raw[entry]
        is_new = np.r_[True, raw[1:] != raw[:-1]] | (raw == 0)
        return self.blurred[entry, is_new] if is_continuous(raw) else self.blurred[entry]

    def probes(self) -> Array:
        return self.exact[finest(self.n_levels)]

    def unpiled(self) -> Unpiled:
        """Draws that pile up at an end of their range are spread out by a log or a logit."""
        piling, points = _piling(self.blurred), self.blurred
        rescaled, shares = list[Array](), list[int]()
        for entry in np.flatnonzero(piling > PILED / 2):
            size = self.raw[entry].astype(np.float64) * np.sign(self.raw[entry, 0])
            if size.min() > 0 and is_continuous(size[:: len(size) // 200 + 1]):
                scales = np.log([size, size / (1 - size)] if size.max() < 1 else [size])
                options = np.vstack([points[entry], without_units(scales)[0]])
                left = _piling(options)
                points = points if rescaled else points.copy()
                points[entry], piling[entry] = options[left.argmin()], left.min()
                rescaled.append(options[-1])
                shares += [int(entry)] * int(size.max() < 1)
        return Unpiled(points, piling < PILED, np.array(rescaled), shares)


def finest(n_levels: Array) -> Array:
    """A few entries, from all over, of those with the most values."""
    fine = np.flatnonzero(n_levels >= n_levels.max() / 2)
    return fine[:: (len(fine) - 1) // PROBES + 1]


def _piling(points: Array) -> Array:
    """How many times denser than their sparsest tenth the draws are at one end."""
    ordered = np.sort(points[:, :: points.shape[1] // 500 + 1], axis=1)
    tenths, tip = np.arange(1, 10) * ordered.shape[1] // 10, ordered.shape[1] // 40 + 1
    ends = np.minimum(ordered[:, tip] - ordered[:, 0], ordered[:, -1] - ordered[:, -1 - tip])
    sparsest = np.diff(ordered[:, tenths], axis=1).max(axis=1) / (ordered.shape[1] / 10)
    return sparsest * tip / (ends + 1e-20)


def varies(values: Array) -> Array:
    """Whether each entry varies by more than round-off."""
    low, high = values.min(axis=1), values.max(axis=1)
    if values.dtype.kind != "f":
        return high > low
    span = high - low
    found = span > ROUND_OFF * np.finfo(values.dtype).eps * np.abs(high)
    # What is left when numbers cancel is small, and has few significant bits.
    small = np.flatnonzero(found & (span < LARGEST_RESIDUE))
    found[small] = (np.frexp(values[small] - low[small, None])[0] * 2**12 % 1).any(axis=1)
    return found


def without_units(values: Array) -> tuple[Array, Array]:
    """The entries that vary, about their medians in robust spreads, and their numbers of values."""
    varying = varies(values)
    return _scaled(values if varying.all() else values[varying])


def _scaled(values: Array) -> tuple[Array, Array]:
    n_draws = values.shape[1]
    scaled, n_levels = np.empty(values.shape, np.float32), np.empty(len(values), int)
    for block in blocks(len(values), 2**17 // n_draws):
        entries = np.array(values[block], np.float64, order="C")
        ordered, tail = np.sort(entries, axis=1), n_draws // 20
        spread = ordered[:, -1 - tail] - ordered[:, tail]
        spread = np.where(spread > 0, spread, ordered[:, -1] - ordered[:, 0])
        entries -= ordered[:, [n_draws // 2]]
        entries /= spread[:, None] / 3.29  # a normal's is its sd
        if (np.ptp(ordered[:, [0, -1]], axis=1) / FARTHEST > spread / 3.29).any():
            # A clip would pile a heavy tail up into a peak.
            excess = np.log(np.abs(entries / FARTHEST).clip(1, 1e300))
            entries = entries.clip(-FARTHEST, FARTHEST) * (1 + excess)
        scaled[block] = entries
        n_levels[block] = 1 + np.count_nonzero(ordered[:, 1:] != ordered[:, :-1], axis=1)
    return scaled, n_levels


def is_continuous(values: Array) -> bool:
    """Whether an entry's values are spaced at random, as those of no lattice or its image are."""
    levels = np.unique(values).astype(np.float64)
    if len(levels) < 4 or not (levels % 1).any():
        return False
    return bool(np.median(np.abs(np.diff(np.log(np.diff(levels)), 2))) > 0.5)  # at random, 2


def _blur(values: Array, rng: np.random.Generator) -> Array:
    """Noise that reaches the next value on each side, unless the step there is unusually long."""
    levels = np.unique(values)
    steps = np.diff(levels)
    if len(steps) > 1:
        steps = np.minimum(
            steps, 2 * np.minimum(np.r_[np.inf, steps[:-1]], np.r_[steps[1:], np.inf])
        )
    noise = (BLUR if len(steps) > 1 else FLAG_BLUR) * rng.standard_normal(len(values), np.float32)
    step = np.searchsorted(levels, values) - (noise < 0)
    return noise * np.take(steps, step, mode="clip") if len(steps) else 0 * noise
