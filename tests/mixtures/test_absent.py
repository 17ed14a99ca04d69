"""Components and factors that come and go, and runs at several K."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.alignment._loop import Alignment
from arviz_multimodal.mixtures._parameter_cost import match_alike
from arviz_multimodal.symmetry import Transform
from tests import synthetic as syn
from tests.mixtures.ragged import colours_carry_on, planted_runs, thinned_out

FACTORS = azm.Loadings("W", ["factor", "factor_to"], symmetry="rotation", linked=["F", "Phi"])


def ragged_mixture(presence=(1, 0.7, 0.4, 0.9)):
    """Items of absent components are in the first, which is always there."""
    clean, y = syn.mixture(draws=60, items=24)
    clean, kept = thinned_out(clean, "k", presence)
    z = np.where(np.take_along_axis(kept, clean.z.values, axis=2), clean.z, 0)
    return clean.assign(z=clean.z.copy(data=z), w=clean.w / clean.w.sum("k")), y, kept


def ragged_factors():
    """The present factors of each draw are rotated among themselves, and put first."""
    clean, kept = thinned_out(syn.factors(draws=30), "factor", [1, 0.9, 0.5])
    raw, rng = clean.copy(deep=True), np.random.default_rng(0)
    for at in np.ndindex(kept.shape[:2]):
        held, turn = kept[at], np.full((3, 3), 0.0)
        turn[held, : held.sum()] = np.linalg.qr(rng.normal(size=[held.sum()] * 2))[0]
        padding = np.where(np.arange(3) < held.sum(), 0, np.nan)
        w, f, phi = (np.nan_to_num(clean[name].values[at]) for name in ("W", "F", "Phi"))
        raw.W.values[at], raw.F.values[at] = w @ turn + padding, turn.T @ f + padding[:, None]
        raw.Phi.values[at] = turn.T @ phi @ turn + padding + padding[:, None]
    return clean, raw, kept


def test_any_scrambling_is_undone_and_presence_is_counted():
    clean, _, kept = ragged_mixture()
    out = syn.relabel(syn.switched(clean))
    xr.testing.assert_equal(syn.aligned(out), clean)
    np.testing.assert_allclose(out["alignment"]["k_presence"], kept.mean(axis=(0, 1)))
    assert np.isfinite(out["alignment"]["k_margin"]).all()


@pytest.mark.filterwarnings("ignore:The match is doubtful")
@pytest.mark.parametrize("method", ["stephens", "ecr_iterative"])
def test_methods_that_match_items(method):
    clean, y, _ = ragged_mixture([1, 1, 0.6, 1])
    items = np.r_[2, np.flatnonzero(np.arange(24) % 4 != 2)]  # a small cluster comes and goes
    raw, y = syn.switched(clean.isel(obs=items)), y[items]
    options = {"probabilities": syn.probabilities(raw, y)} if method == "stephens" else {}
    found = syn.aligned(syn.relabel(raw, method=method, **options))
    xr.testing.assert_equal(found.mu, clean.mu)


def test_densities_leave_absent_components_out():
    clean = ragged_mixture()[0]
    parts = clean.w * scipy.stats.norm.pdf(9.0, clean.mu, clean.sigma)
    density = azm.mixture_density(clean, scipy.stats.norm, at=[1.0, 9.0], **syn.NORMAL)
    np.testing.assert_allclose(density.sel(at=9), parts.sum("k"))
    np.testing.assert_allclose(
        syn.probabilities(clean, 9.0)[:, :, 0], parts.fillna(0) / parts.sum("k")
    )


def test_a_forgotten_variable_is_noticed():
    raw = syn.switched(ragged_mixture()[0][["mu", "w"]])
    with pytest.warns(azm.MultimodalWarning, match="'w' evidently follows"):
        azm.relabel(raw.assign(w=raw.w.rename(k="w_dim_0")), "k")


def test_nan_in_only_some_variables_names_the_place():
    clean, _, kept = ragged_mixture()
    chain, draw, k = np.argwhere(~kept)[0]
    with pytest.raises(ValueError, match=f"'mu' is NaN.*chain {chain}, draw {draw}, k c{k}"):
        syn.relabel(clean.assign(w=clean.w.fillna(0)))
    with pytest.raises(ValueError, match="needs every component"):
        syn.relabel(clean, method="order")


def test_factors_rotate_only_among_those_present():
    clean, raw, kept = ragged_factors()
    out = syn.align(syn.container(posterior=raw, predictions=raw[["F"]]))
    xr.testing.assert_allclose(syn.aligned(out).W, clean.W, atol=0.15)
    for name in ("F", "Phi"):
        xr.testing.assert_equal(syn.aligned(out)[name].isnull(), clean[name].isnull())
    products = [d.W.fillna(0).dot(d.F.fillna(0), "factor") for d in (raw, syn.aligned(out))]
    xr.testing.assert_allclose(*products)
    np.testing.assert_allclose(out["alignment"]["factor_presence"], kept.mean(axis=(0, 1)))
    carried = azm.apply_alignment(out, "predictions")["predictions_aligned"]["F"]
    np.testing.assert_allclose(carried, syn.aligned(out).F)
    with pytest.raises(ValueError, match="method='rsp'"):
        syn.align(raw, method="procrustes")


def test_runs_at_several_k_are_matched_within_and_across():
    runs, minor = planted_runs(np.random.default_rng(1), n_populations=6, largest=5)
    joined = azm.concat_runs([run for size in runs for run in runs[size]], "k")
    out = azm.relabel(joined, "k")
    tables = out["posterior_aligned"]["x"].values.reshape(4, 20, -1, 5)
    for own, is_minor in zip(tables, minor.values(), strict=True):
        assert max(np.nanmax(np.ptp(own[rows], axis=0)) for rows in (is_minor, ~is_minor)) < 0.2
    majors = [own[~is_minor][0] for own, is_minor in zip(tables, minor.values(), strict=True)]
    assert all(map(colours_carry_on, majors, majors[1:]))


def test_a_minor_solution_that_fits_two_ways_is_matched_in_one():
    """It splits the individuals by another trait, so either colouring is as near to the rest."""
    rng, number = np.random.default_rng(0), np.arange(40)
    tables = [np.eye(2)[groups] for groups in 12 * [number // 20] + 4 * [number % 2]]
    values = np.array([q + rng.normal(0, 0.01, q.shape) for q in tables])
    start = Alignment(
        Transform.permuting(np.array([[0, 1]] * 14 + [[1, 0]] * 2)), *[number[:16]] * 5
    )
    found = match_alike(start, values, np.ones((16, 2), bool))
    assert (found.transform.permutation == [0, 1]).all()


def test_runs_that_agree_stand_out_from_strays_at_every_distance():
    rng, q = np.random.default_rng(0), np.eye(3)[np.arange(60) % 3]
    noise = [0.015] * 12 + [0.025, 0.04, 0.06, 0.09, 0.13, 0.18]
    runs = [q + rng.normal(0, sd, q.shape) for sd in noise]
    label = azm.modes(azm.concat_runs(runs, "k"), azm.Components("k"))["modes"]["label"].values
    assert (label[:14] == 0).all()
    assert (label[16:] > 0).all()


def test_absent_components_in_modes_diagnose_and_a_file(tmp_path):
    out = azm.summarize(syn.switched(ragged_mixture()[0][["mu", "sigma"]]), azm.Components("k"))
    out.to_netcdf(tmp_path / "ragged.nc")
    assert out["modes"]["share"].size == 1
    verdicts = azm.diagnose(az.from_netcdf(tmp_path / "ragged.nc"))["verdict"]
    assert {*verdicts} <= {"symmetry", "converged"}


def test_runs_in_any_form():
    table = pd.DataFrame(np.arange(6.0).reshape(3, 2), index=list("abc"))
    wide = np.arange(9).reshape(3, 3)
    labelled = xr.DataArray(table.values, {"x_dim_0": list("abc")}, ["x_dim_0", "k"])
    runs = [
        table,
        table[::-1],
        labelled.T,
        {"x": table.values},
        labelled.to_dataset(name="x"),
        wide,
    ]
    found = azm.concat_runs(runs, "k")["posterior"]["x"]
    assert found.dims == (*syn.SAMPLE, "x_dim_0", "k")
    np.testing.assert_array_equal(found[:, 0], [*5 * [table.assign(absent=np.nan)], wide])


def test_plain_runs_that_may_be_misread():
    with pytest.warns(azm.MultimodalWarning, match="transpose it"):
        azm.concat_runs([np.ones((3, 50))], "topic")
    with pytest.raises(ValueError, match="one flat list"):
        azm.concat_runs([[np.ones((50, 2))] * 4, [np.ones((50, 3))] * 4], "k")


def test_factorizations_of_several_ranks():
    rng, terms = np.random.default_rng(0), np.kron(np.diag([3, 2, 1]), np.ones((4, 1))) + 0.1
    runs = []
    for rank in (2, 2, 3, 3, 3, 2):
        own, scale = terms[:, rng.permutation(rank)], rng.uniform(0.1, 10, rank)
        runs.append(xr.Dataset({"H": (("i", "k"), own * scale), "W": (("j", "k"), own / scale)}))
    role = azm.Factorization(["H", "W"], "k", symmetry="scale")
    out = azm.summarize(azm.concat_runs(runs, "k"), role, using=role.aligner)
    wanted = np.tile(terms * np.linalg.norm(terms, axis=0), (6, 1, 1))
    wanted[[0, 1, 5], :, 2] = np.nan
    np.testing.assert_allclose(syn.aligned(out).W[:, 0], wanted)
    np.testing.assert_allclose(out["alignment"]["k_presence"], [1, 1, 0.5])


def test_whole_fits_as_runs():
    small, large = syn.mixture(size=2, draws=6)[0], syn.mixture(size=3, draws=9)[0]
    fits = [syn.container(posterior=d, sample_stats=d[["alpha"]]) for d in (small, large)]
    with pytest.warns(azm.MultimodalWarning, match="thinned to 12"):
        out = azm.concat_runs(fits, ["k", "k_to"])
    found = syn.group(out, "posterior")
    np.testing.assert_array_equal(found.p[0, :, :2, :2], small.p.values.reshape(12, 2, 2))
    assert found.p[0].isnull().sum() == 12 * 5
    assert (found.z.dtype, found.k.values.tolist()) == (small.z.dtype, ["c0", "c1", "c2"])
    np.testing.assert_array_equal(out["sample_stats"]["alpha"], found.alpha)
    with pytest.raises(ValueError, match=r"'k_to'.*add it to dim"):
        azm.concat_runs([small, large.isel(draw=slice(6))], "k")
    with pytest.raises(ValueError, match="do not both have 'w'"):
        azm.concat_runs([small, small.drop_vars("w")], "k")


@pytest.mark.filterwarnings("ignore::arviz_multimodal.MultimodalWarning")  # runs have no masses
def test_runs_of_several_sizes_need_no_role():
    runs, _ = planted_runs(np.random.default_rng(0), largest=4, n_runs=5, n_minor=0)
    out = azm.summarize(azm.concat_runs([run for own in runs.values() for run in own], "k"))
    assert out["modes"]["label"].values.ravel().tolist() == np.repeat([0, 1, 2], 5).tolist()
