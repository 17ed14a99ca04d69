"""Time `Positions` beside a loop over SciPy's Procrustes, on 4,000 draws of 1,000 points.

    python benchmarks/positions.py

The loop makes one pass against the first draw. `Positions` iterates to the mean, checks its input
and labels its result. Both run on one thread.
"""

import time
from functools import partial

import numpy as np
from measuring import Comparison, print_comparisons, timed
from scipy.spatial import procrustes
from scipy.stats import ortho_group

import arviz_multimodal as azm

SHAPE, N_POINTS = (4, 1000), 1000


def draws(size, rng):
    truth = rng.normal(size=(N_POINTS, size)) * np.linspace(2, 1, size)
    turns = ortho_group.rvs(size, np.prod(SHAPE), random_state=rng).reshape(*SHAPE, size, size)
    noisy = truth + rng.normal(0, 0.3, (*SHAPE, N_POINTS, size))
    return noisy @ turns + rng.normal(0, 3, (*SHAPE, 1, size))


def ours(z, scale):
    role = azm.Positions("z", "z_dim_0", "z_dim_1", scale=scale)
    out = azm.summarize({"z": z}, role, using="align_positions", n_jobs=1, progressbar=False)
    return out["posterior_aligned"]["z"].values.reshape(-1, *z.shape[2:])


def loop(z):
    flat = z.reshape(-1, *z.shape[2:])
    return np.array([procrustes(flat[0], draw)[1] for draw in flat])


def compare(seed, scales=(False, True)):
    """Agreement is the Procrustes disparity between the two means."""
    for size in (2, 3):
        z = draws(size, np.random.default_rng([seed, size]))
        theirs, expected = timed(partial(loop, z), clock=time.process_time)
        for scale in scales:
            own, found = timed(partial(ours, z, scale), clock=time.process_time)
            disparity = procrustes(expected.mean(axis=0), found.mean(axis=0))[2]
            job = "Positions" if scale else "Positions, unscaled"
            yield Comparison(job, found.shape, own, theirs, f"{disparity:.0e}")


if __name__ == "__main__":
    print_comparisons(compare(seed=0))
