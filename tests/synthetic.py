"""Posteriors with a known truth, and ways to scramble and measure them."""

import arviz as az
import numpy as np
import scipy.stats
import xarray as xr

import arviz_multimodal as azm

SAMPLE = ("chain", "draw")
NORMAL = {"dims": "k", "weights": "w", "loc": "mu", "scale": "sigma"}


def group(result, name):
    found = result[name]
    return found.to_dataset() if isinstance(found, xr.DataTree) else found


def groups(result):
    return set(result.children if isinstance(result, xr.DataTree) else result.groups())


def container(**datasets):
    """The installed ArviZ's own container."""
    if az.__version__.startswith("0."):
        return az.InferenceData(**datasets)
    return xr.DataTree.from_dict(datasets)


def aligned(result):
    return group(result, "posterior_aligned")


def worst_rhat(draws):
    continuous = draws[[name for name in draws if draws[name].dtype.kind == "f"]]
    return max(float(values.max()) for values in az.rhat(continuous).data_vars.values())


def mixture(seed=0, size=4, draws=40, items=48, chains=2):
    """Separated, unswitched draws in the standard order, and their observations."""
    rng, shape = np.random.default_rng(seed), (chains, draws)
    truth = np.arange(items) % size
    y = xr.DataArray(8 * truth + rng.normal(size=items), dims="obs", name="y")
    strays = rng.random((*shape, items)) < 0.03
    transitions = rng.dirichlet(np.ones(size), size)
    variables = {
        "mu": (("k",), 8 * np.arange(size) + 0.3 * rng.normal(size=(*shape, size))),
        "sigma": (("k",), rng.lognormal(0, 0.1, (*shape, size))),
        "w": (("k",), rng.dirichlet(60 * np.arange(1, size + 1), shape)),
        "p": (("k", "k_to"), transitions + 0.01 * rng.normal(size=(*shape, size, size))),
        "z": (("obs",), np.where(strays, abs(truth - 1) % size, truth)),
        "alpha": ((), rng.normal(size=shape)),
    }
    coords = {"chain": range(chains), "draw": range(draws), "k": [f"c{k}" for k in range(size)]}
    data = {name: ((*SAMPLE, *dims), values) for name, (dims, values) in variables.items()}
    return xr.Dataset(data, coords), y


def switched(draws, seed=1, by_chain=False):
    """The same mixture with its labels permuted, one draw at a time in plain Python."""
    rng, result = np.random.default_rng(seed), draws.copy(deep=True)
    for chain in range(draws.sizes["chain"]):
        order = rng.permutation(draws.sizes["k"])
        for draw in range(draws.sizes["draw"]):
            order = order if by_chain else rng.permutation(order)
            for name, variable in result.items():
                values = variable.values[chain, draw]
                for axis, dim in enumerate(variable.dims[2:]):
                    values = values.take(order, axis) if dim in ("k", "k_to") else values
                variable.values[chain, draw] = np.argsort(order)[values] if name == "z" else values
    return result


def probabilities(draws, y):
    return azm.membership(draws, scipy.stats.norm, observed=y, **NORMAL)


def factors(seed=0, size=3, draws=40, items=12, chains=2):
    """Draws around a simple structure, in the standard order and with the standard signs."""
    rng, shape = np.random.default_rng(seed), (chains, draws)
    pattern = np.eye(size)[np.arange(items) % size] * np.linspace(1.5, 0.8, size)
    root = rng.normal(size=(size, size))
    means = {
        "W": (("item", "factor"), pattern * rng.uniform(0.95, 1.05, (items, 1))),
        "F": (("factor", "person"), rng.normal(size=(size, 20))),
        "Phi": (("factor", "factor_to"), root @ root.T),
        "psi": (("item",), np.ones(items)),
    }
    data = {
        name: ((*SAMPLE, *dims), mean + 0.03 * rng.normal(size=(*shape, *mean.shape)))
        for name, (dims, mean) in means.items()
    }
    coords = {"chain": range(chains), "draw": range(draws), "item": [f"x{i}" for i in range(items)]}
    return xr.Dataset(data, coords | {"factor": [f"f{k}" for k in range(size)]})


def turned(draws, symmetry, seed=1):
    """The same factor model with a random element of the symmetry applied to each draw."""
    rng, result, size = np.random.default_rng(seed), draws.copy(deep=True), draws.sizes["factor"]
    for at in np.ndindex(draws.sizes["chain"], draws.sizes["draw"]):
        turn = np.diag(rng.choice([-1.0, 1.0], size))
        if symmetry == "signed_permutation":
            turn = turn[:, rng.permutation(size)]
        if symmetry == "rotation":
            turn = turn @ np.linalg.qr(rng.normal(size=(size, size)))[0]
        result["W"].values[at] = draws["W"].values[at] @ turn
        result["F"].values[at] = turn.T @ draws["F"].values[at]
        result["Phi"].values[at] = turn.T @ draws["Phi"].values[at] @ turn
        if "tau" in draws:
            result["tau"].values[at] = draws["tau"].values[at] @ np.abs(turn)
    return result


def components(**changes):
    return azm.Components(**{"dims": ["k", "k_to"], "allocation": "z"} | changes)


def relabel(draws, **options):
    return azm.relabel(draws, **{"dims": ["k", "k_to"], "allocation": "z"} | options)


def align(draws, symmetry="rotation", **options):
    role = {"factor_dims": ["factor", "factor_to"], "linked": ["F", "Phi"]}
    return azm.align_loadings(draws, "W", symmetry=symmetry, **role | options)
