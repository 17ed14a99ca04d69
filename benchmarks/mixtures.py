"""Unknown numbers of components, runs at several K, weighted draws and hidden states.

Usage, from the project's root: ``python -m benchmarks.mixtures STUDY [FIRST_SEED]``. The studies
are ``samplers``, ``runs``, ``nested`` (with dynesty), ``clusters`` and ``states`` (with hmmlearn).
"""

import sys
import time
import warnings

import numpy as np
import scipy.stats
import xarray as xr

import arviz_multimodal as azm
from benchmarks.mixture_samplers import SAMPLERS, sample
from tests.mixtures.ragged import colours_carry_on, planted_runs

SAMPLE = ("chain", "draw")
ROLE = azm.Components("k", allocation="z")


def samplers(first_seed):
    """Do three samplers agree on each cluster's mean, in posterior standard deviations?"""
    for seed in range(first_seed, first_seed + 6):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(25, 120, rng.integers(2, 6))
        truth = np.repeat(np.arange(len(sizes)), sizes)
        y = rng.normal(8 * truth, rng.uniform(0.6, 1.3, len(sizes))[truth])
        means, sds, intact, aligned = [], [], [], []
        for step in SAMPLERS.values():
            out = azm.relabel(
                azm.clusters(sample(step, y, rng), ROLE, base=0), "k", allocation="z", base=0
            )
            estimate = out["partition"]["z"].values
            own = [np.bincount(estimate[truth == k]).argmax() for k in range(len(sizes))]
            mu = out["posterior_clusters"]["mu"][..., own]
            means.append(mu.mean(SAMPLE).values)
            sds.append(mu.std(SAMPLE).values)
            intact += out["partition"]["z_intact"].values[own].tolist()
            slots = out["partition"]["z_component"].values[own]
            aligned.append(out["posterior_aligned"]["mu"][..., slots].mean(SAMPLE).values)
        gaps = [(np.ptp(each, axis=0) / np.min(sds, axis=0)).max() for each in (means, aligned)]
        print(
            f"seed {seed}, {len(sizes)} clusters: means differ by at most {gaps[0]:.2f} sd "
            f"({gaps[1]:.2f} in posterior_aligned); "
            f"intact in {min(intact):.0%} to {max(intact):.0%}"
        )


def runs(first_seed):
    """Are 17 major and 3 minor runs told apart at each K from 2 to 8, and do colours carry on?"""
    role, seeds = azm.Components("k"), range(first_seed, first_seed + 5)
    for noise in (1e-4, 0.01, 0.03):
        alone = together = carried = error = 0
        for seed in seeds:
            tables, minor = planted_runs(np.random.default_rng(seed), noise=noise)
            out = azm.modes(azm.concat_runs([q for own in tables.values() for q in own], "k"), role)
            labels = out["modes"]["label"].values.reshape(7, 20)
            majors = []
            for size, label in zip(tables, labels, strict=True):
                own = azm.modes(azm.concat_runs(tables[size], "k"), role)["modes"]["label"]
                alone += np.array_equal(own.values.ravel(), minor[size])
                major = label[~minor[size]][0]
                shared = np.isin(labels, label).sum() > 20
                together += (
                    len({*label}) == 2 and not shared and ((label != major) == minor[size]).all()
                )
                majors.append(mean_of_mode(out, major))
                for rows in (minor[size], ~minor[size]):
                    found, own = mean_of_mode(out, label[rows][0]), np.array(tables[size])[rows]
                    # The mean of each individual's largest share needs no matching.
                    error = max(error, np.abs(np.nanmax(found, 1) - own.max(2).mean(0)).max())
            carried += sum(map(colours_carry_on, majors, majors[1:]))
        print(
            f"noise {noise}: exact modes in {alone} of {7 * len(seeds)} with one K at a time, and "
            f"{together} with all at once; colours carry on in {carried} of {6 * len(seeds)}; "
            f"a mode's mean is off by at most {error:.0e}"
        )


def mean_of_mode(result, mode):
    return azm.select_mode(result, mode)["posterior_aligned"]["x"].mean(SAMPLE).values


def nested(first_seed):
    """dynesty on two normal modes of mass 0.8 and 0.2, of which the lighter is the narrower."""
    import dynesty

    def log_likelihood(x):
        heavy = np.log(0.8 / 0.6**2) - ((x - 3) ** 2).sum() / (2 * 0.6**2)
        return np.logaddexp(heavy, np.log(0.2 / 0.2**2) - ((x + 3) ** 2).sum() / (2 * 0.2**2))

    for seed in range(first_seed, first_seed + 6):
        rng = np.random.default_rng(seed)
        sampler = dynesty.NestedSampler(log_likelihood, lambda u: 12 * u - 6, 2, 2000, rstate=rng)
        sampler.run_nested(print_progress=False)
        x, log_weights = sampler.results.samples, sampler.results.logwt
        found = azm.modes(azm.resample({"x": x[None]}, log_weights=log_weights), "x")["modes"]
        heavy, mass = x[:, 0] > 0, found["mass"].values
        print(
            f"seed {seed}: masses {mass.round(3)} ± {found['mass_error'].values[0]:.3f}; the run's "
            f"weighted share is {np.average(heavy, weights=np.exp(log_weights)):.3f}, "
            f"and its plain share {heavy.mean():.3f}"
        )


def clusters(first_seed):
    """CPU seconds for 4,000 draws of 10,000 items in 10 clusters, among 20 components."""
    rng = np.random.default_rng(first_seed)
    truth, z = rng.integers(10, size=10_000), np.empty((4000, 10_000), np.int64)
    order = np.argsort(rng.random((4000, 20)), axis=1)
    for labels, places in zip(z, order, strict=True):
        split = (truth == rng.integers(30)) & (rng.random(truth.size) < 0.4)
        strays = np.where(rng.random(truth.size) < 0.05, (truth + 1) % 10, truth)
        labels[:] = places[np.where(split, 10, strays)]
    variables = {"mu": ("k", rng.normal(size=(4000, 20))), "z": ("obs", z)}
    fit = xr.Dataset({n: ((*SAMPLE, d), v.reshape(4, 1000, -1)) for n, (d, v) in variables.items()})
    azm.clusters(fit.isel(draw=slice(50), obs=slice(500)), ROLE)  # compiles
    seconds, out = timed(lambda: azm.clusters(fit, ROLE))
    again = timed(lambda: azm.clusters(out, ROLE))[0]
    print(f"{seconds:.2f} s with the partition's search, {again:.2f} s without")


def states(first_seed):
    """CPU seconds for 400 draws, against hmmlearn's predict_proba on each: default, scaling."""
    from hmmlearn.hmm import GaussianHMM

    def by_hmmlearn(implementation):
        model = GaussianHMM(size, implementation=implementation)
        found = np.empty((400, length, size))
        for s in range(400):
            model.startprob_, model.transmat_ = start[s], moves[s]
            model.means_, model.covars_ = mu[s, :, None], sigma[s, :, None] ** 2
            found[s] = model.predict_proba(y[:, None])
        return found

    def ours():
        arrays = {"mu": mu, "sigma": sigma, "P": moves, "start": start}
        dims = ["P_dim_0", "P_dim_1", "mu_dim_0", "sigma_dim_0", "start_dim_0"]
        fit = {name: values[None] for name, values in arrays.items()}
        named = {"transition": "P", "initial": "start", "loc": "mu", "scale": "sigma"}
        return azm.state_probabilities(fit, scipy.stats.norm, dims, observed=y, **named)

    rng = np.random.default_rng(first_seed)
    for length, size, banded in [
        (200, 2, 0),
        (1000, 3, 0),
        (10_000, 2, 0),
        (10_000, 3, 0),
        (1000, 10, 0),
        (1000, 3, 1),
    ]:
        y = rng.normal(2 * np.sort(rng.integers(size, size=length)))
        mu, sigma = (
            rng.normal(2 * np.arange(size), 0.1, (400, size)),
            rng.uniform(1, 2, (400, size)),
        )
        moves, start = rng.dirichlet(np.ones(size), (400, size)), rng.dirichlet(np.ones(size), 400)
        moves = np.triu(moves) if banded else moves
        moves /= moves.sum(axis=2, keepdims=True)
        seconds, found = quickest(ours)
        theirs, wanted = quickest(lambda: by_hmmlearn("log"))
        scaling = quickest(lambda: by_hmmlearn("scaling"))[0]
        print(
            f"{length} steps, {size} states{', left to right' * banded}: {seconds:.3f} s, "
            f"{theirs / seconds:.1f}× and {scaling / seconds:.1f}× quicker; "
            f"largest difference {np.abs(found.values[0] - wanted).max():.0e}"
        )


def quickest(job):
    return min((timed(job) for _ in range(3)), key=lambda each: each[0])


def timed(job):
    """CPU time, summed over threads, so that neither more cores nor other programs change it."""
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


if __name__ == "__main__":
    warnings.simplefilter("ignore", azm.MultimodalWarning)
    studies = {study.__name__: study for study in (samplers, runs, nested, clusters, states)}
    studies[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 100)
