import numpy as np
import pytest

import arviz_multimodal as azm
from tests import synthetic as syn


def test_a_second_axis_and_labels_are_noticed():
    raw = syn.switched(syn.mixture()[0])
    with pytest.warns(azm.MultimodalWarning, match=r"'p' evidently.*dims=\['k', 'k_to'\]"):
        syn.relabel(raw, dims="k")
    with pytest.warns(azm.MultimodalWarning, match="'z' evidently.*allocation='z'"):
        syn.relabel(raw, allocation=None)


def test_a_small_fall_counts_among_independent_draws_and_diagnose_repeats_it():
    clean = syn.mixture(draws=200, chains=4)[0][["mu"]]
    clean["dwell"] = clean.mu / 20 + np.random.default_rng(0).normal(size=clean.mu.shape)
    raw = syn.switched(clean, by_chain=True)
    raw["dwell"] = ((*syn.SAMPLE, "dwell_dim_0"), raw.dwell.values)
    with pytest.warns(azm.MultimodalWarning, match=r"'dwell' evidently.*fall by 1\d%"):
        row = azm.diagnose(azm.relabel(raw, "k")).loc["dwell"]
    assert (row["verdict"], row["note"]) == (
        "unconverged",
        "still switches: pass dims=['k', 'dwell_dim_0']",
    )


def test_an_axis_of_the_same_size_is_no_evidence():
    raw = syn.switched(syn.mixture()[0])
    noise = np.random.default_rng(0).normal(size=(2, 40, 4))
    raw["noise"], raw["slope"] = (((*syn.SAMPLE, "j"), v) for v in (noise, noise + np.arange(4)))
    np.testing.assert_array_equal(syn.aligned(syn.relabel(raw)).slope, raw.slope)


def test_reordering_draws_that_never_switch_names_what_stayed_behind():
    raw = syn.mixture(chains=1)[0][["mu", "w"]].isel(k=[3, 1, 0, 2])
    raw["w"] = ((*syn.SAMPLE, "w_dim_0"), raw.w.values)
    with pytest.warns(azm.MultimodalWarning, match="cannot show whether 'w'"):
        azm.relabel(raw, "k", by="mu")
    flipped = -syn.factors(size=1)[["W", "F"]].isel(factor=0, drop=True)
    with pytest.warns(azm.MultimodalWarning, match="cannot show whether 'F'"):
        anchor = flipped["item"].values[abs(flipped.W.mean(syn.SAMPLE)).values.argmax()]
        azm.align_loadings(flipped, "W", None, symmetry="sign", anchors={None: anchor})


def test_turning_draws_that_never_switch_names_what_stayed_behind():
    raw = syn.factors(size=2)[["W", "F"]]
    raw["W"] = raw.W.copy(data=raw.W.values @ [[0.8, 0.6], [-0.6, 0.8]])
    raw["F"] = ((*syn.SAMPLE, "F_dim_0", "person"), raw.F.values)
    with pytest.warns(azm.MultimodalWarning, match="cannot show whether 'F'"):
        azm.align_loadings(raw, "W", "factor", symmetry="rotation")


def test_scores_under_another_name_are_noticed():
    raw = syn.turned(syn.factors(), "rotation")
    raw["F"] = ((*syn.SAMPLE, "F_dim_0", "person"), raw.F.values)
    with pytest.warns(azm.MultimodalWarning, match="list 'F' in linked.*'F_dim_0'"):
        syn.align(raw, linked="Phi")


@pytest.mark.parametrize(
    ("letter", "role", "fix"),
    [
        ("d", azm.Components("component", allocation="z"), "'w' evidently.*w_dim_0"),
        ("e", azm.Components("state"), "'P' evidently.*state_to"),
        ("j", azm.Loadings("a", None, symmetry="sign", linked="theta"), "'b' in linked"),
    ],
)
def test_omissions_in_real_fits(fit, letter, role, fix):
    using = "relabel" if isinstance(role, azm.Components) else "align_loadings"
    with pytest.warns(azm.MultimodalWarning, match=fix):
        azm.summarize(fit(letter), role, using=using)
