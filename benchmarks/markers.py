"""Stuck chains under marker priors, against a Gibbs sampler that also moves across rotations.

python -m benchmarks.markers [first seed] [positions of cases]
python -m benchmarks.markers effect    # the log Bayes factor, against two log evidences
"""

import contextlib
import io
import sys
import time
import warnings
from dataclasses import replace

import numpy as np

import arviz_multimodal as azm
from arviz_multimodal.data._convergence import ess
from tests.multimodality.markers import Markers

# Items, factors, the markers' sd, whether that is of their whole rows, and whether it is probit.
CASES = [
    *((12, 2, sd, rows, False) for sd, rows in [(0.05, True), (0.3, False), (1, True)]),
    *((15, 3, sd, True, False) for sd in (0.05, 0.1, 0.2, 0.5, 1)),
    *((15, 3, sd, False, False) for sd in (0.05, 0.2, 0.5)),
    *((30, 5, sd, rows, False) for sd, rows in [(0.05, True), (0.2, True), (0.5, False)]),
    *((16, 2, sd, True, True) for sd in (0.1, 0.5)),
    *((24, 3, sd, True, True) for sd in (0.2, 1)),
    (100, 5, 0.5, True, False),
    *((48, 8, sd, True, False) for sd in (0.1, 1)),
    (200, 8, 0.3, True, False),
]
EFFECTS = [(12, 2, 0.3), (12, 2, 1), (15, 3, 0.1), (15, 3, 0.2), (15, 3, 0.5), (20, 5, 0.5)]
TOLERANCE, N_ERRORS = 0.15, 3


def errors_of(draws, weight):
    """The standard error of each weighted mean of (chain, draw, ...) values."""
    weight = weight.reshape(*draws.shape[:2], 1, 1) / weight.sum()
    terms = weight * (draws - (weight * draws).sum(axis=(0, 1)))
    terms = terms[weight.any(axis=(1, 2, 3))]
    flat = terms.reshape(*terms.shape[:2], -1)
    times = flat[..., 0].size / ess(flat, "mean").reshape(draws.shape[2:])
    return np.sqrt((terms**2).sum(axis=(0, 1)) * times.clip(1))


def run(case, seed):
    n_items, k, sd, rows, is_probit = case
    problem = Markers.simulate(n_items, k, sd, seed, rows=rows, is_probit=is_probit)
    thin = 8 if is_probit else 2
    fit = problem.sample(seed, thin=thin)
    right = problem.sample(seed + 1, thin=thin, rotating=True)
    # A chain is in a heavy mode if its mean covariance is the right one, whatever its rotation.
    mine, true = (x["W"].values @ x["W"].values[..., : 2 * k, :].mT for x in (fit, right))
    gaps = np.abs(mine.mean(axis=1) - true.mean(axis=(0, 1))) / true.std(axis=(0, 1))
    n_heavy = int((gaps.max(axis=(1, 2)) < 1).sum())
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        out = azm.summarize(fit, model=problem.model, progressbar=False)
        seconds, table = time.process_time() - start, azm.table(out, "W")
    means = table.xs("mean", axis=1, level=-1).to_numpy(float)[:n_items, :k]
    modes, right = out["modes"], right["W"].values
    weight = (modes.get("weight", 1) * (modes["label"] == 0)).values
    error = np.hypot(
        errors_of(out["posterior_aligned"]["W"].values, weight),
        errors_of(right, np.ones(right.shape[:2])),
    )
    gap, spread = np.abs(means - right.mean(axis=(0, 1))), right.std(axis=(0, 1))
    beyond = ((gap - N_ERRORS * error) / spread).max().clip(0)
    verdict = "right" if beyond <= TOLERANCE else "WRONG"
    verdict = verdict if table.attrs["reportable"] else f"declined: {table.attrs['reason']}"
    group = "signs and order" if "orientations" in out.children else "rotations"
    print(
        f"{'probit' if is_probit else 'normal'} {n_items:3} x {k}  sd {sd:<4} "
        f"{'rows   ' if rows else 'entries'}  {n_heavy} heavy  {modes.sizes['mode']} modes  "
        f"{group:15}  gap {(gap / spread).max():.2f}  beyond error {beyond:.2f}  "
        f"{seconds:4.1f} s  {verdict}",
        flush=True,
    )


def effect(case, seed):
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    informed = Markers.simulate(*case, seed)
    neutral = replace(informed, mean=0 * informed.mean, sd=np.ones(informed.sd.shape))
    # Two chains start in the simulated rotation, and two in its mirror image.
    starts = np.tile(np.eye(case[1]), (4, 1, 1))
    starts[1::2, 0, 0] = -1
    fits = informed.sample(seed, thin=2, starts=starts), neutral.sample(seed + 1, thin=2)
    start = time.process_time()
    found = azm.prior_effect(
        fits[0], "W", model=informed.model, neutral=neutral.model, progressbar=False
    )
    seconds = time.process_time() - start
    first, second = (
        azm.log_evidence(fit, model=each.model, progressbar=False)
        for fit, each in zip(fits, (informed, neutral), strict=True)
    )
    print(
        "{} x {}  sd {:<4}".format(*case),
        f"{found['log_bayes_factor']:.2f} ± {found['error']:.2f}  k {found['pareto_k']:.2f}",
        f"evidences {first['estimate'] - second['estimate']:.2f}",
        f"± {np.hypot(first['error'], second['error']):.2f}  {seconds:.1f} s",
        found.attrs["reason"],
        flush=True,
    )


if __name__ == "__main__" and sys.argv[1:] == ["effect"]:
    for position, each in enumerate(EFFECTS):
        effect(each, 4000 + 2 * position)
elif __name__ == "__main__":
    first, *chosen = map(int, sys.argv[1:] or [3000])
    for position in chosen or range(len(CASES)):
        run(CASES[position], first + 2 * position)
