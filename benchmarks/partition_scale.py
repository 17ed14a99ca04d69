"""CPU time and peak memory of `partition` as draws, items and clusters grow, as a Markdown table.

    python benchmarks/partition_scale.py

Each size runs warm in a process of its own. Peak memory is the whole process's, with the input.
"""

import argparse
import time

import numpy as np
from measuring import isolated, peak_gib

import arviz_multimodal as azm

SIZES = {  # draws, items, clusters
    "usual": (1_000, 10_000, 10),
    "10× draws": (10_000, 10_000, 10),
    "10× items": (1_000, 100_000, 10),
    "10× clusters": (1_000, 10_000, 100),
    "200,000 × 500": (500, 200_000, 10),
}


def overlapping_groups(n_draws, n_items, n_clusters):
    """One-byte draws for groups along a line, with boundaries that shift and labels that switch."""
    rng = np.random.default_rng(0)
    groups = rng.integers(n_clusters, size=n_items)
    positions = (groups + rng.normal(0, 0.25, n_items)).astype(np.float32)
    draws = np.empty((n_draws, n_items), np.uint8)
    for draw in draws:
        blurred = positions + np.float32(0.4) * (rng.random(n_items, np.float32) - 0.5)
        nearest = np.rint(blurred + np.float32(rng.normal(0, 0.02))).clip(0, n_clusters - 1)
        labels = nearest.astype(np.uint8)
        labels[rng.integers(n_items, size=n_items // 100)] = rng.integers(n_clusters + 2)
        draw[:] = rng.permutation(n_clusters + 2).astype(np.uint8)[labels]
    return draws


def measure(size, loss):
    azm.partition(overlapping_groups(20, 100, 3), loss=loss, progressbar=False)
    draws = overlapping_groups(*size)
    start = time.process_time()
    out = azm.partition(draws, loss=loss, progressbar=False)
    return time.process_time() - start, peak_gib(), out["partition"]["x_size"].size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loss", default="vi")
    loss = parser.parse_args().loss
    print("| Size | Draws | Items | Clusters | Found | CPU seconds | Peak GiB |")
    print("|---|---|---|---|---|---|---|")
    for name, size in SIZES.items():
        seconds, peak, n_found = isolated(measure, size, loss)
        cells = [name, *(f"{n:,}" for n in (*size, n_found)), f"{seconds:.1f}", f"{peak:.2f}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
