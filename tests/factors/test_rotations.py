import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.optimize import linear_sum_assignment

import arviz_multimodal as azm
from arviz_multimodal.__main__ import main
from arviz_multimodal.data.files import load_tree, save_tree
from tests import synthetic as syn
from tests.factors.correlated import CORRELATION, FACTORS, ITEMS, PATTERN, ZEROS, align, planted

ANSWERS = json.loads(Path(__file__).with_name("rotation_answers.json").read_text())["cases"]
METHODS = ["rsp", "match_align", "procrustes", "weighted_procrustes"]


def mean_loadings(out):
    return syn.aligned(out).W.mean(syn.SAMPLE).values


def one_draw(loadings, **options):
    draws = xr.Dataset({"W": (("draw", "item", "k"), loadings[None])})
    return mean_loadings(align(draws, **options))


@pytest.mark.parametrize("case", range(len(ANSWERS)))
def test_every_rotation_agrees_with_r(case):
    answers = {name: np.array(values, float) for name, values in ANSWERS[case].items()}
    raw, targets = answers.pop("A"), {name: answers.pop(name) for name in ("zeros", "markers")}
    assert len(answers) == 13
    for name, theirs in answers.items():
        kind, *words = name.split("_")
        options = {"oblique": "oblique" in words, "normalize": "normalized" in words}
        ours = one_draw(raw, rotation=targets.get(kind, kind), **options)
        if kind not in targets:
            ours = ours[:, linear_sum_assignment(np.abs(theirs.T @ ours), maximize=True)[1]]
        if kind != "markers":
            ours = ours * np.sign((ours * theirs).sum(axis=0))
        np.testing.assert_allclose(ours, theirs, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("rotation", ["oblimin", "geomin"])
def test_two_factors_reach_the_best_of_all_pairs_of_angles(rotation):
    def criterion(loadings):
        squares = loadings**2
        each = squares.prod(-1) if rotation == "oblimin" else np.sqrt((squares + 0.01).prod(-1))
        return each.sum(axis=-1)

    raw = 0.5 * np.random.default_rng(0).normal(size=(12, 9, 2))
    angles = np.linspace(0, np.pi, 150, endpoint=False)[np.array(np.triu_indices(150, 1)).T]
    axes = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    best = criterion(raw[:, None] @ np.linalg.inv(axes)).min(axis=1)
    out = align(xr.Dataset({"W": (("draw", "item", "k"), raw)}), rotation=rotation)
    ours = criterion(syn.aligned(out).W.values[0])
    assert (ours <= best).all()
    np.testing.assert_allclose(ours, best, rtol=0.01)


@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"rotation": "oblimin", "method": method} for method in METHODS]
    + [{"rotation": "promax"}, {"rotation": "geomin"}, {"rotation": ZEROS, "oblique": True}],
)
def test_an_oblique_rotation_recovers_the_truth_and_keeps_the_model(options, correlated):
    raw = planted(correlated)
    out = align(raw, **options)
    found, correlation = syn.aligned(out), out["alignment"]["k_correlation"]
    assert correlation.dims == ("chain", "draw", "k", "k_bis")
    np.testing.assert_allclose(mean_loadings(out), PATTERN, atol=0.02)
    np.testing.assert_allclose(correlation.mean(syn.SAMPLE), CORRELATION, atol=0.02)
    assert 0.002 < correlation[..., 0, 1].std() < 0.02
    for name in ("F", "mean"):
        after, before = (xr.dot(draws.W, draws[name], dim="k") for draws in (found, raw))
        np.testing.assert_allclose(after, before, atol=1e-12)
    before, after = raw.W.values, found.W.values
    implied = before @ (raw.Phi.values if correlated else np.eye(3)) @ before.mT
    np.testing.assert_allclose(after @ correlation.values @ after.mT, implied, atol=1e-12)
    np.testing.assert_allclose(before @ out["alignment"]["k_rotation"].values, after, atol=1e-12)
    if correlated:
        np.testing.assert_allclose(found.Phi, correlation, atol=1e-12)


@pytest.mark.parametrize("method", ["rsp", "procrustes"])
@pytest.mark.parametrize("rotation", ["quartimax", "principal", ZEROS])
def test_an_orthogonal_rotation_is_that_of_the_truth(rotation, method):
    out = align(planted(), rotation=rotation, method=method)
    truth = one_draw(PATTERN @ np.linalg.cholesky(CORRELATION), rotation=rotation)
    np.testing.assert_allclose(mean_loadings(out), truth, atol=0.01)
    turns = out["alignment"]["k_rotation"].values
    np.testing.assert_allclose(turns @ turns.mT - np.eye(3), 0, atol=1e-12)
    assert "k_correlation" not in out["alignment"]


@pytest.mark.parametrize("rotation", ["quartimax", "principal", "promax", "oblimin"])
def test_units_do_not_matter(rotation):
    raw = planted().W.values[0, 0]
    expected = one_draw(raw, rotation=rotation)
    for unit in (1e-100, 1e100):
        found = one_draw(raw * unit, rotation=rotation) / unit
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_anchors_move_the_correlations_too():
    out = align(planted(), rotation="oblimin", anchors={"a": "x8"})
    order = [2, 0, 1]
    np.testing.assert_allclose(mean_loadings(out), PATTERN[:, order], atol=0.02)
    correlation = out["alignment"]["k_correlation"].mean(syn.SAMPLE)
    np.testing.assert_allclose(correlation, CORRELATION[order][:, order], atol=0.02)


@pytest.mark.parametrize("method", METHODS[:3])
def test_a_target_decides_the_order_and_the_signs_that_it_names(method):
    target = ZEROS[:, ::-1].copy()
    target[0, 2] = -1.4
    options = {"rotation": target, "oblique": True, "method": method}
    out = align(planted(), **options)
    np.testing.assert_allclose(mean_loadings(out), PATTERN[:, ::-1] * [1, 1, -1], atol=0.02)
    with pytest.raises(ValueError, match="target makes 'x1' load negatively"):
        align(planted(), anchors={"c": "x1"}, **options)


def test_a_labelled_target_is_matched_by_label():
    frame = pd.DataFrame(ZEROS, ITEMS, FACTORS).iloc[::-1, [1, 2, 0]]
    array = xr.DataArray(frame, dims=("item", "k"))
    renamed = frame[FACTORS].set_axis(["verbal", "speed", "memory"], axis=1)
    expected = mean_loadings(align(planted(), rotation=ZEROS))
    plain = pd.DataFrame(ZEROS), ZEROS.tolist(), xr.DataArray(ZEROS)
    for target in (frame, frame.T, frame.astype("Float64"), array, array.T, renamed, *plain):
        np.testing.assert_array_equal(mean_loadings(align(planted(), rotation=target)), expected)


def test_a_target_that_leaves_the_rotation_open_is_questioned():
    target = np.full((12, 3), np.nan)
    target[0, 1:] = 0
    with pytest.warns(azm.MultimodalWarning, match="does not determine the rotation"):
        align(planted()[["W"]], rotation=target)


@pytest.mark.filterwarnings("ignore:.*times as uncertain")  # as that one draw makes them
def test_a_draw_with_no_oblique_solution_stays_orthogonal():
    raw = planted()[["W"]].copy(deep=True)
    raw.W[0, 0, :, 2] = 0
    with pytest.warns(azm.MultimodalWarning, match="1 of 60 draws.*orthogonal"):
        out = align(raw, rotation="promax")
    np.testing.assert_allclose(out["alignment"]["k_correlation"][0, 0], np.eye(3), atol=1e-12)
    assert np.abs(syn.aligned(out).W).max() < 2


def test_a_saved_oblique_alignment_carries_and_is_reused(tmp_path):
    raw, target = planted(True), pd.DataFrame(ZEROS, ITEMS, FACTORS)
    fit = xr.DataTree.from_dict({"posterior": raw, "predictions": raw.rename(mean="new")})
    out = align(fit, rotation=target, oblique=True, method="procrustes")
    save_tree(out, tmp_path / "out.nc")
    loaded = load_tree(tmp_path / "out.nc")
    carried = azm.apply_alignment(loaded, "predictions", linked="new")["predictions_aligned"]
    xr.testing.assert_allclose(carried.to_dataset().rename(new="mean"), syn.aligned(out))
    options = {"linked": ["F", "mean", "Phi"], "rotation": target, "oblique": True}
    role = azm.Loadings("W", ["k", "k_to"], symmetry="rotation", **options)
    xr.testing.assert_equal(syn.aligned(azm.modes(loaded, role)), syn.aligned(out))


@pytest.mark.parametrize("method", ["rsp", "procrustes"])
def test_lazy_draws_give_the_same(method):
    raw, options = planted(True), {"rotation": "oblimin", "method": method}
    lazy = syn.aligned(align(raw.chunk(chain=1), **options))
    assert lazy.W.chunks
    xr.testing.assert_allclose(lazy.compute(), syn.aligned(align(raw, **options)), atol=1e-6)


def test_the_command_line_takes_a_name_or_a_file(tmp_path):
    fit, result, target = (str(tmp_path / name) for name in ("fit.nc", "out.nc", "target.csv"))
    save_tree(xr.DataTree.from_dict({"posterior": planted()[["W"]]}), Path(fit))
    pd.DataFrame(ZEROS, ITEMS, FACTORS)[::-1].to_csv(target)
    flags = [fit, "-o", result, "--loadings", "W", "--factor-dims", "k", "--symmetry", "rotation"]
    for rotation in (["oblimin"], [target, "--oblique"]):
        main([*flags, "--rotation", *rotation])
        np.testing.assert_allclose(mean_loadings(load_tree(Path(result))), PATTERN, atol=0.02)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"rotation": "oblimax"}, "Unknown rotation.*'oblimin'"),
        ({}, {"rotation": "oblimin", "symmetry": "sign"}, "forbids"),
        ({}, {"oblique": True}, "'varimax' is orthogonal"),
        ({}, {"rotation": ZEROS.T}, r"shape \(3, 12\).*needs \(12, 3\)"),
        ({}, {"rotation": np.zeros((12, 3, 1))}, r"shape \(12, 3, 1\)"),
        ({}, {"rotation": ZEROS[0]}, "items by factors"),
        ({}, {"rotation": ZEROS * np.nan}, "finite number"),
        ({}, {"rotation": pd.DataFrame(ZEROS, [*ITEMS[1:], "y"])}, "lacks 'x0'.*besides 'y'"),
        (
            {"Phi": lambda d: d.Phi + np.arange(3)},
            {"rotation": "promax"},
            "'Phi'.*not a covariance",
        ),
        ({"Psi": lambda d: 2 * d.Phi}, {"rotation": "promax"}, "'Phi', 'Psi' could be"),
    ],
)
def test_bad_input_names_its_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        align(planted(True).assign(change), **options)


@pytest.mark.filterwarnings("ignore:Duplicate dimension names")
def test_a_covariance_may_have_one_name_for_both_axes():
    raw = planted(True)
    raw = raw.assign(Phi=((*syn.SAMPLE, "k", "k"), raw.Phi.values))
    np.testing.assert_allclose(mean_loadings(align(raw, rotation="oblimin")), PATTERN, atol=0.02)
    summary = azm.summarize_loadings(align(raw), "W", prob=0.1)
    np.testing.assert_allclose(summary.W_covariance, PATTERN @ CORRELATION @ PATTERN.T, atol=0.01)
