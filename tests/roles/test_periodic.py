import numpy as np
import pytest
import scipy.stats

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.roles import planted

TURN = 2 * np.pi


def wrapping(period, low):
    radians = np.random.default_rng(0).vonmises(0.1, 12, (2, 200)) % TURN
    return {"omega": radians * period / TURN + low}


@pytest.mark.parametrize(
    ("period", "low", "mean"), [(TURN, 0, 0.1), (24, 0, 23.7), (360, -180, -176)]
)
def test_an_angle_that_wraps_is_one_mode(period, low, mean):
    truth = mean + np.random.default_rng(0).vonmises(0, 12, (2, 200)) * period / TURN
    raw = (truth - low) % period + low
    out = azm.summarize({"omega": raw}, azm.Periodic("omega", period))
    np.testing.assert_allclose(syn.aligned(out).omega, truth)
    expected = scipy.stats.circmean(raw, low + period, low)
    assert float(out["alignment"]["omega_circular_mean"]) == pytest.approx(expected)
    assert out["modes"].sizes["mode"] == 1
    assert float(out["representative"]["omega"].squeeze()) in raw


def test_a_mode_opposite_the_mean_is_not_cut_in_two():
    rng = np.random.default_rng(0)
    raw = (rng.vonmises(0, 40, (2, 300)) + np.pi * (rng.random((2, 300)) < 0.3)) % TURN
    out = azm.modes({"omega": raw}, azm.Periodic("omega"))
    np.testing.assert_allclose(out["modes"]["share"], [0.7, 0.3], atol=0.05)


def test_each_entry_has_its_own_mean_and_chains_may_be_on_other_turns():
    truth = planted.angles()[1]
    raw = planted.dataset(mu=(("k",), truth + TURN * np.array([-1, 1])[:, None, None]))
    out = azm.summarize(raw, azm.Periodic("mu"))
    turns = (syn.aligned(out).mu.values - truth) / TURN
    np.testing.assert_allclose(turns, turns[:1, :1].round() + 0 * turns, atol=1e-12)
    assert azm.diagnose(out).loc["mu", "verdict"] == "symmetry"


@pytest.mark.parametrize("step", [1, -1])
def test_components_are_matched_on_the_circle_in_either_order(step):
    raw, truth = planted.angles()
    roles = [azm.Components("k"), azm.Periodic("mu")][::step]
    for out in (azm.summarize(raw, *roles), azm.modes(raw, *roles)):
        np.testing.assert_allclose(syn.aligned(out).mu, truth)
        assert out["modes"].sizes["mode"] == 1


def test_angles_with_no_direction_get_a_warning():
    degrees = np.random.default_rng(0).normal(100, 20, (2, 200))
    with pytest.warns(azm.MultimodalWarning, match="Check period"):
        azm.summarize({"omega": degrees}, azm.Periodic("omega"), using="unwrap")


def test_bad_input_names_its_cause():
    raw = planted.angles()[0]
    for period in (0, -1, np.inf, np.nan, "24"):
        with pytest.raises(ValueError, match="period must be a positive number"):
            azm.Periodic("mu", period)
    with pytest.raises(ValueError, match="'mu' is NaN"):
        azm.summarize(raw.where(raw.draw != 2), azm.Periodic("mu"))
    with pytest.raises(ValueError, match="both act on 'mu'"):
        azm.summarize(raw, azm.Periodic("mu"), azm.Periodic("mu", 24))


@pytest.mark.parametrize(("period", "low"), [(TURN, 0), (TURN, -np.pi)])
def test_an_angle_is_suggested_and_named_where_it_would_pass_for_two_modes(period, low):
    raw = wrapping(period, low)
    assert list(azm.suggest_roles(raw)) == [azm.Periodic("omega", period)]
    with pytest.warns(azm.MultimodalWarning, match=r"angle that wraps.*azm.Periodic\('omega'"):
        azm.modes(raw, "omega")
    verdict, note = azm.diagnose(raw).loc["omega", ["verdict", "note"]]
    assert verdict == "unconverged" and "azm.Periodic('omega'" in note


@pytest.mark.parametrize(("period", "low"), [(24, 0), (360, -180)])
def test_any_other_period_is_only_offered_unless_the_model_confirms_it(period, low):
    raw, role = wrapping(period, low), azm.Periodic("omega", period)
    found = azm.suggest_roles(raw)
    assert not found and f"Not assumed: azm.{role!r}" in repr(found)
    assert azm.diagnose(raw).loc["omega", "verdict"] != "unconverged"

    def model(cycle):
        return azm.Model(
            log_prior=lambda x: 0 * x["omega"],
            log_likelihood=lambda x: 12 * np.cos((x["omega"] - low) * TURN / cycle - 0.1),
            support={"omega": (low, low + period)},
        )

    assert list(azm.suggest_roles(raw, model=model(period))) == [role]
    refuted = azm.suggest_roles(raw, model=model(1.03 * period))
    assert not refuted and not refuted.questions


@pytest.mark.parametrize("top", [TURN, 24, 360])
def test_a_bounded_duration_or_a_scale_is_no_angle(top):
    rng = np.random.default_rng(0)
    half_normal = abs(rng.normal(size=(4, 1000)))
    raw = {
        "wait": -top / 2.4 * np.log1p(-rng.random((4, 1000)) * (1 - np.exp(-2.4))),
        "sigma": half_normal * 0.999 * top / half_normal.max(),
    }
    found = azm.suggest_roles(raw)
    assert not found and not found.questions
    assert {*azm.diagnose(raw)["verdict"]} == {"converged"}


def test_a_mixture_of_angles_is_suggested_and_chains_whole_turns_apart_are_offered():
    assert list(azm.suggest_roles(planted.angles()[0])) == [azm.Components("k"), azm.Periodic("mu")]
    phase = np.random.default_rng(0).normal(1, 0.1, (3, 100)) + TURN * np.array([[0], [1], [-1]])
    found = azm.suggest_roles({"phase": phase})
    assert not found and "Not assumed: azm.Periodic('phase')" in repr(found)
    assert not azm.suggest_roles({"phase": phase[:2]}).questions


def test_two_modes_or_even_draws_that_merely_span_a_period_are_no_angle():
    rng = np.random.default_rng(0)
    sign, noise = rng.choice([-1, 1], planted.SHAPE), rng.normal(0, 0.25, planted.SHAPE)
    tails = sign * (2.4 + noise)
    tails[0, :2] = -3.13, 3.13
    for x in (tails, 3 * sign + noise, rng.uniform(0, 24, planted.SHAPE)):
        found = azm.suggest_roles({"x": x})
        assert not found and not found.questions


def test_the_period_is_tested_against_a_model():
    raw = {"omega": np.random.default_rng(0).vonmises(0.1, 12, (2, 200)) % TURN}
    model = azm.Model(
        log_prior=lambda x: 0 * x["omega"],
        log_likelihood=lambda x: 12 * np.cos(x["omega"] - 0.1),
        support={"omega": (0, TURN)},
    )
    out = azm.summarize(raw, azm.Periodic("omega"), model=model)
    assert azm.diagnose(out).loc["omega", "basis"] == "tested"
    with pytest.raises(ValueError, match="no symmetry of the model"):
        azm.summarize(raw, azm.Periodic("omega", 24), model=model)


@pytest.mark.parametrize("period", [TURN, 24])
def test_a_model_shows_an_angle_of_which_a_few_draws_wrap(period):
    truth = np.random.default_rng(0).normal(0.48, 0.007, (2, 500)) * period
    raw = (truth + period / 2) % period - period / 2
    assert 0 < (raw < 0).sum() < 5
    model = azm.Model(
        log_prior=lambda x: 0 * x["mu"],
        log_likelihood=lambda x: 500 * np.cos(TURN * (x["mu"] / period - 0.48)),
        support={"mu": (-period / 2, period / 2)},
    )
    out = azm.summarize({"mu": raw}, model=model)
    np.testing.assert_allclose(syn.aligned(out)["mu"], truth)


@pytest.mark.parametrize("seed", range(3))
def test_a_likelihood_that_is_flat_about_the_draws_is_not_periodic(seed):
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 40, (4, 200)) + 60 * rng.integers(2, size=(4, 200))
    model = azm.Model(
        log_prior=lambda x: 0 * x["t"],
        log_likelihood=lambda x: -30.0 * (abs(x["t"] - 50) < 10),
        support={"t": (0, 100)},
    )
    assert not azm.suggest_roles({"t": t}, model=model)


def test_a_model_shows_an_unbounded_angle():
    w = np.random.default_rng(0).normal(1 + TURN * np.array([[0], [0], [1]]), 0.14, (3, 200))
    model = azm.Model(
        log_prior=lambda x: -((x["w"] / 20) ** 2), log_likelihood=lambda x: 50 * np.cos(x["w"] - 1)
    )
    assert list(azm.suggest_roles({"w": w}, model=model)) == [azm.Periodic("w")]


def walled_in(centre, sides):
    """A normal angle on (0, 2π), with each chain held above the seam (1) or below it (-1)."""
    rng, sd, cut = np.random.default_rng(0), 0.05, -centre / 0.05
    ends = {1: (cut, np.inf), -1: (-np.inf, cut)}
    chains = [scipy.stats.truncnorm(*ends[side], centre, sd).rvs(400, rng) for side in sides]
    return {"phi": np.array(chains) % TURN}


def phase_model(centre, log_prior=lambda x: 0 * x["phi"], top=TURN):
    return azm.Model(
        log_prior=log_prior,
        log_likelihood=lambda x: 400 * np.cos(x["phi"] - centre),
        support={"phi": (0, top)},
    )


@pytest.mark.filterwarnings("ignore:The representative draw comes from")
@pytest.mark.parametrize("centre", [0.025, 0.08])
@pytest.mark.parametrize(
    ("sides", "has_model"), [((1, 1, 1, -1), True), ((1, 1, 1, -1), False), ((1, 1), True)]
)
def test_an_angle_that_its_range_cuts_is_not_reportable(centre, sides, has_model):
    out = azm.summarize(walled_in(centre, sides), model=phase_model(centre) if has_model else None)
    found = azm.diagnose(out)
    assert not found.attrs["reportable"]
    assert "the end of its range cuts" in found.loc["phi", "note"]


@pytest.mark.parametrize("sides", [(1, 1, 1, -1), (1, 1)])
def test_an_angle_that_barely_reaches_the_end_of_its_range_is_reported(sides):
    out = azm.summarize(walled_in(0.15, sides), model=phase_model(0.15))
    assert azm.diagnose(out).attrs["reportable"]
    assert azm.table(out, mode=0).loc["phi", "mean"] == pytest.approx(0.15, abs=0.005)


@pytest.mark.parametrize("model", [{"top": np.pi}, {"log_prior": lambda x: -3 * x["phi"]}])
def test_a_real_bound_on_an_angle_cuts_nothing(model):
    out = azm.summarize(walled_in(0.025, (1, 1)), model=phase_model(0.025, **model))
    assert azm.diagnose(out).attrs["reportable"]


def test_a_real_bound_cuts_nothing_under_a_stated_role():
    model = phase_model(0.025, top=np.pi)
    out = azm.summarize(walled_in(0.025, (1, 1)), azm.Periodic("phi"), model=model)
    assert azm.diagnose(out).attrs["reportable"]


def test_a_model_shows_the_cut_of_a_range_that_starts_anywhere():
    model = azm.Model(
        log_prior=lambda x: 0 * x["month"],
        log_likelihood=lambda x: 400 * np.cos((x["month"] - 1) * TURN / 12 - 0.025),
        support={"month": (1, 13)},
    )
    out = azm.summarize({"month": 1 + walled_in(0.025, (1, 1))["phi"] * 12 / TURN}, model=model)
    assert "the end of its range cuts" in azm.diagnose(out).loc["month", "note"]


@pytest.mark.parametrize("low", [0, -3])
def test_a_score_that_piles_up_short_of_a_whole_turn_is_no_angle(low):
    score = low + 6 * scipy.special.expit(np.random.default_rng(0).normal(0, 3, (4, 500)))
    assert not azm.suggest_roles({"score": score})


def test_a_model_may_fail_outside_the_support_of_a_variable_that_presses_on_it():
    table = -20 * np.linspace(0, 1, 1001)
    model = azm.Model(
        log_prior=lambda x: 0 * x["p"],
        log_likelihood=lambda x: table[(1000 * x["p"]).astype(int)],
        support={"p": (0, 1)},
    )
    draws = {"p": np.random.default_rng(0).exponential(0.05, (2, 300))}
    assert not azm.suggest_roles(draws, model=model)
