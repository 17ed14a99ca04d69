"""`Flip`, and the sign of a scalar."""

import numpy as np
import pytest
import xarray as xr
from scipy import integrate, stats

import arviz_multimodal as azm
from tests import synthetic as syn


def wrap(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def half_turn(x):
    return {"amp": -x["amp"], "phase": wrap(x["phase"] + np.pi)}


def reversal(x):
    return {"f": -x["f"], "phase": wrap(np.pi - x["phase"])}


def waves(phase):
    """One wave, and the same with a chain in each of its four copies."""
    rng = np.random.default_rng(0)
    centres = {"amp": 2, "f": 1, "phase": phase}
    truth = {name: wrap(rng.normal(centre, 0.1, (4, 100))) for name, centre in centres.items()}
    raw = truth
    for flip, chains in ((half_turn, [0, 1, 0, 1]), (reversal, [0, 0, 1, 1])):
        raw = raw | {n: np.where(np.c_[chains], x, raw[n]) for n, x in flip(raw).items()}
    return raw, truth


@pytest.mark.parametrize("phase", [0.0, 0.7, 2.0])
def test_flips_compose_also_where_a_copy_lies_on_the_seam(phase, tmp_path):
    raw, truth = waves(phase)
    out = azm.summarize(raw, azm.Flip(half_turn), azm.Flip(reversal))
    aligned = syn.aligned(out)
    np.testing.assert_allclose(aligned.amp, truth["amp"])
    signal = [x["amp"] * np.sin(x["f"] + x["phase"]) for x in (aligned, truth)]
    np.testing.assert_allclose(*signal, atol=1e-9)
    assert aligned.f.std() < 0.15 and aligned.phase.std() < 0.15
    out.to_netcdf(tmp_path / "out.nc")
    assert azm.diagnose(tmp_path / "out.nc").attrs["reportable"]
    assert azm.table(tmp_path / "out.nc", "amp").values[0, 0] == pytest.approx(2, abs=0.05)


def test_two_lambdas_are_two_roles_and_nothing_moves_that_need_not():
    raw = {"amp": waves(0.7)[0]["amp"], "s": np.random.default_rng(1).normal(-3, 0.1, (4, 100))}
    flips = [azm.Flip(lambda x, name=name: {name: -x[name]}) for name in ("amp", "s")]
    aligned = syn.aligned(azm.summarize(raw, *flips, using=["align_flip"]))
    assert (aligned.amp > 0).all() and (aligned.s == raw["s"]).all()


def test_a_flip_that_changes_volumes_has_the_exact_masses_and_evidence():
    def log_likelihood(x):
        return np.logaddexp(*(stats.norm.logpdf(np.log(x["rate"]), c, 0.1) for c in (1, -1)))

    def density(rate):
        return np.exp(log_likelihood({"rate": rate}) - rate)

    grid = np.linspace(1, 6, 5000)
    rate = np.random.default_rng(0).choice(grid, (2, 500), p=density(grid) / density(grid).sum())
    parts = [integrate.quad(density, *ends)[0] for ends in ((0.1, 1), (1, 6))]
    model = azm.Model(
        log_prior=lambda x: -x["rate"], log_likelihood=log_likelihood, support={"rate": "positive"}
    )
    flip = azm.Flip(lambda x: {"rate": 1 / x["rate"]})
    with pytest.warns(azm.MultimodalWarning, match="heavier orientation"):
        out = azm.summarize({"rate": rate}, flip, model=model)
    masses = syn.group(out, "orientations")["mass"]
    np.testing.assert_allclose(masses, np.divide(parts, sum(parts)), atol=0.01)
    np.testing.assert_allclose(syn.aligned(out).rate, 1 / rate)
    evidence = azm.log_evidence({"rate": rate}, flip, model=model)
    assert float(evidence["estimate"]) == pytest.approx(np.log(sum(parts)), abs=0.03)


def square_model():
    return azm.Model(
        log_prior=lambda x: -(x["s"] ** 2 + x["m"] ** 2) / 200,
        log_likelihood=lambda x: -((x["s"] ** 2 - 4) ** 2) / 0.32 - (x["m"] - 1) ** 2 / 0.02,
    )


def squares():
    rng = np.random.default_rng(0)
    return {"s": rng.normal([[2], [-2]], 0.1, (2, 200)), "m": rng.normal(1, 0.1, (2, 200))}


def test_the_model_finds_the_sign_of_a_scalar():
    roles = azm.suggest_roles(squares(), model=square_model())
    assert list(roles) == [azm.Loadings("s", None, symmetry="sign")]
    out = azm.summarize(squares(), model=square_model())
    np.testing.assert_array_equal(syn.aligned(out).s, np.abs(squares()["s"]))
    assert azm.table(out, "s").values[0, 0] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: {"m": -x["m"]}, "no symmetry of the model: a flip of 'm'"),
        (lambda x: {"s": x["s"] + 1}, "not its own inverse"),
        (lambda x: {"s": -x["t"]}, "reads 't'"),
        (lambda x: {"s": x["s"][0]}, "in the shapes"),
        (lambda x: x, "changes no variable"),
    ],
)
def test_a_wrong_flip_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        azm.summarize(squares(), azm.Flip(function), model=square_model())


def test_another_group_cannot_follow_a_function_that_was_not_kept():
    draws = xr.Dataset({name: (syn.SAMPLE, x) for name, x in squares().items()})
    fit = xr.DataTree.from_dict({"posterior": draws, "predictions": draws})
    out = azm.summarize(fit, azm.Flip(lambda x: {"s": -x["s"]}))
    with pytest.warns(azm.MultimodalWarning, match="'s' cannot follow"):
        assert [*azm.apply_alignment(out, "predictions")["predictions_aligned"]] == ["m"]


@pytest.mark.parametrize("is_symmetric", [True, False])
def test_a_model_confirms_the_entries_in_which_two_chains_mirror_each_other(is_symmetric):
    rng, centre = np.random.default_rng(0), np.array([1.0, 2, 0.001, -0.001, 3])
    signs = np.array([-1, 1, -1, 1, -1])
    other = centre * signs + 0.05 * (not is_symmetric)
    coef = rng.normal(np.array([centre, other] * 2)[:, None], 0.1, (4, 200, 5))

    def log_likelihood(x):
        v = x["coef"]
        copies = [-((v - each) ** 2).sum(axis=1) / 0.02 for each in (centre, other)]
        return np.logaddexp(*copies) + 5 * v[:, 2] * v[:, 0] + 5 * v[:, 3] * v[:, 1]

    model = azm.Model(log_prior=lambda x: 0 * x["coef"][:, 0], log_likelihood=log_likelihood)
    found = azm.suggest_roles({"coef": coef}, model=model)
    code = "Flip(lambda x: {'coef': x['coef'] * [-1, 1, -1, 1, -1]})"
    assert list(map(repr, found)) == [code] * is_symmetric
    if is_symmetric:
        out = azm.summarize({"coef": coef}, model=model)
        assert out["modes"].sizes["mode"] == 1
        assert np.abs(azm.table(out)["mean"]).to_numpy() == pytest.approx(abs(centre), abs=0.02)
        assert "posterior_reweighted" in syn.groups(azm.reweight(out, model=model))


@pytest.mark.parametrize("is_one_vector", [False, True])
def test_a_path_flips_with_the_trait_at_either_end(is_one_vector):
    """Flipping both traits, which leaves the path alone, is found first and must not hide that."""
    rng, centre = np.random.default_rng(0), np.array([0.8, 0.6, 0.7, 0.9, 0.5])
    copies = np.array([[s, s, t, t, s * t] for s in (1, -1) for t in (1, -1)])
    truth = rng.normal(centre, 0.05, (4, 200, 5))
    raw = truth * copies[:, None]
    parts = {"lam": slice(4)} if is_one_vector else {"first": slice(2), "second": slice(2, 4)}

    def joined(x):
        return np.concatenate([*(x[name] for name in parts), np.asarray(x["path"])[..., None]], -1)

    def log_likelihood(x):
        return np.logaddexp.reduce(-200 * ((joined(x)[:, None] - centre * copies) ** 2).sum(2), 1)

    fit = {name: raw[..., part] for name, part in parts.items()} | {"path": raw[..., 4]}
    model = azm.Model(log_prior=lambda x: 0 * x["path"], log_likelihood=log_likelihood)
    out = azm.summarize(fit, model=model)
    assert out["modes"].sizes["mode"] == 1
    np.testing.assert_allclose(joined(syn.aligned(out)), truth)
    evidence = np.log(4) + 5 * np.log(0.05 * np.sqrt(2 * np.pi))
    assert float(azm.log_evidence(fit, model=model)["estimate"]) == pytest.approx(
        evidence, abs=0.05
    )


def test_a_model_shows_that_each_amplitude_flips_with_its_own_phase():
    rng, flipped = np.random.default_rng(0), np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[:, None]
    amplitude, phase = (rng.normal(centre, 0.05, (4, 150, 2)) for centre in ([1, 2], [0.5, 2]))
    fit = {"a": amplitude * (1 - 2 * flipped), "phi": phase + np.pi * flipped}

    def log_likelihood(x):
        waves = x["a"] * np.exp(1j * x["phi"])
        return -200 * (abs(waves - [1, 2] * np.exp([0.5j, 2j])) ** 2).sum(axis=1)

    model = azm.Model(
        log_prior=lambda x: -(x["a"] ** 2).sum(axis=1) / 8,
        log_likelihood=log_likelihood,
        support={"phi": (0, 2 * np.pi)},
    )
    pasted = [eval(f"azm.{role!r}") for role in azm.suggest_roles(fit, model=model)]
    for roles in ([], pasted):
        out = azm.summarize(fit, *roles, model=model)
        assert out["modes"].sizes["mode"] == 1
        np.testing.assert_allclose(syn.aligned(out)["a"], amplitude)
        np.testing.assert_allclose(syn.aligned(out)["phi"], phase)
