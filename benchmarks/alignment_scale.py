"""Time and peak memory of alignment as draws, items and components grow, and beyond memory.

Usage: ``python benchmarks/alignment_scale.py``. It writes 8 GiB to a temporary folder.
"""

import tempfile
import time
import warnings
from functools import partial

import numpy as np
import scipy.stats
import xarray as xr
from measuring import isolated, measured, peak_gib

import arviz_multimodal as azm

USUAL = np.array([2000, 500, 5])  # draws, items, components or factors
SIZES = {"usual": USUAL} | {
    f"10× {name}": USUAL * (1 + 9 * np.eye(3, dtype=int)[axis])
    for axis, name in enumerate(["draws", "items", "components"])
}
JOBS = ("parameters", "ecr_iterative", "stephens", "membership", "align_loadings", "representative")
WORKER_GIB = 1
CHUNK = (100, 2000, 10)
CHUNKS = 256  # of 15 MiB


def mixture(n_draws, n_items, size):
    rng = np.random.default_rng(0)
    order = rng.random((n_draws, size)).argsort(axis=1)
    truth = np.arange(n_items) % size
    variables = {
        "mu": (("draw", "k"), 4 * order + 0.1 * rng.normal(size=order.shape)),
        "w": (("draw", "k"), rng.dirichlet(np.full(size, 50), n_draws)),
        "z": (("draw", "obs"), order.argsort(axis=1).astype(np.int8)[:, truth]),
    }
    return xr.Dataset(variables), xr.DataArray(4 * truth + rng.normal(size=n_items), dims="obs")


def loadings(n_draws, n_items, size, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 0.05, (n_draws, n_items, size))
    values += np.eye(size)[np.arange(n_items) % size] * np.linspace(1.5, 0.8, size)
    for draw in values:
        draw[:] = draw @ np.linalg.qr(rng.normal(size=(size, size)))[0]
    return xr.Dataset({"W": (("draw", "item", "factor"), values)})


def align(draws):
    return azm.align_loadings(draws, "W", "factor", symmetry="rotation", progressbar=False)


def prepare(job, size):
    if job in ("align_loadings", "representative"):
        draws = loadings(*size)
        if job == "align_loadings":
            return partial(align, draws)
        draws = align(draws)["posterior_aligned"]["W"]
        return partial(azm.representative, draws, "W", progressbar=False)
    draws, y = mixture(*size)
    normal = {"dims": "k", "weights": "w", "observed": y, "loc": "mu", "progressbar": False}
    membership = partial(azm.membership, draws, scipy.stats.norm, **normal)
    if job == "membership":
        return membership
    options = {"method": job, "probabilities": membership() if job == "stephens" else None}
    return partial(azm.relabel, draws, "k", allocation="z", progressbar=False, **options)


def measure(job, size):
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    prepare(job, (50, 20, 3))()
    return measured(prepare(job, size))[:2]


def print_growth():
    print(f"| Job | {' | '.join(SIZES)} |\n|{'---|' * (1 + len(SIZES))}")
    for job in JOBS:
        cells = ["{:.2f} s, {:.2f} GiB".format(*isolated(measure, job, s)) for s in SIZES.values()]
        print(f"| {job} | {' | '.join(cells)} |", flush=True)


def chunk_of_loadings(seed):
    return loadings(*CHUNK, seed)["W"].values


def print_beyond_memory():
    import dask.array
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": f"{WORKER_GIB} GiB"}
    cluster = LocalCluster(**options, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client, tempfile.TemporaryDirectory() as folder:
        parts = (dask.delayed(chunk_of_loadings)(seed) for seed in range(CHUNKS))
        values = dask.array.concatenate([dask.array.from_delayed(p, CHUNK, float) for p in parts])
        store = {"consolidated": False}
        raw = xr.Dataset({"W": (("draw", "item", "factor"), values)})
        raw.to_zarr(f"{folder}/raw", encoding={"W": {"compressors": None}}, **store)
        start = time.perf_counter()
        result = align(xr.open_zarr(f"{folder}/raw", **store))["posterior_aligned"]["W"]
        aligned = time.perf_counter()
        result.to_dataset().to_zarr(f"{folder}/out", encoding={"W": {"compressors": None}}, **store)
        written = time.perf_counter()
        spread = float(xr.open_zarr(f"{folder}/out", **store)["W"].std(["chain", "draw"]).max())
        print(
            f"\n{values.nbytes / 2**30:.1f} GiB of loadings on two workers of {WORKER_GIB} GiB: "
            f"aligned in {aligned - start:.0f} s and written in {written - aligned:.0f} s. Peak "
            f"memory: {max(client.run(peak_gib).values()):.2f} GiB on a worker, {peak_gib():.2f} "
            f"GiB in the client. Largest aligned sd: {spread:.3f}, where the noise has 0.05."
        )


if __name__ == "__main__":
    print_growth()
    print_beyond_memory()
