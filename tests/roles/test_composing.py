import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.alignment.stored import stored_alignments
from arviz_multimodal.data.draws import flatten
from tests import synthetic as syn
from tests.roles import planted

ALIGNERS = ["relabel", "align_loadings"]
CLUSTERS = azm.Components("k")
OWN_FACTORS = {"symmetry": "rotation", "linked": "F", "within": "k"}
FACTORS = azm.Loadings("W", "factor", **OWN_FACTORS)


@pytest.fixture(scope="module")
def analysed():
    raw, truth = planted.analysers()
    return raw, truth, azm.summarize(raw, CLUSTERS, FACTORS, using=ALIGNERS)


def product(draws):
    return xr.dot(draws.W, draws.F, dim="factor")


def test_a_mixture_of_factor_analysers(analysed):
    raw, truth, out = analysed
    xr.testing.assert_allclose(syn.aligned(out), truth, atol=0.15)
    xr.testing.assert_allclose(product(syn.aligned(out)), product(truth))
    assert out["alignment"]["factor_rotation"].dims == (*syn.SAMPLE, "k", "factor", "factor_bis")
    chained = azm.align_loadings(azm.relabel(raw, "k", by="mu"), "W", "factor", **OWN_FACTORS)
    xr.testing.assert_allclose(syn.aligned(chained), syn.aligned(out))


def test_clusters_that_differ_only_in_their_loadings():
    raw, truth = (draws[["W"]] for draws in planted.analysers())
    loadings = azm.Loadings("W", "factor", symmetry="rotation", within="k")
    out = azm.summarize(raw, CLUSTERS, loadings, using=ALIGNERS)
    xr.testing.assert_allclose(syn.aligned(out), truth, atol=0.15)


def test_a_rerun_starts_from_the_earlier_role_and_leaves_nothing_stale(analysed):
    raw, _, out = analysed
    with pytest.warns(azm.MultimodalWarning, match="'F' has a dim") as caught:
        fewer = azm.align_loadings(out, "W", "factor", symmetry="rotation", within="k")
    assert len(caught) == 1
    xr.testing.assert_allclose(syn.aligned(fewer), syn.aligned(out).drop_vars("F"))
    again = azm.align_loadings(fewer, "W", "factor", **OWN_FACTORS)
    xr.testing.assert_allclose(syn.aligned(again), syn.aligned(out))
    relabelled = azm.relabel(out, "k")
    assert "factor_rotation" not in syn.group(relabelled, "alignment")
    xr.testing.assert_equal(syn.aligned(relabelled), syn.aligned(azm.relabel(raw, "k")))


def test_reordered_clusters_take_their_factors_along(analysed):
    raw, _, out = analysed
    named = azm.reorder(out, "k", by=["b", "c", "a"], names=["x", "y", "z"])
    expected = syn.aligned(out).isel(k=[1, 2, 0]).assign_coords(k=["x", "y", "z"])
    xr.testing.assert_allclose(syn.aligned(named), expected)
    again = azm.align_loadings(named, "W", "factor", **OWN_FACTORS)
    xr.testing.assert_allclose(syn.aligned(again), expected)
    both = syn.container(other=raw, **{g: syn.group(named, g) for g in syn.groups(named)})
    carried = syn.group(azm.apply_alignment(both, "other"), "other_aligned")
    xr.testing.assert_allclose(carried, expected)


def test_stored_transforms_give_the_aligned_draws_and_undo_them(analysed):
    raw, _, out = analysed
    point = start = {name: flatten(raw[name]) for name in raw}
    stored = stored_alignments(azm.Context(out, {}).ledger)
    for each in stored:
        point = each.action.mover(raw)(point, each.transform)
    for name in raw:
        np.testing.assert_allclose(point[name], flatten(syn.aligned(out)[name]), atol=1e-12)
    for each in stored[::-1]:
        point = each.action.mover(raw)(point, each.transform.inverse())
    np.testing.assert_allclose(point["W"], start["W"], atol=1e-12)


def test_the_group_within_entries_is_the_product_of_theirs():
    draws = planted.analysers()[0]
    action = azm.Loadings("W", "factor", symmetry="signed_permutation", within="k").action(draws)
    symmetry, size = action.symmetry, action.size(draws)
    listed = {matrix.tobytes() for matrix in symmetry.elements(size).matrix() + 0.0}
    assert len(listed) == symmetry.count(size) == 8**3
    generators, reached = symmetry.generators(size).matrix(), np.eye(size)[None]
    for _ in range(9):
        products = (reached[:, None] @ generators).reshape(-1, size, size)
        reached = np.unique(np.concatenate([reached, products]) + 0.0, axis=0)
    assert {matrix.tobytes() for matrix in reached} == listed
    elements = symmetry.sample(size, 20, np.random.default_rng(0))
    np.testing.assert_array_equal(symmetry.match(elements.matrix().mT).matrix(), elements.matrix())


def test_mixtures_within_groups():
    truths = [syn.mixture(seed)[0] for seed in range(3)]
    truths[2]["z"] = truths[2].z.clip(1, 2)  # so that, alone, its labels could count from 1

    def joined(groups):
        return xr.concat(groups, "group").drop_vars("alpha").transpose(*syn.SAMPLE, ..., "group")

    raw = joined([syn.switched(truths[0], 1), syn.switched(truths[1], 2), truths[2]])
    xr.testing.assert_equal(syn.aligned(syn.relabel(raw, within="group")), joined(truths))
    one = syn.relabel(raw.assign_coords(group=[7, 8, 9]), within="group", coords={"group": 8})
    np.testing.assert_array_equal(syn.aligned(one).mu, truths[1].mu)


def test_labels_within_groups_are_not_pooled_into_one_partition():
    rng = np.random.default_rng(0)
    order = planted.orders(rng, 2, 3)
    mu = planted.take(planted.around(rng, [[0, 3], [1, 5], [-4, -1]], 0.1), order)
    z = np.argsort(order)[..., np.arange(12) % 2]
    raw = planted.dataset(mu=(("site", "k"), mu), z=(("site", "obs"), z))
    out = azm.summarize(raw, azm.Components("k", allocation="z", within="site"))
    assert "partition" not in syn.groups(out) and out["modes"].sizes["mode"] == 1
    assert (syn.aligned(out).z == np.arange(12) % 2).all()


def test_factors_as_many_as_the_clusters_are_not_taken_for_clusters():
    raw = planted.analysers()[1].isel(k=[1, 0])
    loadings = azm.Loadings("W", "factor", symmetry="rotation", linked="F", within="k")
    out = azm.summarize(raw, azm.Components("k"), loadings, using=["relabel", "align_loadings"])
    np.testing.assert_array_equal(syn.aligned(out).mu, raw.mu)  # with no warning


def test_two_sets_of_components_share_a_variable():
    rng = np.random.default_rng(0)
    truth = planted.around(rng, np.add.outer([0, 4, 8], [0, 1]), 0.05)
    rows = planted.take(truth, planted.orders(rng, 3))
    raw = planted.dataset(blocks=(("k", "j"), planted.take(rows.mT, planted.orders(rng, 2)).mT))
    out = azm.summarize(raw, CLUSTERS, azm.Components("j"), using="relabel")
    np.testing.assert_array_equal(syn.aligned(out).blocks, truth)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ([FACTORS, CLUSTERS], "give Components first"),
        ([CLUSTERS, azm.Loadings("W", "factor", symmetry="rotation", linked="F")], "as within="),
        ([azm.Components("k", exclude="W"), FACTORS], "leaves 'W' out"),
        ([azm.Components("k", within="item")], "needs that dim once"),
        ([azm.Components("k", within="k")], "the axis being aligned"),
        ([azm.Components("k", within="nothing")], "no dim 'nothing'"),
        ([FACTORS, azm.Periodic("W")], "both act on 'W'"),
        ([FACTORS, azm.Positions("W", ["k", "item"], "factor", linked="F")], "both act on"),
    ],
)
@pytest.mark.filterwarnings("ignore::arviz_multimodal.MultimodalWarning")
def test_roles_that_contradict_each_other(analysed, roles, message):
    with pytest.raises(ValueError, match=message):
        azm.summarize(analysed[0], *roles)


def test_a_role_within_entries_is_tested_against_a_model():
    raw, items = planted.analysers()[0], np.arange(48).reshape(6, 8)
    model = azm.Model(
        log_prior=lambda x: -(x["mu"] ** 2).sum(axis=1),
        log_likelihood=lambda x: (x["W"] @ x["F"].mT * items).sum(axis=(1, 2, 3)),
    )
    role = azm.Loadings("W", "factor", symmetry="rotation", within="k")
    with pytest.raises(ValueError, match="moves too: list 'F' in linked"):
        azm.summarize(raw, azm.Components("k"), role, model=model)
