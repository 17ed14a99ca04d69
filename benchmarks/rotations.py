"""Time rotations beside R's GPArotation and promax, and count the optima that our starts miss.

Usage: ``python benchmarks/rotations.py [--rscript PATH] [--starts]``. For the R package:
``micromamba create -p DIR -c conda-forge r-gparotation``, then ``--rscript DIR/bin/Rscript``.
"""

import argparse
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from alignment_cases import CASES, factor
from measuring import Comparison, print_comparisons, timed
from scipy.optimize import linear_sum_assignment

import arviz_multimodal as azm
from arviz_multimodal.factors._gradient_projection import GEOMIN, QUARTIMIN, Search, minimise
from arviz_multimodal.factors._rotations import ROTATIONS

SEARCHED = ("oblimin", "quartimax", "geomin")
PEERS = {"oblimin": "oblimin", "quartimax": "quartimax", "geomin": "geominQ", "promax": "promax"}
PEER_STRIDE = 10  # R rotates every tenth draw, and its time is multiplied by ten
THOROUGH_STARTS = 200


def peer(rscript, method, loadings):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "raw.bin"), Path(folder, "rotated.bin")
        loadings.tofile(source)
        script = Path(__file__).with_name("rotations.R")
        command = [rscript, script, method, source, *map(str, loadings.shape), target]
        seconds = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return float(seconds), np.fromfile(target).reshape(loadings.shape)


def difference(ours, theirs):
    """The largest, once the columns have the same order and signs."""
    products = ours.T @ theirs
    rows, columns = linear_sum_assignment(np.abs(products), maximize=True)
    return np.abs(ours - theirs[:, columns] * np.sign(products[rows, columns])).max()


def compare(rscript, seed):
    """Agreement is the share of draws whose loadings are all within 0.01 of R's."""
    loadings = CASES["fa_p50_q5"](seed)["loadings"]
    draws = xr.Dataset({"W": (("draw", "item", "factor"), loadings)})
    align = partial(azm.align_loadings, draws, "W", "factor", symmetry="rotation", n_jobs=1)
    for name, method in PEERS.items():
        ours, out = timed(partial(align, rotation=name, progressbar=False), 3, time.process_time)
        seconds, rotated = peer(rscript, method, loadings[::PEER_STRIDE])
        aligned = out["posterior_aligned"]["W"].values[0, ::PEER_STRIDE]
        share = np.mean(np.array([*map(difference, aligned, rotated)]) < 0.01)
        yield Comparison(name.title(), loadings.shape, ours, seconds * PEER_STRIDE, f"{share:.1%}")


def criterion(name, loadings):
    squares = loadings**2
    if name == "geomin":
        return np.exp(np.log(squares + 0.01).mean(axis=2)).sum(axis=1)
    return (squares.sum(axis=2) ** 2 - (squares**2).sum(axis=2)).sum(axis=1)


def print_missed_optima():
    cases = {
        "Clear structure, 24 × 4": factor(11, 200, 200, 24, 4, 4)["loadings"],
        "Large cross-loadings, 24 × 4": factor(12, 200, 200, 24, 4, 4, cross=0.35)["loadings"],
        "Two surplus factors, 18 × 5": factor(13, 200, 200, 18, 3, 5)["loadings"],
    }
    print(
        f"| Draws with a better optimum among {THOROUGH_STARTS} starts | {' | '.join(SEARCHED)} |"
    )
    print("|---|---|---|---|")
    for title, loadings in cases.items():
        shares = []
        for name in SEARCHED:
            rotation, code = ROTATIONS[name], GEOMIN if name == "geomin" else QUARTIMIN
            thorough = minimise(loadings, Search(code, rotation.oblique, 0, THOROUGH_STARTS))
            ours, best = (criterion(name, loadings @ m) for m in (rotation(loadings), thorough))
            shares.append(f"{np.mean(ours > best * (1 + 1e-6)):.1%}")
        print(f"| {title} | {' | '.join(shares)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", help="an Rscript that has GPArotation")
    parser.add_argument("--starts", action="store_true", help="count missed optima instead")
    parser.add_argument("--seed", type=int, default=0, help="of the posterior that is timed")
    flags = parser.parse_args()
    print_missed_optima() if flags.starts else print_comparisons(compare(flags.rscript, flags.seed))
