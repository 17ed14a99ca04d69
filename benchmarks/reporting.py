"""The report's time and size on results with 100,000 items.

python benchmarks/reporting.py [CASE ...]
"""

import sys
import time
import warnings

import numpy as np
import xarray as xr

import arviz_multimodal as azm

N_ITEMS, SHAPE = 100_000, (4, 100)
SAMPLE = ("chain", "draw")


def mixture(rng):
    order = np.argsort(rng.random((*SHAPE, 5)), axis=-1)
    truth = np.broadcast_to(rng.integers(5, size=N_ITEMS), (*SHAPE, N_ITEMS))
    labels = np.where(rng.random(truth.shape) < 0.02, (truth + 1) % 5, truth)
    variables = {
        "mu": ((*SAMPLE, "k"), 4.0 * order + rng.normal(0, 0.1, order.shape)),
        "z": ((*SAMPLE, "obs"), np.take_along_axis(np.argsort(order), labels, -1).astype("i1")),
    }
    return xr.Dataset(variables), azm.Components("k", allocation="z")


def turned(rng, truth):
    noise = rng.standard_normal((*SHAPE, *truth.shape), dtype="f4")
    turns = np.linalg.qr(rng.normal(size=(*SHAPE, *[truth.shape[1]] * 2)))[0]
    return (*SAMPLE, "item", "axis"), (truth.astype("f4") + 0.1 * noise) @ turns.astype("f4")


def loadings(rng):
    truth = np.eye(3)[rng.integers(3, size=N_ITEMS)] * rng.uniform(0.4, 1, (N_ITEMS, 1))
    return xr.Dataset({"W": turned(rng, truth)}), azm.Loadings("W", "axis", symmetry="rotation")


def positions(rng):
    draws = xr.Dataset({"x": turned(rng, rng.normal(size=(N_ITEMS, 2)) * [2, 1])})
    return draws, azm.Positions("x", "item", "axis")


def unrotated(rng):
    signs = np.array([1, -1, 1, -1], "f4")[:, None, None]
    noise = rng.standard_normal((*SHAPE, N_ITEMS), dtype="f4")
    values = signs * rng.standard_normal(N_ITEMS, dtype="f4") + 0.3 * noise
    return xr.Dataset({"theta": ((*SAMPLE, "item"), values)}), "theta"


CASES = {case.__name__: case for case in (mixture, loadings, positions, unrotated)}


def result_of(name):
    draws, subject = CASES[name](np.random.default_rng(0))
    call = azm.representative if isinstance(subject, str) else azm.summarize
    return call(draws, subject, progressbar=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    print("| Case | Seconds | CPU seconds | MB |\n|---|---|---|---|")
    for name in sys.argv[1:] or CASES:
        result = result_of(name)
        start = time.perf_counter(), time.process_time()
        page = azm.report(result)
        seconds = time.perf_counter() - start[0], time.process_time() - start[1]
        assert "could not be" not in page
        print(f"| {name} | {seconds[0]:.0f} | {seconds[1]:.0f} | {len(page.encode()) / 1e6:.1f} |")
