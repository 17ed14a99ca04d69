"""Views: each keeps what the likelihood sees, and its Jacobian makes the masses exact."""

from itertools import permutations

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import arviz_multimodal as azm
from arviz_multimodal.model._support import (
    Cholesky,
    CholeskyCorrelation,
    Interval,
    PackedCholesky,
    Support,
)
from arviz_multimodal.symmetry import PERMUTATION, ROTATION, SIGN, SIGNED_PERMUTATION
from arviz_multimodal.symmetry._views import (
    AgainstLast,
    CholeskyFactor,
    Linear,
    LinkedSticks,
    NonCentred,
    Sticks,
)
from tests import synthetic as syn

UNIT, SCALE, SUMS = Interval(0, 1), np.array([0.5, 2, 5]), np.triu(np.ones((3, 3)))
SCATTER = np.eye(12)[[0, 3, 7, 11]]


def weights(v):
    return v * np.cumprod(np.c_[np.ones(len(v)), 1 - v[:, :-1]], axis=1)


def with_rest(v):
    return weights(np.c_[v[:, :2], np.ones(len(v))])


def gram(factor):
    return factor @ factor.mT


def unpacked(x):
    factor = np.zeros((len(x), 3, 3))
    factor[:, *np.tril_indices(3)] = x
    return factor


def centred(x):
    full = np.c_[x, np.zeros(len(x))]
    return full - full.mean(axis=1, keepdims=True)


X = ("x",)
# The view, its group, the support and size of its variable, and what a likelihood would see.
VIEWS = {
    "sticks": (Sticks(X, (1,), 3, False), PERMUTATION, UNIT, (3,), weights),
    "sticks, one short": (Sticks(X, (1,), 3, True), PERMUTATION, UNIT, (2,), with_rest),
    "sticks, last ignored": (Sticks(X, (1,), 3, True), PERMUTATION, UNIT, (3,), with_rest),
    "logit sticks": (
        LinkedSticks(X, (1,), 3, True, stats.logistic),
        *(PERMUTATION, Support(), (2,), lambda x: with_rest(special.expit(x))),
    ),
    "covariance": (CholeskyFactor(X, (1, 2), 3), ROTATION, Cholesky(), (3, 3), gram),
    "correlation": (
        CholeskyFactor(X, (1, 2), 3, is_correlation=True),
        *(SIGNED_PERMUTATION, CholeskyCorrelation(), (3, 3), gram),
    ),
    "packed": (
        CholeskyFactor(X, (1, 2), 3, is_packed=True),
        *(SIGNED_PERMUTATION, PackedCholesky(), (6,), lambda x: gram(unpacked(x))),
    ),
    "against the last": (AgainstLast(X, (1,)), PERMUTATION, Support(), (2,), centred),
    "cumulative product": (
        Linear(X, (1,), SUMS, np.zeros(3), X),
        *(PERMUTATION, Interval(0, None), (3,), lambda x: x.cumprod(axis=1)),
    ),
    "scattered": (
        Linear(X, (2,), SCATTER, np.zeros((4, 3))),
        *(SIGN, Support(), (4,), lambda x: (x @ SCATTER).reshape(-1, 4, 3)),
    ),
    "non-centred": (
        NonCentred(X, (1,), lambda point: (1 / SCALE[None], SCALE[None])),
        *(SIGNED_PERMUTATION, Support(), (3,), lambda x: 1 / SCALE + SCALE * x),
    ),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_moves_what_the_likelihood_sees_with_the_numerical_jacobian(name):
    view, symmetry, support, shape, seen = VIEWS[name]
    rng, free_shape = np.random.default_rng(0), support.free_shape(shape)
    elements, free = symmetry.sample(3, 12, rng), rng.normal(size=(12, np.prod(free_shape)))

    def stored(free):
        values, terms = support.constrain(free.reshape(-1, *free_shape))
        return {"x": values}, terms.reshape(12, -1).sum(axis=1)

    def moved(free):
        point = stored(free)[0]
        return support.unconstrain(view.follow(elements, point, point)["x"]).reshape(12, -1)

    (before, volume), (after, new_volume) = stored(free), stored(moved(free))
    np.testing.assert_allclose(
        seen(after["x"]), elements.move(seen(before["x"]), view.axes), atol=1e-9
    )
    steps = 1e-5 * np.eye(free.shape[1])
    slopes = np.stack([(moved(free + step) - moved(free - step)) / 2e-5 for step in steps], axis=2)
    numerical = np.linalg.slogdet(slopes)[1] + new_volume - volume
    ours = view.log_jacobian(before) - view.log_jacobian(after)
    np.testing.assert_allclose(ours, numerical, atol=1e-5)


def test_a_scattered_matrix_has_no_other_order():
    point, swap = {"x": np.ones((1, 4))}, PERMUTATION.generators(3).rows([0])
    assert np.isnan(VIEWS["scattered"][0].follow(swap, point, point)["x"]).all()


COUNTS, CENTRES, ALPHA = np.array([30, 20, 12]), np.array([-4.0, 0, 4]), 2.0
ORDERS = [list(order) for order in permutations(range(3))]


def stick_shapes(order):
    counts = COUNTS[order]
    return 1 + counts[:2], ALPHA + counts.sum() - counts.cumsum()[:2]


@pytest.fixture(scope="module")
def sticks():
    """Known clusters under stick-breaking, so each order of them is conjugate."""
    rng, visited = np.random.default_rng(0), [ORDERS[0], ORDERS[3]]
    v = [rng.beta(*stick_shapes(order), (400, 2)) for order in visited]
    mu = [rng.normal(CENTRES[order], 0.1, (400, 3)) for order in visited]
    draws = xr.Dataset({"v": ((*syn.SAMPLE, "stick"), v), "mu": ((*syn.SAMPLE, "k"), mu)})

    def log_likelihood(x):
        terms = [
            np.log(with_rest(x["v"])) @ COUNTS[o]
            + stats.norm.logpdf(x["mu"], CENTRES[o], 0.1).sum(1)
            for o in ORDERS
        ]
        return special.logsumexp(terms, axis=0)

    def log_prior(x):
        return stats.beta.logpdf(x["v"], 1, ALPHA).sum(1) - 3 * np.log(20)

    support = {"v": (0, 1), "mu": (-10, 10)}
    return draws, azm.Model(log_prior=log_prior, log_likelihood=log_likelihood, support=support)


def test_stick_breaking_has_its_exact_masses_and_evidence(sticks):
    draws, model = sticks
    exact = np.array([special.betaln(*stick_shapes(order)).sum() for order in ORDERS])
    out = azm.summarize(draws, model=model)
    masses = syn.group(out, "orientations")["mass"].values
    np.testing.assert_allclose(masses, np.sort(special.softmax(exact))[::-1], atol=0.02)
    aligned = syn.aligned(out)
    found = with_rest(aligned.v.values.reshape(-1, 2)).mean(axis=0)
    order = aligned.mu.mean(syn.SAMPLE).values.argsort()
    np.testing.assert_allclose(found[order], COUNTS / COUNTS.sum(), atol=0.03)
    wanted = special.logsumexp(exact) + 2 * np.log(ALPHA) - 3 * np.log(20)
    evidence = azm.log_evidence(draws, model=model)
    assert float(evidence["estimate"]) == pytest.approx(wanted, abs=0.05)


def test_what_was_solved_for_cannot_follow_a_later_order(sticks):
    out = azm.summarize(sticks[0], azm.Components("k"), model=sticks[1], using=["relabel"])
    assert "v" in syn.aligned(azm.reorder(out, "k", names=list("abc")))
    with pytest.warns(azm.MultimodalWarning, match="'v' depends on the labels"):
        assert "v" not in syn.aligned(azm.reorder(out, "k", by=[1, 2, 0]))


@pytest.mark.parametrize("labels", [["0", "1"], ["low", "high"]])
def test_looped_variables_are_stacked_and_the_model_still_serves(labels):
    rng, names = np.random.default_rng(0), [f"mu_{label}" for label in labels]
    mu = rng.normal([[[1, 3]], [[3, 1]]], 0.1, (2, 100, 2))
    slopes = {f"slope_{k}": rng.normal(i, 1, (2, 100)) for i, k in enumerate(labels)}

    def log_likelihood(x):
        first, second = (x[name] for name in names)
        pair = np.logaddexp(*(-50 * ((first - c) ** 2 + (second - 4 + c) ** 2) for c in (1, 3)))
        return pair + sum(-((x[name] - i) ** 2) / 2 for i, name in enumerate(slopes))

    model = azm.Model(log_prior=lambda x: 0 * x[names[0]], log_likelihood=log_likelihood)
    out = azm.summarize({names[0]: mu[..., 0], names[1]: mu[..., 1]} | slopes, model=model)
    aligned = syn.aligned(out)
    assert {*aligned} == {"mu", *slopes}
    np.testing.assert_allclose(aligned.mu, np.sort(mu, axis=2))
    assert azm.diagnose(out).loc["mu", "basis"] == "tested"


@pytest.mark.filterwarnings("ignore:The representative draw comes from")
def test_looped_stick_fractions_are_stacked_beside_the_components_that_they_weigh():
    rng, centres, shares = np.random.default_rng(0), np.array([-4, 0, 5]), np.array([0.5, 0.3, 0.2])
    orders = np.array([[2, 1, 0], [1, 0, 2]])
    mu = rng.normal(centres[orders][:, None], 0.1, (2, 200, 3))
    w = np.array([rng.dirichlet(1000 * shares[order], 200) for order in orders])
    draws = {f"mu_{k}": mu[..., k] for k in range(3)}
    draws |= {"v_0": w[..., 0], "v_1": w[..., 1] / (1 - w[..., 0])}

    def log_likelihood(x):
        mu, w = np.c_[x["mu_0"], x["mu_1"], x["mu_2"]], with_rest(np.c_[x["v_0"], x["v_1"]])
        terms = (
            -50 * (mu[:, order] - centres) ** 2 + 1000 * shares * np.log(w[:, order])
            for order in map(list, permutations(range(3)))
        )
        return special.logsumexp([term.sum(axis=1) for term in terms], axis=0)

    model = azm.Model(
        log_prior=lambda x: np.log1p(-x["v_0"]) + np.log1p(-x["v_1"]),
        log_likelihood=log_likelihood,
        support={"v_0": (0, 1), "v_1": (0, 1)},
    )
    pasted = {"azm": azm, "data": draws}
    for line in azm.suggest_roles(draws, model=model).questions[0].splitlines()[1:]:
        exec(line.strip(), pasted)
    for data in (draws, pasted["data"]):
        out = azm.summarize(data, model=model)
        assert out["modes"].sizes["mode"] == 1
        np.testing.assert_allclose(syn.aligned(out).mu.mean(syn.SAMPLE), [0, 5, -4], atol=0.02)
        # Under Beta(1, 2) fractions an order has the mass w[2] / (w[1] + w[2]) / 3.
        assert float(out["orientations"]["mass"][0]) == pytest.approx(0.5 / 0.7 / 3, abs=0.005)


def test_without_a_model_what_was_computed_from_the_raw_labels_is_left_out():
    rng = np.random.default_rng(0)
    mu = rng.normal([[[2, 5, 9]], [[2, 5, 9]], [[9, 2, 5]]], 0.1, (3, 100, 3))
    derived = {"gap": mu[..., 1] - mu[..., 0], "ratio": mu[..., 1] / mu[..., 0]}
    kept = {
        "size": (mu**2).sum(2),
        "total": mu.sum(2),
        "stuck": rng.normal([[0], [0], [9]], 1, (3, 100)),
    }
    draws = xr.Dataset({n: (syn.SAMPLE, x) for n, x in (derived | kept).items()})
    with pytest.warns(azm.MultimodalWarning, match="'gap', 'ratio' depends on the labels"):
        out = azm.relabel(draws.assign(mu=((*syn.SAMPLE, "k"), mu)), "k")
    assert {*syn.aligned(out)} == {"mu", *kept}
