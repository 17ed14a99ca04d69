import numpy as np
import pytest
import scipy.spatial
import xarray as xr
from scipy.spatial.distance import pdist

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.roles import planted


def align(draws, *before, **options):
    role = azm.Positions("z", "node", "axis", **{"linked": "centre"} | options)
    return azm.summarize(
        draws, *before, role, using=["align_positions", "relabel"][: 1 + len(before)]
    )


def distances(draws):
    both = np.concatenate([draws.z.values, draws.centre.values], axis=2)
    return np.array([pdist(draw) for draw in both.reshape(-1, *both.shape[2:])])


@pytest.mark.parametrize(("size", "scale"), [(1, False), (2, False), (3, True), (5, False)])
def test_the_truth_is_recovered_and_distances_are_kept(size, scale):
    raw, truth = planted.points(size=size, scale=scale)
    aligned = syn.aligned(align(raw, scale=scale))
    ratio = distances(aligned) / distances(raw)
    np.testing.assert_allclose(ratio, ratio[:, :1] + 0 * ratio if scale else 1, rtol=1e-7)
    mean = aligned.z.mean(syn.SAMPLE).values
    assert scipy.spatial.procrustes(truth, mean)[2] < 1e-4
    assert aligned.std(syn.SAMPLE).to_dataarray().max() < 0.05
    spread = mean.T @ mean
    np.testing.assert_allclose(spread, np.diag(np.sort(np.diag(spread))[::-1]), atol=1e-8)


def test_each_draw_is_scipys_fit_to_the_mean():
    raw = planted.points(noise=0.7)[0]
    aligned = syn.aligned(align(raw)).z
    mean, draw = aligned.mean(syn.SAMPLE).values, raw.z.values[1, 7]
    centred = draw - draw.mean(axis=0)
    expected = centred @ scipy.linalg.orthogonal_procrustes(centred, mean)[0]
    np.testing.assert_allclose(aligned[1, 7], expected, atol=1e-5)


def test_runs_repeat_even_for_a_symmetric_grid():
    def mean(seed):
        rng = np.random.default_rng(seed)
        grid = np.indices((5, 3)).reshape(2, -1).T * 1.0
        z = planted.around(rng, grid, 0.02) @ planted.turns(rng, 2) + 1e8
        draws = planted.dataset(z=(("node", "axis"), z))
        return syn.aligned(align(draws, linked=(), scale=True)).z.mean(syn.SAMPLE)

    for seed in (1, 2, 3):
        np.testing.assert_allclose(mean(seed), mean(0), atol=0.02)


def test_points_on_a_line_need_no_axis():
    raw = planted.points(size=1)[0]
    role = azm.Positions("z", "node", None, linked="centre")
    found = azm.summarize(
        syn.container(posterior=raw.squeeze(), other=raw.squeeze()), role, using="align_positions"
    )
    expected = syn.aligned(align(raw)).squeeze()
    xr.testing.assert_allclose(syn.aligned(found), expected)
    xr.testing.assert_allclose(
        syn.group(azm.apply_alignment(found, "other"), "other_aligned"), expected
    )


def test_cluster_centres_are_relabelled_before_or_after_they_move():
    raw = planted.points()[0]
    raw["centre"].values = planted.take(
        raw.centre.values, planted.orders(np.random.default_rng(0), 3)
    )
    first = syn.aligned(align(raw, azm.Components("k")))
    last = syn.aligned(azm.relabel(align(raw), "k"))
    assert first.centre.std(syn.SAMPLE).max() < 0.05
    np.testing.assert_allclose(np.sort(first.centre, axis=2), np.sort(last.centre, axis=2))


def test_points_that_were_not_linked_get_a_warning():
    raw = planted.points()[0]
    with pytest.warns(azm.MultimodalWarning, match="'centre' has a dim .* list it in linked"):
        assert "centre" not in syn.aligned(align(raw, linked=()))
    raw["centre"] = raw.centre.rename(axis="other")
    with pytest.warns(azm.MultimodalWarning, match=r"axis_dim=\['axis', 'other'\]"):
        align(raw, linked=())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(z=d.z.expand_dims(time=2, axis=2)), "also has the dim 'time'"),
        (lambda d: d.assign(centre=d.centre.rename(axis="x")), "exactly one among 'axis'"),
        (lambda d: d.assign(z=d.z.where(d.draw != 3)), "'z' is NaN"),
        (lambda d: d.assign(z=d.z.where(d.draw != 3, 0.1)), "coincide in 2 draws"),
        (lambda d: d.rename(node="n"), "no dim 'node'"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        align(change(planted.points()[0]), scale=True)
