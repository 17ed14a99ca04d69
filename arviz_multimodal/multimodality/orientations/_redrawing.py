"""Drawing each draw's rotation afresh from the prior along its orbit, and weighing the orbits.

Rotations are relative to draws that have been turned to match one another, so that an element
which suits one draw nearly suits them all.
"""

from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.sparse.csgraph import connected_components

from arviz_multimodal._runtime import Array
from arviz_multimodal.data._resampling import effective_size
from arviz_multimodal.multimodality._psis import smooth
from arviz_multimodal.multimodality.orientations._prior import N_PROBES, UNCHANGED, spread
from arviz_multimodal.multimodality.orientations._smc import N_RUNS
from arviz_multimodal.symmetry import PERMUTATION, ROTATION, SIGN, SIGNED_PERMUTATION, Symmetry
from arviz_multimodal.symmetry._orbits import Height, Walk, anneal, plane_turns

N_PARTICLES = 96  # of each run
SWEEPS_AT_ONCE = 3
MOST_MOVES = 2000  # of each walker: 330 sweeps of three factors, and 54 of eight
FALSE_ALARM = 0.01  # the chance that walkers which have mixed are made to go on, at each look
N_ELEMENTS = 32  # visited and redrawn, over which a chain's lean is averaged
# The sd of a chain's log weights. Normal ones then leave a tenth of its draws in effect.
MOST_LEAN = 1.5
MATCHING_ROUNDS = 3

BOUNDED = "bounds rule out nearly all of them. State the role with a finite symmetry"
UNMIXED = (
    "the prior has several separate peaks along them, which could not be compared. State the role "
    "with symmetry='signed_permutation', and start chains in several rotations"
)
LEANING = (
    "every chain stayed where the prior pulls the loadings another way than it does in the "
    "probable rotations. Start chains at the mean of the aligned draws, and sample again"
)


class Redrawn(NamedTuple):
    matrices: Array
    heights: Array
    log_integral: float = np.nan  # the mean over draws, of the prior along the orbit
    obstacle: str = ""


def redraw(height: Height, rows: Array, own: Array, rng: np.random.Generator) -> Redrawn:
    """A matrix for each draw, whose ``own`` gives it as it was sampled.

    Independent annealing runs start the walkers, which go on until those starts are forgotten.
    """
    runs = anneal(height, spread(rows, N_RUNS), own.shape[1], N_PARTICLES, rng)
    if runs is None:
        return Redrawn(own, height(rows, own), obstacle=BOUNDED)
    run = np.arange(len(rows)) % len(runs.matrices)
    starts = runs.matrices[run, rng.integers(N_PARTICLES, size=len(rows))]
    walk = Walk(height, rows, starts, rng, runs.steps)
    barred = walk.heights == -np.inf
    walk.matrices[barred], walk.heights[barred] = own[barred], height(rows[barred], own[barred])
    for _ in range(max(MOST_MOVES // (SWEEPS_AT_ONCE * comb(own.shape[1] + 1, 2)), 4)):
        before = walk.heights.copy()
        for _ in range(SWEEPS_AT_ONCE):
            walk.sweep()
        if _has_mixed(walk.matrices, run, walk.heights - before):
            return Redrawn(walk.matrices, walk.heights, float(runs.log_integral.mean()))
    return Redrawn(walk.matrices, walk.heights, obstacle=UNMIXED)


def _has_mixed(matrices: Array, run: Array, gains: Array) -> bool:
    """Whether the heights have stopped rising, and no entry or its square still tells the runs."""
    entries = np.concatenate([matrices, matrices**2]).reshape(2, len(run), -1)
    entries = np.hstack(entries - entries.mean(axis=1, keepdims=True))
    between = sum(entries[run == r].sum(axis=0) ** 2 / np.sum(run == r) for r in np.unique(run))
    level = FALSE_ALARM / (entries.shape[1] + 1)
    return bool(
        (between <= stats.chi2.isf(level, max(run.max(), 1)) * entries.var(axis=0)).all()
        and gains.sum() <= stats.norm.isf(FALSE_ALARM) * np.linalg.norm(gains)
    )


def lean_weights(height: Height, rows: Array, own: Array, new: Array, chain: Array) -> Array:
    """Weights that sum to one, or are all 0 if no chain can be weighed.

    A chain favours the orbits that suit the rotations which it visited. Each is an importance
    sampler of its own, and counts by its effective size.
    """
    weights = np.zeros(len(rows))
    for members in (np.flatnonzero(chain == each) for each in np.unique(chain)):
        lean = _lean(height, rows[members], own[members], new[members])
        if lean.std() <= MOST_LEAN:
            within = np.exp(smooth(lean)[0])
            weights[members] = within * effective_size(within)
    return weights / (weights.sum() or 1)


def _lean(height: Height, rows: Array, own: Array, new: Array) -> Array:
    """The log of each orbit's prior over all rotations, less that over those visited.

    To first order in the draws' spread, each is a mean log prior over such rotations. The part of
    their difference that is noise is shrunk away, so a chain that mixed keeps equal weights.
    """

    def at(matrix: Array) -> Array:
        return height(rows, np.tile(matrix, (len(rows), 1, 1)))

    with np.errstate(invalid="ignore"):
        gaps = [at(new[t]) - at(own[t]) for t in spread(np.arange(len(rows)), N_ELEMENTS)]
    finite = np.ma.masked_invalid(gaps)  # at a bound
    centred = (finite - finite.mean(axis=1, keepdims=True)).filled(0)
    lean, noise = centred.mean(axis=0), centred.var(axis=0).mean() / max(len(gaps) - 1, 1)
    return lean * max(1 - noise / lean.var(), 0) if lean.any() else lean


class Block(NamedTuple):
    """Columns that the prior cannot tell apart under a symmetry."""

    columns: Array
    symmetry: Symmetry


def exact_blocks(height: Height, rows: Array, matrices: Array) -> list[Block]:
    """What is left of the symmetry, such as the signs or rotations of factors with no marker."""
    probes = spread(np.arange(len(rows)), N_PROBES)
    rows, matrices, size = rows[probes], matrices[probes], matrices.shape[1]
    usual = height(rows, matrices)

    def keeps(element: Array) -> bool:
        return np.allclose(height(rows, matrices @ element), usual, **UNCHANGED)

    swaps = np.zeros((size, size), bool)
    for pair in combinations(range(size), 2):
        swaps[pair] = keeps(plane_turns(size, pair, np.array([np.pi / 2]), -1))
    n_blocks, block = connected_components(swaps, directed=False)
    found = []
    for columns in (np.flatnonzero(block == each) for each in range(n_blocks)):
        flips = keeps(np.diag(np.where(np.arange(size) == columns[0], -1.0, 1)))
        if len(columns) == 1:
            found += [Block(columns, SIGN)] if flips else []
        elif flips and keeps(plane_turns(size, (columns[0], columns[1]), np.ones(1))):
            found.append(Block(columns, ROTATION))
        else:
            found.append(Block(columns, SIGNED_PERMUTATION if flips else PERMUTATION))
    return found


def matching(loadings: Array, symmetry: Symmetry, reference: Array) -> Array:
    """The matrices that take (draw, item, column) loadings nearest to a reference."""
    return symmetry.match(reference.T @ loadings).matrix()


def common_reference(loadings: Array, symmetry: Symmetry) -> Array:
    """The mean of the matched loadings, with each column's largest entry positive if it can be.

    Columns that rotate freely end on their principal axes.
    """
    reference = loadings[len(loadings) // 2]
    for _ in range(MATCHING_ROUNDS):
        reference = (loadings @ matching(loadings, symmetry, reference)).mean(axis=0)
    reach = symmetry.reach(reference.shape[1])
    if reach.mixes:
        reference = reference @ np.linalg.eigh(reference.T @ reference)[1][:, ::-1]
    largest = np.take_along_axis(reference, np.abs(reference).argmax(axis=0)[None], 0)
    return reference * np.where(reach.flips & (largest < 0), -1, 1)


def folding(loadings: Array, blocks: list[Block], like: Array) -> Array:
    """The matrices that take the exact symmetry out of loadings, as they would out of ``like``."""
    found = np.tile(np.eye(loadings.shape[2]), (len(loadings), 1, 1))
    for columns, symmetry in blocks:
        reference = common_reference(like[..., columns], symmetry)
        found[:, columns[:, None], columns] = matching(loadings[..., columns], symmetry, reference)
    return found
