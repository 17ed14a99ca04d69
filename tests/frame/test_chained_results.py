"""Results stay true to their draws, whatever is called or replaced afterwards."""

import arviz as az
import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn


@pytest.fixture(scope="module")
def raw():
    return syn.switched(syn.mixture()[0])


@pytest.fixture(scope="module")
def result(raw):
    prior = syn.switched(syn.mixture(1, draws=30, chains=1)[0], 2)
    return azm.summarize(syn.container(posterior=raw, prior=prior), syn.components())


def with_group(result, **changes):
    return syn.container(**{name: syn.group(result, name) for name in syn.groups(result)} | changes)


def test_replaced_draws_outdate_their_results(raw, result):
    other = raw.assign(z=raw.z.copy(data=np.sort(raw.z.values, axis=2) // 2))
    replaced = with_group(result, posterior=other)
    chained, fresh = azm.credible_ball(replaced, "z"), azm.credible_ball(other, "z")
    xr.testing.assert_equal(syn.group(chained, "credible_ball"), syn.group(fresh, "credible_ball"))
    assert syn.groups(chained) == syn.groups(fresh) | {"prior"}
    for reader in (azm.diagnose, azm.plot_psm, azm.plot_aligned_trace):
        with pytest.raises(ValueError, match="'z' were replaced"):
            reader(replaced)


def test_another_dtype_or_a_new_variable_outdates_nothing(raw, result):
    same = raw.assign(z=raw.z.astype(float), mu=raw.mu.astype(np.float32), new=raw.alpha + 1)
    assert syn.groups(azm.similarity(with_group(result, posterior=same), "z")) == syn.groups(result)


def test_results_of_the_prior_leave_those_of_the_posterior_in_either_order(result):
    after = azm.summarize(result, syn.components(), group="prior")
    fit = syn.container(**{name: syn.group(result, name) for name in ("posterior", "prior")})
    first = azm.summarize(fit, syn.components(), group="prior")
    for out in (after, azm.summarize(first, syn.components()), syn.relabel(after, group="prior")):
        for name in syn.groups(result):
            xr.testing.assert_equal(syn.group(out, name), syn.group(result, name))
        xr.testing.assert_equal(syn.group(out, "prior_aligned"), syn.group(first, "prior_aligned"))
        xr.testing.assert_equal(syn.group(out, "prior_alignment"), syn.group(first, "alignment"))
        assert azm.diagnose(out).equals(azm.diagnose(result))
    assert "prior_modes" in syn.groups(after) - syn.groups(syn.relabel(after, group="prior"))


def test_a_group_is_carried_by_its_coords_not_its_positions(raw, result):
    reordered = raw[["mu"]].isel(k=[2, 0, 1, 3])
    out = azm.apply_alignment(with_group(result, predictions=reordered), "predictions")
    xr.testing.assert_equal(out["predictions_aligned"]["mu"], syn.aligned(result).mu)
    renamed = with_group(result, predictions=reordered.assign_coords(k=list("wxyz")))
    with pytest.raises(ValueError, match="has the labels 'w'"):
        azm.apply_alignment(renamed, "predictions")


def test_repeated_draw_coords_are_read_by_position(raw):
    twice = raw.assign_coords(draw=np.arange(40) % 20)
    stats = xr.Dataset({"lp": -(twice.alpha**2)})
    fit = syn.container(posterior=twice, predictions=twice[["mu"]], sample_stats=stats)
    out = azm.summarize(fit, syn.components(), options={"modes": {"log_density": stats.lp}})
    carried = azm.apply_alignment(out, "predictions")["predictions_aligned"]["mu"]
    np.testing.assert_array_equal(carried, syn.mixture()[0].mu)
    assert azm.diagnose(out).loc["mu", "r_hat"] < 1.1
    for ambiguous in ({"coords": {"draw": [0, 1]}}, {"pivot": {"chain": 0, "draw": 1}}):
        with pytest.raises(ValueError, match="'draw' repeats"):
            syn.relabel(twice, **ambiguous)


@pytest.mark.parametrize("dtype", [str, object])
def test_labels_that_are_the_text_of_the_coords(raw, dtype):
    text = raw.assign(z=raw.z.copy(data=raw.k.values[raw.z.values].astype(dtype)))
    out = azm.summarize(text, syn.components())
    truth = raw.k.values[np.arange(48) % 4]
    np.testing.assert_array_equal(out["mode_estimates"]["z"][0], truth)
    assert sorted(out["partition"]["z_component"].values) == list(raw.k.values)
    assert azm.diagnose(out).loc["mu", "r_hat"] < 1.1


@pytest.mark.parametrize("by_chain", [True, False])
def test_switching_that_an_allocation_leaves_in_is_named_with_the_role_to_add(by_chain):
    raw = syn.switched(syn.mixture()[0], by_chain=by_chain)[["mu", "z"]]
    row = azm.diagnose(azm.summarize(raw, azm.Allocation("z"))).loc["mu"]
    assert row["verdict"] == "unconverged"
    assert "switches" in row["note"] and "Components('k', allocation='z')" in row["note"]


def test_an_ordinary_fit_needs_no_role(capsys):
    out = azm.summarize({"x": np.random.default_rng(0).normal(size=(4, 100, 3))})
    assert syn.groups(out) == {"posterior", "modes", "mode_estimates", "representative"}
    assert "no symmetry is assumed" in capsys.readouterr().out


@pytest.mark.parametrize("method", ["rsp", "match_align", "procrustes", "weighted_procrustes"])
@pytest.mark.parametrize("large", [[0], [0, 3, 6, 9], list(range(1, 12))], ids=str)
def test_an_items_units_do_not_decide_the_alignment(method, large):
    truth = 0.8 * np.tile(np.eye(3), (4, 1))
    truth[0] = [0.6, 0.5, 0]
    units = np.where(np.isin(np.arange(12), large), 100, 1)[:, None]
    draws = {"W": units * (truth + 0.05 * np.random.default_rng(0).normal(size=(2, 60, 12, 3)))}
    for symmetry in ["rotation", "signed_permutation"][: 1 if "procrustes" in method else 2]:
        out = azm.align_loadings(draws, "W", "W_dim_1", symmetry=symmetry, method=method)
        mean = np.abs(syn.aligned(out).W.mean(syn.SAMPLE).values / units)
        assert mean[1:].max(axis=1).min() > 0.65


def test_sets_of_partitions_keep_their_own_probability():
    for call in (azm.credible_ball, azm.subpartition):
        assert call.__kwdefaults__["prob"] == 0.95


def test_prob_none_is_arviz_own(result):
    loadings = syn.align(syn.factors(), "sign")
    with az.rc_context({"stats.ci_prob": 0.01}):
        assert azm.summarize_loadings(loadings, "W", prob=None).attrs["prob"] == 0.01
    with az.rc_context({"stats.ci_prob": 0.5}):
        for call in (azm.credible_ball, azm.subpartition):
            found, wanted = (call(result, "z", prob=prob)[call.__name__] for prob in (None, 0.5))
            xr.testing.assert_identical(found["z"], wanted["z"])
        assert (
            azm.mode_intervals(azm.representative({"x": [np.arange(99.0)]}), "x", prob=None).prob
            == 0.5
        )
