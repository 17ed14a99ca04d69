"""What a user waits for: the first call, many variables, memory, and Ctrl-C.

Usage: ``python benchmarks/responsiveness.py``. Times are CPU times, but for those of Ctrl-C.
"""

import contextlib
import io
import os
import signal
import string
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
import warnings
from functools import partial
from itertools import chain

import numpy as np
import xarray as xr
from alignment_scale import prepare
from measuring import print_table, timed, times
from partition_scale import overlapping_groups

import arviz_multimodal as azm

FIRST_CALL = """
import time
import arviz
import arviz_multimodal as azm
fit = azm.load_example("galaxies")
start = time.process_time()
azm.summarize(fit, azm.Components("component", allocation="z"), progressbar=False)
print(time.process_time() - start)
"""
SAMPLE = ("chain", "draw")
N_CHAINS = 4
ROLE = azm.Components("k", allocation="z")


def first_calls():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for when in ("after installing", "in a later process"):
            printed = subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
            yield f"First `summarize` {when}", f"{float(printed):.1f} s"


def mixture(rng, n_draws, n_items):
    """Three components, which each chain labels in its own way. One item in fifty strays."""
    order = rng.permuted(np.tile(np.arange(3), (N_CHAINS, 1)), axis=1)
    means = rng.normal(5.0 * order[:, None], 0.2, (N_CHAINS, n_draws, 3))
    usual = order.argsort(axis=1)[:, None, np.arange(n_items) % 3]
    strays = rng.random((N_CHAINS, n_draws, n_items)) < 0.02
    labels = np.where(strays, rng.integers(3, size=strays.shape), usual)
    return xr.Dataset({"mu": ((*SAMPLE, "k"), means), "z": ((*SAMPLE, "item"), labels)})


def summarize(fit, *roles):
    with contextlib.redirect_stdout(io.StringIO()):
        azm.summarize(fit, *roles, progressbar=False)


def seconds_to_summarize(fit, roles):
    return timed(partial(summarize, fit, *roles), 3, time.process_time)[0]


def many_scalars(seed, count):
    """Beside a mixture, with names from a loop and with unrelated ones, against one array."""
    rng = np.random.default_rng(seed)
    fit, values = mixture(rng, 500, 30), rng.normal(size=(count, N_CHAINS, 500))
    array = fit.assign(theta=((*SAMPLE, "j"), np.moveaxis(values, 0, -1).copy()))
    namings = (
        [f"theta_{number}" for number in range(count)],
        ["".join(rng.choice(list(string.ascii_lowercase), 8)) for _ in range(count)],
    )
    fits = [
        fit.assign({n: (SAMPLE, x) for n, x in zip(names, values, strict=True)})
        for names in namings
    ]
    for how, roles in (("given", [ROLE]), ("found", [])):
        together = seconds_to_summarize(array, roles)
        apart = [seconds_to_summarize(each, roles) for each in fits]
        figures = ", ".join(f"{seconds:.1f} s ({times(seconds / together)})" for seconds in apart)
        yield f"{count:,} scalars, roles {how}", figures


def peak_memory(seed):
    """The most that the call holds at once in Python and NumPy, over the size of its input."""
    rng = np.random.default_rng(seed)
    summarize(mixture(rng, 100, 100), ROLE)  # compiles
    fit = mixture(rng, 20_000 // N_CHAINS, 100)
    tracemalloc.start()
    summarize(fit, ROLE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    figure = f"{peak / 1e6:.0f} MB ({times(peak / fit.nbytes)})"
    yield "Peak memory, 20,000 draws of 100 labels", figure


def print_waits(seed, counts=(500,)):
    scalars = (row for count in counts for row in many_scalars(seed, count))
    print_table(["Wait", "Cost"], chain(first_calls(), scalars, peak_memory(seed)))


def seconds_to_stop(job, after):
    """Repeat the job until it is interrupted."""
    timer = threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT])
    start = time.perf_counter()
    try:
        timer.start()
        while True:
            job()
    except KeyboardInterrupt:
        return time.perf_counter() - start - after


def long_jobs():
    for name in ("partition", "subpartition", "similarity"):
        function = partial(getattr(azm, name), progressbar=False)
        function(overlapping_groups(20, 100, 3))
        n_items = 15_000 if name == "similarity" else 200_000
        yield name, partial(function, overlapping_groups(1000, n_items, 10))
    for name in ("stephens", "membership", "align_loadings", "representative"):
        prepare(name, (50, 20, 3))()
        yield name, prepare(name, (4000, 500, 50))


if __name__ == "__main__":
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    print_waits(seed=0, counts=(500, 1000))
    for name, job in long_jobs():
        slowest = max(seconds_to_stop(job, after) for after in (0.3, 1, 2, 4))
        print(f"Ctrl-C stops {name} within {slowest:.2f} s", flush=True)
