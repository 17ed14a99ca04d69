"""The tables of docs/performance.md, from one run of a few minutes on two quiet cores.

    micromamba create -p A -c conda-forge r-salso r-gparotation
    micromamba create -p B -c conda-forge r-label.switching
    python benchmarks/headline.py --rscript A/bin/Rscript B/bin/Rscript --seed 0

salso and label.switching are built for different releases of R, hence two environments.
"""

import argparse
import os
import platform
import subprocess
import sys
import warnings
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import alignment
import partitions
import positions
import responsiveness
import rotations
from measuring import print_comparisons

import arviz_multimodal as azm

# Few items and many, few draws and many, two modes, and many clusters. The shapes left out are
# the tiny ones, and those on which a peer takes a minute or more.
PARTITION_SHAPES = ("small", "two modes", "200 draws", "overlap", "40 clusters")
STEPHENS_CASES = ("mix_overlap", "mix_k5")
PEERS = ("salso", "label.switching", "GPArotation")


def find_peer(package, rscripts):
    """The first Rscript that has the package, and the package's version."""
    for rscript in rscripts:
        command = [rscript, "-e", f"cat(format(packageVersion('{package}')))"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return rscript, done.stdout
    sys.exit(f"No --rscript has {package}.\n\n{__doc__}")


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.processor())


def main(rscripts, seed):
    peers = {package: find_peer(package, rscripts) for package in PEERS}
    salso, label_switching, gparotation = (rscript for rscript, _ in peers.values())
    versions = [
        f"Python {platform.python_version()}",
        *(f"{name} {version(name)}" for name in ("NumPy", "SciPy", "numba")),
        *(f"{package} {release}" for package, (_, release) in peers.items()),
    ]
    print(f"Seed {seed}; {processor()}, {os.cpu_count()} cores; {', '.join(versions)}.\n")
    partitions.speed(salso, seed, PARTITION_SHAPES)
    print_comparisons(
        chain(
            alignment.compare_stephens(label_switching, seed, STEPHENS_CASES),
            alignment.compare_rsp(seed),
            rotations.compare(gparotation, seed),
            positions.compare(seed, scales=[True]),  # as SciPy does
        )
    )
    responsiveness.print_waits(seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rscript", nargs="+", default=["Rscript"], help="that have the peers")
    parser.add_argument("--seed", type=int, default=0, help="of the posteriors")
    flags = parser.parse_args()
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    main(flags.rscript, flags.seed)
