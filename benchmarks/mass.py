"""Masses and evidence against closed forms: how far off they are, and whether the error covers it.

    python -m benchmarks.mass [model | evidence | stored | bound | reference] [runs]

``reference`` needs the folder that ARVIZ_MULTIMODAL_REFERENCE names.
"""

import os
import runpy
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import special, stats

import arviz_multimodal as azm
from tests.multimodality import integrable as known

FIRST_SEED = int(os.environ.get("FIRST_SEED", 2000))
SKEWED = (stats.skewnorm(5, -20), stats.t(4, 20, 2))
POINTS = [-3.1, -2.4, -0.2, 0.5, 2.2, 3.0]

MODES = {
    "Skewed and heavy-tailed, 10 parameters": partial(known.two_laws, laws=SKEWED, size=10),
    "The same, autocorrelation 0.9": partial(known.two_laws, laws=SKEWED, size=10, rho=0.9),
    "Normal, 100 parameters, autocorrelation 0.7": partial(
        known.two_laws, laws=(stats.norm(-5, 0.3), stats.norm(5)), size=100, rho=0.7
    ),
    "One centre, two widths, 20 parameters": partial(
        known.two_laws, laws=(stats.norm(0, 0.1), stats.norm()), size=20
    ),
    "Against a bound": partial(
        known.two_laws, laws=(stats.expon(), stats.norm(40)), size=5, support="positive"
    ),
    "Against an order in the support": partial(known.against_an_order, size=4, support="ordered"),
    "Against an order in the density": partial(known.against_an_order, size=4, support="real"),
    "A discrete parameter": known.change_point,
    "Unequal copies that no chain visited": known.flipped_unequally,
    "Rotations of two factors": known.rotated,
}
MIXTURES = {
    "2 overlapping components": partial(known.mixture, y=POINTS, prior_means=[0] * 2),
    "4 overlapping components": partial(known.mixture, y=POINTS, prior_means=[0] * 4),
    "6 overlapping components": partial(known.mixture, y=POINTS, prior_means=[0] * 6, draws=250),
    "3 components with their labels": partial(
        known.mixture, y=POINTS, prior_means=[0] * 3, labels=True
    ),
    "3 components in order": partial(known.mixture, y=POINTS, prior_means=[0] * 3, ordered=True),
    "3 components with unequal priors": partial(known.mixture, y=POINTS, prior_means=[-2, 0, 2]),
}


def with_jacobian(rng, transform):
    """A sampler's ``lp``, which includes the Jacobian of a transform."""
    mass, sd = rng.uniform(0.2, 0.8), 10 ** rng.uniform(-2, -0.7)
    centres = rng.normal(0, 0.7, (2, 3)) + np.outer([0, 15 * sd], [1, 0, 0])
    free = centres[known.STUCK, None] + sd * rng.normal(size=(4, 1000, 3))
    lp = stats.norm.logpdf(free, centres[known.STUCK, None], sd).sum(axis=-1)
    lp += np.log([mass, 1 - mass])[known.STUCK, None]
    x = {
        None: free,
        "log": np.exp(free),
        "ordered": np.concatenate([free[..., :1], np.exp(free[..., 1:])], axis=-1).cumsum(axis=-1),
        (-3, 9): 12 * special.expit(free) - 3,
    }[transform]
    return known.Known(with_lp(known.dataset(x=x), lp), None, mass=mass)


def with_lp(draws, lp):
    statistics = xr.Dataset({"lp": (known.SAMPLE, lp)})
    return xr.DataTree.from_dict({"posterior": draws, "sample_stats": statistics})


def against_a_wall(rng):
    """An order that cuts through one mode."""
    case = known.against_an_order(rng, rng.integers(2, 5), "real")
    x = case.draws["x"].values
    lp = case.model._source.evaluate("other", {"x": x.reshape(4000, -1)}).reshape(4, -1)
    return known.Known(with_lp(case.draws, lp), None, mass=case.mass)


def bound_table(n_runs):
    """Each shape is once the heavy mode and once the light, beside every other."""
    print("| Mass | Runs | Set aside | Too low | Order known | Wrongly | Wrong otherwise |")
    print("|---|---|---|---|---|---|---|")
    for log_mass in (np.log(0.25), np.log(0.01), -20, -50, -150):
        rows = []
        for seed in range(FIRST_SEED, FIRST_SEED + n_runs):
            rng = np.random.default_rng(seed)
            shapes, size = rng.choice(list(known.SHAPES), 2), rng.choice([4, 20, 60, 150])
            fit = with_lp(*known.two_shapes(rng, shapes, size, log_mass))
            found = azm.modes(fit, "x", n_modes=2, progressbar=False)["modes"]
            light = int(np.median(found["label"][-1]))
            is_set_aside = found["negligible"].values
            too_low = is_set_aside[light] and found["mass_error"][light] < np.exp(log_mass)
            is_known, is_wrong = found["mass"].attrs["heaviest_known"], light == 0
            order = [is_known, is_known and is_wrong, is_wrong and not is_known]
            rows.append([is_set_aside.any(), too_low or is_set_aside[1 - light], *order])
        print(f"| {np.exp(log_mass):.2g} | {n_runs} |", " | ".join(map(str, np.sum(rows, 0))), "|")


def mass_miss(case, **options):
    mass, error, attrs = case.weighed(progressbar=False, **options)
    return (mass - case.mass, error) if attrs["method"] != "single mode" else (np.nan, np.nan)


def evidence_miss(case, **options):
    found = case.evidence(progressbar=False, **options)
    return float(found["estimate"]) - case.log_evidence, float(found["error"])


def table(cases, miss, n_runs):
    print(
        "| Posterior | Answered | Mean miss | Largest | Mean error | Within it | Within 2 | CPU s |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name, make in cases.items():
        rows = []
        for seed in range(FIRST_SEED, FIRST_SEED + n_runs):
            case, start = make(np.random.default_rng(seed)), time.process_time()
            rows.append((*miss(case, random_seed=seed), time.process_time() - start))
        off, error, seconds = np.abs(rows).T
        off, error = off[~np.isnan(off)], error[~np.isnan(off)]
        cells = [f"{len(off)} of {n_runs}"]
        cells += (
            [f"{x:.3f}" for x in (off.mean(), off.max(), error.mean())] if len(off) else [""] * 3
        )
        cells += [np.sum(off <= error), np.sum(off <= 2 * error), f"{np.median(seconds):.1f}"]
        print(f"| {name} |", " | ".join(map(str, cells)), "|", flush=True)


def reference_cases():
    path = Path(os.environ["ARVIZ_MULTIMODAL_REFERENCE"]) / "generators" / "model_cases.py"
    generators = runpy.run_path(str(path))

    def make(name, rng, **options):
        case = generators[name](rng.integers(2**32), **options)
        draws = {n: ((*known.SAMPLE, *case.dims[n]), x) for n, x in case.draws.items()}
        terms = {"log_prior": case.log_prior, "log_likelihood": case.log_likelihood}
        model = azm.Model(**terms, support=case.support)
        return known.Known(xr.Dataset(draws), model, **case.truth)

    sizes = {
        f"{n} parameters": partial(make, "two_modes", size=n, mass=0.7) for n in (50, 200, 500)
    }
    galaxies = {
        f"Galaxies, {k} components, {'equal' if equal else 'unequal'} variances": partial(
            make, "galaxies", k=k, equal_variance=equal
        )
        for k, equal in ((2, True), (3, True), (3, False))
    }
    return sizes, galaxies


def main(part="model", n_runs=20):
    n_runs = int(n_runs)
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    if part == "model":
        table(MODES, mass_miss, n_runs)
    elif part == "evidence":
        table(MIXTURES, evidence_miss, n_runs)
    elif part == "stored":
        for each in (None, "log", "ordered", (-3, 9)):
            cases = {f"Transform {each}": partial(with_jacobian, transform=each)}
            table(cases, partial(mass_miss, transforms={"x": each}), n_runs)
        table({"Against an order": against_a_wall}, partial(mass_miss, transforms={}), n_runs)
    elif part == "bound":
        bound_table(n_runs)
    elif part == "reference":
        sizes, galaxies = reference_cases()
        table(sizes, mass_miss, n_runs)
        table(galaxies, evidence_miss, n_runs)


if __name__ == "__main__":
    main(*sys.argv[1:])
