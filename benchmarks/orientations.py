"""How well the masses of orientations, and the reweighted draws, match answers known otherwise.

Usage, from the repository's root: ``python -m benchmarks.orientations [--first-seed N] [CASE ...]``
Prints a Markdown table. Two more cases run only when named: ``outvoted``, and ``h``, which needs
NumPyro and ``ARVIZ_MULTIMODAL_REFERENCE``.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import stats
from scipy.special import softmax

import arviz_multimodal as azm
from arviz_multimodal.symmetry import PERMUTATION, SIGN, SIGNED_PERMUTATION
from benchmarks.measuring import run_study
from benchmarks.sparse_factors import SparseFactors
from tests.multimodality.informed import Informed


class Case(NamedTuple):
    """Stuck chains. ``exact`` gives a result's true masses, and ``events`` those of some draws."""

    fit: xr.Dataset
    roles: list  # none, where the model is to supply them
    model: azm.Model
    exact: Callable
    events: Callable
    probabilities: np.ndarray  # of the events


def in_each_orientation(result, name, dim):
    """The aligned mean of a variable, placed in each listed orientation."""
    found, mean = result["orientations"], result["posterior_aligned"][name].mean(["chain", "draw"])
    to_aligned = azm.Transform(found[f"{dim}_permutation"].values, found[f"{dim}_sign"].values)
    return to_aligned.inverse().move(np.stack([mean] * to_aligned.n_rows), [mean.ndim])


def signs(rng, case):
    """Normal copies, with closed-form masses. The events are the factors' signs."""
    return Case(
        case.fit(rng, SIGN.sample(case.size, 4, rng), 1000),
        [],
        case.whole_model,
        partial(case.exact_masses, permutes=False),
        lambda draws: (draws["Lambda"].values * case.centre).sum(axis=2) > 0,
        case.positive(),
    )


def orders(rng):
    """3.7 billion signed permutations. The events are each factor's own place and sign."""
    case = Informed.markers(rng, 200, 10, pull=0.5, width=0.3)
    starts = SIGNED_PERMUTATION.sample(10, 4, rng)
    total, probabilities = case.log_total(permutes=True), []
    for factor in range(10):
        terms = case.place_masses()
        own = terms[0, factor, factor]
        terms[:, factor] = -np.inf
        terms[0, factor, factor] = own
        probabilities.append(np.exp(case.log_total(True, terms) - total))

    def events(draws):
        copy = case.match(draws["Lambda"].values.reshape(-1, 200, 10))
        return ((copy.permutation == np.arange(10)) & (copy.sign > 0))[None]

    role = azm.Loadings("Lambda", "factor", symmetry="signed_permutation")
    exact = partial(case.exact_masses, permutes=True)
    return Case(case.fit(rng, starts, 1000), [role], case.model, exact, events, probabilities)


def crossing_chains(rng, case):
    """Their loadings, and the share of them in each copy."""
    crossing = case.sample(rng, [0] * 8, 1000, crosses=True)["Lambda"].values.reshape(-1, 28, 4)
    return crossing, np.bincount(case.copy_of(crossing), minlength=384) / len(crossing)


def sparse(rng):
    """Gibbs chains, against others that also draw their copy. The events are the markers' signs."""
    case = SparseFactors.simulate(rng)
    crossing, masses = crossing_chains(rng, case)
    return Case(
        case.sample(rng, rng.integers(384, size=4)).drop_vars("F"),
        [],
        case.model(),
        lambda result: masses[case.copy_of(in_each_orientation(result, "Lambda", "factor"))],
        lambda draws: draws["Lambda"].values[..., case.is_marker] > 0,
        (crossing[:, case.is_marker] > 0).mean(axis=0),
    )


def mixture(rng, size, tied):
    """Means of components far apart, whose priors differ. ``tied`` makes them a random walk.

    The events are that each place holds the component of that rank.
    """
    truth, noise = np.cumsum(rng.uniform(1.5, 3, size)), 0.1
    prior_mean, places = np.linspace(truth[0], truth[-1], size), np.arange(1, size + 1)
    spread = np.minimum.outer(places, places) * 12.0 if tied else 9 * np.eye(size)
    prior = stats.multivariate_normal(prior_mean, spread)
    every = PERMUTATION.elements(size).permutation
    marginal = stats.multivariate_normal(prior_mean, spread + noise**2 * np.eye(size))
    masses = softmax(marginal.logpdf(truth[every]))
    covariance = np.linalg.inv(np.linalg.inv(spread) + np.eye(size) / noise**2)
    starts = truth[rng.choice(every, 4)]
    centres = (starts / noise**2 + np.linalg.solve(spread, prior_mean)) @ covariance
    mu = centres[:, None] + rng.multivariate_normal(np.zeros(size), covariance, (4, 1000))
    mass_of = dict(zip(map(tuple, every), masses, strict=True))

    def ranks(means):
        return means.argsort().argsort()

    return Case(
        xr.Dataset({"mu": (("chain", "draw", "k"), mu)}),
        [azm.Components("k")],
        azm.Model(log_prior=lambda x: prior.logpdf(x["mu"]).reshape(-1)),
        lambda result: [mass_of[(*r,)] for r in ranks(in_each_orientation(result, "mu", "k"))],
        lambda draws: ranks(draws["mu"].values) == np.arange(size),
        masses @ (every == np.arange(size)),
    )


def tight(rng):
    """Markers so tight that other copies may lie beyond the draws, with any signs in the data."""
    case = Informed.markers(rng, 12, 3, pull=rng.uniform(0.05, 0.7), width=rng.uniform(0.05, 0.3))
    marked = case.prior_mean > 0
    case.centre[marked] *= rng.uniform(-0.3, 1, marked.sum())
    return signs(rng, case)


CASES = {  # with the number of runs
    "30x3": (20, lambda rng: signs(rng, Informed.markers(rng, 30, 3))),
    "200x10": (10, lambda rng: signs(rng, Informed.markers(rng, 200, 10))),
    "200x10-orders": (3, orders),
    "28x4-gibbs": (5, sparse),
    "mixture-5": (10, partial(mixture, size=5, tied=False)),
    "mixture-8-tied": (5, partial(mixture, size=8, tied=True)),
    "tight": (60, tight),
}


def errors(case):
    """Of the top mass, the events and the unlisted mass; and whether the stated error covers."""
    result = azm.reweight(case.fit, *case.roles, model=case.model, progressbar=False)
    found, exact = result["orientations"], np.array(case.exact(result))
    top = abs(found["mass"].values[0] - exact[0])
    events = case.events(result["posterior_reweighted"]).mean(axis=(0, 1)) - case.probabilities
    unlisted = abs(found["unlisted_mass"].item() - (1 - exact.sum()))
    return top, np.abs(events).max(), unlisted, top <= 2 * found["mass_error"].values[0] + 1e-9


def study(name, first_seed):
    if name == "h":
        return fit_h()
    if name == "outvoted":
        return outvoted(np.random.default_rng(first_seed))
    (n_runs, make), runs, seconds = CASES[name], [], []
    for seed in range(first_seed, first_seed + n_runs):
        case, start = make(np.random.default_rng(seed)), time.process_time()
        try:
            runs.append(errors(case))
        except ValueError as error:
            if "cannot be weighed" not in str(error) and "no masses" not in str(error):
                raise
        seconds.append(time.process_time() - start)
    *found, covered = np.transpose(runs)
    cells = [name, n_runs, len(runs), *(f"{each.max():.3f}" for each in found), int(covered.sum())]
    print("|", " | ".join(map(str, cells)), f"| {min(seconds):.1f} to {max(seconds):.1f} |")


def outvoted(rng):
    """Two chains in a minor copy of the sparse model, one in the major, and one far off."""
    case = SparseFactors.simulate(rng, pull=0.25)
    masses = crossing_chains(rng, case)[1]
    starts = np.argsort(-masses)[[1, 1, 0, 50]]
    fit = case.sample(rng, starts).drop_vars("F")
    result = azm.representative(fit, "Lambda", model=case.model(), progressbar=False)
    found, chosen = result["orientations"], result["representative"]
    print(
        f"\nChains in copies of mass {masses[starts].round(3)}, and "
        f"{1 - masses[starts[1:]].sum():.3f} elsewhere. Estimated elsewhere: "
        f"{1 - found['mass'].values[found['share'].values > 0].sum():.3f}. The draw is from chain "
        f"{chosen['source_chain'].item()}, with mass {chosen.attrs['mode_mass']:.3f}."
    )


def fit_h():
    """A NumPyro fit of which only the two chains in the minor orientation are kept."""
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist

    path = Path(os.environ["ARVIZ_MULTIMODAL_REFERENCE"], "fits", "h_informative_loadings.nc")
    fit = xr.load_datatree(path).sel(chain=[1, 2])
    prior = [fit["constant_data"][name].values for name in ("prior_mean", "prior_sd")]

    def model(y):
        loadings = numpyro.sample("Lambda", dist.Normal(*prior))
        psi = numpyro.sample("psi", dist.LogNormal(-0.7, 0.5).expand([8]))
        covariance = loadings @ loadings.T + jnp.diag(psi**2)
        numpyro.sample("y", dist.MultivariateNormal(np.zeros(8), covariance), obs=y)

    result = azm.reweight(
        fit, model=azm.Model.from_numpyro(model, fit["observed_data"]["y"].values)
    )
    shares = [
        (result[g]["Lambda"][..., 0, 0] > 0).mean() for g in ("posterior", "posterior_reweighted")
    ]
    print(
        "\nFit h: the marker is positive in {:.3f} of the draws, and {:.3f} reweighted.".format(
            *shares
        )
    )


if __name__ == "__main__":
    columns = "Case | Runs | Answered | Top mass | Events | Unlisted | Covered | CPU seconds"
    run_study(study, CASES, columns)
