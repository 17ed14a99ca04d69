"""How often `modes` counts right, and what it and `representative` cost at scale.

Usage, from the repository's root: ``python -m benchmarks.representative_modes``.
"""

import time
import tracemalloc
import warnings

import numpy as np

import arviz_multimodal as azm
from tests.modes import shapes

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
    scale()
