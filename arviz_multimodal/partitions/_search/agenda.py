"""What a climb does next, in random order: the items to sweep, and the kicks to try."""

import numpy as np

from arviz_multimodal._runtime import Array, subroutine
from arviz_multimodal._runtime.simd import bare_kernel
from arviz_multimodal.partitions._search.kicks import (
    DISSOLVE,
    GRAFT,
    MERGE,
    NUDGE,
    SCATTER,
    SPLITTING_GRAFT,
)
from arviz_multimodal.partitions._search.table import ALONE, Placement

FEWEST_NUDGED, MOST_NUDGED = 2, 24
LEAST_TEMPTED = 0.25  # share of a cluster's items that would rather join another than be alone
MOST_DISSOLVED = 64  # items; a larger cluster tends to form again


def shuffled(labels: Array, rng: np.random.Generator) -> Array:
    """An order of items, with cluster-mates together because they read the same counts."""
    items = rng.permutation(len(labels))
    keys = (labels[items] + items[0]).astype(np.uint8)
    return items[keys.argsort(kind="stable")]


def list_kicks(place: Placement, donors: Array, thorough: bool, rng: np.random.Generator) -> Array:
    """Merges, then grafts from all donors but the last, then the rest at random.

    Unless ``thorough``, kicks that move many items and seldom gain are left out.
    """
    n_items = len(place.labels)
    # A partition has at most this many clusters of two or more; ours get four kicks, a donor's one.
    kicks = np.empty((n_items // 2 * (4 + len(donors)) + 1, 4))
    room = np.zeros((4, max(n_items, len(place.sizes)) + 1))
    state = place.labels, place.sizes, place.rivals
    kicks = kicks[: _list_kicks(*state, donors, thorough, rng.random(n_items), room, kicks)]
    return kicks[(kicks[:, 3] + rng.random(len(kicks))).argsort(), :3].astype(np.int64)


@bare_kernel
def _list_kicks(
    labels: Array,
    sizes: Array,
    rivals: Array,
    donors: Array,
    thorough: bool,
    marks: Array,
    room: Array,
    kicks: Array,
) -> int:
    """Each kick with its turn. Every candidate is written, and the next overwrites one not listed.

    A cluster is known by the sum of its items' random ``marks``. ``met`` is a hash table of those,
    so that a cluster which we or an earlier donor have is not grafted.
    """
    n_tempted, counts, sums, met = room[0], room[1], room[2], room[3]
    n_kicks, last_turn = 0, len(sizes) + 1
    for item in range(len(labels)):
        n_tempted[labels[item]] += rivals[item] != ALONE
    for column in range(len(sizes)):
        size, chance = sizes[column], marks[column % len(marks)]
        is_tempted = thorough or n_tempted[column] >= LEAST_TEMPTED * size
        for kind in range(GRAFT if size > 1 else 0):  # the kinds that need no donor
            if kind <= SCATTER:  # or MERGE
                is_listed = is_tempted
            elif kind == DISSOLVE:
                is_listed = thorough or size <= MOST_DISSOLVED
            else:
                is_listed = size > 2 * FEWEST_NUDGED
            count = FEWEST_NUDGED * (MOST_NUDGED / FEWEST_NUDGED) ** chance * (kind == NUDGE)
            _set(kicks[n_kicks], kind, column, count, column if kind == MERGE else last_turn)
            n_kicks += is_listed
    for donor in range(-1, len(donors)):
        source = labels if donor < 0 else donors[donor]
        for label in range(len(counts)):
            counts[label] = sums[label] = 0.0
        for item in range(len(labels)):
            counts[source[item]] += 1
            sums[source[item]] += marks[item]
        for label in range(len(counts) - 1):
            slot = int(sums[label] % 1 * len(met))
            if counts[label] > 1 and met[slot] != sums[label]:
                met[slot] = sums[label]
                turn = last_turn - (donor < len(donors) - 1)
                _set(
                    kicks[n_kicks], SPLITTING_GRAFT if slot % 2 else GRAFT, label, 1.0 * donor, turn
                )
                n_kicks += donor >= 0
    return n_kicks


@subroutine
def _set(kick: Array, kind: int, cluster: int, number: float, turn: int) -> None:
    kick[0], kick[1], kick[2], kick[3] = kind, cluster, number, turn
