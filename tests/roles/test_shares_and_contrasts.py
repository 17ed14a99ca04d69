import numpy as np
import pytest
import xarray as xr

import arviz_multimodal as azm
from tests import synthetic as syn
from tests.roles import planted

ALL = {"shares": "theta", "contrasts": ["b", "zeroed"]}


@pytest.mark.parametrize("size", [2, 3, 4])
def test_they_follow_the_permutation_and_keep_their_shape(size):
    raw, truth = planted.implied(size)
    xr.testing.assert_allclose(syn.aligned(azm.relabel(raw, "k", **ALL)), truth)


def test_they_follow_a_new_order():
    raw, truth = planted.implied(3)
    found = syn.aligned(azm.reorder(azm.relabel(raw, "k", **ALL), "k", [2, 0, 1], list("xyz")))
    np.testing.assert_allclose(found.theta[..., 0], 1 - truth.theta.sum("j"))
    np.testing.assert_allclose(found.b, truth.zeroed[..., :2] - truth.zeroed.values[..., 2:])


def test_they_can_decide_the_match_alone():
    raw, truth = planted.implied(3)
    for name, way in [("theta", "shares"), ("b", "contrasts")]:
        found = azm.relabel(raw[[name]].assign_coords(k=range(3)), "k", **{way: name})
        xr.testing.assert_allclose(syn.aligned(found)[name], truth[name])


def test_a_transition_matrix_without_its_last_column():
    truth = syn.mixture()[0].drop_vars("z")
    truth["p"] = abs(truth.p) / abs(truth.p).sum("k_to")
    raw = syn.switched(truth).isel(k_to=slice(-1))
    found = syn.aligned(azm.relabel(raw, "k", shares="p"))
    xr.testing.assert_allclose(found, truth.isel(k_to=slice(-1)))


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("name", ["theta", "b", "zeroed"])
def test_one_that_is_omitted_gets_a_warning_and_is_suggested(size, name):
    raw, way = planted.implied(size)[0][["mu", name]], "shares" if name == "theta" else "contrasts"
    with pytest.warns(azm.MultimodalWarning, match=f"until you pass {way}='{name}'"):
        out = azm.relabel(raw, "k")
    assert azm.diagnose(out).loc[name, "verdict"] == "unconverged"
    (role,) = azm.suggest_roles(raw)
    assert getattr(role, way) == (name,)
    xr.testing.assert_allclose(
        syn.aligned(azm.summarize(raw, role, using="relabel")),
        planted.implied(size)[1][["mu", name]],
    )


def test_other_scalars_are_left_alone():
    rng = np.random.default_rng(1)
    others = {"p": rng.beta(5, 5, planted.SHAPE), "q": rng.beta(2, 8, planted.SHAPE)}
    others["slope"] = rng.normal(size=planted.SHAPE)
    raw = planted.implied(2)[0][["mu"]].assign({n: (syn.SAMPLE, x) for n, x in others.items()})
    xr.testing.assert_equal(syn.aligned(azm.relabel(raw, "k"))[list(others)], raw[list(others)])
    assert list(azm.suggest_roles(raw)) == [azm.Components("k")]


def test_a_share_that_whole_weights_repeat_is_named_though_no_draw_switched():
    raw = planted.implied(2)[1][["mu", "theta"]].isel(k=[1, 0])
    raw["w"] = xr.concat([raw.theta, 1 - raw.theta], "k")
    with (
        pytest.warns(azm.MultimodalWarning, match="hardly switch.*pass shares='theta'"),
        pytest.warns(azm.MultimodalWarning, match="'theta' depends on the labels"),
    ):
        assert "theta" not in syn.aligned(azm.relabel(raw, "k", by="mu"))


def test_an_unclear_dim_is_named_in_dims():
    raw, truth = (
        d[["mu"]].assign(b=d.b * xr.DataArray([1, 2], dims="x")) for d in planted.implied(3)
    )
    with pytest.raises(ValueError, match="along any of 'i', 'x'"):
        azm.relabel(raw, "k", contrasts="b")
    xr.testing.assert_allclose(syn.aligned(azm.relabel(raw, ["i", "k"], contrasts="b")), truth)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": "b"}, "list it in contrasts"),
        ({"shares": "mu"}, "needs a dim of size 2"),
        ({"contrasts": "mu"}, "of which the first is 0"),
        ({"shares": "theta", "contrasts": "theta"}, "Name each variable once"),
        ({"shares": "nothing"}, "no variable 'nothing'"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        azm.relabel(planted.implied(3)[0], "k", **options)


def test_two_whole_weights_and_opposite_means_are_simply_permuted():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        order = planted.orders(rng, 2)
        mu, w = planted.around(rng, [-3, 3], 0.1), rng.dirichlet([20, 60], planted.SHAPE)
        raw = planted.dataset(
            **{n: (("k",), planted.take(x, order)) for n, x in [("mu", mu), ("w", w)]}
        )
        assert list(azm.suggest_roles(raw)) == [azm.Components("k")]


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("name", ["theta", "b"])
def test_a_model_shows_them_though_no_chain_switched(size, name):
    draws, way = (
        planted.implied(size)[1][["mu", name]],
        "shares" if name == "theta" else "contrasts",
    )

    def log_likelihood(x):
        short = x[name].reshape(len(x["mu"]), -1)
        whole = (
            np.c_[short, 1 - short.sum(1)]
            if way == "shares"
            else np.exp(np.c_[0 * short[:, 0], short])
        )
        return 9 * (whole * x["mu"]).sum(1) / whole.sum(1)

    model = azm.Model(log_prior=lambda x: -(x["mu"] ** 2).sum(1), log_likelihood=log_likelihood)
    (role,) = azm.suggest_roles(draws, model=model)
    assert role.implying == {name: way}
    with pytest.raises(ValueError, match=f"moves too: pass {way}='{name}'"):
        azm.summarize(draws, azm.Components("k"), model=model)


@pytest.mark.parametrize("name", ["p", "logit"])
def test_a_suggested_role_does_not_say_which_of_two_components_a_number_belongs_to(name):
    rng, swapped = np.random.default_rng(0), np.array([0, 1, 1, 0], bool)[:, None]
    mu, p = rng.normal([1, 5], 0.1, (4, 100, 2)), rng.normal(0.8, 0.02, (4, 100))
    p = np.where(swapped, 1 - p, p)  # the weights are [1 - p, p]
    fit = {"mu": np.where(swapped[..., None], mu[..., ::-1], mu)}
    fit[name] = p if name == "p" else np.log(p / (1 - p))
    (role,) = azm.suggest_roles(fit)
    out = azm.summarize(fit, eval(f"azm.{role!r}"))
    table, own = azm.table(out), azm.table(out, name)
    assert name not in table
    assert f"by name: {name!r}" in table.attrs["caption"]
    assert table["mu", "mean"].iloc[1] == pytest.approx(5, abs=0.05)
    assert own["mean"].tolist() == pytest.approx([0.8 if name == "p" else np.log(4)], abs=0.02)
    azm.plot_components(out)
