"""Posteriors and runs whose number of components varies, with a known truth."""

import numpy as np
import xarray as xr

from tests import synthetic as syn

AXIS = ("k", "k_to", "factor", "factor_to")


def thinned_out(draws, dim, presence, seed=0):
    """The draws with each column absent by chance, and which were kept."""
    shape = [draws.sizes[d] for d in (*syn.SAMPLE, dim)]
    kept = xr.DataArray(
        np.random.default_rng(seed).random(shape) < presence, dims=(*syn.SAMPLE, dim)
    )
    for name, variable in draws.items():
        for own in {*variable.dims} & {*AXIS}:
            draws = draws.assign({name: draws[name].where(kept.rename({dim: own}))})
    return draws, kept.values


def planted_runs(rng, n_populations=9, largest=8, n_runs=20, n_minor=3, noise=0.01):
    """Q matrices by K, and for each K the populations' groups in the major and the minor mode.

    The major mode at K merges two groups of the one at K + 1. The minor mode merges another two.
    """
    population = np.repeat(np.arange(n_populations), rng.integers(8, 20, n_populations))
    groups, runs, truth = np.arange(n_populations), {}, {}
    for size in range(n_populations - 1, 1, -1):
        pairs = np.transpose(np.triu_indices(size + 1, 1))
        merged = [np.where(groups == b, a, groups) for a, b in rng.permutation(pairs)[:2]]
        modes = [np.unique(mode, return_inverse=True)[1] for mode in merged]
        groups = modes[0]
        if size <= largest:
            minor = rng.permutation(n_runs) < n_minor
            tables = [np.eye(size)[modes[int(which)][population]] for which in minor]
            tables = [q + np.abs(rng.normal(0, noise, q.shape)) for q in tables]
            runs[size] = [(q / q.sum(1, keepdims=True))[:, rng.permutation(size)] for q in tables]
            truth[size] = minor
    return dict(sorted(runs.items())), dict(sorted(truth.items()))


def colours_carry_on(smaller, larger):
    """Whether from K to K + 1 every colour stays, and items change only to the new one."""
    before, after = (np.nan_to_num(q).argmax(axis=1) for q in (smaller, larger))
    return {*before} < {*after} and len({*after[before != after]}) == 1
