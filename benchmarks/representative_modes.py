"""How often `modes` counts and weighs right, and what it and `representative` cost at scale.

Usage, from the repository's root: ``python -m benchmarks.representative_modes``.
"""

import time
import tracemalloc
import warnings

import numpy as np
from scipy import stats

import arviz_multimodal as azm
from tests.multimodality import shapes

SEEDS = 10


def count_modes():
    print("| Posteriors | Kinds | Runs | Right number of modes | Misses |\n|---|--:|--:|--:|---|")
    for title, kinds in (("one mode", shapes.UNIMODAL), ("2 to 16 modes", shapes.MULTIMODAL)):
        misses = []
        for name, make in kinds.items():
            for seed in range(1000, 1000 + SEEDS):
                made = make(np.random.default_rng(seed))
                draws, truth = made if isinstance(made, tuple) else (made, 0)
                found = azm.modes({"x": draws})["modes"].sizes["mode"]
                misses += [f"{name} ({found})"] * int(found != np.max(truth) + 1)
        runs = len(kinds) * SEEDS
        print(f"| {title} | {len(kinds)} | {runs} | {runs - len(misses)} | {', '.join(misses)} |")


def awkward_entry(rng, location):
    scale = np.exp(rng.normal(0, 0.7))
    families = [stats.norm, stats.laplace, stats.uniform, stats.halfnorm]
    shapes_of = {stats.t: [5], stats.skewnorm: [6], stats.gamma: [2], stats.beta: [4, 2]}
    family = [*families, *shapes_of][rng.integers(8)]
    return family(*shapes_of.get(family, []), location, scale)


def weigh_stuck_modes(n_runs=100):
    """Two chains in each of two modes, whose first three entries are far from normal."""
    errors = []
    for rng in map(np.random.default_rng, range(1000, 1000 + n_runs)):
        size, phi, mass = (
            rng.choice([1, 2, 4, 10, 25]),
            rng.choice([0, 0.5, 0.9]),
            rng.uniform(0.15, 0.85),
        )
        x = stats.norm.cdf(shapes.normal(rng, size, phi))
        density = np.log([mass, 1 - mass])[shapes.stuck(0, 0, 1, 1)]
        for chains, location in ((slice(2), -100), (slice(2, 4), 100)):
            for entry in range(size):
                law = awkward_entry(rng, location) if entry < 3 else stats.norm()
                x[chains, :, entry] = law.ppf(x[chains, :, entry])
                density[chains] += law.logpdf(x[chains, :, entry])
        found = azm.modes({"x": x}, log_density=density, transforms={})["modes"]
        mode = int(found["label"][0, 0])
        errors.append([abs(found["mass"][mode] - mass), found["mass_error"][mode]])
    error, stated = np.array([pair for pair in errors if not np.isnan(pair[0])]).T
    print("\n| Runs | Answered | Mean error | Largest error | Within two stated errors |")
    print("|--:|--:|--:|--:|--:|")
    covered = np.mean(error < 2 * stated)
    print(f"| {n_runs} | {len(error)} | {error.mean():.3f} | {error.max():.3f} | {covered:.0%} |")


def eight_modes(rng, n_draws, n_entries):
    signs = np.where(rng.random((4, n_draws // 4, 3)) < 0.655, 1, -1)
    noise = rng.normal(0, 0.1, (4, n_draws // 4, n_entries))
    return {"x": signs[..., np.arange(n_entries) % 3] + noise}, "x"


def allocation(rng, n_draws, n_items):
    labels = np.tile(rng.integers(5, size=n_items, dtype=np.int8), (n_draws, 1))
    for row in labels:
        row[rng.integers(n_items, size=n_items // 20)] = rng.integers(5, size=n_items // 20)
    return {"x": labels[None]}, azm.Allocation("x")


def scale():
    print("\n| Draws | Entries | Kind | Seconds | Peak memory (MB) |\n|--:|--:|---|--:|--:|")
    for make, n_draws, size in (
        (eight_modes, 4000, 2000),
        (eight_modes, 100_000, 36),
        (allocation, 1000, 1_000_000),
    ):
        data, subject = make(np.random.default_rng(0), n_draws, size)
        start = time.perf_counter()
        azm.representative(data, subject, progressbar=False)
        seconds = time.perf_counter() - start
        tracemalloc.start()
        azm.representative(data, subject, progressbar=False)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"| {n_draws:,} | {size:,} | {make.__name__} | {seconds:.1f} | {peak:.0f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    count_modes()
    weigh_stuck_modes()
    scale()
