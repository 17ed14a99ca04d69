import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.roles import planted


def test_a_mixture_is_found_from_its_switching_and_the_printed_code_runs():
    clean, _ = syn.mixture()
    data = syn.switched(clean)
    found = azm.suggest_roles(data)
    assert list(found) == [syn.components()]
    scope = {"azm": azm, "data": data}
    exec(repr(found).splitlines()[-1], scope)
    np.testing.assert_array_equal(syn.aligned(scope["out"]).p, clean.p)
    assert list(azm.suggest_roles(data[["z"]])) == [azm.Allocation("z")]


def test_names_and_sizes_are_no_evidence():
    assert not azm.suggest_roles(syn.mixture()[0].rename(k="component"))
    assert not azm.suggest_roles(syn.factors())


@pytest.mark.parametrize("symmetry", ["sign", "signed_permutation", "rotation"])
def test_the_least_symmetry_that_explains_the_draws(symmetry):
    (role,) = azm.suggest_roles(syn.turned(syn.factors(), symmetry))
    assert (role.symmetry, {*role.factor_dims}) == (symmetry, {"factor", "factor_to"})
    assert {role.var_name, *role.linked} == {"W", "F", "Phi"}
    assert role.var_name == "W"


@pytest.mark.parametrize("seed", range(12))
def test_nothing_for_an_ordinary_model(seed):
    rng = np.random.default_rng(seed)
    size, memory = [2, 3, 8][seed % 3], [0, 0.5, 0.9, 0.99][seed % 4]

    def normal(*shape):
        values = rng.normal(size=(4, 100, *shape))
        for t in range(1, 100):
            values[:, t] = memory * values[:, t - 1] + np.sqrt(1 - memory**2) * values[:, t]
        return values

    offsets, scale = normal(size) + rng.normal(size=size), np.exp(normal(1))
    draws = {
        "offsets": offsets,
        "effects": 5 * normal(1) + scale * offsets,
        "slopes": 3 * normal(1, 3) + 0.2 * normal(10, 3),
        "walk": normal(20).cumsum(axis=2),
        "stuck": rng.normal(size=(4, 1, 5)) + 0.05 * normal(5),
        "counts": rng.poisson(np.exp(normal(1) / 2) * np.ones(30)),
        "included": 3 * normal(1) + normal(40) > 0,
    }
    assert not azm.suggest_roles(draws)


def test_a_swap_that_is_also_a_flip_is_left_alone_and_both_are_offered(capsys):
    rng = np.random.default_rng(0)
    draws = {"x": np.array([[[-2, 2]], [[2, -2]]]) + 0.1 * rng.normal(size=(2, 100, 2))}
    with pytest.warns(azm.MultimodalWarning):  # the two modes cannot be weighed
        out = azm.summarize(draws)
    assert "posterior_aligned" not in out and out["modes"].sizes["mode"] == 2
    said = capsys.readouterr().out
    assert "Not assumed: azm.Components" in said and "Not assumed: azm.Loadings" in said


def test_too_few_draws_are_summarised_as_they_are(capsys):
    out = azm.summarize({"x": np.random.default_rng(0).normal(size=(2, 15, 3))})
    assert "posterior_aligned" not in out and "no evidence" in capsys.readouterr().out


@pytest.mark.parametrize("seed", range(3))
def test_a_vague_intercept_among_tight_slopes_is_no_switching(seed):
    mean, sd = np.r_[0, np.linspace(-0.9, 0.9, 10)], np.r_[0.5, np.full(10, 0.05)]
    found = azm.suggest_roles({"beta": np.random.default_rng(seed).normal(mean, sd, (4, 500, 11))})
    assert not found and not found.questions


@pytest.mark.parametrize("by_chain", [False, True])
@pytest.mark.parametrize("fault", [None, "width", "place", "density"])
def test_opposite_modes_are_copies_only_if_they_are_alike(fault, by_chain):
    rng = np.random.default_rng(0)
    flipped = np.arange(4)[:, None] % 2 == 1 if by_chain else rng.random((4, 200)) < 0.3
    noise = rng.normal(size=(4, 200, 3))
    width = np.where(flipped & (fault == "width"), 0.1, 0.3)[..., None]
    centre = np.where(flipped & (fault == "place"), 3.6, 3)[..., None]
    x = np.where(flipped, -1, 1)[..., None] * (centre + width * noise)
    lp = -(noise**2).sum(axis=-1) / 2 - 4 * (flipped & (fault == "density"))
    fit = syn.container(
        posterior=xr.Dataset({"x": ((*syn.SAMPLE, "item"), x)}),
        sample_stats=xr.Dataset({"lp": (syn.SAMPLE, lp)}),
    )
    found, role = azm.suggest_roles(fit), azm.Loadings("x", None, symmetry="sign")
    assert list(found) == ([] if fault else [role])
    assert (f"Not assumed: azm.{role!r}" in repr(found)) == bool(fault)


@pytest.mark.parametrize("stuck_in", ["a", "b"])
def test_a_stuck_chain_hides_neither_the_role_nor_a_linked_variable(stuck_in):
    rng, sign = np.random.default_rng(0), np.array([1, -1, 1, -1])[:, None, None]
    draws = {n: rng.normal(rng.normal(size=8), 0.1, (4, 100, 8)) for n in "ab"}
    draws[stuck_in][3, :, 0] += 20
    (role,) = azm.suggest_roles({name: sign * values for name, values in draws.items()})
    assert {role.var_name, *role.linked} == {"a", "b"}


def test_separate_runs_need_no_role_however_few_they_are():
    rng = np.random.default_rng(0)
    runs = [rng.dirichlet([0.2] * k, 20) for k in (2, 2, 3)]
    assert list(azm.suggest_roles(azm.concat_runs(runs, "k"))) == [azm.Components("k")]


@pytest.mark.parametrize("seed", range(8))
def test_noisy_loadings_whose_signs_flip_are_neither_sorted_nor_turned_nor_shifted(seed):
    rng, shape = np.random.default_rng(seed), [(12, 1), (6, 4), (10, 2), (20, 3)][seed % 4]
    signs = np.where((np.arange(4)[:, None] + np.arange(shape[1]) // 2) % 2, 1, -1)
    signs[2:, 0] *= -1
    loadings = rng.normal(rng.normal(size=shape), 0.3, (4, 100, *shape)) * signs[:, None, None]
    found = azm.suggest_roles({"W": loadings})
    assert [getattr(role, "symmetry", role) for role in found] == ["sign"] or (
        not found and "symmetry='sign'" in repr(found)
    )


def test_a_ranking_is_no_allocation():
    skill = np.random.default_rng(0).normal(np.arange(12), 2, (4, 100, 12))
    assert not azm.suggest_roles({"rank": skill.argsort().argsort()})


def test_no_role_for_other_peoples_converged_fits(reference):
    for path in sorted((reference / "posteriordb").glob("*.npz")):
        found = azm.suggest_roles(dict(np.load(path)))
        assert not found and not found.questions, path.name


def test_numbered_variables_get_the_code_to_stack_them():
    mu = syn.switched(syn.mixture(size=3)[0]).mu.values
    found = azm.suggest_roles({f"mu{k}": mu[..., k] for k in range(3)})
    assert "stack_components(data, {'mu': ['mu0', 'mu1', 'mu2']})" in repr(found)
    out = azm.summarize({f"mu{k}": mu[..., k] for k in range(3)}, using="relabel")
    np.testing.assert_array_equal(syn.aligned(out).mu, np.sort(mu))


def sparse_mixture(moves):
    """Two clusters among eight components, whose weights come from breaking a stick."""
    rng = np.random.default_rng(0)
    w = rng.dirichlet([50, 40, *[0.3] * 6], planted.SHAPE)
    mu = planted.around(rng, np.r_[-2, 2, np.zeros(6)], np.r_[0.1, 0.1, np.full(6, 3)])
    order = planted.orders(rng, 8) if moves else np.broadcast_to(np.arange(8), w.shape)
    w, mu = planted.take(w, order), planted.take(mu, order)
    stick = w / np.cumsum(w[..., ::-1], axis=-1)[..., ::-1]
    return planted.dataset(w=(["k"], w), mu=(["mu_dim_0"], mu), stick=(["k"], stick))


def test_a_mostly_empty_mixture_is_found_from_its_heavy_components():
    wanted = azm.Components(["k", "mu_dim_0"], exclude="stick")
    assert list(azm.suggest_roles(sparse_mixture(moves=True))) == [wanted]
    assert not azm.suggest_roles(sparse_mixture(moves=False))


def test_labels_show_which_components_are_heavy_where_no_weights_are_stored():
    rng = np.random.default_rng(0)
    mu = planted.around(rng, np.r_[-2, 2, np.zeros(6)], np.r_[0.1, 0.1, np.full(6, 30)])
    order = planted.orders(rng, 8)
    z = np.argsort(order)[..., np.arange(40) % 2]
    found = azm.suggest_roles(planted.dataset(mu=(["k"], planted.take(mu, order)), z=(["obs"], z)))
    assert list(found) == [azm.Components("k", allocation="z")]


@pytest.mark.parametrize("spread", [0.02, 1])
def test_effects_of_categories_with_uncertain_shares_are_no_mixture(spread):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(6, 0.5), planted.SHAPE)
    effects = planted.around(rng, np.arange(6) / 3, spread)
    assert not azm.suggest_roles(planted.dataset(w=(["k"], shares), b=(["k"], effects)))


def test_factors_that_rotate_within_each_cluster():
    clusters, factors = azm.suggest_roles(planted.analysers()[0])
    assert clusters == azm.Components("k")
    assert (factors.symmetry, factors.within) == ("rotation", ("k",))
    assert {factors.var_name, *factors.linked} == {"W", "F"}
