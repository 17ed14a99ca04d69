import numpy as np
import pytest
import xarray as xr
from scipy import integrate, stats
from scipy.special import log_ndtr

import arviz_multimodal as azm
from arviz_multimodal.multimodality.choosing._laplace import corrected, interacting_pairs, laplace
from benchmarks.representative_models import sample, simulate
from tests import synthetic as syn
from tests.multimodality.informed import Informed, signs

SIGNS = azm.Loadings("Lambda", "factor", symmetry="sign")


@pytest.fixture
def rng():
    return np.random.default_rng(13)


def source(result):
    found = result["representative"]
    return int(found["source_chain"]), int(found["source_draw"])


@pytest.mark.parametrize(
    ("subject", "rule"), [(SIGNS, "density"), (SIGNS, "medoid"), ("Lambda", "density")]
)
def test_the_draw_comes_from_the_heaviest_copy_however_few_chains_are_there(rng, subject, rule):
    case = Informed.markers(rng, 8, 2)
    fit = case.fit(rng, signs([-1, 1], [-1, 1], [1, 1]), 150)
    result = azm.representative(fit, subject, model=case.whole_model, rule=rule)
    found = syn.group(result, "representative")
    assert source(result)[0] == 2
    np.testing.assert_array_equal(found["Lambda"], fit["Lambda"][source(result)])
    assert found.attrs["mode_mass"] == pytest.approx(case.positive().prod(), abs=0.005)
    assert found.attrs["mode_share"] == pytest.approx(1 / 3)
    table = azm.mode_intervals(result, "Lambda", mode=0)
    np.testing.assert_allclose(table["mean"], fit["Lambda"][2].mean("draw"))


def test_copies_that_a_tight_prior_pulls_apart_are_still_one_mode(rng):
    case = Informed.markers(rng, 8, 2, pull=0.7, width=0.1)
    fit = case.fit(rng, signs([-1, 1], [-1, 1], [1, 1]), 300)
    assert azm.modes(fit, SIGNS)["modes"].sizes["mode"] == 2
    result = azm.representative(fit, SIGNS, model=case.whole_model)
    assert source(result)[0] == 2 and result["modes"].sizes["mode"] == 1
    assert result["representative"].attrs["mode_mass"] == pytest.approx(case.positive().prod())


def test_a_heavier_copy_that_no_chain_stayed_in_is_named(rng):
    case = Informed.markers(rng, 8, 2)
    fit = case.fit(rng, signs([-1, -1], [1, -1]), 150)
    for strays, words in ((0, "never visited"), (3, "hardly visited")):
        fit["Lambda"][1, :strays, :, 1] *= -1
        with pytest.warns(azm.MultimodalWarning, match=rf"{words}.* own signs"):
            result = azm.representative(fit, SIGNS, model=case.model)
        assert source(result)[0] == 1 and source(result)[1] >= strays
        assert result["representative"].attrs["heavier_orientation"] == 0


def test_without_a_model_a_mass_of_one_needs_evidence_that_the_copies_are_alike(rng):
    def mass(sign, offset):
        noise = rng.normal(size=(2, 300, 3))
        fit = {"a": np.reshape(sign, (2, 1, 1)) * (8 + noise)}
        density = None if offset is None else [[0], [offset]] - (noise**2).sum(axis=2) / 2
        result = azm.representative(
            fit, azm.Loadings("a", None, symmetry="sign"), log_density=density
        )
        return result["representative"].attrs["mode_mass"]

    assert mass([1, -1], 0) == 1
    assert np.isnan(
        [mass([1, -1], 3), mass([1, -1], 0.6), mass([1, 1], 0), mass([1, -1], None)]
    ).all()


@pytest.mark.parametrize("probit", [False, True])
def test_the_marginal_rule_agrees_with_the_closed_form_or_quadrature(rng, probit):
    model = simulate(rng, 6, 2 - probit, 30, 0, probit)
    fit = sample(rng, model, np.tile(model.truth, (4, 1, 1)), 100)
    truth = model.log_marginal(fit)
    subjects = [azm.Loadings("Lambda", "factor", symmetry="sign", linked="F"), "psi"][: 2 - probit]
    result = azm.representative(
        fit.drop_vars("log_joint"), *subjects, rule="marginal", model=model.with_scores()
    )
    assert truth[source(result)] > truth.max() - 0.01
    assert truth.argmax() != fit["log_joint"].values.argmax()


def test_the_marginal_is_on_the_stored_scale_and_repeats_get_no_extra_place(rng):
    rate = rng.gamma(3, size=(2, 300))
    rate[0, ::3] = 2.9  # near the mode on the log scale, which is 3; the stored scale's is 2
    fit = {"rate": rate, "wait": rng.gamma([4, 5, 6], size=(2, 300, 3)) / rate[..., None]}

    def log_density(x):
        waits = stats.gamma.logpdf(x["wait"], [4, 5, 6], scale=1 / x["rate"][:, None]).sum(axis=1)
        return stats.gamma.logpdf(x["rate"], 3) + waits

    model = azm.Model(log_density=log_density, support={"rate": "positive", "wait": "positive"})
    result = azm.representative(
        azm.modes(fit, "rate", n_modes=1), "rate", rule="marginal", model=model
    )
    truth = stats.gamma.logpdf(rate, 3)
    assert truth[source(result)] >= np.quantile(truth, 0.99)


def test_the_integral_finds_its_pairs_and_corrects_laplace(rng):
    def one(a, b):
        return log_ndtr(2 * a + b) - (a**2 + b**2) / 2

    def log_density(x):
        return one(x[:, :7], x[:, 7:]).sum(axis=1)

    pairs = interacting_pairs(log_density, np.zeros(14), rng)
    assert sorted(pairs.tolist()) == [[i, i + 7] for i in range(7)]
    exact = 7 * np.log(
        integrate.quad(lambda a: np.exp(log_ndtr(5**0.5 * a) - a**2 / 2), -9, 9)[0]
        * (2 * np.pi) ** 0.5
    )
    normal = laplace(log_density, np.ones(14), pairs)
    estimate, _ = corrected(log_density, normal, rng.standard_normal((20_000, 14)))
    assert abs(estimate - exact) < 0.08 < 0.2 < abs(normal.log_integral - exact)


def test_mistakes_with_a_model_are_named(rng):
    fit = {"x": rng.normal(size=(2, 40)), "z": rng.integers(2, size=(2, 40)), "y": np.ones((2, 40))}
    model = azm.Model(log_density=lambda x: x["z"] - x["x"] ** 2, support={"z": "discrete"})
    prior = azm.Model(log_prior=lambda x: -(x["x"] ** 2))
    for subject, options, message in [
        ("x", {}, "needs the model's whole density"),
        ("x", {"model": prior}, "needs the model's whole density"),
        ("x", {"model": model}, "cannot integrate out the discrete 'z'"),
        ("y", {"model": model}, "it derives 'y'"),
        ("x", {"model": model, "log_density": "x"}, "not both"),
    ]:
        with pytest.raises(ValueError, match=message):
            azm.representative(fit, subject, rule="marginal", **options)
    best = azm.representative(fit, rule="log_density", model=model)
    assert source(best) == divmod((fit["z"] - fit["x"] ** 2).argmax(), 40)


def test_intervals_of_each_mode(rng):
    size = np.where(rng.random((2, 400, 1)) < 0.3, [4, 1, 0], [1, 3, 2])
    sign = np.where(rng.random((2, 400, 1)) < 0.2, 1, -1)
    loadings = sign * rng.normal(size, 0.1)
    role = azm.Loadings("a", None, symmetry="sign")
    modes = azm.modes({"a": loadings}, role)
    result = azm.representative(modes, role)
    with pytest.warns(azm.MultimodalWarning, match="holds 2 modes.* Pass mode="):
        xr.testing.assert_equal(
            azm.mode_intervals(result, "a"), azm.mode_intervals(result, "a", mode=0)
        )
    expected = loadings[(size[..., 0] == 4) & (sign[..., 0] < 0)]
    for data in (result, modes):
        table = azm.mode_intervals(data, "a", mode=1)
        np.testing.assert_allclose(table["mean"], expected.mean(axis=0))
        assert (table["representative"].values == expected).all(axis=1).any()
    with pytest.raises(ValueError, match=r"no mode 2.*\[0, 1\]"):
        azm.mode_intervals(result, "a", mode=2)


def test_informed_picks_the_markers_out_of_a_shrinkage_prior(rng):
    prior = 0.1 * rng.standard_cauchy((1, 500, 28, 4)) * rng.normal(size=(1, 500, 28, 4))
    prior[:, :, range(4), range(4)] = rng.normal([0.7, 0.15, -0.3, 0], 0.5, (1, 500, 4))
    dims = ("chain", "draw", "item", "factor")
    groups = {"posterior": rng.normal(size=(1, 100, 28, 4)), "prior": prior}
    fit = syn.container(**{name: xr.Dataset({"W": (dims, x)}) for name, x in groups.items()})
    table = azm.mode_intervals(azm.representative(fit, "W"), "W")
    np.testing.assert_array_equal(table["informed"], np.eye(28, 4, dtype=bool))
