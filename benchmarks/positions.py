"""Time `Positions` beside a loop over SciPy's Procrustes, on 4,000 draws of 1,000 points.

    python benchmarks/positions.py

The loop makes one pass against the first draw. `Positions` iterates to the mean, checks its input
and labels its result. Both run on one thread.
"""

import time

import numpy as np
from scipy.spatial import procrustes
from scipy.stats import ortho_group

import arviz_multimodal as azm

SHAPE, N_POINTS, REPEATS = (4, 1000), 1000, 7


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


def best_time(function, *arguments):
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - start)
    return min(times), result.mean(axis=0)


if __name__ == "__main__":
    print("axes  scale  Positions  SciPy loop  ratio  disparity of the means")
    for size in (2, 3):
        z = draws(size, np.random.default_rng(size))
        peer, expected = best_time(loop, z)
        for scale in (False, True):
            own, mean = best_time(ours, z, scale)
            disparity = procrustes(expected, mean)[2]
            times = f"{own:8.3f} s {peer:9.3f} s {peer / own:6.1f}"
            print(f"{size:4} {scale!s:>6} {times}  {disparity:.0e}")
