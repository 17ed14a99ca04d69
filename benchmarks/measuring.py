"""Time and peak memory of a job, and Markdown tables of them."""

import argparse
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from typing import NamedTuple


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


def timed(function, repeats=5, clock=time.perf_counter):
    """The median of several warm runs, with the result."""
    result, seconds = function(), []
    for _ in range(repeats):
        start = clock()
        function()
        seconds.append(clock() - start)
    return median(seconds), result


def times(ratio):
    return f"{ratio:.{2 if ratio < 0.1 else 1 if ratio < 10 else 0}f}×"


def print_table(header, rows):
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


class Comparison(NamedTuple):
    """One job, by this package and by a peer."""

    job: str
    shape: tuple[int, ...]
    ours: float  # seconds
    theirs: float
    agreement: str


def print_comparisons(comparisons):
    def row(job, shape, ours, theirs, agreement):
        size = "×".join(f"{length:,}" for length in shape)
        return job, size, f"{ours:.2f}", f"{theirs:.2f}", times(theirs / ours), agreement

    header = ["Job", "Size", "Ours, s", "Peer, s", "Ratio", "Agreement"]
    print_table(header, (row(*comparison) for comparison in comparisons))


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
