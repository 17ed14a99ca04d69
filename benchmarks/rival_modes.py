"""How often `summarize` is right where a symmetry meets real modes.

python -m benchmarks.rival_modes FIRST_SEED RUNS [KIND ...]
"""

import sys
import warnings

import numpy as np

import arviz_multimodal as azm
from tests.multimodality import rivals


def main(first_seed, runs, names):
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    for kind in (kind for kind in rivals.KINDS if kind.__name__ in names or not names):
        wrong = []
        for seed in range(first_seed, first_seed + runs):
            k = 2 + seed % 7
            n_modes = int(np.random.default_rng(seed).integers(2, min(k, 4) + 1))
            draws, role, mode = kind(seed, k, n_modes)
            if not rivals.has_right_modes(azm.summarize(draws, role, progressbar=False), mode):
                wrong.append((seed, k, n_modes))
        print(f"| {kind.__name__} | {runs - len(wrong)} of {runs} |", *wrong, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
