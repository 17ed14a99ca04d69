"""A role and a symmetry from outside the package get all that the built-in ones do."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.symmetry import PERMUTATION, ROTATION, SIGN, SIGNED_PERMUTATION
from tests import synthetic as syn


class CyclicShift(azm.Symmetry):
    def elements(self, size):
        return azm.Transform.permuting((np.arange(size) + np.arange(size)[:, None]) % size)


@dataclass(frozen=True)
class Profile(azm.Role):
    def action(self, draws):
        return azm.Action(CyclicShift(), "hour", {"level": "along", "peak": "labels"})


@pytest.fixture(scope="module")
def shifted():
    rng, shifts = np.random.default_rng(0), [0, 3, 5, 3]
    level = np.array([4.0, 3, 1, 0, 0, 0, 1, 2]) + 0.2 * rng.normal(size=(4, 200, 8))
    level = np.array([np.roll(chain, s, axis=1) for chain, s in zip(level, shifts, strict=True)])
    peak = np.argsort(-level, axis=2)[..., :2]
    variables = {"level": ((*syn.SAMPLE, "hour"), level), "peak": ((*syn.SAMPLE, "rank"), peak)}
    raw = xr.Dataset(variables)
    return azm.summarize(syn.container(posterior=raw, predictions=2 * raw[["level"]]), Profile())


def test_it_is_aligned_by_shifts_alone(shifted):
    aligned = syn.aligned(shifted)
    assert float(aligned.level.std(syn.SAMPLE).max()) < 0.25
    np.testing.assert_array_equal(aligned.peak[..., 0], aligned.level.argmax("hour"))
    assert (np.diff(shifted["alignment"]["hour_permutation"]) % 8 == 1).all()
    assert shifted["modes"]["share"].values.tolist() == [1]


def test_a_saved_result_is_diagnosed_carried_and_plotted_without_the_class(shifted, tmp_path):
    shifted.to_netcdf(tmp_path / "out.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "out.nc", engine="h5netcdf") as tree:
        saved = tree.load()
    assert azm.diagnose(saved).loc["level", "verdict"] == "symmetry"
    carried = azm.apply_alignment(saved, "predictions")["predictions_aligned"]["level"]
    np.testing.assert_array_equal(carried, 2 * syn.aligned(saved).level)
    assert len(azm.plot_aligned_trace(saved)[0, 1].lines) == 8


def test_elements_that_are_no_permutations_never_reach_a_kernel():
    class Broken(azm.Symmetry):
        def elements(self, size):
            return azm.Transform.permuting(np.arange(size)[None] + 1)

        def match(self, scores):
            return self.elements(3).rows(np.zeros(len(scores), int))

    with pytest.raises(ValueError, match="positions 0 to 2"):
        Broken().best_match(np.ones((2, 3, 3)))


@pytest.mark.parametrize(
    "symmetry",
    [PERMUTATION, SIGN, SIGNED_PERMUTATION, CyclicShift()],
    ids=lambda symmetry: symmetry.name,
)
def test_a_finite_group_counts_lists_generates_samples_and_matches_the_same_elements(symmetry):
    def keys(transform):
        return {matrix.astype(np.int8).tobytes() for matrix in transform.matrix()}

    everything, reached = keys(symmetry.elements(3)), symmetry.generators(3)
    assert len(everything) == symmetry.count(3)
    for _ in range(4):
        pairs = np.array(list(product(range(reached.n_rows), repeat=2))).T
        both = azm.Transform.join([reached, reached.rows(pairs[0]).compose(reached.rows(pairs[1]))])
        reached = both.rows(np.unique(both.matrix(), axis=0, return_index=True)[1])
    assert keys(reached) == everything
    rng = np.random.default_rng(0)
    assert keys(symmetry.sample(3, 600, rng)) == everything
    scores = rng.normal(size=(20, 3, 3))
    best = np.einsum("skj,gjk->sg", scores, symmetry.elements(3).matrix()).max(axis=1)
    np.testing.assert_allclose(symmetry.best_match(scores).score, best)


@pytest.mark.parametrize(
    "kinds",
    list(product(["signed", "rotation", "affine"], repeat=2)),
    ids=str,
)
def test_transforms_compose_and_invert_as_their_moves_do(kinds):
    rng = np.random.default_rng(0)

    def draw(kind):
        found = (ROTATION if kind == "rotation" else SIGNED_PERMUTATION).sample(4, 5, rng)
        scale, shift = rng.lognormal(size=(2, 5, 4))
        return found._replace(scale=scale, shift=shift) if kind == "affine" else found

    (first, second), x = map(draw, kinds), rng.normal(size=(5, 4, 2))
    both = first.compose(second)
    np.testing.assert_allclose(both.move(x, [1]), second.move(first.move(x, [1]), [1]))
    np.testing.assert_allclose(both.inverse().move(both.move(x, [1]), [1]), x)
    np.testing.assert_allclose(both.matrix() @ both.dual().matrix().mT, [np.eye(4)] * 5, atol=1e-12)


class Centred(NamedTuple):
    name: str

    def variables(self, draws):
        return [self.name]

    def comparable(self, context):
        values = context.draws[[self.name]]
        return values - values.mean("node")


def test_two_roles_of_one_named_tuple_class_are_both_kept():
    x = np.random.default_rng(0).normal(size=(2, 2, 40, 3)) + 100
    draws = xr.Dataset({n: ((*syn.SAMPLE, "node"), v) for n, v in zip("ab", x, strict=True)})
    aligned = syn.aligned(azm.summarize(draws, Centred("a"), Centred("b"), Centred("a")))
    xr.testing.assert_allclose(aligned.drop_vars(syn.SAMPLE), draws - draws.mean("node"))


@pytest.mark.parametrize("call", [azm.summarize, azm.modes])
def test_raw_draws_never_pass_for_aligned_ones(call):
    class Spread(Centred):
        def comparable(self, context):
            return context.draws[self.name].std("node").to_dataset(name="spread")

    raw = syn.switched(syn.mixture()[0])
    raw["x"] = ((*syn.SAMPLE, "node"), np.random.default_rng(0).normal(size=(2, 40, 30)))
    assert "x" not in syn.aligned(call(raw, Spread("x"), syn.components()))


def test_a_subclass_of_a_built_in_role_serves_as_that_role():
    class Mine(azm.Loadings):
        def __init__(self):
            super().__init__("W", "factor", symmetry="sign", linked="F")

    raw = syn.turned(syn.factors(), "sign")[["W", "F"]]
    out = azm.summarize(syn.container(posterior=raw, predictions=raw[["F"]]), Mine())
    mean = azm.summarize_loadings(out, "W", prob=0.01)["W_mean"]
    np.testing.assert_allclose(mean, syn.factors().W.mean(syn.SAMPLE))
    carried = azm.apply_alignment(out, "predictions")["predictions_aligned"]["F"]
    np.testing.assert_array_equal(carried, syn.factors().F)
