"""Draws that belong to no mode: drift at the start of a chain, and chains that froze.

Values are (entry, draw), with the chains one after the other.
"""

import numpy as np

from arviz_multimodal._runtime import Array
from arviz_multimodal.multimodality._mixing import autocorrelation_time, centre_by_group, usual_time
from arviz_multimodal.multimodality.finding._entries import PROBES
from arviz_multimodal.multimodality.finding._valleys import SETTLED

SHORTEST_CHAIN = 40  # draws; a shorter one shows neither
# One draw held for this share of a chain, and this many times longer than most are, is frozen.
LONGEST_HOLD, UNUSUAL_HOLD = 0.25, 20
FROZEN_SPREAD = 0.02  # of the widest chain's
DRIFT_DISTANCE = 2.0  # times the farthest that any chain strays later
FEWEST_DRIFTING = 4  # draws; fewer may be a heavy tail's
STRAYS, LEAST_LEFT = 0.2, 0.1  # the share of drift that is out of turn, and of a chain after it
ELSEWHERE = 1.5  # half ranges from the middle of where a chain ends


def rows_by_chain(chain: Array) -> list[Array]:
    return np.split(np.arange(len(chain)), np.flatnonzero(chain[1:] != chain[:-1]) + 1)


def frozen_draws(values: Array, chain: Array) -> Array:
    """Where a chain stood still, or all but, while another moved in these continuous entries."""
    chains, frozen = rows_by_chain(chain), np.zeros(len(chain), bool)
    if not len(values) or min(map(len, chains)) < SHORTEST_CHAIN:
        return frozen
    moved = np.r_[True, (values[:, 1:] != values[:, :-1]).any(axis=0) | (np.diff(chain) != 0)]
    hold = np.cumsum(moved) - 1
    lengths = np.bincount(hold)
    usual = min(UNUSUAL_HOLD * np.median(lengths), min(map(len, chains)) / 2)
    spread = np.array([np.ptp(values[:, rows], axis=1) for rows in chains])
    spread = np.median(spread / np.maximum(spread.max(axis=0), 1e-300), axis=1)
    for rows, own in zip(chains, spread, strict=True):
        frozen[rows] = lengths[hold[rows]] > max(LONGEST_HOLD * len(rows), usual)
        if frozen[rows].mean() > 0.5 or (own < FROZEN_SPREAD and not has_settled(values[:, rows])):
            frozen[rows] = True
    return frozen


def has_settled(values: Array, chain: Array | None = None) -> bool:
    """Whether, in most entries, each chain has gone back and forth enough to show where it is."""
    chain = np.zeros(values.shape[1]) if chain is None else chain
    ranks = values[:: len(values) // PROBES + 1].argsort(kind="stable").argsort()
    time = np.median([*map(autocorrelation_time, centre_by_group(ranks.T, chain).T)])
    return bool(len(chain) / time >= SETTLED * len(np.unique(chain)))


def drifting_draws(points: Array, chain: Array) -> Array:
    """The first draws of each chain, where they lie far outside the range of later ones.

    A chain's last quarter gives each entry a range. How far its third quarter strays from that
    shows what heavy tails and slow mixing can do.
    """
    chains, opening = rows_by_chain(chain), np.zeros(len(chain), bool)
    if not len(points) or min(map(len, chains)) < SHORTEST_CHAIN:
        return opening
    ends = [points[:, rows[-len(rows) // 4] : rows[-1] + 1] for rows in chains]
    own = np.array([(end.min(axis=1), end.max(axis=1)) for end in ends])
    pooled = np.broadcast_to([own[:, 0].min(axis=0), own[:, 1].max(axis=0)], own.shape)
    for ranges in (pooled, own)[: len(chains)]:
        pairs = list(zip(chains, ranges, strict=True))
        first = [_remoteness(points[:, rows[:FEWEST_DRIFTING]], *at).min() for rows, at in pairs]
        # A chain's own range means little unless it has gone back and forth in it.
        if max(first) <= DRIFT_DISTANCE or (ranges is own and not _have_settled(ends)):
            continue
        away = [_remoteness(points[:, rows[0] : rows[-1] + 1], *at) for rows, at in pairs]
        usual = np.concatenate([np.array_split(series, 4)[2] for series in away]).clip(1)
        for rows, series, distance in zip(chains, away, first, strict=True):
            start = rows[: np.argmax(series <= np.quantile(usual, 0.99))]
            if len(start) and distance > DRIFT_DISTANCE * usual.max():
                # A chain may begin in a mode that another ends in.
                middle = np.median(points[:, start], axis=1, keepdims=True)
                opening[start] |= all(_remoteness(middle, *at)[0] > ELSEWHERE for at in own)
    return drift_among(points, opening, chain)


def drift_among(points: Array, chosen: Array, chain: Array) -> Array:
    """These draws, if chains only pass through them at their start, less any that stray back.

    They are a mode, not drift, if few of the chains began there and they settled before they left.
    """
    chains, opening = rows_by_chain(chain), np.zeros(len(chain), bool)
    shortest = min(map(len, chains))
    lengths = np.array([np.r_[0, (2 * chosen[rows] - 1).cumsum()].argmax() for rows in chains])
    for rows, length in zip(chains, lengths, strict=True):
        opening[rows[:length]] = True
    is_shared = np.count_nonzero(lengths) > max(len(chains) / 2, 1)
    if (
        shortest < SHORTEST_CHAIN
        or not 0 < lengths.max() < shortest * (1 - LEAST_LEFT if is_shared else 0.5)
        or (chosen != opening).sum() > STRAYS * chosen.sum()
    ):
        return np.zeros(len(chain), bool)
    if is_shared:
        return opening
    shift = np.abs(points[:, chosen].mean(axis=1) - points[:, ~chosen].mean(axis=1))
    return opening & (not has_settled(points[[shift.argmax()]][:, chosen], chain[chosen]))


def _have_settled(pieces: list[Array]) -> bool:
    """Whether these (entry, draw) pieces of chains are each many autocorrelation times long."""
    lengths = [piece.shape[1] for piece in pieces]
    probes = np.hstack([piece[:: len(piece) // PROBES + 1] for piece in pieces])
    return SETTLED * usual_time(probes, np.repeat(np.arange(len(pieces)), lengths)) < min(lengths)


def _remoteness(points: Array, low: Array, high: Array) -> Array:
    """Each draw's largest distance from the middle of an entry's range, in half ranges."""
    scale = np.divide(2, high - low, out=np.zeros_like(low), where=high > low)
    offset = np.abs(points - (low + high)[:, None] / 2)
    offset *= scale[:, None]
    return offset.max(axis=0)
