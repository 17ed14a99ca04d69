"""Time relabelling beside R's label.switching, and RSP beside a plain NumPy and SciPy loop.

Usage: ``python benchmarks/alignment.py [--rscript PATH]``. For the R package:
``micromamba create -p DIR -c conda-forge r-label.switching``, then ``--rscript DIR/bin/Rscript``.
Agreement is our objective over the peer's, so below 1 is better.
"""

import argparse
import subprocess
import tempfile
import warnings
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import xarray as xr
from alignment_cases import CASES, class_probs
from measuring import Comparison, print_comparisons, timed
from scipy.optimize import linear_sum_assignment
from scipy.special import rel_entr

import arviz_multimodal as azm


def divergence(probabilities, permutation):
    aligned = np.take_along_axis(probabilities, permutation[:, None], 2).clip(1e-6, 1 - 1e-6)
    aligned /= aligned.sum(axis=2, keepdims=True)
    return rel_entr(aligned, aligned.mean(axis=0)).sum()


def peer_stephens(rscript, probabilities):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "p.bin"), Path(folder, "permutations.txt")
        probabilities.tofile(source)
        script = Path(__file__).with_name("stephens.R")
        command = [rscript, script, source, *map(str, probabilities.shape), target]
        seconds = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return float(seconds), np.loadtxt(target, int)


def plain_varimax(loadings):
    """The usual iteration, with R's stopping rule."""
    rotation, value = np.eye(loadings.shape[1]), 0.0
    for _ in range(1000):
        turned = loadings @ rotation
        squared = turned * turned
        left, singular, right = np.linalg.svd(loadings.T @ (turned * (squared - squared.mean(0))))
        rotation, previous, value = left @ right, value, singular.sum()
        if value < previous * (1 + 1e-5):
            break
    return loadings @ rotation


def plain_rsp(loadings):
    """One start, from the unaligned mean, with factor.switching's stopping rule."""
    rotated = np.array([plain_varimax(draw) for draw in loadings])
    aligned, objective = rotated.copy(), np.inf
    for _ in range(100):
        mean = aligned.mean(axis=0)
        for s, draw in enumerate(rotated):
            scores = mean.T @ draw
            rows, columns = linear_sum_assignment(np.abs(scores), maximize=True)
            aligned[s] = draw[:, columns] * np.sign(scores[rows, columns])
        previous, objective = objective, spread(aligned)
        if previous - objective < 1e-6 * loadings.size:
            break
    return aligned


def spread(loadings):
    return ((loadings - loadings.mean(axis=0)) ** 2).sum()


def stephens_call(case, probabilities):
    draws = xr.Dataset({"mu": (("draw", "k", "axis"), case["mu"])})
    labelled = xr.DataArray(probabilities, dims=("draw", "obs", "k"))
    return partial(azm.relabel, draws, "k", probabilities=labelled, progressbar=False)


def rsp_call(loadings):
    draws = xr.Dataset({"W": (("draw", "item", "factor"), loadings)})
    return partial(azm.align_loadings, draws, "W", "factor", symmetry="rotation", progressbar=False)


def compare_stephens(rscript, seed, names=("mix_overlap", "mix_k5", "mix_k15")):
    for name in names:
        case = CASES[name](seed)
        probabilities = class_probs(case)
        ours, out = timed(stephens_call(case, probabilities))
        theirs, permutation = peer_stephens(rscript, probabilities)
        found = divergence(probabilities, out["alignment"]["k_permutation"].values[0])
        objective = found / divergence(probabilities, permutation)
        yield Comparison("Stephens", probabilities.shape, ours, theirs, f"{objective:.4f}")


def compare_rsp(seed, names=("fa_overfit", "fa_p50_q5", "fa_p200_q10")):
    for name in names:
        loadings = CASES[name](seed)["loadings"]
        ours, out = timed(rsp_call(loadings))
        theirs, aligned = timed(partial(plain_rsp, loadings), repeats=3)
        objective = spread(out["posterior_aligned"]["W"].values[0]) / spread(aligned)
        yield Comparison("Varimax", loadings.shape, ours, theirs, f"{objective:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", help="an Rscript that has label.switching")
    parser.add_argument("--seed", type=int, default=0, help="of the posteriors")
    flags = parser.parse_args()
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    if not flags.rscript:
        print("No --rscript was given, so Stephens' method is not timed.")
    stephens = compare_stephens(flags.rscript, flags.seed) if flags.rscript else ()
    print_comparisons(chain(stephens, compare_rsp(flags.seed)))
