"""How long the first call compiles, and how soon Ctrl-C stops long work.

Usage: ``python benchmarks/responsiveness.py``.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from functools import partial

from alignment_scale import prepare
from partition_scale import overlapping_groups

import arviz_multimodal as azm

FIRST_CALL = """
import time
import arviz
import arviz_multimodal as azm
fit = azm.load_example("galaxies")
start = time.process_time()
azm.CALL
print(f"{time.process_time() - start:.1f} s of CPU")
"""
FIRST_CALLS = (
    'summarize(fit, azm.Components("component", allocation="z"), progressbar=False)',
    'partition(fit, "z", progressbar=False)',
    'similarity(fit, "z", progressbar=False)',
)


def print_cold_start():
    for call in FIRST_CALLS:
        with tempfile.TemporaryDirectory() as cache:
            for when in ("with an empty cache", "in a later process"):
                print(
                    f"First {call.partition('(')[0]} of the example, {when}: ", end="", flush=True
                )
                command = [sys.executable, "-c", FIRST_CALL.replace("CALL", call)]
                subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)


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
    print_cold_start()
    for name, job in long_jobs():
        slowest = max(seconds_to_stop(job, after) for after in (0.3, 1, 2, 4))
        print(f"Ctrl-C stops {name} within {slowest:.2f} s", flush=True)
