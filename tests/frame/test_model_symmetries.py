"""Roles tested against a model's likelihood, and found from it."""

import numpy as np
import pytest
import xarray as xr
from scipy import special

import arviz_multimodal as azm
from tests import synthetic as syn

ALIGN = {"using": ["align_loadings"]}


def normal(x, mean=0.0, sd=1.0):
    terms = -(((x - mean) / sd) ** 2) / 2 - np.log(sd)
    return terms.reshape(len(terms), -1).sum(axis=1)


def around(seed=0, noise=0.03, **means):
    """Draws that never switch, from each variable's dims and centre."""
    rng = np.random.default_rng(seed)
    return xr.Dataset(
        {
            name: (
                (*syn.SAMPLE, *dims),
                centre + noise * rng.normal(size=(2, 30, *np.shape(centre))),
            )
            for name, (dims, centre) in means.items()
        }
    )


def mixture(prior_means=0.0):
    z = np.arange(30) % 3
    y = 4.0 * z + np.random.default_rng(0).normal(size=30)
    draws = around(mu=(["mu_dim_0"], [0.0, 4, 8]), sd=(["sd_dim_0"], [1.0, 1.2, 0.8]))
    draws["slope"] = around(1, slope=(["feature"], [0.1, 0.2, 0.3])).slope
    draws["z"] = ((*syn.SAMPLE, "obs"), np.tile(z, (2, 30, 1)))
    design = np.random.default_rng(1).normal(size=(3, 30))

    def log_likelihood(x):
        mu, sd = (np.take_along_axis(x[name], x["z"], 1) for name in ("mu", "sd"))
        return normal(y, mu + x["slope"] @ design, sd)

    return draws, azm.Model(
        log_prior=lambda x: normal(x["mu"], prior_means, 5) + normal(x["sd"], 1),
        log_likelihood=log_likelihood,
        support={"sd": "positive", "z": "discrete"},
    )


def factor_model(prior_mean=0.0, prior_sd=1.0):
    draws = syn.factors()[["W", "F"]]
    y = (draws.W.values @ draws.F.values)[0, 0]
    return draws, azm.Model(
        log_prior=lambda x: normal(x["W"], prior_mean, prior_sd) + normal(x["F"]),
        log_likelihood=lambda x: normal(x["W"] @ x["F"], y, 0.3),
    )


def test_a_mixture_is_found_though_no_chain_switched_and_a_dim_of_the_same_size_is_left_out():
    draws, model = mixture()
    assert not azm.suggest_roles(draws)
    found = azm.suggest_roles(draws, model=model)
    assert list(found) == [azm.Components(["mu_dim_0", "sd_dim_0"], allocation="z")]
    assert "Tested" in repr(found) and "So is the prior" in repr(found)
    assert "copies differ" in repr(azm.suggest_roles(draws, model=mixture(np.arange(3))[1]))


@pytest.mark.parametrize(
    ("role", "message"),
    [
        (azm.Components(["mu_dim_0", "sd_dim_0"]), "'z' moves too: pass allocation='z'"),
        (azm.Components("mu_dim_0", allocation="z"), r"'sd' moves too.*'mu_dim_0', 'sd_dim_0'"),
        (azm.Components(["mu_dim_0", "sd_dim_0", "feature"], allocation="z"), "without 'slope'"),
        (azm.Components("feature"), "'slope' changes the log likelihood.*No further variable"),
    ],
)
def test_a_role_that_changes_the_likelihood_is_refused_with_its_mend(role, message):
    draws, model = mixture()
    for call in (azm.summarize, azm.modes, azm.representative):
        with pytest.raises(ValueError, match=message):
            call(draws, role, model=model)


def test_rotation_is_proposed_unless_the_prior_pins_it_down():
    draws, model = factor_model()
    wanted = azm.Loadings("W", "factor", symmetry="rotation", linked="F")
    assert list(azm.suggest_roles(draws, model=model)) == [wanted]
    informed = factor_model(prior_mean=np.eye(12, 3))[1]
    found = azm.suggest_roles(draws, model=informed)
    assert list(found) == [wanted] and "The prior is not" in repr(found)
    pinned = draws.isel(chain=[0], draw=[0] * 50)
    tight = factor_model(prior_mean=draws.W.values[0, 0], prior_sd=0.05)[1]
    found = azm.suggest_roles(pinned, model=tight)
    assert list(found) == [azm.Loadings("W", "factor", symmetry="signed_permutation", linked="F")]
    assert "also keeps any rotation" in repr(found)
    # A role that the user gives needs only the likelihood's invariance.
    assert "posterior_aligned" in syn.groups(azm.summarize(draws, wanted, model=informed, **ALIGN))
    with pytest.raises(ValueError, match="list 'F' in linked"):
        azm.summarize(draws, azm.Loadings("W", "factor", symmetry="sign"), model=model)


def test_one_sign_is_found_with_all_that_it_flips():
    rng = np.random.default_rng(0)
    sizes = {"a": ("item", 6), "b": ("item", 6), "theta": ("person", 9), "guess": ("item", 6)}
    draws = around(**{n: ([dim], rng.normal(size=size)) for n, (dim, size) in sizes.items()})
    y = rng.choice([-1, 1], (9, 6))

    def log_likelihood(x):
        logit = x["a"][:, None] * (x["theta"][..., None] - x["b"][:, None]) + x["guess"][:, None]
        return special.log_expit(y * logit).sum(axis=(1, 2))

    model = azm.Model(log_prior=lambda x: normal(x["a"]), log_likelihood=log_likelihood)
    (role,) = azm.suggest_roles(draws, model=model)
    assert ({role.var_name, *role.linked}, role.factor_dims) == ({"a", "b", "theta"}, None)


def test_a_hierarchical_model_has_no_symmetry():
    y = np.array([3.0, -1, 0.5, 2])
    draws = around(z=(["group"], y / 2), tau=([], 2.0), spare=(["group"], np.ones(4)))
    model = azm.Model(
        log_prior=lambda x: normal(x["z"]) + normal(x["spare"]),
        log_likelihood=lambda x: normal(y, x["tau"][:, None] * x["z"]),
        support={"tau": "positive"},
    )
    assert not azm.suggest_roles(draws, model=model)


def test_a_lone_log_density_refuses_nothing_and_tests_nothing_that_it_breaks():
    draws = syn.turned(syn.factors(), "sign")[["W"]]
    role = azm.Loadings("W", "factor", symmetry="sign")
    for mean, basis in [(0.0, "tested"), (0.01, "inferred")]:
        model = azm.Model(log_density=lambda x, mean=mean: normal(x["W"], mean))
        table = azm.diagnose(azm.summarize(draws, role, model=model, **ALIGN))
        assert table.loc["W", "basis"] == basis


def test_diagnose_says_what_was_tested_also_from_a_file(tmp_path):
    draws = syn.turned(syn.factors(), "sign")[["W", "F"]].isel(draw=np.zeros(40, int), drop=True)
    draws += 0.01 * xr.DataArray(np.random.default_rng(0).normal(size=(2, 40)), dims=syn.SAMPLE)
    role = azm.Loadings("W", "factor", symmetry="sign", linked="F")
    assert azm.diagnose(azm.summarize(draws, role, **ALIGN)).loc["W", "basis"] == "inferred"
    out = azm.summarize(draws, role, model=factor_model()[1], **ALIGN)
    out.to_netcdf(tmp_path / "out.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "out.nc", engine="h5netcdf") as saved:
        assert list(azm.diagnose(saved.load())["basis"]) == ["tested", "tested"]


def test_without_a_model_stuck_signs_and_orders_are_not_taken_for_a_rotation():
    """Priors pin each chain's factors, up to a small turn that differs by chain."""
    rng, pattern = np.random.default_rng(0), 0.8 * np.tile(np.eye(4), (7, 1))
    chains = []
    for _ in range(4):
        skew = 0.06 * rng.normal(size=(100, 4, 4))
        turns = np.linalg.solve(np.eye(4) - (skew - skew.mT) / 2, np.eye(4) + (skew - skew.mT) / 2)
        copy = np.eye(4)[rng.permutation(4)] * rng.choice([-1, 1], 4)
        chains.append((pattern + 0.04 * rng.normal(size=(100, 28, 4))) @ turns @ copy)
    (role,) = azm.suggest_roles({"Lambda": np.array(chains)})
    assert role.symmetry == "signed_permutation"


@pytest.mark.parametrize("tied", [False, True])
def test_each_clusters_factors_rotate_apart_unless_the_prior_ties_them(tied):
    rng = np.random.default_rng(0)
    draws = around(mu=(["k"], [0.0, 3]), W=(["k", "item", "factor"], rng.normal(size=(2, 5, 2))))
    y = rng.normal(size=(5, 5))

    def log_likelihood(x):
        implied = x["W"] @ x["W"].mT + x["mu"][..., None, None]
        return special.logsumexp(-((implied - y) ** 2).sum(axis=(2, 3)) / 100, axis=1)

    model = azm.Model(
        log_prior=lambda x: normal(x["W"]) + tied * normal(x["W"][:, 0], x["W"][:, 1]),
        log_likelihood=log_likelihood,
    )
    loadings = azm.Loadings("W", "factor", symmetry="rotation", within=() if tied else "k")
    assert list(azm.suggest_roles(draws, model=model)) == [azm.Components("k"), loadings]


def test_a_mixture_of_latent_effects_is_found_from_the_prior_and_replicates_are_not():
    y = np.array([-3.0, -2.5, 3, 2.5, 3.5])
    draws = around(effect=(["group"], y), mu=(["k"], [-3.0, 3]), sd=(["k"], [1.0, 0.8]))
    draws["new"] = around(1, noise=1, new=(["replicate"], np.zeros(2))).new

    def log_prior(x):
        distance = (x["effect"][..., None] - x["mu"][:, None]) / x["sd"][:, None]
        mixed = special.logsumexp(-(distance**2) / 2 - np.log(x["sd"])[:, None], axis=2)
        return mixed.sum(axis=1) + normal(x["new"], x["mu"].mean(axis=1, keepdims=True))

    model = azm.Model(
        log_prior=log_prior,
        log_likelihood=lambda x: normal(y, x["effect"]),
        support={"sd": "positive"},
    )
    assert list(azm.suggest_roles(draws, model=model)) == [azm.Components("k")]


def test_a_cholesky_factor_has_no_copies_though_the_likelihood_would_turn_it():
    z = np.random.default_rng(0).normal(size=(6, 2))
    draws = around(z=(["group", "k"], z), r=([], 0.5))
    r = draws.r.values
    chol = np.stack([1 + 0 * r, 0 * r, r, np.sqrt(1 - r**2)], axis=-1).reshape(*r.shape, 2, 2)
    draws = draws[["z"]].assign(chol=((*syn.SAMPLE, "effect", "k"), chol))
    model = azm.Model(
        log_prior=lambda x: normal(x["z"]),
        log_likelihood=lambda x: normal(x["z"] @ x["chol"].mT, z),
        support={"chol": "cholesky_correlation"},
    )
    assert not azm.suggest_roles(draws, model=model)
