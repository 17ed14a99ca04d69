import warnings
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import arviz_multimodal as azm
from arviz_multimodal.multimodality._psis import smooth
from arviz_multimodal.multimodality.orientations._cosets import Group, Subgroup
from arviz_multimodal.multimodality.orientations.copies import copies_of
from arviz_multimodal.symmetry import PERMUTATION, SIGN, SIGNED_PERMUTATION
from tests import synthetic as syn
from tests.multimodality.informed import Informed, signs

SIGNS = azm.Loadings("Lambda", "factor", symmetry="sign")
ORDERS = azm.Loadings("Lambda", "factor", symmetry="signed_permutation")


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def weigh(fit, *roles, model):
    return syn.group(azm.modes(fit, *roles, model=model), "orientations")


def check_masses(case, result, permutes, tolerance=0.02):
    found, exact = syn.group(result, "orientations"), case.exact_masses(result, permutes)
    errors = np.abs(found["mass"].values - exact)
    assert errors.max() < tolerance
    assert (errors < 4 * found["mass_error"].values + 1e-12)[:10].all()
    assert found["unlisted_mass"] == pytest.approx(1 - exact.sum(), abs=1.5 * tolerance)
    assert found["mass"].sum() + found["unlisted_mass"] == pytest.approx(1)
    assert found["share"].sum() == pytest.approx(1)
    assert (np.diff(found["mass"]) <= 0).all()
    return found


def test_smoothing_finds_the_shape_of_a_pareto_tail(rng):
    log_weights = 0.5 * rng.exponential(size=20_000)
    smoothed, k = smooth(log_weights)
    assert k == pytest.approx(0.5, abs=0.15)
    assert np.corrcoef(smoothed, log_weights)[0, 1] > 0.999
    assert smooth(1e-9 * log_weights)[1] == 0


def test_cosets_match_brute_force(rng):
    group = Group([(SIGNED_PERMUTATION, 3), (PERMUTATION, 3)])
    elements = Subgroup(group).cosets()
    assert len(elements) == group.count == 48 * 6
    np.testing.assert_array_equal(group.encode(group.decode(elements)), elements)
    for generators in group.sample(12, rng).reshape(6, 2, -1):
        subgroup, members = Subgroup(group), {tuple(group.identity)}
        for code in generators:
            subgroup.add(code)
        while more := {tuple(np.take(a, b)) for a in members for b in generators} - members:
            members |= more
        assert {tuple(code) for code in elements if code in subgroup} == members
        assert len(subgroup.cosets()) * len(members) == group.count
        coset = elements[100][np.array([*members])]
        assert len(np.unique(subgroup.canonical(coset), axis=0)) == 1
        scattered = subgroup.scatter(np.tile(elements[100], (5000, 1)), rng)
        assert {*map(tuple, scattered)} == {*map(tuple, coset)}


def test_copies_that_no_chain_visited_get_their_exact_mass(rng):
    case = Informed.markers(rng, 12, 3)
    fit = case.fit(rng, signs([-1, 1, 1], [-1, 1, 1], [-1, -1, 1], [1, 1, -1]), 250)
    result = azm.modes(fit, SIGNS, model=case.model)
    found = check_masses(case, result, permutes=False, tolerance=0.005)
    assert found.sizes["orientation"] == 8
    assert found["share"][0] == 0 and sorted(found["share"].values)[-3:] == [0.25, 0.25, 0.5]
    commonest = found["factor_sign"][found["share"].argmax("orientation")]
    np.testing.assert_array_equal(commonest, result["alignment"]["factor_sign"][0, 0])


def test_exact_symmetries_are_merged(rng):
    case = Informed.markers(rng, 16, 4, pull=0.3, n_informed=1)
    fit = case.fit(rng, SIGNED_PERMUTATION.sample(4, 4, rng), 200)
    found = check_masses(case, azm.modes(fit, ORDERS, model=case.model), permutes=True)
    assert found["n_copies"].values.tolist() == [48] * 8


def test_an_exact_symmetry_that_no_single_flip_shows(rng):
    fit = {"Lambda": rng.normal([[1, 0], [0, 1], [1, 1]], 0.02, (2, 200, 3, 2))}
    model = azm.Model(log_prior=lambda x: x["Lambda"][:, 2].prod(axis=1))
    found = weigh(fit, azm.Loadings("Lambda", "Lambda_dim_1", symmetry="sign"), model=model)
    np.testing.assert_allclose(found["mass"], softmax([1, -1]), atol=0.005)
    assert found["n_copies"].values.tolist() == [2, 2]


def test_copies_that_are_alike_add_no_group(rng):
    case = Informed.markers(rng, 8, 2, n_informed=0)
    result = azm.reweight(case.fit(rng, signs([1, 1], [1, 1])), ORDERS, model=case.model)
    assert "orientations" not in syn.groups(result)
    copies = case.match(result["posterior_reweighted"]["Lambda"].values.reshape(-1, 8, 2))
    counts = np.unique(np.c_[copies.permutation, copies.sign], axis=0, return_counts=True)[1]
    np.testing.assert_allclose(counts, [125] * 8, atol=45)


@pytest.mark.parametrize("n_informed", [10, 6])
def test_billions_of_copies_under_a_prior_that_factorises(rng, n_informed):
    case = Informed.markers(rng, 30, 10, 0.5, 0.3, n_informed)
    starts = signs(*[[1] * 10, [-1] + [1] * 9])
    result = azm.modes(case.fit(rng, starts, 250), ORDERS, model=case.model)
    found = check_masses(case, result, permutes=True)
    assert found["n_copies"][0] == (1 if n_informed == 10 else 2**4 * 24)
    assert 0.005 < found["unlisted_mass"] < 0.995


def test_a_large_group_under_a_prior_that_does_not_factorise(rng):
    means = np.arange(7.0)
    fit = {"mu": rng.normal(means, 1e-3, (2, 30, 7))}
    places = np.linspace(0, 2, 7)

    def log_prior(x):  # a random walk with a drift
        return -(np.diff(x["mu"], axis=1) ** 2).sum(axis=1) / 8 + x["mu"] @ places / 4

    found = weigh(fit, azm.Components("mu_dim_0"), model=azm.Model(log_prior=log_prior))
    every = log_prior({"mu": means[PERMUTATION.elements(7).permutation]})
    listed = log_prior({"mu": means[np.argsort(found["mu_dim_0_permutation"].values)]})
    exact = np.exp(listed - logsumexp(every))
    np.testing.assert_allclose(found["mass"], exact, rtol=0.06)
    assert listed[0] == pytest.approx(every.max())
    assert found["unlisted_mass"] == pytest.approx(1 - exact.sum(), abs=0.04)


def test_a_mixture_whose_priors_differ_by_component(rng):
    truth = np.array([-2.0, 0, 3])
    prior_mean, precision = np.array([-1.0, 0, 1]), 100 + 1 / 4
    orders = np.array([[2, 0, 1], [1, 0, 2]])
    centres = (100 * truth[orders] + prior_mean / 4) / precision
    labels = np.argsort(orders)[:, None, [0, 1, 2, 2]].repeat(300, axis=1)
    fit = {"mu": rng.normal(centres[:, None], precision**-0.5, (2, 300, 3)), "z": labels}
    model = azm.Model(
        log_prior=lambda x: stats.norm.logpdf(x["mu"], prior_mean, 2).sum(axis=1),
        support={"z": "discrete"},
    )
    result = azm.reweight(fit, azm.Components("mu_dim_0", allocation="z"), model=model)
    placed = truth[PERMUTATION.elements(3).permutation]
    exact = softmax(stats.norm.logpdf(placed, prior_mean, np.hypot(2, 0.1)).sum(axis=1))
    np.testing.assert_allclose(result["orientations"]["mass"], np.sort(exact)[::-1], atol=0.005)
    mu, z = (result["posterior_reweighted"][name].values for name in ("mu", "z"))
    np.testing.assert_allclose(mu.mean(axis=(0, 1)), exact @ placed, atol=0.04)
    assert np.abs(np.take_along_axis(mu, z, 2) - truth[[0, 1, 2, 2]]).max() < 0.6


def test_two_roles_under_a_prior_that_ties_them(rng):
    fit = {name: rng.normal(-1, 0.01, (2, 100, 3)) for name in "ab"}
    roles = [azm.Loadings(name, None, symmetry="sign") for name in "ab"]
    model = azm.Model(log_prior=lambda x: x["a"][:, 0] * (1 - x["b"][:, 0] / 2))
    found = weigh(fit, *roles, model=model)
    np.testing.assert_allclose(found["mass"], softmax([1.5, 0.5, -0.5, -1.5]), atol=0.005)
    assert found["share"].values.tolist() == [0, 0, 0, 1]
    assert (found["a_sign"] * found["a_sign"][3]).values.tolist() == [-1, -1, 1, 1]


def test_each_group_may_have_signs_of_its_own(rng):
    centre = rng.normal(size=(2, 5, 2))
    loadings = rng.normal(centre, 0.03, (2, 100, 2, 5, 2))
    loadings[1, :, 0, :, 1] *= -1
    fit = xr.Dataset({"W": (("chain", "draw", "g", "item", "k"), loadings)})
    model = azm.Model(log_prior=lambda x: x["W"][:, :, 0].sum(axis=(1, 2)))
    role = azm.Loadings("W", "k", symmetry="sign", within="g")
    with warnings.catch_warnings(action="ignore"):  # of a heavier orientation
        result = azm.representative(fit, role, model=model)
    assert result["orientations"]["k_sign"].dims == ("orientation", "g", "k")
    chosen, first = result["representative"], centre[:, 0]
    exact = expit(2 * np.abs(first) * np.sign(chosen["W"].values[:, 0]))
    assert chosen.attrs["mode_mass"] == pytest.approx(exact.prod(), rel=0.03)
    assert result["orientations"]["mass"][0] == pytest.approx(
        expit(2 * abs(first)).prod(), abs=0.01
    )


class Thirds(azm.Symmetry):
    def elements(self, size):
        cos, sin = (f(2 * np.pi * np.arange(3) / 3) for f in (np.cos, np.sin))
        return azm.Transform.rotating(np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1))


class Cycles(azm.Symmetry):
    def elements(self, size):
        return azm.Transform.permuting((np.arange(size) + np.arange(size)[:, None]) % size)


@dataclass(frozen=True)
class QRCoordinates(azm.Role):
    symmetry: azm.Symmetry

    def action(self, draws):
        return azm.Action(self.symmetry, "x_dim_0", {"x": "along"})


@pytest.mark.parametrize(("symmetry", "centre"), [(Thirds(), [1, 0.5]), (Cycles(), [1, 0, 2, -1])])
def test_a_symmetry_of_the_users_own(rng, symmetry, centre):
    elements = symmetry.elements(len(centre))
    copies = elements.move(np.tile(centre, (elements.n_rows, 1)), [1])
    fit = {"x": rng.normal(copies[1:3, None], 0.01, (2, 300, len(centre)))}
    model = azm.Model(log_prior=lambda x: x["x"][:, 0])
    result = azm.reweight(fit, QRCoordinates(symmetry), model=model)
    exact = softmax(copies[:, 0])
    np.testing.assert_allclose(result["orientations"]["mass"], np.sort(exact)[::-1], atol=0.005)
    mean = result["posterior_reweighted"]["x"].mean(["chain", "draw"])
    np.testing.assert_allclose(mean, exact @ copies, atol=0.02)


def test_chains_that_cross_give_the_same_masses_and_smaller_errors_than_sticky_ones(rng):
    case = Informed.markers(rng, 8, 2, pull=0.3)
    elements = SIGN.elements(2)
    each = case.fit(rng, elements, 1000)["Lambda"].values
    crossing = each[rng.choice(4, 1000, p=softmax(case.log_mass(elements))), np.arange(1000)]
    fit = xr.Dataset({"Lambda": (("chain", "draw", "item", "factor"), crossing[None])})
    mixed = check_masses(case, azm.modes(fit, SIGNS, model=case.model), permutes=False)
    sticky = case.fit(rng, signs([1, 1]), 1000, rho=0.9)
    slow = check_masses(case, azm.modes(sticky, SIGNS, model=case.model), permutes=False)
    assert slow["mass_error"][0] > 2.5 * mixed["mass_error"][0]


def test_an_order_constraint_leaves_all_mass_where_the_chains_are(rng):
    x = np.sort(rng.normal([0, 0.5], 0.4, (2, 500, 2)), axis=-1)
    spread = np.where(rng.random((2, 500, 1)) < 0.3, [1, 5], [5, 1]) + rng.normal(0, 0.05, x.shape)
    fit = xr.Dataset({n: (("chain", "draw", "k"), v) for n, v in (("x", x), ("s", spread))})
    model = azm.Model(log_prior=lambda x: -x["s"].sum(axis=1), support={"x": "ordered"})
    found = syn.group(azm.modes(fit, azm.Components("k"), model=model, n_modes=1), "orientations")
    np.testing.assert_allclose(found["mass"], found["share"], atol=0.001)
    assert 0.01 < found["mass_error"][0] < 0.02


def test_copies_beyond_the_reach_of_the_draws_are_declined(rng):
    case = Informed.markers(rng, 8, 2, pull=0.7, width=0.1)
    with pytest.warns(azm.MultimodalWarning, match="Pareto k .* Call explore"):
        result = azm.modes(case.fit(rng, signs([-1, -1])), SIGNS, model=case.model)
    found = syn.group(result, "orientations")
    assert found["mass"].isnull().all() and found["pareto_k"][0] > 0.7
    assert "Call explore" in found["mass"].attrs["reason"]
    assert case.exact_masses(result, permutes=False)[0] > 0.99
    with pytest.raises(ValueError, match="beyond the reach"), pytest.warns(match="Pareto k"):
        azm.reweight(result, SIGNS, model=case.model)
    fit = case.fit(rng, signs([-1, -1], [1, 1]))
    check_masses(case, azm.modes(fit, SIGNS, model=case.model, n_modes=1), False, tolerance=1e-6)


def test_a_copy_that_a_tight_prior_hides_is_not_taken_for_light(rng):
    case = Informed.markers(rng, 8, 2, pull=0.7, width=0.1)
    case.centre[[0, 2], 0] = 0  # the markers say nothing about the first sign
    with pytest.warns(azm.MultimodalWarning, match="holds the draws away"):
        assert weigh(case.fit(rng, signs([1, 1])), SIGNS, model=case.model)["mass"].isnull().all()


def test_a_bound_identifies_a_sign_only_if_the_draws_keep_clear_of_it(rng):
    model = azm.Model(log_prior=lambda x: 0 * x["a"][:, 0], support={"a": ([0, -9, -9], 9)})
    role, a = azm.Loadings("a", None, symmetry="sign"), rng.normal(1, 0.05, (2, 200, 3))
    assert weigh({"a": a}, role, model=model)["mass"].values.tolist() == [1]
    a[..., 0] = np.abs(a[..., 0] - 1)
    with pytest.warns(azm.MultimodalWarning, match="holds the draws away"):
        assert weigh({"a": a}, role, model=model)["mass"].isnull().all()


def test_visited_copies_that_do_not_overlap_are_declined(rng):
    fit = {"a": rng.normal([[[1, 1, 0.3]], [[-1, -1, 0.3]]], 0.01, (2, 200, 3))}
    model = azm.Model(log_prior=lambda x: -(((x["a"][:, 2] - 0.6) / 0.014) ** 2) / 2)
    with pytest.warns(azm.MultimodalWarning, match="overlap too little"):
        result = azm.modes(fit, azm.Loadings("a", None, symmetry="sign"), model=model, n_modes=1)
    assert result["orientations"]["mass"].isnull().all()


def test_the_sum_over_copies_gives_the_whole_integral(rng):
    case = Informed.markers(rng, 6, 2, pull=0.4)
    context = azm.Context(case.fit(rng, signs([1, -1], [-1, -1]), 1000), {}, model=case.model)
    mode = copies_of(context, [ORDERS]).weigh(np.arange(2000))
    aligned = context.groups["posterior_aligned"]["Lambda"].values
    centre = case.copies(case.match(aligned[0, :1]))
    # The likelihood is a normal density, so the integral is a mean over draws from it.
    likely = centre + 0.08 * rng.standard_normal((20_000, 6, 2))
    found = np.log(np.exp(mode.log_sampled({"Lambda": likely})).mean()) + mode.log_factor
    exact = (
        case.log_total(permutes=True) + np.log(case.prior_sd / np.hypot(0.08, case.prior_sd)).sum()
    )
    assert abs(found - exact) < 4 * mode.log_factor_error + 0.01 < 0.15


def test_a_role_that_moves_no_free_variable_is_declined(rng):
    z = rng.normal(1, 0.05, (2, 100, 3))
    model = azm.Model(log_prior=lambda x: x["z"].sum(axis=1))
    with pytest.warns(azm.MultimodalWarning, match="copies cannot be weighed"):
        result = azm.representative(
            {"z": z, "a": 2 * z}, azm.Loadings("a", None, symmetry="sign"), model=model
        )
    assert "orientations" not in syn.groups(result)
    assert np.isnan(result["representative"].attrs["mode_mass"])


@pytest.mark.parametrize("seed", range(6))
def test_a_copy_that_is_heavy_where_a_tight_prior_holds_on_is_never_called_light(seed):
    """Positive x has a mass of 0.8, but y stays at 1 there, so no flipped draw comes near."""
    x, y = np.random.default_rng(seed).normal(size=(2, 2, 200))
    model = azm.Model(
        log_prior=lambda p: -((p["y"] - 1) ** 2) / 0.005 + np.log(np.where(p["x"] > 0, 4, 1)),
        log_likelihood=lambda p: -((np.abs(p["x"]) - 3) ** 2) / 0.08,
    )
    role = azm.Flip(lambda p: {"x": -p["x"], "y": -p["y"]})
    with pytest.warns(azm.MultimodalWarning, match="Call explore"):
        out = azm.modes({"x": 0.2 * x - 3, "y": 1 + 0.05 * y}, role, model=model)
    assert not azm.diagnose(out).attrs["reportable"]


@pytest.mark.parametrize("is_astray", [False, True])
def test_r_hat_allows_for_the_prior_of_each_chains_orientation_and_no_more(is_astray):
    rng = np.random.default_rng(0)
    case = Informed.markers(rng, 6, 1, n_informed=0)
    case.centre[0], case.prior_mean[0], case.prior_sd[0] = 0.02, 0.3, 0.2
    fit = case.fit(rng, signs([1], [-1], [1], [-1]))
    fit["Lambda"].values[1::2, :, 3] += 0.08 * is_astray  # an entry whose prior is symmetric
    out = azm.summarize(fit, azm.Loadings("Lambda", "factor", symmetry="sign"), model=case.model)
    found = azm.diagnose(out)
    assert found.loc["Lambda", "r_hat"] > 1.05
    assert found.attrs["reportable"] != is_astray


def test_labellings_that_the_likelihood_nearly_keeps_are_weighed_by_it():
    """The first component has one more observation, at 5. No chain puts that mean first."""
    rng, centre = np.random.default_rng(0), np.array([1.0, 3, 5])
    orders = np.array(list(permutations(range(3))))

    def log_likelihood(x):
        copies = stats.norm.logpdf(x["mu"][:, None], centre[orders], 0.1).sum(axis=2)
        return logsumexp(copies, axis=1) + stats.norm.logpdf(5, x["mu"][:, 0], 2)

    mu = rng.normal(centre[orders[[0, 1, 2, 3]]][:, None], 0.1, (4, 400, 3))
    mu[..., 0] += (5 - mu[..., 0]) / 401
    model = azm.Model(log_prior=lambda x: 0 * x["mu"][:, 0], log_likelihood=log_likelihood)
    with pytest.warns(azm.MultimodalWarning) as caught:
        out = azm.summarize({"mu": mu}, model=model)
    assert any("changes the log likelihood by up to" in str(each.message) for each in caught)
    first = stats.norm.pdf(5, centre, np.hypot(2, 0.1))
    assert out["modes"].sizes["mode"] == 1
    assert out["orientations"]["mass"].values == pytest.approx(first[::-1] / first.sum(), abs=0.01)
    assert azm.table(out)["mu", "mean"].iloc[0] == pytest.approx(5, abs=0.02)
    with warnings.catch_warnings(action="ignore"):
        one = azm.summarize({"mu": mu[:2]}, azm.Components("mu_dim_0"), model=model)
        evidence = azm.log_evidence(one, model=model)
    assert float(evidence["estimate"]) == pytest.approx(np.log(2 * first.sum()), abs=0.03)


def test_orientations_that_hardly_overlap_excuse_no_disagreement():
    rng, side = np.random.default_rng(0), np.array([1, 1, -1, -1])[:, None]
    fit = {"a": rng.normal(5 * side + 1, 0.5**0.5, (4, 1000))}
    fit["tau"] = rng.normal(1.5 * (side > 0), 1, (4, 1000))
    model = azm.Model(
        log_prior=lambda x: stats.norm.logpdf(x["a"], 2) + stats.norm.logpdf(x["tau"]),
        log_likelihood=lambda x: np.logaddexp(*(stats.norm.logpdf(x["a"], m) for m in (10, -10))),
    )
    with warnings.catch_warnings(action="ignore"):
        out = azm.summarize(fit, azm.Loadings("a", None, symmetry="sign"), model=model)
    assert azm.diagnose(out).loc["tau", "verdict"] == "unconverged"
