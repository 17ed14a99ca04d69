"""Ordinary variations give the clean answer, extreme input the right one, bad input an error."""

import inspect
import re
from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.robustness.answers import ANSWERS, PICTURES
from tests.robustness.calls import (
    CALLS,
    NEEDING,
    NEEDING_MANY_DRAWS,
    NOISE_SD,
    READERS,
    TILT,
    numbers,
    scrambled,
    unscrambled,
)

pytestmark = pytest.mark.filterwarnings("ignore::arviz_multimodal.MultimodalWarning")


def test_every_public_function_is_called():
    functions = {name for name in azm.__all__ if inspect.isfunction(getattr(azm, name))}
    assert functions - {*CALLS, *READERS} == {"load_example", "register", "summarizers"}


def each_array(draws, change):
    return draws.map(lambda variable: variable.copy(data=change(variable.values)))


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def odd_coords(draws):
    return draws.assign_coords(
        chain=[f"α/{chain}" for chain in range(draws.sizes["chain"])],
        draw=1000 + 7 * np.arange(draws.sizes["draw"]),
        obs=pd.date_range("2020-01-01", periods=draws.sizes["obs"]),
        item=[f"${{é}}^{item}$" for item in range(draws.sizes["item"])],
    )


def strided_with_warm_up(draws, folder):
    draws = odd_coords(each_array(draws, lambda v: np.repeat(v, 2, axis=-1)[..., ::2]))
    return syn.container(posterior=draws, warmup_posterior=draws.isel(draw=[0]) * 0)


def narrow_fortran_samples_last(draws, folder):
    draws = draws.transpose(..., "draw", "chain")
    return each_array(draws, lambda v: v.astype("f4" if v.dtype.kind == "f" else "i1", order="F"))


def big_endian_reordered_stacked(draws, folder):
    draws = each_array(draws, lambda v: v.astype(v.dtype.newbyteorder(">")))
    draws = odd_coords(draws).transpose("chain", "draw", "factor", "person", "item", ...)
    return az.extract(syn.container(posterior=draws))


def lazily_opened(draws, folder):
    odd_coords(draws).to_netcdf(folder / "fit.nc", engine="h5netcdf")
    return xr.open_dataset(folder / "fit.nc", engine="h5netcdf")


VARIATIONS = [
    strided_with_warm_up,
    narrow_fortran_samples_last,
    big_endian_reordered_stacked,
    lazily_opened,
]


def runner(data, many_draws=None):
    """Run any call on the data by its name, once. The readers share one summary."""

    @cache
    def run(name):
        if name in READERS:
            return READERS[name](run("summarize"))
        return CALLS[name](many_draws if name in NEEDING_MANY_DRAWS else data)

    return run


@pytest.fixture(scope="module")
def posterior():
    """Read-only, so a call that wrote to its input would fail."""
    return each_array(scrambled(unscrambled()), read_only)


@pytest.fixture(scope="module")
def many_draws():
    return each_array(unscrambled(draws=1000), read_only)


@pytest.fixture(scope="module")
def clean(posterior, many_draws):
    return runner(posterior, many_draws)


@pytest.fixture(scope="module", params=VARIATIONS)
def varied(request, posterior, many_draws, tmp_path_factory):
    fits = (posterior, many_draws)
    return runner(*(request.param(fit, tmp_path_factory.mktemp("fit")) for fit in fits))


# What has no value on this posterior: the ESS of a sole mode, and the mass of stuck chains.
UNDEFINED = {
    "summarize": {("modes", "ess")},
    "modes": {("modes", "ess")},
    "reweight": {("modes", "ess")},
    "reorder": {("modes", "ess")},
    "representative": {("modes", "mass"), ("modes", "mass_error")},
}


@pytest.mark.parametrize("name", [*CALLS, *READERS])
def test_the_clean_answer_has_numbers_to_compare(clean, name):
    """NaN equals NaN below, so a call that declined would pass on any input."""
    found = numbers(clean(name))
    empty = {key for key, values in found.items() if pd.isna(values).all()}
    assert empty <= UNDEFINED.get(name, set())
    assert empty < found.keys()


def test_the_clean_evidence_and_prior_effect_are_those_of_the_normal_model(clean):
    def evidence(prior_mean):
        return scipy.stats.norm.logpdf(1 - TILT, prior_mean + TILT, np.sqrt(2) * NOISE_SD).sum()

    effect = clean("prior_effect")
    assert clean("log_evidence")["estimate"] == pytest.approx(evidence(1), abs=0.03)
    assert effect["log_bayes_factor"] == pytest.approx(evidence(1) - evidence(1.02), abs=0.07)
    np.testing.assert_allclose(effect["mean"].sel(prior="neutral"), 1.01, atol=0.003)


@pytest.mark.parametrize("name", [*CALLS, *READERS])
def test_ordinary_variations_give_the_clean_answer(clean, varied, name):
    found, expected = numbers(varied(name)), numbers(clean(name))
    assert found.keys() == expected.keys() != set()
    for key, values in expected.items():
        # An exemplar is an item's own label, and an embedding depends on the order of entries.
        if re.search("exemplar|embedding|plot_modes.*points", f"{name} {key}"):
            assert found[key].shape == values.shape
        elif values.dtype.kind in "biuf":
            tolerance = 0.02 if name == "diagnose" else 1e-4  # ranks react to rounding
            np.testing.assert_allclose(found[key], values, tolerance, 1e-4, err_msg=str(key))
        else:
            np.testing.assert_array_equal(found[key], values, err_msg=str(key))


def agreeing(*shape):
    """Unscrambled draws that all hold one partition."""
    truth = unscrambled(*shape)
    truth["z"][...] = np.arange(truth.sizes["obs"]) % truth.sizes["k"]
    return truth


SHAPES = {  # chains, draws, components or factors, items
    "one_of_each": (1, 1, 1, 1),
    "one_draw": (1, 1, 2, 9),
    "one_item": (2, 3, 2, 1),
    "one_chain_and_component": (1, 12, 1, 2),
}


@pytest.fixture(scope="module", params=SHAPES)
def tiny(request):
    truth = agreeing(*SHAPES[request.param])
    raw = scrambled(truth)
    return runner(raw), raw, truth


@pytest.mark.parametrize("name", ANSWERS)
def test_one_chain_draw_item_component_or_factor(tiny, name):
    run, raw, truth = tiny
    if name == "relabel_data" and raw.sizes["obs"] == 1:
        with pytest.raises(ValueError, match="observed data is constant"):
            run(name)
    elif name == "modes" and raw.sizes["factor"] == 1 < raw.sizes["draw"]:
        # The call has no role for the one factor, whose two signs are then modes.
        is_positive = raw.W.values[0, :, 0, 0] > 0
        label = run(name)["modes"]["label"].values[0]
        np.testing.assert_array_equal(label == label[0], is_positive == is_positive[0])
    else:
        ANSWERS[name](run(name), raw, truth)


@pytest.mark.parametrize("name", PICTURES)
def test_the_smallest_results_are_plotted(tiny, name):
    run, raw, _ = tiny
    PICTURES[name](run(name), run("summarize"))
    if raw.z.size == 1:  # where every axis has no extent
        run(name)["figure"].draw_without_rendering()


def test_few_draws_suggest_no_role_and_have_no_r_hat(tiny):
    run, raw, _ = tiny
    assert run("suggest_roles") == []
    assert np.isnan(run("diagnose").loc["mu", "r_hat"]) == (raw.sizes["draw"] < 4)


def once(value):
    def change(variable):
        values = variable.values.astype(float)
        values.flat[values.size // 2] = value
        return variable.copy(data=values)

    return change


FAULTS = {
    "is NaN or infinite in 1 of 48 draws": once(np.nan),
    "is NaN or infinite in 1 of 48 draws, first at chain α/1": once(-np.inf),
    r".*padded with NaN.*slice\(20\)": lambda x: x.where((x.chain == 0) | (x.draw < 20)),
    "has no draws": lambda x: x.isel(chain=0, draw=0, drop=True),
}


@pytest.mark.parametrize(
    ("needed", "name"), [(needed, name) for needed in NEEDING if needed for name in NEEDING[needed]]
)
def test_bad_values_are_refused_by_name(posterior, needed, name):
    for cause, fault in FAULTS.items():
        if (needed, cause) == ("mu", "has no draws"):
            continue  # a parameter without draws is a constant, which is no fault
        data = odd_coords(posterior.assign({needed: fault(posterior[needed])}))
        with pytest.raises(ValueError, match=f"'{needed}' {cause}"):
            CALLS[name](data.transpose(..., "draw", "chain"))


@pytest.mark.parametrize("name", CALLS)
def test_no_draws_are_refused(posterior, name):
    with pytest.raises(ValueError, match="no draws"):
        CALLS[name](posterior.isel(draw=[]))


RELABELLING_Z = ["summarize", "relabel_ecr", "relabel_data", "apply_alignment"]
WEIGHING = ["relabel_stephens", "membership", "draw_allocations"]
READING = NEEDING | {
    # Without its mean, memberships do not identify a component, so no relabelling is the right one.
    "mu": [name for name in NEEDING["mu"] if name != "relabel_stephens"],
    "w": WEIGHING,
    "psi": [*NEEDING["psi"], "factor_log_likelihood"],
}

# The variable, its change, the calls that must refuse it and why. The others must be right.
WILD = {
    "label -1": ("z", once(-1), RELABELLING_Z, "out of range"),
    "label 3 of 3": ("z", once(3), RELABELLING_Z, "out of range"),
    "label 2**31": ("z", once(2**31), RELABELLING_Z, "out of range"),
    "label 2**62": ("z", once(2**62), RELABELLING_Z, "out of range"),
    "label 1e100": ("z", once(1e100), NEEDING["z"], "as large as|out of range"),
    "label 0.5": ("z", once(0.5), NEEDING["z"], "'z' has fractional values"),
    "label 1e-300": ("z", once(1e-300), NEEDING["z"], "'z' has fractional values"),
    "one huge mean": ("mu", once(1e100), [], ""),
    "equal means": ("mu", lambda mu: mu * 0, [], ""),
    "a negative weight": ("w", once(-1), WEIGHING, "'w' .*negative"),
    "no weight": ("w", lambda w: w * 0, WEIGHING, "'w' does not sum to one"),
    "huge weights": ("w", lambda w: w * 1e100, WEIGHING, "'w' does not sum to one"),
    "zero loadings": ("W", lambda w: w * 0, [], ""),
    "tiny loadings": ("W", lambda w: w * 1e-100, [], ""),
    "huge loadings": ("W", lambda w: w * 1e100, [], ""),
    "no noise": ("psi", lambda psi: psi * 0, ["factor_log_likelihood"], "not always positive"),
    "negative noise": ("psi", once(-1), ["factor_log_likelihood"], "not always positive"),
    "huge noise": ("psi", lambda psi: psi * 1e100, [], ""),
}
WILD_CALLS = [(case, name) for case in WILD for name in READING[WILD[case][0]] if name in ANSWERS]


@pytest.fixture(scope="module")
def agreed():
    truth = agreeing()
    return scrambled(truth), truth


@pytest.mark.parametrize(("case", "name"), WILD_CALLS)
def test_wild_values_get_the_right_answer_or_the_right_refusal(agreed, case, name):
    variable, change, refusing, cause = WILD[case]
    raw, truth = (draws.assign({variable: change(draws[variable])}) for draws in agreed)
    if name in refusing:
        with pytest.raises(ValueError, match=cause):
            CALLS[name](raw)
    else:
        ANSWERS[name](CALLS[name](raw), raw, truth)
