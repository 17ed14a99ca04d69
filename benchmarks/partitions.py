"""Speed and quality of the partition functions beside R's salso, as Markdown tables.

    python benchmarks/partitions.py --rscript DIR/bin/Rscript [--seed 0] [speed] [quality]

Get salso with ``micromamba create -p DIR -c conda-forge r-salso``. It runs on two cores, at its
defaults (16 runs) and with one run. Our time is the median of warm calls of the public function.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import print_table, times
from partition_cases import SHAPES, bimodal, blobs

import arviz_multimodal as azm

CORES = 2
SALSO_NAMES = {
    "vi": "VI",
    "binder": "binder",
    "omari": "omARI",
    "nvi": "NVI",
    "id": "ID",
    "nid": "NID",
    "vi_lb": "VI.lb",
}


class Answer(NamedTuple):
    seconds: float
    partition: list[int]


def salso(rscript, draws, jobs):
    """The script's answers, by job."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "draws.bin")
        draws.astype(np.int32).tofile(path)
        command = [
            rscript,
            Path(__file__).with_name("partitions.R"),
            path,
            *draws.shape,
            CORES,
            *jobs,
        ]
        output = subprocess.check_output(list(map(str, command)), text=True)
    lines = map(str.split, output.splitlines())
    return {job: Answer(float(clock), list(map(int, labels))) for job, clock, *labels in lines}


def warm_seconds(call):
    """The median time after a first call, of at least five and for as long as salso is timed."""
    call()
    seconds = []
    while len(seconds) < 5 or sum(seconds) < 0.3:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def excess(draws, loss, answer):
    """Our expected loss over that of salso's partition, less 1."""
    ours = azm.partition(draws, loss=loss, progressbar=False)["partition"]["x_expected_loss"].item()
    theirs = azm.expected_loss(draws, "x", answer.partition, loss=loss).item()
    return 0.0 if abs(ours - theirs) < 1e-12 else ours / theirs - 1


def percent(share):
    return f"{share:+.4%}" if share else "0"


def speed(rscript, seed, shapes=SHAPES):
    """A ratio is salso's time over ours: at its defaults, and in brackets with one run."""
    gaps = []

    def row(draws):
        cells, settings = (
            ["{:,}×{:,}".format(*draws.shape)],
            {"n_jobs": CORES, "progressbar": False},
        )
        for loss in ("vi", "binder"):
            ours = warm_seconds(partial(azm.partition, draws, loss=loss, **settings))
            jobs = [f"{SALSO_NAMES[loss]}:{runs}" for runs in (16, 1)]
            usual, single = salso(rscript, draws, jobs).values()
            ratios = f"{times(usual.seconds / ours)} ({times(single.seconds / ours)})"
            cells += [f"{1e3 * ours:.0f}", ratios]
            gaps.append(excess(draws, loss, usual))
        ours = warm_seconds(partial(azm.similarity, draws, **settings))
        theirs = salso(rscript, draws, ["psm"])["psm"].seconds
        return [*cells, f"{1e3 * ours:.0f}", times(theirs / ours)]

    header = ["Posterior", "Draws×items", "VI, ms", "Ratio", "Binder, ms", "Ratio"]
    rows = ([shape, *row(SHAPES[shape](seed)[0])] for shape in shapes)
    print_table([*header, "Similarity, ms", "Ratio"], rows)
    print(f"Our loss over salso's: {percent(min(gaps))} to {percent(max(gaps))}.\n")


def quality(rscript, seed, count=150):
    """Every loss on posteriors of random shapes, of which a third have two modes."""
    rng, gaps = np.random.default_rng(seed), {loss: [] for loss in SALSO_NAMES}
    for index in range(count):
        shape = {"n": int(rng.integers(50, 400)), "n_draws": 200, "dim": int(rng.integers(1, 4))}
        groups = {"k": int(rng.integers(3, 15)), "spread": rng.uniform(2, 5), "alpha": 1.0}
        own_seed = int(rng.integers(2**31))
        if index % 3:
            draws = blobs(own_seed, **shape, **groups)[0]
        else:
            draws = bimodal(own_seed, 400, 200, 24, 2.7, 1.0)[0][:, : shape["n"]].copy()
        theirs = salso(rscript, draws, [f"{name}:16" for name in SALSO_NAMES.values()])
        for loss, answer in zip(SALSO_NAMES, theirs.values(), strict=True):
            gaps[loss].append(excess(draws, loss, answer))
    rows = []
    for loss, found in gaps.items():
        counts = np.bincount(np.sign(found).astype(int) + 1, minlength=3)
        n_missed = sum(gap > 1e-3 for gap in found)
        rows.append([loss, *counts, n_missed, percent(np.mean(found)), percent(max(found))])
    header = ["Loss", "Better than salso", "Equal", "Worse", "By over 0.1%", "Mean excess", "Worst"]
    print_table(header, rows)


def main():
    studies = {"speed": speed, "quality": quality}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies), help=", ".join(studies))
    parser.add_argument("--rscript", default="Rscript", help="an Rscript that has salso")
    parser.add_argument("--seed", type=int, default=0, help="of the posteriors")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    for name in arguments.studies:
        studies[name](arguments.rscript, arguments.seed)


if __name__ == "__main__":
    main()
