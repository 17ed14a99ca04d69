"""Time and peak memory of one job, in a process of its own."""

import argparse
import resource
import sys
import time
import warnings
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


def run_study(study, cases, columns):
    """Print a Markdown table: ``study(case, first_seed)`` prints the row of each case asked for."""
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--first-seed", type=int, default=1000)
    flags = parser.parse_args()
    warnings.filterwarnings("ignore", module="benchmarks|__main__")
    print(f"| {columns} |\n|---|" + "--:|" * columns.count("|"))
    for case in flags.cases:
        study(case, flags.first_seed)
