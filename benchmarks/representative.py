"""How well each rule of `representative` finds the centre of the heaviest mode.

Usage, from the repository's root: ``python -m benchmarks.representative [CASE ...]``.
Prints a Markdown table.
"""

import numpy as np

import arviz_multimodal as azm
from benchmarks.measuring import run_study
from benchmarks.representative_models import sample, simulate

NARROWING = 4.0

# Runs, and the arguments of `simulate`.
CASES = {
    "12x3": (20, (12, 3, 150, 3)),
    "200x10": (5, (200, 10, 100, 3)),
    "probit": (10, (12, 3, 300, 3, True)),
    "unequal-widths": (10, (12, 3, 150, 3)),
    "1024-modes": (5, (40, 10, 150, 10)),
}


def narrow_light_modes(posterior, model):
    """Shrink the modes whose first sign is negative. Their mass stays, so their density rises."""
    loadings, signs = posterior["Lambda"].values, model.signs(posterior["Lambda"].values)
    for pattern in np.unique(signs[~signs[..., 0]], axis=0):
        rows = (signs == pattern).all(axis=-1)
        centre = loadings[rows].mean(axis=0)
        loadings[rows] = centre + (loadings[rows] - centre) / NARROWING
        for density in ("log_joint", "log_marginal"):
            posterior[density].values[rows] += centre.size * np.log(NARROWING)


def make_posterior(case, seed):
    rng = np.random.default_rng(seed)
    model = simulate(rng, *CASES[case][1])
    posterior = sample(rng, model)
    if not model.probit:
        posterior["log_marginal"] = ("chain", "draw"), model.log_marginal(posterior)
    if case == "unequal-widths":
        narrow_light_modes(posterior, model)
    return posterior, model


def rules(posterior):
    found = {
        "highest joint density": {"rule": "log_density", "log_density": "log_joint"},
        "medoid of ΛΛᵀ": {"rule": "medoid", "loss": "frobenius"},
        "Euclidean medoid": {"rule": "medoid"},
        "highest closed-form marginal": {"rule": "log_density", "log_density": "log_marginal"},
        "default": {},
    }
    if "log_marginal" not in posterior:
        del found["highest closed-form marginal"]
    return found


def judge(posterior, model, chosen):
    """Whether the draw is in the heaviest mode, and the share of its mode nearer to the mean."""
    signs = model.signs(chosen)
    loadings = posterior["Lambda"].values
    mode = loadings[(model.signs(loadings) == signs).all(axis=-1)]
    squares = (np.concatenate([chosen[None], mode]) - mode.mean(axis=0)) ** 2
    distances = (squares / (mode.var(axis=0) + 1e-12)).sum(axis=(1, 2))
    return signs.all(), np.mean(distances[1:] < distances[0])


def study(case, first_seed):
    results, n_runs = {}, CASES[case][0]
    for seed in range(first_seed, first_seed + n_runs):
        posterior, model = make_posterior(case, seed)
        for name, options in rules(posterior).items():
            chosen = azm.representative(posterior, "Lambda", progressbar=False, **options)
            verdict = judge(posterior, model, chosen["representative"]["Lambda"].values)
            results.setdefault(name, []).append(verdict)
    for name, runs in results.items():
        heaviest, nearer = np.transpose(runs)
        central = f"{np.median(nearer):.1%} (worst {nearer.max():.1%})"
        print(f"| {case} | {name} | {heaviest.sum():.0f} of {n_runs} | {central} |", flush=True)


if __name__ == "__main__":
    run_study(study, CASES, "Case | Rule | Heaviest mode | More central")
