"""How often `explore` finds the modes that chains missed, beside PyMC's SMC and dynesty.

    python -m benchmarks.exploring modes|unimodal|smc|dynesty RUNS [cases] [--first-seed 1000]

Times are CPU seconds. A model is compiled once, and the median leaves that out.
"""

import argparse
import logging
import time
import warnings
from itertools import islice

import numpy as np
import pymc as pm
import xarray as xr
from scipy import optimize, special, stats

import arviz_multimodal as azm
from arviz_multimodal.exploring.sampler import WARM_UP
from arviz_multimodal.exploring.surfaces import surface_of
from benchmarks.exploring_cases import FAMILIES, UNIMODAL

N_CHAINS, N_DRAWS = 2, 500
MATTERS, TOLERANCE = 0.05, 0.03
IMPORTANCE_DRAWS = 4000  # for each mode
DYNESTY_SECONDS = 90  # after which a run is stopped, and has no answer


def as_fit(model, chains):
    """From a point for each chain."""
    dims = model.named_vars_to_dims
    variables = {}
    for name in chains[0]:
        values = np.stack([chain[name] for chain in chains])
        own = dims.get(name) or [f"{name}_dim_{axis}" for axis in range(values.ndim - 2)]
        variables[name] = ("chain", "draw", *own), values
    return xr.Dataset(variables)


def one_row(point):
    return {name: np.array([values], float) for name, values in point.items()}


def surface_at(model, point):
    density = azm.Context(
        as_fit(model, [one_row(point)]), {"progressbar": False}, model=model
    ).density
    return surface_of(density, one_row(point), has_sampler=False)


def sampled(model, surface, start, widths, rng):
    """PyMC's NUTS, without the compiling that pm.sample does at each call."""
    chains = []
    for seed in rng.integers(2**31, size=N_CHAINS):
        steps = islice(surface.transitions(start, widths, seed), WARM_UP, WARM_UP + N_DRAWS)
        chains.append(surface.points(np.array([position for position, _ in steps])))
    return as_fit(model, chains)


def normal_fit(surface, centre):
    """The optimum by that centre, and the covariance there."""

    def depth(position):
        return tuple(-part for part in surface.slope(position))

    start = surface.positions(one_row(centre))[0]
    top = optimize.minimize(depth, start, jac=True, method="trust-constr").x
    curvature = optimize.approx_fprime(top, lambda position: depth(position)[1], 1e-6)
    return top, np.linalg.inv((curvature + curvature.T) / 2)


def true_masses(family, surface, normals, rng):
    if (masses := family.exact()) is not None:
        return masses
    log_masses = []
    for top, cov in normals:
        proposal = stats.multivariate_t(top, 1.1 * cov, df=20, seed=rng)
        positions = proposal.rvs(IMPORTANCE_DRAWS)
        heights = np.array([surface.slope(position)[0] for position in positions])
        log_masses.append(special.logsumexp(heights - proposal.logpdf(positions)))
    return special.softmax(log_masses)


def flat(draws):
    return {name: x.values.reshape(-1, *x.shape[2:]) for name, x in draws.data_vars.items()}


def by_explore(family, fit, seed):
    """Regions and weights of draws. It times the search and the weighing, but not the fit."""
    more = azm.explore(fit, model=family.model, progressbar=False)
    modes = azm.modes(more, model=family.model, progressbar=False)["modes"]
    label = modes["label"].values.ravel()
    weights = (modes["mass"].values / np.bincount(label[label >= 0]))[label] * (label >= 0)
    return family.region(flat(more["posterior"])), weights


def by_smc(family, fit, seed):
    options = {"chains": 1, "cores": 1, "compute_convergence_checks": False, "progressbar": False}
    found = pm.sample_smc(2000, model=family.model, random_seed=seed, **options)
    return family.region(flat(found["posterior"])), np.full(2000, 1 / 2000)


def by_dynesty(family, fit, seed):
    import dynesty

    source = azm.Model.from_pymc(family.model)._source

    def log_likelihood(u):
        value = source.evaluate("likelihood", one_row(family.from_cube(u)))[0]
        return value if np.isfinite(value) else -1e300

    rng, start = np.random.default_rng(seed), time.process_time()
    sampler = dynesty.NestedSampler(log_likelihood, lambda u: u, family.n_cube, rstate=rng)
    for _ in sampler.sample(dlogz=0.5):
        if time.process_time() - start > DYNESTY_SECONDS:
            return np.zeros(1, int), np.full(1, np.nan)
    sampler.add_final_live(print_progress=False)
    points = [family.from_cube(u) for u in sampler.results.samples]
    point = {name: np.array([each[name] for each in points]) for name in points[0]}
    return family.region(point), sampler.results.importance_weights()


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def study_family(name, method, seeds):
    family, rows = FAMILIES[name](), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        centres = family.draw(rng)
        surface = surface_at(family.model, centres[0])
        normals = [normal_fit(surface, centre) for centre in centres]
        truth, fit = true_masses(family, surface, normals, rng), None
        if method is by_explore:
            top, cov = normals[truth.argmin()]
            fit = sampled(family.model, surface, top, np.diag(np.linalg.inv(cov)) ** -0.5, rng)
        start = time.process_time()
        regions, weights = method(family, fit, seed)
        seconds = time.process_time() - start
        found = np.bincount(regions, weights, len(truth))
        needed = {*np.flatnonzero(truth > MATTERS)}
        was_missed = fit is not None and bool(needed - {*family.region(flat(fit))})
        is_complete = needed <= {*np.flatnonzero(found > 1e-3)}
        rows.append((was_missed, is_complete, np.abs(found - truth).max(), seconds))
        logging.warning(f"{name} {seed}: {truth.round(3)} {found.round(3)} {seconds:.1f} s")
    missed, complete, miss, seconds = np.transpose(rows)
    cells = [len(rows), int(missed.sum()), int(complete.sum()), np.sum(miss <= TOLERANCE)]
    print(
        f"| {name} |", *(f"{x} |" for x in cells), f"{miss.max():.3f} | {np.median(seconds):.1f} |"
    )


def study_unimodal(name, seeds):
    with pm.Model(coords={"k": range(2)}) as model:
        simulate = UNIMODAL[name]()
    prior = {rv.name: pm.draw(rv, random_seed=0, mode="FAST_COMPILE") for rv in model.free_RVs}
    surface, rows = surface_at(model, prior), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        pm.set_data({"values": simulate(rng)}, model)
        size = surface.positions(one_row(prior)).size
        fit = sampled(model, surface, rng.uniform(-1, 1, size), np.ones(size), rng)
        start = time.process_time()
        found = azm.explore(fit, model=model, progressbar=False)["exploration"]
        seconds = time.process_time() - start
        rows.append(
            [*(found[each].values.any() for each in ("is_new", "added", "n_untried")), seconds]
        )
    *counts, seconds = np.transpose(rows)
    cells = [len(rows), *(int(each.sum()) for each in counts)]
    print_row(name, *cells, f"{np.median(seconds):.1f}")


def main():
    methods = {"modes": by_explore, "smc": by_smc, "dynesty": by_dynesty}
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=[*methods, "unimodal"])
    parser.add_argument("runs", type=int)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--first-seed", type=int, default=1000)
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    seeds = range(flags.first_seed, flags.first_seed + flags.runs)
    if flags.part == "unimodal":
        print("| Model | Fits | A mode added | A chain added | Called incomplete | CPU s |")
        for name in flags.cases or UNIMODAL:
            study_unimodal(name, seeds)
    else:
        print("| Family | Runs | Fit missed a mode | All found | Within 0.03 | Largest | CPU s |")
        for name in flags.cases or FAMILIES:
            study_family(name, methods[flags.part], seeds)
    print(f"{time.process_time():.0f} CPU s in all")


if __name__ == "__main__":
    main()
