from functools import cache
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.__main__ import main
from arviz_multimodal.data.files import load_tree, save_tree
from arviz_multimodal.suggestion.proposals import possible_factorizations
from tests import synthetic as syn

SHAPE, SIZES = (2, 40), np.array([30.0, 15, 6])
KINDS = {  # the symmetry, and whether each factor may be negative
    "nmf": ("scale", [False, False]),
    "semi": ("scale", [False, True]),
    "signed": ("scale", [True, True]),
    "cp": ("scale", [True, True, True]),
    "mixed": ("scale", [True, False, True, False]),
    "linear": ("linear", [True, True]),
}


@cache
def planted(kind, noise=0.003):
    """The role, true factors in the standard form, and draws of them in any form."""
    (symmetry, signed), rng = KINDS[kind], np.random.default_rng(0)
    truth = [rng.normal(size=(9 - position, 3)) for position in range(len(signed))]
    truth = [f if negative else f**2 + 0.1 for f, negative in zip(truth, signed, strict=True)]
    truth = [np.linalg.qr(f).Q if symmetry == "linear" else f for f in truth]
    truth = [
        f / np.linalg.norm(f, axis=0) * np.sign(f[np.abs(f).argmax(0), range(3)]) for f in truth
    ]
    draws = [f + noise * rng.normal(size=(*SHAPE, *f.shape)) for f in truth]
    draws = [f if negative else np.abs(f) for f, negative in zip(draws, signed, strict=True)]
    truth[-1], draws[-1] = truth[-1] * SIZES, draws[-1] * SIZES
    if symmetry == "linear":
        mixing = rng.normal(size=(*SHAPE, 3, 3))
        draws = [draws[0] @ mixing, draws[1] @ np.linalg.inv(mixing).mT]
    else:
        scales = rng.lognormal(0, 1.5, (len(signed), *SHAPE, 1, 3))
        scales[-1] /= scales.prod(axis=0)
        for pair in zip(np.flatnonzero(signed), np.flatnonzero(signed)[1:], strict=False):
            scales[list(pair)] *= rng.choice([-1, 1], (*SHAPE, 1, 3))
        order = rng.permuted(np.broadcast_to(range(3), (*SHAPE, 1, 3)), axis=-1)
        draws = [np.take_along_axis(f * s, order, -1) for f, s in zip(draws, scales, strict=True)]
    names = list("ABCD"[: len(signed)])
    raw = xr.Dataset(
        {n: ((*syn.SAMPLE, n.lower(), "k"), f) for n, f in zip(names, draws, strict=True)}
    )
    raw = raw.assign(B=raw.B.transpose(..., "b")).assign_coords(chain=[0, 1], draw=range(SHAPE[1]))
    return (
        azm.Factorization(names, "k", symmetry=symmetry),
        dict(zip(names, truth, strict=True)),
        raw,
    )


def align(draws, role):
    return azm.summarize(draws, role, using="align_factorization")


def assert_same_product(found, raw, role, tolerance=1e-11):
    after, before = (xr.dot(*(d[n] for n in role.var_names), dim="k") for d in (found, raw))
    np.testing.assert_allclose(after, before, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_the_truth_is_recovered_and_the_product_kept(kind):
    role, truth, raw = planted(kind)
    found = syn.aligned(align(raw, role))
    assert_same_product(found, raw, role)
    for name, expected in truth.items():
        assert found[name].dims == raw[name].dims
        values = found[name].transpose(..., "k").values
        lengths = np.linalg.norm(expected, axis=0)
        np.testing.assert_allclose((values - expected) / lengths, 0, atol=0.06)
        if name != role.var_names[-1]:
            np.testing.assert_allclose(np.linalg.norm(values, axis=2), 1)


def test_no_draw_of_a_noisy_tensor_has_a_better_order_or_signs():
    role, _, raw = planted("cp", noise=0.3)
    found = syn.aligned(align(raw, role))
    factors = [found[name].transpose(..., "k").values.reshape(80, -1, 3) for name in "ABC"]
    roots = np.linalg.norm(factors[2], axis=1, keepdims=True) ** 0.5
    factors = [factors[0] * roots, factors[1] * roots, factors[2] / roots]
    gains = np.stack([f.mean(axis=0).T @ f for f in factors], axis=-1)
    even = np.array([signs for signs in product([1, -1], repeat=3) if np.prod(signs) > 0])
    best = (gains @ even.T).max(axis=-1)
    rivals = [best[:, range(3), order].sum(axis=1) for order in permutations(range(3))]
    np.testing.assert_allclose(np.einsum("skkf->s", gains), np.max(rivals, axis=0))


def test_equal_singular_values_do_not_unsettle_a_linear_alignment():
    role, truth, raw = planted("linear")
    flattening = truth["A"] @ np.diag(1 / SIZES) @ truth["A"].T
    found = syn.aligned(align(raw.assign(A=raw.A.copy(data=flattening @ raw.A.values)), role))
    assert max(found.std(syn.SAMPLE).max().values()) < 0.02


def test_a_vector_of_weights_named_last_carries_the_sizes():
    _, _, raw = planted("nmf")
    role = azm.Factorization(["A", "B", "weight"], "k", symmetry="scale")
    found = syn.aligned(align(raw.assign(weight=2 + 0 * raw.A[:, :, 0]), role))
    np.testing.assert_allclose(found.weight.mean(syn.SAMPLE), 2 * SIZES, rtol=0.01)


@pytest.mark.parametrize("kind", ["nmf", "cp", "linear"])
@pytest.mark.parametrize("name", ["A", "B"])
@pytest.mark.parametrize("left", [0, 1e-13])
def test_a_dead_column_warns_and_stays_bounded(kind, name, left):
    role, _, raw = planted(kind)
    raw = raw.copy(deep=True)
    raw[name].loc[{"chain": 0, "draw": 3, "k": 1}] *= left
    with pytest.warns(azm.MultimodalWarning, match="In 1 of 80 draws.*dead"):
        found = syn.aligned(align(raw, role))
    assert_same_product(found, raw, role, 1e-7)
    assert np.abs(found.A).max() <= 1
    assert np.abs(found[role.var_names[-1]]).max() < 1000


def test_a_nearly_singular_draw_warns_and_stays_bounded():
    role, _, raw = planted("linear")
    raw = raw.copy(deep=True)
    raw.A[0, 3, :, 1] = raw.A[0, 3, :, 0] + 1e-12 * raw.A[0, 3, :, 1]
    with pytest.warns(azm.MultimodalWarning, match="In 1 of 80 draws.*nearly singular"):
        found = syn.aligned(align(raw, role))
    assert_same_product(found, raw, role, 1e-7)
    assert np.abs(found.A).max() <= 1
    assert np.abs(found.B).max() < 1000


@pytest.mark.parametrize("kind", ["nmf", "cp", "linear"])
def test_a_saved_result_serves_every_reader(kind, tmp_path):
    role, _, raw = planted(kind)
    fit = xr.DataTree.from_dict({"posterior": raw, "predictions": raw})
    save_tree(azm.summarize(fit, role), tmp_path / "out.nc")
    out = load_tree(tmp_path / "out.nc")
    assert out["modes"].sizes["mode"] == 1
    assert (azm.diagnose(out)["r_hat"] < 1.15).all()
    chosen = out["representative"]
    at = {dim: int(chosen[f"source_{dim}"].item()) for dim in syn.SAMPLE}
    np.testing.assert_array_equal(chosen["A"].squeeze(), raw.A.sel(at))
    carried = syn.group(azm.apply_alignment(out, "predictions"), "predictions_aligned")
    xr.testing.assert_allclose(carried, syn.aligned(out))


@pytest.mark.parametrize("kind", ["cp", "linear"])
def test_lazy_draws_give_the_same(kind):
    role, _, raw = planted(kind)
    lazy = syn.aligned(align(raw.chunk(chain=1), role))
    assert lazy.A.chunks
    xr.testing.assert_allclose(lazy.compute(), syn.aligned(align(raw, role)))


def test_the_command_line(tmp_path):
    role, _, raw = planted("nmf")
    fit, result = str(tmp_path / "fit.nc"), str(tmp_path / "out.nc")
    save_tree(xr.DataTree.from_dict({"posterior": raw}), Path(fit))
    flags = ["--factorization", "A", "B", "--factorization-dims", "k"]
    main([fit, "-o", result, *flags, "--factorization-symmetry", "scale"])
    xr.testing.assert_allclose(syn.aligned(load_tree(Path(result))), syn.aligned(align(raw, role)))
    with pytest.raises(SystemExit):
        main([fit, *flags])


@pytest.mark.parametrize("kind", ["nmf", "cp", "linear"])
def test_it_is_proposed_and_its_elements_keep_the_product(kind):
    role, _, raw = planted(kind)
    assert role in list(possible_factorizations(raw))
    action, few = role.action(raw), raw.isel(chain=0, draw=slice(4))
    sampled = action.symmetry.sample(3, 4, np.random.default_rng(0))
    for elements in (sampled, action.symmetry.generators(3).rows([-1])):
        point = action.mover(raw)({name: few[name].values for name in few}, elements)
        assert not np.allclose(np.sort(point["A"]), np.sort(few.A))
        assert_same_product(few.copy(data=point), few, role)


@pytest.mark.parametrize("kind", ["nmf", "linear"])
def test_other_variables_are_left_alone_or_left_out(kind):
    role, _, raw = planted(kind)
    slope = xr.DataArray(np.random.default_rng(0).normal(size=(*SHAPE, 3)), dims=(*syn.SAMPLE, "j"))
    raw = raw.assign(A=raw.A * 1000, slope=slope)
    np.testing.assert_array_equal(syn.aligned(align(raw, role)).slope, slope)
    with pytest.warns(azm.MultimodalWarning, match="'slope' has a dim.*left out.*var_names"):
        assert "slope" not in syn.aligned(align(raw.assign(slope=slope.rename(j="k")), role))


def test_a_real_factor_model_converges(fit):
    data, role = fit("g"), azm.Factorization(["F", "W"], "factor", symmetry="linear")
    raw, found = syn.group(data, "posterior"), syn.aligned(align(data, role))
    assert syn.worst_rhat(found[["W"]]) < 1.05 < 1.5 < syn.worst_rhat(raw[["W"]])
    after, before = (xr.dot(draws.W, draws.F, dim="factor") for draws in (found, raw))
    np.testing.assert_allclose(after, before, atol=1e-5)


@pytest.mark.parametrize(
    ("names", "dims", "symmetry", "message"),
    [
        ("A", "k", "scale", "two or more factors"),
        (["A", "A"], "k", "scale", "each once"),
        (["A", "B"], "k", "rotation", "Unknown symmetry"),
        (["A", "B", "C"], "k", "linear", "between two factors"),
        (["A", "B"], "a", "scale", "'B' has dims"),
        (["A", "B"], ["a", "b"], "scale", "not one axis"),
        (["A", "wide"], "k", "linear", "'wide' has 3 columns.*only 2 rows"),
        (["A", "broken"], "k", "scale", "'broken' is NaN"),
    ],
)
def test_bad_input_names_its_cause(names, dims, symmetry, message):
    raw = planted("cp")[2]
    raw = raw.assign(wide=raw.C[:, :, :2].rename(c="two"), broken=raw.C.where(raw.draw > 0))
    with pytest.raises(ValueError, match=message):
        align(raw, azm.Factorization(names, dims, symmetry=symmetry))
