"""PyMC models for `benchmarks.exploring`. Each holds its data in pm.Data, so it compiles once.

A multimodal family's ``draw`` sets new data and returns a rough centre for each of its modes,
known from how the data were made. ``region`` says which of those each point belongs to.
"""

from itertools import combinations, product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special


def half_normal(u):
    return special.ndtri((1 + u) / 2)


class Family:
    """``from_cube`` maps ``n_cube`` uniform numbers to the prior, for nested sampling."""

    def exact(self):
        """The regions' masses from a grid; or None, to have them by importance sampling."""


class Periodic(Family):
    """A sinusoid seen at nearly regular times, so that its frequency has three aliases."""

    n_cube = 4

    def __init__(self):
        with pm.Model() as self.model:
            t, y = pm.Data("t", np.zeros(30)), pm.Data("values", np.zeros(30))
            angle = 2 * np.pi * pm.Uniform("f", 0.01, 1.5) * t
            mean = pm.Normal("a") * pt.sin(angle) + pm.Normal("b") * pt.cos(angle)
            pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)

    def draw(self, rng):
        f, self.t = rng.uniform(0.15, 0.35), np.arange(30) + rng.normal(0, 0.02, 30)
        self.y = 1.2 * np.sin(2 * np.pi * f * self.t) + rng.normal(0, 0.5, 30)
        pm.set_data({"t": self.t, "values": self.y}, self.model)
        self.aliases = np.array([f, 1 - f, 1 + f])
        return [
            {"f": f, "a": a, "b": 0.0, "sigma": 0.5}
            for f, a in zip(self.aliases, [1.2, -1.2, 1.2], strict=True)
        ]

    def region(self, point):
        return np.abs(point["f"][:, None] - self.aliases).argmin(axis=1)

    def exact(self):
        """Over the frequency and the noise. The two coefficients integrate in closed form."""
        f, sigma = np.linspace(0.01, 1.5, 3000), np.linspace(0.15, 2.5, 100)
        waves = np.stack([wave(2 * np.pi * f[:, None] * self.t) for wave in (np.sin, np.cos)], 1)
        values, axes = np.linalg.eigh(waves @ waves.mT)
        along, spread = np.einsum("fij,fi->fj", axes, waves @ self.y), sigma[:, None] ** 2
        totals = values[:, None] + spread
        squares = (self.y @ self.y - (along[:, None] ** 2 / totals).sum(-1)) / sigma**2
        log_volume = 28 * np.log(sigma**2) + np.log(totals).sum(-1)
        density = special.softmax(-(sigma**2 + log_volume + squares) / 2).sum(1)
        return np.bincount(self.region({"f": f}), density)

    def from_cube(self, u):
        a, b = special.ndtri(u[1:3])
        return {"f": 0.01 + 1.49 * u[0], "a": a, "b": b, "sigma": half_normal(u[3])}


class GaussianProcess(Family):
    """A trend with a ripple: a long length scale and much noise, or a short one and little."""

    n_cube, x = 3, np.linspace(0, 10, 30)
    squares = (x[:, None] - x) ** 2

    def __init__(self):
        with pm.Model() as self.model:
            length, scale = pm.LogNormal("length", 0.5, 1), pm.LogNormal("scale", 0, 1)
            cov = scale**2 * pt.exp(-self.squares / (2 * length**2))
            cov += pm.LogNormal("noise", -1.5, 1) ** 2 * np.eye(30)
            pm.MvNormal("y", np.zeros(30), cov, observed=pm.Data("values", np.zeros(30)))

    def draw(self, rng):
        trend, ripple = (np.sin(rate * self.x + rng.uniform(0, 7)) for rate in (0.5, 4))
        self.y = 1.5 * trend + 0.4 * ripple + rng.normal(0, 0.09, 30)
        pm.set_data({"values": self.y}, self.model)
        return [
            {"length": 0.6, "scale": 1.0, "noise": 0.09},
            {"length": 3.0, "scale": 1.5, "noise": 0.3},
        ]

    def region(self, point):
        return (point["length"] > 1.1).astype(int)

    def exact(self):
        z = np.linspace(-4.5, 4.5, 120)
        length, scale, noise = np.exp([0.5 + z, z, z - 1.5])
        density = []
        for each in length:
            values, axes = np.linalg.eigh(np.exp(-self.squares / (2 * each**2)))
            totals = scale[:, None, None] ** 2 * values.clip(0) + noise[:, None] ** 2
            terms = (np.log(totals) + (self.y @ axes) ** 2 / totals).sum(-1)
            density.append(special.logsumexp(-(terms + z**2 + z[:, None] ** 2) / 2))
        return np.bincount(self.region({"length": length}), special.softmax(density - z**2 / 2))

    def from_cube(self, u):
        values = np.exp(special.ndtri(u) + np.array([0.5, 0, -1.5]))
        return dict(zip(["length", "scale", "noise"], values, strict=True))


class Mixture(Family):
    """Three components for four clusters in five dimensions: any two may share one."""

    n_cube, centres, pairs = 21, 6 * np.eye(4, 5), tuple(combinations(range(4), 2))

    def __init__(self):
        with pm.Model(coords={"k": range(3), "axis": range(5)}) as self.model:
            w = pm.Dirichlet("w", np.ones(3), dims="k")
            mu = pm.Normal("mu", 0, 5, dims=("k", "axis"))
            sigma = pm.LogNormal("sigma", 0, 0.5, dims="k")

            def logp(y, w, mu, sigma):
                squares = ((y[:, None] - mu) ** 2).sum(-1) / sigma**2
                return pt.logsumexp(pt.log(w) - 5 * pt.log(sigma) - squares / 2, axis=-1)

            y = pm.Data("values", np.zeros((48, 5)))
            signature = "(k),(k,d),(k)->(d)"
            pm.CustomDist("y", w, mu, sigma, logp=logp, signature=signature, observed=y)

    def draw(self, rng):
        noise = rng.normal(size=(4, 12, 5))
        noise = (noise - noise.mean(1, keepdims=True)) / noise.std(1, keepdims=True)
        y = (self.centres + rng.normal(0, 0.15, (4, 5)))[:, None] + noise
        pm.set_data({"values": y.reshape(-1, 5)}, self.model)
        return [
            {
                "w": np.array([0.5, 0.25, 0.25]),
                "mu": np.vstack([self.centres[[*pair]].mean(0), np.delete(self.centres, pair, 0)]),
                "sigma": np.array([2.0, 1, 1]),
            }
            for pair in self.pairs
        ]

    def region(self, point):
        widest = point["mu"][np.arange(len(point["mu"])), point["sigma"].argmax(axis=1)]
        middles = self.centres[np.array(self.pairs)].mean(axis=1)
        return np.linalg.norm(widest[:, None] - middles, axis=-1).argmin(axis=1)

    def from_cube(self, u):
        w, z = np.log(u[:3]), special.ndtri(u[3:])
        return {"w": w / w.sum(), "mu": 5 * z[3:].reshape(3, 5), "sigma": np.exp(z[:3] / 2)}


class Markers(Family):
    """Two factors, each with a tight prior on one item. A chain can have the rest reversed."""

    n_cube, pattern = 24, np.eye(2).repeat(4, axis=0)
    is_marker = (np.arange(8) % 4 == 0)[:, None]
    mean, sd = 0.8 * pattern * is_marker, np.where(is_marker, 0.05, 1)

    def __init__(self):
        with pm.Model(coords={"item": range(8), "factor": range(2)}) as self.model:
            loadings = pm.Normal("W", self.mean, self.sd, dims=("item", "factor"))
            cov = loadings @ loadings.T + pt.diag(pm.LogNormal("psi", -1, 0.5, dims="item"))
            pm.MvNormal("y", np.zeros(8), cov, observed=pm.Data("values", np.zeros((100, 8))))

    def draw(self, rng):
        loadings = self.pattern * rng.uniform(0.6, 0.9, (8, 1))
        y = rng.normal(size=(100, 2)) @ loadings.T + rng.normal(0, 0.55, (100, 8))
        pm.set_data({"values": y}, self.model)
        return [
            {"W": np.where(self.is_marker, self.mean, loadings * signs), "psi": np.full(8, 0.3)}
            for signs in ([1, 1], [-1, 1])
        ]

    def region(self, point):
        return ((point["W"] * self.pattern).sum(axis=1) < 0).any(axis=1).astype(int)

    def from_cube(self, u):
        z = special.ndtri(u)
        return {"W": self.mean + self.sd * z[8:].reshape(8, 2), "psi": np.exp(z[:8] / 2 - 1)}


class Sensors(Family):
    """Ten sensors placed by distances. Two hear only two others, so each has a mirror image."""

    n_cube, anchors = 20, np.array([[-1.2, -1], [1.2, -1], [0, 1.3]])
    links = np.array(
        [(sensor, anchor) for sensor in range(8) for anchor in (10, 11, 12)]
        + [(sensor, sensor + 1) for sensor in range(7)]
        + [(8, 0), (8, 3), (9, 4), (9, 7)]
    )

    def __init__(self):
        with pm.Model(coords={"sensor": range(10), "axis": range(2)}) as self.model:
            every = pt.concatenate([pm.Normal("x", dims=("sensor", "axis")), self.anchors])
            distance = pt.sqrt(((every[self.links[:, 0]] - every[self.links[:, 1]]) ** 2).sum(1))
            pm.Normal("y", distance, 0.03, observed=pm.Data("values", np.zeros(len(self.links))))

    def draw(self, rng):
        angles = np.arange(8) * np.pi / 4 + rng.normal(0, 0.1, 8)
        x = 0.7 * np.column_stack([np.cos(angles), np.sin(angles)])
        middles = (x[[0, 4]] + x[[3, 7]]) / 2
        across = (x[[0, 4]] - x[[3, 7]]) @ [[0, 1], [-1, 0]] * rng.uniform(0.4, 0.7, (2, 1))
        self.places = np.array(
            [np.vstack([x, middles + across * np.c_[[*s]]]) for s in product([1, -1], repeat=2)]
        )
        every = np.vstack([self.places[0], self.anchors])
        distance = np.linalg.norm(every[self.links[:, 0]] - every[self.links[:, 1]], axis=1)
        pm.set_data({"values": rng.normal(distance, 0.03)}, self.model)
        return [{"x": place} for place in self.places]

    def region(self, point):
        return ((point["x"][:, None] - self.places) ** 2).sum(axis=(2, 3)).argmin(axis=1)

    def from_cube(self, u):
        return {"x": special.ndtri(u).reshape(10, 2)}


FAMILIES = {
    "periodic": Periodic,
    "gaussian_process": GaussianProcess,
    "mixture": Mixture,
    "markers": Markers,
    "sensors": Sensors,
}


# Models with one mode, up to any symmetry. Each returns a function that simulates its data.


def schools(centred):
    errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    theta = pm.Normal("theta", mu, tau, shape=8) if centred else mu + tau * pm.Normal("z", shape=8)
    pm.Normal("y", theta, errors, observed=pm.Data("values", np.zeros(8)))
    return lambda rng: rng.normal(rng.normal(5, 4, 8), errors)


def funnel():
    """Neal's, with a little data."""
    x = pm.Normal("x", 0, pt.exp(pm.Normal("v", 0, 3) / 2), shape=5)
    pm.Normal("y", x, 5, observed=pm.Data("values", np.zeros(5)))
    return lambda rng: rng.normal(0, 5, 5)


def lasso():
    """A prior with a kink, where no gradient vanishes."""
    design = np.random.default_rng(0).normal(size=(40, 6))
    mean = design @ pm.Laplace("beta", 0, 0.3, shape=6)
    pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=pm.Data("values", np.zeros(40)))
    return lambda rng: rng.normal(design[:, 0], 1)


def two_clusters():
    """One mode in two labellings."""
    w, mu = pm.Dirichlet("w", np.full(2, 3.0), dims="k"), pm.Normal("mu", 0, 3, dims="k")
    sigma = pm.LogNormal("sigma", 0, 0.3, dims="k")
    pm.NormalMixture("y", w, mu, sigma=sigma, observed=pm.Data("values", np.zeros(60)))
    return lambda rng: rng.normal(np.repeat([-3.0, 3], [35, 25]), 1)


UNIMODAL = {
    "centred_schools": lambda: schools(True),
    "funnel": funnel,
    "noncentred_schools": lambda: schools(False),
    "lasso": lasso,
    "two_clusters": two_clusters,
}
