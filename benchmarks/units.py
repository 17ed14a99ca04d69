"""How often the rule that shrinks noisy items errs, in either direction.

    python benchmarks/units.py [--seed N] [--cases N]

Each case is a Gibbs posterior of a factor model, with its size drawn at random. All its items have
the same units, so shrinking any is a false alarm. Then one item's units are changed, and a draw is
misaligned if its signs or order differ from those found before.
"""

import argparse
import warnings
from unittest.mock import patch

import numpy as np
from alignment_cases import factor

import arviz_multimodal as azm
from arviz_multimodal.alignment import _units

MULTIPLES = (0.01, 2, 3, 5, 10, 100)


def posterior(rng):
    size, n_obs = rng.integers(2, 6), rng.choice([50, 200, 1000])
    n_items, cross = size * rng.integers(3, 9), rng.choice([0.05, 0.2])
    return factor(rng.integers(2**32), 400, n_obs, n_items, size, size, cross, chains=1)["loadings"]


def align(loadings, symmetry):
    out = azm.align_loadings({"W": loadings[None]}, "W", "W_dim_1", symmetry=symmetry)
    return out["posterior_aligned"]["W"].values[0], out["alignment"]["W_dim_1_rotation"].values[0]


def misaligned(loadings):
    """The share of draws, aligned already, that are not all moved alike."""
    counts = np.unique(align(loadings, "signed_permutation")[1], axis=0, return_counts=True)[1]
    return 1 - counts.max() / len(loadings)


def study(rng):
    raw = posterior(rng)
    spread = np.linalg.norm(raw, axis=2).std(axis=0)
    aligned, errors = align(raw, "rotation")[0], []
    for multiple in MULTIPLES:
        changed = aligned.copy()
        changed[:, rng.integers(raw.shape[1])] *= multiple
        with patch.object(_units, "SAME_UNITS", np.inf):
            without = misaligned(changed)
        errors.append([misaligned(changed), without])
    return spread.max() / spread.min(), (_units.item_units(raw) > 1).any(), errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=60)
    flags = parser.parse_args()
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    studies = map(study, np.random.default_rng(flags.seed).spawn(flags.cases))
    ratios, alarms, errors = map(np.array, zip(*studies, strict=True))
    print(f"False alarms: {alarms.sum()} of {flags.cases}.")
    print(f"Noisiest over quietest item: median {np.median(ratios):.1f}, most {ratios.max():.1f}.")
    print("| One item times | Misaligned, mean | Worst case | Without the rule, mean |")
    print("|---|---|---|---|")
    for multiple, (own, without) in zip(MULTIPLES, errors.transpose(1, 2, 0), strict=True):
        print(f"| {multiple:g} | {own.mean():.1%} | {own.max():.1%} | {without.mean():.1%} |")
