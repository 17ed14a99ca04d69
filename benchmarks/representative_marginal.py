"""Whether ``rule="marginal"`` finds a draw of high marginal density, with the scores in the model.

Usage, from the repository's root: ``python -m benchmarks.representative_marginal [CASE ...]``.
The true density is the closed form or, for probit, a quadrature. Prints a Markdown table.
"""

import time

import numpy as np

import arviz_multimodal as azm
from benchmarks.measuring import run_study
from benchmarks.representative_models import log_noise_prior, sample, simulate
from benchmarks.sparse_factors import SparseFactors


def blocks(rng, n_items, n_factors, n_obs, probit=False):
    """Each chain in other signs, with a function of one chain's draws that gives their density."""
    model = simulate(rng, n_items, n_factors, n_obs, n_factors, probit)
    patterns = rng.choice(2**n_factors, 4, replace=False)
    signs = 1 - 2 * (patterns[:, None] >> np.arange(n_factors) & 1)
    fit = sample(rng, model, signs[:, None] * model.truth).drop_vars("log_joint")
    return fit.drop_vars("psi" if probit else []), model.with_scores(), model.log_marginal


def sparse(rng):
    case = SparseFactors.simulate(rng, n_obs=100)

    def log_marginal(chain):
        point = {name: chain[name].values[0] for name in ("Lambda", "psi")}
        prior = case.log_prior(point["Lambda"]) + log_noise_prior(point["psi"])
        return (prior + case.log_likelihood(point))[None]

    fit = case.sample(rng, rng.choice(384, 4, replace=False))
    return fit, case.model(with_scores=True), log_marginal


CASES = {  # with the number of runs
    "12x3": (10, lambda rng: blocks(rng, 12, 3, 100)),
    "28x4-sparse": (5, sparse),
    "8x2-probit": (10, lambda rng: blocks(rng, 8, 2, 100, probit=True)),
}


def study(name, first_seed):
    (n_runs, make), runs = CASES[name], []
    for seed in range(first_seed, first_seed + n_runs):
        fit, model, log_marginal = make(np.random.default_rng(seed))
        subjects, higher = [name for name in fit if name != "F"], []
        for rule in ("density", "log_density", "marginal"):
            start = time.process_time()
            found = azm.representative(fit, *subjects, rule=rule, model=model, progressbar=False)
            seconds, chosen = time.process_time() - start, found["representative"]
            if not higher:
                (truth,) = log_marginal(fit.sel(chain=[chosen["source_chain"].item()]))
            higher.append(np.mean(truth > truth[chosen["source_draw"].item()]))
        runs.append((*higher, seconds))
    *higher, seconds = np.transpose(runs)
    cells = [f"{np.sum(each < 0.01)} (worst {each.max():.1%})" for each in higher]
    print(f"| {name} | {n_runs} |", " | ".join(cells), f"| {np.median(seconds):.0f} |", flush=True)


if __name__ == "__main__":
    run_study(study, CASES, "Case | Runs | density | log_density | marginal | CPU seconds")
