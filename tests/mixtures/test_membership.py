import numpy as np
import pytest
import scipy.stats as st
import xarray as xr
from scipy.special import softmax

import arviz_multimodal as azm
from tests import synthetic as syn

RNG = np.random.default_rng(0)
WEIGHTS = RNG.dirichlet(np.ones(3), (1, 5))
MEANS = RNG.normal(size=(1, 5, 3, 2))
CHOL = np.tril(RNG.normal(size=(1, 5, 3, 2, 2)), -1) + np.eye(2) * RNG.uniform(
    1, 2, (1, 5, 3, 2, 1)
)
POINTS = RNG.normal(size=(7, 2))


def by_loop(log_density):
    logs = [[[log_density(s, i, k) for k in range(3)] for i in range(7)] for s in range(5)]
    return softmax(np.array(logs) + np.log(WEIGHTS[0])[:, None], axis=2)[None]


def membership(distribution, observed=POINTS, item_dims=None, **arrays):
    """From a plain dict, where every variable has its own name for each axis."""
    dims = ["w_dim_0", *(f"{name}_dim_0" for name in arrays)]
    named = {name: name for name in arrays}
    common = {"dims": dims, "weights": "w", "observed": observed, "item_dims": item_dims}
    return azm.membership({"w": WEIGHTS, **arrays}, distribution, **common, **named)


@pytest.mark.parametrize(
    "spread",
    [{"cov": CHOL @ CHOL.mT}, {"chol": CHOL}, {"chol": CHOL[(..., *np.tril_indices(2))]}],
    ids=["covariance", "cholesky", "packed"],
)
def test_multivariate_normal(spread):
    cov = (CHOL @ CHOL.mT)[0]
    expected = by_loop(
        lambda s, i, k: st.multivariate_normal.logpdf(POINTS[i], MEANS[0, s, k], cov[s, k])
    )
    np.testing.assert_allclose(membership(st.multivariate_normal, mean=MEANS, **spread), expected)


def test_features_are_independent_under_a_univariate_distribution():
    scale = CHOL[..., 0, 0]
    expected = by_loop(
        lambda s, i, k: st.norm.logpdf(POINTS[i], MEANS[0, s, k], scale[0, s, k]).sum()
    )
    np.testing.assert_allclose(membership(st.norm, loc=MEANS, scale=scale), expected)
    np.testing.assert_allclose(
        membership(st.multivariate_normal, mean=MEANS, cov=scale**2), expected
    )

    def own(y, loc, scale):
        return -(((y - loc) / scale) ** 2) / 2 - np.log(scale)

    np.testing.assert_allclose(membership(own, loc=MEANS, scale=scale), expected)


def test_discrete_distribution_far_in_its_tails():
    counts, rates = 5000 * np.arange(7), np.exp(MEANS[..., 0])
    expected = by_loop(lambda s, i, k: st.poisson.logpmf(counts[i], rates[0, s, k]))
    np.testing.assert_allclose(membership(st.poisson, counts, mu=rates), expected)


@pytest.mark.skipif(not hasattr(st, "Binomial"), reason="this SciPy lacks the newer classes")
def test_scipys_distribution_classes():
    loc, chance, counts = MEANS[..., 0], WEIGHTS, np.arange(7)
    found = membership(st.Normal, POINTS[:, 0], mu=loc)
    np.testing.assert_allclose(found, membership(st.norm, POINTS[:, 0], loc=loc))
    binomials = [
        membership(d, counts, n=np.full((1, 5, 3), 9), p=chance) for d in (st.Binomial, st.binom)
    ]
    np.testing.assert_allclose(*binomials)


def test_means_that_vary_by_item_as_in_a_regression():
    draws, y = syn.mixture()
    shift = xr.DataArray(np.arange(48.0), dims="obs")
    found = syn.probabilities(draws.assign(mu=draws.mu + shift), y + shift)
    np.testing.assert_allclose(found, syn.probabilities(draws, y), atol=1e-9)


def test_open_item_dims_are_asked_for():
    with pytest.raises(ValueError, match="item_dims"):
        membership(st.norm, loc=MEANS[..., 0])
    pixels = membership(st.norm, item_dims=["observed_dim_0", "observed_dim_1"], loc=MEANS[..., 0])
    np.testing.assert_allclose(
        pixels[:, :, :, 1], membership(st.norm, POINTS[:, 1], loc=MEANS[..., 0])
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "sigma"}, "'sigma' does not sum to one"),
        ({"loc": "mean"}, "loc='mean' names no variable"),
        ({"scale": -1}, "outside its range"),
        ({"observed": "y"}, "no data 'y' in observed_data"),
        ({"observed": np.array([1, np.nan])}, "finite"),
        ({"loc": 0, "scale": 1}, "No parameter"),
        ({"loc": "p"}, "'p' has the dim 'k_to'"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    draws, y = syn.mixture()
    with pytest.raises(ValueError, match=message):
        azm.membership(draws, st.norm, **syn.NORMAL | {"observed": y} | options)


def test_a_factor_given_as_a_covariance_and_the_reverse_are_refused():
    with pytest.raises(ValueError, match="as chol"):
        membership(st.multivariate_normal, mean=MEANS, cov=CHOL)
    with pytest.raises(ValueError, match="as cov"):
        membership(st.multivariate_normal, mean=MEANS, chol=CHOL @ CHOL.mT)


def test_drawn_labels_have_the_given_frequencies():
    p = np.array([[0.2, 0.0, 0.8], [0.5, 0.4, 0.1]])
    draws = {"p": np.broadcast_to(p, (2, 2000, 2, 3))}
    z = azm.draw_allocations(draws, "p")["posterior"]["z"].values
    np.testing.assert_allclose(np.eye(3)[z].mean(axis=(0, 1)), p, atol=0.03)
    assert not (z[..., 0] == 1).any()
    assert (z != azm.draw_allocations(draws, "p", random_seed=1)["posterior"]["z"].values).any()


def test_drawn_labels_need_no_base_and_can_still_be_shifted():
    draws, y = syn.mixture()
    p = syn.probabilities(draws, y.where(y > 5, 8))  # the first component stays empty
    drawn = syn.group(azm.draw_allocations(draws[["mu"]], p), "posterior")
    for z in (drawn.z, drawn.z.copy(data=drawn.z.values + 1)):
        out = azm.relabel(drawn.assign(z=z), "k", allocation="z", by="mu")
        np.testing.assert_array_equal(syn.aligned(out).z, z)


def test_drawing_again_drops_stale_results_and_never_overwrites_the_users_labels():
    draws, y = syn.mixture()
    p = syn.probabilities(draws, y)
    with pytest.raises(ValueError, match="already has 'z'"):
        azm.draw_allocations(draws, p)
    out = azm.partition(azm.draw_allocations(draws, p, name="drawn"), "drawn")
    assert syn.groups(azm.draw_allocations(out, p, name="drawn")) == {"posterior"}


def test_probabilities_in_aligned_labels_cannot_relabel_raw_draws():
    clean, y = syn.mixture()
    out = syn.relabel(syn.switched(clean))
    p = azm.membership(out, st.norm, observed=y, group="posterior_aligned", **syn.NORMAL)
    with pytest.raises(ValueError, match="computed from 'posterior_aligned'"):
        syn.relabel(out, probabilities=p)


def test_stacking_joins_variables_with_dims_of_their_own():
    draws = {f"mu{k}": MEANS[:, :, k] for k in range(3)} | {"w": WEIGHTS}
    stacked = syn.group(azm.stack_components(draws, {"mu": ["mu0", "mu1", "mu2"]}), "posterior")
    assert dict(stacked.sizes) == {
        "chain": 1,
        "draw": 5,
        "w_dim_0": 3,
        "component": 3,
        "mu_dim_0": 2,
    }
    np.testing.assert_array_equal(stacked.mu, MEANS)
    for variables, message in [
        ({"w": ["mu0", "mu1"]}, "already has .*'w'"),
        ({"mu": ["mu0", "w"]}, "one shape"),
        ({"mu": ["mu0", "mu0"]}, "distinct"),
    ]:
        with pytest.raises(ValueError, match=message):
            azm.stack_components(draws, variables)


def test_a_bare_vector_of_as_many_numbers_as_features_is_questioned():
    draws = {"mu": [[[[0.0, 5, 1], [5, 0, 1]]]], "w": [[[0.5, 0.5]]]}
    mixture = {"dims": ["mu_dim_0", "w_dim_0"], "weights": "w", "loc": "mu"}
    with pytest.warns(azm.MultimodalWarning, match="could be one point with 3 features"):
        azm.membership(draws, st.norm, observed=[0, 5, 1], **mixture)
