"""Speed and quality of the partition functions beside R's salso, as Markdown tables.

    python benchmarks/partitions.py --rscript DIR/bin/Rscript [--seed 0] [speed losses quality ...]

Get salso with ``micromamba create -p DIR -c conda-forge r-salso``. It runs on two cores, at its
defaults (16 runs) and with one run. Our time is the median of warm calls of the public function.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from partition_cases import SHAPES, bimodal, blobs
from scipy.stats import gmean

import arviz_multimodal as azm
from arviz_multimodal._runtime import Workers
from arviz_multimodal.partitions._losses import Loss, Objective
from arviz_multimodal.partitions._packed_draws import by_falling_size, encode
from arviz_multimodal.partitions._search.climber import Climber
from arviz_multimodal.partitions._search.driver import empty_table
from arviz_multimodal.partitions._search.table import Placement

CORES = 2
LARGE = 800  # items, from which a shape counts towards the means
EVERY_LOSS = (  # a shape, and how many of its draws
    *(("tiny", 200), ("50 items", 500), ("50 items", 1000), ("50 items", 2000)),
    *(("small", 200), ("small", 1000), ("two modes", 200), ("two modes", 2000)),
    *(("separate", 1000), ("200 draws", 200)),
)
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


def salso(rscript, draws, jobs, script="partitions.R"):
    """The script's answers, by job."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "draws.bin")
        draws.astype(np.int32).tofile(path)
        command = [rscript, Path(__file__).with_name(script), path, *draws.shape, CORES, *jobs]
        output = subprocess.check_output(list(map(str, command)), text=True)
    lines = map(str.split, output.splitlines())
    return {job: Answer(float(clock), list(map(int, labels))) for job, clock, *labels in lines}


@cache
def posterior(shape, seed):
    return SHAPES[shape](seed)[0]


def warm_seconds(call):
    """The median time after a first call, of at least five and for as long as salso is timed."""
    call()
    seconds = []
    while len(seconds) < 5 or sum(seconds) < 0.3:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def our_seconds(function, *arguments, **options):
    """On one core, and on two."""
    call = partial(function, *arguments, progressbar=False, **options)
    return [warm_seconds(partial(call, n_jobs=n_jobs)) for n_jobs in (1, CORES)]


def excess(draws, loss, answer):
    """Our expected loss over that of salso's partition, less 1."""
    ours = azm.partition(draws, loss=loss, progressbar=False)["partition"]["x_expected_loss"].item()
    theirs = azm.expected_loss(draws, "x", answer.partition, loss=loss).item()
    return 0.0 if abs(ours - theirs) < 1e-12 else ours / theirs - 1


def percent(share):
    return f"{share:+.4%}" if share else "0"


def times(ratio):
    return f"{ratio:.{2 if ratio < 0.1 else 1 if ratio < 10 else 0}f}×"


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def speed(rscript, seed, jobs=("vi", "binder")):
    """The search on every shape."""
    rows, ratios = {job: [] for job in jobs}, {}
    for shape in SHAPES:
        draws = posterior(shape, seed)
        for job, table in rows.items():
            if job == "psm":
                names, ours = [job], our_seconds(azm.similarity, draws)
            else:
                names = [f"{SALSO_NAMES[job]}:{runs}" for runs in (16, 1)]
                ours = our_seconds(azm.partition, draws, loss=job)
            answers = list(salso(rscript, draws, names).values())
            found = [answer.seconds / ours[1] for answer in answers]
            for against, ratio in zip(("defaults", "one run"), found, strict=False):
                ratios.setdefault((job, against), {})[shape] = ratio
            size, milliseconds = "{:,} × {:,}".format(*draws.shape), (*ours, answers[0].seconds)
            cells = [shape, size, *(f"{1e3 * s:,.1f}" for s in milliseconds), *map(times, found)]
            table.append(cells + [percent(excess(draws, job, a)) for a in answers[:-1]])
    header = ["Shape", "Draws × items", "One core, ms", "Two cores, ms", "salso, ms", "Ratio"]
    for job, table in rows.items():
        print(job)
        print_table([*header, "Against one run", "Loss over salso's"][: len(table[0])], table)
    means = []
    for key, found in ratios.items():
        large = [r for shape, r in found.items() if posterior(shape, seed).shape[1] >= LARGE]
        spans = (f"{times(min(some))} to {times(max(some))}" for some in (large, found.values()))
        means.append([*key, times(gmean(large)), *spans])
    print_table(["Job", "salso", f"Mean from {LARGE} items", "Range there", "All shapes"], means)


def similarity(rscript, seed):
    speed(rscript, seed, ["psm"])


def losses(rscript, seed):
    """Every loss on the quicker shapes: salso's time at its defaults over ours."""
    rows = []
    for shape, n_draws in EVERY_LOSS:
        draws = posterior(shape, seed)
        draws, ratios = draws[:: len(draws) // n_draws].copy(), []
        for loss, name in SALSO_NAMES.items():
            (theirs,) = salso(rscript, draws, [f"{name}:16"]).values()
            ours = warm_seconds(partial(azm.partition, draws, loss=loss, progressbar=False))
            ratios.append(theirs.seconds / ours)
        rows.append(["{:,} × {:,}".format(*draws.shape), *map(times, ratios)])
    print_table(["Draws × items", *SALSO_NAMES], rows)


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


def distance_to_nearest(draws, particles):
    """What WASABI minimises: the mean VI from each draw to the nearest particle."""
    by_particle = [azm.expected_loss(one[None], "x", draws).values for one in particles]
    return np.min(by_particle, axis=0).mean()


def modes(rscript, seed):
    """Two modes, beside wasabi.R with salso's default runs and with one."""
    rows = []
    for n_items, n_draws in ((50, 200), (100, 500), (400, 2000)):
        draws = posterior("two modes", seed)[:: 2000 // n_draws, :n_items].copy()
        call = partial(azm.modes, draws, azm.Allocation("x"), n_modes=2, progressbar=False)
        ours, found = warm_seconds(call), call()["mode_estimates"]["x"].values
        theirs = list(salso(rscript, draws, ["2:16", "2:1"], "wasabi.R").values())
        particles = np.reshape(theirs[0].partition, (2, -1))
        gap = distance_to_nearest(draws, found) / distance_to_nearest(draws, particles) - 1
        milliseconds = (f"{1e3 * seconds:.0f}" for seconds in (ours, theirs[0].seconds))
        ratios = (times(answer.seconds / ours) for answer in theirs)
        rows.append([f"{n_draws:,} × {n_items}", *milliseconds, *ratios, percent(round(gap, 9))])
    header = ["Draws × items", "Ours, ms", "WASABI's algorithm, ms", "Ratio", "With one run"]
    print_table([*header, "Loss over its"], rows)


def bandwidth(_, seed):
    """A sweep of the VI search on one core: it reads a code and a 64-byte vector for each label."""
    rows, serial = [], Workers(1)
    for shape in ("separate", "many items", "20,000 draws"):
        objective = Objective(encode(posterior(shape, seed), serial), Loss())
        start = by_falling_size(objective.draws.draw(0))
        table, n_columns = empty_table(objective, start, 0, 16)
        place = Placement.all_alone(len(start), n_columns, False, serial.stop)
        climber = Climber(table, place, np.random.default_rng(0))
        climber.start_from(start)
        each = warm_seconds(partial(climber.sweep, place.labels.argsort())) / table.codes.size
        rows.append([f"Sweep, {shape}", f"{1e9 * each:.2f}", f"{65e-9 / each:.0f}"])
    for name, n_bytes in (("512 KiB, in cache", 2**19), ("1 GiB, from memory", 2**30)):
        seconds = warm_seconds(np.ones(n_bytes, np.uint8).max)
        rows.append([f"NumPy's maximum of {name}", "", f"{1e-9 * n_bytes / seconds:.0f}"])
    print_table(["Loop", "ns a label", "GB/s read"], rows)


def main():
    known = speed, similarity, losses, quality, modes, bandwidth
    studies = {study.__name__: study for study in known}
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
