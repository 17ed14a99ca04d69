"""Small results of every kind, each made once."""

import warnings
from functools import cache

import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.multimodality.informed import Informed, signs
from tests.roles import planted

FACTORS = {"var_name": "W", "factor_dims": "factor", "linked": "F"}
SIGNS = azm.Loadings("Lambda", "factor", symmetry="sign")
ODD = ["<script>alert(1)</script>", "a & b_1 % #", "$b_", "μ$^2$"]


def mixture():
    return azm.summarize(syn.switched(syn.mixture()[0]), syn.components())


def factors(**options):
    draws = syn.turned(syn.factors(), "rotation").drop_vars("Phi")
    return azm.summarize(draws, azm.Loadings(**FACTORS, symmetry="rotation", **options))


def informed():
    """Chains stuck in three sign patterns, none of them the heaviest; and their model."""
    rng = np.random.default_rng(0)
    case = Informed.markers(rng, 6, 2)
    fit = case.fit(rng, signs([1, -1], [-1, -1], [-1, 1]), n_draws=150)
    return fit.assign_coords(factor=["A", "B"]), case


def two_modes(cross):
    """Three quarters of the draws around 0, and the rest around 20."""
    rng = np.random.default_rng(0)
    far = np.arange(800).reshape(4, 200) >= 600
    far = rng.permutation(far.ravel()).reshape(far.shape) if cross else far
    x = rng.normal(size=(4, 200, 2)) + 20 * far[..., None] * [1, 0]
    return xr.Dataset({"x": (("chain", "draw", "j"), x)}, {"j": ["left", "right"]})


def odd_names():
    draws = syn.switched(syn.mixture()[0]).drop_vars("p").assign_coords(k=ODD)
    draws = draws.rename(mu=ODD[2], sigma="<i>σ", k="k&_")
    return azm.summarize(draws, azm.Components("k&_", allocation="z"))


class Reversal(azm.Symmetry):
    def elements(self, size):
        return azm.Transform.permuting(np.array([np.arange(size), np.arange(size)[::-1]]))


class Profile(azm.Role):
    def action(self, draws):
        return azm.Action(Reversal(), "place", {"level": "along"})


class Centred:
    def variables(self, draws):
        return ["height"]

    def comparable(self, context):
        return context.draws[["height"]] - context.draws[["height"]].mean("node")


def switched_profile():
    rng = np.random.default_rng(0)
    level, height = np.arange(4) + 0.1 * rng.normal(size=(2, 2, 200, 4))
    level[1], height[1] = level[1, :, ::-1].copy(), height[1] + 9
    return xr.Dataset(
        {"level": ((*syn.SAMPLE, "place"), level), "height": ((*syn.SAMPLE, "node"), height)}
    )


MAKERS = {
    "mixture": mixture,
    "clusters": lambda: azm.clusters(made("mixture"), syn.components()),
    "partition": lambda: azm.summarize(syn.mixture()[0][["z"]], azm.Allocation("z")),
    "factors": factors,
    "oblique": lambda: factors(rotation="promax"),
    "untested": lambda: azm.summarize(informed()[0], SIGNS),
    "informed": lambda: azm.summarize(informed()[0], SIGNS, model=informed()[1].model),
    "reweighted": lambda: azm.reweight(made("informed"), SIGNS, model=informed()[1].model),
    "plain": lambda: azm.representative(informed()[0], "Lambda"),
    "crossing": lambda: azm.modes(two_modes(cross=True)),
    "stuck": lambda: azm.summarize(two_modes(cross=False)),
    "positions": lambda: azm.summarize(
        planted.points()[0], azm.Positions("z", "node", "axis", linked="centre")
    ),
    "angles": lambda: azm.summarize(planted.angles()[0], azm.Components("k"), azm.Periodic("mu")),
    "shares": lambda: azm.summarize(
        planted.implied(2)[0], azm.Components("k", shares="theta", contrasts=["b", "zeroed"])
    ),
    "analysers": lambda: azm.summarize(
        planted.analysers()[0],
        azm.Components("k"),
        azm.Loadings(**FACTORS, symmetry="rotation", within="k"),
    ),
    "odd": odd_names,
    "own": lambda: azm.summarize(switched_profile(), Profile(), Centred()),
}


@cache
def made(name):
    with warnings.catch_warnings(action="ignore", category=azm.MultimodalWarning):
        return MAKERS[name]()


@pytest.fixture(scope="session")
def results():
    return made
