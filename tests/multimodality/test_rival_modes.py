"""Where a symmetry meets real modes: aligning never splits a mode, and never joins two."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import arviz_multimodal as azm
from tests.multimodality import integrable as known
from tests.multimodality import rivals

pytestmark = pytest.mark.filterwarnings("ignore::arviz_multimodal.MultimodalWarning")


def with_lp(draws, lp):
    statistics = xr.Dataset({"lp": (known.SAMPLE, lp)})
    return xr.DataTree.from_dict({"posterior": draws, "sample_stats": statistics})


@pytest.mark.parametrize("kind", rivals.KINDS)
def test_each_chain_has_one_mode_and_one_transform(kind):
    draws, role, mode = kind(1, 4, 3, n_draws=120)
    assert rivals.has_right_modes(azm.modes(draws, role), mode)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", rivals.KINDS)
def test_relabelling_or_reordering_the_chains_changes_no_mode_and_no_mass(kind):
    """The chains cross between modes of mass 2/3 and 1/3."""
    rng, (draws, role, mode) = np.random.default_rng(0), kind(2, 3, 2, n_draws=150)
    rows = rng.permutation(450)
    truth, draws = mode.repeat(150)[rows].reshape(3, 150), draws.isel(chain=[0, 1, 2])
    point = {name: x.values.reshape(450, *x.shape[2:])[rows] for name, x in draws.items()}
    action = role.action(draws)
    elements = action.symmetry.sample(action.size(draws), 3, rng).rows(np.arange(450) // 150)
    for values, order in [(point, [0, 1, 2]), (action.mover(draws)(point, elements), [2, 0, 1])]:
        fit = draws.copy(data={name: x.reshape(draws[name].shape) for name, x in values.items()})
        found = azm.modes(fit.isel(chain=order), role)["modes"]
        np.testing.assert_array_equal(found["label"], truth[order])
        np.testing.assert_allclose(found["mass"], [2 / 3, 1 / 3])


def test_a_call_that_only_aligns_makes_no_switching_either():
    for seed in range(2):
        draws, role, mode = rivals.mixture(seed, n_draws=120)
        out = azm.relabel(draws, "k")
        assert not np.ptp(out["alignment"]["k_permutation"].values, axis=1).any()
        assert rivals.has_right_modes(out, mode) and azm.table(out).attrs["mode"] == 0
    assert rivals.has_right_modes(azm.modes(out, role), mode)


def test_chains_that_cross_are_aligned_again_by_a_later_call():
    draws, role, mode = rivals.mixture(3, n_draws=120)
    order = np.random.default_rng(0).permutation(6 * 120)
    mixed = draws.map(lambda x: x.copy(data=x.values.reshape(-1, 4)[order].reshape(x.shape)))
    out = azm.modes(azm.relabel(mixed, "k"), role)
    pairs = {*zip(out["modes"]["label"].values.ravel(), mode.repeat(120)[order], strict=True)}
    assert len(pairs) == out["modes"].sizes["mode"] == 3


def test_two_optima_of_varimax_are_no_modes():
    angle = np.pi / 4 * np.arange(8)  # items all round a circle have no simple structure
    truth = np.column_stack([np.cos(angle), np.sin(angle)])
    rng = np.random.default_rng(0)
    turns = stats.ortho_group.rvs(2, 1200, random_state=rng).reshape(4, 300, 2, 2)
    draws = known.dataset(W=rng.normal(truth, 0.05, (4, 300, 8, 2)) @ turns)
    out = azm.modes(draws, azm.Loadings("W", "k", symmetry="rotation"))
    assert out["modes"].sizes["mode"] == 1


def two_signs(rng, flips):
    """A sign symmetry in a, and modes of mass 0.881 and 0.119 in b."""
    a = rng.normal([2, 3, 4], 0.1, (4, 300, 3)) * np.reshape(flips, (4, 1, 1))

    def log_likelihood(x):
        signs = np.logaddexp(*(-50 * ((x["a"] * sign - [2, 3, 4]) ** 2).sum(1) for sign in (1, -1)))
        return signs + np.logaddexp(-((x["b"] - 6) ** 2) / 2, -((x["b"] + 6) ** 2) / 2 - 2)

    model = azm.Model(log_prior=lambda x: 0 * x["b"], log_likelihood=log_likelihood)
    return known.dataset(a=a, b=rng.normal([[-6], [-6], [6], [6]], 1, (4, 300))), model


@pytest.mark.parametrize("flips", [[1, -1, 1, -1], [1, 1, 1, 1], [-1, -1, 1, 1]])
def test_modes_are_sought_in_all_variables_and_labels_change_no_mass(flips):
    draws, model = two_signs(np.random.default_rng(0), flips)
    role = azm.Loadings("a", None, symmetry="sign")
    for fit, roles in [(draws, []), (draws.isel(chain=[2, 0, 3, 1]), [role])]:
        found = azm.summarize(fit, *roles, model=model)["modes"]
        np.testing.assert_allclose(found["mass"], [0.881, 0.119], atol=0.01)
        assert ((found["label"] == 0).values == (fit["b"] > 0).values).all()
    if flips != [-1, -1, 1, 1]:  # where only a model can tell that b does not flip too
        assert azm.summarize(draws, role)["modes"].sizes["mode"] == 2
    assert azm.modes(draws, role, "a")["modes"].sizes["mode"] == 1


def test_what_depends_on_the_labels_makes_no_mode():
    rng = np.random.default_rng(0)
    orders = np.array([[0, 1, 2], [1, 2, 0], [2, 1, 0], [0, 2, 1]])
    mu = rng.normal(np.array([1.0, 4, 9])[orders][:, None], 0.1, (4, 200, 3))
    draws = known.dataset(mu=mu, gap=mu[..., 1] - mu[..., 0], ratio=mu[..., 1] / mu[..., 0])
    assert azm.modes(draws, azm.Components("k"))["modes"].sizes["mode"] == 1

    z = np.argsort(orders)[:, np.arange(30) % 3][:, None].repeat(200, axis=1)
    labelled = known.dataset("obs", z=z, first=mu[..., 0], b=rng.normal(size=(4, 200)))
    assert azm.modes(labelled, azm.Allocation("z"))["modes"].sizes["mode"] == 1
    labelled["b"] += 20 * (rng.random((4, 200)) < 0.4)
    assert azm.modes(labelled, azm.Allocation("z"))["modes"].sizes["mode"] == 2


def test_an_uncertain_indicator_and_its_spike_make_no_mode():
    rng = np.random.default_rng(0)
    included = rng.random((4, 400, 5)) < [1, 0.7, 0.3, 0.05, 1]
    draws = known.dataset(on=included * 1, beta=included * rng.normal(2, 0.1, included.shape))
    assert azm.modes(draws)["modes"].sizes["mode"] == 1
    draws["beta"][:2, :, 0] = 0  # a chain that never switches it on is somewhere else
    assert azm.modes(draws)["modes"].sizes["mode"] == 2


def test_the_prior_noise_of_an_empty_component_makes_no_mode():
    rng = np.random.default_rng(0)
    mu = rng.normal([0, 5, 0], 0.1, (4, 300, 3))
    mu[..., 2] += rng.choice([-40, 40], (4, 300))
    z = np.tile(np.arange(30) % 2, (4, 300, 1))
    draws = known.dataset(mu=mu).assign(z=((*known.SAMPLE, "obs"), z))
    assert azm.modes(draws, azm.Components("k", allocation="z"))["modes"].sizes["mode"] == 1


@pytest.mark.parametrize(
    "shapes", [("normal", "normal"), ("funnel", "normal"), ("ridge", "skewed")]
)
def test_a_bound_sets_aside_a_negligible_mode_and_no_other(shapes):
    rng = np.random.default_rng(0)
    found = azm.modes(with_lp(*known.two_shapes(rng, shapes, 8, -120)), "x", n_modes=2)["modes"]
    assert found["mass"].values.tolist() == [1, 0] and found["mass"].attrs["method"] == "bound"
    assert np.exp(-120) < found["mass_error"][1] < 1e-3 and found["label"][-1, -1] == 1
    found = azm.modes(with_lp(*known.two_shapes(rng, shapes, 8, -0.7)), "x", n_modes=2)["modes"]
    assert found["mass"].isnull().all() and not found["mass"].attrs["heaviest_known"]


def test_a_negligible_mode_goes_last_however_many_chains_hold_it():
    centres = np.array([0, 30, 60, 60, 60])[:, None]
    x = np.random.default_rng(0).normal(centres, 1, (5, 400))
    lp = stats.norm.logpdf(x, centres) + np.array([0, -1, -90, -90, -90])[:, None]
    found = azm.modes(with_lp(known.dataset(x=x), lp))["modes"]
    assert found["label"][:, 0].values.tolist() == [0, 1, 2, 2, 2]
    np.testing.assert_array_equal(found["mass"], [np.nan, np.nan, 0])
    assert found["negligible"].values.tolist() == [False, False, True]


def test_draws_that_never_switch_do_not_move_unless_an_order_is_asked_for():
    rng = np.random.default_rng(0)
    draws = known.dataset(mu=rng.normal([9, 1, 4], 0.1, (2, 50, 3)))
    xr.testing.assert_equal(
        azm.relabel(draws, "k")["posterior_aligned"]["mu"].variable, draws["mu"].variable
    )
    ordered = azm.relabel(draws, "k", by="mu")["posterior_aligned"]["mu"]
    np.testing.assert_array_equal(ordered, np.sort(draws["mu"]))
    loadings = known.dataset(W=rng.normal([[0.1, -2], [-1, 0], [0, -1]], 0.05, (2, 50, 3, 2)))
    out = azm.align_loadings(loadings, "W", "k", symmetry="signed_permutation")
    np.testing.assert_array_equal(out["posterior_aligned"]["W"], loadings["W"])


def test_a_deterministic_does_not_change_the_order():
    rng = np.random.default_rng(0)
    mu = rng.normal([[[9, 1, 4]], [[4, 9, 1]]], 0.1, (2, 100, 3))
    model = azm.Model(log_prior=lambda x: -(x["mu"] ** 2).sum(1) / 200)
    out = azm.summarize(known.dataset(mu=mu, a=-mu), azm.Components("k"), model=model)
    np.testing.assert_allclose(
        out["posterior_aligned"]["mu"].mean(known.SAMPLE), [1, 4, 9], atol=0.1
    )


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], [1, 0, 2]])
def test_aligned_draws_take_the_names_that_the_prior_gives_though_no_chain_did(order):
    rng, centre = np.random.default_rng(0), np.array([4.0, 0, 2])
    prior_mean = np.array([3.0, 1, 2])
    precision = 1 / 0.1**2 + 1
    mean = (centre[order] / 0.1**2 + prior_mean) / precision
    draws = known.dataset(mu=rng.normal(mean, precision**-0.5, (4, 500, 3)))
    model = azm.Model(log_prior=lambda x: -((x["mu"] - prior_mean) ** 2).sum(1) / 2)
    out = azm.summarize(draws, azm.Components("k"), model=model)
    aligned, weight = out["posterior_aligned"]["mu"], out["modes"]["weight"]
    right = (centre / 0.1**2 + prior_mean) / precision
    np.testing.assert_allclose((aligned * weight).sum(known.SAMPLE), right, atol=0.008)
    assert out["orientations"]["k_permutation"][0].values.tolist() == [0, 1, 2]
    moved = np.take_along_axis(draws["mu"].values, out["alignment"]["k_permutation"].values, 2)
    np.testing.assert_array_equal(moved, aligned)
    again = azm.modes(out, azm.Components("k"), model=model)
    np.testing.assert_array_equal(again["posterior_aligned"]["mu"], aligned)


def test_orderings_that_a_constraint_keeps_apart_are_weighed_as_modes():
    """A narrow and a wide component share a centre, so either may come first."""
    rng = np.random.default_rng(0)
    gap = stats.norm(0.2, np.hypot(0.05, 0.3))  # the wide mean, less the narrow
    pairs = rng.normal([0, 0.2], [0.05, 0.3], (20_000, 2))
    is_wide_first = np.array([False, True, True, True])
    mu = np.array(
        [
            np.sort(pairs[(np.diff(pairs)[:, 0] < 0) == first][c::4][:600])
            for c, first in enumerate(is_wide_first)
        ]
    )
    size = rng.normal(np.where(is_wide_first[:, None, None], [3, 1], [1, 3]), 0.1, mu.shape)

    def log_likelihood(x):
        terms = (
            stats.norm.logpdf(x["mu"][:, o], [0, 0.2], [0.05, 0.3])
            + stats.norm.logpdf(x["size"][:, o], [1, 3], 0.1)
            for o in ([0, 1], [1, 0])
        )
        return np.logaddexp(*(term.sum(1) for term in terms))

    model = azm.Model(
        log_prior=lambda x: 0 * x["mu"][:, 0],
        log_likelihood=log_likelihood,
        support={"mu": "ordered"},
    )
    found = azm.summarize(known.dataset(mu=mu, size=size), azm.Components("k"), model=model)[
        "modes"
    ]
    assert found["label"][:, 0].values.tolist() == [0, 1, 1, 1]
    assert float(found["mass"][0]) == pytest.approx(gap.sf(0), abs=0.02)


@pytest.mark.parametrize(("gap", "error"), [(0, 0), (3, np.nan)])
def test_one_mode_is_certain_only_if_the_chains_agree(gap, error):
    x = np.random.default_rng(0).normal([[0], [0], [gap], [gap]], 1, (4, 500))
    np.testing.assert_array_equal(azm.modes({"x": x})["modes"]["mass_error"], [error])
