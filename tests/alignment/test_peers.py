"""Each method's own objective, beside that of the R packages.

``benchmarks/alignment_peers.py`` makes the same comparisons on the large cases.
"""

import json

import numpy as np
import pytest
import xarray as xr
from scipy.special import rel_entr

import arviz_multimodal as azm
from benchmarks.alignment_cases import CASES, class_probs
from tests import synthetic as syn

pytestmark = pytest.mark.filterwarnings("ignore:The match is doubtful")


def load(reference, name):
    """A case's arrays, and R's answers by the number of draws that it was run on."""
    if name in CASES:
        answers = json.loads((reference / "generators/alignment_expected.json").read_text())
        runs = [run for key, run in answers["cases"][name].items() if key.startswith("draws_")]
        return CASES[name](), runs
    answers = json.loads((reference / "alignment/expected.json").read_text())
    return dict(np.load(reference / f"alignment/{name}.npz")), [answers["cases"][f"{name}.npz"]]


def divergence(p):
    p = p.clip(1e-6, 1 - 1e-6)
    p /= p.sum(axis=2, keepdims=True)
    return rel_entr(p, p.mean(axis=0)).sum()


@pytest.mark.parametrize("name", ["mcmc_output", "generated_k4", "mix_overlap"])
def test_relabelling(reference, name):
    case, runs = load(reference, name)
    run = max(runs, key=lambda run: run["draws"])
    at, p = run["pivot_draw"], case["probs"] if "probs" in case else class_probs(case)
    theta = np.dstack([case["mu"], case["var"], case["weight"]])
    draws = xr.Dataset({"theta": (("draw", "k", "j"), theta), "z": (("draw", "obs"), case["z"])})
    soft = {"probabilities": xr.DataArray(p, dims=("draw", "obs", "k"))}
    pivot = {"pivot": {"chain": 0, "draw": at}}

    def moved(order):
        return np.take_along_axis(p, order[:, None], 2)

    def to_mode(z):
        return z.size - sum(np.bincount(item).max() for item in z.T)

    methods = {
        "stephens": ("kl", soft, lambda o, t, z: divergence(moved(o))),
        "ecr": ("mismatch_to_pivot", pivot, lambda o, t, z: (z != z[at]).sum()),
        "ecr_iterative_1": ("mismatch_to_mode", {}, lambda o, t, z: to_mode(z)),
        "ecr_iterative_2": (
            "mismatch_to_argmax_prob",
            soft | {"method": "ecr_iterative"},
            lambda o, t, z: (z != moved(o).mean(axis=0).argmax(axis=1)).sum(),
        ),
        "pra": (
            "sq_dist_to_pivot",
            pivot | {"by": "theta"},
            lambda o, t, z: ((t - t[at]) ** 2).sum(),
        ),
        # R's centres are not stored for the large cases, but there it recovers the truth.
        "data_based": ("mismatch_to_mode", {"observed": case["x"]}, lambda o, t, z: to_mode(z)),
    }
    for peer, (measure, options, objective) in methods.items():
        out = azm.relabel(draws, "k", allocation="z", **options)
        found = [out["alignment"]["k_permutation"], syn.aligned(out).theta, syn.aligned(out).z]
        ours, theirs = objective(*(part.values[0] for part in found)), run["peer"][peer]
        if "data_based_cost" in theirs:
            ours, measure = float(out["alignment"]["k_objective"]), "data_based_cost"
        if "error" not in theirs:  # R cannot list the permutations of 15 components
            assert ours <= 1.001 * theirs[measure], peer


@pytest.mark.parametrize("name", ["small_posterior_2chains", "holzinger_q4", "fa_p50_q5"])
def test_loadings(reference, name):
    case, runs = load(reference, name)
    methods = {"rsp_exact": "rsp", "matchalign": "match_align"}
    methods |= {method: method for method in ("procrustes", "weighted_procrustes")}
    ratios = {}
    for run in runs:
        loadings = case["loadings"][:: len(case["loadings"]) // run["draws"]]
        if not np.isclose(
            loadings.var(axis=0).sum() * len(loadings), run["unaligned"]["objective"]
        ):
            pytest.skip("this LAPACK gives the Gibbs sampler other draws than those that R saw")
        draws = xr.Dataset({"W": (("draw", "item", "factor"), loadings)})
        for peer in methods.keys() & run["peer"].keys():
            options = {"method": methods[peer], "normalize": peer == "matchalign"}
            found = syn.aligned(
                azm.align_loadings(draws, "W", "factor", symmetry="rotation", **options)
            )
            spread = float(((found.W - found.W.mean(syn.SAMPLE)) ** 2).sum())
            ratios[peer, run["draws"]] = spread / run["peer"][peer]["objective"]
    assert len(ratios) >= 3
    assert max(ratios.values()) <= 1.01, ratios
