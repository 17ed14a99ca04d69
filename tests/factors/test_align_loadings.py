from itertools import permutations, product

import numpy as np
import pytest
import xarray as xr
from scipy.linalg import orthogonal_procrustes

import arviz_multimodal as azm
from arviz_multimodal.factors._varimax import varimax
from tests import synthetic as syn

METHODS = ["rsp", "match_align", "procrustes", "weighted_procrustes"]


def criterion(loadings):
    return (loadings**2).var(axis=-2).sum(axis=-1)


def noisy(size=3):
    draws = syn.factors(size=size, chains=1)
    return draws.assign(W=draws.W + 0.5 * np.random.default_rng(0).normal(size=draws.W.shape))


@pytest.mark.parametrize("normalize", [False, True])
def test_two_factor_varimax_equals_a_search_over_angles(normalize):
    loadings = np.random.default_rng(0).normal(size=(30, 9, 2))
    turn = varimax(loadings, normalize)
    loadings /= np.linalg.norm(loadings, axis=2, keepdims=True) if normalize else 1
    angles = np.linspace(0, np.pi / 2, 4000)
    turns = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).T
    best = criterion(loadings[:, None] @ turns).max(axis=1)
    np.testing.assert_allclose(criterion(loadings @ turn), best, rtol=1e-5)


@pytest.mark.parametrize("second", [1.0, 1e-2])
@pytest.mark.parametrize("general", [0.0, 3.0])
def test_varimax_reaches_the_exact_angle_with_many_items(general, second):
    rng = np.random.default_rng(0)
    loadings = rng.laplace(size=(4, 20_000, 2)) * [1, second] + [general, 0]
    loadings = loadings @ np.linalg.qr(rng.normal(size=(4, 2, 2))).Q
    squares = ((loadings @ varimax(loadings)) @ [1, 1j]) ** 2
    left = np.angle(((squares - squares.mean(axis=1, keepdims=True)) ** 2).sum(axis=1)) / 4
    np.testing.assert_allclose(left, 0, atol=1e-5)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("spread", [0.1, 0.03, 0.003])
def test_varimax_reaches_the_exact_angle_with_nearly_parallel_items(spread, normalize):
    rng = np.random.default_rng(0)
    loadings = spread * rng.normal(size=(20, 30, 2)) + [1, 0]
    loadings = loadings @ np.linalg.qr(rng.normal(size=(20, 2, 2))).Q
    loadings[:, 0] *= 1e-30 if normalize else 1
    squares = ((loadings @ varimax(loadings, normalize)) @ [1, 1j]) ** 2
    squares /= abs(squares) if normalize else 1
    left = np.angle(((squares - squares.mean(axis=1, keepdims=True)) ** 2).sum(axis=1)) / 4
    np.testing.assert_allclose(left, 0, atol=1e-4)


@pytest.mark.parametrize(("n_items", "n_factors"), [(30, 6), (16, 3), (17, 16), (33, 17)])
def test_varimax_is_stationary_orthogonal_and_free_of_units(n_items, n_factors):
    loadings = np.random.default_rng(0).normal(size=(10, n_items, n_factors))
    turn = varimax(loadings)
    rotated = loadings @ turn
    gradient = rotated.mT @ (rotated**3 - rotated * (rotated**2).mean(axis=1, keepdims=True))
    np.testing.assert_allclose(gradient, gradient.mT, atol=4e-6 * gradient.max())
    np.testing.assert_allclose(turn @ turn.mT - np.eye(n_factors), 0, atol=1e-12)
    np.testing.assert_allclose(varimax(loadings * 1e150), turn, atol=1e-4)
    np.testing.assert_array_equal(varimax(loadings[-1:]), turn[-1:])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [1, 3])
def test_zero_rows_and_a_single_factor(method, size):
    raw = syn.turned(syn.factors(size=size), "rotation")
    raw.W[:, :, 0] = 0
    result = syn.aligned(syn.align(raw, method=method, normalize=True))
    assert (result.W[:, :, 0] == 0).all()
    assert result.W.std(syn.SAMPLE).max() < 0.06


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("symmetry", ["sign", "signed_permutation"])
@pytest.mark.parametrize("seed", range(3))
def test_discrete_scrambling_is_undone_exactly(seed, symmetry, method):
    clean = syn.factors(seed, size=2 + seed)
    clean["tau"] = np.abs(clean.F.isel(person=0))
    out = syn.align(syn.turned(clean, symmetry, seed), symmetry, method=method, unsigned="tau")
    xr.testing.assert_equal(syn.aligned(out), clean)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_rotating_the_draws_changes_neither_the_result_nor_the_likelihood(seed, method):
    clean = syn.factors(seed, size=2 + seed)
    raw = syn.turned(clean, "rotation", seed)
    out = syn.align(raw, method=method)
    result = syn.aligned(out)
    xr.testing.assert_allclose(result, syn.aligned(syn.align(clean, method=method)), atol=1e-6)
    xr.testing.assert_allclose(result.W.mean(syn.SAMPLE), clean.W.mean(syn.SAMPLE), atol=0.02)
    fitted = [
        (d.W.values @ d.F.values, d.W.values @ d.Phi.values @ d.W.values.mT) for d in (raw, result)
    ]
    for before, after in zip(*fitted, strict=True):
        np.testing.assert_allclose(after, before, atol=1e-12)
    np.testing.assert_allclose(
        raw.W.values @ out["alignment"]["factor_rotation"].values, result.W, atol=1e-12
    )


@pytest.mark.parametrize("symmetry", ["sign", "signed_permutation", "rotation"])
def test_rsp_gives_every_draw_the_best_of_all_signed_permutations(symmetry):
    out = syn.align(syn.turned(noisy(), symmetry), symmetry)
    result = syn.aligned(out).W.values[0]
    orders = [range(3)] if symmetry == "sign" else permutations(range(3))
    rivals = [result[..., list(o)] * s for o in orders for s in product([1, -1], repeat=3)]
    costs = ((rivals - result.mean(axis=0)) ** 2).sum(axis=(2, 3))
    np.testing.assert_array_equal(costs.argmin(axis=0), 0)
    assert float(out["alignment"]["factor_objective"]) == pytest.approx(costs[0].sum())


@pytest.mark.parametrize("weighted", [False, True])
def test_procrustes_leaves_no_draw_a_better_rotation(weighted):
    raw = noisy()
    raw = syn.turned(raw.assign(W=raw.W * np.linspace(1, 4, 12)[:, None]), "rotation")
    result = syn.aligned(syn.align(raw, method="procrustes")).W.values[0]
    if weighted:
        weights = np.array(
            [np.linalg.det(np.cov(item.T)) ** (-1 / 3) for item in result.swapaxes(0, 1)]
        )
        result = syn.aligned(syn.align(raw, method="weighted_procrustes")).W.values[0]
        result = result * np.sqrt(weights)[:, None]
    for draw in result:
        np.testing.assert_allclose(
            orthogonal_procrustes(draw, result.mean(0))[0], np.eye(3), atol=1e-4
        )


def test_anchors_fix_which_factor_is_which_and_its_sign():
    clean = syn.factors()
    clean.W[:, :, 5] *= -0.5
    raw = syn.turned(clean, "signed_permutation")
    result = syn.aligned(syn.align(raw, "signed_permutation", anchors={"f0": "x5"}))
    np.testing.assert_array_equal(result.W, clean.W.values[..., [2, 0, 1]] * [-1, 1, 1])
    with pytest.warns(azm.MultimodalWarning, match="anchor 'x5' hardly loads"):
        syn.align(clean, "sign", anchors={"f0": "x5"})


def test_one_factor_with_no_axis():
    clean = syn.factors(size=1)
    raw = syn.turned(clean, "sign")[["W", "F", "psi"]].isel(factor=0, drop=True)
    out = azm.align_loadings(raw, "W", None, symmetry="sign", linked="F")
    np.testing.assert_array_equal(syn.aligned(out).F, clean.F[:, :, 0])
    np.testing.assert_array_equal(raw.W * out["alignment"]["W_sign"], clean.W[..., 0])


def test_an_unlisted_variable_is_left_out():
    with pytest.warns(azm.MultimodalWarning, match="'F' has a dim.*left out"):
        assert "F" not in syn.aligned(syn.align(syn.factors(), linked="Phi"))


def test_naming_the_items_as_the_factor_axis_is_questioned():
    with pytest.warns(azm.MultimodalWarning, match="12 factors but only 3 items"):
        azm.align_loadings(syn.turned(syn.factors(), "sign").W, "W", "item", symmetry="sign")


def test_a_linked_scale_is_questioned():
    raw = syn.factors()
    with pytest.warns(azm.MultimodalWarning, match="'F' is always positive"):
        syn.align(raw.assign(F=np.exp(raw.F)), "sign")


def test_several_item_dims_work_unless_each_slice_turns_on_its_own():
    first, second = (syn.turned(syn.factors(), "rotation", seed).W for seed in (1, 2))
    shared = xr.concat([first, 2 * first], "wave").to_dataset()
    out = azm.align_loadings(shared, "W", "factor", symmetry="rotation")
    assert syn.aligned(out).W.dims == shared.W.dims
    assert syn.aligned(out).W.std(syn.SAMPLE).max() < 0.1
    with pytest.raises(ValueError, match="mixture of factor analysers"):
        azm.align_loadings(xr.concat([first, second], "k"), "W", "factor", symmetry="rotation")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"symmetry": "orthogonal"}, "Unknown symmetry"),
        ({}, {"symmetry": "sign", "method": "procrustes"}, "forbids"),
        ({}, {"symmetry": "sign", "normalize": True}, "forbids"),
        ({}, {"unsigned": "psi"}, "'psi' cannot follow a rotation"),
        ({}, {"linked": "psi"}, "'psi' has dims 'item'"),
        ({}, {"factor_dims": ["factor", "item"]}, "not one axis"),
        ({}, {"factor_dims": None}, "needs the factor axis of 'W'.*'item', 'factor'"),
        ({}, {"anchors": {"f9": "x0"}}, "factor 'f9'.*'f0'"),
        ({}, {"anchors": {"f0": "x0", "f1": "x0"}}, "one item for two"),
        ({"Phi": lambda d: d.Phi * np.tri(3)}, {}, "'Phi' is triangular"),
        ({"F": lambda d: d.F.where(d.factor != "f2")}, {}, "'F' is NaN.*factor f2"),
    ],
)
def test_bad_input_names_its_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        syn.align(syn.factors().assign(change), **options)
