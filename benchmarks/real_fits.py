"""Sample four models with PyMC and NumPyro, and check each role on the draws.

    python benchmarks/real_fits.py [--seed N] [--keep DIR] [NAME ...]

For each fit it prints the largest R-hat before and after alignment, the number of modes, and how
far alignment changed what the likelihood depends on. ``--keep`` saves the fits, and reuses them.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import arviz as az
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc as pm
import xarray as xr

import arviz_multimodal as azm

N_CHAINS, N_DRAWS = 4, 1000
# Zachary (1977), "An information flow model for conflict and fission in small groups". Each
# member, counted from 1, with their friends of a higher number.
KARATE_CLUB = {
    1: [2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 14, 18, 20, 22, 32],
    2: [3, 4, 8, 14, 18, 20, 22, 31],
    3: [4, 8, 9, 10, 14, 28, 29, 33],
    4: [8, 13, 14],
    5: [7, 11],
    6: [7, 11, 17],
    7: [17],
    9: [31, 33, 34],
    **{member: [34] for member in (10, 14, 20, 33)},
    **{member: [33, 34] for member in (15, 16, 19, 21, 23, 30, 31, 32)},
    24: [26, 28, 30, 33, 34],
    25: [26, 28, 32],
    26: [32],
    27: [30, 34],
    28: [34],
    29: [32, 34],
}


@dataclass
class Case:
    sample: Callable  # from a seed to the fit
    model: object
    roles: list
    invariant: Callable  # from draws to what the likelihood depends on


def from_pymc(model, roles, invariant):
    sample = partial(pm.sample, N_DRAWS, chains=N_CHAINS, cores=1, model=model, progressbar=False)
    return Case(lambda seed: sample(random_seed=seed), model, roles, invariant)


def from_numpyro(model, dims, roles, invariant):
    def sample(seed):
        sizes = {"num_warmup": N_DRAWS, "num_samples": N_DRAWS, "num_chains": N_CHAINS}
        nuts = numpyro.infer.NUTS(model, init_strategy=numpyro.infer.init_to_median)
        mcmc = numpyro.infer.MCMC(nuts, **sizes, chain_method="sequential", progress_bar=False)
        mcmc.run(jax.random.key(seed), extra_fields=["potential_energy"])
        return az.from_numpyro(mcmc, dims=dims)

    return Case(sample, azm.Model.from_numpyro(model), roles, invariant)


def karate_club():
    """The distance model of Hoff, Raftery and Handcock (2002)."""
    first, second = np.triu_indices(34, 1)
    tied = [b + 1 in KARATE_CLUB.get(a + 1, ()) for a, b in zip(first, second, strict=True)]
    with pm.Model(coords={"member": range(1, 35), "axis": ["x", "y"]}) as model:
        z = pm.Normal("z", 0, 2, dims=["member", "axis"])
        distance = pm.math.sqrt(((z[first] - z[second]) ** 2).sum(axis=1) + 1e-6)
        pm.Bernoulli("tie", logit_p=pm.Normal("alpha", 0, 3) - distance, observed=tied)

    def distances(draws):
        return ((draws.z - draws.z.rename(member="other")) ** 2).sum("axis") ** 0.5

    return from_pymc(model, [azm.Positions("z", "member", "axis")], distances)


def poisson_factorization():
    rng = np.random.default_rng(0)
    topics = np.kron(np.diag([8, 5, 3]), np.ones(4))
    counts = rng.poisson(rng.gamma(0.5, 2, (20, 3)) @ topics)

    def model():
        W = numpyro.sample("W", dist.Gamma(0.5, 0.5).expand([20, 3]))
        H = numpyro.sample("H", dist.Gamma(0.5, 0.5).expand([3, 12]))
        numpyro.sample("counts", dist.Poisson(W @ H), obs=counts)

    dims = {"W": ["document", "topic"], "H": ["topic", "word"]}
    role = azm.Factorization(["H", "W"], "topic", symmetry="scale")
    return from_numpyro(model, dims, [role], lambda draws: xr.dot(draws.W, draws.H, dim="topic"))


def von_mises_mixture():
    """One component lies on the seam, at ±π."""
    directions = np.random.default_rng(0).vonmises(np.repeat([np.pi, 1.0], [60, 40]), 6)
    with pm.Model(coords={"component": [0, 1]}) as model:
        w = pm.Dirichlet("w", [4, 4], dims="component")
        mu = pm.VonMises("mu", 0, 1e-3, dims="component")
        kappa = pm.Gamma("kappa", 4, 0.5, dims="component")
        pm.Mixture("direction", w, pm.VonMises.dist(mu, kappa), observed=directions)

    def moment(draws):
        return (draws.w * draws.kappa * np.cos(draws.mu - 1)).sum("component")

    return from_pymc(model, [azm.Components("component"), azm.Periodic("mu")], moment)


def factor_analysers():
    rng = np.random.default_rng(0)
    patterns = np.eye(2)[[[0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 0, 1]]] * [1.2, 0.8]
    clusters = zip([-1.5, 1.5], patterns, [120, 80], strict=True)
    x = np.concatenate([m + rng.normal(size=(n, 2)) @ W.T for m, W, n in clusters])
    x += rng.normal(0, 0.4, x.shape)

    def model():
        w = numpyro.sample("w", dist.Dirichlet(np.full(2, 4.0)))
        mu = numpyro.sample("mu", dist.Normal(0, 2).expand([2, 6]))
        W = numpyro.sample("W", dist.Normal().expand([2, 6, 2]))
        noise = numpyro.sample("sigma", dist.HalfNormal()) ** 2 * np.eye(6)
        components = dist.MultivariateNormal(mu, W @ W.mT + noise)
        numpyro.sample("x", dist.MixtureSameFamily(dist.Categorical(w), components), obs=x)

    def covariance(draws):
        products = xr.dot(draws.W, draws.W.rename(item="other"), dim="factor")
        return (draws.w * products).sum("cluster")

    dims = {"w": ["cluster"], "mu": ["cluster", "item"], "W": ["cluster", "item", "factor"]}
    loadings = azm.Loadings("W", "factor", symmetry="rotation", within="cluster")
    return from_numpyro(model, dims, [azm.Components("cluster"), loadings], covariance)


CASES = {
    case.__name__: case
    for case in (karate_club, poisson_factorization, von_mises_mixture, factor_analysers)
}


def fit_of(case, seed, path):
    if path and path.exists():
        return az.from_netcdf(path)
    fit = case.sample(seed)
    if path:
        fit.to_netcdf(path)
    return fit


def row(name, seed, folder):
    case = CASES[name]()
    fit = fit_of(case, seed, folder and folder / f"{name}_{seed}.nc")
    out = azm.summarize(fit, *case.roles, model=case.model, progressbar=False)
    table = azm.diagnose(out)
    before, after = (case.invariant(out[group]) for group in ("posterior", "posterior_aligned"))
    change = float(abs(after - before).max() / abs(before).max())
    r_hats = f"{table['r_hat_raw'].max():.2f} | {table['r_hat'].max():.3f}"
    verdicts = ", ".join(sorted({*table["verdict"]}))
    return f"| {name} | {r_hats} | {out['modes'].sizes['mode']} | {change:.0e} | {verdicts} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seed", type=int, default=0, help="of the samplers")
    parser.add_argument("--keep", type=Path, help="a folder for the fits")
    flags = parser.parse_args()
    warnings.simplefilter("always", azm.MultimodalWarning)
    print("| Fit | R-hat, raw | Aligned | Modes | Change of the invariant | Verdicts |")
    print("|---|---|---|---|---|---|")
    for name in flags.names:
        print(row(name, flags.seed, flags.keep), flush=True)
