"""How well each rule of `representative` finds the centre of the heaviest mode.

Usage: ``python benchmarks/representative.py [CASE ...]``. Prints a Markdown table.
Centrality is the median over runs, with the share of runs within 2% in brackets.
"""

import sys
import time
import warnings

import numpy as np
from representative_models import log_noise_prior, sample, simulate

import arviz_multimodal as azm

NARROWING = 4.0

# Runs, and the arguments of `simulate`.
CASES = {
    "12x3": (20, (12, 3, 150, 3)),
    "200x10": (10, (200, 10, 100, 3)),
    "probit": (20, (12, 3, 300, 3, True)),
    "unequal-widths": (20, (12, 3, 150, 3)),
    "1024-modes": (10, (40, 10, 150, 10)),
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
        posterior["log_marginal"] = (
            azm.factor_log_likelihood(
                posterior, "Lambda", "factor", observed=model.y, noise_var="psi"
            )
            + model.log_prior(posterior["Lambda"].values)
            + log_noise_prior(posterior["psi"].values)
        ).variable
    if case == "unequal-widths":
        narrow_light_modes(posterior, model)
    return posterior, model


def rules(posterior):
    found = {
        "highest joint log density": {"rule": "log_density", "log_density": "log_joint"},
        "medoid of ΛΛᵀ": {"rule": "medoid", "loss": "frobenius"},
        "Euclidean medoid": {"rule": "medoid"},
        "highest closed-form marginal": {"rule": "log_density", "log_density": "log_marginal"},
        "bounded loss alone": {},
        "**default**": {},
    }
    if "log_marginal" not in posterior:
        del found["highest closed-form marginal"]
    return found


def judge(posterior, model, chosen):
    """Whether the draw is in the heaviest mode, and the share of its mode nearer to the mean.

    The share is given twice: with each loading in its own standard deviations, and unscaled.
    """
    signs = model.signs(chosen)
    loadings = posterior["Lambda"].values
    mode = loadings[(model.signs(loadings) == signs).all(axis=-1)]
    squares = (np.concatenate([chosen[None], mode]) - mode.mean(axis=0)) ** 2
    distances = [(squares / scale).sum(axis=(1, 2)) for scale in (mode.var(axis=0) + 1e-12, 1)]
    return signs.all(), *(np.mean(distance[1:] < distance[0]) for distance in distances)


def study(case):
    results = {}
    for seed in range(CASES[case][0]):
        posterior, model = make_posterior(case, seed)
        for name, options in rules(posterior).items():
            alone = name == "bounded loss alone"
            data = azm.modes(posterior, "Lambda", n_modes=1) if alone else posterior
            start = time.perf_counter()
            chosen = azm.representative(data, "Lambda", progressbar=False, **options)
            seconds = time.perf_counter() - start
            verdict = judge(posterior, model, chosen["representative"]["Lambda"].values)
            results.setdefault(name, []).append((*verdict, seconds))
    for name, runs in results.items():
        heaviest, *shares, seconds = np.transpose(runs)
        central = [f"{np.median(share):.1%} ({np.mean(share <= 0.02):.0%})" for share in shares]
        cells = [case, name, f"{heaviest.mean():.0%}", *central, f"{np.median(seconds):.1f}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    print("| Case | Rule | Heaviest mode | More central | Unscaled | Seconds |")
    print("|---|---|--:|--:|--:|--:|")
    for case in sys.argv[1:] or CASES:
        study(case)
