"""Masses and evidence from the model's density, against closed forms."""

import numpy as np
import pytest
from scipy import special, stats

import arviz_multimodal as azm
from tests.multimodality import integrable as known

pytestmark = pytest.mark.filterwarnings("ignore:The match is doubtful")

SKEWED = (stats.skewnorm(5, -20), stats.t(4, 20, 2))
POINTS = [-3.1, -2.4, -0.2, 0.5, 3.0]
SHAPE = (2, 300)


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def check_evidence(case, most=0.15):
    found = case.evidence()
    assert abs(found["estimate"] - case.log_evidence) < 2 * found["error"] < 2 * most
    return found


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: known.two_laws(rng, SKEWED, 10, draws=300),
        lambda rng: known.two_laws(rng, (stats.norm(-3, 0.3), stats.norm(3)), 150, draws=300),
        lambda rng: known.against_an_order(rng, 3, "ordered", draws=300),
        lambda rng: known.against_an_order(rng, 3, "real", draws=300),
        lambda rng: known.change_point(rng, draws=300),
        lambda rng: known.flipped_unequally(rng, draws=300),
        lambda rng: known.rotated(rng, draws=300),
    ],
    ids=["skewed", "large", "order", "wall", "discrete", "unequal copies", "rotation"],
)
def test_mass_and_evidence_of_stuck_modes(rng, make):
    case = make(rng)
    mass, error, attrs = case.weighed()
    assert abs(mass - case.mass) < 2 * error < 0.2
    assert (attrs["method"], attrs["log_density"]) == ("bridge sampling", "model")
    check_evidence(case, 0.5)


def test_the_error_allows_for_autocorrelation():
    scores = []
    for rng in map(np.random.default_rng, range(8)):
        mass, error, _ = known.two_laws(rng, SKEWED, 3, rho=0.9, draws=500).weighed()
        scores.append(abs(mass - 0.7) / error)
    assert 0.15 < np.mean(scores) < 0.75


@pytest.mark.parametrize(
    "options",
    [
        {"prior_means": [0] * 3},
        {"prior_means": [0] * 3, "labels": True},
        {"prior_means": [0] * 3, "ordered": True},
        {"prior_means": [-2, 0, 2]},
    ],
    ids=["plain", "labels", "ordered", "unequal priors"],
)
def test_overlapping_components_are_counted_once(rng, options):
    check_evidence(known.mixture(rng, POINTS, draws=250, **options))


def test_a_random_sum_over_copies_gives_the_same_evidence(rng, monkeypatch):
    monkeypatch.setattr(
        "arviz_multimodal.multimodality.weighing._symmetrised_proposals.MOST_COPIES", 4
    )
    check_evidence(known.mixture(rng, POINTS, [0] * 4, draws=250))


def test_the_symmetry_is_counted_though_no_chain_switched_and_no_role_was_given(rng):
    case = known.mixture(rng, [-6, -6.5, 0, 0.3, 6, 7], [0] * 3, draws=200, ordered=True)
    free = known.mixture(rng, [-6, -6.5, 0, 0.3, 6, 7], [0] * 3, draws=1)
    found = check_evidence(known.Known(case.draws, free.model, free.log_evidence))
    assert found.attrs["roles"] == "Components('k')"


def test_a_role_that_is_too_small_gives_way_to_the_models_symmetry(rng):
    centre = np.array([[3.0, 0], [0, 3], [2, 1]])
    copies = [
        centre[:, order] * [a, b] for order in ([0, 1], [1, 0]) for a in (1, -1) for b in (1, -1)
    ]

    def log_density(x):
        parts = [stats.norm.logpdf(x["W"], each, 0.2).sum(axis=(1, 2)) for each in copies]
        return special.logsumexp(parts, axis=0)

    draws = known.dataset(W=rng.normal(centre, 0.2, (*SHAPE, 3, 2)))
    role = azm.Loadings("W", "k", symmetry="sign")
    check_evidence(known.Known(draws, azm.Model(log_density=log_density), np.log(8), roles=(role,)))


def test_a_frozen_chain_is_left_out(rng):
    case = known.two_laws(rng, (stats.norm(-9, 0.5), stats.norm(5)), 2, draws=300)
    case.draws["x"][3] = [40, 41]
    with pytest.warns(azm.MultimodalWarning, match="frozen"):
        mass, error, _ = case.weighed()
    assert abs(mass - 0.7) < 2 * error < 0.03


def test_reweight_and_representative_follow_the_mass(rng):
    case = known.two_laws(rng, (stats.norm(-9, 0.1), stats.norm(9)), 1, 0.2, draws=200)
    out = azm.reweight(case.draws, model=case.model)
    assert (out["posterior_reweighted"]["x"] < 0).mean() == pytest.approx(0.2, abs=0.02)
    assert azm.representative(case.draws, "x", model=case.model)["representative"]["x"] > 0


def correlations(rng):
    """Uniform over the 3 by 3 correlation matrices, whose volume is π²/2."""
    scatter = stats.wishart(4, np.eye(3)).rvs(SHAPE, rng)
    sd = np.sqrt(np.diagonal(scatter, axis1=-2, axis2=-1))
    return scatter / sd[..., None] / sd[..., None, :]


def by_row(law):
    return lambda x: law.logpdf(np.moveaxis(x, 0, -1))


def in_order(law):
    return lambda x: law.logpdf(x).sum(axis=1) + np.log(6)


GAMMA, DIRICHLET, WISHART = stats.gamma(3), stats.dirichlet([2, 3, 5]), stats.wishart(6, np.eye(3))
SUPPORTS = {
    "real": (lambda rng: rng.normal(size=(*SHAPE, 4)), lambda x: stats.norm.logpdf(x).sum(axis=1)),
    "positive": (lambda rng: GAMMA.rvs(SHAPE, rng), GAMMA.logpdf),
    (2, 7): (lambda rng: rng.uniform(2, 7, SHAPE), stats.uniform(2, 5).logpdf),
    "simplex": (lambda rng: DIRICHLET.rvs(SHAPE, rng), by_row(DIRICHLET)),
    "ordered": (lambda rng: np.sort(rng.normal(size=(*SHAPE, 3))), in_order(stats.norm())),
    "positive_ordered": (lambda rng: np.sort(GAMMA.rvs((*SHAPE, 3), rng)), in_order(GAMMA)),
    "covariance": (lambda rng: WISHART.rvs(SHAPE, rng), by_row(WISHART)),
    "correlation": (correlations, lambda x: np.full(len(x), -np.log(np.pi**2 / 2))),
    "cholesky_correlation": (
        lambda rng: np.linalg.cholesky(correlations(rng)),
        lambda x: np.log(x[:, 1, 1]) - np.log(np.pi**2 / 2),
    ),
    "discrete": (lambda rng: rng.poisson(4, SHAPE), stats.poisson(4).logpmf),
}


@pytest.mark.parametrize("support", SUPPORTS, ids=str)
def test_a_normalised_density_integrates_to_one(rng, support):
    sample, log_density = SUPPORTS[support]
    model = azm.Model(log_density=lambda x: log_density(x["x"]), support={"x": support})
    check_evidence(known.Known(known.dataset(x=sample(rng)), model), 0.08)


def test_rotations_of_three_factors_have_the_right_volume(rng):
    sd = np.array([5, 4, 3, 0.2, 0.2])[:, None]
    model = azm.Model(log_density=lambda x: stats.norm.logpdf(x["W"], 0, sd).sum(axis=(1, 2)))
    role = azm.Loadings("W", "k", symmetry="rotation")
    draws = known.dataset(W=sd * rng.normal(size=(2, 500, 5, 3)))
    check_evidence(known.Known(draws, model, roles=(role,)))


def test_fixed_entries_are_not_integrated_over(rng):
    model = azm.Model(log_density=lambda x: GAMMA.logpdf(x["x"][:, 0]), support={"x": "positive"})
    x = GAMMA.rvs((*SHAPE, 3), rng) * np.array([1, 0, 0]) + np.array([0, 0, 7])
    check_evidence(known.Known(known.dataset(x=x), model))


def test_crossing_chains_give_the_evidence_and_a_mass_more_precise_than_their_shares(rng):
    case = known.two_laws(rng, (stats.norm(-3.5), stats.norm(3.5)), 1, draws=1)
    side = np.where(rng.random((2, 60, 1)) < 0.7, -3.5, 3.5).repeat(5, axis=1)
    case.draws = known.dataset(x=rng.normal(side))
    check_evidence(case)
    found = azm.modes(case.draws, "x", model=case.model)["modes"]
    np.testing.assert_allclose(found["mass"], [0.7, 0.3], atol=0.015)


def declined(draws, log_density, *roles, **support):
    with pytest.warns(azm.MultimodalWarning, match="No evidence was estimated"):
        model = azm.Model(log_density=log_density, support=support)
        found = azm.log_evidence(draws, *roles, model=model)
    assert found.isnull().to_dataarray().all()
    return found.attrs["reason"]


def test_what_cannot_be_integrated_is_declined_with_its_cause(rng):
    def normal(x):
        return stats.norm.logpdf(x["x"], [1, 2, 3]).sum(axis=1)

    simplex = known.dataset(x=DIRICHLET.rvs(SHAPE, rng))
    assert "tied together" in declined(simplex, lambda x: np.log(x["x"]) @ [1, 2, 4])
    narrow = known.dataset(x=rng.normal([1, 2, 3], 0.4, (2, 1000, 3)))
    assert "do not follow" in declined(narrow, normal)
    far = known.dataset(x=rng.normal([19, 2, 3], 1, (*SHAPE, 3)))
    assert "do not follow" in declined(far, normal)
    unbounded = known.dataset(x=rng.exponential(size=(2, 1000)))
    assert "support" in declined(unbounded, lambda x: -x["x"])
    spiked = known.dataset(x=rng.normal(size=SHAPE) * (rng.random(SHAPE) < 0.5))
    assert "zero" in declined(spiked, lambda x: -((x["x"] - 0.1) ** 2) / 2)
    turned = known.rotated(rng, draws=100)
    role = azm.Loadings("W", "k", symmetry="rotation")
    oblique = azm.Loadings("W", "k", symmetry="rotation", rotation="promax")
    for each, cause in [(oblique, "continuous"), (role, "do not follow")]:
        assert cause in declined(turned.draws, lambda x: -(x["W"] ** 2 @ [1, 2]).sum(1), each)


def test_a_mode_is_not_weighed_while_other_variables_split_it(rng):
    case = known.two_laws(rng, SKEWED, 1, draws=200)
    draws = case.draws.assign(known.dataset(b=rng.normal([[-9], [9], [9], [9]], 1, (4, 200))))

    def log_density(x):
        parts = [law.logpdf(x["x"][:, 0]) for law in SKEWED]
        return special.logsumexp(parts, axis=0) - (np.abs(x["b"]) - 9) ** 2 / 2

    mass = azm.modes(draws, "x", model=azm.Model(log_density=log_density))["modes"]["mass"]
    assert mass.isnull().all()
    assert "'b' split a mode" in mass.attrs["reason"]


@pytest.mark.parametrize("option", [{"log_density": "lp"}, {"free_vars": "x"}, {"transforms": {}}])
def test_a_model_beside_a_stored_density_is_refused(rng, option):
    case = known.two_laws(rng, SKEWED, 1, draws=20)
    with pytest.raises(ValueError, match="not both"):
        azm.modes(case.draws, "x", model=case.model, **option)


def test_the_evidence_needs_a_likelihood(rng):
    draws = known.dataset(x=rng.normal(size=SHAPE))
    for model in (None, azm.Model(log_prior=lambda x: -(x["x"] ** 2))):
        with pytest.raises(ValueError, match="needs a model with a likelihood"):
            azm.log_evidence(draws, model=model)
