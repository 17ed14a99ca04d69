"""Against the answers of salso and mcclust.ext."""

import json

import numpy as np
import pytest

import arviz_multimodal as azm
from benchmarks.partition_cases import CASES

NAMES = ["iris", "galaxy", "ex1", "ex2", "cls_draw1_5", "cls_draw2"]
LONG = ["galaxy", "ex1", "ex2"]
KEYS = ["VI", "binder", "VI_a0.5", "binder_a0.5", "VI.lb", "omARI", "NVI", "ID", "NID"]


def options(key):
    name, _, a = key.partition("_a")
    return {"loss": name.lower().replace(".", "_"), "a": float(a or 1)}


@pytest.fixture(params=NAMES)
def case(request, reference):
    folder = reference / "partitions"
    expected = json.loads((folder / "expected.json").read_text())["cases"][request.param]
    return np.load(folder / f"{request.param}.npz")["draws"], expected


def test_similarity_and_losses(case):
    draws, expected = case
    matrix = azm.similarity(draws)["similarity"]["x"].values
    assert matrix.sum() == pytest.approx(expected["psm"]["sum"], rel=1e-12)
    estimates = {"first_draw": draws[0], "VI_estimate": expected["salso"]["VI"]["partition"]}
    for key in KEYS:
        found = azm.expected_loss(draws, "x", list(estimates.values()), **options(key))
        wanted = [expected["expected_loss"][name][key] for name in estimates]
        np.testing.assert_allclose(found, wanted, atol=1e-10)


# The slowest losses are left out for the posteriors of many thousands of draws.
SEARCHES = [(name, key) for name in NAMES for key in KEYS[: 5 if name in LONG else None]]


@pytest.mark.parametrize(("case", "key"), SEARCHES, indirect=["case"])
def test_search_is_never_worse_than_salso(case, key):
    draws, expected = case
    found = azm.partition(draws, **options(key))["partition"]
    assert found["x_expected_loss"] <= expected["salso"][key]["loss"] + 1e-9


@pytest.mark.parametrize("case", ["iris", "cls_draw2"], indirect=True)
def test_dahl(case):
    draws, expected = case
    found = azm.partition(draws, loss="binder", method="draws")["partition"]
    assert found["x_expected_loss"].item() == pytest.approx(expected["dahl"]["loss"], abs=1e-12)
    assert found["x_loss"].values[0, expected["dahl"]["index"]] == 0


@pytest.mark.parametrize(("metric", "key"), [("VI", "VI"), ("Binder", "binder")])
def test_credible_ball(case, metric, key):
    draws, expected = case
    center, wanted = expected["salso"][key]["partition"], expected["credible_ball"][metric]
    ball = azm.credible_ball(draws, loss=key.lower(), center=center)["credible_ball"]
    assert ball["x_radius"].item() == pytest.approx(wanted["radius"], abs=1e-10)
    for side in ("upper", "lower"):
        found, bound = ball.sel(bound=side), wanted[f"{side}_vertical"]
        assert found["x_distance"].item() == pytest.approx(bound["distance"], abs=1e-10)
        assert found["x_n_clusters"] == bound["n_clusters"][0]


def test_subpartitions_are_at_least_as_large_as_chips(case):
    draws, expected = case
    if "chips" not in expected:
        pytest.skip("salso has no answer for this case")
    level = expected["chips"]["thresholds"][0]
    found = azm.subpartition(draws, prob=level["threshold"])["subpartition"]
    assert (found["x"] >= 0).sum() >= level["n_items"]
    for level in expected["chips"]["thresholds"]:
        assert found["x_curve"][level["n_items"]] >= level["threshold"]
    assert found["x_curve"][:-1].mean() >= expected["chips"]["AUChips"] - 1e-12


@pytest.mark.parametrize("name", ["n500", "n1000_k50"])
def test_generated_cases(reference, name):
    expected = json.loads((reference / "generators/partition_expected.json").read_text())
    draws = CASES[name]()[0]
    for key in ("VI", "binder"):
        found = azm.partition(draws, **options(key))["partition"]
        assert found["x_expected_loss"] <= expected["cases"][name][key]["loss"] + 1e-9
