"""Time and peak memory of one job, in a process of its own."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


def isolated(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gib():
    """Of the whole process, so with the input and the libraries."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**30 if sys.platform == "darwin" else 2**20)


def measured(job):
    """Seconds, peak GiB and the result."""
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, peak_gib(), result
