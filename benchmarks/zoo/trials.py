"""What the cases of the blind trials share.

Most have a function `standard`, which takes a dict of draws and puts each draw in the labelling of
the simulated values. The right answer is the mean of the draws in that form.
"""

from functools import partial

import numpy as np
from case import Case, aligned, close, expect, flat, match, means, one_mode
from scipy import special

import arviz_multimodal as azm

# In posterior standard deviations: four Monte Carlo errors at an effective sample size of 180.
TOLERANCE = 0.3
# In posterior standard deviations. Under a continuous symmetry, sound alignments differ a little.
CONTINUOUS_TOLERANCE = 0.5
# A gap in log density that no difference in width between these models' modes can make up.
STUCK = 15


def without_column(name):
    """A check that the default table does not show what has no place in it."""

    def check(run):
        heads = azm.table(run.out).columns.get_level_values(0)
        expect(name not in heads, f"the default table has a column {name}")

    return check


def sample_pymc(model, seed, draws=500):
    import pymc as pm

    with model():
        return pm.sample(draws, tune=500, chains=4, cores=1, random_seed=seed, progressbar=False)


def sample_numpyro(program, seed, draws=500, **labels):
    import arviz as az
    import jax
    import numpyro

    function, *data = program()
    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(function),
        num_warmup=500,
        num_samples=draws,
        num_chains=4,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.run(jax.random.PRNGKey(seed), *data)
    return az.from_numpyro(mcmc, **labels)


def pymc_case(name, model, reference, *checks, **settings):
    sample = partial(sample_pymc, model, **settings)
    return Case(name, name, model, reference, checks, sample=sample)


def numpyro_case(name, program, reference, *checks, **settings):
    """`program` returns the model's function and then its arguments."""
    sample = partial(sample_numpyro, program, **settings)
    return Case(
        name, name, lambda: azm.Model.from_numpyro(*program()), reference, checks, sample=sample
    )


def draws_of(group, names):
    return {name: flat(group, name) for name in names}


def permuted(values, orders, *axes):
    """Each draw with its own order along these axes, where axis 0 counts the draws."""
    for axis in axes:
        shape = [len(orders)] + [-1 if a == axis else 1 for a in range(1, values.ndim)]
        values = np.take_along_axis(values, orders.reshape(shape), axis)
    return values


def orders_to(simulated, draws):
    return np.array([match(draw, simulated)[0] for draw in draws])


def mean_and_sd(draws):
    return {name: x.mean(0) for name, x in draws.items()} | {
        f"{name}_sd": x.std(0) for name, x in draws.items()
    }


def standard_reference(standard, names):
    return lambda fit: mean_and_sd(standard(draws_of(fit["posterior"], names)))


def close_in_sd(what, found, truth, tolerance=TOLERANCE):
    for name, value in found.items():
        error = (value - truth[name]) / np.maximum(truth[f"{name}_sd"], 1e-3)
        close(f"{what} of {name}, in sd", error, 0, tolerance)


def tables_right(standard, names, tolerance=TOLERANCE):
    """A check that the means of all these variables are right under one labelling."""

    def mean(out, name):
        if out["posterior"][name].ndim > 4:
            return flat(aligned(out, name), name).mean(0)
        return means(out, name)

    def check(run):
        found = standard({name: mean(run.out, name)[None] for name in names})
        close_in_sd("means", {name: x[0] for name, x in found.items()}, run.truth, tolerance)

    return check


def moved_together(standard, names):
    """A check that each aligned draw is a copy of its raw draw, in all these variables at once."""

    def check(run):
        found = standard(draws_of(aligned(run.out, *names), names))
        for name, raw in standard(draws_of(run.fit["posterior"], names)).items():
            close(f"aligned {name} as a copy of the raw draw", found[name], raw, 1e-3)

    return check


def symmetric(standard, names, tolerance=TOLERANCE):
    """The right answer and the checks for one mode under an exact symmetry."""
    return (
        standard_reference(standard, names),
        one_mode,
        tables_right(standard, names, tolerance),
        moved_together(standard, names),
    )


def heaviest_mass(run):
    """A check of the heaviest labelling's mass, whether it is called an orientation or a mode."""
    group = "orientations" if "orientations" in run.out.children else "modes"
    close(
        "the heaviest labelling's mass", run.out[group]["mass"].values[0], run.truth["mass"], 0.04
    )


def rotations_to(simulated, draws):
    """The orthogonal Procrustes transform of each draw."""
    left, _, right = np.linalg.svd(draws.swapaxes(1, 2) @ simulated)
    return left @ right


def nothing_moved(run):
    if "posterior_aligned" in run.out.children:
        for name, raw in run.fit["posterior"].data_vars.items():
            expect(name in run.out["posterior_aligned"], f"{name} is not among the aligned draws")
            close(f"aligned {name}", run.out["posterior_aligned"][name], raw.values, 1e-5)


def unimodal(*names):
    """The tables are of the same draws as the right answer, so only rounding may part them."""
    return standard_reference(dict, names), one_mode, nothing_moved, tables_right(dict, names, 0.05)


def standard_means_right(standard, found, truth):
    found = standard({name: x[None] for name, x in found.items()})
    close_in_sd("means", {name: x[0] for name, x in found.items()}, truth)


def sorted_by(key, *others):
    """The standard form in which `key` rises, and the others follow it along their first dim."""

    def standard(x):
        orders = x[key].argsort(1)
        return x | {name: permuted(x[name], orders, 1) for name in (key, *others)}

    return standard


def without_stuck_chains(draws, log_density):
    """The good chains' moments, and each chain's `gap` in mean log density to the best."""
    by_chain = log_density.reshape(4, -1).mean(1)
    gap = by_chain.max() - by_chain
    good = np.repeat(gap <= STUCK, len(log_density) // 4)
    return mean_and_sd({name: x[good] for name, x in draws.items()}) | {"gap": gap}


def stuck_chains_have_no_mass(run):
    labels, mass = run.out["modes"]["label"].values, run.out["modes"]["mass"].values
    stuck = run.truth["gap"] > STUCK
    good, bad = (np.unique(part[part >= 0]) for part in (labels[~stuck], labels[stuck]))
    expect(len(good) == 1, f"the good chains are in {len(good)} modes, not 1")
    expect(good[0] not in bad, "a stuck chain shares the good chains' mode")
    close("the good chains' mass", mass[good[0]], 1, 1e-3)


def grid_draws(log_density, **axes):
    rng, p = np.random.default_rng(0), special.softmax(log_density)
    cells = np.unravel_index(rng.choice(p.size, 200_000, p=p.ravel()), p.shape)
    return {name: axis[cell] for (name, axis), cell in zip(axes.items(), cells, strict=True)}


def heavier_of_two(draws, in_first):
    """The heavier mode's moments, and the masses of the first and the second."""
    mass = in_first.mean()
    heavier = in_first == (mass > 0.5)
    return mean_and_sd({name: x[heavier] for name, x in draws.items()}) | {"mass": [mass, 1 - mass]}


def two_masses(name, tolerance=0.04):
    """A check of the masses of two modes, of which the first has the lower values of `name`."""

    def check(run):
        labels, values = flat(run.out["modes"], "label"), flat(run.fit["posterior"], name)
        mass = run.out["modes"]["mass"].values
        expect(len(mass) == 2, f"{len(mass)} modes, not 2")
        order = np.argsort([np.median(values[labels == mode]) for mode in range(2)])
        close(f"the masses at low and high {name}", mass[order], run.truth["mass"], tolerance)

    return check


def standard_means(standard, found, truth):
    found = standard({name: np.asarray(x)[None] for name, x in found.items()})
    close_in_sd("means", {name: x[0] for name, x in found.items()}, truth)


def by_invariant(invariant, standard, names, others):
    """The right answer and checks where sound alignments differ, but not in this invariant.

    Built from the tables' means, it must lie between its posterior mean and what the means of
    the standard draws give. The variables in `others` take no part in the symmetry.
    """

    def reference(fit):
        x = draws_of(fit["posterior"], names)
        of_means = invariant({name: v.mean(0)[None] for name, v in standard(x).items()})[0]
        rest = draws_of(fit["posterior"], others)
        return mean_and_sd(rest | {"invariant": invariant(x)}) | {"of_means": of_means}

    def tables(run):
        found = invariant({name: means(run.out, name)[None] for name in names})[0]
        ends = np.sort([run.truth["invariant"], run.truth["of_means"]], axis=0)
        error = (found - np.clip(found, *ends)) / run.truth["invariant_sd"]
        close(f"what the means of {names} imply, in sd", error, 0, CONTINUOUS_TOLERANCE)
        close_in_sd("means", {name: means(run.out, name) for name in others}, run.truth)

    def together(run):
        raw = invariant(draws_of(run.fit["posterior"], names))
        found = invariant(draws_of(aligned(run.out, *names), names))
        close(f"what each aligned draw of {names} implies", found, raw, 1e-3)

    return reference, one_mode, tables, together
