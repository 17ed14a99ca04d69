"""What `representative` costs at scale.

Usage, from the repository's root: ``python -m benchmarks.representative_scale``.
"""

import time
import tracemalloc

import numpy as np

import arviz_multimodal as azm


def eight_modes(rng, n_draws, n_entries):
    signs = np.where(rng.random((4, n_draws // 4, 3)) < 0.655, 1, -1)
    noise = rng.normal(0, 0.1, (4, n_draws // 4, n_entries))
    return {"x": signs[..., np.arange(n_entries) % 3] + noise}, "x"


def allocation(rng, n_draws, n_items):
    labels = np.tile(rng.integers(5, size=n_items, dtype=np.int8), (n_draws, 1))
    for row in labels:
        row[rng.integers(n_items, size=n_items // 20)] = rng.integers(5, size=n_items // 20)
    return {"x": labels[None]}, azm.Allocation("x")


if __name__ == "__main__":
    print("| Draws | Entries | Kind | CPU seconds | Peak memory (MB) |\n|--:|--:|---|--:|--:|")
    for make, n_draws, size in (
        (eight_modes, 4000, 2000),
        (eight_modes, 100_000, 36),
        (allocation, 1000, 1_000_000),
    ):
        data, subject = make(np.random.default_rng(0), n_draws, size)
        tracemalloc.start()
        start = time.process_time()
        azm.representative(data, subject, progressbar=False)
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"| {n_draws:,} | {size:,} | {make.__name__} | {seconds:.0f} | {peak:.0f} |")
