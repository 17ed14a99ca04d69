"""Time relabelling beside R's label.switching, and RSP beside a plain NumPy and SciPy loop.

Usage: ``python benchmarks/alignment.py [--rscript PATH]``. For the R package:
``micromamba create -p DIR -c conda-forge r-label.switching``, then ``--rscript DIR/bin/Rscript``.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from alignment_cases import CASES, class_probs, factor, graded, grid
from scipy.optimize import linear_sum_assignment
from scipy.special import rel_entr
from scipy.stats import gmean

import arviz_multimodal as azm


def timed(function, repeats=5, clock=time.perf_counter):
    """The median of several warm runs, with the result."""
    result, seconds = function(), []
    for _ in range(repeats):
        start = clock()
        function()
        seconds.append(clock() - start)
    return float(np.median(seconds)), result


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


def print_table(title, peer, rows):
    print(f"\n| {title} | Size | Ours, s | {peer}, s | Ratio | Objective, ours / theirs |")
    print("|---|---|---|---|---|---|")
    for name, shape, ours, theirs, quality in rows:
        size = " × ".join(map(str, shape))
        times = f"{ours:.3f} | {theirs:.2f} | {theirs / ours:.0f}×"
        print(f"| {name} | {size} | {times} | {quality:.4f} |")
    print(f"| Geometric mean | | | | {gmean([row[3] / row[2] for row in rows]):.0f}× | |")


def compare_stephens(rscript):
    for name in (name for name in CASES if name.startswith("mix")):
        case = CASES[name]()
        probabilities = class_probs(case)
        ours, out = timed(stephens_call(case, probabilities))
        theirs, permutation = peer_stephens(rscript, probabilities) if rscript else (np.nan, None)
        found = divergence(probabilities, out["alignment"]["k_permutation"].values[0])
        quality = found / divergence(probabilities, permutation) if rscript else np.nan
        yield name, probabilities.shape, ours, theirs, quality


def compare_rsp():
    for name in (name for name in CASES if name.startswith("fa")):
        loadings = CASES[name]()["loadings"]
        seconds = []
        for _ in range(5):  # in turns, since a shared machine's speed drifts
            ours, out = timed(rsp_call(loadings))
            theirs, aligned = timed(partial(plain_rsp, loadings), repeats=1)
            seconds.append((ours, theirs))
        ours, theirs = np.median(seconds, axis=0)
        quality = spread(out["posterior_aligned"]["W"].values[0]) / spread(aligned)
        yield name, loadings.shape, ours, theirs, quality


def print_large_cases():
    case = graded(7, 1000, 2000, grid(10, 10, 6.0))
    stephens = stephens_call(case, class_probs(case))
    calls = {
        "Stephens, 1000 × 2000 × 100": stephens,
        "Parameters, 1000 draws of 100 components": partial(azm.relabel, *stephens.args),
        "RSP, 1000 × 300 × 50": rsp_call(factor(8, 1000, 400, 300, 50, 50)["loadings"]),
    }
    print("\n| Large case | Seconds |\n|---|---|")
    for name, call in calls.items():
        print(f"| {name} | {timed(call, repeats=1)[0]:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", help="an Rscript that has label.switching")
    rscript = parser.parse_args().rscript
    if not rscript:
        print("No --rscript was given, so label.switching is not run.")
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    print_table("Stephens", "label.switching", list(compare_stephens(rscript)))
    print_table("RSP", "Plain loop", list(compare_rsp()))
    print_large_cases()
