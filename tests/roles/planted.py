"""Draws around a known truth, each then moved by a random element of a role's symmetry."""

import numpy as np
import xarray as xr

SHAPE = (2, 60)
SAMPLE = ("chain", "draw")


def dataset(**variables):
    coords = {"chain": range(SHAPE[0]), "draw": range(SHAPE[1])}
    return xr.Dataset({n: ((*SAMPLE, *dims), x) for n, (dims, x) in variables.items()}, coords)


def orders(rng, size, *entries):
    return np.argsort(rng.random((*SHAPE, *entries, size)), axis=-1)


def take(values, order):
    """Permute the axis that follows the sample and entry axes."""
    spread = order.reshape(order.shape + (1,) * (values.ndim - order.ndim))
    return np.take_along_axis(values, spread, order.ndim - 1)


def turns(rng, size, *entries):
    return np.linalg.qr(rng.normal(size=(*SHAPE, *entries, size, size)))[0] * rng.choice(
        [-1, 1], (*SHAPE, *entries, 1, size)
    )


def around(rng, truth, sd):
    return truth + sd * rng.normal(size=(*SHAPE, *np.shape(truth)))


def points(seed=0, size=2, scale=False, noise=0.03):
    """The moved draws, and the true points."""
    truth = np.random.default_rng(0).gamma(2, size=(15, size)) * np.linspace(2, 1, size)
    rng = np.random.default_rng(seed)
    both = around(rng, np.concatenate([truth, truth[:3] + 0.5]), noise) @ turns(rng, size)
    both = both * rng.lognormal(0, scale, (*SHAPE, 1, 1)) + rng.normal(0, 5, (*SHAPE, 1, size))
    z, centre = both[:, :, :15], both[:, :, 15:]
    return dataset(z=(("node", "axis"), z), centre=(("k", "axis"), centre)), truth


def analysers(seed=0, apart=3.0):
    """A mixture of factor analysers as sampled, and before its labels and factors were moved."""
    rng = np.random.default_rng(seed)
    pattern = np.eye(2)[[[0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 0, 1], [0, 0, 1, 1, 0, 1]]]
    loadings = around(rng, pattern * [1.0, 0.6] * np.array([1, 1.6, 2.4])[:, None, None], 0.02)
    scores = around(rng, rng.normal(size=(3, 8, 2)), 0.05)
    mu = around(rng, apart * np.arange(3), 0.1)
    order, turn = orders(rng, 3), turns(rng, 2, 3)

    def named(mu, loadings, scores):
        return dataset(
            mu=(("k",), mu),
            W=(("k", "item", "factor"), loadings),
            F=(("k", "obs", "factor"), scores),
        ).assign_coords(k=list("abc"))

    moved = (take(x, order) for x in (mu, loadings @ turn, scores @ turn))
    return named(*moved), named(mu, loadings, scores)


def angles(seed=0):
    """A von Mises mixture with a component on the seam, and its unwrapped truth."""
    rng = np.random.default_rng(seed)
    mu = around(rng, [0.1, 2.0, 4.5], 0.15)
    return dataset(mu=(("k",), take(mu % (2 * np.pi), orders(rng, 3)))), mu


def implied(size, seed=0):
    """Weights and logits as stored short, and before their labels switched."""
    rng = np.random.default_rng(seed)
    mu, logit = around(rng, 3.0 * np.arange(size), 0.1), around(rng, np.arange(size) ** 2, 0.1)
    weights = rng.dirichlet(40 * 3.0 ** np.arange(size), SHAPE)

    def named(mu, weights, logit):
        relative = logit - logit[..., :1]
        short = {"theta": (("j",), weights[..., :-1]), "b": (("i",), relative[..., 1:])}
        found = dataset(mu=(("k",), mu), zeroed=(("k",), relative), **short)
        return found.squeeze(drop=True)

    order = orders(rng, size)
    return named(*(take(x, order) for x in (mu, weights, logit))), named(mu, weights, logit)
