"""`partition`, `modes` and `diagnose` from Zarr, on two Dask workers of 2 GiB, as a Markdown table.

    python benchmarks/partition_streaming.py [--items 1000000 10000000] [--layout draws]

The posterior has ten overlapping groups and two modes: in the second chain, two groups are one and
another is split. Each store is written to a temporary folder, and takes about 0.2 bytes a label.
Up to a million items, the search is also run in memory. A large-graph warning is an error.
"""

import argparse
import tempfile
import time
import warnings
from functools import partial

import dask.array
import numpy as np
import xarray as xr
from distributed import Client, LocalCluster
from measuring import peak_gib

import arviz_multimodal as azm

N_CHAINS, N_DRAWS, N_GROUPS = 2, 250, 10
MOST_IN_MEMORY = 1_000_000
LAYOUTS = {"items": (1, N_DRAWS, 100_000), "draws": (1, 5, -1)}  # which dim the chunks cut


def block_of_draws(seed, block_info=None):
    """Items along a line, blurred anew in each draw, with labels that switch."""
    (chain, _), (first, end), (low, high) = block_info[None]["array-location"]
    rng, size = np.random.default_rng([seed, low]), high - low
    steps = 16 * (rng.integers(N_GROUPS, size=size) + rng.normal(0, 0.25, size))
    positions = (steps + 8).clip(3, 16 * N_GROUPS - 4).astype(np.uint8) - 3
    groups = np.arange(16 * N_GROUPS) // 16
    if chain:
        groups[16:32], groups[88:96] = 0, 1
    draws = np.empty((1, end - first, size), np.uint8)
    for draw in range(first, end):
        names = np.random.default_rng([seed, chain, draw]).permutation(N_GROUPS + 1)
        own = np.random.default_rng([seed, chain, draw, low])
        blur = np.frombuffer(own.bytes(size), np.uint8) % 7
        names[groups].astype(np.uint8).take(positions + blur, out=draws[0, draw - first])
        draws[0, draw - first, own.integers(size, size=size // 100)] = own.choice(names)
    return draws


def stored(folder, n_items, layout, seed):
    chunks = dask.array.core.normalize_chunks(LAYOUTS[layout], (N_CHAINS, N_DRAWS, n_items))
    meta = np.empty((0, 0, 0), np.uint8)
    labels = dask.array.map_blocks(partial(block_of_draws, seed), chunks=chunks, meta=meta)
    xr.Dataset({"z": (("chain", "draw", "item"), labels)}).to_zarr(folder, consolidated=False)
    return xr.open_zarr(folder, consolidated=False)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def measure(client, n_items, layout, loss, seed):
    with tempfile.TemporaryDirectory() as folder:
        draws = stored(folder, n_items, layout, seed)
        found, searching = timed(azm.partition, draws, loss=loss, progressbar=False)
        modes, finding = timed(azm.modes, draws, azm.Allocation("z"), progressbar=False)
        table, diagnosing = timed(azm.diagnose, modes)
        value, excess = found["partition"]["z_expected_loss"].item(), ""
        peaks = max(client.run(peak_gib).values()), peak_gib()
        if n_items <= MOST_IN_MEMORY:
            whole = azm.partition(draws.compute(), loss=loss, progressbar=False)
            excess = f"{value / whole['partition']['z_expected_loss'].item() - 1:+.4%}"
    counts = found["partition"]["z_size"].size, modes["modes"].sizes["mode"]
    seconds = (f"{s:.1f}" for s in (searching, finding, diagnosing))
    outcome = *counts, table.loc["z", "verdict"], f"{value:.5f}", excess
    return f"{n_items:,}", layout, *seconds, *(f"{peak:.2f}" for peak in peaks), *outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--layout", choices=LAYOUTS, default="items")
    parser.add_argument("--loss", default="vi")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    warnings.filterwarnings("error", "Sending large graph")
    header = ["Items", "Chunks cut", "partition, s", "modes, s", "diagnose, s", "Worker peak, GiB"]
    header += ["Caller peak, GiB", "Clusters", "Modes", "Verdict", "Loss", "Above in-memory"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GiB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        measure(client, 200_000, given.layout, given.loss, given.seed)  # compiles and imports
        for n_items in given.items:
            row = measure(client, n_items, given.layout, given.loss, given.seed)
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
