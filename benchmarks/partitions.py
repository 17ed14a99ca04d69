"""Speed and quality of the partition functions beside R's salso, as Markdown tables.

    python benchmarks/partitions.py --rscript DIR/bin/Rscript

Get salso with ``micromamba create -p DIR -c conda-forge r-salso r-jsonlite``. Both sides use two
threads. salso runs at its defaults (16 runs), and again with one run. With ``--fresh COUNT``,
only the losses are compared, on that many new posteriors.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from partition_cases import CASES, blobs

import arviz_multimodal as azm

THREADS = 2
REPEATS = 3
LARGE = 1000  # items, from which a case counts towards the means
SALSO_NAMES = {
    "vi": "VI",
    "binder": "binder",
    "omari": "omARI",
    "nvi": "NVI",
    "id": "ID",
    "nid": "NID",
    "vi_lb": "VI.lb",
}


def salso(rscript, draws, jobs):
    """The answers of partitions.R, by job."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "draws.bin")
        draws.astype(np.int32).tofile(path)
        command = [rscript, Path(__file__).with_suffix(".R"), path, *draws.shape, THREADS, *jobs]
        output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
    return {answer["job"]: answer for answer in map(json.loads, output.splitlines())}


def warm_seconds(call):
    """The median time after a first call."""
    call()
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def loss_gap(draws, loss, answer):
    """Our expected loss less that of salso's partition."""
    ours = azm.partition(draws, loss=loss, progressbar=False)["partition"]["x_expected_loss"]
    return ours.item() - azm.expected_loss(draws, "x", answer["partition"], loss=loss).item()


def show_gap(gap):
    return "0" if abs(gap) < 1e-12 else f"{gap:+.1e}"


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def time_case(draws, rscript):
    """Per job: our seconds, salso's at its defaults and with one run, and the gaps in loss."""
    settings = {"n_jobs": THREADS, "progressbar": False}
    jobs = ["VI:16", "VI:1", "binder:16", "binder:1", "psm"]
    theirs = salso(rscript, draws, jobs) if rscript else None
    results = {}
    for loss, job in (("vi", "VI search"), ("binder", "Binder search")):
        answers = [theirs[f"{SALSO_NAMES[loss]}:{runs}"] for runs in (16, 1)] if theirs else []
        results[job] = (
            warm_seconds(partial(azm.partition, draws, loss=loss, **settings)),
            [answer["seconds"] for answer in answers],
            [loss_gap(draws, loss, answer) for answer in answers],
        )
    ours = warm_seconds(partial(azm.similarity, draws, **settings))
    results["Similarity matrix"] = ours, [theirs["psm"]["seconds"]] if theirs else [], []
    return results


def compare_speed(rscript):
    rows, ratios = [], {}
    for name, make in CASES.items():
        draws = make()[0]
        for job, (ours, theirs, gaps) in time_case(draws, rscript).items():
            timings = [f"{seconds:.2f} ({seconds / ours:.1f}×)" for seconds in theirs]
            cells = [*[*timings, "", ""][:2], *[*map(show_gap, gaps), "", ""][:2]]
            rows.append([job, name, "{} × {}".format(*draws.shape), f"{ours:.3f}", *cells])
            if theirs and draws.shape[1] >= LARGE:
                ratios.setdefault(job, []).append(np.divide(theirs, ours))
    header = ["Job", "Case", "Draws × items", "Ours, s", "salso, s", "One-run salso, s"]
    header += ["Loss less salso's", "Loss less one-run salso's"]
    print_table(header, sorted(rows, key=lambda row: row[0]))
    means = [
        [job, *[*(f"{mean:.1f}×" for mean in np.exp(np.log(found).mean(axis=0))), ""][:2]]
        for job, found in ratios.items()
    ]
    if means:
        print_table([f"Geometric mean, {LARGE} items or more", "salso", "One-run salso"], means)


def compare_quality(rscript, count, seed):
    rng, gaps = np.random.default_rng(seed), {loss: [] for loss in SALSO_NAMES}
    for _ in range(count):
        shape = {"n": int(rng.integers(50, 300)), "n_draws": 200, "dim": int(rng.integers(1, 4))}
        groups = {"k": int(rng.integers(3, 15)), "spread": rng.uniform(2, 5), "alpha": 1.0}
        draws = blobs(int(rng.integers(2**31)), **shape, **groups)[0]
        theirs = salso(rscript, draws, [f"{name}:16" for name in SALSO_NAMES.values()])
        for loss, name in SALSO_NAMES.items():
            gaps[loss].append(loss_gap(draws, loss, theirs[f"{name}:16"]))
    rows = [
        [loss, *np.bincount(np.digitize(found, [-1e-9, 1e-9]), minlength=3), show_gap(max(found))]
        for loss, found in gaps.items()
    ]
    print_table(["Loss", "Better than salso", "Equal", "Worse", "Worst gap"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", help="path of an Rscript that has salso and jsonlite")
    parser.add_argument("--fresh", type=int, metavar="COUNT", help="compare losses only")
    parser.add_argument("--seed", type=int, default=0, help="of the fresh posteriors")
    arguments = parser.parse_args()
    rscript = arguments.rscript and shutil.which(arguments.rscript)
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    if not rscript:
        print("No Rscript was given or found (--rscript), so salso is not measured.\n")
    if not arguments.fresh:
        compare_speed(rscript)
    elif rscript:
        compare_quality(rscript, arguments.fresh, arguments.seed)


if __name__ == "__main__":
    main()
