"""How often `modes` finds the right number, beside HDBSCAN and a BIC-chosen Gaussian mixture.

Usage, from the repository's root: ``python -m benchmarks.mode_calibration PART``, where PART is
``alarms``, ``power``, ``shapes`` or ``runs``. The first samples real fits, and keeps them in
``--fits``.
"""

import argparse
import time
import warnings
from collections import defaultdict
from itertools import groupby

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from arviz_multimodal.context import Context
from arviz_multimodal.multimodality.subjects import Subjects
from arviz_multimodal.roles import Joint
from benchmarks import mode_cases
from benchmarks.mode_fits import cached_fits

# The peers get the leading principal components of the standardised entries, as a user would give
# them, and a least cluster of 1% of the draws.
PEER_AXES, PEER_SHARE = 10, 0.01
DIMENSIONS = (1, 2, 10, 50, 200, 500, 2000)
DIFFERENCES = {"one entry": 0.02, "any": 0.2, "any, correlated": 0.2}


def ours(variables):
    """The search that `modes` runs, without the estimates that it goes on to make."""
    found = Subjects(Context(variables, {}), Joint(())).find_modes()
    return found.label.max() + 1


def reduced(variables):
    entries = [np.reshape(v, (v.shape[0] * v.shape[1], -1)) for v in variables.values()]
    points = np.hstack(entries).astype(float)
    points = points[:: len(points) // 4001 + 1, points.std(axis=0) > 1e-12]
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    return PCA(min(PEER_AXES, *points.shape), random_state=0).fit_transform(points)


def hdbscan(variables):
    points = reduced(variables)
    least = max(int(PEER_SHARE * len(points)), 5)
    return max(HDBSCAN(least, allow_single_cluster=True).fit_predict(points).max() + 1, 1)


def bic_mixture(variables):
    """Components are added while BIC falls."""
    points, best = reduced(variables), np.inf
    for n_components in range(1, 11):
        score = GaussianMixture(n_components, random_state=0).fit(points).bic(points)
        if score >= best:
            return n_components - 1
        best = score
    return n_components


METHODS = {"`modes`": ours, "HDBSCAN": hdbscan, "BIC mixture": bic_mixture}


def alarms(seeds, folder):
    for make in mode_cases.UNIMODAL:
        yield from ((make.__name__, 1, make(np.random.default_rng(seed))) for seed in seeds)
    yield from ((name, 1, dict(np.load(path))) for name, path in cached_fits(folder))


def power(seeds, _):
    for along, share in DIFFERENCES.items():
        for size in DIMENSIONS:
            for rng in (np.random.default_rng([seed, size]) for seed in seeds):
                yield f"{along}, {size}", 2, mode_cases.two_normals(rng, size, share, along)


def shapes(seeds, _):
    for make in mode_cases.MULTIMODAL:
        yield from ((make.__name__, *make(np.random.default_rng(seed))) for seed in seeds)


def runs(seeds, _):
    """Point estimates from one cloud, of which none may be called a mode."""
    for n_runs in (5, 10, 20, 50):
        for size in (1, 3, 30, 300):
            for rng in (np.random.default_rng([seed, n_runs, size]) for seed in seeds):
                spread = 10 ** rng.uniform(-2.5, 0)
                x = rng.normal(size=size) + spread * rng.normal(size=(n_runs, 1, size))
                yield f"{n_runs} runs", 1, {"x": x}


def report(cases, n_peer_runs):
    """Right answers by kind of posterior. The slow peers see only each kind's first runs."""
    right, seconds = defaultdict(list), defaultdict(float)
    print("| Posterior |", " | ".join(METHODS), "|\n|---|--:|--:|--:|")
    for kind, group in groupby(cases, key=lambda case: case[0]):
        before = {name: len(right[name]) for name in METHODS}
        for run, (_, truth, variables) in enumerate(group):
            for name in list(METHODS)[: None if run < n_peer_runs else 1]:
                start = time.process_time()
                right[name].append(METHODS[name](variables) == truth)
                seconds[name] += time.process_time() - start
        print_row(kind, (right[name][before[name] :] for name in METHODS))
    print_row("All", (right[name] for name in METHODS))
    each = (f"{seconds[name] / max(len(right[name]), 1):.2f}" for name in METHODS)
    print("| CPU seconds a run |", " | ".join(each), "|")


def print_row(title, outcomes):
    print("|", title, "|", " | ".join(f"{sum(x)}/{len(x)}" for x in outcomes), "|", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (alarms, power, shapes, runs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--peer-runs", type=int, default=2)
    parser.add_argument("--fits", default="build/mode_fits")
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(flags.first_seed, flags.first_seed + flags.runs)
    report(parts[flags.part](seeds, flags.fits), flags.peer_runs)
